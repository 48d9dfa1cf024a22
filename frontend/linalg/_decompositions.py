"""Decompositions and solvers. Each starts its work at the call, so that a LinAlgError comes at its line."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from frontend.array.conversion import convert, convert_all
from frontend.array.handle import Array
from frontend.array.reading import settle
from frontend.composed.axes import can_read
from frontend.composed.elementary import angle
from frontend.composed.selection import take_along_axis
from frontend.graph.dtypes import inexact_dtype, is_half
from frontend.linalg import _routines as routines
from frontend.linalg._routines import adjoint, hermitian_from_lower, identity_like
from frontend.namespace import core as xp
from frontend.namespace.arguments import choice
from frontend.transforms.custom import custom_vjp
from frontend.transforms.tape import stop_gradient


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class QRResult(NamedTuple):
    Q: Array
    R: Array


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def matrices(op: str, a: Any, square: bool = False) -> Array:
    a = convert(a)
    if a.ndim < 2 or (square and a.shape[-1] != a.shape[-2]):
        raise LinAlgError(
            f"{op}: needs {'square ' * square}matrices in the last two axes, got shape {a.shape}"
        )
    if is_half(a.dtype):
        raise TypeError(f"{op}: {a.dtype} is not supported in linalg; convert it to float32")
    return convert(a, inexact_dtype(a.dtype))


def _settled(results: Any) -> Any:
    if can_read():
        settle(*results if isinstance(results, tuple) else [results])
    return results


def solve(a: Any, b: Any, trans: str = "N") -> Array:
    """`x` with `a @ x == b`. `trans` "T" solves with the transpose of `a`, and "C" with its adjoint."""
    a, b = convert_all(a, b)
    a, columns = matrices("solve", a, square=True), b[:, None] if b.ndim == 1 else b
    if choice("solve", "trans", trans, ("N", "T", "C")) != "N":
        a = a.mT if trans == "T" else adjoint(a)
    if columns.ndim < 2 or columns.shape[-2] != a.shape[-1]:
        raise ValueError(f"solve: b of shape {b.shape} does not fit a of shape {a.shape}")
    dtype, batch = (
        xp.result_type(a, matrices("solve", columns)),
        np.broadcast_shapes(a.shape[:-2], columns.shape[:-2]),
    )
    operands = (xp.broadcast_to(convert(x, dtype), batch + x.shape[-2:]) for x in (a, columns))
    x = _settled(routines.solve(*operands, raises=True))
    return x[..., 0] if b.ndim == 1 else x


def inv(a: Any) -> Array:
    a = matrices("inv", a, square=True)
    return solve(a, identity_like(a))


def det(a: Any) -> Array:
    return routines.det(matrices("det", a, square=True))


def slogdet(a: Any) -> SlogdetResult:
    return SlogdetResult(*routines.slogdet(matrices("slogdet", a, square=True)))


def _hermitian(op: str, a: Any, UPLO: str) -> Array:
    """Only one triangle is read, so only that one has a gradient."""
    a = matrices(op, a, square=True)
    return hermitian_from_lower(a if choice(op, "UPLO", UPLO.upper(), ("L", "U")) == "L" else adjoint(a))


def cholesky(a: Any, /, *, upper: bool = False) -> Array:
    lower = _settled(routines.cholesky(_hermitian("cholesky", a, "U" if upper else "L")))
    return adjoint(lower).copy() if upper else lower


def _phase_held(component: Array) -> Array:
    """Ones. Times a complex vector, they hold `component`'s phase as it moves, as LAPACK does."""
    turn = angle(component)
    return xp.exp(1j * (stop_gradient(turn) - turn))


def eigh(a: Any, UPLO: str = "L") -> EighResult:
    values, vectors = _settled(routines.eigh(_hermitian("eigh", a, UPLO)))
    return EighResult(
        values, vectors * _phase_held(vectors[..., :1, :]) if vectors.dtype.kind == "c" else vectors
    )


def eigvalsh(a: Any, UPLO: str = "L") -> Array:
    return _settled(routines.eigvalsh(_hermitian("eigvalsh", a, UPLO)))


def eig(a: Any) -> EigResult:
    """Real if `a` and all its eigenvalues are; but always complex under `jit`, `vmap` and `scan`."""
    a = matrices("eig", a, square=True)
    values, vectors = _settled(routines.eig(a))
    if a.dtype.kind != "c" and can_read() and (values.imag == 0).all():
        return EigResult(values.real.copy(), vectors.real.copy())
    if a.size:
        vectors = vectors * _phase_held(take_along_axis(vectors, abs(vectors).argmax(-2, keepdims=True), -2))
    return EigResult(values, vectors)


def eigvals(a: Any) -> Array:
    return eig(a).eigenvalues


def qr(a: Any, mode: str = "reduced") -> Any:
    choice("qr", "mode", mode, ("reduced", "complete", "r"))
    q, r = routines.qr(matrices("qr", a), mode="complete" if mode == "complete" else "reduced")
    return r if mode == "r" else QRResult(q, r)


def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    a = _hermitian("svd", a, "L") if hermitian else matrices("svd", a)
    if not compute_uv:
        return _settled(routines.svdvals(a))
    u, s, vh = _settled(routines.svd(a, full=bool(full_matrices)))
    if a.dtype.kind == "c" and a.size:
        count = s.shape[-1]
        held = _phase_held(vh[..., :count, 0].conj() if a.shape[-2] >= a.shape[-1] else u[..., 0, :count])
        u[..., :count] *= held[..., None, :]
        vh[..., :count, :] *= held[..., None].conj()
    return SVDResult(u, s, vh)


def svdvals(x: Any, /) -> Array:
    return svd(x, compute_uv=False)


def _cutoff(s: Array, rtol: Any) -> Array:
    return convert(rtol, s.dtype, s.device)[..., None] * s.max(-1, keepdims=True, initial=0)


@custom_vjp
def _pseudoinverse(a: Array, u: Array, s: Array, vh: Array, rtol: Array) -> Array:
    """From the thin SVD of `a`, which must be a constant."""
    return adjoint(vh) * xp.where(s > _cutoff(s, rtol), 1 / s, 0)[..., None, :] @ adjoint(u)


def _pseudoinverse_gradient(saved: tuple[Array, Array], g: Array) -> tuple[Array | None, ...]:
    """At constant rank. Unlike the SVD's own, it holds at repeated singular values."""
    (a, p), moved = saved, adjoint(g)
    left, right = moved @ p @ adjoint(p), adjoint(p) @ p @ moved
    return left - a @ (p @ left) + right - right @ p @ a - adjoint(p) @ g @ adjoint(p), None, None, None, None


_pseudoinverse.defvjp(lambda a, *rest: (p := _pseudoinverse(a, *rest), (a, p)), _pseudoinverse_gradient)


def _default_rtol(a: Array) -> float:
    return max(a.shape[-2:]) * xp.finfo(a.dtype).eps


def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = ...) -> Array:
    if rcond is not None and rtol is not ...:
        raise ValueError("pinv: give either rcond or rtol")
    a = _hermitian("pinv", a, "L") if hermitian else matrices("pinv", a)
    if rtol is ...:
        rtol = 1e-15 if rcond is None else rcond
    elif rtol is None:
        rtol = _default_rtol(a)
    # In double precision, as NumPy's is: the default cutoff is far below float32's rounding.
    wide = convert(a, xp.promote_types(a.dtype, np.float64))
    factors = _settled(routines.svd(stop_gradient(wide), full=False))
    return convert(_pseudoinverse(wide, *factors, convert(rtol, None, a.device)), a.dtype)


def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Array:
    if tol is not None and rtol is not None:
        raise ValueError("matrix_rank: give either tol or rtol")
    A = convert(A)
    if A.ndim < 2:
        return A.any().astype(np.int64)
    s = svd(A, compute_uv=False, hermitian=hermitian)
    relative = max(A.shape[-2:]) * xp.finfo(s.dtype).eps if rtol is None else rtol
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
        rcond = _default_rtol(wide)
    elif not 0 < rcond < 1:
        rcond = xp.finfo(wide.dtype).eps / 2
    factors = _, s, _ = _settled(routines.svd(wide, full=False))
    inverse = _pseudoinverse(wide, *stop_gradient(factors), convert(rcond, None, a.device))
    x = inverse @ columns
    x = x + inverse @ (columns - wide @ x)  # a product with the pseudoinverse leaves a needless residual
    errors = columns - wide @ x
    rank, residuals = (s > _cutoff(s, rcond)).sum().astype(np.int32), (errors.conj() * errors).real.sum(0)
    if len(a) <= a.shape[1] or (can_read() and rank < a.shape[1]):
        residuals = residuals[:0]
    real = xp.finfo(dtype).dtype
    return (x[:, 0] if b.ndim == 1 else x).astype(dtype), residuals.astype(real), rank, s.astype(real)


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
