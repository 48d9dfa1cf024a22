"""Look values up in a sorted vector."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from frontend._core.dtypes import FLOAT64, INT32, INT64
from frontend._core.node import Node, apply
from frontend._core.primitive import Kind, Primitive
from frontend._core.program import Program
from frontend._core.views import zeros
from frontend._ir import elementwise as ops
from frontend._ir.indexing import gather
from frontend._ir.program import remembered
from frontend._ir.sorting import keys_of
from frontend._ir.structure import iota
from frontend._ir.views import broadcast, full, reshape

# With fewer values to look up, recording and planning a search tree costs more than it saves.
LEAST_FOR_A_TREE = 2**20
_programs: dict[Any, Program] = {}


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
    if _suits_a_tree(ordered, values):
        key = ordered.type, values.type, side
        return remembered(_programs, key, functools.partial(_down_a_tree, side), ordered, values)
    rows = tuple(reshape(keys_of(x), (1, x.type.size)) for x in (ordered, values))
    return reshape(apply(SEARCH, rows, side), values.shape)


def _suits_a_tree(ordered: Node, values: Node) -> bool:
    if values.type.device == "cpu" or values.type.size < LEAST_FOR_A_TREE:
        return False
    return 4 * ordered.type.size <= values.type.size and 4 * ordered.type.size < 2**31  # nodes are int32


def _down_a_tree(side: str, ordered: Node, values: Node) -> Node:
    """A binary search made of gathers, so that it fuses, in a tree with the Eytzinger layout.

    The children of node n are 2n and 2n + 1. A level's nodes lie together, so neighbours share cache lines.
    """
    ordered, values, count = keys_of(ordered), keys_of(values), ordered.type.size
    depth = count.bit_length()
    nodes = ops.maximum(iota(2**depth, ordered.type.device), 1)
    level = ops.right_shift(ops.bitcast(ops.cast(nodes, FLOAT64), INT64), 52) - 1023  # floor(log2(nodes))
    places = ops.left_shift(2 * nodes + 1, depth - 1 - level) - (2**depth + 1)
    tree = gather(ordered, [ops.minimum(places, count - 1)])

    node = full(values.type.with_dtype(INT32), 1)
    goes_right = ops.less if side == "left" else ops.less_equal
    for _ in range(depth):
        node = node + node + ops.cast(goes_right(gather(tree, [ops.cast(node, INT64)]), values), INT32)
    return ops.cast(ops.minimum(node - 2**depth, count), INT64)
