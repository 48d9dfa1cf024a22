"""Every other test runs between guard bands. These show that the bands are there, and can tell."""

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from family_calls import FAMILIES, family_call

import frontend as fnp
import tritonops
from _tritonops.triton_mode import interpreting
from frontend._backends.triton.backend import TritonBackend
from frontend.testing import _memory, guarded_memory
from tritonops.runtime import launcher

pytestmark = pytest.mark.unguarded
SIDES = pytest.mark.parametrize("side", ["before the start", "past the end"])


@triton.jit(do_not_specialize=["place"])
def stray_kernel(out, place: tl.int64):
    tl.store(out + place, 0)


def write_beside(tensor, side):
    memory = torch.tensor((), dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())
    tritonops.launch(stray_kernel, (1,), memory, -1 if side == "before the start" else len(memory))


@SIDES
@pytest.mark.parametrize(
    "allocate",
    [
        lambda x: torch.empty(3, device=x.device),
        lambda x: torch.empty_like(x),
        lambda x: x.clone(),
        lambda x: x.new_empty(3),
        lambda x: x.new_zeros(3),
        lambda x: x.new_empty_strided((3,), (2,)),
    ],
)
def test_one_byte_beside_a_tensor_is_found(on, allocate, side):
    with pytest.raises(AssertionError, match=rf"{side} of a torch.float32\[3\]"), guarded_memory():
        write_beside(allocate(torch.ones(3, device=on)), side)


def test_a_guarded_tensor_is_like_any_other_but_for_its_poison(on):
    with guarded_memory():
        empty, zeros = torch.empty(2, 3, device=on), torch.zeros(2, 3, device=on).T.clone()
        assert empty.isnan().all() and not zeros.any() and zeros.stride() == (1, 3)
        assert empty.storage_offset() == empty.data_ptr() % 64 == 0
        empty.fill_(1)


@pytest.fixture
def has_bands(monkeypatch):
    """Tells of a storage whether it lies between bands."""
    starts, check = set(), _memory._Guard.check

    def spy(guard):
        starts.update(memory.data_ptr() + _memory._BYTES_BEFORE for memory, _ in guard.buffers)
        check(guard)

    monkeypatch.setattr(_memory._Guard, "check", spy)
    return lambda storage: storage.data_ptr() in starts


def updated(x):
    x += 1
    return x


# Each gives every kind of buffer in its name to a generated kernel.
PROGRAMS = {
    "result": lambda x: x + 1,
    "uploaded and overwritten": updated,
    "partial sums": lambda x: x.sum(),
    "board of a scan": lambda x: x.cumsum(),
    "stacks of a loop": lambda x: fnp.scan(lambda row: row + 1, sequences=[x.reshape(2, -1)]),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_all_that_generated_kernels_are_given_has_bands(kernels, fresh_plans, monkeypatch, has_bands, name):
    def spy(backend, launches, make_ready=TritonBackend.make_ready):
        make_ready(backend, launches)
        for launch in launches:
            launch.run = lambda slots, dynamic, run=launch.run, own=launch.kernel.slots: (
                given.extend(slots[slot] for slot in own) or run(slots, dynamic)
            )

    monkeypatch.setattr(TritonBackend, "make_ready", spy)
    given = []
    with guarded_memory():
        fnp.compute(PROGRAMS[name](fnp.array(np.ones(2**16, np.float32))))
    sizes = {tensor.untyped_storage().nbytes() for tensor in given}
    assert given and all(has_bands(tensor.untyped_storage()) for tensor in given)
    if name in ("partial sums", "board of a scan"):
        assert sizes - {4, 2**18}


@SIDES
@pytest.mark.parametrize("program", [PROGRAMS["result"], updated], ids=["result", "uploaded"])
def test_one_byte_beside_an_array_is_found(kernels, program, side):
    with pytest.raises(AssertionError, match=side), guarded_memory():
        x = fnp.compute(program(fnp.array(np.ones(3))))
        write_beside(x._cell.node.buffer.data, side)


@pytest.fixture
def written(monkeypatch):
    """The storages that interpreted kernels have changed."""
    changed, interpret = [], launcher._interpret

    def spy(kernel, grid, args, options):
        storages = [arg.untyped_storage() for arg in args if torch.is_tensor(arg)]
        before = [storage.tolist() for storage in storages]
        interpret(kernel, grid, args, options)
        changed.extend(storage for storage, old in zip(storages, before) if storage.tolist() != old)

    monkeypatch.setattr(launcher, "_interpret", spy)
    return changed


@pytest.mark.skipif(not interpreting(), reason="a compiled launch shows only addresses")
@pytest.mark.parametrize("call", ["kernels", "frontend"], indirect=True)
@pytest.mark.parametrize("name", FAMILIES)
def test_all_that_a_family_writes_has_bands(call, written, has_bands, name):
    operands, options = family_call(name, 1)
    with guarded_memory():
        call(name, *operands, **options)
    assert written and all(map(has_bands, written))


@pytest.mark.parametrize("name", FAMILIES)
def test_one_byte_past_a_familys_result_is_found(on, name):
    side = "past the end"
    operands, options = family_call(name, 1)
    del options["g"]
    operands = [torch.tensor(x, device=on) if isinstance(x, np.ndarray) else x for x in operands]
    with pytest.raises(AssertionError, match=side), guarded_memory():
        result = getattr(tritonops, name)(*operands, **options)
        write_beside(result[0] if isinstance(result, tuple) else result, side)


@SIDES
def test_one_byte_beside_a_dense_result_is_found(on, side):
    x = torch.ones(5, device=on)
    for op, first in ((tritonops.outer, x), (tritonops.gemv, torch.ones(3, 5, device=on))):
        with pytest.raises(AssertionError, match=side), guarded_memory():
            write_beside(op(first, x), side)


def test_a_replacement_that_outlives_the_block_does_nothing():
    with guarded_memory():
        new_zeros = torch.Tensor.new_zeros
    assert new_zeros(torch.ones(1), 3).untyped_storage().resizable()  # as memory between bands is not
