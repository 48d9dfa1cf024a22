"""Decompositions and determinants."""

from typing import Any, NamedTuple

from frontend._core.array import Array
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import choice
from frontend._numpy.calls.checks import can_read, settled
from frontend._numpy.indexing.selection import take_along_axis
from frontend._numpy.math.elementary import angle
from frontend._transforms.tape import stop_gradient
from frontend.linalg import _routines as routines
from frontend.linalg._operands import from_triangle, matrices
from frontend.linalg._routines import adjoint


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


def det(a: Any) -> Array:
    return routines.det(matrices("det", a, square=True))


def slogdet(a: Any) -> SlogdetResult:
    return SlogdetResult(*routines.slogdet(matrices("slogdet", a, square=True)))


def cholesky(a: Any, /, *, upper: bool = False) -> Array:
    lower = settled(routines.cholesky(from_triangle("cholesky", a, "U" if upper else "L")))
    return adjoint(lower).copy() if upper else lower


def _phase_held(component: Array) -> Array:
    """A factor of 1 whose derivative holds `component`'s phase constant, as LAPACK's convention does."""
    turn = angle(component)
    return xp.exp(1j * (stop_gradient(turn) - turn))


def eigh(a: Any, UPLO: str = "L") -> EighResult:
    values, vectors = settled(routines.eigh(from_triangle("eigh", a, UPLO)))
    return EighResult(
        values, vectors * _phase_held(vectors[..., :1, :]) if vectors.dtype.kind == "c" else vectors
    )


def eigvalsh(a: Any, UPLO: str = "L") -> Array:
    return settled(routines.eigvalsh(from_triangle("eigvalsh", a, UPLO)))


def eig(a: Any) -> EigResult:
    """Real if `a` and all its eigenvalues are; but always complex under `jit`, `vmap` and `scan`."""
    a = matrices("eig", a, square=True)
    values, vectors = settled(routines.eig(a))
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
    a = from_triangle("svd", a, "L") if hermitian else matrices("svd", a)
    if not compute_uv:
        return settled(routines.svdvals(a))
    u, s, vh = settled(routines.svd(a, full=bool(full_matrices)))
    if a.dtype.kind == "c" and a.size:
        count = s.shape[-1]
        held = _phase_held(vh[..., :count, 0].conj() if a.shape[-2] >= a.shape[-1] else u[..., 0, :count])
        u[..., :count] *= held[..., None, :]
        vh[..., :count, :] *= held[..., None].conj()
    return SVDResult(u, s, vh)


def svdvals(x: Any, /) -> Array:
    return svd(x, compute_uv=False)
