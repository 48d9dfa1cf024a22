"""What the pooling modules call: the kernels, behind torch's own checks, and on the CPU torch's operators."""

from typing import Any

import torch
from torch import Tensor
from torch._C import _is_any_autocast_enabled
from torch.compiler import is_compiling
from torch.nn import functional

from tritonops._pool import api
from tritonops.runtime.devices import runs_kernels
from tritonops.runtime.operands import FLOATS, INTEGERS
from tritonops.runtime.remembering import remembered
from tritonops.runtime.shapes import per_axis

_MAX_POOLS = frozenset(("max_pool1d", "max_pool2d", "max_pool3d"))


def pool(op: str, input: Tensor, *options: Any) -> Any:
    """`torch.nn.functional`'s function of that name."""
    if is_compiling():
        return getattr(api, op)(input, *options)
    dtype = input.dtype if isinstance(input, Tensor) else None
    if dtype in FLOATS:
        if input.is_cpu and not runs_kernels(op, input) and _is_sound_on_the_cpu(op, input, options):
            if not _is_any_autocast_enabled():
                return getattr(functional, op)(input, *options)
            with torch.autocast("cpu", enabled=False):  # which would widen volumes
                return getattr(functional, op)(input, *options)
    elif not (dtype in INTEGERS and op in _MAX_POOLS):
        return getattr(functional, op)(input, *options)
    functions = api if _is_for_kernels(op, input.shape, options, repr(options)) else functional
    return getattr(functions, op)(input, *options)


def _is_sound_on_the_cpu(op: str, input: Tensor, options: tuple[Any, ...]) -> bool:
    """Whether torch's CPU operator is safe to call.

    It has no 16-bit `avg_pool3d`, and writes out of bounds for a window that misses every pixel.
    """
    if op == "avg_pool3d":
        return input.element_size() > 2
    if op not in _MAX_POOLS or (type(options[3]) is int and options[3] == 1):
        return True
    if not _is_for_kernels(op, input.shape, options, repr(options)):
        return True
    rank = int(op[-2])
    return all(
        gap <= size for gap, size in zip(per_axis(op, "dilation", options[3], rank), input.shape[-rank:])
    )


@remembered
def _is_for_kernels(op: str, shape: torch.Size, options: tuple[Any, ...], spelling: str) -> bool:
    """Whether `shape` is that of non-empty images. If so, torch checks the options on an empty batch.

    `spelling` is the options' repr. It keeps the cache from taking 2.0 for 2.
    """
    rank = int(op[-2])
    if len(shape) not in (rank + 1, rank + 2) or 0 in shape[-rank - 1 :]:
        return False
    getattr(functional, op)(torch.empty(0, *shape[-rank - 1 :], dtype=torch.float32, device="cpu"), *options)
    return True
