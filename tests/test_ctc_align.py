"""Forced alignment against brute force, through the kernels, the reference and frontend."""

import functools
import itertools
import tracemalloc

import numpy as np
import pytest
import torch
from ctc_cases import LOG_PROBS, random_batch
from implementations import on_a_gpu, through_torch
from scipy.special import log_softmax, softmax

import frontend as fnp
import tritonops
from frontend.testing import assert_array_equal, assert_close
from tritonops._align import launchers, tiling, viterbi
from tritonops._align.kernels import workspace


@pytest.fixture
def in_torch(ops, on):
    """As `call`, for what frontend has no part in."""
    return through_torch(ops, on)


def collapsed(path, blank):
    return [symbol for symbol, _ in itertools.groupby(path) if symbol != blank]


def best_score(log_probs, labels, blank):
    states = np.full(2 * len(labels) + 1, blank)
    states[1::2] = labels
    best = np.r_[-np.inf, 0, np.full(len(states), -np.inf)]  # two states before the first
    for frame in log_probs:
        skip = np.where(np.r_[True, True, states[2:] != states[:-2]][: len(states)], best[:-2], -np.inf)
        best = np.r_[-np.inf, -np.inf, np.maximum.reduce([best[2:], best[1:-1], skip]) + frame[states]]
    return best[-2:].max()


def plain_viterbi(scores, labels):
    """The best path through one sequence's scores (T, A), from a table of every move. The blank is 0."""
    states = np.zeros(2 * len(labels) + 1, int)
    states[1::2] = labels
    no_skip = np.where(states == np.roll(states, 2), -np.inf, 0)
    best, moves = np.where(np.arange(len(states)) < 2, 0, -np.inf), []
    for frame in scores.astype(np.float64):
        before = np.r_[-np.inf, -np.inf, best + frame[states]]
        choices = np.stack([before[2:], before[1:-1], before[:-2] + no_skip])
        best = choices.max(0)
        moves.append(choices.argmax(0).astype(np.int8))
    if best[-1] == -np.inf:
        return np.full(len(scores), -1)
    visited = itertools.accumulate(moves[::-1], lambda s, move: s - int(move[s]), initial=len(states) - 1)
    return states[list(visited)[:0:-1]]


def test_every_short_labelling_agrees_with_brute_force(call):
    T, A, blank = 5, 3, 1
    labellings = [list(labels) for n in range(5) for labels in itertools.product((0, 2), repeat=n)]
    logits = np.random.default_rng(0).standard_normal((T, len(labellings), A))
    padded = [labels + [-1] * (4 - len(labels)) for labels in labellings]
    symbols, scores = call("ctc_align", logits, padded, [T] * len(padded), blank=blank)
    for n, labels in enumerate(labellings):
        log_probs = log_softmax(logits[:, n], 1)
        paths = [path for path in itertools.product(range(A), repeat=T) if collapsed(path, blank) == labels]
        best = max(paths, key=lambda path: log_probs[range(T), path].sum(), default=[-1] * T)
        assert_array_equal(symbols[n], best)
        assert_close(scores[n], log_probs[range(T), best] if paths else np.full(T, -np.inf), magnitude=4)
    assert 0 < (symbols[:, 0] < 0).sum() < len(labellings)


def check_batch(call, T, L, A, N, dtype=torch.float32):
    logits, labels, frames, counts, _ = random_batch(T, L, A, N)
    logits, labels, frames, counts = (x.numpy() for x in (logits.to(dtype), labels, frames, counts))
    logits[np.arange(T)[:, None] >= frames] = np.nan
    g = np.random.default_rng(1).standard_normal((N, T)).astype(np.float32)
    symbols, scores, gradient = call("ctc_align", logits, labels, frames, counts, g=(None, g))
    assert symbols.dtype == np.int64 and scores.dtype == np.promote_types(logits.dtype, np.float32)
    wanted = np.zeros(logits.shape)
    for n, (length, count) in enumerate(zip(frames, counts)):
        log_probs = log_softmax(logits[:length, n].astype(np.float64), 1)
        best = best_score(log_probs, labels[n, :count], 0)
        length *= np.isfinite(best)
        assert (symbols[n, length:] == -1).all() and (scores[n, length:] == -np.inf).all()
        if length:
            path = symbols[n, :length]
            assert collapsed(path, 0) == list(labels[n, :count])
            assert_close(scores[n, :length], log_probs[range(length), path], magnitude=10)
            # Rounding may choose between paths that differ by less than it.
            assert_close(scores.dtype.type(log_probs[range(length), path].sum()), best)
            wanted[:length, n] = g[n, :length, None] * ((path[:, None] == np.arange(A)) - np.exp(log_probs))
    assert_close(gradient, wanted, magnitude=4)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((50, 22, 6, 4), torch.float32),
        ((40, 5, 40, 2), torch.float16),
        *on_a_gpu(
            *(
                (shape, torch.float32)
                for shape in (
                    (150, 40, 28, 64),
                    (150, 20, 5000, 8),
                    (1000, 200, 32, 8),
                    (4000, 800, 32, 2),
                    (2600, 2100, 90, 2),
                )
            ),
            ((300, 130, 9, 5), torch.float64),
        ),
    ],
)
def test_random_batches(call, shape, dtype):
    check_batch(call, *shape, dtype)


@pytest.fixture
def short_stages(monkeypatch):
    """Small problems take many stages and tiles, and most checkpoints are computed twice."""
    for name, value in {
        "MOVES_BYTES": 0,
        "CHECKPOINT_BYTES": 0,
        "STAGE_FRAMES": 16,
        "STAGE_WARPS": 2,
    }.items():
        monkeypatch.setattr(tiling, name, value)
    monkeypatch.setattr(launchers, "_plans", type(launchers._plans)())
    monkeypatch.setattr(viterbi, "STAGE_CELLS", 0)


def test_labels_too_long_for_one_sweep(on, short_stages):
    check_batch(through_torch(tritonops, on), 30, 20, 20, 2)


def check_exact(call, T, L, A, N, seed=0):
    """Scores in quarters add up exactly, and tie often. Symbol A is a wildcard."""
    rng = np.random.default_rng(seed)
    logits = (rng.integers(-12, 12, (T, N, A)) / 4).astype(np.float32)
    logits[rng.random(logits.shape) < 0.01] = -np.inf
    labels, frames = rng.integers(1, A + 1, (N, L)), np.r_[T, rng.integers(T // 3, T + 1, N - 1)]
    counts = np.r_[L, rng.integers(0, L * frames[1:] // T + 1)]
    path, scores = call("ctc_align", logits, labels, frames, counts, normalize=False, wildcard=A)
    logits = np.concatenate([logits, logits.max(2, keepdims=True) - 0.25], 2)
    for n, length in enumerate(frames):
        best = plain_viterbi(logits[:length, n], labels[n, : counts[n]])
        assert_array_equal(path[n], np.r_[best, [-1] * (T - length)].astype(int))
        assert_array_equal(scores[n], np.where(path[n] < 0, -np.inf, logits[range(T), n, path[n]]))
    return path


def test_stages_give_the_plain_viterbi_path(in_torch, short_stages):
    assert (check_exact(in_torch, 120, 100, 30, 2)[0] >= 0).all()


@pytest.mark.parametrize("stage_cells", [0, 500, 2**20])
def test_the_reference_at_many_sizes(monkeypatch, stage_cells):
    monkeypatch.setattr(viterbi, "STAGE_CELLS", stage_cells)
    for seed, (T, L, A) in enumerate(np.random.default_rng(0).integers((1, 0, 2), (90, 50, 40), (30, 3))):
        check_exact(through_torch(tritonops.reference, "cpu"), T, L, int(A), 3, seed)


@pytest.mark.gpu
@pytest.mark.parametrize("checkpoint_bytes", [0, tiling.CHECKPOINT_BYTES])
@pytest.mark.parametrize(
    "shape",
    [(T, L, 32, 3) for T, L in ((111, 60), (224, 111), (223, 112), (600, 447), (560, 448), (1008, 900))]
    + [(1000, 200, 300, 40), (5000, 30, 8, 2), (15000, 4500, 32, 1)],
)
def test_long_sequences_give_the_plain_viterbi_path(on, monkeypatch, shape, checkpoint_bytes):
    monkeypatch.setattr(tiling, "CHECKPOINT_BYTES", checkpoint_bytes)
    monkeypatch.setattr(launchers, "_plans", type(launchers._plans)())
    check_exact(through_torch(tritonops, on), *shape)


@pytest.mark.gpu
@pytest.mark.unguarded
def test_an_hour(on):
    """Each frame favours the symbol of one path, which is therefore the best."""
    T, L, rng = 180000, 55000, np.random.default_rng(0)
    states = np.zeros(2 * L + 1, int)
    states[1::2] = labels = rng.integers(1, 32, L)
    durations = 1 + rng.multinomial(T - len(states), rng.dirichlet(np.full(len(states), 0.01)))
    planted = torch.from_numpy(states.repeat(durations)).to(on)
    logits = torch.rand(T, 1, 32, device=on).scatter_(2, planted[:, None, None], 1.01)
    torch.cuda.reset_peak_memory_stats()
    held = torch.cuda.memory_allocated()
    path, _ = tritonops.ctc_align(logits, labels[None])
    assert torch.cuda.max_memory_allocated() - held < 2**27
    assert torch.equal(path[0], planted)


@pytest.mark.gpu
def test_scores_past_32_bit_offsets(on, one_huge_test_at_a_time):
    T, A = 2100, 2**20
    logits = torch.zeros(T, 1, A, dtype=torch.float16, device=on)
    logits[:, 0, 0], logits[-2, 0, -1] = 1, 2
    for labels in ([[A - 1]], None):
        assert tritonops.ctc_align(logits, labels)[0][0].tolist() == [0] * (T - 2) + [A - 1, 0]


def test_the_kernels_memory_grows_slower_than_frames_times_labels():
    def size(T, L):
        return workspace.layout(T, 1, L, L + 1, tiling.schedule(T, 1, L + 1))[2] * 8

    assert size(180000, 55000) < 2**27
    assert size(16 * 180000, 16 * 55000) < 16**1.5 * size(180000, 55000)


def test_the_references_memory_is_below_a_byte_for_each_frame_and_label():
    T, L = 6000, 3000
    logits = torch.zeros(T, 1, 3)
    tracemalloc.start()
    try:
        path, _ = tritonops.reference.ctc_align(logits, [[1, 2] * (L // 2)])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert path[0].tolist() == [1, 2] * (L // 2) + [0] * (T - L)
    assert peak < T * L / 2


def test_a_path_may_climb_two_states_at_every_frame(call):
    labels = [1, 2] * 25
    assert_array_equal(call("ctc_align", np.zeros((50, 1, 3), np.float32), labels, [50], [50])[0], [labels])


def test_of_equal_paths_the_earliest_wins(call):
    assert_array_equal(call("ctc_align", np.zeros((6, 1, 3)), [[1, 1, 2, -1]], [6])[0], [[1, 0, 1, 2, 0, 0]])


def test_a_label_that_is_masked_everywhere_does_not_blur_the_rest(call):
    logits = np.random.default_rng(3).standard_normal((14, 1, 5)).astype(np.float32) * 3
    paths = []
    for mask in (-1e3, -1e9):
        logits[:, :, 1] = mask
        paths.append(call("ctc_align", logits, [[1, 2, 3, 4]], [14])[0])
    assert_array_equal(*paths)


def test_impossible_symbols_nans_and_empty_sequences(call):
    logits = np.stack([LOG_PROBS] * 5, 1)
    logits[:, 1, 1], logits[1, 2, 2] = -np.inf, np.nan
    labels = np.full((5, 4), -1)
    labels[:4, 0] = 1
    symbols, scores = call("ctc_align", logits, labels, [3, 3, 2, 0, 0])
    assert_array_equal(symbols, [[0, 1, 0], *[[-1] * 3] * 4])
    assert_close(
        scores,
        np.array([np.log([0.5, 0.6, 0.4]), [-np.inf] * 3, [np.nan, np.nan, -np.inf], *[[-np.inf] * 3] * 2]),
        magnitude=1,
    )


@pytest.mark.parametrize("shape", [(0, 2, 3), (4, 0, 3)])
def test_empty_arrays(call, shape):
    results = call("ctc_align", np.zeros(shape), np.full((shape[1], 4), -1), np.zeros(shape[1], int))
    assert [x.shape for x in results] == [shape[1::-1]] * 2


def test_bad_labels_are_refused(call):
    with pytest.raises(ValueError, match="ctc_align: label 3 is outside the alphabet"):
        call("ctc_align", LOG_PROBS[:, None], np.array([[3, -1, -1, -1]]), np.array([3]))
        tritonops.check_errors()


def spoken(symbols, A):
    """The logits (T, 1, A) of a model that is sure of them."""
    return 8 * np.eye(A, dtype=np.float32)[symbols][:, None]


def test_every_form_of_labels_and_lengths(call):
    logits = np.random.default_rng(0).standard_normal((6, 2, 4)).astype(np.float32)
    rows = [[3], [1, 1, 2]]
    wanted = [plain_viterbi(logits[:, n], row) for n, row in enumerate(rows)]
    for integers in ([rows], [[3, 1, 1, 2], [[6], [6]], [1, 3]], [[[-1, 3, -1], [1, 1, 2]], [6, 6]]):
        assert_array_equal(call("ctc_align", logits, *integers)[0], wanted)


def test_strided_operands(ops, on):
    logits = (
        torch.randn(2, 8, 7, generator=torch.Generator().manual_seed(0)).to(on).permute(2, 0, 1)[..., ::2]
    )
    labels, lengths = torch.tensor([[1, 3], [2, 3]], device=on).T, torch.tensor([[7, 2], [5, 1]], device=on)
    path, _ = ops.ctc_align(logits, labels, *lengths.T)
    scores = logits.cpu().numpy()
    assert_array_equal(path[0].cpu(), plain_viterbi(scores[:, 0], [1, 2]))
    assert_array_equal(path[1].cpu(), [*plain_viterbi(scores[:5, 1], [3]), -1, -1])


@pytest.mark.parametrize("wildcard", [1, 1000])
def test_a_wildcard_takes_the_unknown_speech_and_nothing_else(call, wildcard):
    heard = [2, 2, 0, 3, 0, 4, 3, 0, 4, 4, 2]
    logits, g = spoken(heard, 5), np.arange(11, dtype=np.float32)[None]
    options = {"wildcard": wildcard, "wildcard_penalty": 0.1, "g": (None, g)}
    path, scores, gradient = call("ctc_align", logits, np.array([[2, wildcard, 4, 2]]), **options)
    assert_array_equal(path, [[2, 2, 0, *[wildcard] * 4, 0, 4, 4, 2]])
    assert_close(
        scores, log_softmax(logits.astype(float), 2).max(2).T - 0.1 * (path == wildcard), magnitude=1
    )
    assert_close(gradient, g.T[..., None] * (logits / 8 - softmax(logits.astype(float), 2)), magnitude=10)


def test_a_wildcard_needs_a_frame(in_torch):
    path, _ = in_torch("ctc_align", spoken([1, 1], 3).repeat(2, 1), [[1, 3], [1, 1, 3]], wildcard=3)
    assert_array_equal(path, [[1, 3], [-1, -1]])


def test_scores_as_given(in_torch):
    logits = np.stack([LOG_PROBS + [[1], [2], [3]]] * 4, 1)
    logits[1, 1], logits[1, 2, 2], logits[1, 3, 2] = -np.inf, np.nan, np.inf
    integers = np.tile([1, -1, -1, -1], (4, 1)), [3] * 4
    path, scores, gradient = in_torch("ctc_align", logits, *integers, normalize=False, g=(None, 2.0))
    assert_array_equal(path, [[0, 1, 0], *[[-1] * 3] * 3])
    assert_array_equal(scores, [logits[range(3), 0, [0, 1, 0]], [-np.inf] * 3, *[[np.nan] * 3] * 2])
    assert_array_equal(gradient, 2.0 * (path.T[..., None] == np.arange(3)))
    assert np.isnan(in_torch("ctc_align", logits, *integers)[1][1:]).all()


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("A", [5, 1028, *on_a_gpu((100,), (5001,))])
def test_the_greedy_path(call, A, normalize):
    logits = np.random.default_rng(0).integers(-3, 3, (4, 2, A)).astype(np.float32)
    logits[0, 0, -1], logits[3, 1] = 4, np.nan
    path, scores, gradient = call("ctc_align", logits, None, [4, 3], normalize=normalize, g=(None, 1.0))
    live, exact = np.arange(4) < np.array([[4], [3]]), logits.astype(float)
    assert_array_equal(path, np.where(live, logits.argmax(2).T, -1))
    best = (log_softmax(exact, 2) if normalize else exact).max(2).T
    assert_close(scores, np.where(live, best, -np.inf), magnitude=1)  # the logarithm of a rounded sum near 1
    slopes = (path.T[..., None] == np.arange(A)) - normalize * softmax(exact, 2)
    assert_close(gradient, np.where(live.T[..., None], slopes, 0), magnitude=1)


def test_the_greedy_path_reads_as_greedy_decoding(ops, on):
    logits = torch.randn(20, 2, 3, generator=torch.Generator().manual_seed(0)).to(on)
    logits[4, 1, 1:] = torch.nan
    lengths = torch.tensor([17, 20], device=on)
    spans = ops.ctc_spans(*ops.ctc_align(logits, None, lengths))
    tokens, counts = tritonops.reference.ctc_greedy_decode(logits, lengths)
    assert torch.equal(spans.tokens, tokens) and torch.equal(spans.counts, counts)
    assert spans.confidences.isnan().sum(1).tolist() == [0, 1]


def test_the_path_may_be_edited_before_the_gradient(ops, on):
    logits = torch.tensor(LOG_PROBS[:, None], device=on, requires_grad=True)
    path, scores = ops.ctc_align(logits, [[1]], [3], normalize=False)
    path.zero_()
    assert torch.autograd.grad(scores.sum(), logits)[0][:, 0].argmax(1).tolist() == [0, 1, 0]


@pytest.mark.parametrize("labels", [[[1, 3], [2]], None])
def test_second_derivatives_and_vmap(on_cpu, labels):
    def squares(module, x):
        return (module.ctc_align(x, labels, [4, 3], wildcard=3)[1][:, :3] ** 2).sum()

    logits = torch.randn(2, 4, 2, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    of_tensor, of_array = (functools.partial(squares, module) for module in (tritonops.reference, fnp.nn))
    assert torch.autograd.gradgradcheck(of_tensor, logits[0].clone().requires_grad_())
    wanted = torch.stack([torch.autograd.functional.jacobian(of_tensor, x) for x in logits]).numpy()
    assert_close(torch.vmap(torch.func.grad(of_tensor))(logits), wanted, magnitude=1)
    assert_close(fnp.vmap(fnp.grad(of_array))(fnp.array(logits.numpy())), wanted, magnitude=1)
    second = torch.autograd.functional.hessian(of_tensor, logits[0]).numpy()
    assert_close(fnp.hessian(of_array)(fnp.array(logits[0].numpy())), second, magnitude=1)


def spans_by_hand(path, log_probs, blank, delimiter):
    """The tokens, and for each span its start, end, confidence and tokens."""
    runs = [(s, list(frames)) for s, frames in itertools.groupby(range(len(path)), path.__getitem__)]
    runs = [run for run in runs if run[0] >= 0 and run[0] != blank]
    groups = [[run] for run in runs]
    if delimiter is not None:
        groups = [
            list(word) for is_gap, word in itertools.groupby(runs, lambda r: r[0] == delimiter) if not is_gap
        ]
    spans = []
    for group in groups:
        frames = [frame for _, run in group for frame in run]
        confidence = np.exp(log_probs[frames].astype(float)).mean()
        spans.append((frames[0], frames[-1] + 1, confidence, [symbol for symbol, _ in group]))
    return [symbol for symbol, _ in runs], spans


@pytest.mark.parametrize("delimiter", [None, 0])
@pytest.mark.parametrize(
    ("T", "dtype"), [(1, np.float32), (1100, np.float32), *on_a_gpu((1024, np.float16), (20000, np.float64))]
)
def test_spans(call, T, dtype, delimiter):
    rng, blank = np.random.default_rng(0), 2
    path = np.stack(
        [rng.integers(-1, 5, T), rng.integers(0, 4, T).repeat(7)[:T], np.full(T, 3), np.full(T, -1)]
    )
    path[2, T // 3 : T - 1] = blank  # a word that is longer than a block
    log_probs = np.where(path < 0, -np.inf, -rng.exponential(2, path.shape)).astype(dtype)
    tokens, starts, ends, confidences, counts, token_starts, token_ends = call(
        "ctc_spans", path, log_probs, blank=blank, delimiter=delimiter
    )
    assert confidences.dtype == np.promote_types(dtype, np.float32)
    for n, count in enumerate(counts):
        text, spans = spans_by_hand(path[n], log_probs[n], blank, delimiter)
        assert count == len(spans) and tokens[n].tolist() == text + [-1] * (T - len(text))
        assert list(zip(starts[n, :count], ends[n, :count])) == [span[:2] for span in spans]
        assert_close(confidences[n], np.array([span[2] for span in spans] + [0.0] * (T - count)))
        slices = map(slice, token_starts[n, :count], token_ends[n, :count])
        assert [tokens[n, part].tolist() for part in slices] == [span[3] for span in spans]
        assert all((x[n, count:] == -1).all() for x in (starts, ends, token_starts, token_ends))


@pytest.mark.parametrize(("N", "T"), [(0, 3), (2, 0)])
def test_the_spans_of_empty_paths(call, N, T):
    spans = call("ctc_spans", *call("ctc_align", np.zeros((T, N, 3), np.float32), None, np.zeros(N, int)))
    assert spans[0].shape == (N, T) and spans[4].tolist() == [0] * N


@pytest.mark.parametrize(
    ("integers", "options", "message"),
    [
        (([[4, 9]],), {"wildcard": 9}, "label 4 is outside the alphabet"),
        (([[1]],), {"wildcard": 0}, "wildcard 0 is the blank"),
        (([[1]],), {"wildcard": -1}, "wildcard must be from 0"),
        (([[1]],), {"wildcard_penalty": -1}, "wildcard_penalty must be finite and not negative"),
        ((None, [3], [1]), {}, "label_lengths are given, but no labels"),
        ((None, [4]), {}, "input length 4 is negative or exceeds"),
    ],
)
def test_bad_arguments_are_refused(in_torch, integers, options, message):
    integers = [x if x is None else np.array(x) for x in integers]
    with pytest.raises(ValueError, match=f"ctc_align: {message}"):
        in_torch("ctc_align", LOG_PROBS[:, None].astype(np.float32), *integers, **options)
        tritonops.check_errors()


def test_bad_arguments_for_spans_are_refused(call):
    path, log_probs = np.zeros((1, 3), int), np.zeros((1, 3))
    with pytest.raises(ValueError, match=r"ctc_spans: path .* does not match log_probs"):
        call("ctc_spans", path[:, :2], log_probs)
    with pytest.raises(TypeError, match="ctc_spans: path must be integers"):
        call("ctc_spans", log_probs, log_probs)
    with pytest.raises(ValueError, match="ctc_spans: delimiter 0 is the blank"):
        call("ctc_spans", path, log_probs, delimiter=0)
