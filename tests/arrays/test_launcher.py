"""What reaches the CUDA driver at a launch, and when a CUDA graph may be replayed. None of it needs a GPU."""

import ctypes
import struct
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from frontend._backends.triton.arguments import Given, Offset, address_of, filler
from frontend._backends.triton.graphs import _Block, are_identical
from frontend._core.launch import FLOAT64, Launcher
from frontend._core.types import array_type
from tritonops.runtime import driver

FUNCTION = driver.Function(ctypes.c_void_p(2**40 + 8), device=1, threads=128, shared=512)


@pytest.fixture
def gpu(monkeypatch):
    """It notes each launch, and answers with the next of its `statuses`."""
    state = SimpleNamespace(device=1, stream=2**45, statuses=[], launches=[], contexts=0)

    @ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 4)
    def launch(config, function, pointers, extra):
        config, places = driver._Config.from_address(config), (ctypes.c_void_p * 5).from_address(pointers)
        arguments = b"".join(ctypes.string_at(place, 8) for place in places)
        state.launches.append(
            (
                function,
                config.grid[0],
                config.stream,
                state.contexts,
                extra,
                *struct.unpack("=QQqdq", arguments),
            )
        )
        return state.statuses.pop(0) if state.statuses else 0

    def count_contexts(change):
        state.contexts += change

    library = SimpleNamespace(
        cuLaunchKernelEx=launch,
        cuCtxPushCurrent_v2=lambda context: count_contexts(1),
        cuCtxPopCurrent_v2=lambda context: count_contexts(-1),
        cuGetErrorString=lambda status, text: None,
    )
    monkeypatch.setattr(driver, "_library", lambda: library)
    monkeypatch.setattr(driver, "_primary_context", lambda device: None)
    monkeypatch.setattr(torch._C, "_cuda_getDevice", lambda: state.device, raising=False)
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda index: state.stream, raising=False)
    return state


def new_launcher():
    """For a kernel of two pointers, a fixed -7, a float, and 5 + d[1] - 5 * d[0] * d[0]."""
    arguments = filler(
        [9, address_of(0), address_of(1), -7, Given(FLOAT64, 2), Offset(5, ((1, 1, -1), (-5, 0, 0)))]
    )
    return Launcher(driver.Call(FUNCTION, ctypes.addressof(arguments.words) + 8, 5), arguments)


def test_each_launch_has_its_own_tensors_numbers_and_stream(gpu):
    launcher, a, b = new_launcher(), torch.ones(3), torch.ones(3)
    launcher((a, b), [1, -5, 0.25])
    gpu.stream = 0
    launcher([b, a], [1, 2**62, -1.5])
    assert gpu.launches == [
        (2**40 + 8, 9, 2**45, 0, None, a.data_ptr(), b.data_ptr(), -7, 0.25, -5),
        (2**40 + 8, 9, None, 0, None, b.data_ptr(), a.data_ptr(), -7, -1.5, 2**62),
    ]


@pytest.mark.parametrize(("device", "statuses", "contexts"), [(0, [], [1]), (1, [201], [0, 1])])
def test_a_thread_with_another_context_or_none_is_lent_the_right_one(gpu, device, statuses, contexts):
    gpu.device, gpu.statuses = device, list(statuses)
    new_launcher()([torch.ones(3)] * 2, [1, 1, 2.0])
    assert [launch[3] for launch in gpu.launches] == contexts and gpu.contexts == 0


def test_a_launch_that_fails_raises(gpu):
    gpu.statuses = [2, 2]
    with pytest.raises(torch.OutOfMemoryError, match="cuLaunchKernelEx: CUDA error 2"):
        new_launcher()([torch.ones(3)] * 2, [1, 1, 2.0])


@pytest.mark.parametrize("kind", [float, np.float32, np.float64, complex, np.complex64, np.complex128])
def test_a_graph_is_replayed_only_for_the_same_bits(kind):
    assert are_identical([kind("2"), kind("0"), 3], [kind("2"), kind("0"), 3])
    assert not are_identical([kind("2"), kind("0")], [kind("2"), kind("-0")])
    assert not are_identical([kind("2")], [kind("3")])
    assert not are_identical([kind("2")], [2])
    if np.dtype(kind).kind == "c":  # the two sides of a branch cut
        assert not are_identical([kind(complex(-1, 0.0))], [kind(complex(-1, -0.0))])


@pytest.mark.parametrize("calls", [1, 3])
@pytest.mark.parametrize("forms", [[(4, "f4")], [(0, "f4"), (1, "f4"), (5, "f4")], [(3, "f8"), (1, "i1")]])
def test_each_replay_gets_new_memory_at_the_address_that_it_copies_to(forms, calls):
    types = [array_type((size,), np.dtype(dtype), "interpret") for size, dtype in forms]
    block, kept = _Block([*range(len(types))], types, calls, torch.device("cpu")), {}
    for _ in range(7):
        start = block.allocate(slots := [None] * len(types))
        for tensor, type, offset in zip(slots, types, block.offsets):
            assert tensor.nbytes == type.nbytes
            if type.size:
                assert tensor.data_ptr() == start + offset and start + offset not in kept
                kept[start + offset] = tensor
