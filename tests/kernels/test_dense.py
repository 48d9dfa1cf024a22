import pytest
import torch

import tritonops
from frontend.testing import assert_array_equal, assert_close

LAYOUTS = {
    "rows": lambda A: A,
    "columns": lambda A: A.T.contiguous().T,
    "offset": lambda A: torch.nn.functional.pad(A, (1, 2), value=torch.nan)[:, 1:-2],
    "stepped": lambda A: torch.stack([A, A * torch.nan], 2)[:, :, 0],
}
SHAPES = [(1, 1), (7, 33), (3, 9000), (1040, 16), (19, 521)]


def operands(on, shape, dtype=torch.float32):
    generator = torch.Generator(on).manual_seed(0)
    return [
        (3 * torch.randn(size, generator=generator, device=on)).to(dtype)
        for size in (shape, shape[1], shape[0])
    ]


def check_gemv(ops, A, x, y):
    exact, vector, added = A.double(), x.double(), y.double()
    result = ops.gemv(A, x, y, alpha=2, beta=-3)
    assert result.dtype == A.dtype
    assert_close(
        result, 2 * exact @ vector - 3 * added, magnitude=2 * exact.abs() @ vector.abs() + 3 * added.abs()
    )


def check_rank_one(ops, A, right, left):
    product = torch.outer(left.double(), right.double())
    assert_close(ops.outer(left, right), product)
    before = A.to(torch.float64, copy=True)
    assert ops.ger_(A, left, right, alpha=-2) is A
    assert_close(A, before - 2 * product, magnitude=before.abs())


@pytest.mark.parametrize(
    ("shape", "layout"),
    [(shape, layout) for shape in SHAPES for layout in ("rows", "columns")]
    + [((19, 521), "offset"), ((7, 33), "stepped")],
)
def test_shapes_and_strides(ops, on, shape, layout):
    A, x, y = operands(on, shape)
    A = LAYOUTS[layout](A)
    if layout == "stepped":
        x, y = (vector.repeat_interleave(3)[::3] for vector in (x, y))
    check_gemv(ops, A, x, y)
    check_rank_one(ops, A, x, y)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64, torch.int32])
def test_dtypes(ops, on, dtype):
    A, x, y = operands(on, (9, 4101), dtype)
    check_gemv(ops, A, x, y)
    check_rank_one(ops, A, x, y)


def test_a_gemv_plan_serves_only_its_own_layout(on):
    A, x, y = operands(on, (33, 4112))
    shifted = torch.cat([x, x])[1 : len(x) + 1]
    for _ in range(2):
        for matrix, vector in ((A[:32], x), (A[1:], x), (A[:32], shifted), (A[:32].T.contiguous().T, x)):
            check_gemv(tritonops, matrix, vector, y[1:])
            assert_array_equal(tritonops.gemv(matrix, vector, alpha=2), 2 * tritonops.gemv(matrix, vector))


def test_ger_leaves_the_neighbours_of_a_view_alone(ops, on):
    whole = torch.zeros(12, 700, device=on)
    ops.ger_(whole[1:-1, 3:-2], torch.ones(10, device=on), torch.ones(695, device=on))
    assert whole.sum() == whole[1:-1, 3:-2].sum() == 6950


def test_empty_axes(ops, on):
    assert_array_equal(ops.gemv(torch.ones(3, 0, device=on), torch.ones(0, device=on)), [0, 0, 0])
    assert ops.gemv(torch.ones(0, 3, device=on), torch.ones(3, device=on)).shape == (0,)
    assert ops.outer(torch.ones(2, device=on), torch.ones(0, device=on)).shape == (2, 0)


def test_float32_is_not_tf32(ops, on):
    A = torch.full((32, 32), 1 + 2**-12, device=on)
    assert_array_equal(ops.gemv(A, torch.ones(32, device=on)), 32.0078125)


def test_scales_keep_float64_precision(ops, on):
    one = torch.ones(1, dtype=torch.float64, device=on)
    assert ops.gemv(one[:, None] * 10, one, alpha=0.1).item() == 1.0
    assert ops.ger_(one[:, None] * 0, one, one, alpha=1e-60).item() == 1e-60


def test_beta_zero_ignores_y(ops, on):
    A, x, y = operands(on, (7, 33))
    assert_array_equal(ops.gemv(A, x, y * torch.nan, beta=0), ops.gemv(A, x))


def test_ger_adds_once_and_may_read_its_own_target(ops, on):
    A = torch.ones(2, 2, device=on)
    ops.ger_(A, torch.tensor([1.0, 2], device=on), torch.tensor([3.0, 4], device=on))
    assert_array_equal(A, [[4, 5], [7, 9]])
    A = operands(on, (300, 300))[0]
    expected = A + torch.outer(A[:, 0], A[0])
    assert_array_equal(ops.ger_(A, A[:, 0], A[0]), expected)


def test_gradients_to_second_order(ops, on):
    A, x, y = (t.requires_grad_() for t in operands(on, (3, 4), torch.float64))

    def all_three(A, x, y):
        return ops.gemv(ops.ger_(A * 1, y, x, alpha=0.5), x, y, alpha=2, beta=3), ops.outer(x, y)

    assert torch.autograd.gradcheck(all_three, (A, x, y), fast_mode=True)
    assert torch.autograd.gradgradcheck(all_three, (A, x, y), fast_mode=True)


def test_autograd_notices_that_ger_changed_a_saved_tensor(ops, on):
    A, x, y = operands(on, (7, 33))
    loss = (A * x.clone().requires_grad_()).sum()
    ops.ger_(A, y, x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_forward_mode_is_refused_not_dropped(on):
    A, x, _ = operands(on, (7, 33))
    with torch.autograd.forward_ad.dual_level(), pytest.raises(NotImplementedError, match="jvp"):
        tritonops.gemv(A, torch.autograd.forward_ad.make_dual(x, x))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda ops, A, v: ops.gemv(A, v[:2]), ValueError, r"gemv: A \(3, 3\) does not match x \(2,\)"),
        (lambda ops, A, v: ops.gemv(A, v, v[:2]), ValueError, r"does not match y \(2,\)"),
        (lambda ops, A, v: ops.ger_((A * 1j).conj().imag, v, v), ValueError, "A is negated lazily"),
        (lambda ops, A, v: ops.gemv(v, v), ValueError, "A must be 2-D"),
        (lambda ops, A, v: ops.gemv(A, v.double()), TypeError, "float32 but x is torch.float64"),
        (lambda ops, A, v: ops.gemv(A, v.to("meta")), ValueError, "but x is on meta"),
        (lambda ops, A, v: ops.gemv(A, [1, 2, 3]), TypeError, "x must be a tensor"),
        (lambda ops, A, v: ops.gemv(A, v, alpha=v[0]), TypeError, "alpha must be a real number"),
        (lambda ops, A, v: ops.gemv(A.int(), v.int(), alpha=0.5), TypeError, "alpha must be an integer"),
        (lambda ops, A, v: ops.outer(v.bool(), v.bool()), TypeError, "outer: torch.bool is not supported"),
        (lambda ops, A, v: ops.ger_(A, v, v[:2]), ValueError, r"ger_: A \(3, 3\) does not match"),
        (lambda ops, A, v: ops.ger_(v.expand(3, 3), v, v), ValueError, "may share memory"),
        (lambda ops, A, v: ops.ger_(A.requires_grad_(), v, v), RuntimeError, "leaf that requires grad"),
    ],
)
def test_bad_input_raises_and_changes_nothing(ops, on, call, error, message):
    A, v = torch.ones(3, 3, device=on), torch.ones(3, device=on)
    with pytest.raises(error, match=message):
        call(ops, A, v)
    assert (A == 1).all() and (v == 1).all()


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("layout", ["rows", "columns"])
@pytest.mark.parametrize(
    "shape", [(4096, 4096), (300000, 64), (64, 300000), (1031, 8195), (1, 10**6), (10**6, 3)]
)
def test_real_sizes_repeat_bit_for_bit(on, shape, layout, dtype):
    A, x, y = operands(on, shape, dtype)
    A = LAYOUTS[layout](A)
    check_gemv(tritonops, A, x, y)
    assert torch.equal(tritonops.gemv(A, x), tritonops.gemv(A, x))
    check_rank_one(tritonops, A, x, y)


@pytest.mark.gpu
@pytest.mark.unguarded
@pytest.mark.usefixtures("one_huge_test_at_a_time")
def test_past_two_billion_elements(on):
    rows, columns = ((torch.arange(size, device=on) % 3).half() for size in (2**15 + 1, 2**16 + 1))
    A = tritonops.ger_(tritonops.outer(rows, columns), rows, columns)
    assert_array_equal(A[-1], 2 * rows[-1] * columns)
    for matrix, along, across in ((A, columns, rows), (A.T, rows, columns)):
        last_two = torch.zeros_like(along)
        last_two[-2:] = 1
        assert_array_equal(tritonops.gemv(matrix, last_two), 2 * across * along[-2:].sum())


def test_a_lazily_negated_operand_has_its_value(ops, on):
    A, v = torch.ones(3, 3, device=on), torch.ones(3, device=on)
    assert ops.gemv(A, (v * 1j).conj().imag).tolist() == [-3] * 3
