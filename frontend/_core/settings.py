"""The settings in force, which `frontend.config` changes, and the stage that is being recorded."""

import os
import sys
from contextvars import ContextVar
from typing import Any

import cython

if not cython.compiled:
    get_value = ContextVar.get

FIELDS = ("device", "eager", "exclude", "deterministic", "tf32", "check_nan", "host_limit")
DEFAULT_HOST_LIMIT = 2**16  # docs/architecture.md has the reasons
INTERPRET = sys.intern("interpret")


def _limit_of_the_environment() -> int | None:
    text = os.environ.get("FRONTEND_HOST_LIMIT", "").strip()
    if text and not text.isdecimal():
        raise ValueError(f"FRONTEND_HOST_LIMIT must be a whole number of bytes, got {text!r}")
    return int(text) if text else None


_FROM_THE_ENVIRONMENT = _limit_of_the_environment()


class Settings:
    """Immutable. A `device` or `host_limit` of None leaves the choice to the environment."""

    def __init__(
        self, device: str | None = None, eager: bool = False, exclude: frozenset[str] = frozenset(),
        deterministic: bool = False, tf32: bool = False, check_nan: bool = False,
        host_limit: int | None = None,
    ) -> None:  # fmt: skip
        self.device, self.eager, self.exclude, self.deterministic = device, eager, exclude, deterministic
        self.tf32, self.check_nan, self.host_limit = tf32, check_nan, host_limit
        self.values: tuple[Any, ...] = (device, eager, exclude, deterministic, tf32, check_nan, host_limit)
        self._hash = hash(self.values)
        self.runs_each_op = eager or check_nan
        limit = 0 if check_nan else _FROM_THE_ENVIRONMENT if host_limit is None else host_limit
        self._limit = DEFAULT_HOST_LIMIT if limit is None else min(limit, 2**56)
        self._interpreter_limit = 0 if limit is None else self._limit

    def changed(self, **changes: Any) -> "Settings":
        return Settings(**{**dict(zip(FIELDS, self.values)), **changes})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Settings) and self.values == other.values

    def __hash__(self) -> int:
        return self._hash


_kept = Settings()  # for every thread that is in no `with config(...)` block
_scoped: ContextVar[Settings | None] = ContextVar("frontend settings", default=None)
_stage: ContextVar[Any] = ContextVar("frontend stage", default=None)
scoped, stage = _scoped, _stage
_scoped.set(None)  # Python caches the look-up only of a variable that is set
_stages = 0  # the stages open in all threads. While 0, an op skips the context variable


def count_stages(change: int) -> None:
    global _stages
    _stages += change


def kept() -> Settings:
    return _kept


def keep(settings: Settings) -> None:
    global _kept
    _kept = settings


def current() -> Settings:
    found = get_value(_scoped)
    return _kept if found is None else found


def current_stage() -> Any:
    return get_value(_stage) if _stages else None


def host_limit(device: str) -> int:
    """The most bytes of a small array. It is 0 while a function is recorded on placeholders."""
    if _stages and get_value(_stage) is not None:
        return 0
    now = current()
    return now._interpreter_limit if device is INTERPRET else now._limit


def default_device() -> str | None:
    """The device that the settings or FRONTEND_DEVICE name, if any."""
    if (device := current().device) is not None:
        return device
    if cython.compiled:  # `os.environ` would take longer than making a small array
        text = getenv(b"FRONTEND_DEVICE")
        return os.fsdecode(text) if text else None
    else:
        return os.environ.get("FRONTEND_DEVICE")


def is_deterministic() -> bool:
    # Another thread may be half way through importing torch.
    torch_says = getattr(sys.modules.get("torch"), "are_deterministic_algorithms_enabled", bool)
    return current().deterministic or torch_says()


class HostOff:
    """A block in which every op is recorded and none runs on the host, for code that inspects the graph."""

    def __enter__(self) -> None:
        self._outer = get_value(_scoped)
        if current()._limit:
            _scoped.set(current().changed(host_limit=0))

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        _scoped.set(self._outer)
