"""Max and average pooling as primitives."""

import math
from collections.abc import Callable
from typing import Any

from frontend._core.array import Array
from frontend._core.dtypes import INT64
from frontend._core.types import Shape
from frontend._families.folding import batch_size, folded
from frontend._families.lookup import engine, implementations
from frontend._families.orders import memory_order, stored, stored_spec, viewed
from frontend._plugins.primitives import ArraySpec, primitive


def _pooling_order(pooling: Any) -> Shape:
    return memory_order(tuple(range(len(pooling.leading) + len(pooling.image))), pooling.channels_last)


def maxima(x: Array, pooling: Any) -> tuple[Array, Array]:
    """The maxima and their indices."""
    y, _, indices = _maxima(x, pooling=pooling)
    return viewed(y, _pooling_order(pooling)), viewed(indices, _pooling_order(pooling))


def sums(source: Array, *taps: Array, pooling: Any, backward: bool) -> Array:
    """Each window's average, or its value at `taps`; or, `backward`, the transpose of that."""
    op = _at_taps if taps else _averages
    return viewed(op(source, *taps, pooling=pooling, backward=backward), _pooling_order(pooling))


def _maxima_types(x: ArraySpec, pooling: Any) -> list[ArraySpec]:
    y = stored_spec(pooling.shape(of_image=False), x.dtype, _pooling_order(pooling))
    return [y, ArraySpec((math.prod(y.shape),), pooling.tap_dtype), y._replace(dtype=INT64)]


def _run_maxima(ops: Any, x: Any, needed: tuple[bool, ...], pooling: Any) -> tuple[Any, ...]:
    y, taps, indices = engine(ops, "_pool").maxima(x, pooling, *needed[1:])
    return stored(y, _pooling_order(pooling)), taps, stored(indices, _pooling_order(pooling))


def _run_sums(ops: Any, source: Any, taps: Any = None, *, pooling: Any, backward: bool) -> Any:
    return stored(engine(ops, "_pool").sums(source, taps, pooling, backward), _pooling_order(pooling))


def _sums_vjp(g: Array, inputs: Any, output: Any, pooling: Any, backward: bool) -> list[Array | None]:
    taps = inputs[1:]
    gradient = sums(viewed(g, _pooling_order(pooling)), *taps, pooling=pooling, backward=not backward)
    return [gradient, *[None] * len(taps)]


def _batched(op: Callable[..., Any], inputs: Any, mapped: Any, pooling: Any, **static: Any) -> Any:
    first, *rest = pooling.leading
    if not rest and pooling.channels_last:
        return None
    larger = pooling._replace(leading=(batch_size(inputs, mapped) * first, *rest))
    return folded(op, inputs, mapped, (0, 0), (0, 0, 0), pooling=larger, **static)


_maxima: Callable[..., Any] = primitive(
    "max_pool",
    type_rule=_maxima_types,
    vjp=lambda g, inputs, outputs, pooling: _sums_vjp(g[0], (None, outputs[1]), None, pooling, False)[:1],
    batch=lambda inputs, mapped, pooling: _batched(_maxima, inputs, mapped, pooling),
    saves_inputs=(),
    saves_outputs=(1,),
    skips_outputs=True,
    **implementations(_run_maxima),
)


def _linear(name: str, saves_inputs: Shape) -> Callable[..., Array]:
    op: Callable[..., Array] = primitive(
        name,
        type_rule=lambda source, *taps, pooling, backward: stored_spec(
            pooling.shape(of_image=backward), source.dtype, _pooling_order(pooling)
        ),
        vjp=_sums_vjp,
        batch=lambda inputs, mapped, **static: _batched(op, inputs, mapped, **static),
        saves_inputs=saves_inputs,
        saves_outputs=(),
        **implementations(_run_sums),
    )
    return op


_averages, _at_taps = _linear("avg_pool", ()), _linear("max_pool_gradient", (1,))
