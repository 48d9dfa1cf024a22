"""Keep torch's modes away from our work: a pending value must not depend on where it is first read.

A tensor made in inference mode cannot be updated outside it, autocast changes dtypes, and a default device
moves new tensors.
"""

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


_mode_getters: list[Callable[[], bool]] = []


def are_on() -> bool:
    if not _mode_getters:
        if (torch := sys.modules.get("torch")) is None:
            return False
        _mode_getters[:] = (
            torch.is_inference_mode_enabled,
            torch._C._is_any_autocast_enabled,
            torch._C._is_torch_function_mode_enabled,
        )
    return _mode_getters[0]() or _mode_getters[1]() or _mode_getters[2]()


def without(
    function: Callable[_Arguments, _Result], *args: _Arguments.args, **kwargs: _Arguments.kwargs
) -> _Result:
    """Call `function` with torch's modes off."""
    import torch

    with contextlib.ExitStack() as stack:
        stack.enter_context(torch._C.DisableTorchFunction())
        stack.enter_context(torch._C._DisableAutocast())
        if torch.is_inference_mode_enabled():
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.no_grad())  # leaving inference mode turns gradients on
        return function(*args, **kwargs)


def shielded(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    @functools.wraps(function)
    def call(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        return without(function, *args, **kwargs) if are_on() else function(*args, **kwargs)

    return call
