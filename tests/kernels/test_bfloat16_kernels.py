"""A user's bfloat16 kernels against torch. On a GPU, the same tests show that the interpreter is like it."""

import pytest
import torch
import triton
import triton.language as tl

from tritonops import launch

BF16 = torch.bfloat16
INTEGERS = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]
FLOAT8 = [torch.float8_e4m3fn, torch.float8_e5m2]


def every_value(on):
    return torch.arange(-(2**15), 2**15, device=on).to(torch.int16).view(BF16)


def normal(on, *shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(on, BF16)


def assert_same(actual, expected):
    torch.testing.assert_close(actual.double(), expected.double(), rtol=0, atol=0, equal_nan=True)


@triton.jit
def elementwise(out, xs, ys, scale, N: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x, y = tl.load(xs + i), tl.load(ys + i)
    results = (
        x + y, x - y, x * y, -x, tl.abs(x), x + 3, x * 0.375, x * scale, tl.where(x > y, x, 1.5),
        x < y, x <= y, x == -y, x != y, x >= -1, tl.maximum(x, y), tl.minimum(x, y),
        tl.load(xs + i, mask=i % 2 == 0, other=-2.5), tl.full([BLOCK], 0.3, tl.bfloat16),
    )  # fmt: skip
    for row in tl.static_range(len(results)):
        tl.store(out + row * N + i, results[row])


def test_arithmetic_and_comparisons_of_every_value(on):
    x = every_value(on) * 1  # makes NaNs quiet: not every maximum drops a signalling one
    y = torch.where(x.abs() < 1e-30, x.roll(77), x * normal(on, len(x)))
    is_even = torch.arange(len(x), device=on) % 2 == 0
    expected = [
        x + y, x - y, x * y, -x, x.abs(), x + 3, x * 0.375, x.float() * 0.999, torch.where(x > y, x, 1.5),
        x < y, x <= y, x == -y, x != y, x >= -1, x.fmax(y), x.fmin(y),
        torch.where(is_even, x, -2.5), torch.full_like(x, 0.3),
    ]  # fmt: skip
    out = torch.empty(len(expected), len(x), device=on)
    launch(elementwise, (len(x) // 4096,), out, x, y, 0.999, len(x), 4096)
    for actual, wanted in zip(out, expected):
        assert_same(actual, wanted)


@triton.jit
def fused(out, xs, ys, zs, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(out + i, tl.fma(tl.load(xs + i), tl.load(ys + i), tl.load(zs + i)))


def test_fma_rounds_once(on):
    x, y = normal(on, 2, 256)
    out = torch.empty_like(x)
    launch(fused, (1,), out, x, y, -(x * y), 256)
    assert out.any()
    assert_same(out, x.double() * y.double() - (x * y).double())


@triton.jit
def convert(out, xs, n, ROUNDING: tl.constexpr = None):
    i = tl.program_id(0) * 4096 + tl.arange(0, 4096)
    x = tl.load(xs + i, mask=i < n)
    tl.store(out + i, x.to(out.dtype.element_ty, fp_downcast_rounding=ROUNDING), mask=i < n)


def converted(x, dtype, **options):
    out = torch.empty(len(x), dtype=dtype, device=x.device)
    launch(convert, (triton.cdiv(len(x), 4096),), out, x, len(x), **options)
    return out


@pytest.mark.parametrize("dtype", [torch.bool, *INTEGERS, *FLOAT8, torch.half, torch.float, torch.double])
def test_casts_from_and_to(on, dtype):
    if dtype == torch.float8_e4m3fn and on.type == "cuda" and torch.cuda.get_device_capability() < (8, 9):
        pytest.skip("this card has no such dtype")
    x = every_value(on)
    if dtype in INTEGERS:
        x = x[(x.double() >= torch.iinfo(dtype).min) & (x.double() < torch.iinfo(dtype).max)]
    largest = torch.finfo(dtype).max if dtype in FLOAT8 else torch.inf  # Triton saturates; torch does not
    expected = x.clamp(-largest, largest).to(dtype)
    assert_same(converted(x, dtype), expected)
    finite = expected[expected.double().isfinite()] if dtype in FLOAT8 else expected
    assert_same(converted(finite, BF16), finite.to(BF16))


@pytest.mark.parametrize("dtype", [torch.int32, torch.half, torch.float, torch.double])
def test_ties_go_to_even(on, dtype):
    bits = every_value(on).float().view(torch.int32)
    x = torch.cat([bits + 0x7FFF, bits + 0x8000, bits + 0x8001]).view(torch.float32)
    x = (x[x.abs() < 2**24] if dtype == torch.int32 else x).to(dtype)
    assert_same(converted(x, BF16), x.to(BF16))


@pytest.mark.parametrize("dtype, power", [(torch.int32, 30), (torch.int64, 62), (torch.double, 50)])
def test_a_wide_number_is_rounded_once(on, dtype, power):
    """torch goes through float32, where these are ties."""
    tie = 2**power + 2 ** (power - 8)
    x = torch.tensor([tie + 1, tie, -tie - 1], dtype=dtype, device=on)
    above = 2**power + 2 ** (power - 7)
    assert converted(x, BF16).tolist() == [above, 2**power, -above]


def test_rounding_towards_zero(on):
    x = every_value(on)
    x = x[x.isfinite()]
    larger = (x.float().view(torch.int32) + 0xFFFF).view(torch.float32)
    assert_same(converted(larger, BF16, ROUNDING="rtz"), x)


@triton.jit
def larger(a, b):
    return tl.where(a > b, a, b)


@triton.jit
def branching_larger(a, b):
    if a > b:
        b = a
    return b


@triton.jit
def add(a, b):
    return a + b


@triton.jit
def along_rows(out, xs, N: tl.constexpr):
    places = tl.arange(0, 2)[:, None] * N + tl.arange(0, N)
    x = tl.load(xs + places)
    results = (
        tl.sum(x, 1)[:, None], tl.sum(tl.abs(x)), tl.max(x, 1)[:, None], tl.argmin(x, 1)[:, None],
        tl.reduce(x, 1, larger)[:, None], tl.reduce(x, 1, add, keep_dims=True),
        tl.cumsum(x, 1), tl.associative_scan(x, 1, larger, reverse=True), tl.associative_scan(x, 1, add),
        tl.sort(x, 1),
        tl.reduce(x, 1, branching_larger)[:, None], tl.associative_scan(x, 1, branching_larger),
    )  # fmt: skip
    for row in tl.static_range(len(results)):
        tl.store(out + row * 2 * N + places, results[row])


def test_reductions_and_scans(on):
    x = (normal(on, 2, 32) * 2).round()  # every partial sum is exact, in any order
    expected = [
        x.sum(1, True), x.abs().sum(), x.amax(1, True), x.argmin(1, True), x.amax(1, True), x.sum(1, True),
        x.cumsum(1), x.flip(1).cummax(1).values.flip(1), x.cumsum(1), x.sort(1).values,
        x.amax(1, True), x.cummax(1).values,
    ]  # fmt: skip
    out = torch.empty(len(expected), 2, 32, device=on)
    launch(along_rows, (1,), out, x, 32)
    for actual, wanted in zip(out, expected):
        assert_same(actual, wanted.expand(2, 32))


@triton.jit
def totals(out, xs, N: tl.constexpr):
    x = tl.load(xs + tl.arange(0, N))
    tl.store(out, tl.sum(x))
    tl.store(out + 1, tl.reduce(x, 0, add))
    tl.store(out + 2, tl.reduce(x.reshape(2, N // 2), None, add))


def test_a_long_sum_does_not_stall(on):
    out = torch.empty(3, dtype=BF16, device=on)
    launch(totals, (1,), out, torch.ones(1024, dtype=BF16, device=on), 1024)
    assert out.tolist() == [1024] * 3


@triton.jit
def product(out, rounded, a, b, N: tl.constexpr):
    places = tl.arange(0, N)[:, None] * N + tl.arange(0, N)
    total = tl.dot(tl.load(a + places), tl.trans(tl.load(b + places)), tl.full([N, N], 0.1, tl.float32))
    tl.store(out + places, total)
    tl.store(rounded + places, total)


def test_dot_accumulates_in_float32(on):
    a, b = normal(on, 2, 32, 32)
    out, rounded = torch.empty(32, 32, device=on), torch.empty_like(a)
    launch(product, (1,), out, rounded, a, b, 32)
    torch.testing.assert_close(out, (a.double() @ b.double().T + 0.1).float())
    assert_same(rounded, out.to(BF16))


@triton.jit
def atomics(bins, cells, before, xs, N: tl.constexpr):
    i = tl.arange(0, N)
    x = tl.load(xs + i)
    tl.atomic_add(bins + i % 4, x, mask=i >= 8)
    tl.store(before + i, tl.atomic_add(cells + i, x * 0.375))


def test_atomic_add(on):
    x, start = (normal(on, 32) * 4).round(), normal(on, 32, seed=1)
    bins, cells, before = torch.ones(4, dtype=BF16, device=on), start.clone(), torch.empty_like(x)
    launch(atomics, (1,), bins, cells, before, x, 32)
    assert_same(bins, 1 + x[8:].view(-1, 4).sum(0))
    assert_same(cells, start + x * 0.375)
    assert_same(before, start)


@triton.jit
def swap(cell, before, old, new):
    tl.store(before, tl.atomic_cas(cell, tl.load(old), tl.load(new)))


def test_compare_and_swap(on):
    cell, before, old, new = torch.tensor([[-1.5], [0], [-1.5], [7]], dtype=BF16, device=on)
    launch(swap, (1,), cell, before, old, new)
    assert (cell.item(), before.item()) == (7, -1.5)
    launch(swap, (1,), cell, before, old, old)
    assert (cell.item(), before.item()) == (7, 7)
