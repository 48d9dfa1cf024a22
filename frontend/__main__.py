"""`python -m frontend`: report the versions and the device, and check a few results on it."""

import importlib.metadata
import os
import platform
import sys
import traceback
from collections.abc import Callable

import numpy as np

import frontend as fnp
from _tritonops import cards
from frontend._backends.devices import backend_of, gpu_obstacle
from frontend._core import COMPILED

_X = np.random.default_rng(0).standard_normal((37, 129), np.float32)
_WIDE = _X.astype(np.float64)
_SOFTMAX = np.exp(_WIDE) / np.exp(_WIDE).sum(1, keepdims=True)

# What we compute from _X, and its value in float64.
_CHECKS: dict[str, tuple[Callable[[fnp.Array], fnp.Array], np.ndarray]] = {
    "a fused softmax": (lambda x: fnp.exp(x) / fnp.exp(x).sum(1, keepdims=True), _SOFTMAX),
    "a gradient": (fnp.grad(lambda x: fnp.log(fnp.exp(x).sum(1)).sum()), _SOFTMAX),
    "a matrix times a vector": (lambda x: x @ x[0], _WIDE @ _WIDE[0]),
    "a product of matrices": (lambda x: x @ x.T, _WIDE @ _WIDE.T),
    "a scan": (lambda x: x.cumsum(1), _WIDE.cumsum(1)),
}


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def _report_core() -> None:
    if COMPILED:
        print("core       compiled")
        return
    print(
        "core       not compiled: the results are the same, but each op costs the host about ten times more"
    )
    if os.environ.get("FRONTEND_COMPILED") == "0":
        print("           FRONTEND_COMPILED=0 asks for that")
    else:
        print("           Get a C compiler and Python's headers, then install again or run `make core`")


def _report_device() -> None:
    device = fnp.zeros(()).device
    if not device.startswith("cuda"):
        print(f"device     {device}\nGPU        not used, as {gpu_obstacle() or _what_chose(device)}")
        return
    backend_of(device)  # torch may yet refuse a card that the driver's tools list
    import torch

    from tritonops.runtime import graphs, internals

    card, obstacle = torch.cuda.get_device_properties(device), internals.obstacle()
    architecture = 10 * card.major + card.minor
    print(
        f"device     {device}, {card.name}, sm_{architecture}, {card.total_memory / 2**30:.0f} GiB, "
        f"CUDA {torch.version.cuda}"
    )
    if architecture < cards.OLDEST_TESTED:
        print(f"card       older than sm_{cards.OLDEST_TESTED}, so some kernels will fail to compile or load")
    if not cards.is_fast_in_float64(card.name):
        print("float64    slow on this card. It is NumPy's default, so pass dtype=float32 where that will do")
    print("launches  ", f"through Triton's public call, as {obstacle}" if obstacle else "direct")
    if not graphs.can_capture():
        print("graphs     none, as torch's own caching allocator is not in use: small kernels cost more")


def _what_chose(device: str) -> str:
    return f"FRONTEND_DEVICE is {device}" if os.environ.get("FRONTEND_DEVICE") else f"the default is {device}"


def _passes(name: str) -> bool:
    function, expected = _CHECKS[name]
    try:
        with fnp.config(host_limit=0):  # or NumPy would do the work
            np.testing.assert_allclose(function(fnp.array(_X)), expected, 0, 1e-5 * abs(expected).max())
    except Exception:
        print(f"FAILED     {name}\n{traceback.format_exc()}")
        return False
    print(f"ok         {name}")
    return True


def _main() -> None:
    print(f"tritonops  {fnp.__version__}\npython     {platform.python_version()}")
    for package in ("numpy", "scipy", "torch", "triton"):
        print(f"{package:10} {_version(package)}")
    _report_core()
    plugins = importlib.metadata.entry_points(group="tritonops.plugins")
    print("plugins   ", ", ".join(sorted(plugins.names)) or "none")
    try:
        _report_device()
    except (ImportError, RuntimeError, ValueError) as error:
        sys.exit(f"FAILED     to open the device: {error}")
    outcomes = [_passes(name) for name in _CHECKS]
    sys.exit(0 if all(outcomes) else 1)


if __name__ == "__main__":
    _main()
