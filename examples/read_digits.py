"""Learn to read strings of handwritten digits with CTC, never being told where each digit is.

The strings are made of scikit-learn's 8x8 digits (the UCI optical digits, by E. Alpaydin and
C. Kaynak). A small network looks at each window of 10 columns. The test strings use only images
that it never trained on. The code is the same on every device.

Under `torchrun --standalone --nproc-per-node N`, each process trains on its share of N times the batch.
"""

import argparse
import time
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from tqdm import tqdm

import frontend as np
from frontend import distributed

HEIGHT, WINDOW, LONGEST = 8, 10, 8
DIGIT_WIDTHS, WIDEST_GAP = (7, 8, 9), 3
PITCH = max(DIGIT_WIDTHS) + WIDEST_GAP
BLANK = 10  # the digits are their own labels
LAYERS = (HEIGHT * WINDOW, 256, 128, BLANK + 1)
NOISE = 0.15
VARIANTS = 30  # of each training image

Parameters = list[np.Array]


class Strings(NamedTuple):
    pixels: numpy.ndarray  # (string, column, row)
    widths: numpy.ndarray
    labels: numpy.ndarray  # padded with -1


class Handwriting:
    """Writes random strings with one set of images. This is plain NumPy, on the host."""

    def __init__(self, images: numpy.ndarray, digits: numpy.ndarray, rng: numpy.random.Generator) -> None:
        self.glyphs = [stretch(images, width) for width in DIGIT_WIDTHS]
        self.images_of = [numpy.flatnonzero(digits == digit) for digit in range(10)]
        self.rng = rng

    def write(self, lengths: numpy.ndarray) -> Strings:
        """One string for each of `lengths`, with that many digits."""
        rng, count = self.rng, len(lengths)
        columns = lengths.max() * PITCH + WIDEST_GAP
        strings = Strings(
            numpy.zeros((count, columns, HEIGHT), numpy.float32),
            numpy.zeros(count, int),
            numpy.full((count, LONGEST), -1),
        )
        for string, length in enumerate(lengths):
            column, digit = rng.integers(WIDEST_GAP + 1), rng.integers(10)
            for place in range(length):
                image = self.images_of[digit][rng.integers(len(self.images_of[digit]))]
                glyph = self.glyphs[rng.integers(len(self.glyphs))][image]
                strings.pixels[string, column : column + len(glyph)] = glyph
                strings.labels[string, place] = digit
                column += len(glyph) + rng.integers(WIDEST_GAP + 1)
                digit = digit if rng.random() < 0.15 else rng.integers(10)  # repeats are the hard case
            strings.widths[string] = column
        return strings


def stretch(images: numpy.ndarray, width: int) -> numpy.ndarray:
    """(image, row, column) to (image, column, row), resampled to `width` columns."""
    size = images.shape[2]
    centres = numpy.linspace(0, size - 1, width)
    weights = numpy.maximum(1 - abs(centres[:, None] - numpy.arange(size)), 0)
    return weights @ images.transpose(0, 2, 1)


def distort(images: numpy.ndarray, rng: numpy.random.Generator) -> numpy.ndarray:
    """VARIANTS copies of the images, each slightly slanted, scaled and moved, as another hand might write."""
    images = numpy.tile(images.astype(numpy.float32), (VARIANTS, 1, 1))
    pixels = numpy.arange(HEIGHT) - (HEIGHT - 1) / 2
    grid = numpy.stack(numpy.meshgrid(pixels, pixels, indexing="ij")).reshape(2, -1)
    warps = numpy.eye(2) + rng.normal(0, 0.08, (len(images), 2, 2))
    sources = warps @ grid + rng.normal(0, 0.2, (len(images), 2, 1))
    rows, columns = (numpy.maximum(1 - abs(sources[:, axis, :, None] - pixels), 0) for axis in (0, 1))
    return ((rows @ images) * columns).sum(2).reshape(images.shape)


def logits(parameters: Parameters, pixels: np.Array) -> np.Array:
    """A score for each symbol at each column, as (column, string, symbol)."""
    count, columns, _ = pixels.shape
    padded = np.zeros((count, columns + WINDOW - 1, HEIGHT), np.float32)
    padded[:, WINDOW // 2 : WINDOW // 2 + columns] = pixels
    h = padded[:, np.arange(columns)[:, None] + np.arange(WINDOW)].reshape(count, columns, -1)
    *hidden, (W, b) = zip(parameters[::2], parameters[1::2])
    for weights, bias in hidden:
        h = h @ weights + bias
        h = h * (h > 0)
    return (h @ W + b).transpose(1, 0, 2)


def loss(parameters: Parameters, pixels: np.Array, strings: Strings) -> np.Array:
    """In nats for each digit."""
    losses = np.nn.ctc(logits(parameters, pixels), strings.labels, strings.widths, blank=BLANK)
    return losses.sum() / int((strings.labels >= 0).sum())


def train(handwriting: Handwriting, steps: int, batch: int, rng: np.random.Generator) -> Parameters:
    parameters = []
    for inputs, outputs in pairwise(LAYERS):
        parameters.append(rng.standard_normal((inputs, outputs), np.float32) * (2 / inputs) ** 0.5)
        parameters.append(np.zeros(outputs, np.float32))
    means = [np.zeros_like(p) for p in parameters]
    squares = [np.zeros_like(p) for p in parameters]

    rank, ranks = distributed.rank(), distributed.world_size()
    share = slice(rank * batch, (rank + 1) * batch)  # all ranks draw the same strings, from the same seed
    progress = tqdm(range(1, steps + 1), desc="training", unit="step", disable=rank > 0)
    for step in progress:
        # Strings of one length waste little on padding.
        strings = handwriting.write(numpy.full(ranks * batch, step % LONGEST + 1))
        noise = rng.standard_normal(strings.pixels.shape, np.float32)[share]
        strings = Strings(*(part[share] for part in strings))
        value, gradients = np.value_and_grad(loss)(parameters, strings.pixels + NOISE * noise, strings)
        if ranks > 1:
            value, gradients = distributed.all_reduce((value, gradients), "mean")

        # Adam, with a rate that warms up and then falls to zero.
        rate = 6e-3 * min(step / 50, 1 - (step - 1) / steps)
        for p, g, mean, square in zip(parameters, gradients, means, squares):
            mean += 0.1 * (g - mean)
            square += 0.01 * (g * g - square)
            p -= rate * (mean / (1 - 0.9**step)) / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)
        np.compute(value, parameters, means, squares)
        if step % 20 == 0 and rank == 0:
            progress.set_postfix(loss=f"{value:.3f}")
    return parameters


def as_text(labels: numpy.ndarray) -> list[str]:
    return ["".join(str(digit) for digit in row if digit >= 0) for row in labels]


def save_picture(strings: Strings, readings: list[str], path: Path) -> None:
    figure = Figure(figsize=(11, 6), layout="constrained")
    shown = zip(figure.subplots(6, 3).flat, strings.pixels, strings.widths, as_text(strings.labels), readings)
    for axes, pixels, width, truth, reading in shown:
        axes.imshow(pixels[:width].T, cmap="gray_r", vmin=0, vmax=1)
        verdict = "" if reading == truth else f"  (is {truth})"
        axes.set_title(f"read {reading}{verdict}", color="firebrick" if verdict else "black", loc="left")
        axes.set_xlim(-0.5, len(pixels) - 0.5)
        axes.axis("off")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--batch", type=int, default=32, help="strings in a step, for each process")
    parser.add_argument("--picture", type=Path, default=Path("read_digits.png"))
    options = parser.parse_args()
    distributed.init()

    host_rng = numpy.random.default_rng(options.seed)
    data = load_digits()
    held_out, seen = numpy.split(host_rng.permutation(len(data.images)), [len(data.images) // 5])
    images, digits = data.images / 16, data.target
    training = Handwriting(distort(images[seen], host_rng), numpy.tile(digits[seen], VARIANTS), host_rng)
    testing = Handwriting(images[held_out], digits[held_out], host_rng)

    start = time.perf_counter()
    parameters = train(training, options.steps, options.batch, np.random.default_rng([options.seed, 1]))
    np.synchronize()
    seconds = time.perf_counter() - start
    if distributed.rank() > 0:
        return

    strings = testing.write(host_rng.integers(1, LONGEST + 1, 1000))
    pixels = np.asarray(strings.pixels)
    scores = logits(parameters, pixels)
    tokens, _ = np.nn.ctc_greedy_decode(scores, strings.widths, blank=BLANK)
    readings = as_text(numpy.asarray(tokens))
    right = sum(reading == truth for reading, truth in zip(readings, as_text(strings.labels)))
    save_picture(strings, readings, options.picture)
    print(f"read {right} of {len(readings)} held-out strings exactly: accuracy {right / len(readings):.1%}")
    print(f"held-out loss {loss(parameters, pixels, strings):.5f} nats a digit")
    print(f"device {scores.device}, trained in {seconds:.1f} s, picture in {options.picture}")


if __name__ == "__main__":
    main()
