"""Values entering and leaving the graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from frontend._backends import dlpack
from frontend._backends.devices import backend_of, resolve
from frontend._core import staging
from frontend._core.buffers import Buffer
from frontend._core.cell import Cell
from frontend._core.dtypes import INT64, as_dtype
from frontend._core.evaluation import evaluate, known, silently
from frontend._core.flush import flush
from frontend._core.locking import lock
from frontend._core.node import Node, host_node, input_node
from frontend._core.settings import host_limit
from frontend._core.types import array_type
from frontend._core.views import holder
from frontend._ir.views import axis_slice, view
from frontend._runtime.fetching import keep_on_host, needs_no_device


def from_host(values: np.ndarray, device: str) -> Node:
    """A stored copy of `values`, which has a supported dtype."""
    type = array_type(values.shape, values.dtype, device)
    limit = host_limit(type.device)
    if limit and type.nbytes <= limit:
        return host_node(type, np.array(values, order="C"))
    return input_node(type, backend_of(device).upload(values))


def is_on_a_gpu(value: Any) -> bool:
    """Whether it is another library's array that NumPy would refuse to read, as CuPy's and torch's are."""
    kind = type(value)
    if not hasattr(kind, "__cuda_array_interface__") or kind.__module__.startswith("jax"):  # NumPy reads JAX
        return False
    return hasattr(kind, "__dlpack__") and dlpack.gpu_of(value) is not None


def from_gpu(value: Any) -> Node:
    """A stored copy of another library's GPU array, on the same GPU."""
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
    """A NumPy copy of the node's value. A small value also stays on the host."""
    hold = Cell(node)
    if (values := known_on_host(hold)) is not None:
        return np.array(values, node.type.dtype).reshape(node.type.shape)
    return backend_of(node.type.device).download(_checked_buffer(hold).data, node.type)


def at_hand(node: Node) -> Any:
    """The value, perhaps in another shape, if the host has it or needs no device for it. Never change it."""
    limit = _limit_outside_stages(node.type.device)
    with lock:
        if limit and node.buffer is None and needs_no_device(node, limit):
            silently(evaluate, (node, limit))
        # A rewrite must not read a scalar, as its plan serves for all values.
        return known(holder(node)) if limit or holder(node).buffer is not None else None


def _limit_outside_stages(device: str) -> int:
    """The host limit as if no function were being recorded, for the values that one closes over."""
    if (stage := staging.current.get()) is None:
        return host_limit(device)
    try:
        staging.current.set(None)
        return host_limit(device)
    finally:
        staging.current.set(stage)


def known_on_host(hold: Cell) -> Any:
    """As `at_hand`, but it also fetches a small value."""
    node, limit = hold.node, host_limit(hold.device)
    values = at_hand(node)
    if values is not None or not limit or node.type.nbytes > limit:
        return values
    _checked_buffer(hold)
    with lock:
        keep_on_host(holder(node), "it is small, and is read")
        silently(evaluate, (node, limit))
        return known(node)


def flat_nonzero(mask: Cell) -> Node:
    """The indices of the true elements of a boolean vector. Waits for them."""
    (places,) = backend_of(mask.device).nonzero(_checked_buffer(mask).data, mask.type)
    return input_node(array_type((len(places),), INT64, mask.device), places)


def require_sound(holds: Sequence[Cell]) -> None:
    with lock:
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
