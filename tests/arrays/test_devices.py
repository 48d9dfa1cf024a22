"""Devices, settings, and faults that only a kernel can see."""

import functools
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import frontend as fnp
from frontend._core import settings
from frontend.testing import assert_array_equal


def run_python(script, **environment):
    base = {
        name: value
        for name, value in os.environ.items()
        if name not in ("TRITON_INTERPRET", "FRONTEND_DEVICE")
    }
    return subprocess.run(
        [sys.executable, "-c", script], env=base | environment, capture_output=True, text=True, check=False
    )


def test_to_device_moves_an_array_and_its_gradient(kernels):
    x = fnp.array([[1.0, 2.0]], device="cpu")
    value, gradient = fnp.value_and_grad(lambda x: x.T[::-1].to_device(kernels) ** 2)(x)
    assert (value.device, gradient.device) == (kernels, "cpu")
    assert (value.tolist(), gradient.tolist()) == ([[4], [1]], [[2, 4]])


@pytest.mark.parametrize(
    "statement",
    ["a + b", "a @ b", "a[...] = b", "a[b > 0]", "fnp.stack([a, b])", "a[a > 0] = b[0]", "fnp.outer(a, b)"],
)
def test_mixing_devices_names_both(kernels, statement):
    with pytest.raises(ValueError, match=f"{kernels} and cpu"):
        exec(statement, {"fnp": fnp, "a": fnp.ones(2), "b": fnp.ones(2, device="cpu")})


def test_host_data_joins_the_device_of_the_arrays(kernels):
    assert (np.ones(2) + fnp.ones(2, device="cpu") * [1, 2]).device == "cpu"


@pytest.mark.slow
def test_cuda_without_a_gpu_says_so():
    failed = run_python("import frontend; frontend.ones(1, device='cuda')", CUDA_VISIBLE_DEVICES="")
    assert "no GPU is available" in failed.stderr


@pytest.mark.slow
@pytest.mark.parametrize("compiled", ["0", "1"])
def test_arrays_and_tapes_that_outlive_our_modules_go_quietly(compiled):
    script = """
import sys, numpy, frontend as fnp
x = fnp.compute(fnp.ones(4096) + 1)
with fnp.Tape() as tape:
    tape.watch(x)
    y = x * x
numpy.kept = x, y, tape, dict(sys.modules)  # at exit, Python empties the later modules first
"""
    finished = run_python(script, FRONTEND_DEVICE="cpu", FRONTEND_COMPILED=compiled)
    assert (finished.returncode, finished.stderr) == (0, "")


@pytest.mark.slow
def test_the_environment_sets_the_default_and_torch_loads_late():
    script = (
        "import sys, frontend as f; print((f.ones(2) + 1).sum(), f.ones(1).device, 'torch' in sys.modules)"
    )
    assert run_python(script, FRONTEND_DEVICE="cpu").stdout.split() == ["4.0", "cpu", "False"]
    assert run_python(script, FRONTEND_DEVICE="interpret").stdout.split() == ["4.0", "interpret", "True"]


@pytest.mark.parametrize(
    "made",
    [
        "f.ones(2).astype('bfloat16')",
        "f.ones(2, f.bfloat16)",
        "f.array(np.ones(2, f.finfo('bfloat16').dtype))",
    ],
)
@pytest.mark.slow
def test_bfloat16_loads_late(made):
    script = (
        f"import sys, numpy as np, frontend as f; print('ml_dtypes' in sys.modules, ({made} / 3).sum().dtype)"
    )
    assert run_python(script, FRONTEND_DEVICE="cpu").stdout.split() == ["False", "bfloat16"]


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"device": "tpu"}, ValueError, "unknown device 'tpu'"),
        ({"exclude": ["fues"]}, ValueError, "no rewrite is named fues"),
        ({"egaer": True}, TypeError, "unknown setting 'egaer'"),
        ({"tf32": "yes"}, TypeError, "True or False"),
    ],
)
def test_bad_settings(changes, error, message):
    with pytest.raises(error, match=message):
        fnp.config(**changes)


def test_set_outlives_a_block(request):
    request.addfinalizer(functools.partial(settings.keep, settings.kept()))
    with fnp.config(eager=True):
        fnp.config.set(tf32=True)
        assert settings.current().tf32
    assert settings.current().tf32 and not settings.current().eager


@pytest.fixture
def torch_allows_tf32():
    torch.backends.cuda.matmul.allow_tf32 = True
    yield
    torch.backends.cuda.matmul.allow_tf32 = False


def test_float32_products_are_ieee_whatever_torch_is_set_to(device, torch_allows_tf32):
    A = fnp.array(np.full((256, 256), 1 + 2**-12, np.float32))
    with torch.autocast("cuda" if "cuda" in device else "cpu"):
        assert_array_equal(A @ fnp.ones((256, 256), np.float32), 256.0625)
        assert_array_equal(A[:32, :32] @ fnp.ones(32, np.float32), 32.0078125)
    assert torch.backends.cuda.matmul.allow_tf32


@pytest.mark.gpu
def test_tf32_is_fixed_when_the_product_is_recorded(kernels):
    A = fnp.array(np.full((256, 256), 1 + 2**-12, np.float32))
    with fnp.config(tf32=True):
        product = A @ fnp.ones((256, 256), np.float32)
    assert_array_equal(product, 256)


def test_a_bad_index_on_the_device_fails_its_results_only(kernels):
    x, indices = fnp.array([1.0, 2, 3]), fnp.array([0, 10**12, -1])
    line = test_a_bad_index_on_the_device_fails_its_results_only.__code__.co_firstlineno + 3
    bad = x[indices] + x
    good, target = x * 2, x.copy()
    target[indices] = 0
    fnp.compute(bad, good, target)
    for result in (bad, bad, bad.sum(), bad[0], bad.to_device("cpu")):
        with pytest.raises(
            IndexError, match=rf"{10**12} is out of bounds for axis 0 with size 3 .*:{line}\)"
        ):
            result.tolist()
    with pytest.raises(IndexError):
        target.tolist()
    assert (good.tolist(), x.tolist()) == ([2, 4, 6], [1, 2, 3])
    target[...] = 5
    assert target.tolist() == [5, 5, 5]


def test_a_bad_index_on_the_cpu_raises_at_the_call():
    with fnp.config(device="cpu"), pytest.raises(IndexError, match="3 is out of bounds"):
        fnp.ones(3)[fnp.arange(4)]


def test_checks_that_passed_are_forgotten(kernels):
    x, indices = fnp.array([1.0, 2, 3]), fnp.array([2, 0, 1])
    for _ in range(30):
        x = fnp.compute(x[indices], wait=True)
    assert len(x._cell.node.buffer.faults) <= 2
    assert x.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "call",
    [
        "isin(a, b)", "interp(a, b, b)", "interp(a, a, b)", "interp(a, a, a, left=b[0])", "histogram(a, b)",
        "histogram(a, weights=b)", "histogramdd([a, a], weights=b)", "bincount(a, b)", "digitize(a, b)",
    ],
)  # fmt: skip
def test_mixing_devices_names_the_function_that_was_called(kernels, call):
    a, b = fnp.arange(5, device="cpu"), fnp.arange(5, device=kernels)
    with pytest.raises(ValueError, match=f"^{call.partition('(')[0]}: operands are on different devices"):
        eval(f"fnp.{call}", {"fnp": fnp, "a": a, "b": b})
