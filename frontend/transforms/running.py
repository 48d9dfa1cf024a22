"""Start pending work, wait for it, and look at it."""

from dataclasses import dataclass
from typing import Any

from frontend.array.handle import Array
from frontend.backends import devices
from frontend.backends.backend import counts
from frontend.compiler.traffic import bytes_moved
from frontend.graph import staging
from frontend.graph.location import Location, decode
from frontend.graph.node import Node
from frontend.runtime.capture import position_of
from frontend.runtime.flush import flush, lock, preview
from frontend.transforms.trees import leaves


def _cells(trees: Any) -> list[Node]:
    return [leaf._cell.node for leaf in leaves(trees) if isinstance(leaf, Array)]


def compute(*trees: Any, wait: bool = False) -> Any:
    """Start the work for all these arrays, as one plan. Returns its argument, or a tuple of several."""
    if staging.current_trace() is not None:  # the work starts when the recorded function is called
        return trees[0] if len(trees) == 1 else trees
    flush(_cells(trees), "compute was called")
    if wait:
        for device in {node.type.device for node in _cells(trees)}:
            devices.backend_of(device).synchronize()
    return trees[0] if len(trees) == 1 else trees


def synchronize() -> None:
    """Wait for all work that has been started."""
    for backend in devices.opened():
        backend.synchronize()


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
        planned = preview(_cells(arrays))
        if planned is None:
            return Explanation(())
        (plan, bound, *_), nodes, _ = planned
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
            for step, runnable in zip(plan.steps, bound)
        )
        return Explanation(tuple(steps))


def stats(*, reset: bool = False) -> dict[str, int]:
    """Counts of `launches`, `compiles`, `plans`, `syncs` and `copies`, and the `peak_bytes` of arrays.

    They run from the start of the process, or from the last call with `reset`.
    """
    tallies = ("launches", "compiles", "plans", "syncs", "copies")
    snapshot = {name: getattr(counts, name) for name in (*tallies, "peak_bytes")}
    if reset:
        for name in tallies:
            setattr(counts, name, 0)
        counts.peak_bytes = counts.live_bytes
    return snapshot
