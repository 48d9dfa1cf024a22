"""Random numbers: NumPy's own streams, drawn at the call; and `device_rng`, which fuses."""

from typing import Any

import numpy as _np
from numpy.random import MT19937, PCG64, PCG64DXSM, SFC64, BitGenerator, Philox, SeedSequence

from frontend.random._device import DeviceGenerator, device_rng
from frontend.random._streams import Generator, RandomState, default_rng
from frontend.random._streams import global_stream as _global_stream

__all__ = [
    "MT19937", "PCG64", "PCG64DXSM", "SFC64", "BitGenerator", "DeviceGenerator", "Generator", "Philox",
    "RandomState", "SeedSequence", "default_rng", "device_rng",
]  # fmt: skip

# rand, randn, seed, shuffle and the rest.
_FUNCTIONS = [name for name in _np.random.__all__ if name not in __all__]
__all__ += _FUNCTIONS


def __getattr__(name: str) -> Any:
    if name not in _FUNCTIONS:
        raise AttributeError(f"module 'frontend.random' has no attribute {name!r}")
    globals()[name] = function = getattr(
        _global_stream, "random_sample" if name in ("ranf", "sample") else name
    )
    return function


def __dir__() -> list[str]:
    return __all__
