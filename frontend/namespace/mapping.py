"""Apply a formula on nodes to array-like operands as a ufunc would: promotion, layout and `out`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from frontend.array.conversion import common_device, convert
from frontend.array.geometry import Order, elementwise_order
from frontend.array.handle import Array, node_of, result, view_of, wrap_permuted
from frontend.graph.dtypes import BOOL, as_dtype
from frontend.graph.elementwise import cast
from frontend.graph.node import Node, scalar
from frontend.graph.numbers import RunTimeNumber
from frontend.graph.promotion import loop_dtypes
from frontend.graph.types import broadcast_shapes
from frontend.graph.views import permute, reshape
from frontend.namespace import shortcuts
from frontend.namespace.arguments import deliver

Ufunc = Callable[..., Array]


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
            if kind is float or kind is int:
                self.specs.append(kind)
            elif kind is bool or isinstance(value, np.generic):
                self.specs.append(BOOL if kind is bool else as_dtype(value.dtype))
            else:
                if kind is not Array:
                    value = values[position] = convert(value, None, common_device(given))
                known = value._cell.node.type
                device = device or known.device
                self.specs.append(known.dtype)
                self.viewed = self.viewed or value._view is not None
        self.device: str = device or common_device(())

    def map(self, formula: Callable[..., Node], dtypes: Sequence[np.dtype]) -> Array:
        """`formula` of the operands, each cast to its dtype."""
        nodes = [
            cast(node_of(value), dtype) if type(value) is Array else scalar(value, dtype, self.device)
            for value, dtype in zip(self.values, dtypes)
        ]
        order = self._order() if self.viewed else None
        if order is None:
            return result(formula(*nodes))
        # Computed in the result's own axis order, the op reads and writes memory in sequence.
        padded = (reshape(x, (1,) * (len(order) - len(x.shape)) + x.shape) if x.shape else x for x in nodes)
        return wrap_permuted(formula(*(permute(x, order) if x.shape else x for x in padded)), order)

    def _order(self) -> Order | None:
        views = [view_of(value) for value in self.values if type(value) is Array]
        if max(len(view.shape) for view in views) < 2:
            return None
        broadcast_shapes(self.op, *(view.shape for view in views))
        return elementwise_order(views)


def as_ufunc(name: str, compute: Callable[[Operands, Any], Array]) -> Ufunc:
    """A function with the signature of NumPy's ufunc `name`. `compute` takes the operands and `dtype`."""
    arity = getattr(np, name).nin

    def function(*operands: Any, out: Any = None, dtype: Any = None) -> Array:
        if len(operands) != arity:
            if len(operands) != arity + 1 or out is not None:
                raise TypeError(
                    f"{name} takes {arity} operands and an optional output, but got {len(operands)}"
                )
            operands, out = operands[:-1], operands[-1]
        value = compute(Operands(name, operands), None if dtype is None else as_dtype(dtype))
        return value if out is None else deliver(name, value, out, broadcasts=True)

    # What `power` records depends on the value of its exponent.
    quick = (
        function
        if name == "power"
        else shortcuts.unary(function)
        if arity == 1
        else shortcuts.several(function, arity)
    )
    quick.__name__ = quick.__qualname__ = name
    quick.__doc__ = f"As `numpy.{name}`, recorded lazily. Takes `out` and `dtype`."
    return quick


def ufunc(name: str, formula: Callable[..., Node]) -> Ufunc:
    """`formula`, on operands promoted as NumPy's ufunc `name` promotes them."""
    dtypes = functools.partial(loop_dtypes, getattr(np, name))
    return as_ufunc(name, lambda operands, dtype: operands.map(formula, dtypes(dtype, *operands.specs)))
