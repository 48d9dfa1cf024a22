"""The gradient of a loop: another, which runs the other way and computes each step again from the stacks."""

from collections.abc import Sequence

from frontend._core.dtypes import BOOL
from frontend._core.node import Node, placeholder
from frontend._core.primitive import Call, Reverse
from frontend._core.views import zeros
from frontend._ir.autodiff.masks import Mask, carried_probe, reached
from frontend._ir.control.inlining import Linearised
from frontend._ir.control.loop import (
    LOOP,
    Loop,
    State,
    input_traits,
    needed_for,
    reached_from,
    row_type,
    rows,
    run_loop,
    stack_type,
)
from frontend._ir.control.step_sums import StepSums
from frontend._ir.program import cut, used_inputs
from frontend._ir.structure import concatenate
from frontend._ir.views import broadcast, full

Gradients = Sequence[Node | None]


def _reversed(x: Node) -> Node:
    return rows(x, x.shape[0] - 1, x.shape[0], -1)


def _during(loop: Loop, x: Node, start: int, stop: int) -> Node:
    """The rows of a sequence or a stack for these steps."""
    return rows(x, x.shape[0] - stop if loop.backwards else start, stop - start)


def _in_row_order(parts: Sequence[Node], backwards: bool) -> list[Node]:
    return [part for part in (parts[::-1] if backwards else parts) if part.shape[0]]


def _joined(parts: Sequence[Node], backwards: bool = False) -> Node:
    present = _in_row_order(parts, backwards)
    return present[0] if len(present) == 1 else concatenate(present, 0)


def _zero_rows(like: Node, count: int) -> Node:
    return zeros(stack_type(row_type(like.type), count))


def _plus(total: Node | None, term: Node) -> Node:
    return term if total is None else total + term


def _input_pieces(loop: Loop, operands: Sequence[Node], stacks: Sequence[Node]) -> dict[Node, list[Node]]:
    """For a placeholder of each sequence and tap, the pieces of its stack at the steps with gradients."""
    sequences, initials, _ = loop.split(operands)
    found = [[_during(loop, x, loop.untracked, loop.steps)] for x in sequences]
    for number, lag in loop.taps.values():
        initial, stack = initials[number], stacks[loop.states[number].output]
        start, stop = loop.untracked - lag, loop.steps - lag
        parts = [_during(loop, stack, max(start, 0), stop)] if stop > 0 else []
        if start < 0:
            early = rows(initial, initial.shape[0] + start, min(stop, 0) - start)
            parts.insert(0, _reversed(early) if loop.backwards else early)
        found.append(_in_row_order(parts, loop.backwards))
    return {placeholder(row_type(pieces[0].type)): pieces for pieces in found}


class _Backward:
    """Builds the backward loop. It has a state for each live tap: what later steps return to that."""

    def __init__(self, g: Gradients, call: Call, wanted: Sequence[bool]) -> None:
        self._loop = loop = call.params
        self._g, self._call, self._taps, self._count = g, call, loop.taps, loop.steps - loop.untracked
        outputs = len(loop.body.outputs)
        # A state's last values enter by its deepest tap.
        self._entries = {
            place: outputs + number
            for place, (number, lag) in self._taps.items()
            if lag == loop.states[number].depth and g[outputs + number] is not None
        }
        seeded = [output for output in range(outputs) if g[output] is not None]
        seeded += [loop.states[self._taps[place][0]].output for place in self._entries]
        on_a_path = reached_from(loop, wanted, True) & needed_for(loop, seeded, True)
        self._live = [place for place in self._taps if place in on_a_path or place in self._entries]
        operands = enumerate(loop.for_inputs(range(len(wanted))))
        self._asked = {place: x for place, x in operands if place not in self._taps and wanted[x]}
        # For each node that the backward step is given, all its values.
        self._given: dict[Node, Node] = {}
        self._pieces: dict[Node, list[Node]] = {}  # of those stacks that are joined
        self._variables: list[Node] = []
        self._initials: list[Node] = []
        self._states: list[State] = []

    def gradients(self) -> list[Node | None]:
        loop, call, live = self._loop, self._call, self._live
        step, varies = self._step(), self._where_inputs_vary()
        seeds = self._seeds(self._g)
        sums, masks = StepSums(self._given, self._pieces, self._count), dict[int, Mask]()
        probes = self._probes(seeds) if step.is_exposed else None
        if probes is not None:
            masks = {output: reached(x) for output, x in probes.items()}
        matters = None if probes is None else dict[int, Mask]()
        found = step.pull_back(seeds, live + [*self._asked], masks, varies, matters)
        self._carry(found, sums)
        if matters is not None:
            self._carry({x: carried_probe(matters[x], loop.body.inputs[x]) for x in live}, sums)
        step.release()

        asked = {place: found[place] for place in self._asked if place in found}
        finishes = {place: sums.stack(x) for place, x in asked.items() if place < loop.sequences}
        finishes |= sums.totals({place: x for place, x in asked.items() if place >= loop.sequences})
        first_sum = len(self._states)
        for variable, output in sums.accumulators:
            self._variables.append(variable)
            self._initials.append(zeros(stack_type(variable.type, 1)))
            self._states.append(State(output))
        sums.hoist_products(self._variables)
        results = self._run(sums.outputs)
        stacks, lasts = results[: len(sums.outputs)], results[len(sums.outputs) :]

        gradients: list[Node | None] = [None] * len(call.args)
        # The smallest first: the stacks that only they read are then free before the largest is formed.
        for place, finish in sorted(finishes.items(), key=lambda pair: loop.body.inputs[pair[0]].size):
            total = finish(stacks, lasts[first_sum:])
            if place < loop.sequences:
                total = _joined([_zero_rows(total, loop.untracked), total], loop.backwards)
            gradients[self._asked[place]] = total
        for place, last in zip(live, lasts):
            # The first `lag` steps read values from before them, of which these are initial ones.
            number, lag = self._taps[place]
            if (count := lag - loop.untracked) > 0:
                term = rows(_reversed(last), 0, count)
                term = _joined([_zero_rows(term, loop.states[number].depth - count), term])
                gradients[loop.sequences + number] = _plus(gradients[loop.sequences + number], term)
        return gradients

    def _step(self) -> Linearised:
        """The forward step, on rows of the stacks. A stack that was not saved is made again, if needed."""
        loop, call = self._loop, self._call
        stacks = [saved or again for saved, again in zip(call.out, run_loop(loop, call.args))]
        for row, pieces in _input_pieces(loop, call.args, stacks).items():
            self._given[row] = _joined(pieces)
            if len(pieces) > 1:
                self._pieces[row] = pieces
        step = Linearised(
            loop.body,
            [*self._given, *loop.split(call.args)[2]],
            self._live + [*self._asked],
            input_traits(loop, call.traits[:-1], call.traits[-1]),
        )
        for value, node, saved in zip(loop.body.outputs, step.outputs, call.out):
            if saved is not None and value >= len(loop.body.inputs):
                self._given[node] = _during(loop, saved, loop.untracked, loop.steps)
        return step

    def _where_inputs_vary(self) -> list[Mask]:
        """A mask for each of the body's inputs."""
        loop, call = self._loop, self._call
        if not call.varies:
            return []
        types = [*call.types, *LOOP.type_rule(loop, *call.types).parts]
        whole = [
            full(x.with_dtype(BOOL), m) if isinstance(m, bool) else broadcast(m, x.shape)
            for m, x in zip(call.varies, types)
        ]
        operands, stacks = whole[: len(call.types)], whole[len(call.types) :]
        masks = {row: _joined(pieces) for row, pieces in _input_pieces(loop, operands, stacks).items()}
        self._given |= masks
        return [*masks, *loop.split(operands)[2]]

    def _seeds(self, g: Gradients) -> dict[int, Node]:
        """A step's gradient for each output. It starts a state for each live tap."""
        loop, seeds = self._loop, dict[int, Node]()
        for output, x in enumerate(g[: len(loop.body.outputs)]):
            if x is not None:
                seeds[output] = placeholder(row_type(x.type))
                self._given[seeds[output]] = _during(loop, x, loop.untracked, loop.steps)
        for place in self._live:
            (number, lag), variable = self._taps[place], placeholder(loop.body.inputs[place])
            last = g[self._entries[place]] if place in self._entries else None
            self._variables.append(variable)
            self._initials.append(zeros(stack_type(variable.type, lag)) if last is None else _reversed(last))
            output = loop.states[number].output
            seeds[output] = _plus(seeds.get(output), variable)
        return seeds

    def _probes(self, seeds: dict[int, Node]) -> dict[int, Node] | None:
        """The probes that go back beside the gradients, to show what matters. None if everything does."""
        masks = self._call.live
        if not masks or all(masks[output] is True for output in seeds):
            return None
        return self._seeds([x and carried_probe(mask, x.type) for x, mask in zip(self._g, masks)])

    def _carry(self, found: dict[int, Node], sums: StepSums) -> None:
        for place in self._live:
            output = sums.output(found.get(place) or zeros(self._loop.body.inputs[place]))
            self._states.append(State(output, (self._taps[place][1],)))

    def _run(self, outputs: list[Node]) -> list[Node]:
        if not outputs:
            return []
        used = used_inputs(cut(outputs, [*self._given, *self._variables])[0])
        sequences = {row: stack for place, (row, stack) in enumerate(self._given.items()) if place in used}
        body, captured = cut(outputs, [*sequences, *self._variables])
        loop = Loop(
            body, self._count, len(sequences), tuple(self._states), backwards=not self._loop.backwards
        )
        return run_loop(loop, [*sequences.values(), *self._initials, *captured])


def _gradients(g: Gradients, call: Call, wanted: Sequence[bool]) -> Gradients:
    is_untracked = call.params.untracked == call.params.steps
    return [None] * len(wanted) if is_untracked else _Backward(g, call, wanted).gradients()


LOOP.reverse = Reverse(lambda wanted: range(len(wanted)), _gradients)
