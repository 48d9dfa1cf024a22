"""How frames are scored, and the checks of what alignment adds to CTC's arguments."""

import math
import operator
from typing import NamedTuple

from tritonops.runtime.operands import require_integer, require_real

# Symbols are int32 in the kernels.
_LARGEST_SYMBOL = 2**31 - 1


class Scoring(NamedTuple):
    blank: int
    normalize: bool
    wildcard: int  # -1 for none
    wildcard_penalty: float


def checked_symbol(op: str, name: str, symbol: int) -> int:
    require_integer(op, name, symbol)
    symbol = operator.index(symbol)
    if not 0 <= symbol <= _LARGEST_SYMBOL:
        raise ValueError(f"{op}: {name} must be from 0 to {_LARGEST_SYMBOL}, got {symbol}")
    return symbol


def checked_label(op: str, name: str, label: int | None, blank: int) -> int:
    """A symbol other than the blank, or -1 for None."""
    if label is None:
        return -1
    if (label := checked_symbol(op, name, label)) == blank:
        raise ValueError(f"{op}: {name} {label} is the blank")
    return label


def checked_penalty(op: str, penalty: float) -> float:
    require_real(op, "wildcard_penalty", penalty)
    if not 0 <= penalty < math.inf:
        raise ValueError(f"{op}: wildcard_penalty must be finite and not negative, got {penalty}")
    return float(penalty)
