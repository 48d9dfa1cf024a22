"""Arrays across torch's streams, its other allocators, and forked workers."""

import contextlib
import types

import numpy as np
import pytest
import torch
from scripts import run_script

import frontend as fnp
from frontend._backends.triton.streams import StreamOrder
from frontend.testing import assert_array_equal
from tritonops.runtime import graphs

LONG = 2**28  # cycles: a tenth of a second, in which the host runs far ahead


@pytest.fixture
def cuda(monkeypatch):
    """A stand-in for torch's streams, which lists the waits."""
    state = types.SimpleNamespace(current=0, is_capturing=False, is_forked=False, waits=[])

    def current_stream():
        handle = state.current
        wait = lambda other: state.waits.append((handle, other.cuda_stream))  # noqa: E731
        return types.SimpleNamespace(cuda_stream=handle, stream_id=handle and -1, wait_stream=wait)

    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda index: state.current, raising=False)
    monkeypatch.setattr(torch.cuda, "current_stream", current_stream)
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: state.is_capturing)
    monkeypatch.setattr(torch.cuda, "_is_in_bad_fork", lambda: state.is_forked)
    return state


@pytest.mark.unguarded
def test_a_stream_waits_for_the_last_one_but_not_in_a_capture(cuda):
    order = StreamOrder(torch.device("cuda:0"))
    for cuda.current, cuda.is_capturing in ((0, 0), (0, 0), (7, 0), (7, 0), (8, 1), (0, 0)):
        order.follow(())
    assert cuda.waits == [(7, 0), (0, 7)]


@pytest.mark.gpu
@pytest.mark.unguarded
@pytest.mark.parametrize(
    "read",
    [
        lambda y: y.tolist(),
        lambda y: (y * 1).tolist(),
        lambda y: torch.from_dlpack(y).tolist(),
        lambda y: fnp.to_torch(lambda: y)().tolist(),
        lambda y: [2] * len(fnp.nonzero(y == 2)[0]),
    ],
    ids=["host", "kernel", "dlpack", "to_torch", "nonzero"],
)
def test_computed_on_a_side_stream_and_read_after_the_block(kernels, read):
    ones, side = fnp.array(np.ones(1000)), torch.cuda.Stream()
    read(fnp.compute(ones + 1))  # compiled
    with torch.cuda.stream(side):
        fnp.compute(ones + 6, wait=True)  # which leaves sevens in that stream's free memory
        torch.cuda._sleep(LONG)
        y = fnp.compute(ones + 1)
    assert read(y) == [2] * 1000


@pytest.mark.gpu
@pytest.mark.unguarded
@pytest.mark.parametrize("wrap", [lambda f: f, fnp.jit], ids=["plain", "jit"])
def test_a_side_stream_waits_for_its_operands(kernels, wrap):
    x, double = fnp.array(np.ones(1000)), wrap(lambda x: x * 2)
    for expected in (4, 8, 16):
        torch.cuda._sleep(LONG)
        x *= 2
        fnp.compute(x)
        with torch.cuda.stream(torch.cuda.Stream()):
            assert_array_equal(double(x), expected)


@pytest.mark.gpu
@pytest.mark.unguarded
def test_torch_does_not_reuse_an_operand_that_a_side_stream_has_yet_to_read(kernels):
    x = fnp.array(np.ones(1000))
    fnp.compute(x + 1, wait=True)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(LONG)
        y = fnp.compute(x + 1)
    del x
    others = [torch.full((1000,), 6.0, dtype=torch.float64, device="cuda") for _ in range(300)]
    assert y.tolist() == [2] * 1000 and others[-1][0] == 6


@pytest.mark.parametrize(
    ("backend", "uncached", "expected"),
    [
        ("native", "0", True),
        ("native", "1", False),
        ("cudaMallocAsync", "0", False),
        ("pluggable", "0", False),
    ],
)
def test_graphs_need_torchs_own_allocator(monkeypatch, backend, uncached, expected):
    monkeypatch.setattr(torch.cuda, "get_allocator_backend", lambda: backend)
    monkeypatch.setenv("PYTORCH_NO_CUDA_MEMORY_CACHING", uncached)
    assert graphs.can_capture.__wrapped__() is expected


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize("setting", ["backend:cudaMallocAsync", "expandable_segments:True"])
def test_repeated_work_under_another_allocator(setting):
    script = """
import warnings, numpy as np, torch, frontend as fnp
warnings.simplefilter("error", RuntimeWarning)
def layers(xp, x, W):
    for _ in range(6):
        x = xp.tanh(x @ W)
    return x
rng = np.random.default_rng(0)
W, step = rng.standard_normal((32, 32)) / 4, fnp.jit(lambda x, W: layers(fnp, x, W))
ours = fnp.array(W)
for x in rng.standard_normal((24, 32, 32)):
    for result in (step(fnp.array(x), ours), layers(fnp, fnp.array(x), ours)):
        np.testing.assert_allclose(np.asarray(result), layers(np, x, W), atol=1e-9)
    torch.cuda.empty_cache()
rows = rng.standard_normal((200, 8))
sums = fnp.scan(lambda row, total: total + row, sequences=[fnp.array(rows)], outputs_info=[fnp.zeros(8)])
np.testing.assert_allclose(np.asarray(sums), rows.cumsum(0), atol=1e-9)
"""
    run_script(script, PYTORCH_CUDA_ALLOC_CONF=setting)


_WORKERS = """
import multiprocessing, frontend as fnp
inherited = fnp.compute(fnp.arange(3.0) + 1)
def total(x):
    return (x * x).sum(), x.device
def of_inherited(_):
    return inherited.tolist()
with multiprocessing.get_context("fork").Pool(2) as pool:
    results = pool.map(total, [inherited, inherited * 2])
    assert [(x.item(), x.device, place) for x, place in results] == [(y, "cuda:0", "cpu") for y in (14, 56)]
    try:
        pool.map(of_inherited, [0])
    except RuntimeError as error:
        print(error)
assert inherited.sum() == 6
"""


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize("variables", [{}, {"FRONTEND_DEVICE": "cuda"}], ids=["default", "chosen"])
def test_forked_workers_compute_on_the_cpu_and_refuse_inherited_arrays(variables):
    assert "get_context('spawn')" in run_script(_WORKERS, 90, **variables)


def test_after_a_fork_the_default_is_the_cpu_and_a_gpu_is_refused(cuda, monkeypatch):
    from frontend._backends import devices
    from frontend._core import settings

    order = StreamOrder(torch.device("cuda:0"))
    order.follow(())
    monkeypatch.setattr(devices, "_usable", {"cpu", "cuda:0"})
    monkeypatch.setattr(devices, "_named_gpus", {"cuda:0"})
    monkeypatch.setattr(devices, "interpreting", lambda: False)
    monkeypatch.setattr(settings, "default_device", lambda: "cuda:0")
    assert devices.resolve() == "cuda:0"
    cuda.is_forked = True
    devices._forget_gpus(), order._forget()
    assert devices.resolve() == "cpu" and devices.resolve("cuda:0") == "cuda:0"
    unpickle = lambda: devices.resolve("cuda:0", inherited=False)  # noqa: E731
    for use in (lambda: devices.resolve("cuda"), unpickle, lambda: order.follow(())):
        with pytest.raises(RuntimeError, match="spawn"):
            use()
