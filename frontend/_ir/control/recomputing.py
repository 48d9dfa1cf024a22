"""The op of `checkpoint`, whose derivatives make a program's inner values again.

Its operands are the program's outputs, which it passes on as they are, and then the program's inputs.
"""

from collections.abc import Sequence

from frontend._core.node import Node, apply, placeholder
from frontend._core.primitive import Call, Kind, Primitive, Reverse
from frontend._core.program import Program
from frontend._core.types import tuple_type
from frontend._ir.autodiff.recording import outputs_of
from frontend._ir.control.batching import Batch, batched, spread
from frontend._ir.control.inlining import Linearised
from frontend._ir.program import cut, squaring


def _gradients(g: Sequence[Node | None], call: Call, wanted: Sequence[bool]) -> list[Node | None]:
    count = len(g)
    places = [place for place, want in enumerate(wanted[count:]) if want]
    again = Linearised(call.params, call.args[count:], places, call.traits[count:])
    seeds = {place: x for place, x in enumerate(g) if x is not None}
    found = again.pull_back(seeds, places, dict(enumerate(call.live)))
    again.release()
    return [found.get(place - count) for place in range(len(wanted))]


def _tangents(given: Sequence[Node | None], call: Call) -> list[Node | None]:
    count = len(call.params.outputs)
    seeds = {place: x for place, x in enumerate(given[count:]) if x is not None}
    again = Linearised(call.params, call.args[count:], list(seeds), call.traits[count:])
    found = again.push_forward(seeds, dict(enumerate(call.live[count:])))
    again.release()
    return found


def checkpoint_op(count: int) -> Primitive:
    """For a program with `count` outputs."""

    def batch(program: Program, operands: Sequence[Node], mapped: Sequence[bool]) -> list[Node]:
        examples, variables = Batch(operands, mapped), [placeholder(x.type) for x in operands[count:]]
        outputs = spread(*batched(program, variables, mapped[count:]), examples.size)
        again, captured = cut(outputs, variables)
        values = examples.spread()[:count]
        return outputs_of(apply(op, (*values, *operands[count:], *captured), again))

    op = Primitive(
        "checkpoint",
        Kind.OVERRIDE,
        lambda program, *types: tuple_type(types[:count]),
        reverse=Reverse(lambda wanted: range(count, len(wanted)), _gradients),
        forward=_tangents,
        batch=batch,
        body=lambda program, traits: (program, traits[count:]),
        squaring=squaring,
        saved_parts=lambda program, traits: (),
    )
    return op
