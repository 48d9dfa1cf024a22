"""The batching rule of a kernel that has a batch axis of its own: the mapped axis is folded into that."""

from collections.abc import Callable, Sequence
from typing import Any

from frontend._core.array import Array
from frontend._numpy.manipulation.shaping import broadcast_to, moveaxis


def folded(
    op: Callable[..., Any],
    inputs: Sequence[Array],
    mapped: Sequence[bool],
    input_axes: Sequence[int | None],
    output_axes: Sequence[int],
    /,
    **static: Any,
) -> Any:
    """An axis is None for an input that the kernel's examples share. If that is mapped, this declines."""
    if any(is_mapped and axis is None for is_mapped, axis in zip(mapped, input_axes)):
        return None
    size = batch_size(inputs, mapped)

    def fold(x: Array, is_mapped: bool, axis: int) -> Array:
        x = moveaxis(x if is_mapped else broadcast_to(x, (size, *x.shape)), 0, axis)
        return x.reshape(*x.shape[:axis], size * x.shape[axis + 1], *x.shape[axis + 2 :])

    def unfold(y: Array, axis: int) -> Array:
        return moveaxis(
            y.reshape(*y.shape[:axis], size, y.shape[axis] // size, *y.shape[axis + 1 :]), axis, 0
        )

    operands = [x if axis is None else fold(x, m, axis) for x, m, axis in zip(inputs, mapped, input_axes)]
    made = op(*operands, **static)
    return tuple(map(unfold, made, output_axes)) if isinstance(made, tuple) else unfold(made, output_axes[0])


def batch_size(inputs: Sequence[Array], mapped: Sequence[bool]) -> int:
    return len(inputs[list(mapped).index(True)])
