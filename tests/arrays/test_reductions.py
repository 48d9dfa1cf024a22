import numpy as np
import pytest

import frontend as fnp
from frontend.testing import assert_allclose, assert_array_equal, assert_close

# Between them: rows short and long, columns, splits, several axes, and strides that do not collapse.
GEOMETRIES = [
    ((70000,), None, ...), ((300, 5), 1, ...), ((9, 300), 1, ...), ((3000, 3), 0, ...), ((40, 72), 0, ...),
    ((6, 7, 8, 9), (0, 2), np.s_[::-1, 1:, :, ::2]),
]  # fmt: skip


def check(name, values, axis, key=...):
    actual = getattr(fnp.array(values)[key], name)(axis)
    exact = values[key].astype(np.float64) if values.dtype.kind in "fV" else values[key]
    assert actual.dtype == (
        values.dtype if values.dtype == fnp.bfloat16 and "arg" not in name else getattr(values, name)().dtype
    )
    assert_close(actual, getattr(exact, name)(axis), magnitude=np.abs(exact).sum(axis) * (name == "sum"))


@pytest.mark.parametrize("name", ["sum", "max", "argmin"])
@pytest.mark.parametrize(("shape", "axis", "key"), GEOMETRIES)
def test_geometries(device, name, shape, axis, key):
    values = np.random.default_rng(0).standard_normal(shape).round(1).astype(np.float32)  # with ties
    check(name, values, None if name == "argmin" and isinstance(axis, tuple) else axis, key)


@pytest.mark.parametrize("name", ["sum", "prod", "min", "argmax", "all"])
@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint64, np.float16, np.float64])
def test_dtypes(device, name, dtype):
    check(name, np.random.default_rng(0).integers(-2, 4, (4, 5)).astype(dtype), 1)


def test_masked_lanes_hold_the_identity(device):
    x = fnp.array([-4.0, -2, -9])
    assert (x.max(), x.prod()) == (-2, -72)
    assert_allclose([fnp.nn.logsumexp(x), fnp.exp(x).sum()], [-1.8722691284, 0.1537743319], atol=1e-10)


def test_nan_wins(device):
    x = fnp.array([2, np.nan, 5])
    assert_array_equal([x.max(), x.min(), x.argmax(), x.argmin()], [np.nan, np.nan, 1, 1])
    assert_array_equal(fnp.maximum(x, 3), [3, np.nan, 5])
    long = np.zeros(70000, np.float32)
    long[[60000, 65000]] = np.nan
    assert fnp.array(long).argmin() == 60000


def test_all_at_the_identity(device):
    assert fnp.array([-np.inf] * 3).argmax() == 0


@pytest.mark.parametrize("dtype", [np.float16, fnp.bfloat16])
def test_16_bit_sums_accumulate_in_float32(device, dtype):
    assert_array_equal(fnp.array(np.ones((4096, 2), dtype)).sum(0), [4096, 4096])
    assert fnp.array(np.full(5000, 64, dtype)).mean() == 64


def test_long_float32_sums_do_not_drift(device):
    total = fnp.array(np.full((200000, 2), 0.1, np.float32)).sum(0)
    assert_allclose(total, 200000 * float(np.float32(0.1)), rtol=1e-6)


def test_small_integers_are_summed_wide(device):
    assert fnp.array([100] * 3, np.int8).sum() == 300
    assert fnp.array([70000] * 2, np.int32).prod() == 4900000000
    assert fnp.array([2**53, 1]).sum() == 9007199254740993


def test_softmax_family(device):
    values = np.array([[1000.0, 1001, -np.inf], [-1000, -1000, -1002]])
    shifted = values - values.max(1, keepdims=True)
    log_sum = np.log(np.exp(shifted).sum(1, keepdims=True))
    x = fnp.array(values)
    assert_close(fnp.nn.softmax(x), np.exp(shifted - log_sum))
    assert_close(fnp.nn.log_softmax(x), shifted - log_sum)
    assert_close(fnp.nn.logsumexp(x, 1), log_sum[:, 0] + values.max(1))
    assert fnp.nn.logsumexp(fnp.array([-np.inf] * 3)) == fnp.nn.logsumexp(fnp.zeros(0)) == -np.inf


def test_more_rows_than_a_grid_axis_holds(device):
    assert_array_equal(fnp.array(np.ones((70000, 2, 2))) @ fnp.ones(2), np.full((70000, 2), 2.0))


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["sum", "max", "argmax"])
@pytest.mark.parametrize("dtype", [np.float32, fnp.bfloat16])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((2**24 + 1,), 0),
        ((2**21, 8), 0),
        ((2**21, 8), 1),
        ((4096, 4096), 0),
        ((4099, 4099), 1),
        ((64, 1000, 65), 1),
    ],
)
def test_real_sizes(kernels, name, dtype, shape, axis):
    check(name, np.random.default_rng(0).standard_normal(shape, np.float32).astype(dtype), axis)


@pytest.mark.gpu
@pytest.mark.unguarded
@pytest.mark.usefixtures("one_huge_test_at_a_time")
def test_past_two_billion_elements(kernels):
    x = fnp.zeros((2**15 + 1, 2**16), np.int8)
    x[-1, -3:] = [1, 2, 3]
    assert x.argmax() == 2147549183
    assert x[:: 2**15, -1].tolist() == [0, 3]
    x += 1
    assert x[fnp.array([-1]), -2:].tolist() == [[3, 4]]
    assert fnp.broadcast_to(np.int8(1), (2**31 + 5,)).sum() == 2147483653
