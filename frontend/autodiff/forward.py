"""The forward walk: tangents along a tape's entries. Like the backward one, it only records nodes.

A reverse rule is linear in its gradient, so by default an op's tangent is that rule's own gradient.
"""

from collections.abc import Collection, Sequence
from typing import Any

from frontend.autodiff.backward import by_rule, call_of, walk
from frontend.autodiff.linearity import is_linear
from frontend.autodiff.recording import Entry, Recording
from frontend.graph.location import decode
from frontend.graph.node import PART, Hold, Node, placeholder
from frontend.graph.recipes import Recipe, remember
from frontend.graph.views import full, is_zeros

Tangents = Sequence[Node | None]


def forward(
    entries: Sequence[Entry], seeds: Sequence[tuple[Entry, Node]], ends: Sequence[Entry | None]
) -> list[Hold | None]:
    """The tangent of each of `ends`, or None for zero, given the tangents `seeds` of the sources."""
    last_use: dict[Entry | None, Entry | None] = dict.fromkeys(ends)
    used_parts: dict[Entry | None, set[int]] = {}
    for entry in reversed(entries):
        if entry in last_use:
            for parent in entry.parents:
                last_use.setdefault(parent, entry)
            if entry.signature.op is PART:
                used_parts.setdefault(entry.parents[0], set()).add(entry.signature.params)

    # Held, because a plugin's rule may flush.
    found: dict[Entry | None, list[Hold | None]] = {entry: [Hold(seed)] for entry, seed in seeds}
    for entry in entries:
        if entry not in last_use or entry in found or not any(parent in found for parent in entry.parents):
            continue
        place = entry.signature.params if entry.signature.op is PART else 0
        given = [found[parent][place] if parent in found else None for parent in entry.parents]
        if entry.signature.op is PART:
            found[entry] = given
        elif any(given):
            made = _tangents(entry, list(map(_held, given)), used_parts.get(entry, (0,)))
            for node in filter(None, made):
                node.position = node.position or entry.position
            found[entry] = [None if node is None else Hold(node) for node in made]
        for parent in entry.parents:
            if last_use[parent] is entry:
                found.pop(parent, None)
    return [found[end][0] if end in found else None for end in ends]


def _held(hold: Hold | None) -> Node | None:
    return None if hold is None else hold.node


def _tangents(entry: Entry, given: Tangents, used: Collection[int]) -> Tangents:
    """One for each of the op's results."""
    signature, op = entry.signature, entry.signature.op
    if op.forward is not None:
        return op.forward(given, call_of(entry, entry.saved))
    if op.reverse is None:
        raise NotImplementedError(f"{op.name} has no derivative (recorded at {decode(entry.position)})")
    if not signature.is_plain:
        return _transposed(entry, entry.saved, given, used)
    inputs, key = [*entry.saved.values(), *filter(None, given)], (signature, "forward", *map(bool, given))
    recipe = op.known_gradients.get(key)
    if recipe is None:
        saved = {place: placeholder(node.type) for place, node in entry.saved.items()}
        stand_ins = [node and placeholder(node.type) for node in given]
        made = _transposed(entry, saved, stand_ins, used)
        recipe = remember(op.known_gradients, key, Recipe([*saved.values(), *filter(None, stand_ins)], made))
    return recipe.follow(inputs)


def _transposed(entry: Entry, saved: dict[Any, Node], given: Tangents, used: Collection[int]) -> Tangents:
    op, types = entry.signature.op, entry.signature.type.parts or (entry.signature.type,)
    recording = Recording()
    recording.is_open = True
    watched = {place: recording.watch(full(types[place], 0)) for place in used}
    held = [Hold(node) for node, _ in watched.values()]
    g = [watched[place][0] if place in watched else None for place in range(len(types))]
    try:
        made = by_rule(entry, g if entry.signature.type.parts else g[0], saved, list(map(bool, given)))
        pairs = [(x, t) for x, t in zip(made, given) if x is not None and t is not None and x.type.size]
        seeds = [(end, t) for x, t in pairs if (end := recording.entry_of(x)) is not None]
        is_hidden = any(recording.entry_of(x) is None and not is_zeros(x) for x, _ in pairs)
        if not op.is_ours and (is_hidden or not is_linear([x for x, _ in pairs], [*filter(None, g)])):
            raise NotImplementedError(
                f"{op.name} has no forward-mode derivative: its reverse rule is not seen to be linear in the "
                "incoming gradient"
            )
        recording.is_released = True  # so that the walk is not recorded on it
        found = dict(zip(watched, walk(recording.entries, seeds, [end for _, end in watched.values()], None)))
    finally:
        recording.release()
        del held
    return [_held(found.get(place)) for place in range(len(types))]
