"""Rules record what the Python code would, and give NumPy's results, as shapes and layouts keep changing."""

import gc
import tracemalloc
import warnings

import numpy as np
import pytest

import frontend as fnp
from frontend import special
from frontend._core import staging
from frontend._core.hooks import hooks
from frontend._core.node import SCALAR
from frontend._core.primitive import Kind
from frontend._ir.program import between

# Each has a function of a namespace and arrays, and those arrays' axes. A digit is that size.
CASES = {
    "add": (lambda xp, a, b: a + b, "ij ij"),
    "add_row": (lambda xp, a, b: a + b, "ij j"),
    "add_crossed": (lambda xp, a, b: xp.add(a, b), "i1k j1"),
    "add_scalar": (lambda xp, a, b: b - a, "ij -"),
    "compare": (lambda xp, a, b: a < b, "ij 1j"),
    "number": (lambda xp, a: 2 - a * 0.5, "ijk"),
    "where": (lambda xp, a, b: xp.where(a > 1, b, 0.5), "ij j"),
    "clip": (lambda xp, a: xp.clip(a, 1, 2.5), "ij"),
    "isnan": (lambda xp, a: xp.isnan(a), "ij"),
    "square": (lambda xp, a: xp.square(a), "ij"),
    "powers": (lambda xp, a: a**2 + a**1 + a**5 + xp.power(a, 0.5) + a**1.7 + a**20.0, "ij"),
    "power_of_arrays": (lambda xp, a, b: 2.0**a * a ** (b / 2), "ij j"),
    "sum": (lambda xp, a: a.sum(), "ijk"),
    "sum_axes": (lambda xp, a: xp.sum(a, axis=(0, 2), keepdims=True), "ijk"),
    "sum_middle": (lambda xp, a: a.sum(1), "ijk"),
    "mean": (lambda xp, a: xp.mean(a), "ij"),
    "mean_square": (lambda xp, a: a.mean(), "ii"),
    "mean_axis": (lambda xp, a: a.mean(axis=-1), "ijk"),
    "var": (lambda xp, a: a.var(axis=0, ddof=1), "ij"),
    "std_ddof": (lambda xp, a: xp.std(a, ddof=4), "i"),
    "var_half_ddof": (lambda xp, a: xp.var(a, ddof=0.5), "ij"),
    "max": (lambda xp, a: a.max(axis=0), "ij"),
    "argmin": (lambda xp, a: xp.argmin(a, axis=1), "ij"),
    "ptp": (lambda xp, a: xp.ptp(a, 0), "ij"),
    "any": (lambda xp, a: xp.any(a > 2, axis=1), "ij"),
    "count_nonzero": (lambda xp, a: xp.count_nonzero(a, axis=0), "ij"),
    "norm": (lambda xp, a: xp.linalg.norm(a), "ij"),
    "norm_ord": (lambda xp, a: xp.linalg.norm(a, ord=1, axis=1) + xp.linalg.norm(a, np.inf, 1), "ij"),
    "norm_spectral": (lambda xp, a: xp.linalg.norm(a, 2), "ij"),
    "matmul": (lambda xp, a, b: a @ b, "ij jk"),
    "matmul_vector": (lambda xp, a, b: a @ b, "i ij"),
    "matmul_rows": (lambda xp, a, b: xp.matmul(a, b), "ijk k"),
    "matmul_batch": (lambda xp, a, b: a @ b, "1ij kjl"),
    "dot": (lambda xp, a, b: a.dot(b), "ij kjl"),
    "vdot": (lambda xp, a, b: xp.vdot(a, b), "ij ji"),
    "outer": (lambda xp, a, b: xp.outer(a, b), "ij k"),
    "concatenate": (lambda xp, a, b, c: xp.concatenate([a, b, c, a]), "ij kj 1j"),
    "concatenate_axis": (lambda xp, a, b: xp.concatenate((a, b), axis=1), "ij ik"),
    "concatenate_flat": (lambda xp, a, b: xp.concatenate([a, b], None), "ij k"),
    "stack": (lambda xp, a, b: xp.stack([a, b], -1), "ij ij"),
    "vstack": (lambda xp, a, b: xp.vstack([a, b]), "ij j"),
    "column_stack": (lambda xp, a, b: xp.column_stack([a, b]), "ij i"),
    "array": (lambda xp, a, b: xp.array([a, b]), "i i"),
    "append": (lambda xp, a, b: xp.append(a, b), "i j"),
    "pad": (lambda xp, a: xp.pad(a, 1), "ij"),
    "pad_unevenly": (lambda xp, a: xp.pad(a, ((0, 0), (3, 12))), "ij"),
    "diff": (lambda xp, a: xp.diff(a, axis=0), "ij"),
    "diff_thrice": (lambda xp, a: xp.diff(a, 3), "ij"),
    "roll": (lambda xp, a: xp.roll(a, (1, -3), axis=(0, 1)), "ij"),
    "roll_twice": (lambda xp, a: xp.roll(a, (-2, -3), (1, 1)), "ij"),
    "roll_flat": (lambda xp, a: xp.roll(a, 4), "ij"),
    "pad_edge": (lambda xp, a: xp.pad(a, (1, 2), mode="edge"), "ij"),
    "pad_wrap": (lambda xp, a: xp.pad(a, 3, "wrap"), "ij"),
    "pad_reflect": (lambda xp, a: xp.pad(a, 2, "reflect") + xp.pad(a, 2, "symmetric"), "ij"),
    "cumsum": (lambda xp, a: a.cumsum(1), "ijk"),
    "cumsum_flat": (lambda xp, a: xp.cumsum(a), "ij"),
    "inner": (lambda xp, a, b: xp.inner(a, b), "ijk lk"),
    "tensordot": (lambda xp, a, b: xp.tensordot(a, b, 1), "ijk kl"),
    "cross": (lambda xp, a, b: xp.cross(a, b), "ij j"),
    "isclose": (lambda xp, a, b: xp.isclose(a, b), "ij j"),
    "triangles": (lambda xp, a: xp.tril(a, -1) - xp.triu(a, 3), "ij"),
    "tile": (lambda xp, a: xp.tile(a, (2, 1, 3)), "ij"),
    "repeat": (lambda xp, a: xp.repeat(a, 2, axis=1), "ijk"),
    "repeat_flat": (lambda xp, a: xp.repeat(a, 3), "ij"),
    "out": (lambda xp, a, b, c: xp.multiply(a, b, out=c.copy()), "ij j ij"),
    "out_of_power": (lambda xp, a, b: xp.power(a, 2, out=b.copy()[::-1]), "ij ij"),
    "round": (lambda xp, a: xp.round(a, 1), "ij"),
    "copy": (lambda xp, a: xp.copy(a), "ijk"),
    "copy_method": (lambda xp, a: a.copy(), "ij"),
    "flatten": (lambda xp, a: a.flatten(), "ij"),
    "astype": (lambda xp, a: a.astype(np.complex64), "ijk"),
    "zeros_like": (lambda xp, a: xp.zeros_like(a), "ijk"),
    "ones_like": (lambda xp, a: xp.ones_like(a, dtype=int), "ij"),
}
SIZES = (0, 1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 9, 11, 13)
LAYOUTS = ("whole", "whole", "whole", "whole", "strided", "turned", "stretched")


def _drawn(rng, signature):
    """Values, and how each is to lie in memory. Now and then an axis does not fit."""
    sizes = {"1": 1} | {letter: int(rng.choice(SIZES)) for letter in "ijkl"}
    dtype = rng.choice(["float64", "float64", "float64", "float32", "int64", "complex128"])
    for axes in signature.split():
        shape = [sizes[letter] + (rng.random() < 0.04) for letter in axes.strip("-")]
        yield (
            rng.uniform(0.5, 3, shape).astype(dtype),
            rng.choice(LAYOUTS),
            rng.permutation(len(shape)).tolist(),
        )


def _laid_out(xp, values, layout, axes):
    if layout == "whole" or not values.size or not values.ndim:
        return xp.asarray(values)
    if layout == "strided":
        return xp.asarray(np.repeat(values, 2, -1))[..., ::2]
    if layout == "stretched":
        return xp.broadcast_to(xp.asarray(values[:1]), values.shape)
    return xp.asarray(values.transpose(axes).copy()).transpose(np.argsort(axes).tolist())


def _outcome(function, *args):
    try:
        return function(*args)
    except (ValueError, TypeError, IndexError) as error:
        return error


def _in_python(function, *args):
    """No rule is used in a stage."""
    with staging.staged("test"):
        return _outcome(function, *args)


def _work(array):
    """The pending ops behind it, but for views, which may merge or be shared."""
    nodes = between([], [array._cell.node])
    return sorted(f"{x.op} {x.params} {x.type}" for x in nodes if x.args and x.op.kind is not Kind.VIEW)


def _numbers(array):
    nodes = between([], [array._cell.node])
    return {complex(x.type.scalar_class(x.dynamic)) for x in nodes if x.op is SCALAR}


def _telling_strides(array):
    return [stride for stride, size in zip(array.strides, array.shape) if size > 1 and array.size]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CASES)
def test_results_and_errors_are_those_of_python_and_numpy(name, on_cpu):
    (function, signature), rng = CASES[name], np.random.default_rng(1)
    for _ in range(120):
        drawn = [*_drawn(rng, signature)]
        ours = [_laid_out(fnp, *one) for one in drawn]
        quick = _outcome(function, fnp, *ours)
        expected = _outcome(function, np, *[_laid_out(np, *one) for one in drawn])
        if name != "norm_spectral":  # in a stage, a routine does not run at its call
            slow = _in_python(function, fnp, *ours)
            if isinstance(slow, Exception):
                assert repr(quick) == repr(slow)
                continue
            assert _work(quick) == _work(slow)
            assert (quick.strides, quick._is_scalar) == (slow.strides, slow._is_scalar)
            np.testing.assert_array_equal(np.asarray(quick), np.asarray(slow), strict=True)
        if not isinstance(expected, Exception):
            assert (quick.shape, quick.dtype) == (np.shape(expected), np.asarray(expected).dtype)
            np.testing.assert_allclose(np.asarray(quick), expected, rtol=2e-5, atol=2e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.quick
@pytest.mark.parametrize("name", sorted(CASES.keys() - {"norm_spectral", "triangles"}))
def test_a_kernels_device_is_given_the_same_work_as_by_python(name, kernels):
    """But for the triangles: Python uploads a count of two, which a rule computes."""
    (function, signature), rng = CASES[name], np.random.default_rng(2)
    for _ in range(60):
        arrays = [_laid_out(fnp, *one) for one in _drawn(rng, signature)]
        quick, slow = _outcome(function, fnp, *arrays), _in_python(function, fnp, *arrays)
        if isinstance(slow, Exception):
            assert repr(quick) == repr(slow)
        else:
            assert (_work(quick), _numbers(quick)) == (_work(slow), _numbers(slow))
            assert (quick.shape, quick.strides) == (slow.shape, slow.strides)


@pytest.mark.parametrize(
    "name", "add_row where powers mean var norm matmul_rows vdot outer concatenate pad diff roll copy".split()
)
def test_gradients_are_those_without_rules(name, on_cpu):
    (function, signature), rng = CASES[name], np.random.default_rng(3)
    gradient = fnp.grad(lambda arrays: fnp.sin(function(fnp, *arrays)).sum())
    for _ in range(8):
        sizes = {"1": 1} | dict(zip("ijk", rng.choice(range(2, 12), 3, replace=False).tolist()))
        arrays = [fnp.asarray(rng.uniform(0.5, 1.1, [sizes[x] for x in axes])) for axes in signature.split()]
        with fnp.config(eager=True):
            expected = gradient(arrays)
        for found, wanted in zip(gradient(arrays), expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-12, atol=1e-14)


@pytest.fixture
def lessons(monkeypatch):
    taken, learn = [], hooks.learn
    monkeypatch.setattr(hooks, "learn", lambda *args: taken.append(args[2:]) or learn(*args))
    return taken


@pytest.mark.parametrize(
    "name", sorted(CASES.keys() - {"norm_spectral", "var_half_ddof", "concatenate_flat", "cross"})
)
def test_new_sizes_need_no_learning(name, on_cpu, lessons):
    function, signature = CASES[name]
    for step in range(20, 26):
        if step == 22:
            lessons.clear()
        sizes = {"1": 1, "i": step, "j": step + 10, "k": step + 20, "l": step + 30}
        function(fnp, *[fnp.ones([sizes[x] for x in axes.strip("-")]) for axes in signature.split()])
    assert not lessons


def test_an_option_that_keeps_changing_is_not_learnt(on_cpu, lessons):
    values = np.arange(500, dtype=np.int16)
    x = fnp.asarray(values)
    for shift in range(200):
        np.testing.assert_array_equal(fnp.roll(x, shift), np.roll(values, shift))
    assert len(lessons) <= 16


def test_sizes_with_no_recipe_are_learnt_only_if_they_come_again(on_cpu, lessons):
    def crossed(rows):
        x, y = fnp.ones((rows, 3), np.int16), fnp.asarray(np.arange(3, dtype=np.int16))
        assert fnp.cross(x, y).tolist() == [[1, -2, 1]] * rows
        return sum(specs[0].shape == (rows, 3) and len(specs) == 2 for specs, *_ in lessons)

    for rows in range(4, 40):
        crossed(rows)
    assert [crossed(40) for _ in range(3)] == [0, 1, 1]


def test_a_count_too_large_for_its_dtype_is_rounded_as_by_python(on_cpu):
    for size in (10, 11, 2**24 + 1, 2**24 + 3, 2**33 + 1):
        x = fnp.broadcast_to(fnp.ones((), np.float32), (size,)) * 1
        assert _numbers(x.var(ddof=1)) == {1, complex(np.float32(size)), complex(np.float32(size - 1))}


def test_a_result_that_is_too_big_raises_as_ever(on_cpu):
    for function in (fnp.outer, lambda a, b: a[:, None] * b):
        for size in (3, 5):
            assert function(fnp.ones(size), fnp.ones(size + 1)).shape == (size, size + 1)
        with pytest.raises(ValueError, match="too big"):
            function(fnp.ones(2**40), fnp.ones(2**41))


def test_a_number_that_does_not_fit_is_left_to_python(on_cpu):
    x = fnp.asarray(np.arange(4, dtype=np.int8))
    assert fnp.clip(x, 1, 2).tolist() == [1, 1, 2, 2] and fnp.clip(x, -1000, 1000).tolist() == [0, 1, 2, 3]
    assert (x < 2).tolist() == [True, True, False, False] and (x < 1000).all()
    with pytest.raises(OverflowError):
        x + 1 + 1000


def test_numbers_in_a_rule_of_many_ops_are_those_of_the_call(on_cpu):
    values = np.arange(1, 6)
    for number in (0.0, 2.5, 101.0, 102.0, -7.0):
        np.testing.assert_allclose(fnp.asarray(values) * number, values * number)
        np.testing.assert_allclose(special.xlogy(number, fnp.asarray(values)), number * np.log(values))


def test_a_cast_that_drops_a_part_warns_every_time(on_cpu):
    for size in (3, 3, 4, 5):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            fnp.ones(size, complex).astype(float)
        assert [one.category for one in caught] == [np.exceptions.ComplexWarning]


def test_copies_tell_a_scalar_from_an_array_with_no_axes(on_cpu):
    for _ in range(2):
        assert fnp.ones(3).sum().copy()._is_scalar and fnp.ones(3).sum().astype(int)._is_scalar
        assert not fnp.ones(()).copy()._is_scalar and not fnp.ones(()).astype(int)._is_scalar


def test_a_boolean_scalar_is_squared_unlike_an_array_with_no_axes(on_cpu):
    for _ in range(2):
        assert (fnp.ones(3, bool).all() ** 2).dtype == (np.ones(3, bool).all() ** 2).dtype
        assert (fnp.ones((), bool) ** 2).dtype == (np.ones((), bool) ** 2).dtype


def _key(rng, shape):
    items = []
    for size in shape[: rng.integers(len(shape) + 1)]:
        start, stop = rng.integers(-size - 1, size + 2, 2).tolist()
        choices = [slice(None), slice(start, None), slice(start, stop), slice(None, None, -2), start]
        items += [None] * (rng.random() < 0.1) + [choices[rng.integers(5)]]
    return (*items, ...)


def _viewed(rng, a, b):
    """The same random view of each."""
    for _ in range(rng.integers(4)):
        how = rng.integers(5)
        shape = [(-1,), (2, -1), (-1, 3, 1), a.shape[::-1], (5, 7)][rng.integers(5)]
        key = _key(rng, a.shape)
        step = [lambda x: x.T, lambda x: x.ravel(), lambda x: x.reshape(shape), *[lambda x: x[key]] * 2][how]  # noqa: B023
        a, b = _outcome(step, a), _outcome(step, b)
        assert isinstance(a, Exception) == isinstance(b, Exception)
        if isinstance(a, Exception):
            return None
    return a, b


@pytest.mark.parametrize("limit", [0, 64])
def test_views_of_views_are_read_and_written_as_numpys(limit, on_cpu):
    rng = np.random.default_rng(4)
    with fnp.config(host_limit=limit):
        for _ in range(700):
            theirs = rng.random([(24,), (4, 6), (2, 3, 4)][rng.integers(3)])
            ours = fnp.asarray(theirs) + 0
            if (views := _viewed(rng, theirs, ours)) is None:
                continue
            a, b = views
            assert (b.shape, _telling_strides(b)) == (a.shape, _telling_strides(a))
            value = rng.random([size if rng.random() < 0.7 else 1 for size in a.shape[rng.integers(3) :]])
            for x, given in ((a, value), (b, fnp.asarray(value) + 0)):
                x += given
                x[...] = x * 2
            np.testing.assert_array_equal(ours, theirs)
            a[...], b[...] = (value, fnp.asarray(value) + 0) if rng.random() < 0.7 else (3, 3)
            np.testing.assert_array_equal(ours, theirs)


def test_memory_stays_flat_over_ever_new_shapes(on_cpu, fresh_plans):
    x = fnp.compute(fnp.ones((40_000, 2)))

    def peak_after(steps):
        for k in steps:
            part = x[k:].T
            fnp.outer(part[0], (part * part).mean(axis=1)).ravel()[1:]
        gc.collect()
        return tracemalloc.get_traced_memory()[1]  # the peak, as the caches empty in steps

    tracemalloc.start()
    try:
        full = peak_after(range(10000))
        assert peak_after(range(10000, 20000)) < 1.3 * full
    finally:
        tracemalloc.stop()
