"""Rows as Markdown."""

import math
import statistics
from collections.abc import Callable, Sequence

from asv_tools.goals import outcomes
from asv_tools.rows import FASTEST, Row

_PEER_NAMES = {"jax": "JAX", "cupy": "CuPy", "cudnn": "cuDNN", "tf32": "cuDNN, TF32", "numpy": "NumPy"}
_SCRIPTS = {"Scripts": "simulations and loops", "FurtherScripts": "of other kinds"}
_CLEAR_LOSS = 1.25
# The rows of the README's table of kernels, each with its benchmark classes.
_FAMILIES = {
    "gemv, ger_, outer": ("Gemv", "Ger", "Outer"),
    "block-sparse products": ("BlockGemv", "BlockOuter"),
    "pooling, forward and backward": ("ProbMaxPool", "Pool2d", "AdaptivePool", "SlidingPool"),
    "scans": ("Cumsum", "ScanGradient", "LinearRecurrence", "RecurrenceGradient"),
    "CTC, forward and backward": ("CTC", "RandomBatches"),
    "CTC alignment": ("Align",),
    "CTC beam search with a 4-gram model": ("BeamSearchWithModel",),
    "transducer, forward and backward": ("Transducer",),
    "selective scan, forward and backward": ("SelectiveScan",),
    "GRU and LSTM, forward and backward": ("Layers", "GRU"),
}


def _markdown(columns: dict[str, list[str]]) -> str:
    shown = {title: cells for title, cells in columns.items() if any(cells)}
    lines = [list(shown), ["---"] * len(shown), *zip(*shown.values())]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _number(value: float, digits: int = 0) -> str:
    return "" if math.isnan(value) else f"{value:.{digits}f}"


def _ratio(value: float) -> str:
    return _number(value, 2 if value < 2 else 1 if value < 100 else 0)


def workloads(rows: Sequence[Row], extras: Sequence[str]) -> str:
    """Times in microseconds. `extras` may name "launches", "compiles", "memory" and "milliseconds".

    With "wall", there is no column for the GPU alone.
    """
    unit = 1e-3 if "milliseconds" in extras else 1e-6

    def column(value: Callable[[Row], float], unit: float = unit) -> list[str]:
        return [_number(value(row) / unit) for row in rows]

    columns = {"workload": [row.workload.replace("*", r"\*") for row in rows]}
    columns["floor"] = column(lambda row: row.figure("time") / row.figure("ratio_to_floor"))
    for name in dict.fromkeys(name for row in rows for name in row.ours):
        columns[name] = column(lambda row, name=name: row.figure("time", name))  # type: ignore[misc]
    if "wall" not in extras:
        columns["GPU alone"] = column(lambda row: row.figure("device_time"))
    for peer in dict.fromkeys(peer for row in rows for peer in row.peers if peer != FASTEST):
        columns[_PEER_NAMES.get(peer, peer)] = [_number(row.peers.get(peer, math.nan) / unit) for row in rows]
    columns["speed-up"] = [_ratio(row.speed_up()) for row in rows]
    for count in ("launches", "compiles"):
        if count in extras:
            columns[count] = [_number(row.figure(count), 0) for row in rows]
    if "memory" in extras:
        columns["MB"] = column(lambda row: row.figure("peak_memory"), 1e6)
    columns["goal"] = ["; ".join(map(str, outcomes(row))) for row in rows]
    return _markdown(columns)


def scripts(rows: Sequence[Row]) -> str:
    """Times in milliseconds, for each call in ours and in CuPy."""

    def column(figure: str, call: str, unit: float = 1e-3) -> list[str]:
        return [_number(row.figure(figure, call) / unit) for row in rows]

    columns = {"workload": [row.workload for row in rows], "NumPy": column("numpy", "first")}
    for call in ("first", "again", "cold"):
        columns |= {f"CuPy {call}": column("cupy", call), call: column("time", call)}
    columns["speed-up"] = [_ratio(row.speed_up()) for row in rows]
    columns |= {"launches": column("launches", "first", 1), "compiles": column("compiles", "cold", 1)}
    columns["goal"] = ["; ".join(map(str, outcomes(row))) for row in rows]
    return _markdown(columns)


def _span(values: Sequence[float]) -> str:
    known = [value for value in values if not math.isnan(value)]
    return " to ".join(dict.fromkeys(map(_ratio, (min(known), max(known))))) if known else ""


def _whole_programs(rows: Sequence[Row]) -> dict[str, list[str]]:
    means = [row for row in rows if row.group in _SCRIPTS and row.is_mean]
    classes = [(mean, [row for row in rows if row.group == mean.group and row is not mean]) for mean in means]
    ratios: dict[str, Callable[[Row], float]] = {
        "first run: speed-up over the faster of CuPy and NumPy": Row.speed_up,
        "second call: speed-up over CuPy": lambda row: 1 / row.over_cupy("again"),
        "empty caches: time over CuPy's": lambda row: row.over_cupy("cold"),
    }
    names = [f"{len(each)} {_SCRIPTS[mean.group]}" for mean, each in classes]
    return {"whole NumPy programs on large arrays, unchanged": names} | {
        title: [f"{_ratio(ratio(mean))} ({_span([*map(ratio, each)])})" for mean, each in classes]
        for title, ratio in ratios.items()
    }


def is_notable(row: Row) -> bool:
    """Whether the workload has a goal, or is clearly slower than a peer."""
    return bool(outcomes(row)) or row.speed_up() < 1 / _CLEAR_LOSS


def is_in_a_family(row: Row) -> bool:
    return any(row.group in groups for groups in _FAMILIES.values())


def _kernels(rows: Sequence[Row]) -> dict[str, list[str]]:
    """Ranges over all of a family's workloads: those that have a goal tend to be its best."""
    families = {name: [row for row in rows if row.group in groups] for name, groups in _FAMILIES.items()}
    measured = list(filter(None, families.values()))
    return {
        "kernels": [name for name, family in families.items() if family],
        "workloads": [str(len(family)) for family in measured],
        "time over the memory floor": [_span([row.figure("ratio_to_floor") for row in f]) for f in measured],
        "speed-up over the fastest peer": [_span([row.speed_up() for row in f]) for f in measured],
    }


def headline(rows: Sequence[Row]) -> str:
    """Whole programs, the everyday ones, the families of kernels, and the goals that were missed."""
    everyday = [row for row in rows if row.group == "Applications" and not row.is_mean]
    programs = {f"{len(everyday)} everyday NumPy programs": ["with no decorator", "under `jit`"]}
    for title, peers in (
        ("eager torch and CuPy", ("eager", "cupy")),
        ("`torch.compile` and JAX", ("compile", "jax")),
    ):
        speed_ups = [[row.speed_up(name, peers) for row in everyday] for name in ("frontend", "jit")]
        cells = [f"{_ratio(statistics.geometric_mean(values))} ({_span(values)})" for values in speed_ups]
        programs[f"speed-up over the faster of {title}"] = cells

    small = [row for row in rows if row.group == "SmallPrograms"]
    tiny = {f"{len(small) - 1} programs on tiny arrays": ["time over NumPy's"]}
    for device in small[0].ours if small else ():
        *ratios, mean = (1 / row.speed_up(device) for row in small)
        tiny[f"on `{device}`"] = [f"{_ratio(mean)} ({_span(ratios)})"]

    judged = [row for row in rows if outcomes(row)]
    missed = [(row, one) for row in judged for one in outcomes(row) if not one.met]
    met = sum(all(one.met for one in outcomes(row)) for row in judged)
    verdict = f"{met} of the {len(judged)} workloads that have a goal meet it."
    misses = {"workload": [row.workload for row, _ in missed], "goal": [str(one) for _, one in missed]}
    whole = [_whole_programs(rows)] * any(row.group in _SCRIPTS for row in rows)
    tables = [*whole, programs, *[tiny] * bool(small), _kernels(rows)]
    return "\n\n".join([*map(_markdown, tables), verdict, *[_markdown(misses)] * bool(missed)])
