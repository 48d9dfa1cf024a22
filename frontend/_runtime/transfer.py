"""Values entering and leaving the graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from frontend._backends import dlpack
from frontend._backends.devices import backend_of, resolve
from frontend._core.buffers import Buffer, input_node
from frontend._core.dtypes import INT64, as_dtype
from frontend._core.node import Cell, Node
from frontend._core.types import array_type
from frontend._ir.views import axis_slice, holder, view
from frontend._runtime.flush import flush, lock


def from_host(values: np.ndarray, device: str) -> Node:
    """A stored copy of `values`, which has a supported dtype."""
    return input_node(array_type(values.shape, values.dtype, device), backend_of(device).upload(values))


def is_on_a_gpu(value: Any) -> bool:
    """Whether it is another library's array that NumPy would refuse to read, as CuPy's and torch's are."""
    kind = type(value)
    if not hasattr(kind, "__cuda_array_interface__") or kind.__module__.startswith("jax"):  # JAX's it reads
        return False
    return hasattr(kind, "__dlpack__") and dlpack.gpu_of(value) is not None


def from_gpu(value: Any) -> Node:
    """A stored copy of such an array, on its own GPU."""
    if is_torchs := hasattr(value, "resolve_neg"):
        value = value.resolve_conj().resolve_neg()
    tensor, reversed_axes, _ = dlpack.imported(value)
    shape, device = tuple(tensor.shape), resolve(tensor.device)
    type = array_type(shape, as_dtype(str(tensor.dtype).removeprefix("torch.")), device)
    node = input_node(type, backend_of(device).duplicate(tensor))
    if not is_torchs:  # its owner may change or free it next, on a stream that is not torch's
        backend_of(device).synchronize()
    return view(
        node, [axis_slice(len(shape), i, shape[i] - 1, shape[i], -1) for i in reversed_axes if shape[i]]
    )


def to_host(node: Node) -> np.ndarray:
    hold = Cell(node)
    return backend_of(node.type.device).download(_checked_buffer(hold).data, node.type)


def nonzero(mask: Node) -> list[Node]:
    """For each axis of a boolean `mask`, the indices of its true elements. Waits for them."""
    hold, device = Cell(mask), mask.type.device
    found = backend_of(device).nonzero(_checked_buffer(hold).data, mask.type)
    types = [array_type((len(indices),), INT64, device) for indices in found]
    return [input_node(type, indices) for indices, type in zip(found, types)]


def require_sound(holds: Sequence[Cell]) -> None:
    flush([hold.node for hold in holds], "an op needs to know that its operands are sound")
    for hold in holds:
        _checked_buffer(hold)


def _checked_buffer(hold: Cell) -> Buffer:
    with lock:
        flush([hold.node], "a value is read")
        buffer = holder(hold.node).buffer
    buffer.require_intact()
    buffer.raise_faults()
    return buffer
