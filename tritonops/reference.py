"""Each op in plain torch, with the same arguments as its kernel. They run on any device."""

from tritonops._ctc.reference import ctc, ctc_greedy_decode, ctc_loss
from tritonops._dense.reference import gemv, ger_, outer

__all__ = ["ctc", "ctc_greedy_decode", "ctc_loss", "gemv", "ger_", "outer"]
