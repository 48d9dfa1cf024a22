"""Ctrl-C at any line comes out once, and loses nothing: each array has its old value or its new one."""

import contextlib
import gc
import os
import random
import signal
import sys
import threading
import types
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from fault_cases import (
    GRAPHS,
    WARM_UP,
    FirstJit,
    Flush,
    Jit,
    LongLoop,
    Loop,
    Readers,
    Recording,
    SharedMemory,
)
from implementations import not_interpreted
from injection import Interrupter

import frontend as fnp
import tritonops
from frontend._core import COMPILED, interrupts, staging
from frontend._core.locking import lock
from frontend._core.settings import DEFAULT_HOST_LIMIT
from frontend._runtime import plans
from frontend._runtime.bound_plan import BoundPlan
from tritonops.runtime import faults

pytestmark = [
    pytest.mark.unguarded,
    pytest.mark.usefixtures("fresh_plans", "ctrl_c"),
    pytest.mark.filterwarnings("ignore:The CUDA Graph is empty"),
]
WRAPS = pytest.mark.parametrize("wrap", [lambda f: f, fnp.jit], ids=["plain", "jit"])


def handle(number, exception=None):
    """Gives a list that grows at each call of the signal's new handler."""

    def handler(number, frame):
        calls.append(number)
        if exception:
            raise exception

    calls = []
    signal.signal(number, handler)
    return calls


def handlers():
    return [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM)]


def press():
    signal.raise_signal(signal.SIGINT)


def sample(places, most):
    """Moments at as many different lines as can be."""
    moments = list(range(len(places)))
    random.Random(0).shuffle(moments)
    visits, turn = Counter(), {}
    for moment in moments:
        visits[places[moment]] += 1
        turn[moment] = visits[places[moment]]
    return sorted(moments, key=turn.get)[:most]


def sweep(case, most, inside=None, before=lambda: None, warm_up=2, exception=KeyboardInterrupt):
    """Send a signal, whose handler raises `exception` if there is one, at up to `most` moments."""

    def attempt(moment):
        case.prepare()
        before()
        calls.clear()
        interrupter = Interrupter(moment, inside, number)
        has_raised = interrupter.run(case.work, exception or ())
        was_sent = moment is not None and moment < len(interrupter.places)
        try:
            assert (len(calls), has_raised) == (was_sent, was_sent and exception is not None)
            assert handlers() == installed
            assert_nothing_is_left_behind()
            if not has_raised:
                case.earlier = []
            case.check()
            case.runs_right()
        except Exception as error:
            error.add_note(f"after an interrupt at {interrupter.places[moment or 0 :][:1]}")
            raise
        return interrupter.places

    number = signal.SIGINT if exception is KeyboardInterrupt else signal.SIGTERM
    calls, installed = handle(number, exception), handlers()
    for _ in range(warm_up):
        case.runs_right()
    sent = [moment < len(attempt(moment)) for moment in sample(attempt(None), most)]
    assert any(sent)


def assert_nothing_is_left_behind():
    assert not lock._is_owned() and staging.current.get() is None and gc.isenabled()
    assert not interrupts.signals.swapped and not interrupts.signals.noted
    assert faults._collector.get() is None and faults._captured_page.get() is None
    if torch.cuda.is_initialized():
        assert torch.cuda.current_stream() == torch.cuda.default_stream()


def moments(device):
    return {"cpu": 130, "interpret": 3}.get(device, 50)


@pytest.mark.parametrize(
    ("case", "inside"),
    [(Flush, "compute"), (Readers, None), (Jit, None), (Loop, "compute"), (Recording, None)],
    ids=["flush", "readers", "jit", "scan", "recording"],
)
def test_at_any_line(device, case, inside):
    sweep(case(), moments(device), inside)


def test_at_any_line_of_a_jit_function_that_writes_through_other_arrays(on_cpu):
    sweep(SharedMemory(), 50, "deliver")


@pytest.mark.parametrize("case", [Flush, FirstJit], ids=["flush", "jit"])
def test_while_a_plan_is_made(on_cpu, case):
    sweep(case(), 30, before=plans.forget_plans)


def test_a_handler_that_does_not_raise_lets_the_work_go_on(on_cpu):
    sweep(Jit(), 40, "deliver", exception=None)


def test_a_handlers_ordinary_exception_is_not_taken_for_a_readers_fault(on_cpu):
    sweep(Readers(), 60, "compute", exception=TimeoutError)


class Elements:
    """A loop of small writes to an array that starts on its device. A large one moves on the way."""

    def steps(self, x):
        for i in range(36):
            x[i % 16] += i
            yield
        x[2:6] *= 2
        yield
        x[[1, 9]] = x[3:5]
        yield
        x += 1
        yield
        x[8:].fill(3)
        yield
        x[0] = x[15]
        yield

    def prepare(self):
        state = np.arange(16.0)
        self.states = [state.copy(), *[state.copy() for _ in self.steps(state)]]
        with fnp.config(host_limit=0):
            self.x = fnp.arange(16.0) * 1
            if self.x.device != "cpu":  # where only a pending value has to move
                fnp.compute(self.x)
        self.reader, self.done = self.x[4:8] + 1, 0

    def work(self):
        for _ in self.steps(self.x):
            self.done += 1

    def check(self):
        values = np.asarray(self.x)
        assert any(np.array_equal(values, x) for x in self.states[self.done : self.done + 2]), self.done
        assert self.reader.tolist() == [5, 6, 7, 8]
        self.x[7] = values[7] + 1
        assert self.x.sum() == values.sum() + 1

    def runs_right(self):
        self.prepare()
        self.work()
        self.check()


@pytest.mark.parametrize(
    ("limit", "inside"),
    [(DEFAULT_HOST_LIMIT, None), (64, None), (64, "fetch")],
    ids=["small", "large", "moving"],
)
def test_at_any_line_of_a_loop_over_host_values(device, limit, inside):
    with fnp.config(host_limit=limit):
        sweep(Elements(), min(moments(device), 40), inside, warm_up=1)


@pytest.mark.skipif(COMPILED, reason="it has no lines of Python")
@pytest.mark.parametrize("inside", ["become_scalar", "store_on_host"])
def test_while_a_node_takes_its_value_on_the_host(on_cpu, inside):
    with fnp.config(host_limit=64):
        sweep(Elements(), 20, inside, warm_up=1)


@pytest.mark.parametrize("limit", [0, 64, DEFAULT_HOST_LIMIT])
def test_a_timer_at_any_time_of_a_loop_over_host_values(on_cpu, monkeypatch, limit):
    """It reaches what a tracer cannot: the calls that the compiled core makes."""
    case, delays, calls = Elements(), random.Random(0), handle(signal.SIGALRM, KeyboardInterrupt)
    monkeypatch.setattr(sys, "unraisablehook", lambda report: None)  # as from an uncompiled destructor
    with fnp.config(host_limit=limit):
        case.runs_right()
        for _ in range(30):
            case.prepare()
            calls.clear()
            with contextlib.suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 10 ** delays.uniform(-5, -2.5))
                case.work()
                while not calls:
                    pass
            assert_nothing_is_left_behind()
            case.check()


class Rewritten(Flush):
    """Half way through its update, the buffer of `w` holds a value that only a rewrite knows of."""

    def step(self, xp, w, v, shuffle, rows):
        w[...] = -w
        return []


def test_a_plan_goes_on_until_its_values_have_nodes(on_cpu, monkeypatch):
    monkeypatch.setattr(plans, "_rewrites", dict(plans._rewrites))
    fnp.rewrite("in two")(lambda e: e.inputs[0].array * 2 * -0.5 if e.op == "negative" else None)
    sweep(Rewritten(), 60, "compute")


def plugin(function, **options):
    return fnp.primitive("plugin", type_rule=lambda x: x, gpu=function, reference=function, **options)


@WRAPS
def test_a_step_that_overwrites_nothing_stops_at_once(on_cpu, wrap):
    def slow(x):
        while presses:
            presses.pop()()
            pytest.fail("the step went on")
        return 2 * x

    def step(w):
        w += 1
        return fnp.compute(op(w), w)

    presses, op, w = [press], plugin(slow), fnp.array([1.0, 2])
    with pytest.raises(KeyboardInterrupt):
        wrap(step)(w)
    assert w.tolist() == [2, 3]


@WRAPS
def test_a_long_loop_stops_at_once(on_cpu, wrap):
    def turn(x):
        if next(turns) == 5:
            press()
        return x + 1

    def step(w):
        w += 1
        return fnp.compute(fnp.scan(lambda x: op(x), outputs_info=[w], n_steps=1000), w)

    turns, op, w = iter(range(1000)), plugin(turn), fnp.array([1.0, 2])
    with pytest.raises(KeyboardInterrupt):
        wrap(step)(w)
    assert w.tolist() == [2, 3] and next(turns) == 6


@WRAPS
def test_compiling_stops_at_once(on_cpu, monkeypatch, wrap):
    def step(w):
        w += 1
        fnp.compute(w)

    w = fnp.array([1.0, 2])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(BoundPlan, "get_ready", lambda self: press() or pytest.fail("it went on"))
        wrap(step)(w)
    assert w.tolist() in ([1, 2], [2, 3])


@pytest.mark.parametrize("presses", [1, 2])
def test_a_plugin_that_overwrites_finishes_unless_ctrl_c_comes_again(device, presses):
    def halves(x):
        x[0] += 1
        for _ in range(presses):
            press()
        x[1] += 1

    x = plugin(halves, overwrites=0)(fnp.array([1.0, 2]))
    with pytest.raises(KeyboardInterrupt):
        fnp.compute(x)
    assert_nothing_is_left_behind()
    if presses == 1:
        assert x.tolist() == [2, 3]
    else:
        with pytest.raises(RuntimeError, match="lost"):
            x.tolist()


def test_an_effect_finishes(on_cpu):
    done = []
    with pytest.raises(KeyboardInterrupt):
        plugin(lambda x: press() or done.append(1) or x + 1, effect=True)(fnp.array([1.0]))
    assert done == [1]


@WRAPS
def test_a_second_signal_at_any_line_of_the_salvage(on_cpu, wrap):
    def first(x):
        while presses:
            presses.pop()()
        return 2 * x

    def step(w, v):
        w += 1
        w *= op(w)
        v += w
        fnp.compute(w, v)

    def attempt(moment):
        w, v, interrupter = fnp.array([1.0, 2]), fnp.array([0.0, 0]), Interrupter(moment, "stopped")
        presses.append(press)
        calls.clear()
        assert interrupter.run(lambda: step(w, v))
        assert len(calls) == 1 + (moment is not None)
        assert w.tolist() in ([1, 2], [8, 18]) and v.tolist() in ([0, 0], [8, 18])
        assert_nothing_is_left_behind()
        return interrupter.places

    # What a tracer raises ends the tracing, so the first signal comes from the plugin.
    presses, op, step, calls = [], plugin(first), wrap(step), handle(signal.SIGINT, KeyboardInterrupt)
    attempt(None)
    for moment in sample(places := attempt(None), 40):
        attempt(moment)
    assert places


def test_each_signal_that_waited_reaches_its_handler(on_cpu):
    def update(x):
        press()
        signal.raise_signal(signal.SIGTERM)
        x += 1

    ended, x = handle(signal.SIGTERM), plugin(update, overwrites=0)(fnp.array([1.0]))
    with pytest.raises(KeyboardInterrupt):
        fnp.compute(x)
    assert ended == [signal.SIGTERM] and x.tolist() == [2]


def test_a_plugins_handler_goes_and_a_handlers_handler_stays(on_cpu):
    def update(x):
        signal.signal(signal.SIGTERM, lambda *_: None)
        x += 1

    handle(signal.SIGTERM)
    before, x = handlers(), plugin(update, overwrites=0)(fnp.array([1.0]))
    assert x.tolist() == [2] and handlers() == before

    signal.signal(signal.SIGINT, lambda *_: signal.signal(signal.SIGINT, signal.default_int_handler))
    w = fnp.array([1.0])
    w += 1
    assert fnp.compute(plugin(lambda x: press() or x + 1)(w), w)[0].tolist() == [3]
    assert handlers() == before


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_that_a_plugin_forks_has_the_users_handlers(on_cpu):
    def update(x):
        if (child := os.fork()) == 0:
            os._exit(handlers() != before)
        x += os.waitpid(child, 0)[1]

    before, x = handlers(), plugin(update, overwrites=0)(fnp.array([1.0]))
    assert x.tolist() == [1]


def test_another_thread_leaves_the_handlers_alone(on_cpu):
    def update(x):
        x += handlers() == before

    before, x = handlers(), plugin(update, overwrites=0)(fnp.array([1.0]))
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(x.tolist).result(60) == [2]


def test_the_state_that_a_jit_function_replaces_is_not_lost(on_cpu):
    def step(parts):
        state.w = state.w + 1
        parts["w"] = parts["w"] + 1

    def attempt(moment):
        state.w, interrupter = fnp.array([1.0]), Interrupter(moment, "deliver")
        parts = {"w": fnp.array([1.0])}
        assert interrupter.run(lambda: fnp.jit(step)(parts)) == (moment is not None)
        assert state.w.tolist() in ([1], [2]) and parts["w"].tolist() in ([1], [2])
        return interrupter.places

    state = types.SimpleNamespace()
    attempt(None)
    places = attempt(None)
    for moment in [moment for moment, (file, _) in enumerate(places) if file.endswith("delivery.py")]:
        attempt(moment)


def test_a_gradient_ends_in_no_destructor_that_would_drop_an_interrupt(on_cpu):
    def note(frame, event, arg):
        if event == "call" and frame.f_code.co_name == "__del__":
            files.add(os.path.basename(os.path.dirname(frame.f_code.co_filename)))

    files, x = set(), fnp.array([1.0, 2])
    gc.collect(1)
    sys.setprofile(note)
    try:
        assert fnp.grad(lambda x: x * x)(x).tolist() == [2, 4]
        gc.collect(1)
    finally:
        sys.setprofile(None)
    assert files.isdisjoint({"autodiff", "_transforms"})


def test_a_bad_index_is_not_forgotten(kernels):
    def read():
        with pytest.raises(IndexError):
            picked.tolist()

    x, bad = fnp.array([1.0, 2]), fnp.array([2])
    for inside in ("collected", "_settle"):
        for _ in range(2):
            picked, probe = x[bad], Interrupter(None, inside)
            probe.run(read)
        assert probe.places
        for moment in sample(probe.places, 40):
            picked = x[bad]
            Interrupter(moment, inside).run(read)
            read()
    assert x[bad - 1].tolist() == [2]
    tritonops.check_errors()


@pytest.mark.gpu
@GRAPHS
def test_at_any_line_of_a_graphs_replay(kernels, case):
    sweep(case(), 60, "replay", warm_up=WARM_UP)


@pytest.mark.gpu
@GRAPHS
def test_at_any_line_of_a_capture(kernels, replayers, case):
    sweep(case(), 50, "_new_graph", replayers.forget_graphs, warm_up=WARM_UP)
    assert replayers.have_a_graph()


@pytest.mark.gpu
@pytest.mark.parametrize("inside", ["_stacked", "recorded"])
def test_at_any_line_of_a_replayed_loop(kernels, inside):
    sweep(LongLoop(), 30, inside)


@not_interpreted
@WRAPS
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGALRM], ids=["ctrl-c", "timer"])
def test_a_signal_at_any_time_loses_no_update_and_repeats_none(device, monkeypatch, wrap, number):
    def step(w, one):
        w += one @ one @ one
        return fnp.compute(w.sum(), w)

    step, one, delays = wrap(step), fnp.array(np.eye(4)), random.Random(0)
    for _ in range(WARM_UP):
        step(fnp.array(np.zeros((4, 4))), one)
    calls, installed = handle(number, KeyboardInterrupt), handlers()
    dropped = []  # by Python, in a destructor of the uncompiled core
    monkeypatch.setattr(sys, "unraisablehook", lambda report: dropped.append(report.exc_type))
    for _ in range(15):
        w, steps, delay = fnp.array(np.zeros((4, 4))), 0, delays.uniform(1e-4, 0.003)
        sender = threading.Timer(delay, signal.pthread_kill, (threading.get_ident(), number))
        calls.clear(), dropped.clear()
        try:
            sender.start() if number == signal.SIGINT else signal.setitimer(signal.ITIMER_REAL, delay)
            while not calls:
                step(w, one)
                steps += 1
            assert dropped == [KeyboardInterrupt] and not COMPILED
        except KeyboardInterrupt:
            assert not dropped
        assert len(calls) == 1 and handlers() == installed
        assert any(np.array_equal(np.asarray(w), n * np.eye(4)) for n in (steps, steps + 1))
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(lambda: (one + 1).sum().item()).result(60) == 20
