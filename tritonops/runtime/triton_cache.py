"""Work around Triton's own disk cache, which is slow to open, and whose damage makes compiles fail."""

import contextlib
import functools
import os
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tritonops.runtime.waiting import Waits

_lock = threading.RLock()
_VARIABLE = "TRITON_CACHE_DIR"  # Triton reads it at every compile
# From Triton 3.8 a compiled kernel is unloaded with its last reference, though a CUDA graph may launch it.
_retired: list[Any] = []
_waits = Waits()
# All that Triton's own key covers.
_COMPILER_FILES = (
    "__init__.py", "_C/*.so", "backends/*.py", "backends/*/*.py", "compiler/*.py", "language/**/*.py",
    "runtime/cache.py",
)  # fmt: skip


def _fingerprint(package: Path) -> str:
    files = sorted(file for pattern in _COMPILER_FILES for file in package.glob(pattern))
    return repr([(str(file), (facts := file.stat()).st_size, facts.st_mtime_ns) for file in files])


@functools.cache
def _quick_key() -> str:
    import triton

    return _fingerprint(Path(triton.__file__).parent)


@contextlib.contextmanager
def compiling(what: str) -> Iterator[None]:
    """Within the block, Triton identifies its own files by size and date, and a long wait prints a notice.

    Otherwise it hashes 400 MB, in each thread that starts a compile, and even to find a kernel on disk.
    """
    from triton.runtime import cache

    with _lock, _waits.compiling(what):
        theirs = getattr(cache, "triton_key", None)
        try:
            if theirs:
                _quick_key()  # once, before any thread asks
                cache.triton_key = _quick_key
            yield
        finally:
            if theirs:
                cache.triton_key = theirs


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="tritonops-", ignore_cleanup_errors=True)


@contextlib.contextmanager
def private_cache() -> Iterator[None]:
    """Within the block, Triton uses a folder that lasts as long as this process."""
    with _lock:
        before = os.environ.get(_VARIABLE)
        os.environ[_VARIABLE] = _scratch().name
        try:
            yield
        finally:
            if before is None:
                del os.environ[_VARIABLE]
            else:
                os.environ[_VARIABLE] = before


def despite_the_cache(kernel: Any, compile_and_load: Callable[[], Any]) -> tuple[Any, bool]:
    """The result of `compile_and_load`, and whether Triton had to compile.

    A failure may come from a damaged cache, so it is tried again with a private one.
    """
    from triton import CompilationError, knobs

    misses = []

    def listen(**facts: Any) -> None:
        misses.append(not facts["cache_hit"])
        if listener is not None:
            listener(**facts)

    with compiling(getattr(kernel, "__name__", "a kernel")):
        listener, knobs.compilation.listener = knobs.compilation.listener, listen
        try:
            try:
                result = compile_and_load()
            except CompilationError:
                raise
            except Exception as error:
                caches = getattr(kernel, "device_caches", {})
                _retired.extend(caches.values())
                caches.clear()  # it may hold what a damaged file gave
                with private_cache():
                    result = compile_and_load()
                _warn_once(knobs.cache.dir, type(error).__name__)
        finally:
            knobs.compilation.listener = listener
    return result, any(misses)


@functools.cache
def _warn_once(folder: str, error: str) -> None:
    message = f"Triton's cache in {folder} is damaged or read-only ({error}), so kernels are compiled again"
    warnings.warn(message, RuntimeWarning, stacklevel=2)
