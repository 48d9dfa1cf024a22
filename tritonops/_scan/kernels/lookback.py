"""How the tiles of one long scan learn what came before them, within one launch.

Tiles are the leaves of a tree with WINDOW children to a node. Each posts its total on a board, and the
last child of a node posts the node's. What precedes a tile is then the earlier siblings of each of its
ancestors. No tile waits on a chain of others, and the order of combining is fixed, so results repeat
bit for bit and rounding grows with the depth of the tree alone.

A word of the zeroed board holds 32 bits of a value and a mark, so it needs no fence.
"""

import triton
import triton.language as tl

from tritonops._scan.kernels.states import after, pick, running
from tritonops.runtime.device_functions import as_bits, select

POSTED = tl.constexpr(1 << 32)


@triton.jit
def _as_words(state):
    words = ()
    for i in tl.static_range(len(state)):
        bits = as_bits(state[i]).to(tl.int64)
        words = words + ((bits & (POSTED - 1)) | POSTED,)
        if state[i].dtype.primitive_bitwidth == 64:
            words = words + (((bits >> 32) & (POSTED - 1)) | POSTED,)
    return words


@triton.jit
def _from_words(words, like):
    state, used = (), ()
    for i in tl.static_range(len(like)):
        if like[i].dtype.primitive_bitwidth == 64:
            bits = (words[len(used)] & (POSTED - 1)) | (words[len(used) + 1] << 32)
            used = used + (bits, bits)
        else:
            bits = words[len(used)].to(tl.int32)
            used = used + (bits,)
        state = state + (bits.to(like[i].dtype, bitcast=True),)
    return state


@triton.jit
def _read(places, wanted, like, plane):
    words, marks = (), POSTED
    for i in tl.static_range(len(like)):
        words = words + (tl.load(places + i * plane, mask=wanted, other=POSTED, volatile=True),)
        marks = marks & words[i]
    return words, tl.min((marks >> 32).to(tl.int32))


@triton.jit
def _wait_for(places, wanted, like, plane):
    # The window has a word for every thread. Two threads that shared one could see it at different times.
    words, ready = _read(places, wanted, like, plane)
    while ready == 0:
        words, ready = _read(places, wanted, like, plane)
    return words


@triton.jit
def look_back(
    board, plane, total, tile, tiles, combine: tl.constexpr, LANES: tl.constexpr, WINDOW: tl.constexpr
):
    """Post this tile's `total`, and return that of all earlier tiles, if there are any.

    `board` is the part for these lanes. A state's words lie `plane` apart.
    """
    lane, sibling = tl.arange(0, LANES), tl.arange(0, WINDOW)[:, None]
    before, found, is_last = total, False, True
    while tiles > 1:
        words = _as_words(total)
        if is_last:
            for i in tl.static_range(len(words)):
                tl.atomic_xchg(board + tile * LANES + i * plane + lane, words[i], sem="relaxed")
        rank = tile % WINDOW
        is_last = is_last & (rank == WINDOW - 1)
        if rank > 0:
            posted = _wait_for(board + (tile - rank + sibling) * LANES + lane, sibling < rank, words, plane)
            # Triton's reductions swap their operands, and its scans do not.
            earlier = pick(running(_from_words(posted, total), 0, combine), sibling == rank - 1, 0)
            before = select(found, combine(*(earlier + before)), earlier)
            total = after(earlier, True, total, combine)
            found = True
        board += tiles * LANES
        tile, tiles = tile // WINDOW, tl.cdiv(tiles, WINDOW)
    return before
