"""The tallies behind `stats`."""

TALLIES = ("launches", "compiles", "plans", "syncs", "copies", "host_ops", "moves")


class Counts:
    def __init__(self) -> None:
        self.launches = self.compiles = self.plans = self.syncs = self.copies = self.host_ops = self.moves = 0
        self.live_bytes = self.peak_bytes = 0


counts = Counts()
