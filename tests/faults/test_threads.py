"""Eight threads record, flush and read at once, and Python switches between them as often as it can."""

import contextlib
import contextvars
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from family_calls import compiled_or_on_cpu, family_call
from fault_cases import SHUFFLE, START, Flush, Jit, Loop, Readers, Recording, value_or_lost

import frontend as fnp
from frontend.testing import assert_array_equal

pytestmark = [pytest.mark.unguarded, pytest.mark.usefixtures("fresh_plans")]
THREADS = 8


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


def test_each_with_arrays_of_its_own(device):
    def work(number):
        case = [Flush, Readers, Jit, Loop, Recording][number % 5]()
        for _ in range(rounds(device)):
            case.runs_right()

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


@pytest.mark.parametrize("has_lock", [True, False], ids=["locked", "unlocked"])
def test_readers_never_see_half_an_update(device, has_lock):
    w, steps = fnp.array(np.zeros(64)), 4 * rounds(device)
    lock = threading.Lock() if has_lock else contextlib.nullcontext()

    def work(number):
        seen = []
        for _ in range(steps):
            with lock:
                result = w * number if number else w.__iadd__(1)
            seen.append(value_or_lost(result))
        return seen

    for seen in in_threads(work):
        values = np.reshape([value for value in seen if value is not None], (-1, 64))
        assert len(values) == steps or not has_lock
        assert (values == values[:, :1]).all() and (np.diff(values[:, 0]) >= 0).all()
    assert_array_equal(w, steps)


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
