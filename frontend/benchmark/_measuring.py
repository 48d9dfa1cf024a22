"""Measure one workload in each implementation, and check their results."""

import gc
import random
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from frontend._transforms.running import stats
from frontend.benchmark._checking import Samples, difference, has_lazy_arrays, samples_of, was_pending
from frontend.benchmark._timing import Call, copy_bandwidth, device_time, finish, wall_times
from tritonops.runtime import launcher

Figures = dict[str, float]


class Workload(NamedTuple):
    """A `Benchmark`'s methods, with one workload's arguments bound."""

    label: str
    prepare: Callable[[str], Call]
    compared: Callable[[str, Any], Any]
    tolerance: Callable[[str], float | None]
    moved_bytes: float | None


class _Trial:
    """One implementation, and what its calls have given."""

    def __init__(self, workload: Workload, name: str, call: Call) -> None:
        self.name, self.call, self._workload = name, call, workload
        self.figures: Figures = {}
        self.fault: str | None = None
        self.is_lazy = False

        kernels = _kernels()
        result = self.call()
        self.new_kernels = _kernels() - kernels  # counted first, as sampling compiles kernels too
        self.first = self.sampled(result)

    @property
    def is_comparable(self) -> bool:
        return any(self.first)

    def sampled(self, result: Any) -> Samples:
        finish(result)
        self.is_lazy = has_lazy_arrays(result)
        if self.is_lazy and was_pending(result):
            self.fault = "leaves its work pending, so only the recording would be timed: pass it to `compute`"
        samples = samples_of(self._workload.compared(self.name, result))
        if not samples:
            self.fault = "returns nothing to compare: return the results, or the arrays that the call updates"
        return samples

    def compare(self, samples: Samples, reference: "_Trial", when: str) -> None:
        if self.fault is None and self.is_comparable:
            if wrong := difference(samples, reference.first, self._workload.tolerance(self.name)):
                self.fault = f"differs from {reference.name!r} {when}: {wrong}"


def measure(
    workload: Workload, ours: Sequence[str], peers: Sequence[str], references: Sequence[str], *,
    on_gpu: bool, quick: bool,
) -> dict[str, Figures | str]:  # fmt: skip
    """Each implementation's figures, or its error message. Skipped ones are left out. Peers are only timed.

    Results are checked against the first of `references` that can run.
    """
    gc.collect()  # or the previous workload's memory might be freed while this one's is counted
    trials: dict[str, _Trial] = {}
    for name in (*ours, *peers):
        if (name in ours or trials) and (trial := _tried(workload, name)):
            trials[name] = trial
            if name in ours:
                _count_costs(trial, on_gpu)
    if not trials:
        return {}

    reference = _reference(workload, trials, references)
    if reference:
        for trial in trials.values():
            trial.compare(trial.first, reference, "at the first call")

    right = [trial for trial in trials.values() if trial.fault is None]
    # Later calls may take another path, such as a CUDA graph. Those that update a state cannot be compared.
    repeats = reference and not difference(reference.sampled(reference.call()), reference.first, 0)
    for trial, seconds in zip(right, wall_times([trial.call for trial in right], quick)):
        trial.figures["time"] = seconds
        if trial.name in ours and on_gpu:
            trial.figures["device_time"] = device_time(trial.call, seconds)
            if workload.moved_bytes is not None:
                trial.figures["ratio_to_floor"] = seconds * copy_bandwidth() / workload.moved_bytes
        if trial.name in ours and reference and repeats:
            trial.compare(trial.sampled(trial.call()), reference, "after the timed calls")
    return {name: trial.fault or trial.figures for name, trial in trials.items()}


def _tried(workload: Workload, name: str) -> _Trial | None:
    for seed in (torch.manual_seed, np.random.seed, random.seed):
        seed(0)  # so that every implementation draws the same inputs
    try:
        call = workload.prepare(name)
    except NotImplementedError:
        return None
    return _Trial(workload, name, call)


def _reference(workload: Workload, trials: dict[str, _Trial], names: Sequence[str]) -> _Trial | None:
    comparable = [name for name, trial in trials.items() if trial.is_comparable]
    if not comparable:
        return None
    for name in names:
        trial = trials.get(name) or _tried(workload, name)
        if trial and trial.is_comparable and comparable != [name]:
            return trial
    if not any(trial.fault for trial in trials.values()):
        warnings.warn(f"{workload.label}: the results are unchecked, as no reference can run", stacklevel=2)
    return None


def _count_costs(trial: _Trial, on_gpu: bool) -> None:
    """Count launches, compiles and peak memory at the second call."""
    if on_gpu:
        time.sleep(0.01)  # for autograd's thread to let go of the first call's results
        torch.cuda.reset_peak_memory_stats()
    held, before, kernels = torch.cuda.memory_allocated() if on_gpu else 0, _launches(), _kernels()
    host_ops, syncs = stats()["host_ops"], stats()["syncs"]  # a large upload shows as a wait
    finish(trial.call())
    # frontend's count includes the hand-written kernels that it launches.
    trial.figures["launches"] = max(now - then for now, then in zip(_launches(), before))
    if on_gpu:
        trial.figures["compiles"] = trial.new_kernels + _kernels() - kernels
        trial.figures["peak_memory"] = torch.cuda.max_memory_allocated() - held
    has_worked = trial.figures["launches"] or stats()["host_ops"] > host_ops or stats()["syncs"] > syncs
    if trial.is_lazy and trial.is_comparable and not has_worked and trial.fault is None:
        trial.fault = "launches nothing at its second call: record the work inside the call"


def _launches() -> tuple[int, int]:
    return launcher.counts.launches, stats()["launches"]


def _kernels() -> int:
    return len(launcher.counts.kernels)
