"""Run pending work: when a value is read, and by itself before too much piles up."""

import contextlib
import threading
from collections.abc import Iterable, Iterator

from frontend.backends.backend import BoundPlan
from frontend.graph import settings
from frontend.graph.location import Position
from frontend.graph.node import Node
from frontend.graph.primitive import RECOMPUTABLE
from frontend.graph.sparsity import is_sparse_term, small_sources
from frontend.graph.views import holder
from frontend.runtime.buffers import Unavailable
from frontend.runtime.capture import Captured, capture
from frontend.runtime.execute import execute
from frontend.runtime.plans import plan_for

# A chain this long runs when it next reaches the line of the last cut, so that a loop repeats its plans.
DEPTH_LIMIT = 256
# Pending work runs when it alone keeps this many more bytes alive than its result would.
PINNED_LIMIT = 2**28

lock = threading.RLock()
_last_cut: Position | None = None
_busy = False  # the holder of the lock is planning or running


def flush(nodes: Iterable[Node], take_readers: bool = True) -> None:
    """Start all the work that `nodes` need. The caller must hold them."""
    with lock:
        nodes = list(nodes)
        planned = prepare(nodes, take_readers)
        if planned is None:
            return
        bound, captured, has_extras = planned
        try:
            with _exclusively():
                execute(bound, captured)
        except Exception:
            if not has_extras:
                raise
            del planned, captured
            flush(nodes, take_readers=False)  # the fault may lie in a reader that nobody asked for


def prepare(nodes: Iterable[Node], take_readers: bool = True) -> tuple[BoundPlan, Captured, bool] | None:
    """The plan for `nodes`, if any is pending, and whether it computes other arrays to free a buffer."""
    targets = {node for node in map(holder, nodes) if node.buffer is None}
    if not targets:
        return None
    with _exclusively():
        captured = capture(targets)
        bound = plan_for(captured.program)
        if bound.plan.blocked and take_readers:
            planned, blocked = set(captured.nodes), [captured.nodes[i] for i in bound.plan.blocked]
            stored = {captured.nodes[i] for i in bound.plan.homes}
            extras = {node for buffer in blocked for node in _readers_to_run(buffer, stored, planned)}
            if extras:
                with contextlib.suppress(Exception):  # a reader that cannot be planned raises when it is read
                    wider = capture(targets | extras)
                    return plan_for(wider.program), wider, True
        return bound, captured, False


@contextlib.contextmanager
def _exclusively() -> Iterator[None]:
    """A flush inside another would overwrite buffers that the outer one still counts on."""
    global _busy
    if _busy:
        raise Unavailable(
            "a rewrite or an op's implementation cannot read a pending array; pass it as an operand"
        )
    _busy = True
    try:
        yield
    finally:
        _busy = False


def _readers_to_run(buffer: Node, stored: set[Node], planned: set[Node]) -> set[Node]:
    """Nodes that, once stored, leave `buffer` with no reader. None if a copy of it would move fewer bytes."""
    budget = 2 * buffer.type.nbytes
    found: set[Node] = set()
    seen, stack = set(), [buffer]
    while stack:
        source = stack.pop()
        for reference in tuple(source.readers):
            reader = reference()
            if reader is None or reader in seen or reader in stored:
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


def flush_if_due(node: Node) -> None:
    """Called for each value that an array is given, once the array holds it."""
    global _last_cut
    if node.depth >= DEPTH_LIMIT and (node.position == _last_cut or node.depth >= 2 * DEPTH_LIMIT):
        _last_cut = node.position
    elif not (settings.current().eager or (node.pinned > PINNED_LIMIT and _pins_too_much(node))):
        return
    try:
        sources = None if settings.current().eager else small_sources(node)
        if sources is not None:
            flush(sources)
            node.depth = 1
        if sources is None or _pins_too_much(node):
            flush([node])
    except Unavailable:
        node.depth = node.pinned = 0


def _pins_too_much(node: Node) -> bool:
    """`node.pinned` counts a buffer once for each path to it. This counts exactly, and corrects it."""
    if node.buffer is not None:
        return False
    pinned, seen, stack = 0, {node}, [node]
    while stack:
        for arg in stack.pop().args:
            if arg not in seen:
                seen.add(arg)
                stack.append(arg)
                if arg.buffer is not None and not arg.owners:
                    pinned += arg.type.nbytes
    node.pinned = pinned
    largest = max(other.type.nbytes for other in seen)
    return pinned > PINNED_LIMIT + largest
