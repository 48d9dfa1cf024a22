"""A loop's body is planned once, and a plan serves many sizes."""

import numpy as np
import pytest
from scripts import run_script

import frontend as fnp
from asv_benchmarks import scripts
from frontend._compiler.sizes import Range, Sizes, hint, is_multiple
from frontend._core.buffers import growth
from frontend._runtime import plans
from frontend.testing import assert_allclose

pytestmark = pytest.mark.usefixtures("fresh_plans")


def counts_of(f, *args):
    fnp.stats(reset=True)
    result = np.asarray(f(*args))
    return fnp.stats(), result


@pytest.mark.parametrize(
    ("script", "sizes"),
    [
        (scripts.householder, lambda steps: (steps,)),
        (scripts.variogram, lambda steps: (3000, 8 * steps)),
        (scripts.decoder, lambda steps: (1, 16, 2, steps // 2)),
    ],
    ids=["householder", "variogram", "decoder"],
)
def test_four_times_the_steps_need_no_more_plans(device, script, sizes):
    planned = []
    for steps in (48, 192):
        plans.forget_plans()
        counts, result = counts_of(script.body, fnp, *sizes(steps))
        assert_allclose(result, script.body(np, *sizes(steps)), 1e-7, 1e-9)
        planned.append(counts["plans"])
    assert planned[1] <= planned[0] <= 12


def diffuse(xp, steps):
    u = xp.asarray(np.sin(np.arange(50.0)))
    for _ in range(steps):
        u[1:-1] += 0.1 * (u[2:] - 2 * u[1:-1] + u[:-2])
        u[0] = u[1]
    return u


@pytest.mark.parametrize("depth", [64, 70, 77, 256])
def test_where_a_flush_falls_does_not_change_the_pieces(on_cpu, monkeypatch, depth):
    monkeypatch.setattr(growth, "depth_limit", depth)
    counts, result = counts_of(diffuse, fnp, 403)
    assert counts["plans"] <= 3
    assert_allclose(result, diffuse(np, 403), 1e-12, 1e-12)
    assert counts_of(diffuse, fnp, 803)[0]["plans"] == 0


def test_a_loop_starts_on_the_device_before_anything_is_read(device):
    fnp.stats(reset=True)
    u = diffuse(fnp, 100)
    assert fnp.stats()["launches"] > 0 and fnp.stats()["syncs"] == 0
    assert len(fnp.explain(u).steps) < 400


@pytest.mark.parametrize(
    "entry", ["(u * u).sum()", "u[:4].copy()", "u[100]", "u[::1000] * 1", "u[:100] @ u[:100]"]
)
@pytest.mark.parametrize("step", ["u[1:] = 0.5 * (u[1:] + u[:-1])", "u = u * .9; u[1:] += u[:-1] * .1"])
def test_what_a_loop_collects_on_the_side_keeps_no_state_alive(on_cpu, step, entry):
    loop = compile(f"for _ in range(1000): {step}; log.append({entry})", "user.py", "exec")
    theirs, ours = ({"u": xp.array(np.arange(20000.0)), "log": []} for xp in (np, fnp))
    before = fnp.stats(reset=True) and fnp.stats()["peak_bytes"]
    for scope in (theirs, ours):
        exec(loop, scope)
    assert fnp.stats()["peak_bytes"] - before < 40 * ours["u"].nbytes
    assert_allclose(fnp.stack(ours["log"]), theirs["log"], 1e-9)


def test_large_pending_results_do_not_keep_more_than_the_limit_alive(on_cpu, monkeypatch):
    monkeypatch.setattr(growth, "limit", 2**21)
    u, log = fnp.array(np.ones(20000)), []
    before = fnp.stats(reset=True) and fnp.stats()["peak_bytes"]
    for _ in range(600):
        u[1:] = 0.5 * (u[1:] + u[:-1])
        log.append(u > 0)  # an eighth of the state that it would keep
    assert fnp.stats()["peak_bytes"] - before < 600 * u.nbytes / 2
    assert all(entry.all() for entry in log[::50])


def test_a_fault_in_work_that_nobody_asked_for_is_raised_only_when_that_is_read(device):
    def total(x, is_bad):
        if is_bad:
            raise ArithmeticError("bad")
        return x.sum()

    logged = fnp.primitive(
        "logged", type_rule=lambda x, is_bad: fnp.ArraySpec((), x.dtype), gpu=total, reference=total
    )
    u, log = fnp.array(np.ones(9)), []
    for step in range(400):
        u[1:] = 0.5 * (u[1:] + u[:-1])
        log.append(logged(u, is_bad=step == 20))
    assert u.tolist() == [1] * 9 and log[19] == log[21] == log[-1] == 9
    with pytest.raises(ArithmeticError, match="bad"):
        log[20].item()


TEN_THOUSAND_SHAPES = """
import tracemalloc, numpy as np, frontend as fnp

x = fnp.array(np.arange(30000.0))

def peak_after(lengths):
    for length in lengths:
        assert (2 * x[:length] + 1).sum() == length**2
    return tracemalloc.get_traced_memory()[1]

peak_after(range(9990, 10000))  # or the planner's imports would count
tracemalloc.start()
print(peak_after(range(10000, 20000)), peak_after(range(20000, 30000)), fnp.stats()["plans"])
"""


@pytest.mark.slow
def test_ten_thousand_shapes_take_a_few_plans_and_bounded_memory():
    """Every length is past the host limit, so the first half fills the caches. They must start empty,
    as the peak depends on which of them are full at the same moment."""
    half_way, at_the_end, planned = map(int, run_script(TEN_THOUSAND_SHAPES, FRONTEND_DEVICE="cpu").split())
    assert 0 < planned <= 12 and at_the_end < 1.3 * half_way


def test_a_program_that_never_repeats_keeps_only_its_latest_plans(on_cpu, monkeypatch):
    monkeypatch.setattr(plans, "_MOST_VALUES", 2000)
    x, expected, kept = fnp.array(np.ones(3)), np.ones(3), []
    for number, name in enumerate(np.random.default_rng(0).choice(["sin", "cos", "tanh", "arctan"], 6000)):
        x, expected = getattr(fnp, name)(x), getattr(np, name)(expected)
        kept += [len(plans.by_walk)] * (number > 3000)
    assert_allclose(x, expected, 1e-12)
    assert 5 <= min(kept) <= max(kept) <= 20


def test_many_independent_results_share_one_plan(on_cpu):
    x = fnp.array(np.ones(3))
    results = [fnp.sin(x * number) for number in range(3000)]
    assert counts_of(lambda: fnp.compute(results)[0])[0]["plans"] <= 2
    assert max(len(plan.steps) for plan, _ in plans.by_walk.values()) <= 256
    assert_allclose(fnp.stack(results)[:, 0], np.sin(np.arange(3000)), 1e-12)


def test_sizes_that_settle_get_a_plan_of_their_own(on_cpu):
    for length in range(2, 9):
        x = fnp.array(np.ones(length))
        fnp.compute(x * 2)
    x = fnp.array(np.ones(77))
    assert [
        counts_of(lambda: fnp.compute([fnp.compute(x * 2) for _ in range(60)])[0])[0]["plans"]
        for _ in range(3)
    ] == [0, 1, 0]


def test_a_bad_index_names_the_size_in_hand(kernels):
    places = fnp.compute(fnp.array([1, 20]) + 0)
    fnp.stats(reset=True)
    for length in range(3, 12):
        with pytest.raises(IndexError, match=f"20 is out of bounds for axis 0 with size {length} "):
            fnp.array(np.ones(length))[places].tolist()
    assert fnp.stats()["plans"] == 3


def test_a_rewrite_that_looks_at_sizes_sees_every_size(device, monkeypatch):
    monkeypatch.setattr(plans, "_rewrites", dict(plans._rewrites))
    fnp.rewrite("nines")(lambda x: x.inputs[0].array if x.op == "sin" and x.shape == (9,) else None)
    kept = [length for length in range(2, 12) if np.asarray(fnp.sin(fnp.array(np.ones(length))))[0] == 1]
    assert kept == [9]


def test_explain_shows_the_sizes_in_hand(device):
    for length in range(2, 9):
        x = fnp.array(np.ones(length, np.float32))
        (step,) = fnp.explain(x + 1).steps
        assert (step.results, step.nbytes) == ((f"float32[{length}]",), 8 * length)


@pytest.mark.unguarded
def test_a_plan_for_fewer_elements_is_not_taken_past_32_bit_indices(kernels):
    """Only planned: at 2^31 elements the plan must change, although the size has grown by little."""
    sources = []
    for length in (2**30 + 1, 2**30 + 2, 2**30 + 3, 2**30 + 4, 2**31 + 5):
        sources.append(fnp.explain((fnp.arange(length) % 7).max()).steps[0].source)
    assert ["tl.program_id(0)\n    ny = tl.cast(a0, tl.int64)" in source for source in sources] == [
        False
    ] * 4 + [True]


@pytest.mark.gpu
@pytest.mark.unguarded
def test_a_plan_with_symbols_past_32_bit_indices(kernels, one_huge_test_at_a_time):
    x = fnp.compute((fnp.arange(2**31 + 100) % 7).astype(np.int8))
    fnp.stats(reset=True)
    for length in (2**30 + 1, 2**30 + 2, 2**30 + 3, 2**31 - 2**25, 2**31 + 5, 2**31 + 97):
        whole, rest = divmod(length, 7)
        assert fnp.compute(x[:length] + 1).sum() == 28 * whole + rest * (rest + 1) // 2
    assert fnp.stats()["plans"] < 12


def test_comparisons_of_symbols_become_guards():
    sizes = Sizes({16: Range(8, 64), 5: Range(1, 64)}, 0)
    n, m = sizes.symbols.values()
    assert (
        n > m
        and n * m != 7
        and m != 1
        and hint(n * m) == 80
        and is_multiple(n * m, 8)
        and not is_multiple(m, 5)
    )
    assert sizes.slot_of((n * m + 3) // 4) == 0
    exec(sizes.source(), scope := {})
    tried = {
        (16, 5): [20],
        (24, 2): [12],
        (8, 9): None,
        (8, 8): None,
        (12, 5): None,
        (16, 1): None,
        (72, 5): None,
    }
    assert {given: scope["evaluate"](*given) for given in tried} == tried
    assert [*range(m)] == [0, 1, 2, 3, 4]
    exec(sizes.source(), scope)
    assert scope["evaluate"](24, 2) is None and scope["evaluate"](24, 5) == [30]
