"""The general loop, as one op. `loop_gradients` and `loop_tangents` have its derivatives."""

import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

from frontend._core.node import Node, apply
from frontend._core.primitive import Kind, Primitive
from frontend._core.program import Program
from frontend._core.types import Type, tuple_type
from frontend._ir.autodiff.recording import outputs_of
from frontend._ir.autodiff.traits import WATCHED, passes_gradients
from frontend._ir.control.residuals import outputs_to_save, with_reads
from frontend._ir.program import squaring
from frontend._ir.views import axis_slice, view

_Item = TypeVar("_Item")


class State(NamedTuple):
    """An output of the body that later steps read."""

    output: int
    lags: tuple[int, ...] = (1,)  # how many steps back each of its taps lies

    @property
    def depth(self) -> int:
        return max(self.lags)


class Loop(NamedTuple):
    """The operands are the sequences, each state's `depth` initial values, and what the body captured.

    The body takes one row of each sequence, each state's taps, and the captured. The results are the
    stack of each of its outputs, and then each state's last `depth` values. Those, and the initial ones,
    come oldest first.
    """

    body: Program
    steps: int
    sequences: int
    states: tuple[State, ...]
    untracked: int = 0  # the gradient leaves out this many steps at the start
    backwards: bool = False  # it reads the sequences, and fills the stacks, from their ends
    # It runs only while some element of its last state is true. The stacks are then typed as one step,
    # since their length is known only after it has run. Such a loop has no derivatives of its own.
    stops: bool = False
    # How many operands make up each sequence. The compiler gives several, so that they need not be joined.
    pieces: tuple[int, ...] = ()

    @property
    def taps(self) -> dict[int, tuple[int, int]]:
        """By its place among the body's inputs: the state and the lag of each."""
        taps = [(number, lag) for number, state in enumerate(self.states) for lag in state.lags]
        return dict(enumerate(taps, self.sequences))

    def split(self, operands: Sequence[_Item]) -> tuple[Sequence[_Item], Sequence[_Item], Sequence[_Item]]:
        start = sum(self.pieces) or self.sequences
        end = start + len(self.states)
        return operands[:start], operands[start:end], operands[end:]

    def for_inputs(self, operands: Sequence[_Item]) -> list[_Item]:
        """From an item for each operand, one for each of the body's inputs."""
        sequences, initials, captured = self.split(operands)
        return [*sequences, *(initials[state] for state, _ in self.taps.values()), *captured]


def run_loop(loop: Loop, operands: Sequence[Node]) -> list[Node]:
    count, body = len(loop.body.outputs), loop.body if loop.stops else with_reads(loop.body, loop.taps)
    results = outputs_of(apply(LOOP, tuple(operands), loop._replace(body=body)))
    return results[:count] + results[len(body.outputs) :]


def rows(x: Node, start: int, count: int, step: int = 1) -> Node:
    if count == x.shape[0] and (step == 1 or count == 1):
        return x
    return view(x, [axis_slice(len(x.shape), 0, start, count, step)])


def stack_type(type: Type, count: int) -> Type:
    return type.with_shape((count, *type.shape))


def row_type(type: Type) -> Type:
    return type.with_shape(type.shape[1:])


def influences(body: Program, differentiable: bool) -> list[set[int]]:
    """For each output, the inputs that it depends on, or only those that its gradient can reach."""
    reach = [{place} if x.is_float or not differentiable else set() for place, x in enumerate(body.inputs)]
    for op, params, type, operands, _ in body.operations:
        passes = not differentiable or passes_gradients(op, params, type)
        reach.append(set().union(*(reach[operand] for operand in operands)) if passes else set())
    return [reach[output] for output in body.outputs]


def reached_from(loop: Loop, operands: Sequence[bool], differentiable: bool) -> set[int]:
    """The body's inputs that at some step depend on one of the operands that are marked."""
    sources = influences(loop.body, differentiable)
    found, waiting = (
        {place for place, is_marked in enumerate(loop.for_inputs(operands)) if is_marked},
        loop.taps,
    )
    while more := {
        place for place, (state, _) in waiting.items() if sources[loop.states[state].output] & found
    }:
        found, waiting = found | more, {place: tap for place, tap in waiting.items() if place not in more}
    return found


def needed_for(loop: Loop, outputs: Iterable[int], differentiable: bool) -> set[int]:
    """The body's inputs that these outputs depend on, at their own step or an earlier one."""
    sources, taps = influences(loop.body, differentiable), loop.taps
    found, stack = set[int](), [place for output in outputs for place in sources[output]]
    while stack:
        if (place := stack.pop()) not in found:
            found.add(place)
            stack += sources[loop.states[taps[place][0]].output] if place in taps else ()
    return found


def input_traits(loop: Loop, operands: Sequence[int], of_states: int) -> list[int]:
    sequences, _, captured = loop.split(operands)
    return [*sequences, *[of_states] * len(loop.taps), *captured]


def _types(loop: Loop, *operands: Type) -> Type:
    stacks = [stack_type(loop.body.type_of(x), 1 if loop.stops else loop.steps) for x in loop.body.outputs]
    return tuple_type((*stacks, *loop.split(operands)[1]))


def _squaring(loop: Loop, place: int) -> Loop | None:
    is_stacked = place < len(loop.body.outputs) and all(state.output != place for state in loop.states)
    return loop._replace(body=squaring(loop.body, place)) if is_stacked else None


def _saved_parts(loop: Loop, traits: Sequence[int]) -> set[int]:
    watched = reached_from(loop, [bool(x & WATCHED) for x in traits], differentiable=True)
    outputs = {place: loop.states[state].output for place, (state, _) in loop.taps.items()}
    return outputs_to_save(loop.body, outputs, watched)


LOOP: Primitive = Primitive(
    "scan",
    Kind.CALL,
    _types,
    body=lambda loop, traits: (loop.body, input_traits(loop, traits, WATCHED)),
    squaring=_squaring,
    numbers=range(sys.maxsize),
    reports=True,
    saved_parts=_saved_parts,
)
