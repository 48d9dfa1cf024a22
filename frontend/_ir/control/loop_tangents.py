"""The forward derivative of a loop: the loop again, with more states.

Those are the tangents, and around a pole the probes that show what varies.
"""

from collections.abc import Sequence

from frontend._core.dtypes import INT64
from frontend._core.node import Node, placeholder
from frontend._core.primitive import Call
from frontend._core.types import array_type
from frontend._core.views import zeros
from frontend._ir import elementwise as ops
from frontend._ir.autodiff.masks import Mask, carried_probe, reached
from frontend._ir.control.inlining import Linearised
from frontend._ir.control.loop import LOOP, Loop, State, input_traits, reached_from, row_type, run_loop
from frontend._ir.program import cut
from frontend._ir.structure import iota

Tangents = Sequence[Node | None]


def _tangents(given: Tangents, call: Call) -> Tangents:
    loop: Loop = call.params
    body, taps = loop.body, loop.taps
    sequences, initials, captured = loop.split(call.args)
    followed = sorted(reached_from(loop, [x is not None for x in given], differentiable=True))
    carried = list(dict.fromkeys(taps[place][0] for place in followed if place in taps))
    stacks = {placeholder(row_type(x.type)): x for x in sequences}
    variables = [placeholder(body.inputs[place]) for place in taps]
    traits = input_traits(loop, call.traits[:-1], call.traits[-1])
    step = Linearised(body, [*stacks, *variables, *captured], followed, traits)
    outputs, starts = [step.outputs[state.output] for state in loop.states], list(initials)
    states = [State(number, state.lags) for number, state in enumerate(loop.states)]
    counted = placeholder(array_type((), INT64, call.types[0].device))
    if loop.untracked:
        stacks[counted] = iota(loop.steps, counted.type.device)

    def seeded(operands: Tangents) -> dict[int, Node]:
        """A step's tangent for each input, from those of the loop's operands."""
        for_sequences, for_initials, for_captured = loop.split(operands)
        seeds = {
            place: x for place, x in enumerate(for_captured, loop.sequences + len(taps)) if x is not None
        }
        for place, x in enumerate(for_sequences):
            if x is not None:
                seeds[place] = placeholder(row_type(x.type))
                stacks[seeds[place]] = x
        for number in carried:
            starts.append(for_initials[number] or zeros(initials[number].type))
            for place in (place for place in taps if taps[place][0] == number):
                seeds[place] = placeholder(body.inputs[place])
                variables.append(seeds[place])
        return seeds

    def carry(made: Tangents) -> Tangents:
        if loop.untracked:
            made = [x and ops.where(ops.less(counted, loop.untracked), 0, x) for x in made]
        for state in (loop.states[number] for number in carried):
            states.append(State(len(outputs), state.lags))
            outputs.append(made[state.output] or zeros(step.outputs[state.output].type))
        return made

    masks: dict[int, Mask] = {}
    if step.is_exposed and call.live:
        probes = seeded([x and carried_probe(mask, x.type) for x, mask in zip(given, call.live)])
        masks = {place: reached(x) for place, x in probes.items()}
    varies = list[Mask]() if masks else None
    made: Tangents = step.push_forward(seeded(given), masks, varies)
    if varies is not None:
        carry([x and carried_probe(mask, x.type) for x, mask in zip(made, varies)])
    made = carry(made)
    step.release()
    outputs += [x for x in dict.fromkeys(made) if x is not None and x not in outputs]
    if not outputs:
        return made
    again, constants = cut(outputs, [*stacks, *variables])
    results = run_loop(
        Loop(again, loop.steps, len(stacks), tuple(states), backwards=loop.backwards),
        [*stacks.values(), *starts, *constants],
    )
    lasts = dict(zip(carried, results[len(results) - len(carried) :]))
    return [*(x and results[outputs.index(x)] for x in made), *map(lasts.get, range(len(loop.states)))]


LOOP.forward = _tangents
