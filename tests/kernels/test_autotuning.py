"""Grid functions, `triton.autotune` and `triton.heuristics`, through `launch`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from scripts import run_script

import frontend as fnp
from frontend.testing import assert_array_equal, check_op
from tritonops import launch
from tritonops.runtime.launcher import counts


@triton.jit
def add_twice(total, x, n, BLOCK: tl.constexpr = 64, IS_WHOLE: tl.constexpr = False):
    tl.static_assert(BLOCK >= 32)
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = None if IS_WHOLE else i < n
    tl.store(total + i, tl.load(total + i, mask=mask) + 2 * tl.load(x + i, mask=mask), mask=mask)


def grid(named):
    return [triton.cdiv(named["x"].numel(), named["BLOCK"])]


def with_heuristics(kernel):
    return triton.heuristics({"IS_WHOLE": lambda named: named["n"] % named["BLOCK"] == 0})(kernel)


def tuned(kernel=add_twice, blocks=(32, 128), **options):
    """A new one, which has timed nothing."""
    return triton.autotune([triton.Config({"BLOCK": block}) for block in blocks], ["n"], **options)(kernel)


def added(kernel, total, x, **options):
    launch(kernel, grid, total, x, len(x), **options)
    return total


@pytest.fixture
def x(on):
    return torch.arange(256.0, device=on)


def test_a_grid_function_sees_arguments_options_and_defaults(x):
    for kernel, options in [(add_twice, {}), (add_twice, {"BLOCK": 32})] * 2:
        assert_array_equal(added(kernel, torch.ones_like(x), x[:200], **options), 1 + 2 * x * (x < 200))
    before = counts.launches
    added(add_twice, x[:0], x[:0])
    assert counts.launches == before


@pytest.mark.parametrize("kernel", [add_twice, tuned()])
def test_a_bad_grid_from_a_function(x, kernel):
    with pytest.raises(ValueError, match="1 to 3 axes"):
        launch(kernel, lambda named: (), x, x, 256)


def test_heuristics(x):
    for n in (256, 200, 0):
        total = added(with_heuristics(add_twice), torch.ones_like(x), x[:n], BLOCK=32)
        assert_array_equal(total, 1 + 2 * x * (x < n))


@pytest.mark.parametrize("options", [{}, {"restore_value": ["total"]}])
def test_each_launch_adds_once_though_it_is_timed(x, options):
    kernel, total, before = tuned(with_heuristics(add_twice), **options), x.clone(), counts.launches
    for n in (256, 256, 200, 0):
        added(kernel, total, x[:n])
    assert_array_equal(total, 5 * x + 2 * x * (x < 200))
    assert counts.launches == before + 4 and len(kernel.cache) == 3
    assert kernel.best_config in kernel.configs


def test_reset_to_zero_is_tritons(x):
    """It clears the tensor in a launch that times, and in no other."""
    kernel, total = tuned(reset_to_zero=["total"]), torch.ones_like(x)
    assert_array_equal(added(kernel, total, x), 2 * x)
    assert_array_equal(added(kernel, total, x), 4 * x)


def test_timing_under_a_fixed_grid_keeps_to_a_view(x):
    total = torch.ones(300, device=x.device, requires_grad=True)
    launch(tuned(), (8,), total[8:264], x, 256)
    assert_array_equal(total.detach()[8:264], 1 + 2 * x)
    assert total.sum() == 300 + 2 * x.sum() and total._version == 0


def test_a_configuration_that_fails_its_assertion_is_passed_over(x):
    kernel = tuned(blocks=(16, 32))
    assert_array_equal(added(kernel, torch.zeros_like(x), x), 2 * x)
    assert kernel.best_config.kwargs == {"BLOCK": 32}
    with pytest.raises(triton.TritonError, match="power of 2"):
        added(tuned(blocks=(32, 48)), torch.zeros_like(x), x)


@pytest.mark.unguarded
def test_threads_share_an_autotuner(x):
    kernel, sizes = tuned(restore_value=["total"]), [32, 64, 96, 128]
    with ThreadPoolExecutor(4) as pool:
        totals = list(pool.map(lambda n: added(kernel, x[:n].clone(), x[:n]), sizes))
    assert_array_equal(torch.cat(totals), torch.cat([3 * x[:n] for n in sizes]))


def plugin(in_place):
    kernel = tuned(restore_value=["total"])
    return fnp.primitive(
        "add_twice",
        type_rule=lambda total, x: total,
        gpu=lambda total, x: added(kernel, total if in_place else total.clone(), x.contiguous()),
        reference=lambda total, x: total + 2 * x,
        vjp=lambda g, inputs, output: [g, 2 * g],
        overwrites=0 if in_place else None,
    )


@pytest.mark.filterwarnings("error:add_twice")
@pytest.mark.parametrize("in_place", [False, True])
def test_in_a_plugin_and_replayed(kernels, in_place):
    op, x = plugin(in_place), fnp.arange(200, dtype="float32")
    for step in (op, fnp.jit(op)):
        total = fnp.zeros_like(x)
        for _ in range(12):  # by which a plan with no plugin would be a CUDA graph
            total = fnp.compute(step(total, x))
        assert_array_equal(total, 24 * np.arange(200))
    assert_array_equal(x, np.arange(200))


def test_check_op_sweeps_an_autotuned_kernel(kernels):
    options = {"shapes": [[(0,)] * 2, [(200,)] * 2], "layouts": ["contiguous", "stepped"]}
    check_op(plugin(False), lambda total, x: total + 2 * x, dtypes=["float32"], **options)


PLAIN_LAUNCH = """
import frontend as fnp
fnp.config.set(device="interpret")
import triton, triton.language as tl

@triton.autotune([triton.Config({}, warps) for warps in (1, 2)], [])
@triton.jit
def negate(out, x):
    tl.store(out, -tl.load(x))

def gpu(x):
    negate[(1,)](out := x.new_empty(1), x)
    return out

print(fnp.primitive("negate", type_rule=lambda x: x, gpu=gpu, reference=None)(fnp.array([1.5], "bfloat16")))
"""


@pytest.mark.slow
def test_a_plugin_that_does_without_launch_is_interpreted_alike(tmp_path):
    (script := tmp_path / "plain.py").write_text(PLAIN_LAUNCH)
    assert "[-1.5]" in run_script(f"import runpy; runpy.run_path({str(script)!r})")


@pytest.mark.gpu
@pytest.mark.unguarded
def test_in_a_cuda_graph(x):
    kernel, total, graph = tuned(restore_value=["total"]), torch.zeros_like(x), torch.cuda.CUDAGraph()
    added(kernel, total, x)
    with torch.cuda.graph(graph):
        added(kernel, total, x)
        with pytest.raises(RuntimeError, match="Launch it once before"):
            added(kernel, total, x[:64])
    graph.replay(), graph.replay()
    assert_array_equal(total, 6 * x)
