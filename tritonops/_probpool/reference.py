"""Probabilistic pooling in plain torch."""

import math

from torch import Tensor

from tritonops._probpool.arguments import Problem
from tritonops.runtime.declaring import Needed
from tritonops.runtime.dtypes import working_dtype


def forward(
    z: Tensor, top_down: Tensor | None, uniform: Tensor | None, problem: Problem
) -> tuple[Tensor, ...]:
    weights = _weights(_outcomes(z, top_down, z, problem))
    on = weights[:-1].sum(0)
    total = on + weights[-1]
    results = [_as_pools(on / total, z, problem), _as_units(weights[:-1] / total, z, problem)]
    if uniform is not None:
        running = weights.cumsum(0)
        passed = (running > uniform.permute(problem.axes) * running[-1]) & (weights > 0)
        drawn = ((passed.cumsum(0) == 1) & passed)[:-1] + 0 * total  # a pool that has a NaN has no sample
        results += _as_pools(drawn.sum(0), z, problem), _as_units(drawn, z, problem)
    return tuple(results)


def backward(
    z: Tensor, top_down: Tensor | None, gp: Tensor | None, gh: Tensor | None, problem: Problem,
    needed: Needed,
) -> tuple[Tensor | None, Tensor | None]:  # fmt: skip
    logits, slopes = _outcomes(z, top_down, z, problem), _outcomes(gh, gp, z, problem)
    weights = _weights(logits)
    shares = weights / weights.sum(0)
    # Slopes are taken relative to the likeliest outcome's, which avoids a cancellation.
    slopes = slopes - slopes.gather(0, logits.max(0, keepdim=True).indices)
    gradients = _times(shares, slopes - _times(shares, slopes).sum(0))
    return (
        _as_units(gradients[:-1], z, problem) if needed[0] else None,
        _as_pools(0 - gradients[-1], z, problem) if needed[1] else None,
    )


def _outcomes(units: Tensor | None, pools: Tensor | None, z: Tensor, problem: Problem) -> Tensor:
    """(outcome, N, C, H, W): each pool's units in row-major order, then minus its own value."""
    (rows, columns), shape = problem.pool, [problem.pooled[axis] for axis in problem.axes]
    outcomes = z.new_zeros(rows * columns + 1, *shape, dtype=working_dtype(z.dtype))
    if units is not None:
        outcomes[:-1].unflatten(0, problem.pool).copy_(_by_unit(units, problem))
    if pools is not None:
        outcomes[-1] = -pools.permute(problem.axes)
    return outcomes


def _by_unit(units: Tensor, problem: Problem) -> Tensor:
    """A view, (row in the pool, column in the pool, N, C, H, W)."""
    N, C, H, W = (problem.pooled[axis] for axis in problem.axes)
    split = units.permute(problem.axes).view(N, C, H, problem.pool[0], W, problem.pool[1])
    return split.permute(3, 5, 0, 1, 2, 4)


def _weights(logits: Tensor) -> Tensor:
    return (logits - logits.amax(0)).masked_fill_(logits == math.inf, 0).exp_()


def _times(shares: Tensor, slopes: Tensor) -> Tensor:
    return (shares * slopes).masked_fill_(slopes == 0, 0)


def _as_units(outcomes: Tensor, z: Tensor, problem: Problem) -> Tensor:
    units = z.new_empty_strided(*problem.layout(of_units=True))
    _by_unit(units, problem).copy_(outcomes.unflatten(0, problem.pool))
    return units


def _as_pools(values: Tensor, z: Tensor, problem: Problem) -> Tensor:
    pools = z.new_empty_strided(*problem.layout(of_units=False))
    pools.permute(problem.axes).copy_(values)
    return pools
