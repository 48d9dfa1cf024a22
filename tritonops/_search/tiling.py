"""Block shapes for the beam search. Beams share a kernel up to each power of two."""

from typing import NamedTuple

from tritonops.runtime.devices import ceil_pow2

# The tokens of a frame that are tried at once. Later chunks are skipped once none can enter the beam.
CHUNK, CHUNK_WITH_MODEL = 4, 8
# The search waits on its own reductions, which need no barrier within one warp.
WARPS = {16: 1, 32: 1, 64: 2, 128: 4, 256: 8}


class ShortlistTiling(NamedTuple):
    frames: int
    symbols: int
    warps: int


class SearchTiling(NamedTuple):
    slots: int
    chunk: int
    warps: int


def shortlist_tiling(alphabet: int) -> ShortlistTiling:
    if alphabet <= 32:
        return ShortlistTiling(8, 32, 1)
    symbols = next((size for size in (256, 1024, 2048) if alphabet <= size), 8192)
    return ShortlistTiling(1, symbols, max(symbols // 1024, 1))


def search_tiling(beam: int, has_model: bool) -> SearchTiling:
    slots = max(ceil_pow2(beam), 16)
    return SearchTiling(slots, CHUNK_WITH_MODEL if has_model else CHUNK, WARPS[slots])
