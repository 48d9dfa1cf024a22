"""Plans that serve one outline at many sizes, and when to make them."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from _tritonops.caches import remember
from frontend._backends.backend import BoundStep
from frontend._compiler import fusion
from frontend._compiler.plan import Plan
from frontend._compiler.sizes import Size, Sizes, hint, resolved, sizes_in, slot_of
from frontend._core.outline import symbols_in
from frontend._runtime.bound_plan import BoundPlan

_VECTOR = 8  # a size that has always been a multiple of this is taken to stay one
_MOST_VARIANTS = 32
_OWN_PLANS = 2  # a batch and a shorter last one are no sign that sizes will keep changing
# Sizes that come this often get a plan of their own after all, which can become a CUDA graph.
_MOST_REPEATS, _MOST_COUNTED = 64, 16
# Tiles are chosen for the sizes in hand. They serve until one has changed by this factor, unless all is small.
_DRIFT, _SMALL_SIZE = 4, 1024


class Formulas(NamedTuple):
    """Python source of `evaluate(*symbols)`, which gives values to append to a walk's dynamic ones."""

    for_running: str
    for_showing: str  # those, and then every other size in the plan


def formulas_for(plan: Plan, sizes: Sizes) -> Formulas:
    """Called once the steps have asked for the sizes that they need."""
    for size in sizes.symbols.values():
        sizes.require(f"{size} <= {max(_DRIFT * size.value, _SMALL_SIZE)}")
    kept = " and ".join(f"{size} >= {size.value // _DRIFT}" for size in sizes.symbols.values())
    loops = [math.prod(nest.shape) for step in plan.steps for nest in step.nests()]
    longest = max(loops, key=hint, default=0)
    if isinstance(longest, Size):
        sizes.require(f"{kept} or {longest} <= {fusion.SMALL_LOOP}", longest)
    if isinstance(plan.extra_bytes, Size):
        slot_of(plan.extra_bytes)
    for_running = sizes.source()
    for size in sizes_in((*sizes.symbols.values(), *plan.types, *[step.work for step in plan.steps])):
        slot_of(size)
    return Formulas(for_running, sizes.source())


def _function(source: str) -> Callable[..., list[int] | None]:
    namespace: dict[str, Any] = {}
    exec(source, namespace)
    return namespace["evaluate"]


class SizedPlan(BoundPlan):
    """`first_slot` is the number of a walk's own dynamic values."""

    def __init__(
        self, plan: Plan, bound_steps: Sequence[BoundStep], formulas: Formulas, first_slot: int
    ) -> None:
        super().__init__(plan, bound_steps)
        self._formulas, self._first_slot = formulas, first_slot
        self._evaluate, self._symbols = _function(formulas.for_running), list[int]()
        self._bytes_slot = plan.extra_bytes.slot if isinstance(plan.extra_bytes, Size) else None

    def take(self, symbols: list[int], dynamic: list[Any]) -> bool:
        """If its guards hold, extend the dynamic values for a run, which must come next."""
        values = self._evaluate(*symbols)
        if values is None:
            return False
        dynamic += values
        dynamic.append(symbols)
        if self._bytes_slot is not None:
            self.extra_bytes = dynamic[self._bytes_slot]
        return True

    @functools.cached_property
    def _evaluate_all(self) -> Callable[..., Any]:
        return _function(self._formulas.for_showing)

    def plan_at(self, dynamic: list[Any]) -> Plan:
        values = [*dynamic[: self._first_slot], *self._evaluate_all(*dynamic[-1])]
        steps = [dataclasses.replace(step, work=resolved(step.work, values)) for step in self.plan.steps]
        return dataclasses.replace(
            self.plan, steps=steps, types=[resolved(x, values) for x in self.plan.types]
        )

    def warm_up(self) -> None:
        self.get_ready()
        self.is_warm = True


class Family:
    """What is known of the walks of one outline."""

    def __init__(self, sizes: list[int]) -> None:
        self._first, self._varies = sizes, [False] * len(sizes)
        self._is_ragged = [False] * len(sizes)
        self._plans = 0
        self._variants: list[tuple[list[int], SizedPlan, list[int]]] = []
        self._repeats: dict[tuple[int, ...], int] = {}
        self.needs_known_sizes = False

    def find(self, sizes: list[int], dynamic: list[Any]) -> tuple[SizedPlan, list[int]] | None:
        """The oldest plan that fits, so that the same sizes always get the same one."""
        for pattern, plan, order in self._variants:
            if (symbols := symbols_in(sizes, pattern)) is not None and plan.take(symbols, dynamic):
                return plan, order
        return None

    def has_settled(self, sizes: list[int]) -> bool:
        """Count a walk that could take a plan with symbols."""
        key = tuple(sizes)
        return remember(self._repeats, key, self._repeats.get(key, 0) + 1, _MOST_COUNTED) > _MOST_REPEATS

    def factors(self, sizes: list[int]) -> dict[int, int]:
        """For a walk that needs a plan: the sizes that should be symbols, each with a factor to count on."""
        self._plans += 1
        factors: dict[int, int] = {}
        for place, size in enumerate(sizes):
            self._varies[place] |= size != self._first[place]
            self._is_ragged[place] |= size % _VECTOR != 0
            if self._varies[place] and size > 1:
                factors[size] = 1 if self._is_ragged[place] else factors.get(size, _VECTOR)
        if self._plans <= _OWN_PLANS or self.needs_known_sizes:
            return {}
        return {size: factors[size] for size in sizes if size in factors}

    def add(self, sizes: list[int], factors: dict[int, int], plan: SizedPlan, order: list[int]) -> None:
        numbers = {size: ~number for number, size in enumerate(factors)}
        self._variants.append(([numbers.get(size, size) for size in sizes], plan, order))
        del self._variants[:-_MOST_VARIANTS]
