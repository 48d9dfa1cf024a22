"""One expression, evaluated under both libraries."""

import collections
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import frontend as fnp
from frontend._numpy.interop import dispatch
from frontend.testing import assert_array_equal, assert_close

RNG = np.random.default_rng(0)
DATA = {
    "x": RNG.standard_normal((3, 4, 5)),
    "m": RNG.standard_normal((5, 4)),
    "v": RNG.standard_normal(5),
    "i": RNG.integers(-9, 9, (4, 4), np.int8),
}

# These launch kernels that nothing else does, so they run on every device.
COMPUTING = [
    "x @ m", "x @ v", "v @ v", "m.T @ v", "v @ m", "m[::-1].T @ m", "x[:, None, :2] @ x.mT", "v[:4] @ x",
    "xp.dot(x, x.mT)", "xp.outer(m, v)", "i @ i", "(i > 0) @ (i < 0)", "xp.ones((3, 0)) @ xp.ones(0)",
    "x[::-1, 1, None, ::-2]", "x[[2, 0], :, [[1], [-1]]]", "x[:, xp.array([1, -1]), 2]", "x[x[..., 0] > 0]",
    "xp.nonzero(i > 0)[1]", "xp.concatenate([m, i], 0)", "xp.stack([v, -v], 1)", "xp.arange(0.1, 2, 0.3)",
    "xp.eye(3, 4, 1)", "xp.linspace(-1, 2, 7)", "xp.round(x, 2)", "xp.clip(i, -3, 2.5)", "m.T.reshape(-1)",
    "xp.array([v[0], 2, v[1]])", "xp.isclose(v, v + 1e-9)", "xp.full((2, 3), True)",
]  # fmt: skip
COMPOSED = [
    "v == None", "v.astype(dtype=int)", "v[0].T", "v[0].squeeze()", "v[0].reshape(1, 1, order='F')",
    "xp.array([1e8, 1, -1e8], xp.float32).mean(out=xp.zeros(()))",
    "xp.zeros((2, 0, 3), xp.int16)", "xp.ones(3, order='F')", "xp.ones((2, 3), order='F')",
    "xp.zeros_like(m.T)", "xp.full((2, 5), v)", "xp.full_like(i, 2.7)",
    "xp.ones_like(x, shape=4, dtype=bool)", "xp.arange(5)", "xp.arange(9, 2, -2, xp.uint8)",
    "xp.arange(3, 3)", "xp.arange(1, 9, 0.7, xp.float32)", "xp.linspace(0, 1, 1)",
    "xp.linspace(v, 3, 4, endpoint=False)", "xp.linspace(0, 9, 4, dtype=int)", "xp.identity(2, int)",
    "xp.array([[1, 2.5]], ndmin=3)", "xp.array(m.T)", "xp.array(m.T, order='C')", "xp.asarray(m, order='F')",
    "xp.ascontiguousarray(m.T)", "m.T.copy()", "xp.copy(x.transpose(1, 2, 0))", "m.T.astype(xp.float32)",
    "m.T * 2", "m.T + m.T.copy()", "xp.where(m.T > 0, m.T, 0)", "xp.where(True, 1, 2.0)", "xp.where(i[0])[0]",
    "x.T.sum(1)", "x.T.max(0, keepdims=True)", "xp.concatenate([m.T, m.T])", "xp.concatenate([m, v], None)",
    "xp.stack([m.T, m.T], -1)", "x.reshape(4, -1, order='F')", "x.T.ravel('K')", "m[:, 0].ravel()",
    "m.flatten('F')", "xp.moveaxis(x, (0, 1), (-1, 0))", "x.swapaxes(0, -1)", "xp.expand_dims(v, (0, 2))",
    "x[:1, :, :1].squeeze()", "xp.flip(x, (0, 2))", "xp.broadcast_to(v, (2, 5))", "x.std((0, 2), ddof=1)",
    "i.mean(0)", "i.var()", "xp.ptp(x, 1)", "xp.count_nonzero(i, 0)", "i.sum(dtype=xp.int8)",
    "i.sum(dtype=bool)", "x.sum(())", "x[:0].sum(0)", "x[:0].prod()", "x[:0].all(0)", "x[:0].any()",
    "x[:0].max(1)", "x.argmax(keepdims=True)", "v[0].argmax()", "v[0].sum(0)", "xp.round(i * 7, -1)",
    "xp.round(x * 99, -1)", "xp.clip(i, -999, 3)", "x.clip(max=0)", "xp.dot(2, v)", "v[2]", "v[2, ...]",
    "v[xp.array(2)]", "m[m[:, 0].argmax()]", "v[True]", "v[False]", "m[[]]", "m[1, [0, 1]]",
    "x[1, :, [0, 1]]", "x[:, 1, [0, 1]]", "x[:, [1], ..., [2]]", "x[None, [0, 1], None, [1, 2]]",
    "m[np.array([True, False, True, False, True]), 1:]", "v[range(2)]", "v[np.int8(1)]",
]  # fmt: skip
REFUSED = [
    "x + m", "x @ x", "v @ 2", "x @ xp.ones((2, 5, 1))", "xp.dot(m, v)", "x.reshape(7, -1)",
    "x.reshape(-1, -1)", "m.T.reshape(-1, copy=False)", "x.transpose(0, 1)", "x.transpose(0, 0, 1)",
    "x.sum(3)", "x.sum((0, 0))", "x.sum(1.0)", "x[:0].max()", "xp.ones(0).argmin()", "x.argmax((0, 1))",
    "x.squeeze(0)", "xp.broadcast_to(v, (4,))", "xp.concatenate([m, v])", "xp.concatenate([m, m.T])",
    "xp.concatenate([])", "xp.stack([v, m])", "xp.zeros(-1)", "xp.zeros(2.0)", "xp.array([v, m])",
    "xp.where(v, v)", "v[5]", "v[-6]", "v[0, 0]", "v[..., ...]", "v[1.0]", "v[v]", "v['a']", "v[::0]",
    "v[[0, 5]]", "m[[0, 1], [0, 1, 2]]", "v[np.array([True])]", "v[:0][[0]]", "v[:0][xp.array([0])]",
    "-(v > 0)", "v << 1", "bool(v)", "float(v)", "len(v[0])", "iter(v[0])", "hash(v)", "v.item()", "v + 'a'",
    "range(v[0])", "xp.full(2, 300, xp.int8)", "xp.arange(0, 1, 0)",
]  # fmt: skip


def evaluate(expression, xp):
    return eval(expression, {"xp": xp, "np": np, **{name: xp.array(value) for name, value in DATA.items()}})


def assert_same_layout(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert actual.flags.writeable == expected.flags.writeable
    if expected.size:
        assert [s for s, n in zip(actual.strides, actual.shape) if n > 1] == [
            s for s, n in zip(expected.strides, expected.shape) if n > 1
        ]


@pytest.mark.parametrize("expression", COMPUTING)
def test_on_every_device(device, expression):
    actual, expected = evaluate(expression, fnp), evaluate(expression, np)
    assert (actual.dtype, actual.device) == (expected.dtype, device)
    assert_close(actual, expected, magnitude=20)


@pytest.mark.parametrize("expression", COMPOSED)
def test_values_and_layouts(expression):
    expected = evaluate(expression, np)
    with fnp.config(device="cpu"):
        actual = evaluate(expression, fnp)
    assert_close(actual, expected, magnitude=20)
    assert actual.dtype == expected.dtype
    assert repr(actual).startswith("array") == isinstance(expected, np.ndarray)
    if "[" not in expression.partition("[")[2]:  # advanced indexing gives row-major results here
        assert_same_layout(actual, expected)


@pytest.mark.parametrize("expression", REFUSED)
def test_errors_have_numpys_type_and_come_at_the_call(device, expression):
    with pytest.raises(Exception) as expected:
        evaluate(expression, np)
    kind = next(kind for kind in expected.type.__mro__ if not kind.__name__.startswith(("_", "UFunc")))
    with pytest.raises(kind):
        evaluate(expression, fnp)


@settings(max_examples=300)
@given(st.data())
def test_any_index_reads_and_writes_as_numpy(data):
    shape = data.draw(hnp.array_shapes(min_dims=1, max_dims=4, min_side=1, max_side=4))
    key = []
    for size in shape[: data.draw(st.integers(0, len(shape)))]:
        integers = st.integers(-size, size - 1)
        arrays = hnp.arrays(int, st.sampled_from([(), (1,), (2,), (3, 1)]), elements=integers)
        key += [None] * data.draw(st.booleans()) + [
            data.draw(integers | st.slices(size) | arrays | hnp.arrays(bool, size))
        ]
    key = tuple(key)
    expected = np.arange(np.prod(shape)).reshape(shape)
    actual = fnp.array(expected, device="cpu")
    try:
        part = expected[key]
    except IndexError:
        with pytest.raises(IndexError):
            actual[key]
        return
    lazy_key = tuple(
        fnp.array(item, device="cpu") if isinstance(item, np.ndarray) and data.draw(st.booleans()) else item
        for item in key
    )
    assert_array_equal(actual[lazy_key], part, strict=True)
    expected[key] = actual[lazy_key] = -1 - np.arange(part.size).reshape(part.shape)
    assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    "expression", ["m", "i > 0", "v[0]", "v[0, ...]", "i[0, 0]", "xp.ones(2000, xp.float32)", "m[:0]"]
)
def test_printing(expression):
    with fnp.config(device="cpu"):
        actual, expected = evaluate(expression, fnp), evaluate(expression, np)
    assert (repr(actual), str(actual), f"{actual}") == (repr(expected), str(expected), f"{expected}")


def test_a_fused_arange_counts_past_32_bits(kernels):
    assert fnp.arange(2**33)[-1 :: -(2**32)].tolist() == [2**33 - 1, 2**32 - 1]


def test_scalars_behave_as_numbers(device):
    total = fnp.array([1.25, 1.25]).sum()
    assert (f"{total:.2f}", float(total), int(total), round(total), hash(total)) == (
        "2.50",
        2.5,
        2,
        2,
        hash(2.5),
    )
    assert [10, 11, 12][fnp.array([0, 0, 5]).argmax()] == 12
    assert [0] * fnp.array([True, True]).sum() == [0, 0]


def test_numpy_functions_stay_lazy_or_warn_once(device):
    x = fnp.array([3.0, 1.0, 2.0])
    with warnings.catch_warnings(action="error"):
        assert all(
            isinstance(y, fnp.Array) for y in (np.sin(x), np.ones(3) + x, np.sum(x), np.float32(2) * x)
        )
    host = np.zeros(3)
    host += x
    assert host.tolist() == [3, 1, 2]
    dispatch._warned.clear()
    with pytest.warns(RuntimeWarning, match="numpy.sqrt") as caught:
        assert np.emath.sqrt(x - 2).tolist() == np.emath.sqrt(x - 2).tolist() == [1, 1j, 0]
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.warns(RuntimeWarning, match="numpy.add"):
        np.add(x, 1, out=x, signature="dd->d")
    assert x.tolist() == [4, 2, 3]
    assert np.vstack(collections.deque([x, ["a"] * 3])).shape == (2, 3)


def test_random_gives_numpys_stream_fixed_at_the_call(device):
    ours, theirs = fnp.random.default_rng(7), np.random.default_rng(7)
    first, second = ours.random(4096), ours.normal(fnp.ones(3), 2)
    expected = theirs.random(4096), theirs.normal(np.ones(3), 2)
    assert_array_equal(second, expected[1])
    assert_array_equal(first, expected[0])
    assert first.device == device and not (first - first).any()
    assert ours.integers(9) == theirs.integers(9)
    x, y = fnp.zeros((2, 3)), np.zeros((2, 3))
    ours.random(None, float, x.T), theirs.random(None, float, y.T)
    assert_array_equal(x, y)
    x, y = fnp.arange(9), np.arange(9)
    ours.shuffle(x), theirs.shuffle(y)
    assert_array_equal(x, y)
