"""Each op in plain torch, with the same arguments as its kernel. They run on any device."""

from tritonops._ctc.reference import ctc, ctc_greedy_decode, ctc_loss
from tritonops._dense.reference import gemv, ger_, outer
from tritonops._gru.reference import gru
from tritonops._scan.reference import cummax, cummin, cumprod, cumsum, linear_recurrence, logcumsumexp

__all__ = [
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
    "linear_recurrence",
    "logcumsumexp",
    "outer",
]
