"""The public probabilistic pooling functions."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from tritonops._library import autocast, public
from tritonops._probpool.arguments import describe
from tritonops._probpool.operations import forward
from tritonops.runtime.declaring import Library
from tritonops.runtime.shapes import PerAxis

Generator = torch.Generator | np.random.Generator


@public(autocast.float32, opaque=("rng",))
def prob_max_pool(
    lib: Library,
    z: Tensor,
    pool_shape: PerAxis,
    top_down: Tensor | None = None,
    *,
    rng: Generator | None = None,
) -> tuple[Tensor, ...]:
    """(p, h) for logits z (N, C, H, W): the probability that each pool is on, and each unit.

    At most one unit of a pool is on, and "off" has the logit `-top_down`. With `rng`, one outcome is
    drawn for each pool, and the result is (p, h, p_sample, h_sample).
    """
    return _pooled(lib, "prob_max_pool", z, pool_shape, top_down, rng)


@public(autocast.float32, opaque=("rng",))
def prob_max_pool_c01b(
    lib: Library,
    z: Tensor,
    pool_shape: PerAxis,
    top_down: Tensor | None = None,
    *,
    rng: Generator | None = None,
) -> tuple[Tensor, ...]:
    """`prob_max_pool` for z (C, H, W, B), with the batch last."""
    return _pooled(lib, "prob_max_pool_c01b", z, pool_shape, top_down, rng)


def _pooled(lib: Library, op: str, z: Tensor, pool_shape: Any, top_down: Any, rng: Any) -> tuple[Tensor, ...]:
    if top_down is None:
        (z,) = lib.alike(op, {"z": z})
    else:
        z, top_down = lib.alike(op, {"z": z, "top_down": top_down})
    problem = describe(op, z.shape, lib.strides(z), pool_shape, None if top_down is None else top_down.shape)
    uniform = None if rng is None else lib.uniform(op, rng, problem.pooled, z)
    return lib[forward](z, top_down, uniform, problem)
