"""Every figure for one workload."""

import gc
import math
import time
from collections.abc import Callable, Sequence

import torch

from frontend.benchmark._timing import Call, copy_bandwidth, device_time, finish, wall_times
from frontend.transforms.running import stats
from tritonops.runtime import launcher

Figures = dict[str, float]


def measure(
    prepare: Callable[[str], Call], ours: Sequence[str], peers: Sequence[str], *, moved_bytes: float | None,
    on_gpu: bool, quick: bool,
) -> dict[str, Figures]:  # fmt: skip
    """By implementation. Those that skip are left out, and a peer has only its time."""
    gc.collect()  # or the last workload's memory might go while this one's is counted
    calls: dict[str, Call] = {}
    figures: dict[str, Figures] = {}
    for name in (*ours, *peers):
        if name in ours or calls:
            try:
                calls[name] = prepare(name)
            except NotImplementedError:
                continue
            figures[name] = _costs(calls[name], on_gpu) if name in ours else {}

    for (name, call), seconds in zip(calls.items(), wall_times(list(calls.values()), quick)):
        figures[name]["time"] = seconds
        if name in ours and on_gpu:
            figures[name]["device_time"] = device_time(call, seconds)
            if moved_bytes is not None:
                figures[name]["ratio_to_floor"] = seconds * copy_bandwidth() / moved_bytes
    return figures


def _costs(call: Call, on_gpu: bool) -> Figures:
    """Those that do not depend on the clock, from the first two calls."""
    kernels = _kernels()
    finish(call())
    if on_gpu:
        time.sleep(0.01)  # for autograd's thread to let go of the first call's results
        torch.cuda.reset_peak_memory_stats()
    held, before = torch.cuda.memory_allocated() if on_gpu else 0, _launches()
    finish(call())
    # frontend's count includes the hand-written kernels that it launches.
    costs: Figures = {"launches": max(now - then for now, then in zip(_launches(), before))}
    if on_gpu:
        costs |= {"compiles": _kernels() - kernels, "peak_memory": torch.cuda.max_memory_allocated() - held}
    return costs


def _launches() -> tuple[int, int]:
    return launcher.counts.launches, stats()["launches"]


def _kernels() -> float:
    # This file also measures older commits, which do not keep them.
    return len(launcher.counts.kernels) if hasattr(launcher.counts, "kernels") else math.nan
