import contextlib
import gc
import os
import subprocess
import sys
import types
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import torch
import triton
import triton.language as tl

import tritonops
from frontend.testing import assert_array_equal
from tritonops.runtime import internals, launcher, triton_cache
from tritonops.runtime.launcher import counts
from tritonops.runtime.repeated import RepeatedLaunch


@triton.jit
def scaled_copy(out, x, n, stride, scale, BLOCK: tl.constexpr, ADD: tl.constexpr = 0):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + places, tl.load(x + places * stride, mask=places < n) * scale + ADD, mask=places < n)


def run(x, scale=2.0, **options):
    out = torch.empty(len(x), dtype=x.dtype, device=x.device)
    tritonops.launch(scaled_copy, (-(-len(x) // 128),), out, x, len(x), x.stride(0), scale, 128, **options)
    return out


def test_a_cached_launch_never_serves_another_specialisation(on):
    x = torch.arange(1000.0, device=on)
    for _ in range(2):
        for part in (x[:256], x[:1], x[:255], x[1:257], x[:512:2], x[:256].double(), x[:0]):
            assert_array_equal(run(part), part * 2)
        assert_array_equal(run(x, 1), x)
        assert_array_equal(run(x, 3, ADD=5), x * 3 + 5)
        assert_array_equal(run(x, 3, ADD=6, num_warps=1), x * 3 + 6)


def test_a_new_value_does_not_compile(on):
    x = torch.arange(1000.0, device=on)
    run(x[:301])
    before = counts.compiles
    assert_array_equal(run(x[:777], 0.5), x[:777] / 2)
    assert counts.compiles == before


@triton.jit
def write_numbers(out, absent, one, narrow: tl.int32, wide: tl.int64, real: tl.float64, FIRST: tl.constexpr):
    place = out + 4 * (tl.program_id(0) + 2 * tl.program_id(1) + 6 * tl.program_id(2))
    tl.store(place, FIRST * one)
    tl.store(place + 1, narrow)
    tl.store(place + 2, wide)
    tl.store(place + 3, real)


PLANNED_NUMBERS = 1, -3, 2**40 + 1, 0.1


def repeat(launch, on, numbers=()):
    out = torch.empty(24, 4, dtype=torch.float64, device=on)
    launch(out, None, numbers=numbers)
    return out


@pytest.mark.parametrize("options", [{}, {"launch_cooperative_grid": True}])
def test_a_repeated_launch_has_each_calls_arguments(on, options):
    launch = RepeatedLaunch(write_numbers, (2, 3, 4), PLANNED_NUMBERS, FIRST=1, **options)
    given, before = [(), (), (1, 2**31 - 1, -(2**50) - 1, -1e300), (1, 7, 5, 3.0), ()], counts.launches
    for out, numbers in zip([repeat(launch, on, numbers) for numbers in given], given):
        assert out.tolist() == [list(numbers or PLANNED_NUMBERS)] * 24
    assert counts.launches - before == len(given)


@pytest.mark.gpu
@pytest.mark.unguarded
def test_threads_repeat_one_launch_each_on_its_own_stream(on):
    launch = RepeatedLaunch(write_numbers, (2, 3, 4), PLANNED_NUMBERS, FIRST=1)
    repeat(launch, on)

    def work(number):
        with torch.cuda.stream(torch.cuda.Stream()):
            outs = torch.zeros(500, 24, 4, dtype=torch.float64, device=on)
            torch.cuda._sleep(10**7)  # a launch on another stream would come before the next line
            for step, out in enumerate(outs.fill_(-1)):
                launch(out, None, numbers=(1, number, 2 * step + 3, 0.5))
            return outs[:, -1].tolist()

    with ThreadPoolExecutor(4) as pool:
        for number, rows in zip(range(2, 6), pool.map(work, range(2, 6))):
            assert rows == [[1, number, 2 * step + 3, 0.5] for step in range(500)]


def test_a_bad_grid():
    with pytest.raises(ValueError, match="1 to 3 axes"):
        tritonops.launch(scaled_copy, (1, 1, 1, 1))


@pytest.mark.gpu
def test_a_host_tensor_is_refused_even_after_a_cached_launch(on):
    x = torch.ones(256, device=on)
    run(x), run(x)
    with pytest.raises(ValueError, match="cpu tensor"):
        tritonops.launch(scaled_copy, (2,), x, x.cpu(), 256, 1, 2.0, 128)


@pytest.mark.gpu
@pytest.mark.unguarded
def test_launches_follow_the_current_stream(on):
    x, side = torch.zeros(256, device=on), torch.cuda.Stream()
    run(x), run(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(10**8)
        out = run(x.fill_(4))
    side.synchronize()
    assert_array_equal(out, 8)


@pytest.mark.slow
def test_cpu_tensors_need_no_triton():
    script = """
import sys; sys.modules["triton"] = None
import torch, tritonops, frontend as fnp
assert tritonops.gemv(torch.ones(2, 3), torch.ones(3)).tolist() == [3, 3]
fnp.config.set(device="cpu")
assert fnp.nn.ctc(fnp.zeros((1, 1, 1)), [[]], [1]).item() == 0
"""
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    assert subprocess.run([sys.executable, "-c", script], env=environment, check=False).returncode == 0


@pytest.fixture
def obstacle():
    internals.obstacle.cache_clear()
    yield internals.obstacle
    internals.obstacle.cache_clear()


def test_this_triton_is_launched_directly(obstacle):
    assert obstacle() is None


@pytest.mark.parametrize(
    "name, value, reason",
    [
        ("triton.__version__", "3.99.0+git", "3.99.0+git is newer"),
        (
            "triton.backends.nvidia.driver.CudaLauncher.__call__",
            lambda self, grid, *args: None,
            "has changed",
        ),
        ("triton.compiler.ASTSource", lambda fn, signature, constexprs, attrs_by_name: None, "has changed"),
        ("triton.runtime.jit.mangle_type", None, "mangle_type is missing"),
    ],
)
def test_a_change_in_triton_is_noticed(obstacle, monkeypatch, name, value, reason):
    monkeypatch.setattr(name, value)
    assert reason in obstacle()


@pytest.mark.gpu
@pytest.mark.slow
def test_a_changed_launcher_is_left_to_triton(tmp_path):
    """Its first two arguments change places, so a direct call would launch the wrong grid."""
    script = """
import inspect, textwrap, numpy as np, triton, torch
from triton.backends.nvidia.driver import CudaLauncher
from triton.runtime import jit
old = CudaLauncher.__call__
CudaLauncher.__call__ = lambda self, y, x, *args: old(self, x, y, *args)
text = textwrap.dedent(inspect.getsource(jit.JITFunction.run))
assert "run(grid_0, grid_1," in text
exec(text.replace("run(grid_0, grid_1,", "run(grid_1, grid_0,"), vars(jit), vars_ := {})
jit.JITFunction.run = vars_["run"]

import frontend as fnp, tritonops
from tritonops.runtime import driver
driver.load = None
rng = np.random.default_rng(0)
for step in range(12):  # the later ones replay a graph
    a, i = rng.standard_normal((700, 300)), rng.integers(700, size=9)
    x = fnp.array(a)
    got = (fnp.tanh(x * step) @ x[0]).cumsum()[fnp.array(i)] + (x > 0).sum()
    np.testing.assert_allclose(got, (np.tanh(a * step) @ a[0]).cumsum()[i] + (a > 0).sum())
    np.testing.assert_allclose(tritonops.cumsum(torch.tensor(a).cuda(), 0).cpu(), a.cumsum(0), atol=1e-9)
"""
    environment = os.environ | {"TRITONOPS_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_direct_call_keeps_its_kernel_loaded(monkeypatch):
    """From Triton 3.8, a compiled kernel unloads its function when it is freed."""
    loaded, launched = set(), []

    class Compiled:
        function, packed_metadata = 7, ()

        def __init__(self):
            loaded.add(self.function)

        def __del__(self):
            loaded.remove(self.function)

        @staticmethod
        def run(x, y, z, stream, function, *rest):
            launched.append(function in loaded)

    class Kernel:
        params = ()

        def warmup(self, **options):
            """It is compiled at its launch."""

        def __getitem__(self, grid):
            return lambda **options: Compiled()

    monkeypatch.setattr(launcher, "_require_usable", lambda device: None)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    monkeypatch.setattr(torch._C, "_cuda_getDevice", lambda: 0, raising=False)
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda device: 0, raising=False)
    launcher._launch_through_triton(Kernel(), (1, 1, 1), (), {}).run((1, 1, 1), ())
    assert launched == [True]


@pytest.mark.filterwarnings("ignore:Triton's cache")
def test_kernels_outlive_the_recovery_from_a_damaged_cache():
    """A CUDA graph may still launch them."""

    class Compiled:
        pass

    kernel = types.SimpleNamespace(device_caches={0: ({"key": Compiled()},)})
    earlier = weakref.ref(kernel.device_caches[0][0]["key"])
    load = mock.Mock(side_effect=[OSError("damaged"), "loaded"])
    assert triton_cache.despite_the_cache(kernel, load)[0] == "loaded"
    assert not kernel.device_caches and earlier() is not None


@pytest.mark.gpu
def test_launches_go_on_after_tritons_cache_is_cleared(on):
    x = torch.arange(256.0, device=on)
    run(x), run(x)
    scaled_copy.device_caches.clear()
    gc.collect()
    assert_array_equal(run(x), x * 2)
