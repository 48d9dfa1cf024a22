"""`explain`: the plan for some pending work, as steps that print."""

from dataclasses import dataclass
from typing import Any

from frontend._compiler.traffic import bytes_moved
from frontend._core.location import Location, decode
from frontend._core.locking import lock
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

    def __repr__(self) -> str:
        return "\n".join(f"{number:3}  {step}" for number, step in enumerate(self.steps)) or "nothing to run"


def explain(*arrays: Any) -> Explanation:
    """The plan that `compute(*arrays)` would run now. Nothing runs, and nothing is compiled."""
    with lock:
        planned = preview(nodes_in(arrays))
        if planned is None:
            return Explanation(())
        bound, nodes, _ = planned
        plan = bound.plan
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
        return Explanation(tuple(steps))
