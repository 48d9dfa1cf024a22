"""The backward walk. It records the gradient as more nodes, and computes nothing."""

from collections.abc import Sequence
from typing import Any

from frontend.autodiff.recording import Entry
from frontend.graph.location import decode
from frontend.graph.node import PART, Hold, Node
from frontend.graph.primitive import OUTPUT, Call
from frontend.graph.reductions import sum_to


def backward(
    entries: Sequence[Entry], seeds: Sequence[tuple[Entry, Node]], sources: Sequence[Entry]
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
        incoming: Any = parts.pop(entry, None) or (gradients.get if entry in kept else gradients.pop)(
            entry, None
        )
        wanted = [parent in on_a_path for parent in entry.parents]
        if incoming is None or not any(wanted):
            continue
        if entry.op is PART:
            parts.setdefault(entry.parents[0], {})[entry.params] = incoming  # type: ignore[arg-type]
            continue
        for parent, want, g in zip(entry.parents, wanted, _operand_gradients(entry, incoming, wanted)):
            if want and g is not None and parent is not None:
                g = sum_to(g, parent.type.shape)
                g.position = g.position or entry.position
                _accumulate(gradients, parent, g)
    return [gradients.get(source) for source in sources]


def _accumulate(gradients: dict[Entry, Hold], entry: Entry, g: Node) -> None:
    total = gradients.get(entry)
    if total is None:
        gradients[entry] = Hold(g)
    else:
        total.replace(total.node + g)
        total.node.position = g.position


def _operand_gradients(entry: Entry, incoming: Any, wanted: Sequence[bool]) -> Sequence[Node | None]:
    if entry.op.reverse is None:
        raise NotImplementedError(f"{entry.op.name} has no derivative (recorded at {decode(entry.position)})")
    saved = {key: hold.node for key, hold in entry.saved.items()}
    out: Any
    if entry.type.parts:
        indices = range(len(entry.type.parts))
        g = [incoming[index].node if index in incoming else None for index in indices]
        out = [saved.get((OUTPUT, index)) for index in indices]
    else:
        g, out = incoming.node, saved.get(OUTPUT)
    call = Call(
        [saved.get(position) for position in range(len(wanted))],
        out,
        entry.types,
        entry.params,
        entry.dynamic,
    )
    return entry.op.reverse.gradients(g, call, wanted)
