"""Primitives that order the last axis. NaNs come last, as in NumPy."""

import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from frontend._core.dtypes import FLOAT32, INT32, INT64, UINT64, kind, working_dtype
from frontend._core.node import Node, apply
from frontend._core.primitive import Kind, Primitive, per_operand
from frontend._core.program import Program
from frontend._core.views import zeros
from frontend._ir import elementwise as ops
from frontend._ir.indexing import SCATTER, gather_along, places_along, scatter
from frontend._ir.program import remembered
from frontend._ir.reductions import SUM, reduce
from frontend._ir.structure import along_axis
from frontend._ir.views import broadcast, reshape

_INT8 = np.dtype(np.int8)
# Our kernels cost several launches and a compile, so arrays with fewer elements go to torch's sort.
LEAST_FOR_KERNELS, _LONGEST_ROW = 2**17, 2**30 - 1
SHORTEST_RADIX_ROW = 4097  # torch sorts a shorter row within one thread block
_MOST_RANKS, _LONGEST_COMPARED_ROW = 16, 64
_programs: dict[Any, Program] = {}


def keys_of(x: Node) -> Node:
    """Sort keys: on a GPU, signed integers, as torch lacks unsigned types and places NaN by its sign."""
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


def _ordering() -> Any:
    return importlib.import_module("frontend._backends.triton.ordering")


def _suits_kernels(x: Node) -> bool:
    is_real_on_a_gpu = x.type.device != "cpu" and not ops.is_complex(x)
    return is_real_on_a_gpu and x.type.size >= LEAST_FOR_KERNELS and 1 < x.shape[-1] <= _LONGEST_ROW


def _suits_the_radix_sort(x: Node) -> bool:
    return _suits_kernels(x) and x.shape[-1] >= SHORTEST_RADIX_ROW


def _at_least_32_bits(x: Node) -> Node:
    return x if x.dtype.itemsize >= 4 else ops.cast(x, FLOAT32 if x.type.is_float else INT32)


ARGSORT: Primitive = Primitive(
    "argsort",
    Kind.CALL,
    lambda params, x: x.with_dtype(INT64),
    lambda params, x: np.argsort(x, kind="stable"),
    torch=lambda params, x: x.argsort(dim=-1, stable=True).contiguous(),
    replayable=True,
    batch=lambda params, operands, mapped: apply(ARGSORT, (operands[0],)),
)


RADIX_ARGSORT: Primitive = Primitive(
    "radix_argsort",
    Kind.CALL,
    lambda params, x: x.with_dtype(INT32),
    ARGSORT.numpy,
    torch=lambda params, x: _ordering().sort(x, True),
    replayable=True,
    batch=lambda params, operands, mapped: apply(RADIX_ARGSORT, (operands[0],)),
)


def argsort(x: Node) -> Node:
    """Stable."""
    if x.type.size == 0:
        return zeros(x.type.with_dtype(INT64))
    if ops.is_complex(x):
        real, imag = ops.real(x), ops.imag(x)
        return lexsort([imag, real, ops.not_equal(imag, imag), ops.not_equal(real, real)])
    if _suits_the_radix_sort(x):
        return ops.cast(apply(RADIX_ARGSORT, (_at_least_32_bits(x),)), INT64)
    if _suits_kernels(x) and x.shape[-1] <= _LONGEST_COMPARED_ROW:
        return _by_comparing_all_pairs(keys_of(x))
    return apply(ARGSORT, (keys_of(x),))


def _by_comparing_all_pairs(keys: Node) -> Node:
    """An argsort for tiny rows, on each of which torch would spend a whole thread block."""
    *rows, length = keys.shape
    rank, device = len(rows) + 2, keys.type.device
    own, others = reshape(keys, (*rows, length, 1)), reshape(keys, (*rows, 1, length))
    down, across = (ops.cast(along_axis(length, axis, rank, device), _INT8) for axis in (rank - 2, rank - 1))
    is_before = ops.less(others, own) | ops.equal(others, own) & ops.less(across, down)
    ranks = reshape(reduce(SUM, ops.cast(is_before, _INT8), (rank - 1,)), others.shape)
    return ops.cast(reduce(SUM, ops.where(ops.equal(ranks, down), across, 0), (rank - 1,)), INT64)


def lexsort(keys: Sequence[Node]) -> Node:
    """The last key decides first."""
    order, axis = argsort(keys[0]), len(keys[0].shape) - 1
    for key in keys[1:]:
        order = gather_along(order, argsort(gather_along(key, order, axis)), axis)
    return order


def _unsorted(g: Node, x: Node) -> Node:
    return scatter(SCATTER, zeros(x.type), (), g, places_along(argsort(x), len(x.shape) - 1, x.shape))


# Sorting the values alone is ten times as fast as `argsort` and a gather on `cpu`, and twice on a GPU.
SORT: Primitive = Primitive(
    "sort",
    Kind.CALL,
    lambda stable, x: x,
    lambda stable, x: np.sort(x, stable=stable),
    torch=lambda stable, x: _ordering().sort(x, False),
    replayable=True,
    reverse=per_operand(_unsorted),
    batch=lambda stable, operands, mapped: sort(operands[0], stable),
)


def sort(x: Node, stable: bool = False) -> Node:
    """`stable` matters only for the order of -0.0 and 0.0. On a GPU the sort is always stable."""
    if x.type.size == 0:
        return x
    if x.type.device == "cpu" and not stable:
        return apply(SORT, (x,), False)
    if _suits_the_radix_sort(x):
        return ops.cast(apply(SORT, (_at_least_32_bits(x),), True), x.dtype)
    return remembered(_programs, (x.type, _suits_kernels(x)), _by_order, x)


def _by_order(x: Node) -> Node:
    return gather_along(x, argsort(x), len(x.shape) - 1)


def _numpy_select(partitions: bool, keys: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    places = np.take_along_axis(np.argsort(keys, stable=True), ranks, -1)
    if not partitions:
        return places
    pivots = np.take_along_axis(keys, places, -1)
    return np.argsort((keys >= pivots).astype(np.int8) + (keys > pivots), stable=True)


def _batched_select(partitions: bool, operands: Sequence[Node], mapped: Sequence[bool]) -> Node:
    rows = operands[mapped.index(True)].shape[:-1]
    return apply(SELECT, tuple(broadcast(x, (*rows, x.shape[-1])) for x in operands), partitions)


# For each row, the indices of the elements that a stable sort would put at the given ranks. With `partitions`
# there is one rank, and the result has the indices of the lesser, then the equal, then the greater elements.
SELECT: Primitive = Primitive(
    "select",
    Kind.CALL,
    lambda partitions, keys, ranks: keys.with_dtype(INT64) if partitions else ranks,
    _numpy_select,
    torch=lambda partitions, keys, ranks: _ordering().select(keys, ranks, partitions),
    replayable=True,
    batch=_batched_select,
)


def is_worth_selecting(x: Node, ranks: int) -> bool:
    return _suits_kernels(x) and 0 < ranks <= _MOST_RANKS


def select(x: Node, ranks: Node, partitions: bool = False) -> Node:
    """`ranks` must be below the rows' length. They broadcast over the rows."""
    keys = _at_least_32_bits(keys_of(x))
    return apply(SELECT, (keys, broadcast(ranks, (*x.shape[:-1], ranks.shape[-1]))), partitions)
