"""The hash behind `device_rng`, as an elementwise op."""

from typing import Any

import numpy as np

from frontend._ir import elementwise as ops

_MULTIPLIERS, _KEY_STEPS, _ROUNDS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85), 10


def _numpy_philox(params: Any, counter: np.ndarray, key: np.ndarray) -> np.ndarray:
    low = np.uint64(2**32 - 1)
    a, b, c, d = counter & low, counter >> 32, np.uint64(0), np.uint64(0)
    for turn in range(_ROUNDS):
        keys = [(half + turn * step) & low for half, step in zip((key & low, key >> 32), _KEY_STEPS)]
        first, second = a * _MULTIPLIERS[0], c * _MULTIPLIERS[1]
        a, b, c, d = (second >> 32) ^ b ^ keys[0], second & low, (first >> 32) ^ d ^ keys[1], first & low
    return a | b << 32


# The first two words of Philox 4x32-10 (Salmon and others, 2011).
philox = ops.Elementwise("philox", "fx.philox({0}, {1})", None, _numpy_philox)
