"""What runs, by its counts of kernels, compiles and copies."""

import numpy as np
import pytest

import frontend as fnp
from frontend._core.node import literal, placeholder
from frontend._ir.program import program_between
from frontend.testing import assert_array_equal, assert_close

RNG = np.random.default_rng(0)


def stored(*shape, dtype=np.float32):
    return fnp.array(RNG.standard_normal(shape).astype(dtype))


def names(*arrays):
    return [step.name for step in fnp.explain(*arrays).steps]


def counts_of(*arrays):
    fnp.stats(reset=True)
    fnp.compute(*arrays)
    return fnp.stats()


def test_recording_and_explaining_run_nothing(device):
    x = stored(8)
    fnp.stats(reset=True)
    y = fnp.tanh(x).sum()
    line = test_recording_and_explaining_run_nothing.__code__.co_firstlineno + 3
    step = fnp.explain(y).steps[-1]
    assert step.location == (__file__, line)
    assert (step.source is None) == (device == "cpu")
    assert f"{__file__}:{line}" in str(fnp.explain(y))
    assert (fnp.stats()["launches"], fnp.stats()["compiles"]) == (0, 0)
    assert fnp.compute(y) is y and not fnp.explain(y).steps


def test_a_chain_over_views_is_one_kernel(kernels):
    a, b = stored(40, 48), stored(48, 41)
    y = fnp.tanh(a * 2 + b.T[1:]) - a[::-1, :1]
    assert counts_of(y)["launches"] == 1
    assert_close(
        y, np.tanh(np.asarray(a, float) * 2 + np.asarray(b).T[1:]) - np.asarray(a)[::-1, :1], magnitude=9
    )


def test_producers_and_gathers_fuse_into_a_reduction(kernels):
    a = stored(40, 48)
    assert len(names((fnp.exp(a[np.array([3, 1, 3])]) * a[0]).sum(1))) == 1


def test_results_that_share_their_inputs_share_a_kernel(kernels):
    g, mean, w = stored(64), stored(64), stored(64)
    mean += 0.1 * (g - mean)
    w -= 0.01 * mean
    (step,) = fnp.explain(mean, w).steps
    assert step.inplace and len(step.results) == 2


def test_fusion_can_be_excluded(kernels):
    y = fnp.tanh(stored(8) * 2) + 1
    with fnp.config(exclude="fuse"):
        assert names(y) == ["multiply", "tanh", "add"]


def test_new_scalars_and_offsets_reuse_the_plan(device):
    a = stored(50, 9)
    expected = np.array(a)
    for i in range(20):
        if i == 1:
            fnp.stats(reset=True)
        a[i + 1, 2:] += a[i, 2:] * (i / 7)
        expected[i + 1, 2:] += expected[i, 2:] * (i / 7)
        fnp.compute(a)
    assert (fnp.stats()["plans"], fnp.stats()["compiles"]) == (0, 0)
    assert_array_equal(a, expected)


def test_a_programs_literals_have_the_same_order_wherever_they_are_allocated():
    """Or a `jit` function that is recorded again would be planned again, as another program."""

    def program():
        start = placeholder(fnp.zeros(())._cell.node.type)
        end = sum([literal(np.float64(number), start.type) for number in range(30)], start)
        return program_between([start], [end])

    first, *others = [[x.dynamic for x in one.literals] for one in [program() for _ in range(3)]]
    assert sorted(first) == [*range(30)] and others == [first, first]


def test_compiles_grow_with_buckets_not_sizes(kernels):
    fnp.stats(reset=True)
    for n in range(1, 301):
        assert abs((fnp.array(np.ones(n)) * (1 / n)).sum().item() - 1) < 1e-9
    assert fnp.stats()["compiles"] <= 8


def test_a_loop_that_reads_nothing_repeats_its_plans():
    with fnp.config(device="cpu"):
        x = stored(4)
        for step in range(3000):
            if step == 1000:
                fnp.stats(reset=True)
            x = fnp.tanh(x * 1.01 + 0.5) - x
    assert fnp.stats()["launches"] > 7000
    assert fnp.stats()["plans"] == 0


def test_assignment_does_not_copy_the_array(device):
    a = stored(2000)
    held = a[5]
    fnp.stats(reset=True)
    before = fnp.stats()["peak_bytes"]
    for i in range(3):
        a[i], a[i + 9] = a[i + 9], a[i]
    a[np.array([7, 8])] = 0
    fnp.compute(a)
    assert fnp.stats()["peak_bytes"] - before < a.nbytes / 2
    assert held == a[5]


def test_a_mask_assignment_does_not_wait(kernels):
    a = stored(64)
    fnp.stats(reset=True)
    a[a < 0] = 0
    assert counts_of(a)["launches"] == 1 and fnp.stats()["syncs"] == 0


def test_an_update_overwrites_while_the_loss_and_gradient_are_held(device):
    W, x = stored(40, 48), stored(3, 40)
    before, inputs = np.asarray(W, float), np.asarray(x, float)
    loss, g = fnp.value_and_grad(lambda W: ((x @ W) ** 2).sum() + (W * W).sum())(W)
    W -= 0.1 * g
    address = W._cell.node.args[0].buffer.data
    assert fnp.explain(W).steps[-1].inplace
    fnp.compute(W)
    assert (
        np.shares_memory(W._cell.node.buffer.data, address)
        if device == "cpu"
        else W._cell.node.buffer.data is address
    )
    expected = 2 * inputs.T @ inputs @ before + 2 * before
    assert_close(g, expected, magnitude=500)
    assert_close(W, before - 0.1 * expected, magnitude=50)
    assert_close(loss, ((inputs @ before) ** 2).sum() + (before**2).sum(), ulps=16)


def test_a_large_pending_reader_is_not_run_to_free_a_small_buffer(kernels):
    v = stored(64)
    expected = np.asarray(v)[:, None] - np.asarray(v)
    differences = v[:, None] - v
    v += 1
    (step,) = fnp.explain(v).steps
    assert not step.inplace
    fnp.compute(v)
    assert_array_equal(differences, expected)


def test_products_with_a_vector_reach_gemv(device):
    A, x, y = stored(30, 20), stored(20), stored(30)
    for product in (A @ x, y @ A, A.T @ y, fnp.dot(A, x)):
        assert names(product) == ["gemv"]
    assert names(fnp.outer(x, y)) == ["outer"]
    assert names(A @ A.T) == ["matmul"]
    with fnp.config(exclude=["gemv"]):
        assert names(A @ x) == ["matmul"]


@pytest.mark.parametrize(
    "update", ["A += 0.3 * product", "A -= product * 0.3", "A = A - product", "A = product + A"]
)
def test_a_rank_one_update_is_one_pass_in_place(device, update):
    A, x, y = stored(30, 20), stored(30), stored(20)
    host = {"A": np.array(A), "product": np.outer(np.asarray(x), np.asarray(y))}
    lazy = {"A": A, "product": fnp.outer(x, y)}
    del A
    for scope in (host, lazy):
        exec(update, scope)
    assert [(step.name, step.inplace) for step in fnp.explain(lazy["A"]).steps] == [("ger_", True)]
    with fnp.config(exclude="merge_output"):
        assert "ger_" not in names(lazy["A"])
    counts = counts_of(lazy["A"])
    assert (counts["launches"], counts["copies"]) == (1, 0)
    assert_array_equal(lazy["A"], host["A"])
    assert_array_equal(lazy["product"], host["product"])


def test_a_watched_rate_is_still_a_number_to_ger(device):
    x = fnp.array([1.0, 2.0])
    assert fnp.grad(lambda rate: (fnp.array(np.ones((2, 2))) - rate * fnp.outer(x, x)) ** 2)(0.5) == 7


def test_a_16_bit_rank_one_update_is_one_pass_in_place(kernels):
    A, x, y = (stored(*shape, dtype=np.float16) for shape in ((30, 20), (30,), (20,)))
    expected = np.asarray(A) + 0.3 * np.outer(np.asarray(x), np.asarray(y))
    A += 0.3 * fnp.outer(x, y)
    assert [step.inplace for step in fnp.explain(A).steps] == [True]
    assert_array_equal(A, expected)


def test_eager_runs_each_op_at_the_call(device):
    with fnp.config(eager=True):
        assert not fnp.explain(stored(4) + 1).steps


def test_an_op_that_ends_in_a_reshape_has_the_users_line(device):
    A = stored(5, 6)
    for f in (lambda: A @ A[0], lambda: A.sum(1, keepdims=True), lambda: A.argmax(1, keepdims=True)):
        assert fnp.explain(f()).steps[-1].location == (__file__, f.__code__.co_firstlineno)
