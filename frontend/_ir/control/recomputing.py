"""The op of `checkpoint`, whose derivatives make a subgraph's inner values again.

Its operands are the subgraph's outputs, which it passes on as they are, and then the subgraph's inputs.
"""

from collections.abc import Sequence
from typing import NamedTuple

from frontend._core.node import Node, apply, placeholder
from frontend._core.primitive import Call, Kind, Primitive, Reverse
from frontend._core.types import tuple_type
from frontend._ir.autodiff.recording import outputs_of
from frontend._ir.control.batching import Batch, batched, spread
from frontend._ir.control.subgraph import Linearised, Subgraph, cut


class Recomputed(NamedTuple):
    subgraph: Subgraph


def _gradients(g: Sequence[Node | None], call: Call, wanted: Sequence[bool]) -> list[Node | None]:
    count = len(g)
    places = [place for place, want in enumerate(wanted[count:]) if want]
    again = Linearised(call.params.subgraph, call.args[count:], places, call.traits[count:])
    seeds = {place: x for place, x in enumerate(g) if x is not None}
    found = again.pull_back(seeds, places, dict(enumerate(call.live)))
    again.release()
    return [found.get(place - count) for place in range(len(wanted))]


def _tangents(given: Sequence[Node | None], call: Call) -> list[Node | None]:
    count = len(call.params.subgraph.outputs)
    seeds = {place: x for place, x in enumerate(given[count:]) if x is not None}
    again = Linearised(call.params.subgraph, call.args[count:], list(seeds), call.traits[count:])
    found = again.push_forward(seeds, dict(enumerate(call.live[count:])))
    again.release()
    return found


def checkpoint_op(count: int) -> Primitive:
    """For a subgraph with `count` outputs."""

    def batch(rule: Recomputed, operands: Sequence[Node], mapped: Sequence[bool]) -> list[Node]:
        examples, variables = Batch(operands, mapped), [placeholder(x.type) for x in operands[count:]]
        outputs = spread(*batched(rule.subgraph, variables, mapped[count:]), examples.size)
        subgraph, captured = cut(outputs, variables)
        values = examples.spread()[:count]
        return outputs_of(apply(op, (*values, *operands[count:], *captured), Recomputed(subgraph)))

    op = Primitive(
        "checkpoint",
        Kind.OVERRIDE,
        lambda rule, *types: tuple_type(types[:count]),
        reverse=Reverse(lambda wanted: range(count, len(wanted)), _gradients),
        forward=_tangents,
        batch=batch,
        body=lambda rule, traits: (rule.subgraph, traits[count:]),
        squaring=lambda rule, place: Recomputed(rule.subgraph.squaring(place)),
        saved_parts=lambda rule: (),
    )
    return op
