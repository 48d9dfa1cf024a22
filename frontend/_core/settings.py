"""The settings in force. `frontend.config` changes them."""

import sys
from contextvars import ContextVar
from typing import NamedTuple


class Settings(NamedTuple):
    device: str | None = None  # None: FRONTEND_DEVICE, else a GPU if there is one
    eager: bool = False
    exclude: frozenset[str] = frozenset()
    deterministic: bool = False
    tf32: bool = False
    check_nan: bool = False


kept = Settings()  # for every thread that is in no `with config(...)` block
scoped: ContextVar[Settings | None] = ContextVar("frontend settings", default=None)


# Whether this context may have to look at each op as it is recorded. Reading it is the quickest test.
watchful: ContextVar[bool] = ContextVar("frontend watchful", default=False)
watchful_everywhere = False


def current() -> Settings:
    return scoped.get() or kept


def is_deterministic() -> bool:
    torch = sys.modules.get("torch")
    return current().deterministic or (torch is not None and torch.are_deterministic_algorithms_enabled())
