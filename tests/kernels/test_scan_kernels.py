"""What only tensors have: strides, torch's autograd, and the look-back between programs."""

import itertools
from unittest import mock

import numpy as np
import pytest
import torch
from implementations import through_torch
from scan_cases import SCANS, Loops, by_reference, check_scan, operands

import tritonops
from frontend.testing import assert_array_equal, assert_close
from tritonops._scan import launchers
from tritonops._scan.tiling import Tiling


def test_strides(ops, on):
    shape = (42, 30, 25) if on.type == "cuda" else (6, 4, 5)
    whole = torch.randint(-9, 9, shape, generator=torch.Generator().manual_seed(0)).float().to(on)
    views = [whole[::a, ::b, ::c] for a, b, c in itertools.product([1, 2], repeat=3)]
    views += [whole.permute(2, 0, 1)[1:], whole[:1].expand(shape)]
    for x, axis in itertools.product(views if on.type == "cuda" else views[-3:], [0, 1, -1, None]):
        assert_array_equal(ops.cumsum(x, axis), np.cumsum(x.cpu().numpy(), axis))


def test_more_axes_than_the_kernel_has(ops, on):
    x = torch.arange(3.0**5, device=on).view(3, 3, 3, 3, 3)[::2, ::2, ::2, ::2, ::2]
    assert_array_equal(ops.cumsum(x, 4), x.cumsum(4))


def test_numbers_as_operands_and_mixed_dtypes(ops, on):
    ones = torch.ones(3, device=on)
    assert_array_equal(ops.linear_recurrence(0.5, ones, initial=4), [3, 2.5, 2.25])
    assert ops.linear_recurrence(ones.half(), ones).dtype == torch.float32
    assert_close(ops.linear_recurrence(ones.new_ones(300).half(), 1e-8), 1e-8 * np.arange(1, 301))
    # Rounded to bfloat16, this decay would be 1.
    assert_close(
        ops.linear_recurrence(0.999, ones.new_zeros(300).bfloat16(), initial=1), 0.999 ** np.arange(1, 301)
    )


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[pytest.mark.seldom_interpreted] * (x != "cumprod")) for x in SCANS]
)
def test_second_derivatives(ops, on, name):
    inputs = [torch.tensor(x, device=on) for x in operands(name, (5,), np.float64)]
    inputs[0][2] = 0
    options = {"reverse": True, "exclusive": name != "cumprod"}
    if name == "linear_recurrence":
        inputs.append(inputs[1][0].clone())

    def scan(*tensors):
        if name == "linear_recurrence":
            return ops.linear_recurrence(*tensors[:2], initial=tensors[2], reverse=True)
        return getattr(ops, name)(*tensors, 0, **options)[:-1]

    assert torch.autograd.gradgradcheck(scan, [x.requires_grad_() for x in inputs], fast_mode=True)


def _stream(ops, name, resets):
    def scan(*tensors):
        if name == "linear_recurrence":
            return ops.linear_recurrence(*tensors[:2], initial=tensors[2], resets=resets, return_final=True)
        y = getattr(ops, name)(*tensors, dim=0, resets=resets, exclusive=name in ("cumprod", "logcumsumexp"))
        return (y.exp(),)  # which is finite for an identity of -inf

    return scan


def _stream_inputs(name, on):
    dtype = np.complex128 if name == "linear_recurrence" else np.float64
    inputs = [torch.tensor(x, device=on) for x in operands(name, (6, 2), dtype)]
    inputs += [x[0].clone() for x in inputs[1:]]
    resets = torch.tensor([[0, 0, 1, 0, 0, 1], [1, 0, 0, 1, 0, 0]], dtype=torch.bool, device=on).T
    return [x.requires_grad_() for x in inputs], resets


@pytest.mark.seldom_interpreted
@pytest.mark.parametrize(
    ("ops", "name"),
    [*(("reference", name) for name in SCANS), ("kernels", "linear_recurrence")],
    indirect=["ops"],
)
def test_two_derivatives_with_resets(ops, on, name):
    inputs, resets = _stream_inputs(name, on)
    assert torch.autograd.gradcheck(_stream(ops, name, resets), inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(_stream(ops, name, resets), inputs, fast_mode=True)


@pytest.mark.seldom_interpreted
@pytest.mark.parametrize("name", ["cumsum", "linear_recurrence"])
def test_mapped_resets(ops, on, name):
    inputs, resets = _stream_inputs(name, on)

    def with_gradients(resets):
        results, pull_back = torch.func.vjp(_stream(ops, name, resets[:, None]), *inputs)
        return *results, *pull_back(results)

    expected = tuple(map(torch.stack, zip(*map(with_gradients, resets.T))))
    torch.testing.assert_close(torch.vmap(with_gradients, 1)(resets), expected, rtol=1e-12, atol=1e-12)


@pytest.mark.seldom_interpreted
@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
def test_lazy_conjugates_and_other_layouts(ops, on, dtype):
    generator = torch.Generator().manual_seed(0)
    a, b, g = torch.randn(3, 4, 3, 5, dtype=dtype, generator=generator).to(on).permute(0, 3, 2, 1).conj()

    def run(ops, a, b, g):
        inputs = [x.detach().requires_grad_() for x in (a, b, b[:, 0])]
        results = ops.linear_recurrence(*inputs[:2], 1, initial=inputs[2], return_final=True)
        return *results, *torch.autograd.grad(results, inputs, (g, g[:, 1].contiguous()))

    expected = run(Loops(), *(x.resolve_conj().contiguous().cpu() for x in (a, b, g)))
    torch.testing.assert_close(run(ops, a, b, g), expected, check_device=False)


@pytest.mark.seldom_interpreted
def test_a_recorded_gradient_from_a_lazy_conjugate(ops, on):
    b = torch.ones(3, dtype=torch.complex128, device=on, requires_grad=True)
    h = ops.linear_recurrence(1j, b)
    (gradient,) = torch.autograd.grad(h, b, torch.full_like(b, 1j).conj(), create_graph=True)
    assert gradient.tolist() == [-1, -1 - 1j, -1j]


def test_a_final_state_can_be_detached_in_place(on):
    b = torch.ones(3, 2, device=on, requires_grad=True)
    _, final = tritonops.reference.linear_recurrence(2.0, b, return_final=True)
    assert final.detach_().tolist() == [7, 7] and not final.requires_grad


def test_a_complex_scalar_of_numpy(on):
    assert_array_equal(
        tritonops.reference.linear_recurrence(np.complex64(1j), torch.ones(2, device=on)), [1, 1 + 1j]
    )


def test_dim_is_another_name_for_axis(on):
    x = torch.arange(6.0, device=on).view(2, 3)
    assert_array_equal(tritonops.reference.cumsum(x, dim=1), x.cumsum(1))
    assert_array_equal(tritonops.reference.linear_recurrence(1, x, dim=-1), x.cumsum(1))
    for name in SCANS:
        with pytest.raises(TypeError, match=f"{name}: takes axis or dim, not both"):
            getattr(tritonops, name)(*[x] * (1 + (name == "linear_recurrence")), 0, dim=0)


def test_second_derivatives_beside_large_elements(ops, on):
    x = torch.tensor([-800.0, -800, 900, 2000], dtype=torch.float64, device=on)
    hessian = torch.autograd.functional.hessian(lambda x: ops.logcumsumexp(x, exclusive=True)[1:].sum(), x)
    assert_close(hessian, np.pad([[0.25, -0.25], [-0.25, 0.25]], (0, 2)), magnitude=1)


def test_bad_operands(ops, on):
    with pytest.raises(TypeError, match="cumsum: x must be a tensor, not list"):
        ops.cumsum([1, 2])
    with pytest.raises(TypeError, match=r"cummax: x is torch\.complex64"):
        ops.cummax(torch.ones(2, dtype=torch.complex64, device=on))
    with pytest.raises(OverflowError, match="-1 is negative"):
        ops.linear_recurrence(-1, torch.ones(2, dtype=torch.uint8, device=on))
    with pytest.raises(TypeError, match="cumsum: resets must be a tensor, not list"):
        ops.cumsum(torch.ones(1, device=on), resets=[True])
    with pytest.raises(ValueError, match="but resets is on meta"):
        ops.cumsum(torch.ones(1, device=on), resets=torch.ones(1, dtype=torch.bool, device="meta"))
    with pytest.raises(ValueError, match="a is on meta but b"):
        ops.linear_recurrence(torch.ones(2, device="meta"), torch.ones(2, device=on))


@pytest.mark.parametrize(("length", "reverse"), [(4099, False), (4097, True)])
def test_every_level_of_the_look_back(on, length, reverse):
    """With two children to a node, 33 tiles make six levels. A GPU needs a word for each thread."""
    window = 32 if on.type == "cuda" else 2
    length += 128 * 32**2 * (on.type == "cuda")
    tiling = Tiling(4, 1, 32, 1, False, 4, reverse, window=window, ragged=True)
    arrays = operands("linear_recurrence", (length,), np.float64)
    arrays[0] = np.sign(arrays[0])  # so that the first step still counts at the last
    with (
        mock.patch.object(launchers, "scan_tiling", return_value=tiling),
        mock.patch.dict(launchers._plans, clear=True),
    ):
        check_scan(
            through_torch(tritonops, on), "linear_recurrence", arrays, 0, by_reference, False, reverse=reverse
        )


@pytest.mark.gpu
@pytest.mark.unguarded
@pytest.mark.parametrize(
    ("shape", "axis"), [((2**24 + 3,), 0), ((24, 2**18), 1), ((2**17, 64), 0), ((70001, 35), 0)]
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_tiles_do_not_race(on, shape, axis, dtype):
    generator = torch.Generator(on).manual_seed(0)
    a, b = (torch.randint(2, shape, generator=generator, device=on).to(dtype) * 2 - 1 for _ in range(2))
    noise = torch.randn(shape, generator=generator, device=on, dtype=dtype)
    # With signs for coefficients h = p * cumsum(p * b), where p is their running product.
    flips = 1 - 2 * (tritonops.reference.cumsum(a < 0, axis, reverse=True) % 2)
    exact = flips * tritonops.reference.cumsum(flips * b, axis, reverse=True)
    first = tritonops.cumsum(noise, axis)
    assert_close(
        first, tritonops.reference.cumsum(noise.double(), axis), magnitude=noise.abs().sum(axis, keepdim=True)
    )
    for _ in range(200):
        assert torch.equal(tritonops.linear_recurrence(a, b, axis, reverse=True), exact)
        assert torch.equal(tritonops.cumsum(noise, axis), first)


@pytest.mark.gpu
@pytest.mark.unguarded
@pytest.mark.parametrize(("shape", "axis"), [((2**21 + 3,), 0), ((2**15, 64), 0)])
def test_resets_and_final_states_repeat_bit_for_bit(on, shape, axis):
    """With powers of i for coefficients and whole terms, the arithmetic is exact in any order."""
    generator = torch.Generator(on).manual_seed(0)
    units = torch.tensor([1, 1j, -1, -1j], device=on)
    a, b, g = units[torch.randint(4, (3, *shape), generator=generator, device=on)]
    resets = torch.rand(shape, generator=generator, device=on) < 2e-4
    resets[2048::6144] = True

    def run(ops, b):
        inputs = [x.detach().requires_grad_() for x in (a, b, b[0])]
        results = ops.linear_recurrence(*inputs[:2], initial=inputs[2], resets=resets, return_final=True)
        return [*results, *torch.autograd.grad(results, inputs, (g, g[0]))]

    noise = torch.randn(shape, generator=generator, device=on, dtype=a.dtype)
    exact, first = run(tritonops.reference, b), run(tritonops, noise)
    for _ in range(200):
        assert all(map(torch.equal, run(tritonops, b) + run(tritonops, noise), exact + first))


@pytest.mark.gpu
@pytest.mark.unguarded
@pytest.mark.usefixtures("one_huge_test_at_a_time")
def test_more_than_two_to_the_31_elements(on):
    x = torch.zeros(2**15 + 1, 2**16, dtype=torch.int8, device=on)
    x[-1, -3:] = torch.tensor([1, 2, 3])
    assert tritonops.cumsum(x[-1])[-3:].tolist() == [1, 3, 6]
    assert tritonops.cumsum(x[:: 2**15, -1]).tolist() == [0, 3]
    for axis in (None, 0, 1):
        y = tritonops.cummax(x, axis).view(-1)
        assert y[-4:].tolist() == [0, 1, 2, 3] and not y[:-3].any()


@pytest.mark.gpu
@pytest.mark.unguarded
def test_a_look_back_replays_in_a_cuda_graph(on):
    x = torch.ones(10**6, device=on)
    tritonops.cumsum(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = tritonops.cumsum(x)
    for scale in (2, 3):
        x.fill_(scale)
        graph.replay()
        assert_array_equal(y, scale * np.arange(1, 10**6 + 1))
