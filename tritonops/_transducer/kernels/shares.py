"""From both lattices to the share of all paths that takes each move."""

import triton
import triton.language as tl

from tritonops._transducer.kernels.lattice import block_of_cells, moved, planes, sections, skewed
from tritonops.runtime.device_functions import read_length
from tritonops.runtime.logarithms import NEVER


@triton.jit
def _share(log_share, scores, exists):
    """The share of paths that take a move. `log_share` has all terms but the move's own score."""
    score = tl.load(scores, mask=exists, other=0)
    return tl.where(exists, tl.exp2((log_share + score.to(tl.float64)).to(score.dtype)), 0.0)


@triton.jit(
    do_not_specialize=[
        "logit_lengths", "target_lengths", "T", "W", "logit_length_stride", "target_length_stride",
        "most_labels", "N", "divisor",
    ]
)  # fmt: skip
def shares_kernel(
    logit_lengths, target_lengths, workspace, kept, losses, total, T: tl.int32, W: tl.int32,
    logit_length_stride: tl.int64, target_length_stride: tl.int64, most_labels: tl.int32, N: tl.int32,
    divisor: tl.int32, BLOCK: tl.constexpr,
):  # fmt: skip
    """Unless `divisor` is 0, program 0 also reduces the losses to `total`, which saves a launch."""
    if (tl.program_id(0) == 0) & (divisor != 0):
        sums = tl.zeros([BLOCK], tl.float64)
        for start in range(0, N, BLOCK):
            sequences = start + tl.arange(0, BLOCK)
            sums += tl.load(losses + sequences, mask=sequences < N, other=0).to(tl.float64)
        tl.store(total, (tl.sum(sums) / tl.cast(divisor, tl.float64)).to(total.dtype.element_ty))
    cells = T * W
    sequence, cell = block_of_cells(cells, BLOCK)
    frames, bad_frames, _ = read_length(logit_lengths, logit_length_stride, sequence, T)
    count, bad_count, _ = read_length(target_lengths, target_length_stride, sequence, most_labels)
    betas, scores, alphas = sections(workspace, sequence, cells, 1, kept.dtype.element_ty)
    log_total = tl.load(betas, mask=frames > 0, other=NEVER)

    frame, column = cell // W, cell % W
    live = (frame < frames) & (column <= count) & (log_total != NEVER)
    has_label = live & (column < count)
    slot = skewed(frame, column, T, W)
    reached = tl.load(alphas + slot, mask=live, other=0) - log_total
    after = betas + moved(slot, W, cells)
    after_blank = tl.load(after, mask=live & (frame < frames - 1), other=0)
    after_label = tl.load(after + 1, mask=has_label, other=0)
    blank_share = _share(reached + after_blank, scores + 2 * slot, live)
    label_share = _share(reached + after_label, scores + 2 * slot + 1, has_label)

    _, _, blank_shares, label_shares = planes(kept, sequence, cells)
    blank_share = tl.where(bad_frames | bad_count, float("nan"), blank_share)
    tl.store(blank_shares + cell, blank_share, mask=cell < cells)
    tl.store(label_shares + cell, label_share, mask=cell < cells)
