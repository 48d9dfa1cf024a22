"""The general loop, and its derivatives: another loop, which for the gradient runs the other way."""

import sys
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from frontend._core.dtypes import BOOL, INT64
from frontend._core.node import Node, apply, placeholder
from frontend._core.primitive import Call, Kind, Primitive, Reverse
from frontend._core.program import Program
from frontend._core.types import Type, array_type, tuple_type
from frontend._core.views import IDENTITY, STOPS_GRADIENT, zeros
from frontend._ir import elementwise as ops
from frontend._ir.autodiff.masks import Mask, nonzero, probe
from frontend._ir.autodiff.recording import outputs_of
from frontend._ir.autodiff.traits import WATCHED
from frontend._ir.control.inlining import Linearised
from frontend._ir.control.step_sums import StepSums
from frontend._ir.program import cut, squaring, used_inputs
from frontend._ir.structure import concatenate, iota
from frontend._ir.views import axis_slice, broadcast, full, view

_Item = TypeVar("_Item")


class State(NamedTuple):
    """An output of the body that later steps read."""

    output: int
    lags: tuple[int, ...]  # how many steps back each of its taps lies

    @property
    def depth(self) -> int:
        return max(self.lags)


class Loop(NamedTuple):
    """The operands are the sequences, each state's `depth` initial values, and what the body captured.

    The body takes one row of each sequence, each state's taps, and the captured. The results are the
    stack of each of its outputs, and then each state's last `depth` values.
    """

    body: Program
    steps: int
    sequences: int
    states: tuple[State, ...]
    steps_back: int  # the gradient covers this many steps from the end
    # The body's last output ends the loop. The stacks are then typed as one step, since their length
    # is known only after it has run, and a final result counts the steps taken.
    stops: bool = False

    @property
    def taps(self) -> list[tuple[int, int]]:
        """The state and the lag of each."""
        return [(number, lag) for number, state in enumerate(self.states) for lag in state.lags]

    def split(self, operands: Sequence[_Item]) -> tuple[Sequence[_Item], Sequence[_Item], Sequence[_Item]]:
        end = self.sequences + len(self.states)
        return operands[: self.sequences], operands[self.sequences : end], operands[end:]


def run_loop(loop: Loop, operands: Sequence[Node]) -> list[Node]:
    return outputs_of(apply(LOOP, tuple(operands), loop))


def rows(x: Node, start: int, count: int, step: int = 1) -> Node:
    if (count, step) == (x.shape[0], 1):
        return x
    return view(x, [axis_slice(len(x.shape), 0, start, count, step)])


def stack_type(type: Type, count: int) -> Type:
    return type.with_shape((count, *type.shape))


def row_type(type: Type) -> Type:
    return type.with_shape(type.shape[1:])


def _newest_first(x: Node, count: int | None = None) -> Node:
    return rows(x, x.shape[0] - 1, x.shape[0] if count is None else count, -1)


def _padded(x: Node, before: int, after: int = 0) -> Node:
    edges = [zeros(stack_type(row_type(x.type), count)) for count in (before, after)]
    parts = [part for part in (edges[0], x, edges[1]) if part.shape[0]]
    return concatenate(parts, 0) if before or after else x


def _plus(total: Node | None, term: Node) -> Node:
    return term if total is None else total + term


def _types(loop: Loop, *operands: Type) -> Type:
    outputs = [loop.body.type_of(output) for output in loop.body.outputs]
    if loop.stops:
        return tuple_type((*outputs[:-1], array_type((), INT64, operands[0].device)))
    return tuple_type((*(stack_type(type, loop.steps) for type in outputs), *loop.split(operands)[1]))


def _influences(body: Program) -> list[set[int]]:
    """For each output, the inputs that its gradient can reach."""
    reach = [{place} if type.is_float else set() for place, type in enumerate(body.inputs)]
    for op, params, type, operands, _ in body.operations:
        passes = type.is_float and not (op is IDENTITY and params == STOPS_GRADIENT)
        reach.append(set().union(*(reach[operand] for operand in operands)) if passes else set())
    return [reach[output] for output in body.outputs]


def _live_taps(loop: Loop, seeded: set[int], wanted: Sequence[bool]) -> list[int]:
    """The taps that lie on a path from an operand that wants a gradient to an output that has one."""
    influences, taps = _influences(loop.body), dict(enumerate(loop.taps, loop.sequences))
    sequences, initials, captured = loop.split(wanted)
    fed = {place for place, (state, _) in taps.items() if initials[state]}
    fed |= {place for place, want in enumerate([*sequences, *[False] * len(taps), *captured]) if want}
    feeding = set().union(*(influences[output] for output in seeded))
    for _ in taps:  # each round that changes anything adds a tap
        for place, (state, _) in taps.items():
            sources = influences[loop.states[state].output]
            if sources & fed:
                fed.add(place)
            if place in feeding:
                feeding |= sources
    return [place for place in taps if place in fed and place in feeding]


def _for_stacks(loop: Loop, g: Sequence[Node | None]) -> tuple[list[Node | None], list[Node | None]]:
    """The gradients for the stacks and for the initial values, with those of the last values shared out."""
    stacks, initials = list(g[: len(loop.body.outputs)]), list[Node | None]()
    for state, last in zip(loop.states, g[len(stacks) :]):
        history = last and _padded(last, loop.steps)  # the end of the initial values and the stack, joined
        initials.append(history and rows(history, 0, state.depth))
        if history is not None:
            stacks[state.output] = _plus(stacks[state.output], rows(history, state.depth, loop.steps))
    return stacks, initials


def _backward_stacks(
    loop: Loop, sequences: Sequence[Node], initials: Sequence[Node], results: Sequence[Node]
) -> tuple[list[Node], list[Node]]:
    """Newest first: each state's values, and those of each of the body's sequences and taps."""
    count, stacks = loop.steps_back, [results[state.output] for state in loop.states]
    pasts = [
        concatenate([_newest_first(stack, count), *_before(stack, initial, count)], 0)
        for stack, initial in zip(stacks, initials)
    ]
    taps = [rows(pasts[number], lag, count) for number, lag in loop.taps]
    return pasts, [_newest_first(x, count) for x in sequences] + taps


def _where_inputs_vary(loop: Loop, call: Call, given: dict[Node, Node]) -> list[Mask]:
    """A mask for each of the body's inputs. Those that change from step to step join `given`."""
    if not call.varies:
        return []
    types = [*call.types, *_types(loop, *call.types).parts]
    whole = [
        full(x.with_dtype(BOOL), m) if isinstance(m, bool) else broadcast(m, x.shape)
        for m, x in zip(call.varies, types)
    ]
    sequences, initials, captured = loop.split(whole[: len(call.types)])
    stacks = _backward_stacks(loop, sequences, initials, whole[len(call.types) :])[1]
    masks = {placeholder(row_type(stack.type)): stack for stack in stacks}
    given |= masks
    return [*masks, *captured]


def _gradients(g: Sequence[Node | None], call: Call, wanted: Sequence[bool]) -> list[Node | None]:
    """Each step is computed again from the stacks of the states, so that no other is kept."""
    loop: Loop = call.params
    body, count, taps = loop.body, loop.steps_back, dict(enumerate(loop.taps, loop.sequences))
    sequences, initials, captured = loop.split(call.args)
    first_captured = loop.sequences + len(taps)
    gradients: list[Node | None] = [None] * len(wanted)
    if count == 0:
        return gradients

    incoming, gradients[loop.sequences : loop.sequences + len(initials)] = _for_stacks(loop, g)
    live = _live_taps(loop, {output for output, x in enumerate(incoming) if x is not None}, wanted)

    # For each node that the backward step is given, all its values in the order of those steps.
    pasts, stacks = _backward_stacks(loop, sequences, initials, call.out)
    given = {placeholder(row_type(stack.type)): stack for stack in stacks}
    operand_of = {place: place for place in range(loop.sequences)}
    operand_of |= {first_captured + i: len(wanted) - len(captured) + i for i in range(len(captured))}
    asked = [place for place, operand in operand_of.items() if wanted[operand]]
    step = Linearised(
        body, [*given, *captured], live + asked, _traits(loop, call.traits[:-1], call.traits[-1])
    )
    for state, past in zip(loop.states, pasts):
        if body.outputs[state.output] >= len(body.inputs):
            given[step.outputs[state.output]] = rows(past, 0, count)

    def seeded(stacks: Sequence[Node | None]) -> tuple[dict[int, Node], list[Node]]:
        """A step's gradient for each output, and the placeholders for what later steps return to it."""
        seeds: dict[int, Node] = {}
        for output, x in enumerate(stacks):
            if x is not None:
                seeds[output] = placeholder(row_type(x.type))
                given[seeds[output]] = _newest_first(x, count)
        returning = [placeholder(body.inputs[place]) for place in live]
        for place, variable in zip(live, returning):
            output = loop.states[taps[place][0]].output
            seeds[output] = _plus(seeds.get(output), variable)
        return seeds, returning

    def carried(found: dict[int, Node]) -> list[State]:
        outputs = [sums.output(found.get(place) or zeros(body.inputs[place])) for place in live]
        return [State(output, (taps[place][1],)) for place, output in zip(live, outputs)]

    (seeds, returning), varies = seeded(incoming), _where_inputs_vary(loop, call, given)
    sums, masks, probe_states, probing = StepSums(given, count), dict[int, Mask](), [], list[Node]()
    if step.is_exposed and call.live and not all(call.live[x] is True for x in seeds):
        # Probes go back beside the gradients, to show what matters at each step.
        probes, probing = seeded(_for_stacks(loop, [x and probe(m, x.type) for x, m in zip(g, call.live)])[0])
        masks = {output: nonzero(x) for output, x in probes.items()}
        probe_states = carried(step.pull_back(probes, live, masks, varies))
    found = step.pull_back(seeds, live + asked, masks, varies)
    step.release()

    states = carried(found)
    finishes = {
        place: sums.stack(found[place]) for place in asked if place < loop.sequences and place in found
    }
    finishes |= sums.totals(
        {place: found[place] for place in asked if place >= first_captured and place in found}
    )
    returning += [variable for variable, _ in sums.accumulators]
    states += [State(output, (1,)) for _, output in sums.accumulators]
    sums.hoist_products(returning + probing)
    results = _run_backward(sums.outputs, given, returning + probing, states + probe_states, count)
    lasts = results[len(sums.outputs) :]

    for place, finish in finishes.items():
        total = finish(results[: len(sums.outputs)], lasts[len(live) :])
        is_sequence = place < loop.sequences
        gradients[operand_of[place]] = (
            _padded(_newest_first(total), loop.steps - count) if is_sequence else total
        )
    for place, last in zip(live, lasts):
        # The last `lag` steps back read values from before them, of which these are initial ones.
        (number, lag), skipped = taps[place], loop.steps - count
        if lag > skipped:
            term = _padded(_newest_first(last, lag - skipped), loop.states[number].depth - lag + skipped)
            gradients[loop.sequences + number] = _plus(gradients[loop.sequences + number], term)
    return gradients


def _before(stack: Node, initial: Node, count: int) -> list[Node]:
    """The values that a state had before its last `count` steps, newest first, as far as its taps reach."""
    earlier = stack.shape[0] - count
    reached = min(earlier, initial.shape[0])
    return [rows(stack, earlier - 1, reached, -1)] * bool(reached) + [_newest_first(initial)]


def _run_backward(
    outputs: list[Node], given: dict[Node, Node], returning: list[Node], states: list[State], count: int
) -> list[Node]:
    if not outputs:
        return []
    used = used_inputs(cut(outputs, [*given, *returning])[0])
    variables = [variable for place, variable in enumerate(given) if place in used]
    body, captured = cut(outputs, variables + returning)
    initials = [zeros(stack_type(variable.type, state.depth)) for variable, state in zip(returning, states)]
    loop = Loop(body, count, len(variables), tuple(states), count)
    return run_loop(loop, [*(given[variable] for variable in variables), *initials, *captured])


def _tangents(given: Sequence[Node | None], call: Call) -> list[Node | None]:
    """The loop again, with more states: the tangents, and around a pole the probes that show what varies."""
    loop: Loop = call.params
    body, taps = loop.body, dict(enumerate(loop.taps, loop.sequences))
    sequences, initials, captured = loop.split(call.args)
    live = _live_taps(loop, set(range(len(body.outputs))), [x is not None for x in given])
    carried = list(dict.fromkeys(taps[place][0] for place in live))
    stacks = {placeholder(row_type(x.type)): x for x in sequences}
    variables = [placeholder(body.inputs[place]) for place in taps]
    fed = [*loop.split(given)[0], *[None] * len(taps), *loop.split(given)[2]]
    followed = [place for place, x in enumerate(fed) if x is not None] + live
    step = Linearised(
        body, [*stacks, *variables, *captured], followed, _traits(loop, call.traits[:-1], call.traits[-1])
    )
    outputs, starts = [step.outputs[state.output] for state in loop.states], list(initials)
    states = [State(number, state.lags) for number, state in enumerate(loop.states)]
    counted = placeholder(array_type((), INT64, call.types[0].device))
    if is_truncated := loop.steps_back < loop.steps:
        stacks[counted] = iota(loop.steps, counted.type.device)

    def seeded(operands: Sequence[Node | None]) -> dict[int, Node]:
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
                variables.append(placeholder(body.inputs[place]))
                seeds |= {place: variables[-1]} if place in live else {}
        return seeds

    def pushed(seeds: dict[int, Node], masks: dict[int, Mask]) -> list[Node | None]:
        made = step.push_forward(seeds, masks)
        if is_truncated:
            made = [x and ops.where(ops.less(counted, loop.steps - loop.steps_back), 0, x) for x in made]
        for state in (loop.states[number] for number in carried):
            states.append(State(len(outputs), state.lags))
            outputs.append(made[state.output] or zeros(step.outputs[state.output].type))
        return made

    masks: dict[int, Mask] = {}
    if step.is_exposed and call.live:
        probes = seeded([x and probe(mask, x.type) for x, mask in zip(given, call.live)])
        masks = {place: nonzero(x) for place, x in probes.items()}
        pushed(probes, masks)
    made = pushed(seeded(given), masks)
    step.release()
    outputs += [x for x in dict.fromkeys(made) if x is not None and x not in outputs]
    if not outputs:
        return made
    again, constants = cut(outputs, [*stacks, *variables])
    results = run_loop(
        Loop(again, loop.steps, len(stacks), tuple(states), loop.steps),
        [*stacks.values(), *starts, *constants],
    )
    found = [x and results[outputs.index(x)] for x in made]
    for state, initial, start in zip(loop.states, initials, loop.split(given)[1]):
        stack = found[state.output] or zeros(stack_type(row_type(initial.type), loop.steps))
        found.append(rows(concatenate([start or zeros(initial.type), stack], 0), loop.steps, state.depth))
    return [x if x is None or x.type.is_float else None for x in found]


def _traits(loop: Loop, operands: Sequence[int], of_states: int) -> list[int]:
    """Of the body's inputs."""
    sequences, _, captured = loop.split(operands)
    return [*sequences, *[of_states] * len(loop.taps), *captured]


def _squaring(loop: Loop, place: int) -> Loop | None:
    is_state = any(state.output == place for state in loop.states)
    return None if is_state else loop._replace(body=squaring(loop.body, place))


LOOP: Primitive = Primitive(
    "scan",
    Kind.CALL,
    _types,
    reverse=Reverse(lambda wanted: range(len(wanted)), _gradients),
    forward=_tangents,
    body=lambda loop, traits: (loop.body, _traits(loop, traits, WATCHED)),
    squaring=_squaring,
    numbers=range(sys.maxsize),
    reports=True,
    saved_parts=lambda loop: [state.output for state in loop.states],
)
