"""Derivatives of elementwise functions against mpmath, in the tails and at removable points."""

import functools
import itertools

import mpmath as mp
import numpy as np
import pytest
from exact_derivatives import CASES, COMPLEX, SMALLEST, derivative
from function_support import lookup

import frontend as fnp
from frontend import special
from frontend._numpy.calls.ufuncs import ufuncs
from frontend._numpy.math import elementary
from frontend.testing import assert_allclose

# In a tail such as exp(-x**2), one rounding of the exponent costs some hundred in the result.
TOLERANCES = {"float32": 2e-4, "float64": 1e-10}
INTERPRETED = {"tanh", "log1p", "logaddexp", "sinc", "special.log_ndtr", "special.digamma"}
NOT_HOLOMORPHIC = {
    "absolute",
    "conjugate",
    "fix",
    "real_if_close",
    "rint",
    "sign",
    "maximum",
    "minimum",
    "fmax",
    "fmin",
}


def _sampled(names):
    def marks(name):
        if name not in INTERPRETED:
            yield pytest.mark.seldom_interpreted
        if any(slow in name for slow in ("beta", "binom", "y0", "y1")):
            yield pytest.mark.slow

    return [pytest.param(name, marks=list(marks(name))) for name in names]


def _complex_partial(f, position):
    return lambda *z: fnp.grad(lambda *z: f(*z).real, position)(*z).conj()


def _faults(exact, point, positions, found, dtype, cancels=False):
    """A message if `found` is not the derivative. It need not be finite if one of lower order is not."""
    limits = np.finfo(dtype)

    def by(*positions):
        return derivative(exact, point, tuple(positions.count(i) for i in range(len(point))))

    expected = by(*positions)
    lower = [by(*some) for n in range(len(positions)) for some in itertools.combinations(positions, n)]
    if mp.isnan(by()):
        is_right = len(positions) > 1 or not np.isfinite(found)
    elif not np.isfinite(found):
        is_right = not all(abs(x) < float(limits.max) / 4 for x in (expected, *lower))
    else:
        allowed = TOLERANCES[limits.dtype.name] * abs(expected) + max(64 * float(limits.tiny), SMALLEST)
        if len(set(positions)) > 1:  # to the rounding of the Hessian as a whole
            allowed += 8 * float(limits.eps) * mp.sqrt(abs(by(0, 0) * by(1, 1)))
        if cancels:
            allowed += 32 * float(limits.eps) * (abs(by()) + 1)
        is_right = abs(found.item() - expected) <= allowed
    return [] if is_right else [f"by {positions} at {point}: {found}, not {mp.nstr(expected, 9)}"]


def _sweep(f, exact, points, dtype, *, order=2, cancels=False):
    points = [x if isinstance(x, tuple) else (x,) for x in points]
    with np.errstate(over="ignore"):
        points = [x for x in points if np.array(x, dtype).tolist() == list(x)]
    operands = [fnp.array(column, dtype) for column in zip(*points)]
    partial = _complex_partial if np.dtype(dtype).kind == "c" else fnp.grad
    places = range(len(operands))
    found = [
        (positions, functools.reduce(partial, positions, f)(*operands))
        for n in range(1, order + 1)
        for positions in itertools.product(places, repeat=n)
    ]
    for i, x in enumerate(operands):
        along = fnp.jvp(lambda x, i=i: f(*operands[:i], x, *operands[i + 1 :]), [x], [fnp.ones_like(x)])[1]
        found.append(((i,), along.astype(dtype)))
    fnp.compute(*(values for _, values in found))
    faults = [
        fault
        for positions, values in found
        for point, value in zip(points, np.asarray(values), strict=True)
        for fault in _faults(exact, point, positions, value, dtype, cancels)
    ]
    assert not faults, "\n".join(dict.fromkeys(faults))


def _ours(name):
    return CASES[name].ours or lookup(fnp, name)


def _gives(function, dtype):
    """The kinds of its results for operands of `dtype`."""
    operands = [fnp.ones(1, dtype)] * getattr(function, "nin", (function is fnp.array_equiv and 2) or 1)
    try:
        results = function(*operands)
    except TypeError:
        return set()
    return {fnp.asarray(x).dtype.kind for x in (results if isinstance(results, tuple) else [results])}


def test_no_function_is_missing(on_cpu):
    covered = {lookup(fnp, name.partition("(")[0]) for name in CASES}
    numpys = {name for name, x in vars(np).items() if isinstance(x, np.ufunc) and x.signature is None}
    others = [x for x in {*numpys, *ufuncs, *elementary.__all__} if callable(lookup(fnp, x))]
    names = [x for x in others if "f" in _gives(lookup(fnp, x), float)] + [
        f"special.{x}" for x in special.__all__
    ]
    assert len(names) > 100
    assert [name for name in names if lookup(fnp, name) not in covered] == []


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("name", _sampled(CASES))
def test_real_derivatives(device, name, dtype):
    case = CASES[name]
    _sweep(_ours(name), case.exact, case.points, dtype, cancels=case.cancels)


def _holomorphic():
    takes_complex = {x for x in ufuncs if any(types.startswith("D") for types in getattr(np, x).types)}
    return [x for x in CASES if x in takes_complex - NOT_HOLOMORPHIC or x == "sinc"]


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("name", _sampled(_holomorphic()))
def test_complex_derivatives(device, name, dtype):
    case = CASES[name]
    grows = name.lstrip("a")[:3] in ("sin", "cos", "tan", "exp") or "power" in name
    points = [z for z in COMPLEX if abs(z) < 1e3 or not grows]
    if isinstance(case.points[0], tuple):
        points = [(z, w) for z in points for w in (0.5 - 0.25j,)]
    _sweep(_ours(name), case.exact, points, dtype)


REMOVABLE = {
    "sinc": (fnp.sinc, mp.sincpi, [0, 2**-20, 0.5, 1]),
    "i0": (fnp.i0, CASES["i0"].exact, [0, 2**-20]),
    **{
        name: (_ours(name), CASES[name].exact, [0, 2**-20, 1])
        for name in ("special.i1", "special.j0", "special.j1")
    },
    **{name: (_ours(name), CASES[name].exact, [0]) for name in ("special.expit", "special.softplus", "tanh")},
    "logit": (special.logit, CASES["special.logit"].exact, [0.5]),
    "logaddexp(x, 1)": (lambda x: fnp.logaddexp(x, 1), lambda x: mp.log(mp.exp(x) + mp.e), [1]),
    "hypot(x, 2)": (lambda x: fnp.hypot(x, 2), lambda x: mp.hypot(x, 2), [0]),
    "power(x, 2)": (lambda x: fnp.power(x, fnp.array(2, x.dtype)), lambda x: x * x, [0, -1]),
    "power(0, x)": (lambda x: fnp.power(0, x), lambda x: 0, [0.5, 2]),
    "xlogy(0, x)": (lambda x: special.xlogy(0, x), lambda x: 0, [0, 1]),
    "xlog1py(0, x)": (lambda x: special.xlog1py(0, x), lambda x: 0, [-1, 0]),
    "rel_entr(0, x)": (lambda x: special.rel_entr(0, x), lambda x: 0, [0, 1]),
    "kl_div(0, x)": (lambda x: special.kl_div(0, x), lambda x: x, [0, 1]),
    "kl_div(x, 2)": (lambda x: special.kl_div(x, 2) + x, lambda x: x * mp.log(x / 2) + 2, [2]),
    "gammainc(1, x)": (lambda x: special.gammainc(1, x), lambda x: -mp.expm1(-x), [0, 1]),
    "gammainc(2, x)": (lambda x: special.gammainc(2, x) + x, lambda x: x - mp.exp(-x) * (1 + x), [0]),
    "beta(x, 2)": (lambda x: special.beta(x, 2), lambda x: 1 / (x * (x + 1)), [-3, 2]),
    "beta(x, 0.25)": (lambda x: special.beta(x, 0.25), lambda x: mp.beta(x, 0.25), [-0.25, -2.25]),
    "binom(x, 3)": (lambda x: special.binom(x, 3), lambda x: mp.binomial(x, 3), [0, 2, 3, 6]),
    "binom(4, x)": (lambda x: special.binom(4, x), lambda x: mp.binomial(4, x), [-1, 0, 4, 5]),
}


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("name", _sampled(REMOVABLE))
def test_removable_points_to_third_order(device, name, dtype):
    if name.startswith(("beta", "binom")) and device != "cpu":
        pytest.skip("hundreds of kernels, of the ops that the second derivatives have tested")
    _sweep(*REMOVABLE[name], dtype, order=3, cancels=name.startswith("binom"))


def _nth(order, f):
    return functools.reduce(lambda f, _: fnp.grad(f), range(order), f)


@pytest.mark.parametrize(
    ("f", "order", "at", "expected"),
    [
        (special.erfcx, 1, np.float32(1000), -5.641887e-7),
        (special.log_ndtr, 2, np.float32(-1000), -0.999999),
        (lambda x: special.binom(x, 2), 2, 4.0, 1),
        (fnp.sinc, 3, 0.0, 0),
        (fnp.tanh, 1, np.float16(5), 1.816e-4),
        (fnp.tanh, 1, np.inf, 0),
        (special.expit, 2, -np.inf, 0),
        (special.softplus, 1, np.inf, 1),
        (special.log_ndtr, 2, -np.inf, -1),
        (special.erfcx, 1, np.inf, 0),
        (lambda x: special.gammainc(2, x), 1, np.inf, 0),
        (lambda y: fnp.power(0, y), 1, 0.0, -np.inf),
        (lambda x: fnp.grad(fnp.power, 1)(x, 1.0), 1, 0.0, np.nan),
        (special.i0e, 2, 0.0, np.nan),
        (lambda x: special.polygamma(0, x), 1, -1e14 - 0.5, np.pi**2),
        (lambda x: fnp.power(x, 2**25), 1, np.float32(-1), -(2**25)),
        (special.entr, 1, 0.0, np.inf),
        (lambda x: special.rel_entr(x, 1), 1, 0.0, -np.inf),
        (lambda b: special.logsumexp([0.0, 1000.0], b=fnp.stack([1 + b, b])), 1, 0.0, np.inf),
        (lambda x: special.binom(x, 2), 1, np.inf, np.nan),
        (lambda x: special.beta(-3, x), 1, 2.0, np.nan),
    ],
)
def test_single_points(device, f, order, at, expected):
    at = fnp.array(at)
    assert_allclose(_nth(order, f)(at), expected, max(4 * np.finfo(at.dtype).eps, 1e-6))


@pytest.mark.parametrize(
    "f", [fnp.tanh, fnp.exp, fnp.log, fnp.sqrt, special.expit, special.softplus, fnp.reciprocal]
)
def test_a_common_gradient_is_one_kernel(kernels, f):
    x = fnp.compute(fnp.ones(4096, np.float32))
    assert len(fnp.explain(fnp.grad(lambda x: (f(x) * x).sum())(x)).steps) == 1


@pytest.mark.parametrize(
    ("f", "at"),
    [
        (lambda x: fnp.sin(fnp.arcsin(x) - np.pi / 2) ** 2, 1),
        (lambda x: fnp.tanh(fnp.arctanh(x)), 1),
        (lambda x: fnp.cosh(fnp.arccosh(x)), 1),
        (lambda x: fnp.exp2(fnp.log2(x)), 0),
        (lambda x: special.expit(special.logit(x)), 0),
        (lambda x: special.erf(special.erfinv(x)), 1),
        (lambda x: special.erfc(special.erfcinv(x)), 2),
        (lambda x: special.ndtr(special.ndtri(x)), 0),
        (lambda x: fnp.exp(-special.gammaln(x)), 0),
        (lambda x: 1 / special.gamma(x), 0),
        (lambda x: 1 / special.digamma(x), 0),
        (lambda x: 1 / special.y1(x), 0),
        (lambda x: fnp.exp(special.xlogy(1, x)), 0),
        (lambda x: fnp.exp(-special.rel_entr(1, x)), 0),
        (lambda x: fnp.exp(-special.betaln(x, 2)), 0),
        (lambda x: special.gammainc(0.5, x) ** 2, 0),
    ],
)
def test_a_zero_does_not_hide_a_pole(on_cpu, f, at):
    """Each has a slope that is not 0 there, which the chain rule sees as 0 times infinity."""
    at = fnp.array(at, float)
    assert fnp.isnan(fnp.grad(f)(at)) and fnp.isnan(fnp.jvp(f, [at], [fnp.ones(())])[1])


@pytest.mark.parametrize(
    "f", [fnp.log, fnp.sinc, special.log_ndtr, special.digamma, lambda x: special.xlogy(x, x)]
)
def test_the_rules_hold_under_other_transforms(on_cpu, f):
    x = fnp.array([[0.5, 2], [3, 4.5]])
    for g in (fnp.vmap(fnp.grad(f)), *map(fnp.grad, (fnp.vmap(f), fnp.jit(f), lambda x: fnp.scan(f, x)))):
        assert_allclose(g(x), fnp.grad(f)(x), 1e-14)
