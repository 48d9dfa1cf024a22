"""Loops that only carry a state, for a count of steps or while a condition holds."""

import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from frontend._core.dtypes import FLOAT64, INT64
from frontend._core.node import Node, next_serial, placeholder, scalar
from frontend._core.views import detached
from frontend._ir import elementwise as ops
from frontend._ir.control.loop import Loop, State, run_loop
from frontend._ir.control.overrides import overridden
from frontend._ir.control.segments import run_in_segments
from frontend._ir.control.switch import ANY_COUNT, Switch, run_switch
from frontend._ir.program import cut, used_inputs, with_captured
from frontend._ir.structure import iota
from frontend._ir.views import reshape

# From the number of a step, the state and the constants, to the next state.
Step = Callable[[Node, list[Node], list[Node]], Sequence[Node]]


class Options(NamedTuple):
    checkpoint: bool
    # Under `vmap`, examples may differ in their counts. A step then looks whether its example has ended.
    may_differ: bool


def _placeholders(nodes: Sequence[Node]) -> list[Node]:
    return [placeholder(x.type) for x in nodes]


def _carried(
    step: Step, count: int, state: Sequence[Node], constants: Sequence[Node], stops: bool = False,
    checkpoint: bool = False,
) -> list[Node]:  # fmt: skip
    numbers = iota(0 if stops else count, state[0].type.device)
    number, taps = placeholder(numbers.type.with_shape(())), _placeholders(state)
    outputs = step(number, [*taps], [*constants])
    is_counted = 0 in used_inputs(cut(outputs, [number, *taps])[0])
    body, captured = cut(outputs, [number] * is_counted + taps)
    loop = Loop(body, count, int(is_counted), tuple(map(State, range(len(state)))), stops=stops)
    operands = [*[numbers] * is_counted, *(reshape(x, (1, *x.shape)) for x in state), *captured]
    results = (run_in_segments if checkpoint else run_loop)(loop, operands)
    return [reshape(x, x.shape[1:]) for x in results[len(state) :]]


def repeat(
    step: Step, count: int | Node, state: Sequence[Node], constants: Sequence[Node], options: Options
) -> list[Node]:
    """The state after `count` steps. A count that is a node is not negative."""
    if isinstance(count, int):
        return _carried(step, count, state, constants, checkpoint=options.checkpoint) if count else [*state]
    if options.checkpoint:
        return _repeat_in_segments(step, count, state, constants, options._replace(checkpoint=False))

    def step_unless_ended(number: Node, now: list[Node], fixed: list[Node]) -> Sequence[Node]:
        return _unless_ended(ops.less(number, fixed[-1]), step, number, now, fixed[:-1])

    operands = [*state, *constants, *[count] * options.may_differ]
    variables = _placeholders(operands)
    start, fixed, since = variables[: len(state)], variables[len(state) :], next_serial()
    end = _carried(step_unless_ended if options.may_differ else step, ANY_COUNT, start, fixed)
    programs, captured = with_captured([cut(start, variables), cut(end, variables, since)])
    return run_switch(Switch(programs, True, options.may_differ), count, [*operands, *captured])


def _unless_ended(
    goes: Node, step: Step, number: Node, state: list[Node], constants: list[Node]
) -> list[Node]:
    operands = [number, *state, *constants]
    variables = _placeholders(operands)
    taps, since = variables[1 : 1 + len(state)], next_serial()
    outputs = step(variables[0], [*taps], variables[1 + len(state) :])
    programs, captured = with_captured([cut(taps, variables), cut(outputs, variables, since)])
    return run_switch(Switch(programs), goes, [*operands, *captured])


def _repeat_in_segments(
    step: Step, count: Node, state: Sequence[Node], constants: Sequence[Node], options: Options
) -> list[Node]:
    def segment(number: Node, now: list[Node], fixed: list[Node]) -> Sequence[Node]:
        *own, count, length = fixed
        first = number * length
        steps = ops.maximum(ops.minimum(length, count - first), 0)
        return repeat(
            lambda t, x, given: step(t + given[-1], x, given[:-1]), steps, now, [*own, first], options
        )

    length = ops.cast(ops.sqrt(ops.cast(ops.maximum(count - 1, 0), FLOAT64)), INT64) + 1
    return repeat(
        segment, ops.floor_divide(count + length - 1, length), state, [*constants, count, length], options
    )


def repeat_while(
    step: Step, state: Sequence[Node], constants: Sequence[Node], options: Options, is_followed: bool
) -> list[Node]:
    """The last of the state is the condition. If it `is_followed`, derivatives come from a counted loop."""

    def counting(unused: Node, now: list[Node], fixed: list[Node]) -> Sequence[Node]:
        return [now[0] + 1, *step(now[0], now[1:], fixed)]

    def counting_unless_ended(unused: Node, now: list[Node], fixed: list[Node]) -> Sequence[Node]:
        return _unless_ended(now[-1], counting, now[0], now, fixed)

    inputs = [*state, *constants]
    plain = [detached(x, stops_gradient=True) if is_followed and x.type.is_float else x for x in inputs]
    count, *values = _carried(
        counting_unless_ended if options.may_differ else counting,
        sys.maxsize,
        [scalar(0, INT64, state[0].type.device), *plain[: len(state)]],
        plain[len(state) :],
        stops=True,
    )
    if not is_followed:
        return values
    variables = _placeholders([count, *inputs])
    again = repeat(step, variables[0], variables[1 : 1 + len(state)], variables[1 + len(state) :], options)
    program, captured = cut(again, variables)
    return overridden("checkpoint", program, values, [count, *inputs, *captured])
