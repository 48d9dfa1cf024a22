"""A whole program, with the sizes at which it runs."""

import functools
from collections.abc import Callable
from typing import Any


class Script:
    """`body(xp, *sizes)` builds its own inputs in the namespace `xp`, and returns an array."""

    def __init__(self, body: Callable[..., Any], sizes: dict[str, tuple[int, ...]]) -> None:
        self.body, self.sizes, self.__name__ = body, sizes, body.__name__

    def __call__(self, xp: Any, small: bool = False) -> Any:
        return self.at("small" if small else "full", xp)

    def at(self, size: str, xp: Any) -> Any:
        return self.body(xp, *self.sizes[size])


def sized(**sizes: tuple[int, ...]) -> Callable[[Callable[..., Any]], Script]:
    """`full` is for a GPU, `reduced` takes NumPy a second or a few, and `small` is for tests."""
    return functools.partial(Script, sizes=sizes)
