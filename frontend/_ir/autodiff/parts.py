"""Gradients that are zero but for a part of their array, as that of one row is. Each costs only its part."""

import functools
import math
import operator
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from frontend._core.dtypes import INT64
from frontend._core.hooks import hooks
from frontend._core.node import SCALAR, Node, host_node
from frontend._core.primitive import Primitive
from frontend._core.types import Type, array_type
from frontend._core.views import PERMUTE, RESHAPE, SLICE, WRITE, Steps, View, ViewStep, is_a_part, whole
from frontend._ir.elementwise import add
from frontend._ir.indexing import SCATTER_ADD, SORTED_SCATTER_ADD, gather_gradient, scatter
from frontend._ir.structure import concatenate
from frontend._ir.views import behind_views, inverse_permutation, is_zeros, reshape, update_steps, view, write

_ADDING = (SCATTER_ADD, SORTED_SCATTER_ADD)
_JOINING = (add.primitive, WRITE, *_ADDING)
_MOST_PIECES = 2**14  # of contiguous memory, that slices may stand for in a sparse gradient


class _Part(NamedTuple):
    steps: Steps  # from the whole array
    values: Node
    indices: tuple[Node, ...] = ()  # after the steps
    op: Primitive = WRITE


def _updated(node: Node) -> tuple[Node, _Part] | None:
    """The base, and what the node adds to it."""
    if not (args := node.args) or not (node.op is WRITE or (node.op in _ADDING and args[2].op is SCALAR)):
        return None
    base, values, steps = args[0], args[1], update_steps(node.params, node.dynamic)
    if node.op is not WRITE:
        return base, _Part(steps, values, args[3:], node.op)
    if _is_nothing(base):
        inner = _only_part(values) or _Part((), values)
        return base, inner._replace(steps=steps + inner.steps)
    if values.op is add.primitive and (terms := values.args) and _is_view_of(terms[0], base, steps):
        return (base, _Part(steps, terms[1])) if terms[1].type is values.type else None
    return None


def _is_nothing(node: Node) -> bool:
    return is_zeros(node) and not node.marks


def _is_view_of(node: Node, base: Node, steps: Steps) -> bool:
    for step in reversed(steps):
        if not (args := node.args) or (node.op, node.params, node.dynamic) != step:
            return False
        node = args[0]
    return node is base


def _only_part(node: Node) -> _Part | None:
    """The part, if the node is zeros with one part added."""
    steps: Steps = ()
    while (args := node.args) and node.op in (RESHAPE, PERMUTE):
        back = args[0].shape if node.op is RESHAPE else inverse_permutation(node.params)
        node, steps = args[0], (*steps, ViewStep(node.op, back))
    found = _updated(node)
    return found[1]._replace(steps=steps + found[1].steps) if found and _is_nothing(found[0]) else None


def add_gradients(total: Node, term: Node) -> Node:
    """Their sum. A small part is added in place."""
    for base, other in ((total, term), (term, total)) if total.type is term.type else ():
        part = _only_part(other)
        if part is None or not is_a_part(part.values.type, base.type):
            continue
        if part.indices:
            return scatter(part.op, base, part.steps, part.values, part.indices)
        return write(base, part.steps, view(base, part.steps) + part.values)
    return total + term


def _is_sliced(part: _Part) -> bool:
    return any(step.op is SLICE for step in part.steps)


def _parts(gradient: Node) -> list[_Part] | None:
    """The parts that a gradient is the sum of, if they touch little of it."""
    parts, stack, touched = list[_Part](), [gradient], 0
    while stack:
        node = stack.pop()
        if node.op is add.primitive and (args := node.args) and args[0].type is args[1].type:
            stack += args
        elif not _is_nothing(node):
            base, part = _updated(node) or (None, _only_part(node))
            if part is None or 16 * (touched := touched + max(part.values.type.size, 1)) > gradient.type.size:
                return None
            parts.append(part)
            stack += [base] if base else []
    return parts


def _layout(part: _Part, type: Type) -> View | None:
    layout: View | None = whole(type.shape)
    for step in part.steps:
        if layout is None or not all(isinstance(start, int) for start in step.starts or ()):
            return None
        layout = layout.then(step)
    return layout


def _width(part: _Part, layout: View, size: int) -> int:
    """The longest rows that the array can be cut into, so that the part is whole ones."""
    run, axes = 1, [*zip(layout.shape, layout.strides)]
    while len(axes) > len(part.indices) and (axes[-1][0] == 1 or axes[-1][1] == run):
        run *= axes.pop()[0]
    return math.gcd(run, size, layout.offset, *(stride for length, stride in axes if length > 1))


def _starts(part: _Part, layout: View, width: int) -> np.ndarray:
    """The numbers of the rows of that `width` which the part covers, where its indices are all 0."""
    count = len(part.indices)
    shape, strides = [*layout.shape[count:]], [*layout.strides[count:]]
    rest = width
    for axis in reversed(range(len(shape))):
        taken = math.gcd(rest, shape[axis])
        shape[axis], strides[axis], rest = shape[axis] // taken, strides[axis] * taken, rest // taken
    grids = np.ix_(*[np.arange(length) * stride for length, stride in zip(shape, strides)])
    return np.ravel(layout.offset + sum(grids)) // width


def as_sparse(gradient: Node) -> Node:
    """A gradient of a few slices as scatters into zeros, the form that the rewrites know."""
    if behind_views(gradient).op not in _JOINING:  # a dense gradient must not pay for the search
        return gradient
    parts, type = _parts(gradient), gradient.type
    has_slices = any(_is_sliced(part) or part.op is WRITE for part in parts or ())
    if not parts or not (has_slices or (gradient.op in _ADDING and len(parts) > 1)):
        return gradient
    by_width, pieces = defaultdict[int, list[tuple[_Part, View]]](list), 0
    for part in parts:
        if (layout := _layout(part, type)) is None or not part.values.type.size:
            return gradient
        by_width[width := _width(part, layout, type.size)].append((part, layout))
        pieces += math.prod(layout.shape[len(part.indices) :]) // width
    if pieces > _MOST_PIECES:
        return gradient
    return functools.reduce(operator.add, [_scattered(some, width, type) for width, some in by_width.items()])


def _scattered(parts: list[tuple[_Part, View]], width: int, type: Type) -> Node:
    def uploaded(rows: np.ndarray) -> Node:
        return host_node(array_type(rows.shape, INT64, type.device), rows.astype(INT64))

    parts = sorted(parts, key=lambda pair: bool(pair[0].indices))
    known = [_starts(part, layout, width) for part, layout in parts if not part.indices]
    rows = [uploaded(np.concatenate(known))] if known else []
    for part, layout in parts[len(known) :]:
        terms = [
            reshape(x, (x.type.size, 1)) * (stride // width)
            for x, stride in zip(part.indices, layout.strides)
        ]
        found = functools.reduce(operator.add, terms) + uploaded(_starts(part, layout, width))
        rows.append(reshape(found, (found.type.size,)))
    values = [reshape(part.values, (part.values.type.size // width, width)) for part, _ in parts]
    table = type.with_shape((type.size // width, width))
    return reshape(gather_gradient(table, _joined(values), [_joined(rows)]), type.shape)


def _joined(parts: list[Node]) -> Node:
    return parts[0] if len(parts) == 1 else concatenate(parts, 0)


hooks.add_gradients = add_gradients
