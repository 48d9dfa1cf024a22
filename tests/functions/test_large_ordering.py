"""The radix sort, selection and the fused search, against a stable sort, bit for bit."""

import numpy as np
import pytest

import frontend as fnp
from frontend._backends.triton import ordering
from frontend._ir import searching, sorting
from frontend._numpy.calls import remembering
from frontend.testing import assert_allclose, assert_array_equal


def on_a_gpu(*values):
    return pytest.param(*values, marks=pytest.mark.gpu)


@pytest.fixture(autouse=True)
def _small_is_large(monkeypatch):
    monkeypatch.setattr(sorting, "LEAST_FOR_KERNELS", 2)
    monkeypatch.setattr(sorting, "SHORTEST_RADIX_ROW", 2)
    monkeypatch.setattr(searching, "LEAST_FOR_A_TREE", 2)
    monkeypatch.setattr(remembering, "programs", {})


def _values(shape, dtype, seed=0):
    """Over the whole range, with many ties. Floats have both zeros, infinities and NaNs of both signs."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        spread = rng.standard_normal(shape) * 10.0 ** rng.integers(-3, 4, shape)
        few = [0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, -np.nan, np.finfo(dtype).smallest_subnormal]
    else:
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        spread, few = rng.integers(low, high, shape, dtype, True), [low, high, 0, 1]
    return np.where(rng.random(shape) < 0.3, rng.choice(np.array(few, dtype), shape), spread.astype(dtype))


def _assert_same_bits(ours, theirs):
    ours = np.asarray(ours)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    if theirs.dtype == np.float16:  # a conversion to float32 need not keep a NaN's sign
        ours, theirs = (np.where(x != x, np.nan, x) for x in (ours, theirs))
    assert_array_equal(ours.view(f"u{ours.itemsize}"), theirs.view(f"u{ours.itemsize}"))


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((9001,), "f4"), ((2, 300), "f8"), ((300,), "u8"), ((300,), "i1"),
        *(on_a_gpu(shape, dtype) for shape in [(2**22 + 5,), (7, 4097), (900, 5000)]
          for dtype in "f2 f4 f8 i2 i4 i8 u4 u8 ?".split()),
    ],
)  # fmt: skip
def test_a_sort_is_stable_and_keeps_every_bit(kernels, shape, dtype):
    x = _values(shape, dtype)
    ours = fnp.sort(fnp.asarray(x))
    assert "argsort" not in str(fnp.explain(ours))
    _assert_same_bits(ours, np.take_along_axis(x, order := np.argsort(x, stable=True), -1))
    assert_array_equal(fnp.argsort(x), order, strict=True)


@pytest.mark.parametrize(
    ("shape", "dtype"), [((99, 3), "f8"), ((2, 5, 64), "f4"), on_a_gpu((10**5, 17), "u8")]
)
def test_tiny_rows_are_sorted_by_comparing_all_pairs(kernels, monkeypatch, shape, dtype):
    monkeypatch.setattr(sorting, "SHORTEST_RADIX_ROW", 100)
    order = fnp.argsort(x := _values(shape, dtype))
    assert "argsort" not in str(fnp.explain(order))
    assert_array_equal(order, np.argsort(x, stable=True), strict=True)


@pytest.mark.parametrize("varying", [0, 0xFF00, 0xFF00FF00, 0x1FF << 40 | 1])
def test_a_sort_passes_over_the_bytes_that_are_all_alike(kernels, varying):
    x = _values(500, "i8") & varying | 2**55
    assert_array_equal(fnp.sort(fnp.asarray(x)[1:]), np.sort(x[1:]))


def test_a_sort_along_a_strided_axis_leaves_its_operand(kernels):
    x = _values((70, 3), "f4")
    ours = fnp.compute(fnp.asarray(x))
    _assert_same_bits(fnp.sort(ours[::-1], 0), np.sort(x[::-1], 0, stable=True))
    _assert_same_bits(ours, x)


_ROWS = [
    ((300, 5), "f4"), ((3, 700), "f8"), ((2, 9001), "f4"), ((20001,), "i8"),
    *(on_a_gpu(shape, dtype) for shape in [(2**22 + 5,), (50000, 2), (999, 100), (99, 8192), (70, 8193)]
      for dtype in "f4 f8 i1 u4".split()),
]  # fmt: skip


@pytest.fixture
def wide_digits(monkeypatch):
    monkeypatch.setattr(ordering, "_LEAST_FOR_WIDE_DIGITS", 20000)


@pytest.mark.parametrize(("shape", "dtype"), _ROWS)
def test_selection_finds_the_element_of_a_stable_sort(kernels, wide_digits, shape, dtype):
    x = _values(shape, dtype)
    ranks = np.random.default_rng(1).integers(shape[-1], size=(*shape[:-1], 6))
    ranks[..., :3] = 0, shape[-1] // 2, shape[-1] - 1
    found = sorting.select(*(fnp._core.array.node_of(fnp.asarray(a)) for a in (x, ranks)))
    assert_array_equal(fnp._core.array.wrap(found), np.take_along_axis(np.argsort(x, stable=True), ranks, -1))


@pytest.mark.parametrize(("shape", "dtype"), _ROWS)
def test_a_partition_has_the_lesser_before_and_the_greater_after(kernels, wide_digits, shape, dtype):
    x = _values(shape, dtype)
    order = np.argsort(x, stable=True)
    for kth in (shape[-1] // 2, -1):
        places = np.asarray(fnp.argpartition(x, kth))
        assert_array_equal(np.sort(places), np.broadcast_to(np.arange(shape[-1]), shape))
        assert_array_equal(places[..., kth], order[..., kth])
        assert_array_equal(np.sort(places[..., :kth]), np.sort(order[..., :kth]))
    _assert_same_bits(fnp.partition(x, kth), np.take_along_axis(x, places, -1))


@pytest.mark.parametrize(
    "call",
    [
        "median(x, 1)", "median(x[:, 1:], 1, keepdims=True)", "nanmedian(x, 0)", "percentile(x, [5, 95], 1)",
        "nanquantile(x, 0.3, method='higher')", "partition(x, 2, 0)[2]", "sort(x)", "unique(x[0].round(1))",
    ],
)  # fmt: skip
def test_values_and_gradients_are_those_of_sorting(kernels, monkeypatch, call):
    x = np.random.default_rng(0).standard_normal((3, 40)).round(1)
    x[1, [3, 9]] = np.nan

    def run(x):
        values, pull_back = fnp.vjp(lambda x: eval(f"fnp.{call}", {"fnp": fnp, "x": x}), x)
        return np.asarray(values), np.asarray(
            pull_back(fnp.arange(1.0, values.size + 1).reshape(values.shape))[0]
        )

    ours = run(x)
    assert_allclose(ours[0], eval(f"np.{call}"), 1e-14)
    monkeypatch.setattr(sorting, "LEAST_FOR_KERNELS", 2**60)
    remembering.programs.clear()
    for got, wanted in zip(ours, run(x)):
        assert_array_equal(got, wanted)


def test_selection_and_search_under_vmap(kernels):
    x, q = np.sort(_values((3, 33), "i4")), np.array([0.1, 0.5, 0.8])
    for ours, theirs in [
        (fnp.vmap(fnp.median)(x), np.median(x, 1)),
        (fnp.vmap(lambda q: fnp.quantile(x[0], q, method="lower"))(q), np.quantile(x[0], q, method="lower")),
        (
            fnp.vmap(lambda row: fnp.searchsorted(row[::5], x[0]))(x),
            [np.searchsorted(r[::5], x[0]) for r in x],
        ),
    ]:
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(
    ("count", "dtype"), [(1, "f8"), (7, "u8"), (8, "f4"), on_a_gpu(1000, "f8"), on_a_gpu(2**16 + 1, "i2")]
)
def test_a_search_is_one_kernel_after_its_tree(kernels, count, dtype, side):
    ordered, values = np.sort(_values(count, dtype)), _values((5, 9 * count), dtype, 1)
    found = fnp.searchsorted(*fnp.compute(fnp.asarray(ordered), fnp.asarray(values)), side)
    assert "searchsorted" not in str(fnp.explain(found))
    assert_array_equal(found, np.searchsorted(ordered, values, side), strict=True)


def test_a_descending_sort_is_stable_and_puts_nan_last(device):
    nan = np.nan
    for values, order in [
        ([1, nan, 0.0, -0.0, 3, nan, 0.0], [4, 0, 2, 3, 6, 1, 5]),
        ([complex(nan, 1), 1 + 1j, complex(1, nan), 1 + 2j, complex(2, nan)], [3, 1, 4, 2, 0]),
        (np.int8([-128, 127, 0, -128]), [1, 2, 0, 3]),
        (np.uint8([0, 255, 0]), [1, 0, 2]),
        ([False, True, False], [1, 0, 2]),
    ]:
        values = np.asarray(values)
        assert_array_equal(fnp.argsort(fnp.asarray(values), descending=True), order)
        ours = np.asarray(fnp.sort(fnp.asarray(values), stable=True, descending=True))
        assert_array_equal(ours, values[order], strict=True)
        assert_array_equal(np.signbit(ours.real[ours == 0]), np.signbit(values.real[values == 0]))
