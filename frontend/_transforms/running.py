"""Start pending work, wait for it, and count it."""

from typing import Any

from frontend._array.handle import Array
from frontend._backends import devices
from frontend._core import staging
from frontend._core.counts import counts
from frontend._core.node import Node
from frontend._runtime.flush import flush
from frontend._transforms.trees import leaves


def nodes_in(trees: Any) -> list[Node]:
    return [leaf._cell.node for leaf in leaves(trees) if isinstance(leaf, Array)]


def compute(*trees: Any, wait: bool = False) -> Any:
    """Start the work for all these arrays, as one plan. Returns its argument, or a tuple of several."""
    if staging.current_trace() is None:  # or else the work starts when the recorded function is called
        flush(nodes_in(trees), "compute was called")
        if wait:
            for device in {node.type.device for node in nodes_in(trees)}:
                devices.backend_of(device).synchronize()
    return trees[0] if len(trees) == 1 else trees


def synchronize() -> None:
    """Wait for all work that has been started."""
    for backend in devices.opened():
        backend.synchronize()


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
