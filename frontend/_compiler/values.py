"""The list of values in a loop's body, and what can be read off it."""

from collections.abc import Iterable, Mapping, Sequence

from frontend._compiler import linear
from frontend._compiler.linear import Linear
from frontend._compiler.plan import (
    COLUMN_SUM,
    Address,
    Compute,
    Count,
    Load,
    Location,
    Reduce,
    Store,
    Value,
    Within,
)
from frontend._core.dtypes import kind


class Values:
    """Values in the order that they are computed. Equal ones are computed once."""

    def __init__(self) -> None:
        self.values: list[Value] = []
        self._places: dict[tuple[type, Value], int] = {}

    def add(self, value: Value) -> int:
        place = self._places.setdefault((type(value), value), len(self.values))
        if place == len(self.values):
            self.values.append(value)
        return place

    def truncate(self, length: int) -> None:
        for value in self.values[length:]:
            del self._places[type(value), value]
        del self.values[length:]

    def take_in(
        self,
        values: Sequence[Value],
        stores: Iterable[Store],
        axes: Sequence[Linear] | None = None,
        available: Mapping[Location, int] | None = None,
    ) -> list[Store]:
        """Append another body, and return its stores in terms of this one.

        Its axes are replaced by `axes`. A load from a location in `available` becomes the value given there.
        """
        places: list[int] = []
        for value in values:
            value = rewired(value, places, axes)
            known = available.get(value.address.location) if available and isinstance(value, Load) else None
            places.append(self.add(value) if known is None else known)
        return [_rewired_store(store, places, axes) for store in stores]


def moved(address: Address, axes: Sequence[Linear] | None) -> Address:
    """The address in another iteration space. See `linear.substituted`."""
    if axes is None:
        return address
    slot, form, indirect, line = address
    line = line and (line[0], linear.substituted(line[1], axes))
    return Address(slot, linear.substituted(form, axes), indirect, line)


def _rewired_address(address: Address, places: Sequence[int], axes: Sequence[Linear] | None) -> Address:
    if address.indirect:
        address = address._replace(indirect=tuple((places[i], stride) for i, stride in address.indirect))
    return moved(address, axes)


def rewired(value: Value, places: Sequence[int], axes: Sequence[Linear] | None = None) -> Value:
    """The value with operand `i` replaced by `places[i]`, and its axes by `axes`."""
    if isinstance(value, Compute):
        return Compute(value.dtype, value.op, value.params, tuple([places[i] for i in value.operands]))
    if isinstance(value, Reduce):
        return Reduce(value.dtype, value.name, tuple([places[i] for i in value.operands]))
    if isinstance(value, Load):
        mask = None if value.mask is None else places[value.mask]
        return Load(value.dtype, _rewired_address(value.address, places, axes), mask)
    if isinstance(value, (Count, Within)) and axes is not None:
        return value._replace(form=linear.substituted(value.form, axes))
    return value


def _rewired_store(store: Store, places: Sequence[int], axes: Sequence[Linear] | None) -> Store:
    condition = None if store.condition is None else places[store.condition]
    return Store(_rewired_address(store.address, places, axes), places[store.value], store.mode, condition)


def operands_of(value: Value) -> tuple[int, ...]:
    if isinstance(value, Load):
        indices = tuple([index for index, _ in value.address.indirect])
        return indices if value.mask is None else (*indices, value.mask)
    return value.operands if isinstance(value, (Compute, Reduce)) else ()


def form_of(value: Value) -> Linear | None:
    """The index or the address that a value is computed from, if any."""
    if isinstance(value, Load):
        return value.address.form
    return value.form if isinstance(value, (Count, Within)) else None


def dependencies(values: Sequence[Value], roots: Iterable[int]) -> list[int]:
    """The places of the roots and of all that they are computed from, in order."""
    used = set(roots)
    for place in range(len(values) - 1, -1, -1):
        if place in used:
            used.update(operands_of(values[place]))
    return sorted(used)


def pruned(values: Sequence[Value], stores: Sequence[Store]) -> tuple[tuple[Value, ...], tuple[Store, ...]]:
    """The body and the stores, without unused values. No store may have a condition or a computed index."""
    places, kept = [0] * len(values), list[Value]()
    for place in dependencies(values, [store.value for store in stores]):
        places[place] = len(kept)
        kept.append(rewired(values[place], places))
    return tuple(kept), tuple(_rewired_store(store, places, None) for store in stores)


def stages(values: Sequence[Value]) -> list[int]:
    """For each value, how many passes over its row must end before it is known."""
    found: list[int] = []
    for value in values:
        found.append(max((found[i] for i in operands_of(value)), default=0) + isinstance(value, Reduce))
    return found


def is_per_row(address: Address, reduced: Iterable[int]) -> bool:
    return linear.axes_of(address.form).isdisjoint(reduced)


def is_scaled_product(value: Value) -> bool:
    """Whether it is a product of floats, which keeps its exponent apart so that no order overflows."""
    return isinstance(value, Reduce) and value.name == "prod" and kind(value.dtype) in "fc"


def column_sums(stores: Iterable[Store]) -> list[Store]:
    return [store for store in stores if store.mode == COLUMN_SUM]


def needs_whole_rows(values: Sequence[Value], stores: Iterable[Store], reduced: Sequence[int]) -> bool:
    """Whether a row is needed again after its reduction, so that it cannot be split among programs."""
    stage = stages(values)
    return max(stage) > 1 or any(stage[s.value] and not is_per_row(s.address, reduced) for s in stores)


def is_iteration_local(first: Address, second: Address) -> bool:
    """Whether two accesses to a buffer can touch the same element only within one iteration."""
    if first.indirect or second.indirect:
        return False
    return first.form == second.form or (first.line is not None and first.line == second.line)


def safe_to_overwrite(values: Sequence[Value], written: Address) -> list[int]:
    """The slots that `written` may overwrite, as no iteration reads where another would write."""
    loads = [value.address for value in values if isinstance(value, Load)]
    elsewhere = {load.slot for load in loads if not is_iteration_local(load, written)}
    return list(dict.fromkeys(load.slot for load in loads if load.slot not in elsewhere))


def loop_name(body: Sequence[Value], *more: str) -> str:
    names = [
        "gather" if isinstance(value, Load) else value.op.name if isinstance(value, Compute) else value.name
        for value in body
        if isinstance(value, (Compute, Reduce)) or (isinstance(value, Load) and value.address.indirect)
    ]
    return "+".join(dict.fromkeys([*names, *more])) or (
        "copy" if any(isinstance(value, Load) for value in body) else "fill"
    )
