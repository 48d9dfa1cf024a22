"""Plans that serve one outline at many sizes, and when to make them."""

import dataclasses
import functools
import marshal
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from types import CodeType
from typing import Any, NamedTuple

from _tritonops.caches import remember
from frontend._backends.backend import BoundStep
from frontend._compiler import fusion
from frontend._compiler.plan import Plan
from frontend._compiler.sizes import Range, Size, Sizes, hint, resolved, sizes_in, slot_of
from frontend._core.outline import symbols_in
from frontend._runtime.bound_plan import BoundPlan

_VECTOR = 8  # a size that has always been a multiple of this is taken to stay one
_MOST_VARIANTS = 32
_OWN_PLANS = 2  # sets of sizes: a batch and a shorter last one are no sign that sizes will keep changing
# Sizes that come this often get a plan of their own after all, which can become a CUDA graph.
_MOST_REPEATS, _MOST_COUNTED = 64, 16
# Tiles are chosen for the sizes in hand. They serve until one changes by this factor, unless all is small.
_DRIFT, _SMALL_SIZE = 4, 1024


class Formulas(NamedTuple):
    """Two definitions of `evaluate(*symbols)`, which gives the sizes to append to a walk's dynamic values."""

    for_running: bytes  # marshalled code
    for_showing: str  # source, for those values and then every other size in the plan


def formulas_for(plan: Plan, sizes: Sizes) -> Formulas:
    """Called once the steps have asked for the sizes that they need."""
    kept = " and ".join(f"{size} >= {size.value // _DRIFT}" for size in sizes.symbols.values())
    loops = [math.prod(nest.shape) for step in plan.steps for nest in step.nests()]
    longest = max(loops, key=hint, default=0)
    if isinstance(longest, Size):
        sizes.require(f"{kept} or {longest} <= {fusion.SMALL_LOOP}", longest)
    if isinstance(plan.extra_bytes, Size):
        slot_of(plan.extra_bytes)
    for_running = marshal.dumps(compile(sizes.source(), "<sizes>", "exec"))
    for size in sizes_in((*sizes.symbols.values(), *plan.types, *[step.work for step in plan.steps])):
        slot_of(size)
    return Formulas(for_running, sizes.source())


def _function(source: str | CodeType) -> Callable[..., list[int] | None]:
    namespace: dict[str, Any] = {}
    exec(source, namespace)
    return namespace["evaluate"]


class SizedPlan(BoundPlan):
    """A plan whose sizes are symbols. `first_slot` is the number of a walk's own dynamic values."""

    def __init__(
        self, plan: Plan, bound_steps: Sequence[BoundStep], formulas: Formulas, first_slot: int
    ) -> None:
        super().__init__(plan, bound_steps)
        self._formulas, self._first_slot = formulas, first_slot
        self._evaluate = _function(marshal.loads(formulas.for_running))
        self._bytes_slot = plan.extra_bytes.slot if isinstance(plan.extra_bytes, Size) else None

    def take(self, symbols: list[int], dynamic: list[Any]) -> bool:
        """If the plan's guards hold for `symbols`, extend `dynamic` for a run, which must come next."""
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
    """The sizes seen for one outline, and its plans with symbols. Each plan is for one set of `needs`."""

    def __init__(self, sizes: list[int], needs_known_sizes: bool) -> None:
        self.needs_known_sizes = needs_known_sizes
        self._first = self._last = sizes
        self._changes = 0
        self._varies, self._has_grown, self._is_ragged = ([False] * len(sizes) for _ in range(3))
        self._variants: list[tuple[Hashable, list[int], SizedPlan, list[int]]] = []
        self._repeats: dict[tuple[int, ...], int] = {}

    def find(
        self, needs: Hashable, sizes: list[int], dynamic: list[Any]
    ) -> tuple[SizedPlan, list[int]] | None:
        """The oldest plan that fits, so that the same sizes always get the same one."""
        for its_needs, pattern, plan, order in self._variants:
            if its_needs == needs and (symbols := symbols_in(sizes, pattern)) and plan.take(symbols, dynamic):
                return plan, order
        return None

    def has_settled(self, sizes: list[int]) -> bool:
        """Count a walk at `sizes`, and tell whether they have come often enough for a plan of their own."""
        key = tuple(sizes)
        return remember(self._repeats, key, self._repeats.get(key, 0) + 1, _MOST_COUNTED) > _MOST_REPEATS

    def ranges(self, sizes: list[int]) -> dict[int, Range]:
        """For a walk that needs a plan: the sizes that should be symbols, in the order that they come."""
        self._changes += sizes != self._last
        if not self._changes or self.needs_known_sizes:
            return {}
        found: dict[int, Range] = {}
        for place, (size, first, last) in enumerate(zip(sizes, self._first, self._last)):
            self._varies[place] |= size != first
            self._has_grown[place] |= size > last
            self._is_ragged[place] |= bool(size % _VECTOR or first % _VECTOR)
            if self._varies[place] and size > 1:
                factor, most = found.get(size, (_VECTOR, 0))
                own_most = max(_DRIFT * size, _SMALL_SIZE) if self._has_grown[place] else first
                found[size] = Range(1 if self._is_ragged[place] else factor, max(most, own_most))
        self._last = sizes
        if self._changes < _OWN_PLANS:
            return {}
        return {size: found[size] for size in sizes if size in found}

    def add(
        self, needs: Hashable, sizes: list[int], symbols: Iterable[int], plan: SizedPlan, order: list[int]
    ) -> None:
        numbers = {size: ~number for number, size in enumerate(symbols)}
        self._variants.append((needs, [numbers.get(size, size) for size in sizes], plan, order))
        del self._variants[:-_MOST_VARIANTS]
