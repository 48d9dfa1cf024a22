"""A recurrent layer in plain torch, one step at a time. 16-bit floats are computed in float32."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tritonops._rnn import operations
from tritonops._rnn.arguments import GRU, OPS, check_values, gates_of
from tritonops._rnn.formulas import slopes, step, sums_of
from tritonops.runtime.declaring import Needed
from tritonops.runtime.dtypes import working_dtype


class _Frame(NamedTuple):
    t: int
    size: int  # how many sequences reach this step
    live: Tensor | None
    kept: Tensor | None  # false where a reset drops the entering state


def _frames(way: int, counts: list[int], lengths: Tensor | None, resets: Tensor | None) -> Iterator[_Frame]:
    """A direction's steps in its order."""
    steps, flags = len(counts), None if resets is None else resets.flatten().split(counts)
    for t in reversed(range(steps)) if way else range(steps):
        kept, later = None, t + way
        if flags is not None and later < steps:
            kept = ~flags[later] if lengths is None else ~flags[later] | (lengths <= later)
            kept = torch.nn.functional.pad(kept, (0, counts[t] - counts[later]), value=True)[:, None]
        yield _Frame(t, counts[t], None if lengths is None else (t < lengths)[:, None], kept)


def _counts(places: Tensor, sizes: Tensor | None) -> list[int]:
    return [places.shape[1]] * len(places) if sizes is None else sizes.tolist()


def _where(condition: Tensor | None, x: Tensor, other: Any = 0) -> Tensor:
    return x if condition is None else torch.where(condition, x, other)


def _replaced(state: Tensor, first: Tensor) -> Tensor:
    return first if len(first) == len(state) else torch.cat([first, state[len(first) :]])


def _gathered(ways: list[dict[int, Tensor]], like: Tensor) -> Tensor:
    """Each direction's rows by step, as one array."""
    joined = [torch.cat([rows[t] for t in sorted(rows)]) for rows in ways]
    return torch.stack(joined, 1).reshape(like.shape).to(like.dtype)


def forward(
    projected: Tensor, weights: Tensor, biases: Tensor | None, initial: Tensor | None, lengths: Tensor | None,
    sizes: Tensor | None, resets: Tensor | None, batch: int, needed: Needed,
) -> tuple[Tensor, Tensor, Tensor | None, Tensor | None, Tensor | None]:  # fmt: skip
    gates, dtype, counts = gates_of(weights), working_dtype(weights.dtype), _counts(projected, sizes)
    host_lengths, host_sizes = (x if x is None else x.cpu().numpy() for x in (lengths, sizes))
    check_values(OPS[gates], host_lengths, host_sizes, len(projected), batch)
    output, final, *saved = operations.forward.allocate(
        projected, weights, biases, initial, lengths, sizes, resets, batch, needed
    )
    initial = torch.zeros_like(final) if initial is None else initial
    biases = weights.new_zeros((2 * len(weights), 1)) if biases is None else biases
    finals, made = [], [[dict[int, Tensor]() for _ in weights] for _ in range(1 if saved[0] is None else 4)]
    with torch.autocast(weights.device.type, enabled=False):
        for way, W in enumerate(weights.to(dtype)):
            states, (bias, state_bias) = (
                list(initial[:, way].to(dtype)),
                biases[way :: len(weights)].to(dtype),
            )
            inputs = (projected[:, :, way].flatten(0, 1) + bias).split(counts)
            for t, count, live, kept in _frames(way, counts, lengths, resets):
                entering = [_where(kept, state[:count]) for state in states]
                h, c = _where(live, entering[0]), _where(live, entering[-1])
                sums = [_where(live, x) for x in sums_of(gates, inputs[t], h @ W.T + state_bias)]
                new = step(torch, gates, sums, c)
                states = [_replaced(x, _where(live, y, z)) for x, y, z in zip(states, new, entering)]
                made[0][way][t] = _where(live, new[0])
                if len(made) > 1:
                    for rows, x in zip(made[1:], (h, torch.cat(sums, 1), c[:, :0] if gates == GRU else c)):
                        rows[way][t] = x
            finals.append(torch.stack(states))
    if counts:
        output, *kept_rows = map(_gathered, made, (output, *saved))
        saved = kept_rows or saved
    return output, torch.stack(finals, 1).to(final.dtype), saved[0], saved[1], saved[2]


def backward(
    for_output: Tensor | None, for_final: Tensor | None, weights: Tensor, lengths: Tensor | None,
    sizes: Tensor | None, resets: Tensor | None, before: Tensor, sums: Tensor, cells: Tensor, batch: int,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    for_initial, for_inputs, for_products = operations.backward.allocate(
        for_output, for_final, weights, lengths, sizes, resets, before, sums, cells, batch
    )
    gates, dtype, counts = gates_of(weights), working_dtype(weights.dtype), _counts(before, sizes)
    carried = torch.zeros_like(for_initial, dtype=dtype) + (0 if for_final is None else for_final)
    incoming = torch.zeros_like(before) if for_output is None else for_output.reshape(before.shape)
    arrays = incoming, sums, before if gates == GRU else cells, for_inputs, for_products
    with torch.autocast(weights.device.type, enabled=False):
        for way, W in enumerate(weights.to(dtype)):
            by_step = list(zip(*(x.flatten(0, 1)[:, way].split(counts) for x in arrays)))
            for t, count, live, kept in reversed(list(_frames(way, counts, lengths, resets))):
                (g, of_sums, entering, inputs, products), states = by_step[t], carried[:, way, :count]
                by = slopes(torch, gates, of_sums.to(dtype).chunk(4, 1), entering.to(dtype))
                for_h = states[0] + g
                if gates == GRU:
                    inputs.copy_(_where(live, torch.cat([for_h * by[i] for i in (0, 1, 2)], 1)))
                    made = _where(live, torch.cat([for_h * by[i] for i in (0, 1, 3)], 1))
                    products.copy_(made)
                    earlier = (made @ W + for_h * by[4])[None]
                else:
                    for_c = states[1] + for_h * by[5]
                    made = _where(live, torch.cat([*(for_c * x for x in by[:3]), for_h * by[4]], 1))
                    inputs.copy_(made)
                    earlier = torch.stack([made @ W, for_c * by[3]])
                states.copy_(_where(kept, _where(live, earlier, states)))
    return for_initial.copy_(carried), for_inputs, for_products
