"""Check the arguments of probabilistic pooling."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tritonops.runtime.remembering import remembered
from tritonops.runtime.shapes import Shape, is_channels_last, memory_order, per_axis, strides_in

# Which of the caller's axes the kernels see as N, C, H and W. The batch of c01b serves as their channels.
AXES = {"prob_max_pool": (0, 1, 2, 3), "prob_max_pool_c01b": (0, 3, 1, 2)}


class Problem(NamedTuple):
    op: str
    shape: Shape
    pooled: Shape
    pool: Shape
    channels_last: bool  # the memory order of results, as the kernels see them

    @property
    def axes(self) -> Shape:
        return AXES[self.op]

    def layout(self, of_units: bool) -> tuple[Shape, Shape]:
        """The shape and the strides of a result."""
        shape = self.shape if of_units else self.pooled
        return shape, strides_in(memory_order(self.axes, self.channels_last), shape)


@remembered
def describe(
    op: str, shape: Shape, strides: Shape, pool_shape: Any, top_down: Sequence[int] | None
) -> Problem:
    problem = _described(op, tuple(shape), strides, per_axis(op, "pool_shape", pool_shape, 2))
    if top_down is not None and top_down != problem.pooled:
        raise ValueError(
            f"{op}: top_down must be {problem.pooled}, for z of {problem.shape} and pools of {problem.pool}, "
            f"got shape {tuple(top_down)}"
        )
    return problem


@remembered
def _described(op: str, shape: Shape, strides: Shape, pool: Shape) -> Problem:
    if len(shape) != 4:
        names = "N, C, H, W" if op == "prob_max_pool" else "C, H, W, B"
        raise ValueError(f"{op}: z must be ({names}), got shape {shape}")
    if min(pool) < 1:
        raise ValueError(f"{op}: pool_shape must be positive, got {pool}")
    axes = AXES[op]
    row, column = axes[2:]
    if shape[row] % pool[0] or shape[column] % pool[1]:
        raise ValueError(f"{op}: pools of {pool} do not tile an image of {shape[row], shape[column]}")
    pooled = list(shape)
    pooled[row], pooled[column] = shape[row] // pool[0], shape[column] // pool[1]
    channels_last = is_channels_last([shape[axis] for axis in axes], [strides[axis] for axis in axes])
    return Problem(op, shape, tuple(pooled), pool, channels_last)
