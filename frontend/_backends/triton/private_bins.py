"""A scatter that adds many terms to few places. Each program sums its own in shared memory first."""

import math

from frontend._backends.triton import tiling as tilings
from frontend._backends.triton.tiling import Tiling
from frontend._compiler.plan import Nest
from frontend._compiler.sizes import hint, is_symbolic

BYTES = 2**15
_MOST_COPIES = 32  # one for each lane of a warp
_WARPS, _PROGRAMS_A_PROCESSOR, _FEWEST_TERMS_A_BIN = 8, 6, 4
HEADER = "from frontend._backends.triton.kernels import bins as bx\n"


def with_bins(loop: Nest, tiling: Tiling, target: int) -> Tiling | None:
    """Only for a flat tile: Triton may give several threads one element of another, and each would add it."""
    (store, *others), terms = loop.stores, hint(math.prod(loop.shape))
    if others or store.mode != "atomic_add" or tiling.y or terms <= tilings.SMALL_LOOP or is_symbolic(target):
        return None
    dtype = loop.body[store.value].dtype
    if dtype.kind not in "fi" or dtype.itemsize < 4 or target * dtype.itemsize > BYTES:
        return None
    most = min(BYTES // (target * dtype.itemsize), _MOST_COPIES)
    return tiling._replace(
        columns=2 * tiling.columns, warps=_WARPS, copies=1 << most.bit_length() - 1, has_bins=True
    )


def programs_for(loop: Nest, target: int, processors: int) -> int:
    """Each ends with an atomic for each place, so it must have more terms than that."""
    worthwhile = hint(math.prod(loop.shape)) // (_FEWEST_TERMS_A_BIN * target)
    return max(min(_PROGRAMS_A_PROCESSOR * processors, worthwhile), 1)


def around(lines: list[str], pointer: str, target: str, copies: str, tiles: str) -> list[str]:
    """`lines` do the tile `pid`, and add to `bins`."""
    threads = 32 * _WARPS
    return [
        f"copies = tl.cast({copies}, tl.int32)",
        f"bins = bx.empty({pointer}, {BYTES}, {threads})",
        f"for turn in range(tl.program_id(0), {tiles}, tl.num_programs(0)):",
        "    pid = tl.cast(turn, tl.int32)",
        *(f"    {line}" for line in lines),
        f"bx.add_to({pointer}, bins, tl.cast({target}, tl.int32), copies, {threads})",
    ]
