"""Change the settings, for a block or for good."""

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
    """

    def __call__(self, **changes: Any) -> AbstractContextManager[None]:
        return _scope(_checked(changes))

    def set(self, **changes: Any) -> None:
        changes = _checked(changes)
        settings.kept = settings.kept._replace(**changes)
        settings.watchful_everywhere = settings.kept.eager or settings.kept.check_nan
        scoped = settings.scoped.get()
        if scoped is not None:
            settings.scoped.set(scoped._replace(**changes))
            settings.watchful.set(True)


config = Config()


@contextmanager
def _scope(changes: dict[str, Any]) -> Iterator[None]:
    new = settings.current()._replace(**changes)
    token = settings.scoped.set(new)
    watch = settings.watchful.set(settings.watchful.get() or new.eager or new.check_nan)
    try:
        yield
    finally:
        settings.watchful.reset(watch)
        settings.scoped.reset(token)


def _checked(changes: dict[str, Any]) -> dict[str, Any]:
    known = settings.Settings._fields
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
