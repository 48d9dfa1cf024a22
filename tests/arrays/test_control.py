"""`cond`, `while_loop` and `fori_loop`. `test_random_control` has their values and derivatives."""

import collections
import dataclasses
import itertools
import signal

import numpy as np
import pytest

import frontend as fnp
from frontend.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def root(x):
    return fnp.while_loop(lambda r: abs(r * r - x) > 1e-12 * x, lambda r: (r + x / r) / 2, x + 1)


def root_until(x):
    def step(r):
        return (r + x / r) / 2, fnp.until(abs(r * r - x) <= 1e-12 * x)

    return fnp.scan(step, None, x + 1, n_steps=99)[-1]


@pytest.mark.parametrize("f", [root, root_until])
def test_a_convergence_loop_under_every_transform(device, f):
    x = np.array([0.25, 2, 1e6])
    replayed = fnp.jit(f)
    assert_allclose(fnp.stack([replayed(fnp.asarray(one)) for one in x]), x**0.5, 1e-12)
    assert_allclose(fnp.jit(fnp.vmap(f))(x), x**0.5, 1e-12)
    assert_allclose(fnp.vmap(fnp.grad(f))(x), 0.5 * x**-0.5, 1e-9)
    assert_allclose(fnp.jvp(f, [2.0], [3.0])[1], 1.5 * 2**-0.5, 1e-9)


def test_all_the_steps_of_until_need_a_length(on_cpu):
    def f(x):
        return fnp.scan(lambda r: (r * 2, fnp.until(r > 10)), None, x, n_steps=99).sum()

    with pytest.warns(RuntimeWarning, match="needs all the steps of a scan with until"):
        assert fnp.jit(f)(fnp.array(4.0)) == 8 + 16 + 32
    with pytest.raises(RuntimeError, match=r"Take only its last row, with \[-1\]"):
        fnp.vmap(f)(fnp.ones(2))


def test_a_small_body_does_not_wait_at_every_step(kernels):
    fnp.stats(reset=True)
    count, x = fnp.while_loop(lambda s: s[0] < 150, lambda s: (s[0] + 1, s[1] + 2), (0, fnp.zeros(3)))
    assert fnp.stats()["syncs"] < 15
    assert (count, x.tolist()) == (150, [300] * 3)


def test_a_small_branch_does_not_wait(kernels):
    def step(i, x):
        return fnp.cond(i % 3 == 0, lambda x: x + 1, lambda x: x * 2, x)

    fnp.stats(reset=True)
    found = fnp.compute(fnp.fori_loop(0, 6, step, fnp.zeros(2)))
    assert fnp.stats()["syncs"] == 0 and found.tolist() == [20, 20]


@pytest.mark.parametrize("wrap", [lambda f: f, fnp.jit, fnp.vmap], ids=["plain", "jit", "vmap"])
def test_the_branch_that_is_not_taken_has_no_effect(device, wrap):
    table = fnp.array([5.0, 7])

    def f(x):
        place = x.astype(int)
        return fnp.cond(x < 2, lambda: table[place] * fnp.sqrt(2 - x), lambda: 3 * x)

    for x, value, slope in [(1.0, 7, -3.5), (9.0, 27, 3)]:
        found = wrap(fnp.value_and_grad(f))(fnp.array([x] if wrap is fnp.vmap else x))
        assert [part.item() for part in found] == [value, slope]


def test_a_bad_index_in_a_loop_is_raised_and_ends_it(device):
    table = fnp.zeros(3, int)
    with pytest.raises(IndexError, match="out of"):
        fnp.while_loop(lambda i: table[i] == 0, lambda i: i + 1, 0).item()


def test_bodies_write_to_copies(device):
    def step(i, x):
        x[i] += 10
        return x

    x = fnp.arange(3.0)
    assert fnp.fori_loop(1, 3, step, x).tolist() == [0, 11, 12]
    assert fnp.cond(x[0] == 0, lambda x: step(0, x), lambda x: x, x).tolist() == [10, 1, 2]
    assert x.tolist() == [0, 1, 2]


NO_STEPS = {
    "fori_loop": lambda body, x: fnp.fori_loop(3, 3, lambda i, x: body(x), x),
    "backwards": lambda body, x: fnp.fori_loop(3, 1, lambda i, x: body(x), x),
    "counted": lambda body, x: fnp.fori_loop(0, (x["a"][0] > 9).astype(int), lambda i, x: body(x), x),
    "while_loop": lambda body, x: fnp.while_loop(lambda x: x["a"][0] > 9, body, x),
}


@pytest.mark.seldom_interpreted
@pytest.mark.parametrize("wrap", [lambda f: f, fnp.jit], ids=["plain", "jit"])
@pytest.mark.parametrize("loop", NO_STEPS.values(), ids=NO_STEPS)
def test_a_loop_of_no_steps_is_the_identity(device, loop, wrap):
    f = wrap(lambda a: loop(lambda x: {"a": fnp.log(x["a"] - 5)}, {"a": a})["a"])
    x = fnp.array([1.0, 2])
    assert_array_equal(f(x), x)
    for mode in ("forward", "reverse"):
        assert_array_equal(fnp.jacobian(f, mode=mode)(x), np.eye(2))


@dataclasses.dataclass
class Particle:
    place: object
    name: str = "a"


LOOPS = {
    "fori_loop": lambda body, x: fnp.fori_loop(0, 2, lambda i, x: body(x), x),
    "while_loop": lambda body, x: fnp.while_loop(lambda x: False, body, x),
    "scan": lambda body, x: fnp.scan(body, None, [x], n_steps=2),
    "cond": lambda body, x: fnp.cond(True, lambda x: x, body, x),
}


@pytest.mark.parametrize("op", LOOPS)
@pytest.mark.parametrize(
    ("changed", "error", "message"),
    [
        (lambda p: Particle(p.place[:1]), ValueError, r"\['p'\]\.place has shape \(2,\).* \(1,\)"),
        (lambda p: Particle(p.place.astype("f4")), TypeError, r"\['p'\]\.place is float64.* float32"),
        (
            lambda p: Particle([p.place]),
            ValueError,
            r"one value for \S*.*\['p'\]\.place, got a sequence of 1",
        ),
        (lambda p: Particle(None), ValueError, r"\['p'\]\.place, got None"),
        (lambda p: {"place": p.place}, ValueError, r"a Particle .*\['p'\], got a dict"),
        (lambda p: Particle(p.place, "b"), ValueError, r"\['p'\]\.name is no array, so it cannot change"),
    ],
    ids=["shape", "dtype", "nesting", "None", "class", "string"],
)
def test_a_state_that_changes_is_refused_by_its_leaf(on_cpu, op, changed, error, message):
    with pytest.raises(error, match=f"{op}: .*{message}"):
        LOOPS[op](lambda x: x | {"p": changed(x["p"])}, {"n": 0, "p": Particle(fnp.ones(2))})


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: fnp.cond(x > 0, abs, abs, x), ValueError, r"pred needs one value, got shape \(2,\)"),
        (lambda x: fnp.while_loop(lambda x: None, abs, x), TypeError, "cond's result must be a boolean"),
        (lambda x: fnp.fori_loop(0, 2.0, max, x), TypeError, "stop must be an integer, not float"),
        (lambda x: fnp.fori_loop(x, 2, max, x), TypeError, r"start must .* float64 array of shape \(2,\)"),
        (
            lambda x: fnp.fori_loop(0, 2, lambda i, s: s + x[0], 0),
            TypeError,
            "state is int64, but .* float64",
        ),
        (lambda x: fnp.fori_loop(0, 2, lambda i, s: s if i else -s, x), RuntimeError, "cond"),
    ],
)
def test_bad_arguments(on_cpu, call, error, message):
    with pytest.raises(error, match=message):
        call(fnp.ones(2))


@pytest.mark.parametrize("wrap", [lambda f: f, fnp.jit], ids=["plain", "jit"])
def test_a_loop_that_never_ends_stops_at_ctrl_c_and_loses_nothing(device, ctrl_c, wrap):
    def endless(w):
        return fnp.while_loop(lambda x: x[0] > 0, lambda x: x * 1 + 0, w)

    w, other = fnp.ones(3), fnp.arange(3.0)
    w += other
    pending, f = w * 2, wrap(endless)
    assert f(-w).tolist() == [-1, -2, -3]
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.5)
    with pytest.raises(KeyboardInterrupt):
        fnp.compute(f(w))
    assert (w.tolist(), pending.tolist(), other.tolist()) == ([1, 2, 3], [2, 4, 6], [0, 1, 2])
    w += 1
    assert f(-w).tolist() == [-2, -3, -4]


DRAWING = {
    "scan": lambda draw: fnp.scan(lambda x: x + draw(), None, fnp.zeros(3), n_steps=4)[-1],
    "fori_loop": lambda draw: fnp.fori_loop(0, 4, lambda i, x: x + draw(), fnp.zeros(3)),
    "while_loop": lambda draw: fnp.while_loop(
        lambda s: s[0] < 4, lambda s: (s[0] + 1, s[1] + draw()), (0, fnp.zeros(3))
    )[1],
    "vmap": lambda draw: fnp.vmap(lambda x: x + draw())(fnp.zeros((4, 3))).sum(0),
}


@pytest.mark.seldom_interpreted
@pytest.mark.parametrize("wrap", [lambda f: f, fnp.jit], ids=["plain", "jit"])
@pytest.mark.parametrize("loop", DRAWING.values(), ids=DRAWING)
def test_draws_are_those_of_a_python_loop(device, loop, wrap):
    rng, same = fnp.random.device_rng(1), fnp.random.device_rng(1)
    f = wrap(lambda: loop(lambda: rng.normal(size=3)))
    for _ in range(3):
        assert_allclose(f(), sum(same.normal(size=3) for _ in range(4)), 1e-12, 1e-12)
    assert rng.position == same.position


def test_examples_that_draw_until_they_succeed_share_no_numbers(device):
    rng = fnp.random.device_rng(2)
    f = fnp.vmap(lambda x: fnp.while_loop(lambda x: x < 0.7, lambda x: rng.random(), x))
    found = np.concatenate([np.asarray(f(fnp.zeros(20))) for _ in range(2)])
    assert len(set(found)) == 40 and found.min() >= 0.7


def test_states_that_trade_buffers_are_replayed_rightly(device, long_loops):
    def step(i, state):
        a, b, c = state
        return fnp.sin(b), fnp.cos(c), a * 0.5

    start = tuple(np.random.default_rng(0).random((3, 4)))
    for steps, checkpoint in itertools.product([9, 30], [False, True]):
        expected = start
        for _ in range(steps):
            expected = np.sin(expected[1]), np.cos(expected[2]), expected[0] * 0.5
        assert_allclose(
            fnp.stack(fnp.fori_loop(0, steps, step, start, checkpoint=checkpoint)), expected, 1e-12
        )


def test_second_derivatives_of_nested_loops_around_a_pole(on_cpu):
    def f(W, x):
        def inner(j, x):
            return fnp.tanh(W @ x) / fnp.sqrt(x @ x + x[0] + 3)

        return fnp.fori_loop(0, 2, lambda i, x: fnp.fori_loop(0, i + 1, inner, x), x)

    fnp.check_grads(f, [np.array([[0.3, -1], [0.5, 0.8]]), np.array([0.4, -0.7])])


@pytest.mark.parametrize("wrap", [lambda f: f, fnp.jit, fnp.vmap], ids=["plain", "jit", "vmap"])
def test_the_last_row_of_until_can_be_written(on_cpu, wrap):
    def f(x):
        rows = fnp.scan(lambda r: (r * 2, fnp.until(r.sum() > 9)), None, x, n_steps=99)
        last = rows[-1]
        last += 100
        rows[-1] *= 2
        return rows[-1]

    assert wrap(f)(fnp.ones((1, 1))).item() == 264


def test_a_loop_over_an_empty_array(on_cpu):
    empty = fnp.zeros(0)
    assert fnp.fori_loop(0, len(empty), lambda i, total: total + empty[i], 2.5) == 2.5


def test_named_tuples_must_have_the_same_fields(on_cpu):
    first, second = (collections.namedtuple("Pair", fields)(1, 2) for fields in ("a b", "b a"))
    with pytest.raises(ValueError, match=r"expected the fields \('a', 'b'\)"):
        fnp.cond(False, lambda: first, lambda: second)


def test_a_step_cannot_write_to_a_dataclass_that_is_not_copied(on_cpu):
    def step(i, state):
        state[1].name = "b"
        return state

    particle = Particle(None)
    with pytest.raises(RuntimeError, match="changes the attribute name"):
        fnp.fori_loop(0, 2, step, (0, particle))
    assert particle.name == "a"


def test_a_pending_loop_that_never_ends_does_not_hold_up_its_input(on_cpu, ctrl_c):
    x = fnp.compute(fnp.ones(3) * 2)
    endless = fnp.fori_loop(0, 2, lambda i, x: fnp.while_loop(lambda x: x[0] > 0, lambda x: x + 1, x), x)
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the loop ran"))
    signal.alarm(20)
    x += 1
    assert x.tolist() == [3] * 3 and endless.shape == (3,)
    signal.alarm(0)


@pytest.mark.parametrize("entries", [1, 2**17], ids=["moves at each op", "moves at last"])
def test_jvp_knows_a_roots_square_however_long_ago_the_root_was_taken(on_cpu, monkeypatch, entries):
    monkeypatch.setattr("frontend._transforms.forward_tape._MOST_ENTRIES", entries)
    monkeypatch.setattr("frontend._transforms.forward_tape._FEWEST_ENTRIES", entries)

    def f(x):
        norm = fnp.sqrt((x * x).sum())
        for _ in range(9):
            x = x + fnp.cos(x) * norm**2
        return x

    assert fnp.jvp(f, [fnp.zeros(2)], [fnp.ones(2)])[1].tolist() == [1, 1]
