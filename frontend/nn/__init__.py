"""Layers and losses."""

from frontend.nn._ctc import ctc, ctc_greedy_decode, ctc_loss
from frontend.nn._softmax import log_softmax, logsumexp, softmax

__all__ = ["ctc", "ctc_greedy_decode", "ctc_loss", "log_softmax", "logsumexp", "softmax"]
