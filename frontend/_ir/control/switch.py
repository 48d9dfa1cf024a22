"""An op that runs one of two programs, as a value on the device says. Its derivatives are such ops too.

It serves for a branch, and for a loop whose count is a value. There the first program is for no steps. The
second is recorded for `ANY_COUNT` steps, and gets its true sizes when it runs.
"""

import functools
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from frontend._core.node import Node, apply, next_serial, placeholder
from frontend._core.primitive import Call, Kind, Primitive, Reverse
from frontend._core.program import Operation, Program
from frontend._core.types import Type, tuple_type
from frontend._core.views import SLICE, zeros
from frontend._ir.autodiff.recording import outputs_of
from frontend._ir.control.inlining import Linearised, inline
from frontend._ir.control.loop import LOOP, Loop
from frontend._ir.elementwise import where
from frontend._ir.program import cut, with_captured
from frontend._ir.reductions import SUM

ANY_COUNT = 134_217_689  # a prime, so that no shape has it for a product
_MOST_ADDED = 2  # to a multiple of `ANY_COUNT`, in a size or a start
_PLAIN = (Kind.SCALAR, Kind.IOTA, Kind.ELEMENTWISE, Kind.VIEW, Kind.CONCATENATE)
# Up to this many elements, computing both sides takes less time than finding out which is needed.
_MOST_TO_SELECT, _MOST_TO_SELECT_ON_CPU = 2**24, 2**15


class Switch(NamedTuple):
    """The first operand picks the program, and the others are its inputs."""

    programs: tuple[Program, ...]  # for false or zero, and for the rest
    counts: bool = False
    # Under `vmap`, it may take the largest count for all examples: the body itself skips the extra steps.
    may_overrun: bool = False

    def chosen(self, index: int) -> Program:
        program = self.programs[bool(index)]
        return _with_count(program, index) if self.counts and index else program


def _resized(size: int, count: int) -> int:
    times, rest = divmod(size + _MOST_ADDED, ANY_COUNT)
    return size + times * (count - ANY_COUNT) if rest <= 2 * _MOST_ADDED else size


def _with_count(program: Program, count: int) -> Program:
    def resized(value: Any) -> Any:
        if type(value) is int:
            return _resized(value, count)
        if isinstance(value, Type):
            return tuple_type(resized(value.parts)) if value.parts else value.with_shape(resized(value.shape))
        if type(value) is Loop:
            return value._replace(steps=resized(value.steps))
        return tuple(map(resized, value)) if type(value) is tuple else value

    operations = [
        x._replace(params=resized(x.params), type=resized(x.type), dynamic=x.operands and resized(x.dynamic))
        if x.op is SLICE or x.op.kind is Kind.UPDATE
        else x._replace(params=resized(x.params), type=resized(x.type))
        for x in program.operations
    ]
    return program._replace(operations=tuple(operations))


def is_plain(program: Program) -> bool:
    """Whether a branch can run where it is not taken: it cannot fail, and `where` hides its slopes."""
    return all(x.op.kind in _PLAIN or x.op is SUM or x.op.name == "write" for x in program.operations)


def is_small(programs: Sequence[Program]) -> bool:
    types = [x.type for program in programs for x in program.operations if x.op.kind is not Kind.VIEW]
    types += [programs[0].type_of(output) for output in programs[0].outputs]
    most = _MOST_TO_SELECT_ON_CPU if types[0].device == "cpu" else _MOST_TO_SELECT
    return sum(type.size for type in types) <= most


def may_never_end(operations: Iterable[Operation | Node]) -> bool:
    return any(
        x.params.stops or may_never_end(x.params.body.operations)
        if x.op is LOOP
        else any(may_never_end(program.operations) for program in x.params.programs)
        for x in operations
        if x.op is LOOP or x.op is SWITCH
    )


def selected(condition: Node, if_false: Sequence[Node], if_true: Sequence[Node]) -> list[Node]:
    return [x if x is y else where(condition, y, x) for x, y in zip(if_false, if_true)]


def run_switch(switch: Switch, index: Node, operands: Sequence[Node]) -> list[Node]:
    sizes = (size for x in operands for size in (*x.shape, x.type.size)) if switch.counts else ()
    if clashing := [size for size in sizes if _resized(size, 0) != size]:
        raise ValueError(
            f"a loop whose count is an array cannot carry or read {clashing[0]} elements; pad it"
        )
    if not switch.counts and all(map(is_plain, switch.programs)) and is_small(switch.programs):
        return selected(index, *(inline(program, [*operands]) for program in switch.programs))
    return outputs_of(apply(SWITCH, (index, *operands), switch))


def switched(
    model: Switch,
    index: Node,
    operands: Sequence[Node],
    function: Callable[[Program, list[Node]], Sequence[Node | None]],
) -> list[Node | None]:
    """As `model`, with `function` of each of its programs and of `operands`."""
    return switch_between(model, index, operands, lambda side, nodes: function(model.programs[side], nodes))


def switch_between(
    model: Switch,
    index: Node,
    operands: Sequence[Node],
    function: Callable[[bool, list[Node]], Sequence[Node | None]],
) -> list[Node | None]:
    """As `model`, with the programs that `function` records for each side. None stands for zeros."""
    variables, since = [placeholder(x.type) for x in operands], next_serial()
    sides = [function(side, [*variables]) for side in (False, True)]
    types = {place: x.type for side in sides for place, x in enumerate(side) if x is not None}
    if not types:
        return [*sides[0]]
    outputs = [[side[place] or zeros(type) for place, type in types.items()] for side in sides]
    programs, captured = with_captured([cut(side, variables, since) for side in outputs])
    results = dict(zip(types, run_switch(model._replace(programs=programs), index, [*operands, *captured])))
    return [*map(results.get, range(len(sides[0])))]


def _gradients(g: Sequence[Node | None], call: Call, wanted: Sequence[bool]) -> list[Node | None]:
    index, *operands = call.args
    places = [place for place, want in enumerate(wanted[1:]) if want]
    seeds = {output: x for output, x in enumerate(g) if x is not None}

    def pulled_back(program: Program, nodes: list[Node]) -> list[Node | None]:
        again = Linearised(program, nodes[: len(operands)], places, call.traits[1:])
        found = again.pull_back(dict(zip(seeds, nodes[len(operands) :])), places, dict(enumerate(call.live)))
        again.release()
        return [*map(found.get, range(len(operands)))]

    return [None, *switched(call.params, index, [*operands, *seeds.values()], pulled_back)]


def _tangents(given: Sequence[Node | None], call: Call) -> list[Node | None]:
    index, *operands = call.args
    seeds = {place: x for place, x in enumerate(given[1:]) if x is not None}

    def pushed_forward(program: Program, nodes: list[Node]) -> list[Node | None]:
        again = Linearised(program, nodes[: len(operands)], [*seeds], call.traits[1:])
        found = again.push_forward(dict(zip(seeds, nodes[len(operands) :])), dict(enumerate(call.live[1:])))
        again.release()
        return found

    return switched(call.params, index, [*operands, *seeds.values()], pushed_forward)


@functools.lru_cache(256)
def _both(switch: Switch) -> Program:
    """The ops of both programs, to tell what a result may have been through."""
    first, second = switch.programs
    inputs, shift = len(first.inputs), len(first.operations)
    moved = [
        x._replace(operands=tuple(i + shift * (i >= inputs) for i in x.operands)) for x in second.operations
    ]
    return first._replace(operations=(*first.operations, *moved))


SWITCH: Primitive = Primitive(
    "cond",
    Kind.CALL,
    lambda switch, *types: tuple_type(tuple(map(switch.programs[0].type_of, switch.programs[0].outputs))),
    reverse=Reverse(lambda wanted: range(len(wanted)), _gradients),
    forward=_tangents,
    body=lambda switch, traits: (_both(switch), traits[1:]),
    numbers=range(sys.maxsize),
    reports=True,
    saved_parts=lambda switch, traits: (),
)
