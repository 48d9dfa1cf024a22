"""The loop of a backward walk. It records the gradient as more nodes."""

from collections.abc import Callable, Sequence
from typing import Any

import cython

from frontend._core.node import PART, operators
from frontend._core.op import AS_VIEW
from frontend._core.program import Program
from frontend._core.views import SLICE

if not cython.compiled:
    from frontend._core.cell import Cell, node_cell
    from frontend._core.evaluation import settle
    from frontend._core.node import Node, apply, recorded
    from frontend._core.program import record
    from frontend._core.tape import Entry
    from frontend._core.views import slice_gradient

# Given an op's entry, the gradient that it made, and what that was made from.
Inspector = Callable[[Entry, Node, Sequence[Node]], None]
# From an op's entry, the gradient of each of its results and which operands want one, to their gradients.
Step = Callable[[Entry, list[Any], tuple[bool, ...]], Sequence[Any]]

_PART, _SLICE, _AS_VIEW = PART, SLICE, AS_VIEW


def descendants(entries: Sequence[Entry], sources: Sequence[Entry]) -> set[Entry]:
    """With the sources themselves."""
    found = set(sources)
    for entry in entries:
        for parent in entry.parents:
            if parent in found:
                found.add(entry)
                break
    return found


def key_of(
    entries: Sequence[Entry], seeds: Sequence[tuple[Entry, Node]], sources: Sequence[Entry]
) -> tuple[Any, ...] | None:
    """Equal for tapes whose walks record the same ops, as those of a training loop do."""
    key: list[Any] = []
    for number, entry in enumerate(entries):
        entry.number = number
        if not entry.signature.is_repeatable:
            return None
        key.append(entry.signature)
        for parent in entry.parents:
            if parent is not None:
                key.append(parent.number)
    return tuple(key), tuple([seed[0].number for seed in seeds]), tuple([entry.number for entry in sources])


def walk_again(program: Program, entries: Sequence[Entry], values: list[Node]) -> list[Cell | None]:
    """As `walk`, by the `program` for the same key. That takes `values`, then what the entries saved.

    In place of a position, each operation has the number of its entry.
    """
    for entry in entries:
        for value in entry.saved.values():
            values.append(value)
    gradients, place = record(program, values), len(program.inputs)
    numbers: Any = program.positions
    for number in numbers:
        if number is not None:
            node, entry = values[place], entries[number[0]]
            node.position = entry.position
        place += 1
    return [None if g is None else node_cell(g) for g in gradients]


def walk(
    entries: Sequence[Entry], seeds: Sequence[tuple[Entry, Node]], sources: Sequence[Entry],
    varying: set[Entry], step: Step, inspect: Inspector | None = None, is_smooth: bool = False,
    limit: int = 0,
) -> list[Cell | None]:  # fmt: skip
    """The gradient for each of `sources`, or None for zero. `varying` has their descendants.

    If the tape `is_smooth`, with no pole to mind, `step` is not asked about an op whose program is known.
    Gradients within the host's `limit` are computed on the way, while they are in the cache.
    """
    # Held, because a plugin's rule may flush.
    gradients: dict[Entry, Cell] = {}
    parts: dict[Any, list[Cell | None]] = {}
    add = operators["add"].primitive  # type: ignore[attr-defined]
    for entry, seed in seeds:
        _accumulate(gradients, entry, seed, add)

    kept = set(sources)
    for entry in entries[::-1]:
        total = gradients.get(entry) if entry in kept else gradients.pop(entry, None)
        if total is None and (incoming := parts.pop(entry, None)) is None:
            continue
        wanted = tuple([parent in varying for parent in entry.parents])
        if True not in wanted:
            continue
        signature = entry.signature
        if limit and total is not None:
            g = total.get_node()
            if g.op.on_host != _AS_VIEW or not g.type.shape:  # a view would be copied
                settle(g, limit)
        if signature.op is _PART:
            whole: Any = entry.parents[0]
            parts.setdefault(whole, [None] * len(whole.signature.type.parts))[signature.params] = total
            continue
        if total is None:
            made = step(entry, [None if cell is None else cell.node for cell in incoming or ()], wanted)
        elif is_smooth and (program := signature.programs.get(wanted)) is not None:
            values = [total.get_node()]
            for value in entry.saved.values():
                values.append(value)
            made = record(program, values)
        elif is_smooth and signature.op is _SLICE:
            made = [slice_gradient(total.get_node(), signature.types[0], signature.params, entry.dynamic)]
        else:
            made = step(entry, [total.get_node()], wanted)
        if inspect is not None:
            _accumulate_inspecting(
                gradients, entry, (incoming or ()) if total is None else [total], made, inspect, add
            )
            continue
        for place in range(len(made)):
            g, parent = made[place], entry.parents[place]
            if g is not None and parent is not None:
                if g.position is None:
                    g.position = entry.position
                _accumulate(gradients, parent, g, add)
    return [gradients.get(source) for source in sources]


def _accumulate(gradients: dict[Entry, Cell], entry: Entry, g: Node, add: Any) -> None:
    total = gradients.get(entry)
    if total is None:
        gradients[entry] = node_cell(g)
    else:
        earlier = total.get_node()
        same = earlier.type is g.type
        sum = recorded(add, (earlier, g), (), g.type, None) if same else apply(add, (earlier, g))
        sum.position = g.position
        total.replace(sum)


def _accumulate_inspecting(
    gradients: dict[Entry, Cell], entry: Entry, incoming: Sequence[Cell | None], made: Sequence[Any],
    inspect: Inspector, add: Any,
) -> None:  # fmt: skip
    given = [*filter(None, incoming), *map(Cell, entry.saved.values())]
    for parent, g in zip(entry.parents, [None if g is None else Cell(g) for g in made]):
        if g is not None and parent is not None:
            g.node.position = g.node.position or entry.position
            earlier = [Cell(gradients[parent].node)] if parent in gradients else []
            _accumulate(gradients, parent, g.node, add)
            inspect(entry, gradients[parent].node, [hold.node for hold in (*given, *earlier)])
