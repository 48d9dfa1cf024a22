"""The inner loop of reverse-mode differentiation: walk a tape backwards, recording gradients as nodes."""

from collections.abc import Callable, Sequence
from typing import Any

import cython

from frontend._core.hooks import hooks
from frontend._core.node import PART, operators
from frontend._core.op import AS_VIEW, BY_UPDATE
from frontend._core.program import Program
from frontend._core.views import SLICE

if not cython.compiled:
    from frontend._core.cell import Cell, node_cell
    from frontend._core.evaluation import settle
    from frontend._core.node import Node, apply, recorded
    from frontend._core.program import record
    from frontend._core.tape import Entry
    from frontend._core.views import is_a_part, slice_gradient, write_slice

# Called with an op's entry, a gradient that its rule made, and the values that the rule read.
Inspector = Callable[[Entry, Node, Sequence[Node]], None]
# (an op's entry, its results' gradients, which operands want one) -> the operands' gradients
Step = Callable[[Entry, list[Any], tuple[bool, ...]], Sequence[Any]]

_PART, _SLICE, _AS_VIEW, _BY_UPDATE, _hooks = PART, SLICE, AS_VIEW, BY_UPDATE, hooks


def descendants(entries: Sequence[Entry], sources: Sequence[Entry]) -> set[Entry]:
    """The entries that depend on `sources`, and the sources themselves."""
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
    """A key that is equal for tapes whose walks record the same ops, as in a training loop, or None."""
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
    """As `walk`, but replay the `program` that was recorded for a tape with the same `key_of`.

    The program's inputs are `values`, then what the entries saved. Its `positions` hold entry numbers.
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

    If the tape `is_smooth` (has no pole), an op's cached gradient program is replayed in place of `step`.
    Gradients within the host's `limit` are computed on the way, while they are in the cache.
    """
    # Gradients are kept in cells, because a plugin's rule may flush.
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
            if inspect is None and _added_to_its_part(gradients, entry, total.get_node(), add):
                continue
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


def _added_to_its_part(gradients: dict[Entry, Cell], entry: Entry, g: Node, add: Any) -> bool:
    """Add a slice's gradient to its array's gradient in place, or return False.

    It repeats `hooks.add_gradients` for this case, so that a loop over elements calls no Python.
    """
    total = gradients.get(entry.parents[0])  # type: ignore[arg-type]
    if total is None or not is_a_part(g.type, total.get_type()):
        return False
    base, cuts, starts = total.get_node(), entry.signature.params, entry.dynamic
    part = recorded(_SLICE, (base,), cuts, g.type, starts)
    sum = recorded(add, (part, g), (), g.type, None)
    base = write_slice(base, sum, cuts, starts)
    part.position = sum.position = base.position = entry.position
    total.replace(base)
    return True


def _accumulate(gradients: dict[Entry, Cell], entry: Entry, g: Node, add: Any) -> None:
    total = gradients.get(entry)
    if total is None:
        gradients[entry] = node_cell(g)
    else:
        earlier = total.get_node()
        if earlier.type is not g.type:
            sum = apply(add, (earlier, g))
        elif _may_be_a_part(g) or _may_be_a_part(earlier):
            sum = _hooks.add_gradients(earlier, g)
        else:
            sum = recorded(add, (earlier, g), (), g.type, None)
        sum.position = g.position
        total.replace(sum)


def _may_be_a_part(g: Node) -> bool:
    while g.op.on_host == _AS_VIEW and g.args:
        g = g.args[0]
    return g.op.on_host == _BY_UPDATE and bool(g.args)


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
