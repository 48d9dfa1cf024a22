"""A rewrite that moves a scale leaves the value as it was, whatever the scale."""

import numpy as np
import pytest
from sparse_models import Blocks, Growth, Rows

import frontend as fnp
from frontend.testing import assert_allclose

NAN, INF = float("nan"), float("inf")
SCALES = [NAN, INF, -INF, 0.0]


def _gradients(size=1.0):
    """A table, and two sparse gradients that meet in one row with opposite signs."""
    table = np.arange(24, dtype=np.float32).reshape(8, 3)
    table[7] = INF
    weights = np.float32(size) * np.array([[1, -2, 0], [3, 1, -1]], np.float32)
    g = fnp.grad(lambda E: (E[[1, 4]] * weights).sum())(table)
    h = fnp.grad(lambda E: (E[[4, 5]] * weights[::-1] * -0.5).sum())(table)
    return table, g, h


def _compare(statement, table, *, sparse=True, **values):
    """Against NumPy, on the dense forms of the same gradients."""
    ours = {"E": fnp.array(table), "np": fnp, **values}
    exec(statement, ours)
    assert (fnp.explain(ours["E"]).steps[-1].name in ("scatter_add", "sparse_block_outer")) == sparse
    found = np.asarray(ours["E"])
    theirs = {name: np.asarray(x) if isinstance(x, fnp.Array) else x for name, x in values.items()}
    theirs |= {"E": table.copy(), "np": np}
    with np.errstate(all="ignore"):
        exec(statement, theirs)
    np.testing.assert_allclose(found, theirs["E"], 1e-6, strict=True)


@pytest.mark.parametrize("c", SCALES)
@pytest.mark.parametrize(
    "statement",
    [
        "E -= c * g", "E += g / c", "E = c * g", "E -= c * (g + h)", "E -= c * g + c * h",
        "E -= 0.1 * g - c * h", "E -= c * (g + 0.5 * h) / 4", "E -= np.float64(c) * g",
    ],
)  # fmt: skip
def test_a_sparse_update_by_zero_infinity_or_nan(device, statement, c):
    table, g, h = _gradients()
    _compare(statement, table, g=g, h=h, c=c)


@pytest.mark.parametrize(
    ("size", "statement"),
    [
        (1e-30, "E += g * 1e30 * 1e30"), (1e35, "E += g * 1e-30 * 1e-30 * 1e25"), (1e-30, "E += g / 1e-40"),
        (1e10, "E += g * 1e30 / 1e30"), (1e10, "E += g * 1e30 * 0"), (1e-20, "E = g * 1e-30 * 1e30"),
        (1e30, "E = g * 1e-30 * 1e-30"), (1e10, "E += 1e30 * (g + 2 * h)"), (INF, "E += 0 * g"),
    ],
)  # fmt: skip
def test_a_sparse_update_by_factors_that_leave_the_range(device, size, statement):
    with np.errstate(invalid="ignore"):
        table, g, h = _gradients(size)
    _compare(statement, table, g=g, h=h)


def test_a_factor_of_plain_zeros_is_not_lost(on_cpu):
    table, g, _ = _gradients()
    _compare("E -= g + c * np.zeros_like(E)", table, g=g, c=NAN, sparse=False)


@pytest.mark.parametrize("c", [*SCALES, 0.25])
@pytest.mark.parametrize("kind", [Blocks, Rows])
def test_a_scale_that_only_the_device_knows(device, kind, c):
    model = kind()
    g = fnp.grad(model.loss)(model.W, model.x)
    _compare("E -= c * g / 2", model.W, g=g, c=fnp.compute(fnp.array([c], np.float32).sum()))


@pytest.mark.parametrize("dtype", [np.float16, fnp.bfloat16, np.float64])
def test_a_nan_on_the_device_reaches_weights_of_any_dtype(kernels, dtype):
    model = Rows(dtype)
    E = fnp.array(model.W)
    E -= fnp.compute(fnp.array([NAN], dtype).sum()) * fnp.grad(model.loss)(E, model.x)
    assert fnp.explain(E).steps[-1].name == "scatter_add"
    assert fnp.isnan(E).all()


def test_a_rate_that_turns_nan_under_jit(device):
    model = Rows()

    @fnp.jit
    def step(E, rate):
        E -= rate * fnp.grad(model.loss)(E, model.x)

    E = fnp.array(model.W)
    for rate in (0.01, 0.02, 0.03, 0.04, 0.05):
        step(E, rate)
    assert fnp.isfinite(E).all()
    step(E, NAN)
    assert fnp.isnan(E).all()


@pytest.mark.parametrize(
    "statement", ["E -= 0.0 * g", "E -= 1e-30 * g", "E -= 1e30 * g", "E -= g / 1e9 * 1e-3"]
)
def test_a_finite_scale_touches_only_the_rows(on_cpu, monkeypatch, statement):
    monkeypatch.delattr("frontend._families.sparse_sums._dense_sum")
    model = Rows()
    scope = {"E": fnp.array(model.W), "g": fnp.grad(model.loss)(model.W, model.x)}
    growth = Growth()
    exec(statement, scope)
    fnp.compute(scope["E"])
    assert growth.is_less_than_half_of(model.W)


@pytest.mark.parametrize("c", [*SCALES, 1e30])
def test_an_update_of_rank_one(device, c):
    start, x, y = np.ones((3, 3), np.float32), np.float32([0, 1e10, INF]), np.float32([0, -1e-20, 1])
    A = fnp.compute(fnp.array(start))
    A -= c * fnp.outer(fnp.array(x), fnp.array(y))
    assert fnp.explain(A).steps[-1].name == "ger_"
    with np.errstate(all="ignore"):
        assert_allclose(A, start - c * np.outer(x, y), 1e-6)


@pytest.mark.parametrize("c", [*SCALES, 1e30, 1e-30])
@pytest.mark.parametrize("values", [[1e10, -1e10], [0, 1], [3e38, 3e38], [INF, 1]])
def test_a_factor_of_a_sum(on_cpu, as_if_large, values, c):
    x = np.float32(values)
    total = (c * fnp.array(x)).sum()
    assert fnp.explain(total).steps[-1].name == "scaled_sum"
    with np.errstate(all="ignore"):
        assert_allclose(total, (c * x).sum(), 1e-6)
