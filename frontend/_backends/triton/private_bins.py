"""A scatter that adds many terms to few places. Each program sums its own in shared memory first."""

import math

from frontend._backends.triton.reshaping import is_large_scatter_add
from frontend._backends.triton.tiling import Tiling
from frontend._compiler.plan import Nest
from frontend._compiler.sizes import hint

BYTES = 2**15
_MOST_COPIES = 32  # one for each lane of a warp
_WARPS, _PROGRAMS_A_PROCESSOR, _FEWEST_TERMS_A_BIN = 8, 6, 4
HEADER = "from frontend._backends.triton.kernels import bins as bx\n"


def with_bins(loop: Nest, tiling: Tiling, target: int) -> Tiling | None:
    """The tiling with private bins for a target of `target` elements, or None if they do not apply.

    The tile must be flat: in a 2-D one, Triton may give an element to several threads, and each would add it.
    """
    if tiling.y or not is_large_scatter_add(loop, target):
        return None
    nbytes = target * loop.body[loop.stores[0].value].dtype.itemsize
    if nbytes > BYTES:
        return None
    most = min(BYTES // nbytes, _MOST_COPIES)
    return tiling._replace(
        columns=2 * tiling.columns, warps=_WARPS, copies=1 << most.bit_length() - 1, has_bins=True
    )


def programs_for(loop: Nest, target: int, processors: int) -> int:
    """The grid size. A program ends with an atomic for each bin, so it must have more terms than bins."""
    worthwhile = hint(math.prod(loop.shape)) // (_FEWEST_TERMS_A_BIN * target)
    return max(min(_PROGRAMS_A_PROCESSOR * processors, worthwhile), 1)


def around(lines: list[str], pointer: str, target: str, copies: str, tiles: str) -> list[str]:
    """Wrap `lines`, which add the tile `pid` to `bins`, in a loop over tiles, and flush the bins after it."""
    threads = 32 * _WARPS
    return [
        f"copies = tl.cast({copies}, tl.int32)",
        f"bins = bx.empty({pointer}, {BYTES}, {threads})",
        f"for turn in range(tl.program_id(0), {tiles}, tl.num_programs(0)):",
        "    pid = tl.cast(turn, tl.int32)",
        *(f"    {line}" for line in lines),
        f"bx.add_to({pointer}, bins, tl.cast({target}, tl.int32), copies, {threads})",
    ]
