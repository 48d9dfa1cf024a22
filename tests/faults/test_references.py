"""The compiled core counts references and recurses in C: nothing may leak, and nothing crash."""

import contextlib
import gc
import hashlib
import itertools
import operator
import sys
import weakref

import numpy as np
import pytest
from scripts import run_script

import frontend as fnp
from frontend._core import COMPILED
from frontend._core.array import Array
from frontend._core.counts import counts
from frontend._core.node import Node
from frontend._core.settings import DEFAULT_HOST_LIMIT

pytestmark = [pytest.mark.unguarded, pytest.mark.usefixtures("on_cpu")]
NUMBER, INDEX = 1.000123, 2**70


@pytest.fixture(params=[0, DEFAULT_HOST_LIMIT], ids=["recorded", "on_host"])
def host_limit(request):
    with fnp.config(host_limit=request.param):
        yield


def scalars(x, y):
    a = x[1, 2]
    return float(-abs(a * NUMBER + 2 - a / 3)), bool(a < NUMBER), int(y.argmax()), a == a


def writes(x, y):
    z = x.copy()
    z[0, 1], z[1], z[[0, 2], 1], z[x > 3] = NUMBER, y, y[0], 0
    z[1:] *= NUMBER
    z += y
    return z.tolist()


def errors(x, y):
    for bad in (
        lambda: x[INDEX],
        lambda: x[0, 0, 0],
        lambda: x + y[1:],
        lambda: x @ y[1:],
        lambda: x.sum(axis=5),
        lambda: x[fnp.array([7])].tolist(),
        lambda: operator.setitem(x, (0, INDEX), NUMBER),
        lambda: operator.setitem(x, 0, x),
        lambda: operator.iadd(y, x),
        lambda: float(x),
        lambda: x & y,
    ):
        with contextlib.suppress(IndexError, ValueError, TypeError):
            bad()
            pytest.fail("it did not raise")


def buffers(x, y):
    np.frombuffer(y.tobytes()), np.asarray(x.T), np.from_dlpack(x, copy=True)
    if COMPILED:
        memoryview(x).release(), np.frombuffer(y)  # which first asks to write
        with contextlib.suppress(BufferError, ValueError):
            hashlib.md5(x.T)


def unfinished_gradient(x, y):
    with contextlib.suppress(ZeroDivisionError):
        fnp.grad(lambda x: (fnp.exp(x) * y, 1 / 0))(x)


def transposes(x, y):
    kept[0] = (x if kept[0] is None else kept[0]).T.T


kept, jitted = [None], fnp.jit(lambda x, y, gain: fnp.tanh(x @ y) * gain)
WORK = {
    "scalars": scalars,
    "unread": lambda x, y: (fnp.sin(x * NUMBER + y).sum(axis=0), fnp.concatenate([y, y]), x.astype("f4")),
    "flushes": lambda x, y: fnp.compute(x @ y + NUMBER, fnp.where(x > y, x, y).max()),
    "views": lambda x, y: (x[1:, None].T[..., ::-1].reshape(-1), [*x], x[[0, 1]].tolist()),
    "transposes": transposes,
    "writes": writes,
    "errors": errors,
    "gradient": lambda x, y: fnp.grad(lambda x: (fnp.exp(x[1:]) @ y).sum() * NUMBER)(x).tolist(),
    "unfinished_gradient": unfinished_gradient,
    "jit": lambda x, y: jitted(x, y, NUMBER).tolist(),
    "buffers": buffers,
}


@pytest.mark.parametrize("work", WORK.values(), ids=WORK)
def test_nothing_leaks(host_limit, work):
    def measure():
        for _ in range(turns):
            work(x, y)
        gc.collect()
        sys._clear_type_cache()  # its entries hold names, and None
        references = [sys.getrefcount(value) for value in watched]
        return np.array([sys.getallocatedblocks(), counts.live_bytes, *references])

    x, y, turns, kept[0] = fnp.array(np.arange(9.0).reshape(3, 3)), fnp.array([1.0, 2, 3]), 40, None
    watched = [x, y, x._cell, x._cell.type, x.dtype, x.device, NUMBER, INDEX, Array, Node]
    watched += [None, True, False, NotImplemented, Ellipsis, np.True_, np.False_]
    # A cache may still be filling, or another thread allocating, but a leak shows in every stretch.
    leaks = True
    for before, after in itertools.pairwise(measure() for _ in range(8)):
        if not (leaks := leaks & (abs(after - before) >= turns / 2)).any():
            break
    assert not [*itertools.compress(["blocks", "bytes", *watched], leaks)]


@pytest.mark.parametrize("name", ["unread", "flushes", "views", "writes", "gradient"])
def test_an_array_is_freed_with_no_collection(host_limit, name):
    WORK[name](fnp.ones((3, 3)), fnp.ones(3))
    gc.collect()
    gc.disable()
    try:
        before, x = counts.live_bytes, fnp.array(np.ones((3, 3)))
        WORK[name](x, fnp.ones(3))
        links = weakref.ref(x), weakref.ref(x._cell), weakref.ref(x._cell.node)
        del x
        assert [link() for link in links] == [None] * 3 and counts.live_bytes == before
    finally:
        gc.enable()


@pytest.mark.skipif(not COMPILED, reason="Python tracks every instance of its own classes")
def test_the_collector_does_not_walk_the_graph():
    def tracked():
        gc.collect()
        return len(gc.get_objects())

    x = fnp.ones(3)
    before, chains = tracked(), [x[1:] * NUMBER + i for i in range(2000)]
    node = chains[-1]._cell.node
    assert node.args and not any(map(gc.is_tracked, (node, chains[-1], chains[-1]._cell, x[1:]._view)))
    assert tracked() - before < 100


# A thread's small stack overflows after a few thousand frames.
CHAINS = """
import threading
import frontend as fnp
from frontend._core.buffers import growth

def chain(step, length, x):
    last = x
    for _ in range(length):
        last = step(last)
    return last

def free_them():
    growth.depth_limit = 10**9
    with fnp.config(device="cpu", host_limit=0):
        assert chain(lambda x: x + 1, LENGTH, fnp.ones(3))._cell.node.depth > LENGTH
        fnp.grad(lambda x: (chain(fnp.negative, LENGTH // 5, x), x.sum())[1])(fnp.ones(3))
    for limit in (0, None):
        with fnp.config(device="cpu", host_limit=limit):
            chain(lambda x: x[1:], LENGTH // 5, fnp.zeros(LENGTH))
            chain(lambda x: x.T, LENGTH // 5, fnp.ones((3, 3))[1:])
    print("freed")

threading.stack_size(2**18)
threading.Thread(target=free_them).start()
"""


def test_a_long_chain_is_freed_on_a_small_stack():
    assert "freed" in run_script(f"LENGTH = {10**5 if COMPILED else 2 * 10**4}{CHAINS}")


def circular():
    items = [1.0]
    items.append(items)
    return items


def deep():
    items = [1.0]
    for _ in range(200_000):
        items = [items]
    return items


@pytest.mark.parametrize("make", [circular, deep])
def test_lists_without_a_bottom_raise(host_limit, make):
    x, items = fnp.array([1.0, 2]), make()
    for use in (fnp.array, fnp.sin, fnp.sum, fnp.concatenate, x.__add__, x.__getitem__):
        with pytest.raises((RecursionError, ValueError)):
            use(items)
    with pytest.raises((RecursionError, ValueError)):
        x[:] = items


class Subclass(Array):
    pass


USES = [
    float, memoryview, np.asarray, fnp.sin, operator.neg, repr,
    lambda a: a.dtype, lambda a: a.T, lambda a: a.sum(), lambda a: a[0], lambda a: a + 1, lambda a: a > 1,
    lambda a: fnp.ones(2) * a, lambda a: fnp.ones(2)[a], lambda a: operator.iadd(a, 1),
    lambda a: operator.setitem(a, 0, 1.0), lambda a: operator.setitem(fnp.array([1.0]), 0, a),
]  # fmt: skip


@pytest.mark.parametrize("kind", [Array, Subclass])
def test_an_array_that_was_never_initialised_raises(host_limit, kind):
    for use in USES:
        with pytest.raises(TypeError if COMPILED else (TypeError, AttributeError)):
            use(kind.__new__(kind))


def test_a_subclass_works_and_its_cycles_are_collected(host_limit):
    x = Subclass((2, 2))
    x[...] = 1
    x[0, 1] += 2
    x *= x[0, 1]
    assert (x + x.T).tolist() == [[6, 12], [12, 6]]
    x.itself, link = x, weakref.ref(x)
    del x
    gc.collect()
    assert link() is None


def test_initialising_again_leaves_views_their_values(host_limit):
    x = fnp.array([1.0, 2, 3])
    view = x[1:]
    x.__init__((5, 5), np.int8)
    x[4, 4] = 7
    assert view.tolist() == [2, 3] and x[4, 4] == 7


HUGE = [2**70, -(2**70), 2**63, 2**63 - 1, -(2**63), 2**32, np.uint64(2**64 - 1), np.int64(-(2**63))]


def test_an_absurd_index_raises(host_limit):
    x = fnp.array(np.ones((2, 2)))
    keys = [key for n in HUGE for key in (n, (0, n), (n, 0), (..., n))]
    keys += [1.5, "a", b"a", {}, object(), (0, 0, 0), (..., ...), slice(0.5), slice(0, 1, 0), (None,) * 70]
    for array in (x, x.T, x[::-1]):
        for key in keys:
            with pytest.raises((IndexError, TypeError, ValueError)):
                array[key]
            with pytest.raises((IndexError, TypeError, ValueError)):
                array[key] = 5.0
    assert x.tolist() == [[1, 1], [1, 1]]


def test_an_absurd_slice_is_clipped(host_limit):
    for n in map(int, HUGE):
        for key in (slice(n, None), slice(n), slice(None, None, n), slice(n, -n, -n)):
            x, wanted = fnp.array([1.0, 2, 3]), np.array([1.0, 2, 3])
            x[key][key] = wanted[key][key] = 7
            assert (x[key].tolist(), x.tolist()) == (wanted[key].tolist(), wanted.tolist())


def test_a_wrong_value_raises_and_writes_nothing(host_limit):
    x, n = fnp.array([1.0, 2]), fnp.array([1, 2])
    cases = [(x, value) for value in (10**400, "a", object(), [1, 2, 3], 1j)]
    for array, value in cases + [(n, value) for value in (2**70, float("nan"), float("inf"), None)]:
        for key in (0, slice(None), [0]):
            with pytest.raises((TypeError, ValueError, OverflowError)):
                array[key] = value
    for value in (10**400, object(), None):
        for operand in (x, x[0], n[0]):
            with pytest.raises((TypeError, OverflowError)):
                operand * value
    assert x.tolist() == n.tolist() == [1, 2]


def test_a_container_that_holds_itself_is_refused_by_transforms(on_cpu):
    loop = [fnp.ones(2)]
    loop.append(loop)
    for use in (fnp.compute, fnp.stop_gradient, fnp.grad(len)):
        with pytest.raises(RecursionError):
            use(loop)
