"""Functions that take another way for large arrays on a GPU."""

import math

import numpy as np
import pytest

import frontend as fnp
from frontend._numpy.calls import remembering
from frontend.testing import assert_allclose, assert_array_equal

_MODES = "edge", "wrap", "reflect", "symmetric"
_X = np.sin(np.arange(60.0)).reshape(3, 4, 5)


@pytest.fixture(autouse=True)
def _small_is_large(monkeypatch, kernels):
    monkeypatch.setattr(remembering, "programs", {})
    monkeypatch.setattr("frontend._numpy.manipulation.joining._LONG_AXIS", 2)
    monkeypatch.setattr("frontend._numpy.creation.matrices._LEAST_FOR_A_DEVICE", 2)
    monkeypatch.setattr("frontend._array.indexing._LEAST_TO_FETCH", 2)


def _evaluated(call, xp):
    return eval(f"np.{call}", {"np": xp, "numpy": np, "x": xp.asarray(_X), "v": xp.asarray(_X[0, 0])})


@pytest.mark.parametrize(
    "call",
    [
        "delete(v, -2)", "delete(v, [0, 0, -1])", "delete(x, slice(None, None, -2), 2)", "delete(v, [])",
        "delete(v, [True, False, False, True, False])", "insert(v, 2, 9)", "insert(v, [5, 1, -4, 1], v[:4])",
        "insert(v, -5, v)", "insert(x, 1, v, 1)", "insert(v, slice(2), 7)", "insert(v, [], 1)",
        "extract(x.T.round(), x)", "compress(v > 0, v, -1)", "compress([0, 1j], x)",
        "tril_indices(4, -1, 6)", "triu_indices(5, 2)", "triu_indices_from(x[0], -9)", "triu_indices(5, 0.5)",
        "tril_indices(3, -5)",
        *(f"pad(x[:, :1].T, [(1, 11), ({n}, 0), (7, 1)], '{mode}')" for mode in _MODES for n in (1, 2)),
    ],
)  # fmt: skip
def test_results_are_numpys(call):
    assert_array_equal(fnp.asarray(_evaluated(call, fnp)), np.asarray(_evaluated(call, np)), strict=True)


@pytest.mark.parametrize(
    "call",
    [
        "delete(v, 5)",
        "delete(v, [0.5])",
        "delete(v, numpy.array([]))",
        "delete(v, [True])",
        "delete(v, True)",
        "insert(v, [0, 6], 1)",
    ],
)
def test_errors_are_numpys(call):
    with pytest.raises((IndexError, ValueError)) as theirs:
        _evaluated(call, np)
    with pytest.raises(theirs.type):
        _evaluated(call, fnp)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("delete(x, 7, 1)", "axis 1 "),
        ("delete(x, [0, -6], 2)", "axis 2 "),
        ("delete(x, numpy.uint8([7]), 1)", "axis 1 "),
        ("nanargmin(x, 3)", "nanargmin"),
    ],
)
def test_an_error_names_the_axis_and_the_function(call, message):
    with pytest.raises(IndexError, match=message):
        _evaluated(call, fnp)


@pytest.mark.parametrize("dtype", ["f2", "f8", "c8"])
@pytest.mark.parametrize("length", [1, 3, 64])
def test_a_sum_is_never_a_negative_zero(dtype, length):
    x = fnp.compute(fnp.asarray(-np.zeros((2, length), dtype)))
    assert np.asarray(x.sum(1)).tobytes() == np.zeros(2, dtype).tobytes()
    assert np.asarray((x * x).sum(1)).tobytes() == np.zeros(2, dtype).tobytes()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("length", [4500, 20000])  # which is split among programs
def test_a_long_product_is_right_whenever_it_fits(dtype, length):
    limits, rows = np.finfo(dtype), np.ones((8, length), dtype)
    rows[0, :4500] += np.sin(np.arange(4500)).astype(dtype) / 9
    rows[1, :3000], rows[1, 3000:] = -limits.max / 4, 1
    rows[1, 1500:3000] = limits.tiny
    rows[2, [5, 4000, 4001]] = limits.smallest_subnormal, 2.0**100, 2.0**-10
    rows[3], rows[4] = 0.5, 1.99
    rows[5, 4499], rows[6, [7, 2300]], rows[7, 0] = -0.0, (0, np.inf), -np.inf
    wanted = [math.prod(rows[0].tolist()), float(limits.max / 4 * limits.tiny) ** 1500]
    wanted += [float(limits.smallest_subnormal) * 2.0**90, 0, np.inf, -0.0, np.nan, -np.inf]
    ours = fnp.stack([fnp.prod(row) for row in rows]) if length > 4500 else fnp.prod(fnp.asarray(rows), 1)
    assert_allclose(ours, np.array(wanted, dtype), max(limits.eps, 1e-12), 0)
    assert np.signbit(ours[5].item())


def test_a_long_product_under_transforms():
    rows = 1 + np.sin(np.arange(4200.0)).reshape(2, -1) / 9
    assert_allclose(fnp.vmap(fnp.prod)(rows), rows.prod(1), 1e-12)
    assert_allclose(fnp.grad(fnp.prod)(rows), rows.prod() / rows, 1e-12)


def test_float64_extrema_order_the_zeros_and_keep_nan():
    rows = np.zeros((5, 70))
    rows[0, 1:], rows[1, :-1], rows[2], rows[3, 0], rows[4, 69] = -0.0, -0.0, -0.0, np.nan, np.nan
    most, least = (np.asarray(find(fnp.asarray(rows), 1)) for find in (fnp.max, fnp.min))
    assert np.signbit(most[:3]).tolist() == [False, False, True] and np.signbit(least[:3]).all()
    assert np.isnan(most[3:]).all() and np.isnan(least[3:]).all()


def test_a_remembered_formula_takes_each_calls_values_and_gradients():
    knots = np.array([-1.0, 0, 1])
    for scale in (1, 2):
        gradient = fnp.grad(lambda y: fnp.interp(_X, knots, y).sum())(knots * scale)
        assert_allclose(gradient, [np.interp(_X, knots, unit).sum() for unit in np.eye(3)], 1e-13)
        assert_allclose(fnp.interp(_X, knots, knots * scale), _X * scale, 1e-15, 1e-15)
    assert len(remembering.programs) == 1


def test_windows_of_several_lengths_in_turn():
    for call in ("kaiser(9, 4.0)", "kaiser(9, v[1])", "blackman(9)", "blackman(8)", "hanning(7.5)"):
        assert_allclose(_evaluated(call, fnp), _evaluated(call, np), rtol=1e-13, atol=1e-15)


def test_a_formula_whose_ops_have_several_results_keeps_its_derivatives():
    z, powers = np.array([0.5 + 1j, -2j]), np.arange(4)
    for _ in range(2):
        _, tangent = fnp.jvp(lambda z: fnp.vander(z, 4, True), (z,), (np.ones(2, complex),))
        assert_allclose(tangent, powers * z[:, None] ** (powers - 1), 1e-14, 1e-14)


def test_a_formula_that_stops_a_gradient_does_so_each_time():
    formula = remembering.remembering(lambda x: x * fnp.stop_gradient(x))
    for _ in range(2):
        assert_array_equal(fnp.grad(lambda x: formula(x).sum())(_X), _X)


@pytest.mark.parametrize("name", ["nanargmax", "nanargmin"])
def test_a_slice_of_nan_raises_at_the_call(name):
    with pytest.raises(ValueError, match=f"{name}: a slice holds nothing but NaN"):
        getattr(fnp, name)(fnp.asarray([[1, np.nan], [np.nan, np.nan]]), 1)


@pytest.mark.parametrize(
    "key", ["rows", "rows, columns", "slice(None, None, -1), columns", "..., columns[:3]"]
)
def test_indices_that_cover_much_of_an_array_write_their_last_values(key):
    def written(xp, x, values):
        index = eval(key, {"rows": xp.arange(9) % 2 * 2, "columns": xp.arange(9) ** 2 % 4})
        (x := x.copy())[index] = values[: x[index].size].reshape(x[index].shape)
        return x

    values, weights = np.arange(1.0, 200), np.cos(_X)
    assert_array_equal(written(fnp, fnp.asarray(_X), fnp.asarray(values)), written(np, _X, values))
    for_x, for_values = fnp.grad(lambda *given: (written(fnp, *given) * weights).sum(), (0, 1))(_X, values)
    sources = written(np, 0 * _X, values).astype(int)
    assert_array_equal(for_x, weights * (sources == 0))
    assert_array_equal(for_values, np.bincount(sources.ravel(), weights.ravel(), 200)[1:])


@pytest.mark.parametrize("dtype", ["i1", "u4", "i8", "u8"])
def test_gcd_and_lcm_at_the_ends_of_the_range(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = np.array([low, low + 2, 0, 1, 6, 35, high // 3, high // 2 + 1, high - 1, high], dtype)
    for name in ("gcd", "lcm"):
        assert_array_equal(getattr(fnp, name)(fnp.asarray(x)[:, None], x), getattr(np, name)(x[:, None], x))


@pytest.mark.parametrize("setting", ["eager", "check_nan"])
def test_a_setting_that_runs_each_op_spoils_no_later_call(setting):
    with fnp.config(**{setting: True}):
        assert_array_equal(fnp.tri(5), np.tri(5))
    assert_array_equal(fnp.tri(5), np.tri(5))


def test_check_nan_looks_inside_a_formula():
    with fnp.config(check_nan=True), pytest.raises(FloatingPointError, match="subtract"):
        fnp.gradient(fnp.asarray([np.nan, 1, 2, np.inf, np.inf, np.inf]))


def test_the_diagonal_of_a_triangle_may_be_unsigned():
    assert_array_equal(fnp.stack(fnp.triu_indices(4, np.uint32(0))), np.triu_indices(4))
