"""Dispatch a function or an operator: run it on the host, record it by a rule, or leave it to Python."""

import math
import sys
from collections.abc import Callable
from types import MethodType
from typing import Any

import cython
import numpy as np

from frontend._core.cell import FRESH
from frontend._core.hooks import hooks
from frontend._core.locking import lock
from frontend._core.rules import NUMBERS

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
        scalar_array,
        selection_of,
        type_of,
        values_to_write,
        wrap_large,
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
    from frontend._core.rules import Rules, broadcast_type, is_small_half, node_by, result_by, type_by
    from frontend._core.settings import current, current_stage, host_limit
    from frontend._core.views import whole
    from frontend._core.writes import can_write, write

# Values of `size`, which bounds a result before NumPy computes it. It may also be a function, in bytes.
AS_OPERANDS = _SAME = "same"
BROADCAST_OF_OPERANDS = _BROADCAST = "broadcast"
MATRIX_PRODUCT = _PRODUCT = "product"

_FRESH, _ndarray, _dtype, _hooks, _lock = FRESH, np.ndarray, np.dtype, hooks, lock
_NUMBERS = NUMBERS
_KEYWORDS = frozenset(("axis", "keepdims", "dtype", "ddof", "ord", "shift", "mode"))
_FEW_ITEMS = 16


class Dispatch(Method):
    """Wraps the Python function `general` with the two fast paths: NumPy on the host, and cached rules.

    The first `operands` arguments are operands, and the rest options. A string is an option only if it is in
    `words`. `on_host` is NumPy's equivalent function. An in-place operator has its plain form as `forward`.
    With `is_power`, a small exponent counts as an option, as it decides which ops are recorded. See `Rules`
    for `joins` and `in_order`.
    """

    def __init__(
        self, general: Callable[..., Any], operands: int, on_host: Any = None,
        size: Any = _SAME, *, has_rules: bool = False, has_options: bool = True, is_ufunc: bool = False,
        is_reflected: bool = False, joins: bool = False, is_power: bool = False, in_order: bool = False,
        words: frozenset[str] = frozenset(), forward: "Dispatch | None" = None,
    ) -> None:  # fmt: skip
        self._general, self._operands, self._on_host, self._size = general, operands, on_host, size
        self._has_options, self._is_ufunc, self._is_reflected = has_options, is_ufunc, is_reflected
        self._forward, self._joins, self._is_power = forward, joins, is_power
        self._words = words
        self._name = getattr(on_host, "__name__", "")
        self._rules: Any = None
        if has_rules:
            self._rules = Rules(general, size is _BROADCAST, has_options or is_power, joins, in_order)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not kwargs and 0 < len(args) <= 2 and len(args) == self._operands:
            if (made := self._on_large(args[0], args[len(args) - 1])) is not None:
                return made
        return self._call(args, kwargs or None)

    def _on_large(self, x: Any, y: Any) -> Array | None:
        if self._rules is None or self._rules.last is None or current_stage() is not None:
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
        if current_stage() is not None or len(args) < self._operands:
            return self._general(*args, **kwargs or {})
        if not _are_options(self, args, kwargs):
            made = _into_out(self, args, kwargs) if self._is_ufunc and kwargs else None
            return self._general(*args, **kwargs or {}) if made is None else made
        if not cython.compiled:
            with lock:
                made = _fast_path(self, args, kwargs)
        else:
            _lock.acquire()
            try:
                made = _fast_path(self, args, kwargs)
            finally:
                _lock.release()
        return pass_on(made, self._general(*args, **kwargs or {})) if type(made) is int else made

    def __get__(self, instance: Any, owner: Any) -> Any:
        if instance is None:
            return self
        return PyMethod_New(self, instance) if cython.compiled else MethodType(self, instance)


class Named:
    """A mixin that gives an extension type a `__dict__`, for a function's name and docstring."""

    def __reduce__(self) -> str:
        return self.__qualname__  # type: ignore[attr-defined]

    def __repr__(self) -> str:
        return f"<function {getattr(self, '__qualname__', '?')}>"


class Function(Dispatch, Named):
    pass


def _on_selections(function: Dispatch, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> Any:
    """The result, as another selection. None if the function needs the selections' length."""
    is_elementwise = function._size is _BROADCAST or function._name in ("astype", "copy", "round")
    if not is_elementwise or len(args) < function._operands or not _are_options(function, args, kwargs):
        return None
    return _hooks.on_selections(
        function, args[: function._operands], args[function._operands :], kwargs or {}
    )


def _are_options(function: Dispatch, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> bool:
    if len(args) == function._operands and not kwargs:
        return True
    for place in range(function._operands, len(args)):
        if not _is_option(function, args[place]):
            return False
    if kwargs:
        for name, value in kwargs.items():
            if name not in _KEYWORDS or not _is_option(function, value):
                return False
    return function._has_options


def _is_option(function: Dispatch, value: Any) -> bool:
    kind = type(value)
    if kind is str:
        return value in function._words
    if kind is tuple:
        for item in value:
            if type(item) is not int and not _is_pair(item):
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


def _is_pair(item: Any) -> bool:
    return type(item) is tuple and len(item) == 2 and type(item[0]) is int and type(item[1]) is int


def _fast_path(function: Dispatch, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> Any:
    """The result. If `general` must compute it, an int: the patience for that result to inherit."""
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
        made = _written_by_rule(function._forward, args, args[0])
    elif function._rules is None:
        made = None
    elif function._joins:
        made = _joined_by_rule(function, args, kwargs)
    else:
        count = _operands_of_rule(function, args)
        made = _by_rule(function, args, count, kwargs) if count else None
    return patience if made is None else pass_on(patience, made)


def _large_result(function: Dispatch, x: Any, y: Any) -> Array | None:
    now = current()
    first = _plain_spec(x, now._limit)
    second = first if y is x or first is None else _plain_spec(y, now._limit)
    if second is None or now.runs_each_op or (function._is_reflected and second is int and y == 0):
        return None
    rule = function._rules.simple_rule(first, second, function._operands)
    if rule is None:
        return None
    is_left, is_right, is_swapped = type(x) is Array, type(y) is Array, rule.order[0] == 1
    made = first if is_left else second
    if (is_left and is_right and second is not first) or made.family is not rule.type.family:
        made = broadcast_type(rule, made, second if is_right else first)
    if made is None or made.nbytes <= now._limit or not made.shape:
        return None
    left = _plain_node(x) if is_left else literal_for(x, rule.number_types[is_swapped])
    if left is None:
        return None
    if function._operands == 1:
        return wrap_large(recorded(rule.op, (left,), rule.params, made, None))
    right = _plain_node(y) if is_right else literal_for(y, rule.number_types[1 - is_swapped])
    if right is None:
        return None
    args = (right, left) if is_swapped else (left, right)
    return wrap_large(recorded(rule.op, args, rule.params, made, None))


def _plain_node(array: Array) -> Any:
    return array._held._node if array._layout is None else node_of(array)


def _plain_spec(value: Any, limit: int) -> Any:
    """The rule's key for an operand of the fast path, or None if it does not qualify.

    That is a number's class, or the type of a whole array or large view that has a node and no trips.
    """
    if type(value) is not Array:
        return type(value) if type(value) is float or type(value) is int else None
    array = value
    cell, layout = array._held, array._layout
    if cell is None or cell._node is None or cell.patience != _FRESH or array._key is not None:
        return None
    if layout is None:
        return cell._node.type
    part = layout.type_in(cell._node.type)
    return part if part.nbytes > limit and layout.is_in_order() else None


def _are_numbers(args: tuple[Any, ...]) -> bool:
    for value in args:
        if type(value) not in _NUMBERS:
            return False
    return True


def _device_of(values: Any, count: int, limit: int) -> str | None:
    """The device of the first Array in `values`, searching lists as far as `operand` would accept them."""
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
    """The arguments for NumPy. None unless the operands are small, on the host, and not all numbers."""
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
    """An estimate of the result's bytes, so that NumPy does not compute a large one for nothing."""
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
    """NumPy's result as an Array. None if it is large, aliases an operand, or has an unsupported layout."""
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
    return handle(cell, whole(made.shape[::-1]).transposed())


def _update_on_host(function: Dispatch, array: Array, other: Any, limit: int) -> Any:
    if (values := values_to_write(array, limit)) is None:
        return None
    silently(function._on_host, (values, other))
    count_op(function._name)
    return array


def _by_rule(function: Dispatch, args: tuple[Any, ...], count: int, kwargs: dict[str, Any] | None) -> Any:
    if function._is_reflected and type(args[1]) is int and args[1] == 0:  # `sum` starts from a known zero
        return None
    rule = function._rules.rule_for(args, count, kwargs)
    return None if rule is None else result_by(rule, args)


def _joined_by_rule(function: Dispatch, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> Any:
    items = args[0]
    if not ((type(items) is list or type(items) is tuple) and 0 < len(items) <= _FEW_ITEMS):
        return None
    return _by_rule(function, tuple(items) + args[1:], len(items), kwargs)


def _operands_of_rule(function: Dispatch, args: tuple[Any, ...]) -> int:
    """How many arguments a rule takes as operands. 0 if no rule can serve this exponent."""
    if not function._is_power:
        return function._operands
    exponent = args[0] if function._is_reflected else args[1]
    if isinstance(exponent, Array):
        return 2 if type_of(exponent).is_float else 0
    if isinstance(exponent, float):
        return 1 if is_small_half(exponent) else 2 if float(exponent) % 0.5 > 0 else 0
    return 1 if type(exponent) is int else 0


def _into_out(function: Dispatch, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    out = kwargs.get("out")
    if (
        type(out) is not Array
        or len(kwargs) > 1
        or len(args) != function._operands
        or function._rules is None
    ):
        return None
    with lock:
        return _written_by_rule(function, args, out)


def _written_by_rule(function: Dispatch, args: tuple[Any, ...], array: Array) -> Any:
    """Record the op into `array`, and return that. None if the result would need a cast or a broadcast."""
    layout, count = layout_of(array), _operands_of_rule(function, args)
    if not (count and is_writeable(array) and can_write(layout)):
        return None
    rule = function._rules.rule_for(args, count, None)
    if rule is None or rule.view_step is not None or type_by(rule, args) is not type_of(array):
        return None
    node = node_by(rule, args, type_of(array))
    if node is None:
        return None
    write(array, layout, node)
    return array
