"""The way in of a function or an operator: run it on the host, record it by a rule, or leave it to Python.

A rule is what the function's Python code recorded for the same types before.
"""

import functools
import math
import sys
from collections.abc import Callable
from types import MethodType
from typing import Any

import cython
import numpy as np

from _tritonops.caches import remember
from frontend._core.cell import FRESH
from frontend._core.hooks import hooks
from frontend._core.locking import lock
from frontend._core.primitive import Primitive
from frontend._core.program import Program
from frontend._core.views import PERMUTE, ViewStep

if cython.compiled:
    import_array()
else:
    from frontend._core.array import (
        Array,
        Method,
        cell_of,
        handle,
        is_writeable,
        layout_of,
        node_of,
        on_the_host,
        replace,
        scalar_array,
        selection_of,
        type_of,
        values_to_write,
        whole_node,
        wrap,
        wrap_large,
        write_through,
    )
    from frontend._core.evaluation import silently
    from frontend._core.node import literal_for, recorded
    from frontend._core.operands import (
        are_alike,
        broadcast_size,
        count_op,
        count_trip,
        is_row_major,
        is_small,
        itemsize_of,
        nbytes_of,
        operand,
        pass_on,
    )
    from frontend._core.program import record
    from frontend._core.settings import current, current_stage, host_limit
    from frontend._core.types import Type
    from frontend._core.views import whole

# How large a result can be, which must be known before NumPy is asked for it. A function may say, too.
AS_OPERANDS, BROADCAST_OF_OPERANDS, MATRIX_PRODUCT = _SAME, _BROADCAST, _PRODUCT = (
    "same",
    "broadcast",
    "product",
)

_FRESH, _ndarray, _dtype, _hooks, _lock = FRESH, np.ndarray, np.dtype, hooks, lock
_NUMBERS = frozenset((float, int, np.float32, np.float64))
_KEYWORDS = frozenset(("axis", "keepdims", "dtype"))
_FEW_ITEMS = 16
_LARGEST_FLOAT_OPTION = 16  # an exponent, which is structure only if it is a small whole or half number


class Rule:
    """One op on the operands in some order, or else a `program`, which takes no numbers."""

    def __init__(
        self, op: Primitive, params: Any, type: Type, order: tuple[int, ...], number_type: Any,
        program: Program | None, is_scalar: bool,
    ) -> None:  # fmt: skip
        self.op, self.params, self.type, self.order, self.number_type = op, params, type, order, number_type
        self.program, self.is_scalar = program, is_scalar
        self.first: Any = None  # the types or classes that it is for, if it takes no options
        self.second: Any = None


class Dispatch(Method):
    """It stands for `general`, whose first arguments are that many `operands`, and the rest options.

    `on_host` is the same for NumPy's arrays. With `has_rules`, what `general` records may depend on nothing
    but the operands' types, the options and the settings. An operator in place has the `forward` one.
    The operand of one that `joins` is a list, whose items its rules take.
    """

    def __init__(
        self, general: Callable[..., Any], operands: int, on_host: Any = None,
        size: Any = _SAME, *, has_rules: bool = False, has_options: bool = True, is_ufunc: bool = False,
        is_reflected: bool = False, joins: bool = False, forward: "Dispatch | None" = None,
    ) -> None:  # fmt: skip
        self._general, self._operands, self._on_host, self._size = general, operands, on_host, size
        self._has_options, self._is_ufunc, self._is_reflected = has_options, is_ufunc, is_reflected
        self._forward, self._joins = forward, joins
        self._rules: Any = {} if has_rules else None
        self._rule: Any = None  # the last two of one op on one or two operands, which need no look-up
        self._older_rule: Any = None
        self._name = getattr(on_host, "__name__", "")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not kwargs and 0 < len(args) <= 2 and len(args) == self._operands:
            if (made := self._on_large(args[0], args[len(args) - 1])) is not None:
                return made
        return self._call(args, kwargs or None)

    def _on_large(self, x: Any, y: Any) -> Array | None:
        if self._rule is None or current_stage() is not None:
            return None
        if not cython.compiled:
            with lock:
                return _large_result(self, x, y)
        _lock.acquire()
        try:
            return _large_result(self, x, y)
        finally:
            _lock.release()

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> Any:
        for value in args:
            if selection_of(value) is not None:
                if (made := _on_selections(self, args, kwargs)) is not None:
                    return made
                break
        if current_stage() is not None or len(args) < self._operands or not _are_options(self, args, kwargs):
            return self._general(*args, **kwargs or {})
        if not cython.compiled:
            with lock:
                made = _quickly(self, args, kwargs)
        else:
            _lock.acquire()
            try:
                made = _quickly(self, args, kwargs)
            finally:
                _lock.release()
        return pass_on(made, self._general(*args, **kwargs or {})) if type(made) is int else made

    def __get__(self, instance: Any, owner: Any) -> Any:
        return self if instance is None else MethodType(self, instance)


class Function(Dispatch):
    """It has a dict, for a function's name and docstring."""

    def __reduce__(self) -> str:
        return self.__qualname__  # type: ignore[attr-defined]

    def __repr__(self) -> str:
        return f"<function {getattr(self, '__qualname__', '?')}>"


def _on_selections(function: Dispatch, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> Any:
    """Another selection, or None if the function needs their length."""
    is_elementwise = function._size is _BROADCAST or function._name in ("astype", "copy", "round")
    if not is_elementwise or len(args) < function._operands or not _are_options(function, args, kwargs):
        return None
    return _hooks.on_selections(
        function, args[: function._operands], args[function._operands :], kwargs or {}
    )


def _are_options(function: Dispatch, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> bool:
    if len(args) == function._operands and not kwargs:
        return True
    for value in args[function._operands :]:
        if not _is_option(value):
            return False
    for name, value in kwargs.items() if kwargs else ():
        if name not in _KEYWORDS or not _is_option(value):
            return False
    return function._has_options


def _is_option(value: Any) -> bool:
    kind = type(value)
    if kind is tuple:
        for item in value:
            if type(item) is not int:
                return False
        return True
    return (
        value is None
        or kind is int
        or kind is bool
        or kind is float
        or kind is type
        or isinstance(value, _dtype)
    )


def _quickly(function: Dispatch, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> Any:
    """The result. Or else an int: the patience for the result that `general` will give."""
    patience, now = _FRESH, current()
    if function._on_host is not None and (
        now._limit or (function._is_ufunc and not isinstance(args[0], Array))
    ):
        device = _device_of(args, function._operands, now._limit)
        if device is None and function._is_ufunc and not kwargs and _are_numbers(args):
            return silently(function._on_host, args)  # NumPy's own scalar
        if device is None and now._limit:
            device = sys.intern(_hooks.default_device())
        if device is not None and (limit := host_limit(device)):
            if (made := _on_host(function, args, kwargs, device, limit)) is not None:
                return made
            patience = count_trip(args, limit)
            if patience == 0 and (made := _on_host(function, args, kwargs, device, limit)) is not None:
                return made
    if function._forward is not None:
        made = _update_by_rule(function._forward, args)
    elif function._rules is None:
        made = None
    elif not function._joins:
        made = _by_rule(function, args, function._operands, kwargs)
    elif len(args) == 1 and not kwargs and type(args[0]) in (list, tuple) and 0 < len(args[0]) <= _FEW_ITEMS:
        made = _by_rule(function, tuple(args[0]), len(args[0]), None)
    else:
        made = None
    return patience if made is None else pass_on(patience, made)


def _large_result(function: Dispatch, x: Any, y: Any) -> Array | None:
    first, second = whole_node(x), whole_node(y)
    if (first is None and type(x) is not float) or (second is None and type(y) is not float):
        return None
    rule = _one_op_rule(
        function, float if first is None else first.type, float if second is None else second.type
    )
    now = current()
    if rule is None or rule.type.nbytes <= now._limit or not rule.type.shape or now.runs_each_op:
        return None
    if first is None and (first := literal_for(x, rule.number_type)) is None:
        return None
    if second is None and (second := literal_for(y, rule.number_type)) is None:
        return None
    args = (first,) if function._operands == 1 else (second, first) if rule.order[0] else (first, second)
    return wrap_large(recorded(rule.op, args, rule.params, rule.type, None))


def _one_op_rule(function: Dispatch, first: Any, second: Any) -> Rule | None:
    """A known rule of one op on all the operands. If there is only one, both specs are its own."""
    rule = function._rule
    if rule is None or (rule.first is first and rule.second is second):
        return rule
    rule = function._older_rule
    if rule is not None and rule.first is first and rule.second is second:
        return rule
    rule = function._rules.get((first,) if function._operands == 1 else (first, second))
    if rule is None or rule.first is None:
        return None
    function._older_rule, function._rule = function._rule, rule
    return rule


def _are_numbers(args: tuple[Any, ...]) -> bool:
    for value in args:
        if type(value) not in _NUMBERS:
            return False
    return True


def _device_of(values: Any, count: int, limit: int) -> str | None:
    """That of the first array, in lists as deep and as long as `operand` takes."""
    for place in range(count):
        value = values[place]
        if isinstance(value, Array):
            array = value
            return array._device
        if (type(value) is list or type(value) is tuple) and 8 * len(value) <= limit:
            if (device := _device_of(value, len(value), limit // max(len(value), 2))) is not None:
                return device
    return None


def _on_host(
    function: Dispatch, args: tuple[Any, ...], kwargs: dict[str, Any] | None, device: str, limit: int
) -> Any:
    given = _host_arguments(function, args, device, limit)
    if given is None:
        return None
    try:
        is_bounded = function._size is _SAME or (function._size is _BROADCAST and are_alike(given))
        if not is_bounded and _least_bytes(function, given, kwargs) > limit:
            return None
        if function._forward is not None:
            return _update_on_host(function, args[0], given[1], limit)
        made = silently(function._on_host, given, kwargs)
    except Exception:  # `general` raises it again, in our words
        return None
    if type(made) is tuple:
        parts = tuple([_adopted(function, part, given, device, limit) for part in made])
        made = None if True in [part is None for part in parts] else parts
    elif type(made) is not bool:
        made = _adopted(function, made, given, device, limit)
    if made is not None:
        count_op(function._name)
    return made


def _host_arguments(function: Dispatch, args: tuple[Any, ...], device: str, limit: int) -> Any:
    """None unless the operands are small, on the host, and not all numbers."""
    if function._operands == 2 and len(args) == 2 and isinstance(args[0], Array):
        x = operand(args[0], device, limit)
        if x is None or (y := operand(args[1], device, limit)) is None or type(y) is list:
            return None
        return (y, x) if function._is_reflected else (x, y)
    given, has_data = list(args), function._operands == 0
    for place in range(function._operands):
        given[place] = value = operand(args[place], device, limit)
        if value is None or (type(value) is list and function._size is not _SAME):
            return None
        has_data = (
            has_data or type(value) is _ndarray or type(value) is list or isinstance(args[place], Array)
        )
    return tuple(given) if has_data else None


def _least_bytes(function: Dispatch, given: tuple[Any, ...], kwargs: dict[str, Any] | None) -> float:
    """Of the result, near enough that no large one is computed for nothing."""
    width, elements = 1, 1.0
    for value in given:
        if type(value) is _ndarray:
            values = value
            width, elements = max(width, itemsize_of(values)), elements * values.size
    if function._size is _BROADCAST:
        return width * broadcast_size(given)
    if function._size is not _PRODUCT:
        return function._size(*given, **kwargs or {})
    if type(given[0]) is not _ndarray or type(given[1]) is not _ndarray:
        return 0
    values, right = given[0], given[1]
    if not (values.ndim and right.ndim):
        return 0
    inner = values.shape[values.ndim - 1]
    if values.ndim > 2 and right.ndim > 2 and function._name == "matmul":
        batch = math.prod(np.broadcast_shapes(given[0].shape[:-2], given[1].shape[:-2]))
        return width * batch * values.shape[values.ndim - 2] * right.shape[right.ndim - 1]
    return width * elements / inner / inner


def _adopted(function: Dispatch, made: Any, given: tuple[Any, ...], device: str, limit: int) -> Array | None:
    if type(made) is not _ndarray:
        return scalar_array(made, device) if is_small(made, limit) else None
    values = made
    is_new = function._size is _BROADCAST  # and of a dtype that its operands decide
    if not (nbytes_of(values) <= limit if is_new and itemsize_of(values) != 2 else is_small(made, limit)):
        return None
    base = None if is_new else made.base
    for value in given:
        if value is made or (
            base is not None and type(value) is _ndarray and np.may_share_memory(value, made)
        ):
            return None
    if is_row_major(values):
        return on_the_host(made if values.ndim else made[()], device)
    if function._size is not _BROADCAST or values.ndim != 2:
        return None
    cell = cell_of(on_the_host(made.T, device))
    return handle(cell, whole(made.shape[::-1]).then(ViewStep(PERMUTE, (1, 0))))


def _update_on_host(function: Dispatch, array: Array, other: Any, limit: int) -> Any:
    if (values := values_to_write(array, limit)) is None:
        return None
    silently(function._on_host, (values, other))
    count_op(function._name)
    return array


def _spec_of(value: Any) -> Any:
    """An array's type or a number's class. None if no rule can take it."""
    if not isinstance(value, Array):
        return type(value) if type(value) is float or type(value) in _NUMBERS else None
    array = value
    layout = layout_of(array)
    return type_of(array) if layout is None or layout.is_in_order() else None


def _rule_for(function: Dispatch, args: tuple[Any, ...], count: int, kwargs: dict[str, Any] | None) -> Any:
    if current().runs_each_op:
        return None
    is_simple = count == function._operands <= 2 and not (function._has_options or function._joins)
    first = _spec_of(args[0])
    second = _spec_of(args[1]) if count > 1 else first
    if is_simple and (known := _one_op_rule(function, first, second)) is not None:
        return known
    specs = [first, second][:count]
    for place in range(2, count):
        specs.append(_spec_of(args[place]))
    has_array = False
    for spec in specs:
        if spec is None:
            return None
        has_array = has_array or type(spec) is Type
    if function._has_options:
        specs.append(current().tf32)
        for value in (*args[count:], *kwargs.values()) if kwargs else args[count:]:
            if type(value) is float and not (abs(value) <= _LARGEST_FLOAT_OPTION and value % 0.5 == 0):
                return None
            specs += value, type(value)
        specs += kwargs or ()
    key = tuple(specs)
    rule = function._rules.get(key, function) if has_array else None
    if rule is function:
        options = args[count:]
        general = functools.partial(_on_list, function._general) if function._joins else function._general
        rule = remember(
            function._rules,
            key,
            _hooks.learn(general, key[:count], options, kwargs or {}),
        )
    if is_simple and rule is not None and _is_one_op(rule, count):
        function._older_rule, function._rule = function._rule, rule
        function._rule.first, function._rule.second = first, second
    return rule


def _is_one_op(rule: Rule, count: int) -> bool:
    return rule.program is None and len(rule.order) == count


def _on_list(general: Callable[..., Any], *items: Any) -> Any:
    return general([*items])


def _node_by(rule: Rule, args: tuple[Any, ...]) -> Any:
    order = rule.order
    if rule.program is None and len(order) <= 2:
        x = _node_for(args[order[0]], rule)
        y = x if len(order) == 1 or x is None else _node_for(args[order[1]], rule)
        if y is None:
            return None
        return recorded(rule.op, (x,) if len(order) == 1 else (x, y), rule.params, rule.type, None)
    nodes = [_node_for(args[place], rule) for place in order]
    if rule.program is not None:
        return record(rule.program, nodes)[0]
    return None if None in nodes else recorded(rule.op, tuple(nodes), rule.params, rule.type, None)


def _node_for(value: Any, rule: Rule) -> Any:
    return node_of(value) if isinstance(value, Array) else literal_for(value, rule.number_type)


def _by_rule(function: Dispatch, args: tuple[Any, ...], count: int, kwargs: dict[str, Any] | None) -> Any:
    if function._is_reflected and type(args[1]) is int and args[1] == 0:  # `sum` starts from a known zero
        return None
    rule = _rule_for(function, args, count, kwargs)
    node = None if rule is None else _node_by(rule, args)
    return None if node is None else wrap(node, rule.is_scalar)


def _update_by_rule(forward: Dispatch, args: tuple[Any, ...]) -> Any:
    array = args[0]
    layout = layout_of(array)
    if not is_writeable(array) or not (layout is None or (layout.is_exact and not layout.is_rearrangement())):
        return None
    rule = _rule_for(forward, args, 2, None)
    if rule is None or rule.type is not type_of(array) or (node := _node_by(rule, args)) is None:
        return None
    if layout is None:
        replace(array, node)
    else:
        write_through(array, layout, node)
    return array
