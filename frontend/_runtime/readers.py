"""Run a buffer's pending readers ahead of its update, where that spares a copy."""

from collections.abc import Iterable

from frontend._core.flush import Prepared, exclusively, pending, prepare, run
from frontend._core.hooks import hooks
from frontend._core.interrupts import is_interrupt
from frontend._core.node import Node
from frontend._core.primitive import RECOMPUTABLE
from frontend._core.views import holder
from frontend._ir.control.switch import may_never_end
from frontend._ir.program import serial_of
from frontend._ir.sparsity import is_sparse_term
from frontend._runtime import plans  # noqa: F401 (it sets a hook)

_FEW_READERS = 16


def run_with_readers(own: Prepared, targets: dict[Node, None], why: str) -> None:
    widened = _widened(targets, own)
    if widened is None:
        return run(own, why)
    own[1].clear()  # or its list of nodes would keep alive what the readers free
    try:
        return run(widened, f"{why}, and a buffer's readers go ahead of its update")
    except Exception as error:  # the fault may lie in a reader that nobody asked for
        if is_interrupt(error):
            raise
    del widened
    if targets := pending(targets):
        run(prepare(targets), why)


def preview(nodes: Iterable[Node]) -> Prepared | None:
    """What a flush of `nodes` would run, if anything. The caller holds the lock."""
    targets = pending(nodes)
    if not targets:
        return None
    with exclusively():
        own = prepare(targets)
        return _widened(targets, own) or own


def _widened(targets: dict[Node, None], own: Prepared) -> Prepared | None:
    """The plan that also computes other arrays, if that frees a buffer to be overwritten."""
    bound, nodes, _ = own
    plan, planned = bound.plan, set(nodes)
    stored = {nodes[i] for i in plan.homes}
    extras = set[Node]()
    for node in (nodes[i] for i in plan.blocked):
        # Back off, or reading each of many readers in turn would list them all each time.
        if not 0 < node.too_many_uses < 2 * node.uses:
            readers = _readers_to_run(node, stored, planned)
            node.too_many_uses = node.uses if not readers and node.uses > _FEW_READERS else 0
            extras |= readers
    if extras:
        try:
            widened = prepare(targets | dict.fromkeys(sorted(extras, key=serial_of)))
            return None if may_never_end(x for x in widened[1] if x not in planned) else widened
        except Exception as error:  # a reader that cannot be planned raises when it is read
            if is_interrupt(error):
                raise
    return None


def _readers_to_run(buffer: Node, stored: set[Node], planned: set[Node]) -> set[Node]:
    """Nodes that, once stored, leave `buffer` with no reader. Empty if a copy would move fewer bytes."""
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


hooks.run_with_readers = run_with_readers
