"""Products, under the names and with the stricter signatures that `linalg` gives them."""

import itertools
import operator
import string
from typing import Any

from numpy.linalg import LinAlgError

from frontend._array.conversion import convert, convert_all
from frontend._core.array import Array
from frontend._numpy import basic as xp
from frontend._numpy.manipulation import strided
from frontend._numpy.products import contractions
from frontend._numpy.products.einsum import einsum
from frontend.linalg._operands import require_matrices
from frontend.linalg._routines import identity_like
from frontend.linalg._solvers import inv

_LONGEST_ORDERED_CHAIN = len(string.ascii_letters) - 1


def diagonal(x: Any, /, *, offset: int = 0) -> Array:
    return strided.diagonal(x, offset, -2, -1)


def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Array:
    return strided.trace(x, offset, -2, -1, dtype)


def outer(x1: Any, x2: Any, /) -> Array:
    if xp.ndim(x1) != 1 or xp.ndim(x2) != 1:
        raise ValueError(f"outer: needs two vectors, got shapes {xp.shape(x1)} and {xp.shape(x2)}")
    return xp.outer(x1, x2)


def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Array:
    if xp.shape(x1)[axis] != 3 or xp.shape(x2)[axis] != 3:
        raise ValueError(
            f"cross: needs vectors of 3 components, got shapes {xp.shape(x1)} and {xp.shape(x2)}"
        )
    return contractions.cross(x1, x2, axis=axis)


def matrix_power(a: Any, n: int) -> Array:
    a, n = convert(a), operator.index(n)
    require_matrices("matrix_power", a, square=True)
    if n < 0:
        return matrix_power(inv(a), -n)
    if n < 2:
        return a.copy() if n else xp.broadcast_to(identity_like(a), a.shape).copy()
    even = matrix_power(a @ a, n // 2)
    return even @ a if n % 2 else even


def multi_dot(arrays: Any, *, out: Any = None) -> Array:
    chain = convert_all(*arrays)
    if len(chain) < 2:
        raise ValueError("multi_dot: needs at least two arrays")
    if len(chain) == 2:
        return xp.dot(chain[0], chain[1], out)
    if any(a.ndim != 2 for a in chain[1:-1]) or not {chain[0].ndim, chain[-1].ndim} <= {1, 2}:
        raise LinAlgError("multi_dot: needs matrices, and only at the ends may there be vectors")
    if any(a.shape[-1] != len(b) for a, b in itertools.pairwise(chain)):
        raise ValueError(f"multi_dot: the shapes {' '.join(str(a.shape) for a in chain)} are not aligned")
    if len(chain) > _LONGEST_ORDERED_CHAIN:
        return multi_dot(
            [multi_dot(chain[:_LONGEST_ORDERED_CHAIN]), *chain[_LONGEST_ORDERED_CHAIN:]], out=out
        )
    labels = [[place, place + 1] for place in range(len(chain))]
    labels[0], labels[-1] = labels[0][-chain[0].ndim :], labels[-1][: chain[-1].ndim]
    return einsum(*(item for pair in zip(chain, labels) for item in pair), out=out)
