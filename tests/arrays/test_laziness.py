"""Laziness never shows in a value: views, writes, order of reading, and work that piles up."""

import copy
import gc
import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import frontend as fnp
from frontend._core import buffers
from frontend._core.array import wrap
from frontend._core.counts import counts
from frontend._core.node import placeholder
from frontend._core.types import array_type
from frontend.testing import assert_array_equal


@pytest.mark.parametrize("size", [4, 4096, 2**20])
def test_host_data_is_copied_at_the_call(device, size):
    source = np.arange(float(size))
    x = fnp.asarray(source)
    source[:] = -1
    np.array(x)[:] = -2
    assert_array_equal(x, np.arange(size))


@pytest.mark.parametrize("order", ["xy", "yx", "together"])
def test_a_pending_read_does_not_see_a_later_write(device, order):
    x = fnp.array([3, 4, 5])
    y = x * x
    x[1:] = 0
    for arrays in {"xy": [x, y], "yx": [y, x], "together": [(x, y)]}[order]:
        fnp.compute(arrays)
    assert (y.tolist(), x.tolist()) == ([9, 16, 25], [3, 0, 0])


def test_views_write_through_and_copies_do_not(device):
    a = fnp.arange(6.0).reshape(2, 3)
    views = a.T, a[::-1], a.reshape(6), a[1, 2, ...]
    copies = a.copy(), a.T.reshape(6), a[[0, 1]], a[1, 2], copy.deepcopy(a)
    views[0][2] *= 10
    assert [float(x.max()) for x in views] == [50] * 4
    assert [float(x.max()) for x in copies] == [5] * 5


def test_scalars_rebind_and_refuse_assignment(device):
    a = fnp.array([1.0, 2.0])
    element = same = a[0]
    element += 5
    assert (element, same, a[0]) == (6, 1, 1)
    with pytest.raises(TypeError, match="scalar"):
        element[...] = 0
    a[0], a[1] = a[1], a[0]
    assert a.tolist() == [2, 1]


def test_a_failed_write_changes_nothing(device):
    a = fnp.array([1, 2, 3], np.int8)
    for key, value, error in [
        (0, 300, OverflowError),
        ([0, 3], 0, IndexError),
        (slice(2), [1, 2, 3], ValueError),
        (a > 1, [1, 2, 3], ValueError),
    ]:
        with pytest.raises(error):
            a[key] = value
    with pytest.raises(ValueError, match="read-only"):
        fnp.broadcast_to(a, (2, 3))[0] += 1
    assert a.tolist() == [1, 2, 3]


@pytest.mark.parametrize("place", [np.array, fnp.array])
def test_the_last_of_repeated_indices_wins(device, place):
    indices = np.random.default_rng(0).integers(0, 7, 5000)
    expected, a = np.zeros(7), fnp.zeros(7)
    expected[indices] = a[place(indices)] = np.arange(5000.0)
    assert_array_equal(a, expected)


@pytest.mark.parametrize(
    "statement", ["a[1:] += a[:-1]", "a[...] = a.T", "a += a[::-1]", "a += 2 * xp.outer(a[:, 0], a[0])"]
)
def test_overlapping_updates_of_many_blocks(device, statement):
    values = np.random.default_rng(0).standard_normal((70, 70) if device != "cuda:0" else (1500, 1500))
    actual = fnp.array(values)
    for xp, a in ((np, values), (fnp, actual)):
        exec(statement, {"xp": xp, "a": a})
    assert_array_equal(actual, values)


def test_a_long_chain_is_evaluated_differentiated_and_dropped():
    def chain(y):
        for _ in range(100000):
            y = y + 1
        return y

    with fnp.config(device="cpu"):
        value, gradient = fnp.value_and_grad(chain)(fnp.array([0.0, 1.0]))
        assert (value.tolist(), gradient.tolist()) == ([100000, 100001], [1, 1])
        unreadable = chain(wrap(placeholder(array_type((2,), np.dtype(float), "cpu"))))
    del unreadable


def test_a_chain_longer_than_a_kernel(device):
    y = fnp.array([0.0, 1.0])
    for _ in range(700):
        y = y + 1
    assert y.tolist() == [700, 701]


def test_a_long_chain_of_views_needs_no_deep_stack(device):
    x = fnp.array([1.0, 2.0])
    for _ in range(250):
        x = x[::-1].copy()

    def from_deep_down(depth):
        return from_deep_down(depth - 1) if depth else (x + 1).tolist()

    assert from_deep_down(600) == [2, 3]


def test_shared_subexpressions_are_not_expanded(device):
    def doubled(e):
        for _ in range(60):
            e = e + e
        return e

    value, gradient = fnp.value_and_grad(doubled)(fnp.array(1.0))
    assert value.item() == gradient.item() == 2.0**60


def test_a_repeated_stencil_is_not_expanded(device):
    expected = np.arange(64.0) ** 2
    x = fnp.array(expected)
    for _ in range(30):
        x, expected = x[1:] - x[:-1] / 2, expected[1:] - expected[:-1] / 2
    assert_array_equal(x, expected)


def test_a_loop_that_reads_only_its_error_stores_its_state(device):
    """Or each read would plan, compile and run all the steps so far."""

    def newton(b, steps):
        x, errors = b + 1, []
        for _ in range(steps):
            step = (x * x * x - b) / (3 * x * x)
            x = x - step
            errors.append(float(abs(step).max()))
        return errors

    b = np.linspace(1, 1e6, 50)
    newton(fnp.array(b), 12)
    fnp.stats(reset=True)
    np.testing.assert_allclose(newton(fnp.array(b), 22), newton(b, 22), rtol=1e-12)
    assert fnp.stats()["plans"] == 0


def test_a_second_pass_over_a_long_chain_stores_none_of_its_temporaries(kernels):
    def distances(x):
        d = x[:, None] - x
        for _ in range(5):
            d = abs(d) * 0.9
        return d

    values = np.arange(40.0)
    d = distances(fnp.array(values))
    d = d - float(d.max())
    weights = fnp.exp(d)
    before = counts.live_bytes
    total = weights.sum().item()
    assert counts.live_bytes - before < weights.nbytes
    assert total == pytest.approx(np.exp(distances(values) - distances(values).max()).sum(), rel=1e-12)


def test_a_written_number_that_overflows_says_so_each_time(device):
    x, huge = fnp.zeros(3, "float32"), 1e300
    with np.errstate(over="ignore"):
        x[0] = huge
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        x[1] = huge


@pytest.mark.unguarded
def test_an_unread_accumulator_does_not_keep_its_batches(device, monkeypatch):
    batches, size = 2000, 2**17
    if device == "interpret":
        batches, size = 60, 2**10
        monkeypatch.setattr(buffers.growth, "limit", 2**16)
    gc.collect()
    fnp.stats(reset=True)
    before, total = fnp.stats()["peak_bytes"], 0
    for i in range(batches):
        total = total + fnp.asarray(np.full(size, float(i))).mean()
    assert total == batches * (batches - 1) / 2
    assert fnp.stats()["peak_bytes"] - before < batches * size * 8 / 4


def test_a_placeholder_can_be_recorded_on_but_not_read():
    y = wrap(placeholder(array_type((2,), np.dtype(float), "cpu"))) * 2
    with pytest.raises(RuntimeError, match="cannot be read"):
        y.tolist()


def test_threads_record_and_read_at_once(device):
    shared = fnp.array(np.arange(8.0)) * 2

    def work(number):
        with fnp.config(device=device):
            own = fnp.zeros(8)
            for _ in range(10):
                own += fnp.grad(lambda w: (w * shared * number).sum())(shared)
                own.tolist()
            return own.tolist()

    with ThreadPoolExecutor(4) as pool:
        for number, result in zip(itertools.count(), pool.map(work, range(8))):
            assert result == (np.arange(8.0) * 20 * number).tolist()
