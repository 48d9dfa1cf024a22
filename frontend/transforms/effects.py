"""Ops with an effect that run between plans, as they need more than their operands' data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from frontend.graph import staging
from frontend.graph.node import PART, Node
from frontend.graph.primitive import Primitive
from frontend.runtime.triggers import take_effect


@dataclass(eq=False, repr=False, slots=True)
class Unplanned(Primitive):
    """No plan holds one, and so no CUDA graph. `launch` takes its node, and stores all its outputs."""

    launch: Callable[[Node], None] = field(kw_only=True)


def launch_effect(results: Sequence[Node]) -> None:
    """As `take_effect`, for the results of one op of either sort."""
    first = results[0]
    whole = first.args[0] if first.op is PART and first.args else first
    if isinstance(whole.op, Unplanned) and staging.current_trace() is None:
        whole.op.launch(whole)
    else:
        take_effect(results)
