"""The forward walk: tangents along a tape's entries. Like the backward one, it only records nodes."""

import functools
import operator
from collections.abc import Collection, Mapping, Sequence

from frontend._core.backward import descendants
from frontend._core.cell import Cell
from frontend._core.node import PART, Node
from frontend._core.tape import Entry
from frontend._ir.autodiff.dependence import Dependence, has_poles, product_for, where_defined
from frontend._ir.autodiff.masks import Mask, at_poles, nonzero
from frontend._ir.autodiff.tangents import Tangents, tangents
from frontend._ir.autodiff.traits import EXPOSED, SECOND_ORDER
from frontend._ir.autodiff.walking import is_in_users_rule, nodes_of


class Tangent:
    """A value's tangent, or None for zero, and where the value varies: by default, where that is not zero."""

    def __init__(self, node: Node | None, varies: Mask | None = None) -> None:
        self.value = None if node is None else Cell(node)
        self._varies = Cell(varies) if isinstance(varies, Node) else varies

    def varies(self) -> Mask:
        if self._varies is None:
            return is_in_users_rule.get() or nonzero(nodes_of([self.value])[0])
        return self._varies.node if isinstance(self._varies, Cell) else self._varies

    def cells(self) -> list[Cell]:
        return [x for x in (self.value, self._varies) if isinstance(x, Cell)]

    def clear(self) -> None:
        self.value = self._varies = None


def forward(
    entries: Sequence[Entry],
    seeds: Mapping[Entry, Tangent],
    ends: Sequence[Entry | None],
    is_continued: bool = False,
) -> list[Tangent]:
    """The tangents of `ends`, from those of the sources. If it `is_continued`, they are the next seeds."""
    last_use: dict[Entry | None, Entry | None] = dict.fromkeys(ends)
    used_parts: dict[Entry | None, set[int]] = {}
    for entry in reversed(entries):
        if entry in last_use:
            for parent in entry.parents:
                last_use.setdefault(parent, entry)
            if entry.signature.op is PART:
                used_parts.setdefault(entry.parents[0], set()).add(entry.signature.params)

    sources = [entry for entry, seed in seeds.items() if seed.value is not None]
    dependence = Dependence(entries, descendants(entries, sources), True, ends if is_continued else ())
    if dependence.is_steep or is_continued:
        dependence.start({entry: seeds[entry].varies() for entry in sources})
    # Held, because a plugin's rule may flush.
    found: dict[Entry | None, list[Cell | None]] = {entry: [seeds[entry].value] for entry in sources}
    for entry in entries:
        if entry not in last_use or entry in found or not any(parent in found for parent in entry.parents):
            continue
        place = entry.signature.params if entry.signature.op is PART else 0
        given = [found[parent][place] if parent in found else None for parent in entry.parents]
        if entry.signature.op is PART:
            found[entry] = given
        elif any(given):
            made = _step(entry, nodes_of(given), used_parts.get(entry, (0,)), dependence)
            for node in filter(None, made):
                node.position = node.position or entry.position
            found[entry] = [None if node is None else Cell(node) for node in made]
        for parent in entry.parents:
            if last_use[parent] is entry:
                found.pop(parent, None)
    made = nodes_of([found[end][0] if end in found else None for end in ends])
    return [Tangent(x, dependence.varies(end) if x and is_continued else None) for x, end in zip(made, ends)]


def _step(entry: Entry, given: Tangents, used: Collection[int], dependence: Dependence) -> Tangents:
    signature = entry.signature
    if not (dependence.is_steep or signature.traits & SECOND_ORDER):
        return tangents(entry, given, used, product_for(signature, given, True))
    wanted = [parent in dependence.varying for parent in entry.parents]
    times = None if dependence.is_masked_root(entry) else product_for(signature, wanted, is_forward=True)
    live: list[Mask] = []
    if signature.traits & EXPOSED:
        live = [x is not None and dependence.varies(parent) for x, parent in zip(given, entry.parents)]
    if dependence.needs_cleaning(entry, wanted):
        terms = [
            dependence.cleaned(entry, place, term)
            for place, x in enumerate(given)
            if x and (term := tangents(entry, [None, x] if place else [x, None], used, times)[0])
        ]
        made: Tangents = [functools.reduce(operator.add, terms) if terms else None]
    else:
        made = tangents(entry, given, used, times, live)
    if has_poles(entry):
        return [made[0] and at_poles(entry, made[0], live)]
    return where_defined(entry, made, dependence.results_vary(entry)) if signature.op.undefined else made
