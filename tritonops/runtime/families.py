"""Reach a family's kernels only when they are to run."""

import functools
import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

from torch import Tensor

from tritonops.runtime.devices import runs_kernels
from tritonops.runtime.faults import raise_reported
from tritonops.runtime.tracing import is_watched

# From an op's name and its first tensor to the family's `launchers`, its `reference` or its registered ops.
EngineChooser = Callable[[str, Any], ModuleType]

# By family: the functions of its launchers as torch ops, which a tracer can see. `_library` fills it.
registered: dict[str, ModuleType] = {}


@functools.cache
def launchers_of(family: str) -> ModuleType:
    """Importing it imports Triton, which the references do without."""
    return importlib.import_module(f"tritonops.{family}.launchers")


def engine_chooser(family: str, reference: ModuleType) -> EngineChooser:
    """Which of a family's engines serves a tensor. What is no tensor is left for the reference to refuse."""

    def engine_for(op: str, tensor: Any) -> ModuleType:
        if not isinstance(tensor, Tensor):
            return reference
        if is_watched():
            return registered[family]
        if not (tensor.is_cuda or runs_kernels(op, tensor)):
            return reference
        raise_reported()
        return launchers_of(family)

    return engine_for


def exported(module: str, *functions: Callable[..., Any]) -> list[Callable[..., Any]]:
    """Local functions as members of `module`, where `help` and pickle look for them."""
    for function in functions:
        function.__module__, function.__qualname__ = module, function.__name__
    return list(functions)
