"""The pseudoinverse, the rank and least squares: all drop the singular values below a cutoff."""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from frontend._array.conversion import convert, convert_all
from frontend._core.array import Array
from frontend._core.dtypes import inexact_dtype
from frontend._numpy import basic as xp
from frontend._numpy.calls.checks import can_read, settled
from frontend._transforms.custom import custom_vjp
from frontend._transforms.tape import stop_gradient
from frontend.linalg import _routines as routines
from frontend.linalg._decompositions import svd
from frontend.linalg._operands import from_triangle, matrices
from frontend.linalg._routines import adjoint


def _cutoff(s: Array, rtol: Any) -> Array:
    return convert(rtol, s.dtype, s.device)[..., None] * s.max(-1, keepdims=True, initial=0)


@custom_vjp
def _pseudoinverse(a: Array, u: Array, s: Array, vh: Array, rtol: Array) -> Array:
    """The pseudoinverse from the thin SVD of `a`. The gradient goes to `a` alone, not to the factors."""
    return adjoint(vh) * xp.where(s > _cutoff(s, rtol), 1 / s, 0)[..., None, :] @ adjoint(u)


def _pseudoinverse_gradient(saved: tuple[Array, Array], g: Array) -> tuple[Array | None, ...]:
    """The gradient at constant rank. Unlike one through the SVD, it holds at repeated singular values."""
    (a, p), moved = saved, adjoint(g)
    left, right = moved @ p @ adjoint(p), adjoint(p) @ p @ moved
    return left - a @ (p @ left) + right - right @ p @ a - adjoint(p) @ g @ adjoint(p), None, None, None, None


_pseudoinverse.defvjp(lambda a, *rest: (p := _pseudoinverse(a, *rest), (a, p)), _pseudoinverse_gradient)


def _default_rtol(shape: tuple[int, ...], dtype: np.dtype) -> float:
    return max(shape[-2:]) * xp.finfo(dtype).eps


def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = ...) -> Array:
    if rcond is not None and rtol is not ...:
        raise ValueError("pinv: give either rcond or rtol")
    a = from_triangle("pinv", a, "L") if hermitian else matrices("pinv", a)
    if rtol is ...:
        rtol = 1e-15 if rcond is None else rcond
    elif rtol is None:
        rtol = _default_rtol(a.shape, a.dtype)
    # In double precision, as NumPy's is: the default cutoff is far below float32's rounding.
    wide = convert(a, xp.promote_types(a.dtype, np.float64))
    factors = settled(routines.svd(stop_gradient(wide), full=False))
    return convert(_pseudoinverse(wide, *factors, convert(rtol, None, a.device)), a.dtype)


def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Array:
    if tol is not None and rtol is not None:
        raise ValueError("matrix_rank: give either tol or rtol")
    A = convert(A)
    if A.ndim < 2:
        return A.any().astype(np.int64)
    s = svd(A, compute_uv=False, hermitian=hermitian)
    relative = _default_rtol(A.shape, s.dtype) if rtol is None else rtol
    return (s > (_cutoff(s, relative) if tol is None else convert(tol, None, A.device)[..., None])).sum(-1)


def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Array, Array, Array, Array]:
    """The residuals are empty unless `a` is tall and of full rank. Under `jit` and `vmap`, tall is enough."""
    a, b = convert_all(a, b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise LinAlgError(
            f"lstsq: needs a matrix, and a vector or matrix as long, got {a.shape} and {b.shape}"
        )
    dtype = xp.result_type(matrices("lstsq", a), inexact_dtype(b.dtype))
    # In double precision, as NumPy's is.
    wide, columns = (
        convert(x, xp.promote_types(dtype, np.float64)) for x in (a, b[:, None] if b.ndim == 1 else b)
    )
    if rcond is None:
        rcond = _default_rtol(a.shape, wide.dtype)
    elif not 0 < rcond < 1:
        rcond = xp.finfo(wide.dtype).eps / 2
    factors = _, s, _ = settled(routines.svd(wide, full=False))
    inverse = _pseudoinverse(wide, *stop_gradient(factors), convert(rcond, None, a.device))
    x = inverse @ columns
    x = x + inverse @ (columns - wide @ x)  # a product with the pseudoinverse leaves a needless residual
    errors = columns - wide @ x
    rank, residuals = (s > _cutoff(s, rcond)).sum().astype(np.int32), (errors.conj() * errors).real.sum(0)
    if len(a) <= a.shape[1] or (can_read() and rank < a.shape[1]):
        residuals = residuals[:0]
    real = xp.finfo(dtype).dtype
    return (x[:, 0] if b.ndim == 1 else x).astype(dtype), residuals.astype(real), rank, s.astype(real)
