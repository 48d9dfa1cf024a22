"""Linear systems and inverses."""

import math
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from frontend._array.conversion import convert, convert_all
from frontend._core.array import Array
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import choice
from frontend._numpy.calls.checks import settled
from frontend._numpy.calls.remembering import remembering
from frontend.linalg import _routines as routines
from frontend.linalg._operands import matrices
from frontend.linalg._routines import adjoint, identity_like


def solve(a: Any, b: Any, trans: str = "N") -> Array:
    """`x` with `a @ x == b`. `trans` "T" solves with the transpose of `a`, and "C" with its adjoint."""
    a, b = convert_all(a, b)
    a, columns = matrices("solve", a, square=True), b[:, None] if b.ndim == 1 else b
    if trans != "N":
        a = a.mT if choice("solve", "trans", trans, ("N", "T", "C")) == "T" else adjoint(a)
    if columns.ndim < 2 or columns.shape[-2] != a.shape[-1]:
        raise ValueError(f"solve: b of shape {b.shape} does not fit a of shape {a.shape}")
    if a.dtype != columns.dtype or a.shape[:-2] != columns.shape[:-2]:
        dtype = xp.result_type(a, matrices("solve", columns))
        batch = np.broadcast_shapes(a.shape[:-2], columns.shape[:-2])
        a, columns = (xp.broadcast_to(convert(x, dtype), batch + x.shape[-2:]) for x in (a, columns))
    x = settled(routines.solve(a, columns, raises=True))
    return x[..., 0] if b.ndim == 1 else x


def inv(a: Any) -> Array:
    a = matrices("inv", a, square=True)
    return settled(routines.solve(a, _identities(a), raises=True))


@remembering
def _identities(like: Array) -> Array:
    return xp.broadcast_to(identity_like(like), like.shape)


def tensorsolve(a: Any, b: Any, axes: Any = None) -> Array:
    a, b = convert_all(a, b)
    if axes is not None:
        a = xp.moveaxis(a, axes, range(-len(axes), 0))
    shape = a.shape[b.ndim :]
    if math.prod(shape) ** 2 != a.size:
        raise LinAlgError(f"tensorsolve: a of shape {a.shape} is not square after b's {b.ndim} axes")
    return solve(a.reshape(math.prod(shape), -1), b.ravel()).reshape(shape)


def tensorinv(a: Any, ind: int = 2) -> Array:
    a = convert(a)
    if ind <= 0:
        raise ValueError(f"tensorinv: ind must be positive, got {ind}")
    return inv(a.reshape(math.prod(a.shape[ind:]), -1)).reshape(a.shape[ind:] + a.shape[:ind])
