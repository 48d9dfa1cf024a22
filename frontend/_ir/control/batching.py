"""Record a program for a whole batch of inputs at once. A mapped value has the batch as its first axis."""

from collections.abc import Callable, Sequence
from typing import Any

from frontend._core.cell import Cell
from frontend._core.node import PART, Node, apply, placeholder
from frontend._core.primitive import Kind
from frontend._core.program import Operation, Program
from frontend._core.types import Shape
from frontend._core.views import (
    BROADCAST,
    IDENTITY,
    PERMUTE,
    REINDEX,
    RESHAPE,
    WRITE,
    Reindexing,
    ViewStep,
    zeros,
)
from frontend._ir.autodiff.recording import outputs_of
from frontend._ir.control import loop_gradients, loop_tangents  # noqa: F401  they give `LOOP` its rules
from frontend._ir.control.inlining import inline, recorded
from frontend._ir.control.loop import LOOP, Loop, reached_from, row_type, run_loop, stack_type
from frontend._ir.control.switch import SWITCH, Switch, is_plain, switch_between, switched
from frontend._ir.elementwise import multiply, outer, where
from frontend._ir.indexing import gather
from frontend._ir.program import cut
from frontend._ir.reductions import ARGMAX, ARGMIN, MAX, reduce
from frontend._ir.structure import along_axis, concatenate, iota
from frontend._ir.views import broadcast, permute, reshape, update, update_steps, view


class Batch:
    """The operands of one op, of which at least one is mapped."""

    def __init__(self, operands: Sequence[Node], mapped: Sequence[bool]) -> None:
        self.operands, self.mapped = operands, mapped
        self.size = operands[list(mapped).index(True)].shape[0]

    def spread(self) -> list[Node]:
        """The operands, with those that are not mapped repeated along the batch axis."""
        return spread(self.operands, self.mapped, self.size)

    def aligned(self, rank: int) -> list[Node]:
        """The operands, shaped to broadcast against each other where an example has `rank` axes."""
        return [_aligned(x, rank) if is_mapped else x for x, is_mapped in zip(self.operands, self.mapped)]


def repeated(x: Node, size: int) -> Node:
    return broadcast(x, (size, *x.shape))


def spread(nodes: Sequence[Node], mapped: Sequence[bool], size: int) -> list[Node]:
    return [x if is_mapped else repeated(x, size) for x, is_mapped in zip(nodes, mapped)]


def _aligned(x: Node, rank: int) -> Node:
    return reshape(x, (x.shape[0], *[1] * (rank + 1 - len(x.shape)), *x.shape[1:]))


def batched(
    program: Program, inputs: Sequence[Node], mapped: Sequence[bool]
) -> tuple[list[Node], list[bool]]:
    """The outputs, and which of them are mapped."""
    flags, held = list(mapped), [Cell(x) for x in inputs]  # a plugin's rule may flush

    def make(operation: Operation, args: Sequence[Any]) -> Any:
        varies = [flags[i] for i in operation.operands]
        is_plain = not any(varies) or operation.op in (PART, IDENTITY)
        made: Any = recorded(operation, args) if is_plain else _batched(operation, Batch(args, varies))
        flags.append(any(varies))
        held.extend(map(Cell, made if operation.type.parts else [made]))
        return made

    return inline(program, [*inputs], make), [flags[i] for i in program.outputs]


def for_each(
    outputs: Sequence[Node], variables: Sequence[Node], stacks: Sequence[Node]
) -> tuple[list[Node], list[bool]]:
    """What `outputs` are where the placeholders `variables` are the rows of `stacks`."""
    program, captured = cut(outputs, variables)
    if stacks[0].shape[0] == 0:
        varies = [x not in captured for x in outputs]
        return [zeros(stack_type(x.type, 0)) if v else x for x, v in zip(outputs, varies)], varies
    return batched(program, [*stacks, *captured], [True] * len(stacks) + [False] * len(captured))


def _batched(operation: Operation, batch: Batch) -> Node | list[Node]:
    op = operation.op
    if (
        op.batch is not None
        and (made := op.batch(operation.params, batch.operands, batch.mapped)) is not None
    ):
        return made
    return ({LOOP: _loop, SWITCH: _switch}.get(op) or _RULES.get(op.kind, _one_by_one))(operation, batch)


def _elementwise(operation: Operation, batch: Batch) -> Node:
    # With a batch axis, the operands of `outer` are no longer a column and a row.
    op = multiply.primitive if operation.op is outer.primitive else operation.op
    return apply(op, tuple(batch.aligned(len(operation.type.shape))), operation.params)


def _step(step: ViewStep, size: int) -> ViewStep:
    op, params, starts = step
    if op is PERMUTE:
        return ViewStep(op, (0, *(axis + 1 for axis in params)))
    if op is REINDEX:
        weights = ((1, *[0] * len(params.shape)), *((0, *row) for row in params.weights))
        return ViewStep(op, Reindexing((size, *params.shape), weights))
    return ViewStep(op, (size if op in (RESHAPE, BROADCAST) else None, *params), starts)


def _view(operation: Operation, batch: Batch) -> Node:
    (x,) = batch.aligned(len(operation.type.shape)) if operation.op is BROADCAST else batch.operands
    return view(x, [_step(ViewStep(operation.op, operation.params, operation.dynamic), batch.size)])


def _examples(shape: Shape, device: str) -> Node:
    return broadcast(along_axis(shape[0], 0, len(shape), device), shape)


def _gather(operation: Operation, batch: Batch) -> Node:
    x, indices = batch.operands[0], batch.spread()[1:]
    return gather(x, [_examples(indices[0].shape, x.type.device)] * batch.mapped[0] + indices)


def _update(operation: Operation, batch: Batch) -> Node:
    steps = [_step(step, batch.size) for step in update_steps(operation.params, operation.dynamic)]
    base, values, *rest = batch.spread()
    if operation.op is WRITE:
        return update(WRITE, base, steps, values)
    keeps_all = not batch.mapped[2] and not batch.operands[2].shape
    keep, indices = batch.operands[2] if keeps_all else _aligned(rest[0], len(values.shape) - 1), rest[1:]
    return update(
        operation.op, base, steps, values, keep, _examples(indices[0].shape, base.type.device), *indices
    )


def _reduction(operation: Operation, batch: Batch) -> Node:
    (x,), axes = batch.operands, tuple(axis + 1 for axis in operation.params)
    if operation.op in (ARGMAX, ARGMIN) and len(axes) > 1:
        x, axes = reshape(x, (batch.size, x.type.size // batch.size)), (1,)
    return reduce(operation.op, x, axes)


def _scan(operation: Operation, batch: Batch) -> Node | list[Node]:
    params, count = operation.params, len(operation.type.parts)
    if not count:
        return apply(operation.op, tuple(batch.spread()), params._replace(axis=params.axis + 1))
    operands = (*batch.spread()[:count], *batch.aligned(len(operation.type.parts[0].shape))[count:])
    direction = params.direction._replace(axis=params.direction.axis + 1)
    return outputs_of(apply(operation.op, operands, params._replace(direction=direction)))


def _swapped(x: Node) -> Node:
    return permute(x, (1, 0, *range(2, len(x.shape))))


def _loop(operation: Operation, batch: Batch) -> list[Node]:
    """One loop, whose steps take the whole batch. A state that is the same for all examples stays so."""
    loop: Loop = operation.params
    varying = reached_from(loop, batch.mapped, differentiable=False)
    differing = {number for place, (number, _) in loop.taps.items() if place in varying}
    (sequences, initials, captured), flags = loop.split(batch.operands), loop.split(batch.mapped)
    sequences = [_swapped(x) if is_mapped else x for x, is_mapped in zip(sequences, flags[0])]
    everyones = loop.split(batch.spread())[1]
    initials = [
        _swapped(everyones[number]) if number in differing else x for number, x in enumerate(initials)
    ]
    variables = [placeholder(row_type(x.type)) for x in loop.for_inputs([*sequences, *initials])]
    made, mapped = batched(
        loop.body, [*variables, *captured], [i in varying for i in range(len(loop.body.inputs))]
    )
    for output in (loop.states[number].output for number in differing):
        made[output], mapped[output] = (
            made[output] if mapped[output] else repeated(made[output], batch.size),
            True,
        )
    # Two states may have one output, and yet only one of them have initial values that differ.
    for number, state in enumerate(loop.states):
        if mapped[state.output] and number not in differing:
            return _loop(operation, Batch(*_with_spread(batch, loop.sequences + number)))
    body, constants = cut(made, variables)
    results = run_loop(loop._replace(body=body), [*sequences, *initials, *constants])
    mapped += [number in differing for number in range(len(loop.states))]
    return [_swapped(x) if is_mapped else repeated(x, batch.size) for x, is_mapped in zip(results, mapped)]


def _with_spread(batch: Batch, place: int) -> tuple[list[Node], list[bool]]:
    operands, mapped = [*batch.operands], [*batch.mapped]
    operands[place], mapped[place] = repeated(operands[place], batch.size), True
    return operands, mapped


def _switch(operation: Operation, batch: Batch) -> Any:
    switch: Switch = operation.params
    (index, *operands), mapped = batch.operands, batch.mapped[1:]

    def for_all(program: Program, inputs: list[Node]) -> list[Node]:
        return spread(*batched(program, inputs, mapped), batch.size)

    if not batch.mapped[0]:
        return switched(switch, index, operands, for_all)
    if switch.may_overrun:
        return switched(switch, reduce(MAX, index, (0,)), operands, for_all)
    if switch.counts:
        return _one_by_one(operation, batch)
    sides = [
        for_all(program, [*operands]) if is_plain(program) else _where_taken(program, takes, operands, mapped)
        for program, takes in zip(switch.programs, (~index, index))
    ]
    return [where(_aligned(index, len(x.shape) - 1), y, x) for x, y in zip(*sides)]


def _where_taken(program: Program, takes: Node, operands: Sequence[Node], mapped: Sequence[bool]) -> Any:
    """An example that does not take the branch borrows another's inputs: on its own it might never end."""
    size, count = takes.shape[0], len(operands)

    def side(is_taken: bool, nodes: list[Node]) -> Sequence[Node | None]:
        if not is_taken:
            return [None] * len(program.outputs)
        inputs = [gather(x, nodes[count:]) if varies else x for x, varies in zip(nodes, mapped)]
        return spread(*batched(program, inputs, mapped), size)

    lenders = where(takes, iota(size, takes.type.device), reduce(ARGMAX, takes, (0,)))
    return switch_between(Switch(()), reduce(MAX, takes, (0,)), [*operands, lenders], side)


def _one_by_one(operation: Operation, batch: Batch) -> Node | list[Node]:
    """For a call that has no rule: a loop over the examples."""
    args = [placeholder(row_type(x.type)) if varies else x for x, varies in zip(batch.operands, batch.mapped)]
    variables, stacks = (
        [x for x, varies in zip(xs, batch.mapped) if varies] for xs in (args, batch.operands)
    )
    made = recorded(operation, args)
    body, captured = cut(made if operation.type.parts else [made], variables)
    results = run_loop(Loop(body, batch.size, len(variables), ()), [*stacks, *captured])
    return results if operation.type.parts else results[0]


_RULES: dict[Kind, Callable[[Operation, Batch], Any]] = {
    Kind.ELEMENTWISE: _elementwise,
    Kind.CHECK: _elementwise,
    Kind.VIEW: _view,
    Kind.GATHER: _gather,
    Kind.UPDATE: _update,
    Kind.REDUCE: _reduction,
    Kind.SCAN: _scan,
    Kind.CONCATENATE: lambda operation, batch: concatenate(batch.spread(), operation.params + 1),
}
