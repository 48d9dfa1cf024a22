"""Scans over packed sequences and over streams: resets, the final state, and complex recurrences."""

import numpy as np
import pytest
from implementations import on_a_gpu
from numpy import inf, nan
from scan_cases import CUMULATIVE, SCANS, by_loops, by_reference, check_scan, operands

import frontend as fnp
from frontend.testing import assert_array_equal, assert_close

ON_GPU = pytest.mark.gpu


def seldom(*cases):
    return [pytest.param(*case, marks=pytest.mark.seldom_interpreted) for case in cases]


def flags(shape, rate=0.3):
    return np.random.default_rng(2).random(shape) < rate


def at_tile_edges(shape, axis):
    """Each lane has resets on, before or after the multiples of one power of two."""
    lanes = np.arange(np.prod(shape) // shape[axis]).reshape(*shape[:axis], 1, *shape[axis + 1 :])
    steps = np.arange(shape[axis]).reshape(-1, *[1] * (len(shape) - 1 - axis))
    return (steps + (lanes + 1) % 3 - 1) % (2 ** (2 + (lanes + 9) % 16)) == 0


DIRECTIONS = [
    ("cumprod", True, True),
    ("logcumsumexp", False, False),
    *seldom(("cumsum", False, True), ("cumprod", False, False), ("cummax", True, False)),
    *seldom(("cummin", False, True), ("logcumsumexp", True, True)),
]
RECURRENCES = [(np.complex64, True), *seldom((np.float32, False), (np.complex128, False))]


@pytest.mark.parametrize(("name", "reverse", "exclusive"), DIRECTIONS)
def test_resets_and_their_gradients(call, name, reverse, exclusive):
    options = {"reverse": reverse, "exclusive": exclusive, "resets": flags((6, 11))}
    check_scan(call, name, operands(name, (6, 11)), 1, **options)


@pytest.mark.parametrize(("name", "reverse", "exclusive"), DIRECTIONS)
def test_nothing_crosses_a_reset(call, name, reverse, exclusive):
    """The middle one of three sequences holds nothing finite, and neither does its gradient."""
    (x,), (g,) = operands(name, (6, 11)), operands("cumsum", (6, 11), seed=1)
    resets = np.tile(np.isin(np.arange(11), [2, 6] if reverse else [3, 7]), (6, 1))
    options = {"axis": 1, "reverse": reverse, "exclusive": exclusive, "resets": resets}
    expected = call(name, x, g=g, **options)
    x[:3, 3:7] = g[2:5, 3:7] = [[inf], [-inf], [nan]]
    for result, wanted in zip(call(name, x, g=g, **options), expected):
        assert_close(np.delete(result, np.s_[3:7], 1), np.delete(wanted, np.s_[3:7], 1), magnitude=1)


@pytest.mark.parametrize(("dtype", "reverse"), RECURRENCES)
def test_a_recurrence_with_resets_from_state_to_state(call, dtype, reverse):
    a, b = operands("linear_recurrence", (3, 9, 4), dtype)
    resets = flags((3, 9, 1))
    resets[:2, [0, -1]] = [[[True]], [[False]]]
    options = {"reverse": reverse, "resets": resets, "return_final": True}
    check_scan(call, "linear_recurrence", [a, b, b[:, 1]], 1, **options)


# A tile of 64 channels has one row of resets. With 68, it may have those of two sequences.
SHARED_RESETS = [
    ("linear_recurrence", (2, 20, 64)), ("linear_recurrence", (2, 20, 68)), ("cumprod", (2, 20, 64)),
    *on_a_gpu(*((name, (3, 200, 4096)) for name in SCANS), ("linear_recurrence", (3, 200, 4100))),
]  # fmt: skip


@pytest.mark.parametrize(("name", "shape"), SHARED_RESETS)
@pytest.mark.parametrize("call", ["kernels"], indirect=True)
def test_channels_that_share_their_resets(call, name, shape):
    arrays, resets = operands(name, shape), flags((*shape[:2], 1), 0.1)
    arrays[0][:, 3:9, 5] = 8  # too much growth for tiles, so this channel is walked again in order
    check_scan(call, name, arrays, 1, by_reference, resets=resets)


@pytest.mark.seldom_interpreted
def test_a_recurrence_from_zero_with_one_row_of_resets(call):
    check_scan(call, "linear_recurrence", operands("linear_recurrence", (9, 9)), 1, resets=flags(9))


@pytest.mark.parametrize(("dtype", "reverse"), RECURRENCES)
@pytest.mark.parametrize("spoilt", ["a", "b", "g"])
def test_nothing_crosses_a_reset_of_a_recurrence(call, dtype, reverse, spoilt):
    """The initial state and the middle one of three sequences are not finite."""
    a, b = operands("linear_recurrence", (3, 9, 4), dtype)
    resets = np.tile(np.isin(np.arange(9), [2, 5, 8] if reverse else [0, 3, 6])[:, None], (3, 1, 1))
    given, initial = {"a": a, "b": b, "g": b[::-1].copy()}, b[:, 1].copy()
    options = {"g": [given["g"], 1], "axis": 1, "reverse": reverse, "resets": resets, "return_final": True}
    h, final, for_a, for_b, _ = call("linear_recurrence", a, b, initial, **options)
    given[spoilt][:, 3:6] = initial[:] = [nan, inf, -inf, 1e30]
    a[np.broadcast_to(resets, a.shape)] = nan
    results = call("linear_recurrence", a, b, initial, **options)
    assert_close(results.pop(1), final, magnitude=8)
    assert_array_equal(results.pop(), np.zeros((3, 4)))
    for result, wanted in zip(results, [h, for_a, for_b], strict=True):
        assert_close(np.delete(result, np.s_[3:6], 1), np.delete(wanted, np.s_[3:6], 1), magnitude=8)


def test_each_product_between_resets_has_its_gradient_wherever_that_fits(call):
    rng = np.random.default_rng(0)
    x = np.float32(1e30 ** rng.choice([-1, -1, 0, 0.5, 1, 1], (6, 11)) * (rng.random((6, 11)) > 0.1))
    g, resets = np.float32(flags((11, 6), 0.4).T), flags((6, 11), 0.2)
    options = {"axis": 1, "reverse": True, "exclusive": True, "resets": resets}
    with np.errstate(over="ignore"):
        expected = np.float32(by_reference("cumprod", np.float64(x), g=g, **options)[1])
    assert_close(call("cumprod", x, g=g, **options)[1], expected, ulps=16)


@pytest.mark.seldom_interpreted
def test_resets_among_integers_and_in_a_flattened_array(call):
    x, resets = np.int8([[3, 1, 4], [1, 5, 2]]), np.array([False, False, True])
    assert_array_equal(call("cumsum", x, resets=resets), np.int64([3, 4, 4, 5, 10, 2]), strict=True)
    assert_array_equal(call("cumprod", x, axis=1, resets=resets), [[3, 3, 4], [1, 5, 2]])
    assert_array_equal(call("cummax", x[0], resets=resets, exclusive=True), [-128, 3, -128])
    assert_array_equal(call("cumsum", x, axis=0, resets=resets), [[3, 1, 4], [4, 6, 2]])
    h, final = call("linear_recurrence", x, x, np.int8(2), axis=1, resets=resets[::-1], return_final=True)
    assert_array_equal(h, [[3, 4, 20], [1, 10, 22]])
    assert_array_equal(final, np.int64([20, 22]), strict=True)


def test_bad_resets(call):
    x = np.ones((2, 3), np.float32)
    with pytest.raises(TypeError, match=r"cumsum: resets must be .*boolean.*, not .*float32"):
        call("cumsum", x, resets=x)
    with pytest.raises(ValueError, match=r"linear_recurrence: resets \(2,\) does not broadcast to \(2, 3\)"):
        call("linear_recurrence", x, x, resets=flags(2))
    with pytest.raises(ValueError, match=r"cummax: resets \(1, 2, 3\) does not broadcast"):
        call("cummax", x, resets=flags((1, 2, 3)))


def test_the_final_state_of_no_steps(call):
    x, initial = np.ones((0, 2), np.float16), np.float32([1.0001, 2])
    results = call("linear_recurrence", x, x, initial, g=[None, 3], return_final=True, resets=flags((0, 1)))
    assert_array_equal(results[1], initial, strict=True)
    assert_array_equal(results[-1], [3, 3])
    assert_array_equal(call("linear_recurrence", x, x, return_final=True)[1], np.float32([0, 0]), strict=True)


def test_a_bfloat16_stream_equals_one_call(call):
    """float32 holds these sums exactly, in any order. bfloat16 does not."""
    b = np.random.default_rng(0).integers(100, 256, (48, 4)).astype(fnp.bfloat16)
    a, state = np.ones_like(b), np.float32([1000.25, 0, -1, 0.125])
    whole, final, _, for_b, for_state = call("linear_recurrence", a, b, state, g=[b, 0.25], return_final=True)
    assert (whole.dtype, final.dtype, for_state.dtype) == (fnp.bfloat16, np.float32, np.float32)
    assert_array_equal(final, state + np.float32(b).sum(0))
    assert_array_equal(for_state, 0.25 + np.float32(b).sum(0))
    pieces, states, passed = [np.s_[:20], np.s_[20:]], [state], 0.25
    for piece in pieces:
        h, state, *_ = call("linear_recurrence", a[piece], b[piece], state, g=[1, 1], return_final=True)
        assert_array_equal(h, whole[piece], strict=True)
        states.append(state)
    assert_array_equal(state, final)
    for piece, state in zip(pieces[::-1], states[-2::-1]):
        options = {"g": [b[piece], passed], "return_final": True}
        *_, gradient, passed = call("linear_recurrence", a[piece], b[piece], state, **options)
        assert_array_equal(gradient, for_b[piece])
    assert_array_equal(passed, for_state)


@pytest.mark.seldom_interpreted
def test_real_operands_beside_complex_ones(call):
    a, b = operands("linear_recurrence", (9, 4), np.complex64)
    for mixed in [(a.real[0], b), (a, b.real), (a.real, b.real, b[0])]:
        h, *gradients = call("linear_recurrence", *mixed, g=b)
        expected = call("linear_recurrence", *map(np.complex64, mixed), g=b)
        assert_array_equal(h, expected[0], strict=True)
        for x, gradient, whole in zip(mixed, gradients, expected[1:], strict=True):
            assert gradient.dtype == x.dtype
            assert_close(gradient, whole if np.iscomplexobj(x) else whole.real, magnitude=30)
    assert_array_equal(
        call("linear_recurrence", 1j, np.float32([1, 0, 0])), np.complex64([1, 1j, -1]), strict=True
    )


@pytest.mark.parametrize(
    ("device", "name"),
    [*(("cpu", name) for name in SCANS), *on_a_gpu(("cuda", "logcumsumexp"))],
    indirect=["device"],
)
def test_two_derivatives_and_vmap_of_arrays_with_resets(device, name):
    dtype = np.complex128 if name == "linear_recurrence" else np.float64
    arrays, resets = operands(name, (2, 7), dtype), fnp.array(flags((3, 7)))

    def scan(resets, *arrays):
        if name == "linear_recurrence":
            options = {"initial": arrays[0][:, 0], "resets": resets, "return_final": True}
            return fnp.concatenate(fnp.nn.linear_recurrence(*arrays, 1, **options), axis=None)
        return fnp.exp(getattr(fnp.nn, name)(*arrays, 1, resets=resets, exclusive=name == "cumsum"))

    def gradient(resets):
        return fnp.grad(lambda *arrays: scan(resets, *arrays).real.sum())(*arrays)

    fnp.check_grads(lambda *arrays: scan(resets[0], *arrays), arrays, order=2)
    assert_close(fnp.vmap(gradient)(resets), [gradient(row) for row in resets], magnitude=1, ulps=64)


@pytest.mark.seldom_interpreted
@pytest.mark.parametrize("name", ["cumsum", "cumprod"])
def test_complex_sums_and_products_of_arrays_with_resets(device, name):
    z, resets = operands("linear_recurrence", (2, 9), np.complex128)[1], flags(9)
    options = {"axis": 1, "resets": resets, "reverse": True, "exclusive": True}
    assert_close(getattr(fnp.nn, name)(z, **options), by_loops(name, z, **options), magnitude=4)


@pytest.mark.seldom_interpreted
def test_no_gradient_of_a_complex_product_crosses_a_reset(device):
    z, resets = fnp.array(np.complex64([1j, 2, 3, 0, inf])), np.arange(5) == 3
    products, pull_back = fnp.vjp(lambda z: fnp.nn.cumprod(z, resets=resets), z)
    assert_array_equal(products, [1j, 2j, 6j, 0, nan])
    assert_array_equal(pull_back(np.complex64([1, 1, 1, 1, nan]))[0][:3], [9, -4j, -2j])


@pytest.mark.seldom_interpreted
def test_complex_recurrences_that_leave_the_range(call):
    """One lane holds against growth. In the other, two coefficients together underflow."""
    a, b = np.full((70, 2), 2j, np.complex64), np.full((70, 2), 1 - 2j, np.complex64)
    a[:, 1], b[:, 1] = 1, 0
    a[[2, 3], 1] = 2.0**-80 * 1j
    h = call("linear_recurrence", a, b, np.complex64([1, 2.0**60]))
    assert_array_equal(h[-1], [1, -(2.0**-100)])


# One shape for each strategy: a tile, a walk and a look-back, along rows and across them, aligned or not.
STRATEGIES = [
    ("kernels", (50, 100), 1, np.complex64), ("kernels", (48, 3000), 1, np.float32),
    ("kernels", (70001,), 0, np.complex64), ("kernels", (2, 300, 4352), 1, np.complex64),
    ("kernels", (9000, 35), 0, np.complex128), ("frontend", (9000, 64), 0, np.complex64),
    ("frontend", (48, 3000), 1, np.float32),
]  # fmt: skip


@ON_GPU
@pytest.mark.parametrize(("call", "shape", "axis", "dtype"), STRATEGIES, indirect=["call"])
def test_every_strategy_with_resets_at_tile_edges(call, shape, axis, dtype):
    a, b = operands("linear_recurrence", shape, dtype)
    options = {"resets": at_tile_edges(shape, axis), "return_final": True}
    check_scan(call, "linear_recurrence", [a, b, b.take(1, axis)], axis, by_reference, **options)


@ON_GPU
@pytest.mark.parametrize(
    ("call", "name"),
    [*(("kernels", name) for name in CUMULATIVE), ("frontend", "logcumsumexp")],
    indirect=["call"],
)
def test_every_kind_with_resets_at_tile_edges(call, name):
    shape, axis = [((48, 40000), 1), ((9000, 64), 0)][CUMULATIVE.index(name) % 2]
    check_scan(call, name, operands(name, shape), axis, by_reference, resets=at_tile_edges(shape, axis))
