"""Checks and conversions of the matrices that the routines take."""

from typing import Any

from numpy.linalg import LinAlgError

from frontend._array.conversion import convert
from frontend._core.array import Array
from frontend._core.dtypes import inexact_dtype, is_half
from frontend._numpy.calls.arguments import choice
from frontend.linalg._routines import adjoint, hermitian_from_lower


def require_matrices(op: str, a: Array, square: bool) -> None:
    if a.ndim < 2 or (square and a.shape[-1] != a.shape[-2]):
        raise LinAlgError(
            f"{op}: needs {'square ' * square}matrices in the last two axes, got shape {a.shape}"
        )


def matrices(op: str, a: Any, square: bool = False) -> Array:
    """`a` as a stack of matrices, in a dtype that LAPACK takes."""
    a = convert(a)
    require_matrices(op, a, square)
    if a.dtype.char in "fdFD":
        return a
    if is_half(a.dtype):
        raise TypeError(f"{op}: {a.dtype} is not supported in linalg; convert it to float32")
    return convert(a, inexact_dtype(a.dtype))


def from_triangle(op: str, a: Any, UPLO: str) -> Array:
    """The Hermitian matrices that one triangle of `a` defines. Only that triangle has a gradient."""
    a = matrices(op, a, square=True)
    return hermitian_from_lower(a if choice(op, "UPLO", UPLO.upper(), ("L", "U")) == "L" else adjoint(a))
