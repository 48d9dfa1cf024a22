"""Whether the driver, torch's build and a card can run our kernels, and why not.

Importing torch takes seconds, and asking it starts CUDA, which breaks later forks. So torch is asked only
if CUDA has started already, or other evidence leaves a doubt.
"""

import functools
import importlib.util
import os
import re
import sys
from collections.abc import Iterable
from types import ModuleType

from _tritonops import nvidia
from _tritonops.nvidia import Card

OLDEST_USABLE, OLDEST_TESTED = 75, 80
FORKED = (
    "CUDA cannot be used in a process that was forked after CUDA had started. "
    "Start workers with multiprocessing.get_context('spawn')"
)


def _torch_says(question: str) -> bool:
    """Call `torch.cuda.<question>()`. False if torch is not imported, or is still being imported."""
    answer = getattr(sys.modules.get("torch.cuda"), question, None)
    return answer is not None and answer()


def is_forked() -> bool:
    return _torch_says("_is_in_bad_fork")


def current() -> int:
    """The index of torch's current card."""
    return sys.modules["torch.cuda"].current_device() if _torch_says("is_initialized") else 0


@functools.cache
def _torch_build() -> ModuleType:
    """The module `torch.version`, which needs nothing else of torch."""
    package = None if "torch" in sys.modules else importlib.util.find_spec("torch")
    if package and package.origin:
        path = os.path.join(os.path.dirname(package.origin), "version.py")
        spec = importlib.util.spec_from_file_location("torch_version", path)
        if spec and spec.loader and os.path.exists(path):
            spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
            return module
    return importlib.import_module("torch.version")


def visible(*, ask_torch: bool = False) -> list[Card]:
    """The cards that torch can see."""
    if is_forked():
        return []
    if not (ask_torch or _torch_says("is_initialized")):
        if _mismatch():
            return []
        listed = nvidia.visible_cards()
        # CUDA may number the cards in another order than NVML, which matters if only some are usable.
        if listed is not None and not _are_mixed(nvidia.installed_cards() if listed else ()):
            return listed
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return [Card(torch.cuda.get_device_name(index), architecture(index)) for index in range(count)]


def _are_mixed(cards: Iterable[Card] | None) -> bool:
    return len({card.architecture < OLDEST_USABLE for card in cards or ()}) > 1


def obstacle(index: int | None = None, *, ask_torch: bool = False) -> str | None:
    """Why kernels cannot run on this card, or else on the current one. None if they can."""
    if (build := _torch_build()).hip:
        return f"torch {build.__version__} is built for AMD's ROCm, and only NVIDIA's cards are supported"
    if is_forked():
        return FORKED
    if not (cards := visible(ask_torch=ask_torch)):
        shown = os.environ.get("CUDA_VISIBLE_DEVICES")
        setting = "" if shown is None else f", with CUDA_VISIBLE_DEVICES={shown!r}"
        return _mismatch() or f"the driver shows no card{setting}"
    if index is not None and index >= len(cards):
        return f"there are only {len(cards)} GPUs"
    if (card := cards[current() if index is None else index]).architecture < OLDEST_USABLE:
        return (
            f"the {card.name} is sm_{card.architecture}, and kernels cannot be compiled for "
            f"cards before sm_{OLDEST_USABLE}"
        )
    return None


def _mismatch() -> str | None:
    """Why this torch and this driver can use no card at all."""
    if (driver := nvidia.driver_version()) is None:
        return "NVIDIA's driver (libcuda.so.1) was not found"
    if (build := _torch_build()).cuda is None:
        return f"torch {build.__version__} is built without CUDA"
    if driver[0] < int(build.cuda.split(".")[0]):
        return (
            f"torch {build.__version__} is built for CUDA {build.cuda}, but the driver goes only up to CUDA "
            f"{driver[0]}.{driver[1]}. Update the driver, or install a torch built for CUDA {driver[0]}"
        )
    return None


def architecture(index: int | None) -> int:
    """The card's compute capability: 90 for sm_90."""
    import torch

    major, minor = torch.cuda.get_device_capability(index)
    return 10 * major + minor


def is_fast_in_float64(name: str) -> bool:
    """Whether the card of this name multiplies float64 matrices about as fast as float32 ones.

    Cards of one architecture differ fiftyfold in this: the H800, H20 and B300 are slow.
    """
    return bool(re.search(r"\b(A30|A[18]00|H100|G?H200|B100|G?B200)\b", name))
