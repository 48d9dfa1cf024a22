"""The common functions of `scipy.special`, for real numbers. They take a ufunc's arguments."""

import functools
import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

from frontend._array.conversion import convert, convert_all
from frontend._core.array import Array
from frontend._core.dtypes import FLOAT64, inexact_dtype, working_dtype
from frontend._core.node import Node
from frontend._ir import elementwise as ops
from frontend._ir import entropies, gammas, special, transcendental
from frontend._ir.formulas import in_float64
from frontend._ir.promotion import promote
from frontend._numpy import basic as xp
from frontend._numpy.calls.axes import as_scalar
from frontend._numpy.calls.checks import checked
from frontend._numpy.calls.ufuncs import Operands, Ufunc, as_ufunc
from frontend._numpy.manipulation.rearranging import broadcast_arrays
from frontend._numpy.math.elementary import sinc
from frontend._transforms.tape import stop_gradient
from frontend.nn import _softmax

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


def _primitives(module: ModuleType, names: str, arity: int = 1) -> list[Ufunc]:
    return [_ufunc(name, getattr(module, name), arity) for name in names.split()]


erf, erfc, erfcx, erfinv, erfcinv = _primitives(special, "erf erfc erfcx erfinv erfcinv")
ndtr, ndtri, log_ndtr = _primitives(special, "ndtr ndtri log_ndtr")
i0, i1, i0e, i1e, j0, j1, y0, y1 = _primitives(special, "i0 i1 i0e i1e j0 j1 y0 y1")
gamma, gammaln, gammasgn, digamma = _primitives(gammas, "gamma gammaln gammasgn digamma")
psi = digamma
gammainc, gammaincc, _hurwitz_zeta = _primitives(gammas, "gammainc gammaincc zeta", 2)
beta, betaln, binom = (
    _ufunc(name, functools.partial(in_float64, getattr(gammas, name)), 2)
    for name in ("beta", "betaln", "binom")
)
logit = _ufunc("logit", entropies.logit)
entr = _ufunc("entr", entropies.entr)
xlogy, xlog1py, rel_entr, kl_div = _primitives(entropies, "xlogy xlog1py rel_entr kl_div", 2)
expit = _ufunc("expit", transcendental.expit)
log_expit = _ufunc("log_expit", lambda x: -transcendental.logaddexp(0, -x))
softplus = _ufunc("softplus", lambda x: transcendental.logaddexp(0, x))
_weighted_exp = _ufunc("logsumexp", entropies.weighted_exp, 2)


def zeta(x: Any, q: Any = None, out: Any = None) -> Array:
    """For x >= 1. Its derivative is for q alone."""
    if q is None:
        x = convert(x)
        x = checked(x, ~(x < 1), ValueError("zeta: x below 1 is not supported"))
    return _hurwitz_zeta(x, 1 if q is None else q, out=out)


def polygamma(n: Any, x: Any) -> Array:
    n, x = convert_all(n, x)
    q = xp.where(n == 0, 1, x)  # zeta adds a term for each unit below zero
    higher = (2 * (n % 2) - 1.0) * gamma(n + 1.0) * _hurwitz_zeta(n + 1.0, q)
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
    total = _weighted_exp(b, a - peak).sum(axis, keepdims=keepdims)
    value = xp.log(abs(total) if return_sign else total) + peak.reshape(total.shape)
    return (value, xp.sign(total)) if return_sign else value


def __dir__() -> list[str]:
    return __all__
