"""The backward walk. It records the gradient as more nodes, and computes nothing."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

from frontend.autodiff.recording import Entry
from frontend.graph.elementwise import add
from frontend.graph.location import decode
from frontend.graph.node import PART, Hold, Node, apply, placeholder
from frontend.graph.primitive import OUTPUT, Call
from frontend.graph.recipes import Recipe, remember
from frontend.graph.reductions import sum_to

# Given an op's entry, the gradient that it made, and what that was made from.
Inspector = Callable[[Entry, Node, Sequence[Node]], None]

_LONGEST_REMEMBERED, _MOST_WALKS = 2048, 64
_walks: dict[tuple[Any, ...], Recipe | None] = {}  # None for one that has been seen once


def backward(
    entries: Sequence[Entry],
    seeds: Sequence[tuple[Entry, Node]],
    sources: Sequence[Entry],
    inspect: Inspector | None = None,
) -> list[Hold | None]:
    """The gradient for each of `sources`, or None for zero, given the gradients `seeds` of some results."""
    key = _key(entries, seeds, sources) if inspect is None and len(entries) <= _LONGEST_REMEMBERED else None
    if key is None:
        return walk(entries, seeds, sources, inspect)
    recipe = _walks.get(key)
    if recipe is None:
        recipe = remember(
            _walks, key, _recipe(entries, seeds, sources) if key in _walks else None, _MOST_WALKS
        )
        if recipe is None:
            return walk(entries, seeds, sources, None)
    values = [seed for _, seed in seeds]
    for entry in entries:
        values += entry.saved.values()
    gradients = recipe.follow(values)
    for place, (number,) in recipe.marked:
        values[place].position = entries[number].position
    return [None if g is None else Hold(g) for g in gradients]


def _key(
    entries: Sequence[Entry], seeds: Sequence[tuple[Entry, Node]], sources: Sequence[Entry]
) -> tuple[Any, ...] | None:
    """Equal for tapes whose walks record the same ops, as those of a training loop do."""
    key: list[Any] = []
    for number, entry in enumerate(entries):
        entry.number = number
        if not entry.signature.is_plain:
            return None
        key.append(entry.signature)
        for parent in entry.parents:
            if parent is not None:
                key.append(parent.number)
    return tuple(key), tuple([entry.number for entry, _ in seeds]), tuple([entry.number for entry in sources])


def _recipe(
    entries: Sequence[Entry], seeds: Sequence[tuple[Entry, Node]], sources: Sequence[Entry]
) -> Recipe:
    """The walk on placeholders. In place of a position, a node gets the number of its entry."""
    starts = [placeholder(seed.type) for _, seed in seeds]
    inputs, twins = list(starts), list(map(copy.copy, entries))
    for twin in twins:
        twin.position = (twin.number,)  # type: ignore[assignment]
        twin.parents = [parent and twins[parent.number] for parent in twin.parents]
        twin.saved = {place: placeholder(value.type) for place, value in twin.saved.items()}
        inputs += twin.saved.values()
    ends = [(twins[entry.number], start) for (entry, _), start in zip(seeds, starts)]
    found = walk(twins, ends, [twins[entry.number] for entry in sources], None)
    return Recipe(inputs, [None if hold is None else hold.node for hold in found])


def walk(
    entries: Sequence[Entry],
    seeds: Sequence[tuple[Entry, Node]],
    sources: Sequence[Entry],
    inspect: Inspector | None,
) -> list[Hold | None]:
    on_a_path = set(sources)
    for entry in entries:
        if not on_a_path.isdisjoint(entry.parents):
            on_a_path.add(entry)

    # Held, because a plugin's rule may flush.
    gradients: dict[Entry, Hold] = {}
    parts: dict[Entry, dict[int, Hold]] = {}
    for entry, seed in seeds:
        _accumulate(gradients, entry, seed)

    kept = set(sources)
    for entry in reversed(entries):
        incoming: Any = gradients.get(entry) if entry in kept else gradients.pop(entry, None)
        if parts and entry in parts:
            incoming = parts.pop(entry)
        if incoming is None:
            continue
        wanted = tuple([parent in on_a_path for parent in entry.parents])
        if True not in wanted:
            continue
        if entry.signature.op is PART:
            parts.setdefault(entry.parents[0], {})[entry.signature.params] = incoming  # type: ignore[arg-type]
            continue
        made = _operand_gradients(entry, incoming, wanted)
        if inspect is not None:
            _accumulate_inspecting(gradients, entry, incoming, made, inspect)
            continue
        for parent, g in zip(entry.parents, made):
            if g is not None and parent is not None:
                g.position = g.position or entry.position
                _accumulate(gradients, parent, g)
    return [gradients.get(source) for source in sources]


def _accumulate(gradients: dict[Entry, Hold], entry: Entry, g: Node) -> None:
    total = gradients.get(entry)
    if total is None:
        gradients[entry] = Hold(g)
    else:
        total.replace(apply(add.primitive, (total.node, g)))
        total.node.position = g.position


def _accumulate_inspecting(
    gradients: dict[Entry, Hold], entry: Entry, incoming: Any, made: Sequence[Node | None], inspect: Inspector
) -> None:
    given = [
        *(incoming.values() if entry.signature.type.parts else [incoming]),
        *map(Hold, entry.saved.values()),
    ]
    for parent, g in zip(entry.parents, [None if g is None else Hold(g) for g in made]):
        if g is not None and parent is not None:
            g.node.position = g.node.position or entry.position
            earlier = [Hold(gradients[parent].node)] if parent in gradients else []
            _accumulate(gradients, parent, g.node)
            inspect(entry, gradients[parent].node, [hold.node for hold in (*given, *earlier)])


def _operand_gradients(entry: Entry, incoming: Any, wanted: tuple[bool, ...]) -> Sequence[Node | None]:
    """Each in its operand's shape, or None."""
    signature, op = entry.signature, entry.signature.op
    if op.reverse is None:
        raise NotImplementedError(f"{op.name} has no derivative (recorded at {decode(entry.position)})")
    if parts := signature.type.parts:
        g = [incoming[index].node if index in incoming else None for index in range(len(parts))]
        return by_rule(entry, g, entry.saved, wanted)
    if not signature.is_plain:
        return by_rule(entry, incoming.node, entry.saved, wanted)
    inputs, key = [incoming.node, *entry.saved.values()], (signature, wanted)
    recipe = op.known_gradients.get(key)
    if recipe is None:
        stand_ins = [placeholder(node.type) for node in inputs]
        made = by_rule(entry, stand_ins[0], dict(zip(entry.saved, stand_ins[1:])), wanted)
        recipe = remember(op.known_gradients, key, Recipe(stand_ins, made))
    return recipe.follow(inputs)


def call_of(entry: Entry, saved: dict[Any, Node]) -> Call:
    signature = entry.signature
    count = len(signature.type.parts)
    out = [saved.get((OUTPUT, index)) for index in range(count)] if count else saved.get(OUTPUT)
    args = [saved.get(position) for position in range(len(signature.types))]
    return Call(args, out, signature.types, signature.params, entry.dynamic)


def by_rule(entry: Entry, g: Any, saved: dict[Any, Node], wanted: Sequence[bool]) -> list[Node | None]:
    signature = entry.signature
    assert signature.op.reverse is not None
    made = signature.op.reverse.gradients(g, call_of(entry, saved), wanted)
    return [
        sum_to(gradient, type.shape) if want and gradient is not None else None
        for gradient, type, want in zip(made, signature.types, wanted)
    ]
