"""A derivative costs what the forward pass touched: more rows make no more passes over the whole array."""

import gc

import numpy as np
import pytest
from sparse_models import Growth

import frontend as fnp
from frontend._backends.numpy.backend import HostBackend
from frontend._core.buffers import growth
from frontend._core.primitive import Kind
from frontend._core.views import SLICE
from frontend._runtime import triggers
from frontend.testing import assert_allclose

WIDTH = 24


def read(i, A):
    return A


def written(i, A):
    A[i] = fnp.tanh(A[i - 1] * A[i])
    return A


def eliminated(i, A):
    A[i] -= 0.1 / A[i - 1]
    return A


def by_elements(i, A):
    A[i, 3] = A[i - 1, 2] * fnp.sqrt(A[i - 1, 3])
    return A


def by_index_arrays(i, A):
    A[i, :4] = A[fnp.stack([i - 1, i]), 4:8].prod(0)
    return A


def in_python(start, stop, body, state):
    for i in range(start, stop):
        state = body(i, state)
    return state


def while_loop(start, stop, body, state):
    return fnp.while_loop(lambda s: s[0] < stop, lambda s: (s[0] + 1, body(*s)), (start, state))[1]


@pytest.fixture
def whole_passes(monkeypatch, fresh_plans, on_cpu):
    """Calls a function of a matrix, and counts the steps that make an array as large."""
    made, bind = [], HostBackend.bind

    def counting(self, step, types, code):
        bound, op = bind(self, step, types, code), getattr(step.work, "op", None)
        is_update = op is not None and op.kind is Kind.UPDATE and step.inplace
        sizes = [] if is_update else [types[slot].size for slot in step.produces]
        return bound._replace(run=lambda *args: (made.extend(sizes), bound.run(*args))[1])

    def count(f, rows):
        made.clear()
        fnp.compute(f(fnp.asarray(matrix(rows))))
        return made.count(rows * WIDTH)

    monkeypatch.setattr(HostBackend, "bind", counting)
    monkeypatch.setattr("frontend._runtime.plans.Family.ranges", lambda self, sizes: {})  # sizes as numbers
    return count


def matrix(rows):
    return np.random.default_rng(0).uniform(1, 2, (rows, WIDTH))


@pytest.mark.parametrize("loop", [in_python, fnp.fori_loop, while_loop])
@pytest.mark.parametrize("change", [read, written, eliminated, by_elements, by_index_arrays])
def test_a_loop_over_rows(whole_passes, loop, change):
    def f(A):
        def body(i, state):
            A = change(i, state[1])
            return state[0] + (1 / fnp.sqrt(A[i] + 2)).sum(), A

        total, A = loop(1, len(A), body, (fnp.zeros(()), A.copy()))
        return total + (A**2).sum()

    for derivative in (fnp.grad(f), lambda A: fnp.jvp(f, [A], [A])):
        assert 0 < whole_passes(derivative, 100) < 25
    fnp.check_grads(f, [matrix(17)], order=1)


def test_updates_of_a_huge_array_do_not_each_scan_all_the_rows_that_a_tape_keeps(on_cpu, monkeypatch):
    visited, scan = [], triggers._dead_nodes
    monkeypatch.setattr(triggers, "_dead_nodes", lambda: (visited.append(len(growth.stored)), scan())[1])
    monkeypatch.setattr(growth, "limit", 2**22)
    fnp.compute(fnp.grad(lambda A: in_python(1, len(A), written, A.copy()))(fnp.ones((4000, 512))))
    assert 0 < sum(visited) < 70 * 4000


def test_rows_share_what_the_cycle_collector_would_have_to_walk(on_cpu):
    def structures():
        gc.collect()
        return sum(type(x) is tuple and len(x) == 2 and x[0] is SLICE for x in gc.get_objects())

    before = structures()
    gradient = fnp.grad(lambda A: in_python(1, len(A), written, A.copy()))(fnp.asarray(matrix(60)))
    assert structures() - before < 10
    assert gradient[-1, 0] > 0


ROWS = np.array([7, 900, 7])
LOOKUPS = {
    "E[3]": lambda E: E[3],
    "E[3, 5]": lambda E: E[3, 5],
    "E[idx, :16]": lambda E: E[ROWS, :16],
    "E[:, 0][idx]": lambda E: E[:, 0][ROWS],
    "E.reshape(2, -1, 24)[1][idx]": lambda E: E.reshape(2, -1, WIDTH)[1][ROWS],
    "several": lambda E: E[3] * E[-1] + E[ROWS].sum(0) + E[10:14, 2].sum(),
}


@pytest.mark.parametrize("lookup", LOOKUPS.values(), ids=LOOKUPS)
def test_a_lookup_gets_a_sparse_update(device, lookup):
    start = matrix(2000)
    E = fnp.compute(fnp.array(start))
    grown, g = Growth(), fnp.grad(lambda E: (lookup(E) ** 2).sum())(E)
    E -= 0.1 * g
    assert fnp.explain(E).steps[-1].inplace
    fnp.compute(E)
    assert grown.is_less_than_half_of(start)
    direction = np.random.default_rng(1).standard_normal(start.shape)
    ahead, behind = ((lookup(start + h * direction) ** 2).sum() for h in (1e-5, -1e-5))
    assert_allclose(((start - np.asarray(E)) * direction).sum(), 0.1 * (ahead - behind) / 2e-5, 1e-7)
