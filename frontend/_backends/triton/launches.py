"""Launch generated kernels: compiled ones through the driver, or else through Triton, which may interpret."""

import struct
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

import tritonops
from _tritonops import cards
from frontend._backends.backend import picker
from frontend._backends.triton.writer import KERNEL_NAME, Given, Kernel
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
)

_loaded: dict[tuple[binaries.Source, torch.device], driver.Function] = {}

# It takes the tensors that the kernel points to, and the dynamic values. Its caller counts the launch.
Run = Callable[[Sequence[torch.Tensor], list[Any]], None]


class Launch:
    """One kernel of a step. `run` exists once it has been made ready: `explain` needs no compiler."""

    run: Run

    def __init__(self, kernel: Kernel, dtypes: Sequence[str]) -> None:
        options = tuple((_OPTIONS | kernel.options).items())
        self.kernel = kernel
        self.source = binaries.Source(kernel.source, KERNEL_NAME, tuple(dtypes), options, _HELPERS)


def make_ready(launches: Sequence[Launch], device: torch.device) -> None:
    launches = [launch for launch in launches if not hasattr(launch, "run")]
    if device.type == "cuda":
        _load(launches, device)
    for launch in launches:
        function = _loaded.get((launch.source, device))
        launch.run = _through_triton(launch) if function is None else _compiled(launch, function)


def _load(launches: Sequence[Launch], device: torch.device) -> None:
    new = list({launch.source: None for launch in launches if (launch.source, device) not in _loaded})
    before = launcher.counts.compiles
    for source, binary in zip(new, binaries.binaries_for(new, cards.architecture(device.index)) or ()):
        _loaded[source, device] = driver.load(binary, device.index)
    counts.compiles += launcher.counts.compiles - before


def _compiled(launch: Launch, function: driver.Function) -> Run:
    pointers = len(launch.source.pointers)
    numbers = dict(enumerate(launch.kernel.numbers, pointers))
    given = {place: number for place, number in numbers.items() if isinstance(number, Given)}
    slots = {place: source for place, (_, source) in given.items() if isinstance(source, int)}
    computed: Mapping[int, Any] = {place: x.source for place, x in given.items() if place not in slots}
    formats = {place: given[place].format for place in (*slots, *computed)}
    fixed = {place: number for place, number in numbers.items() if isinstance(number, int)}
    pick, offsets = picker(list(slots.values())), list(computed.values())

    def with_offsets(dynamic: list[Any]) -> list[Any]:
        return [*pick(dynamic), *[offset(dynamic) for offset in offsets]]

    call = driver.Call(function, launch.kernel.programs, pointers, formats, fixed)
    return Launcher(call, with_offsets if offsets else pick if formats else None)


def _through_triton(launch: Launch) -> Run:
    function, kernel, options = binaries.load(launch.source), launch.kernel, dict(launch.source.options)

    def bits(number: int | Given, dynamic: list[Any]) -> int:
        if isinstance(number, int):
            return number
        value = dynamic[number.source] if isinstance(number.source, int) else number.source(dynamic)
        return struct.unpack("=q", struct.pack(f"={number.format}", value))[0]

    def run(tensors: Sequence[torch.Tensor], dynamic: list[Any]) -> None:
        before, numbers = launcher.counts.compiles, [bits(number, dynamic) for number in kernel.numbers]
        tensors = [torch.view_as_real(x) if x.is_complex() else x for x in tensors]
        launcher.launch(function, (kernel.programs,), *tensors, *numbers, **options)
        counts.compiles += launcher.counts.compiles - before

    return run
