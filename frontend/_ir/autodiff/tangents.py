"""The tangent of one op. A reverse rule is linear in its gradient, so by default it is that rule's own."""

from collections.abc import Collection, Sequence
from typing import Any

from _tritonops.caches import remember
from frontend._core.backward import descendants, walk
from frontend._core.cell import Cell
from frontend._core.node import Node, placeholder
from frontend._core.primitive import Call
from frontend._core.program import record
from frontend._core.settings import HostOff
from frontend._core.tape import Entry, Recording, watch
from frontend._ir.autodiff.linearity import is_linear
from frontend._ir.autodiff.masks import at_poles
from frontend._ir.autodiff.traits import EXPOSED
from frontend._ir.autodiff.walking import by_rule, call_of, operand_gradients, run_rule
from frontend._ir.elementwise import Elementwise
from frontend._ir.program import program_between
from frontend._ir.views import full, is_zeros

Tangents = Sequence[Node | None]


def tangents(
    entry: Entry,
    given: Tangents,
    used: Collection[int] = (0,),
    times: Elementwise | None = None,
    live: Sequence[Any] = (),
) -> Tangents:
    """The tangent of each of the op's results."""
    signature, op = entry.signature, entry.signature.op
    if op.forward is not None:
        return run_rule(op, op.forward, given, call_of(entry, entry.saved, times, live))
    if not signature.is_plain:
        return _transposed(entry, call_of(entry, entry.saved, times), given, used)
    inputs = [*entry.saved.values(), *filter(None, given)]
    key = ("forward", times, *map(bool, given))
    program = signature.programs.get(key)
    if program is None:
        saved = {place: placeholder(node.type) for place, node in entry.saved.items()}
        stand_ins = [node and placeholder(node.type) for node in given]
        made = _transposed(entry, call_of(entry, saved, times), stand_ins, used)
        program = program_between([*saved.values(), *filter(None, stand_ins)], made)
        remember(signature.programs, key, program)
    return record(program, inputs)


def _transposed(entry: Entry, call: Call, given: Tangents, used: Collection[int]) -> Tangents:
    op, types = entry.signature.op, entry.signature.type.parts or (entry.signature.type,)
    recording = Recording(owner := set[None]())
    recording.is_open = True
    watched = {place: watch(recording, full(types[place], 0)) for place in used}
    held = [Cell(node) for node, _ in watched.values()]
    g = [watched[place][0] if place in watched else None for place in range(len(types))]
    try:
        with HostOff():  # its ops must stay, to be seen to be linear
            made = by_rule(entry, g, call, list(map(bool, given)))
        pairs = [(x, t) for x, t in zip(made, given) if x is not None and t is not None and x.type.size]
        seeds = [(end, t) for x, t in pairs if (end := recording.entry_of(x)) is not None]
        is_hidden = any(recording.entry_of(x) is None and not is_zeros(x) for x, _ in pairs)
        if not op.is_ours and (is_hidden or not is_linear([x for x, _ in pairs], [*filter(None, g)])):
            raise NotImplementedError(
                f"{op.name} has no forward-mode derivative: its reverse rule is not seen to be linear in the "
                "incoming gradient"
            )
        recording.is_released = True  # so that the walk is not recorded on it
        entries, sources = recording.entries, [end for _, end in watched.values()]
        found = dict(zip(watched, walk(entries, seeds, sources, descendants(entries, sources), _linear_step)))
    finally:
        recording.release()
        del held, owner
    return [hold.node if (hold := found.get(place)) else None for place in range(len(types))]


def _linear_step(entry: Entry, g: list[Any], wanted: tuple[bool, ...]) -> Tangents:
    """The factors here are slopes. They are not watched, but their zeros are no constants."""
    if entry.signature.traits & EXPOSED and entry.signature.op.poles is not None:
        g = [at_poles(entry, g[0], wanted)]
    return operand_gradients(entry, g, wanted)
