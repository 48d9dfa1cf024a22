import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from implementations import on_a_gpu
from transducer_cases import brute_force, expected, random_batch

import tritonops
from _tritonops.triton_mode import interpreting
from frontend.testing import assert_array_equal, assert_close
from tritonops._transducer import launchers, tiling
from tritonops.runtime.faults import collected
from tritonops.runtime.launcher import counts as launcher_counts


def with_gradient(ops, logits, targets, frames, counts, upstream=None, **options):
    logits = logits.detach().requires_grad_()
    losses = ops.rnnt_loss(logits, targets, frames, counts, reduction="none", **options)
    upstream = torch.ones_like(losses) if upstream is None else upstream.to(losses.dtype)
    return losses.detach(), torch.autograd.grad(losses, logits, upstream)[0]


def check(ops, logits, *rest, softmax=True, **options):
    losses, gradient = with_gradient(ops, logits, *rest, fused_log_softmax=softmax, **options)
    true_losses, true_gradient = expected(logits, *rest, softmax=softmax, **options)
    assert (losses.dtype, gradient.dtype) == (torch.promote_types(logits.dtype, torch.float32), logits.dtype)
    # Each move of a path rounds a logarithm. In float64, so does the oracle, and its own are larger.
    moves, ulps = sum(logits.shape[1:3]), 64 if logits.dtype == torch.float64 else 4
    assert_close(losses, true_losses, magnitude=moves, ulps=ulps)
    assert_close(gradient, true_gradient, magnitude=moves * rest[-1].abs()[:, None, None, None], ulps=ulps)
    return gradient


@pytest.fixture(autouse=True)
def _short_rounds(request, monkeypatch):
    """The interpreter pays for each step loaded ahead, so only the first test has the GPU's tiling there."""
    if interpreting() and request.function is not test_matches_the_oracle:
        monkeypatch.setattr(tiling, "recursion_tiling", lambda *sizes: tiling.RecursionTiling(2, 2))
        monkeypatch.setattr(launchers, "_plans", {})


@pytest.mark.parametrize(
    "shape", [(3, 9, 4, 8), (1, 1, 1, 2), (2, 5, 0, 3), (2, 1, 6, 29), (1, 12, 34, 5), (1, 3, 2, 1031)]
)
def test_matches_the_oracle(ops, on, shape):
    check(ops, *random_batch(*shape, device=on))


@settings(max_examples=8)
@given(st.integers(1, 4), st.integers(0, 3), st.integers(0, 3), st.booleans())
def test_matches_brute_force(ops, on, T, U, blank, softmax):
    batch = random_batch(1, T, U, 4, blank, on)
    losses, gradient = with_gradient(ops, *batch, blank=blank, fused_log_softmax=softmax)
    true_losses, true_gradient = expected(*batch, blank, softmax=softmax, oracle=brute_force)
    assert_close(losses, true_losses, magnitude=T + U + 1)
    assert_close(gradient, true_gradient, magnitude=(T + U + 1) * batch[-1].abs())


def test_more_labels_than_two_strips(on):
    check(tritonops, *random_batch(1, 7, 66, 4, device=on))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64, *on_a_gpu([torch.float16])])
def test_dtypes(ops, on, dtype):
    check(ops, *random_batch(2, 4, 3, 75, device=on, dtype=dtype))


def test_clamp_comes_before_the_upstream_gradient(ops, on):
    *operands, _ = random_batch(2, 4, 3, 8, device=on)
    gradient = check(ops, *operands, torch.tensor([8.0, -2.0], device=on), clamp=0.125)
    assert gradient.abs().amax((1, 2, 3)).tolist() == [1, 0.25]


LAYOUTS = {
    "time first": lambda x: x.transpose(0, 1).contiguous().transpose(0, 1),
    "symbols first": lambda x: x.movedim(3, 0).contiguous().movedim(0, 3),
    "odd pitch": lambda x: torch.cat([x, x[..., :1]], 3)[..., :-1],
    "misaligned": lambda x: torch.cat([x.flatten()[:1], x.flatten()])[1:].view(x.shape),
    "broadcast": lambda x: x[:, :, :1].expand(x.shape),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_strides(on, layout):
    logits, targets, frames, counts, upstream = random_batch(2, 3, 2, 8, device=on)
    spaced = (x.repeat_interleave(2, -1)[..., ::2] for x in (targets, frames, counts, upstream))
    check(tritonops, LAYOUTS[layout](logits), *spaced)


def test_integers_in_any_form(ops, on):
    logits, targets, frames, counts, _ = random_batch(2, 3, 2, 8, device=on)
    losses = expected(logits, targets, frames, counts, counts)[0]
    for integers in (
        (targets.tolist(), frames.cpu().numpy(), counts.cpu()),
        (targets.to(torch.uint8), frames.int(), counts.short()),
        (torch.cat([targets, targets], 1), frames, counts.tolist()),
    ):
        assert_close(ops.rnnt_loss(logits, *integers, reduction="none"), losses, magnitude=5)


def test_reductions_and_the_module(on):
    *operands, upstream = random_batch(2, 3, 2, 8, 1, on)
    losses = expected(*operands, upstream, 1)[0]
    assert_close(tritonops.rnnt_loss(*operands, 1), losses.mean(), magnitude=5)
    operands[0].requires_grad_()
    total = tritonops.nn.RNNTLoss(1, 0.25, "sum", False)(*operands)
    losses, gradient = expected(*operands, torch.ones(2), 1, 0.25, False)
    assert_close(total.detach(), losses.sum(), magnitude=10)
    assert_close(torch.autograd.grad(total, operands[0])[0], gradient, magnitude=5)


def test_padding_may_hold_anything(ops, on):
    logits, targets, *_ = random_batch(2, 4, 3, 8, device=on)
    lengths = [3, 2], [1, 2]
    clean = with_gradient(ops, logits, targets, *lengths)
    logits[0, 3:], logits[0, :, 2:], logits[1, 2:], logits[1, :, 3:] = math.nan, math.inf, -math.inf, math.nan
    targets[0, 1:], targets[1, 2] = torch.tensor([-9, 7]), 2**40
    losses, gradient = with_gradient(ops, logits, targets, *lengths)
    assert_array_equal(losses, clean[0])
    assert_array_equal(gradient, clean[1])
    assert not gradient[~logits.isfinite()].any()


@pytest.mark.parametrize("row", [[0, 0, math.nan, 0], [0, 0, math.inf, 0], [-math.inf] * 4])
def test_a_cell_with_no_softmax_spoils_only_its_own_sequence(ops, on, row):
    logits, lengths = random_batch(2, 3, 2, 4, device=on)[0], ([2, 3], [2, 2])
    clean = with_gradient(ops, logits, [[0, 1]] * 2, *lengths)
    logits[0, 1, 0] = torch.tensor(row)
    losses, gradient = with_gradient(ops, logits, [[0, 1]] * 2, *lengths)
    assert losses[0].isnan() and gradient[0, :2].isnan().all() and not gradient[0, 2].any()
    assert losses[1] == clean[0][1] and gradient[1].equal(clean[1][1])


@pytest.mark.parametrize("mask", [-math.inf, -1e30])
def test_masked_symbols(ops, on, mask):
    logits, *rest = random_batch(1, 4, 2, 4, device=on)
    logits[0, 0, 0, rest[0][0, 0]] = logits[0, 2, 1, -1] = mask
    losses, gradient = with_gradient(ops, logits, *rest)
    true_losses, true_gradient = expected(logits, *rest, oracle=brute_force)
    assert_close(losses, true_losses, magnitude=6)
    assert_close(gradient, true_gradient, magnitude=6)


def test_large_logits_lose_no_precision(ops, on):
    logits, *rest = random_batch(1, 4, 2, 8, device=on)
    check(ops, logits + 1e5, *rest)


def test_sequences_with_no_frames_or_no_alignment(ops, on):
    logits = torch.zeros(3, 2, 2, 4, device=on)
    logits[2, ..., 1] = -math.inf
    upstream = torch.full((3,), math.inf, device=on)
    losses, gradient = with_gradient(ops, logits, [[1]] * 3, [0, 0, 2], [0, 1, 1], upstream)
    assert losses.tolist() == [0, math.inf, math.inf] and not gradient.any()


@pytest.mark.parametrize(("N", "T"), [(0, 3), (2, 0)])
def test_empty_logits(ops, on, N, T):
    logits, counts = torch.zeros(N, T, 2, 4, device=on), torch.arange(N, device=on)
    losses, gradient = with_gradient(ops, logits, counts[:, None], counts * 0, counts)
    assert losses.tolist() == [0, math.inf][:N] and gradient.shape == logits.shape


def test_with_no_gradient_wanted_only_the_loss_is_computed(on):
    *operands, _ = random_batch(1, 3, 2, 8, device=on)
    losses, before = with_gradient(tritonops, *operands)[0], launcher_counts.launches
    assert_array_equal(tritonops.rnnt_loss(*operands, reduction="none"), losses)
    assert launcher_counts.launches == before + 2


def test_the_second_derivative_is_refused(ops, on):
    x = torch.zeros(1, 2, 2, 4, device=on, requires_grad=True)
    (gradient,) = torch.autograd.grad(ops.rnnt_loss(x, [[1]], [2], [1]), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="rnnt_loss: the second derivative"):
        gradient.sum().backward()


BAD_VALUES = [
    (([[4], [1]], [2, 2], [1, 1]), "label 4 is outside the alphabet"),
    (([[-1], [1]], [2, 2], [1, 1]), "label -1 is outside the alphabet"),
    (([[2**40], [1]], [2, 2], [1, 1]), f"label {2**40} is outside"),
    (([[3], [1]], [2, 2], [1, 1]), "label 3 is the blank"),
    (([[1], [1]], [3, 2], [1, 1]), "logit length 3"),
    (([[1], [1]], [-1, 2], [1, 1]), "logit length -1"),
    (([[1], [1]], [2, 2], [-1, 1]), "target length -1"),
    (([[1], [1]], [2, 2], [2, 1]), "target length 2"),
    (([[1, 1, 1]] * 2, [2, 2], [3, 1]), "target length 3"),
]


@pytest.mark.parametrize(("integers", "message"), BAD_VALUES)
def test_bad_values_raise_from_either_side(ops, on, integers, message):
    logits = torch.zeros(2, 2, 3, 4, device=on)
    with pytest.raises(ValueError, match=f"rnnt_loss: {message}"):
        ops.rnnt_loss(logits, *integers)
    with pytest.raises(ValueError, match=f"rnnt_loss: {message}"):
        with_gradient(ops, logits, *(torch.tensor(x, device=on) for x in integers))
        tritonops.check_errors()
    tritonops.check_errors()


@pytest.mark.parametrize("integers", [([[9], [1]], [2, 2], [1, 1]), ([[1], [1]], [9, 2], [1, 1])])
def test_a_bad_value_that_a_kernel_finds_spoils_only_its_own_sequence(on, integers):
    operands = torch.zeros(2, 2, 2, 4, device=on), *(torch.tensor(x, device=on) for x in integers)
    (losses, gradient), _ = collected(with_gradient, tritonops, *operands)
    assert losses.isnan().tolist() == [True, False]
    assert gradient[0].isnan().all() and gradient[1].isfinite().all()


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"logits": torch.zeros(1, 2, 4)}, ValueError, r"logits must be \(N, T, U \+ 1, A\)"),
        ({"logits": torch.zeros(1, 2, 0, 4)}, ValueError, r"logits must be \(N, T, U \+ 1, A\)"),
        ({"logits": torch.zeros(1, 2, 2, 4, dtype=torch.int32)}, TypeError, "floating-point"),
        ({"logits": torch.zeros(4).expand(1, 2**16, 2**15, 4)}, ValueError, r"at most 2\*\*30"),
        ({"targets": [1]}, ValueError, r"targets must be \(N, U\)"),
        ({"targets": [[1.0]]}, TypeError, "targets must be integers"),
        ({"logit_lengths": [2, 2]}, ValueError, r"logit_lengths must be \(1,\)"),
        ({"target_lengths": 1}, ValueError, r"target_lengths must be \(1,\)"),
        ({"blank": 4}, ValueError, "blank 4 is outside"),
        ({"blank": -5}, ValueError, "blank -5 is outside"),
        ({"clamp": math.nan}, ValueError, "clamp"),
        ({"reduction": "max"}, ValueError, "reduction must be"),
    ],
)
def test_bad_arguments(change, error, message):
    good = {"logits": torch.zeros(1, 2, 2, 4), "targets": [[1]], "logit_lengths": [2], "target_lengths": [1]}
    with pytest.raises(error, match=f"rnnt_loss: .*{message}"):
        tritonops.rnnt_loss(**good | change)


@pytest.mark.parametrize("options", [{}, {"blank": 0, "clamp": 0.1}, {"fused_log_softmax": False}])
def test_matches_torchaudio(ops, on, options):
    torchaudio = pytest.importorskip("torchaudio")
    logits, *integers, upstream = random_batch(3, 12, 5, 29, options.get("blank", -1), on)
    # One frame, and no labels, are left to the oracles.
    integers = [x.int() for x in (integers[0], integers[1].clamp(min=2), integers[2].clamp(min=1))]
    place = "cpu" if "clamp" in options else on  # on a GPU, it clamps only from below
    operands = [x.to(place) for x in (logits, *integers, upstream)]
    theirs = [x.to(on) for x in with_gradient(torchaudio.functional, *operands, **options)]
    for ours, wanted in zip(with_gradient(ops, logits, *integers, upstream, **options), theirs):
        torch.testing.assert_close(ours, wanted, rtol=1e-5, atol=1e-4)  # it adds logarithms in float32


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("alphabet", [2, 28, 29, 64, 131, 500, 1024, 1025, 5000])
def test_alphabets(on, alphabet, dtype):
    check(tritonops, *random_batch(3, 21, 10, alphabet, device=on, dtype=dtype))


@pytest.mark.gpu
@pytest.mark.parametrize("labels", [31, 32, 127, 128, 255, 256, 511, 512, 1500])
@pytest.mark.parametrize("frames", [1, 3, 130])
def test_strips_hand_over_without_a_race(on, frames, labels):
    batch = random_batch(4, frames, labels, 8, device=on)
    gradient = check(tritonops, *batch)
    crowd = [x.repeat(40, *[1] * (x.ndim - 1)) for x in batch]
    assert (with_gradient(tritonops, *crowd)[1].unflatten(0, (40, 4)) == gradient).all()


@pytest.mark.gpu
@pytest.mark.unguarded
@pytest.mark.parametrize(
    "shape", [(16, 150, 40, 28), (16, 400, 100, 1024), (8, 1000, 200, 512), (1, 5000, 600, 8)]
)
def test_real_sizes(on, shape, one_huge_test_at_a_time):
    batch = random_batch(*shape, device=on)
    held = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    losses, gradient = with_gradient(tritonops, *batch)
    assert shape[3] < 512 or torch.cuda.max_memory_allocated() - held < 1.05 * batch[0].nbytes
    true_losses, true_gradient = expected(*batch)
    assert_close(losses, true_losses)
    assert true_gradient.sub_(gradient).norm() < 3e-5 * gradient.norm()


@pytest.mark.gpu
@pytest.mark.unguarded
def test_one_sequence_past_32_bit_offsets(on, one_huge_test_at_a_time):
    T, U, A = 2100, 63, 2**14
    logits = torch.zeros(1, T, U + 1, A, dtype=torch.bfloat16, device=on)
    logits[0, -1, -1, -1] = 8
    losses, gradient = with_gradient(tritonops, logits, np.zeros((1, U), int), [T], [U])
    last = math.exp(8) / (math.exp(8) + A - 1)
    loss = (T + U - 1) * math.log(A) - math.log(math.comb(T + U - 1, U)) - math.log(last)
    assert_close(losses, [loss])
    assert_close(gradient[0, -1, -1, -2:], [(1 - last) / (A - 1), last - 1])


@pytest.mark.gpu
def test_replays_in_a_cuda_graph(on):
    batch, graph = random_batch(4, 30, 8, 12, device=on), torch.cuda.CUDAGraph()
    with_gradient(tritonops, *batch)
    with torch.cuda.graph(graph):
        _, gradient = with_gradient(tritonops, *batch)
    batch[0].normal_()
    graph.replay()
    assert_close(gradient, expected(*batch)[1], magnitude=38)
