"""Several processes, started by torchrun, that exchange arrays. A plain `python script.py` is one rank."""

from frontend.distributed._collectives import all_gather, all_reduce, broadcast
from frontend.distributed._membership import init, rank, world_size

__all__ = ["all_gather", "all_reduce", "broadcast", "init", "rank", "world_size"]
