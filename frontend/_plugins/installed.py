"""Import the plugins that other packages announce, when rewrites are first needed."""

import contextvars
import functools
import sys
import warnings
from typing import TYPE_CHECKING, Any

from frontend._core.location import warning_level
from frontend._core.locking import lock
from frontend._plugins.rewrites import held_back
from frontend._runtime import plans

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

_GROUP = "tritonops.plugins"


@functools.cache
def _waiting() -> list["EntryPoint"]:
    """The plugins not yet loaded, with the next one last. Sorting gives rewrites one order everywhere."""
    from importlib.metadata import entry_points  # slow to import

    try:
        return sorted(entry_points(group=_GROUP), key=lambda entry: (entry.name, entry.value), reverse=True)
    except Exception as error:  # any package's metadata may be damaged
        _warn(f"the installed plugins cannot be listed, so none is used: {error!r}")
        return []


def load_installed() -> None:
    with lock:
        waiting = _waiting()
        while waiting:
            entry = waiting.pop()
            try:
                contextvars.Context().run(_load, entry)  # apart from the caller's settings and transforms
            except (Exception, SystemExit) as error:
                _warn(f"the plugin {entry.name!r} ({entry.value}) failed to load, and is left out: {error!r}")
            except KeyboardInterrupt:
                waiting.append(entry)
                raise


def _load(entry: "EntryPoint") -> None:
    if entry.attr:
        raise ValueError(f"an entry point in {_GROUP} must name a module, with no ':'")
    held_back.set(added := list[Any]())
    try:
        entry.load()
    except BaseException:
        # A module that failed may lack what its rules use. Keep those of the modules that did import.
        added[:] = [(identity, rewrite) for identity, rewrite in added if identity.module in sys.modules]
        raise
    finally:
        for identity, rewrite in added:
            plans.add_rewrite(identity, rewrite)


def _warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, warning_level())


plans.before_planning.append(load_installed)
