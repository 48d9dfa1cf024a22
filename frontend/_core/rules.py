"""Rules: a cache of the ops that a function's Python code recorded, by the types of its operands.

A rule of one elementwise op serves all shapes. Any other is for exact types, and comes from the recipe for
their pattern. A pattern is the types without their sizes, except for which are 0, 1, or equal to one another.
"""

import math
from collections.abc import Callable
from typing import Any

import cython
import numpy as np

from _tritonops.caches import remember
from frontend._core.hooks import hooks
from frontend._core.views import PERMUTE

if not cython.compiled:
    from frontend._core.array import Array, layout_of, node_of, type_of, wrap
    from frontend._core.node import Node, literal_for, recorded
    from frontend._core.program import record
    from frontend._core.settings import current
    from frontend._core.types import Type, common_shape
    from frontend._core.views import whole_of

NUMBERS = _NUMBERS = frozenset((float, int, np.float32, np.float64))  # the classes that a rule can take
_MOST_RULES = 4096
_MOST_LEARNT = 16
_LARGEST_FLOAT_OPTION = 16  # only a small whole or half exponent changes which ops are recorded
_ABSENT, _MET_ONCE = object(), object()


@cython.no_gc
class Rule:
    """One op on the operands in some `order`, or else a `program`. See `_numpy.calls.learning.Fields`."""

    __slots__ = (
        "first", "is_scalar", "number_types", "op", "order", "params", "program", "second",
        "takes_any_shape", "type", "view_step",
    )  # fmt: skip
    op: Any
    params: Any
    type: Type  # the result's. With `takes_any_shape`, that of a recent call
    program: Any
    order: tuple[int, ...]
    number_types: tuple[Any, ...]
    is_scalar: bool
    view_step: Any
    takes_any_shape: bool
    first: Any  # with `takes_any_shape`, the families of the two operands
    second: Any


def _new_rule(fields: Any) -> Rule | None:
    if fields is None:
        return None
    rule = Rule.__new__(Rule)
    rule.op, rule.params, rule.type, rule.program = fields[0], fields[1], fields[2], fields[3]
    rule.order, rule.number_types, rule.is_scalar, rule.view_step = fields[4], fields[5], fields[6], fields[7]
    rule.takes_any_shape, rule.first, rule.second = False, None, None
    return rule


class Rules:
    """The rules of the function `general`.

    What it records may depend on nothing but its operands' types and orders of axes, its options and `tf32`.
    Within a pattern, only sums and products of sizes may show, and a size may be compared only with the
    options.

    A function that `joins` takes its operands as a list. With `in_order`, it looks at more of a layout than
    the order of its axes, so only operands in row-major order get rules.
    """

    def __init__(
        self, general: Callable[..., Any], is_elementwise: bool, has_options: bool, joins: bool,
        in_order: bool,
    ) -> None:  # fmt: skip
        self._general, self._is_elementwise, self._has_options = general, is_elementwise, has_options
        self._joins, self._in_order = joins, in_order
        self._by_families: dict[tuple[Any, ...], Any] = {}  # rules that take any shape
        self._by_types: dict[tuple[Any, ...], Any] = {}
        self._by_pattern: dict[tuple[Any, ...], Any] = {}  # recipes
        self._learnt_counts: dict[tuple[Any, ...], int] = {}  # rules learnt with no recipe, by pattern
        self.last: Any = None  # with `_older`, the last two results of `simple_rule`
        self._older: Any = None

    def simple_rule(self, first: Any, second: Any, count: int) -> Rule | None:
        """The known rule for any shape and no options, if any. For one operand, `second` is `first`."""
        first, second = _family_of(first), _family_of(second)
        rule = self.last
        if rule.first is first and rule.second is second:
            return rule
        rule = self._older
        if rule is not None and rule.first is first and rule.second is second:
            return rule
        rule = self._by_families.get((first,) if count == 1 else (first, second))
        if rule is not None:
            self._older, self.last = self.last, rule
        return rule

    def rule_for(self, args: tuple[Any, ...], count: int, kwargs: dict[str, Any] | None) -> Rule | None:
        """The first `count` arguments are operands, and the rest options."""
        now = current()
        if now.runs_each_op:
            return None
        first = self._spec_of(args[0])
        second = self._spec_of(args[1]) if count > 1 else first
        if self.last is not None and (rule := self.simple_rule(first, second, count)) is not None:
            return rule
        specs = [first] if count == 1 else [first, second]
        for place in range(2, count):
            specs.append(self._spec_of(args[place]))
        has_array, is_plain = False, self._is_elementwise
        for spec in specs:
            if spec is None:
                return None
            has_array, is_plain = has_array or type(spec) is not type, is_plain and type(spec) is not tuple
        if not has_array or (self._has_options and not _add_options(specs, now.tf32, args, count, kwargs)):
            return None
        families = tuple([_family_of(spec) for spec in specs]) if is_plain else ()
        if is_plain and (rule := self._by_families.get(families)) is not None:
            return rule
        key = tuple(specs)
        known = self._by_types.get(key, _ABSENT)
        if known is _MET_ONCE:
            fields = self._learnt(key, args, count, kwargs, False)
        elif known is not _ABSENT:
            return known
        elif (fields := self._fields_for(key, args, count, kwargs)) is _MET_ONCE:
            _kept(self._by_types, key, _MET_ONCE)
            return None
        rule = _new_rule(fields)
        if rule is None or not is_plain or rule.program is not None:
            return _kept(self._by_types, key, rule)
        rule.takes_any_shape, rule.first, rule.second = True, _family_of(first), _family_of(second)
        if count <= 2 and not self._has_options:
            self._older, self.last = self.last, rule
        return _kept(self._by_families, families, rule)

    def _spec_of(self, value: Any) -> Any:
        """What a rule depends on of an operand: a number's class or an array's type. None if unsuitable.

        An array whose axes are out of order gives a pair: its type, and how its strides rank. So does a
        scalar if the function has options, as `copy` and others may tell it from a 0-d array.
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
        """The fields of a rule for a new key, from its pattern's recipe or else newly learnt.

        A recipe takes longer to learn than a rule, so a pattern gets one only at its second use. Where keys
        keep changing with no recipe, as a shift's may, this gives `_MET_ONCE`: learn only if the key returns.
        """
        values: list[Any] = []
        outline = _pattern_of(key, count, values)
        pattern = outline + key[count:]
        known = self._by_pattern.get(pattern, _ABSENT)
        if known is _MET_ONCE:
            self._by_pattern[pattern] = known = self._learnt(key, args, count, kwargs, True)
        if known is _ABSENT:
            _kept(self._by_pattern, pattern, _MET_ONCE)
        elif known is not None:
            recipe = known
            try:
                fields = recipe.worked_out(values)
            except ValueError:  # too big, which `general` raises again
                return None
            if fields is not None:
                return fields
        if _kept(self._learnt_counts, outline, self._learnt_counts.get(outline, 0) + 1) > _MOST_LEARNT:
            return _MET_ONCE
        return self._learnt(key, args, count, kwargs, False)

    def _learnt(
        self, key: tuple[Any, ...], args: tuple[Any, ...], count: int, kwargs: dict[str, Any] | None,
        as_recipe: bool,
    ) -> Any:  # fmt: skip
        return hooks.learn(self._general, self._joins, key[:count], args[count:], kwargs or {}, as_recipe)


def _family_of(spec: Any) -> Any:
    if type(spec) is not Type:
        return spec
    operand = spec
    return operand.family if operand.shape else operand


def _add_options(
    specs: list[Any], tf32: bool, args: tuple[Any, ...], count: int, kwargs: dict[str, Any] | None
) -> bool:
    specs.append(tf32)
    for place in range(count, len(args)):
        if not _add_option(specs, args[place]):
            return False
    if kwargs:
        for name, value in kwargs.items():
            specs.append(name)
            if not _add_option(specs, value):
                return False
    return True


def _add_option(specs: list[Any], value: Any) -> bool:
    if type(value) is float and not (is_small_half(value) or math.isinf(value)):
        return False
    specs.append(value)
    specs.append(type(value))
    return True


def is_small_half(value: float) -> bool:
    """Whether `value` is a small multiple of 0.5."""
    return abs(value) <= _LARGEST_FLOAT_OPTION and value % 0.5 == 0


def _kept(cache: dict[Any, Any], key: Any, value: Any) -> Any:
    if len(cache) >= _MOST_RULES:
        return remember(cache, key, value, _MOST_RULES)
    cache[key] = value
    return value


def _pattern_of(key: tuple[Any, ...], count: int, values: list[Any]) -> tuple[Any, ...]:
    """The operands' pattern. `values` gets a recipe's inputs: the distinct sizes above 1, then the types."""
    pattern, types = [], []
    for place in range(count):
        spec = key[place]
        if type(spec) is tuple:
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


def type_by(rule: Rule, args: tuple[Any, ...]) -> Type | None:
    """The type of the rule's result. None if the operands do not broadcast."""
    if not rule.takes_any_shape:
        return rule.type
    made: Any = None
    for place in range(len(rule.order)):
        value = args[place]
        if isinstance(value, Array):
            operand = type_of(value)
            made = broadcast_type(rule, operand if made is None else made, operand)
            if made is None:
                return None
    return made


def broadcast_type(rule: Rule, first: Type, second: Type) -> Type | None:
    """The broadcast of two types, with the rule's dtype. None if they do not fit, or it would be too big."""
    made = rule.type
    shape = first.shape if first is second else common_shape(first.shape, second.shape)
    if shape is first.shape and first.family is made.family:
        return first
    if shape is second.shape and second.family is made.family:
        return second
    if shape is None or shape is made.shape or shape == made.shape:
        return None if shape is None else made
    try:
        made = made.with_shape(shape)
    except ValueError:
        return None
    rule.type = made
    return made


def node_by(rule: Rule, args: tuple[Any, ...], type: Type) -> Node | None:
    """Record the rule on `args`. None if a number does not fit its dtype."""
    count = len(rule.order)
    if rule.program is None and count <= 2:
        x = _operand(rule, args, 0)
        y = x if count == 1 or x is None else _operand(rule, args, 1)
        if y is None:
            return None
        return recorded(rule.op, (x,) if count == 1 else (x, y), rule.params, type, None)
    nodes = []
    for place in range(count):
        x = _operand(rule, args, place)
        if x is None:
            return None
        nodes.append(x)
    if rule.program is None:
        return recorded(rule.op, tuple(nodes), rule.params, type, None)
    return record(rule.program, nodes)[0]


def _operand(rule: Rule, args: tuple[Any, ...], place: int) -> Any:
    source = rule.order[place]
    value = args[source]
    return node_of(value) if isinstance(value, Array) else literal_for(value, rule.number_types[place])


def result_by(rule: Rule, args: tuple[Any, ...]) -> Array | None:
    type = type_by(rule, args)
    node = None if type is None else node_by(rule, args, type)
    if node is None:
        return None
    array = wrap(node, rule.is_scalar)
    if rule.view_step is not None:
        layout, (op, params) = whole_of(rule.type), rule.view_step
        array._layout = layout.permuted(params) if op is PERMUTE else layout.reshaped(params)
    return array
