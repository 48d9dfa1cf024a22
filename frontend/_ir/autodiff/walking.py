"""Apply reverse rules along a tape. It records the gradient as more nodes, and computes nothing."""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any

from _tritonops.caches import remember
from frontend._core.location import decode
from frontend._core.node import PART, Cell, Node, apply, placeholder
from frontend._core.primitive import OUTPUT, Call, Primitive
from frontend._ir.autodiff.entries import Entry
from frontend._ir.elementwise import Elementwise, add
from frontend._ir.recipes import Recipe
from frontend._ir.reductions import sum_to

# Given an op's entry, the gradient that it made, and what that was made from.
Inspector = Callable[[Entry, Node, Sequence[Node]], None]
# From an op's entry, the gradient of each of its results and which operands want one, to their gradients.
Step = Callable[[Entry, list[Node | None], tuple[bool, ...]], Sequence[Node | None]]


# A rule may call `vjp` or `jvp`. The zeros that it hands them are then the walk's, and may be accidental.
is_in_users_rule = ContextVar("frontend user's rule", default=False)


def run_rule(op: Primitive, rule: Callable[..., Any], *args: Any) -> Any:
    if op.is_ours:
        return rule(*args)
    token = is_in_users_rule.set(True)
    try:
        return rule(*args)
    finally:
        is_in_users_rule.reset(token)


def nodes_of(holds: Iterable[Cell | None]) -> list[Node | None]:
    return [None if hold is None else hold.node for hold in holds]


def descendants(entries: Sequence[Entry], sources: Sequence[Entry]) -> set[Entry]:
    """With the sources themselves."""
    found = set(sources)
    for entry in entries:
        if not found.isdisjoint(entry.parents):
            found.add(entry)
    return found


def walk(
    entries: Sequence[Entry],
    seeds: Sequence[tuple[Entry, Node]],
    sources: Sequence[Entry],
    varying: set[Entry],
    step: Step,
    inspect: Inspector | None = None,
) -> list[Cell | None]:
    """The gradient for each of `sources`, or None for zero. `varying` has their descendants."""
    # Held, because a plugin's rule may flush.
    gradients: dict[Entry, Cell] = {}
    parts: dict[Entry, list[Cell | None]] = {}
    for entry, seed in seeds:
        _accumulate(gradients, entry, seed)

    kept = set(sources)
    for entry in reversed(entries):
        total = gradients.get(entry) if entry in kept else gradients.pop(entry, None)
        incoming = parts.pop(entry, None) if total is None else [total]
        if incoming is None:
            continue
        wanted = tuple([parent in varying for parent in entry.parents])
        if True not in wanted:
            continue
        if entry.signature.op is PART:
            whole: Any = entry.parents[0]
            parts.setdefault(whole, [None] * len(whole.signature.type.parts))[entry.signature.params] = total
            continue
        made = step(entry, [total.node] if total else nodes_of(incoming), wanted)
        if inspect is not None:
            _accumulate_inspecting(gradients, entry, incoming, made, inspect)
            continue
        for parent, g in zip(entry.parents, made):
            if g is not None and parent is not None:
                g.position = g.position or entry.position
                _accumulate(gradients, parent, g)
    return [gradients.get(source) for source in sources]


def _accumulate(gradients: dict[Entry, Cell], entry: Entry, g: Node) -> None:
    total = gradients.get(entry)
    if total is None:
        gradients[entry] = Cell(g)
    else:
        total.replace(apply(add.primitive, (total.node, g)))
        total.node.position = g.position


def _accumulate_inspecting(
    gradients: dict[Entry, Cell],
    entry: Entry,
    incoming: Sequence[Cell | None],
    made: Sequence[Node | None],
    inspect: Inspector,
) -> None:
    given = [*filter(None, incoming), *map(Cell, entry.saved.values())]
    for parent, g in zip(entry.parents, [None if g is None else Cell(g) for g in made]):
        if g is not None and parent is not None:
            g.node.position = g.node.position or entry.position
            earlier = [Cell(gradients[parent].node)] if parent in gradients else []
            _accumulate(gradients, parent, g.node)
            inspect(entry, gradients[parent].node, [hold.node for hold in (*given, *earlier)])


def operand_gradients(
    entry: Entry,
    g: Sequence[Any],
    wanted: tuple[bool, ...],
    times: Elementwise | None = None,
    live: Sequence[Any] = (),
    varies: Sequence[Any] = (),
) -> Sequence[Node | None]:
    """Each in its operand's shape, or None."""
    signature, op = entry.signature, entry.signature.op
    if not signature.is_plain:
        return by_rule(entry, g, call_of(entry, entry.saved, times, live, varies), wanted)
    inputs, key = [g[0], *entry.saved.values()], (signature, wanted, times)
    recipe = op.known_gradients.get(key)
    if recipe is None:
        stand_ins = [placeholder(node.type) for node in inputs]
        call = call_of(entry, dict(zip(entry.saved, stand_ins[1:])), times)
        recipe = remember(
            op.known_gradients, key, Recipe(stand_ins, by_rule(entry, stand_ins[:1], call, wanted))
        )
    return recipe.follow(inputs)


def call_of(
    entry: Entry,
    saved: dict[Any, Node],
    times: Elementwise | None = None,
    live: Sequence[Any] = (),
    varies: Sequence[Any] = (),
) -> Call:
    signature = entry.signature
    count = len(signature.type.parts)
    out = [saved.get((OUTPUT, index)) for index in range(count)] if count else saved.get(OUTPUT)
    args = list(map(saved.get, range(len(signature.types))))
    traits = (*signature.operands, signature.traits) if count else ()
    return Call(args, out, signature.types, signature.params, entry.dynamic, times, live, varies, traits)


def by_rule(entry: Entry, g: Sequence[Any], call: Call, wanted: Sequence[bool]) -> list[Node | None]:
    signature, op = entry.signature, entry.signature.op
    if op.reverse is None:
        raise NotImplementedError(f"{op.name} has no derivative (recorded at {decode(entry.position)})")
    made = run_rule(op, op.reverse.gradients, g if signature.type.parts else g[0], call, wanted)
    return [
        sum_to(gradient, type.shape) if want and gradient is not None else None
        for gradient, type, want in zip(made, signature.types, wanted)
    ]
