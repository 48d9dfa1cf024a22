"""Probabilistic max pooling. `rng` is from `default_rng`, ours or NumPy's, or from `device_rng`."""

from typing import Any

from frontend._array.atomic import atomic
from frontend._array.conversion import convert, convert_all, moved
from frontend._core import staging
from frontend._core.array import Array
from frontend._core.dtypes import working_dtype
from frontend._families.probpool import probabilities
from frontend.nn._operands import float_dtype


@atomic
def prob_max_pool(z: Any, pool_shape: Any, top_down: Any = None, *, rng: Any = None) -> tuple[Array, ...]:
    """(p, h) for logits (N, C, H, W), and with `rng` their samples too. See `tritonops.prob_max_pool`."""
    return _pooled("prob_max_pool", z, pool_shape, top_down, rng)


@atomic
def prob_max_pool_c01b(
    z: Any, pool_shape: Any, top_down: Any = None, *, rng: Any = None
) -> tuple[Array, ...]:
    """`prob_max_pool` for z (C, H, W, B), with the batch last."""
    return _pooled("prob_max_pool_c01b", z, pool_shape, top_down, rng)


def _pooled(op: str, z: Any, pool_shape: Any, top_down: Any, rng: Any) -> tuple[Array, ...]:
    from tritonops._probpool.arguments import describe

    z, *above = convert_all(z) if top_down is None else convert_all(z, top_down)
    problem = describe(op, z.shape, z.strides, pool_shape, above[0].shape if above else None)
    dtype, uniform = float_dtype([z, *above]), None
    if rng is not None:
        if hasattr(rng, "bit_generator"):
            staging.host_draw()
        elif not hasattr(rng, "position"):
            raise TypeError(
                f"{op}: rng must be a Generator from default_rng or device_rng, not {type(rng).__name__}"
            )
        uniform = moved(convert(rng.random(problem.pooled, working_dtype(dtype)), None, z.device), z.device)
    return probabilities(convert(z, dtype), convert(above[0], dtype) if above else None, uniform, problem)
