"""Forward mode for a recurrent layer: the step's linear part, scanned along the saved states."""

from collections.abc import Sequence
from typing import Any

from tritonops._rnn.arguments import GRU, OPS, gates_of
from tritonops._rnn.formulas import slopes, sums_of
from tritonops.runtime.declaring import Library


def layer_tangents(lib: Library, moved: Any, results: Any, *args: Any) -> Any:
    xp, (before, sums, cells) = lib.xp, results[2:]
    _, weights, _, _, lengths, sizes, resets, _ = args
    gates, dtype, (steps, batch, directions, n) = gates_of(weights), lib.dtype(cells), before.shape
    if sizes is not None:
        raise NotImplementedError(f"{OPS[gates]}: forward mode takes lengths, but not batch_sizes")
    live = xp.ones_like(before, bool, shape=(steps, batch, 1))
    if lengths is not None:
        live = (lib.arange(steps, before)[:, None] < lengths)[..., None]
    cut = xp.zeros_like(live) if resets is None else resets[..., None] & live
    before, sums, weights = (lib.cast(x, dtype) for x in (before, sums, weights))
    of_inputs, of_weights, of_biases, first = (x if x is None else lib.cast(x, dtype) for x in moved[:4])
    if first is None:
        first = xp.zeros_like(before, shape=(1 if gates == GRU else 2, directions, batch, n))

    ways = []
    for way in range(directions):
        inputs = products = xp.zeros_like(before, shape=(steps, batch, gates * n))
        if of_inputs is not None:
            inputs = of_inputs[:, :, way]
        if of_weights is not None:
            products = before[:, :, way] @ of_weights[way].T
        if of_biases is not None:
            inputs, products = inputs + of_biases[way], products + of_biases[directions + way]
        order, state = slice(None, None, -1 if way else 1), (before if gates == GRU else cells)[:, :, way]
        entering = xp.concatenate([cut[1:], xp.zeros_like(cut[:1])]) if way else cut
        sequences = [x[order] for x in (live, entering, sums[:, :, way], state, inputs, products)]
        made, last = _scanned(lib, gates, weights[way], sequences, first[:, way])
        ways.append([*(x[order] for x in made), last])
    *made, last = zip(*ways)
    of_output, *saved = (xp.stack(parts, 2) for parts in made)
    return of_output.reshape(steps, batch, directions * n), xp.stack(last, 1), *saved


def _scanned(lib: Library, gates: int, W: Any, sequences: Sequence[Any], first: Any) -> Any:
    """The tangents of one direction's output and saved arrays, and that of its last state."""
    xp, n = lib.xp, W.shape[1]

    def step(live: Any, cut: Any, sums: Any, state: Any, inputs: Any, products: Any, moved: Any) -> list[Any]:
        moved = xp.where(cut, 0, moved)
        by = slopes(xp, gates, [sums[:, gate * n : (gate + 1) * n] for gate in range(4)], state)
        terms = sums_of(gates, inputs, moved[0] @ W.T + products)
        common = by[0] * terms[0] + by[1] * terms[1] + by[2] * terms[2]
        if gates == GRU:
            new = [common + by[3] * terms[3] + by[4] * moved[0]]
        else:
            c = common + by[3] * moved[1]
            new = [by[4] * terms[3] + by[5] * c, c]
        made = new[0], moved[0], xp.concatenate(terms, 1), moved[-1]
        return [xp.where(live, xp.stack(new), moved), *(xp.where(live, x, 0) for x in made)]

    states, *made, cells = lib.scan(step, sequences, [first, *[None] * 4])
    return [*made, cells[..., : 0 if gates == GRU else n]], states[-1] if len(states) else first
