"""Whether two arrays look into the same memory."""

from collections.abc import Callable
from typing import Any

import numpy as np

from frontend._array.cells import Exposed
from frontend._core.array import Array, cell_of, view_of
from frontend._core.views import phantom


def _footprint(value: Array | np.ndarray) -> tuple[Any, np.ndarray]:
    """A key for the memory that `value` looks into, and an array whose bytes have the same addresses."""
    if isinstance(value, np.ndarray):
        return "host", value
    memory: Any = cell_of(value).root
    layout, width, start = view_of(value), value.itemsize, 0
    if isinstance(memory.proxy, Exposed):
        data, device = memory.proxy.data, memory.type.device
        memory = device if device.startswith("cuda") else "host"
        address = data.ctypes.data if isinstance(data, np.ndarray) else data.data_ptr()
        start = address - phantom((), ()).ctypes.data
    strides = (*(stride * width for stride in layout.strides), 1)
    return memory, phantom((*layout.shape, width), strides, start + layout.offset * width)


def overlap(first: Any, second: Any, test: Callable[..., bool] = np.shares_memory) -> bool:
    """Whether they share memory, by `test`. False unless both are arrays, ours or NumPy's."""
    if not (isinstance(first, Array | np.ndarray) and isinstance(second, Array | np.ndarray)):
        return False
    (here, x), (there, y) = _footprint(first), _footprint(second)
    return here == there and test(x, y)
