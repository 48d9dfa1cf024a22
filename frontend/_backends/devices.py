"""Device names, the default device, and the backend of each.

A GPU is named without importing torch or starting CUDA. Both wait until its backend is first needed.
"""

import functools
import importlib.util
import os
import re
import sys
import warnings
from collections.abc import Container

from _tritonops import cards, nvidia
from _tritonops.triton_mode import interpreting
from frontend._backends.backend import Backend
from frontend._backends.numpy.backend import HostBackend
from frontend._core import settings
from frontend._core.hooks import hooks
from frontend._core.location import warning_level

_backends: dict[str, Backend] = {"cpu": HostBackend()}
_usable = {"cpu"}  # after a fork, a GPU keeps its backend only to refuse the arrays that were inherited
_named_gpus: set[str] = set()  # by this process or those it was forked from


def resolve(device: object = None, *, inherited: bool = True) -> str:
    """The full name of `device`: "cpu", "interpret" or "cuda:N". None is the default device.

    With `inherited`, a forked child keeps its parent's names: arrays that are on the host still work there.
    """
    name = (settings.default_device() or _best_device()) if device is None else str(device)
    if name in _usable:
        return name
    # A fast path: the default device is a bare "cuda", so every new array comes here.
    if name == "cuda" and (current := f"cuda:{cards.current()}") in _usable:
        return current
    # An error here would hang a pool of workers, as they unpickle their arguments outside any task.
    if device is None and name.startswith("cuda") and cards.is_forked():
        return "cpu"
    if device is not None and inherited and name in _named_gpus:
        return name
    if name == "interpret":
        _start_interpreting()
    elif re.fullmatch(r"cuda(:\d+)?", name):
        name = _cuda_name(name)
        _named_gpus.add(name)
    else:
        raise ValueError(f"unknown device {name!r}: use 'cuda', 'cuda:N', 'cpu' or 'interpret'")
    _usable.add(name)
    return name


def backend_of(device: str) -> Backend:
    """The device's backend. The first call for a GPU takes seconds, and raises if torch cannot use it."""
    return _backends.get(device) or _open(device)


def opened(among: Container[str] | None = None) -> list[Backend]:
    """The backends that may have work to wait for, on the devices in `among`, or by default on all."""
    names = [name for name in list(_backends) if among is None or name in among]
    return [_backends[name] for name in names if name in _usable]


def available() -> list[str]:
    gpus = [f"cuda:{index}" for index in range(len(cards.visible())) if not gpu_obstacle(index)]
    return list(dict.fromkeys(["cpu", *gpus, *sorted(_usable)]))


def gpu_obstacle(index: int | None = None, *, ask_torch: bool = False) -> str | None:
    """Why this GPU, or else the current one, cannot be used. None if it can."""
    if interpreting():
        return "Triton interprets in this process (TRITON_INTERPRET=1)"
    return cards.obstacle(index, ask_torch=ask_torch) or (
        None if _has_triton() else "Triton is not installed"
    )


@functools.cache
def _best_device() -> str:
    if nvidia.driver_version() is None:
        return "cpu"
    if not (reason := gpu_obstacle()):
        return "cuda"
    if not (interpreting() or nvidia.cards_are_hidden() or cards.is_forked()):
        message = f"arrays go to the CPU, as {reason}. FRONTEND_DEVICE=cpu chooses it without this warning"
        warnings.warn(message, RuntimeWarning, warning_level())
    return "cpu"


def _forget_gpus() -> None:
    """After a fork, check the GPUs again. The child may use one that its parent had only named."""
    _usable.difference_update(_named_gpus)
    if _named_gpus:
        _best_device.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_gpus)


def _start_interpreting() -> None:
    if _named_gpus or ("triton" in sys.modules and not interpreting()):
        raise RuntimeError(
            "device 'interpret' needs a process of its own: Triton is already set to compile for a GPU. "
            "Set TRITON_INTERPRET=1 before starting Python."
        )
    if not _has_triton():
        raise RuntimeError("device 'interpret' needs Triton, which is not installed; use device='cpu'")
    os.environ["TRITON_INTERPRET"] = "1"
    import tritonops.runtime.interpreter  # noqa: F401  a plugin's own `kernel[grid](...)` needs its fixes

    _open("interpret")


def _has_triton() -> bool:
    return importlib.util.find_spec("triton") is not None


def _cuda_name(name: str) -> str:
    index = int(name[5:]) if ":" in name else None
    if reason := gpu_obstacle(index):
        raise RuntimeError(f"device {name!r} was asked for, but no GPU is available: {reason}")
    return f"cuda:{cards.current() if index is None else index}"


def _open(name: str) -> Backend:
    if name != "interpret" and (reason := gpu_obstacle(int(name[5:]), ask_torch=True)):
        raise RuntimeError(f"this array is on {name}, but {reason}")
    from frontend._backends.triton.backend import TritonBackend

    _usable.add(name)
    return _backends.setdefault(name, TritonBackend(name))


hooks.default_device = resolve
