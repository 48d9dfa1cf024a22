"""Hand-written Triton kernels on torch tensors, with autograd.

CUDA tensors run the kernels. CPU tensors run the plain-torch forms in `tritonops.reference`,
or the kernels under Triton's interpreter when `TRITON_INTERPRET=1`.
"""

from tritonops import reference
from tritonops._blocksparse.api import (
    sparse_block_dot,
    sparse_block_gemv,
    sparse_block_gemv_,
    sparse_block_outer,
    sparse_block_outer_,
)
from tritonops._ctc.api import ctc, ctc_greedy_decode, ctc_loss
from tritonops._dense.api import gemv, ger_, outer
from tritonops._factored.api import FactoredLayer
from tritonops._gru.api import gru
from tritonops._hsoftmax.api import h_softmax, h_softmax_step_
from tritonops._scan.api import cummax, cummin, cumprod, cumsum, linear_recurrence, logcumsumexp
from tritonops.runtime.faults import check_errors
from tritonops.runtime.launcher import launch

__all__ = [
    "FactoredLayer",
    "check_errors",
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
    "launch",
    "linear_recurrence",
    "logcumsumexp",
    "outer",
    "reference",
    "sparse_block_dot",
    "sparse_block_gemv",
    "sparse_block_gemv_",
    "sparse_block_outer",
    "sparse_block_outer_",
]
