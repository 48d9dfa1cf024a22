"""Sort values, select ranks and partition, along the last axis. A row has fewer than 2**30 elements."""

import torch

from frontend._backends.triton.handwritten import Handwritten, aligned, empty, spans
from tritonops.runtime import devices, driver
from tritonops.runtime.devices import ceil_div, ceil_pow2

_DIGITS, _COUNTED_TILE, _COUNTING_PROGRAMS_A_PROCESSOR = 256, 2048, 4
# For a thread of `move`: its items, by (itemsize, whether indices are moved too), and its registers.
_ITEMS, _REGISTERS = {(4, False): 20, (8, False): 16, (4, True): 16, (8, True): 12}, 80
_MOST_SPANS = 1024
_TILE, _WARPS, _SELECTING_PROGRAMS_A_PROCESSOR, _RANKS_A_PROGRAM = 2048, 8, 6, 4
_LONGEST_IN_REGISTERS, _REGISTER_TILE, _ELEMENTS_A_WARP = 8192, 1024, 512
_LEAST_FOR_WIDE_DIGITS = 2**17  # a shorter row would be smaller than its histograms

_count_to_sort, _move = Handwritten("radix_sort", "count_digits"), Handwritten("radix_sort", "move")
_count_to_select, _choose_digit, _count_sides, _locate, _partition, _in_registers = (
    Handwritten("selection", name)
    for name in ("count_digits", "choose_digit", "count_sides", "locate", "partition", "in_registers")
)


def _zeros(size: int, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    driver.clear(made := empty(size, dtype, device))
    return made


def _spans(x: torch.Tensor, tile: int, programs_a_processor: int) -> tuple[int, int, int, int]:
    """The rows and their length, and the spans of one row and their length."""
    length = x.shape[-1]
    rows = x.numel() // length
    most = min(programs_a_processor * devices.multiprocessors(x.device) // rows, _MOST_SPANS)
    return rows, length, *spans(length, tile, most)


def sort(x: torch.Tensor, gives_places: bool) -> torch.Tensor:
    """A stable sort of 32-bit or 64-bit values. With `gives_places`, it returns their int32 indices."""
    x, device, passes, items = aligned(x), x.device, x.itemsize, _ITEMS[x.itemsize, gives_places]
    rows, length, count, span = _spans(x, _COUNTED_TILE, _COUNTING_PROGRAMS_A_PROCESSOR)
    tiles = rows * ceil_div(length, _DIGITS * items)
    scratch = _zeros(_DIGITS * (1 + passes * (rows + tiles)), torch.int32, device)
    _count_to_sort(rows * count, [x, scratch], length, span, TILE=_COUNTED_TILE, num_warps=8)
    values = [empty(x.numel(), x.dtype, device) for _ in range(2)]
    places = [empty(x.numel(), torch.int32, device) if gives_places else scratch for _ in range(2)]
    for turn in range(passes):
        _move(
            tiles, [x, *values, *places, scratch], rows, length, turn,
            ITEMS=items, WITH_PLACES=gives_places, num_warps=8, maxnreg=_REGISTERS,
        )  # fmt: skip
    return (places if gives_places else values)[0]


def select(keys: torch.Tensor, ranks: torch.Tensor, partitions: bool) -> torch.Tensor:
    """The indices of each row's `ranks`. If it `partitions`, argpartition's order for a row's one rank."""
    keys, ranks, device = aligned(keys), aligned(ranks), keys.device
    (rows, length, count, span), a_row = _spans(keys, _TILE, _SELECTING_PROGRAMS_A_PROCESSOR), ranks.shape[-1]
    out = empty((keys if partitions else ranks).numel(), torch.int64, device)
    if length <= _LONGEST_IN_REGISTERS:
        columns = ceil_pow2(length)
        height = max(_REGISTER_TILE // columns, 1)
        _in_registers(
            ceil_div(rows, height), [keys, ranks, out], rows, length, a_row, PARTITIONS=partitions,
            ROWS=height, COLUMNS=columns, num_warps=max(columns // _ELEMENTS_A_WARP, 4),
        )  # fmt: skip
        return out

    queries, programs = rows * a_row, rows * count * ceil_div(a_row, _RANKS_A_PROGRAM)
    most, shift = 11 if length >= _LEAST_FOR_WIDE_DIGITS else 8, 8 * keys.itemsize
    passes = ceil_div(shift, most)
    counts = _zeros(passes * queries << most, torch.int32, device)
    pivots, left = _zeros(queries, torch.int64, device), empty(queries, torch.int64, device)
    tiles = {"TILE": _TILE, "num_warps": _WARPS}
    for turn in range(passes):
        bits, first_count = min(most, shift), turn * queries << most
        shift -= bits
        _count_to_select(
            programs, [keys, pivots, counts], length, span, a_row, shift, bits, first_count,
            THREADS=32 * _WARPS, **tiles,
        )  # fmt: skip
        _choose_digit(queries, [left if turn else ranks, left, pivots, counts], bits, first_count)
    sides = empty(queries * count, torch.int64, device)
    _count_sides(programs, [keys, pivots, sides], length, span, a_row, **tiles)
    if partitions:
        _partition(programs, [keys, pivots, sides, out], length, span, SPANS=_MOST_SPANS, **tiles)
    else:
        _locate(queries, [keys, pivots, left, sides, out], length, span, a_row, SPANS=_MOST_SPANS, **tiles)
    return out
