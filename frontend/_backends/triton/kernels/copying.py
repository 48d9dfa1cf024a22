"""The body of `copies.Copier`'s kernel. A program's row of the table is a `Copy` of at most WORDS words."""

import triton
import triton.language as tl


@triton.jit
def is_chosen(table, argument):
    return tl.load(table + 4 * tl.program_id(0)) == argument


@triton.jit
def copy_piece(table, given, OUTWARD: tl.constexpr, WORDS: tl.constexpr):
    row = table + 4 * tl.program_id(0)
    moving, fixed, nbytes = given + tl.load(row + 1), tl.load(row + 2), tl.load(row + 3)
    source, target = (fixed, moving) if OUTWARD else (moving, fixed)
    words = tl.arange(0, WORDS)
    whole = words < nbytes // 8
    values = tl.load(source.to(tl.pointer_type(tl.int64)) + words, mask=whole)
    tl.store(target.to(tl.pointer_type(tl.int64)) + words, values, mask=whole)
    rest = nbytes // 8 * 8 + tl.arange(0, 8)
    tail = tl.load(source.to(tl.pointer_type(tl.int8)) + rest, mask=rest < nbytes)
    tl.store(target.to(tl.pointer_type(tl.int8)) + rest, tail, mask=rest < nbytes)
    tl.store(fixed.to(tl.pointer_type(tl.int64)), given, mask=nbytes == 0)
