"""The scan whose combiner is a user's function of a tuple of arrays."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from frontend._core.cell import Cell
from frontend._core.dtypes import kind, part_dtype, working_dtype
from frontend._core.node import Node, apply, placeholder
from frontend._core.primitive import Call, Kind, Primitive, Reverse
from frontend._core.program import Program
from frontend._core.types import Shape, Type, broadcast_shapes, tuple_type
from frontend._core.views import BROADCAST, IDENTITY, SLICE, ViewStep, zeros
from frontend._ir.autodiff.recording import outputs_of
from frontend._ir.control.inlining import Linearised
from frontend._ir.elementwise import (
    BITCAST,
    absorbs,
    at_pole,
    cast,
    chain,
    constant,
    from_parts,
    gcd,
    imag,
    is_complex,
    lcm,
    power,
    real,
    where,
)
from frontend._ir.program import cut
from frontend._ir.promotion import promote
from frontend._ir.scans import ADJOINT, Combiner, Direction, scan
from frontend._ir.views import axis_slice, broadcast, full, view, write

# From the earlier elements and the later, both batched along the axis, to their combination.
Combine = Callable[[Sequence[Node], Sequence[Node]], Sequence[Node]]

# A kernel's state lives in registers.
_MOST_VALUES = 24
_MOST_OPERATIONS = 256


def associative_scan(
    combine: Combine, elements: Sequence[Node], axes: Sequence[int], reverse: bool
) -> list[Node]:
    """`axes` has the axis to scan for each element. Those axes are equally long."""
    held = [Cell(x) for x in elements]  # `combine` may flush
    sample = [x.type.with_shape(_resized(x.shape, axis, 1)) for x, axis in zip(elements, axes)]
    earlier, later = ([placeholder(type) for type in sample] for _ in range(2))
    program, captured = cut(combine(earlier, later), earlier + later)
    if elements[0].shape[axes[0]] < 2 or not any(x.type.size for x in elements):
        return [hold.node for hold in held]

    shape = _common_shape(elements) if len(set(axes)) == 1 else None
    if shape is None or elements[0].type.device == "cpu" or not _fits_a_kernel(program):
        steps = [_every(x, axis, -1, -1) if reverse else x for x, axis in zip(elements, axes)]
        results = _by_pairs(combine, steps, axes)
        return [_every(x, axis, -1, -1) if reverse else x for x, axis in zip(results, axes)]

    operands = (*(broadcast(x, shape) for x in elements), *captured)
    combiner = Combiner(_without_broadcasts(program), Direction(axes[0], reverse))
    return [_corner(y, x.shape) for x, y in zip(elements, outputs_of(apply(ASSOCIATIVE, operands, combiner)))]


def _resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _common_shape(elements: Sequence[Node]) -> Shape | None:
    if len({len(x.shape) for x in elements}) > 1 or not all(x.type.size for x in elements):
        return None
    try:
        return broadcast_shapes("associative_scan", *(x.shape for x in elements))
    except ValueError:
        return None


def _corner(x: Node, shape: Shape) -> Node:
    """Undo a broadcast from `shape`."""
    cuts = tuple(None if size == whole else (1, 1) for size, whole in zip(shape, x.shape))
    return view(x, [ViewStep(SLICE, cuts, tuple(0 for one in cuts if one))]) if any(cuts) else x


def _fits_a_kernel(program: Program) -> bool:
    def is_plain(op: Primitive, type: Type) -> bool:
        loops = op in (gcd.primitive, lcm.primitive) or (op is power.primitive and kind(type.dtype) != "f")
        return op in (IDENTITY, BROADCAST) or (
            op.kind is Kind.ELEMENTWISE and not loops and op is not BITCAST
        )

    scanned = program.inputs[len(program.outputs) :]
    return (
        sum(1 + (type.dtype.kind == "c") for type in scanned) <= _MOST_VALUES
        and len(program.operations) <= _MOST_OPERATIONS
        and all(is_plain(operation.op, operation.type) for operation in program.operations)
    )


def _without_broadcasts(program: Program) -> Program:
    """Elementwise ops broadcast by themselves, and then the program takes any number of steps."""
    operations = (
        one._replace(op=IDENTITY, params=()) if one.op is BROADCAST else one for one in program.operations
    )
    return program._replace(operations=tuple(operations))


def _every(x: Node, axis: int, start: int, step: int, stop: int | None = None) -> Node:
    places = range(x.shape[axis])[start:stop:step]
    return view(x, [axis_slice(len(x.shape), axis, places.start, len(places), step)])


def _by_pairs(combine: Combine, elements: Sequence[Node], axes: Sequence[int]) -> list[Node]:
    """Scan the combined pairs, which gives the odd results, and get the even ones from those."""
    held = [Cell(x) for x in elements]
    length = elements[0].shape[axes[0]]

    def every(nodes: Sequence[Node], start: int, step: int, stop: int | None = None) -> list[Node]:
        return [_every(x, axis, start, step, stop) for x, axis in zip(nodes, axes)]

    def placed(wholes: Sequence[Node], start: int, parts: Sequence[Node]) -> list[Node]:
        return [
            write(whole, [axis_slice(len(whole.shape), axis, start, part.shape[axis], 2)], part)
            for whole, part, axis in zip(wholes, parts, axes)
        ]

    odd = combine(every(elements, 0, 2, -1), every(elements, 1, 2))
    if length > 3:
        odd = _by_pairs(combine, odd, axes)
    held += map(Cell, odd)
    even = combine(every(odd, 0, 1, (length - 1) // 2), every(elements, 2, 2)) if length > 2 else None
    results = placed(elements, 1, odd)
    return results if even is None else placed(results, 2, even)


def _gradients(g: Sequence[Node | None], call: Call, wanted: Sequence[bool]) -> list[Node | None]:
    """Result t is the combination of result t - 1 and element t, whatever order the kernel took.

    A combiner need not be holomorphic, so the two parts of a complex value count as two values.
    """
    program, direction = call.params
    count = len(g)
    floats = [i for i in range(count) if call.types[i].is_float]
    asked = [count + i for i, want in enumerate(wanted) if want]
    inputs = [*map(direction.without_last, call.out), *map(direction.without_first, call.args[:count])]
    traits = [call.traits[-1]] * count + [*call.traits[:-1]]
    step = Linearised(program, [*inputs, *call.args[count:]], floats + asked, traits)

    def seeded(seeds: dict[int, Node], places: Sequence[int]) -> dict[int, Node]:
        return step.pull_back({i: cast(x, call.types[i].dtype) for i, x in seeds.items()}, places)

    dtype = promote(*(working_dtype(part_dtype(call.types[i].dtype)) for i in floats))
    jacobian = {
        (source, 2 * result + part): partial
        for result in floats
        for part, unit in enumerate([1, 1j] if is_complex(inputs[result]) else [1])
        for source, partial in _apart(
            seeded({result: full(inputs[result].type, unit)}, floats), dtype
        ).items()
    }
    own = _apart({i: x for i in floats if (x := g[i]) is not None}, dtype)
    later = {i: direction.without_first(x) for i, x in own.items()}
    for (_, result), partial in jacobian.items() if step.is_exposed else ():
        distance = where(absorbs(0, partial), 0, constant(1, partial))
        later[result] = at_pole(later.get(result) or zeros(partial.type), distance)
    passed = _passed_back(jacobian, later, direction.opposite())
    totals = dict(own)
    for i, x in passed.items():
        padded = direction.joined(x, zeros(direction.part(x, 0, 1).type))
        totals[i] = totals[i] + padded if i in totals else padded
    totals = _together(totals, call.types)
    found = seeded({i: direction.without_first(x) for i, x in totals.items()}, asked)
    step.release()

    gradients = [found.get(count + i) for i in range(len(wanted))]
    for i in (i for i in totals if wanted[i]):
        first = cast(direction.part(totals[i], 0, 1), call.types[i].dtype)
        gradients[i] = direction.joined(first, gradients[i] or zeros(inputs[i].type))
    for i in (i for i in range(count) if i not in totals):
        if (rest := gradients[i]) is not None:
            gradients[i] = direction.joined(zeros(direction.part(rest, 0, 1).type), rest)
    return gradients


def _apart(values: dict[int, Node], dtype: np.dtype) -> dict[int, Node]:
    """Value i's real part is at 2 i, and any imaginary part at 2 i + 1."""
    return {
        2 * i + place: cast(part, dtype)
        for i, x in values.items()
        for place, part in enumerate([real(x), imag(x)] if is_complex(x) else [x])
    }


def _together(parts: dict[int, Node], types: Sequence[Type]) -> dict[int, Node]:
    return {
        i: from_parts(parts.get(2 * i, 0), parts.get(2 * i + 1, 0))
        if kind(types[i].dtype) == "c"
        else parts[2 * i]
        for i in dict.fromkeys(place // 2 for place in parts)
    }


_Matrix = dict[tuple[int, int], Node]  # by row and column, without the entries that are always zero


def _apply(matrix: _Matrix, vector: dict[int, Node]) -> dict[int, Node]:
    terms: dict[int, list[Node]] = {}
    for (row, column), entry in matrix.items():
        if column in vector:
            terms.setdefault(row, []).append(chain(vector[column], entry))
    return {row: functools.reduce(operator.add, some) for row, some in terms.items()}


def _passed_back(matrix: _Matrix, g: dict[int, Node], direction: Direction) -> dict[int, Node]:
    """s[t] = matrix[t] (g[t] + s[t - 1]) along `direction`: a scan of affine maps."""
    vector = _apply(matrix, g)
    if not vector:
        return {}
    nothing = zeros(next(iter(vector.values())).type)
    while fresh := {row for row, column in matrix if column in vector} - vector.keys():
        vector |= dict.fromkeys(sorted(fresh), nothing)
    matrix = {place: entry for place, entry in matrix.items() if place[1] in vector}
    if all(row == column for row, column in matrix):
        return {
            i: scan(ADJOINT, direction, matrix[i, i], x) if (i, i) in matrix else x for i, x in vector.items()
        }
    while (
        filled := {(row, last) for row, column in matrix for first, last in matrix if first == column}
        - matrix.keys()
    ):
        matrix |= dict.fromkeys(sorted(filled), nothing)

    def compose(earlier: Sequence[Node], later: Sequence[Node]) -> list[Node]:
        first, second = (dict(zip([*matrix, *vector], nodes)) for nodes in (earlier, later))
        outer = {place: second[place] for place in matrix}
        columns = {
            column: _apply(outer, {row: first[row, other] for row, other in matrix if other == column})
            for column in vector
        }
        moved, zero = _apply(outer, {row: first[row] for row in vector}), zeros(later[0].type)
        return [
            *(columns[column].get(row, zero) for row, column in matrix),
            *(moved[row] + second[row] if row in moved else second[row] for row in vector),
        ]

    elements = [*matrix.values(), *vector.values()]
    scanned = associative_scan(compose, elements, [direction.axis] * len(elements), direction.reverse)
    return dict(zip(vector, scanned[len(matrix) :]))


def _types(combiner: Any, *operands: Type) -> Type:
    return tuple_type(operands[: len(combiner.function.outputs)])


ASSOCIATIVE = Primitive(
    "associative_scan", Kind.SCAN, _types, reverse=Reverse(lambda wanted: range(len(wanted)), _gradients)
)
