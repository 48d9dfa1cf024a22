"""Primitives that order the last axis. NaNs come last, as in NumPy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from frontend._core.dtypes import INT32, INT64, UINT64, kind, working_dtype
from frontend._core.node import Node, apply
from frontend._core.primitive import Kind, Primitive, per_operand
from frontend._core.views import zeros
from frontend._ir import elementwise as ops
from frontend._ir.indexing import SCATTER, gather_along, places_along, scatter
from frontend._ir.views import broadcast, reshape


def _keys(x: Node) -> Node:
    """Signed integers in the order of x. torch lacks unsigned types, and places NaN by its sign."""
    if x.type.device == "cpu" or kind(x.dtype) == "i":
        return x
    if x.dtype == UINT64:
        return ops.bitcast(ops.bitwise_xor(x, 2**63), INT64)
    if not x.type.is_float:
        return ops.cast(x, INT64 if x.dtype.itemsize == 4 else INT32)
    x = ops.cast(x, working_dtype(x.dtype))
    integers = np.dtype(f"i{x.dtype.itemsize}")
    size, largest = ops.bitcast(x, integers) & np.iinfo(integers).max, np.iinfo(integers).max
    return ops.where(ops.not_equal(x, x), largest, ops.where(ops.signbit(x), -size, size))


ARGSORT: Primitive = Primitive(
    "argsort",
    Kind.CALL,
    lambda params, x: x.with_dtype(INT64),
    lambda params, x: np.argsort(x, kind="stable"),
    torch=lambda params, x: x.argsort(dim=-1, stable=True).contiguous(),
    replayable=True,
    batch=lambda params, operands, mapped: apply(ARGSORT, (operands[0],)),
)


def argsort(x: Node) -> Node:
    """Stable."""
    if x.type.size == 0:
        return zeros(x.type.with_dtype(INT64))
    if ops.is_complex(x):
        real, imag = ops.real(x), ops.imag(x)
        return lexsort([imag, real, ops.not_equal(imag, imag), ops.not_equal(real, real)])
    return apply(ARGSORT, (_keys(x),))


def lexsort(keys: Sequence[Node]) -> Node:
    """The last key decides first."""
    order, axis = argsort(keys[0]), len(keys[0].shape) - 1
    for key in keys[1:]:
        order = gather_along(order, argsort(gather_along(key, order, axis)), axis)
    return order


def _unsorted(g: Node, x: Node) -> Node:
    return scatter(SCATTER, zeros(x.type), (), g, places_along(argsort(x), len(x.shape) - 1, x.shape))


# For `cpu`, where it is ten times as fast as finding the order.
SORT: Primitive = Primitive(
    "sort",
    Kind.CALL,
    lambda params, x: x,
    lambda params, x: np.sort(x),
    reverse=per_operand(_unsorted),
    batch=lambda params, operands, mapped: sort(operands[0]),
)


def sort(x: Node, stable: bool = False) -> Node:
    """Only the two zeros show whether it is stable."""
    if x.type.size == 0:
        return x
    if x.type.device == "cpu" and not stable:
        return apply(SORT, (x,))
    return gather_along(x, argsort(x), len(x.shape) - 1)


def _numpy_search(side: Any, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.stack([np.searchsorted(row, some, side) for row, some in zip(rows, values)])


def _torch_search(side: str, rows: Any, values: Any) -> Any:
    import torch

    return torch.searchsorted(rows.contiguous(), values.contiguous(), side=side)


def _batched_search(side: str, operands: Sequence[Node], mapped: Sequence[bool]) -> Node:
    rows, values = operands
    if rows.shape[:-1] == (1,):
        return reshape(apply(SEARCH, (rows, reshape(values, (1, values.type.size))), side), values.shape)
    batch = operands[mapped.index(True)].shape[:2]
    flat = [
        reshape(broadcast(x, (*batch, x.shape[-1])), (batch[0] * batch[1], x.shape[-1])) for x in operands
    ]
    return reshape(apply(SEARCH, tuple(flat), side), (*batch, values.shape[-1]))


# Each row of the values is looked up in its own sorted row.
SEARCH: Primitive = Primitive(
    "searchsorted",
    Kind.CALL,
    lambda side, rows, values: values.with_dtype(INT64),
    _numpy_search,
    torch=_torch_search,
    replayable=True,
    batch=_batched_search,
)


def search(ordered: Node, values: Node, side: str) -> Node:
    """`ordered` is a real vector, and `values` have its dtype."""
    if not (ordered.type.size and values.type.size):
        return zeros(values.type.with_dtype(INT64))
    rows = tuple(reshape(_keys(x), (1, x.type.size)) for x in (ordered, values))
    return reshape(apply(SEARCH, rows, side), values.shape)
