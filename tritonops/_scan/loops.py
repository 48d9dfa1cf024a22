"""Sequential loops for the reference, in lanes where a parallel scan would give another answer."""

import decimal
import itertools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

# While terms and growth stay below this, float64 loses only what is nearly subnormal.
HUGE = 2.0**64


def mended(
    loop: Callable[[list[float], list[float]], list[float]], growth: float, a: Tensor, b: Tensor, y: Tensor
) -> Tensor:
    """y, from `loop` in the lanes where a stretch of a multiplies past `growth`, or b is huge.

    All are float64, and their steps run along axis 0.
    """
    unsound = (b.abs() > HUGE).any(0)
    if (a.abs() > 1).any():
        logs = a.abs().log2().nan_to_num(0, 4096, -4096).cumsum(0)
        unsound |= (logs - logs.cummin(0).values.clamp(max=0) > math.log2(growth)).any(0)
    if not unsound.any():
        return y
    lanes = (tensor.movedim(0, -1)[unsound].tolist() for tensor in (a, b))
    y.movedim(0, -1)[unsound] = torch.tensor(list(map(loop, *lanes)), dtype=y.dtype, device=y.device)
    return y


def recurrence(a: Iterable[Any], b: Iterable[Any]) -> list[Any]:
    """h = a h + b, step by step. A zero state stays zero, even times infinity or NaN."""
    h = 0
    return [h := (h and factor * h) + term for factor, term in zip(a, b)]


def product_gradient(x: list[float], g: list[float]) -> list[float]:
    """The gradient of a running product, in `Decimal`s, which neither overflow nor underflow."""
    with decimal.localcontext(decimal.Context(60, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN, traps=[])):
        factors = list(map(decimal.Decimal, x))
        totals = recurrence([0, *factors[:0:-1]], map(decimal.Decimal, g[::-1]))[::-1]
        products = itertools.accumulate(factors, operator.mul, initial=decimal.Decimal(1))
        return [float(total and total * before) for total, before in zip(totals, products)]
