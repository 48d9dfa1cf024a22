"""The forward walk: tangents along a tape's entries. Like the backward one, it only records nodes."""

import functools
import operator
from collections.abc import Collection, Sequence

from frontend._core.backward import descendants
from frontend._core.cell import Cell
from frontend._core.node import PART, Node
from frontend._core.tape import Entry
from frontend._ir.autodiff.dependence import Dependence, has_poles, product_for, where_defined
from frontend._ir.autodiff.masks import Mask, at_poles, nonzero
from frontend._ir.autodiff.tangents import Tangents, tangents
from frontend._ir.autodiff.traits import EXPOSED, SECOND_ORDER
from frontend._ir.autodiff.walking import is_in_users_rule, nodes_of


def forward(
    entries: Sequence[Entry],
    seeds: Sequence[tuple[Entry, Node]],
    ends: Sequence[Entry | None],
    live: Sequence[Mask] = (),
) -> list[Cell | None]:
    """The tangent of each of `ends`, or None for zero, given the tangents `seeds` of the sources.

    `live` says where each source varies. By default it is where its tangent is not zero.
    """
    last_use: dict[Entry | None, Entry | None] = dict.fromkeys(ends)
    used_parts: dict[Entry | None, set[int]] = {}
    for entry in reversed(entries):
        if entry in last_use:
            for parent in entry.parents:
                last_use.setdefault(parent, entry)
            if entry.signature.op is PART:
                used_parts.setdefault(entry.parents[0], set()).add(entry.signature.params)

    sources = [entry for entry, _ in seeds]
    dependence = Dependence(entries, descendants(entries, sources), is_forward=True)
    if dependence.is_steep:
        dependence.start(dict(zip(sources, live or [is_in_users_rule.get() or nonzero(x) for _, x in seeds])))
    # Held, because a plugin's rule may flush.
    found: dict[Entry | None, list[Cell | None]] = {entry: [Cell(seed)] for entry, seed in seeds}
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
    return [found[end][0] if end in found else None for end in ends]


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
