"""Follow the best moves back from the last frame. State 2c is column c's blank, 2c + 1 its label."""

import triton
import triton.language as tl

from tritonops._ctc.kernels.workspace import (
    ALIGNED,
    LN_2,
    NEVER,
    UNDEFINED,
    frame_statistics,
    moves_of,
    sections,
)
from tritonops.runtime.device_functions import for_any_size, widen

# A path falls at most two states a frame, so a warp can load all that it may need for this many at once.
_FRAMES = tl.constexpr(16)
_LANES = tl.constexpr(32)


@triton.jit
def _walk_back(moves, count, frames, path):
    """Write each frame's state to `path`. The frame past the end is in the last blank."""
    lanes = tl.arange(0, _LANES)
    state = 2 * count + lanes * 0
    pitch = 2 * (count + 1).to(tl.int64)
    for top in range(frames, 0, -_FRAMES):
        candidates = state - lanes
        pointers = moves + top * pitch + (candidates & 1) * (count + 1) + (candidates >> 1)
        loaded = ()
        for i in tl.static_range(_FRAMES):
            loaded = loaded + (tl.load(pointers - i * pitch, mask=(candidates >= 0) & (i < top), other=0),)
        fallen, states = lanes * 0, state
        for i in tl.static_range(_FRAMES):
            fallen += tl.gather(loaded[i].to(tl.int32), fallen, 0)
            states = tl.where(lanes == i, state - fallen, states)
        tl.store(path + (top - 1 - lanes), states.to(tl.int64), mask=(lanes < _FRAMES) & (lanes < top))
        state -= fallen


@for_any_size
def backtrack_kernel(
    scores, workspace, path, log_probs, T: tl.int64, N: tl.int64,
    frame_stride: tl.int64, batch_stride: tl.int64, symbol_stride: tl.int64,
    columns: tl.int64, blank: tl.int64, BLOCK: tl.constexpr,
):  # fmt: skip
    """One warp for each sequence."""
    sequence = tl.program_id(0).to(tl.int64)
    headers, symbols, _, lattices = sections(workspace, T, N, columns)
    peaks, log_sums = frame_statistics(workspace, T, N, sequence)
    header = headers + sequence * 4
    frames, count, status = tl.load(header), tl.load(header + 1), tl.load(header + 3)
    first_column = tl.load(header + 2).to(tl.int64)
    path += sequence * T
    if status == ALIGNED:
        _walk_back(moves_of(lattices, first_column, T), count, frames, path)
    tl.debug_barrier()

    for start in range(0, T, BLOCK):
        frame = start + tl.arange(0, BLOCK).to(tl.int64)
        on_path = (frame < frames) & (status == ALIGNED)
        state = tl.load(path + frame, mask=on_path, other=0)
        is_label = (state & 1) != 0
        symbol = tl.where(is_label, tl.load(symbols + first_column + (state >> 1), mask=is_label), blank)
        row = scores + sequence * batch_stride + frame * frame_stride
        logit = widen(tl.load(row + symbol * symbol_stride, mask=on_path, other=0))
        log_prob = logit - tl.load(peaks + frame, mask=on_path, other=0)
        log_prob -= tl.load(log_sums + frame, mask=on_path, other=0) * tl.full([], LN_2, logit.dtype)
        missing = tl.where((status == UNDEFINED) & (frame < frames), float("nan"), NEVER)
        tl.store(path + frame, tl.where(on_path, symbol, -1), mask=frame < T)
        tl.store(log_probs + sequence * T + frame, tl.where(on_path, log_prob, missing), mask=frame < T)
