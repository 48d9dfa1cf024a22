"""Apply a formula on nodes to array-like operands as a ufunc would: promotion, layout and `out`."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from frontend._array.conversion import common_device, convert
from frontend._array.geometry import Order, elementwise_order
from frontend._array.handle import wrap_permuted
from frontend._core.array import Array, node_of, result, view_of
from frontend._core.dispatch import BROADCAST_OF_OPERANDS, Function
from frontend._core.dtypes import BOOL, as_dtype
from frontend._core.node import Node, scalar
from frontend._core.numbers import RunTimeNumber
from frontend._core.types import broadcast_shapes
from frontend._ir import elementwise as ops
from frontend._ir.elementwise import cast
from frontend._ir.promotion import loop_dtypes
from frontend._ir.views import permute, reshape
from frontend._numpy.calls import learning  # noqa: F401
from frontend._numpy.calls.arguments import as_mask, as_order, deliver
from frontend._numpy.calls.foreign import deferring_ufunc

Ufunc = Any  # a function, with the attributes and methods of a ufunc

ufuncs: dict[str, Ufunc] = {}


class Operands:
    """Arrays and numbers on one device. `specs` has each one's dtype, or its type if it is a weak number."""

    __slots__ = ("device", "op", "specs", "values", "viewed")

    def __init__(self, op: str, given: Sequence[Any]) -> None:
        self.op, self.viewed = op, False
        self.values = values = list(given)
        self.specs: list[Any] = []
        device = None
        for position, value in enumerate(values):
            if type(value) is RunTimeNumber:
                value = value.example
            kind = type(value)
            if kind is float or kind is int or kind is complex:
                self.specs.append(kind)
            elif kind is bool or isinstance(value, np.generic):
                self.specs.append(BOOL if kind is bool else as_dtype(value.dtype))
            else:
                if kind is not Array:
                    value = values[position] = convert(value, None, common_device(given))
                known = value._cell.type
                device = device or known.device
                self.specs.append(known.dtype)
                self.viewed = self.viewed or value._view is not None
        self.device: str = device or common_device(())

    def map(self, formula: Callable[..., Node], dtypes: Sequence[np.dtype]) -> Array:
        """`formula` of the operands, each cast to its dtype."""
        nodes = [
            cast(node_of(value), dtype) if isinstance(value, Array) else scalar(value, dtype, self.device)
            for value, dtype in zip(self.values, dtypes)
        ]
        order = self._order() if self.viewed else None
        if order is None:
            return result(formula(*nodes))
        # Computed in the result's own axis order, the op reads and writes memory in sequence.
        padded = (reshape(x, (1,) * (len(order) - len(x.shape)) + x.shape) if x.shape else x for x in nodes)
        return wrap_permuted(formula(*(permute(x, order) if x.shape else x for x in padded)), order)

    def _order(self) -> Order | None:
        views = [view_of(value) for value in self.values if isinstance(value, Array)]
        if max(len(view.shape) for view in views) < 2:
            return None
        broadcast_shapes(self.op, *(view.shape for view in views))
        return elementwise_order(views)


def as_ufunc(name: str, compute: Callable[[Operands, Any], Any], arity: int | None = None) -> Ufunc:
    """A function with the signature of NumPy's ufunc `name`. `compute` takes the operands and `dtype`.

    With `arity`, it is a ufunc of `scipy.special`, with that many operands and one result.
    """
    model = None if arity else getattr(np, name)
    nin, nout = (arity or 0, 1) if model is None else (model.nin, model.nout)

    def function(
        *given: Any, out: Any = None, where: Any = True, casting: Any = "same_kind", order: Any = "K",
        dtype: Any = None, subok: bool = True,
    ) -> Any:  # fmt: skip
        if len(given) != nin:
            if not nin < len(given) <= nin + nout or out is not None:
                raise TypeError(f"{name} takes {nin} operands and optional outputs, but got {len(given)}")
            given, out = given[:nin], (*given[nin:], *[None] * nout)[:nout]
        operands, dtype = Operands(name, given), None if dtype is None else as_dtype(dtype)
        if casting != "same_kind" and model is not None:
            operands = _cast_by_rule(model, operands, dtype, casting)
        values = compute(operands, dtype)
        if nout == 1:
            is_plain = out is None and where is True and order == "K"
            return values if is_plain else _delivered(name, values, out, where, casting, order)
        if out is not None and not (isinstance(out, tuple) and len(out) == nout):
            raise TypeError(f"{name}: out must be a tuple of {nout} arrays")
        outs = out or [None] * nout
        return tuple(_delivered(name, value, one, where, casting, order) for value, one in zip(values, outs))

    general = deferring_ufunc(function, name, model)
    quick: Any = Function(
        general, nin, model, BROADCAST_OF_OPERANDS, has_options=False, is_ufunc=True,
        has_rules=nout == 1, is_power=name == "power",
    )  # fmt: skip
    quick.__undeferred__, quick._model = function, model
    quick.__name__ = quick.__qualname__ = name
    quick.__module__ = "frontend.special" if model is None else "frontend"
    quick.__doc__ = f"As `{'scipy.special' if model is None else 'numpy'}.{name}`, recorded lazily."
    quick.__signature__ = _signature(function, nin)
    quick.nin, quick.nout, quick.nargs, quick.signature = nin, nout, nin + nout, None
    if model is not None:
        quick.identity, ufuncs[name] = model.identity, quick
    return quick


def _signature(function: Callable[..., Any], nin: int) -> inspect.Signature:
    _, out, *options = inspect.signature(function).parameters.values()
    names = ["x"] if nin == 1 else [f"x{number + 1}" for number in range(nin)]
    operands = [inspect.Parameter(name, out.POSITIONAL_ONLY) for name in names]
    return inspect.Signature([*operands, out.replace(kind=out.POSITIONAL_OR_KEYWORD), *options])


def _cast_by_rule(model: np.ufunc, operands: Operands, dtype: np.dtype | None, casting: Any) -> Operands:
    dtypes = loop_dtypes(model, dtype, *operands.specs, casting=casting)
    if dtype is None:
        return operands
    return Operands(
        operands.op, [convert(x, one, operands.device) for x, one in zip(operands.values, dtypes)]
    )


def _delivered(op: str, value: Array, out: Any, where: Any, casting: str, order: Any) -> Any:
    order = as_order(op, order)
    if isinstance(out, tuple) and len(out) == 1:
        (out,) = out
    if out is not None and out is not Ellipsis:
        return deliver(op, value, out, broadcasts=True, casting=casting, where=where)
    if where is not True:  # NumPy leaves the other elements unset
        shape = broadcast_shapes(op, value.shape, convert(where, None, value.device).shape)
        value = result(ops.where(as_mask(op, where, shape, value.device), node_of(value), 0))
    value._is_scalar &= out is None
    return value if order in ("K", None) else value.copy(order)


def ufunc(name: str, formula: Callable[..., Node]) -> Ufunc:
    """`formula`, on operands promoted as NumPy's ufunc `name` promotes them."""
    dtypes = functools.partial(loop_dtypes, getattr(np, name))
    return as_ufunc(name, lambda operands, dtype: operands.map(formula, dtypes(dtype, *operands.specs)))
