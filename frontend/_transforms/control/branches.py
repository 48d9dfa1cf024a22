"""`cond`: a branch on a value that may not exist yet."""

from collections.abc import Callable
from typing import Any

from frontend._array.conversion import common_device, convert
from frontend._core.array import node_of
from frontend._core.cell import Cell
from frontend._core.evaluation import known, settle
from frontend._core.node import Node, placeholder
from frontend._core.settings import HostOff, host_limit
from frontend._core.trees import leaves
from frontend._core.types import require_same_device
from frontend._ir.control.inlining import inline
from frontend._ir.control.switch import Switch, run_switch
from frontend._ir.program import cut, with_captured
from frontend._transforms.control.states import Structure, as_condition, as_node, is_weak
from frontend._transforms.streams import Streams, finish
from frontend._transforms.watching.repeating import call_for_all


def cond(pred: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any) -> Any:
    """`if_true(*operands) if pred else if_false(*operands)`, where `pred` need not have a value yet.

    Both are called once, to record them, on copies of the operands. They must return the same structure,
    shapes and dtypes. The one that is not taken has no effect on values, gradients or errors.
    """
    device = common_device(leaves((pred, operands)))
    condition = Cell(as_condition("cond", "pred", pred, device))
    given = Structure("cond", "operands", operands)
    held = given.held(operands, device)
    variables, streams, calls = [placeholder(x.type) for x in held], Streams(), []
    for branch in (if_true, if_false):
        # An op on the host would run at its call, and might fail where it is not taken.
        with HostOff(), streams.recording("cond") as draws:
            returned = call_for_all("cond", branch, given.with_arrays(variables), {}, given.constants)
            calls.append((returned, draws))
    (first, true_draws), (second, false_draws) = calls
    made = Structure("cond", "the result", first)
    true_values, false_values = (
        [x if is_weak(x) else node_of(convert(x, None, device)) for x in found]
        for found in (made.data_in(first), made.data_in(second, "if_false must return what if_true does"))
    )
    pairs = [_matched(*parts, device) for parts in zip(made.names, false_values, true_values)]

    variables += streams.variables.values()
    programs, captured = with_captured([
        cut([*(pair[side] for pair in pairs), *draws.ends()], variables, draws.stage.start)
        for side, draws in enumerate((false_draws, true_draws))
    ])  # fmt: skip
    inputs = [*(x.node for x in held), *streams.positions(), *captured]
    require_same_device("cond", condition.device, *(x.type.device for x in (*inputs, *sum(pairs, ()))))
    settle(condition.node, host_limit(condition.device))
    if (taken := known(condition.node)) is not None:
        results, counts = (
            inline(programs[bool(taken)], inputs),
            (false_draws, true_draws)[bool(taken)].counts(),
        )
    else:
        results = run_switch(Switch(programs), condition.node, inputs) if programs[0].outputs else []
        counts = [a if a == b else None for a, b in zip(false_draws.counts(), true_draws.counts())]
    values = [*map(Cell, results)]
    finish(streams, results[len(pairs) :], counts)
    return made.with_arrays([x.node for x in values[: len(pairs)]])


def _matched(name: str, if_false: Any, if_true: Any, device: str) -> tuple[Node, Node]:
    """A Python number takes the dtype of the other side."""
    sides = if_false, if_true
    if all(map(is_weak, sides)):
        like = node_of(convert([*sides], None, device)).type
    else:
        like = next(x.type for x in sides if isinstance(x, Node))
    x, y = (side if isinstance(side, Node) else as_node(side, like) for side in sides)
    if x.shape != y.shape:
        raise ValueError(f"cond: {name} has shape {y.shape} from if_true, but {x.shape} from if_false")
    if x.dtype != y.dtype:
        raise TypeError(f"cond: {name} is {y.dtype} from if_true, but {x.dtype} from if_false")
    return x, y
