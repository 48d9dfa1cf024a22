"""Reach a family's kernels only when they are to run."""

import functools
import importlib
from types import ModuleType


@functools.cache
def launchers_of(family: str) -> ModuleType:
    """Importing it imports Triton, which the references do without."""
    return importlib.import_module(f"tritonops.{family}.launchers")
