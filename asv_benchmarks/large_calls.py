"""A call of every function that touches data, on large arrays, as expressions for any namespace `np`.

Every call must do its work each time. So views are copied, copies are written to, as `frontend` copies only
on a write, and masks are computed afresh, as it caches a mask's indices. A leading `?` marks a result that is
not compared: libraries may give it in different forms, or CuPy computes it partly in float32.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy
import torch

FULL_SIDE = 4096  # of the square matrices. The long vectors have as many elements as those


def _uniform(*shape: int) -> torch.Tensor:
    return torch.rand(shape, dtype=torch.float64) * 1.8 - 0.9


def _nonsingular(*shape: int) -> torch.Tensor:
    return _uniform(*shape, shape[-1]) + (shape[-1] + 1) * torch.eye(shape[-1])


def _cube(n: int) -> tuple[int, ...]:
    return (round(n ** (2 / 3)),) * 3


_INPUTS: dict[str, Callable[[int], torch.Tensor]] = {
    "v": lambda n: torch.randn(n * n),
    "d": lambda n: _uniform(n * n),
    "e": lambda n: _uniform(n * n),
    "p": lambda n: _uniform(n * n) + 2,
    "q": lambda n: 1 + _uniform(n * n) / n,
    "h": lambda n: _uniform(n * n).where(torch.rand(n * n) < 0.9, torch.nan),
    "z": lambda n: torch.complex(_uniform(n * n // 2), _uniform(n * n // 2)),
    "i": lambda n: torch.randint(1000, (n * n,)),
    "j": lambda n: torch.randint(1, 5, (n * n,)),
    "k": lambda n: torch.randperm(n * n),
    "b": lambda n: torch.rand(n * n) < 0.5,
    "octets": lambda n: torch.randint(256, (n * n,), dtype=torch.uint8),
    "m": lambda n: _uniform(n, n),
    "f": lambda n: torch.randn(n, n),
    "t": lambda n: torch.randn(_cube(n)),
    "u": lambda n: _uniform(n),
    "rows": lambda n: torch.randint(n, (n,)),
    "places": lambda n: torch.rand(n, n).argsort(),
    "g": lambda n: _uniform(1000).sort().values,
    "few": lambda n: torch.randperm(1000)[:100],
    "taps": lambda n: torch.randn(65),
    "c": lambda n: _uniform(5),
    "points": lambda n: _uniform(n * n // 4, 3),
    "A": lambda n: _nonsingular(n // 4),
    "S": lambda n: (a := _nonsingular(n // 4)) @ a.T,
    **{f"s{k}": lambda n, k=k: _nonsingular(n * n // 16, k) for k in (2, 3, 4)},
    **{f"R{k}": lambda n, k=k: _nonsingular(k) for k in (2, 3, 4)},
    **{f"x{k}": lambda n, k=k: _uniform(n * n // 16, k, 1) for k in (2, 3, 4)},
    **{f"points{k}": lambda n, k=k: _uniform(n * n // 4, k) for k in (2, 4)},
}


def inputs_of(call: str, side: int, device: str) -> dict[str, torch.Tensor]:
    """The inputs that the expression names, drawn from torch's global generator."""
    names = dict.fromkeys(re.findall(r"(?<![\w.'])\w+\b(?![='(])", call))
    with torch.device(device):
        return {name: _INPUTS[name](side) for name in names if name in _INPUTS}


def _after(array: Any, change: Callable[[Any], Any]) -> Any:
    change(array := array.copy())
    return array


def _written(array: Any) -> Any:
    array[(0,) * array.ndim] = 0
    return array


def as_function(call: str, np: Any, side: int, inputs: dict[str, Any]) -> Callable[[], Any]:
    names = {"np": np, "numpy": numpy, "after": _after, "written": _written, "n": side, "N": side * side}
    return eval(f"lambda: {call.removeprefix('?')}", names | inputs)


def name_of(call: str) -> str:
    """The workload's name, under which its results are stored."""
    return call.removeprefix("?").replace("np.", "")


def _listed(text: str) -> list[str]:
    return [call for line in text.strip().splitlines() if line for call in line.split("; ")]


COMMON = _listed("""
np.sort(v); np.median(v); np.percentile(d, [5, 95]); ?np.partition(v, 100); np.unique(i); np.bincount(i); np.histogram(v, 100)
np.linalg.inv(s3); f[rows]; np.interp(d, g, g); np.digitize(d, g); np.searchsorted(g, d); np.isin(i, few); np.convolve(v, taps)
np.pad(t, 1, 'edge'); np.gradient(t); np.linspace(0, 1, N)
""")
TINY = _listed("""
s2 @ s2; s3 @ s3; s4 @ s4; np.linalg.solve(s2, x2); np.linalg.solve(s3, x3); np.linalg.solve(s4, x4)
points2 @ R2; points @ R3; points4 @ R4; np.linalg.det(s2); np.linalg.det(s3); np.linalg.det(s4); np.linalg.inv(s2); np.linalg.inv(s4)
""")
_OTHERS = _listed("""
np.array([d, e]); np.asarray(v, 'd'); np.asanyarray(v, 'd'); np.ascontiguousarray(m.T); np.asfortranarray(m); written(np.asarray_chkfinite(d).copy()); written(np.copy(d))
np.astype(d, 'f'); np.require(m.T, None, 'C'); np.zeros(N); np.ones(N); np.full(N, 3.0); np.eye(n); np.identity(n); np.zeros_like(d); np.ones_like(d); np.full_like(d, 3)
np.arange(N); np.logspace(0, 2, N); np.geomspace(1, 100, N); np.meshgrid(u, u); np.indices((n, n)); np.mgrid[:n, :n]; np.r_[d, e]; np.c_[d, e]
np.fromfunction(lambda y, x: y * x, (n, n)); np.diag(u); np.diagflat(u); np.diagonal(s4, 0, 1, 2).copy(); np.trace(s4, 0, 1, 2); np.tri(n); np.tril(m); np.triu(m)
np.vander(d[: N // 8], 8); np.tril_indices(n); np.triu_indices(n); np.tril_indices_from(m); np.triu_indices_from(m); np.mask_indices(n, np.triu)
np.diag_indices(N); after(m, lambda a: np.fill_diagonal(a, 1))

np.reshape(m.T, -1); np.ravel(m.T); np.transpose(t, (2, 0, 1)).copy(); np.swapaxes(t, 0, 1).copy(); np.moveaxis(t, 0, -1).copy(); np.rollaxis(t, 2).copy()
np.matrix_transpose(m).copy(); written(np.expand_dims(m, 1).copy()); written(np.squeeze(m[None]).copy()); written(np.atleast_1d(d).copy()); written(np.atleast_2d(d).copy()); written(np.atleast_3d(d).copy())
np.broadcast_to(u, (n, n)).copy(); np.broadcast_arrays(u, m)[0].copy(); np.flip(m).copy(); np.fliplr(m).copy(); np.flipud(m).copy(); np.rot90(m).copy()
np.roll(d, 5); np.roll(m, (1, -2), (0, 1)); np.tile(u, n); np.tile(m, (2, 1)); np.repeat(d, 2); np.repeat(u, n); np.repeat(m, 2, 0); np.resize(u, N)
np.concatenate([d, e]); np.stack([d, e], -1); np.hstack([m, m]); np.vstack([m, m]); np.dstack([m, m]); np.column_stack([d, e]); np.block([[m, m], [m, m]]); np.append(d, e)
np.split(m, 2, 1)[1].copy(); np.array_split(d, 3)[1].copy(); np.hsplit(m, 2)[1].copy(); np.vsplit(m, 2)[1].copy(); np.dsplit(t, [9])[1].copy(); np.unstack(points, axis=1)[1].copy()
np.delete(d, 7); np.delete(m, rows[:9], 1); np.insert(d, 7, 1); written(np.trim_zeros(d).copy()); np.pad(m, 2); np.pad(m, 2, 'reflect'); np.pad(m, 2, 'wrap'); np.pad(m, 2, 'mean')
np.lib.stride_tricks.sliding_window_view(d, 4).copy()

np.take(d, k); np.take(m, rows, 1); np.take_along_axis(m, places, 1); after(m, lambda a: np.put_along_axis(a, places, m, 1)); after(d, lambda a: np.put(a, k, e))
after(d, lambda a: np.putmask(a, b, e)); after(d, lambda a: np.place(a, ~b, c)); after(d, lambda a: np.copyto(a, e, where=b)); after(g, lambda a: np.add.at(a, i, d))
np.compress(~b, d); np.extract(~b, d); np.choose(j - 1, R4[0]); np.select([b, d > 0], [d, e]); np.where(b, d, e); np.nonzero(m > 0); np.argwhere(m > 0); np.flatnonzero(~b); d[~b]
np.piecewise(d, [d < -0.3, d > 0.3], [-1, 1]); np.ravel_multi_index((i, j), (1000, 5)); np.unravel_index(k, (n, n)); np.clip(d, -0.3, 0.3); np.round(d, 1); np.around(d); np.fix(p)
written(np.positive(d))

np.sort(d); np.sort(i); np.sort(f); np.sort(f, 0); np.sort(points); np.sort(f.reshape(-1, 32)); np.argsort(v, kind='stable'); np.argsort(d); np.argsort(f, kind='stable'); ?np.argpartition(v, 100); np.lexsort(np.stack([i, j])); np.sort_complex(z)
np.searchsorted(np.arange(N), k); np.unique(v); np.unique(i, True, True, True); np.unique_all(i); np.unique_counts(i); np.unique_inverse(i); ?np.unique_values(k)
np.isin(k, i); np.intersect1d(k, i); np.union1d(k, i); np.setdiff1d(k, i); np.setxor1d(k, i)

np.sum(d); np.sum(m, 0); np.sum(m, 1); np.prod(q); np.prod(s4, 2); np.max(d); np.min(m, 0); np.amax(m, 1); np.amin(d); np.ptp(d); np.argmax(d); np.argmin(m, 0); np.any(b); np.all(m, 1); np.count_nonzero(d)
np.mean(d); np.var(d); np.std(m, 0); np.average(d, weights=p); np.median(f, 1); np.median(f.reshape(8, -1), 0); np.quantile(m, 0.3, 0); np.nanmedian(h); np.nanquantile(h, 0.3); np.nanpercentile(h, 30)
np.nansum(h); np.nanprod(q); np.nancumsum(h); np.nancumprod(q); np.nanmean(h); np.nanvar(h); np.nanstd(h); np.nanmax(h); np.nanmin(h); np.nanargmax(h); np.nanargmin(h); np.nan_to_num(h)
np.cumsum(d); np.cumsum(m, 0); np.cumprod(q); np.cumulative_sum(d); np.cumulative_prod(q); np.cov(m[: n // 4]); np.cov(d, e); np.corrcoef(m[: n // 4])
np.bincount(i, d); np.bincount(k); np.histogram(d, g); np.histogram_bin_edges(d, 100); np.histogram2d(d, e, 50); np.histogramdd(points, 16)

np.diff(d); np.ediff1d(d); np.gradient(d); np.trapezoid(d); np.unwrap(d * 9); np.convolve(d, c, 'same'); np.correlate(v, taps); np.correlate(d[: 4 * n], e[: 4 * n], 'full')
np.dot(m, u); np.dot(d, e); np.matmul(m, m); np.outer(u, u); np.inner(d, e); np.vdot(z, z); np.tensordot(t, t, 2); np.kron(A, R4); np.vecdot(m, m); np.matvec(s3, x3[..., 0]); np.vecmat(u, m)
np.cross(points, points[::-1]); np.einsum('ij,ij->i', m, m); np.einsum('bij,bjk->bik', s3, s3); np.einsum('ij,jk', A, A); points.T @ points

np.real(z).copy(); np.imag(z).copy(); np.angle(z); np.iscomplex(z); np.isreal(z); written(np.real_if_close(z).copy()); np.sinc(d); np.i0(d); np.isposinf(d); np.isneginf(d); np.isclose(d, e)
np.allclose(d, d); np.array_equal(d, d); np.array_equiv(d, d); ?np.bartlett(N); ?np.hanning(N); ?np.hamming(N); ?np.blackman(N); ?np.kaiser(N, 4.0); np.packbits(b); np.unpackbits(octets)
np.apply_along_axis(np.cumsum, 1, m.reshape(8, -1)); np.apply_over_axes(np.sum, t, [0, 2])
np.polyval(c, d); np.polyadd(d, e); np.polysub(d, e); np.polymul(d, c); np.polyder(d); np.polyint(d); np.polyfit(d[: N // 16], e[: N // 16], 3); np.poly(c); np.polydiv(u[:64], c + 9); ?np.roots(c)

np.linalg.solve(A, A); np.linalg.inv(A); np.linalg.det(A / (n // 4)); np.linalg.slogdet(A); np.linalg.slogdet(s3); np.linalg.cholesky(S); np.linalg.eigvalsh(S); ?np.linalg.eigh(S); ?np.linalg.eig(A[:256, :256]); ?np.linalg.eigvals(A[:256, :256])
?np.linalg.svd(A); np.linalg.svdvals(A); ?np.linalg.qr(A); np.linalg.pinv(A); np.linalg.matrix_rank(A); np.linalg.lstsq(m[:, : n // 16], u)[0]; np.linalg.norm(d); np.linalg.norm(points, axis=1); np.linalg.cond(A)
np.linalg.vector_norm(d); np.linalg.matrix_norm(m); np.linalg.matrix_power(A, 5); np.linalg.multi_dot([A, A, A]); np.linalg.tensorsolve(A, A[0]); np.linalg.tensorinv(A, 1)
np.linalg.trace(s4); np.linalg.diagonal(s4).copy(); np.linalg.cross(points, points[::-1]); np.linalg.outer(u, u); np.linalg.tensordot(t, t); np.linalg.matmul(A, A); np.linalg.matrix_transpose(m).copy(); np.linalg.vecdot(m, m)

np.fft.fft(z); np.fft.ifft(z); np.fft.fft2(m); np.fft.ifft2(m); np.fft.fftn(t); np.fft.ifftn(t); np.fft.rfft(d); np.fft.rfft2(m); np.fft.rfftn(t); np.fft.irfft(z[: N // 4 + 1]); ?np.fft.irfft2(z.reshape(n, -1)[:, : n // 4 + 1])
?np.fft.irfftn(z.reshape(n, -1)[:, : n // 4 + 1]); np.fft.hfft(z[: N // 4 + 1]); np.fft.ihfft(d); np.fft.fftshift(m); np.fft.ifftshift(m); np.fft.fftfreq(N); np.fft.rfftfreq(2 * N)
""")
# Operands in each ufunc's domain, where d and e are not.
_OPERANDS = {
    **dict.fromkeys("log log2 log10 sqrt arccosh reciprocal".split(), "p"),
    **dict.fromkeys("power float_power".split(), "p, d"),
    **dict.fromkeys("bitwise_and bitwise_or bitwise_xor left_shift right_shift gcd lcm".split(), "i, j"),
    **dict.fromkeys("invert bitwise_count".split(), "i"),
    **dict.fromkeys("remainder fmod floor_divide divmod divide".split(), "d, p"),
    "ldexp": "d, j",
    "conjugate": "z",
}
_UFUNCS = [
    f"np.{name}({_OPERANDS.get(name, 'd, e' if ufunc.nin == 2 else 'd')})"
    for name in numpy.__all__
    if isinstance(ufunc := getattr(numpy, name, None), numpy.ufunc)
    and ufunc.__name__ == name
    and name not in ("isnat", "positive")
    and not ufunc.signature
]
SWEEP = [*COMMON, *_OTHERS, *sorted(_UFUNCS)]
