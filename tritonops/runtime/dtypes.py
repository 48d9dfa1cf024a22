"""Dtypes that every family agrees on."""

import torch


def working_dtype(dtype: torch.dtype) -> torch.dtype:
    """What arithmetic on a floating-point `dtype` is carried out in."""
    return torch.promote_types(dtype, torch.float32)
