"""Values and derivatives where the table's random inputs never fall: zeros, ties and singular matrices."""

import numpy as np
import pytest

import frontend as fnp
from frontend import linalg, special
from frontend.testing import assert_allclose, assert_array_equal


def test_solve_and_its_gradients_on_a_known_system(device):
    A, b = np.array([[2.0, 1], [1, 3]]), np.array([[3.0], [5]])
    value, (for_A, for_b) = fnp.value_and_grad(linalg.solve, (0, 1))(A, b)
    assert_allclose(value, [[0.8], [1.4]])
    assert_allclose(for_A, [[-0.32, -0.56], [-0.16, -0.28]])
    assert_allclose(for_b, [[0.4], [0.2]])


@pytest.mark.parametrize("trans", "NTC")
def test_solve_with_a_transpose(device, trans):
    rng = np.random.default_rng(0)
    A, b = fnp.array(rng.uniform(-0.4, 0.4, (5, 5)) + 0.1j), fnp.array(rng.standard_normal((5, 4)))
    before = A.copy()
    assert_allclose({"N": A, "T": A.T, "C": A.T.conj()}[trans] @ linalg.solve(A, b, trans), b, 0, 1e-12)
    assert_array_equal(A, before)


def test_a_linalg_error_can_be_caught_at_its_line_and_under_jit(device):
    for cholesky in (linalg.cholesky, fnp.jit(linalg.cholesky)):
        with pytest.raises(np.linalg.LinAlgError):
            cholesky(-fnp.eye(2))
        assert_allclose(cholesky(4 * fnp.eye(2)), 2 * np.eye(2))


@pytest.mark.parametrize(
    ("f", "at", "expected"),
    [
        (linalg.det, [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
        (lambda a: linalg.pinv(a)[0, 1], np.eye(2), [[0, -1], [0, 0]]),
        (lambda a: linalg.eigh(a)[1][[0, 2], -1].prod(), np.diag([1, 1, 3]), [[0] * 3, [0] * 3, [0.5, 0, 0]]),
        (
            lambda a: linalg.svd(a, False)[0][:2, 0].prod(),
            [[2, 0], [0, 0], [0, 0]],
            [[0, 0], [0.5, 0], [0, 0]],
        ),
        (linalg.norm, [0, 0], [0, 0]),
        (lambda x: fnp.interp(x, [0, 1, 2], [0, 3, 4]), [-1, 0, 1, 1.5, 3], [0, 3, 1, 1, 0]),
        (lambda p: fnp.polyval(fnp.polymul(p, [1, 2]), 2), [0, 0, 0], [16, 8, 4]),
        (lambda p: fnp.roots(p).real.min(), [1, -2, 0], [0, 0, 0.5]),
        (lambda p: fnp.polyval(fnp.polydiv(p, [1, 0, 1])[1], 2), [1, 2, 1, 3], [-2, -1, 2, 1]),
        (lambda x: fnp.poly(fnp.array([1, 2]) + 1j * x)[1].imag, [0, 0], [-1, -1]),
        (lambda n: special.binom(n, 2), [0, 1, 3], [-0.5, 0.5, 2.5]),
        (fnp.grad(fnp.sinc), 0, -(np.pi**2) / 3),
        (fnp.grad(special.log_ndtr), 38, 0),
        (fnp.grad(special.expit), 0, 0),
        (special.j1, 0, 0.5),
        (lambda y: fnp.grad(lambda y: linalg.lstsq(fnp.eye(3, 2), y)[1])(y)[2], [1, 2, 0], [0, 0, 2]),
    ],
)
def test_gradients_at_special_points(device, f, at, expected):
    assert_allclose(fnp.grad(f)(np.array(at, float)), expected, 1e-12, 1e-13)


@pytest.mark.parametrize(
    ("f", "at"),
    [
        (lambda a: (linalg.eigvals(a) ** 2).real, [[1, 1], [0, 1]]),
        (lambda a: linalg.svd(a)[0][0], [[1, 2], [3, 4], [5, 7]]),
        (lambda a: linalg.qr(a, "complete")[0][0], [[1, 2], [3, 4], [5, 7]]),
    ],
)
def test_a_derivative_that_does_not_exist_is_nan(device, f, at):
    at = np.array(at, float)
    assert fnp.isnan(fnp.grad(f)(at)).any() and fnp.isnan(fnp.jvp(f, [at], [at])[1]).any()


def test_a_missing_derivative_names_its_function(device):
    with pytest.raises(NotImplementedError, match="gammainc has no derivative for its first argument"):
        fnp.grad(special.gammainc)(2.0, 1.0)


@pytest.mark.parametrize("name", ["eigh", "eig", "svd"])
def test_complex_vectors_have_gradients_with_lapacks_phases(on_cpu, name):
    rng = np.random.default_rng(1)
    a = rng.standard_normal((3, 3)) + 1j * rng.standard_normal((3, 3))
    fnp.check_grads(lambda a: tuple(getattr(linalg, name)(a)), [a])


def test_betaln_does_not_cancel(device):
    # B(n, 2) = 1 / (n (n + 1))
    n = np.array([3.0, 101, 1e4, 1e12])
    assert_allclose(special.betaln(n, 2), -np.log(n * (n + 1)), 1e-15)


def test_an_unsigned_offset_of_a_triangle_does_not_wrap(device):
    # NumPy is no reference here: its own `k - 1` overflows.
    assert fnp.triu(fnp.ones((2, 2)), np.uint8(0)).tolist() == [[1, 1], [0, 1]]


def test_isin_tells_large_integers_of_either_sign_apart(device):
    signed, unsigned = [-1, 2**60, 2**60 + 1, 2**60 + 2], [2**60, 2**60 + 1, 2**60 + 3, 2**64 - 1]
    i, u = fnp.array(signed), fnp.array(unsigned, np.uint64)
    assert fnp.isin(i, u).tolist() == [x in unsigned for x in signed]
    assert fnp.isin(u, i, invert=True).tolist() == [x not in signed for x in unsigned]


@pytest.mark.parametrize(
    "call",
    [
        lambda xp: xp.histogram(xp.array([0.1, 0.3, 0.7], "f4"), 3, np.array([0.1, 0.7]))[1],
        lambda xp: xp.histogram(xp.array([0.1, 0.3, 0.7], "f4"), 3, (0, 0.75))[1],
        lambda xp: xp.nanmean(xp.array([1, np.nan, 3]), where=[1, 1, 0]),
        lambda xp: xp.full(2, [[1, 2]]),
        lambda xp: xp.full_like(xp.ones(2), [[[1, 2]]]),
        lambda xp: xp.eye(2, k=2**70),
    ],
)
def test_unusual_arguments_give_what_numpy_gives(device, call):
    found, expected = call(fnp), call(np)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert_allclose(found, expected)


@pytest.mark.parametrize(
    "write",
    [
        lambda xp, a: xp.nan_to_num(a, copy=False, nan=7),
        lambda xp, a: xp.fill_diagonal(a, xp.arange(2)),
        lambda xp, a: xp.put_along_axis(a, xp.array([1]), 5, None),
        lambda xp, a: xp.put(a=a, ind=xp.array([0]), v=5),
    ],
)
def test_a_write_reaches_an_array_of_numpys(device, write):
    ours, theirs = np.full((2, 2), np.nan), np.full((2, 2), np.nan)
    write(fnp, ours)
    write(np, theirs)
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: fnp.var(fnp.ones(3), mean=fnp.ones((2, 1))), ValueError, "var: mean of shape"),
        (lambda: fnp.repeat([1, 2], fnp.array([2.5])), TypeError, "repeat: cannot cast"),
        (lambda: fnp.eye(3, k=1.5), TypeError, "integer"),
        (lambda: fnp.interp([0.5], [0, 1], [3, 4], left=[1, 2]), TypeError, "must be numbers"),
        (lambda: fnp.interp([0.5], [0, 1], [3, 4], right=1j), TypeError, "interp: cannot cast"),
        (lambda: fnp.ravel_multi_index(([2**39], [1]), (2**40, 2**40)), ValueError, "int64 can count"),
        (lambda: fnp.fft.fftfreq(-2), ValueError, "positive"),
        (lambda: fnp.full(2, [1, 2, 3]), ValueError, "full: could not broadcast"),
        (lambda: fnp.fill_diagonal([[1]], 0), TypeError, "fill_diagonal: can only write"),
    ],
)
def test_an_argument_that_makes_no_sense_is_refused(on_cpu, call, error, message):
    with pytest.raises(error, match=message):
        call()
