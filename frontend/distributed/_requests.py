"""What a rank asks of the others, and how two requests differ."""

import functools
import hashlib
from collections.abc import Sequence
from itertools import zip_longest
from typing import Literal, NamedTuple

from frontend._core.types import Type


class Request(NamedTuple):
    """Equal on every rank, or the call is refused."""

    call: str  # as the user wrote it
    exchange: Literal["sum", "gather", "broadcast"]
    root: int
    arrays: tuple[tuple[str, Type], ...]  # each one's place in the tree, and its type before any widening


def description(request: Request) -> list[str]:
    return [
        request.call,
        *(f"x{place} as {type} on {type.device.partition(':')[0]}" for place, type in request.arrays),
    ]


@functools.lru_cache(maxsize=256)
def digest(request: Request) -> int:
    return int.from_bytes(hashlib.blake2b(repr(description(request)).encode(), digest_size=7).digest())


def disagreement(call: str, descriptions: Sequence[list[str]]) -> ValueError:
    """`descriptions` are by rank, and not all equal."""
    rank = next(rank for rank, other in enumerate(descriptions) if other != descriptions[0])
    pairs = zip_longest(descriptions[0], descriptions[rank], fillvalue="no more arrays")
    first, other = next(pair for pair in pairs if pair[0] != pair[1])
    return ValueError(
        f"{call}: every rank must make the same call, but rank 0 has {first} where rank {rank} has {other}"
    )
