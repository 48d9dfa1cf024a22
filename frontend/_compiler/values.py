"""The list of values in a loop's body, and what can be read off it."""

from collections.abc import Iterable, Mapping, Sequence

from frontend._compiler import linear
from frontend._compiler.linear import Linear
from frontend._compiler.plan import COLUMN_SUM, Address, Compute, Count, Load, Reduce, Store, Value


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

    def __contains__(self, value: Value) -> bool:
        return (type(value), value) in self._places

    def truncate(self, length: int) -> None:
        for value in self.values[length:]:
            del self._places[type(value), value]
        del self.values[length:]

    def take_in(
        self,
        values: Sequence[Value],
        stores: Iterable[Store],
        axes: Sequence[Linear] | None = None,
        available: Mapping[Address, int] | None = None,
    ) -> list[Store]:
        """Add another body, and give its stores.

        Its axes become `axes`, and what it loads from `available` addresses is taken from here.
        """
        places: list[int] = []
        for value in values:
            value = rewired(value, places, axes)
            known = available.get(value.address) if available and isinstance(value, Load) else None
            places.append(self.add(value) if known is None else known)
        return [_rewired_store(store, places, axes) for store in stores]


def moved(address: Address, axes: Sequence[Linear] | None) -> Address:
    return address if axes is None else address._replace(form=linear.substituted(address.form, axes))


def _rewired_address(address: Address, places: Sequence[int], axes: Sequence[Linear] | None) -> Address:
    if address.indirect:
        address = address._replace(indirect=tuple((places[i], stride) for i, stride in address.indirect))
    return moved(address, axes)


def rewired(value: Value, places: Sequence[int], axes: Sequence[Linear] | None = None) -> Value:
    if isinstance(value, Compute | Reduce):
        return value._replace(operands=tuple([places[operand] for operand in value.operands]))
    if isinstance(value, Load):
        return Load(value.dtype, _rewired_address(value.address, places, axes))
    if isinstance(value, Count) and axes is not None:
        return value._replace(form=linear.substituted(value.form, axes))
    return value


def _rewired_store(store: Store, places: Sequence[int], axes: Sequence[Linear] | None) -> Store:
    condition = None if store.condition is None else places[store.condition]
    return Store(_rewired_address(store.address, places, axes), places[store.value], store.mode, condition)


def operands_of(value: Value) -> tuple[int, ...]:
    if isinstance(value, Load):
        return tuple(index for index, _ in value.address.indirect)
    return value.operands if isinstance(value, Compute | Reduce) else ()


def pruned(values: Sequence[Value], stores: Sequence[Store]) -> tuple[tuple[Value, ...], tuple[Store, ...]]:
    """Without the values that no store needs. The stores have neither conditions nor computed indices."""
    used = {store.value for store in stores}
    for place in range(len(values) - 1, -1, -1):
        if place in used:
            used.update(operands_of(values[place]))
    places, kept = [0] * len(values), list[Value]()
    for place in sorted(used):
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


def column_sums(stores: Iterable[Store]) -> list[Store]:
    return [store for store in stores if store.mode == COLUMN_SUM]


def needs_whole_rows(values: Sequence[Value], stores: Iterable[Store], reduced: Sequence[int]) -> bool:
    """Whether a row is gone over again once it has been reduced, so that it cannot be split."""
    stage = stages(values)
    return max(stage) > 1 or any(stage[s.value] and not is_per_row(s.address, reduced) for s in stores)


def read_in_step(values: Sequence[Value], written: Address) -> list[int]:
    """The slots that a body reads only at the place where each iteration writes."""
    loads = [value.address for value in values if isinstance(value, Load)]
    elsewhere = {load.slot for load in loads if load.form != written.form or load.indirect}
    return list(dict.fromkeys(load.slot for load in loads if load.slot not in elsewhere))


def loop_name(body: Sequence[Value], *more: str) -> str:
    names = [
        value.op.name if isinstance(value, Compute) else value.name if isinstance(value, Reduce) else "gather"
        for value in body
        if operands_of(value)
    ]
    return "+".join(dict.fromkeys([*names, *more])) or (
        "copy" if any(isinstance(value, Load) for value in body) else "fill"
    )
