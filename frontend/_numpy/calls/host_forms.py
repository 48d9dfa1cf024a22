"""The functions, other than ufuncs and operators, that take the core's fast dispatch.

There a function may repeat a learnt rule or, on small operands, run as its host form: NumPy's own function. A
host form must give what ours does, write nothing and warn of nothing. Unlisted functions run on the host too,
but primitive by primitive, which takes some tens of microseconds.
"""

import functools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from frontend._core.dispatch import AS_OPERANDS, BROADCAST_OF_OPERANDS, MATRIX_PRODUCT, Function
from frontend._core.reshaping import ReshapingFunction


class _Form(NamedTuple):
    operands: int
    size: Any = AS_OPERANDS  # the result's size: a constant of `dispatch`, or a function of the arguments
    numpy: Callable[..., Any] | None = None  # by default, the function of that name
    has_rules: bool = False
    joins: bool = False


def _of_shape(shape: Any, *options: Any, **keywords: Any) -> int:
    return math.prod(shape) if type(shape) is tuple else shape


def _of_square(rows: int, columns: int | None = None, *options: Any, **keywords: Any) -> int:
    return rows * (rows if columns is None else columns)


def _of_range(first: Any, stop: Any = None, step: Any = 1, *options: Any, **keywords: Any) -> float:
    return abs(first if stop is None else (stop - first) / step)


def _of_pairs(a: Any, b: Any, *options: Any, **keywords: Any) -> int:
    return a.nbytes * b.size


def _of_repeats(a: Any, repeats: Any, *options: Any, **keywords: Any) -> int:
    return a.nbytes * operator.index(repeats)


def _of_crossed(a: Any, b: Any, *options: Any, **keywords: Any) -> float:
    """Infinite unless the vectors have 3 components, so that NumPy, which warns of 2, is not used."""
    is_in_space = a.shape[-1] == b.shape[-1] == 3 and not (options or keywords)
    return a.itemsize * np.broadcast(a, b).size if is_in_space else math.inf


def _without_ddof(spread: Callable[..., Any]) -> Callable[..., Any]:
    """A host form that does not take `ddof`, with which NumPy may warn."""
    return lambda a, axis=None, *, keepdims=False: spread(a, axis, keepdims=keepdims)


def _sum(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    """`numpy.sum` without its Python wrapper, which takes half the time."""
    return np.add.reduce(a, axis, dtype, None, keepdims)  # type: ignore[call-overload]


def _each(names: str, form: _Form) -> dict[str, _Form]:
    return {f"numpy.{name}": form for name in names.split()}


_FORMS = {
    **_each("all any argmax argmin count_nonzero max mean min ptp", _Form(1, has_rules=True)),
    **_each(
        "copy cumsum diff linalg.norm ones_like roll round tril triu zeros_like", _Form(1, has_rules=True)
    ),
    **_each("cumprod nonzero prod sort trace", _Form(1)),
    **_each("array column_stack concatenate hstack stack vstack", _Form(1, has_rules=True, joins=True)),
    **_each("linalg.cholesky linalg.det linalg.inv", _Form(1)),
    **_each("append vdot", _Form(2, has_rules=True)),
    **_each("array_equal convolve correlate searchsorted", _Form(2)),
    **_each("full ones zeros", _Form(0, _of_shape)),
    **_each("eye identity", _Form(0, _of_square)),
    "numpy.allclose": _Form(2, BROADCAST_OF_OPERANDS),
    "numpy.arange": _Form(0, _of_range),
    "numpy.argsort": _Form(1, numpy=functools.partial(np.argsort, stable=True)),
    "numpy.clip": _Form(3, BROADCAST_OF_OPERANDS, has_rules=True),
    "numpy.cross": _Form(2, _of_crossed, has_rules=True),
    "numpy.dot": _Form(2, MATRIX_PRODUCT, has_rules=True),
    "numpy.empty": _Form(0, _of_shape, np.zeros),
    "numpy.empty_like": _Form(1, numpy=np.zeros_like, has_rules=True),
    "numpy.isclose": _Form(2, BROADCAST_OF_OPERANDS, has_rules=True),
    "numpy.kron": _Form(2, _of_pairs),
    "numpy.linalg.solve": _Form(2, lambda a, b: b.nbytes * (a.size // a.shape[-1] ** 2 if b.ndim < 3 else 1)),
    "numpy.linspace": _Form(0, lambda start, stop, num=50, **keywords: 8 * num),
    "numpy.outer": _Form(2, _of_pairs, has_rules=True),
    "numpy.repeat": _Form(1, _of_repeats, has_rules=True),
    "numpy.sum": _Form(1, numpy=_sum, has_rules=True),
    "numpy.tile": _Form(1, lambda a, reps: a.nbytes * _of_shape(reps), has_rules=True),
    "numpy.matmul": _Form(2, MATRIX_PRODUCT, has_rules=True),
    "numpy.std": _Form(1, numpy=_without_ddof(np.std), has_rules=True),
    "numpy.var": _Form(1, numpy=_without_ddof(np.var), has_rules=True),
}
_PLAIN_PADDING = frozenset(("constant", "edge", "reflect", "symmetric", "wrap"))
_WITHOUT_HOST_FORM: dict[str, Callable[..., Any]] = {
    **{
        f"numpy.{name}": functools.partial(Function, operands=1, has_rules=True)
        for name in "angle nanmax nanmean nanmin nanstd nansum nanvar".split()
    },
    "numpy.inner": functools.partial(Function, operands=2, has_rules=True),
    "numpy.tensordot": functools.partial(Function, operands=2, has_rules=True),
    "numpy.pad": functools.partial(Function, operands=1, has_rules=True, in_order=True, words=_PLAIN_PADDING),
    "numpy.ravel": functools.partial(ReshapingFunction, least=0, most=0),
    "numpy.reshape": functools.partial(ReshapingFunction, least=1, most=1),
    "ndarray.reshape": functools.partial(ReshapingFunction, least=1),
}
_METHODS = "all any astype copy cumprod cumsum dot flatten max mean min prod sum".split()


def dispatched(general: Callable[..., Any], path: str, numpy: Callable[..., Any] | None = None) -> Any:
    """`general` behind the core's fast dispatch if `path` is listed here, and else as it is."""
    if path in _WITHOUT_HOST_FORM:
        return functools.wraps(general)(_WITHOUT_HOST_FORM[path](general))
    if (form := _FORMS.get(path)) is None:
        return general
    numpy = numpy or form.numpy or operator.attrgetter(path.removeprefix("numpy."))(np)
    function = Function(general, form.operands, numpy, form.size, has_rules=form.has_rules, joins=form.joins)
    return functools.wraps(general)(function)


def for_methods(methods: Mapping[str, Any]) -> dict[str, Any]:
    """`dispatched` for `Array`'s methods. Their host forms are NumPy's methods, which beat its functions."""
    reshaping = {"ravel": "numpy.ravel", "reshape": "ndarray.reshape"}
    return {name: dispatched(methods[name], path) for name, path in reshaping.items()} | {
        name: dispatched(
            methods[name].__wrapped__ if isinstance(methods[name], Function) else methods[name],
            f"numpy.{name if f'numpy.{name}' in _FORMS else 'copy'}",
            getattr(np.ndarray, name),
        )
        for name in _METHODS
    }
