"""Memory that both torch and the graph can reach, for the length of a call and its backward pass.

A node's value never changes, and torch may write to a tensor at any time. So no flush may overwrite such
memory, and nothing may go on depending on it but a tape, whose user checks the tensors' versions.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from frontend._array.geometry import Order
from frontend._backends.devices import backend_of
from frontend._backends.triton.stacks import ALIGNMENT
from frontend._backends.triton.tensors import as_numpy, as_tensor, numpy_dtype
from frontend._core.cell import Cell
from frontend._core.counts import counts
from frontend._core.flush import flush
from frontend._core.locking import lock
from frontend._core.node import Node, apply, input_node
from frontend._core.types import Shape, array_type, dense_strides
from frontend._core.views import IDENTITY, PERMUTE, REINDEX, RESHAPE, Reindexing, holder, strides_after
from frontend._ir.program import serial_of
from frontend._ir.views import axis_slice, broadcast, reshape, view
from frontend._numpy.interop.memory import device_with


def device_of(tensor: Tensor) -> str:
    return device_with(tensor.device.index if tensor.is_cuda else None)


class Value(NamedTuple):
    """A value to give to torch: strides on the buffer that `base` has, or will have."""

    base: Cell
    shape: Shape
    strides: Shape


def value_of(node: Node) -> Value:
    """A node as strides on a buffer, so that pending transposes and reshapes need no copy."""
    chain = [node]
    while chain[-1].op in (IDENTITY, PERMUTE, RESHAPE) and (args := chain[-1].args):
        chain.append(args[0])
    base = below = chain.pop()
    strides = dense_strides(base.shape)
    for above in reversed(chain):
        after = strides_after(above.op, above.params, below.shape, strides)
        if after is None:
            base, after = holder(below), dense_strides(above.shape)
        below, strides = above, after
    return Value(Cell(base), node.shape, strides)


class SharedTensors:
    """The tensors that share memory with nodes during one pass, forward or backward."""

    def __init__(self) -> None:
        self._tensors: dict[Node, Tensor] = {}

    def borrow(self, tensor: Tensor) -> tuple[Node, Order | None]:
        """A node on the tensor's own memory, and the order in which it has the tensor's axes, if permuted."""
        if tensor.layout is not torch.strided or tensor.is_nested or not (tensor.is_cuda or tensor.is_cpu):
            raise TypeError(
                "to_torch: tensors must be dense, and on a CUDA device or the CPU; "
                f"got a {tensor.layout} one on {tensor.device}"
            )
        data, shape = tensor.detach(), tuple(tensor.shape)
        before = data.data_ptr() % ALIGNMENT // data.itemsize if device_of(data) != "cpu" else 0
        if data.is_conj() or data.is_neg() or before > data.storage_offset() or not data.numel():
            counts.copies += bool(data.numel())
            data, before = data.clone(memory_format=torch.contiguous_format), 0
        if data.is_contiguous() and not before:
            return self._node(tensor, data), None

        # The buffer is all that lies between its first and last elements, from an aligned start.
        strides = data.stride()
        sizes = tuple(size if stride else 1 for size, stride in zip(shape, strides))
        length = 1 + sum((size - 1) * stride for size, stride in zip(sizes, strides))
        order = tuple(sorted(range(len(shape)), key=lambda axis: -strides[axis]))
        if not before and (ordered := data.permute(order)).is_contiguous():
            return self._node(tensor, ordered), order
        node = self._node(tensor, data.as_strided((before + length,), (1,), data.storage_offset() - before))
        if before:
            node = view(node, [axis_slice(1, 0, before, length)])
        if data.as_strided(sizes, strides).is_contiguous():
            return broadcast(reshape(node, sizes), shape), None
        return broadcast(apply(REINDEX, (node,), Reindexing(sizes, (strides,))), shape), None

    def _node(self, tensor: Tensor, data: Tensor) -> Node:
        dtype, device = numpy_dtype(data.dtype), device_of(data)
        type = array_type(tuple(data.shape), dtype, device)
        node = input_node(type, as_numpy(data) if device == "cpu" else data)
        self._add(node, tensor)
        return node

    def _add(self, node: Node, tensor: Tensor) -> None:
        node.owners += 1  # so that no flush overwrites the buffer
        self._tensors[node] = tensor

    def hand_over(self, values: Sequence[Value], saved: Iterable[Node], may_repeat: bool) -> list[Tensor]:
        """Compute `values` as tensors. One is copied if more than the tape, which has `saved`, needs it.

        With `may_repeat`, equal values are one tensor, which may be a borrowed one.
        """
        with lock:
            ours = Counter([*saved, *self._tensors, *(value.base.node for value in values)])
            kept = sorted(_kept(self._tensors, ours), key=serial_of)  # such as a running mean
            flush([*(value.base.node for value in values), *kept], "torch needs a function's results")
            return [self._tensor(value, ours, may_repeat) for value in values]

    def _tensor(self, value: Value, ours: Counter[Node], may_repeat: bool) -> Tensor:
        node = value.base.node
        node.buffer.require_intact()
        node.buffer.raise_faults()
        backend_of(node.type.device).follow_stream((node.buffer.data,))
        tensor, known = _on_memory(node.buffer.data, value), self._tensors.get(node)
        if known is None and not _kept([node], ours):
            self._add(node, tensor)
            ours[node] += 1
            return tensor
        if may_repeat and known is not None and _place(known) == _place(tensor):
            return known
        counts.copies += 1
        return tensor.clone()

    def end(self, saved: Iterable[Node]) -> list[Tensor]:
        """Give a copy to arrays that outlive the pass. Returns the tensors that `saved` still depend on."""
        with lock:
            on_tape, needed = Counter(saved), []
            ours = on_tape + Counter(self._tensors.keys())
            for node, tensor in self._tensors.items():
                if _kept([node], ours):
                    counts.copies += 1
                    node.buffer.data = backend_of(node.type.device).duplicate(node.buffer.data)
                    node.owners -= 1
                elif not _with_readers([node]).isdisjoint(on_tape):
                    needed.append(tensor)
            self._tensors.clear()
            return needed


def _with_readers(nodes: Iterable[Node]) -> set[Node]:
    """The nodes, and all the pending work that depends on them."""
    found = set(nodes)
    stack = list(found)
    while stack:
        for reader in stack.pop().pending_readers():
            if reader not in found:
                found.add(reader)
                stack.append(reader)
    return found


def _kept(nodes: Iterable[Node], ours: Counter[Node]) -> list[Node]:
    """The nodes, and their pending readers, that have more owners than `ours` accounts for."""
    return [node for node in _with_readers(nodes) if node.owners and node.owners > ours[node]]


def _on_memory(data: Any, value: Value) -> Tensor:
    """A tensor on `data`. A view would share its version with other results, and refuse writes."""
    flat = data if isinstance(data, Tensor) else as_tensor(np.asarray(data).reshape(-1))
    if 0 in value.shape:
        return flat.new_empty(value.shape)
    return flat.new_empty(0).set_(flat.untyped_storage(), flat.storage_offset(), value.shape, value.strides)


def _place(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.data_ptr(), tensor.shape, tensor.stride()
