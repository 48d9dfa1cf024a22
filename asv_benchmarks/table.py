"""Time every kernel workload beside its peers in one process, and print the tables of docs/performance.md.

python -m asv_benchmarks.table [PEER...]
"""

import itertools
import math
import sys
from collections.abc import Sequence

import torch

from tritonops.runtime.launcher import counts

from . import bench_ctc, bench_dense  # as modules, or asv would find their classes twice
from .common import copy_bandwidth, microseconds, require_gpu


def _times(
    benchmark: type, workload: Sequence[object], only: Sequence[str], **options: int
) -> dict[str, float]:
    times = {}
    for implementation in benchmark.params[-1]:
        if implementation.startswith("tritonops") or not only or implementation in only:
            try:
                times[implementation] = microseconds(
                    benchmark().prepare(*workload, implementation), **options
                )
            except NotImplementedError:
                continue
    return times


def _best_peer(times: dict[str, float]) -> tuple[float, str]:
    return min((time, name) for name, time in times.items() if not name.startswith("tritonops"))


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


def _print_ctc(peers: Sequence[str]) -> None:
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


def main(peers: Sequence[str]) -> None:
    require_gpu()
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, {copy_bandwidth() / 1e6:.2f} TB/s")
    bench_ctc.RandomBatches().prepare("tritonops")()
    print(f"500 random CTC batches compiled {counts.compiles} kernels")
    _print_ctc(peers)
    _print_dense(peers)


if __name__ == "__main__":
    main(sys.argv[1:] and ["eager", *sys.argv[1:]])
