"""Forced alignment against brute force, through the kernels, the reference and frontend."""

import itertools

import numpy as np
import pytest
import torch
from ctc_cases import LOG_PROBS, random_batch
from implementations import on_a_gpu, through_torch
from scipy.special import log_softmax

import tritonops
from frontend.testing import assert_array_equal, assert_close
from tritonops._ctc import launchers, tiling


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


def test_labels_too_long_for_registers(on, monkeypatch):
    monkeypatch.setattr(tiling, "WIDEST_IN_REGISTERS", 16)
    monkeypatch.setattr(launchers, "_plans", type(launchers._plans)())
    check_batch(through_torch(tritonops, on), 30, 20, 20, 2)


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
