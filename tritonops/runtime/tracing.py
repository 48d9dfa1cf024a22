"""What the families must know when torch traces them, with tensors that have no values and symbolic sizes."""

import functools
import operator
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import torch
from torch._subclasses.fake_tensor import is_fake

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

# Nonzero while a dispatch mode, such as a tracer, watches torch's ops. It would miss a bare launch.
is_watched: Callable[[], int] = torch._C._len_torch_dispatch_stack
# Within a transform of `torch.func`, whose tensors are wrappers.
is_transformed: Callable[[], bool] = torch._C._are_functorch_transforms_active


def is_mapped() -> bool:
    """Within `torch.func.vmap`."""
    functorch = torch._C._functorch
    return any(x.key() == functorch.TransformType.Vmap for x in functorch.get_interpreter_stack() or ())


def is_placeholder(tensor: torch.Tensor) -> bool:
    """Whether the tensor has neither readable values nor an address: it is fake, or under `torch.func`."""
    return is_transformed() or (bool(is_watched()) and is_fake(tensor))


def uncompiled(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """`torch.compiler.disable`, without importing the compiler before it is in use."""

    @functools.wraps(function)
    def call(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        return (torch.compiler.disable(function) if torch.compiler.is_compiling() else function)(
            *args, **kwargs
        )

    return call


def hidden_from_dynamo(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """Keep Dynamo out of `function`. After giving up on a `torch.func` transform, it still traces callees."""
    return torch.compiler.disable(function) if "torch._dynamo" in sys.modules else function


def as_size(value: Any) -> int:
    """As `operator.index`, but it leaves a symbolic size symbolic."""
    return value if type(value) in (int, torch.SymInt) else operator.index(value)
