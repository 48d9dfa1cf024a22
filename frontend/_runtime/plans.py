"""The plan caches, and the rewrites that plans are made with."""

from collections import deque
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from _tritonops.caches import remember
from frontend._backends.devices import backend_of
from frontend._compiler.pipeline import compile_program
from frontend._compiler.plan import Plan
from frontend._compiler.rewrites import BUILT_IN, Rewrite
from frontend._compiler.sizes import NeedsKnownSizes, Range, Sizes
from frontend._core import settings
from frontend._core.counts import counts
from frontend._core.flush import by_walk
from frontend._core.hooks import hooks
from frontend._core.outline import outline
from frontend._core.program import Program
from frontend._core.walk import UNROLLED, Needs, Walk
from frontend._runtime.binding import bind_steps, code_for
from frontend._runtime.bound_plan import BoundPlan
from frontend._runtime.capture import describe
from frontend._runtime.sized_plans import Family, Formulas, SizedPlan, formulas_for
from frontend._runtime.stored_plans import StoredPlan
from frontend._runtime.turns import forget_seams, should_cut

edition = 0  # it changes when plans made earlier must no longer be used
_by_program: dict[tuple[Program, Needs, frozenset[str], frozenset[int] | None], BoundPlan] = {}
_by_outline: dict[Hashable, Family] = {}
# The keys of `by_walk`, oldest first, with a running total of their plans' values, of about 3 KB each.
_ends: deque[tuple[Hashable, int]] = deque()
_MOST_VALUES, _VALUES_A_PLAN = 2**17, 16
_rewrites: dict[Hashable, Rewrite] = {}
before_planning: list[Callable[[], None]] = []  # these may add rewrites

Known = tuple[BoundPlan, list[int]]  # a plan, and the place in the walk of each value


class _Planned(NamedTuple):
    """The result of planning a walk, as plain data that can be kept on disk."""

    plan: Plan
    codes: list[Any]
    order: list[int]
    formulas: Formulas | None


def _plan_for_walk(found: Walk, key: tuple[Any, frozenset[str]], may_cut: bool) -> Known | None:
    structure, needs, sizes = outline(found)
    family = _by_outline.get(name := (structure, key[1]))
    if family is not None:
        if family.has_settled(sizes) and not settings.is_deterministic():
            return _own_plan(found, key)
        if (known := family.find(needs, sizes, found.dynamic)) is not None:
            return known
    if may_cut and should_cut(found):
        return None
    if family is None:
        is_rigid = UNROLLED in structure or any(node.op.body or node.op.effect for node in found.nodes)
        family = remember(_by_outline, name, Family(sizes, is_rigid))
    if ranges := family.ranges(sizes):
        try:
            plan, codes, order, formulas = _planned(found, ranges)
        except NeedsKnownSizes:
            family.needs_known_sizes = True
        else:
            assert formulas is not None
            sized = SizedPlan(plan, bind_steps(plan, codes, plan_for), formulas, len(found.dynamic))
            family.add(needs, sizes, ranges, sized, order)
            known = family.find(needs, sizes, found.dynamic)
            assert known is not None
            return known
    return _own_plan(found, key)


def _own_plan(found: Walk, key: Hashable) -> Known:
    plan, codes, order, _ = _planned(found, {})
    known = by_walk[key] = BoundPlan(plan, bind_steps(plan, codes, plan_for)), order
    _ends.append((key, (_ends[-1][1] if _ends else 0) + _VALUES_A_PLAN + len(order)))
    while _ends[-1][1] - _ends[0][1] > _MOST_VALUES:
        by_walk.pop(_ends.popleft()[0], None)
    return known


def _planned(found: Walk, ranges: dict[int, Range]) -> _Planned:
    rewrites, device = _all_rewrites(), found.nodes[0].type.device
    stored = None
    if device != "cpu" and all(rewrite.only_with for rewrite in rewrites):
        stored = StoredPlan(found, (sorted(settings.current().exclude), ranges, backend_of(device).model))
        if (planned := stored.read()) is not None:
            return planned
    program, needs, order = describe(found)
    sizes = Sizes(ranges, len(found.dynamic))
    plan, codes = _compiled(program, needs, None, sizes)
    planned = _Planned(plan, codes, order, formulas_for(plan, sizes) if ranges else None)
    if stored is not None:
        stored.write(planned)
    return planned


def _compiled(
    program: Program, needs: Needs, placed: frozenset[int] | None, sizes: Sizes
) -> tuple[Plan, list[Any]]:
    plan = compile_program(program, needs, _all_rewrites(), settings.current().exclude, placed, sizes.symbols)
    counts.plans += 1
    return plan, [code_for(step, plan.types, bool(sizes.symbols)) for step in plan.steps]


def plan_for(program: Program, needs: Needs, placed: frozenset[int] | None = None) -> BoundPlan:
    key = (program, needs, settings.current().exclude, placed)
    bound = _by_program.get(key)
    if bound is None:
        plan, codes = _compiled(program, needs, placed, Sizes({}, 0))
        bound = remember(_by_program, key, BoundPlan(plan, bind_steps(plan, codes, plan_for)))
    return bound


def forget_plans() -> None:
    global edition
    edition += 1
    for cache in (_by_program, _by_outline, by_walk, _ends):
        cache.clear()
    forget_seams()


def add_rewrite(identity: Hashable, rewrite: Rewrite) -> None:
    """Add a rewrite, in place of any earlier one with the same `identity`."""
    _rewrites[identity] = rewrite
    forget_plans()


def _all_rewrites() -> list[Rewrite]:
    for callback in before_planning:
        callback()
    return [*_rewrites.values()]


def rewrite_names() -> set[str]:
    return {*BUILT_IN, *(rewrite.name for rewrite in _all_rewrites())}


hooks.plan = _plan_for_walk
