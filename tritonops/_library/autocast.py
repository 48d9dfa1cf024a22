"""The rules by which autocast changes an op's operands. As in torch, float64 and integers never change."""

import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeGuard

import torch
from torch import Tensor

# From the operands that may change, by name, to the dtype that they get. None leaves them alone.
Rule = Callable[[Mapping[str, Tensor]], torch.dtype | None]

_CASTABLE = (torch.float16, torch.bfloat16, torch.float32)


def lowered(operands: Mapping[str, Tensor]) -> torch.dtype:
    return torch.get_autocast_dtype(next(iter(operands.values())).device.type)


def float32(operands: Mapping[str, Tensor]) -> torch.dtype:
    return torch.float32


def widest(operands: Mapping[str, Tensor]) -> torch.dtype:
    return functools.reduce(torch.promote_types, [tensor.dtype for tensor in operands.values()])


def like(name: str) -> Rule:
    """Cast to the dtype of the operand `name`, which is updated in place or is too large to copy."""
    return lambda operands: operands[name].dtype if name in operands else None


def cast(rule: Rule, given: Mapping[str, Any], names: Collection[str], fixed: Collection[str]) -> Any:
    """`given`, with the rule applied to those of `names` that are not `fixed`."""
    operands = {name: x for name in names if _is_castable(x := given.get(name))}
    dtype = rule(operands) if operands else None
    if dtype is None:
        return given
    changed: dict[str, Any] = {name: x.to(dtype) for name, x in operands.items() if name not in fixed}
    for name in names:
        if isinstance(weights := given.get(name), Mapping):
            changed[name] = {key: x.to(dtype) if _is_castable(x) else x for key, x in weights.items()}
    return {**given, **changed}


def _is_castable(x: Any) -> TypeGuard[Tensor]:
    is_float = isinstance(x, Tensor) and x.dtype in _CASTABLE
    return is_float and (x.is_cuda or x.is_cpu) and torch.is_autocast_enabled(x.device.type)
