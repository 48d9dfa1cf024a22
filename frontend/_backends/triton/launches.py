"""Launch generated kernels: compiled ones through the driver, or else through Triton, which may interpret."""

import ctypes
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

import tritonops
from _tritonops import cards
from frontend._backends.triton.arguments import address_of, filler
from frontend._backends.triton.drafts import KERNEL_NAME, Kernel
from frontend._core.counts import counts
from frontend._core.launch import Launcher
from tritonops.runtime import binaries, driver, launcher

# No contraction and no flushing of subnormals: a node has one value wherever it is computed.
_OPTIONS = {"enable_fp_fusion": False, "enable_reflect_ftz": False, "num_stages": 1}

_TRITONOPS = Path(tritonops.__file__).parent
_HELPERS = (
    Path(__file__).with_name("kernels"),
    _TRITONOPS / "_scan",
    _TRITONOPS / "_scan" / "kernels",
    _TRITONOPS / "runtime" / "device_functions.py",
    _TRITONOPS / "runtime" / "shared_memory.py",
)
_loaded: dict[tuple[binaries.Source, torch.device], driver.Function] = {}

# Launches a kernel, given the tensors by slot and the dynamic values. The caller counts the launch.
Run = Callable[[Sequence[Any], list[Any]], None]


class Launch:
    """One kernel of a step. `run` exists once it has been made ready: `explain` needs no compiler."""

    run: Run

    def __init__(self, kernel: Kernel) -> None:
        options = tuple((_OPTIONS | kernel.options).items())
        self.kernel = kernel
        self.source = binaries.Source(kernel.source, KERNEL_NAME, kernel.pointers, options, _HELPERS)


def make_ready(launches: Sequence[Launch], device: torch.device) -> None:
    launches = [launch for launch in launches if not hasattr(launch, "run")]
    if device.type == "cuda":
        _load(launches, device)
    for launch in launches:
        function = _loaded.get((launch.source, device))
        launch.run = _through_triton(launch) if function is None else _compiled(launch.kernel, function)


def _load(launches: Sequence[Launch], device: torch.device) -> None:
    new = list({launch.source: None for launch in launches if (launch.source, device) not in _loaded})
    if new:
        before = launcher.counts.compiles
        for source, binary in zip(new, binaries.binaries_for(new, cards.architecture(device.index)) or ()):
            _loaded[source, device] = driver.load(binary, device.index)
        counts.compiles += launcher.counts.compiles - before


def _compiled(kernel: Kernel, function: driver.Function) -> Run:
    arguments = filler([kernel.programs, *map(address_of, kernel.slots), *kernel.numbers])
    call = driver.Call(function, ctypes.addressof(arguments.words) + 8, len(arguments.words) - 1)
    return Launcher(call, arguments)


def _through_triton(launch: Launch) -> Run:
    function, kernel, options = binaries.load(launch.source), launch.kernel, dict(launch.source.options)
    arguments = filler([kernel.programs, *kernel.numbers])

    def run(slots: Sequence[Any], dynamic: list[Any]) -> None:
        arguments.fill(slots, dynamic)
        before, (programs, *numbers) = launcher.counts.compiles, arguments.words
        tensors = [torch.view_as_real(x) if (x := slots[slot]).is_complex() else x for slot in kernel.slots]
        launcher.launch(function, (programs,), *tensors, *numbers, **options)
        counts.compiles += launcher.counts.compiles - before

    return run
