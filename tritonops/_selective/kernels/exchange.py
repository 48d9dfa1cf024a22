"""How values pass between a program's threads: from chunks to state tiles, and back by sums.

A thread has all of a tile's leading axes, so what only rearranges those compiles to nothing.
"""

import triton
import triton.language as tl

from tritonops.runtime.device_functions import as_bits


@triton.jit
def _rows(tile, COUNT: tl.constexpr):
    """COUNT slices along the first of four axes."""
    bits, index, rows = as_bits(tile), tl.arange(0, tile.shape[0])[:, None, None, None], ()
    for i in tl.static_range(COUNT):
        rows = rows + (tl.sum(tl.where(index == i, bits, 0), 0).to(tile.dtype, bitcast=True),)
    return rows


@triton.jit
def _stacked(parts):
    """Tiles of one size, end to end in a flat one. Copies of the first fill it up to a power of two."""
    COUNT: tl.constexpr = triton.next_power_of_2(len(parts))
    SIZE: tl.constexpr = parts[0].numel
    index, tile = tl.arange(0, COUNT)[:, None], parts[0].reshape(1, SIZE).broadcast_to(COUNT, SIZE)
    for i in tl.static_range(1, len(parts)):
        tile = tl.where(index == i, parts[i].reshape(1, SIZE), tile)
    return tile.reshape(COUNT * SIZE)


@triton.jit
def _state_tiles(tile, CHUNKS: tl.constexpr, STEPS: tl.constexpr, THREADS: tl.constexpr):
    """One for each chunk and step, from stacked chunks with the axes (rows, WIDTH, DEPTH, -1, 4, 2).

    The last three are the threads. Where WIDTH or DEPTH is 1, the tiles are left to broadcast.
    """
    SLOTS: tl.constexpr = triton.next_power_of_2(CHUNKS)
    ROWS: tl.constexpr = tile.shape[0] // SLOTS
    WIDTH: tl.constexpr = tile.shape[1]
    DEPTH: tl.constexpr = tile.shape[2]
    tile = tile.broadcast_to(SLOTS * ROWS, WIDTH, DEPTH, THREADS // 8, 4, 2)
    chunks, made = _rows(tile.reshape(SLOTS, ROWS * WIDTH, DEPTH, THREADS), CHUNKS), ()
    for i in tl.static_range(CHUNKS):
        made = made + (_rows(chunks[i].reshape(ROWS, WIDTH, DEPTH, THREADS), STEPS),)
    return made


@triton.jit
def spread_channels(chunks, STEPS: tl.constexpr, TILE: tl.constexpr):
    """For chunks like u's, a state tile for each step. All pass through shared memory at once."""
    flat = _stacked(chunks)
    ROWS: tl.constexpr = flat.numel * 4 // (TILE[0] * TILE[2])
    tile = flat.reshape(ROWS // 4, TILE[0], TILE[2] // 8, 4, 2).permute(0, 3, 1, 2, 4)
    tile = tile.reshape(ROWS, TILE[0], TILE[2] // 8, 2)
    return _state_tiles(tile[:, :, None, :, None, :], len(chunks), STEPS, TILE[2])


@triton.jit
def spread_shared(chunks, STEPS: tl.constexpr, TILE: tl.constexpr):
    """As `spread_channels`, for chunks like B's."""
    flat = _stacked(chunks)
    tile = flat.reshape(flat.numel // (4 * TILE[1]), TILE[1], 4)
    return _state_tiles(tile[:, None, :, None, :, None], len(chunks), STEPS, TILE[2])


@triton.jit
def _swapped(values, BIT: tl.constexpr):
    """The values of the thread whose index differs in BIT. It compiles to one shuffle."""
    pairs = as_bits(values).reshape(values.numel // (2 * BIT), 2, BIT)
    return (pairs ^ tl.xor_sum(pairs, 1)[:, None, :]).reshape(values.shape).to(values.dtype, bitcast=True)


@triton.jit
def _scatter_sums(terms, BIT: tl.constexpr):
    """Sum over pairs of threads. Of two adjacent terms, the thread with BIT set is left with the second.

    So a sum over 2**k threads costs under one shuffle for each term, where `tl.sum` takes k.
    """
    upper, sums = (tl.arange(0, terms[0].shape[1]) & BIT != 0)[None, :], ()
    for i in tl.static_range(0, len(terms), 2):
        kept, given = tl.where(upper, terms[i + 1], terms[i]), tl.where(upper, terms[i], terms[i + 1])
        sums = sums + (kept + _swapped(given, BIT),)
    return sums


@triton.jit
def sum_over_states(terms):
    """From each thread's own sums (WIDTH, THREADS) for each step, to a chunk like u's."""
    return _stacked(_scatter_sums(_scatter_sums(terms, 2), 4))


@triton.jit
def sum_over_channels(for_B, for_C):
    """From each thread's own sums (DEPTH, THREADS) for each step, to a tile for `sum_places`."""
    WARPS: tl.constexpr = for_B[0].shape[1] // 32
    for_B, for_C = _scatter_sums(_scatter_sums(for_B, 1), 8), _scatter_sums(_scatter_sums(for_C, 1), 8)
    pairs = ()
    for i in tl.static_range(len(for_B)):
        pairs = pairs + (for_B[i], for_C[i])
    by_warp = _stacked(_scatter_sums(pairs, 16))
    SIZE: tl.constexpr = by_warp.numel // WARPS
    # The new axis frees the layout, so that one exchange brings each thread the terms of its sum.
    by_warp = by_warp.reshape(SIZE // 32, WARPS, 32).permute(1, 0, 2).reshape(WARPS, SIZE)[None]
    return tl.sum(by_warp, 1).reshape(SIZE)


@triton.jit
def sum_places(STEPS: tl.constexpr, TILE: tl.constexpr):
    """The step and the state of each sum over channels; and 0 if it is for B, or 1 for C."""
    i = tl.arange(0, STEPS // 4 * TILE[1] * 32)
    step = i // (TILE[1] * 32) * 4 + i // 8 % 2 * 2 + i % 2
    return (step, i // 32 % TILE[1] * 4 + i // 2 % 4), i // 16 % 2


@triton.jit
def sum_over_steps(chunk, TILE: tl.constexpr):
    """From a chunk like u's to a sum for each channel."""
    BLOCK: tl.constexpr = TILE[0] * TILE[2] // 4
    return tl.sum(tl.sum(chunk.reshape(chunk.numel // (4 * BLOCK), BLOCK // 2, 4, 2), 0), 1).reshape(BLOCK)
