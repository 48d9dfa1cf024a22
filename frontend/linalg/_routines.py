"""LAPACK's and cuSOLVER's routines as primitives, with their derivatives. Operands have equal batch axes."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from frontend._core.array import Array, node_of, wrap
from frontend._core.dtypes import complex_dtype, part_dtype
from frontend._core.op import BY_FORM
from frontend._ir.elementwise import chain
from frontend._numpy import basic as xp
from frontend._numpy.creation.matrices import diagonal_matrices, tril
from frontend._numpy.manipulation.strided import diagonal
from frontend._numpy.products.contractions import conjugated
from frontend._plugins.primitives import ArraySpec, primitive
from frontend._transforms.gradients import vjp as pull_back_of

Routine = Callable[..., Any]


def adjoint(a: Array) -> Array:
    return conjugated(a.mT)


def identity_like(a: Array) -> Array:
    return xp.eye(a.shape[-1], dtype=a.dtype, device=a.device)


def _routine(
    name: str,
    type_rule: Routine,
    run: Routine,
    vjp: Routine,
    undefined: Routine | None = None,
    **options: Any,
) -> Routine:
    """A routine as a primitive. `run(library, *operands)` takes NumPy or torch, which mostly agree.

    `undefined(*results)` gives, for each result, a mask of where it has no derivative, or None.
    """

    def gpu(*operands: Any, **static: Any) -> Any:
        import torch

        from tritonops.runtime.precision import for_products

        try:
            with for_products(torch.float32, operands[0].is_cuda):
                return run(torch, *operands, **static)
        except torch.linalg.LinAlgError as error:
            raise np.linalg.LinAlgError(f"{name}: {error}") from None

    def batch(inputs: Any, mapped: Any, **static: Any) -> Any:
        size = len(inputs[mapped.index(True)])
        return op(
            *(x if m else xp.broadcast_to(x, (size, *x.shape)) for x, m in zip(inputs, mapped)), **static
        )

    op = primitive(
        name,
        type_rule=type_rule,
        gpu=gpu,
        reference=functools.partial(run, np),
        vjp=vjp,
        batch=batch,
        **options,
    )
    entry = op._primitive  # type: ignore[attr-defined]
    entry.is_trusted, entry.on_host = True, BY_FORM
    if undefined is not None:
        entry.undefined = lambda call: [
            None if x is None else node_of(x) for x in undefined(*(wrap(x) for x in call.out))
        ]
    return op


def _run_solve(library: Any, a: Any, b: Any, raises: bool) -> Any:
    if library is not np:
        # With a batch, torch would take some matrices for a stack of vectors.
        x, info = (
            library.linalg.solve_ex(a[None], b[None])
            if b.shape == a.shape[:-1]
            else library.linalg.solve_ex(a, b)
        )
        if raises and info.any():
            raise np.linalg.LinAlgError("Singular matrix")
        return x.reshape(b.shape)
    try:
        return np.linalg.solve(a, b)
    except np.linalg.LinAlgError:
        if raises:
            raise
        is_singular = (np.linalg.slogdet(a).sign == 0)[..., None, None]
        regular = np.where(is_singular, np.eye(a.shape[-1], dtype=a.dtype), a)
        return np.where(is_singular, np.nan, np.linalg.solve(regular, b))


def _solve_unchecked(a: Array, b: Array) -> Array:
    """`solve` for derivatives: a singular matrix gives infinities or NaN, not an error."""
    return solve(a, xp.broadcast_to(b, a.shape[:-2] + b.shape[-2:]), raises=False)


def _solve_vjp(g: Array, inputs: Any, x: Array, raises: bool) -> list[Array]:
    for_b = _solve_unchecked(adjoint(inputs[0]), g)
    return [-for_b @ adjoint(x), for_b]


solve = _routine("solve", lambda a, b, raises: b, _run_solve, _solve_vjp, saves_inputs=(0,))


def _run_det(library: Any, a: Any) -> Any:
    """By logarithms, as in NumPy: torch's product of the pivots may leave the range on its way."""
    if library is np:
        return np.linalg.det(a)
    factors, rows, _ = library.linalg.lu_factor_ex(a)
    swaps = (rows != library.arange(1, a.shape[-1] + 1, device=a.device)).sum(-1)
    pivots = factors.diagonal(0, -2, -1).to(library.promote_types(a.dtype, library.float64))
    sign = pivots.sgn().prod(-1) * (1 - swaps % 2 * 2)
    return (sign * pivots.abs().log().sum(-1).exp() + 0.0).to(a.dtype)


def _run_adjugate(library: Any, a: Any) -> Any:
    size, linalg = a.shape[-1], library.linalg
    ones = library.eye(size, dtype=a.dtype, device=a.device)
    scale = _run_det(library, a)
    found = scale[..., None, None] * _run_solve(library, a, library.broadcast_to(ones, a.shape), False)
    is_lost = ~library.isfinite(found).all(-1).all(-1) | (abs(scale) < library.finfo(a.dtype).tiny)
    is_singular = is_lost & library.isfinite(a).all(-1).all(-1)
    if is_singular.any():
        u, s, vh = linalg.svd(a[is_singular])
        others = library.where(ones == 1, 1, s[..., None, :]).prod(-1)
        turn = (linalg.det(u) * linalg.det(vh))[..., None, None]
        found[is_singular] = turn * (vh.mT.conj() * others[..., None, :]) @ u.mT.conj()
    return found


def _adjugate_vjp(g: Array, inputs: Any, output: Any) -> Any:
    return pull_back_of(lambda a: det(a)[..., None, None] * _solve_unchecked(a, identity_like(a)), inputs[0])[
        1
    ](g)


# The adjugate: the determinant times the inverse, but defined for singular matrices too.
_adjugate = _routine("adjugate", lambda a: a, _run_adjugate, _adjugate_vjp, saves_outputs=())

det: Routine = _routine(
    "det",
    lambda a: ArraySpec(a.shape[:-2], a.dtype),
    _run_det,
    lambda g, inputs, output: [g[..., None, None] * adjoint(_adjugate(inputs[0]))],
    saves_outputs=(),
)


def _slogdet_vjp(g: Any, inputs: Any, outputs: Any) -> list[Array | None]:
    (a,), weight = inputs, g[1]
    if g[0] is not None and a.dtype.kind == "c":
        weight = 1j * (outputs[0].conj() * g[0]).imag + (0 if weight is None else weight)
    return [
        None if weight is None else weight[..., None, None] * _solve_unchecked(adjoint(a), identity_like(a))
    ]


slogdet = _routine(
    "slogdet",
    lambda a: [ArraySpec(a.shape[:-2], a.dtype), ArraySpec(a.shape[:-2], part_dtype(a.dtype))],
    lambda library, a: tuple(library.linalg.slogdet(a)),
    _slogdet_vjp,
)


def hermitian_from_lower(a: Array) -> Array:
    below = tril(a, -1)
    return xp.where(identity_like(a) == 1, a.real, below + adjoint(below))


def _cholesky_vjp(g: Array, inputs: Any, lower: Array) -> list[Array]:
    upper = adjoint(lower)
    return [_solve_unchecked(upper, adjoint(_solve_unchecked(upper, hermitian_from_lower(upper @ g)))) / 2]


cholesky = _routine(
    "cholesky", lambda a: a, lambda library, a: library.linalg.cholesky(a), _cholesky_vjp, saves_inputs=()
)


def _scaled(g: Array, factor: Array) -> Array:
    """`g * factor`, but zero wherever g is, so that an unused result with no derivative gives no NaN."""
    return wrap(chain(node_of(g), node_of(factor.astype(g.dtype, copy=False))))


def _over_gaps(m: Array, values: Array) -> Array:
    """m[i, j] / (values[j] - values[i]), and zero on the diagonal."""
    is_diagonal = identity_like(m) == 1
    return xp.where(
        is_diagonal, 0, _scaled(m, 1 / xp.where(is_diagonal, 1, values[..., None, :] - values[..., None]))
    )


def _resolution(values: Array) -> Array:
    """The distance by which rounding may separate equal eigenvalues or singular values."""
    return abs(values).max(-1, keepdims=True, initial=0) * (8 * float(xp.finfo(values.dtype).eps))


def _is_repeated(values: Array) -> Array:
    gaps = abs(values[..., None, :] - values[..., None])
    return (gaps <= _resolution(values)[..., None]).sum(-1) > 1


def _arbitrary_eigenvectors(values: Array, vectors: Array) -> list[Array | None]:
    return [None, _is_repeated(values)[..., None, :]]


def _total(*terms: Array | None) -> Any:
    first, *rest = (term for term in terms if term is not None)
    return sum(rest, first)


def _on_diagonal(g: Array | None) -> Array | None:
    return None if g is None else diagonal_matrices(g)


def _eigh_vjp(g: Any, inputs: Any, outputs: Any) -> list[Array]:
    values, vectors = outputs
    turns = None if g[1] is None else _over_gaps(adjoint(vectors) @ g[1], values)
    return [vectors @ _total(_on_diagonal(g[0]), turns) @ adjoint(vectors)]


def _real_values(a: ArraySpec) -> ArraySpec:
    return ArraySpec((*a.shape[:-2], min(a.shape[-2:])), part_dtype(a.dtype))


eigh = _routine(
    "eigh",
    lambda a: [_real_values(a), a],
    lambda library, a: tuple(library.linalg.eigh(a)),
    _eigh_vjp,
    _arbitrary_eigenvectors,
    saves_inputs=(),
)
eigvalsh = _routine(
    "eigvalsh",
    _real_values,
    lambda library, a: library.linalg.eigvalsh(a),
    lambda g, inputs, output: _eigh_vjp((g, None), None, eigh(inputs[0])),
    saves_outputs=(),
)


def _run_eig(library: Any, a: Any) -> tuple[Any, ...]:
    if not library.isfinite(a).all():
        raise np.linalg.LinAlgError("eig: the matrix must not contain infs or NaNs")
    return tuple(x.astype(complex_dtype(a.dtype)) if library is np else x for x in library.linalg.eig(a))


def _eig_vjp(g: Any, inputs: Any, outputs: Any) -> list[Array]:
    (values, vectors), turns = outputs, None
    left = adjoint(vectors)
    if g[1] is not None:
        inner = left @ g[1]  # the part that would change the vectors' lengths is subtracted below
        turns = _over_gaps(
            inner - (left @ vectors) * diagonal(inner, 0, -2, -1).real[..., None, :], values.conj()
        )
    inverse = _solve_unchecked(left, identity_like(left))
    # The vectors of a defective matrix are parallel but for rounding, and its eigenvalues have no derivative.
    is_defective = abs(inverse).max((-2, -1), keepdims=True, initial=0) > xp.finfo(left.dtype).eps ** -0.75
    return [xp.where(is_defective, math.nan, inverse) @ _total(_on_diagonal(g[0]), turns) @ left]


eig = _routine(
    "eig",
    lambda a: [ArraySpec(shape, complex_dtype(a.dtype)) for shape in (a.shape[:-1], a.shape)],
    _run_eig,
    _eig_vjp,
    _arbitrary_eigenvectors,
    saves_inputs=(),
)


def _determined(g: Array | None, count: int) -> tuple[Any, Any]:
    """The gradient for a basis's first `count` columns, and a term that is NaN if the others are used.

    The other columns are arbitrary, so they have no derivative.
    """
    if g is None or g.shape[-1] == count:
        return g, None
    spoilt = _scaled(g[..., count:], xp.full((), math.nan, device=g.device))
    return g[..., :count], spoilt.sum((-2, -1), keepdims=True)


def _svd_vjp(g: Any, inputs: Any, outputs: Any, full: bool) -> list[Array]:
    count = outputs[1].shape[-1]
    u, s, v = outputs[0][..., :count], outputs[1], adjoint(outputs[2])[..., :count]
    (gu, bad_u), (gv, bad_v) = (
        _determined(g[0], count),
        _determined(None if g[2] is None else adjoint(g[2]), count),
    )
    core, outside = [_on_diagonal(g[1])], [bad_u, bad_v]
    for is_left, basis, other, moved in ((True, u, v, gu), (False, v, u, gv)):
        if moved is None:
            continue
        inner = adjoint(basis) @ moved
        turns = _over_gaps(inner - adjoint(inner), s * s) * s[..., None, :]
        if u.dtype.kind == "c":
            turns = turns + diagonal_matrices(0.5j * _scaled(diagonal(inner, 0, -2, -1).imag, 1 / s))
        core.append(turns if is_left else adjoint(turns))
        if basis.shape[-2] > count:
            leaving = _scaled(moved - basis @ inner, 1 / s[..., None, :]) @ adjoint(other)
            outside.append(leaving if is_left else adjoint(leaving))
    return [_total(u @ _total(*core) @ adjoint(v), *outside)]


def _arbitrary_singular_vectors(u: Array, s: Array, vh: Array) -> list[Array | None]:
    """Masks of the singular vectors that are not unique, and so have no derivative.

    They belong to a repeated value, or to a zero value if the matrix is complex or the basis has extra
    columns.
    """

    def of_basis(rows: int, columns: int) -> Array:
        found = _is_repeated(s)
        if rows > s.shape[-1] or u.dtype.kind == "c":
            found = found | (s <= _resolution(s))
        return xp.concatenate(
            [found, xp.ones((*s.shape[:-1], columns - s.shape[-1]), bool, device=s.device)], -1
        )

    return [of_basis(*u.shape[-2:])[..., None, :], None, of_basis(*vh.mT.shape[-2:])[..., None]]


def _svd_types(a: ArraySpec, full: bool) -> list[ArraySpec]:
    *batch, m, n = a.shape
    shapes = (*batch, m, m if full else min(m, n)), (*batch, n if full else min(m, n), n)
    return [a._replace(shape=shapes[0]), _real_values(a), a._replace(shape=shapes[1])]


def _without_nan(library: Any, a: Any) -> Any:
    if library.isnan(a).any():  # cuSOLVER would go on, and return NaN
        raise np.linalg.LinAlgError("SVD did not converge: the matrix holds a NaN")
    return a


svd = _routine(
    "svd",
    _svd_types,
    lambda library, a, full: tuple(library.linalg.svd(_without_nan(library, a), full)),
    _svd_vjp,
    _arbitrary_singular_vectors,
    saves_inputs=(),
)
svdvals = _routine(
    "svdvals",
    _real_values,
    lambda library, a: library.linalg.svdvals(_without_nan(library, a)),
    lambda g, inputs, output: _svd_vjp((None, g, None), None, svd(inputs[0], full=False), False),
    saves_outputs=(),
)


def _qr_vjp(g: Any, inputs: Any, outputs: Any, mode: str) -> list[Array]:
    (a,), count = inputs, min(inputs[0].shape[-2:])
    q, r = outputs[0][..., :count], outputs[1][..., :count, :]
    gq, bad = _determined(xp.zeros_like(q) if g[0] is None else g[0], count)
    gr = xp.zeros_like(r) if g[1] is None else g[1][..., :count, :]
    gq, square = gq + a[..., count:] @ adjoint(gr[..., count:]), r[..., :count]
    inner = hermitian_from_lower(square @ adjoint(gr[..., :count]) - adjoint(gq) @ q)
    first = adjoint(_solve_unchecked(square, adjoint(gq + q @ inner)))
    return [_total(xp.concatenate([first, q @ gr[..., count:]], -1), bad)]


def _qr_types(a: ArraySpec, mode: str) -> list[ArraySpec]:
    *batch, m, n = a.shape
    inner = m if mode == "complete" else min(m, n)
    return [a._replace(shape=(*batch, m, inner)), a._replace(shape=(*batch, inner, n))]


qr = _routine("qr", _qr_types, lambda library, a, mode: tuple(library.linalg.qr(a, mode)), _qr_vjp)
