"""Start pending work, wait for it, and count it."""

from typing import Any

from frontend._array.reading import is_on_host
from frontend._array.tails import shed_stack
from frontend._backends import devices
from frontend._core import staging
from frontend._core.array import Array
from frontend._core.counts import TALLIES, counts
from frontend._core.flush import flush, flush_arrays
from frontend._core.locking import lock
from frontend._core.node import Node
from frontend._core.trees import leaves

_WHY = "compute was called"


def nodes_in(trees: Any) -> list[Node]:
    """The nodes of the arrays whose values the host does not have."""
    arrays = [leaf for leaf in leaves(trees) if isinstance(leaf, Array)]
    for array in arrays:
        shed_stack(array)
    return [array._cell.node for array in arrays if not is_on_host(array)]


def compute(*trees: Any, wait: bool = False) -> Any:
    """Start the work for all these arrays, as one plan. Returns its argument, or a tuple of several."""
    # Under `jit`, the work starts when the recorded function is called.
    if (wait or not flush_arrays(trees, _WHY)) and staging.current_trace() is None:
        with lock:
            flush(nodes := nodes_in(trees), _WHY)
        for backend in devices.opened({node.type.device for node in nodes}) if wait else ():
            backend.synchronize()
    return trees[0] if len(trees) == 1 else trees


def synchronize() -> None:
    """Wait for all work that has been started."""
    for backend in devices.opened():
        backend.synchronize()


def stats(*, reset: bool = False) -> dict[str, int]:
    """Counts of `launches`, `compiles`, `plans`, `syncs` and `copies`, and the `peak_bytes` of arrays.

    `host_ops` ran at their call, on the host. `moves` are values copied to it or from it, to be kept there.
    They run from the start of the process, or from the last call with `reset`.
    """
    snapshot = {name: getattr(counts, name) for name in (*TALLIES, "peak_bytes")}
    if reset:
        for name in TALLIES:
            setattr(counts, name, 0)
        counts.peak_bytes = counts.live_bytes
    return snapshot
