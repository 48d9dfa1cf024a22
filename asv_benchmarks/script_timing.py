"""Time whole programs in new processes: with empty caches, with filled ones, and at a second call.

A process takes seconds to start, so many start side by side, and wait until all are ready.
"""

import contextlib
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from frontend.benchmark._checking import Sample, difference

from .scripts import RANDOM

CALLS = ("first", "again", "cold")
PATIENCE_SECONDS = 60.0
_START_SECONDS = 300
# NumPy would take minutes over most programs, and counts only where it beats CuPy. So it is stopped early.
_NUMPY_SECONDS, _NUMPY_OVER_ITS_RIVAL = 3, 1.5
_DRAWING = [script.__name__ for script in RANDOM]  # checked against NumPy, as CuPy draws other numbers
_CACHES = ("TRITONOPS_CACHE_DIR", "TRITON_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH")
# The child must import this copy of the suite, and not that of the commit under test, which is on its path.
_CHILD = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parent.parent)!r})
from {__package__}.script_process import serve
del sys.path[0]
serve(*sys.argv[1:])
"""


@dataclass
class Timing:
    """One program's figures and failures, in every library."""

    name: str
    figures: dict[tuple[str, str], dict[str, float]] = field(default_factory=dict)  # by library and call
    faults: dict[str, str] = field(default_factory=dict)  # by library

    def figure(self, library: str, call: str, name: str = "time") -> float:
        return self.figures.get((library, call), {}).get(name, float("nan"))


class _Process:
    """A process for one program in one library. It starts at once, and then waits for `run`."""

    def __init__(self, timing: Timing, library: str, size: str, root: Path) -> None:
        self.timing, self.library = timing, library
        self.samples: dict[str, Sample] = {}
        folder = root / timing.name / library
        folder.mkdir(parents=True, exist_ok=True)
        variables = os.environ | {cache: str(folder / cache) for cache in _CACHES}
        variables.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        variables["TMPDIR"] = str(folder)  # it is killed, so it cannot tidy up
        variables["PYTHONPATH"] = os.pathsep.join(sys.path)
        self._log = folder / "log"
        self._pipe, theirs = multiprocessing.Pipe()
        with theirs, self._log.open("w") as log:
            words = [str(theirs.fileno()), library, timing.name, size]
            self._popen = subprocess.Popen(
                [sys.executable, "-P", "-u", "-c", _CHILD, *words],
                env=variables, pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL, stdout=log, stderr=log,
            )  # fmt: skip

    def await_start(self) -> None:
        if self._answer(_START_SECONDS) is None:
            self.fail(f"it did not start in {_START_SECONDS} seconds")

    def run(self, calls: Sequence[str], seconds: float) -> bool:
        """Whether it finished. Either way it has then left the GPU."""
        with contextlib.suppress(OSError):  # it has died, as `_answer` finds
            self._pipe.send(len(calls))
        answer = self._answer(seconds)
        for call, (figures, sample) in zip(calls, answer or ()):
            self.timing.figures[self.library, call], self.samples[call] = figures, Sample(*sample)
        self.stop()
        if answer:
            sys.stderr.write(self._log.read_text(errors="replace"))  # such as warnings
        return answer is not None

    def fail(self, reason: str) -> None:
        """Only the first reason is kept."""
        self.timing.faults.setdefault(self.library, reason)

    def stop(self) -> None:
        self._popen.kill()  # torch takes a second to exit by itself
        self._popen.wait()

    def _answer(self, seconds: float) -> Any:
        try:
            return self._pipe.recv() if self._pipe.poll(seconds) else None
        except (EOFError, OSError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._popen.wait(10)  # for its own status
            log = self._log.read_text(errors="replace")
            self.fail(f"its process ended with status {self._popen.returncode}\n{log}")
            return None


def measure(
    names: Sequence[str], size: str, device: str, peers: Sequence[str], calls: Sequence[str] = CALLS,
    seconds: float = PATIENCE_SECONDS,
) -> Iterator[Timing]:  # fmt: skip
    """Each program's figures, as soon as they are known. One that fails does not stop the others.

    The first peer makes the same calls as we do, and is the reference. Any other gets one call, on a timeout.
    """
    cores = len(os.sched_getaffinity(0))
    libraries, later = [device, *peers[:1]], [call for call in calls if call != "cold"]

    def run(process: _Process, calls: Sequence[str]) -> None:
        if not process.run(calls, seconds):
            process.fail(f"it took over {seconds:g} seconds")

    for start in range(0, len(names), cores):  # each process that waits holds half a GB of the card
        timings = [Timing(name) for name in names[start : start + cores]]
        with tempfile.TemporaryDirectory(prefix="scripts-", ignore_cleanup_errors=True) as root:
            cold: list[_Process] = []
            if "cold" in calls:
                with (
                    ThreadPoolExecutor(max(cores // 2, 1)) as pool,
                    _ready(timings, libraries, size, Path(root)) as cold,
                ):
                    list(pool.map(lambda process: run(process, ["cold"]), cold))
            with _ready(timings, [device, *peers], size, Path(root)) as warm:
                for timing in timings:
                    for process in _among(warm, timing):
                        if process.library in libraries:
                            run(process, later)
                        else:
                            rival = _NUMPY_OVER_ITS_RIVAL * timing.figure(peers[0], "first")
                            patience = rival if rival < _NUMPY_SECONDS else _NUMPY_SECONDS
                            process.run(["first"], seconds if timing.name in _DRAWING else patience)
                    judges = [device, *peers[-1:]] if timing.name in _DRAWING else libraries
                    _check(_among([*warm, *cold], timing), judges)
                    yield timing


def _among(processes: Sequence[_Process], timing: Timing) -> list[_Process]:
    return [process for process in processes if process.timing is timing]


@contextlib.contextmanager
def _ready(
    timings: Sequence[Timing], libraries: Sequence[str], size: str, root: Path
) -> Iterator[list[_Process]]:
    """A process for each program in each library where it has not failed, once all of them are idle."""
    with contextlib.ExitStack() as stack:
        processes = []
        for timing in timings:
            for library in libraries:
                if library not in timing.faults:
                    processes.append(process := _Process(timing, library, size, root))
                    stack.callback(process.stop)
        for process in processes:
            process.await_start()
        yield [process for process in processes if process.library not in process.timing.faults]


def _check(processes: Sequence[_Process], libraries: Sequence[str]) -> None:
    """Compare each of our results with the peer's first, or if there is none, with our own first."""
    firsts = {
        process.library: process.samples["first"] for process in processes if "first" in process.samples
    }
    reference = next((library for library in reversed(libraries) if library in firsts), None)
    for process in processes:
        if reference and process.library == libraries[0]:
            for call, sample in process.samples.items():
                if wrong := difference([sample], [firsts[reference]], None):
                    process.fail(f"its result at {call!r} differs from the first of {reference}: {wrong}")
