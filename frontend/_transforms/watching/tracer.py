"""Call a function, and follow those of its frames that run the user's code."""

import collections
import gc
import sys
import types
from collections.abc import Callable
from typing import Any

from frontend._core.flush import is_flushing
from frontend._core.records import observers
from frontend._transforms.watching import events
from frontend._transforms.watching.frames import Shadow, is_watched
from frontend._transforms.watching.guards import HOST_DRAW
from frontend._transforms.watching.libraries import INSTALLED, SUPPORTING, package, takes_entropy
from frontend._transforms.watching.reads import Reads

# Nothing that runs inside an import is the function's doing.
_IMPORT_MACHINERY = ("importlib._bootstrap", "_frozen_importlib")
# These modules change the user's data. What any other library changes is assumed to be its own cache.
_ON_USERS_DATA = ("collections", "collections_abc", "heapq", "os", "queue", "random")


def watched(reads: Reads, f: Callable[..., Any], args: Any, kwargs: dict[str, Any], outside: Any) -> Any:
    """Call `f`, and note what it reads. `outside` lists the caller's own objects among the arguments."""
    reads.expose(reads.hold(f))
    for value in outside:
        reads.hold(value)
    given = (*args, *kwargs.values()) if is_watched(f) else ()
    unseen = collections.Counter(map(id, outside)) - collections.Counter(map(id, given))
    reads.expose(*[value for value in outside if id(value) in unseen])
    tracer, collects = _Tracer(reads, id(sys._getframe())), gc.isenabled()
    token = observers.set((*observers.get(), reads.attributes.of_record))
    try:
        gc.disable()  # its callbacks and finalisers would pass for the function's own code
        return events.reporting(tracer, f, args, kwargs)
    finally:
        observers.reset(token)
        if collects:
            gc.enable()
        reads.frame = None
        if not tracer.gets_events or tracer.running:
            reads.cannot_guard("runs where a debugger keeps it from being watched")
        tracer.running.clear()
        reads.finish()


class _Tracer:
    def __init__(self, reads: Reads, root: int) -> None:
        self.gets_events = False
        self.running: dict[types.FrameType, tuple[Shadow, bool]] = {}  # each with its `in_library`
        self._reads, self._root = reads, root
        self._codes: dict[int, types.CodeType] = {}  # all followed code, and the functions defined in it
        self._home: str | None = None  # the package of the first frame

    def start(self, frame: types.FrameType) -> bool:
        reads, code, home = self._reads, frame.f_code, package(frame.f_globals.get("__name__"))
        if home == "random" and takes_entropy(frame) and not self._is_ignored(frame):
            reads.advances(HOST_DRAW)
        is_expected = id(code) in self._codes or reads.expects(code)
        is_users = is_expected or frame.f_back in self.running
        self._home = self._home or (home if is_users and home not in SUPPORTING else None)
        is_library = home in SUPPORTING or (home != self._home and code.co_filename.startswith(INSTALLED))
        if (is_library and not is_users) or self._is_ignored(frame):
            return False
        reads.frame, reads.in_library = frame, is_library and home not in ("", *_ON_USERS_DATA)
        if not is_expected and not is_library and code.co_name != "<module>":
            # The function object was never seen, so its closure and defaults have no guards.
            reads.cannot_guard(f"reaches {code.co_name} in a way that cannot be followed")
        self._codes |= {id(x): x for x in (code, *code.co_consts) if type(x) is types.CodeType}
        self.running[frame] = Shadow(reads, frame), reads.in_library
        reads.attempt(reads.enter, frame)
        return True

    def _is_ignored(self, frame: types.FrameType | None) -> bool:
        if is_flushing():  # a plugin that a flush runs is not the function's doing
            return True
        while frame is not None and id(frame) != self._root and frame not in self.running:
            if frame.f_globals.get("__name__") in _IMPORT_MACHINERY:
                return True
            frame = frame.f_back
        return False

    def step(self, frame: types.FrameType, error: BaseException | None = None) -> None:
        if frame in self.running:
            reads = self._reads
            reads.frame, (shadow, reads.in_library) = frame, self.running[frame]
            reads.attempt(shadow.step) if error is None else reads.attempt(shadow.raised, error)

    def leave(self, frame: types.FrameType) -> None:
        self.running.pop(frame, None)
