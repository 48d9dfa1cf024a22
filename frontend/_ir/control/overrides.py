"""Values whose derivative for some inputs comes from a rule, and not from the ops that made them.

The op's operands are the values, and then the inputs. Its results are the values as they are.
"""

import functools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Protocol

from frontend._core import staging
from frontend._core.evaluation import known
from frontend._core.node import Node, apply, placeholder
from frontend._core.primitive import Call, Kind, Primitive, Reverse
from frontend._core.program import Program
from frontend._core.types import tuple_type
from frontend._core.views import IDENTITY
from frontend._ir.autodiff.recording import outputs_of
from frontend._ir.control.batching import Batch, for_each, spread
from frontend._ir.control.loop import row_type
from frontend._ir.control.recomputing import checkpoint_op

Nodes = Sequence[Any]  # with None for a gradient that is zero, or a value that was not saved


class Rule(Protocol):
    """A rule is a node's parameter, so equal rules must give equal gradients."""

    @property
    def saved(self) -> Collection[int]:
        """The values that `gradients` reads."""

    @property
    def passes_on(self) -> bool:
        """Whether the values may depend on more than the inputs, in the usual way."""

    def gradients(self, g: Nodes, values: Nodes, inputs: Nodes, wanted: Sequence[bool]) -> Nodes: ...


def closes_over(name: str) -> TypeError:
    return TypeError(
        f"{name}: it uses a watched array that its rule knows nothing of, from a closure or an object; "
        "pass that as an argument, or use stop_gradient"
    )


def _primitive(name: str, count: int) -> Primitive:
    def gradients(g: Nodes, call: Call, wanted: Sequence[bool]) -> Nodes:
        if any(wanted[:count]) and not call.params.passes_on:
            raise closes_over(name)
        if not any(wanted[count:]):
            return [*g, *[None] * (len(wanted) - count)]
        return [*g, *call.params.gradients(g, call.out, call.args[count:], wanted[count:])]

    def batch(rule: Rule, operands: Sequence[Node], mapped: Sequence[bool]) -> list[Node]:
        values = Batch(operands, mapped).spread()[:count]
        return outputs_of(apply(op, (*values, *operands[count:]), _Mapped(rule, tuple(mapped[count:]))))

    op = Primitive(
        name,
        Kind.OVERRIDE,
        lambda rule, *types: tuple_type(types[:count]),
        reverse=Reverse(lambda wanted: range(count, len(wanted)), gradients),
        batch=batch,
        is_ours=name == "first derivative",
        saved_parts=lambda rule, traits: rule.saved,
    )
    return op


_recurring_primitive = functools.lru_cache(256)(_primitive)
_recurring_checkpoint = functools.lru_cache(256)(checkpoint_op)


def overridden(name: str, rule: Rule | Program, values: Sequence[Node], inputs: Sequence[Node]) -> list[Node]:
    is_staged = staging.current.get() is not None
    if isinstance(rule, Program):
        op = (_recurring_checkpoint if is_staged else checkpoint_op)(len(values))
    else:
        op = (_recurring_primitive if is_staged else _primitive)(name, len(values))
    parts = outputs_of(apply(op, (*values, *inputs), rule))
    if is_staged:
        return parts
    # Every tape that will ever see the op has it now. So the graph need not, and its plans recur.
    for part, value in zip(parts, values):
        part.op, part.params, part.span = IDENTITY, (), 0 if known(value) is not None else value.span
        part.set_args((value,))
    return parts


class Refused(NamedTuple):
    """The values depend on the inputs in a way that nothing has recorded."""

    message: str
    saved: tuple[int, ...] = ()
    passes_on: bool = True

    def gradients(self, g: Nodes, values: Nodes, inputs: Nodes, wanted: Sequence[bool]) -> Nodes:
        raise NotImplementedError(self.message)


class _Mapped(NamedTuple):
    rule: Rule
    mapped: tuple[bool, ...]  # of the inputs

    @property
    def saved(self) -> Collection[int]:
        return self.rule.saved

    @property
    def passes_on(self) -> bool:
        return self.rule.passes_on

    def gradients(self, g: Nodes, values: Nodes, inputs: Nodes, wanted: Sequence[bool]) -> Nodes:
        stacks: dict[Node, Node] = {}

        def example(x: Node | None) -> Node | None:
            if x is not None:
                stacks[row := placeholder(row_type(x.type))] = x
            return x and row

        rows = [*map(example, g)], [*map(example, values)]
        with staging.staged("vmap"):
            made = self.rule.gradients(
                *rows, [example(x) if m else x for x, m in zip(inputs, self.mapped)], wanted
            )
        present = [x for x in made if x is not None]
        size = next(iter(stacks.values())).shape[0]
        # The walk sums those for inputs that are not mapped.
        results = iter(spread(*for_each(present, list(stacks), list(stacks.values())), size))
        return [x and next(results) for x in made]
