"""Whether one commit is worse than another.

`asv compare` has one factor for every figure, and exits with 0 whatever it finds.
"""

import math
from collections.abc import Collection

from asv.util import UserError
from tabulate import tabulate

from frontend.benchmark._commits import Commit
from frontend.benchmark._figures import Figures, Key, figures_of, is_measured
from frontend.benchmark._running import Suite

# (factor, amount): a figure may grow to `old * factor + amount`.
_ALLOWED = {"device_time": (1.1, 2e-6), "peak_memory": (1.1, 2**20), "launches": (1, 0), "compiles": (1, 0)}
_ALLOWED_ON_THE_HOST = (1.5, 0)  # a host's speed varies by a third
_ROUNDS = 3
_NO_PEERS = {"FRONTEND_BENCHMARK_PEERS": ""}


def regressions(before: Figures, after: Figures) -> set[Key]:
    """The figures that grew too much, that fail, or that are newly skipped."""
    worse = set()
    for key, new in after.items():
        factor, amount = _ALLOWED.get(key.figure, _ALLOWED_ON_THE_HOST)
        old = before.get(key)
        if new is None or (is_measured(old) and not new <= old * factor + amount):
            worse.add(key)
    return worse


def compare(suite: Suite, old: Commit, new: Commit | None) -> bool:
    """Print what got worse, and return whether nothing did."""
    names = [name for name in suite.names if ".track_ratio_" not in name]  # those repeat the times
    stored = suite.stored(old, names)
    before = figures_of(stored, names) if stored else _measure(suite, old, names)
    after = _measure(suite, new, names)
    compared = [key for key in after if is_measured(after[key]) and is_measured(before.get(key))]
    suspects = regressions(before, after)
    if not compared and not suspects:
        raise UserError("nothing was compared: every benchmark was skipped on one side or both")

    for _ in range(_ROUNDS - 1):  # noise seldom strikes one figure every time
        if suspects:
            print(f"Measuring {len(suspects)} again:\n{_table(suspects, before, after)}", flush=True)
            again = [name for name in names if _is_among(name, suspects)]
            before, after = _measure(suite, old, again), _measure(suite, new, again)
            suspects &= regressions(before, after)

    on_gpu = sum(key.figure == "device_time" for key in compared)
    print(f"Compared {len(compared)} figures, of which {on_gpu} are times on a GPU.")
    print(f"{len(suspects)} got worse:\n{_table(suspects, before, after)}" if suspects else "None got worse.")
    return not suspects


def _measure(suite: Suite, commit: Commit | None, names: Collection[str]) -> Figures:
    return figures_of(suite.measure(commit, names, _NO_PEERS))


def _is_among(name: str, keys: Collection[Key]) -> bool:
    group, _, method = name.rpartition(".")
    return any((key.group, key.figure) == (group, method.removeprefix("track_")) for key in keys)


def _table(keys: Collection[Key], before: Figures, after: Figures) -> str:
    def cell(value: float | None) -> str:
        return "failed" if value is None else "skipped" if math.isnan(value) else f"{value:.4g}"

    rows = [(str(key), cell(before.get(key)), cell(after[key])) for key in sorted(keys)]
    return tabulate(rows, headers=["benchmark", "before", "after"], disable_numparse=True)
