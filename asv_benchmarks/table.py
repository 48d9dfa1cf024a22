"""Time every kernel workload beside its peers in one process, and print the tables of docs/performance.md.

python -m asv_benchmarks.table [SECTION...] [PEER...]

The sections are programs, host, ctc, dense, scans, loops, blocks, layers, pooling and others. By default
it times all, and every peer. All but host need a GPU.
"""

import contextlib
import gc
import itertools
import math
import os
import statistics
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import torch

from tritonops.runtime.launcher import counts

# As modules, or asv would list their benchmarks twice.
from . import (
    bench_blocksparse,
    bench_ctc,
    bench_dense,
    bench_host,
    bench_loops,
    bench_others,
    bench_output_layers,
    bench_pooling,
    bench_programs,
    bench_scans,
)
from .common import copy_bandwidth, finish, microseconds, microseconds_in_turns, require_gpu
from .programs import APPLICATIONS, PATTERNS, PROGRAMS

_OURS = ("tritonops", "frontend", "associative_scan")
_WARM_UP_CALLS = 20  # by which a flush that repeats has become a CUDA graph


def _chosen(benchmark: type, only: Sequence[str]) -> list[str]:
    return [name for name in benchmark.params[-1] if name.startswith(_OURS) or not only or name in only]


def _times(
    benchmark: type, workload: Sequence[object], only: Sequence[str], **options: int
) -> dict[str, float]:
    times = {}
    for implementation in _chosen(benchmark, only):
        with contextlib.suppress(NotImplementedError):
            times[implementation] = microseconds(benchmark().prepare(*workload, implementation), **options)
    return times


def _best_peer(times: dict[str, float]) -> tuple[float, str]:
    peers = ((time, name) for name, time in times.items() if not name.startswith(_OURS))
    return min(peers, default=(math.nan, "none"))


def _print_row(*cells: object) -> None:
    print(
        "|",
        " | ".join(f"{cell:.0f}" if isinstance(cell, float) else str(cell) for cell in cells),
        "|",
        flush=True,
    )


def _print_header(*names: str) -> None:
    print()
    _print_row(*names)
    _print_row(*["---"] * len(names))


def _first_calls(folder: str, peers: Sequence[str]) -> dict[str, list[str]]:
    """Ours with an empty cache and with a filled one, then each compiler's, which fills `folder`."""

    def measure(name: str, implementation: str) -> list[str]:
        caches = [f"{folder}/{name}"] * 2 if implementation == "frontend" else [folder]
        if peers and implementation not in ("frontend", *peers):
            return ["nan"]
        return [f"{bench_programs.first_call_seconds(name, implementation, cache):.2f}" for cache in caches]

    with ThreadPoolExecutor(max(len(os.sched_getaffinity(0)) // 2, 1)) as pool:
        jobs = {
            (name, implementation): pool.submit(measure, name, implementation)
            for implementation in ("compile", "frontend", "jax")
            for name in PROGRAMS
        }
    order = ("frontend", "compile", "jax")
    return {name: [cell for x in order for cell in jobs[name, x].result()] for name in PROGRAMS}


def _print_programs(peers: Sequence[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        first_calls = _first_calls(folder, peers)
        with mock.patch.dict(os.environ, bench_programs.cache_variables(folder)):
            for group in (PATTERNS, APPLICATIONS):
                _print_group({name: first_calls[name] for name in group}, peers)


def _program_times(name: str, peers: Sequence[str]) -> dict[str, float]:
    calls = {}
    for implementation in _chosen(bench_programs.Programs, peers):
        with contextlib.suppress(NotImplementedError):
            calls[implementation] = bench_programs.Programs().prepare(name, implementation)
    for call in calls.values():
        for _ in range(_WARM_UP_CALLS):
            finish(call())
    return dict(zip(calls, microseconds_in_turns(calls.values())))


def _print_group(first_calls: dict[str, list[str]], peers: Sequence[str]) -> None:
    columns = bench_programs.Programs.params[-1]
    _print_header(
        "program", *columns, "speed-up", "ours / compiled", "jit / compiled",
        "first call, s", "cached", "compile's", "JAX's",
    )  # fmt: skip
    ratios = []
    for name, seconds in first_calls.items():
        times = _program_times(name, peers)
        eager, compiled = (
            min((times[x] for x in pair if x in times), default=math.nan)
            for pair in (("eager", "cupy"), ("compile", "jax"))
        )
        ours, jitted = times["frontend"], times["frontend jit"]
        ratios.append((eager / ours, ours / compiled, jitted / compiled))
        _print_row(name, *(times.get(x, "") for x in columns), *(f"{x:.2f}" for x in ratios[-1]), *seconds)
    means = map(statistics.geometric_mean, zip(*ratios))
    _print_row("geometric mean", *[""] * len(columns), *(f"{mean:.2f}" for mean in means), *[""] * 4)


def _print_host(peers: Sequence[str]) -> None:
    _print_header("on the host", "us", "in ops of a bare recorder", "budget")
    for name, (ops, _) in bench_host.RECORDED.items():
        time, unit = bench_host.Budget().measure(name)
        _print_row(name, time, time / unit, 3 * ops + 20)
    _print_header("on cpu", "NumPy", "ours", "ours / NumPy")
    for name in bench_host.OnTheHost.params[0]:
        calls = [bench_host.OnTheHost().prepare(name, library) for library in ("numpy", "frontend")]
        theirs, ours = bench_host.in_turns(calls)
        _print_row(name, theirs, ours, f"{ours / theirs:.2f}")
    print(f"\nimport frontend: {bench_host.Import().track_seconds_beyond_numpy():.2f} s beyond NumPy's")


def _print_ctc(peers: Sequence[str]) -> None:
    before = counts.compiles
    bench_ctc.RandomBatches().prepare("tritonops")()
    print(f"500 random CTC batches compiled {counts.compiles - before} kernels")
    _print_header(
        "ctc T, L, A, N", "ours", "ours, lists", "best peer", "speed-up", "with lists", "one thread"
    )
    rows = [(str(shape)[1:-1], bench_ctc.CTC, [shape]) for shape in bench_ctc.CTC.params[0]]
    for name, benchmark, workload in [*rows, ("500 random", bench_ctc.RandomBatches, [])]:
        times = _times(benchmark, workload, peers, rounds=5 if workload else 1)
        peer, peer_name = _best_peer(times)
        ours = times["tritonops"], times["tritonops-lists"]
        with torch.autograd.set_multithreading_enabled(False):
            alone = _times(benchmark, workload, ["eager", "cudnn"], rounds=5 if workload else 1)
        ratios = [*(peer / time for time in ours), _best_peer(alone)[0] / alone["tritonops"]]
        _print_row(name, *ours, f"{peer:.0f} {peer_name}", *(f"{ratio:.1f}" for ratio in ratios))


def _print_dense(peers: Sequence[str]) -> None:
    _print_header("workload", "floor", "ours", "eager", "best peer", "ours / floor", "ours / peer")
    for benchmark, passes in ((bench_dense.Gemv, 1), (bench_dense.Ger, 2), (bench_dense.Outer, 1)):
        for shape, dtype, *rest in itertools.product(*benchmark.params[:-1]):
            floor = passes * math.prod(shape) * getattr(torch, dtype).itemsize / copy_bandwidth()
            times = _times(benchmark, (shape, dtype, *rest), peers)
            ours, (peer, peer_name) = times["tritonops"], _best_peer(times)
            name = " ".join([benchmark.__name__.lower(), "x".join(map(str, shape)), dtype, *rest])
            ratios = f"{ours / floor:.2f}", f"{ours / peer:.2f}"
            _print_row(name, floor, ours, times["eager"], f"{peer:.0f} {peer_name}", *ratios)


def _print_scans(peers: Sequence[str]) -> None:
    _print_header("workload", "floor", "ours", "frontend", "best peer", "ours / floor", "speed-up")
    rows = [
        (f"cumsum {'x'.join(map(str, shape))} axis {axis}", bench_scans.Cumsum, [(shape, axis)], 2, shape)
        for shape, axis in bench_scans.Cumsum.params[0]
    ]
    gradient, recurrence = bench_scans.ScanGradient, bench_scans.LinearRecurrence
    rows += [(f"{op} f+b 8192x16384 axis 1", gradient, [op], 5, gradient.shape) for op in gradient.params[0]]
    rows += [("linear_recurrence 8x4096x2048 axis 1", recurrence, [], 3, recurrence.shape)]
    for name, benchmark, workload, passes, shape in rows:
        floor, times = passes * math.prod(shape) * 4 / copy_bandwidth(), _times(benchmark, workload, peers)
        ours, (peer, peer_name) = times["tritonops"], _best_peer(times)
        ratios = f"{ours / floor:.2f}", f"{peer / ours:.1f}"
        _print_row(name, floor, ours, times["frontend"], f"{peer:.0f} {peer_name}", *ratios)
    print(f"\nThe recurrence through associative_scan: {times['associative_scan']:.0f}")


def _print_loops(peers: Sequence[str]) -> None:
    _print_header("workload, f+b", "ours", "peer", "speed-up")
    rows = [
        (f"gru T, B, n = {str(shape)[1:-1]}", bench_scans.GRU, shape) for shape in bench_scans.GRU.params[0]
    ]
    rows += [(f"scan, {steps} small steps", bench_loops.SmallSteps, steps) for steps in (1000, 10000)]
    for name, benchmark, workload in rows:
        times = _times(benchmark, [workload], [])
        ours, (peer, peer_name) = times[benchmark.params[-1][0]], _best_peer(times)
        _print_row(name, ours, f"{peer:.0f} {peer_name}", f"{peer / ours:.1f}")
    _print_header("scan, wide layer f+b", "ours", "peak MB")
    for steps in bench_loops.WideLayer.params[0]:
        layer = bench_loops.WideLayer()
        gc.collect()  # the peak counts all that the process holds
        layer.setup(steps, "frontend")
        _print_row(
            f"{steps} steps", microseconds(layer.call), layer.track_peak_memory(steps, "frontend") / 1e6
        )


def _print_blocks(peers: Sequence[str]) -> None:
    _print_header("workload", "floor", "ours", "eager", "best peer", "ours / floor", "speed-up")
    for shape in bench_blocksparse.SHAPES:
        blocks, inputs, outputs = bench_blocksparse.touched_bytes(shape)
        for name, benchmark, moved in (
            ("gemv", bench_blocksparse.BlockGemv, blocks + inputs + 2 * outputs),
            ("outer", bench_blocksparse.BlockOuter, 2 * blocks + inputs + outputs),
        ):
            floor, times = moved / copy_bandwidth(), _times(benchmark, [shape], peers)
            ours, (peer, peer_name) = times["tritonops"], _best_peer(times)
            ratios = f"{ours / floor:.2f}", f"{peer / ours:.1f}"
            _print_row(f"{name} {shape}", floor, ours, times["eager"], f"{peer:.0f} {peer_name}", *ratios)


def _print_layers(peers: Sequence[str]) -> None:
    kinds, sizes, _ = bench_blocksparse.SparseUpdate.params
    _print_header("a step on", *(f"{size} MB" for size in sizes), "ratio", "extra MB")
    for kind in kinds:
        updates = [bench_blocksparse.SparseUpdate() for _ in sizes]
        for update, size in zip(updates, sizes):
            update.setup(kind, size, "frontend")
        small, large = microseconds_in_turns([update.call for update in updates], turns=9)
        extra = updates[-1].track_extra_memory(kind, sizes[-1], "frontend") / 1e6
        _print_row(kind, small, large, f"{large / small:.2f}", extra)

    _print_header("a step of", "dense", "tritonops", "speed-up", "frontend", "speed-up")
    rows = {"h_softmax": _times(bench_output_layers.HierarchicalSoftmax, [], [])}
    for period in bench_output_layers.Factored.params[0]:
        times = rows[f"FactoredLayer, stabilize_period={period}"] = {}
        for implementation in bench_output_layers.Factored.params[1]:
            layer = bench_output_layers.Factored()
            layer.setup(period, implementation)
            times[implementation] = layer.track_time_a_step(period, implementation)
    for name, times in rows.items():
        cells = ((times[ours], f"{times['eager'] / times[ours]:.1f}") for ours in ("tritonops", "frontend"))
        _print_row(name, times["eager"], *itertools.chain(*cells))


def _print_pooling(peers: Sequence[str]) -> None:
    _print_header(
        "workload, f+b", "floor", "ours", "one thread", "frontend", "eager", "best peer",
        "ours / floor", "speed-up",
    )  # fmt: skip
    for benchmark in (bench_pooling.ProbMaxPool, bench_pooling.Pool2d):
        for workload in itertools.product(*benchmark.params[:-1]):
            floor = benchmark.moved_bytes(*workload) / copy_bandwidth()
            times = _times(benchmark, workload, peers)
            with torch.autograd.set_multithreading_enabled(False):
                alone = microseconds(benchmark().prepare(*workload, "tritonops"))
            ours, (peer, peer_name) = times["tritonops"], _best_peer(times)
            cells = floor, ours, alone, times["frontend"], times["eager"], f"{peer:.0f} {peer_name}"
            _print_row(" ".join(map(str, workload)), *cells, f"{ours / floor:.2f}", f"{peer / ours:.1f}")


def _print_others(peers: Sequence[str]) -> None:
    _print_header("workload", "ours", "eager", "compile", "speed-up on eager", "on compile")
    for name, benchmark in (
        ("stdp", bench_others.STDP),
        ("crop", bench_others.Crop),
        ("ctc_align", bench_ctc.Align),
    ):
        for workload in itertools.product(*benchmark.params[:-1]):
            times = _times(benchmark, workload, peers, rounds=3)
            ours, *others = (times.get(library, math.nan) for library in ("tritonops", "eager", "compile"))
            title = " ".join([name, *(str(part).strip("()") for part in workload)])
            _print_row(title, ours, *others, *(f"{time / ours:.1f}" for time in others))

    _print_header("workload", "floor", *bench_others.Rows.params[-1])
    for workload in itertools.product(*bench_others.Rows.params[:-1]):
        floor = bench_others.Rows.moved_bytes(*workload) / copy_bandwidth()
        times = _times(bench_others.Rows, workload, peers)
        cells = (times.get(library, math.nan) for library in bench_others.Rows.params[-1])
        _print_row(f"{workload[0]} {'x'.join(map(str, workload[1]))}", floor, *cells)


def main(words: Sequence[str]) -> None:
    sections = {
        "programs": _print_programs,
        "host": _print_host,
        "ctc": _print_ctc,
        "dense": _print_dense,
        "scans": _print_scans,
        "loops": _print_loops,
        "blocks": _print_blocks,
        "layers": _print_layers,
        "pooling": _print_pooling,
        "others": _print_others,
    }
    peers = [word for word in words if word not in sections]
    chosen = [word for word in words if word in sections] or list(sections)
    if set(chosen) != {"host"}:
        require_gpu()
        print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, {copy_bandwidth() / 1e6:.2f} TB/s")
    for name in chosen:
        sections[name](peers and ["eager", *peers])


if __name__ == "__main__":
    main(sys.argv[1:])
