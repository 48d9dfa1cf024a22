"""Train a convolutional restricted Boltzmann machine with probabilistic max pooling, and draw its filters.

It learns from scikit-learn's two sample photographs (by danielbuechele and vultilion, CC BY 2.0), in grey
and whitened, by one step of contrastive divergence. The right fifth of each is held out. The visible units
are Gaussian. The code is the same on every device.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.datasets import load_sample_images
from tqdm import tqdm

import frontend as np

FILTERS, FILTER_SIZE, POOL = 24, 9, 2
PATCH = 40  # PATCH - FILTER_SIZE + 1 is a multiple of POOL
VARIANCE = 0.2  # of a visible unit, given the hidden ones
ACTIVITY = 0.01  # the share of each filter's hidden units that should be on
# Few hidden units see a patch's border, so only what lies within is reconstructed.
INNER = numpy.s_[:, :, FILTER_SIZE - 1 : 1 - FILTER_SIZE, FILTER_SIZE - 1 : 1 - FILTER_SIZE]


class Machine(NamedTuple):
    filters: np.Array
    biases: np.Array

    def hidden(self, visible: np.Array, rng: np.random.Generator | None = None) -> tuple[np.Array, ...]:
        """The probabilities of the pools and of the hidden units, and with `rng` a sample of both."""
        logits = np.nn.conv2d(visible, self.filters, self.biases) / VARIANCE
        return np.nn.prob_max_pool(logits, POOL, rng=rng)

    def visible(self, hidden: np.Array) -> np.Array:
        return np.nn.conv2d_grad_input(self.filters, hidden)

    def reconstruction_error(self, patches: np.Array) -> float:
        errors = self.visible(self.hidden(patches)[1]) - patches
        return float((errors[INNER] ** 2).mean())


def whitened(photograph: numpy.ndarray) -> numpy.ndarray:
    """In grey, with a flat spectrum up to the finest detail, which is mostly noise."""
    grey = photograph.mean(2)
    mirrored = numpy.pad(grey, PATCH, "reflect")  # or opposite borders would meet as an edge
    frequency = numpy.hypot(numpy.fft.fftfreq(len(mirrored))[:, None], numpy.fft.rfftfreq(mirrored.shape[1]))
    spectrum = numpy.fft.rfft2(mirrored) * frequency * numpy.exp(-((frequency / 0.25) ** 4))
    return numpy.fft.irfft2(spectrum, mirrored.shape)[PATCH:-PATCH, PATCH:-PATCH].astype(numpy.float32)


def random_patches(images: numpy.ndarray, count: int, rng: numpy.random.Generator) -> np.Array:
    """(count, 1, PATCH, PATCH). Faint ones get more contrast, but not so much that only noise shows."""
    windows = sliding_window_view(images, (PATCH, PATCH), (1, 2))
    patches = windows[tuple(rng.integers(size, size=count) for size in windows.shape[:3])][:, None]
    return np.asarray(patches / numpy.sqrt(patches.var((2, 3), keepdims=True) + 0.05))


def train(machine: Machine, images: numpy.ndarray, steps: int, batch: int, seed: int) -> None:
    host_rng, rng = numpy.random.default_rng([seed, 1]), np.random.default_rng([seed, 2])
    filters, biases = machine
    velocity = np.zeros_like(filters)
    for _ in tqdm(range(steps), desc="training", unit="step"):
        data = random_patches(images, batch, host_rng)
        _, awake, _, sample = machine.hidden(data, rng)
        dream = data.copy()
        dream[INNER] = machine.visible(sample)[INNER]
        _, asleep = machine.hidden(dream)

        correlation = np.nn.conv2d_grad_weight(data, awake) - np.nn.conv2d_grad_weight(dream, asleep)
        velocity += 0.2 * (correlation / (awake.size // FILTERS) - 0.002 * filters - velocity)
        filters += 0.5 * velocity
        biases += 0.5 * (ACTIVITY - awake.mean((0, 2, 3)))
        np.compute(machine, velocity)


def save_picture(filters: numpy.ndarray, path: Path) -> None:
    figure = Figure(figsize=(9, 6), layout="constrained")
    for axes, weights in zip(figure.subplots(4, FILTERS // 4).flat, filters[:, 0]):
        axes.imshow(weights, cmap="gray", vmin=-abs(weights).max(), vmax=abs(weights).max())
        axes.axis("off")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--picture", type=Path, default=Path("conv_rbm.png"))
    options = parser.parse_args()

    photographs = numpy.stack(load_sample_images().images)
    parts = numpy.split(photographs, [photographs.shape[2] * 4 // 5], axis=2)
    seen, held_out = (numpy.stack([whitened(photograph) for photograph in part]) for part in parts)
    seen, held_out = seen / seen.std(), held_out / seen.std()

    rng = numpy.random.default_rng(options.seed)
    filters = 0.01 * rng.standard_normal((FILTERS, 1, FILTER_SIZE, FILTER_SIZE), numpy.float32)
    machine = Machine(np.asarray(filters), np.full(FILTERS, VARIANCE * numpy.log(ACTIVITY), np.float32))
    tests = random_patches(held_out, 200, rng)
    before = machine.reconstruction_error(tests)
    train(machine, seen, options.steps, options.batch, options.seed)
    after = machine.reconstruction_error(tests)
    save_picture(numpy.asarray(machine.filters), options.picture)
    print(f"held-out reconstruction error: {before:.3f} before training, {after:.3f} after")
    print(f"device {tests.device}, picture in {options.picture}")


if __name__ == "__main__":
    main()
