import numpy as np
import pytest
import torch
from ctc_cases import LOG_PROBS, PROBABILITIES, brute_force, by_torch, random_batch, workspace_sizes
from hypothesis import given, settings
from hypothesis import strategies as st

import tritonops
from frontend.testing import assert_allclose, assert_array_equal, assert_close
from tritonops._ctc import tiling
from tritonops.runtime.launcher import counts as launcher_counts


def with_gradient(function, scores, *args, upstream=None, **options):
    scores = scores.detach().requires_grad_()
    losses = function(scores, *args, **options)
    upstream = torch.ones_like(losses) if upstream is None else torch.as_tensor(upstream).to(losses)
    return losses.detach(), torch.autograd.grad(losses, scores, upstream)[0]


def of_log_probs(ops, on, log_probs, labels, frames=None, **options):
    """One sequence's loss and gradient."""
    frames = len(log_probs) if frames is None else frames
    scores = torch.tensor(log_probs, device=on)
    return with_gradient(ops.ctc_loss, scores, labels, frames, len(labels), reduction="none", **options)


def check_batch(ops, on, shape, dtype=torch.float32, form="padded", blank=0, layout=lambda x: x):
    logits, labels, frames, counts, upstream = (x.to(on) for x in random_batch(*shape, blank=blank))
    logits, upstream = layout(logits.to(dtype)), upstream.to(torch.promote_types(dtype, torch.float32))
    used = torch.arange(labels.shape[1], device=on) < counts[:, None]
    arguments = {
        "padded": (labels, frames, counts),
        "negative": (labels.masked_fill(~used, -1), frames),
        "flat": (labels[used], frames, counts),
        "lists": (labels.tolist(), frames.tolist(), counts.tolist()),
        "host": (labels[used].int().cpu(), frames.int().cpu(), counts.cpu().numpy()),
        "lengths as lists": (labels, tuple(frames.tolist()), counts.tolist()),
        "lengths on the host": (labels, frames.cpu(), counts.int().cpu()),
        "mixed": (labels.T.contiguous().T, frames.tolist(), counts.repeat_interleave(2)[::2]),
    }[form]
    losses, gradient = with_gradient(
        ops.ctc, logits, *arguments, upstream=upstream, blank=blank, zero_infinity=True
    )
    expected, expected_gradient = by_torch(logits, labels, frames, counts, upstream, blank)
    assert (losses.dtype, gradient.dtype) == (upstream.dtype, dtype)
    assert_close(losses, expected, magnitude=shape[0])
    # Each frame rounds a logarithm, and both the count and the size of those grow with T.
    assert_close(
        gradient,
        expected_gradient,
        magnitude=shape[0] * upstream.abs()[:, None],
        ulps=4 if dtype != torch.float64 else 64,
    )
    return gradient


@pytest.mark.parametrize(
    "shape",
    [
        (50, 15, 20, 1),
        (10, 5, 5, 9),
        (1, 1, 2, 1),
        (17, 0, 3, 2),
        (70, 33, 100, 2),
        (20, 6, 1031, 2),
        (9, 3, 1032, 2),
    ],
)
def test_matches_torch(ops, on, shape):
    check_batch(ops, on, shape)


@pytest.mark.parametrize(
    "form", ["negative", "flat", "lists", "host", "mixed", "lengths as lists", "lengths on the host"]
)
def test_every_form_of_labels_and_lengths(ops, on, form):
    check_batch(ops, on, (12, 5, 6, 4), form=form, blank=2)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("alphabet", [7, 200])
def test_dtypes(ops, on, dtype, alphabet):
    check_batch(ops, on, (18, 5, alphabet, 2), dtype)


@pytest.mark.parametrize("order", [(1, 0, 2), (1, 2, 0)])
@pytest.mark.parametrize("alphabet", [6, 136])
def test_transposed_logits_get_a_gradient_in_their_own_layout(on, order, alphabet):
    def layout(x):
        return x.permute(order).contiguous().permute(np.argsort(order).tolist())

    gradient = check_batch(tritonops, on, (12, 4, alphabet, 3), layout=layout)
    assert gradient.permute(order).is_contiguous()


def test_a_plan_serves_only_calls_with_its_own_layout(on):
    for layout in (
        lambda x: x,
        lambda x: x,
        lambda x: x.mT.contiguous().mT,
        lambda x: torch.cat([x, x], 2)[..., :6],
    ):
        for form in ("padded", "mixed", "lists"):
            check_batch(tritonops, on, (12, 5, 6, 4), form=form, layout=layout)


def test_more_frames_than_the_recursion_normalises_itself(on):
    check_batch(tritonops, on, (260, 3, 4, 1))


def test_labels_too_long_for_registers(on, monkeypatch):
    monkeypatch.setattr(tiling, "MOST_WARPS", 1)
    check_batch(tritonops, on, (60, 40, 9, 2))


def test_four_columns_a_thread(on, monkeypatch):
    monkeypatch.setattr(tiling, "MOST_WARPS", 2)
    check_batch(tritonops, on, (150, 130, 30, 1))


def test_more_labels_than_one_tile_of_shares(on):
    check_batch(tritonops, on, (140, 130, 300, 1))


@settings(max_examples=25)
@given(st.integers(0, 5), st.lists(st.integers(1, 2), max_size=3), st.integers(0, 99))
def test_matches_brute_force(ops, on, T, labels, seed):
    log_probs = np.random.default_rng(seed).standard_normal((T, 3))  # not normalised, on purpose
    loss, gradient = of_log_probs(ops, on, log_probs, labels)
    expected, expected_gradient = brute_force(log_probs, labels)
    assert_close(loss, np.float64(expected), magnitude=10)
    assert_close(gradient, expected_gradient, magnitude=10)


def test_gradient_is_the_derivative_of_the_loss(ops, on):
    expected = np.array(
        [[-0.583941606, -0.416058394, 0], [-0.124087591, -0.875912409, 0], [-0.788321168, -0.211678832, 0]]
    )
    loss, gradient = of_log_probs(ops, on, LOG_PROBS, [1])
    assert_allclose(loss, 1.2946271726, atol=1e-10)
    assert_allclose(gradient, expected, atol=1e-9)
    _, through_softmax = with_gradient(ops.ctc, torch.tensor(LOG_PROBS[:, None], device=on), [[1]], [3])
    assert_allclose(through_softmax[:, 0], expected + PROBABILITIES, atol=1e-9)


@pytest.mark.parametrize(
    ("frames", "labels", "blank", "expected"),
    [
        (2, [1, 1], 0, np.inf), (3, [1, 1], 0, 5.1159958098), (2, [1, 2], 0, 2.8134107168),
        (3, [], 0, 3.2188758249), (0, [], 0, 0), (0, [1], 0, np.inf), (3, [0, 1], 2, 1.5896352851),
    ],
)  # fmt: skip
def test_feasibility_and_empty_sequences(ops, on, frames, labels, blank, expected):
    loss, gradient = of_log_probs(ops, on, LOG_PROBS, labels, frames, blank=blank)
    assert_allclose(loss, expected, atol=1e-10)
    assert_allclose(gradient[:frames], brute_force(LOG_PROBS[:frames], labels, blank)[1], atol=1e-12)
    assert not gradient[frames:].any()
    zeroed, _ = of_log_probs(ops, on, LOG_PROBS, labels, frames, blank=blank, zero_infinity=True)
    assert zeroed == (0 if expected == np.inf else loss)


def test_padding_has_no_effect_and_upstream_gradients_count(ops, on):
    scores = torch.tensor(np.stack([LOG_PROBS] * 2, 1), device=on)
    scores[2, 1] = torch.nan
    arguments = torch.tensor([[1, 2], [1, -1]], device=on), [3, 2], [2, 1]
    losses, gradient = with_gradient(ops.ctc_loss, scores, *arguments, reduction="none", upstream=[2, -3])
    assert_allclose(losses, [1.1270117632, 0.6161861394], atol=1e-10)
    first = [[-0.9259259, -1.0740741, 0], [-0.1851852, -1.4814815, -0.3333333], [-0.1481481, 0, -1.8518519]]
    assert_allclose(gradient[:, 0], first, atol=1e-7)
    assert_allclose(gradient[:, 1], [[5 / 3, 4 / 3, 0], [1 / 3, 8 / 3, 0], [0, 0, 0]], atol=1e-12)
    assert_allclose(ops.ctc_loss(scores, *arguments), 0.5898460105, atol=1e-10)
    assert_allclose(ops.ctc_loss(scores, *arguments, reduction="sum"), 2 * 0.8715989513, atol=1e-9)
    from_logits, gradient = with_gradient(ops.ctc, scores, *arguments)
    assert_allclose(from_logits, losses, atol=1e-12)
    assert_array_equal(gradient[2, 1], 0)


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_reductions_follow_torch_behind_log_softmax(ops, on, reduction):
    logits, *integers, _ = (x.to(on) for x in random_batch(14, 4, 5, 4))
    ours, theirs = (
        with_gradient(lambda x, f=f: f(x.log_softmax(2), *integers, reduction=reduction), logits)
        for f in (ops.ctc_loss, torch.nn.functional.ctc_loss)
    )
    for got, expected in zip(ours, theirs):
        assert_allclose(got, expected, rtol=1e-12, atol=1e-13)


def test_known_batch(ops, on):
    scores = np.zeros((3, 3, 5), np.float32)
    scores[:, 1] = np.arange(1, 16).reshape(3, 5)
    scores[:, 2] = np.arange(-15, 0).reshape(3, 5)[::-1]
    labels = torch.tensor([[1, -1], [3, 3], [2, 3]], device=on)
    losses, gradient = with_gradient(ops.ctc, torch.tensor(scores, device=on), labels, [1, 3, 3])
    assert_allclose(losses, [1.609438, 7.355743, 4.938850], atol=1e-5)
    softmax = np.array([0.011656, 0.031685, 0.086129, 0.234122, 0.636409])
    assert_allclose(gradient[:, 0], [[0.2, -0.8, 0.2, 0.2, 0.2], [0] * 5, [0] * 5], atol=1e-5)
    assert_allclose(gradient[:, 1], softmax - np.eye(5)[[3, 0, 3]], atol=1e-5)
    middle = [(-0.881057, 0.234122), (-0.189152, -0.457784), (0.086129, -0.733064)]
    assert_allclose(gradient[:, 2], [[-0.021158, 0.031685, a, b, 0.636409] for a, b in middle], atol=1e-5)


def test_negative_labels_are_dropped_wherever_they_stand(ops, on):
    scores = torch.tensor([[0.1, 0.6, 0.1, 0.1, 0.1], [0.1, 0.1, 0.6, 0.1, 0.1]], device=on)[:, None]
    assert_allclose(
        ops.ctc(scores, torch.tensor([[-1, 1, -7, 2, -1]], device=on), [2]), [2.462858], atol=1e-5
    )


def test_rounding_never_makes_the_loss_negative(ops, on):
    loss = ops.ctc(torch.tensor([[0.0, 18], [0, 18], [18, 0]], device=on)[:, None], [[1]], [3])
    assert 0 <= loss.item() < 1e-6


@pytest.mark.parametrize("masked", [-1e30, torch.finfo(torch.float32).min, -torch.inf])
def test_a_masked_symbol_gives_no_nan(ops, on, masked):
    scores = torch.zeros(6, 2, 4, device=on)
    scores[:, :, 2] = masked
    losses, gradient = with_gradient(ops.ctc, scores, [[1, 2], [1, 3]], [6, 6])
    assert losses[0] > 1e29
    assert_allclose(losses[1], brute_force(np.full((6, 3), -np.log(3)), [1, 2])[0], rtol=1e-6)
    assert gradient.isfinite().all()


def test_a_nan_shows_in_its_own_sequence_only(ops, on):
    scores = torch.zeros(4, 2, 3, device=on)
    scores[1, 0, 2] = torch.nan
    losses, gradient = with_gradient(ops.ctc, scores, [[1], [1]], [4, 4], zero_infinity=True)
    assert_array_equal(losses.isnan(), [True, False])
    assert gradient[:, 0].isnan().any()
    assert gradient[:, 1].isfinite().all()


def test_a_large_offset_in_the_logits_costs_no_precision(ops, on):
    logits, *integers, upstream = (x.to(on) for x in random_batch(12, 4, 5, 2))
    logits = (logits + 1e5).float()
    assert_close(
        ops.ctc(logits, *integers, zero_infinity=True), by_torch(logits, *integers, upstream)[0], magnitude=12
    )


def test_an_empty_batch(ops, on):
    losses, gradient = with_gradient(ops.ctc, torch.zeros(4, 0, 3, device=on), np.zeros((0, 2), int), [])
    assert (losses.shape, gradient.shape) == ((0,), (4, 0, 3))


def test_without_a_gradient_no_lattice_is_kept(on, monkeypatch):
    sizes = workspace_sizes(monkeypatch)
    logits, *integers, _ = (x.to(on) for x in random_batch(40, 20, 5, 2))
    logits = logits.float()
    alone = tritonops.ctc(logits, *integers)
    assert max(sizes) < 40 * 20
    assert_array_equal(alone, with_gradient(tritonops.ctc, logits, *integers)[0])
    assert max(sizes) > 4 * 40 * 20


def test_ragged_labels_and_lengths_in_other_forms(ops, on):
    logits, labels, frames, counts, _ = (x.to(on) for x in random_batch(12, 5, 6, 4))
    rows = [row[:count] for row, count in zip(labels, counts)]
    assert len(set(map(len, rows))) > 1
    expected = ops.ctc(logits, labels, frames, counts)
    for ragged in (rows, [row.tolist() for row in rows], tuple(row.cpu().numpy() for row in rows)):
        assert_array_equal(ops.ctc(logits, ragged, frames), expected)
    assert_array_equal(ops.ctc(logits, labels, frames[:, None], counts[:, None].tolist()), expected)
    assert_array_equal(ops.ctc(logits, labels, None, counts), ops.ctc(logits, labels, [12] * 4, counts))
    with pytest.raises(ValueError, match="label -1 is outside"):  # the row is shorter than its length
        ops.ctc(logits[:, :2], [[1, 2], [1]], None, [2, 2])


def test_a_second_derivative_is_refused_by_name(ops, on):
    x = torch.randn(4, 1, 3, device=on, requires_grad=True)
    (gradient,) = torch.autograd.grad(ops.ctc(x, [[1]], [4]).sum() + x.pow(3).sum(), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="ctc: the second derivative"):
        gradient.sum().backward()


BAD_VALUES = [
    (([[3], [1]], [3, 3], None), "label 3 is outside the alphabet"),
    (([[1, 0], [1, 1]], [3, 3], None), "label 0 is the blank"),
    (([[-2], [1]], [3, 3], [1, 1]), "label -2 is outside the alphabet"),
    (([[2**40], [1]], [3, 3], None), f"label {2**40} is outside"),
    (([[1], [1]], [4, 3], None), "input length 4"),
    (([[1], [1]], [-1, 3], None), "input length -1"),
    (([[1], [1]], [3, 3], [2, 1]), "label length 2"),
    (([1, 1], [3, 3], [-1, 2]), "label length -1"),
    (([1, 1, 2], [3, 3], [2, 2]), "add up to 4"),
    (([1, 1, 2], [3, 3], [1, 1]), "add up to 2"),
]


@pytest.mark.parametrize(("integers", "message"), BAD_VALUES)
def test_bad_values_on_the_host_raise_at_the_call(ops, on, integers, message):
    with pytest.raises(ValueError, match=f"ctc: .*{message}"):
        ops.ctc(torch.zeros(3, 2, 3, device=on), *integers)


@pytest.mark.parametrize(
    ("frames", "counts", "error", "message"),
    [
        ([3, 4], [1, 1], ValueError, "input length 4"), ([3, -1], [1, 1], ValueError, "input length -1"),
        ([3, 3], [1, 2], ValueError, "label length 2"), ([3, 3], [1, -1], ValueError, "label length -1"),
        ([3, 2.5], [1, 1], TypeError, "must be integers"), ([3, 3], [True, True], TypeError, "integers"),
        ([3, None], [1, 1], TypeError, "must be integers"), ([3], [1], ValueError, r"must be \(2,\)"),
    ],
)  # fmt: skip
def test_bad_lengths_in_lists_beside_labels_on_the_device(on, frames, counts, error, message):
    with pytest.raises(error, match=message):
        tritonops.ctc(torch.zeros(3, 2, 3, device=on), torch.ones(2, 1, dtype=int, device=on), frames, counts)


@pytest.mark.gpu
def test_calls_that_queue_up_keep_their_own_lengths(on):
    logits, labels, _, counts, _ = (x.to(on) for x in random_batch(30, 4, 12, 4))
    logits, counts, streams = logits.float(), counts.tolist(), [torch.cuda.Stream() for _ in range(2)]
    expected = [tritonops.ctc(logits[:T], labels, None, counts) for T in range(10, 30)]
    torch.cuda.synchronize()
    found = []
    for T in range(10, 30):
        with torch.cuda.stream(streams[T % 2]):
            torch.cuda._sleep(10**6)
            found.append(tritonops.ctc(logits, labels, [T] * 4, counts))
    torch.cuda.synchronize()
    assert_array_equal(torch.stack(found), torch.stack(expected))


@pytest.mark.parametrize(("integers", "message"), BAD_VALUES)
def test_bad_values_on_the_device_are_reported_once(on, integers, message):
    scores = torch.zeros(3, 2, 3, device=on)
    with pytest.raises(ValueError, match=f"ctc: .*{message}"):
        losses, gradient = with_gradient(
            tritonops.ctc, scores, *(x and torch.tensor(x, device=on) for x in integers)
        )
        assert losses[0].isnan() and gradient[:, 0].isnan().all()
        tritonops.check_errors()
    tritonops.check_errors()
    assert tritonops.ctc(scores, [[1], [2]], [3, 3]).isfinite().all()


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"activations": torch.zeros(3, 3)}, ValueError, r"\(T, N, A\), got shape \(3, 3\)"),
        ({"activations": torch.zeros(3, 1, 3, dtype=torch.int64)}, TypeError, "floating-point"),
        ({"activations": np.zeros((3, 1, 3))}, TypeError, "must be a tensor"),
        ({"labels": [[1.0]]}, TypeError, "labels must be integers"),
        ({"labels": [[1], 2]}, ValueError, "rectangular"),
        ({"labels": [[1], [1]]}, ValueError, r"N = 1, got shape \(2, 1\)"),
        ({"labels": [1]}, ValueError, "need label_lengths"),
        ({"input_lengths": [3, 3]}, ValueError, r"input lengths must be \(1,\)"),
        ({"blank": 3}, ValueError, "blank 3"),
    ],
)
def test_bad_shapes_and_dtypes(ops, change, error, message):
    with pytest.raises(error, match=message):
        ops.ctc(**{"activations": torch.zeros(3, 1, 3), "labels": [[1]], "input_lengths": [3], **change})


@pytest.mark.parametrize(("T", "A"), [(0, 3), (1, 1), (600, 4), (9, 100), (5, 1031)])
def test_greedy_decoding(ops, on, T, A):
    scores = np.random.default_rng(0).integers(0, 3, (T, 3, A)).astype(np.float32)  # full of ties
    scores[T // 2 :: 7, 1, -1] = np.nan
    for lengths in (None, [T, T // 2, 0]):
        tokens, counts = ops.ctc_greedy_decode(torch.tensor(scores, device=on), lengths, blank=A // 2)
        for n in range(3):
            best = scores[: lengths[n] if lengths else T, n].argmax(1)
            expected = [s for t, s in enumerate(best) if s != A // 2 and (t == 0 or s != best[t - 1])]
            assert (tokens[n].tolist(), counts[n]) == (expected + [-1] * (T - len(expected)), len(expected))


def test_greedy_decoding_reports_a_bad_length(ops, on):
    with pytest.raises(ValueError, match="ctc_greedy_decode: input length 9"):
        ops.ctc_greedy_decode(torch.zeros(3, 1, 3, device=on), torch.tensor([9], device=on))
        tritonops.check_errors()


@pytest.mark.gpu
@pytest.mark.parametrize(
    "shape",
    [(150, 40, 28, 64), (150, 20, 5000, 64), (1000, 200, 32, 32), (500, 100, 1024, 64), (4000, 800, 32, 8),
     (900, 400, 77, 3), (2000, 895, 9, 2), (2000, 896, 9, 2),
     (3000, 1500, 500, 2), (5000, 2500, 40, 2), (4, 2, 3, 70000), (70000, 3, 5, 2)],
)  # fmt: skip
def test_real_sizes_repeat_bit_for_bit(on, shape):
    assert torch.equal(check_batch(tritonops, on, shape), check_batch(tritonops, on, shape))


@pytest.mark.gpu
@pytest.mark.unguarded
def test_random_sizes_compile_few_kernels(on):
    rng, before = np.random.default_rng(0), launcher_counts.compiles
    for _ in range(500):
        T, A, N = (int(rng.integers(low, high + 1)) for low, high in ((1, 2000), (2, 300), (1, 16)))
        L = int(rng.integers(1, min(T, 400) + 1))
        labels = torch.randint(1, A, (N, L), device=on)
        with_gradient(tritonops.ctc, torch.randn(T, N, A, device=on), labels, [T] * N, [L] * N)
    assert launcher_counts.compiles - before <= 16


@pytest.mark.gpu
@pytest.mark.unguarded
@pytest.mark.usefixtures("one_huge_test_at_a_time")
def test_logits_past_two_billion_elements(on):
    logits = torch.randn(130, 260, 2**16, device=on, dtype=torch.bfloat16)
    labels = torch.randint(1, 2**16, (260, 5), device=on)
    losses, gradient = with_gradient(tritonops.ctc, logits, labels, [130] * 260)
    expected, expected_gradient = by_torch(logits[:, -1:], labels[-1:], [130], [5], torch.ones(1))
    assert_close(losses[-1:], expected, magnitude=130)
    assert_close(gradient[:, -1:], expected_gradient, magnitude=130)


@pytest.mark.gpu
@pytest.mark.unguarded
@pytest.mark.parametrize("lengths_on_host", [False, True])
def test_replays_in_a_cuda_graph(on, lengths_on_host):
    logits, labels, frames, counts, upstream = (x.to(on) for x in random_batch(30, 8, 12, 4))
    lengths = [x.tolist() if lengths_on_host else x for x in (frames, counts)]
    logits, graph = logits.float(), torch.cuda.CUDAGraph()
    with_gradient(tritonops.ctc, logits, labels, *lengths, upstream=upstream)
    with torch.cuda.graph(graph):
        _, gradient = with_gradient(tritonops.ctc, logits, labels, *lengths, upstream=upstream)
    logits.normal_()
    graph.replay()
    assert_close(gradient, by_torch(logits, labels, frames, counts, upstream)[1], magnitude=30)
