"""Learn to predict the next word of a text, with a full softmax, h_softmax or the factored layer on top.

The model joins the embeddings of the last few words, and passes them through one hidden layer. All of it is
trained by plain SGD, so a step writes only the embeddings that it read. The default text is the one that
`help()` shows, from the standard library's `pydoc_data`.
"""

import argparse
import math
import re
import time
import unicodedata
from collections import Counter
from pathlib import Path
from pydoc_data.topics import topics
from typing import NamedTuple

import numpy
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view
from tqdm import tqdm

import frontend as np

CONTEXT, EMBEDDING, WIDTH = 3, 48, 96
RATE, EMBEDDING_RATE = 1.0, 20.0  # for the mean loss of a batch
MOST_TESTED, CHECKS = 8192, 12
WORD = re.compile(r"\w+")

Parameters = dict[str, np.Array]


class Text(NamedTuple):
    """Rows of CONTEXT words and the next one. Words are numbered by frequency, after 0 for all rare ones."""

    training: numpy.ndarray
    testing: numpy.ndarray
    counts: numpy.ndarray  # of each word in the training part


class Check(NamedTuple):
    seconds: float
    nats: float
    accuracy: float


def read_text(path: Path | None, encoding: str) -> str:
    if path is None:  # topics repeat paragraphs, so each is taken only once
        paragraphs = (part.strip() for _, text in sorted(topics.items()) for part in text.split("\n\n"))
        return "\n".join(dict.fromkeys(paragraphs))
    return path.read_text(encoding)


def numbered(text: str) -> Text:
    """The last tenth is held out."""
    words = WORD.findall(unicodedata.normalize("NFC", text).lower())
    if len(words) < 100:
        raise ValueError(f"it has {len(words)} words, and at least 100 are needed")
    cut = len(words) * 9 // 10
    counts = Counter(words[:cut])
    known = {word: count for word, count in counts.most_common() if count > 1}
    if not known:
        raise ValueError("no word occurs twice in it")
    numbers = {word: number for number, word in enumerate(known, 1)}
    codes = numpy.array([numbers.get(word, 0) for word in words])
    training, testing = (sliding_window_view(part, CONTEXT + 1) for part in (codes[:cut], codes[cut:]))
    return Text(training, testing[:MOST_TESTED], numpy.array([len(counts) - len(known) + 1, *known.values()]))


def normal(rng: numpy.random.Generator, scale: float, *shape: int) -> np.Array:
    return np.array(scale * rng.standard_normal(shape), np.float32)


def hidden(p: Parameters, context: numpy.ndarray) -> np.Array:
    """Its last unit is constant, and gives the output layer a bias."""
    units = np.tanh(p["embedding"][context].reshape(len(context), -1) @ p["hidden"])
    return np.concatenate([units, np.ones((len(context), 1), np.float32)], axis=1)


class FullSoftmax:
    """Like the other layers, it starts as the unigram model, and its `loss` is a sum over the batch."""

    def __init__(self, unigram: numpy.ndarray) -> None:
        weights = numpy.zeros((WIDTH + 1, len(unigram)), numpy.float32)
        weights[-1] = numpy.log(unigram)
        self.parameters = {"W": np.array(weights)}

    def probabilities(self, p: Parameters, H: np.Array) -> np.Array:
        return np.nn.softmax(H @ p["W"])

    def loss(self, p: Parameters, H: np.Array, targets: numpy.ndarray, rate: float) -> np.Array:
        return -np.nn.log_softmax(H @ p["W"])[numpy.arange(len(H)), targets].sum()


class Hierarchical:
    def __init__(self, unigram: numpy.ndarray) -> None:
        side = math.isqrt(len(unigram) - 1) + 1
        classes = -(-len(unigram) // side)
        shares = numpy.pad(unigram, (0, classes * side - len(unigram)), constant_values=1e-30).reshape(
            -1, side
        )
        self.sizes = len(unigram), classes, side
        self.parameters = {
            "W1": np.zeros((WIDTH + 1, classes), np.float32),
            "b1": np.array(numpy.log(shares.sum(1)), np.float32),
            "W2": np.zeros((classes, WIDTH + 1, side), np.float32),
            "b2": np.array(numpy.log(shares), np.float32),
        }

    def probabilities(self, p: Parameters, H: np.Array, targets: numpy.ndarray | None = None) -> np.Array:
        return np.nn.h_softmax(H, len(H), *self.sizes, p["W1"], p["b1"], p["W2"], p["b2"], targets)

    def loss(self, p: Parameters, H: np.Array, targets: numpy.ndarray, rate: float) -> np.Array:
        return -np.log(self.probabilities(p, H, targets)).sum()


class Factored:
    """A spherical softmax: a word's probability is proportional to its squared output, plus `eps`."""

    SCALE = 15.0  # of the outputs. It changes no probability, but smaller ones would make the steps too large

    def __init__(self, unigram: numpy.ndarray) -> None:
        weights = numpy.zeros((len(unigram), WIDTH + 1), numpy.float32)
        weights[:, -1] = self.SCALE * numpy.sqrt(unigram)
        self.layer, self.eps = np.nn.FactoredLayer(weights), 0.1 * self.SCALE**2 / len(unigram)
        self.parameters: Parameters = {}

    def probabilities(self, p: Parameters, H: np.Array) -> np.Array:
        squares = (H @ self.layer.dense().T) ** 2 + self.eps
        return squares / squares.sum(1, keepdims=True)

    def loss(self, p: Parameters, H: np.Array, targets: numpy.ndarray, rate: float) -> np.Array:
        """The layer takes its own step, and the loss still has its gradient for the layers below."""
        idx = targets[:, None]
        return self.layer.step(H, idx, self.layer.spherical_softmax(idx, eps=self.eps), rate)[0].sum()


LAYERS = {"softmax": FullSoftmax, "h_softmax": Hierarchical, "factored": Factored}
Layer = FullSoftmax | Hierarchical | Factored


def scores(layer: Layer, p: Parameters, rows: numpy.ndarray) -> tuple[float, float]:
    """The mean loss in nats, and the accuracy. Word 0, for rare ones, is never guessed."""
    nats = right = np.zeros(())
    for part in numpy.array_split(rows, -(-len(rows) // 1024)):
        every = layer.probabilities(p, hidden(p, part[:, :-1]))
        nats = nats - np.log(every[numpy.arange(len(part)), part[:, -1]]).sum()
        right = right + (every[:, 1:].argmax(1) + 1 == part[:, -1]).sum()
        np.compute(nats, right)
    return nats.item() / len(rows), right.item() / len(rows)


def train(name: str, text: Text, steps: int, batch: int, seed: int) -> list[Check]:
    rng = numpy.random.default_rng(seed)
    layer = LAYERS[name](text.counts / text.counts.sum())
    inputs = CONTEXT * EMBEDDING
    p = {
        "embedding": normal(rng, 0.3, len(text.counts), EMBEDDING),
        "hidden": normal(rng, inputs**-0.5, inputs, WIDTH),
        **layer.parameters,
    }
    gradient = np.grad(lambda p, rows, rate: layer.loss(p, hidden(p, rows[:, :-1]), rows[:, -1], rate))
    checks, seconds = [Check(0.0, *scores(layer, p, text.testing))], 0.0
    for stretch in tqdm(numpy.array_split(numpy.arange(steps), min(CHECKS, steps)), desc=name, disable=None):
        start = time.perf_counter()
        for step in stretch.tolist():
            rows, decay = text.training[rng.integers(len(text.training), size=batch)], 1 - step / steps
            rate = RATE * decay / batch
            for key, g in gradient(p, rows, rate).items():
                p[key] -= (EMBEDDING_RATE * decay / batch if key == "embedding" else rate) * g
            np.compute(p)
        np.synchronize()
        seconds += time.perf_counter() - start
        checks.append(Check(seconds, *scores(layer, p, text.testing)))
    return checks


def save_picture(runs: dict[str, list[Check]], unigram: Check, path: Path) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    loss, accuracy = figure.subplots(1, 2)
    panels = (loss, "nats", "held-out loss, nats a word"), (accuracy, "accuracy", "held-out accuracy")
    for axes, field, label in panels:
        for name, checks in runs.items():
            axes.plot(
                [c.seconds for c in checks], [getattr(c, field) for c in checks], marker=".", label=name
            )
        axes.axhline(getattr(unigram, field), color="gray", linestyle="--", label="unigram")
        axes.set(xlabel="seconds of training", ylabel=label)
    loss.legend()
    figure.savefig(path, dpi=100)


def positive(word: str) -> int:
    if int(word) < 1:
        raise argparse.ArgumentTypeError(f"{word} is not positive")
    return int(word)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, nargs="?", help="a plain text file")
    parser.add_argument("--encoding", default="utf-8")
    parser.add_argument("--layer", choices=LAYERS, action="append", help="may be repeated; by default all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=positive, default=1000)
    parser.add_argument("--batch", type=positive, default=128)
    parser.add_argument("--picture", type=Path, default=Path("language_model.png"))
    options = parser.parse_args()
    if options.seed < 0:
        parser.error("the seed must not be negative")
    if not options.picture.parent.is_dir():
        parser.error(f"there is no folder {options.picture.parent} for the picture")
    try:
        text = numbered(read_text(options.text, options.encoding))
    except UnicodeError as error:
        parser.error(f"{options.text} is not {options.encoding}; name its encoding with --encoding ({error})")
    except (OSError, LookupError, ValueError) as error:
        parser.error(f"cannot use {options.text}: {error}")

    targets, shares = text.testing[:, -1], text.counts / text.counts.sum()
    unigram = Check(0.0, -numpy.log(shares[targets]).mean(), (targets == 1).mean())
    print(f"{len(text.training)} words to learn from, {len(shares)} different ones; {len(targets)} held out")
    print(f"unigram: {unigram.accuracy:.1%} right, {unigram.nats:.2f} nats a word")
    runs = {}
    for name in options.layer or LAYERS:
        runs[name] = train(name, text, options.steps, options.batch, options.seed)
        seconds, nats, accuracy = runs[name][-1]
        print(f"{name}: {accuracy:.1%} right, {nats:.2f} nats a word, after {seconds:.1f} s")
    save_picture(runs, unigram, options.picture)
    print(f"device {np.zeros(()).device}, picture in {options.picture}")


if __name__ == "__main__":
    main()
