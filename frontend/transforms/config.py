"""Change the settings, for a block or for good."""

import dataclasses
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from frontend.backends.devices import resolve
from frontend.graph import settings
from frontend.runtime.plans import rewrite_names


class Config:
    """`with config(...)` changes settings for a block, in this thread; `config.set(...)` keeps them.

    device: where new arrays go. eager: run each op at the call. exclude: names of rewrites to leave
    out. deterministic: repeat results bit for bit. tf32: let float32 matrix products round to TF32.
    """

    def __call__(self, **changes: Any) -> AbstractContextManager[None]:
        return _scope(_checked(changes))

    def set(self, **changes: Any) -> None:
        changes = _checked(changes)
        settings.kept = dataclasses.replace(settings.kept, **changes)
        scoped = settings.scoped.get()
        if scoped is not None:
            settings.scoped.set(dataclasses.replace(scoped, **changes))


config = Config()


@contextmanager
def _scope(changes: dict[str, Any]) -> Iterator[None]:
    token = settings.scoped.set(dataclasses.replace(settings.current(), **changes))
    try:
        yield
    finally:
        settings.scoped.reset(token)


def _checked(changes: dict[str, Any]) -> dict[str, Any]:
    known = [field.name for field in dataclasses.fields(settings.Settings)]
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
        elif value in (True, False):
            checked[name] = bool(value)
        else:
            raise TypeError(f"config: {name} must be True or False, got {value!r}")
    return checked
