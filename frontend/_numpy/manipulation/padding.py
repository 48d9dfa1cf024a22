"""`pad`. Axes are padded in turn, so a corner comes from the padding of the earlier ones."""

from typing import Any

import numpy as np

from frontend._array.conversion import convert
from frontend._array.reading import on_host
from frontend._core.array import Array, node_of, wrap
from frontend._ir.indexing import gather
from frontend._ir.views import broadcast
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import as_axis, choice
from frontend._numpy.calls.axes import along
from frontend._numpy.calls.remembering import remembering
from frontend._numpy.statistics.quantiles import median

__all__ = ["pad"]

_STATISTICS: dict[str, Any] = {"maximum": xp.max, "minimum": xp.min, "mean": xp.mean, "median": median}
_OPTIONS: dict[str, tuple[str, Any] | None] = {
    "constant": ("constant_values", 0), "linear_ramp": ("end_values", 0), "edge": None, "wrap": None,
    "empty": None, "reflect": ("reflect_type", "even"), "symmetric": ("reflect_type", "even"),
    **dict.fromkeys(_STATISTICS, ("stat_length", None)),
}  # fmt: skip


def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Array:
    a = convert(array)
    if isinstance(pad_width, dict):
        given = {as_axis("pad", axis, a.ndim): np.broadcast_to(width, 2) for axis, width in pad_width.items()}
        pad_width = [given.get(axis, (0, 0)) for axis in range(a.ndim)]
    widths = _as_counts("pad_width", pad_width, a.ndim)
    if callable(mode):
        return _by_function(a, widths, mode, kwargs)
    name, default = _OPTIONS[choice("pad", "mode", mode, _OPTIONS)] or (None, None)
    if unknown := kwargs.keys() - {name}:
        raise ValueError(f"pad: mode {mode!r} does not take {', '.join(sorted(unknown))}")
    option = kwargs.get(name or "", default)
    if mode in ("constant", "empty"):
        value = convert(option, None, a.device) if kwargs else convert(0, a.dtype, a.device)
        return _with_constants(a, widths, value)

    for axis, pair in enumerate(widths):
        if any(pair) and not a.shape[axis]:
            raise ValueError(f"pad: mode {mode!r} cannot extend axis {axis}, which is empty")
    if mode in _STATISTICS:
        lengths = [(None, None)] * a.ndim if option is None else _as_counts("stat_length", option, a.ndim)
        sizes = {"widths": tuple(map(tuple, widths)), "lengths": tuple(map(tuple, lengths))}
        padded = _with_statistics(a, statistic=_STATISTICS[mode], **sizes)
        return xp.asfortranarray(padded) if a.flags.fnc else padded
    # Each axis that is joined triples the loads of a kernel that fuses them all.
    if a.device != "cpu" and sum(map(any, widths)) > 2 and mode != "linear_ramp" and option in (None, "even"):
        a = _gathered(a, widths=tuple(map(tuple, widths)), mode=mode)
    else:
        a = _joined(a, widths, mode, option)
    return a.copy("F" if convert(array).flags.fnc else "C") if isinstance(array, Array) else a.copy()


def _joined(a: Array, widths: list[list[int]], mode: str, option: Any) -> Array:
    for axis, pair in enumerate(widths):
        options: Any = option, option
        if mode == "linear_ramp":
            options = xp.broadcast_to(convert(option, None, a.device), (a.ndim, 2))[axis]
        if any(pair):
            rows = xp.moveaxis(a, axis, 0)
            after = _before(rows[::-1], pair[1], mode, options[1])[::-1]
            ends = [xp.moveaxis(end, 0, axis) for end in (_before(rows, pair[0], mode, options[0]), after)]
            a = xp.concatenate([ends[0], a, ends[1]], axis)
    return a


def _as_counts(name: str, given: Any, rank: int) -> list[list[int]]:
    counts = np.asarray(on_host(given))
    if counts.dtype.kind not in "iu":
        raise TypeError(f"pad: {name} must be integers, got {given!r}")
    if counts.min(initial=0) < 0:
        raise ValueError(f"pad: {name} cannot be negative, got {given!r}")
    return np.broadcast_to(counts, (rank, 2)).tolist()


def _with_constants(a: Array, widths: list[list[int]], values: Array) -> Array:
    shape = [before + size + after for size, (before, after) in zip(a.shape, widths)]
    padded = xp.full(
        shape, 0 if values.ndim else values, a.dtype, "F" if a.flags.fnc else "C", device=a.device
    )
    padded[tuple(slice(before, before + size) for size, (before, _) in zip(a.shape, widths))] = a
    for axis, (before, after) in enumerate(widths if values.ndim else ()):
        first, last = xp.broadcast_to(values, (a.ndim, 2))[axis]
        padded[along(axis, slice(before))] = first
        padded[along(axis, slice(shape[axis] - after, None))] = last
    return padded


@remembering
def _with_statistics(a: Array, *, widths: Any, lengths: Any, statistic: Any) -> Array:
    padded = _with_constants(a, widths, convert(0, a.dtype, a.device))
    inside = [slice(before, before + size) for size, (before, _) in zip(a.shape, widths)]
    for axis, ((before, after), (first, last)) in enumerate(zip(widths, lengths)):
        rows = xp.moveaxis(padded[(*[slice(None)] * (axis + 1), *inside[axis + 1 :])], axis, 0)
        own = rows[inside[axis]]
        start = statistic(own[:first], 0) if before else None
        end = start if before and first is None else statistic(own[::-1][:last], 0) if after else None
        for edge, value in ((rows[:before], start), (rows[len(rows) - after :], end)):
            if len(edge):
                edge[...] = value.round() if a.dtype.kind in "iu" else value  # type: ignore[union-attr]
    return padded


@remembering
def _gathered(a: Array, *, widths: tuple[tuple[int, int], ...], mode: str) -> Array:
    sources = []
    for size, (before, after) in zip(a.shape, widths):
        places = xp.arange(-before, size + after, device=a.device)
        if mode == "edge" or size <= 1:
            places = places.clip(0, size - 1)
        elif mode == "wrap":
            places = places % size
        else:
            period = 2 * size - 2 * (mode == "reflect")
            places = places % period
            places = xp.minimum(places, period - places - (mode == "symmetric"))
        sources.append(places)
    shape = tuple(map(len, sources))
    grids = [places.reshape(len(places), *[1] * (a.ndim - 1 - axis)) for axis, places in enumerate(sources)]
    return wrap(gather(node_of(a), [broadcast(node_of(grid), shape) for grid in grids]))


def _before(rows: Array, width: int, mode: str, option: Any) -> Array:
    """The `width` rows of padding that go before `rows`."""
    length, shape = len(rows), (width, *rows.shape[1:])
    if not width:
        return rows[:0]
    if mode == "wrap":
        return rows[length - width :] if width <= length else rows[np.arange(-width, 0) % length]
    if mode == "linear_ramp":
        return xp.linspace(option, rows[0], width, endpoint=False, dtype=rows.dtype)
    if mode == "edge" or length == 1:
        return xp.broadcast_to(rows[:1], shape)
    is_odd, skipped = choice("pad", "reflect_type", option, ("even", "odd")) == "odd", int(mode == "reflect")
    if not is_odd and width > length - skipped:
        return rows[np.pad(np.arange(length), (width, 0), "reflect" if skipped else "symmetric")[:width]]
    parts: list[Array] = []
    while sum(map(len, parts)) < width:
        rows = (2 * rows[:1] - rows[::-1]).astype(rows.dtype) if is_odd else rows[::-1]
        parts.insert(0, rows[: length - skipped])
    return parts[0][-width:] if len(parts) == 1 else xp.concatenate(parts)[-width:]


def _by_function(a: Array, widths: list[list[int]], function: Any, kwargs: dict[str, Any]) -> Array:
    padded = _with_constants(a, widths, convert(0, None, a.device))
    for axis, pair in enumerate(widths):
        rows = xp.moveaxis(padded, axis, -1)
        for index in np.ndindex(rows.shape[:-1]):
            function(rows[(*index, ...)], tuple(pair), axis, kwargs)
    return padded
