"""How many states a loop keeps, as the allocator counts them."""

import functools
import gc
import tracemalloc

import numpy as np
import pytest
import torch
from implementations import not_interpreted
from sparse_models import Growth

import frontend as fnp
from frontend._core.trees import leaves
from frontend.testing import assert_allclose

pytestmark = pytest.mark.unguarded
STEPS = 144


def step(u, w):
    return u + w * (fnp.roll(u, 1) - u) / fnp.sqrt(u + 99)


def by_scan(u, w, **options):
    return fnp.scan(lambda u: step(u, w), None, u, n_steps=STEPS, **options)[-1]


def by_fori_loop(u, w, **options):
    return fnp.fori_loop(0, STEPS, lambda i, u: step(u, w), u, **options)


def by_while_loop(u, w, **options):
    return fnp.while_loop(lambda s: s[0] < STEPS, lambda s: (s[0] + 1, step(s[1], w)), (0, u), **options)[1]


def by_until(u, w, **options):
    def counted(count, u):
        return count + 1, step(u, w), fnp.until(count + 1 == STEPS)

    return fnp.scan(counted, None, [0, u], n_steps=999, **options)[1][-1]


def by_python(u, w):
    for _ in range(STEPS):
        u = step(u, w)
    return u


LOOPS = [by_scan, by_fori_loop, by_while_loop, by_until]


@pytest.fixture
def states(device):
    """Calls a function of two states. Gives its result, and the most memory that it took, in states."""
    size = 2**16 if device == "cpu" else 2**20  # a smaller `while_loop` keeps some megabytes, to run ahead
    u, w = fnp.compute(fnp.linspace(0, 1, size), fnp.linspace(0.5, 1, size))

    def measure(f):
        gc.collect()
        if device == "cpu":
            tracemalloc.start()
            try:
                found = fnp.compute(f(u, w))
                left, peak = tracemalloc.get_traced_memory()  # new plans are left, and the results
                return found, (peak - left) / u.nbytes + len(leaves(found))
            finally:
                tracemalloc.stop()
        before = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        return fnp.compute(f(u, w)), (torch.cuda.max_memory_allocated() - before) / u.nbytes

    return measure


def gradient(loop, **options):
    return fnp.grad(lambda u, w: (loop(u, w, **options) ** 2).sum(), (0, 1))


@not_interpreted
@pytest.mark.parametrize("loop", LOOPS)
def test_only_the_last_state_is_kept(states, loop):
    assert states(loop)[1] < 8


@pytest.mark.slow
@not_interpreted
@pytest.mark.parametrize("loop", LOOPS)
def test_a_gradient_keeps_each_state_once_or_with_checkpoints_a_few(states, loop):
    (plain, kept), (checkpointed, fewer) = states(gradient(loop)), states(gradient(loop, checkpoint=True))
    assert STEPS < kept <= 1.2 * STEPS and fewer <= 4 * STEPS**0.5
    assert_allclose(fnp.stack(checkpointed), fnp.stack(plain), 1e-10, 1e-12)


def test_fusion_does_not_undo_a_checkpoint(on_cpu, fresh_plans):
    @fnp.checkpoint
    def layer(u):
        return u + (fnp.roll(u, 1) - u) * fnp.sin(u) / fnp.sqrt(u + 99)

    u = fnp.compute(fnp.linspace(0, 1, 2**17))
    growth = Growth()
    fnp.compute(fnp.grad(lambda u: functools.reduce(lambda u, _: layer(u), range(30), u))(u))
    assert growth.nbytes < 3 * 30 * u.nbytes


@pytest.mark.slow
@not_interpreted
@pytest.mark.parametrize("loop", [*LOOPS, by_python])
def test_jvp_keeps_a_few_states(states, loop):
    (_, tangent), kept = states(lambda u, w: fnp.jvp(loop, [u, w], [w, u]))
    assert kept < 24
    (ahead, _), (behind, _) = (states(lambda u, w, h=h: loop(u + h * w, w + h * u)) for h in (1e-6, -1e-6))
    assert_allclose(tangent, (np.asarray(ahead) - np.asarray(behind)) / 2e-6, 1e-6, 1e-8)
