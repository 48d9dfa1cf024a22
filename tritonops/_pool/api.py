"""The public pooling functions."""

from tritonops._pool import reference
from tritonops._pool.functions import pooling_functions
from tritonops.runtime.families import engine_chooser

max_pool1d, max_pool2d, max_pool3d, avg_pool1d, avg_pool2d, avg_pool3d = pooling_functions(
    "tritonops", engine_chooser("_pool", reference)
)
