import gzip
import math
import pickle
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from search_cases import LETTERS, PIECES, WORDS, arpa_text, random_ngrams, sentence_score

from tritonops import NGramModel, reference
from tritonops._ngram import arpa, tables

NGRAMS = random_ngrams(WORDS, 3)
TEXT = arpa_text(NGRAMS)
SMALL = """\\data\\
ngram 1=4
ngram 2=2

\\1-grams:
-99\t<s>\t-0.5
-1\t</s>
-0.25\ta\t-0.125
-0.75\tb

\\2-grams:
-0.5\t<s> a
-0.0625\ta b

\\end\\
"""


@pytest.fixture
def read(tmp_path):
    def read(data, tokens=LETTERS, delimiter="|"):
        (tmp_path / "lm.arpa").write_bytes(data.encode() if isinstance(data, str) else data)
        return NGramModel.from_arpa(tmp_path / "lm.arpa", tokens, delimiter)

    return read


@pytest.fixture(params=[7, arpa._CHUNK_BYTES], ids=["parts of lines", "one chunk"])
def chunks(request, monkeypatch):
    monkeypatch.setattr(arpa, "_CHUNK_BYTES", request.param)


def assert_scores(model, ngrams, words=WORDS):
    rng = random.Random(0)
    listed = [[word for word in ngram if word[0] != "<"] for ngram in ngrams]
    for sentence in listed[::5] + [rng.choices([*words, "bbb", "aa"], k=count) for count in range(9)]:
        assert model.score(sentence) == pytest.approx(sentence_score(ngrams, sentence), rel=1e-6)


@pytest.mark.parametrize("order", range(1, 7))
def test_scores_follow_the_definition_of_back_off(read, order):
    ngrams = random_ngrams(WORDS, order)
    model = read(arpa_text(ngrams))
    assert model.order == order
    assert_scores(model, ngrams)


def test_sentence_marks_and_a_missing_unknown_word(read):
    model = read(SMALL)
    assert model.score("a b") / math.log(10) == pytest.approx(-0.5 - 0.0625 - 1)
    assert model.score("a b", bos=False, eos=False) / math.log(10) == pytest.approx(-0.25 - 0.0625)
    assert model.score("ab") / math.log(10) == pytest.approx(-0.5 - 100 - 1)
    assert read(SMALL.replace("-0.75", "-inf")).score("b", bos=False, eos=False) == -99 * math.log(10)


VARIANTS = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "spaces": lambda text: text.replace("\t", "  ").replace("\n", " \n"),
    "tabs": lambda text: text.replace(" ", "\t"),
    "padded counts": lambda text: text.replace("ngram ", "ngram  ").replace("=", "=    "),
    "comments": lambda text: f"Made by a tool\n\n{text}\nand more",
    "byte order mark": lambda text: "\ufeff" + text,
    "no blank lines": lambda text: text.replace("\n\n", "\n").rstrip(),
    "capital unknown": lambda text: text.replace("<unk>", "<UNK>"),
    "zero weights": lambda text: arpa_text({key: (p, b or "0e0") for key, (p, b) in NGRAMS.items()}),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_ways_to_write_a_file_give_one_model(read, chunks, variant):
    assert_scores(read(VARIANTS[variant](TEXT)), NGRAMS)


def test_an_empty_order_and_a_repeated_ngram(read):
    expected = read(SMALL).score("a b a")
    empty = SMALL.replace("2=2\n", "2=2\nngram 3=0\n").replace("\\end", "\\3-grams:\n\\end")
    repeated = SMALL.replace("2=2", "2=4").replace("a b\n", "a b\n-3 a b\n-4 a b\n")
    assert read(empty).score("a b a") == read(repeated).score("a b a") == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1=4", "1=5", "line 11: the 1-grams end after 4, but the header claims 5"),
        ("2=2", "2=1", "line 13: there are more 2-grams than the header's 1"),
        ("2=2", "2=499999999", "line 3: the header claims 500,000,003 n-grams, and the limit is 500,000,000"),
        ("2=2", "3=2", "line 3: expected 'ngram 2=COUNT', got 'ngram 3=2'"),
        ("ngram 2=2", "\n".join(f"ngram {n}=1" for n in range(2, 8)), "line 8: the order is 7 or more"),
        ("ngram 2=2", "", r"line 11: expected \\end\\ as the header has order 1"),
        ("\\end\\\n", "", r"line 15: the file is cut short: it ends after 2 of its 2 2-grams"),
        ("a b\n\n\\end\\\n", "a", "line 13: the file is cut short: it ends after 1 of its 2 2-grams"),
        ("a b", "a", "line 13: a 2-gram has 3 fields, or 4 with a back-off weight, but this line has 2"),
        ("a b", "a c", "line 13: 'c' is not among the 1-grams"),
        ("-0.125", "-0,125", "line 8: '-0,125' is not a number"),
        ("-0.75", "nan", "line 9: 'nan' is not a usable logarithm"),
        ("</s>", "c", "line 11: the 1-grams end without </s>"),
        ("\\data\\", "mmap lm", r"line 16: there is no \\data\\"),
    ],
)
def test_a_bad_file_is_named_with_its_line(read, chunks, old, new, message):
    with pytest.raises(ValueError, match=f"NGramModel.from_arpa: .*lm.arpa, {message}"):
        read(SMALL.replace(old, new))


def test_a_file_cut_anywhere_is_refused(read):
    for whole in SMALL.rstrip().encode(), gzip.compress(SMALL.encode()):
        for size in range(len(whole)):
            with pytest.raises(ValueError, match=r"lm\.arpa, line \d+: "):
                read(whole[:size])


def test_an_endless_line_is_refused(read):
    with pytest.raises(ValueError, match="line 9: the line is longer than"):
        read(SMALL.replace("\tb", "\t" + "b" * 10**6))


def test_tokens_take_the_case_of_the_file(read):
    capitals = ["<pad>", "<s>", "</s>", "<unk>", "|", "A", "B"]
    assert read(SMALL, capitals).score("A B") == read(SMALL).score("a b")
    upper = SMALL.replace("\ta", "\tA").replace(" a", " A").replace("\tb", "\tB").replace(" b", " B")
    assert read(upper, PIECES, "▁").score("a b") == read(SMALL).score("a b")


def test_words_beyond_ascii(read):
    words = ["é", "é\u00a0ß", "日本", "\\"]
    ngrams = random_ngrams(words, 2)
    assert_scores(read(arpa_text(ngrams), ["", " ", *"éß日本\\"], " "), ngrams, words)


@pytest.mark.parametrize(
    ("tokens", "delimiter", "error", "message"),
    [
        (["<blank>", "|", "x"], "|", ValueError, "the tokens match too little of .*lm.arpa"),
        (["", "|", "x"], None, ValueError, "for a model over words, give the delimiter"),
        (LETTERS, " ", ValueError, "no token is, or starts with, the delimiter ' '"),
        (["", "|", "a|"], "|", ValueError, r"token 'a\|' has the delimiter '\|' after its start"),
        (LETTERS, 1, TypeError, "delimiter must be a string"),
        ([0, 1], None, TypeError, "tokens must be strings"),
        ({"a": 1, "": 0}, None, TypeError, "in the order of their ids"),
    ],
)
def test_an_alphabet_that_does_not_fit_is_refused(read, tokens, delimiter, error, message):
    with pytest.raises(error, match=message):
        read(TEXT, tokens, delimiter)


def test_a_model_of_tokens_refuses_a_delimiter(read):
    with pytest.raises(ValueError, match="give no delimiter"):
        read(arpa_text(random_ngrams(LETTERS[1:], 2)))


def test_a_pickle_has_a_format(read, monkeypatch):
    pickled = pickle.dumps(read(TEXT))
    assert_scores(pickle.loads(pickled), NGRAMS)
    with monkeypatch.context() as later:
        later.setattr("tritonops._ngram.model._FORMAT", 2)
        pickled = pickle.dumps(read(TEXT))
    with pytest.raises(ValueError, match="format 2, not 1; upgrade tritonops"):
        pickle.loads(pickled)


def test_a_stored_pickle_opens(read):
    stored = pickle.loads((Path(__file__).parent.parent / "stored" / "ngram_version1.pickle").read_bytes())
    assert stored.score("a b") == pytest.approx(-1.5625 * math.log(10))
    logits = torch.randn(6, 1, len(LETTERS), generator=torch.Generator().manual_seed(0))
    found, expected = (reference.ctc_beam_search(logits, lm=lm, n_best=4) for lm in (stored, read(SMALL)))
    assert all(map(torch.equal, found, expected))


@pytest.mark.parametrize("slots_a_key", [1.5, tables._SLOTS_A_KEY], ids=["too full at first", "usual"])
def test_a_table_has_its_keys_and_no_others(monkeypatch, slots_a_key):
    monkeypatch.setattr(tables, "_SLOTS_A_KEY", slots_a_key)
    monkeypatch.setattr(tables, "_BATCH", 700)
    numbers = np.arange(4000, dtype=np.float32)
    keys = tables.chained(np.zeros(4000, np.uint64), numbers)
    found, first, second = tables.look_up(
        tables.build(keys[::2], tables.paired(numbers, -numbers)[::2]), keys
    )
    np.testing.assert_array_equal(
        [found, first, second], (numbers % 2 == 0) * [numbers**0, numbers, -numbers]
    )
