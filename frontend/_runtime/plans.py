"""The plan cache, and the rewrites that plans are made with."""

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

from _tritonops.caches import remember
from frontend._backends.backend import Backend, BoundPlan, BoundStep, Repeats
from frontend._backends.devices import backend_of
from frontend._compiler.pipeline import compile_program
from frontend._compiler.plan import Invocation, Plan, Step, Strided
from frontend._compiler.program import Program
from frontend._compiler.rewrites import BUILT_IN, Rewrite
from frontend._core import settings
from frontend._core.counts import counts
from frontend._core.node import Node
from frontend._ir.control.loop import LOOP
from frontend._ir.recipes import picker
from frontend._ir.structure import TRANSFER
from frontend._runtime.capture import describe
from frontend._runtime.loops import bind_loop
from frontend._runtime.walk import Walk, walk

edition = 0  # it changes when plans made earlier must no longer be used
_cache: dict[tuple[Program, frozenset[str], bool], BoundPlan] = {}
_by_walk: dict[tuple[Any, frozenset[str]], "_Walked"] = {}
_rewrites: dict[Hashable, Rewrite] = {}
before_planning: list[Callable[[], None]] = []  # these may add rewrites

# A plan, the nodes by instruction, and the dynamic values.
Prepared = tuple[BoundPlan, Sequence[Node], list[Any]]


class _Walked:
    __slots__ = (
        "arrange",
        "bound",
    )

    def __init__(self, found: Walk) -> None:
        program, order = describe(found)
        self.bound, self.arrange = plan_for(program), picker(order)


def prepare(targets: Collection[Node]) -> Prepared:
    """`targets` are pending and distinct."""
    found = walk(targets)
    key = (found.key, settings.current().exclude)
    known = _by_walk.get(key) or remember(_by_walk, key, _Walked(found))
    return known.bound, known.arrange(found.nodes), found.dynamic


def plan_for(program: Program, placed: bool = False) -> BoundPlan:
    key = (program, settings.current().exclude, placed)
    bound = _cache.get(key)
    if bound is None:
        for callback in before_planning:
            callback()
        counts.plans += 1
        plan = compile_program(program, list(_rewrites.values()), key[1], placed)
        steps = [_bind(step, plan) for step in plan.steps]
        runs = [(step, runnable.run) for step, runnable in zip(plan.steps, steps)]
        unready: dict[Backend, list[Any]] = {}
        for step, runnable in zip(plan.steps, steps):
            if runnable.kernels:
                unready.setdefault(backend_of(step.device), []).extend(runnable.kernels)
        on_host = any(step.device == "cpu" for step in plan.steps)
        gpus = tuple(backend_of(name) for name in {x.device for x in plan.types} if name.startswith("cuda"))
        bound = remember(_cache, key, BoundPlan(plan, steps, runs, on_host, gpus, unready, Repeats()))
    return bound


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
    for callback in before_planning:
        callback()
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
