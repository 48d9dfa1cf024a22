"""Sort values, select ranks and partition, along the last axis. A row has fewer than 2**30 elements."""

import torch

from frontend._backends.triton.handwritten import Handwritten, aligned, empty, spans
from tritonops.runtime import devices, driver
from tritonops.runtime.devices import ceil_div, ceil_pow2

_DIGITS, _ITEMS, _COUNTED_TILE, _SORTING_PROGRAMS_A_PROCESSOR = 256, 16, 2048, 6
_MOST_SPANS, _FEW_SPANS, _SUMMED_TILE = 1024, 32, 2048
_TILE, _WARPS, _SELECTING_PROGRAMS_A_PROCESSOR, _RANKS_A_PROGRAM = 2048, 8, 6, 4
_LONGEST_IN_REGISTERS, _REGISTER_TILE, _ELEMENTS_A_WARP = 8192, 1024, 1024
_LEAST_FOR_WIDE_DIGITS = 2**17  # a shorter row would be smaller than its histograms

_count_to_sort, _sum_counts, _move = (
    Handwritten("radix_sort", name) for name in ("count_digits", "sum_counts", "move")
)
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


def sort(x: torch.Tensor) -> torch.Tensor:
    """Stable, for 32 or 64 bits."""
    x, device = aligned(x), x.device
    rows, length, count, span = _spans(x, _DIGITS * _ITEMS, _SORTING_PROGRAMS_A_PROCESSOR)
    out, spare = (empty(x.numel(), x.dtype, device) for _ in range(2))
    counts, totals = (empty(rows * _DIGITS * size, torch.int32, device) for size in (count, 1))
    tensors = [x, out, spare, _zeros(1, torch.int64, device), counts]
    width = _FEW_SPANS if count <= _FEW_SPANS else _MOST_SPANS
    digits = min(_SUMMED_TILE // width, _DIGITS)
    for shift in range(0, 8 * x.itemsize, 8):
        _count_to_sort(rows * count, tensors, length, span, shift, TILE=_COUNTED_TILE, num_warps=8)
        _sum_counts(rows * _DIGITS // digits, [counts, totals], count, DIGITS_A_PROGRAM=digits, SPANS=width)
        _move(rows * count, [*tensors, totals], length, span, shift, ITEMS=_ITEMS, num_warps=8)
    return out


def select(keys: torch.Tensor, ranks: torch.Tensor, partitions: bool) -> torch.Tensor:
    """The places of each row's ranks; or if it `partitions`, an order that has its one rank right."""
    keys, ranks, device = aligned(keys), aligned(ranks), keys.device
    (rows, length, count, span), a_row = _spans(keys, _TILE, _SELECTING_PROGRAMS_A_PROCESSOR), ranks.shape[-1]
    out = empty((keys if partitions else ranks).numel(), torch.int64, device)
    if length <= _LONGEST_IN_REGISTERS:
        columns = ceil_pow2(length)
        height = max(_REGISTER_TILE // columns, 1)
        _in_registers(
            ceil_div(rows, height), [keys, ranks, out], rows, length, a_row, PARTITIONS=partitions,
            ROWS=height, COLUMNS=columns, num_warps=max(columns // _ELEMENTS_A_WARP, 2),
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
