"""Every public function, with its rule under autocast and the operands that it overwrites.

Those with no rule keep their input's dtype, or compute in float32 whatever it is.
"""

from tritonops._blocksparse import api as blocksparse
from tritonops._crop import api as cropping
from tritonops._ctc import api as sequences
from tritonops._dense import api as dense
from tritonops._gru import api as recurrent
from tritonops._hsoftmax import api as hsoftmax
from tritonops._library import engines  # noqa: F401  (it registers the ops that these are traced into)
from tritonops._library.autocast import float32, like, lowered, widest
from tritonops._library.operators import public
from tritonops._pool import api as pool
from tritonops._probpool import api as probpool
from tritonops._rows import api as rows
from tritonops._scan import api as scan
from tritonops._stdp import api as spiking

gemv = public(dense.gemv, lowered)
outer = public(dense.outer, widest)
ger_ = public(dense.ger_, like("A"), mutates=("A",))

sparse_block_dot = public(blocksparse.sparse_block_dot, like("W"))
sparse_block_gemv = public(blocksparse.sparse_block_gemv, like("W"))
sparse_block_gemv_ = public(blocksparse.sparse_block_gemv_, like("o"), mutates=("o",))
sparse_block_outer = public(blocksparse.sparse_block_outer, like("o"))
sparse_block_outer_ = public(blocksparse.sparse_block_outer_, like("o"), mutates=("o",))
h_softmax = public(hsoftmax.h_softmax, like("W2"))
h_softmax_step_ = public(hsoftmax.h_softmax_step_, like("W2"), mutates=("W1", "b1", "W2", "b2"))

max_pool1d = public(pool.max_pool1d)
max_pool2d = public(pool.max_pool2d)
max_pool3d = public(pool.max_pool3d)
avg_pool1d = public(pool.avg_pool1d)
avg_pool2d = public(pool.avg_pool2d)
avg_pool3d = public(pool.avg_pool3d)
prob_max_pool = public(probpool.prob_max_pool, float32)
prob_max_pool_c01b = public(probpool.prob_max_pool_c01b, float32)

cumsum = public(scan.cumsum, float32)
cumprod = public(scan.cumprod, float32)
cummax = public(scan.cummax)
cummin = public(scan.cummin)
logcumsumexp = public(scan.logcumsumexp, float32)
linear_recurrence = public(scan.linear_recurrence, float32)
gru = public(recurrent.gru, widest)

ctc = public(sequences.ctc)
ctc_loss = public(sequences.ctc_loss)
ctc_align = public(sequences.ctc_align, reverses=True)
ctc_greedy_decode = public(sequences.ctc_greedy_decode)

row_switch = public(rows.row_switch, widest)
masked_careduce = public(rows.masked_careduce, float32)
crop = public(cropping.crop)
stdp = public(spiking.stdp)
