"""Compare what a plugin returned with what its type rule declared."""

from collections.abc import Mapping, Sequence
from typing import Any

from frontend._core.types import Type


def plugin_results(
    op: str, returned: Any, declared: Sequence[tuple[int | None, Type]], several: bool
) -> Mapping[int, Any]:
    """What a plugin returned, by slot."""
    values = returned if several else [returned]
    if not isinstance(values, tuple | list) or len(values) != len(declared):
        raise TypeError(
            f"{op}: the type rule declares {len(declared)} outputs, but the implementation returned otherwise"
        )
    return {slot: value for (slot, _), value in zip(declared, values) if slot is not None}


def wrong_result(op: str, value: Any, type: Type) -> TypeError:
    got = f"{value.dtype}{list(value.shape)}" if hasattr(value, "dtype") else repr(value)
    where = f" on {value.device}" if hasattr(value, "device") else ""
    return TypeError(
        f"{op}: the type rule declares {type} on {type.device}, but the implementation returned {got}{where}"
    )
