"""Apply one op's reverse rule."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from _tritonops.caches import remember
from frontend._core.cell import Cell
from frontend._core.location import decode
from frontend._core.node import Node, placeholder
from frontend._core.primitive import OUTPUT, Call, Primitive
from frontend._core.program import record
from frontend._core.tape import Entry
from frontend._ir.elementwise import Elementwise
from frontend._ir.program import program_between
from frontend._ir.reductions import sum_to

# A rule may call `vjp` or `jvp`. The zeros that it hands them are then the walk's, and may be accidental.
is_in_users_rule = ContextVar("frontend user's rule", default=False)
# A walk of probes needs no masks. With them, its cost would multiply at each level of nested loops.
is_probing = ContextVar("frontend probing", default=False)


@contextmanager
def probing() -> Iterator[None]:
    token = is_probing.set(True)
    try:
        yield
    finally:
        is_probing.reset(token)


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


def operand_gradients(
    entry: Entry,
    g: Sequence[Any],
    wanted: tuple[bool, ...],
    times: Elementwise | None = None,
    live: Sequence[Any] = (),
    varies: Sequence[Any] = (),
) -> Sequence[Node | None]:
    """The gradient for each operand, in that operand's shape, or None."""
    signature = entry.signature
    if not signature.is_plain:
        return by_rule(entry, g, call_of(entry, entry.saved, times, live, varies), wanted)
    inputs, key = [g[0], *entry.saved.values()], (wanted, times)
    program = signature.programs.get(key)
    if program is None:
        stand_ins = [placeholder(node.type) for node in inputs]
        call = call_of(entry, dict(zip(entry.saved, stand_ins[1:])), times)
        program = program_between(stand_ins, by_rule(entry, stand_ins[:1], call, wanted))
        remember(signature.programs, key, program)
    return record(program, inputs)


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
