"""Stacks of matrices of up to 4 by 4, as generated code."""

import itertools

import numpy as np
import pytest

import frontend as fnp
from frontend._compiler import elimination
from frontend.testing import assert_allclose, assert_array_equal

_SIZES = [
    (2, "f8"), (3, "f4"), (4, "f8"),
    *(pytest.param(*case, marks=pytest.mark.gpu) for case in [(1, "f4"), (2, "f4"), (3, "f8"), (4, "f4")]),
]  # fmt: skip


@pytest.fixture(autouse=True)
def _few_are_many(monkeypatch, fresh_plans, kernels):
    monkeypatch.setattr(elimination, "FEWEST_MATRICES", 2)


def _matrices(size, dtype="f8", count=300):
    """Well conditioned, but with their rows in any order and many zeros, so that they need pivoting."""
    rng = np.random.default_rng(size)
    a = rng.uniform(-1, 1, (count, size, size)) * rng.choice([0, 1e-9, 1], (count, size, size)) + 5 * np.eye(
        size
    )
    return np.take_along_axis(a, rng.random((count, size, 1)).argsort(1), 1).astype(dtype)


def _launches_of(call, *operands):
    operands = fnp.compute([fnp.asarray(x) for x in operands])
    fnp.stats(reset=True)
    return np.asarray(call(*operands)), fnp.stats()["launches"]


@pytest.mark.parametrize(("size", "dtype"), _SIZES)
def test_each_is_one_kernel_with_what_makes_its_operands(size, dtype):
    a = _matrices(size, dtype)
    for call in [
        lambda xp: lambda a: (a + a) @ a.mT - 1,
        lambda xp: lambda a: xp.linalg.solve(a * 2, a[::-1, :, :2]),
        lambda xp: lambda a: xp.linalg.inv(a * 2),
        lambda xp: lambda a: 1 / xp.linalg.det(a.mT * 2),
    ]:
        ours, launches = _launches_of(call(fnp), a)
        wanted = call(np)(a.astype("f8"))
        assert (launches, ours.dtype) == (1, dtype)
        assert_allclose(ours, wanted, 0, 8 * np.finfo(dtype).eps * abs(wanted).max())


def test_inverses_vectors_and_one_matrix_for_many_rows():
    a = _matrices(3).reshape(20, 15, 3, 3)
    for call in ["linalg.inv(a)", "linalg.solve(a, a[0, 0, 0])", "matmul(a[..., 0], a[0, 0])"]:
        ours, theirs = (eval(f"xp.{call}", {"xp": xp, "a": xp.asarray(a)}) for xp in (fnp, np))
        assert_allclose(ours, theirs, 1e-14, 1e-14)


@pytest.mark.parametrize(
    "singular", [np.zeros((3, 3)), [[1, 2, 3], [0.7, 9, 1], [0.7, 9, 1]], np.tri(3, 3, -1)]
)
def test_a_singular_matrix_raises_at_the_call_and_has_determinant_zero(singular):
    a = _matrices(3)
    a[123] = singular
    with pytest.raises(np.linalg.LinAlgError, match="Singular matrix"):
        fnp.linalg.inv(fnp.asarray(a))
    determinants = np.asarray(fnp.linalg.det(fnp.asarray(a)))
    assert determinants[123] == 0 and not np.signbit(determinants[123])
    assert_allclose(fnp.linalg.inv(fnp.asarray(a[:123])), np.linalg.inv(a[:123]), 1e-14, 1e-14)


@pytest.mark.parametrize("fewest", [2, 10**9], ids=["generated", "library"])
@pytest.mark.parametrize(("dtype", "large"), [("f4", 1e25), ("f8", 1e200)])
def test_a_determinant_is_right_whenever_it_fits(monkeypatch, fewest, dtype, large):
    monkeypatch.setattr(elimination, "FEWEST_MATRICES", fewest)
    pivots = np.array([*itertools.product([large, -3, 1 / large, 0], repeat=4)], dtype)
    a = (pivots[..., None] * np.eye(4, dtype=dtype))[:, [2, 0, 3, 1]]
    with np.errstate(over="ignore"):
        wanted = np.linalg.det(a)  # through logarithms of up to 460
    assert_allclose(fnp.linalg.det(fnp.asarray(a)), wanted, 5e-7 if dtype == "f4" else 5e-13, 0)


def test_a_determinant_too_small_to_hold_has_its_gradient():
    assert_allclose(fnp.grad(fnp.linalg.det)(fnp.eye(2) * 1e-200), np.eye(2) * 1e-200, 1e-14, 0)


def test_a_product_of_zeros_is_not_negative():
    assert not fnp.signbit(fnp.asarray(-np.ones((8, 2, 2))) @ fnp.asarray(np.zeros((2, 2)))).any()


def test_a_nan_spoils_only_its_own_matrix():
    a = np.repeat(_matrices(3)[:1], 10, 0)
    a.reshape(10, 9)[range(9), range(9)] = np.nan
    assert_array_equal(fnp.isnan(fnp.linalg.det(fnp.asarray(a))), np.arange(10) < 9)
    assert_array_equal(fnp.isnan(fnp.linalg.inv(fnp.asarray(a))).any((1, 2)), np.arange(10) < 9)


def test_gradients_are_those_of_the_library():
    def loss(a):
        return (fnp.linalg.solve(a, a.mT @ a)[:, 0].sum(1) * fnp.linalg.det(a)).sum()

    a = _matrices(2, count=9)
    ours = fnp.grad(loss)(a)
    with fnp.config(device="cpu"):
        assert_allclose(ours, fnp.grad(loss)(a), 1e-12, 1e-11)


def test_stacks_of_other_heights_share_a_plan():
    for count in range(100, 90, -1):
        fnp.stats(reset=True)
        a = _matrices(2, count=count)
        assert_allclose(
            fnp.linalg.solve(fnp.asarray(a), fnp.asarray(a[..., :1])),
            np.linalg.solve(a, a[..., :1]),
            0,
            1e-14,
        )
    assert fnp.stats()["plans"] == 0
