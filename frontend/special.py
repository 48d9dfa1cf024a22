"""The common functions of `scipy.special`, for real numbers. They take a ufunc's arguments."""

import math
from collections.abc import Callable
from typing import Any

from frontend.array.conversion import convert, convert_all
from frontend.array.handle import Array
from frontend.composed.axes import as_scalar
from frontend.composed.checks import checked
from frontend.composed.elementary import sinc
from frontend.composed.rearranging import broadcast_arrays
from frontend.graph import elementwise as ops
from frontend.graph import special
from frontend.graph.dtypes import FLOAT64, inexact_dtype, working_dtype
from frontend.graph.node import Node
from frontend.graph.promotion import promote
from frontend.graph.views import detached
from frontend.namespace import core as xp
from frontend.namespace.mapping import Operands, Ufunc, as_ufunc
from frontend.nn import _softmax
from frontend.transforms.tape import stop_gradient

__all__ = [
    "beta", "betaln", "binom", "comb", "digamma", "entr", "erf", "erfc", "erfcinv", "erfcx", "erfinv",
    "expit", "factorial", "gamma", "gammainc", "gammaincc", "gammaln", "gammasgn", "i0", "i0e", "i1", "i1e",
    "j0", "j1", "kl_div", "log_expit", "log_ndtr", "log_softmax", "logit", "logsumexp", "multigammaln",
    "ndtr", "ndtri", "polygamma", "psi", "rel_entr", "sinc", "softmax", "softplus", "xlog1py", "xlogy", "y0",
    "y1", "zeta",
]  # fmt: skip


def _ufunc(name: str, formula: Callable[..., Node], arity: int = 1) -> Ufunc:
    def compute(operands: Operands, dtype: Any) -> Array:
        dtype = inexact_dtype(dtype or promote(*operands.specs))
        if dtype.kind == "c":
            raise TypeError(f"{name}: complex numbers are not supported")
        return operands.map(lambda *nodes: ops.cast(formula(*nodes), dtype), [working_dtype(dtype)] * arity)

    return as_ufunc(name, compute, arity)


def _primitives(names: str) -> list[Ufunc]:
    return [_ufunc(name, getattr(special, name)) for name in names.split()]


erf, erfc, erfcx, erfinv, erfcinv, ndtr, ndtri = _primitives("erf erfc erfcx erfinv erfcinv ndtr ndtri")
i0, i1, i0e, i1e, j0, j1, y0, y1 = _primitives("i0 i1 i0e i1e j0 j1 y0 y1")
gamma, gammaln, digamma = _primitives("gamma gammaln digamma")
psi = digamma
gammainc, gammaincc = _ufunc("gammainc", special.gammainc, 2), _ufunc("gammaincc", special.gammaincc, 2)


def _expit(x: Node) -> Node:
    is_negative = ops.less(x, 0)
    small = ops.exp(ops.where(is_negative, x, -x))
    return ops.where(is_negative, small, 1) / (1 + small)


def _logit(p: Node) -> Node:
    is_central = ops.less(0.3, p) & ops.less(p, 0.65)
    return ops.where(is_central, ops.log1p(2 * p - 1) - ops.log1p(1 - 2 * p), ops.log(p / (1 - p)))


def _log_ndtr(x: Node) -> Node:
    low = ops.where(ops.less(x, 0), x, 0)  # elsewhere it would overflow
    tail = ops.log(special.erfcx(-low * math.sqrt(0.5)) / 2) - low * low / 2
    return ops.where(ops.less(x, -1), tail, ops.log1p(-special.ndtr(-x)))


def _times_log(x: Node, logarithm: Node, y: Node) -> Node:
    return ops.where(ops.not_equal(y, y), y, ops.chain(x, logarithm))


def _rel_entr(x: Node, y: Node) -> Node:
    is_near = ops.less(0.5, x / y) & ops.less(x / y, 2)
    value = x * ops.where(is_near, ops.log1p((x - y) / y), ops.log(x) - ops.log(y))
    value = ops.where(ops.less(x, 0) | ops.less_equal(y, 0), math.inf, value)
    value = ops.where(ops.equal(x, 0) & ops.less_equal(0, y), 0, value)
    return ops.where(ops.not_equal(x, x) | ops.not_equal(y, y), math.nan, value)


def _gammasgn(x: Node) -> Node:
    is_odd = ops.less(x, 0) & ops.not_equal(ops.remainder(ops.floor(x), 2), 0)
    sign = ops.where(is_odd | (ops.equal(x, 0) & ops.signbit(x)), ops.constant(-1, x), 1)
    return ops.where(ops.not_equal(x, x) | (ops.less(x, 0) & ops.equal(x, ops.floor(x))), math.nan, sign)


def _betaln(a: Node, b: Node) -> Node:
    wide, other = ops.cast(a, FLOAT64), ops.cast(b, FLOAT64)
    is_first = ops.less(wide, other)
    small, large = ops.where(is_first, wide, other), ops.where(is_first, other, wide)
    total = small + large

    def remainder(x: Node) -> Node:
        """Of Stirling's series."""
        return (1 / 12 - (1 / 360 - 1 / 1260 / (x * x)) / (x * x)) / x

    # Two large logarithms of gammas would cancel.
    far = (
        small
        - (large - 0.5) * ops.log1p(small / large)
        - small * ops.log(total)
        + remainder(large)
        - remainder(total)
    )
    is_far = ops.less(100, large) & ops.less(100, total) & ops.less(large, math.inf)
    return special.gammaln(small) + ops.where(is_far, far, special.gammaln(large) - special.gammaln(total))


def _beta(a: Node, b: Node) -> Node:
    size = ops.exp(_betaln(a, b))
    return ops.where(
        ops.equal(size, 0), 0, size * ops.cast(_gammasgn(a) * _gammasgn(b) * _gammasgn(a + b), FLOAT64)
    )


def _binom(n: Node, k: Node) -> Node:
    n, k = ops.cast(n, FLOAT64), ops.cast(k, FLOAT64)
    lesser = ops.where(ops.less(k, n - k), k, n - k)
    vanishes = ops.less(lesser, 0) & ops.equal(lesser, ops.floor(lesser))
    reflected = _beta(n + 1, -lesser) * ops.sin(-math.pi * lesser) / math.pi  # zero there, with its slope
    reflected = reflected - detached(reflected, stops_gradient=True)
    value = ops.where(vanishes, reflected, 1 / ((n + 1) * _beta(n - k + 1, k + 1)))
    is_whole = ops.equal(n, ops.floor(n)) & ops.equal(k, ops.floor(k)) & ops.less(value, 1e12)
    value = value + ops.where(is_whole, detached(ops.rint(value) - value, stops_gradient=True), 0)
    return ops.where(ops.less(n, 0) & ops.equal(n, ops.floor(n)), math.nan, value)


expit, logit = _ufunc("expit", _expit), _ufunc("logit", _logit)
log_expit = _ufunc("log_expit", lambda x: -ops.logaddexp(0, -x))
softplus = _ufunc("softplus", lambda x: ops.logaddexp(0, x))
log_ndtr, gammasgn = _ufunc("log_ndtr", _log_ndtr), _ufunc("gammasgn", _gammasgn)
xlogy = _ufunc("xlogy", lambda x, y: _times_log(x, ops.log(y), y), 2)
xlog1py = _ufunc("xlog1py", lambda x, y: _times_log(x, ops.log1p(y), y), 2)
entr = _ufunc("entr", lambda x: ops.where(ops.less(x, 0), -math.inf, -ops.chain(x, ops.log(x))))
rel_entr = _ufunc("rel_entr", _rel_entr, 2)
kl_div = _ufunc("kl_div", lambda x, y: _rel_entr(x, y) - x + y, 2)
betaln, beta, binom = _ufunc("betaln", _betaln, 2), _ufunc("beta", _beta, 2), _ufunc("binom", _binom, 2)
_hurwitz_zeta = _ufunc("zeta", special.zeta, 2)


def zeta(x: Any, q: Any = None, out: Any = None) -> Array:
    """For x >= 1. Its derivative is for q alone."""
    if q is None:
        x = convert(x)
        x = checked(x, ~(x < 1), ValueError("zeta: x below 1 is not supported"))
    return _hurwitz_zeta(x, 1 if q is None else q, out=out)


def polygamma(n: Any, x: Any) -> Array:
    n, x = convert_all(n, x)
    higher = (2 * (n % 2) - 1.0) * gamma(n + 1.0) * _hurwitz_zeta(n + 1.0, x)
    return xp.where(n == 0, digamma(x), higher)


def multigammaln(a: Any, d: int) -> Array:
    a = convert(a)
    a = checked(a, ~(a <= (d - 1) / 2), ValueError(f"multigammaln: a must exceed {(d - 1) / 2}"))
    return xp.add(d * (d - 1) / 4 * math.log(math.pi), sum(gammaln(a - j / 2) for j in range(d)))


def factorial(n: Any) -> Array:
    n = convert(n, FLOAT64)
    return as_scalar(xp.where(n < 0, 0, gamma(n + 1)))


def comb(N: Any, k: Any) -> Array:
    N, k = convert_all(N, k)
    return as_scalar(xp.where((k <= N) & (N >= 0) & (k >= 0), binom(N, k), 0))


def softmax(x: Any, axis: Any = None) -> Array:
    return _softmax.softmax(x, axis)


def log_softmax(x: Any, axis: Any = None) -> Array:
    return _softmax.log_softmax(x, axis)


def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    if b is None and not return_sign:
        return _softmax.logsumexp(a, axis, keepdims)
    a, b = convert_all(a, 1) if b is None else convert_all(a, b)
    a, b = broadcast_arrays(
        convert(a, inexact_dtype(a.dtype)), b if b.ndim else b.astype(inexact_dtype(a.dtype))
    )
    peak = xp.max(stop_gradient(xp.where(b == 0, -math.inf, a)), axis, keepdims=True, initial=-math.inf)
    peak = xp.where(xp.isinf(peak), 0, peak)
    weights = xp.exp(a - peak)
    total = xp.where((b == 0) & ~xp.isfinite(weights), 0, b * weights).sum(axis, keepdims=keepdims)
    value = xp.log(abs(total) if return_sign else total) + peak.reshape(total.shape)
    return (value, xp.sign(total)) if return_sign else value


def __dir__() -> list[str]:
    return __all__
