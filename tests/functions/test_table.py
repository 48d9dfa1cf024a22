"""Every function against NumPy: values, dtypes, errors, derivatives in every mode, and `vmap`."""

import warnings
import zlib

import numpy as np
import pytest
from function_cases import CASES, ERRORS, FLOATS, evaluate, inputs_of

import frontend as fnp
from _tritonops.triton_mode import interpreting

_STEP = 1e-6
_KERNELS = "interpret" if interpreting() else "cuda"


def pytest_generate_tests(metafunc):
    """A sweep gives one case in `interpreted` to the interpreter, and one in `quick` to `make test`."""
    sweep = metafunc.definition.get_closest_marker("sweep")
    if sweep is None:
        return
    names, cases = sweep.args
    interpreted = 1 if metafunc.config.getoption("--all-functions") else sweep.kwargs["interpreted"]
    params = []
    for case in cases:
        label = "-".join(case[:2])
        draw = zlib.crc32("".join(case[:2]).encode())
        marks = [pytest.mark.slow] * bool(draw % sweep.kwargs["quick"])
        params.append(pytest.param("cpu", *case, marks=marks, id=f"cpu-{label}"))
        if _KERNELS == "cuda" or draw % interpreted == 0:
            params.append(pytest.param(_KERNELS, *case, id=f"{_KERNELS}-{label}"))
    metafunc.definition.add_marker(pytest.mark.parametrize(["device", *names], params, indirect=["device"]))


def _of_dtype(dtype, name, values):
    if dtype == "int64":
        return np.round(values * (4 if name != "up" else 9)).astype(dtype)
    noise = np.random.default_rng(zlib.crc32(name.encode())).uniform(-0.5, 0.5, values.shape)
    return np.asarray(values + 1j * noise if dtype.startswith("complex") else values, dtype)


def _inputs(case, dtype):
    return {name: _of_dtype(dtype, name, values) for name, values in inputs_of(case, FLOATS).items()}


def _by_numpy(case, inputs):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return evaluate(case, np, {name: np.array(values) for name, values in inputs.items()})


def _by_us(case, inputs):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", np.exceptions.ComplexWarning)
        return evaluate(case, fnp, {name: fnp.array(values) for name, values in inputs.items()})


def _is_inexact(value):
    return isinstance(value, np.ndarray | np.generic | fnp.Array) and value.dtype.kind in "fc"


def _assert_same(actual, expected, inputs):
    assert len(actual) == len(expected)
    fnp.compute(actual)
    for got, wanted in zip(actual, expected):
        if not isinstance(got, fnp.Array):
            assert got == wanted and not isinstance(wanted, np.ndarray)
            continue
        wanted = np.asarray(wanted)
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        if _is_inexact(wanted):
            # Both sides round, in their own order, at the size of the largest numbers that they meet.
            eps = max(np.finfo(x.dtype).eps for x in (wanted, *inputs.values()) if _is_inexact(x))
            largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=1 if inputs else 0)
            np.testing.assert_allclose(np.asarray(got), wanted, 100 * eps, 30 * eps * min(largest, 1e3))
        else:
            np.testing.assert_array_equal(np.asarray(got), wanted)


def _variants():
    for case in CASES:
        yield case, "float64"
        if inputs_of(case, FLOATS):
            others = ["float32"] if "special." in case else ["float32", "int64", "complex128"]
            yield from ((case, dtype) for dtype in others)


@pytest.mark.sweep(["case", "dtype"], list(_variants()), quick=4, interpreted=20)
def test_values_and_dtypes_are_numpys(device, case, dtype):
    inputs = _inputs(case, dtype)
    try:
        expected = _by_numpy(case, inputs)
    except (TypeError, ValueError, np.linalg.LinAlgError):
        assert dtype in ("int64", "complex128")
        with pytest.raises((TypeError, ValueError)):
            [np.asarray(x) for x in _by_us(case, inputs)]
    else:
        _assert_same(_by_us(case, inputs), expected, inputs)


@pytest.mark.parametrize("case", ERRORS)
def test_errors_are_of_numpys_kind(device, case):
    with pytest.raises(Exception) as theirs:
        _by_numpy(case, _inputs(case, "float64"))
    assert theirs.type not in (NameError, SyntaxError)
    kind = next(base for base in theirs.type.__mro__ if base.__module__ in ("builtins", "numpy.linalg"))
    with pytest.raises(kind):
        [np.asarray(x) for x in _by_us(case, _inputs(case, "float64"))]


@pytest.mark.parametrize(
    "case",
    [
        "np.take(v, [7])",
        "np.take_along_axis(v, [7], 0)",
        "np.choose([2], [s, s])",
        "np.unravel_index(6, (2, 3))",
    ],
)
def test_a_bad_index_that_the_host_knows_raises_at_the_call(device, case):
    with pytest.raises((IndexError, ValueError), match="out"):
        _by_us(case, _inputs(case, "float64"))


def _smooth_variants():
    """With the places of the results that are floats."""
    for case, dtype in _variants():
        if (
            dtype in ("float64", "complex128")
            and not case.startswith("!")
            and (inputs := _inputs(case, dtype))
        ):
            try:
                results = _by_numpy(case, inputs)
            except (TypeError, ValueError):
                continue
            yield case, dtype, [place for place, x in enumerate(results) if _is_inexact(x)]


def _direction(values, rng):
    real = rng.standard_normal(values.shape)
    return np.asarray(real + 1j * rng.standard_normal(values.shape) if values.dtype.kind == "c" else real)


def _without_nans(xp, results, places):
    return [xp.where(xp.isfinite(results[place]), results[place], 0) for place in places]


@pytest.mark.sweep(
    ["case", "dtype", "places"], [x for x in _smooth_variants() if x[2]], quick=10, interpreted=100
)
def test_derivatives_match_differences_of_numpy(device, case, dtype, places):
    rng, inputs = np.random.default_rng(0), _inputs(case, dtype)
    tangents = {name: _direction(values, rng) for name, values in inputs.items()}
    above, below = (
        _without_nans(
            np, _by_numpy(case, {name: inputs[name] + step * tangents[name] for name in inputs}), places
        )
        for step in (_STEP, -_STEP)
    )
    slopes = [(a - b) / (2 * _STEP) for a, b in zip(above, below)]

    def f(arrays):
        return _without_nans(fnp, _by_us(case, arrays), places)

    noise = [
        1e-7 * max(np.abs(a).max(initial=1), np.abs(slope).max(initial=0)) for a, slope in zip(above, slopes)
    ]
    for got, wanted, allowed in zip(
        fnp.compute(fnp.jvp(f, [inputs], [tangents])[1]), slopes, noise, strict=True
    ):
        np.testing.assert_allclose(np.asarray(got), wanted, 1e-6, allowed)

    weights = [_direction(slope, rng) for slope in slopes]
    (gradients,) = fnp.compute(fnp.vjp(f, inputs)[1](weights))
    along = sum(np.vdot(np.asarray(gradients[name]), tangents[name]).real for name in inputs)
    expected = sum(np.vdot(weight, slope).real for weight, slope in zip(weights, slopes))
    assert along == pytest.approx(expected, rel=1e-6, abs=10 * sum(noise))

    if device == "cpu":  # second derivatives launch no other kinds of kernel
        fnp.check_grads(f, [inputs], order=2)


@pytest.mark.sweep(["case"], [(case,) for case in CASES if inputs_of(case, FLOATS)], quick=4, interpreted=100)
def test_vmap_gives_what_a_loop_does(device, case):
    inputs = _inputs(case, "float64")
    # Some inputs are mapped and some are not.
    mapped = [name for place, name in enumerate(inputs) if place != 1]
    stacks = {name: np.stack([inputs[name], inputs[name] * 0.95]) for name in mapped}
    loop = [_by_numpy(case, inputs | {name: stacks[name][row] for name in mapped}) for row in range(2)]
    places = [place for place, x in enumerate(loop[0]) if isinstance(x, np.ndarray | np.generic)]

    def f(rows):
        results = _by_us(case, inputs | rows)
        return [results[place] for place in places]

    if case.startswith("?"):
        with pytest.raises(RuntimeError, match="vmap: the function is recorded"):
            fnp.vmap(f)(stacks)
    else:
        _assert_same(
            fnp.vmap(f)(stacks), [np.stack([row[place] for row in loop]) for place in places], inputs
        )
