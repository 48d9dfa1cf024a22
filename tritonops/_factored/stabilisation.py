"""Keep U well conditioned. Left alone it shrinks, V grows to make up for it, and V @ U loses its digits."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from tritonops.runtime import precision

_LIMIT = 2.0  # U is corrected once a singular value is more than this factor from 1
_MARGIN = 1.5  # a correction also takes values beyond this factor, or another would soon be due
_ELEMENTS_AT_ONCE = 2**25  # V is processed in parts, so that no copy of it is needed


class Correction(NamedTuple):
    """A better U and its inverse, and how V must change to keep V @ U as it is."""

    U: Tensor
    inverse: Tensor
    left: Tensor | None  # V becomes V + V @ left @ right; or with no left, V @ right
    right: Tensor | None  # None if V stays as it is
    # What grows U also grows the rounding in Q and w_bar, and an omega that cancels against V @ U. Resetting
    # U undoes neither, so all of them must then be made afresh from W.
    has_grown: bool = False


def has_drifted(d: int, *norms: float) -> bool:
    """Whether the Frobenius norm of U or its inverse is too large to wait for the next stabilisation.

    Singular values in range give a norm of at most 2 sqrt(d). The limit is 39 for d = 32, and 96 for d = 513.
    """
    return max(norms) > (16 * d + 1024) ** 0.5


def correction(U: Tensor, inverse: Tensor) -> Correction:
    d = len(U)
    identity, gram = torch.eye(d, dtype=U.dtype, device=U.device), U @ U.T
    # Two Cholesky factorisations show that all is well, in a tenth of an eigendecomposition's time.
    bounds = (gram - identity / _LIMIT**2, identity * _LIMIT**2 - gram)
    if not any(torch.linalg.cholesky_ex(bound).info for bound in bounds):
        # A step of Newton's method removes the rounding that the inverse has gathered.
        return Correction(U, inverse + inverse @ (identity - U @ inverse), None, None)
    squares, vectors = torch.linalg.eigh(gram)
    astray = squares < _MARGIN**-2
    if squares[-1] > _MARGIN**2:
        return Correction(identity, identity, None, U, has_grown=True)
    # Many corrections cost more than one product, and squaring loses the smallest of widely spread values.
    if 3 * astray.sum() > d or squares[0] < 1e-10 * squares[-1]:
        return Correction(identity, identity, None, U)
    left, values = vectors[:, astray], squares[astray].sqrt()
    U = U + left * (1 / values - 1) @ (left.T @ U)
    return Correction(U, torch.linalg.inv(U), left, (left * (values - 1)).T)


def corrected(V: Tensor, left: Tensor | None, right: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Each part of V, with its new values."""
    left, right = None if left is None else left.to(V.dtype), right.to(V.dtype)
    for part in parts(V):
        if left is None:
            yield part, precision.matmul(part, right)
        else:
            yield part, precision.matmul(precision.matmul(part, left), right).add_(part)


def unfactorised(V: Tensor, U: Tensor, omega: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Each part of V, with that part of W in float64."""
    return ((part, torch.addmm(omega, part.double(), U)) for part in parts(V))


def parts(V: Tensor) -> Iterator[Tensor]:
    return iter(V.split(max(1, _ELEMENTS_AT_ONCE // V.shape[1])))
