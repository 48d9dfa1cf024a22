"""Ctrl-C at any line leaves each array right or raising, and the process able to go on."""

import gc
import random
import signal
import threading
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
    value_or_lost,
)
from implementations import not_interpreted
from injection import Interrupter

import frontend as fnp
import tritonops
from frontend._core import staging
from frontend._runtime import flush, plans
from tritonops.runtime import faults

pytestmark = [
    pytest.mark.unguarded,
    pytest.mark.usefixtures("fresh_plans"),
    pytest.mark.filterwarnings("ignore:The CUDA Graph is empty"),
]


def sample(places, most):
    """Moments at as many different lines as can be."""
    moments = list(range(len(places)))
    random.Random(0).shuffle(moments)
    visits, turn = Counter(), {}
    for moment in moments:
        visits[places[moment]] += 1
        turn[moment] = visits[places[moment]]
    return sorted(moments, key=turn.get)[:most]


def sweep(case, most, inside=None, before=lambda: None, warm_up=2):
    """Interrupt it at up to `most` moments. Gives how many arrays were lost at each."""

    def attempt(moment):
        case.prepare()
        before()
        interrupter = Interrupter(moment, inside)
        assert interrupter.run(case.work) == (moment is not None and moment < len(interrupter.places))
        return interrupter.places

    for _ in range(warm_up):
        case.runs_right()
    losses = []
    for moment in sample(attempt(None), most):
        places = attempt(moment)
        try:
            assert_nothing_is_left_behind()
            lost = case.lost()
            case.runs_right()
        except Exception as error:
            error.add_note(f"after an interrupt at {places[-1]}")
            raise
        losses += [lost] * (moment < len(places))
    assert losses
    return losses


def assert_nothing_is_left_behind():
    assert not flush.lock._is_owned() and staging.current.get() is None and gc.isenabled()
    assert faults._collector.get() is None and faults._captured_page.get() is None
    if torch.cuda.is_initialized():
        assert torch.cuda.current_stream() == torch.cuda.default_stream()


def moments(device):
    return {"cpu": 150, "interpret": 3}.get(device, 50)


@pytest.mark.parametrize(
    ("case", "inside"),
    [(Flush, "execute"), (Readers, None), (Jit, None), (Loop, "execute"), (Recording, None)],
    ids=["flush", "readers", "jit", "scan", "recording"],
)
def test_at_any_line(device, case, inside):
    losses = sweep(case(), moments(device), inside)
    assert device == "interpret" or losses.count(0) > len(losses) / 2


@pytest.mark.parametrize("case", [Flush, FirstJit], ids=["flush", "jit"])
def test_while_a_plan_is_made(on_cpu, case):
    sweep(case(), 30, before=plans.forget_plans)


@pytest.mark.parametrize("case", [Flush, Jit], ids=["flush", "jit"])
def test_nothing_is_lost_without_updates_in_place(on_cpu, case):
    with fnp.config(exclude="inplace"):
        assert not any(sweep(case(), 100, "run" if case is Jit else "execute"))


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
    losses = sweep(case(), 60, "replay", warm_up=WARM_UP)
    assert any(losses) and not all(losses)


@pytest.mark.gpu
@GRAPHS
def test_at_any_line_of_a_capture(kernels, replayers, case):
    assert not any(sweep(case(), 50, "_new_graph", replayers.forget_graphs, warm_up=WARM_UP))
    assert replayers.have_a_graph()


@pytest.mark.gpu
@pytest.mark.parametrize("inside", ["_run_all", "recorded"])
def test_at_any_line_of_a_replayed_loop(kernels, inside):
    sweep(LongLoop(), 30, inside)


@pytest.mark.skipif(threading.current_thread() is not threading.main_thread(), reason="signals go elsewhere")
@not_interpreted
@pytest.mark.parametrize("wrap", [lambda f: f, fnp.jit], ids=["plain", "jit"])
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_real_signal_never_repeats_an_update(device, wrap):
    def step(w, one):
        w += one @ one @ one
        return fnp.compute(w.sum(), w)

    def interrupt(*frame):
        if armed:
            raise KeyboardInterrupt

    step, one, delays = wrap(step), fnp.array(np.eye(4)), random.Random(0)
    for _ in range(WARM_UP):
        step(fnp.array(np.zeros((4, 4))), one)
    armed, previous, main = False, signal.signal(signal.SIGINT, interrupt), threading.get_ident()
    try:
        for _ in range(30):
            w, steps = fnp.array(np.zeros((4, 4))), 0
            timer = threading.Timer(delays.uniform(0, 0.004), signal.pthread_kill, (main, signal.SIGINT))
            try:
                armed = True
                timer.start()
                while timer.is_alive():  # it ends by itself if a destructor swallows the interrupt
                    step(w, one)
                    steps += 1
                armed = False
            except KeyboardInterrupt:
                armed = False
            timer.join()
            value = value_or_lost(w)
            assert value is None or any(np.array_equal(value, n * np.eye(4)) for n in (steps, steps + 1))
    finally:
        signal.signal(signal.SIGINT, previous)
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(lambda: (one + 1).sum().item()).result(60) == 20
