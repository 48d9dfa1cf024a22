"""Each op in plain torch, with the same arguments as its kernel. They run on any device."""

from tritonops._blocksparse.reference import (
    sparse_block_dot,
    sparse_block_gemv,
    sparse_block_gemv_,
    sparse_block_outer,
    sparse_block_outer_,
)
from tritonops._crop import reference as _crop
from tritonops._crop.functions import crop_function
from tritonops._ctc.reference import ctc, ctc_align, ctc_greedy_decode, ctc_loss
from tritonops._dense.reference import gemv, ger_, outer
from tritonops._factored.api import ReferenceLayer as FactoredLayer
from tritonops._gru.reference import gru
from tritonops._hsoftmax.reference import h_softmax, h_softmax_step_
from tritonops._pool import reference as _pool
from tritonops._pool.functions import pooling_functions
from tritonops._probpool import reference as _probpool
from tritonops._probpool.functions import probabilistic_functions
from tritonops._rows import reference as _rows
from tritonops._rows.functions import row_functions
from tritonops._scan.reference import cummax, cummin, cumprod, cumsum, linear_recurrence, logcumsumexp
from tritonops._stdp.reference import stdp

max_pool1d, max_pool2d, max_pool3d, avg_pool1d, avg_pool2d, avg_pool3d = pooling_functions(
    __name__, lambda op, x: _pool
)
prob_max_pool, prob_max_pool_c01b = probabilistic_functions(__name__, lambda op, x: _probpool)
row_switch, masked_careduce = row_functions(__name__, lambda op, x: _rows)
crop = crop_function(__name__, lambda op, x: _crop)

__all__ = [
    "FactoredLayer",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "crop",
    "ctc",
    "ctc_align",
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
    "linear_recurrence",
    "logcumsumexp",
    "masked_careduce",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "outer",
    "prob_max_pool",
    "prob_max_pool_c01b",
    "row_switch",
    "sparse_block_dot",
    "sparse_block_gemv",
    "sparse_block_gemv_",
    "sparse_block_outer",
    "sparse_block_outer_",
    "stdp",
]


def __dir__() -> list[str]:
    return __all__
