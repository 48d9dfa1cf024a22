"""Run a collective: store its operands, exchange them, and store its results with every rank's faults."""

from collections.abc import Sequence
from typing import Any

from frontend._backends.devices import backend_of
from frontend._core import modes
from frontend._core.buffers import Fault, still_possible
from frontend._core.cell import Cell
from frontend._core.counts import counts
from frontend._core.flush import flush
from frontend._core.locking import lock
from frontend._core.node import Node, store
from frontend._core.views import holder
from frontend.distributed._membership import joined


@modes.shielded
def launch(whole: Node) -> None:
    request, peers = whole.params, joined(whole.params.call).peers
    with lock:
        if peers is None:
            data, faults = _stored(whole.args)
            counts.copies += len(data)
            results = [backend_of(whole.type.device).duplicate(x) for x in data]
        else:
            try:
                data, faults = _stored(whole.args)
                buckets = peers.packed(request, data, [arg.type for arg in whole.args])
            except Exception as error:  # or the others would take this rank's next call for this one
                peers.withdraw(request, error)
                raise
            results, verdict = peers.exchange(request, buckets, faults)
            if verdict is not None:
                faults = (*faults, Fault(verdict, whole.position))
        for part in whole.pending_readers():
            store(part, results[part.params], faults)


def _stored(operands: Sequence[Node]) -> tuple[list[Any], tuple[Fault, ...]]:
    holds = [Cell(node) for node in operands]
    # The operands' pending readers are left out, as they may be effects that must come later.
    flush(operands, "they are the operands of a collective", take_readers=False)
    buffers = [holder(hold.node).buffer for hold in holds]
    for buffer in buffers:
        buffer.require_intact()
    data = [buffer.data for buffer in buffers]
    backend_of(operands[0].type.device).follow_stream(data)
    return data, still_possible(f for buffer in buffers for f in buffer.faults)
