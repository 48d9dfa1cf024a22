"""The built-in scans, through tritonops' kernels and reference and through frontend on each device."""

import itertools

import numpy as np
import pytest
from numpy import inf, nan
from scan_cases import (
    CUMULATIVE,
    SCANS,
    by_reference,
    check_scan,
    operands,
)

import frontend as fnp
import tritonops
from frontend.testing import assert_array_equal, assert_close

DIRECTIONS = [{"reverse": r, "exclusive": e} for r, e in itertools.product([False, True], repeat=2)]
ON_GPU = pytest.mark.gpu


with_kernels = pytest.mark.parametrize("call", ["kernels", "frontend"], indirect=True)


def floats(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize("name", CUMULATIVE)
@pytest.mark.parametrize(
    "direction", [DIRECTIONS[0], *(pytest.param(d, marks=ON_GPU) for d in DIRECTIONS[1:3]), DIRECTIONS[3]]
)
def test_values_and_gradients(call, name, direction):
    check_scan(call, name, operands(name, (7,)), 0, **direction)


@pytest.mark.parametrize("reverse", [False, True])
def test_recurrence_with_broadcast_coefficients_and_an_initial_state(call, reverse):
    a, b = operands("linear_recurrence", (3, 6, 5))
    check_scan(call, "linear_recurrence", [a[0, 0], b, b[:, 0, :1]], -2, reverse=reverse)


INTERPRETED_DTYPES = [
    ("cumprod", fnp.float16),
    ("cumprod", fnp.float64),
    ("logcumsumexp", fnp.bfloat16),
    ("linear_recurrence", fnp.bfloat16),
]


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        pytest.param(*pair, marks=() if pair in INTERPRETED_DTYPES else ON_GPU)
        for pair in itertools.product(SCANS, (fnp.float16, fnp.bfloat16, fnp.float64))
    ],
)
def test_float_dtypes(call, name, dtype):
    check_scan(call, name, operands(name, (3, 300), dtype), 1)


# One shape for each strategy and each of its variants, aligned and not.
SHAPES = [
    ((5000, 3), 1), ((700, 32), 1), ((50, 100), 1), ((9, 255), 1), ((7, 500), 1), ((5, 3000), 1),
    ((2, 5001), 1), ((2200, 600), 1), ((70000,), 0), ((70001,), 0), ((300002,), 0), ((3, 40000), 1),
    ((3, 50001), 1), ((3, 3000), 0), ((13, 1001), 0), ((100, 260), 0), ((2, 90, 33), 1), ((700, 100), 0),
    ((300, 8500), 0), ((9000, 64), 0), ((9000, 35), 0), ((40000, 2), 0), ((3, 30000, 3), 1), ((20000, 8), 0),
    ((140, 34001), 0),
]  # fmt: skip


@ON_GPU
@with_kernels
@pytest.mark.parametrize("name", ["cumsum", "linear_recurrence"])
@pytest.mark.parametrize(("shape", "axis"), SHAPES)
def test_every_strategy(call, name, shape, axis):
    """The gradient runs the other way, so each shape is scanned in both."""
    check_scan(call, name, operands(name, shape), axis, by_reference)


@ON_GPU
@with_kernels
@pytest.mark.parametrize("name", CUMULATIVE[1:])
@pytest.mark.parametrize(
    ("shape", "axis", "dtype"),
    [((70001,), 0, np.float32), ((9000, 64), 0, np.float32), ((3, 40000), 1, np.float64)],
)
def test_every_kind_across_tiles(call, name, shape, axis, dtype):
    direction = DIRECTIONS[CUMULATIVE.index(name) % 4]
    check_scan(call, name, operands(name, shape, dtype), axis, by_reference, **direction)


@with_kernels
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((70, 12), 1), ((2, 1100), 1), ((33001,), 0), ((150, 40), 0), ((2200, 17), 0), ((3, 9), 0)],
)
def test_strategies_at_small_sizes(call, shape, axis):
    arrays = operands("linear_recurrence", shape)
    check_scan(call, "linear_recurrence", arrays, axis, by_reference, gradients=False, reverse=axis == 0)


def test_product_gradient_at_zeros(call):
    for x, expected in [
        ([2, 0, 3, 4], [1, 32, 0, 0]),
        ([3, 0, 2, 5], [1, 39, 0, 0]),
        ([3, 0, 2, 0, 5], [1, 9, 0, 0, 0]),
        ([0, 4, 2], [13, 0, 0]),
        ([2, inf, 3], [inf, 8, inf]),
    ]:
        y, gradient = call("cumprod", floats(*x), g=1)
        assert_array_equal(y, np.cumprod(x))
        assert_array_equal(gradient, expected)
    assert_close(call("cumprod", floats(1e-30, 1e-30, 1e30), g=floats(0, 0, 1))[1], [1, 1, 1e-60])
    assert_array_equal(call("cumprod", floats(2, 3, nan), g=floats(1, 1, 0))[1], [4, 2, 0])


@pytest.mark.parametrize(("dtype", "huge"), [(np.float32, 1e30), (np.float64, 1e300)])
def test_an_overflow_past_a_zero_spoils_no_other_gradient(call, dtype, huge):
    assert_array_equal(call("cumprod", dtype([1, 0, *[huge] * 5]), g=1)[1], [1, inf, 0, 0, 0, 0, 0])
    assert_array_equal(call("cumprod", dtype([0, 0, *[huge] * 5]), g=1)[1], [1, 0, 0, 0, 0, 0, 0])


@pytest.mark.parametrize("mask", [-1e9, -1e6, 1e5])
def test_logcumsumexp_shares_a_gradient_among_large_elements(call, mask):
    x = floats(mask, mask, mask, 0)
    assert_close(call("logcumsumexp", x, g=floats(0, 0, 3, 0))[1], [1, 1, 1, 0])
    assert_close(
        call("logcumsumexp", x[::-1], g=floats(3, 0, 0, 0), reverse=True, exclusive=True)[1], [0, 1, 1, 1]
    )


def test_a_product_is_right_wherever_the_prefix_fits(call):
    assert_array_equal(call("cumprod", floats(0, *[1e30] * 6)), np.zeros(7))
    x = floats(1e-40, 1e-30, 1e-30, 1e35, 1e35, -1e30, 1e38)
    assert_close(call("cumprod", x), np.cumprod(x.astype(np.float64)))
    assert_array_equal(
        call("cumprod", floats(3e38, 2, 2, -0.0, 1, inf, 1)), floats(3e38, inf, inf, 0, 0, nan, nan)
    )


def test_a_masked_prefix_of_logcumsumexp(call):
    y, gradient = call("logcumsumexp", floats(-inf, -inf, 0, np.log(3), -inf), g=floats(0, 0, 1, 1, 0))
    assert_close(y, [-inf, -inf, 0, 1.3862943611, 1.3862943611])
    assert_close(gradient, [0, 0, 1.25, 0.75, 0])
    assert_array_equal(call("logcumsumexp", floats(-inf, -inf, 0), g=1)[1], [0, 0, 1])
    y, gradient = call("logcumsumexp", floats(0, -20, inf, 1, nan), g=floats(1, 0, 1, 1, 0))
    assert_close(y, [0, 2.0611536203e-9, inf, inf, nan], ulps=20)
    assert_array_equal(gradient, [1, 0, 2, 0, 0])
    assert_close(call("logcumsumexp", floats(1000, 1000, -1000)), 1000 + np.log([1, 2, 2]))
    assert np.isnan(call("logcumsumexp", floats(nan, 1, 2))).all()


def test_extrema_credit_the_first_and_keep_nan(call):
    g = floats(1, 2, 4, 8, 16, 32, 64)
    y, gradient = call("cummax", floats(-inf, 3, 3, 1, nan, 7, nan), g=g)
    assert_array_equal(y, [-inf, 3, 3, 3, nan, nan, nan])
    assert_array_equal(gradient, [1, 14, 0, 0, 112, 0, 0])
    assert_array_equal(call("cummin", floats(3, 2, 2), g=floats(1, inf, 1))[1], [1, inf, 0])


def test_padding_does_not_reach_a_reversed_scan(call):
    assert_array_equal(call("cumprod", floats(-4, -2, -9), reverse=True), [-72, 18, -9])
    assert_array_equal(call("cummax", floats(-4, -2, -9), reverse=True), [-2, -2, -9])


def test_operand_order_of_a_recurrence(call):
    a, b = floats(2, -1, 0, 0.5, 3), floats(1, 2, 3, 4, 5)
    h, for_a, for_b = call("linear_recurrence", a, b, g=1)
    assert_array_equal(h, [1, 1, 3, 5.5, 21.5])
    assert_array_equal(for_a, [0, 1, 3, 12, 5.5])
    assert_array_equal(for_b, [0, 1, 3, 4, 1])
    assert_array_equal(call("linear_recurrence", a, b, reverse=True), [-1, -1, 3, 6.5, 5])


def test_zeros_and_nans_in_a_recurrence(call):
    assert_array_equal(call("linear_recurrence", floats(*[1e30] * 7), floats(*[0] * 6, 1)), [0] * 6 + [1])
    assert_array_equal(call("linear_recurrence", floats(1, nan, 1), floats(0, 1, 1)), [0, nan, nan])
    padded = call("linear_recurrence", floats(2, 3, nan), floats(1, 1, nan), g=floats(1, 1, 0))
    assert_array_equal(padded[1:], [[0, 1, 0], [4, 1, 0]])


def test_accumulators_are_wide(call):
    assert call("cumsum", np.ones(5000, np.float16))[-1] == 5000
    tenths = np.full(10**6, 0.1, np.float32)
    # Equal terms all round the same way: half a unit for each of the 64 totals that a tile adds in turn.
    assert_close(call("cumsum", tenths), np.cumsum(tenths, dtype=np.float64), ulps=32)


@pytest.mark.parametrize(
    ("name", "x", "expected"),
    [
        ("cumsum", np.int8([100] * 3), np.int64([100, 200, 300])),
        ("cumsum", np.uint8([200, 200]), np.uint64([200, 400])),
        ("cumsum", np.array([True, True, False]), np.int64([1, 2, 2])),
        ("cumsum", np.int64([2**53, 1]), np.int64([2**53, 2**53 + 1])),
        ("cumsum", np.array(5, np.int8), np.int64([5])),
        ("cumprod", np.int32([70000] * 2), np.int64([70000, 4900000000])),
        ("cummax", np.uint64([1, 2**63 + 1, 5]), np.uint64([1, 2**63 + 1, 2**63 + 1])),
        ("cummin", np.array([True, False, True]), np.array([True, False, False])),
    ],
)
def test_integers(call, name, x, expected):
    assert_array_equal(call(name, x), expected, strict=True)


def test_integer_identities_and_recurrences(call):
    assert_array_equal(
        call("cummax", np.int8([3, -5, 4]), exclusive=True), np.int8([-128, 3, 3]), strict=True
    )
    assert_array_equal(
        call("cummin", np.uint64([3, 1]), exclusive=True), np.uint64([2**64 - 1, 3]), strict=True
    )
    digits = call("linear_recurrence", np.int8([100] * 3), np.int8([1, 2, 3]), np.int8(7))
    assert_array_equal(digits, np.int64([701, 70102, 7010203]), strict=True)
    assert_close(call("logcumsumexp", np.int8([0, 0])), np.log([1.0, 2.0]))


@pytest.mark.parametrize("name", CUMULATIVE)
def test_empty_and_single_steps(call, name):
    for shape, axis, expected in [((3, 0), 1, (3, 0)), ((0, 4), 1, (0, 4)), ((3, 0), None, (0,))]:
        y, gradient = call(name, np.ones(shape, np.float32), axis=axis, g=1)
        assert (y.shape, gradient.shape) == (expected, shape)
    for direction in (DIRECTIONS[0], DIRECTIONS[3]):
        check_scan(call, name, operands(name, (1,)), 0, **direction)


def test_an_empty_recurrence(call):
    results = call("linear_recurrence", np.ones((0, 2)), np.ones((0, 2)), np.ones(2), g=1)
    assert [x.shape for x in results] == [(0, 2)] * 3 + [(2,)]
    assert not results[3].any()


def test_no_axis_flattens_in_logical_order(call):
    x = np.arange(6, dtype=np.float32).reshape(2, 3).T
    assert_array_equal(call("cumsum", x), np.cumsum(x))


def test_bad_arguments(call):
    x = np.ones((2, 3), np.float32)
    with pytest.raises(ValueError, match="cumprod: axis 2 is out of bounds"):
        call("cumprod", x, axis=2)
    with pytest.raises(TypeError, match="integer"):
        call("cumsum", x, axis=0.5)
    with pytest.raises(ValueError, match="linear_recurrence: axis -3"):
        call("linear_recurrence", x, x, axis=-3)
    with pytest.raises(ValueError, match=r"a \(3, 2\) and b \(2, 3\) do not broadcast"):
        call("linear_recurrence", x.T, x)
    with pytest.raises(ValueError, match=r"initial \(2,\) does not fit one step, \(3,\)"):
        call("linear_recurrence", x, x, x[:, 0])


def signs(shape):
    return np.random.default_rng(0).choice(floats(-1, 1), shape)


@with_kernels
def test_every_length_with_few_kernels(call, on):
    x, before = signs(1024), tritonops.runtime.launcher.counts.compiles
    for length in range(1025) if on.type == "cuda" else range(9):
        assert_array_equal(call("cumsum", x[:length]), np.cumsum(x[:length]))
        if on.type == "cuda":
            assert_array_equal(call("cumprod", x[:length], reverse=True), np.cumprod(x[:length][::-1])[::-1])
    assert (
        tritonops.runtime.launcher.counts.compiles - before <= 2 * 19
    )  # 9 tiles, aligned or not, and one step


@ON_GPU
@with_kernels
@pytest.mark.parametrize("block", [2048, 8192])
def test_lengths_around_a_block_and_its_square(call, block):
    for length in (block + 2, block * (block + 1) + 2):
        x = signs(length)
        assert_array_equal(call("cumsum", x), np.cumsum(x))
        assert_array_equal(call("cumprod", x, reverse=True), np.cumprod(x[::-1])[::-1])


@ON_GPU
@with_kernels
def test_axes_past_the_grid_limit(call):
    assert_array_equal(
        call("cumsum", np.ones((70000, 3), np.float32), axis=1), np.tile([1, 2, 3], (70000, 1))
    )
    for shape in [(65536, 2, 2), (2, 65536, 2), (2, 2, 65536)]:
        for axis in range(3):
            assert_array_equal(call("cumsum", signs(shape), axis=axis), np.cumsum(signs(shape), axis))
