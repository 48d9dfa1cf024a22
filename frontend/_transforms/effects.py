"""Ops with an effect: where they may be called, and those that run between plans."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from frontend._core import staging
from frontend._core.node import PART, Node
from frontend._core.primitive import Primitive
from frontend._runtime.triggers import take_effect


@dataclass(eq=False, repr=False, slots=True)
class Unplanned(Primitive):
    """An op that needs more than its operands' data, so that no plan or CUDA graph can hold it.

    `launch` takes its node, and stores all its outputs.
    """

    launch: Callable[[Node], None] = field(kw_only=True)


def refuse_unless_replayed(op: str) -> None:
    """Of the transforms that record a function, only `jit` repeats its effects."""
    if (stage := staging.current.get()) is not None and stage.op != "jit":
        staging.refuse(f"call {op}, which has an effect", "use a Python loop, or call that outside it")


def launch_effect(results: Sequence[Node]) -> None:
    """As `take_effect`, for the results of one op, which may be `Unplanned`."""
    first = results[0]
    whole = first.args[0] if first.op is PART and first.args else first
    if isinstance(whole.op, Unplanned) and staging.current_trace() is None:
        whole.op.launch(whole)
    else:
        take_effect(results)
