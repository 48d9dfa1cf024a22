"""An update by a block-sparse or an embedding gradient costs what it touches, however it is written."""

import inspect

import numpy as np
import pytest
from blocksparse_cases import exactly, problem
from implementations import not_interpreted
from sparse_models import OUTER, Blocks, Growth, Rows

import frontend as fnp
from frontend._core import buffers
from frontend.testing import assert_array_equal, assert_close


@pytest.fixture(params=[Blocks, Rows])
def model(request):
    return request.param()


def last_step(array):
    step = fnp.explain(array).steps[-1]
    return step.name, step.inplace


def updated(model, statement, W=None):
    """Run `statement` on W, in a scope that also holds the loss and both gradients."""
    scope = {"W": fnp.array(model.W) if W is None else W, "lr": 0.05, "np": np, "fnp": fnp}
    scope["loss"], (scope["g"], scope["gx"]) = fnp.value_and_grad(model.loss, (0, 1))(scope["W"], model.x)
    del W
    exec(compile(statement, "user.py", "exec"), scope)
    return scope


@pytest.mark.parametrize("statement", ["W -= lr * g", "W = W - lr * g"])
@pytest.mark.parametrize("reads", ["W loss gx g", "loss W g gx", "gx W loss g"])
def test_the_update_is_in_place_and_all_that_is_held_keeps_its_value(device, model, statement, reads):
    scope, growth = updated(model, statement), Growth()
    step = fnp.explain(scope["W"]).steps[-1]
    assert (step.name, step.inplace, step.location) == (model.step, True, ("user.py", 1))
    loss, g, gx = model.exact(model.W, model.x)
    expected = {"W": model.W - 0.05 * g, "loss": loss, "g": g, "gx": gx}
    for name in reads.split():
        fnp.compute(scope[name])
        assert name != "W" or growth.is_less_than_half_of(model.W)
        assert_close(scope[name], expected[name], magnitude=100)


@pytest.mark.parametrize(
    ("statement", "rate"),
    [
        ("W -= g * lr", 0.05), ("W += -lr * g", 0.05), ("W = -(lr * g) + W", 0.05), ("W -= g", 1),
        ("W -= lr * g / 4", 0.0125), ("W -= np.float64(lr) * g", 0.05), ("W -= lr * (g + 2 * g)", 0.15),
        ("W -= g / (1 + (gx * 0).sum() + 19)", 0.05), ("W -= fnp.full((1, 1), lr, W.dtype) * g", 0.05),
        ("fnp.subtract(W, lr * g, out=W)", 0.05), ("W[...] -= lr * g", 0.05),
        ("W.T[...] -= lr * g.T", 0.05), ("step = lr * g; W -= step", 0.05),
        ("W -= lr * sum([g, g, g])", 0.15), ("G = fnp.zeros_like(W); G += g; G += g; W -= lr * G", 0.1),
    ],
)  # fmt: skip
@not_interpreted
def test_other_ways_to_write_it(device, model, statement, rate):
    scope, growth = updated(model, statement), Growth()
    fnp.compute(scope["W"])
    assert growth.is_less_than_half_of(model.W)
    assert_close(scope["W"], model.W - rate * model.exact(model.W, model.x)[1], magnitude=100)


@pytest.mark.parametrize("name", ["merge_alpha", "merge_output", "inplace"])
def test_each_rewrite_can_be_excluded(device, model, name):
    merged = np.asarray(updated(model, "W -= lr * g")["W"])
    with fnp.config(exclude=name):
        W = updated(model, "W -= lr * g")["W"]
        assert (last_step(W)[0] == model.step) == (name == "inplace")
        assert name != "inplace" or not any(step.inplace for step in fnp.explain(W).steps)
        assert_close(
            W, merged, magnitude=0 if model.step == OUTER else 4, ulps=0 if model.step == OUTER else 4
        )
        unscaled = updated(model, "W -= g")["W"]
        assert (last_step(unscaled)[0] == model.step) == (name != "merge_output")


def test_a_scaled_gradient_is_one_product(device, model):
    scaled = updated(model, "scaled = lr * g")["scaled"]
    assert last_step(scaled) == (model.step, True)
    assert_close(scaled, 0.05 * model.exact(model.W, model.x)[1], magnitude=5)


@pytest.mark.parametrize(
    "statement",
    ["W = g - W", "W = W[0] - lr * g", "W -= W * g", "W -= lr * (g + 1)", "W -= lr * g[::-1]",
     "W -= lr / (g + 99)", "W -= g.astype(np.float16).astype(W.dtype)", "W = W - np.float64(lr) * g"],
)  # fmt: skip
def test_what_does_not_match_is_left_alone(on_cpu, model, statement):
    scope = updated(model, statement)
    assert last_step(scope["W"])[0] != model.step
    found, host = np.asarray(scope["W"]), {**scope, "W": model.W.copy(), "g": np.asarray(scope["g"])}
    exec(statement, host)
    assert_array_equal(found, host["W"], strict=True)


def test_a_product_that_starts_from_values_is_not_merged(device):
    W, x, y, *indices = problem((8, 7, 6, 5, 4, 3, 2))
    result = fnp.array(W) - 0.05 * fnp.nn.sparse_block_outer(fnp.full(W.shape, 2, W.dtype), x, y, *indices)
    assert_close(result, W - 0.05 * exactly(OUTER, np.full(W.shape, 2.0), x, y, *indices), magnitude=4)


def test_the_old_value_survives_where_it_is_held(device, model):
    scope = updated(model, "old = W.copy(); row = W[5] * 1; W -= lr * g")
    assert_close(scope["W"], model.W - 0.05 * model.exact(model.W, model.x)[1], magnitude=100)
    assert_array_equal(scope["old"], model.W)
    assert_array_equal(scope["row"], model.W[5])


def test_the_products_overwrite_their_first_operand(device):
    W, x, y, *indices = problem((8, 7, 6, 5, 4, 3, 2))
    assert last_step(fnp.nn.sparse_block_outer(W, x, y, *indices)) == (OUTER, True)
    assert last_step(fnp.nn.sparse_block_gemv(y, W, x, *indices)) == ("sparse_block_gemv", True)
    held = fnp.array(W)
    fnp.compute(fnp.nn.sparse_block_outer(held, x, y, *indices))
    assert_array_equal(held, W)


@pytest.mark.parametrize("dtype", [fnp.bfloat16, np.float64])
@pytest.mark.parametrize("kind", [Blocks, Rows])
@not_interpreted
def test_other_dtypes(device, kind, dtype):
    model = kind(dtype)
    scope, growth = updated(model, "W -= 0.0625 * g"), Growth()
    fnp.compute(scope["W"])
    assert growth.is_less_than_half_of(model.W)
    change = 0.0625 * np.asarray(scope["g"], float)  # in bfloat16, that has been rounded and the update not
    assert_close(
        scope["W"],
        model.W.astype(float) - change,
        magnitude=abs(change) * 2.0 ** (13 * (dtype != np.float64)),
    )


@not_interpreted
def test_weights_in_column_major_order(device, model):
    W = updated(model, "W -= lr * g", fnp.array(np.asfortranarray(model.W)))["W"]
    growth = Growth()
    fnp.compute(W)
    assert growth.is_less_than_half_of(model.W) and W.flags.f_contiguous
    assert_close(W, model.W - 0.05 * model.exact(model.W, model.x)[1], magnitude=100)


def test_the_gradient_of_a_gather_adds_at_repeats(device):
    x, weights = fnp.array([5.0, 6.0, 7.0]), np.array([1, 10, 100, 1000])
    g = fnp.grad(lambda x: (x[[2, 0, 2, 2]] * weights).sum())(x)
    x -= g
    assert last_step(x) == ("scatter_add", True)
    assert_array_equal(x, [-5, 6, -1094])
    assert_array_equal(g, [10, 0, 1101])


@pytest.mark.parametrize(
    "key", ["i", ":, i", "..., i", "i, j", "i, :, j", "i[:, None], j", "i, j, i", "np.arange(20) == 3"]
)
@not_interpreted
def test_gathers_along_any_axes(device, key):
    i, j = np.array([3, 19, 3, -1]), np.array([0, 7, 0, 2])
    host = np.random.default_rng(0).standard_normal((20, 24, 28)).astype(np.float32)
    index = eval(f"np.s_[{key}]", {"np": np, "i": i, "j": j})
    E, expected = fnp.array(host), host.astype(float)
    E -= 0.25 * fnp.grad(lambda E: (E[index] ** 2).sum())(E)
    assert last_step(E) == ("scatter_add", True)
    np.add.at(expected, index, -0.5 * host[index])
    assert_close(E, expected, magnitude=4)


def test_many_small_steps_on_one_row_do_not_vanish(device):
    E = fnp.array(np.ones((9, 8), np.float32))
    E += 2.0**-26 * fnp.grad(lambda E: E[np.full(512, 4)].sum())(E)
    assert_array_equal(E[:, 0], 1 + 2.0**-17 * (np.arange(9) == 4))


def test_tables_that_read_each_other_are_updated_one_at_a_time(device):
    model, j = Rows(), np.array([[1, 1, 2], [7, 1, 0]])
    i, tables = model.indices, [fnp.array(model.W), fnp.array(model.W * 2)]
    growth = Growth()
    loss, gradients = fnp.value_and_grad(lambda t: (t[0][i] * t[1][j]).sum() + t[0][j].sum())(tables)
    for table, g in zip(tables, gradients):
        table -= 0.5 * g
        fnp.compute(table)
    assert growth.is_less_than_half_of(model.W)
    first, second = model.W.astype(float), model.W * 2.0
    np.add.at(first, i, -model.W[j])
    np.add.at(first, j, -0.5)
    np.add.at(second, j, -0.5 * model.W[i])
    assert_close(tables[0], first, magnitude=9)
    assert_close(tables[1], second, magnitude=9)
    assert_close(loss, (model.W[i] * 2.0 * model.W[j] + model.W[j]).sum(dtype=float), magnitude=100)


def test_a_live_pull_back_does_not_force_a_copy_of_a_table(device):
    model = Rows()
    E = fnp.array(model.W)
    growth = Growth()
    rows, pull_back = fnp.vjp(lambda E: E[model.indices], E)
    E -= pull_back(model.x)[0]
    fnp.compute(E)
    assert growth.is_less_than_half_of(model.W)
    assert_array_equal(rows, model.W[model.indices])


@pytest.mark.parametrize("statement", ["W -= 1e-3 * g", "W = W - 1e-3 * g"])
@pytest.mark.parametrize(("depth", "pinned"), [*((depth, 2**28) for depth in (*range(3, 14), 256)), (256, 0)])
def test_a_loop_that_reads_nothing_never_needs_a_second_copy(
    on_cpu, monkeypatch, model, statement, depth, pinned
):
    """Wherever the flushes that nobody asked for happen to fall, and with every result kept."""
    monkeypatch.setattr(buffers.growth, "depth_limit", depth)
    monkeypatch.setattr(buffers.growth, "limit", pinned)
    scope, kept, exact = {"W": fnp.array(model.W)}, [], model.W.astype(float)
    growth = Growth()
    for _ in range(12):
        loss, (scope["g"], gx) = fnp.value_and_grad(model.loss, (0, 1))(scope["W"], model.x)
        exec(statement, scope)
        kept.append((loss, gx))
    fnp.compute(scope["W"])
    assert growth.is_less_than_half_of(model.W)
    for loss, gx in kept:
        expected = model.exact(exact, model.x)
        assert_close(loss, expected[0], magnitude=1000)
        assert_close(gx, expected[2], magnitude=200)
        exact = exact - 1e-3 * expected[1]
    assert_close(scope["W"], exact, magnitude=9)


def test_a_loop_of_outer_products_stays_in_place(on_cpu):
    start, x, y, *indices = problem((40, 30, 6, 5, 1, 1, 1))
    W, x, y = map(fnp.array, (start, x, y))
    growth = Growth()
    for _ in range(600):
        W = fnp.nn.sparse_block_outer(W, x, y, *indices)
    fnp.compute(W)
    assert growth.is_less_than_half_of(W)
    assert_close(W, exactly(OUTER, start, np.asarray(x), np.asarray(y), *indices, 600.0), ulps=300)


@pytest.mark.parametrize("statement", ["S = 0.9 * S + 0.1 * g * g", "S = 0.9 * S + g"])
def test_a_running_average_of_sparse_gradients_does_not_pile_up(on_cpu, statement):
    model = Rows()
    scope, statement = {"S": fnp.zeros(model.W.shape, np.float32)}, compile(statement, "user.py", "exec")
    for _ in range(300):
        scope["g"] = fnp.grad(model.loss)(model.W, model.x)
        exec(statement, scope)
    assert (
        sum(step.name == "scatter_add" for step in fnp.explain(scope["S"]).steps)
        <= buffers.growth.depth_limit // 2
    )


def test_several_large_tables_do_not_make_a_gradient_dense(on_cpu, monkeypatch):
    monkeypatch.setattr(buffers.growth, "limit", 1000)
    model = Rows()
    tables = [fnp.array(model.W) for _ in range(4)]
    growth = Growth()
    gradients = fnp.grad(lambda t: fnp.stack([E[model.indices] for E in t]).prod(0).sum())(tables)
    for table, g in zip(tables, gradients):
        table -= 0.5 * g
    fnp.compute(tables)
    assert growth.is_less_than_half_of(model.W)


@not_interpreted
def test_updates_inside_and_through_a_scan(device):
    model = Rows()
    E, steps = fnp.array(model.W), fnp.array(model.indices)
    E -= 0.5 * fnp.grad(lambda E: fnp.scan(lambda i, total: total + E[i].sum(), steps, np.float32(0))[-1])(E)
    assert last_step(E) == ("scatter_add", True)
    expected = model.W.astype(float)
    np.add.at(expected, model.indices, -0.5)
    assert_close(E, expected, magnitude=2)
    inside = fnp.scan(lambda i, E: E - 0.5 * fnp.grad(lambda E: E[i].sum())(E), steps, fnp.array(model.W))
    assert_close(inside[-1], expected, magnitude=2)


def test_a_rewritten_step_keeps_its_line_in_errors(kernels):
    W, x, y, iIdx, oIdx = problem((8, 7, 6, 5, 4, 3, 2))
    iIdx[0, 0] = 8
    W, other = fnp.array(W), fnp.array(W)
    g = fnp.nn.sparse_block_outer(fnp.zeros_like(W), x, y, fnp.array(iIdx), oIdx)
    line = inspect.currentframe().f_lineno + 1
    W -= 0.05 * g
    assert last_step(W) == (OUTER, True)
    with pytest.raises(IndexError, match=f"block index 8 is out of range .*{__file__}:{line}"):
        np.asarray(W)
    assert np.isfinite(np.asarray(other)).all()


@pytest.mark.gpu
@pytest.mark.unguarded
def test_a_step_on_four_gigabytes_allocates_no_second_copy(kernels):
    import torch

    _, x, y, iIdx, oIdx = problem((1, 1, 128, 128, 4, 4, 256))
    iIdx, oIdx = np.random.default_rng(0).integers(256, size=(2, *iIdx.shape))
    W = fnp.compute(fnp.full((256, 256, 128, 128), 0.5, np.float32))
    torch.cuda.reset_peak_memory_stats()
    before, losses = torch.cuda.memory_allocated(), []
    for _ in range(100):
        loss, g = fnp.value_and_grad(lambda W: (fnp.nn.sparse_block_gemv(y, W, x, iIdx, oIdx) ** 2).sum())(W)
        W -= 1e-5 * g
        losses.append(loss)
    fnp.compute(W)
    assert torch.cuda.max_memory_allocated() - before < W.nbytes / 20
    assert losses[-1] < 0.5 * losses[0]
