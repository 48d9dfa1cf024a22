"""The public probabilistic pooling functions."""

from tritonops._probpool import reference
from tritonops._probpool.functions import probabilistic_functions
from tritonops.runtime.families import engine_chooser

prob_max_pool, prob_max_pool_c01b = probabilistic_functions(
    "tritonops", engine_chooser("_probpool", reference)
)
