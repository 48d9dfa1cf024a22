"""Stand-ins for NVIDIA's libraries, as ctypes would load them. The driver has no cuInit to call."""

import ctypes
import os

from _tritonops import nvidia

A100, V100 = ("A100", 8, 0), ("V100", 7, 0)


def _give(*pairs):
    """Fill each place, which is a buffer or comes from `byref`, and report success."""
    for place, value in pairs:
        getattr(place, "_obj", place).value = value
    return 0


class Driver:
    has_started = False

    def cuDriverGetVersion(self, version):
        return _give((version, 13000))

    def cuDeviceGetCount(self, count):
        return _give((count, 1)) if self.has_started else 3


class Management:
    def __init__(self, *cards, is_split=False, status=0):
        self.nvmlInit_v2 = self.nvmlShutdown = lambda: status
        self.nvmlDeviceGetCount_v2 = lambda count: _give((count, len(cards)))
        self.nvmlDeviceGetHandleByIndex_v2 = lambda index, handle: _give((handle, index + 1))
        self.nvmlDeviceGetName = lambda card, name, _: _give((name, cards[card.value - 1][0].encode()))
        self.nvmlDeviceGetUUID = lambda card, uuid, _: _give((uuid, b"GPU-%d" % (card.value - 1)))
        self.nvmlDeviceGetMigMode = lambda card, now, later: _give((now, 1)) if is_split else 3
        self.nvmlDeviceGetCudaComputeCapability = lambda card, *parts: _give(
            *zip(parts, cards[card.value - 1][1:])
        )


def install():
    """For the rest of the process, one A100. Returns the driver."""
    libraries, load = {"libcuda.so.1": Driver(), "libnvidia-ml.so.1": Management(A100)}, ctypes.CDLL
    ctypes.CDLL = lambda name, *args: libraries.get(name) or load(name, *args)
    nvidia._DEVICE_FILES = [os.devnull]
    return libraries["libcuda.so.1"]
