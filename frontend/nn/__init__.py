"""Layers, losses and scans."""

from frontend.nn._ctc import ctc, ctc_greedy_decode, ctc_loss
from frontend.nn._gru import gru
from frontend.nn._scans import cummax, cummin, cumprod, cumsum, linear_recurrence, logcumsumexp
from frontend.nn._softmax import log_softmax, logsumexp, softmax

__all__ = [
    "ctc",
    "ctc_greedy_decode",
    "ctc_loss",
    "cummax",
    "cummin",
    "cumprod",
    "cumsum",
    "gru",
    "linear_recurrence",
    "log_softmax",
    "logcumsumexp",
    "logsumexp",
    "softmax",
]
