"""Shifts, masks and indices that cost no wait: as the host knows them, or as no shape depends on them."""

import random
import warnings

import numpy as np
import pytest

import frontend as fnp
from frontend._core.settings import DEFAULT_HOST_LIMIT
from frontend._ir.program import between

USES = {
    "roll": lambda xp, x, given: xp.roll(x, given["shifts"][1]),
    "roll by a pair": lambda xp, x, given: xp.roll(x.reshape(2, -1), given["shifts"], (0, 1)),
    "mask": lambda xp, x, given: x[given["mask"]],
    "inverted mask": lambda xp, x, given: x.reshape(1, -1)[:, ~given["mask"]].cumsum(),
    "write by a mask": lambda xp, x, given: _written(x.copy(), given["mask"]),
    "indices": lambda xp, x, given: x[given["shifts"]],
    "element": lambda xp, x, given: x.reshape(-1, 2)[given["shifts"][0]],
    "bound": lambda xp, x, given: x[given["shifts"][1] + 1 :],
}
LENGTH = 9000


def _written(x, mask):
    x[mask] = x[mask][::-1]
    return x


def _given(xp):
    return {"shifts": xp.array([1, 3]), "mask": xp.array(np.arange(LENGTH) % 3 == 0)}


def _waits():
    return fnp.stats(reset=True)["syncs"]


@pytest.mark.parametrize("owner", [np, fnp])
@pytest.mark.parametrize("name", USES)
def test_what_the_host_knows_costs_no_wait(device, on_host, name, owner):
    rows, given = np.arange(2.0 * LENGTH).reshape(2, -1), _given(owner)
    x, expected = fnp.asarray(rows), [USES[name](np, row, _given(np)) for row in rows]

    def use(row):
        return USES[name](fnp, row, given)

    _waits()
    results = [[*map(use, x)], [*map(fnp.jit(use), x)], fnp.vmap(use)(x), fnp.scan(use, x)]
    assert _waits() == 0
    for found in results:
        np.testing.assert_array_equal(fnp.asarray(found), expected)


@pytest.mark.parametrize("limit", [0, DEFAULT_HOST_LIMIT])
@pytest.mark.parametrize("owner", [np, fnp])
@pytest.mark.parametrize("name", USES)
def test_jit_sees_a_change_of_what_it_closed_over(device, name, owner, limit):
    with fnp.config(host_limit=limit), warnings.catch_warnings(action="error"):
        values, given, theirs = np.arange(float(LENGTH)), _given(owner), _given(np)
        use = fnp.jit(lambda x: USES[name](fnp, x, given))
        for step in range(5):
            np.testing.assert_array_equal(use(values), USES[name](np, values, theirs))
            for one in (given, theirs) if step % 2 else ():
                one["shifts"] += 1
                one["mask"][step] ^= True


def test_jit_records_again_only_if_the_value_that_it_used_has_changed(device, monkeypatch):
    from frontend._transforms.jit import variants

    recordings, record = [], variants.record
    monkeypatch.setattr(variants, "record", lambda *args: recordings.append(None) or record(*args))
    bounds, x = fnp.compute(fnp.asarray([1, 5]) + 0), fnp.arange(4)
    tail, bump = fnp.jit(lambda x: x[bounds[0] :]), fnp.jit(lambda b: b.__iadd__(1))
    assert tail(x).tolist() == [1, 2, 3]
    bounds[1] = 7
    assert tail(x).tolist() == [1, 2, 3] and len(recordings) == 1
    bump(bounds)  # which would keep the node, and change its buffer
    assert tail(x).tolist() == [2, 3] and len(recordings) == 3


def test_jit_takes_a_large_mask_that_it_closed_over(device):
    x = fnp.arange(70_000)
    mask = x % 2 == 0
    total = fnp.jit(lambda x: x[mask].sum())
    assert total(x) == total(x) == sum(range(0, 70_000, 2))
    mask[1] = True
    assert total(x) == sum(range(0, 70_000, 2)) + 1


def test_jit_does_not_take_an_argument_for_known(device):
    for use in (lambda x, k: x[k:], lambda x, k: x[x > k].sum()):
        with pytest.raises(RuntimeError, match="cannot be read"):
            fnp.jit(use)(fnp.arange(4), fnp.asarray(1))


def test_a_shift_on_the_device_is_not_read(device):
    values, shifts = np.arange(10.0).reshape(2, 5), np.array([-7, 3], np.int32)
    x, given = fnp.asarray(values), fnp.asarray(shifts)
    _waits()
    results = [fnp.stack([*map(roll, x, given)]) for roll in (fnp.roll, fnp.jit(fnp.roll))]
    results += [fnp.vmap(fnp.roll)(x, given), fnp.scan(fnp.roll, [x, given])]
    assert _waits() == 0
    for found in results:
        np.testing.assert_array_equal(found, [*map(np.roll, values, shifts)])


@pytest.mark.parametrize("seed", range(8))
def test_random_rolls(device, seed):
    rng = random.Random(seed)
    for _ in range(8):
        shape = [rng.choice([0, 1, 2, 3, 4, 5, 5]) for _ in range(rng.randint(1, 3))]
        values = np.arange(np.prod(shape)).reshape(shape)
        order, cut = rng.sample(range(len(shape)), len(shape)), slice(None, None, rng.choice([1, -1, 2]))
        axes = tuple(rng.randrange(-len(shape), len(shape)) for _ in range(rng.randint(1, 3)))
        shifts = tuple(rng.randint(-7, 7) for _ in axes)
        shift, axis = rng.choice([(shifts, axes), (shifts[0], axes), (shifts, axes[0]), (shifts[0], None)])
        expected = np.roll(values.transpose(order)[cut], shift, axis)
        x = fnp.asarray(values).transpose(order)[cut]
        found = fnp.roll(x, rng.choice([lambda given: given, np.asarray, fnp.asarray])(shift), axis)
        np.testing.assert_array_equal(found, expected)
        assert (found.flags.c_contiguous, found.flags.f_contiguous) == (
            expected.flags.c_contiguous,
            expected.flags.f_contiguous,
        )


def _ops(array):
    return [node.op.name for node in between((), [array._cell.node]) if node.args]


@pytest.mark.quick
def test_a_roll_is_one_gather_whose_plan_serves_for_any_shift(kernels):
    x = fnp.asarray(np.arange(20.0).reshape(4, 5))
    assert _ops(fnp.roll(x, 1, 0)) == ["subtract", "from_the_end", "gather"]
    assert _ops(fnp.roll(x, (1, 2), (0, 1))).count("gather") == 1
    fnp.compute(fnp.roll(x, 1, 1))
    fnp.stats(reset=True)
    assert fnp.roll(x, -2, 1).tolist()[0] == [2, 3, 4, 0, 1] and fnp.stats()["plans"] == 0


@pytest.mark.quick
def test_an_index_is_checked_unless_its_work_shows_that_it_is_in_range(kernels):
    x, places = fnp.asarray([1.0, 2.0, 3.0]), fnp.asarray([-1, 5, 3], np.int32)
    assert _ops(x[places]) == ["astype", "in_range", "from_the_end", "gather"]
    assert "in_range" not in _ops(x[places % 3]) and x[places % 3].tolist() == [3, 3, 1]
    assert x[places % -3].tolist() == [3, 3, 1]
    for bad in (places % 4, (places % 3).astype(np.int8) + 1, fnp.arange(4)):
        with pytest.raises(IndexError, match="3 is out of bounds"):
            x[bad].tolist()


def test_bincount_waits_only_for_a_range_that_it_cannot_see(device):
    values, weights = np.array([7, 0, 9, 9, 2]), np.linspace(1, 2, 5)
    x, once = fnp.asarray(values), int(device != "cpu")
    for given, known, least, waits in [
        (x, values, 4, once),
        (x % 4, values % 4, 4, 0),
        (x % 4, values % 4, 3, once),
        (values, values, 0, 0),
    ]:
        _waits()
        found = fnp.bincount(given, fnp.asarray(weights), least)
        assert _waits() == waits and "in_range" not in _ops(found)
        np.testing.assert_allclose(found, np.bincount(known, weights, least), rtol=1e-15)
    with pytest.raises(ValueError, match="negative, got -2"):
        fnp.bincount(x - 2)
