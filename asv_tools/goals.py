"""The speed that each workload should reach. Ratios from one run carry over between cards; times do not."""

import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from asv_benchmarks.large_calls import COMMON, name_of
from asv_tools.rows import MEANS, Row

_NEAR_ENOUGH_TO_THE_FLOOR = 1.15  # this also meets a goal for a speed-up, as bandwidth allows little more


class Outcome(NamedTuple):
    goal: str
    limit: float
    measured: float
    met: bool

    def __str__(self) -> str:
        digits = 2 if "×" in self.goal else 0
        while not self.met and round(self.measured, digits) == self.limit:  # a near miss must look like one
            digits += 1
        figure = f"{self.measured:.{digits}f}"
        return f"{self.goal}: {figure}" if self.met else f"{self.goal}: **{figure}, missed**"


_Goal = Callable[[Row], Outcome]


def _at_most(goal: str, limit: float, measure: Callable[[Row], float]) -> _Goal:
    return lambda row: Outcome(goal, limit, measure(row), measure(row) <= limit)


def _floor(times: float) -> _Goal:
    return _at_most(f"≤ {times}× floor", times, lambda row: row.figure("ratio_to_floor"))


def _peer(times: float, implementation: str = "", among: Sequence[str] = ()) -> _Goal:
    goal = f"{implementation} ≤ {times}× {' and '.join(among) or 'peer'}".strip()
    return _at_most(goal, times, lambda row: 1 / row.speed_up(implementation, among))


def _on_both_devices(times: float) -> list[_Goal]:
    return [_peer(times, "cuda"), _peer(times, "cpu")]


def _faster(times: float, *peers: str, implementation: str = "") -> _Goal:
    def outcome(row: Row) -> Outcome:
        speed_up, instead = row.speed_up(implementation, peers), _floor(_NEAR_ENOUGH_TO_THE_FLOOR)(row)
        if speed_up < times and instead.met:
            return instead._replace(goal=f"≥ {times}× as fast, or {instead.goal}")
        goal = " as ".join([f"{implementation} ≥ {times}× as fast".strip(), *peers])
        return Outcome(goal, times, speed_up, speed_up >= times)

    return outcome


def _memory_over_logits(row: Row) -> float:
    N, T, U, A = map(int, re.findall(r"\d+", row.workload))
    return row.figure("peak_memory") / (4 * N * T * (U + 1) * A)


_ONE_KERNEL = _at_most("1 launch", 1, lambda row: row.figure("launches"))
_NO_SQUARE_BUFFER = _at_most(
    "no n by n buffer, MB", 8192**2 / 1e6, lambda row: row.figure("peak_memory") / 1e6
)
_WITHIN_2_GB = _at_most("≤ 2000 MB", 2000, lambda row: row.figure("peak_memory") / 1e6)
_NEAR_THE_COMPILERS = _peer(2, among=("compile", "jax"))
_LISTS_AS_FAST = _at_most(
    "lists ≤ 1.15× that", 1.15, lambda row: row.figure("time", "with lists") / row.figure("time")
)
_FRONTEND_AS_FAST = _at_most(
    "frontend ≤ 1.15× that", 1.15, lambda row: row.figure("time", "frontend") / row.figure("time")
)
_QUICK_START = _at_most(
    "≤ 500 ms over NumPy", 500, lambda row: 1e3 * (row.figure("time") - row.peers.get("numpy", math.nan))
)

_COMMON_CALLS = [*map(name_of, COMMON), "numpy.asarray(d)"]

# By a regular expression for the workload's name.
GOALS: dict[str, list[_Goal]] = {
    "layer norm, GELU": [_ONE_KERNEL, _peer(1.2)],
    "softmax|stencil": [_ONE_KERNEL, _peer(1.15)],
    "n-body": [_NO_SQUARE_BUFFER, _peer(1.2)],
    "chain of 100 ops": [_faster(3, "eager"), _NEAR_THE_COMPILERS, _peer(1.25, "jit")],
    "MLP step": [_faster(1.5, "eager"), _NEAR_THE_COMPILERS, _peer(1.25, "jit")],
    "kalman_track|metropolis|dynamic_time_warping|lorenz|small_plate": _on_both_devices(3),
    MEANS["SmallPrograms"]: _on_both_devices(2),
    MEANS["Scripts"]: [_faster(2.5), _at_most("cold ≤ 2× CuPy", 2, lambda row: row.over_cupy("cold"))],
    MEANS["FurtherScripts"]: [_faster(2, "cupy")],
    MEANS["Applications"]: [_faster(0.8)],
    MEANS["Sweep"]: [
        _faster(1.5),
        _at_most("slowest ≤ 1.5× CuPy", 1.5, lambda row: 1 / row.figure("least_speed_up")),
    ],
    "|".join(map(re.escape, _COMMON_CALLS)): [_peer(1.1, among=["cupy"])],
    r"\w+ @ [sR]\d|linalg\.solve\(s\d, x\d\)": [_floor(3)],
    r"default_rng\(\)\..*": [_peer(2, among=["cupy"])],
    r"random\..*": [_faster(15, "numpy")],
    r"a \+ b, small|a\[(1:|i)\].*|float\(a\[i\]\)|a\.sum\(\)|c\[i\] = .*": _on_both_devices(3),
    "record .*": [_peer(1.5)],
    r"compute\(a \+ b\)": [_peer(1)],
    "a process that prints a small sum": [_QUICK_START],
    "gemv 16384x16384 float32 .*": [_floor(1.1)],
    "gemv (2097152x64|64x2097152) float32 .*": [_floor(1.2)],
    "gemv 4099x32771 float32 .*": [_peer(1.05)],
    "gemv .* bfloat16 .*": [_peer(1.1)],
    "ger_ 16384x16384 .*": [_floor(1.2)],
    "outer 16384x16384 .*": [_floor(1.25)],
    "sparse_block_gemv wide": [_faster(1)],
    "sparse_block_outer_ wide": [_faster(1.3)],
    "sparse_block_gemv softmax": [_faster(2.5)],
    "sparse_block_outer_ softmax|sparse_block_gemv reuse": [_faster(3)],
    "sparse_block_outer_ reuse": [_faster(4)],
    "prob_max_pool_c01b .*|max_pool2d f\\+b (NCHW|channels last)": [_faster(2)],
    r"max_pool2d f\+b 13, stride 1, float32": [_faster(2, "eager")],
    r"max_pool2d f\+b 5, stride 1, float32": [_floor(2)],
    r"adaptive_avg_pool2d f\+b to [17], float32": [_floor(1.2)],
    "avg_pool2d .*": [_faster(1.8)],
    "cumsum (134217728 axis 0|32x4194304 axis 1)": [_floor(1.35)],
    "cumsum 8192x16384 axis 0": [_floor(1.4)],
    "cumsum 8192x16384 axis 1": [_floor(1.15)],
    "cumsum 2097152x64 axis 0": [_floor(1.6)],
    "cumsum 4194304x32 axis 1": [_floor(1.1)],
    "cumprod .*": [_faster(3), _FRONTEND_AS_FAST],
    "logcumsumexp .*": [_faster(5), _FRONTEND_AS_FAST],
    r"recurrence f\+b .* complex64": [_faster(3)],
    "linear_recurrence .*": [_faster(1.4)],
    "wave gradient, .*": [_peer(1, among=["jax"]), _peer(1, "jit", ["jax"]), _WITHIN_2_GB],
    r"ctc f\+b \d.*": [_faster(4), _LISTS_AS_FAST, _faster(6, implementation="frontend")],
    r"ctc_align (1000, 200|15000, 4500), 32, 1": [_faster(10, "torchaudio")],
    "ctc_align 180000, .*": [
        _at_most("≤ 2000 ms", 2000, lambda row: 1e3 * row.figure("time")),
        _WITHIN_2_GB,
    ],
    "ctc_beam_search, 4-gram .*": [_faster(50, "pyctcdecode")],
    r"rnnt_loss f\+b 16, 150, 40, 28": [_faster(3)],
    r"rnnt_loss f\+b .*, (1024|512)": [
        _faster(8),
        _at_most("≤ 1.05× the logits' memory", 1.05, _memory_over_logits),
    ],
    r"selective_scan f\+b 8, 2048, 1024, 16 float32": [_faster(4, "jax")],
    r"gru f\+b 256, 32, 256": [_faster(2)],
    r"(GRU|LSTM) f\+b 256, 32, 256 float32": [_faster(2.5, "cudnn")],
    r"(GRU|LSTM) f\+b 100, 64, 512 float32": [_faster(1.3, "cudnn")],
}

# These replace `GOALS` for every workload of a benchmark class, except for the row of its mean.
_GOALS_OF_CLASSES = {
    "Scripts": [
        _peer(1.2),
        _at_most("no compile again", 0, lambda row: row.figure("compiles", "again")),
        _at_most(
            "again ≤ 1× first", 1, lambda row: row.figure("time", "again") / row.figure("time", "first")
        ),
    ],
    "FurtherScripts": [_peer(2)],
    "RandomScripts": [_at_most("first ≤ 2× CuPy", 2, lambda row: row.over_cupy("first"))],
    "ScriptsOnCpu": [_peer(1.5)],
    "FirstCall": [],  # its workloads share their names with those of `Patterns`, but not their goals
}


def outcomes(row: Row) -> list[Outcome]:
    if row.group in _GOALS_OF_CLASSES and not row.is_mean:
        return [goal(row) for goal in _GOALS_OF_CLASSES[row.group]]
    return [
        goal(row) for pattern, goals in GOALS.items() if re.fullmatch(pattern, row.workload) for goal in goals
    ]
