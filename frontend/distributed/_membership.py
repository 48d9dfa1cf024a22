"""Which rank this process is, and of how many."""

import os
import sys
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from frontend.distributed._peers import Peers


class World(NamedTuple):
    rank: int
    size: int
    peers: "Peers | None"  # None for a process that torchrun did not start


_world: World | None = None


def init(*, timeout: float = 1800.0) -> None:
    """Join the other ranks, and make this rank's GPU the default device. A second call does nothing.

    `timeout` is the seconds that a rank waits for the others, here and at each collective.
    """
    global _world
    if not timeout > 0:
        raise ValueError(f"init: timeout must be a positive number of seconds, got {timeout!r}")
    if _world is not None:
        return
    theirs = sys.modules.get("torch.distributed")
    if "WORLD_SIZE" in os.environ or (theirs and theirs.is_available() and theirs.is_initialized()):
        from frontend.distributed._peers import Peers

        peers = Peers(timeout)
        _world = World(peers.rank, peers.size, peers)
    else:
        _world = World(0, 1, None)


def rank() -> int:
    """This process's number, from 0."""
    return joined("rank").rank


def world_size() -> int:
    """The number of ranks."""
    return joined("world_size").size


def joined(op: str) -> World:
    if _world is None:
        raise RuntimeError(f"{op}: call frontend.distributed.init() first")
    return _world
