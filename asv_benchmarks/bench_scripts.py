"""Whole programs on large arrays, each in new processes, as a user's script runs."""

import importlib.util
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .common import is_quick
from .further_scripts import FURTHER
from .script_timing import CALLS, Timing, measure
from .scripts import LARGE, LOOPS, RANDOM
from .sizing import Script

Timings = dict[str, Timing]
_ON_CPU = {f"{script.__name__} on cpu": script.__name__ for script in LOOPS + LARGE}


def _figure(timings: Timings, workload: str, library: str, call: str, name: str = "time") -> float:
    if workload not in timings:
        return math.nan  # which asv shows as skipped
    if fault := timings[workload].faults.get(library):
        raise RuntimeError(f"{workload} in {library}: {fault}")
    return timings[workload].figure(library, call, name)


def _tracking(method: Callable[..., float], unit: str, **axes: Sequence[str]) -> Callable[..., float]:
    vars(method).update(params=[list(axis) for axis in axes.values()], param_names=list(axes), unit=unit)
    return method


def _trackers(workloads: Sequence[str], device: str, calls: Sequence[str], peers: Sequence[str]) -> list[Any]:
    """For the time, the ratio to each peer's time at the same call, the launches and the compiles."""
    axes = {"workload": workloads, "implementation": calls}

    def ours(name: str, unit: str) -> Callable[..., float]:
        return _tracking(
            lambda self, timings, at, call: _figure(timings, at, device, call, name), unit, **axes
        )

    def ratio(self: Any, timings: Timings, workload: str, call: str, peer: str) -> float:
        return _figure(timings, workload, device, call) / _figure(timings, workload, peer, call)

    to_peer = _tracking(ratio, "ratio", **axes, peer=peers)
    return [ours("time", "seconds"), to_peer, ours("launches", "launches"), ours("compiles", "kernels")]


def _on_cuda(scripts: Sequence[Script]) -> list[Any]:
    return _trackers([script.__name__ for script in scripts], "cuda", CALLS, ["cupy", "numpy"])


def _timings(scripts: Sequence[Script]) -> Timings:
    """CuPy is the reference, so it runs wherever it is installed."""
    names = [script.__name__ for script in scripts] if torch.cuda.is_available() else []
    peers = ["cupy", "numpy"] if importlib.util.find_spec("cupy") else []
    return {one.name: one for one in measure(names, "small" if is_quick() else "full", "cuda", peers)}


class Scripts:
    version, timeout = "1", 1800
    track_time, track_ratio_to_peer, track_launches, track_compiles = _on_cuda(LOOPS + LARGE)

    def setup_cache(self) -> Timings:
        """`FurtherScripts` inherits this method, and asv calls it once for both classes."""
        return _timings([*LOOPS, *LARGE, *FURTHER])


class FurtherScripts(Scripts):
    track_time, track_ratio_to_peer, track_launches, track_compiles = _on_cuda(FURTHER)


class RandomScripts:
    version, timeout = "1", 600
    track_time, track_ratio_to_peer, track_launches, track_compiles = _on_cuda(RANDOM)

    def setup_cache(self) -> Timings:
        return _timings(RANDOM)


class ScriptsOnCpu:
    version, timeout = "1", 1800
    track_time, track_ratio_to_peer, *_ = _trackers(list(_ON_CPU), "cpu", ["first"], ["numpy"])

    def setup_cache(self) -> Timings:
        size = "small" if is_quick() else "reduced"
        return dict(
            zip(_ON_CPU, measure(list(_ON_CPU.values()), size, "cpu", ["numpy"], ["first"]), strict=True)
        )
