"""Change the settings, for a block or for good."""

import operator
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from frontend._backends.devices import resolve
from frontend._core import settings
from frontend._runtime.plans import rewrite_names


class Config:
    """`with config(...)` changes settings for a block, in this thread; `config.set(...)` keeps them.

    device: where new arrays go. eager: run each op at the call. exclude: names of rewrites to leave
    out. deterministic: repeat results bit for bit. tf32: let float32 matrix products round to TF32.
    check_nan: run each op at the call, and raise FloatingPointError at the first that makes a NaN.
    host_limit: the most bytes of an array whose ops run at their call, on the host. 0 records them all.
    """

    def __call__(self, **changes: Any) -> AbstractContextManager[None]:
        return _scope(_checked(changes))

    def set(self, **changes: Any) -> None:
        changes = _checked(changes)
        settings.keep(settings.kept().changed(**changes))
        scoped = settings.scoped.get()
        if scoped is not None:
            settings.scoped.set(scoped.changed(**changes))


config = Config()


@contextmanager
def _scope(changes: dict[str, Any]) -> Iterator[None]:
    token = settings.scoped.set(settings.current().changed(**changes))
    try:
        yield
    finally:
        settings.scoped.reset(token)


def _checked(changes: dict[str, Any]) -> dict[str, Any]:
    known = settings.FIELDS
    checked: dict[str, Any] = {}
    for name, value in changes.items():
        if name not in known:
            raise TypeError(f"config: unknown setting {name!r}; there are {', '.join(known)}")
        if name == "device":
            checked[name] = None if value is None else resolve(value)
        elif name == "exclude":
            checked[name] = names = frozenset([value] if isinstance(value, str) else value or ())
            if not names <= rewrite_names():
                unknown, rewrites = sorted(names - rewrite_names()), sorted(rewrite_names())
                raise ValueError(
                    f"config: no rewrite is named {', '.join(unknown)}; there are {', '.join(rewrites)}"
                )
        elif name == "host_limit":
            checked[name] = None if value is None else _as_bytes(value)
        elif value in (True, False):
            checked[name] = bool(value)
        else:
            raise TypeError(f"config: {name} must be True or False, got {value!r}")
    return checked


def _as_bytes(value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"config: host_limit must be a whole number of bytes, got {value!r}")
    if operator.index(value) < 0:
        raise ValueError(f"config: host_limit cannot be negative, got {value}")
    return operator.index(value)
