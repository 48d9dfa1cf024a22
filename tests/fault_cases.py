"""Work for a fault to stop. Each case is exact in float64, and knows from NumPy what its arrays may hold."""

from itertools import accumulate

import numpy as np
import pytest

import frontend as fnp

START = np.arange(16.0).reshape(4, 4) % 5
SHUFFLE = np.eye(4)[[1, 2, 3, 0]]
ROWS = np.array([2, 0, 2])
WARM_UP = 24  # runs, after which a plan is a CUDA graph


def value_or_lost(array):
    try:
        return np.asarray(array)
    except RuntimeError as error:
        assert "value was lost" in str(error)
        return None


class Case:
    """`prepare` records, and `work` fails. `arrays` then have `expected` values, or else `earlier` ones."""

    def __init__(self):
        self.shuffle, self.rows = fnp.array(SHUFFLE), fnp.array(ROWS)

    def state(self, xp):
        return xp.array(START), xp.array(START.T.copy())

    def step(self, xp, w, v, shuffle, rows):
        """Two updates in place, with work before, between and after. Long enough for a CUDA graph."""
        before = (w @ shuffle).sum(0)
        w *= 2
        between = (w @ shuffle @ shuffle)[rows]
        v += w @ shuffle
        v[1] += before
        return [before, between, v @ shuffle + 1]

    def prepare(self):
        state = self.state(np)
        self.earlier = [x.copy() for x in state]
        self.expected = [*state, *self.step(np, *state, SHUFFLE, ROWS)]
        self.arrays = list(self.state(fnp))

    def check(self):
        """Every array can be read, and is right."""
        for place, array in enumerate(self.arrays):
            value, allowed = np.asarray(array), [self.expected[place], *self.earlier[place : place + 1]]
            assert any(np.array_equal(value, x) for x in allowed), (place, value, allowed)
        np.testing.assert_array_equal(np.asarray(self.shuffle), SHUFFLE)

    def runs_right(self):
        self.prepare()
        self.work()
        self.earlier = []
        assert len(self.arrays) == len(self.expected)
        self.check()


class Flush(Case):
    def prepare(self):
        super().prepare()
        self.arrays += self.step(fnp, *self.arrays, self.shuffle, self.rows)
        self.earlier = []  # the updates have been recorded

    def work(self):
        fnp.compute(self.arrays)


class Readers(Flush):
    """Only the updates are asked for, so the flush takes in the pending readers of their buffers."""

    def work(self):
        fnp.compute(self.arrays[:2])


class Loop(Flush):
    steps = 3

    def step(self, xp, w, v, shuffle, rows):
        def turn(state):
            return (state @ shuffle + v) % 7

        w *= 2
        if xp is np:
            states = np.stack([*accumulate(range(self.steps), lambda state, _: turn(state), initial=w)][1:])
        else:
            states = fnp.scan(turn, outputs_info=[w], n_steps=self.steps)
        v += states[-1]
        return [states]


class LongLoop(Loop):
    steps = 65  # on a GPU, stretches of them are captured and replayed


class Jit(Case):
    def __init__(self):
        super().__init__()
        self.jitted = fnp.jit(lambda *arrays: self.step(fnp, *arrays))

    def work(self):
        self.arrays += self.jitted(*self.arrays, self.shuffle, self.rows)


class Recording(Case):
    """All of a step, from its first op."""

    def work(self):
        self.arrays += fnp.compute(self.step(fnp, *self.arrays, self.shuffle, self.rows))

    def step(self, xp, w, v, shuffle, rows):
        g = 2 * w * v if xp is np else fnp.grad(lambda w: w * w * v)(w)
        w -= g
        imaginary = v.view(np.complex128).imag
        imaginary += 1
        return [g, imaginary]


class SharedMemory(Jit):
    """It writes to a reshape, and to an array that is seen in another dtype."""

    def state(self, xp):
        self.whole = xp.array(START.T + 0j)
        return xp.array(START.ravel()).reshape(4, 4).copy(), self.whole.real

    def check(self):
        super().check()
        np.testing.assert_array_equal(np.asarray(self.whole), np.asarray(self.arrays[1]))


class FirstJit(Jit):
    """The call that records and plans."""

    def prepare(self):
        self.__init__()
        super().prepare()


class Resident:
    """The state stays at its addresses, as weights do, so a CUDA graph updates it there."""

    def state(self, xp):
        fresh = super().state(xp)
        if xp is np:
            return fresh
        if not hasattr(self, "memory"):
            self.memory = [x._cell.node.buffer.data for x in fresh]
        for array, data in zip(fresh, self.memory):
            array._cell.node.buffer.data = data.copy_(array._cell.node.buffer.data)
        return fresh


class ResidentFlush(Resident, Flush):
    pass


class ResidentJit(Resident, Jit):
    pass


GRAPHS = pytest.mark.parametrize("case", [Flush, ResidentFlush, Jit, ResidentJit])
