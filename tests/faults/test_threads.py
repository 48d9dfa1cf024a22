"""Eight threads record, flush and read at once, and Python switches between them as often as it can."""

import contextvars
import copy
import pickle
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from family_calls import compiled_or_on_cpu, family_call
from fault_cases import SHUFFLE, START, Flush, Jit, Loop, Readers, Recording

import frontend as fnp
from frontend._core import COMPILED
from frontend._core.cell import Cell
from frontend._core.locking import lock
from frontend._core.settings import DEFAULT_HOST_LIMIT
from frontend.testing import assert_array_equal

pytestmark = [pytest.mark.unguarded, pytest.mark.usefixtures("fresh_plans")]
THREADS = 8
SPLIT = 64  # a limit under which a row of 8 numbers is small, and a matrix of them is large


@pytest.fixture(params=[0, SPLIT, DEFAULT_HOST_LIMIT], ids=["recorded", "split", "on_host"])
def host_limit(request):
    with fnp.config(host_limit=request.param):
        yield request.param


def in_threads(work):
    """Each one's result, given its number."""
    barrier, interval = threading.Barrier(THREADS), sys.getswitchinterval()

    def run(number):
        barrier.wait(60)
        return work(number)

    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            futures = [pool.submit(contextvars.copy_context().run, run, number) for number in range(THREADS)]
    finally:
        sys.setswitchinterval(interval)
    return [future.result() for future in futures]


def rounds(device):
    return 1 if device == "interpret" else 30  # enough for plans to become CUDA graphs meanwhile


@pytest.mark.parametrize("limit", [0, DEFAULT_HOST_LIMIT])
def test_each_with_arrays_of_its_own(device, limit):
    def work(number):
        case = [Flush, Readers, Jit, Loop, Recording][number % 5]()
        for _ in range(rounds(device)):
            case.runs_right()

    with fnp.config(host_limit=limit):
        in_threads(work)


def test_all_with_one_pending_array_one_jit_function_and_tapes(device):
    shuffle = fnp.array(SHUFFLE)
    shared = [(fnp.array(START) + turn) @ shuffle * 2 for turn in range(rounds(device))]
    jitted = fnp.jit(lambda x, gain: gain * x @ shuffle @ shuffle)

    def work(number):
        total = fnp.zeros((4, 4))
        for x in shared:
            total += jitted(fnp.grad(lambda w, x=x: w * w * x)(x), float(number))
        return np.asarray(total)

    squares = sum(2 * ((START + turn) @ SHUFFLE * 2) ** 2 for turn in range(len(shared)))
    for number, total in enumerate(in_threads(work)):
        assert_array_equal(total, number * squares @ SHUFFLE @ SHUFFLE)


@pytest.mark.parametrize(
    "read", [np.asarray, lambda w: np.asarray(w * 2), lambda w: w[::-1].tolist()], ids=["all", "op", "view"]
)
def test_readers_never_see_half_an_update(device, host_limit, read):
    w, steps = fnp.array(np.zeros(64)), min(4 * rounds(device), 40)

    def work(number):
        return [read(w if number else w.__iadd__(1)) for _ in range(steps)]

    for values in map(np.array, in_threads(work)):
        assert (values == values[:, :1]).all() and (np.diff(values[:, 0]) >= 0).all()
    assert_array_equal(w, steps)


@pytest.mark.skipif(COMPILED, reason="it follows the core's Python functions")
@pytest.mark.parametrize(
    "use",
    [
        np.asarray, repr, copy.copy, pickle.dumps, fnp.vmap(fnp.exp), fnp.grad(fnp.sum), fnp.Array.copy,
        fnp.Array.flatten, fnp.Array.sort, lambda x: x.T.reshape(-1), lambda x: x.T.ravel(),
        lambda x: x.item(1), lambda x: fnp.nn.max_pool1d(x, 2),
    ],
)  # fmt: skip
def test_a_shared_array_is_taken_under_the_lock(on_cpu, monkeypatch, use):
    """Or another thread's update could overwrite its buffer, which nothing holds yet."""
    x, get_node, is_locked = fnp.array(np.ones((2, 2))), Cell.get_node, []

    def spy(cell):
        if cell is x._cell and sys._getframe(1).f_code.co_name in ("node_of", "through", "watched"):
            is_locked.append(lock._is_owned())
        return get_node(cell)

    monkeypatch.setattr(Cell, "get_node", spy)
    use(x)
    assert is_locked and all(is_locked)


@pytest.mark.parametrize("wait", [False, True])
def test_compute_takes_the_value_that_is_there_when_its_turn_comes(on_cpu, wait):
    """While it waits for the lock, another update overwrites what the array's old value was to be made of."""
    x = fnp.compute(fnp.zeros(64) + 1)
    x *= 2
    with ThreadPoolExecutor(1) as pool, lock:
        computed = pool.submit(contextvars.copy_context().run, fnp.compute, x, wait=wait)
        time.sleep(0.1)
        x *= 3
        fnp.compute(x)
    assert_array_equal(computed.result(), 6.0)


def add_to_element(x, i, j, value):
    x[i, j] += value


def add_to_row(x, i, j, value):
    x[i] += value * (np.arange(8) == j)


# Each puts a value at [i, j] of a matrix of zeros. Only one thread has row i.
WRITES = {
    "element": lambda x, i, j, value: x.__setitem__((i, j), value),
    "add_to_element": add_to_element,
    "add_to_row": add_to_row,
    "through_a_row": lambda x, i, j, value: x[i].__setitem__(j, value),
    "through_a_view": lambda x, i, j, value: x.T[::-1].__setitem__((7 - j, i), value),
    "slice": lambda x, i, j, value: x.__setitem__((i, slice(j, j + 1)), [value]),
    "indices": lambda x, i, j, value: x.__setitem__(([i], [j]), value),
    "flat": lambda x, i, j, value: x.flat.__setitem__(8 * i + j, value),
    "fill": lambda x, i, j, value: x[i, j : j + 1].fill(value),
    "out": lambda x, i, j, value: fnp.add(value, 0, out=x[i, j, ...]),
    "add_at": lambda x, i, j, value: fnp.add.at(x, (i, j), value),
    "another_dtype": lambda x, i, j, value: x.view(np.complex128)[i].view(float).__setitem__(j, value),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_writes_to_different_elements_all_arrive(on_cpu, host_limit, write):
    x, wanted = fnp.zeros((16, 8)), np.arange(1.0, 129).reshape(16, 8)

    def work(number):
        for i in range(number, 16, THREADS):
            for j in range(8):
                write(x, i, j, float(wanted[i, j]))

    in_threads(work)
    assert_array_equal(x, wanted)


@pytest.mark.parametrize("size", [800, 80_000], ids=["small", "large"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
def test_a_pool_fills_one_view(on_cpu, on_host, size, dtype):
    x = fnp.zeros(size, dtype) + 1
    view = x[:: -size // 800]

    def work(number):
        for i in range(number, 800, THREADS):
            view[i] += i

    in_threads(work)
    assert_array_equal(view, 1 + np.arange(800, dtype=dtype))
    assert x.sum() == size + sum(range(800))


@pytest.mark.parametrize("host_limit", [SPLIT, DEFAULT_HOST_LIMIT], indirect=True)
def test_writes_arrive_while_others_read_flush_and_move_the_array(device, host_limit):
    """Whole-array work takes it to its device, and a run of elements brings it back."""
    x, turns, seen = fnp.compute(fnp.zeros(64) + 1), 1 if device == "interpret" else 4, []

    def work(number):
        for _ in range(turns):
            if number == 0:
                fnp.compute(x.__imul__(1))
            elif number < 3:
                seen.append((number, np.asarray(x if number == 1 else x + 0)))
            else:
                for i in range(number - 3, 60, 5):
                    x[i] += 1

    for phase in range(1, 3):
        in_threads(work)
        assert_array_equal(x, np.where(np.arange(64) < 60, 1.0 + phase * turns, 1.0))
        for _ in range(40):  # so that the next phase starts on the host
            x[63] = 1.0
        assert x._cell.host is not None
    for reader in (1, 2):
        assert (np.diff([values for number, values in seen if number == reader], axis=0) >= 0).all()


def test_a_bad_index_raises_in_its_own_thread_only(kernels):
    x = fnp.array(START)

    def work(number):
        for _ in range(rounds(kernels)):
            picked = x[fnp.array([number])] + 1
            if number < len(START):
                assert_array_equal(picked, START[[number]] + 1)
            else:
                with pytest.raises(IndexError, match=f"{number} is out of bounds"):
                    picked.tolist()

    in_threads(work)


@compiled_or_on_cpu
@pytest.mark.parametrize("name", ["sparse_block_gemv", "max_pool2d", "cumsum", "ctc", "gru"])
def test_all_in_one_family(call, name):
    operands, options = family_call(name)

    def work(number):
        return call(name, (1 + number) * operands[0], *operands[1:], **options)

    for number, results in enumerate(in_threads(work)):
        for result, wanted in zip(results, work(number), strict=True):
            assert_array_equal(result, wanted)
