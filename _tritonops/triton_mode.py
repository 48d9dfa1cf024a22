"""Tell whether Triton compiles or interprets, without importing it."""

import functools
import os
import sys


def interpreting() -> bool:
    """Whether Triton runs under its interpreter in this process, or will once it is imported."""
    if sys.modules.get("triton"):
        return _imported_as_interpreter()
    return os.environ.get("TRITON_INTERPRET", "").lower() in ("1", "true", "on", "yes", "y")


@functools.cache
def _imported_as_interpreter() -> bool:
    import triton.language as tl

    return type(tl.sum).__name__ == "InterpretedFunction"
