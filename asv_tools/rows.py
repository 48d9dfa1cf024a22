"""One run's figures, by workload."""

import math
import statistics
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from asv_tools.figures import Figures, is_measured

MEAN = "small programs, geometric mean"


@dataclass
class Row:
    group: str  # the benchmark's class
    workload: str
    ours: dict[str, dict[str, float]] = field(default_factory=dict)  # by implementation, then figure
    peers: dict[str, float] = field(default_factory=dict)  # their times

    def figure(self, name: str, implementation: str = "") -> float:
        """By default, of the first implementation."""
        return self.ours.get(implementation or next(iter(self.ours)), {}).get(name, math.nan)

    def speed_up(self, implementation: str = "", over: Collection[str] = ()) -> float:
        """Over the fastest of those peers, or of all."""
        times = [time for peer, time in self.peers.items() if not over or peer in over]
        return min(times, default=math.nan) / self.figure("time", implementation)


def rows_of(figures: Figures) -> list[Row]:
    rows: dict[tuple[str, str], Row] = {}
    for key, value in sorted(figures.items(), key=lambda item: item[0].figure != "time"):
        if is_measured(value):
            group, (workload, implementation, *peer) = key.group.rpartition(".")[2], key.params
            row = rows.setdefault((group, workload), Row(group, workload))
            if peer:
                row.peers[peer[0]] = row.figure("time", implementation) / value
            else:
                row.ours.setdefault(implementation, {})[key.figure] = value
    programs = [row for row in rows.values() if row.group == "SmallPrograms"]
    return [*rows.values(), _mean(programs)] if programs else list(rows.values())


def _mean(rows: Sequence[Row]) -> Row:
    """A time that any of them lacks is NaN here."""
    mean = Row(rows[0].group, MEAN)
    for name in rows[0].ours:
        mean.ours[name] = {"time": statistics.geometric_mean(row.figure("time", name) for row in rows)}
    for name in rows[0].peers:
        mean.peers[name] = statistics.geometric_mean(row.peers.get(name, math.nan) for row in rows)
    return mean
