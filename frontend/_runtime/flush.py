"""Run pending work."""

import functools
import threading
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress

from frontend._core.buffers import Unavailable
from frontend._core.node import Node
from frontend._core.primitive import RECOMPUTABLE
from frontend._ir.recipes import serial_of
from frontend._ir.sparsity import is_sparse_term
from frontend._ir.views import holder
from frontend._runtime import debug
from frontend._runtime.capture import position_of
from frontend._runtime.execute import execute
from frontend._runtime.plans import Prepared, prepare

lock = threading.RLock()
_running = threading.Lock()  # not a flag, as an interrupt cannot keep `with` from releasing it


def exclusively() -> AbstractContextManager[bool]:
    """Called with the lock held. A flush inside another would overwrite buffers that the outer one needs."""
    if _running.locked():
        raise Unavailable(
            "a rewrite or an op's implementation cannot read a pending array; pass it as an operand"
        )
    return _running


def flush(nodes: Iterable[Node], why: str, take_readers: bool = True) -> None:
    """Start all the work that `nodes` need. The caller must hold them."""
    with lock:
        targets = pending(nodes)
        if not targets:
            return
        with exclusively():
            own = prepare(targets)
            widened = _widened(targets, own) if take_readers and own[0].plan.blocked else None
            if widened is not None:
                del own
                # The fault may lie in a reader that nobody asked for.
                with suppress(Exception):
                    return _run(widened, f"{why}, and a buffer's readers go ahead of its update")
                del widened
                if not (targets := pending(targets)):
                    return
                own = prepare(targets)
            _run(own, why)


def pending(nodes: Iterable[Node]) -> dict[Node, None]:
    targets: dict[Node, None] = {}
    for node in nodes:
        if node.buffer is None and (target := holder(node)).buffer is None:
            targets[target] = None
            if target.position is None:  # an inner node of an op that ends in a reshape
                target.position = node.position
    return targets


def preview(nodes: Iterable[Node]) -> Prepared | None:
    """What a flush of `nodes` would run, if anything. The caller holds the lock."""
    targets = pending(nodes)
    if not targets:
        return None
    with exclusively():
        own = prepare(targets)
        return _widened(targets, own) or own


def _run(prepared: Prepared, why: str) -> None:
    bound, nodes, dynamic = prepared
    if debug.level:
        bound = debug.reporting(bound, functools.partial(position_of, nodes), why)
    execute(bound, nodes, dynamic)


def _widened(targets: dict[Node, None], own: Prepared) -> Prepared | None:
    """The plan that also computes other arrays, if that frees a buffer to be overwritten."""
    bound, nodes, _ = own
    plan, planned = bound.plan, set(nodes)
    stored = {nodes[i] for i in plan.homes}
    extras = {node for i in plan.blocked for node in _readers_to_run(nodes[i], stored, planned)}
    if extras:
        with suppress(Exception):  # a reader that cannot be planned raises when it is read
            return prepare(targets | dict.fromkeys(sorted(extras, key=serial_of)))
    return None


def _readers_to_run(buffer: Node, stored: set[Node], planned: set[Node]) -> set[Node]:
    """Nodes that, once stored, leave `buffer` with no reader. None if a copy of it would move fewer bytes."""
    budget = 2 * buffer.type.nbytes
    found: set[Node] = set()
    seen, stack = set(), [buffer]
    while stack:
        source = stack.pop()
        for reader in source.pending_readers():
            if reader in seen or reader in stored:
                continue
            recomputable = reader.op.kind in RECOMPUTABLE
            if is_sparse_term(reader) and holder(source) is not buffer:
                reader = source  # the term stays pending, on a stored operand
            elif not recomputable and reader in planned:
                continue
            elif reader.type.parts or (recomputable and not reader.owners):
                seen.add(reader)
                stack.append(reader)
                continue
            if holder(reader) in found:
                continue
            budget -= reader.type.nbytes
            if budget < 0 or holder(reader) is buffer:
                return set()
            found.add(holder(reader))
    return found
