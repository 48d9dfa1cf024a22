"""Values entering and leaving the graph."""

from collections.abc import Sequence

import numpy as np

from frontend.backends.devices import backend_of
from frontend.graph.dtypes import INT64
from frontend.graph.node import Hold, Node
from frontend.graph.types import array_type
from frontend.graph.views import holder
from frontend.runtime.buffers import Buffer, input_node
from frontend.runtime.flush import flush, lock


def from_host(values: np.ndarray, device: str) -> Node:
    """A stored copy of `values`, which has a supported dtype."""
    return input_node(array_type(values.shape, values.dtype, device), backend_of(device).upload(values))


def to_host(node: Node) -> np.ndarray:
    hold = Hold(node)
    return backend_of(node.type.device).download(_checked_buffer(hold).data, node.type)


def nonzero(mask: Node) -> list[Node]:
    """For each axis of a boolean `mask`, the indices of its true elements. Waits for them."""
    hold, device = Hold(mask), mask.type.device
    found = backend_of(device).nonzero(_checked_buffer(hold).data, mask.type)
    types = [array_type((len(indices),), INT64, device) for indices in found]
    return [input_node(type, indices) for indices, type in zip(found, types)]


def require_sound(holds: Sequence[Hold]) -> None:
    flush([hold.node for hold in holds], "an op needs to know that its operands are sound")
    for hold in holds:
        _checked_buffer(hold)


def _checked_buffer(hold: Hold) -> Buffer:
    with lock:
        flush([hold.node], "a value is read")
        buffer = holder(hold.node).buffer
    buffer.require_intact()
    buffer.raise_faults()
    return buffer
