"""What the assembly of `shared_memory` does, for Triton's interpreter, which runs one program at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime import interpreter

_START = 2**10  # so that an address which does not come from the block is outside it
_block = np.empty(0, np.uint8)


def run(name: str, size: str, *, args: Sequence[Any], dtype: Any) -> Any:
    global _block
    if name == "allocate":
        _block = np.full(int(size), 0xFF, np.uint8)
        return tl.tensor(interpreter.TensorHandle(np.array([_START], np.int32), dtype), dtype)

    address, *rest = np.broadcast_arrays(*(arg.handle.data for arg in args))
    cells = _block.view(rest[0].dtype if name in ("store", "add") else interpreter._get_np_dtype(dtype))
    is_active = rest[-1] != 0 if name in ("add", "count") else np.ones(address.shape, bool)
    places, misalignments = np.divmod(address[is_active] - _START, cells.itemsize)
    if misalignments.any() or (places < 0).any() or (places >= len(cells)).any():
        raise IndexError(f"{name}: an address is misaligned, or outside the block of shared memory")

    result = cells[places] if name in ("load", "rank") else np.zeros(address.size, np.int32)
    if name == "store":
        cells[places] = rest[0].ravel()
    elif name != "load":
        np.add.at(cells, places, rest[0][is_active] if name == "add" else 1)
    if name == "rank":
        order = np.argsort(places, kind="stable")
        result[order] += np.arange(len(order)) - np.searchsorted(places[order], places[order])
    handle = interpreter.TensorHandle(result.reshape(address.shape), dtype)
    return tl.tensor(handle, tl.block_type(dtype, list(address.shape)))
