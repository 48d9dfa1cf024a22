"""Running out of memory loses no array, and the same work succeeds once there is room."""

import contextlib
import gc
import itertools

import numpy as np
import pytest
import torch
from fault_cases import GRAPHS, WARM_UP, Flush, Jit, LongLoop, Loop, Readers, Recording
from injection import failing_allocation
from scripts import run_script

import frontend as fnp
import tritonops
from frontend.testing import assert_array_equal

pytestmark = [
    pytest.mark.unguarded,
    pytest.mark.usefixtures("fresh_plans"),
    pytest.mark.filterwarnings("ignore:The CUDA Graph is empty"),
]
ROOM = 2**25


def has_failed(case, number):
    """Whether the work came to the allocation with this number, which fails."""
    case.prepare()
    with failing_allocation(number) as made, contextlib.suppress(torch.OutOfMemoryError):
        case.work()
    case.check()
    return len(made) > number


def sweep(case, warm_up=1, before=lambda: None):
    """Fail each allocation in turn."""
    for _ in range(warm_up):
        case.runs_right()
    for number in itertools.count():
        before()
        if not has_failed(case, number):
            break
    case.runs_right()
    assert number


@pytest.mark.parametrize("case", [Flush, Readers, Jit, Loop, Recording])
def test_at_any_allocation_nothing_is_lost(kernels, case):
    sweep(case())


class SparseUpdate(Flush):
    """The kernel that updates in place needs memory to sort its indices."""

    def step(self, xp, w, v, shuffle, rows):
        if xp is np:
            np.add.at(w, rows, -v[:3])
        else:
            w -= fnp.grad(lambda w: (w[rows] * v[:3]).sum())(w)
        return []


def test_at_any_allocation_of_a_sparse_update(kernels):
    sweep(SparseUpdate())


@pytest.mark.parametrize("scale", [None, 2.0, 2.0**40], ids=["unscaled", "scaled", "dense"])
def test_at_any_allocation_of_an_update_by_several_terms(device, scale):
    rows = fnp.array([1, 2])
    for number in itertools.count():
        w = fnp.array(np.ones((64, 4)))
        g = fnp.grad(lambda w: w[rows].sum() + w[rows + 1].sum())(w)
        w -= g if scale is None else scale * g
        del g
        with failing_allocation(number, device == "cpu") as made:
            with contextlib.suppress(torch.OutOfMemoryError, MemoryError):
                fnp.compute(w)
        assert_array_equal(np.asarray(w)[:4, 0], 1 - (scale or 1) * np.array([0, 1, 2, 1]))
        if len(made) <= number:
            break
    assert number > 1


def test_at_any_allocation_of_a_step_that_rebalances_a_factored_layer():
    W, H, idx = torch.arange(12.0).double().reshape(6, 2), torch.eye(2).double(), [[1], [4]]

    def step(layer):
        layer.step(H, idx, layer.squared_error(idx), 0.4)
        return layer.dense()

    expected = step(tritonops.FactoredLayer(W, stabilize_period=1))
    for number in itertools.count():
        layer = tritonops.FactoredLayer(W, stabilize_period=1)
        with failing_allocation(number) as made, contextlib.suppress(torch.OutOfMemoryError):
            step(layer)
        assert any(torch.allclose(layer.dense(), x) for x in (W, expected))
        if len(made) <= number:
            break


@pytest.mark.slow
def test_at_any_real_limit_on_the_hosts_memory():
    run_script(
        """
import resource, numpy as np, frontend as fnp
unlimited = resource.getrlimit(resource.RLIMIT_AS)
fnp.config.set(device="cpu")
def in_pieces(xp, w): w[...] = xp.where(w > 3, w * w, xp.abs(w - 1)) + w
def by_a_mask(xp, w): w[w > 3] += 1
def by_an_outer_product(xp, w): w += xp.outer(xp.ones(2**9), xp.ones(2**10))
start = np.arange(2.0**19).reshape(2**9, -1) % 7
for update in (in_pieces, by_a_mask, by_an_outer_product):
    update(np, expected := start.copy())
    failures = 0
    for room in (2**40, *range(0, 2**24, 2**20)):
        update(fnp, w := fnp.array(start))
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + room + 2**16, unlimited[1]))
        try:
            fnp.compute(w)
        except MemoryError:
            failures += 1
        resource.setrlimit(resource.RLIMIT_AS, unlimited)
        assert np.array_equal(np.asarray(w), expected), update
    assert failures, update
""",
        MALLOC_MMAP_THRESHOLD_="65536",  # or freed memory would stay in the process, and serve
        OMP_NUM_THREADS="1",
    )


@pytest.mark.gpu
def test_at_any_allocation_of_a_replayed_loop(kernels):
    sweep(LongLoop())


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:capturing a CUDA graph failed")
@GRAPHS
def test_at_any_allocation_of_a_capture(kernels, replayers, case):
    sweep(case(), WARM_UP, replayers.forget_graphs)
    assert replayers.have_a_graph()


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:capturing a CUDA graph failed")
@GRAPHS
def test_at_the_allocation_of_a_graphs_results(kernels, replayers, case):
    case = case()
    for _ in range(WARM_UP):
        case.runs_right()
    assert replayers.have_a_graph()
    assert any(has_failed(case, 0) for _ in range(40))  # one page serves 32 calls
    case.runs_right()


@contextlib.contextmanager
def little_room(device):
    """Lets this process have about `ROOM` more bytes of the GPU, and takes none from any other."""
    if not str(device).startswith("cuda"):
        yield
        return
    gc.collect()
    torch.cuda.empty_cache()
    limit, ballast = torch.cuda.memory_reserved() + ROOM, []
    torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.mem_get_info()[1])
    try:
        with contextlib.suppress(torch.OutOfMemoryError):  # fill the holes in what torch has reserved
            while torch.cuda.memory_reserved() <= limit:
                ballast.append(torch.empty(2 * ROOM, dtype=torch.uint8, device=device))
            pytest.fail("the limit does not hold")
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def with_a_large_temporary(w, v, column):
    w += 1
    total = fnp.cumsum(column[:, None] * w, 0)[-1]
    v += total
    return total


@pytest.mark.parametrize("is_jitted", [False, True], ids=["plain", "jit"])
def test_for_real_in_the_middle_of_a_plan(device, is_jitted):
    """A GPU is short of 512 MB for a while, and the host of 8 PB for good."""
    is_gpu, start = device.startswith("cuda"), np.arange(1024.0)
    step = fnp.jit(with_a_large_temporary) if is_jitted else with_a_large_temporary
    w, v, bystander = fnp.compute(fnp.array(start), fnp.array(start), fnp.array(start) * 2)
    column = fnp.broadcast_to(fnp.array([1.0]), (2**16 if is_gpu else 2**40,))
    with little_room(device):
        with pytest.raises(
            (MemoryError, RuntimeError), match=r"[Tt]ried to allocate|Unable to alloc"
        ) as caught:
            fnp.compute(step(w, v, column), w, v)
        assert "while running" in caught.value.__notes__[0]
        assert_array_equal(bystander + 1, 2 * start + 1)
        if is_jitted:  # the call has failed, whereas recorded work is only put off
            assert w.tolist() in (start.tolist(), (start + 1).tolist())
            assert_array_equal(v, start)
        else:
            assert_array_equal(w, start + 1)
    if is_gpu:
        if is_jitted:
            step(fnp.array(start), v, column)
        assert_array_equal(v, start + len(column) * (start + 1))


@pytest.mark.gpu
def test_for_real_in_a_call_of_tritonops(on):
    x = torch.ones(2**13, device=on)
    tritonops.outer(x[:16], x)
    with little_room(on):
        with pytest.raises(torch.OutOfMemoryError):
            tritonops.outer(x, x)
        assert tritonops.cumsum(x)[-1] == 2**13
    assert (tritonops.outer(x, x) == 1).all()


@pytest.mark.gpu
def test_a_failed_plan_gives_its_memory_back(kernels):
    x = fnp.array(np.ones(2**10))
    too_large = fnp.cumsum(fnp.cumsum(x[:, None] * x, 0).reshape(-1, 1) * x[:64], 0)[-1]  # 8 MB, then 512
    with little_room(kernels):
        before = torch.cuda.memory_allocated()
        with pytest.raises(torch.OutOfMemoryError):
            too_large.tolist()
        del too_large
        gc.collect()
        assert torch.cuda.memory_allocated() - before < 2**20


@pytest.mark.parametrize("sliced", [False, True])
def test_at_any_allocation_between_two_writes_under_jit(device, sliced):
    def step(w, v, rate, batch):
        w += rate
        v *= 2
        w += (w.cumsum(0) * batch).cumsum(1)
        w[0] -= v.cumsum(0)[-1]

    jitted, data = fnp.jit(step), np.arange(32.0).reshape(8, 4)
    for number in itertools.count(-2):  # two calls that work make the rate a run-time number
        arrays, expected = [fnp.array(data[:4]), fnp.array(data[4:])], [data[:4].copy(), data[4:].copy()]
        batch = fnp.array(data)[2:6] if sliced else fnp.array(data[2:6])
        step(*expected, number / 2, data[2:6])
        with failing_allocation(number if number >= 0 else 99, device == "cpu") as made:
            with contextlib.suppress(MemoryError, torch.OutOfMemoryError):
                jitted(*arrays, number / 2, batch)
        batch *= 0
        fnp.compute(batch)
        for array, new, old in zip(arrays, expected, (data[:4], data[4:])):
            assert array.tolist() in (new.tolist(), old.tolist())
        if len(made) <= number:
            break
    assert number
