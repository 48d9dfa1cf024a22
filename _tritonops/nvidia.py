"""What NVIDIA's libraries tell without starting CUDA."""

import ctypes
import functools
import os
import re
from typing import Any, NamedTuple

_DRIVER, _MANAGEMENT = "libcuda.so.1", "libnvidia-ml.so.1"
# NVML works without these device files, but CUDA needs one. The second is WSL's.
_DEVICE_FILES = ("/dev/nvidia-uvm", "/dev/dxg")
_TEXT_BYTES = 96
# Whether CUDA had started at the last fork, and whether this process is the child of such a fork.
_had_started = _is_spoilt = False


class Card(NamedTuple):
    name: str
    architecture: int  # as in sm_90
    uuid: str = ""


@functools.cache
def driver_version() -> tuple[int, int] | None:
    """The newest CUDA that NVIDIA's driver can run. None if there is no driver."""
    try:
        library = ctypes.CDLL(_DRIVER)
    except OSError:
        return None
    version = ctypes.c_int()
    library.cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000, version.value % 1000 // 10


def cards_are_hidden() -> bool:
    """Whether the user has asked CUDA to show no card."""
    return os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")


def visible_cards() -> list[Card] | None:
    """The cards that CUDA would show, though perhaps not in its order. None if only CUDA can tell."""
    if cards_are_hidden():
        return []
    # A multi-process server chooses the cards of its clients.
    if _is_spoilt or "CUDA_MPS_PIPE_DIRECTORY" in os.environ or not (cards := installed_cards()):
        return None
    if (shown := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return list(cards)
    words = shown.split(",")
    if re.fullmatch(r"[0-9]+(,[0-9]+)*", shown):
        chosen = [int(word) for word in words if int(word) < len(cards)]
    else:
        chosen = [index for word in words for index, card in enumerate(cards) if card.uuid == word]
    # CUDA has rules of its own for repeated, shortened and unknown names.
    return [cards[index] for index in chosen] if len(set(chosen)) == len(words) else None


@functools.cache
def installed_cards() -> tuple[Card, ...] | None:
    """Every card that NVML lists. None if NVML cannot tell, or a card is split into MIG instances."""
    if not any(map(os.path.exists, _DEVICE_FILES)):
        return None
    try:
        library = ctypes.CDLL(_MANAGEMENT)
        _require(library.nvmlInit_v2())
        try:
            _require(library.nvmlDeviceGetCount_v2(ctypes.byref(count := ctypes.c_uint())))
            return tuple(_card(library, index) for index in range(count.value))
        finally:
            library.nvmlShutdown()
    except (OSError, AttributeError):
        return None


def _card(library: Any, index: int) -> Card:
    handle, major, minor, is_split, will_be_split = ctypes.c_void_p(), *(ctypes.c_int() for _ in range(4))
    name, uuid = (ctypes.create_string_buffer(_TEXT_BYTES) for _ in range(2))
    _require(library.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(handle)))
    _require(library.nvmlDeviceGetCudaComputeCapability(handle, ctypes.byref(major), ctypes.byref(minor)))
    _require(library.nvmlDeviceGetName(handle, name, _TEXT_BYTES))
    _require(library.nvmlDeviceGetUUID(handle, uuid, _TEXT_BYTES))
    # This fails for a card that cannot be split.
    library.nvmlDeviceGetMigMode(handle, ctypes.byref(is_split), ctypes.byref(will_be_split))
    if is_split.value:
        raise OSError("the card is split into instances")
    return Card(name.value.decode(), 10 * major.value + minor.value, uuid.value.decode())


def _require(status: int) -> None:
    if status:
        raise OSError(f"{_MANAGEMENT} gave status {status}")


def _before_fork() -> None:
    """Note whether any library has started CUDA. Until one has, the driver refuses to count the cards."""
    global _had_started
    try:
        library = ctypes.CDLL(_DRIVER, os.RTLD_NOLOAD)
    except OSError:
        return
    _had_started = library.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0


def _after_fork() -> None:
    global _is_spoilt
    _is_spoilt |= _had_started


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
