"""Drafts of kernels, and the Triton source that runs one draft, or several, in one launch."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from frontend._backends.triton.arguments import Argument, address_of, count_of
from frontend._compiler.bundles import MOST_SIDE_BY_SIDE
from frontend._compiler.plan import Number
from frontend._core.dtypes import BOOL, part_dtype
from frontend._ir.indexing import Complaint

KERNEL_NAME = "fused"
HEADER = """import triton
import triton.language as tl
from triton.language.extra import libdevice

from frontend._backends.triton.kernels import complex_functions as cx
from frontend._backends.triton.kernels import functions as fx
from frontend._backends.triton.kernels import reductions as rx
"""
LAST = -1  # the slot of a tensor that a launch appends: a fault word, or its table
_LANES = 32  # of a warp, which can search that many of a table's entries by itself
_NEVER = 2**62
_WARPS_OF_ONE_PROGRAM = 8
_FIRST_LINE = "pid = tl.program_id(0)"


class Temporary(NamedTuple):
    """Memory that only one step's kernels use."""

    size: int
    dtype: np.dtype
    is_zeroed: bool = False


class Check(NamedTuple):
    complaint: Complaint
    high: Number | None  # the upper bound, unless it is in a buffer


class Draft(NamedTuple):
    """A kernel's body and arguments. The lines use `pid`, pointers `p0`, `p1`, ... and numbers `a0`, ..."""

    lines: tuple[str, ...]
    programs: int
    slots: tuple[int, ...]  # ~0 and ~1 are the step's temporaries
    dtypes: tuple[np.dtype, ...]
    numbers: tuple[Argument, ...]
    options: dict[str, Any]  # constants, and Triton's launch options
    check: Check | None = None  # if there is one, the lines name a `fault` word too
    head: str = HEADER

    @property
    def counts_programs(self) -> bool:
        """Whether it reads the size of its grid, and so needs a launch of its own."""
        return any("num_programs" in line for line in self.lines)

    def parameters(self) -> list[str]:
        pointers = [f"p{place}" for place in range(len(self.slots))]
        return [*pointers, *["fault"] * bool(self.check), *(f"a{i}" for i in range(len(self.numbers)))]


class Kernel(NamedTuple):
    source: str
    programs: Argument
    slots: tuple[int, ...]
    pointers: tuple[str, ...]  # the names of their dtypes
    numbers: tuple[Argument, ...]
    options: dict[str, Any]
    check: Check | None = None
    table: tuple[Argument, ...] = ()  # uploaded for each launch


def finished(draft: Draft) -> Kernel:
    parameters = draft.parameters()
    numbers = parameters[len(parameters) - len(draft.numbers) :]
    parameters = [f"{name}: tl.int64" if name[0] == "a" else name for name in parameters]
    parameters += [f"{name}: tl.constexpr" for name in draft.options if name.isupper()]
    lines = (_FIRST_LINE, *draft.lines)
    source = draft.head + function(KERNEL_NAME, parameters, lines, f"(do_not_specialize={numbers})")
    faults = bool(draft.check)
    return Kernel(
        source, count_of(draft.programs), draft.slots + (LAST,) * faults,
        tuple([part_dtype(dtype).name for dtype in draft.dtypes] + ["int64"] * faults),
        draft.numbers, draft.options, draft.check,
    )  # fmt: skip


def function(name: str, parameters: Sequence[str], lines: Sequence[str], options: str = "") -> str:
    body = "".join(f"    {line}\n" for line in lines)
    return f"\n\n@triton.jit{options}\ndef {name}({', '.join(parameters)}):\n{body}"


def side_by_side(drafts: Sequence[Draft]) -> Kernel:
    """One kernel for independent drafts that have the same lines.

    Its table starts with the program id at which each draft ends, and then has a row of arguments for each.
    """
    first, ends = drafts[0], [*itertools.accumulate(draft.programs for draft in drafts)]
    table = [*map(count_of, ends), *[_NEVER] * (MOST_SIDE_BY_SIDE - len(drafts))]
    for draft, start in zip(drafts, [0, *ends]):
        table += count_of(start), *map(address_of, draft.slots), *draft.numbers
    names = first.parameters()
    passed = [
        f"(tl.load(table + {start} + tl.arange(0, {_LANES})) <= pid).to(tl.int32)"
        for start in range(0, MOST_SIDE_BY_SIDE, _LANES)
    ]
    lines = [
        _FIRST_LINE,
        f"row = table + {MOST_SIDE_BY_SIDE} + tl.sum({' + '.join(passed)}) * {1 + len(names)}",
        "pid -= tl.load(row).to(tl.int32)",
    ]
    for place, (name, dtype) in enumerate(itertools.zip_longest(names, first.dtypes), 1):
        value = f"tl.load(row + {place})"
        if dtype is not None:
            element = "int1" if dtype == BOOL else part_dtype(dtype).name
            value = f"tl.multiple_of({value}.to(tl.pointer_type(tl.{element})), 16)"
        lines.append(f"{name} = {value}")
    source = first.head + function(KERNEL_NAME, ["table"], [*lines, *first.lines])
    return Kernel(source, count_of(ends[-1]), (LAST,), ("int64",), (), first.options, None, tuple(table))


def in_turn(drafts: Sequence[Draft], in_one_program: bool) -> Draft:
    """Run the drafts in order: each program its own tile of each, or else one program all of them."""
    slots: dict[int, np.dtype] = {}
    numbers: list[Argument] = []
    parts: dict[tuple[str, ...], str] = {}
    head, lines = HEADER, list[str]()
    for draft in drafts:
        slots.update(zip(draft.slots, draft.dtypes))
        if draft.lines not in parts:
            parts[draft.lines] = f"part{len(parts)}"
            head += function(parts[draft.lines], ["pid", *draft.parameters()], draft.lines)
        given = [f"p{[*slots].index(slot)}" for slot in draft.slots]
        given += [f"a{place}" for place in range(len(numbers), len(numbers) + len(draft.numbers))]
        numbers += draft.numbers
        lines += ["tl.debug_barrier()"] * bool(lines)
        if in_one_program and not (isinstance(draft.programs, int) and draft.programs == 1):
            lines.append(f"for turn in range(tl.cast(a{len(numbers)}, tl.int32)):")
            lines.append(f"    {parts[draft.lines]}({', '.join(['tl.cast(turn, tl.int32)', *given])})")
            numbers.append(count_of(draft.programs))
        else:
            lines.append(f"{parts[draft.lines]}({', '.join(['pid', *given])})")
    programs = 1 if in_one_program else drafts[0].programs
    options = {"num_warps": _WARPS_OF_ONE_PROGRAM} if in_one_program else drafts[0].options
    return Draft((*lines,), programs, (*slots,), (*slots.values(),), (*numbers,), options, None, head)


def on_fewer_programs(draft: Draft, programs: int) -> Draft:
    """The draft on a smaller grid, in which each program loops over several tiles."""
    loop = f"for turn in range(tl.program_id(0), tl.cast(a{len(draft.numbers)}, tl.int32), {programs}):"
    lines = loop, "    pid = tl.cast(turn, tl.int32)", *(f"    {line}" for line in draft.lines)
    return draft._replace(lines=lines, programs=programs, numbers=(*draft.numbers, count_of(draft.programs)))
