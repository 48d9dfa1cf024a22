"""Work is linear in the number of pending readers, views of views and live views."""

import random
import sys

import numpy as np
import pytest

import frontend as fnp
from frontend._array.shortening import shortened
from frontend._core.array import view_of
from frontend._core.node import next_serial
from frontend._core.settings import DEFAULT_HOST_LIMIT
from frontend._core.views import view_on_host

pytestmark = pytest.mark.unguarded


@pytest.fixture(autouse=True, params=[0, 64, DEFAULT_HOST_LIMIT], ids=["recorded", "split", "on_host"])
def _host_limit(request, on_cpu):
    with fnp.config(host_limit=request.param):
        yield


def readers_read_in_turn(count):
    x = fnp.compute(fnp.array(np.ones(32)))
    readers = [x * float(i) for i in range(count)]
    x += 1
    assert np.asarray(x)[0] == 2
    assert [np.asarray(reader)[0] for reader in readers] == [*range(count)]


def a_reader_of_each_version(count):
    x, readers = fnp.array(np.zeros(32)), []
    for _ in range(count):
        readers.append(x * 2)
        x += 1
        fnp.compute(x)
    assert np.asarray(readers[-1])[0] == 2 * count - 2


def readers_of_a_buffer_that_others_update(count):
    x = fnp.compute(fnp.array(np.ones(32)))
    copies = [x.copy() for _ in range(count)]
    del x
    for copy in copies:
        copy += 1
    assert all(np.asarray(copy)[0] == 2 for copy in copies)


def views_of_views(count):
    x = fnp.array(np.zeros((count + 2, 4)))
    view = x
    for _ in range(count):
        view = view[1:].T[::-1, None][:, 0].T
    view[0, 0] = 1
    assert x[count].tolist() == [1, 0, 0, 0]


def live_views(count):
    x = fnp.array(np.zeros(32))
    views = [x[i % 16 :] for i in range(count)]
    for view in views:
        view[-1] += 1
        fnp.compute(x)
    assert views[0][-1] == count


WORK = [
    readers_read_in_turn,
    a_reader_of_each_version,
    readers_of_a_buffer_that_others_update,
    views_of_views,
    live_views,
]


def cost(work, count):
    """The calls that Python makes, and the nodes and cells that the core does."""

    def note(frame, event, arg):
        nonlocal calls
        calls += 1

    calls, first, previous = 0, next_serial(), sys.getprofile()
    sys.setprofile(note)
    try:
        work(count)
    finally:
        sys.setprofile(previous)
    return calls + next_serial() - first


@pytest.mark.parametrize("work", WORK)
def test_five_times_as_many_cost_five_times_as_much(work):
    work(40), work(200)  # for their plans
    assert cost(work, 200) < 7 * cost(work, 40)


def random_step(rng, shape):
    """A function that makes a view, of NumPy's array or of ours, and seldom a much smaller one."""
    axis, kind = rng.randrange(len(shape)), rng.randrange(6)
    before, size = (slice(None),) * axis, shape[axis]
    if kind == 0:
        order = rng.sample(range(len(shape)), len(shape))
        return lambda x: x.transpose(order)
    if kind == 1 and len(shape) < 5:
        factor = rng.choice([n for n in range(1, size + 1) if size % n == 0])
        return lambda x: x.reshape(*shape[:axis], factor, size // factor, *shape[axis + 1 :])
    if kind == 2 and axis:
        return lambda x: x.reshape(*shape[: axis - 1], -1, *shape[axis + 1 :], copy=False)
    if kind == 3 and len(shape) > 1 and size < 3:
        key = rng.randrange(-size, size)
    elif size > 3:
        key = rng.choice(
            [slice(1, None), slice(-1), slice(None, None, -1), slice(None, None, rng.choice([2, -3]))]
        )
    else:
        key = slice(None, None, -1)
    return lambda x: x[(*before, key)]


def long_strides(x):
    return [stride for size, stride in zip(x.shape, x.strides) if size > 1]


@pytest.mark.parametrize("seed", range(12))
def test_a_long_chain_of_views_is_numpys(seed):
    rng, base = random.Random(seed), np.arange(2880.0).reshape(12, 10, 24)
    x = fnp.array(base)
    view, wanted, lengths = x, base, []
    for turn in range(80):
        step = random_step(rng, wanted.shape)
        try:
            wanted = step(wanted)
        except ValueError:  # it needs a copy
            with pytest.raises(ValueError):
                step(view)
            continue
        view = step(view)
        assert view.shape == wanted.shape and long_strides(view) == long_strides(wanted)
        lengths.append(len((layout := view_of(view)).structure))
        if (short := shortened(layout)) is not None:
            np.testing.assert_array_equal(view_on_host(base, short.structure, short.starts), wanted)
        if turn % 20 == 19:
            np.testing.assert_array_equal(np.asarray(view), wanted)
            view += wanted
            wanted += wanted
            np.testing.assert_array_equal(np.asarray(x), base)
    assert min(lengths[-20:]) <= 8  # not all: an axis that is cut and then split may have no short form


@pytest.mark.parametrize(
    "start",
    [
        lambda xp, x: xp.broadcast_to(x[:, :1], (3, 6, 5)),
        lambda xp, x: xp.lib.stride_tricks.sliding_window_view(x, 3, axis=1),
        lambda xp, x: x.diagonal()[:, None],
        lambda xp, x: x[:0],
        lambda xp, x: x[::5],
        lambda xp, x: x.reshape(-1)[::5].reshape(2, 5),
    ],
    ids=["broadcast", "windows", "diagonal", "empty", "short_last_row", "short_last_step"],
)
def test_a_chain_from_a_view_that_repeats_or_skips(start):
    base = np.arange(48.0).reshape(6, 8)
    x = fnp.array(base)
    view, wanted = start(fnp, x), start(np, base)
    for _ in range(15):
        view, wanted = view[::-1].T[None][0], wanted[::-1].T[None][0]
    x += 1
    base += 1
    np.testing.assert_array_equal(np.asarray(view), wanted, strict=True)
    assert view.flags.writeable == wanted.flags.writeable
    assert len(view_of(view).structure) <= 16 or view.size > base.size  # windows that overlap are no slices
