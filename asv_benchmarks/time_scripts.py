"""Time whole programs on the working tree, without asv, and print a row for each. Times are in milliseconds.

"x" is the speed-up of our first run over the fastest peer's, and "cold/" our cold time over the peer's.
Counts are for the first call, the second and the cold one.
"""

import argparse
import math
import statistics
import sys
import time
from collections.abc import Sequence

from .further_scripts import FURTHER
from .script_process import DEVICES, SCRIPTS
from .script_timing import CALLS, PATIENCE_SECONDS, Timing, measure
from .scripts import LARGE, LOOPS, RANDOM

_GROUPS = {"LOOPS": LOOPS, "LARGE": LARGE, "FURTHER": FURTHER, "RANDOM": RANDOM}
_MEANS = {"LOOPS+LARGE": LOOPS + LARGE, "FURTHER": FURTHER}
_COUNTS = ("plans", "launches", "compiles")


def _figures(timing: Timing, device: str, peers: Sequence[str], calls: Sequence[str]) -> dict[str, float]:
    columns = {call: 1e3 * timing.figure(device, call) for call in calls}
    for peer in peers:
        columns[peer] = 1e3 * timing.figure(peer, "first")
        if peer == peers[0]:
            columns |= {f"{peer} {call}": 1e3 * timing.figure(peer, call) for call in calls[1:]}
    if peers:
        known = [columns[peer] for peer in peers if not math.isnan(columns[peer])]
        columns["x"] = min(known, default=math.nan) / columns["first"]
        columns |= {f"x {peers[0]}": columns[peers[0]] / columns["first"]} if peers[1:] else {}
        columns |= {"cold/": columns["cold"] / columns[f"{peers[0]} cold"]} if "cold" in calls else {}
    return columns


def _number(value: float, digits: int = 0) -> str:
    return "-" if math.isnan(value) else f"{value:.{digits}f}"


def _print_row(name: str, cells: Sequence[str], counts: Sequence[str] = ()) -> None:
    print(f"{name:20}", *(f"{x:>10}" for x in cells), *(f"{x:>17}" for x in counts), flush=True)


def _cells(figures: dict[str, float]) -> list[str]:
    return [_number(value, 2 if value < 20 else 0) for value in figures.values()]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m asv_benchmarks.time_scripts", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"programs, or {', '.join(_GROUPS)}; by default all")
    parser.add_argument("--no-peers", action="store_true", help="run only frontend, with no reference")
    parser.add_argument("--device", choices=DEVICES, default="cuda", help="on cpu, the peer is NumPy")
    parser.add_argument("--size", choices=["full", "reduced", "small"], default="full")
    parser.add_argument("--once", action="store_true", help="only a first call, which suits cpu")
    parser.add_argument("--limit", type=float, default=PATIENCE_SECONDS, help="seconds for each process")
    return parser


def main(arguments: Sequence[str]) -> bool:
    parser, start = _parser(), time.perf_counter()
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.names if name not in SCRIPTS and name not in _GROUPS]:
        parser.error(f"there is no program {unknown[0]}: choose from {', '.join(SCRIPTS)}")
    chosen = [script for name in options.names for script in _GROUPS.get(name) or [SCRIPTS[name]]]
    sized = [script for script in SCRIPTS.values() if options.size in script.sizes]
    if lacking := [script for script in chosen if script not in sized]:
        parser.error(f"{lacking[0].__name__} has no {options.size} size")
    names = list(dict.fromkeys(script.__name__ for script in chosen or sized))
    device, calls = options.device, CALLS[:1] if options.once else CALLS
    peers = [] if options.no_peers else ["cupy", "numpy"] if device == "cuda" else ["numpy"]

    _print_row("", list(_figures(Timing(""), device, peers, calls)), _COUNTS)
    rows, failed = {}, []
    for timing in measure(names, options.size, device, peers, calls, options.limit):
        rows[timing.name] = _figures(timing, device, peers, calls)
        counts = ["/".join(_number(timing.figure(device, call, x)) for call in calls) for x in _COUNTS]
        _print_row(timing.name, _cells(rows[timing.name]), counts)
        for library, fault in timing.faults.items():
            failed.append(f"{timing.name} in {library}")
            print(f"FAILED {failed[-1]}: {fault}", flush=True)
    for title, scripts in _MEANS.items():
        if group := [rows[script.__name__] for script in scripts if script.__name__ in rows]:
            means = {column: statistics.geometric_mean(row[column] for row in group) for column in group[0]}
            _print_row(f"{title} ({len(group)})", _cells(means))
    print(f"{time.perf_counter() - start:.0f} seconds. Failed: {', '.join(failed) or 'none'}.")
    return not failed


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1:]) else 1)
