"""Every path through the block-sparse kernels: strides, tile edges, grouping, and indices that are bad."""

import itertools

import numpy as np
import pytest
import torch
from blocksparse_cases import check, exactly, operands_of, problem
from implementations import through_torch

import frontend as fnp
import tritonops
from frontend.testing import assert_array_equal, assert_close
from tritonops._blocksparse import launchers, tiling
from tritonops._blocksparse.grouping import Grouping
from tritonops.runtime.faults import unread_word

GEMV, OUTER = NAMES = ["sparse_block_gemv", "sparse_block_outer"]
ON_GPU = pytest.mark.gpu


@pytest.fixture
def call(on):
    return through_torch(tritonops, on)


@pytest.fixture
def retile(monkeypatch):
    """Change names in `tiling`, to reach at small sizes the paths that large ones take."""

    def change(**values):
        for plans in ("_gemv_plans", "_outer_plans"):
            monkeypatch.setattr(launchers, plans, {})
        for name, value in values.items():
            monkeypatch.setattr(tiling, name, value)

    return change


@pytest.fixture(params=[False, True], ids=["direct", "grouped"])
def either_gemv(request, retile):
    retile(should_group=lambda *problem: request.param)


@pytest.mark.parametrize(
    "sizes",
    [(2, 3, 40, 36, 2, 2, 9), (5, 4, 35, 17, 1, 3, 2), (1, 2, 20, 132, 1, 1, 40), (1, 2, 520, 9, 1, 1, 1)],
)
def test_blocks_of_several_tiles(call, either_gemv, sizes):
    check(call, GEMV, *operands_of(GEMV, *problem(sizes, skew=True)))


@pytest.mark.parametrize("dtype", [fnp.bfloat16, np.float32, np.float64])
def test_matrix_products_in_each_dtype_itself(call, retile, dtype):
    retile(should_group=lambda *problem: True, has_fast_float64=lambda device: False)
    check(call, GEMV, *operands_of(GEMV, *problem((1, 2, 24, 16, 1, 1, 40), dtype)))


def test_a_large_batch_goes_in_parts(call, retile):
    retile(should_group=lambda *problem: True, MOST_PRODUCT_BYTES=4 * 2 * 2 * 36 * 4)
    check(call, GEMV, *operands_of(GEMV, *problem((2, 3, 40, 36, 2, 2, 9))), gradients=False)


@pytest.mark.parametrize(
    "sizes", [(1, 1, 6, 5, 2, 2, 300), (2, 1, 20, 16, 4, 2, 260), (3, 1, 6, 5, 1, 2, 200)]
)
def test_long_runs_of_one_block(call, sizes):
    check(call, OUTER, *problem(sizes, skew=True), -0.5, gradients=False)


@pytest.mark.parametrize(
    ("pairs", "blocks", "skipped"),
    [
        (1, 1, 0), (100, 7, 0), (270, 500, 0), (70, 500, 1), (100, 7, 2), (40, 2**31, 0),
        *(pytest.param(*sizes, 0, marks=ON_GPU)
          for sizes in itertools.product((2048, 2049, 16384, 100000), (3, 900, 10**6))),
    ],
)  # fmt: skip
def test_tasks_cover_each_pair_once_and_in_order(on, retile, pairs, blocks, skipped):
    retile(**dict.fromkeys(["MOST_IN_ONE_LAUNCH", "MOST_RANKED"][:skipped], 0))
    keys = (np.random.default_rng(0).zipf(1.3, pairs) * 7919) % blocks
    grouping = Grouping((pairs, 1, 1), (1, blocks), longest=8)
    groups = grouping(None, torch.tensor(keys, device=on), unread_word()).cpu().numpy()
    order, ordered, tasks = np.split(groups, [pairs, 2 * pairs])
    assert_array_equal(ordered, np.sort(keys))
    assert_array_equal(order, np.argsort(keys, kind="stable"))
    runs = sorted((first, count, key) for key, first, count in tasks.reshape(-1, 3) if count)
    assert_array_equal(
        np.concatenate([np.arange(first, first + count) for first, count, _ in runs]), range(pairs)
    )
    assert all((keys[order[first : first + count]] == key).all() and count <= 8 for first, count, key in runs)
    assert len(runs) == sum(-(-count // 8) for count in np.unique(keys, return_counts=True)[1])


def strided(x, order, step, device):
    """A tensor of x's values amid NaN, with its axes in memory in `order`."""
    values = torch.tensor(x, device=device).permute(order)
    memory = torch.full(
        [size * step + step - 1 for size in values.shape],
        np.nan if x.dtype.kind == "f" else 99,
        device=device,
    ).to(values.dtype)
    part = memory[(slice(step - 1, None, step),) * x.ndim]
    return part.copy_(values).permute(*np.argsort(order))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("order", "step"),
    [
        ((1, 0, 3, 2), 1), ((3, 2, 1, 0), 2),
        *(pytest.param(*layout, marks=ON_GPU)
          for layout in itertools.product(itertools.permutations(range(4)), (1, 2))),
    ],
)  # fmt: skip
def test_any_strides(on, either_gemv, name, order, step):
    W, x, y, iIdx, oIdx = arrays = problem((2, 3, 40, 36, 2, 2, 9))
    vectors = [strided(v, (2, 0, 1), step, on) for v in (x, y)]
    indices = [strided(v, (1, 0), step, on) for v in (iIdx.astype(np.int32), oIdx)]
    result = getattr(tritonops, f"{name}_")(
        *operands_of(name, strided(W, order, step, on), *vectors, *indices)
    )
    expected, size = (exactly(name, *operands_of(name, *arrays), sizes=sizes) for sizes in (False, True))
    assert_close(result, expected, magnitude=size)


@pytest.mark.parametrize("sizes", [(2, 3, 40, 36, 2, 2, 9), (8, 7, 6, 5, 4, 3, 2)])
@pytest.mark.parametrize(("axis", "bad"), [(0, 8), (1, -(2**40))])
def test_a_bad_index_on_the_device_gives_nan_and_is_reported_once(on, either_gemv, sizes, axis, bad):
    W, x, y, *indices = problem(sizes)
    good = [np.copy(values) for values in indices]
    indices[axis][1, 1] = bad
    tensors = [torch.tensor(values, device=on) for values in (W, x, y, *indices)]
    results = {}
    for name in NAMES:
        with pytest.raises(IndexError, match=f"{name}: block index {bad} is out of range"):
            results[name] = getattr(tritonops, name)(*operands_of(name, *tensors))
            tritonops.check_errors()
        tritonops.check_errors()

    expected, size = (exactly(GEMV, y, W, x, *good, sizes=sizes) for sizes in (False, True))
    expected[(1, 1)[: axis + 1]] = np.nan
    assert_close(results[GEMV], expected, magnitude=size)
    assert results[OUTER].isnan().all()


def test_a_bad_index_does_not_stop_the_device_at_the_bias(on):
    W, x, _, iIdx, oIdx = (torch.tensor(x, device=on) for x in problem((8, 7, 6, 5, 4, 3, 2)))
    with pytest.raises(IndexError, match="sparse_block_dot: block index"):
        tritonops.sparse_block_dot(W, x, iIdx, W[0, :, 0], oIdx + 100)
        tritonops.check_errors()
    assert tritonops.sparse_block_dot(W, x, iIdx, W[0, :, 0], oIdx).isfinite().all()


def test_a_bad_index_of_the_bias_alone_raises(on):
    W, x, _, iIdx, oIdx = (torch.tensor(x, device=on) for x in problem((8, 7, 6, 5, 0, 3, 2)))
    with pytest.raises(IndexError, match="sparse_block_dot: oIdx holds"):
        tritonops.sparse_block_dot(W, x, iIdx, W[0, :, 0], oIdx + 100)


def test_an_infinite_alpha_leaves_other_blocks_alone(call, retile):
    retile(copies_for=lambda problem, programs: 4)
    ones, first = np.ones((9, 1, 1), np.float32), np.zeros((9, 1), int)
    assert call(OUTER, ones[None, :2, None, 0], ones, ones, first, first, np.inf).ravel().tolist() == [
        np.inf,
        1,
    ]


@pytest.mark.parametrize("name", NAMES)
def test_a_lazily_negated_gradient(on, name):
    o, first, second, *indices = (
        torch.tensor(x, device=on) for x in operands_of(name, *problem((8, 7, 6, 5, 4, 3, 2)))
    )
    leaves = first.requires_grad_(), second.requires_grad_()
    out = getattr(tritonops, name)(o, *leaves, *indices)
    found = torch.autograd.grad(out, leaves, torch._neg_view(o), retain_graph=True)
    for result, expected in zip(found, torch.autograd.grad(out, leaves, -o)):
        assert_array_equal(result, expected)


def test_mixed_dtypes_are_refused(on):
    W, x, y, *indices = (torch.tensor(x, device=on) for x in problem((1,) * 7))
    with pytest.raises(TypeError, match=r"W is torch\.float32 but h is torch\.float64"):
        tritonops.sparse_block_gemv(y, W, x.double(), *indices)
    with pytest.raises(TypeError, match=r"torch\.int64 is not supported"):
        tritonops.sparse_block_outer(W.long(), x.long(), y.long(), *indices)


@ON_GPU
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("skew", [False, True])
@pytest.mark.parametrize(
    ("sizes", "dtype"),
    [
        *itertools.product(
            [(16, 16, 128, 128, 4, 4, 64), (1, 128, 512, 256, 1, 1, 512), (4, 4, 128, 256, 2, 2, 1024)],
            [np.float32, np.float16, fnp.bfloat16, np.float64],
        ),
        *itertools.product(
            [(1, 91, 513, 291, 1, 1, 200), (3, 5, 129, 67, 3, 2, 900), (1, 1, 64, 64, 1, 1, 20000),
             (300, 200, 1, 1, 5, 4, 70000), (50, 50, 4, 4, 3, 3, 5000), (9, 9, 1, 700, 2, 2, 300),
             (9, 9, 700, 3, 2, 2, 300), (2, 2, 2000, 1500, 2, 1, 3), (40, 3, 16, 16, 300, 2, 50)],
            [np.float32],
        ),
    ],
)  # fmt: skip
def test_large_problems(call, name, sizes, dtype, skew):
    check(call, name, *operands_of(name, *problem(sizes, dtype, skew)))


@ON_GPU
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "sizes", [(4, 4, 128, 128, 2, 2, 2048), (30, 30, 32, 32, 3, 3, 500), (9, 9, 3, 3, 2, 2, 9000)]
)
def test_results_repeat_bit_for_bit_and_in_a_cuda_graph(name, sizes):
    operands = [torch.tensor(x, device="cuda") for x in operands_of(name, *problem(sizes, skew=True))]
    function = getattr(tritonops, name)
    first = function(*operands)
    assert all(torch.equal(function(*operands), first) for _ in range(50))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = function(*operands)
    operands[3].copy_(operands[3].flip(0))
    graph.replay()
    assert torch.equal(replayed, function(*operands))


@ON_GPU
@pytest.mark.unguarded
@pytest.mark.parametrize("side", [8, 128])
@pytest.mark.usefixtures("one_huge_test_at_a_time")
def test_blocks_past_two_to_the_31_elements(either_gemv, side):
    W = torch.zeros(3, 2**30 // side**2 + 1, side, side, dtype=torch.float16, device="cuda")
    x, last = torch.ones(2, 1, side, dtype=W.dtype, device="cuda"), [[-1], [-1]]
    tritonops.sparse_block_outer_(W, x, x, last, last)
    assert (W[-1, -1] == 2).all() and sum(part.count_nonzero() for part in W.view(-1).split(2**28)) == side**2
    for blocks in (W, W.permute(1, 0, 3, 2)):
        assert (tritonops.sparse_block_gemv(x, blocks, x, last, last) == 1 + 2 * side).all()
