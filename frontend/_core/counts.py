"""The tallies behind `stats`."""

from dataclasses import dataclass


@dataclass(slots=True)
class Counts:
    launches: int = 0
    compiles: int = 0
    plans: int = 0
    syncs: int = 0
    copies: int = 0
    live_bytes: int = 0
    peak_bytes: int = 0


counts = Counts()
