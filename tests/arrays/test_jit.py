"""`jit(f)` gives what `f` would. Each function is called often enough to become a CUDA graph."""

import contextvars
import functools
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from jit_support import counted
from sparse_models import Blocks, Growth, Rows

import frontend as fnp
from frontend._core.trees import leaves
from frontend.testing import assert_array_equal, assert_close
from tritonops.runtime.graphs import Graph

pytestmark = pytest.mark.unguarded  # CUDA graphs share their memory, guard bands and all
CALLS = range(6)
RNG = np.random.default_rng(0)
scale = 2.0


def layers(x, W, gain=1.0):
    """Long enough for a graph, and exact on small whole numbers."""
    for _ in range(4):
        x = (x @ W) % 7 * gain
    return x


def whole(*shape):
    return RNG.integers(0, 7, shape).astype(np.float32)


def test_a_recording_serves_new_arrays_and_floats(device):
    jitted, recordings = counted(layers)
    W = whole(8, 8)
    given = [(whole(4, 8), float(call)) for call in CALLS]
    on_device = fnp.array(W)
    results = [jitted(fnp.array(x), on_device, gain=gain) for x, gain in given]
    for result, (x, gain) in zip(results, given):  # read last, so no later call may have overwritten them
        assert_array_equal(result, layers(x, W, gain))
    assert len(recordings) == 2  # the second finds that the float varies


def test_a_replay_plans_and_compiles_nothing(device):
    jitted, x, W = fnp.jit(layers), fnp.array(whole(4, 8)), fnp.array(whole(8, 8))
    for call in range(10):
        if call == 5:
            fnp.stats(reset=True)
        x = jitted(x, W, 1.0 + call % 2)
    counts = fnp.stats()
    assert (counts["plans"], counts["compiles"], counts["syncs"]) == (0, 0, 0)
    assert counts["copies"] <= 2 * 5 and not fnp.explain(x).steps


def test_shapes_dtypes_aliases_settings_and_other_arguments_record_again():
    with fnp.config(device="cpu"):
        jitted, recordings = counted(lambda a, b, n=1: a * n + b)
        a, b = fnp.ones(2), fnp.ones(2)
        calls = [(a, b), (a, a), (a, b, 2), (a, b, True), (a, b, 2.0), (a[:1], b), (a.astype("f4"), b)]
        for args in calls * 2:
            assert_array_equal(jitted(*args), np.asarray(args[0]) * (*args, 1)[2] + np.asarray(args[1]))
        with fnp.config(tf32=True):
            jitted(a, b)
    assert len(recordings) == len(calls) + 1


def test_float_arguments_keep_python_arithmetic_and_promotion(device):
    jitted, recordings = counted(lambda x, t: (x / (1 - 0.5**t), -t))
    for t in (1.0, 2.0, 0.1):
        result, negated = jitted(fnp.ones(3, np.float32), t)
        assert result.dtype == np.float32 and negated == -t
        assert_array_equal(result, np.ones(3, np.float32) / (1 - 0.5**t))
    assert jitted(fnp.ones(3, np.float32), np.float64(1))[0].dtype == np.float64
    assert len(recordings) == 3


def test_minibatches_share_a_recording(device):
    data, W = whole(25, 8), whole(8, 8)
    jitted, recordings = counted(layers)
    on_device, weights = fnp.array(data), fnp.array(W)
    for start in (0, 4, 1, 21, 7, 7):
        for batch in (np.s_[start : start + 4], np.s_[start : start + 4, ::-1]):
            assert_array_equal(jitted(on_device[batch], weights), layers(data[batch], W))
    assert len(recordings) == 2


def test_writes_to_arguments_and_their_aliases_are_replayed(device):
    def shift(a, row, W):
        row += 1
        a[1:] = layers(a[:-1], W)
        return row

    jitted, expected, W = fnp.jit(shift), whole(6, 8), whole(8, 8)
    a, weights = fnp.array(expected), fnp.array(W)
    for call in CALLS:
        before, earlier, pending = expected.copy(), a.copy(), a + 1
        shift(expected, expected[call], W)[0] = 3
        jitted(a, a[call], weights)[0] = 3
        assert_array_equal(a, expected)
        assert_array_equal(earlier, before)
        assert_array_equal(pending, before + 1)


def test_closed_over_arrays_are_read_afresh_and_updated_in_place(device):
    expected, total = whole(64, 64), np.zeros((), np.float32)
    W, running = fnp.array(expected), fnp.array(total)

    def step(x, W=W, running=running):
        y = layers(x, W)
        W *= -1
        running += y.sum()
        return y

    jitted = fnp.jit(step)
    for call in CALLS:
        x = whole(2, 64)
        W[call] += 1
        expected[call] += 1
        fnp.compute(W)
        growth = Growth()
        assert_array_equal(jitted(fnp.array(x)), step(x, expected, total))
        assert growth.is_less_than_half_of(expected)
    assert_array_equal(W, expected)
    assert_array_equal(running, total)


def test_weights_that_move_are_followed(device):
    """A graph has their address built in."""

    def step(W, x):
        W += layers(x, W)
        W %= 7

    jitted, x = fnp.jit(step), whole(8, 8)
    expected = [whole(8, 8), whole(8, 8)]
    weights, given = [fnp.array(W) for W in expected], fnp.array(x)
    for which in [0] * 5 + [1, 0] * 4:
        jitted(weights[which], given)
        step(expected[which], x)
    for W, wanted in zip(weights, expected):
        assert_array_equal(W, wanted)


def test_results_of_every_size_and_dtype_come_back(device):
    def several(x, W):
        y = layers(x, W)
        return {
            "y": y,
            "again": y,
            "x": x,
            "view": y.T[1:],
            "mask": y[0, :3] > 2,
            "sum": y.sum(),
            "none": y[:0],
        }

    jitted, W = fnp.jit(several), whole(70, 70)
    given, weights = [whole(70, 70) for _ in range(40 if "cuda" in device else 2)], fnp.array(W)
    for result, x in zip([jitted(fnp.array(x), weights) for x in given], given):
        for name, wanted in several(x, W).items():
            assert_array_equal(result[name], wanted)
    result["y"][0, 1] = -1
    assert result["view"][0, 0] == result["again"][0, 1] == -1


def test_rebinding_a_named_variable_records_again(monkeypatch):
    with fnp.config(device="cpu"):
        shift, table = fnp.ones(2), np.zeros(2)
        jitted = fnp.jit(lambda x: x * scale + shift + table)
        assert jitted(fnp.ones(2)).tolist() == [3, 3]
        monkeypatch.setitem(globals(), "scale", 5.0)
        assert jitted(fnp.ones(2)).tolist() == [6, 6]
        shift = fnp.zeros(2)
        assert jitted(fnp.ones(2)).tolist() == [5, 5]
        table[0] = 1
        assert jitted(fnp.ones(2)).tolist() == [6, 5]


def test_containers_and_numpy_arguments_are_changed_as_the_function_changes_them():
    @fnp.jit
    def step(state, host):
        state["w"] = state["w"] + host
        host *= 2

    with fnp.config(device="cpu"):
        state, host = {"w": fnp.zeros(2)}, np.ones(2)
        for _ in range(3):
            step(state, host)
    assert (state["w"].tolist(), host.tolist()) == ([7, 7], [8, 8])


def test_an_array_kept_in_an_object_is_right_and_warns():
    class Model:
        def step(self):
            self.w = self.w + 1

    with fnp.config(device="cpu"), pytest.warns(RuntimeWarning, match="changes the attribute w"):
        model = Model()
        model.w, step = fnp.zeros(2), fnp.jit(model.step)
        for _ in range(4):
            step()
    assert model.w.tolist() == [4, 4]


@pytest.mark.usefixtures("on_cpu")
class TestStateInObjects:
    def test_an_array_that_is_replaced_is_followed_while_the_old_one_lives(self):
        model = SimpleNamespace(layers=[{"w": fnp.ones(1)}])
        jitted, kept = fnp.jit(lambda x: x * model.layers[0]["w"]), []
        for value in (2.0, 3.0, 4.0):
            kept.append(dict(model.layers[0]))
            if value == 4:
                model.layers = [{}]
            model.layers[0]["w"] = fnp.array([value])
            assert jitted(fnp.ones(1)).tolist() == [value]

    def test_swapped_arrays_and_kept_floats_are_right_and_warn(self):
        def step(m, dt):
            m.t += dt
            m.b[...] = m.a + m.t
            m.a, m.b = m.b, m.a

        ours, theirs = (SimpleNamespace(t=0.0, a=xp.zeros(1), b=xp.zeros(1)) for xp in (fnp, np))
        jitted = fnp.jit(functools.partial(step, ours))
        with pytest.warns(RuntimeWarning, match="simply called"):
            for dt in (0.5, 1.0, 2.0):
                jitted(dt), step(theirs, dt)
        assert (type(ours.t), ours.t, ours.a.tolist()) == (float, 3.5, theirs.a.tolist())

    def test_a_number_that_the_function_changes_goes_on_changing(self):
        class Optimiser:
            __slots__ = ("t",)

            @fnp.jit
            def step(self, w):
                self.t += 1
                w -= self.t

        optimiser = Optimiser()
        optimiser.t, w = 0, fnp.zeros(1)
        with pytest.warns(RuntimeWarning, match="changes the attribute t"):
            for _ in range(4):
                optimiser.step(w)
        assert (optimiser.t, w.item()) == (4, -10)

    @pytest.mark.filterwarnings("ignore:jit. f changes the variable count")
    def test_a_counter_in_a_closure_counts(self):
        @fnp.jit
        def f(x):
            nonlocal count
            count += 1
            return x * count

        for _ in range(2):
            count = 0
            assert [f(fnp.ones(1)).item() for _ in range(3)] == [1, 2, 3]

    def test_a_failure_leaves_the_arrays_that_were_there(self):
        model = SimpleNamespace(w=fnp.ones(1), history=[])

        def step(x):
            model.w, model.momentum = model.w - x, x * 2
            model.history += [x + 1, x + 2]
            print(model.w)

        with pytest.raises(RuntimeError, match="cannot be read"):
            fnp.jit(step)(fnp.ones(1))
        assert (model.w.tolist(), model.history, hasattr(model, "momentum")) == ([1], [], False)

    def test_an_argument_may_be_changed_and_read_under_two_names(self):
        params = {"w": fnp.ones(1)}

        def step(given):
            given["w"] = given["w"] + 1
            return params["w"] * 2

        with pytest.warns(RuntimeWarning, match="under another name"):
            assert fnp.jit(step)(params).tolist() == [4]
        with pytest.raises(ValueError, match="under another name, and has a side effect"):
            fnp.jit(lambda given: print("stepping") or step(given))(params)
        assert params["w"].tolist() == [2]

    def test_floats_and_containers_keep_their_classes(self):
        class Options(dict):
            def __init__(self, **items):
                super().__init__(items)
                self.__dict__ = self

        class Layers(list):
            def __init__(self, *layers):
                super().__init__(layers)

        jitted = fnp.jit(lambda xs, options: sum(xs) * options.rate * isinstance(options.rate, float))
        for rate in (1.0, 5.0):
            assert jitted(Layers(fnp.ones(1), fnp.ones(1)), Options(rate=rate)).tolist() == [2 * rate]


def test_a_float_may_shorten_the_plan(device):
    def step(W, x, rate):
        W -= rate * fnp.outer(W @ x, x)

    jitted, W, x = fnp.jit(step), fnp.array(np.eye(2)), fnp.array([1.0, 0])
    for _ in CALLS:
        jitted(W, x, 0.5)
    assert W.tolist() == [[0.5 ** len(CALLS), 0], [0, 1]]


@pytest.mark.gpu
def test_a_snapshot_of_the_weights_costs_later_calls_nothing(kernels):
    def step(W, x):
        W += layers(x, W)
        W %= 7

    expected, x = whole(8, 8), whole(8, 8)
    jitted, W, given = fnp.jit(step), fnp.array(expected), fnp.array(x)
    for call in range(100):
        if call == 90:
            best, wanted = W.copy(), expected.copy()
        fnp.stats(reset=True)
        jitted(W, given), step(expected, x)
    assert fnp.stats()["copies"] == 0
    assert_array_equal(fnp.stack([W, best]), [expected, wanted])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x, t: print(x), "cannot be read.*Use where"),
        (lambda x, t: x if x.sum() > 0 else -x, "cannot be read.*Use where"),
        (lambda x, t: x[x > 0], "cannot be read.*Use where"),
        (lambda x, t: np.asarray(x), "cannot be read"),
    ],
)
def test_what_cannot_be_replayed_raises_and_changes_nothing(device, body, message):
    def writes_first(x, t):
        x += 1
        return body(x, t)

    x = fnp.ones(2)
    with pytest.raises(RuntimeError, match=f"jit: .*{message}"):
        fnp.jit(writes_first)(x, 1.0)
    assert x.tolist() == [1, 1]


def test_reading_a_closed_over_array_raises():
    with fnp.config(device="cpu"), pytest.raises(RuntimeError, match="cannot be read"):
        limit = fnp.array(2.0)
        fnp.jit(lambda x: x * limit.item())(fnp.ones(2))


def test_bad_arguments():
    with pytest.raises(TypeError, match="expected a function"):
        fnp.jit(3)


def test_gradients_go_through_and_inside(device):
    inner = fnp.jit(lambda x, c: (x * x * c).sum())
    for c in (1.0, 2.0, 3.0):
        for gradient in (fnp.grad(inner), fnp.jit(fnp.grad(inner))):
            assert gradient(fnp.array([1.0, 2]), c).tolist() == [2 * c, 4 * c]


def test_a_scan_and_kernels_of_tritonops_are_replayed(device):
    def f(x, W, labels):
        states = fnp.scan(lambda row, h: fnp.tanh(h @ W + row), sequences=x, outputs_info=x[0] * 0)
        return fnp.nn.ctc(fnp.cumsum(states, 0) @ W @ W, labels, [6, 5]).sum()

    both, W = fnp.value_and_grad(f, (0, 1)), fnp.array(whole(4, 4) / 9)
    jitted = fnp.jit(both)
    for _ in CALLS if "cuda" in device else range(2):
        args = fnp.array(whole(6, 2, 4) / 9), W, fnp.array(RNG.integers(1, 4, (2, 2)))
        (value, gradients), (wanted, expected) = jitted(*args), both(*args)
        for got, plain in zip((value, *gradients), (wanted, *expected)):
            assert_close(got, plain, magnitude=100)


@pytest.mark.parametrize("make", [Blocks, Rows])
@pytest.mark.parametrize("update_inside", [True, False])
def test_sparse_updates_stay_merged(device, make, update_inside):
    model = make(np.float64)

    def step(W, x, rate):
        g = fnp.grad(model.loss)(W, x)
        if not update_inside:
            return g
        W -= rate * g

    jitted, W, x, expected = fnp.jit(step), fnp.array(model.W), fnp.array(model.x), model.W
    for call in CALLS if "cuda" in device else range(2):
        rate, growth = 0.001 * (call + 1), Growth()
        if (g := jitted(W, x, rate)) is not None:
            W -= rate * g
        fnp.compute(W)
        assert growth.is_less_than_half_of(model.W)
        expected = expected - rate * model.exact(expected, model.x)[1]
    assert_close(W, expected, magnitude=100)


def test_effects_happen_once_a_call_and_in_order(device):
    seen = []

    def note(x):
        seen.append(x.sum().item())
        return x

    log = fnp.primitive("log", type_rule=lambda x: x, gpu=note, reference=note, effect=True)

    @fnp.jit
    def f(x):
        log(x + 1), log(x)
        return x

    for call in CALLS:
        f(fnp.array([float(call)]))
    assert seen == [value for call in CALLS for value in (call + 1, call)]


def test_a_bad_index_fails_the_results_of_that_call_only(kernels):
    jitted = fnp.jit(lambda x, W, i: (layers(x, W)[i], x + 1))
    x, W = whole(4, 8), whole(8, 8)
    given = fnp.array(x), fnp.array(W)
    results = [jitted(*given, fnp.array([9 if call == 4 else call % 4])) for call in CALLS]
    for call, (picked, other) in enumerate(results):
        assert_array_equal(other, x + 1)
        if call == 4:
            with pytest.raises(IndexError, match="9 is out of bounds"):
                picked.tolist()
        else:
            assert_array_equal(picked, layers(x, W)[[call % 4]])


def test_threads_share_a_function(device):
    jitted, W, results = fnp.jit(layers), whole(8, 8), {}
    given, weights = [whole(4, 8) for _ in range(3)], fnp.array(W)

    def work(number):
        results[number] = [jitted(fnp.array(given[number], device=device), weights) for _ in CALLS]

    threads = [threading.Thread(target=work, args=(number,)) for number in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for number, x in enumerate(given):
        assert_array_equal(fnp.stack(results[number]), [layers(x, W)] * len(CALLS))


@pytest.fixture
def replays(monkeypatch):
    """A list that grows at each replay of a CUDA graph."""
    seen, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: seen.append(replay(graph)))
    return seen


@pytest.mark.gpu
@pytest.mark.parametrize("changes", [False, True], ids=["steady", "changing"])
def test_a_flush_that_repeats_becomes_a_graph_with_no_jit(kernels, fresh_plans, replays, changes):
    def train(xp, bad_step=None):
        rng, results = np.random.default_rng(1), []
        W = xp.array(rng.integers(0, 3, (8, 8)).astype(float))
        for step in range(60):
            gain, row = (1.0 + step % 3, step % 2) if changes else (2.0, 1)
            x, index = xp.array(rng.integers(0, 3, (4, 8)).astype(float)), 9 if step == bad_step else step % 4
            y = layers(x, W, gain)
            W[row] += y[row]
            W %= 5
            results.append(fnp.compute(y[xp.array([index])], y.sum(), W)[:2])
        return results, W

    (results, W), (expected, expected_W) = train(fnp, bad_step=50), train(np)
    assert len(replays) > (3 if changes else 30)
    with pytest.raises(IndexError, match="9 is out of bounds"):
        results.pop(50)[0].tolist()
    del expected[50]
    for got, wanted in zip(leaves([results, W]), leaves([expected, expected_W]), strict=True):
        assert_array_equal(got, wanted)


def add_power(w, A, rate):
    w += rate * abs(A @ A @ A @ A)
    return fnp.compute(w)


@pytest.mark.gpu
def test_a_number_that_changes_once_gets_a_new_graph(kernels, fresh_plans, replays):
    w, A = fnp.array(np.zeros((4, 4))), fnp.array(np.eye(4))
    for rate in (1.0, 2.0):
        replays.clear()
        for _ in range(100):
            add_power(w, A, rate)
        assert len(replays) > 30
    assert_array_equal(w, 300 * np.eye(4))


@pytest.mark.gpu
@pytest.mark.parametrize("wrap", [lambda f: f, fnp.jit], ids=["plain", "jit"])
def test_an_interrupted_graph_updates_once(kernels, fresh_plans, ctrl_c, monkeypatch, wrap):
    w, A, step = fnp.array(np.zeros((4, 4))), fnp.array(np.eye(4)), wrap(add_power)
    for _ in range(30):
        step(w, A, 1.0)

    def interrupted(graph, replay=torch.cuda.CUDAGraph.replay):
        replay(graph)
        signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(torch.cuda.CUDAGraph, "replay", interrupted)
        step(w, A, 1.0)
    assert_array_equal(w, 31 * np.eye(4))


@pytest.mark.gpu
def test_a_kept_result_of_a_repeated_flush_keeps_no_other_alive(kernels, fresh_plans, replays):
    B, C, D = (fnp.array(whole(*shape)) for shape in ((512, 8), (8, 256), (8, 2)))
    kept = [fnp.compute(B @ C, B @ D)[1] for _ in range(24)]
    before = torch.cuda.memory_allocated()
    kept += [fnp.compute(B @ C, B @ D)[1] for _ in range(24)]
    assert replays and torch.cuda.memory_allocated() - before <= 2 * 24 * kept[0].nbytes


@pytest.mark.gpu
def test_a_thread_may_wait_while_another_captures(kernels, fresh_plans, replays):
    stop, errors = threading.Event(), []

    def wait():
        try:
            while not stop.wait(1e-4):
                fnp.synchronize()
        except Exception as error:
            errors.append(error)

    w, A = fnp.array(np.zeros((4, 4))), fnp.array(np.eye(4))
    add_power(w, A, 1.0)
    (thread := threading.Thread(target=wait)).start()
    try:
        for _ in range(29):
            add_power(w, A, 1.0)
    finally:
        stop.set()
        thread.join()
    assert replays and not errors
    assert_array_equal(w, 30 * np.eye(4))


@pytest.mark.gpu
def test_a_new_thread_runs_a_plan_before_it_captures_it(kernels, fresh_plans, replays):
    jitted, x, W = fnp.jit(layers), whole(4, 8), whole(8, 8)
    arguments = fnp.compute(fnp.array(x), fnp.array(W))
    jitted(*arguments), jitted(*arguments)
    context = contextvars.copy_context()  # the same settings, so the same plan
    with ThreadPoolExecutor(1) as thread:
        for expected_replays in (0, 1):
            assert_array_equal(thread.submit(context.run, jitted, *arguments).result(), layers(x, W))
            assert len(replays) == expected_replays


@pytest.mark.gpu
def test_a_spoilt_capture_harms_neither_later_graphs_nor_torch(kernels):
    total = torch.zeros(1, device="cuda")
    Graph(lambda: total.add_(total + 1), total.device, shares_memory=True).replay()
    with pytest.raises(RuntimeError, match="captur"):
        Graph(total.item, total.device, shares_memory=True)
    assert 0 <= torch.rand(1, device="cuda").item() < 1
    torch.cuda.empty_cache()
    Graph(lambda: total.add_(total + 1), total.device, shares_memory=True).replay()
    assert total.item() == 3


@pytest.mark.gpu
def test_a_long_plan_is_one_graph_and_a_short_one_is_not(kernels, replays):
    x, W = fnp.array(whole(4, 8)), fnp.array(whole(8, 8))
    for function, expected in ((lambda x, W: x + 1, 0), (layers, len(CALLS) - 2)):
        jitted = fnp.jit(function)
        for _ in CALLS:
            x = jitted(x, W)
        assert len(replays) == expected


@pytest.mark.gpu
def test_a_call_on_another_stream_is_right(kernels):
    jitted, x, W = fnp.jit(layers), whole(4, 8), whole(8, 8)
    given = fnp.compute(fnp.array(x), fnp.array(W), wait=True)
    for stream in (torch.cuda.current_stream(), torch.cuda.Stream()):
        with torch.cuda.stream(stream):
            for _ in CALLS:
                assert_array_equal(jitted(*given), layers(x, W))
