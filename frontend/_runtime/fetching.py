"""Move values to the host, as `_core.placement` decides.

Small work that is still pending on them is done there: planning it would cost far more than the copy.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from frontend._backends.devices import backend_of
from frontend._core.buffers import Buffer
from frontend._core.cell import Cell
from frontend._core.counts import counts
from frontend._core.evaluation import evaluate, known, silently
from frontend._core.flush import flush
from frontend._core.hooks import hooks
from frontend._core.interrupts import is_interrupt
from frontend._core.location import caller, decode
from frontend._core.node import PART, REMOTE, Node
from frontend._core.op import AS_VIEW, BY_GATHER, NEVER
from frontend._core.views import WRITE, holder
from frontend._ir.views import behind_views
from frontend._runtime import debug

_LARGEST_FILL = 2**26  # filling and uploading more would cost far more than a kernel


def fetch(nodes: Sequence[Node], limit: int, why: str) -> bool:
    """Make the nodes' values known on the host, or return False. The caller holds the lock, and the nodes."""
    try:
        _download([Cell(node) for node in _sources(nodes, limit)], why)
        return all(silently(evaluate, (node, limit)) for node in nodes)
    except Exception as error:  # it stays pending, and raises when it is read
        if is_interrupt(error):
            raise
        return False


def _sources(nodes: Sequence[Node], limit: int) -> list[Node]:
    """What must come from the device for the host to compute the rest."""
    versions, stack, found = set[Node](), list[Node](), dict[Node, None]()
    for node in nodes:
        while node.op is WRITE and node.args and node.args[1].type.nbytes <= limit:
            versions.add(node)
            node, value = node.args
            stack.append(value)
        versions.add(behind_views(node) if holder(node) is behind_views(node) else node)
        if node.type.nbytes <= limit:
            stack.append(node)
        elif node.span > limit and known(node) is None:
            found[holder(node)] = None
    seen = set[Node]()
    while stack:
        node = stack.pop()
        if node in seen or node.span <= limit or known(node) is not None:
            continue
        seen.add(node)
        large = [arg for arg in node.args if arg.type.nbytes > limit]
        reads_part = node.op.on_host in (AS_VIEW, BY_GATHER) and large == [*node.args[:1]]
        is_at_hand = not large or (reads_part and _will_be_known(behind_views(large[0]), versions, limit))
        call = node.args[0] if node.op is PART and node.args else node
        if node.args and is_at_hand and call.op.on_host != NEVER and (call is node or call.span <= limit):
            stack += [arg for arg in node.args if arg not in large]
        else:
            found[holder(node)] = None
    return [*found]


def needs_no_device(root: Node, limit: int) -> bool:
    """Whether `root` is only small work on large arrays that no device has yet, such as a table of zeros."""
    if root.span == REMOTE:  # something that it reads was only on a device
        return False
    seen, stack = {root}, [root]
    while stack:
        node = stack.pop()
        if node.buffer is not None:
            if known(node) is None or (node.type.nbytes > limit and node.buffer.is_uploaded):
                return False
        elif node.span > limit:
            how, sizes = node.op.on_host, [x.type.nbytes for x in (node, *node.args)]
            spared = len(sizes) if how == AS_VIEW else 2 if node.op is WRITE else 0
            if how == NEVER or not node.args or max(sizes[spared:], default=0) > limit:
                return False
            if sizes[0] > _LARGEST_FILL:
                return False
            stack += [arg for arg in node.args if arg not in seen]
            seen.update(node.args)
    return root.type.nbytes <= _LARGEST_FILL


def _will_be_known(node: Node, versions: set[Node], limit: int) -> bool:
    return node in versions or node.span <= limit or known(node) is not None


def _download(cells: list[Cell], why: str) -> None:
    flush([cell.node for cell in cells], why)
    for cell in cells:
        if known(cell.node) is None:
            keep_on_host(cell.node, why)


def keep_on_host(node: Node, why: str) -> None:
    """Give a stored node's buffer a copy on the host."""
    buffer: Buffer = node.buffer
    buffer.require_intact()
    buffer.raise_faults()
    if known(node) is None:
        buffer.host = backend_of(node.type.device).download(buffer.data, node.type)
        counts.moves += 1
        if debug.level:
            debug.say(f"{node.type} moves to the host at {decode(caller())}, as {why}")


def _upload(values: np.ndarray, device: str) -> Any:
    if device == "cpu":
        return values
    data = backend_of(device).upload(values)
    counts.moves += 1
    if debug.level:
        described = f"{values.dtype}{list(values.shape)}"
        debug.say(f"{described} moves to {device} at {decode(caller())}, as recorded work reads it")
    return data


hooks.fetch, hooks.upload = fetch, _upload
