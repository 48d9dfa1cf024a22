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
from frontend._ir.control.inlining import inline, recorded
from frontend._ir.control.loop import LOOP, Loop, row_type, run_loop, stack_type
from frontend._ir.elementwise import multiply, outer
from frontend._ir.indexing import gather
from frontend._ir.program import cut
from frontend._ir.reductions import ARGMAX, ARGMIN, reduce
from frontend._ir.structure import along_axis, concatenate
from frontend._ir.views import broadcast, permute, reshape, update, update_steps, view


class Batch:
    """The operands of one op, of which at least one is mapped."""

    def __init__(self, operands: Sequence[Node], mapped: Sequence[bool]) -> None:
        self.operands, self.mapped = operands, mapped
        self.size = operands[list(mapped).index(True)].shape[0]

    def spread(self) -> list[Node]:
        """All with the batch axis."""
        return spread(self.operands, self.mapped, self.size)

    def aligned(self, rank: int) -> list[Node]:
        """To broadcast against each other, where an example has `rank` axes."""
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
    return (_loop if op is LOOP else _RULES.get(op.kind, _one_by_one))(operation, batch)


def _elementwise(operation: Operation, batch: Batch) -> Node:
    op = multiply.primitive if operation.op is outer.primitive else operation.op  # no column and row now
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
    """One loop, whose steps take the whole batch."""
    loop: Loop = operation.params
    (sequences, _, captured), flags = loop.split(batch.operands), loop.split(batch.mapped)
    sequences = [_swapped(x) if is_mapped else x for x, is_mapped in zip(sequences, flags[0])]
    initials = [_swapped(x) for x in loop.split(batch.spread())[1]]
    variables = [placeholder(row_type(x.type)) for x in (*sequences, *(initials[i] for i, _ in loop.taps))]
    mapped = [*flags[0], *[True] * len(loop.taps), *flags[2]]
    body, constants = cut(spread(*batched(loop.body, [*variables, *captured], mapped), batch.size), variables)
    return [_swapped(x) for x in run_loop(loop._replace(body=body), [*sequences, *initials, *constants])]


def _one_by_one(operation: Operation, batch: Batch) -> Node | list[Node]:
    """For a call that has no rule: a loop over the examples."""
    args = [placeholder(row_type(x.type)) if varies else x for x, varies in zip(batch.operands, batch.mapped)]
    variables, stacks = (
        [x for x, varies in zip(xs, batch.mapped) if varies] for xs in (args, batch.operands)
    )
    made = recorded(operation, args)
    body, captured = cut(made if operation.type.parts else [made], variables)
    results = run_loop(Loop(body, batch.size, len(variables), (), batch.size), [*stacks, *captured])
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
