"""Run pending work: one walk, one look-up, and the plan's steps."""

import threading
from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager
from typing import Any

import cython

from frontend._core.buffers import Unavailable
from frontend._core.hooks import hooks
from frontend._core.locking import lock

if not cython.compiled:
    from frontend._core.array import Array
    from frontend._core.executor import execute
    from frontend._core.node import Node
    from frontend._core.settings import current, current_stage, host_limit
    from frontend._core.trees import leaves
    from frontend._core.views import holder
    from frontend._core.walk import walk

# A plan, the node for each value of its program, and the dynamic values.
Prepared = tuple[Any, list[Node], list[Any]]

by_walk = _by_walk = dict[Any, tuple[Any, list[int]]]()  # a plan, and the place in the walk of each value
_running = threading.Lock()  # not a flag, as an interrupt cannot keep `with` from releasing it
_hooks = hooks


def exclusively() -> AbstractContextManager[bool]:
    """Guard against a nested flush, which would overwrite the outer one's buffers. Hold the lock first."""
    if _running.locked():
        raise Unavailable(
            "a rewrite or an op's implementation cannot read a pending array; pass it as an operand"
        )
    return _running


def is_flushing() -> bool:
    """Whether this thread is making or running a plan."""
    return _running.locked() and lock._is_owned()


def flush(nodes: Iterable[Node], why: str, take_readers: bool = True) -> None:
    """Start all the work that `nodes` need. The caller holds them in cells, or has held the lock throughout.

    With `take_readers`, other pending work may run too, and a loop's work may be cut into pieces.
    """
    with lock:
        _flush(nodes, why, take_readers)


def _flush(nodes: Iterable[Node], why: str, take_readers: bool) -> None:
    if targets := pending(nodes):
        with exclusively():
            prepared = prepare(targets, take_readers)
            if prepared is None:
                _hooks.run_by_turns(targets, why)
            else:
                _run_with_readers(prepared, targets, why, take_readers)


def run_whole(nodes: Iterable[Node], why: str) -> None:
    """Run `nodes` as one plan, not in pieces. The caller is inside `exclusively`."""
    if targets := pending(nodes):
        _run_with_readers(prepare(targets), targets, why, True)


def _run_with_readers(prepared: Any, targets: dict[Node, None], why: str, take_readers: bool) -> None:
    if take_readers and prepared[0].is_blocked:
        _hooks.run_with_readers(prepared, targets, why)
    else:
        run(prepared, why)


def flush_arrays(trees: Any, why: str) -> bool:
    """The fast path for flushing the arrays in `trees`.

    False, with nothing done, if an array has a proxy or a tail, or a function is being recorded.
    """
    values, nodes = leaves(trees), []
    with lock:
        for value in values:
            if not isinstance(value, Array):
                continue
            array = value
            cell = array._held
            if cell is not None and (cell.proxy is not None or cell.tail is not None):
                return False
            if cell is not None and (node := cell._node) is not None and node.buffer is None:
                if node.args or node.span or not host_limit(cell.device):  # or the host has this scalar
                    nodes.append(node)
        if current_stage() is not None:
            return False
        _flush(nodes, why, True)
    return True


def pending(nodes: Iterable[Node]) -> dict[Node, None]:
    targets: dict[Node, None] = {}
    for node in nodes:
        if node.buffer is None:
            target = holder(node)
            if target.buffer is None:
                targets[target] = None
                if target.position is None:  # an inner node of an op that ends in a reshape
                    target.position = node.position
    return targets


def prepare(targets: Collection[Node], may_cut: bool = False) -> Any:
    """Find the plan for `targets`, which are pending and distinct.

    With `may_cut`, it gives None for a loop's work that should run in pieces.
    """
    found = walk(targets)
    known = _by_walk.get(key := (found.key, current().exclude))
    if known is None and (known := _hooks.plan(found, key, may_cut)) is None:
        return None
    return known[0], [found.nodes[place] for place in known[1]], found.dynamic


def run(prepared: Prepared, why: str) -> None:
    plan, nodes, dynamic = prepared
    execute(plan if _hooks.report_flush is None else _hooks.report_flush(plan, nodes, why), nodes, dynamic)
