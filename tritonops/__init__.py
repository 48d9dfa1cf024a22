"""Hand-written Triton kernels on torch tensors, with autograd.

CUDA tensors run the kernels. CPU tensors run the plain-torch forms in `tritonops.reference`,
or the kernels under Triton's interpreter when `TRITON_INTERPRET=1`.
"""

from tritonops._align.api import ctc_align, ctc_spans
from tritonops._blocksparse.api import (
    sparse_block_dot,
    sparse_block_gemv,
    sparse_block_gemv_,
    sparse_block_outer,
    sparse_block_outer_,
)
from tritonops._crop.api import crop
from tritonops._ctc.api import ctc, ctc_greedy_decode, ctc_loss
from tritonops._dense.api import gemv, ger_, outer
from tritonops._factored.api import FactoredLayer
from tritonops._gru.api import gru
from tritonops._hsoftmax.api import h_softmax, h_softmax_step_
from tritonops._ngram.model import NGramModel
from tritonops._pool.api import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    adaptive_max_pool3d,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    max_pool1d,
    max_pool2d,
    max_pool3d,
)
from tritonops._probpool.api import prob_max_pool, prob_max_pool_c01b
from tritonops._rnn.api import gru_layers, lstm_layers
from tritonops._rows.api import masked_careduce, row_switch
from tritonops._scan.api import cummax, cummin, cumprod, cumsum, linear_recurrence, logcumsumexp
from tritonops._search.api import ctc_beam_search
from tritonops._search.phrases import BoostedPhrases
from tritonops._selective.api import selective_scan
from tritonops._stdp.api import stdp
from tritonops._transducer.api import rnnt_loss
from tritonops.runtime.faults import check_errors
from tritonops.runtime.launcher import launch

# isort: split
from tritonops import nn, reference  # last, as they are built on the functions above

__all__ = [
    "BoostedPhrases",
    "FactoredLayer",
    "NGramModel",
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "check_errors",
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
    "gemv",
    "ger_",
    "gru",
    "gru_layers",
    "h_softmax",
    "h_softmax_step_",
    "launch",
    "linear_recurrence",
    "logcumsumexp",
    "lstm_layers",
    "masked_careduce",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "nn",
    "outer",
    "prob_max_pool",
    "prob_max_pool_c01b",
    "reference",
    "rnnt_loss",
    "row_switch",
    "selective_scan",
    "sparse_block_dot",
    "sparse_block_gemv",
    "sparse_block_gemv_",
    "sparse_block_outer",
    "sparse_block_outer_",
    "stdp",
]
