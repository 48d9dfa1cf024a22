"""The batching rule of a kernel that has a batch axis of its own: the mapped axis is folded into that."""

from collections.abc import Callable, Sequence
from typing import Any

from tritonops.runtime.declaring import Rule


def folding(operand_axes: Sequence[int | None], result_axes: Sequence[int]) -> Rule:
    """A rule for `vmap`, from the batch axis of each operand and result.

    An axis is None for an operand that all examples share. If such an operand is mapped, the rule returns
    None, and the operation runs in a loop.
    """
    return lambda lib, run, mapped, *args: folded(lib.xp, run, mapped, args, operand_axes, result_axes)


def folded(
    xp: Any, run: Callable[..., Any], mapped: Sequence[bool], args: Sequence[Any],
    operand_axes: Sequence[int | None], result_axes: Sequence[int],
) -> Any:  # fmt: skip
    if any(is_mapped and axis is None for is_mapped, axis in zip(mapped, operand_axes)):
        return None
    # Torch's vmap supports `movedim`, but not `moveaxis`.
    size, moved = mapped_size(mapped, args), getattr(xp, "movedim", xp.moveaxis)

    def fold(x: Any, is_mapped: bool, axis: int | None) -> Any:
        if x is None or axis is None:
            return x
        x = moved(x if is_mapped else xp.broadcast_to(x, (size, *x.shape)), 0, axis)
        return x.reshape(*x.shape[:axis], size * x.shape[axis + 1], *x.shape[axis + 2 :])

    def unfold(y: Any, axis: int) -> Any:
        if y is None:
            return None
        return moved(y.reshape(*y.shape[:axis], size, y.shape[axis] // size, *y.shape[axis + 1 :]), axis, 0)

    made = run(*map(fold, args, mapped, operand_axes), *args[len(mapped) :])
    return tuple(map(unfold, made, result_axes)) if isinstance(made, tuple) else unfold(made, result_axes[0])


def mapped_size(mapped: Sequence[bool], operands: Sequence[Any]) -> int:
    return operands[list(mapped).index(True)].shape[0]
