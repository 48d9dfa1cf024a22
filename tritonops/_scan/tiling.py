"""Choose how a scan is spread over the GPU, from its shape. The numbers were measured on an H200.

Short lanes fit one tile. Long ones are walked, tile after tile, if there are enough of them to fill the
device. Otherwise every tile gets a program of its own, and looks back at the others.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

from tritonops.runtime.devices import ceil_div, ceil_pow2

VECTOR = 4
# A walk adds one tile's total after another, which is where rounding piles up.
_LONGEST_WALK = 128
# Walking this many tiles takes less time than the launch that zeroes a look-back's board.
_SHORT_WALK = 16
_PREFETCH_BYTES = 2**16  # of shared memory, which every GPU has


class Problem(NamedTuple):
    lanes: int
    length: int
    abreast: int  # how many lanes lie side by side in memory; 1 if steps do
    reverse: bool
    words: int  # a state's size, in 32-bit words
    loaded: int  # bytes read for each element
    itemsize: int  # of the widest array
    is_complex: bool  # the state is complex
    has_resets: bool  # the reset flag is one of the `words`
    is_generated: bool  # by frontend, so the kernel may have no registers to spare

    @property
    def loads_parts(self) -> bool:
        """A complex128 is loaded part by part, so neighbours form no vectors."""
        return self.is_complex and self.itemsize > 8


@dataclass(frozen=True)
class Tiling:
    """The skeleton's constants. A tile has `runs` runs of `run` steps for each of `lanes` lanes."""

    run: int
    lanes: int
    runs: int
    warps: int
    across: bool  # neighbours in memory are lanes, not steps
    vector: int  # the size of the innermost axis in memory is a multiple of this
    reverse: bool
    walks: bool = False  # one program takes every tile of its lanes, in turn
    window: int = 0  # or each takes one tile, and looks back over this many at a time
    stages: int = 1  # a walk has this many tiles in flight
    registers: int | None = None  # a limit, so that more programs are resident
    ragged: bool = False  # vectors are used although the length is not a multiple of one
    mends: bool = False  # it only walks the lanes in which a look-back left unsound marks

    @property
    def flips(self) -> bool:
        return self.reverse and self.vector > 1 and not self.across

    @property
    def loads_by_step(self) -> bool:
        """Whether a value that all lanes share is best loaded once for each step.

        With a step for every thread, Triton would move the whole tile to that load's layout.
        """
        return self.walks and self.run * self.runs < 32 * self.warps

    @property
    def runs_axis(self) -> int:
        return int(self.across)

    @property
    def shape(self) -> tuple[int, int, int]:
        return (self.lanes, self.runs, self.run) if self.across else (self.runs, self.lanes, self.run)

    def tiles(self, length: int) -> int:
        return ceil_div(length, self.run * self.runs)

    def programs(self, problem: Problem) -> int:
        return ceil_div(problem.lanes, self.lanes) * (self.tiles(problem.length) if self.window else 1)

    def board_size(self, problem: Problem) -> int:
        """How many zeroed int64 the look-back needs."""
        lanes = ceil_div(problem.lanes, self.lanes) * self.lanes
        return 2 + lanes * (1 + problem.words * (2 * self.tiles(problem.length) + 32)) if self.window else 0

    def launches(self, is_recurrence: bool) -> list["Tiling"]:
        """No tile of a look-back sees all of a lane's marks, so a second launch acts on them."""
        if not (is_recurrence and self.window):
            return [self]
        return [
            self,
            Tiling(
                1, self.lanes, 1, 1, self.across, self.vector, self.reverse, mends=True, ragged=self.ragged
            ),
        ]


def scan_tiling(problem: Problem, processors: int) -> Tiling:
    return (_columns if problem.abreast > 1 else _rows)(problem, processors)


def _vector(neighbours: int, problem: Problem) -> int:
    return VECTOR if neighbours % VECTOR == 0 and not problem.loads_parts else 1


def _rows(problem: Problem, processors: int) -> Tiling:
    lanes, length, _, reverse, words, loaded, itemsize, *_ = problem
    vector, light = _vector(length, problem), words == 1
    run = 2 if itemsize == 8 else 4  # 16 bytes

    def tiling(steps: int, lanes: int = 1, warps: int = 4, vector: int = vector) -> Tiling:
        # Loaded one by one, neighbours are in different threads, and Triton's scan of a whole row does best.
        own = run if vector > 1 or steps <= 32 else min(steps, 512)
        return Tiling(own, lanes, steps // own, warps, False, vector, reverse)

    held = 1024 if words <= 4 else 512
    if length <= 256:
        steps = max(ceil_pow2(length), 4)
        return tiling(steps, held // steps)

    walk = tiling(2048 if light and vector == 1 and length > 4096 else held)
    if length <= 512 or (not light and lanes >= 16 * processors and length <= 256 * _LONGEST_WALK):
        walk = tiling(256, warps=1)  # nothing crosses warps, which halves a heavy combiner's work
    if _suits_a_walk(walk, problem, 4 * processors):
        return _walking(walk, problem, 3)

    # While a tile waits for others, the bytes that its neighbours on the processor hold keep memory busy.
    if 4 * words <= max(itemsize, 4) and loaded <= 4 * words:
        steps, registers = 8192 // words, 128
    elif words in (2, 3) and loaded <= 8:
        steps, registers = 2048, 64 if words == 2 else 80
    else:
        steps, registers = 4096 if light else 2048 if words <= 4 else 512, None
    ragged = lanes == 1 and vector == 1 and not problem.loads_parts
    one = tiling(steps, vector=VECTOR) if ragged else tiling(steps if vector > 1 else min(steps, 4096))
    return replace(one, window=128, ragged=ragged, registers=registers)


def _columns(problem: Problem, processors: int) -> Tiling:
    lanes, length, abreast, reverse, words, loaded, _, is_complex, has_resets, is_generated = problem
    vector = _vector(abreast, problem)
    is_paired = is_complex and vector > 1 and words <= 6  # a thread loads two lanes of complex64

    def tiling(width: int, held: int, warps: int = 4) -> Tiling:
        """Each thread holds `held` elements."""
        width = min(width, ceil_pow2(abreast))
        run = max(held // (2 if is_paired else vector), 1)
        if width < 8:  # narrower than a 32-byte sector: neighbouring threads must take neighbouring steps
            held, run = min(held, 32), 2
        return Tiling(run, width, max(32 * warps * held // (width * run), 1), warps, True, vector, reverse)

    held = 32 if words == 1 or (words <= 3 and vector > 1) else 16 if words <= 4 or is_paired else 4
    if length <= 16:
        run = 4 if length <= 4 else min(held, 16)
        return Tiling(run, 128 if run > 4 else 256, 1, 4, True, vector, reverse, walks=length > run)
    if length <= 128:
        return _walking(Tiling(4, 64, 8 if vector > 1 else 2, 4, True, vector, reverse), problem, 2)

    # Scalar loads are not prefetched, so it takes more programs to hide their latency.
    needs_company = vector == 1 and words > 1
    wide = lanes >= 64 * processors and not needs_company
    walked = 32 if has_resets and words == 4 and vector > 1 and not is_generated else held
    walk = tiling(64 if wide else 32, walked, 8 if wide and words == 1 and vector > 1 else 4)
    if needs_company and abreast >= 8 and lanes >= 256 * processors:
        walk = Tiling(8, 128, 1, 4, True, vector, reverse)
    if _suits_a_walk(walk, problem, processors * (8 if needs_company and walk.runs > 1 else 1)):
        has_little_in_flight = has_resets or (words > 1 and loaded <= 4)
        return _walking(walk, problem, 3 if has_little_in_flight and not is_generated else 2)
    one = tiling(16 if vector > 1 else 32, 64 if words == 1 else held)
    registers = {(1, 4): 128, (2, 8): 96, (3, 8): 128}.get((words, loaded))
    return replace(one, window=max(128 // one.lanes, 4), registers=registers)  # a word for each thread


def _suits_a_walk(tiling: Tiling, problem: Problem, programs_to_fill: int) -> bool:
    fills = tiling.programs(problem) >= programs_to_fill
    return tiling.tiles(problem.length) <= (_LONGEST_WALK if fills else _SHORT_WALK)


def _walking(tiling: Tiling, problem: Problem, stages: int) -> Tiling:
    tile_bytes = tiling.run * tiling.runs * tiling.lanes * max(problem.loaded, 1)
    fitting = min(stages, 1 + _PREFETCH_BYTES // tile_bytes)
    return replace(tiling, walks=True, stages=fitting if tiling.vector > 1 else 1)
