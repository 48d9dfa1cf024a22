import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import frontend as fnp
from frontend._core.trees import leaves
from frontend.testing import assert_array_equal, assert_close


def by_a_loop(
    fn,
    sequences=(),
    outputs_info=(),
    non_sequences=(),
    n_steps=None,
    truncate_gradient=-1,
    go_backwards=False,
):
    """The definition, as a Python loop."""
    read = [(x["input"], x["taps"]) if isinstance(x, dict) else (x, [0]) for x in sequences]
    spans = [(min(0, *taps), max(0, *taps)) for _, taps in read]
    if n_steps is None:
        n_steps = min(len(x) - high + low for (x, _), (low, high) in zip(read, spans))
    fed = {
        output: (list(x["initial"]), x["taps"]) if isinstance(x, dict) else ([x], [-1])
        for output, x in enumerate(outputs_info)
        if x is not None
    }
    made = []
    for t in range(n_steps):
        rows = [
            x[len(x) - 1 - high - t + tap if go_backwards else t + tap - low]
            for (x, taps), (low, high) in zip(read, spans)
            for tap in taps
        ]
        values = leaves(
            fn(*rows, *(fnp.array(past[tap]) for past, taps in fed.values() for tap in taps), *non_sequences)
        )
        stop = values.pop()._cond if isinstance(values[-1], fnp.until) else False
        made.append(fnp.stop_gradient(values) if 0 <= truncate_gradient < n_steps - t else values)
        for output, (past, _) in fed.items():
            past.append(made[-1][output])
        if stop:
            break
    stacks = [fnp.stack(values) for values in zip(*made)]
    return stacks[0] if len(stacks) == 1 else stacks


def check(program, shapes, order=1):
    """`program(scan, *arrays)` must agree with itself on a Python loop, and so must its derivatives."""
    rng = np.random.default_rng(0)
    arrays = [rng.uniform(-1, 1, shape) for shape in shapes]

    def differentiated(f):
        def with_gradients(*inputs):
            def loss(*inputs):
                results = leaves(f(*inputs))
                return sum(fnp.sin(x + i).sum() for i, x in enumerate(results)), results

            gradients, results = fnp.grad(loss, range(len(arrays)), has_aux=True)(*inputs)
            return [*results, *gradients]

        return with_gradients

    def run(scan):
        def f(*inputs):
            return program(scan, *inputs)

        for _ in range(order):
            f = differentiated(f)
        return fnp.compute(f(*arrays))

    with fnp.config(device="cpu"):
        expected = [np.asarray(x) for x in run(by_a_loop)]
    for place, (result, wanted) in enumerate(zip(run(fnp.scan), expected, strict=True)):
        assert result.dtype == wanted.dtype
        size = abs(wanted).max(initial=1)
        assert_close(result, wanted, magnitude=size, ulps=64**order, err_msg=f"result {place}")


def rnn(scan, xs, h, U, V, b):
    return scan(lambda x, h, V: fnp.tanh(x @ U + h @ V.T + b), [xs], [h], [V])


def taps(scan, xs, past, w, **options):
    def step(before, ahead, old, new):
        return fnp.tanh(before * old + w * ahead - new), old * 2

    return scan(
        step, [{"input": xs, "taps": [-1, 2]}], [{"initial": past, "taps": [-3, -1]}, None], **options
    )


def nested(scan, xs, h, W):
    def outer(block, h):
        inner = scan(lambda x, state: fnp.tanh(W @ state + x), [block], [h])
        return inner[-1], inner.sum()

    return scan(outer, [xs], [h, None])


def writes_and_views(scan, xs, h):
    def step(x, h):
        h[0] *= 0.5
        h += fnp.cumsum(x)[::-1]
        return fnp.sin(h), h[1:], x

    return scan(step, [xs], [h, None, None])


def embedding(scan, E, h, steps=5):
    tokens = fnp.arange(steps) * 2 % 3
    return scan(lambda token, h: fnp.tanh(h + E[token]), [tokens], [h])


def inner_gradient(scan, x, w):
    return scan(lambda x: x - 0.1 * fnp.grad(lambda y: fnp.cos(y * w).sum())(x), [], [x], n_steps=4)


def constant_outputs(scan, w, h):
    return scan(lambda h: (w * 2, h, fnp.ones(2)), [], [h, None, None], n_steps=3)


def stopped(scan, xs, h):
    return scan(lambda x, h: fnp.stop_gradient(h) * x + h, [xs], [h])


def until_large(scan, h, w):
    return scan(lambda h: (h + w * w + 1, fnp.until(h[0] > 3)), [], [h], n_steps=50)


def empty_state(scan, xs, h):
    return scan(lambda x, h: (h * 2, x + h.sum()), [xs], [h, None])


RNN = [(2, 4), (3, 4), (4, 4), (4,)]
PROGRAMS = {
    "rnn": (rnn, [(5, 2, 3), *RNN]),
    "taps": (taps, [(9, 2), (3, 2), (2,)]),
    "backwards": (lambda *args: taps(*args, go_backwards=True, n_steps=4), [(9, 2), (3, 2), ()]),
    "truncated": (lambda *args: taps(*args, truncate_gradient=4), [(9,), (3,), ()]),
    "nested": (nested, [(3, 4, 2), (2,), (2, 2)]),
    "writes": (writes_and_views, [(4, 3), (3,)]),
    "embedding": (embedding, [(3, 2), (2,)]),
    "inner gradient": (inner_gradient, [(3,), (3,)]),
    "swap": (lambda scan, a, b: scan(lambda a, b: (b, a), [], [a, b], n_steps=3), [(2,), (2,)]),
    "same twice": (lambda scan, a, b: scan(lambda a, b: [a * b] * 2, [], [a, b], n_steps=3), [(2,), (2,)]),
    "constants": (constant_outputs, [(2,), (2,)]),
    "map": (lambda scan, xs, ys, W: scan(lambda x, y: x @ W * y, [xs, ys]), [(4, 3, 2, 2), (6,), (3, 2, 5)]),
    "stopped": (stopped, [(4, 2), (2,)]),
    "counter": (lambda scan, h: scan(lambda i, h: (i + 1, fnp.sin(h * i)), [], [1, h], n_steps=3), [(2,)]),
    "until": (until_large, [(2,), (2,)]),
    "empty state": (empty_state, [(3, 2), (0,)]),
}  # fmt: skip


@pytest.mark.parametrize("name", PROGRAMS)
def test_values_and_gradients(device, name):
    if device == "interpret" and name not in ("rnn", "taps", "until"):
        pytest.skip("each program compiles a dozen kernels")
    check(*PROGRAMS[name])


@pytest.mark.parametrize("name", [name for name in PROGRAMS if name != "truncated"])
def test_second_derivatives(name):
    with fnp.config(device="cpu"):
        check(*PROGRAMS[name], order=2)


@pytest.mark.parametrize("option", [{"eager": True}, {"exclude": "fuse"}, {"exclude": "inplace"}])
def test_settings_change_nothing(option):
    with fnp.config(device="cpu", **option):
        for name in ("rnn", "nested", "writes", "until"):
            check(*PROGRAMS[name])


@settings(max_examples=60)
@given(
    st.lists(st.integers(-3, 3), min_size=1, max_size=3),
    st.lists(st.integers(-4, -1), min_size=1, max_size=3).filter(lambda taps: taps != [-1]),
    st.integers(1, 6),
    st.integers(-1, 7),
    st.booleans(),
)
def test_any_taps_and_truncation(read, fed, steps, truncate, backwards):
    def program(scan, xs, past):
        def step(*values):
            return fnp.sin(sum(x * (i + 1) for i, x in enumerate(values)) / 4)

        return scan(
            step,
            [{"input": xs, "taps": read}],
            [{"initial": past, "taps": fed}],
            [],
            steps,
            truncate,
            backwards,
        )

    with fnp.config(device="cpu"):
        check(program, [(12,), (-min(fed),)])


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("program", "shapes"),
    [
        (rnn, [(203, 2, 3), *RNN]),
        (taps, [(150, 3), (3, 3), (3,)]),
        (nested, [(2, 70, 2), (2,), (2, 2)]),
        (nested, [(70, 2, 2), (2,), (2, 2)]),
        (writes_and_views, [(64, 3), (3,)]),
        (lambda *args: embedding(*args, steps=300), [(3, 2), (2,)]),
        (lambda scan, xs, a, b: scan(lambda x, a, b, c: (b, a, x), [xs], [a, b, a]), [(99, 4), (4,), (4,)]),
    ],
)
def test_long_loops_are_replayed_rightly(kernels, program, shapes):
    for _ in range(2):
        check(program, shapes)


def test_a_view_output_does_not_alias_a_reused_buffer(device):
    def step(x, s):
        a = x + s.sum()
        return a.T, a.sum() + s

    first, second = fnp.scan(step, fnp.ones((2, 1, 1)), [None, fnp.ones((1, 1, 1))])
    assert (first.ravel().tolist(), second.ravel().tolist()) == ([2, 4], [3, 7])


def test_until_keeps_the_last_step_and_respects_the_bound():
    def doubled(n_steps):
        return fnp.scan(lambda x: (x * 2, fnp.until(x * 2 > 20)), outputs_info=1.0, n_steps=n_steps).tolist()

    assert doubled(10**12) == [2, 4, 8, 16, 32]
    assert doubled(3) == [2, 4, 8]
    assert doubled(0) == []


def test_until_takes_no_step_past_the_end(device):
    table = fnp.array([1, 2, 7])
    assert fnp.scan(lambda i: (table[i], fnp.until(table[i] == 7)), outputs_info=0, n_steps=9).tolist() == [
        1,
        2,
        7,
    ]
    with pytest.raises(IndexError, match="7"):
        fnp.scan(lambda i: table[i], outputs_info=0, n_steps=9).tolist()


def test_a_row_that_data_picks_is_a_view():
    def program(scan, h):
        def step(i, h):
            row = h[i]
            corner = row[1 - i]
            h *= 0.5
            h[i] += row[::-1]
            corner[0] = 3
            h[i, 0, 0] += 1
            h[i], h[0] = h[0], h[i]
            return h, row, corner

        return scan(step, [fnp.array([1, 1, 0])], [h, None, None])

    with fnp.config(device="cpu"):
        check(program, [(2, 2, 2)], order=2)
        outer = fnp.zeros((2, 2))
        with pytest.raises(RuntimeError, match="cannot write to an array from outside"):
            fnp.scan(lambda i: outer[i].fill(1), np.array([1]))


def test_until_stops_at_a_bad_index(device):
    table = fnp.arange(3.0)
    with pytest.raises(IndexError, match="3 is out of bounds"):
        fnp.scan(lambda i: (i + 1, fnp.until(table[i] > 5)), outputs_info=0, n_steps=10**12)


def test_a_large_factor_of_a_step_is_not_stacked():
    K, xs, v = np.random.default_rng(0).standard_normal((3, 200, 200))
    with fnp.config(device="cpu"):
        gradient = fnp.grad(lambda v: fnp.scan(lambda x: fnp.tanh(K + x) @ v, xs))(v[0])
    assert not any(
        "200, 200, 200" in result for step in fnp.explain(gradient).steps for result in step.results
    )
    assert_close(gradient, np.tanh(K + xs[:, None]).sum((0, 1), np.longdouble), magnitude=200**2)


def test_a_weights_gradient_is_one_product_after_the_loop(kernels):
    xs, h, U, V, b = map(fnp.array, (np.ones(shape) for shape in [(5, 2, 3), *RNN]))
    gradients = fnp.grad(lambda weights: rnn(fnp.scan, xs, h, *weights))([U, V, b])
    steps = fnp.explain(gradients).steps
    assert [step.results for step in steps if step.name == "scan"] == [("float64[5, 2, 4]",)] * 2
    names = [step.name for step in reversed(steps)]
    assert names[: names.index("scan")].count("matmul") == 2


def test_outer_tapes_and_rules_cannot_act_once_for_all_steps():
    xs, rng = fnp.ones(3), fnp.random.default_rng(0)
    with fnp.Tape(persistent=True) as tape:
        tape.watch(xs)
        for step in (lambda x: tape.gradient(x * x, xs), tape.watch):
            with pytest.raises(RuntimeError, match="cannot use a tape from outside"):
                fnp.scan(step, xs)
    noisy = fnp.primitive(
        "noisy", type_rule=lambda x: x, gpu=abs, reference=abs, vjp=lambda g, *saved: [g + rng.normal()]
    )
    with pytest.raises(RuntimeError, match="cannot draw random numbers"):
        fnp.grad(lambda xs: fnp.scan(noisy, xs))(xs)


def test_zero_steps():
    xs, h = fnp.ones((0, 3), fnp.float32), fnp.ones(3, fnp.float32)
    states, sums = fnp.scan(lambda x, h: (h + x, x.argmax()), xs, [h, None])
    assert (states.shape, states.dtype, sums.shape, sums.dtype) == ((0, 3), fnp.float32, (0,), fnp.int64)
    assert_array_equal(fnp.grad(lambda h: fnp.scan(fnp.add, xs, h))(h), [0, 0, 0])


def test_the_step_is_recorded_and_planned_once(capsys):
    plans = []
    for steps, rate in [(5, 0.5), (5, 0.25), (40, 0.125)]:
        before = fnp.stats()["plans"]
        h = fnp.scan(
            lambda h, rate=rate: print("called") or h * rate + 0.0625,
            outputs_info=fnp.array([1.0]),
            n_steps=steps,
        )
        assert np.asarray(h)[0, 0] == rate + 0.0625
        plans.append(fnp.stats()["plans"] - before)
    assert capsys.readouterr().out == "called\n" * 3
    assert plans[1:] == [0, 1]  # a new length plans only the call of the loop


def test_later_writes_do_not_reach_a_pending_loop():
    xs, h, w = fnp.array([1.0, 2.0]), fnp.array([1.0]), fnp.array([3.0])
    states = fnp.scan(lambda x, h: h * w + x, xs, h)
    for x in (xs, h, w):
        x *= 0
        fnp.compute(x)
    assert states.tolist() == [[4], [14]]


def test_an_unused_state_cannot_poison_the_gradient():
    def loss(W):
        return fnp.scan(
            lambda h, wild: (h @ W, wild @ W), outputs_info=[fnp.ones(2), fnp.full(2, np.inf)], n_steps=2
        )[0]

    assert_array_equal(fnp.grad(loss)(fnp.eye(2)), np.full((2, 2), 3))


def test_16_bit_gradients_are_summed_in_float32():
    xs = fnp.ones(3000, fnp.float16)
    assert fnp.grad(lambda w: fnp.scan(lambda x: x * w, xs))(fnp.array(1, fnp.float16)) == 3000


@pytest.mark.unguarded
@pytest.mark.slow
def test_a_weights_gradient_keeps_no_matrix_for_each_step(device):
    if device == "interpret":
        pytest.skip("too large to interpret")
    import tracemalloc

    import torch

    def in_use():
        return (
            torch.cuda.max_memory_allocated() if device != "cpu" else tracemalloc.get_traced_memory()[1]
        ) - base

    rng = np.random.default_rng(0)
    host = [
        rng.standard_normal(shape, np.float32) / shape[0] ** 0.5
        for shape in [(100, 4000), (4000, 4000), (4000, 100)]
    ]
    xs, targets = rng.standard_normal((2, 200, 2, 100), np.float32)
    host[1] *= 0.9

    def loss(weights):
        U, V, W = weights

        def step(x, h):
            h = x @ U + h @ V
            return h, h @ W

        _, ys = fnp.scan(step, xs, [fnp.zeros((2, 4000), np.float32), None])
        return ((ys - targets) ** 2).sum()

    base = 0
    if device == "cpu":
        tracemalloc.start()
    else:
        torch.cuda.reset_peak_memory_stats()
        base = torch.cuda.memory_allocated()
    try:
        value, gradients = fnp.compute(fnp.value_and_grad(loss)([fnp.array(x) for x in host]), wait=True)
        assert 128e6 < in_use() < 400e6
    finally:
        tracemalloc.stop()

    U, V, W = (x.astype(np.float64) for x in host)
    states, back = np.zeros((201, 2, 4000)), np.zeros((201, 2, 4000))
    for t in range(200):
        states[t + 1] = xs[t] @ U + states[t] @ V
    errors = states[1:] @ W - targets
    for t in reversed(range(200)):
        back[t] = 2 * errors[t] @ W.T + back[t + 1] @ V.T
    assert_close(value, (errors**2).sum(), ulps=16)
    for gradient, pair in zip(
        gradients, [(xs, back[:-1]), (states[:-1], back[:-1]), (states[1:], 2 * errors)]
    ):
        expected = np.tensordot(*pair, ((0, 1), (0, 1)))
        assert_close(gradient, expected, magnitude=abs(expected).max(), ulps=16)


def test_what_a_step_may_not_do():
    xs, outer, rng = fnp.ones((3, 2)), fnp.zeros(2), fnp.random.default_rng(0)
    for step, message in [
        (lambda x: outer.__iadd__(x), "cannot write to an array from outside"),
        (lambda x: outer[:1].fill(1), "cannot write to an array from outside"),
        (lambda x: fnp.negative(x, out=x), "cannot write to an array from outside"),
        (lambda x: x + rng.normal(size=2), "cannot draw random numbers"),
        (lambda x: x if x[0] > 0 else -x, "cannot be read"),
        (lambda x: fnp.scan(lambda y: (y, fnp.until(y > 0)), x), "has no length yet"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            fnp.scan(step, xs)
    outer += 1
    assert outer.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({}, ValueError, "n_steps is required"),
        ({"sequences": np.ones(3), "n_steps": 4}, ValueError, r"n_steps is 4, but sequences\[0\] offers"),
        ({"n_steps": -1}, ValueError, "n_steps must not be negative"),
        ({"n_steps": 2.0}, TypeError, "n_steps must be an integer"),
        ({"n_steps": 2, "truncate_gradient": -2}, ValueError, "truncate_gradient must be"),
        ({"outputs_info": [(np.ones(2), np.ones(2))]}, TypeError, "holds several arrays"),
        ({"sequences": [1, 2]}, ValueError, r"sequences\[0\] has no axis"),
        ({"sequences": {"input": np.ones(2), "taps": [-1, 2]}}, ValueError, "too few for its taps"),
        ({"sequences": {"input": np.ones(2), "taps": []}}, ValueError, "has no taps"),
        ({"sequences": {"input": np.ones(2), "tap": [0]}}, ValueError, "may have 'taps'"),
        ({"outputs_info": {"initial": np.ones(2), "taps": [0]}}, ValueError, "must be negative"),
        ({"outputs_info": {"initial": np.ones(2), "taps": [-3]}}, ValueError, "must stack 3 steps"),
        ({"outputs_info": [None, None], "n_steps": 1}, ValueError, "outputs_info has 2 entries"),
        ({"outputs_info": np.ones(3), "n_steps": 1}, ValueError, r"outputs_info\[0\] has shape"),
        ({"outputs_info": np.ones(2, np.float32), "n_steps": 0}, TypeError, r"info\[0\] is float32"),
    ],
)  # fmt: skip
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        fnp.scan(lambda *values: fnp.ones(2), **arguments)


def test_bad_returns():
    xs = fnp.ones((3, 2))
    with pytest.raises(ValueError, match="until needs one value"):
        fnp.scan(lambda x: (x, fnp.until(x > 0)), xs)
    for step in (lambda x: None, lambda x: (fnp.until(True), x), lambda x: (x, {}), lambda x: ((x, x), x)):
        with pytest.raises(TypeError, match="fn must return an array for each output"):
            fnp.scan(step, xs)
