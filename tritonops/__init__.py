"""Hand-written Triton kernels on torch tensors, with autograd.

CUDA tensors run the kernels. CPU tensors run the plain-torch forms in `tritonops.reference`,
or the kernels under Triton's interpreter when `TRITON_INTERPRET=1`.
"""

from tritonops import reference
from tritonops._ctc.api import ctc, ctc_greedy_decode, ctc_loss
from tritonops._dense.api import gemv, ger_, outer
from tritonops._gru.api import gru
from tritonops._scan.api import cummax, cummin, cumprod, cumsum, linear_recurrence, logcumsumexp
from tritonops.runtime.faults import check_errors
from tritonops.runtime.launcher import launch

__all__ = [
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
    "launch",
    "linear_recurrence",
    "logcumsumexp",
    "outer",
    "reference",
]
