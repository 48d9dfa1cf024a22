"""A new process that starts one library, waits to be released, and times a whole program in it.

It imports no more than the user's own script would, so CuPy's has no torch.
"""

import gc
import importlib
import time
from multiprocessing.connection import Connection
from typing import Any

import numpy

from .further_scripts import FURTHER
from .scripts import LARGE, LOOPS, RANDOM

SCRIPTS = {script.__name__: script for script in (*LOOPS, *LARGE, *FURTHER, *RANDOM)}
DEVICES = ("cuda", "cpu")
_SAMPLE_SIZE = 2**14


def _started(library: str) -> Any:
    """The namespace, after one op that is too large for the host to take."""
    xp = importlib.import_module("frontend" if library in DEVICES else library)
    if library in DEVICES:
        xp.config.set(device=library)
    if library == "cuda":
        importlib.import_module("torch").cuda.synchronize()
    _on_the_host(library, xp.asarray(numpy.arange(2.0**16)) + 1)
    return xp


def _on_the_host(library: str, array: Any) -> numpy.ndarray:
    return array.get() if library == "cupy" else numpy.asarray(array)


def _timed(library: str, xp: Any, name: str, size: str) -> tuple[dict[str, float], tuple[Any, ...]]:
    """One call's figures, and its result's shape, dtype and a sample of the elements."""
    before = xp.stats() if library in DEVICES else {}
    gc.collect()  # or the full collection that the imports have made due may fall in any call
    start = time.perf_counter()
    result = _on_the_host(library, SCRIPTS[name].at(size, xp))
    figures = {"time": time.perf_counter() - start}
    if before:
        figures |= {count: xp.stats()[count] - before[count] for count in ("plans", "launches", "compiles")}
    step = result.size // _SAMPLE_SIZE | 1  # odd, or the sample might hit only a few columns
    return figures, (result.shape, str(result.dtype), result.ravel()[::step].copy())


def serve(descriptor: str, library: str, name: str, size: str) -> None:
    parent, xp = Connection(int(descriptor)), _started(library)
    parent.send("ready")
    parent.send([_timed(library, xp, name, size) for _ in range(parent.recv())])
