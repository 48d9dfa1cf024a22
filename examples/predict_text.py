"""Learn to predict the next character of Python's language reference, with a linear recurrent model.

The text is the one that `help()` shows, from the standard library's `pydoc_data`. Each layer's gates depend
on its input alone, so its state follows h[t] = a[t] h[t-1] + b[t], and a whole sequence is one parallel scan.
"""

import argparse
import time
from pathlib import Path
from pydoc_data.topics import topics

import numpy
from matplotlib.figure import Figure
from tqdm import tqdm

import frontend as np

SYMBOLS, WIDTH, LAYERS, CONTEXT = 128, 96, 2, 96
SHOWN_COLUMNS, SHOWN_ROWS = 64, 6

Parameters = dict[str, np.Array]


def load_text() -> tuple[numpy.ndarray, numpy.ndarray]:
    """ASCII codes for training, and for testing. Topics repeat paragraphs, so each is taken only once."""
    paragraphs = (" ".join(part.split()) for _, text in sorted(topics.items()) for part in text.split("\n\n"))
    text = "\n".join(dict.fromkeys(paragraphs)).encode("ascii", "replace")
    codes = numpy.frombuffer(text, numpy.uint8).astype(numpy.int64)
    return codes[: len(codes) * 9 // 10], codes[len(codes) * 9 // 10 :]


def initial_parameters(rng: numpy.random.Generator) -> Parameters:
    values = {"embedding": rng.standard_normal((SYMBOLS, WIDTH)), "readout": numpy.zeros((WIDTH, SYMBOLS))}
    for layer in range(LAYERS):
        for name in ("keep", "write", "read", "mix"):
            values[f"{name}{layer}"] = rng.standard_normal((WIDTH, WIDTH)) / WIDTH**0.5
        values[f"memory{layer}"] = numpy.linspace(-3, 2, WIDTH)  # from no memory to about eight characters
    return {name: np.array(value, np.float32) for name, value in values.items()}


def normalised(x: np.Array) -> np.Array:
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6)


def surprise(p: Parameters, codes: np.Array) -> np.Array:
    """Bits needed for each character but the first, given those before it. `codes` is (time, batch)."""
    one_hot = (codes[..., None] == np.arange(SYMBOLS)).astype(np.float32)
    x = one_hot[:-1] @ p["embedding"]
    for layer in range(LAYERS):
        seen = normalised(x)
        keep = 0.5 + 0.5 * np.tanh(0.5 * (seen @ p[f"keep{layer}"] + p[f"memory{layer}"]))
        state = np.nn.linear_recurrence(keep, (1 - keep) * (seen @ p[f"write{layer}"]))
        x = x + (state * (seen @ p[f"read{layer}"])) @ p[f"mix{layer}"]
    return -(np.nn.log_softmax(normalised(x) @ p["readout"]) * one_hot[1:]).sum(-1) / float(numpy.log(2))


def train(
    text: numpy.ndarray, steps: int, batch: int, rng: numpy.random.Generator
) -> tuple[Parameters, list[float]]:
    parameters, losses = initial_parameters(rng), []
    state = np.nn.adam_state(parameters)
    loss = np.value_and_grad(lambda p, codes: surprise(p, codes).mean())
    for step in tqdm(range(1, steps + 1), disable=None):
        places = rng.integers(len(text) - CONTEXT, size=batch) + numpy.arange(CONTEXT + 1)[:, None]
        value, gradients = loss(parameters, np.asarray(text[places]))
        rate = 1e-2 * min(step / 20, 1 - (step - 1) / steps)  # it warms up, and then falls to zero
        np.nn.adam_step(parameters, gradients, state, lr=rate, betas=(0.9, 0.99))
        losses.append(np.compute(value, parameters, state)[0])
    return parameters, [value.item() for value in losses]


def counting_models(training: numpy.ndarray, testing: numpy.ndarray) -> dict[str, float]:
    """Bits a character, for models that count characters and pairs of them."""
    pairs = numpy.full((SYMBOLS, SYMBOLS), 0.01)
    numpy.add.at(pairs, (training[:-1], training[1:]), 1)
    unigram, bigram = pairs.sum(0) / pairs.sum(), pairs / pairs.sum(1, keepdims=True)
    return {
        "unigram": -numpy.log2(unigram[testing[1:]]).mean(),
        "bigram": -numpy.log2(bigram[testing[:-1], testing[1:]]).mean(),
    }


def save_picture(
    losses: list[float], scores: dict[str, float], codes: numpy.ndarray, bits: numpy.ndarray, path: Path
) -> None:
    figure = Figure(figsize=(10, 7), layout="constrained")
    curve, sample = figure.subplots(2, height_ratios=(2, 1))
    curve.plot(losses, color="gray", linewidth=0.8, label="training batches")
    for number, (name, score) in enumerate(scores.items()):
        curve.axhline(score, color=f"C{number}", linestyle="--", label=f"{name}, held out: {score:.2f}")
    curve.set(xlabel="step", ylabel="bits a character")
    curve.legend()

    shown = bits[: SHOWN_ROWS * SHOWN_COLUMNS].reshape(SHOWN_ROWS, SHOWN_COLUMNS)
    figure.colorbar(sample.imshow(shown, cmap="Oranges", vmin=0, vmax=12, aspect="auto"), label="bits")
    for (row, column), code in zip(numpy.ndindex(shown.shape), codes):
        sample.text(column, row, chr(code).strip(), family="monospace", ha="center", va="center")
    sample.set_title("Held-out text, shaded by how much each character surprised the model", loc="left")
    sample.axis("off")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--picture", type=Path, default=Path("predict_text.png"))
    options = parser.parse_args()

    training, testing = load_text()
    start = time.perf_counter()
    parameters, losses = train(training, options.steps, options.batch, numpy.random.default_rng(options.seed))
    seconds = time.perf_counter() - start

    bits = numpy.asarray(surprise(parameters, np.asarray(testing[:, None])))[:, 0]  # as one long sequence
    scores = {"recurrent": float(bits.mean()), **counting_models(training, testing)}
    save_picture(losses, scores, testing[1:], bits, options.picture)
    listed = ", ".join(f"{name} {score:.2f}" for name, score in scores.items())
    print(f"bits a character on {len(bits)} held-out characters: {listed}")
    print(f"device {parameters['readout'].device}, trained in {seconds:.1f} s, picture in {options.picture}")


if __name__ == "__main__":
    main()
