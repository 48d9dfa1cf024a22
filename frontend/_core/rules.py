"""A function's rules: what its Python code recorded for the same types before, or for others of their pattern.

A pattern is all that the types say but their sizes: of those, only which are 0, 1, or equal to one another.
"""

import math
from collections.abc import Callable
from typing import Any

import cython
import numpy as np

from _tritonops.caches import remember
from frontend._core.hooks import hooks

if not cython.compiled:
    from frontend._core.array import Array, layout_of, node_of, type_of, wrap
    from frontend._core.node import Node, literal_for, recorded
    from frontend._core.program import record
    from frontend._core.settings import current
    from frontend._core.types import Type
    from frontend._core.views import whole_of

NUMBERS = _NUMBERS = frozenset((float, int, np.float32, np.float64))  # the classes that a rule can take
_MOST_RULES = 4096
_LARGEST_FLOAT_OPTION = 16  # an exponent, which is structure only if it is a small whole or half number
_ABSENT, _MET_ONCE = object(), object()


@cython.no_gc
class Rule:
    """One op on the operands in some `order`, or else a `program`. `learning.Fields` says what these are."""

    __slots__ = ("axes", "first", "is_scalar", "number_types", "op", "order", "params", "program", "second", "type")
    op: Any
    params: Any
    type: Type
    program: Any
    order: tuple[int, ...]
    number_types: tuple[Any, ...]
    is_scalar: bool
    axes: Any
    first: Any  # the types or classes that it is for, if it is one op that needs no look-up
    second: Any


def _new_rule(fields: Any) -> Rule | None:
    if fields is None:
        return None
    rule = Rule.__new__(Rule)
    rule.op, rule.params, rule.type, rule.program, rule.order, rule.number_types, rule.is_scalar, rule.axes = (
        fields
    )
    rule.first = rule.second = None
    return rule


class Rules:
    """What `general` records may depend on nothing but its operands' types and orders of axes, its options
    and `tf32`. Within a pattern, only sums and products of sizes may show, and no comparison of them.

    It `is_simple` if it has one or two operands and no options. One that `joins` takes them as a list.
    With `in_order`, it looks at more of a
    layout than the order of its axes, so only operands in row-major order get rules.
    """

    def __init__(self, general: Callable[..., Any], is_simple: bool, has_options: bool, joins: bool, in_order: bool) -> None:
        self._general, self._is_simple, self._has_options = general, is_simple, has_options
        self._joins, self._in_order = joins, in_order
        self._by_types: dict[tuple[Any, ...], Any] = {}
        self._by_pattern: dict[tuple[Any, ...], Any] = {}
        self.last: Any = None  # the last two of one op on one or two operands, which need no look-up
        self._older: Any = None

    def one_op(self, first: Any, second: Any, count: int) -> Rule | None:
        """A known rule of one op on all the operands. If there is only one, both specs are its own."""
        rule = self.last
        if rule is None or (rule.first is first and rule.second is second):
            return rule
        rule = self._older
        if rule is not None and rule.first is first and rule.second is second:
            return rule
        rule = self._by_types.get((first,) if count == 1 else (first, second))
        if rule is None or rule.first is None:
            return None
        self._older, self.last = self.last, rule
        return rule

    def rule_for(self, args: tuple[Any, ...], count: int, kwargs: dict[str, Any] | None) -> Rule | None:
        """The first `count` arguments are operands, and the rest options."""
        now = current()
        if now.runs_each_op:
            return None
        first = self._spec_of(args[0])
        second = self._spec_of(args[1]) if count > 1 else first
        if self._is_simple and (rule := self.one_op(first, second, count)) is not None:
            return rule
        specs = [first] if count == 1 else [first, second]
        for place in range(2, count):
            specs.append(self._spec_of(args[place]))
        has_array = False
        for spec in specs:
            if spec is None:
                return None
            has_array = has_array or type(spec) is not type
        if not has_array:
            return None
        if self._has_options:
            specs.append(now.tf32)
            for place in range(count, len(args)):
                if not _add_option(specs, args[place]):
                    return None
            if kwargs:
                for name, value in kwargs.items():
                    specs.append(name)
                    if not _add_option(specs, value):
                        return None
        key = tuple(specs)
        known = self._by_types.get(key, _ABSENT)
        if known is _ABSENT:
            known = _kept(self._by_types, key, _new_rule(self._fields_for(key, args, count, kwargs)))
        rule = known
        if self._is_simple and rule is not None and rule.program is None and rule.axes is None:
            self._older, self.last = self.last, rule
            rule.first, rule.second = first, second
        return rule

    def _spec_of(self, value: Any) -> Any:
        """A number's class, or an array's type. None if no rule can take it.

        For an array that is out of order, it is a pair: its type, and how its strides rank. So it is for a
        scalar, which a function with options, such as `copy`, may tell from a 0-d array.
        """
        if not isinstance(value, Array):
            return type(value) if type(value) is float or type(value) in _NUMBERS else None
        array = value
        layout = layout_of(array)
        if layout is not None and not layout.is_in_order():
            return None if self._in_order else (type_of(array), layout.stride_ranks())
        return (type_of(array), ()) if array._is_scalar and self._has_options else type_of(array)

    def _fields_for(
        self, key: tuple[Any, ...], args: tuple[Any, ...], count: int, kwargs: dict[str, Any] | None
    ) -> Any:
        """A recipe takes longer to learn, so a pattern gets one only when it comes with new sizes."""
        values: list[Any] = []
        pattern = _pattern_of(key, count, values)
        known = self._by_pattern.get(pattern, _ABSENT)
        if known is _ABSENT:
            _kept(self._by_pattern, pattern, _MET_ONCE)
        else:
            if known is _MET_ONCE:
                known = self._learnt(key[:count], args[count:], kwargs, True)
                self._by_pattern[pattern] = known
            if known is not None:
                recipe = known
                try:
                    fields = recipe.worked_out(values)
                except ValueError:  # too big, which `general` raises again
                    return None
                if fields is not None:
                    return fields
        return self._learnt(key[:count], args[count:], kwargs, False)

    def _learnt(
        self, specs: tuple[Any, ...], options: tuple[Any, ...], kwargs: dict[str, Any] | None, as_recipe: bool
    ) -> Any:
        return hooks.learn(self._general, self._joins, specs, options, kwargs or {}, as_recipe)


def _add_option(specs: list[Any], value: Any) -> bool:
    if type(value) is float and not (is_small_half(value) or math.isinf(value)):
        return False
    specs.append(value)
    specs.append(type(value))
    return True


def is_small_half(value: float) -> bool:
    return abs(value) <= _LARGEST_FLOAT_OPTION and value % 0.5 == 0


def _kept(cache: dict[Any, Any], key: Any, value: Any) -> Any:
    if len(cache) >= _MOST_RULES:
        return remember(cache, key, value, _MOST_RULES)
    cache[key] = value
    return value


def _pattern_of(key: tuple[Any, ...], count: int, values: list[Any]) -> tuple[Any, ...]:
    """`values` gets what a recipe is given: the distinct sizes above 1, and then the arrays' types."""
    pattern, types = [], []
    for place in range(len(key)):
        spec = key[place]
        if place < count and type(spec) is tuple:
            pattern.append(spec[1])
            spec = spec[0]
        if type(spec) is not Type:
            pattern.append(spec)
            continue
        operand = spec
        types.append(operand)
        pattern.append(operand.element())
        pattern.append(len(operand.shape))
        for size in operand.shape:
            pattern.append(size if size < 2 else 2 + _place_among(values, size))
    values += types
    return tuple(pattern)


def _place_among(sizes: list[Any], size: Any) -> int:
    for place in range(len(sizes)):
        if sizes[place] == size:
            return place
    sizes.append(size)
    return len(sizes) - 1


def node_by(rule: Rule, args: tuple[Any, ...]) -> Node | None:
    """None if a number does not fit its dtype."""
    count = len(rule.order)
    if rule.program is None and count <= 2:
        x = _operand(rule, args, 0)
        y = x if count == 1 or x is None else _operand(rule, args, 1)
        if y is None:
            return None
        return recorded(rule.op, (x,) if count == 1 else (x, y), rule.params, rule.type, None)
    nodes = []
    for place in range(count):
        x = _operand(rule, args, place)
        if x is None:
            return None
        nodes.append(x)
    if rule.program is None:
        return recorded(rule.op, tuple(nodes), rule.params, rule.type, None)
    return record(rule.program, nodes)[0]


def _operand(rule: Rule, args: tuple[Any, ...], place: int) -> Any:
    value = args[rule.order[place]]
    return node_of(value) if isinstance(value, Array) else literal_for(value, rule.number_types[place])


def result_by(rule: Rule, args: tuple[Any, ...]) -> Array | None:
    node = node_by(rule, args)
    if node is None:
        return None
    array = wrap(node, rule.is_scalar)
    if rule.axes is not None:
        array._layout = whole_of(rule.type).permuted(rule.axes)
    return array
