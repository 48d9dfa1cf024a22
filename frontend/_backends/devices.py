"""Device names, the default device, and the backend of each."""

import ctypes
import functools
import importlib.util
import os
import re
import sys
import warnings

from frontend._backends.backend import Backend
from frontend._backends.numpy.backend import HostBackend
from frontend._core import settings
from frontend._core.location import warning_level

_backends: dict[str, Backend] = {"cpu": HostBackend()}
_usable = {"cpu"}  # after a fork, a GPU keeps its backend only to refuse the arrays that were inherited


def resolve(device: object = None) -> str:
    """The full name of `device`: "cpu", "interpret" or "cuda:N". None is the default device."""
    name = str(_default() if device is None else device)
    if name in _usable:
        return name
    # An error here would hang a pool of workers, as they unpickle their arguments outside any task.
    if device is None and name.startswith("cuda") and _is_forked():
        return "cpu"
    return _open(name)


def _default() -> str:
    return settings.current().device or os.environ.get("FRONTEND_DEVICE") or _best_device()


def backend_of(device: str) -> Backend:
    return _backends[device]


def available() -> list[str]:
    gpus = [f"cuda:{index}" for index in range(_gpu_count()) if not gpu_obstacle(index)]
    return list(dict.fromkeys(["cpu", *gpus, *sorted(_usable)]))


def opened() -> list[Backend]:
    return [backend for name, backend in _backends.items() if name in _usable]


def gpu_obstacle(index: int | None = None) -> str | None:
    """Why this GPU, or else the current one, cannot be used. None if it can. It imports torch."""
    from tritonops.runtime import cards

    if _interpreting():
        return "Triton interprets in this process (TRITON_INTERPRET=1)"
    return cards.obstacle(index) or (None if _has_triton() else "Triton is not installed")


@functools.cache
def _best_device() -> str:
    if not _has_driver():
        return "cpu"
    from tritonops.runtime import cards

    if not (reason := gpu_obstacle()):
        return "cuda"
    if not (_interpreting() or cards.are_hidden() or cards.is_forked()):
        message = f"arrays go to the CPU, as {reason}. FRONTEND_DEVICE=cpu chooses it without this warning"
        warnings.warn(message, RuntimeWarning, warning_level())
    return "cpu"


def _has_driver() -> bool:
    """Asked first, as it spares the seconds that importing torch takes."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def _gpu_count() -> int:
    if not _has_driver():
        return 0
    import torch

    return torch.cuda.device_count()


def _is_forked() -> bool:
    from tritonops.runtime import cards

    return cards.is_forked()


def _forget_gpus() -> None:
    _usable.intersection_update(("cpu", "interpret"))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_gpus)


def _interpreting() -> bool:
    from tritonops.runtime.devices import interpreting

    return interpreting()


def _open(name: str) -> str:
    if name == "interpret":
        if any(other.startswith("cuda") for other in _backends) or (
            "triton" in sys.modules and not _interpreting()
        ):
            raise RuntimeError(
                "device 'interpret' needs a process of its own: Triton is already set to compile for a GPU. "
                "Set TRITON_INTERPRET=1 before starting Python."
            )
        if not _has_triton():
            raise RuntimeError("device 'interpret' needs Triton, which is not installed; use device='cpu'")
        os.environ["TRITON_INTERPRET"] = "1"
    elif re.fullmatch(r"cuda(:\d+)?", name):
        name = _cuda_name(name)
    else:
        raise ValueError(f"unknown device {name!r}: use 'cuda', 'cuda:N', 'cpu' or 'interpret'")
    if name not in _backends:
        from frontend._backends.triton.backend import TritonBackend

        _backends.setdefault(name, TritonBackend(name))
    _usable.add(name)
    return name


def _has_triton() -> bool:
    return importlib.util.find_spec("triton") is not None


def _cuda_name(name: str) -> str:
    import torch

    index = int(name[5:]) if ":" in name else None
    # The default device is a bare "cuda", so this is the way of every new array.
    if index is None and torch.cuda.is_initialized():
        if (current := f"cuda:{torch.cuda.current_device()}") in _usable:
            return current
    if reason := gpu_obstacle(index):
        raise RuntimeError(f"device {name!r} was asked for, but no GPU is available: {reason}")
    return f"cuda:{torch.cuda.current_device() if index is None else index}"
