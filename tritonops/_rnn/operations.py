"""One recurrent layer after its input's projection, and its derivatives.

Arrays are (T, B, directions, ...), and packed ones (rows, 1, directions, ...). States are (h and c,
directions, batch, n). Biases are those of the input and then of the state, (2 * directions, gates * n).
"""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from torch import Tensor

from tritonops._library import operation
from tritonops._rnn.arguments import GRU, LSTM, OPS, gates_of
from tritonops._rnn.tangents import layer_tangents
from tritonops.runtime.declaring import Library, Needed, Wanted, refuse_second_derivative
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.folding import folded, mapped_size


def _refuse(*args: Any) -> NoReturn:
    remedy = "use tritonops.reference, or write the step with frontend's scan"
    refuse_second_derivative(" and ".join(OPS.values()), remedy)


def _gradient(lib: Library, g: Any, results: Any, wanted: Wanted, *args: Any) -> Any:
    if any(x is not None for x in g[2:]):
        _refuse()
    xp, (_, weights, _, _, *ragged, batch), (before, *saved) = lib.xp, args, results[2:]
    for_initial, for_inputs, for_products = lib[backward](*g[:2], weights, *ragged, before, *saved, batch)
    if is_lstm := gates_of(weights) == LSTM:
        for_products = for_inputs
    for_weights = for_biases = None
    if wanted[1]:
        left, right = (x.reshape(-1, *x.shape[2:]) for x in (for_products, before))
        for_weights = xp.stack([lib.product(left[:, way].T, right[:, way]) for way in range(left.shape[1])])
    if wanted[2]:
        first = for_inputs.sum((0, 1))
        for_biases = xp.concatenate([first, first if is_lstm else for_products.sum((0, 1))])
    return for_inputs, for_weights, for_biases, for_initial if wanted[3] else None


def _folding(operand_axes: Sequence[int | None], sizes: int, result_axes: Sequence[int]) -> Any:
    """A rule for `vmap`. `sizes` is the position of the batch sizes: packed input is mapped in a loop."""

    def batch(lib: Library, run: Callable[..., Any], mapped: Sequence[bool], *args: Any) -> Any:
        if args[sizes] is not None:
            return None
        count = len(mapped)
        args = *args[:count], args[count] * mapped_size(mapped, args), *args[count + 1 :]
        return folded(lib.xp, run, mapped, args, operand_axes, result_axes)

    return batch


@operation(
    "recurrent_layer",
    gradient=_gradient,
    reads=dict.fromkeys(("projected", "weights", "biases", "initial"), "weights lengths sizes resets"),
    saves=(2, 3, 4),
    hidden=3,
    tangents=layer_tangents,
    batch=_folding((1, None, None, 2, 0, None, 1), 5, (1, 2, 1, 1, 1)),
    plain=True,
)
def forward(
    projected: Tensor, weights: Tensor, biases: Tensor | None, initial: Tensor | None, lengths: Tensor | None,
    sizes: Tensor | None, resets: Tensor | None, batch: int, needed: Needed,
) -> tuple[Tensor, Tensor, Tensor | None, Tensor | None, Tensor | None]:  # fmt: skip
    """The output and the final state. Then for each step: the entering h, the sums, and an LSTM's c."""
    (*places, directions, _), n, cells = projected.shape, weights.shape[2], gates_of(weights) - GRU
    output = projected.new_empty((*places, directions * n))
    final = projected.new_empty((1 + cells, directions, batch, n))
    if not any(needed[2:]):
        return output, final, None, None, None
    before, sums = (projected.new_empty((*places, directions, count * n)) for count in (1, 4))
    dtype = working_dtype(projected.dtype)
    return output, final, before, sums, projected.new_empty((*places, directions, cells * n), dtype=dtype)


@operation(
    "recurrent_layer_gradient",
    gradient=_refuse,
    batch=_folding((1, 2, None, 0, None, 1, 1, 1, 1), 4, (2, 1, 1)),
)
def backward(
    for_output: Tensor | None, for_final: Tensor | None, weights: Tensor, lengths: Tensor | None,
    sizes: Tensor | None, resets: Tensor | None, before: Tensor, sums: Tensor, cells: Tensor, batch: int,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    """The gradients for the initial state, for `projected`, and for a GRU's products with its state."""
    (*places, directions, n), is_gru = before.shape, gates_of(weights) == GRU
    return (
        before.new_empty((1 if is_gru else 2, directions, batch, n)),
        before.new_empty((*places, directions, weights.shape[1])),
        before.new_empty((*places, directions, weights.shape[1] if is_gru else 0)),
    )
