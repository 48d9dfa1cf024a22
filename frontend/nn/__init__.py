"""Layers, pooling, losses, scans and optimisers."""

from frontend.nn._blocksparse import sparse_block_dot, sparse_block_gemv, sparse_block_outer
from frontend.nn._convolution import conv2d, conv2d_grad_input, conv2d_grad_weight
from frontend.nn._crop import crop
from frontend.nn._ctc import ctc, ctc_align, ctc_greedy_decode, ctc_loss
from frontend.nn._factored import FactoredLayer
from frontend.nn._gru import gru
from frontend.nn._hsoftmax import h_softmax
from frontend.nn._pool import avg_pool1d, avg_pool2d, avg_pool3d, max_pool1d, max_pool2d, max_pool3d
from frontend.nn._probpool import prob_max_pool, prob_max_pool_c01b
from frontend.nn._rows import masked_careduce, row_switch
from frontend.nn._scans import cummax, cummin, cumprod, cumsum, linear_recurrence, logcumsumexp
from frontend.nn._softmax import log_softmax, logsumexp, softmax
from frontend.nn._stdp import stdp
from frontend.nn._training import adam_state, adam_step, mse, sgd_state, sgd_step

__all__ = [
    "FactoredLayer",
    "adam_state",
    "adam_step",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "conv2d",
    "conv2d_grad_input",
    "conv2d_grad_weight",
    "crop",
    "ctc",
    "ctc_align",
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
    "masked_careduce",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "mse",
    "prob_max_pool",
    "prob_max_pool_c01b",
    "row_switch",
    "sgd_state",
    "sgd_step",
    "softmax",
    "sparse_block_dot",
    "sparse_block_gemv",
    "sparse_block_outer",
    "stdp",
]
