"""Device names, the default device, and the backend of each."""

import ctypes
import functools
import importlib.util
import os
import re
import sys

from frontend.backends.backend import Backend
from frontend.backends.host import HostBackend
from frontend.graph import settings

_backends: dict[str, Backend] = {"cpu": HostBackend()}


def resolve(device: object = None) -> str:
    """The full name of `device`: "cpu", "interpret" or "cuda:N". None is the default device."""
    if device is None:
        device = settings.current().device or os.environ.get("FRONTEND_DEVICE") or _best_device()
    name = str(device)
    if name not in _backends:
        name = _open(name)
    return name


def backend_of(device: str) -> Backend:
    return _backends[device]


def available() -> list[str]:
    gpus = [f"cuda:{index}" for index in range(_gpu_count()) if not _interpreting()]
    return list(dict.fromkeys(["cpu", *gpus, *_backends]))


def opened() -> list[Backend]:
    return list(_backends.values())


@functools.cache
def _best_device() -> str:
    return "cuda" if _gpu_count() and not _interpreting() else "cpu"


@functools.cache
def _gpu_count() -> int:
    try:
        ctypes.CDLL("libcuda.so.1")  # with no driver, spare the seconds that importing torch takes
    except OSError:
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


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
        _require_triton(name)
        os.environ["TRITON_INTERPRET"] = "1"
    elif re.fullmatch(r"cuda(:\d+)?", name):
        name = _cuda_name(name)
        _require_triton(name)
    else:
        raise ValueError(f"unknown device {name!r}: use 'cuda', 'cuda:N', 'cpu' or 'interpret'")
    if name not in _backends:
        from frontend.backends.gpu import TritonBackend

        _backends.setdefault(name, TritonBackend(name))
    return name


def _require_triton(name: str) -> None:
    if importlib.util.find_spec("triton") is None:
        raise RuntimeError(f"device {name!r} needs Triton, which is not installed; use device='cpu'")


def _cuda_name(name: str) -> str:
    count = _gpu_count()
    if not count:
        raise RuntimeError(
            f"device {name!r} was asked for, but no GPU is available to torch; use device='cpu'"
        )
    if _interpreting():
        raise RuntimeError(
            f"device {name!r} cannot be used in a process where Triton interprets (TRITON_INTERPRET=1)"
        )
    import torch

    index = int(name[5:]) if ":" in name else torch.cuda.current_device()
    if index >= count:
        raise RuntimeError(f"device {name!r} was asked for, but there are only {count} GPUs")
    return f"cuda:{index}"
