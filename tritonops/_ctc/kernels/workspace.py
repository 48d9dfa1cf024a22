"""The one scratch buffer that the CTC kernels share.

A column is a label together with the blank before it; a sequence of L labels has L + 1 columns,
and room for one more, as they are stored in pairs.
In order, counted in elements of the buffer:

    peaks, log_sums   (N, T) each   a frame's largest logit, and log2 of its sum of exp(logit - peak)
    headers           (N, 4)        integers: frames, labels, first column, status
    symbols           (columns,)    integers: each sequence's labels, then the blank
    rings             (columns, 8)  two frames of each direction, for sequences too long for registers
    lattices          (columns, 4T) for each sequence (direction, frame, column, blank or label), aligned

A large alphabet, of which paths use few symbols, adds:

    shares            (columns, T)  for each sequence (frame, column): the share of paths that emit its symbol
    places            (N, A)        integers, 16-byte aligned: a column that has each symbol, or -1
"""

import triton
import triton.language as tl

ALIGNED = tl.constexpr(0)
NO_ALIGNMENT = tl.constexpr(1)
UNDEFINED = tl.constexpr(2)  # bad input, or a NaN


@triton.jit
def frame_statistics(workspace, T, N, sequence):
    """Pointers to the sequence's peaks and log-sums."""
    peaks = workspace + sequence * T
    return peaks, peaks + tl.cast(N, tl.int64) * T


@triton.jit
def row_pitch(count):
    """From one frame of a lattice to the next."""
    return (count // 2 + 1) * 4


@triton.jit
def _lattices_start(T, N, columns):
    return (
        (tl.cast(N, tl.int64) * (2 * tl.cast(T, tl.int64) + 4) + 9 * tl.cast(columns, tl.int64) + 3) // 4 * 4
    )


@triton.jit
def sections(workspace, T, N, columns):
    """Pointers to the headers, symbols, rings and lattices."""
    headers = workspace + tl.cast(N, tl.int64) * T * 2
    symbols = headers + tl.cast(N, tl.int64) * 4
    rings, lattices = symbols + columns, workspace + _lattices_start(T, N, columns)
    return headers.to(tl.pointer_type(tl.int32)), symbols.to(tl.pointer_type(tl.int32)), rings, lattices


@triton.jit
def share_sections(workspace, T, N, columns):
    """Pointers to the shares and places."""
    T, N, columns = tl.cast(T, tl.int64), tl.cast(N, tl.int64), tl.cast(columns, tl.int64)
    start = _lattices_start(T, N, columns) + 4 * T * columns
    places = workspace + (start + T * columns + 3) // 4 * 4
    return workspace + start, places.to(tl.pointer_type(tl.int32))
