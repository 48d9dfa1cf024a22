"""The quick way to record a ufunc: look up, by the operands' types, what the general way did before.

Recording decides whether lazy arrays beat eager ones, so these functions are flat on purpose.
"""

import functools
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple
from weakref import ref

import numpy as np

from _tritonops.caches import remember
from frontend._array.geometry import runs_in_order
from frontend._array.handle import Array, handle, node_of
from frontend._array.handle import result as as_result
from frontend._core import settings
from frontend._core.buffers import growth
from frontend._core.location import Position, caller
from frontend._core.node import (
    FEWEST_READERS_TO_PRUNE,
    SCALAR,
    Cell,
    Node,
    blank,
    literal,
    new_node,
    next_serial,
    placeholder,
    tell_tapes,
)
from frontend._core.primitive import Kind, Primitive
from frontend._core.types import Type
from frontend._ir.elementwise import LARGEST_FIXED_EXPONENT
from frontend._ir.recipes import Recipe
from frontend._numpy.calls.foreign import deferring
from frontend._runtime import triggers

_NUMBERS = frozenset((float, int, np.float32, np.float64))
_FIXED_EXPONENTS = frozenset(np.arange(-LARGEST_FIXED_EXPONENT, LARGEST_FIXED_EXPONENT + 0.5, 0.5).tolist())
_ROUNDED_LATER, _LARGE = (np.float32, np.float64), 1e38
_MOST_LITERALS, _FEW_READERS = 64, FEWEST_READERS_TO_PRUNE - 1
_is_watchful = settings.watchful.get
_frame = sys._getframe
_last_code: CodeType | None = None  # known to be the user's

Function = Callable[..., Any]


class _Shortcut(NamedTuple):
    op: Primitive
    params: Any
    type: Type
    order: tuple[int, ...]  # the operand that each argument of the node is
    number_type: Any  # the Type that Python's numbers get
    literals: dict[Any, Node]  # by number


def _learnt(known: dict[Any, Any], key: Any, general: Function, *specs: Any) -> tuple[Any, ...]:
    """Try `general` on stand-ins: a Type is an array, a class a number. Empty unless it is one bare op."""
    given = [
        handle(Cell(placeholder(spec)), None)
        if isinstance(spec, Type)
        else spec(place + 1) if isinstance(spec, type) else spec
        for place, spec in enumerate(specs)
    ]  # fmt: skip
    try:
        node: Node = general(*given)._cell.node
    except Exception:  # the general way raises it again
        return ()
    places = {x._cell.node: place for place, x in enumerate(given) if isinstance(x, Array)}
    scalars = [arg for arg in node.args if arg.op is SCALAR]
    numbers = {place + 1: place for place, spec in enumerate(specs) if isinstance(spec, type)}
    order = tuple(
        numbers.get(arg.dynamic, -1) if arg in scalars else places.get(arg, -1) for arg in node.args
    )
    if node.op.kind is not Kind.ELEMENTWISE or sorted(order) != sorted([*places.values(), *numbers.values()]):
        return remember(known, key, ())
    if len({arg.type for arg in scalars}) > 1 or any(arg.dtype == np.bool_ for arg in scalars):
        return remember(known, key, ())
    number_type = scalars[0].type if scalars else None
    shortcut = _Shortcut(node.op, node.params, node.type, order, number_type, {})
    return remember(known, key, tuple(shortcut))  # a plain tuple unpacks faster


def _in_order(array: Array) -> Node | None:
    """The value of a view, if results computed from it are row-major."""
    layout = array._view
    return node_of(array) if layout is None or runs_in_order(layout.shape, layout.strides) else None


def _literal(number: Any, type: Type, literals: dict[Any, Node]) -> Node:
    """It raises OverflowError if the number does not fit."""
    rounded = type.dtype.type
    # NumPy takes as long to round a float as we do to make a node, and a launch rounds it anyway.
    fits = number.__class__ is float and -_LARGE < number < _LARGE and rounded in _ROUNDED_LATER
    node = literal(number if fits else rounded(number), type)
    return remember(literals, number, node, _MOST_LITERALS) if number else node  # 0.0 equals -0.0


def _position() -> Position:
    global _last_code
    position = caller()
    _last_code = position[0]
    return position


def _recorded(op: Primitive, args: tuple[Node, ...], params: Any, type: Type) -> Array:
    """`wrap(apply(...))`, for the caller of a shortcut. It must set every field that `new_node` sets."""
    node = Node()
    node.op = op
    node.args = args
    node.params = params
    node.type = type
    node.buffer = node.marks = node.dynamic = None
    node.owners = 1
    node.readers = []
    node.passed_over = is_marked = False
    frame = _frame(2)
    node.position = (code, frame.f_lasti) if (code := frame.f_code) is _last_code else _position()
    link, depth = ref(node), 0
    for arg in args:
        readers = arg.readers
        if readers and (count := len(readers)) >= FEWEST_READERS_TO_PRUNE and not count & (count - 1):
            arg.prune_readers()
        readers.append(link)
        if arg.depth > depth:
            depth = arg.depth
        if arg.marks:
            is_marked = True
    node.depth = depth + 1
    array = blank(Array)
    array._cell = cell = blank(Cell)
    cell.node = node
    cell.type = type
    cell.serial = node.serial = next_serial()
    array._view = None
    array._is_scalar = not type.shape
    if is_marked:
        tell_tapes(node, args)
    if depth + 1 >= triggers.DEPTH_LIMIT or growth.is_due:
        triggers.flush_if_due(node)
    return array


def unary(general: Function) -> Function:
    known: dict[Type, tuple[Any, ...]] = {}

    def function(*operands: Any, **options: Any) -> Any:
        if len(operands) == 1 and not options and not (_is_watchful() or settings.watchful_everywhere):
            (x,) = operands
            if type(x) is Array and (a := x._cell.node if x._view is None else _in_order(x)) is not None:
                shortcut = known.get(a.type)
                if shortcut is None:
                    shortcut = _learnt(known, a.type, general, a.type)
                if shortcut:
                    return _recorded(shortcut[0], (a,), shortcut[1], shortcut[2])
        return general(*operands, **options)

    return function


def operator(general: Function, in_place: Function | None = None) -> Function:
    """For a method of Array. With `in_place`, for that one, of which `general` gives the new value."""
    known: dict[Type, dict[Any, tuple[Any, ...]]] = {}  # nested, as a tuple is slow to make and to hash
    otherwise = in_place or general

    def method(self: Array, other: Any) -> Any:
        if _is_watchful() or settings.watchful_everywhere:
            return otherwise(self, other)
        a = self._cell.node if self._view is None else None if in_place else _in_order(self)
        spec: Any = type(other)
        if spec is Array:
            b: Any = other._cell.node if other._view is None else _in_order(other)
            if a is None or b is None:
                return otherwise(self, other)
            spec = b.type
        elif a is None or spec not in _NUMBERS:
            return otherwise(self, other)
        try:
            shortcut = known[a.type][spec]
        except KeyError:
            by_operand = known.get(a.type) or remember(known, a.type, {})
            shortcut = _learnt(by_operand, spec, general, a.type, spec)
        if not shortcut:
            return otherwise(self, other)
        op, params, result, order, number_type, literals = shortcut
        if number_type is not None:
            try:
                b = literals.get(other) or _literal(other, number_type, literals)
            except OverflowError:
                return otherwise(self, other)
        if in_place is None:
            if b.marks or a.marks or len(a.readers) > _FEW_READERS or len(b.readers) > _FEW_READERS:
                return _recorded(op, (b, a) if order[0] else (a, b), params, result)
            # `_recorded` once more: its call and its loop would add 6% to a chain of small ops.
            node = Node()
            node.op = op
            node.args = (b, a) if order[0] else (a, b)
            node.params = params
            node.type = result
            node.buffer = node.marks = node.dynamic = None
            node.owners = 1
            node.readers = []
            node.passed_over = False
            frame = _frame(1)
            node.position = (code, frame.f_lasti) if (code := frame.f_code) is _last_code else _position()
            a.readers.append(link := ref(node))
            b.readers.append(link)
            node.depth = depth = (a.depth if a.depth > b.depth else b.depth) + 1
            array = blank(Array)
            array._cell = cell = blank(Cell)
            cell.node = node
            cell.type = result
            cell.serial = node.serial = next_serial()
            array._view = None
            array._is_scalar = not result.shape
            if depth >= triggers.DEPTH_LIMIT or growth.is_due:
                triggers.flush_if_due(node)
            return array
        if result is not a.type or self._is_scalar:
            return in_place(self, other)
        node = new_node(op, (a, b), params, result)
        node.position = caller()
        if a.marks or b.marks:
            tell_tapes(node, node.args)
        self._cell.replace(node)
        if node.depth >= triggers.DEPTH_LIMIT or growth.is_due:
            triggers.flush_if_due(node)
        return self

    return method


def power(general: Function) -> Function:
    """A small exponent is structure, so it is part of the key."""
    known: dict[tuple[Any, ...], tuple[Any, ...]] = {}

    def method(self: Array, exponent: Any) -> Any:
        fixed = type(exponent) in _NUMBERS and exponent in _FIXED_EXPONENTS
        if (
            fixed
            and not (_is_watchful() or settings.watchful_everywhere)
            and (a := _in_order(self)) is not None
        ):
            key = (a.type, exponent, type(exponent))
            shortcut = known.get(key)
            if shortcut is None:
                shortcut = _learnt(known, key, general, a.type, exponent)
            if shortcut:
                return _recorded(shortcut[0], (a,), shortcut[1], shortcut[2])
        return general(self, exponent)

    return method


def several(general: Function, arity: int, gives_scalars: bool = True) -> Function:
    known: dict[tuple[Any, ...], tuple[Any, ...]] = {}

    def function(*operands: Any, **options: Any) -> Any:
        if options:
            return general(*operands, **options)
        if len(operands) != arity or _is_watchful() or settings.watchful_everywhere:
            return general(*operands)
        values, specs, has_array = [], [], False
        for x in operands:
            spec: Any = type(x)
            if spec is Array and (x := x._cell.node if x._view is None else _in_order(x)) is not None:
                spec, has_array = x.type, True
            elif spec not in _NUMBERS:
                return general(*operands)
            values.append(x)
            specs.append(spec)
        shortcut = known.get(key := tuple(specs))
        if shortcut is None and has_array:
            shortcut = _learnt(known, key, general, *specs)
        if not shortcut:
            return general(*operands)
        op, params, result, order, number_type, _ = shortcut
        if number_type is not None:
            try:  # the numbers may be of two classes, so none is remembered
                values = [x if type(x) is Node else _literal(x, number_type, {}) for x in values]
            except OverflowError:
                return general(*operands)
        array = _recorded(op, tuple(values[::-1] if order[0] else values), params, result)
        array._is_scalar &= gives_scalars
        return array

    return function


def reduction(general: Function) -> Function:
    """For calls with no other arguments than `axis` and `keepdims`."""
    known: dict[tuple[Any, ...], Recipe] = {}
    general = deferring(general, f"numpy.{general.__name__}", getattr(np, general.__name__))

    @functools.wraps(general)
    def function(a: Any, axis: Any = None, *args: Any, keepdims: Any = False, **options: Any) -> Any:
        is_usual = type(a) is Array and a._view is None and (axis is None or type(axis) is int)
        if args or options or not is_usual or _is_watchful() or settings.watchful_everywhere:
            return general(a, axis, *args, **options, **{"keepdims": keepdims} if keepdims else {})
        x = a._cell.node
        recipe = known.get(key := (x.type, axis, not keepdims))
        if recipe is None:
            start = placeholder(x.type)
            end = general(handle(Cell(start), None), axis, keepdims=keepdims)._cell.node
            end.position = None
            recipe = remember(known, key, Recipe([start], [end]))
        return as_result(recipe.follow([x])[0])

    return function
