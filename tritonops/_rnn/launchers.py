"""Allocate and launch for a recurrent layer. Arguments are already checked."""

from typing import Any

from torch import Tensor

from tritonops._rnn import operations
from tritonops._rnn.arguments import FAULTS, GRU, OPS, gates_of
from tritonops._rnn.kernels.layer import backward_kernel, forward_kernel
from tritonops._rnn.persistent import launch_persistent
from tritonops._rnn.tiling import Products
from tritonops.runtime.declaring import Needed
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.faults import fault_word


def forward(
    projected: Tensor, weights: Tensor, biases: Tensor | None, initial: Tensor | None, lengths: Tensor | None,
    sizes: Tensor | None, resets: Tensor | None, batch: int, needed: Needed,
) -> tuple[Tensor, Tensor, Tensor | None, Tensor | None, Tensor | None]:  # fmt: skip
    output, final, before, sums, cells = operations.forward.allocate(
        projected, weights, biases, initial, lengths, sizes, resets, batch, needed
    )
    (directions, _, n), gates, carried = weights.shape, gates_of(weights), _carried(final, initial)
    is_ragged = lengths is not None or sizes is not None
    _launch(
        forward_kernel, Products(n, gates, n), weights, output, sizes, batch,
        *_dense(projected, weights, biases), *_ragged(lengths, sizes, resets), carried, output,
        output.new_empty((2, batch, directions, n)) if before is None else before, sums,
        None if gates == GRU else cells, fault_word(OPS[gates], FAULTS, output.device) if is_ragged else None,
    )  # fmt: skip
    return output, _rounded(carried, final), before, sums, cells


def backward(
    for_output: Tensor | None, for_final: Tensor | None, weights: Tensor, lengths: Tensor | None,
    sizes: Tensor | None, resets: Tensor | None, before: Tensor, sums: Tensor, cells: Tensor, batch: int,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    for_initial, for_inputs, for_products = operations.backward.allocate(
        for_output, for_final, weights, lengths, sizes, resets, before, sums, cells, batch
    )
    (_, size, n), is_gru, carried = weights.shape, gates_of(weights) == GRU, _carried(for_initial, for_final)
    _launch(
        backward_kernel, Products(n, 1, size), weights, before, sizes, batch,
        *_dense(for_output, weights.mT), *_ragged(lengths, sizes, resets),
        *_dense(before, sums, None if is_gru else cells), carried, for_inputs,
        for_products if is_gru else for_inputs,
    )  # fmt: skip
    return _rounded(carried, for_initial), for_inputs, for_products


def _carried(result: Tensor, start: Tensor | None) -> Tensor:
    """The state that a kernel updates, which becomes `result`."""
    dtype = working_dtype(result.dtype)
    carried = result if result.dtype == dtype else result.new_empty(result.shape, dtype=dtype)
    return carried.zero_() if start is None else carried.copy_(start)


def _rounded(carried: Tensor, result: Tensor) -> Tensor:
    return result if carried is result else result.copy_(carried)


def _dense(*tensors: Tensor | None) -> list[Tensor | None]:
    return [x if x is None else x.contiguous() for x in tensors]


def _ragged(lengths: Tensor | None, sizes: Tensor | None, resets: Tensor | None) -> list[Tensor | None]:
    return _dense(
        lengths if lengths is None else lengths.long(), sizes if sizes is None else sizes.cumsum(0), resets
    )


def _launch(
    kernel: Any, products: Products, weights: Tensor, places: Tensor, sizes: Tensor | None, batch: int,
    *tensors: Tensor | None,
) -> None:  # fmt: skip
    numbers = len(places if sizes is None else sizes), places.shape[0] * places.shape[1]
    launch_persistent(
        kernel, products, weights, len(weights), batch, tensors, numbers, GATES=gates_of(weights)
    )
