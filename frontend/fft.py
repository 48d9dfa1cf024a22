"""NumPy's discrete Fourier transforms. On a GPU they are cuFFT's."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from frontend._array.conversion import convert
from frontend._core.array import Array, handle, node_of, wrap
from frontend._core.cell import Cell
from frontend._core.dtypes import complex_dtype, inexact_dtype, part_dtype
from frontend._core.node import Node
from frontend._core.op import BY_FORM
from frontend._core.program import Program
from frontend._core.settings import HostOff
from frontend._ir.program import remembered
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import as_axes, as_axis, as_integers, choice, deliver
from frontend._numpy.calls.axes import along
from frontend._numpy.manipulation.padding import pad
from frontend._numpy.manipulation.rearranging import roll
from frontend._plugins.primitives import ArraySpec, primitive

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift", "ihfft",
    "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

# The norm with which the opposite transform is the adjoint.
_OPPOSITE = {"backward": "forward", "forward": "backward", "ortho": "ortho"}
_programs: dict[Any, Program] = {}


def _transform_type(
    x: ArraySpec, name: str, axes: tuple[int, ...], sizes: tuple[int, ...], norm: str
) -> ArraySpec:
    shape = list(x.shape)
    shape[axes[-1]] = sizes[-1] // 2 + 1 if name == "rfftn" else sizes[-1]
    return ArraySpec(tuple(shape), part_dtype(x.dtype) if name == "irfftn" else complex_dtype(x.dtype))


def _on_tensor(x: Any, name: str, axes: tuple[int, ...], sizes: tuple[int, ...], norm: str) -> Any:
    import torch

    if name == "rfftn" and len(axes) > 1:  # with no axis in front, torch takes two plans and transposes
        return torch.fft.rfftn(x[None], sizes, axes, norm)[0]
    return getattr(torch.fft, name)(x, sizes, axes, norm)


def _vjp(g: Array, inputs: Any, output: Any, name: str, axes: Any, sizes: Any, norm: str) -> list[Array]:
    options, last = {"axes": axes, "sizes": sizes, "norm": _OPPOSITE[norm]}, axes[-1]
    if name == "irfftn":  # the terms between the first and the middle one each stand for two
        terms = xp.arange(sizes[-1] // 2 + 1, device=g.device).reshape(-1, *[1] * (-1 - last))
        spectrum = _transform(g, name="rfftn", **options)
        return [xp.where((terms == 0) | (2 * terms == sizes[-1]), spectrum, 2 * spectrum)]
    return [_transform(_resized(g, last, sizes[-1]), name="fftn" if name == "ifftn" else "ifftn", **options)]


# Axes count from the end, so a batch changes nothing. `sizes` are those of the signal.
_transform: Callable[..., Array] = primitive(
    "fft",
    type_rule=_transform_type,
    gpu=_on_tensor,
    reference=lambda x, name, axes, sizes, norm: getattr(np.fft, name)(x, sizes, axes, norm),
    vjp=_vjp,
    batch=lambda inputs, mapped, **static: _transform(*inputs, **static),
    saves_inputs=(),
    saves_outputs=(),
)
_transform._primitive.on_host = BY_FORM  # type: ignore[attr-defined]


def _resized(a: Array, axis: int, size: int) -> Array:
    missing = size - a.shape[axis]
    return pad(a, {axis: (0, missing)}) if missing > 0 else a[along(axis % a.ndim, slice(size))]


def _norm(op: str, norm: str | None) -> str:
    return choice(op, "norm", "backward" if norm is None else norm, _OPPOSITE)


def _transformed(op: str, name: str, a: Any, s: Any, axes: Any, norm: str | None, out: Any) -> Array:
    a, norm = convert(a), _norm(op, norm)
    if name == "rfftn" and a.dtype.kind == "c":
        raise TypeError(f"{op}: needs real numbers, got {a.dtype}")
    axes = range(-(a.ndim if s is None else len(s)), 0) if axes is None else as_integers(axes)
    axes = [as_axis(op, axis, a.ndim) - a.ndim for axis in axes]
    if s is not None and len(s) != len(axes):
        raise ValueError(f"{op}: s and axes differ in length: {s} and {axes}")
    if not axes:
        return deliver(op, a, out)
    sizes = [
        a.shape[axis] if size in (None, -1) else size for axis, size in zip(axes, s or [None] * len(axes))
    ]
    if name == "irfftn" and (s is None or s[-1] is None):
        sizes[-1] = 2 * (sizes[-1] - 1)
    if min(sizes := list(as_integers(sizes))) < 1:
        raise ValueError(f"{op}: the number of points must be positive, got {sizes}")
    if len(set(axes)) < len(axes):
        return deliver(op, _axis_by_axis(op, name, a, [*zip(sizes, axes)], norm), out)
    dtype = complex_dtype(inexact_dtype(a.dtype))
    a = convert(a, part_dtype(dtype) if name == "rfftn" else dtype)
    for axis, size in zip(axes, sizes):
        a = _resized(a, axis, size // 2 + 1 if name == "irfftn" and axis == axes[-1] else size)
    static: dict[str, Any] = {"name": name, "axes": tuple(axes), "sizes": tuple(sizes), "norm": norm}
    if not a.size:
        return deliver(
            op, xp.zeros(*_transform_type(ArraySpec(a.shape, a.dtype), **static), device=a.device), out
        )
    return deliver(op, _transform(a, **static) if a.device == "cpu" else _for_cufft(a, **static), out)


def _for_cufft(a: Array, name: str, axes: tuple[int, ...], sizes: tuple[int, ...], norm: str) -> Array:
    """The transform on a GPU. Scaling and symmetry are ops that fuse, where torch would add passes."""
    if name == "irfftn":
        formula = functools.partial(_with_real_ends, axes, sizes[-1])
        a = wrap(remembered(_programs, ((x := node_of(a)).type, axes, sizes[-1]), formula, x))
    unscaled = "forward" if name[0] == "i" else "backward"
    result = _transform(a, name=name, axes=axes, sizes=sizes, norm=unscaled)
    return result if norm == unscaled else result * math.prod(sizes) ** (-0.5 if norm == "ortho" else -1.0)


def _with_real_ends(axes: tuple[int, ...], size: int, spectrum: Node) -> Node:
    """Make the zero and Nyquist terms Hermitian. cuFFT's inverse real transform is undefined otherwise."""
    with HostOff():
        a, others = handle(Cell(spectrum), None), axes[:-1]
        ends = a[along(axes[-1] % a.ndim, slice(1) if size % 2 else slice(0, None, size // 2))]
        ends[...] = (ends + roll(xp.flip(ends, others), 1, others).conj()) * 0.5 if others else ends.real
        return node_of(a)


def _axis_by_axis(op: str, name: str, a: Array, steps: list[tuple[int, int]], norm: str) -> Array:
    """For an axis that is named twice. Each step is a size and an axis, and they go in NumPy's order."""
    names = [name.replace("r", "")] * (len(steps) - 1) + [name]
    for one, (size, axis) in [*zip(names, steps)][:: 1 if name == "irfftn" else -1]:
        a = _transformed(op, one, a, [size], [axis], norm, None)
    return a


def _named(function: Callable[..., Array], name: str) -> Callable[..., Array]:
    function.__name__ = function.__qualname__ = name
    return function


def _family(name: str) -> tuple[Callable[..., Array], ...]:
    def of_one(
        a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None
    ) -> Array:
        if n is not None and n < 1:
            raise ValueError(f"{name}: the number of points must be positive, got {n}")
        return _transformed(name, f"{name}n", a, [n], [axis], norm, out)

    def of_two(
        a: Any, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, out: Any = None
    ) -> Array:
        return _transformed(f"{name}2", f"{name}n", a, s if s is None else list(s), axes, norm, out)

    def of_any(a: Any, s: Any = None, axes: Any = None, norm: str | None = None, out: Any = None) -> Array:
        return _transformed(f"{name}n", f"{name}n", a, s if s is None else list(s), axes, norm, out)

    return _named(of_one, name), _named(of_two, f"{name}2"), _named(of_any, f"{name}n")


fft, fft2, fftn = _family("fft")
ifft, ifft2, ifftn = _family("ifft")
rfft, rfft2, rfftn = _family("rfft")
irfft, irfft2, irfftn = _family("irfft")


def hfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None) -> Array:
    return irfft(xp.conj(a), n, axis, _OPPOSITE[_norm("hfft", norm)], out)


def ihfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None) -> Array:
    return xp.conj(rfft(a, n, axis, _OPPOSITE[_norm("ihfft", norm)]), out=out)


def _frequencies(op: str, n: Any, d: Any, count: Callable[[int], Array], dtype: Any) -> Array:
    if not isinstance(n, int | np.integer | Array) or n < 0:
        raise ValueError(f"{op}: n must be a positive integer, got {n!r}")
    frequencies = count(int(n)) * (1.0 / (int(n) * d))
    return frequencies if dtype is None else frequencies.astype(dtype)


def fftfreq(n: int, d: Any = 1.0, device: Any = None, *, dtype: Any = None) -> Array:
    return _frequencies("fftfreq", n, d, lambda n: (xp.arange(n, device=device) + n // 2) % n - n // 2, dtype)


def rfftfreq(n: int, d: Any = 1.0, device: Any = None, *, dtype: Any = None) -> Array:
    return _frequencies("rfftfreq", n, d, lambda n: xp.arange(n // 2 + 1, device=device), dtype)


def _shifted(op: str, x: Any, axes: Any, sign: int) -> Array:
    x = convert(x)
    axes = as_axes(op, axes, x.ndim)
    return roll(x, [sign * (x.shape[axis] // 2) for axis in axes], axes)


def fftshift(x: Any, axes: Any = None) -> Array:
    return _shifted("fftshift", x, axes, 1)


def ifftshift(x: Any, axes: Any = None) -> Array:
    return _shifted("ifftshift", x, axes, -1)


def __dir__() -> list[str]:
    return __all__
