"""One run's figures, by workload."""

import math
import statistics
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from frontend.benchmark._figures import Figures, is_measured

MEANS = {
    "SmallPrograms": "small programs, geometric mean",
    "Scripts": "scripts, geometric mean",
    "FurtherScripts": "further scripts, geometric mean",
    "Applications": "everyday programs, geometric mean",
    "Sweep": "all calls that CuPy has, geometric mean",
}
FASTEST = "fastest"  # a mean's peer: the fastest one of each workload


@dataclass
class Row:
    group: str  # the benchmark's class
    workload: str
    # By implementation, then figure. A peer's name gives the peer's time, as measured beside that one.
    ours: dict[str, dict[str, float]] = field(default_factory=dict)
    peers: dict[str, float] = field(default_factory=dict)  # their times, beside the first implementation

    @property
    def is_mean(self) -> bool:
        return self.workload in MEANS.values()

    def figure(self, name: str, implementation: str = "") -> float:
        """By default, of the first implementation."""
        return self.ours.get(implementation or next(iter(self.ours)), {}).get(name, math.nan)

    def speed_up(self, implementation: str = "", over: Collection[str] = ()) -> float:
        """Over the fastest of the peers in `over`, by default of all."""
        times = [time for peer, time in self.peers.items() if not over or peer in over]
        return min(times, default=math.nan) / self.figure("time", implementation)

    def over_cupy(self, call: str) -> float:
        """Our time over CuPy's, at the same call of a script."""
        return self.figure("time", call) / self.figure("cupy", call)


def rows_of(figures: Figures) -> list[Row]:
    """A row for each workload, then one with the geometric mean of each class in `MEANS`."""
    rows: dict[tuple[str, str], Row] = {}
    for key, value in sorted(figures.items(), key=lambda item: item[0].figure != "time"):
        group, (workload, implementation, *peer) = key.group.rpartition(".")[2], key.params
        row = rows.setdefault((group, workload), Row(group, workload))
        if is_measured(value) and peer:
            time = row.ours.setdefault(implementation, {})[peer[0]] = (
                row.figure("time", implementation) / value
            )
            row.peers.setdefault(peer[0], time)
        elif is_measured(value):
            row.ours.setdefault(implementation, {})[key.figure] = value
    classes = [[row for row in rows.values() if row.group == group] for group in MEANS]
    return [row for row in [*rows.values(), *map(_mean, filter(None, classes))] if row.ours]


def _mean(rows: Sequence[Row]) -> Row:
    """A time of ours that any row lacks makes the mean NaN, so that a failure cannot improve it."""
    mean = Row(rows[0].group, MEANS[rows[0].group])
    if mean.group == "Sweep":  # without the functions that CuPy lacks
        rows = [row for row in rows if row.peers or not row.ours] or rows
    peers = dict.fromkeys(peer for row in rows for peer in row.peers)
    for name in dict.fromkeys(name for row in rows for name in row.ours):
        mean.ours[name] = {
            time: statistics.geometric_mean(row.figure(time, name) for row in rows)
            for time in ("time", *peers)
        }
        mean.ours[name]["least_speed_up"] = min(row.speed_up(name) for row in rows)
    for peer in peers:
        if all(peer in row.peers for row in rows):
            mean.peers[peer] = statistics.geometric_mean(row.peers[peer] for row in rows)
    if len(peers) > 1:
        fastest = [min(row.peers.values(), default=math.nan) for row in rows]
        mean.peers[FASTEST] = statistics.geometric_mean(fastest)
    return mean
