"""`Benchmark`, the base class, and the `track_` methods that it generates for asv."""

import abc
import json
import math
import os
import pkgutil
import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import torch

from frontend.benchmark._measuring import Figures, Workload, measure

_UNITS = {"time": "seconds", "launches": "launches"}
_GPU_UNITS = {"device_time": "seconds", "peak_memory": "bytes", "compiles": "kernels"}


def require(name: str) -> Any:
    """The module or attribute of that dotted name. If there is none, `prepare` is skipped.

    Use it for optional libraries, and for functions that older commits lack.
    """
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise NotImplementedError(f"{name} is missing") from error


class Benchmark(abc.ABC):
    """An asv benchmark that checks results, warms up, waits for the GPU, and is skipped where there is none.

    A subclass gives `workloads` and `prepare`. For each of its `implementations`, asv then tracks `time`,
    `device_time`, `peak_memory`, `launches`, `compiles`, and with `moved_bytes` and `peers`, `ratio_to_floor`
    and `ratio_to_peer`.

    Attributes:
        workloads: For each workload's name, the arguments of `prepare` and `moved_bytes`.
        implementations: The names of the code that is tracked.
        peers: The names of what it is compared with. The variable `FRONTEND_BENCHMARK_PEERS` limits them to
            a list with commas.
        reference: The name whose result the others must give. It is timed only if it is among them.
            By default it is the first peer that can run, or else the first implementation.
        needs_gpu: False for work on the host, which has only times and launches.
        version: asv drops the results of any other. Change it when the work changes.
    """

    workloads: ClassVar[Mapping[str, Sequence[Any]]] = {"": ()}
    implementations: ClassVar[Sequence[str]] = ("ours",)
    peers: ClassVar[Sequence[str]] = ()
    reference: ClassVar[str | None] = None
    needs_gpu: ClassVar[bool] = True
    version: ClassVar[str] = "1"
    timeout: ClassVar[float] = 1200  # asv's limit, here for all the workloads together

    @abc.abstractmethod
    def prepare(self, implementation: str, *workload: Any) -> Callable[[], Any]:
        """Make the inputs, and return the call to time. Raise NotImplementedError to skip it.

        The global generators of torch, NumPy and Python are seeded first, so that all draw the same inputs.
        The call must start its work, so pass lazy arrays to `compute`. It returns its results, or the arrays
        that it updates, in any nesting of lists, tuples and dicts.
        """

    def compared(self, implementation: str, result: Any, *workload: Any) -> Any:
        """A call's result in the form that the reference's has. This is not timed.

        `NotImplemented` stands for an array, or a whole result, that is not meant to agree.
        """
        return result

    def tolerance(self, implementation: str, *workload: Any) -> float | None:
        """The relative error, in the 2-norm, that each array may have. By default its dtype decides."""
        return None

    def moved_bytes(self, *workload: Any) -> float | None:
        """The bytes that must be read and written. The floor is the time that a copy takes to move them."""
        return None

    @classmethod
    def measure(cls, workload: str) -> dict[str, dict[str, float]]:
        """The figures of each implementation and peer that can run here, without asv.

        Raises:
            AssertionError: One of them gave a wrong result, or did no work.
        """
        outcomes = cls._outcomes(workload)
        return {name: _figures(cls, workload, outcomes, name) for name in outcomes}

    @classmethod
    def _outcomes(cls, workload: str) -> dict[str, Figures | str]:
        if cls.needs_gpu and not torch.cuda.is_available():
            return {}
        benchmark, arguments = cls(), cls.workloads[workload]
        allowed = os.environ.get("FRONTEND_BENCHMARK_PEERS")
        return measure(
            Workload(
                f"{cls.__name__}, {workload}",
                lambda name: benchmark.prepare(name, *arguments),
                lambda name, result: benchmark.compared(name, result, *arguments),
                lambda name: benchmark.tolerance(name, *arguments),
                benchmark.moved_bytes(*arguments),
            ),
            cls.implementations,
            [peer for peer in cls.peers if allowed is None or peer in allowed.split(",")],
            [cls.reference] if cls.reference else [*cls.peers, *cls.implementations],
            on_gpu=cls.needs_gpu,
            quick=os.environ.get("FRONTEND_BENCHMARK_QUICK") == "1",
        )

    def setup_cache(self) -> str:
        """asv calls this once in a run, in a new folder."""
        return os.getcwd()

    def __init_subclass__(cls) -> None:
        units = _UNITS | _GPU_UNITS if cls.needs_gpu else _UNITS
        if cls.moved_bytes is not Benchmark.moved_bytes:
            units = units | {"ratio_to_floor": "ratio"}
        if cls.peers:
            units = units | {"ratio_to_peer": "ratio"}
        for figure in (*_UNITS, *_GPU_UNITS, "ratio_to_floor", "ratio_to_peer"):
            setattr(cls, f"track_{figure}", _tracker(cls, figure, units[figure]) if figure in units else None)


def _tracker(cls: type[Benchmark], figure: str, unit: str) -> Callable[..., float]:
    def track(self: Benchmark, folder: str, workload: str, implementation: str, peer: str = "") -> float:
        outcomes = _measured(cls, Path(folder), workload)
        ours = _figures(cls, workload, outcomes, implementation)
        if figure == "ratio_to_peer":
            return ours.get("time", math.nan) / _figures(cls, workload, outcomes, peer).get("time", math.nan)
        return ours.get(figure, math.nan)  # which asv shows as skipped

    axes = {"workload": cls.workloads, "implementation": cls.implementations}
    if figure == "ratio_to_peer":
        axes["peer"] = cls.peers
    vars(track).update(params=[list(axis) for axis in axes.values()], param_names=list(axes), unit=unit)
    return track


def _figures(cls: type[Benchmark], workload: str, outcomes: dict[str, Figures | str], name: str) -> Figures:
    outcome = outcomes.get(name, {})
    if isinstance(outcome, str):
        raise AssertionError(f"{cls.__name__}, {workload}: {name!r} {outcome}")
    return outcome


def _measured(cls: type[Benchmark], folder: Path, workload: str) -> dict[str, Figures | str]:
    """asv starts a process for every number. The first measures the whole class, and the rest look it up."""
    path = folder / f"{cls.__module__}.{cls.__qualname__}.json"
    if not path.exists():
        outcomes: dict[str, Any] = dict.fromkeys(cls.workloads, "the process died, or ran out of time")
        for name in cls.workloads:
            path.write_text(json.dumps(outcomes))
            try:
                outcomes[name] = cls._outcomes(name)
            except Exception:
                outcomes[name] = traceback.format_exc()
        path.write_text(json.dumps(outcomes))
    outcome = json.loads(path.read_text())[workload]
    if isinstance(outcome, str):
        raise RuntimeError(f"{cls.__name__}, {workload}: {outcome}")
    return outcome
