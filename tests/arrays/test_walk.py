"""A walk's key stands for a program: equal keys must mean equal programs, on every near miss too."""

import itertools

import numpy as np
import pytest
from random_programs import generate

import frontend as fnp
from frontend._core.flush import pending
from frontend._core.walk import walk
from frontend._runtime.capture import describe
from frontend.testing import assert_array_equal

pytestmark = pytest.mark.usefixtures("on_cpu", "fresh_plans")


class Judge:
    def __init__(self):
        self.programs, self.repeats = {}, 0

    def __call__(self, arrays):
        """Compute them."""
        found = walk(pending([x._cell.node for x in arrays]))
        self.repeats += found.key in self.programs
        assert self.programs.setdefault(found.key, describe(found)) == describe(found)
        fnp.compute(arrays)


@pytest.fixture
def judge():
    return Judge()


def test_random_programs(judge):
    for seed in [*range(60)] * 2:
        program = generate(seed)
        judge([*program.run(fnp, program.fresh_inputs(fnp.array))[0].values()])
    assert judge.repeats >= 60


def written(x, source, target):
    x[target] = x[source] * 2
    return x


def added_in_place(x):
    x[1:3] += 2
    return x


NEAR_MISSES = [
    lambda x, y: x * y + x,
    lambda x, y: x * y + y,
    lambda x, y: x * x + x,
    lambda x, y: x * y - x,
    lambda x, y: x * 2 + x,
    lambda x, y: 2 * x + x,
    lambda x, y: x * fnp.full((), 2.0) + x,
    lambda x, y: x * fnp.array(2.0) + x,
    lambda x, y: fnp.compute(x * y) + x,
    lambda x, y: ((t := x * y) + x, t),
    lambda x, y: ((t := x * y) + x, t + 1),
    lambda x, y: (t := x * y) + t,
    lambda x, y: x * y + x * y,
    lambda x, y: x.astype("float32") * y + x,
    lambda x, y: x**2 + x,
    lambda x, y: x**3 + x,
    lambda x, y: x + fnp.arange(4),
    lambda x, y: x[:2] + y[2:],
    lambda x, y: x[1:3] + y[:2],
    lambda x, y: x[:3] + y[1:],
    lambda x, y: (v := x[:2]) + v,
    lambda x, y: x[:2] + x[2:],
    lambda x, y: written(x, slice(1, 3), slice(1, 3)),
    lambda x, y: written(x, slice(0, 2), slice(1, 3)),
    lambda x, y: added_in_place(x),
]


def test_near_misses(judge):
    for _, f, holds_inputs in itertools.product(range(2), NEAR_MISSES, (True, False)):
        inputs = [fnp.array(np.arange(4) + start) for start in (0.5, 7.0)]
        results = f(*inputs)
        if not holds_inputs:
            del inputs
        judge([results[0] if isinstance(results, tuple) else results])
    assert judge.repeats >= 2 * len(NEAR_MISSES)


def test_a_loop_that_repeats_its_plans_still_keeps_what_is_held():
    x, expected = fnp.array(np.arange(6.0)), np.arange(6.0)
    for step in range(200):
        if step == 150:
            held, expected_held = x * 2, expected * 2
        x[step % 3 :][:3] += step
        expected[step % 3 :][:3] += step
        fnp.compute(x)
    assert_array_equal(x, expected)
    assert_array_equal(held, expected_held)
