"""Whole programs as a NumPy user writes them. One text serves frontend and every peer."""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Library(NamedTuple):
    xp: Any
    # (f, argument) -> the gradient of f's result, which is one number, and f's auxiliary results
    grad: Callable[[Callable[[Any], tuple[Any, Any]], Any], tuple[Any, Any]]
    assign: Callable[[Any, Any, Any], Any]  # a[key] = value, giving a: JAX has no such statement
    cast: Callable[[Any, Any], Any]  # (x, like)


class Program(NamedTuple):
    function: Callable[..., Any]  # of a Library and the inputs
    # From a random generator, and a number to divide the sizes by, for tests.
    inputs: Callable[[np.random.Generator, int], tuple[Any, ...]]
    updates: int = 0  # it changes this many leading inputs in place, and returns them first
    differentiates: bool = False
    tolerance: float | None = None  # for programs in which rounding can flip a comparison for a few elements


def layer_norm_gelu(lib: Library, x: Any, scale: Any, shift: Any) -> Any:
    centred = x - x.mean(axis=-1, keepdims=True)
    h = centred / lib.xp.sqrt((centred**2).mean(axis=-1, keepdims=True) + 1e-5) * scale + shift
    return 0.5 * h * (1 + lib.xp.tanh(0.7978845608028654 * (h + 0.044715 * h**3)))


def softmax(lib: Library, x: Any) -> Any:
    weights = lib.xp.exp(x - lib.xp.amax(x, axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def stencil(lib: Library, a: Any) -> Any:
    return 0.2 * (a[1:-1, 1:-1] + a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:])


def n_body(lib: Library, positions: Any, masses: Any) -> Any:
    apart = positions[None, :, :] - positions[:, None, :]
    squares = (apart**2).sum(axis=-1) + 0.01
    return (apart * (masses * squares**-1.5)[:, :, None]).sum(axis=1)


def chain(lib: Library, x: Any) -> Any:
    for _ in range(25):
        x = lib.xp.tanh(x * 1.01 + 0.5) - x
    return x


def mlp_step(lib: Library, params: Any, x: Any, y: Any) -> Any:
    def loss(params: Any) -> Any:
        W1, b1, W2, b2, W3, b3 = params
        h = lib.xp.tanh(lib.xp.tanh(x @ W1 + b1) @ W2 + b2)
        error = ((h @ W3 + b3 - y) ** 2).mean()
        return error, error

    gradients, error = lib.grad(loss, params)
    for i, g in enumerate(gradients):
        params[i] -= 0.01 * g
    return params, error


def black_scholes(lib: Library, spot: Any, volatility: Any, years: Any, rate: Any, strike: Any) -> Any:
    xp = lib.xp

    def normal_cdf(d: Any) -> Any:  # Abramowitz and Stegun, 26.2.17
        k = 1 / (1 + 0.2316419 * abs(d))
        series = k * (
            0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429)))
        )
        tail = xp.exp(-0.5 * d * d) * series / math.sqrt(2 * math.pi)
        return xp.where(d > 0, 1 - tail, tail)

    def value(market: Any) -> Any:
        spot, volatility, years, rate = market
        spread = volatility * xp.sqrt(years)
        d1 = (xp.log(spot / strike) + (rate + 0.5 * volatility**2) * years) / spread
        price = spot * normal_cdf(d1) - strike * xp.exp(-rate * years) * normal_cdf(d1 - spread)
        return price.sum(), price

    return lib.grad(value, [spot, volatility, years, rate])


def k_means_step(lib: Library, points: Any, centres: Any, numbers: Any) -> Any:
    labels = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=-1).argmin(axis=1)
    members = lib.cast(labels[:, None] == numbers, points)
    return (members.T @ points) / (members.sum(axis=0)[:, None] + 1e-9), labels


def jacobi(lib: Library, a: Any) -> Any:
    inside = (slice(1, -1), slice(1, -1))  # np.s_ would break torch.compile's graph
    for _ in range(20):
        a = lib.assign(a, inside, 0.25 * (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:]))
    return (a,)


def mandelbrot(lib: Library, c_real: Any, c_imaginary: Any) -> Any:
    xp = lib.xp
    real, imaginary = xp.zeros_like(c_real), xp.zeros_like(c_real)
    for _ in range(50):
        real2, imaginary2 = real * real, imaginary * imaginary
        inside = real2 + imaginary2 < 4
        imaginary = xp.where(inside, 2 * real * imaginary + c_imaginary, imaginary)
        real = xp.where(inside, real2 - imaginary2 + c_real, real)
    return real, imaginary


def attention(lib: Library, q: Any, k: Any, v: Any, upstream: Any) -> Any:
    def attend(inputs: Any) -> Any:
        q, k, v = inputs
        out = softmax(lib, q @ k.swapaxes(-1, -2) / math.sqrt(q.shape[-1])) @ v
        return (out * upstream).sum(), out

    return lib.grad(attend, [q, k, v])


def adam(lib: Library, params: Any, means: Any, squares: Any, gradients: Any) -> Any:
    for i, g in enumerate(gradients):
        means[i] += 0.1 * (g - means[i])
        squares[i] += 0.001 * (g * g - squares[i])
        params[i] -= 0.001 * (means[i] / 0.65) / (lib.xp.sqrt(squares[i] / 0.01) + 1e-8)
    return params, means, squares


def batch_norm(lib: Library, x: Any, scale: Any, shift: Any, upstream: Any) -> Any:
    def normalise(inputs: Any) -> Any:
        x, scale, shift = inputs
        centred = x - x.mean(axis=(0, 2, 3), keepdims=True)
        variance = (centred**2).mean(axis=(0, 2, 3), keepdims=True)
        out = centred / lib.xp.sqrt(variance + 1e-5) * scale + shift
        return (out * upstream).sum(), out

    return lib.grad(normalise, [x, scale, shift])


def logistic_regression(lib: Library, w: Any, X: Any, y: Any) -> Any:
    for _ in range(20):
        p = 1 / (1 + lib.xp.exp(-(X @ w)))
        w = w - 0.1 * (X.T @ (p - y)) / len(y)
    return w


def _normal(rng: np.random.Generator, *shape: int, dtype: Any = np.float32) -> np.ndarray:
    return rng.standard_normal(shape, dtype)


def _uniform(rng: np.random.Generator, low: float, high: float, *shape: int) -> np.ndarray:
    return low + (high - low) * rng.random(shape, np.float32)


def _mlp_inputs(rng: np.random.Generator, less: int) -> tuple[Any, ...]:
    widths, params = [784 // less, 512 // less, 512 // less, 10], []
    for inputs, outputs in itertools.pairwise(widths):
        params += [_normal(rng, inputs, outputs) * inputs**-0.5, _normal(rng, outputs) * 0.1]
    return params, _normal(rng, 128 // less, widths[0]), _normal(rng, 128 // less, 10)


def _market(rng: np.random.Generator, less: int) -> tuple[Any, ...]:
    ranges = ((5, 30), (0.1, 0.5), (0.25, 10), (0.01, 0.05), (5, 30))
    return tuple(_uniform(rng, low, high, 2**24 // less**2) for low, high in ranges)


def _adam_inputs(rng: np.random.Generator, less: int) -> tuple[Any, ...]:
    sizes = [-(-(2 ** (10 + i % 13)) // less**2) for i in range(50)]
    params, means, squares, gradients = ([_normal(rng, size) for size in sizes] for _ in range(4))
    return params, means, [x * x for x in squares], gradients


def _batch_norm_inputs(rng: np.random.Generator, less: int) -> tuple[Any, ...]:
    channels = max(64 // less, 2)
    images, per_channel = (128 // less, channels, 56, 56), (1, channels, 1, 1)
    return tuple(_normal(rng, *shape) for shape in (images, per_channel, per_channel, images))


def _regression_inputs(rng: np.random.Generator, less: int) -> tuple[Any, ...]:
    X = _normal(rng, 2**18 // less, 256 // less, dtype=np.float64)
    return _normal(rng, X.shape[1], dtype=np.float64) * 0.1, X, (X[:, 0] > 0).astype(np.float64)


PATTERNS = {
    "layer norm, GELU": Program(
        layer_norm_gelu, lambda r, k: (_normal(r, 16384 // k, 4096 // k), *_normal(r, 2, 4096 // k))
    ),
    "softmax": Program(softmax, lambda r, k: (_normal(r, 16384 // k, 4096 // k),)),
    "stencil": Program(stencil, lambda r, k: (_normal(r, 8192 // k, 8192 // k),)),
    "n-body": Program(n_body, lambda r, k: (_normal(r, 8192 // k, 3), _uniform(r, 0.5, 1, 8192 // k))),
    "chain of 100 ops": Program(chain, lambda r, k: (_normal(r, 1024),)),
    "MLP step": Program(mlp_step, _mlp_inputs, updates=1, differentiates=True),
}
APPLICATIONS = {
    "Black-Scholes": Program(black_scholes, _market, differentiates=True),
    "k-means step": Program(
        k_means_step,
        lambda r, k: (_normal(r, 2**20 // k**2, 16), _normal(r, 64, 16), np.arange(64)),
        tolerance=0.03,
    ),
    "Jacobi": Program(jacobi, lambda r, k: (_normal(r, 4096 // k, 4096 // k, dtype=np.float64),), updates=1),
    "Mandelbrot": Program(
        mandelbrot, lambda r, k: tuple(_uniform(r, -1.5, 1, 2, 2048 // k, 2048 // k)), tolerance=0.05
    ),
    "attention": Program(
        attention, lambda r, k: tuple(_normal(r, 4, 8, 8, 512 // k, 64)), differentiates=True
    ),
    "Adam": Program(adam, _adam_inputs, updates=3),
    "batch norm": Program(batch_norm, _batch_norm_inputs, differentiates=True),
    "logistic regression": Program(logistic_regression, _regression_inputs),
}
PROGRAMS = PATTERNS | APPLICATIONS
