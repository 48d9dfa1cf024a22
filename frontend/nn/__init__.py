"""Layers, losses and scans."""

from frontend.nn._blocksparse import sparse_block_dot, sparse_block_gemv, sparse_block_outer
from frontend.nn._ctc import ctc, ctc_greedy_decode, ctc_loss
from frontend.nn._factored import FactoredLayer
from frontend.nn._gru import gru
from frontend.nn._hsoftmax import h_softmax
from frontend.nn._scans import cummax, cummin, cumprod, cumsum, linear_recurrence, logcumsumexp
from frontend.nn._softmax import log_softmax, logsumexp, softmax

__all__ = [
    "FactoredLayer",
    "ctc",
    "ctc_greedy_decode",
    "ctc_loss",
    "cummax",
    "cummin",
    "cumprod",
    "cumsum",
    "gru",
    "h_softmax",
    "linear_recurrence",
    "log_softmax",
    "logcumsumexp",
    "logsumexp",
    "softmax",
    "sparse_block_dot",
    "sparse_block_gemv",
    "sparse_block_outer",
]
