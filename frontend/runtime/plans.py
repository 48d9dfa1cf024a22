"""The plan cache, and the rewrites that plans are made with."""

from collections.abc import Callable, Hashable
from typing import Any

from frontend.backends.backend import Backend, BoundPlan, BoundStep, Repeats, counts
from frontend.backends.devices import backend_of
from frontend.compiler.pipeline import compile_program
from frontend.compiler.plan import Invocation, Plan, Step, Strided
from frontend.compiler.program import Program
from frontend.compiler.rewrites import BUILT_IN, Rewrite
from frontend.graph import settings
from frontend.graph.recipes import picker
from frontend.graph.structure import TRANSFER
from frontend.recurrences.loop import LOOP
from frontend.runtime.capture import Walk, describe
from frontend.runtime.loops import bind_loop

_MOST_PLANS = 4096

edition = 0  # it changes when plans made earlier must no longer be used
_cache: dict[tuple[Program, frozenset[str], bool], BoundPlan] = {}
# The same plans by the key of a walk, with a function that puts its nodes in the order of the program.
_by_walk: dict[tuple[Any, frozenset[str]], tuple[BoundPlan, Callable[..., Any]]] = {}
_rewrites: dict[Hashable, Rewrite] = {}


def plan_for_walk(found: Walk) -> tuple[BoundPlan, Callable[..., Any]]:
    key = (found.key, settings.current().exclude)
    known = _by_walk.get(key)
    if known is None:
        program, order = describe(found)
        known = _keep(_by_walk, key, (plan_for(program), picker(order)))
    return known


def plan_for(program: Program, placed: bool = False) -> BoundPlan:
    key = (program, settings.current().exclude, placed)
    bound = _cache.get(key)
    if bound is None:
        counts.plans += 1
        plan = compile_program(program, list(_rewrites.values()), key[1], placed)
        steps = [_bind(step, plan) for step in plan.steps]
        runs = [(step, runnable.run) for step, runnable in zip(plan.steps, steps)]
        unready: dict[Backend, list[Any]] = {}
        for step, runnable in zip(plan.steps, steps):
            if runnable.kernels:
                unready.setdefault(backend_of(step.device), []).extend(runnable.kernels)
        on_host = any(step.device == "cpu" for step in plan.steps)
        bound = _keep(_cache, key, BoundPlan(plan, steps, runs, on_host, unready, Repeats()))
    return bound


def _keep(cache: dict[Any, Any], key: Any, value: Any) -> Any:
    if len(cache) >= _MOST_PLANS:
        del cache[next(iter(cache))]
    cache[key] = value
    return value


def forget_plans() -> None:
    global edition
    edition += 1
    _cache.clear()
    _by_walk.clear()


def add_rewrite(identity: Hashable, rewrite: Rewrite) -> None:
    """It replaces an earlier one with the same `identity`."""
    _rewrites[identity] = rewrite
    forget_plans()


def rewrite_names() -> set[str]:
    return {*BUILT_IN, *(rewrite.name for rewrite in _rewrites.values())}


def _bind(step: Step, plan: Plan) -> BoundStep:
    if isinstance(step.work, Invocation) and step.work.op is TRANSFER:
        return _bind_transfer(step.work)
    if isinstance(step.work, Invocation) and step.work.op is LOOP:
        return bind_loop(step.work, lambda body: plan_for(body, placed=True))
    return backend_of(step.device).bind(step, plan.types)


def _bind_transfer(call: Invocation) -> BoundStep:
    (operand,), ((slot, type),) = call.operands, call.results
    assert isinstance(operand, Strided)
    source, target = backend_of(operand.type.device), backend_of(type.device)

    def run(slots: Any, dynamic: list[Any]) -> None:
        counts.copies += 1
        slots[slot] = target.upload(source.download(slots[operand.slot], type))

    return BoundStep(run)
