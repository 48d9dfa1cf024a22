"""Each op in plain torch, with the same arguments as its kernel. They run on any device."""

from tritonops._blocksparse.reference import (
    sparse_block_dot,
    sparse_block_gemv,
    sparse_block_gemv_,
    sparse_block_outer,
    sparse_block_outer_,
)
from tritonops._ctc.reference import ctc, ctc_greedy_decode, ctc_loss
from tritonops._dense.reference import gemv, ger_, outer
from tritonops._factored.api import ReferenceLayer as FactoredLayer
from tritonops._gru.reference import gru
from tritonops._hsoftmax.reference import h_softmax, h_softmax_step_
from tritonops._scan.reference import cummax, cummin, cumprod, cumsum, linear_recurrence, logcumsumexp

__all__ = [
    "FactoredLayer",
    "ctc",
    "ctc_greedy_decode",
    "ctc_loss",
    "cummax",
    "cummin",
    "cumprod",
    "cumsum",
    "gemv",
    "ger_",
    "gru",
    "h_softmax",
    "h_softmax_step_",
    "linear_recurrence",
    "logcumsumexp",
    "outer",
    "sparse_block_dot",
    "sparse_block_gemv",
    "sparse_block_gemv_",
    "sparse_block_outer",
    "sparse_block_outer_",
]
