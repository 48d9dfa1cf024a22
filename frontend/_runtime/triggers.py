"""The flushes that nobody asks for: before too much piles up, for effects, and under some settings."""

from collections import deque
from collections.abc import Callable, Sequence
from weakref import ref

from frontend._core import settings, staging
from frontend._core.buffers import Unavailable, growth
from frontend._core.cell import Cell
from frontend._core.counts import counts
from frontend._core.flush import exclusively, flush
from frontend._core.hooks import hooks
from frontend._core.interrupts import is_interrupt
from frontend._core.location import Position
from frontend._core.locking import lock
from frontend._core.node import Node
from frontend._ir.program import between, serial_of
from frontend._ir.sparsity import small_sources
from frontend._runtime.nans import check_result
from frontend._runtime.selections import release_sources
from frontend._runtime.turns import run_finished_turns

recent_draws: deque[ref[Node]] = deque(maxlen=8)  # random draws on a device, which `frontend.random` appends

# A long chain with no seam runs when it next reaches the line of the last cut, so that it repeats its plans.
_last_cut: Position | None = None
_next_search = 0  # a depth. A chain that had no turns to run is not looked at again for each op
_were_dead: set[int] = set()  # the serials of the stored nodes that had no owner at the last check
_unreadable: set[ref[Node]] = set()  # chains that could not be cut, as they start from a placeholder
_NODES_A_CHECK = 256  # that a scan for dead buffers may visit, on average
_checks = _bytes_at_scan = 0  # the checks since the last scan, and the live bytes then
_requests: dict[Callable[[], None], None] = {}


def request(work: Callable[[], None]) -> None:
    """Run `work` when an array is next given a value, as a flush is safe then."""
    _requests[work] = None
    growth.is_due = True


def flush_if_due(node: Node) -> None:
    """Called for each value that an array is given, once the array holds it."""
    if _requests:
        with lock:
            while _requests:
                _requests.popitem()[0]()
    watched = settings.current().runs_each_op
    if (
        not (watched or node.depth >= growth.depth_limit or growth.is_due)
        or staging.current_trace() is not None
    ):
        return
    with lock:  # another thread's flush would change the graph that is being looked at
        _flush_what_is_due(node)


def _flush_what_is_due(node: Node) -> None:
    try:
        if settings.current().check_nan:
            check_result(node)
        elif settings.current().eager:
            flush([node], "eager is set")
        elif node.depth >= growth.depth_limit:
            _shorten(node)
    except Unavailable:
        if node.depth >= growth.depth_limit:
            _unreadable.add(ref(node, _unreadable.discard))
        node.depth = 0
    if growth.is_due:
        _release_dead_buffers()


def _shorten(node: Node) -> None:
    global _last_cut, _next_search
    why, limit = f"a pending chain is {node.depth} ops deep", growth.depth_limit
    if node.depth >= _next_search:
        if _follows_unreadable(node):
            raise Unavailable
        with exclusively():
            run_finished_turns(node, why)
        _next_search = 0 if node.depth < limit else node.depth + limit // 2
    if node.depth >= 3 * limit or (node.depth >= 2 * limit and node.position == _last_cut):
        _last_cut, _next_search = node.position, 0
        _cut(node, why)


def take_effect(results: Sequence[Node]) -> None:
    """Launch an op that has an effect, or leave it to the `jit` that is recording."""
    trace = staging.current_trace()
    if trace is not None:
        trace.effects += map(Cell, results)
    else:  # with no readers, whose failure would run it again
        flush(results, "an op has an effect", take_readers=False)


def _follows_unreadable(node: Node) -> bool:
    """Whether `node` extends a chain that could not be cut. A flush would walk all of it to find that out."""
    known = {x for link in _unreadable.copy() if (x := link()) is not None and x.buffer is None}
    return bool(known) and any(not known.isdisjoint(x.args) for x in between(list(known), [node]))


def _cut(node: Node, why: str) -> None:
    sources = small_sources(node)
    flush([node] if sources is None else sources, why)
    if sources is not None:
        node.depth = 1


def _is_worth_a_scan() -> bool:
    """Each update in place of a huge array counts as growth. Scanning at each would take quadratic time."""
    global _checks, _bytes_at_scan
    _checks += 1
    has_grown = 2 * (counts.live_bytes - _bytes_at_scan) > growth.limit
    if has_grown or _checks * _NODES_A_CHECK >= len(growth.stored):
        _checks, _bytes_at_scan = 0, counts.live_bytes
        return True
    _bytes_at_scan = min(_bytes_at_scan, counts.live_bytes)
    return False


def _dead_nodes() -> list[Node]:
    return [node for link in growth.stored.copy() if (node := link()) is not None and not node.owners]


def _release_dead_buffers() -> None:
    """Run the arrays that keep more bytes alive, which nothing else holds, than their own values take."""
    growth.is_due = False
    release_sources(growth.limit // 2)
    if not _is_worth_a_scan():
        growth.low_water = counts.live_bytes
        return
    dead = _dead_nodes()
    # A turn of a loop keeps its inputs for a while. Only those that were dead at the last check pile up.
    lingering = sum(node.buffer.nbytes for node in dead if node.serial in _were_dead)
    suspect = sum(node.buffer.nbytes for node in dead) - lingering
    _were_dead.clear()
    _were_dead.update(node.serial for node in dead)
    if 2 * lingering > growth.limit:
        waiting = _held_readers(dead)
        del dead  # or this list would keep the buffers alive
        _run_if_pinning(waiting)
    early = growth.limit // 2 if 2 * suspect > growth.limit else 0  # to see soon whether those linger
    growth.is_due, growth.low_water = False, counts.live_bytes - early


def release_old_draws() -> None:
    """Before a new draw, run the work that keeps earlier draws alive.

    A Monte Carlo loop is then cut at the same place in every turn, and so reuses its plans. The growth
    trigger alone would cut it wherever the limit is crossed, and compile new kernels for each such place.
    """
    with lock:
        waiting = _held_readers([x for link in recent_draws if (x := link()) is not None and not x.owners])
        _run_if_pinning(waiting)


def _run_if_pinning(waiting: list[Cell]) -> None:
    """Run each value whose pending work keeps alive dead buffers of over twice its own bytes."""
    for hold in waiting:
        for cut in (_cut, lambda node, why: flush([node], why)):  # a sum of sparse terms may pin much too
            if (pinned := _pinned_by(hold.node)) <= 2 * hold.node.type.nbytes:
                break
            try:
                cut(hold.node, f"pending work alone keeps {pinned} bytes alive")
            except Exception as error:  # it stays pending, and raises when it is read
                if is_interrupt(error):
                    raise
                break


def _held_readers(sources: list[Node]) -> list[Cell]:
    """The pending nodes that depend on `sources` and that an array holds, oldest first."""
    found, seen, stack = set(), set(), list(sources)
    while stack:
        for reader in stack.pop().pending_readers():
            if reader not in seen:
                seen.add(reader)
                stack.append(reader)
                if reader.owners:
                    found.add(reader)
    return [Cell(node) for node in sorted(found, key=serial_of)]


def _pinned_by(node: Node) -> int:
    return sum(x.buffer.nbytes for x in between((), [node]) if x.buffer is not None and not x.owners)


hooks.flush_if_due = flush_if_due
