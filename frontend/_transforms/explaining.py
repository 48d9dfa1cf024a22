"""`explain`: the plan for some pending work, as steps that print."""

from dataclasses import dataclass
from typing import Any

from frontend._array.reading import is_on_host
from frontend._compiler.traffic import bytes_moved
from frontend._core.array import Array
from frontend._core.location import Location, decode
from frontend._core.locking import lock
from frontend._core.node import Node
from frontend._core.trees import leaves
from frontend._runtime.capture import position_of
from frontend._runtime.readers import preview
from frontend._transforms.running import nodes_in


@dataclass(frozen=True)
class ExplainedStep:
    name: str
    inplace: bool  # it overwrites a buffer that nothing needs any more
    location: Location
    source: str | None  # the Triton source, if the step is generated
    device: str
    results: tuple[str, ...]  # dtypes and shapes
    nbytes: int  # that it must read and write
    reason: str | None  # for the copy before an update: why the array cannot be overwritten

    def __str__(self) -> str:
        how = f"{'generated' if self.source else 'call'} on {self.device}{', in place' * self.inplace}"
        why = f", as {self.reason}" if self.reason else ""
        return f"{self.name} -> {', '.join(self.results)}  ({how}, {self.nbytes} bytes{why})  {self.location}"


@dataclass(frozen=True, repr=False)
class Explanation:
    steps: tuple[ExplainedStep, ...]
    placements: tuple[str, ...] = ()  # which of the arrays are on the host, and what the steps would upload

    def __repr__(self) -> str:
        steps = [f"{number:3}  {step}" for number, step in enumerate(self.steps)] or ["nothing to run"]
        return "\n".join((*steps, *self.placements))


def _on_the_host(array: Array) -> str:
    cell = array._cell
    how = f"moved to the host, as {cell.moved}" if cell.moved else "is on the host"
    return f"{cell.type} {how}"


def _is_to_upload(node: Node) -> bool:
    return node.type.device != "cpu" and node.buffer is not None and not node.buffer.is_uploaded


def explain(*arrays: Any) -> Explanation:
    """The plan that `compute(*arrays)` would run now. Nothing runs, and nothing is compiled."""
    with lock:
        placements = [_on_the_host(x) for x in leaves(arrays) if isinstance(x, Array) and is_on_host(x)]
        planned = preview(nodes_in(arrays))
        if planned is None:
            return Explanation((), tuple(placements))
        bound, nodes, dynamic = planned
        uploaded = [node.type for node in nodes if _is_to_upload(node)]
        placements += [f"{type} moves to {type.device}, as these steps read it" for type in uploaded]
        plan = bound.plan_at(dynamic)
        steps = (
            ExplainedStep(
                step.name,
                step.inplace,
                decode(position_of(nodes, step.origin)),
                runnable.source,
                step.device,
                tuple(repr(plan.types[slot]) for slot in step.completes or step.produces),
                bytes_moved(step, plan.types),
                step.copy_reason,
            )
            for step, runnable in zip(plan.steps, bound.bound_steps)
        )
        return Explanation(tuple(steps), tuple(placements))
