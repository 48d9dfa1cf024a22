"""Log to standard error, by FRONTEND_DEBUG. 1: flushes, copies, moves, compiles. 2: steps. 3: sources."""

import functools
import os
import sys
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from frontend._backends.backend import BoundStep
from frontend._backends.devices import backend_of
from frontend._compiler.plan import Plan
from frontend._compiler.traffic import bytes_moved
from frontend._core.counts import counts
from frontend._core.hooks import hooks
from frontend._core.location import Location, caller, decode
from frontend._core.node import Node
from frontend._runtime.bound_plan import BoundPlan
from frontend._runtime.capture import Locator, position_of

_Bound = TypeVar("_Bound", bound=BoundPlan)


def _level() -> int:
    text = os.environ.get("FRONTEND_DEBUG") or "0"
    if text not in ("0", "1", "2", "3"):
        raise ValueError(f"FRONTEND_DEBUG must be 0, 1, 2 or 3, got {text!r}")
    return int(text)


level = 0
_plans_seen = weakref.WeakValueDictionary[int, Plan]()


def say(text: str) -> None:
    print(f"[frontend] {text}", file=sys.stderr)


def reporting(bound: _Bound, position: Locator, why: str) -> _Bound:
    """Log a flush, and return a copy of its plan whose steps log what they do."""
    plan, is_new = bound.plan, id(bound.plan) not in _plans_seen
    _plans_seen[id(plan)] = plan
    say(
        f"flush at {decode(caller())}, as {why}: {len(plan.steps)} steps, {'new' if is_new else 'known'} plan"
    )
    places = [decode(position(step.origin)) for step in plan.steps]
    if bound.unready:
        start, before = time.perf_counter(), counts.compiles
        bound.get_ready()
        if counts.compiles > before:
            steps = zip(plan.steps, places, bound.bound_steps)
            made = [f"{step.name} ({at})" for step, at, runnable in steps if runnable.source]
            say(
                f"  compiled {counts.compiles - before} kernels in {time.perf_counter() - start:.2f} s, as "
                f"these ops, dtypes, layouts or sizes are not in the cache: {'; '.join(made)}"
            )
    return bound.with_steps([BoundStep(_logging_step(bound, number, at)) for number, at in enumerate(places)])


def _logging_step(bound: BoundPlan, number: int, place: Location) -> Callable[..., Any]:
    runnable = bound.bound_steps[number]

    def run(slots: list[Any], dynamic: list[Any]) -> Any:
        plan = bound.plan_at(dynamic)
        step = plan.steps[number]
        backend, nbytes = backend_of(step.device), bytes_moved(step, plan.types)
        if step.copy_reason:
            say(f"  copy of {plan.types[step.produces[0]]} for {place}, as {step.copy_reason}")
        if level > 2 and runnable.source:
            say(f"  source of {step.name}:\n{runnable.source}")
        before = counts.compiles
        if level > 1:
            verdicts, seconds = backend.timed(lambda: runnable.run(slots, dynamic))
            say(
                f"  {step.name}{', in place' * step.inplace}: {seconds * 1e6:.0f} us, {nbytes / 1e6:.3g} MB, "
                f"{nbytes / seconds / 1e9:.3g} GB/s  {place}"
            )
        else:
            verdicts = runnable.run(slots, dynamic)
        if counts.compiles > before:
            say(f"  compiled {step.name} ({place}), as its dtypes, layouts or sizes are not in the cache")
        return verdicts

    return run


def _report_flush(plan: BoundPlan, nodes: Sequence[Node], why: str) -> BoundPlan:
    return reporting(plan, functools.partial(position_of, nodes), why)


def _report_host_op(name: str) -> None:
    say(f"{name} runs on the host, as it is small  {decode(caller())}")


def set_level(new: int) -> None:
    global level
    level = new
    hooks.report_flush, hooks.report = _report_flush if new else None, _report_host_op if new > 1 else None


set_level(_level())
