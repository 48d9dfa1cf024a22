"""Call a function whose one call stands for many: a step of a scan, or an example of a batch."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from frontend._core import staging
from frontend._core.location import caller, decode
from frontend._core.trees import leaves
from frontend._transforms.watching.inert import containers_within_reach
from frontend._transforms.watching.reads import Event, Reads
from frontend._transforms.watching.tracer import watched


def call_for_all(op: str, f: Callable[..., Any], args: Any, kwargs: dict[str, Any], outside: Any) -> Any:
    """Call `f`. If it has a side effect, undo its writes and raise. `outside` is as for `watched`."""
    containers = containers_within_reach([f, *outside])
    reads = Reads()
    try:
        returned = watched(reads, f, args, kwargs, outside) if containers is None else f(*args, **kwargs)
    finally:
        changed = [guard for guard in containers or () if not guard.holds()] + [
            guard
            for guard in reads.changes
            if (guard.is_draw() or not guard.is_cache) and type(guard.now()) is not ModuleType
        ]
        for guard in reversed(changed):
            guard.undo()
    fault = reads.advance or next((Event(guard.change(), guard.position) for guard in changed), None)
    if fault is not None:
        code = getattr(f, "__code__", None)
        line = decode(fault.position or (caller() if code is None else (code, 0)))
        raise RuntimeError(
            f"{op}: the function is recorded only once, but it {fault.what} ({line}); "
            "pass in what varies as an array, and return what you want to keep"
        )
    return returned


def call_rule(rule: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's derivative rule. Inside a loop or `vmap` it too runs only once, so it is checked."""
    stage = staging.current.get()
    if stage is None or stage.ops <= {"jit", "checkpoint"}:
        return rule(*args, **kwargs)
    return call_for_all(stage.op, rule, args, kwargs, leaves((args, kwargs)))
