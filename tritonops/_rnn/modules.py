"""torch's GRU and LSTM modules on these kernels.

They share torch's base class, for its parameters and checks. torch.compile refuses its subclasses.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from tritonops._rnn.api import gru_layers, lstm_layers
from tritonops.runtime.operands import Integers


class _Recurrent(torch.nn.RNNBase):
    def flatten_parameters(self) -> None:
        """Nothing to do: only cuDNN needs the weights in one block."""

    def _run(self, function: Any, input: Any, states: list[Tensor], **options: Any) -> Any:
        """The output, and the list of final states. There are no `states` if they start at zero."""
        weights = {name: getattr(self, name) for name in self._flat_weights_names}
        options["dropout"] = self.dropout if self.training else 0.0
        if isinstance(input, PackedSequence):
            return self._packed(function, input, weights, states, options)
        if input.dim() not in (2, 3):
            raise ValueError(f"{self.mode}: input must have 2 or 3 dimensions, got {input.dim()}")
        is_batched = input.dim() == 3
        steps_axis = int(self.batch_first and is_batched)
        self._check(input, weights, states, (input.shape[1 - steps_axis],) if is_batched else ())
        if input.shape[steps_axis] == 0:
            raise RuntimeError(f"{self.mode}: the sequence has no steps")
        if is_batched:
            output, *finals = function(input, weights, *states, batch_first=self.batch_first, **options)
            return output, finals
        if options["resets"] is not None:
            options["resets"] = torch.as_tensor(options["resets"])[:, None]
        output, *finals = function(input[:, None], weights, *[x[:, None] for x in states], **options)
        return output[:, 0], [x[:, 0] for x in finals]

    def _packed(self, function: Any, input: Any, weights: Any, states: list[Tensor], options: Any) -> Any:
        data, sizes, order, inverse = input
        if data.dim() != 2:
            raise RuntimeError(f"{self.mode}: packed data must have 2 dimensions, got {data.dim()}")
        batch = int(sizes[0]) if order is None else order.shape[0]
        self._check(data, weights, states, (batch,))
        if not states:
            states = [data.new_zeros(self._state_shape((batch,)))]
        elif order is not None:
            states = [x.index_select(1, order) for x in states]
        if isinstance(options["resets"], PackedSequence):
            options["resets"] = options["resets"].data
        output, *finals = function(data, weights, *states, batch_sizes=sizes, **options)
        finals = finals if inverse is None else [x.index_select(1, inverse) for x in finals]
        return PackedSequence(output, sizes, order, inverse), finals

    def _state_shape(self, batch: tuple[int, ...]) -> tuple[int, ...]:
        return self.num_layers * (2 if self.bidirectional else 1), *batch, self.hidden_size

    def _check(self, x: Tensor, weights: Any, states: list[Tensor], batch: tuple[int, ...]) -> None:
        """Raise what torch's own would."""
        weight, shape = weights["weight_ih_l0"], self._state_shape(batch)
        if x.dtype != weight.dtype and not torch._C._is_any_autocast_enabled():
            raise ValueError(f"{self.mode}: input is {x.dtype} but the weights are {weight.dtype}")
        if x.shape[-1] != self.input_size:
            raise RuntimeError(f"{self.mode}: input has {x.shape[-1]} features, not {self.input_size}")
        for state in states:
            if state.size() != shape:
                raise RuntimeError(f"{self.mode}: the state must be {shape}, got {tuple(state.shape)}")
            if state.dtype != x.dtype and not torch._C._is_any_autocast_enabled():
                raise RuntimeError(f"{self.mode}: input is {x.dtype} but the state is {state.dtype}")
        for other in (weight, *states):
            if other.device != x.device:
                raise RuntimeError(
                    f"{self.mode}: input is on {x.device} but another tensor on {other.device}"
                )


class GRU(_Recurrent):
    """`torch.nn.GRU` on `tritonops.gru_layers`, whose `lengths` and `resets` it also takes."""

    __module__ = "tritonops.nn"

    def __init__(
        self, input_size: int, hidden_size: int, num_layers: int = 1, bias: bool = True,
        batch_first: bool = False, dropout: float = 0.0, bidirectional: bool = False, device: Any = None,
        dtype: Any = None, *, proj_size: None = None,
    ) -> None:  # fmt: skip
        if proj_size is not None:
            raise ValueError("GRU: a GRU has no proj_size")
        sizes = input_size, hidden_size, num_layers
        super().__init__("GRU", *sizes, bias, batch_first, dropout, bidirectional, 0, device, dtype)

    def forward(
        self, input: Tensor | PackedSequence, hx: Tensor | None = None, *, lengths: Integers | None = None,
        resets: Tensor | PackedSequence | None = None,
    ) -> tuple[Any, Tensor]:  # fmt: skip
        output, finals = self._run(
            gru_layers, input, [] if hx is None else [hx], lengths=lengths, resets=resets
        )
        return output, finals[0]


class LSTM(_Recurrent):
    """`torch.nn.LSTM` on `tritonops.lstm_layers`, whose `lengths` and `resets` it also takes."""

    __module__ = "tritonops.nn"

    def __init__(
        self, input_size: int, hidden_size: int, num_layers: int = 1, bias: bool = True,
        batch_first: bool = False, dropout: float = 0.0, bidirectional: bool = False, proj_size: int = 0,
        device: Any = None, dtype: Any = None,
    ) -> None:  # fmt: skip
        sizes = input_size, hidden_size, num_layers
        super().__init__("LSTM", *sizes, bias, batch_first, dropout, bidirectional, proj_size, device, dtype)
        if proj_size:
            raise NotImplementedError("LSTM: proj_size is not implemented; use torch.nn.LSTM")

    def forward(
        self, input: Tensor | PackedSequence, hx: tuple[Tensor, Tensor] | None = None, *,
        lengths: Integers | None = None, resets: Tensor | PackedSequence | None = None,
    ) -> tuple[Any, tuple[Tensor, Tensor]]:  # fmt: skip
        if hx is not None and (isinstance(hx, Tensor) or len(hx) != 2):
            raise RuntimeError("LSTM: hx must be a pair of tensors, (h, c)")
        output, finals = self._run(
            lstm_layers, input, [] if hx is None else list(hx), lengths=lengths, resets=resets
        )
        return output, (finals[0], finals[1])
