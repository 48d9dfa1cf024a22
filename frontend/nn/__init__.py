"""Layers, pooling, losses, scans and optimisers."""

from typing import Any as _Any

from frontend.nn._convolution import conv2d, conv2d_grad_input, conv2d_grad_weight
from frontend.nn._factored import FactoredLayer
from frontend.nn._scans import cummax, cummin, cumprod, cumsum, linear_recurrence, logcumsumexp
from frontend.nn._softmax import log_softmax, logsumexp, softmax
from frontend.nn._training import adam_state, adam_step, mse, sgd_state, sgd_step

__all__ = [
    "BoostedPhrases",
    "FactoredLayer",
    "NGramModel",
    "adam_state",
    "adam_step",
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "conv2d",
    "conv2d_grad_input",
    "conv2d_grad_weight",
    "crop",
    "ctc",
    "ctc_align",
    "ctc_beam_search",
    "ctc_greedy_decode",
    "ctc_loss",
    "ctc_spans",
    "cummax",
    "cummin",
    "cumprod",
    "cumsum",
    "gru",
    "gru_layers",
    "h_softmax",
    "linear_recurrence",
    "log_softmax",
    "logcumsumexp",
    "logsumexp",
    "lstm_layers",
    "masked_careduce",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "mse",
    "prob_max_pool",
    "prob_max_pool_c01b",
    "rnnt_loss",
    "row_switch",
    "selective_scan",
    "sgd_state",
    "sgd_step",
    "softmax",
    "sparse_block_dot",
    "sparse_block_gemv",
    "sparse_block_outer",
    "stdp",
]


def __getattr__(name: str) -> _Any:
    """Derive a kernel family's function from its tritonops declaration. It is lazy, as that imports torch."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from frontend.nn._library import derived

    return globals().setdefault(name, derived(name))


def __dir__() -> list[str]:
    return __all__
