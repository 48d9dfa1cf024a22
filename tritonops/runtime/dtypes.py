"""Dtypes that every family agrees on."""

import functools

import torch

_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


@functools.cache
def working_dtype(dtype: torch.dtype) -> torch.dtype:
    """What arithmetic on a floating-point `dtype` is carried out in."""
    return torch.promote_types(dtype, torch.float32)


def partial_sum_dtype(dtype: torch.dtype) -> torch.dtype:
    """What the parts of a sum that is split across programs are kept in."""
    return working_dtype(dtype) if dtype.is_floating_point else torch.int64


def accumulated_dtype(dtype: torch.dtype) -> torch.dtype:
    """NumPy's dtype for sums and products."""
    if dtype.is_floating_point:
        return dtype
    return torch.uint64 if dtype == torch.uint8 or dtype in _SIGNED else torch.int64


def as_signed(tensor: torch.Tensor) -> torch.Tensor:
    """The same bits in a signed dtype, as torch has few ops for unsigned dtypes wider than a byte."""
    return tensor.view(_SIGNED[tensor.dtype]) if tensor.dtype in _SIGNED else tensor
