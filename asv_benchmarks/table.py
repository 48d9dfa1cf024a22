"""Time every kernel workload beside its peers in one process, and print the tables of docs/performance.md.

python -m asv_benchmarks.table [IMPLEMENTATION...]
"""

import itertools
import math
import sys
from collections.abc import Sequence

import torch

from tritonops.runtime.launcher import counts

from .bench_ctc import CTC, RandomBatches
from .bench_dense import Gemv, Ger, Outer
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


def main(only: Sequence[str]) -> None:
    require_gpu()
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, {copy_bandwidth() / 1e6:.2f} TB/s")

    RandomBatches().prepare("tritonops")()
    print(f"500 random CTC batches compiled {counts.compiles} kernels")
    _print_header(
        "ctc T, L, A, N", "ours", "ours, lists", "eager", "best peer", "speed-up", "speed-up, lists"
    )
    for name, benchmark, workload in [
        *((str(s)[1:-1], CTC, [s]) for s in CTC.params[0]),
        ("500 random", RandomBatches, []),
    ]:
        times = _times(benchmark, workload, only, rounds=5 if workload else 1)
        peer, peer_name = _best_peer(times)
        ours = times["tritonops"], times["tritonops-lists"]
        _print_row(
            name, *ours, times["eager"], f"{peer:.0f} {peer_name}", *(f"{peer / time:.1f}" for time in ours)
        )

    _print_header("workload", "floor", "ours", "eager", "best peer", "ours / floor", "ours / peer")
    for benchmark, passes in ((Gemv, 1), (Ger, 2), (Outer, 1)):
        for shape, dtype, *rest in itertools.product(*benchmark.params[:-1]):
            floor = passes * math.prod(shape) * getattr(torch, dtype).itemsize / copy_bandwidth()
            times = _times(benchmark, (shape, dtype, *rest), only)
            ours, (peer, peer_name) = times["tritonops"], _best_peer(times)
            name = " ".join([benchmark.__name__.lower(), "x".join(map(str, shape)), dtype, *rest])
            _print_row(
                name,
                floor,
                ours,
                times["eager"],
                f"{peer:.0f} {peer_name}",
                f"{ours / floor:.2f}",
                f"{ours / peer:.2f}",
            )


if __name__ == "__main__":
    main(sys.argv[1:])
