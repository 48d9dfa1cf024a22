"""One run's figures, by workload."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field

from asv_tools.figures import Figures, is_measured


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
    return list(rows.values())
