"""The plan cache, and the rewrites that plans are made with."""

from collections.abc import Hashable
from typing import Any

from frontend.backends.backend import BoundPlan, BoundStep, counts
from frontend.backends.devices import backend_of
from frontend.compiler.pipeline import compile_program
from frontend.compiler.plan import Invocation, Plan, Step, Strided
from frontend.compiler.program import Program
from frontend.compiler.rewrites import BUILT_IN, Rewrite
from frontend.graph import settings
from frontend.graph.structure import TRANSFER
from frontend.recurrences.loop import LOOP
from frontend.runtime.loops import bind_loop

_MOST_PLANS = 4096


_cache: dict[tuple[Program, frozenset[str], bool], BoundPlan] = {}
_rewrites: dict[Hashable, Rewrite] = {}


def plan_for(program: Program, placed: bool = False) -> BoundPlan:
    key = (program, settings.current().exclude, placed)
    bound = _cache.get(key)
    if bound is None:
        counts.plans += 1
        plan = compile_program(program, list(_rewrites.values()), key[1], placed)
        steps = [_bind(step, plan) for step in plan.steps]
        bound = BoundPlan(plan, steps, any(step.device == "cpu" for step in plan.steps))
        if len(_cache) >= _MOST_PLANS:
            del _cache[next(iter(_cache))]
        _cache[key] = bound
    return bound


def forget_plans() -> None:
    _cache.clear()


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
