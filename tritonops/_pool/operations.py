"""Pooling. Once the taps are known all is linear, so `sums` and its transpose give every derivative."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from tritonops._library import operation
from tritonops._pool.arguments import Pooling
from tritonops.runtime.declaring import Library, Needed, Wanted
from tritonops.runtime.folding import folding, mapped_size
from tritonops.runtime.shapes import Shape, dense_strides, memory_order


def _order(pooling: Pooling, *rest: Any) -> Shape:
    return memory_order(tuple(range(len(pooling.leading) + len(pooling.image))), pooling.channels_last)


def _batch(lib: Library, run: Callable[..., Any], mapped: Sequence[bool], *args: Any) -> Any:
    pooling, (first, *rest) = args[len(mapped)], args[len(mapped)].leading
    larger = pooling._replace(leading=(mapped_size(mapped, args) * first, *rest))
    return folding((0, 0), (0, 0, 0))(lib, run, mapped, *args[: len(mapped)], larger, args[-1])


def _empty(like: Tensor, pooling: Pooling, of_image: bool) -> Tensor:
    shape = pooling.shape(of_image)
    return like.new_empty_strided(shape, dense_strides(shape, pooling.channels_last))


def _maxima_gradient(lib: Library, g: Any, results: Any, wanted: Wanted, x: None, pooling: Pooling) -> Any:
    return [lib[at_taps](g[0], results[1], pooling, True)]


@operation("max_pool", gradient=_maxima_gradient, saves=(1,), batch=_batch, order=_order)
def maxima(x: Tensor, pooling: Pooling, needed: Needed) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """The maxima, their taps, flat in the maxima's memory order, and their indices."""
    y = _empty(x, pooling, False)
    taps = x.new_empty(y.numel(), dtype=getattr(torch, pooling.tap_dtype)) if needed[1] else None
    return y, taps, x.new_empty_strided(y.shape, y.stride(), dtype=torch.int64) if needed[2] else None


def sums(source: Tensor, taps: Tensor | None, pooling: Pooling, backward: bool) -> Tensor:
    """Each window's average, or its value at `taps`; or, `backward`, the transpose of that."""
    return _empty(source, pooling, backward)


def _transposed(
    lib: Library,
    g: Tensor,
    _: None,
    wanted: Wanted,
    source: None,
    taps: Any,
    pooling: Pooling,
    backward: bool,
) -> Any:
    return [lib[averages if taps is None else at_taps](g, taps, pooling, not backward)]


averages, at_taps = (
    operation(name, gradient=_transposed, reads={"source": "taps"}, batch=_batch, order=_order)(sums)
    for name in ("avg_pool", "max_pool_gradient")
)
