"""Recover a hidden map of wave speeds from the traces at a few stations, by differentiating the simulation.

Each station sends its own noise into a square, and records what arrives. L-BFGS changes the map until the
simulated traces match. The code is the same on every device: on a GPU, try `--size 1024`.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import OptimizeResult, minimize
from tqdm import tqdm

import frontend as np

TIME_STEP = 0.55  # in cells at speed 1. The scheme is stable while speed times this is below 0.707
MOST_CHANGE = 0.2  # of the speed, from 1
STATIONS = 5  # along each side
BUMPS = 12  # along each side: the unknown map is their sum
WAVELENGTHS = 10  # about so many fit a side


class Survey(NamedTuple):
    rows: np.Array  # of the stations
    columns: np.Array
    signals: np.Array  # (steps, stations)
    damping: np.Array  # below 1 near the edges, so that they hardly reflect


def simulate(speed: np.Array, survey: Survey) -> np.Array:
    """The traces, (steps, stations)."""
    rows, columns, signals, damping = survey
    stiffness = (speed * TIME_STEP) ** 2

    def step(t: np.Array, state: tuple[np.Array, ...]) -> tuple[np.Array, ...]:
        before, u, traces = state
        around = np.pad(u, 1)
        laplacian = around[2:, 1:-1] + around[:-2, 1:-1] + around[1:-1, 2:] + around[1:-1, :-2] - 4 * u
        after = damping * (2 * u - damping * before + stiffness * laplacian)
        after[rows, columns] += signals[t]
        traces[t] = after[rows, columns]
        return u, after, traces

    at_rest = np.zeros_like(speed)
    start = at_rest, at_rest, np.zeros_like(signals)
    return np.fori_loop(0, len(signals), step, start, checkpoint=True)[2]


def make_survey(size: int, steps: int, seed: int) -> Survey:
    places = numpy.linspace(0.18 * size, 0.82 * size, STATIONS).astype(int)
    rows, columns = (x.ravel() for x in numpy.meshgrid(places, places, indexing="ij"))
    period = size / WAVELENGTHS / TIME_STEP
    noise = numpy.random.default_rng(seed).standard_normal((steps, len(rows)))
    signals = gaussian_filter1d(noise, period / 4.5, axis=0, order=2)
    signals *= numpy.minimum(numpy.arange(steps) / period, 1)[:, None] / signals.std()
    depth = numpy.maximum(abs(numpy.linspace(-1, 1, size)) - 0.72, 0) / 0.28
    damping = numpy.exp(-20 / size * (depth[:, None] ** 2 + depth**2))
    return Survey(np.asarray(rows), np.asarray(columns), *(np.asarray(x, "f4") for x in (signals, damping)))


def hidden_speed(size: int) -> np.Array:
    y, x = numpy.mgrid[0 : 1 : size * 1j, 0 : 1 : size * 1j]
    fast = numpy.exp(-((x - 0.38) ** 2 + (y - 0.4) ** 2) / 0.015)
    slow = numpy.exp(-((x - y + 0.02) ** 2 / 0.08 + (x + y - 1.26) ** 2 / 0.015))
    return np.asarray(1 + 0.08 * (fast - slow), "f4")


def speed_of(heights: np.Array, size: int) -> np.Array:
    distances = np.linspace(0, 1, size, dtype="f4")[:, None] - np.linspace(0.15, 0.85, BUMPS, dtype="f4")
    bumps = np.exp(-((distances * BUMPS / 0.7) ** 2))
    return 1 + MOST_CHANGE * np.tanh(bumps @ heights.reshape(BUMPS, BUMPS) @ bumps.T)


def fit(observed: np.Array, survey: Survey, iterations: int) -> tuple[np.Array, list[float]]:
    """The map, and the misfit before and after each iteration."""
    size = len(survey.damping)

    @np.jit
    @np.value_and_grad
    def misfit(heights: np.Array) -> np.Array:
        errors = simulate(speed_of(heights, size), survey) - observed
        return (errors**2).sum() / (observed**2).sum()

    flat = numpy.zeros(BUMPS**2, "f4")
    misfits = [misfit(flat)[0].item()]

    def for_scipy(heights: numpy.ndarray) -> tuple[float, numpy.ndarray]:
        value, gradient = misfit(heights.astype("f4"))
        return value.item() / misfits[0], numpy.array(gradient, float) / misfits[0]

    with tqdm(total=iterations, desc="fitting", unit="iteration") as bar:

        def report(intermediate_result: OptimizeResult) -> None:
            misfits.append(intermediate_result.fun * misfits[0])
            bar.set_postfix(misfit=f"{misfits[-1]:.2e}", refresh=False)
            bar.update()

        limits = {"maxiter": iterations}
        best = minimize(for_scipy, flat, jac=True, method="L-BFGS-B", callback=report, options=limits)
    return speed_of(np.asarray(best.x, "f4"), size), misfits


def save_picture(hidden: np.Array, found: np.Array, survey: Survey, misfits: list[float], path: Path) -> None:
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    *maps, curve = figure.subplots(1, 3)
    for axes, speed, title in zip(maps, (hidden, found), ("hidden speed", "recovered speed")):
        image = axes.imshow(speed, cmap="RdBu_r", vmin=0.91, vmax=1.09)
        axes.plot(survey.columns, survey.rows, "kv", markersize=4)
        axes.set(title=title, xticks=[], yticks=[])
    figure.colorbar(image, ax=maps)
    curve.semilogy(misfits)
    curve.set(title="misfit", xlabel="iteration")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--size", type=int, default=96, help="cells along a side")
    parser.add_argument("--steps", type=int, default=1000, help="time steps of one simulation")
    parser.add_argument("--iterations", type=int, default=40)
    parser.add_argument("--picture", type=Path, default=Path("fit_waves.png"))
    options = parser.parse_args()
    if options.size < 32 or options.steps < 100 or options.iterations < 1:
        parser.error("it needs a size of 32, 100 steps and one iteration, at least")

    survey, hidden = make_survey(options.size, options.steps, options.seed), hidden_speed(options.size)
    found, misfits = fit(simulate(hidden, survey), survey, options.iterations)
    save_picture(hidden, found, survey, misfits, options.picture)
    error = (np.linalg.norm(found - hidden) / np.linalg.norm(hidden - 1)).item()
    print(f"misfit: {misfits[0]:.2e} at first, {misfits[-1]:.2e} at last; the map is off by {error:.0%}")
    print(f"device {found.device}, picture in {options.picture}")


if __name__ == "__main__":
    main()
