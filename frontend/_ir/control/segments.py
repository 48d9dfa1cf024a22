"""A loop as a loop of shorter loops. Its gradient then keeps the states only where those meet."""

import math
from collections.abc import Sequence

from frontend._core.node import Node, placeholder
from frontend._ir.control.loop import Loop, State, row_type, rows, run_loop
from frontend._ir.program import cut
from frontend._ir.structure import concatenate
from frontend._ir.views import reshape


def run_in_segments(loop: Loop, operands: Sequence[Node]) -> list[Node]:
    """As `run_loop`. The segments are about as long as they are many, and the steps left over come last."""
    root = math.isqrt(loop.steps)
    # Steps that are left over need a plan of their own, and keep their states.
    length = min(range(root - root // 4, root + root // 4 + 1), key=lambda n: (loop.steps % n, abs(n - root)))
    count, left = divmod(loop.steps, length)
    if length < 2:
        return run_loop(loop, operands)
    sequences, initials, captured = loop.split(operands)
    outputs, covered = len(loop.body.outputs), count * length

    outer = [reshape(rows(x, 0, covered), (count, length, *x.shape[1:])) for x in sequences]
    outer += [reshape(x, (1, *x.shape)) for x in initials]
    variables = [placeholder(row_type(x.type)) for x in outer] + [placeholder(x.type) for x in captured]
    body, _ = cut(run_loop(loop._replace(steps=length), variables), variables)
    states = tuple(State(outputs + number) for number in range(len(initials)))
    results = run_loop(Loop(body, count, len(sequences), states), [*outer, *captured])
    stacks = [reshape(x, (covered, *x.shape[2:])) for x in results[:outputs]]
    lasts = [reshape(x, x.shape[1:]) for x in results[len(body.outputs) :]]
    if not left:
        return stacks + lasts
    rest = run_loop(
        loop._replace(steps=left), [*(rows(x, covered, left) for x in sequences), *lasts, *captured]
    )
    return [concatenate(pair, 0) for pair in zip(stacks, rest)] + rest[outputs:]
