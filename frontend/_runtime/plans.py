"""The plan cache, and the rewrites that plans are made with."""

from collections.abc import Callable, Hashable
from typing import Any

from _tritonops.caches import remember
from frontend._backends.backend import BoundStep
from frontend._backends.devices import backend_of
from frontend._compiler.pipeline import compile_program
from frontend._compiler.plan import Invocation, Plan, Step, Strided
from frontend._compiler.rewrites import BUILT_IN, Rewrite
from frontend._core import settings
from frontend._core.counts import counts
from frontend._core.flush import by_walk
from frontend._core.hooks import hooks
from frontend._core.program import Program
from frontend._core.walk import Needs, Walk
from frontend._ir.control.loop import LOOP
from frontend._ir.structure import TRANSFER
from frontend._runtime.bound_plan import BoundPlan
from frontend._runtime.capture import describe
from frontend._runtime.loops import bind_loop

edition = 0  # it changes when plans made earlier must no longer be used
_cache: dict[tuple[Program, Needs, frozenset[str], bool], BoundPlan] = {}
_rewrites: dict[Hashable, Rewrite] = {}
before_planning: list[Callable[[], None]] = []  # these may add rewrites


def _plan_for_walk(found: Walk, key: Hashable) -> tuple[BoundPlan, list[int]]:
    program, needs, order = describe(found)
    return remember(by_walk, key, (plan_for(program, needs), order))


def plan_for(program: Program, needs: Needs, placed: bool = False) -> BoundPlan:
    key = (program, needs, settings.current().exclude, placed)
    bound = _cache.get(key)
    if bound is None:
        for callback in before_planning:
            callback()
        counts.plans += 1
        plan = compile_program(program, needs, list(_rewrites.values()), key[2], placed)
        bound = remember(_cache, key, BoundPlan(plan, [_bind(step, plan) for step in plan.steps]))
    return bound


def forget_plans() -> None:
    global edition
    edition += 1
    _cache.clear()
    by_walk.clear()


def add_rewrite(identity: Hashable, rewrite: Rewrite) -> None:
    """It replaces an earlier one with the same `identity`."""
    _rewrites[identity] = rewrite
    forget_plans()


def rewrite_names() -> set[str]:
    for callback in before_planning:
        callback()
    return {*BUILT_IN, *(rewrite.name for rewrite in _rewrites.values())}


def _bind(step: Step, plan: Plan) -> BoundStep:
    if isinstance(step.work, Invocation) and step.work.op is TRANSFER:
        return _bind_transfer(step.work)
    if isinstance(step.work, Invocation) and step.work.op is LOOP:
        return bind_loop(step.work, lambda body, needs: plan_for(body, needs, placed=True))
    return backend_of(step.device).bind(step, plan.types)


def _bind_transfer(call: Invocation) -> BoundStep:
    (operand,), ((slot, type),) = call.operands, call.results
    assert isinstance(operand, Strided)
    source, target = backend_of(operand.type.device), backend_of(type.device)

    def run(slots: Any, dynamic: list[Any]) -> None:
        counts.copies += 1
        slots[slot] = target.upload(source.download(slots[operand.slot], type))

    return BoundStep(run)


hooks.plan = _plan_for_walk
