"""NumPy's error state. Kernels report no floating-point errors, so a request to act on one is refused."""

from typing import Any

import numpy as np


def _require_passive(op: str, actions: Any) -> None:
    for action in actions:
        if action not in (None, "ignore", "warn"):
            raise ValueError(
                f"{op}: {action!r} cannot be honoured, as arrays report no floating-point errors; "
                "config(check_nan=True) finds the op that makes a NaN"
            )


def seterr(
    all: Any = None, divide: Any = None, over: Any = None, under: Any = None, invalid: Any = None
) -> Any:
    _require_passive("seterr", (all, divide, over, under, invalid))
    return np.seterr(all, divide, over, under, invalid)


def errstate(**actions: Any) -> np.errstate:
    _require_passive("errstate", actions.values())
    return np.errstate(**actions)
