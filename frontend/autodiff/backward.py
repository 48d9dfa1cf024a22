"""The backward walk. It records the gradient as more nodes, and computes nothing."""

from collections.abc import Callable, Sequence
from typing import Any

from frontend.autodiff.recording import Entry
from frontend.graph.elementwise import add
from frontend.graph.location import decode
from frontend.graph.node import PART, Hold, Node, apply, placeholder
from frontend.graph.primitive import OUTPUT, Call, Kind
from frontend.graph.recipes import Recipe, remember
from frontend.graph.reductions import sum_to

# Given an op's entry, the gradient that it made, and what that was made from.
Inspector = Callable[[Entry, Node, Sequence[Node]], None]


def backward(
    entries: Sequence[Entry],
    seeds: Sequence[tuple[Entry, Node]],
    sources: Sequence[Entry],
    inspect: Inspector | None = None,
) -> list[Hold | None]:
    """The gradient for each of `sources`, or None for zero, given the gradients `seeds` of some results."""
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
        if entry.op is PART:
            parts.setdefault(entry.parents[0], {})[entry.params] = incoming  # type: ignore[arg-type]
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
    given = [*(incoming.values() if entry.type.parts else [incoming]), *entry.saved.values()]
    for parent, g in zip(entry.parents, [None if g is None else Hold(g) for g in made]):
        if g is not None and parent is not None:
            g.node.position = g.node.position or entry.position
            earlier = [Hold(gradients[parent].node)] if parent in gradients else []
            _accumulate(gradients, parent, g.node)
            inspect(entry, gradients[parent].node, [hold.node for hold in (*given, *earlier)])


def _operand_gradients(entry: Entry, incoming: Any, wanted: tuple[bool, ...]) -> Sequence[Node | None]:
    """Each in its operand's shape, or None."""
    op = entry.op
    if op.reverse is None:
        raise NotImplementedError(f"{op.name} has no derivative (recorded at {decode(entry.position)})")
    if entry.type.parts:
        g = [incoming[index].node if index in incoming else None for index in range(len(entry.type.parts))]
        return _by_rule(entry, g, {key: hold.node for key, hold in entry.saved.items()}, wanted)
    inputs = [incoming.node, *[hold.node for hold in entry.saved.values()]]
    # These rules depend on more than types: on a slice's starts, on settings, or on the user's code.
    if entry.dynamic is not None or op.foreign or op.kind is Kind.GATHER:
        return _by_rule(entry, inputs[0], dict(zip(entry.saved, inputs[1:])), wanted)
    key = (entry.params, entry.types, wanted, *entry.saved)
    recipe = op.known_gradients.get(key)
    if recipe is None:
        stand_ins = [placeholder(node.type) for node in inputs]
        made = _by_rule(entry, stand_ins[0], dict(zip(entry.saved, stand_ins[1:])), wanted)
        recipe = remember(op.known_gradients, key, Recipe(stand_ins, made))
    return recipe.follow(inputs)


def _by_rule(entry: Entry, g: Any, saved: dict[Any, Node], wanted: Sequence[bool]) -> list[Node | None]:
    count = len(entry.type.parts)
    out = [saved.get((OUTPUT, index)) for index in range(count)] if count else saved.get(OUTPUT)
    args = [saved.get(position) for position in range(len(wanted))]
    assert entry.op.reverse is not None
    made = entry.op.reverse.gradients(g, Call(args, out, entry.types, entry.params, entry.dynamic), wanted)
    return [
        sum_to(gradient, type.shape) if want and gradient is not None else None
        for gradient, type, want in zip(made, entry.types, wanted)
    ]
