import math
import pickle
import random

import numpy as np
import pytest
import torch
from implementations import on_a_gpu
from search_cases import (
    LETTERS,
    PIECES,
    WORDS,
    arpa_text,
    enumerated,
    random_ngrams,
    text_score,
    textbook_search,
)

import frontend as fnp
import tritonops
from frontend.testing import assert_allclose, assert_array_equal
from tritonops import BoostedPhrases, NGramModel, reference
from tritonops._search import tiling
from tritonops.runtime.launcher import counts as launcher_counts

PHRASES = {"ab": 1.5, "a b": 3.0, "b a b": 0.5, "bb": -1.0}
ALPHABET = ["<pad>", "|", *"abcdefghijklmnopqrstuvwxyz'-.,"]


@pytest.fixture
def model(tmp_path):
    def model(ngrams, tokens, delimiter):
        (tmp_path / "lm.arpa").write_text(arpa_text(ngrams), "utf-8")
        return NGramModel.from_arpa(tmp_path / "lm.arpa", tokens, delimiter)

    return model


def logits_of(*shape, scale=2.0, seed=0, dtype=torch.float32):
    return (
        scale * torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    ).to(dtype)


def log_probs_of(logits, sequence=0):
    return logits[:, sequence].double().log_softmax(1).numpy()


def spoken(tokens, *frames):
    """Logits of one sequence. A frame maps tokens to their odds, and the others have next to none."""
    odds = [[frame.get(token, 1e-9) for token in tokens] for frame in frames]
    return torch.tensor(odds).log()[:, None]


def assert_hypotheses(found, expected, sequence=0, rtol=1e-6):
    """Each expected one is a score, its tokens and perhaps their frames. The rest must be padding."""
    tokens, counts, scores, frames = (np.asarray(x[sequence].tolist()) for x in found)
    expected = [*expected, *[(-math.inf, [], [])] * len(scores)][: len(scores)]
    assert_allclose(scores, [hypothesis[0] for hypothesis in expected], rtol=rtol, atol=rtol)
    for rank, (_, *lists) in enumerate(expected):
        assert counts[rank] == len(lists[0])
        for row, wanted in zip((tokens[rank], frames[rank]), lists):
            assert row.tolist() == wanted + [-1] * (len(row) - len(wanted))


def assert_as_reference(on, logits, lengths=None, **options):
    found = tritonops.ctc_beam_search(logits.to(on), lengths, **options)
    expected = reference.ctc_beam_search(logits, lengths, **options)
    # The model's logarithms are float32 whatever the logits are.
    rtol = 1e-12 if logits.dtype is torch.float64 and "lm" not in options else 2e-6
    torch.testing.assert_close([x.cpu() for x in found], list(expected), rtol=rtol, atol=rtol)
    return found


def test_a_wide_beam_equals_enumeration(call):
    logits = logits_of(4, 2, 3)
    logits[1, 1, 0] = logits[2, 1, 1] = -math.inf
    found = call("ctc_beam_search", logits.numpy(), beam=16, n_best=16, blank=1)
    for sequence in range(2):
        assert_hypotheses(found, enumerated(log_probs_of(logits, sequence), blank=1), sequence)


@pytest.mark.parametrize(
    ("tokens", "delimiter", "order", "phrases", "frames"),
    [
        (LETTERS, "|", 3, PHRASES, 4),
        (PIECES, "▁", 3, PHRASES, 3),
        (LETTERS, None, 2, {}, 4),
        (LETTERS, None, 0, {"ab": 2.0, "aba": 1.0, "b": 0.25}, 4),
        *on_a_gpu((LETTERS, "|", 1, {}, 4), (LETTERS, None, 1, {}, 4), (LETTERS, None, 6, {"a|": 1.0}, 4)),
    ],
)
def test_with_a_model_and_phrases_it_equals_enumeration(
    ops, on, model, tokens, delimiter, order, phrases, frames
):
    ngrams = order and random_ngrams(WORDS if delimiter else ["a", "|"], order)
    weights = {"lm_weight": 0.7, "length_bonus": 0.4, "unknown_penalty": 1.5}
    lm, boost = (
        model(ngrams, tokens, delimiter) if order else None,
        BoostedPhrases(phrases, tokens, delimiter),
    )
    logits = logits_of(frames, 1, len(tokens), scale=1)
    found = ops.ctc_beam_search(
        logits.to(on), beam=64, n_best=64, lm=lm, boost=boost if phrases else None, **weights
    )
    added = text_score(tokens, delimiter, ngrams, phrases, **weights)
    assert_hypotheses(found, enumerated(log_probs_of(logits), added=added))


@pytest.mark.parametrize("seed", range(12))
def test_random_models_and_phrases_equal_enumeration_in_the_reference(model, seed):
    rng = random.Random(seed)
    tokens, delimiter, frames = [(LETTERS, "|", 5), (PIECES, "▁", 4), (LETTERS, None, 5)][seed % 3]
    ngrams = random_ngrams(WORDS if delimiter else LETTERS[1:], 1 + seed // 2, seed)
    phrases = {
        (" " if delimiter else "").join(rng.choices(WORDS[:3], k=n)): rng.random() for n in (1, 1, 2, 3)
    }
    logits, lm = logits_of(frames, 1, len(tokens), seed=seed), model(ngrams, tokens, delimiter)
    boost = pickle.loads(pickle.dumps(BoostedPhrases(phrases, tokens, delimiter)))
    found = reference.ctc_beam_search(logits, beam=256, n_best=256, lm=lm, boost=boost)
    assert_hypotheses(
        found, enumerated(log_probs_of(logits), added=text_score(tokens, delimiter, ngrams, phrases))
    )


@pytest.mark.parametrize(("beam", "A", "scale"), [(1, 5, 2), (3, 3, 1), (5, 20, 3), (16, 40, 0.3)])
def test_a_narrow_beam_equals_the_search_that_tries_every_token(ops, on, beam, A, scale):
    logits = logits_of(12, 1, A, scale=scale)
    found = ops.ctc_beam_search(logits.to(on), beam=beam, n_best=beam, blank=2)
    assert_hypotheses(found, textbook_search(log_probs_of(logits), beam, blank=2))


def test_one_more_token_than_the_beam_can_matter(ops, on):
    """The likeliest token is a repeat, whose paths are split between staying and growing."""
    tokens, only = ["", "a", "b"], {"a": 1}
    logits = spoken(tokens, only, {"": 1, "a": 1}, {"a": 0.55, "b": 0.45})
    assert ops.ctc_beam_search(logits.to(on), beam=1).tokens.tolist() == [[[1, 2, -1]]]


@pytest.mark.parametrize(("delimiter", "order", "beam"), [("|", 3, 40), (None, 2, 5)])
def test_pruning_with_a_model_is_that_of_the_reference(on, model, delimiter, order, beam):
    ngrams = random_ngrams([*WORDS, "cab", "face", "bead"] if delimiter else ALPHABET[1:9], order)
    boost = BoostedPhrases(["bad", "a cab"], ALPHABET, "|", bonus=4) if delimiter else None
    options = {"lm": model(ngrams, ALPHABET, delimiter), "boost": boost, "beam": beam, "n_best": beam}
    assert_as_reference(on, logits_of(6, 1, 32), length_bonus=1.5, unknown_penalty=3, **options)


def test_ties_go_to_the_older_prefix_and_then_the_lower_token(ops, on):
    found = ops.ctc_beam_search(torch.zeros(1, 1, 30, device=on), beam=12, n_best=12, blank=3)
    assert found.tokens.flatten().tolist() == [-1, 0, 1, 2, *range(4, 12)]


def test_ties_break_as_in_the_reference(on):
    assert_as_reference(on, logits_of(6, 1, 4)[..., [0, *[1, 2, 3] * 6]], beam=11, n_best=11)


def test_frames_are_where_a_token_is_heard_and_not_where_it_enters_the_beam(ops, on):
    faint = {"<pad>": 1, "a": 0.01, "b": 0.01}
    logits = spoken(LETTERS, faint, faint, {"a": 1}, {"a": 1}, faint, {"b": 1}, faint)
    found = ops.ctc_beam_search(logits.to(on))
    assert (found.tokens[0, 0, :3].tolist(), found.frames[0, 0, :3].tolist()) == ([2, 3, -1], [2, 5, -1])


def test_a_narrow_beam_is_steered_by_the_lexicon_and_by_partial_phrases(model):
    tokens = [token.upper() for token in ALPHABET]
    lm = model(random_ngrams(["cat", "cot"], 2), tokens, "|")
    logits = spoken(tokens, {"K": 0.6, "C": 0.3, "Q": 0.1}, {"A": 1}, {"T": 1})

    def text(**options):
        found = reference.ctc_beam_search(logits, beam=1, **options)
        return "".join(tokens[token] for token in found.tokens[0, 0, : found.counts[0, 0]])

    boost = BoostedPhrases(["Qat"], tokens, "|")
    assert (text(), text(lm=lm), text(boost=boost), text(lm=lm, boost=boost)) == ("KAT", "CAT", "QAT", "QAT")
    assert text(lm=lm, lm_weight=0, unknown_penalty=0) == "KAT"


def test_the_delimiter_is_tried_however_unlikely(ops, on, model):
    lm, boost = model(random_ngrams(["a", "b"], 3), ALPHABET, "|"), BoostedPhrases([], ALPHABET, "|")
    logits = spoken(ALPHABET, {"a": 1}, {"x": 0.4, "y": 0.3, "z": 0.2, "|": 0.1}, {"b": 1})
    found = ops.ctc_beam_search(logits.to(on), beam=40, lm=lm, boost=boost, tokens_tried=1)
    assert found.tokens.tolist() == [[[2, 1, 3]]]


def test_an_alphabet_of_several_blocks(on, monkeypatch):
    monkeypatch.setattr(tiling, "shortlist_tiling", lambda A: tiling.ShortlistTiling(8, 32, 1))
    assert_as_reference(
        on, logits_of(3, 1, 45)[..., [*range(45), *range(44, 0, -1)]], beam=9, n_best=9, blank=70
    )


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64, *on_a_gpu([torch.float16])])
def test_dtypes_and_strides(on, dtype):
    logits = logits_of(6, 2, 5, dtype=dtype).permute(2, 1, 0)
    found = assert_as_reference(on, logits, [5, 3], beam=4, n_best=2, length_bonus=0.1)
    assert [x.dtype for x in found] == [
        torch.int64,
        torch.int64,
        torch.promote_types(dtype, torch.float32),
        torch.int64,
    ]


def test_nan_spoils_only_its_own_sequence(ops, on):
    logits = logits_of(3, 5, 4)
    logits[1, 0, 2], logits[0, 1, 0], logits[2, 2], logits[2, 3, 1] = math.nan, math.inf, -math.inf, math.nan
    found = ops.ctc_beam_search(logits.to(on), torch.tensor([3, 3, 3, 2, 0], device=on), n_best=2)
    for sequence in range(3):
        assert_hypotheses(found, [(math.nan, [], [])] * 2, sequence)
    assert_hypotheses(found, enumerated(log_probs_of(logits[:2], 3)), 3)
    assert_hypotheses(found, [(0, [], [])], 4)


@pytest.mark.parametrize("shape", [(0, 2, 3), (3, 0, 3), (3, 2, 1)])
def test_no_frames_no_sequences_and_no_tokens(ops, on, shape):
    found = ops.ctc_beam_search(torch.zeros(shape, device=on), n_best=2)
    assert found.tokens.shape == found.frames.shape == (shape[1], 2, shape[0])
    for sequence in range(shape[1]):
        assert_hypotheses(found, [(0, [], [])], sequence)


def test_a_bad_length_is_reported(ops, on):
    with pytest.raises(ValueError, match="ctc_beam_search: input length 9"):
        ops.ctc_beam_search(torch.zeros(3, 1, 3, device=on), torch.tensor([9], device=on))
        tritonops.check_errors()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"beam": 257}, ValueError, "beam must be from 1 to 256, got 257"),
        ({"beam": 2.0}, TypeError, "beam must be an integer"),
        ({"beam": 2, "n_best": 3}, ValueError, "n_best must be from 1 to 2, the beam"),
        ({"tokens_tried": 0}, ValueError, "tokens_tried must be from 1"),
        ({"lm_weight": -1}, ValueError, "lm_weight must be from 0"),
        ({"length_bonus": math.nan}, ValueError, "length_bonus must be from"),
        ({"blank": 4}, ValueError, "blank 4 is outside"),
        ({"lm": "lm.arpa"}, TypeError, "lm must be a tritonops.NGramModel, not str"),
        ({"boost": ["ab"]}, TypeError, "boost must be a tritonops.BoostedPhrases, not list"),
        ({"boost": BoostedPhrases(["a"], PIECES)}, ValueError, "boost was made for 5 tokens, but .* have 4"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=f"ctc_beam_search: {message}"):
        tritonops.ctc_beam_search(torch.zeros(2, 1, 4), **options)


def test_limits_that_depend_on_the_input(model):
    with pytest.raises(ValueError, match="8388608 frames, and the limit is 8388607"):
        tritonops.ctc_beam_search(torch.zeros(1, 1, 4).expand(2**23, 1, 4))
    with pytest.raises(ValueError, match="blank 1 is the model's delimiter"):
        tritonops.ctc_beam_search(
            torch.zeros(2, 1, 4), blank=1, lm=model(random_ngrams(WORDS, 1), LETTERS, "|")
        )


@pytest.mark.parametrize(
    ("phrases", "error", "message"),
    [
        ("ab", TypeError, "not one string"),
        ([[2, 3]], TypeError, "phrases must be strings"),
        ([" "], ValueError, "a phrase is empty"),
        (["pad"], ValueError, "no token has 'd', which the phrase 'pad' needs"),
        ({"a": math.inf}, ValueError, "the bonus of 'a' must be a number"),
        (["a" * 2**24], ValueError, "past the limit"),
    ],
)
def test_bad_phrases(phrases, error, message):
    with pytest.raises(error, match=f"BoostedPhrases: .*{message}"):
        BoostedPhrases(phrases, LETTERS, "|")


def test_arrays_take_a_model_and_map_over_batches(device, model):
    lm, logits = model(random_ngrams(["a", "|"], 2), LETTERS, None), logits_of(3, 2, 4)
    search = fnp.vmap(lambda x: fnp.nn.ctc_beam_search(x[:, None], beam=40, n_best=3, lm=lm))
    found = search(fnp.asarray(logits.transpose(0, 1).numpy()))
    for actual, expected in zip(found, reference.ctc_beam_search(logits, beam=40, n_best=3, lm=lm)):
        assert_allclose(actual[:, 0], expected.numpy(), rtol=2e-6)
    assert fnp.nn.NGramModel is NGramModel and fnp.nn.BoostedPhrases is BoostedPhrases


@pytest.mark.unguarded
def test_torch_compile_ends_its_graph_at_a_model(on, model):
    lm, logits = model(random_ngrams(["a", "|"], 2), LETTERS, None), logits_of(3, 1, 4).to(on)

    def search(x):
        return tritonops.ctc_beam_search(x + 1, lm=lm).scores * 2

    torch.testing.assert_close(torch.compile(search, backend="eager")(logits), search(logits), rtol=0, atol=0)


def test_sizes_and_options_share_two_kernels(on):
    tritonops.ctc_beam_search(torch.zeros(2, 2, 5, device=on))
    before = launcher_counts.compiles, launcher_counts.launches
    tritonops.ctc_beam_search(torch.zeros(1, 1, 16, device=on), beam=1, blank=1, length_bonus=1)
    assert (launcher_counts.compiles, launcher_counts.launches) == (before[0], before[1] + 2)


def large_case(model, kind, A, T, N):
    """Peaky logits, and options."""
    rng, logits = random.Random(0), logits_of(T, N, A, scale=1.5)
    logits[..., 0] += 9 * (logits_of(T, N, seed=1) > -0.5)
    logits.scatter_add_(2, logits.argmax(2, keepdim=True), torch.full((T, N, 1), 4.0))
    if kind == "plain":
        return logits, {}
    tokens = ALPHABET if A == 32 else ["", *(" " * (n % 2) + f"{n // 2:x}" for n in range(1, A))]
    delimiter = None if kind == "tokens" else "|" if A == 32 else " "
    if kind == "tokens":
        tokens = [f"t{n}" for n in range(A)]
    spelling = [token.strip() for token in tokens[2:]]
    words = (
        {"".join(rng.choices(spelling, k=rng.randint(1, 3))) for _ in range(3000)} if delimiter else spelling
    )
    lm = model(random_ngrams(sorted(words), 4, count=20000), tokens, delimiter)
    boost = BoostedPhrases(sorted(words)[::50], tokens, delimiter, bonus=3) if kind == "boosted" else None
    return logits, {"lm": lm, "boost": boost, "length_bonus": 1.0}


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("kind", "beam", "A", "T"),
    [
        *((kind, 16, A, T) for kind in ("plain", "words", "tokens") for A, T in ((32, 500), (1024, 250))),
        *(("plain", beam, A, 60) for beam, A in ((32, 129), (64, 1025), (100, 5000), (256, 20000))),
        ("boosted", 16, 32, 200),
        ("boosted", 100, 1024, 60),
        ("tokens", 256, 32, 40),
    ],
)
def test_large_searches_match_the_reference_and_repeat(on, model, kind, beam, A, T):
    """In float32 a near tie may fall either way, so the order of the lesser hypotheses is not compared."""
    logits, options = large_case(model, kind, A, T, 32)
    lengths = [T - sequence for sequence in range(32)]
    found, again = (
        tritonops.ctc_beam_search(logits.to(on), lengths, beam=beam, n_best=2, **options) for _ in "12"
    )
    torch.testing.assert_close(found, again, rtol=0, atol=0)
    expected = reference.ctc_beam_search(logits[:, ::8], lengths[::8], beam=beam, n_best=2, **options)
    assert_allclose(found.scores[::8].cpu(), expected.scores, rtol=1e-5)
    assert_array_equal(found.tokens[::8, 0].cpu(), expected.tokens[:, 0])
    assert_array_equal(found.frames[::8, 0].cpu(), expected.frames[:, 0])


@pytest.mark.gpu
def test_scores_stay_precise_over_a_long_input(on):
    logits = logits_of(100_000, 1, 8, scale=4).to(on)
    single, double = (tritonops.ctc_beam_search(x).scores.item() for x in (logits, logits.double()))
    assert single == pytest.approx(double, rel=1e-5)


@pytest.mark.gpu
def test_a_search_can_be_captured(on, model):
    logits, options = large_case(model, "boosted", 32, 50, 4)
    logits, lengths, graph = logits.to(on), torch.full((4,), 45, device=on), torch.cuda.CUDAGraph()
    tritonops.ctc_beam_search(logits, lengths, **options)
    with torch.cuda.graph(graph):
        found = tritonops.ctc_beam_search(logits, lengths, **options)
    logits.copy_(logits.flip(0))
    graph.replay()
    torch.testing.assert_close(found, tritonops.ctc_beam_search(logits, lengths, **options), rtol=0, atol=0)


@pytest.mark.gpu
@pytest.mark.unguarded
def test_logits_past_32_bit_offsets(on, one_huge_test_at_a_time):
    memory = torch.empty(5, 2**29 + 8, dtype=torch.float16, device=on)
    logits = memory[:, -8:].unflatten(1, (2, 4)).copy_(logits_of(5, 2, 4))
    for view in logits, logits.permute(2, 1, 0), logits.transpose(0, 1):
        torch.testing.assert_close(*map(tritonops.ctc_beam_search, (view, view.contiguous())), rtol=0, atol=0)
