"""Closed-form inputs for whole programs, as each library's random draws differ."""

from typing import Any


def scatter(xp: Any, n: int, k: int) -> Any:
    """n well-spread numbers in [0, 1), exactly the same in every namespace; k picks the sequence."""
    i = xp.arange(1, n + 1, dtype=xp.int64)
    p = 2147483647
    h = (i * (48271 + 7919 * k)) % p
    h = (h * h + i + k) % p
    return ((h * h + 12345) % p) / p
