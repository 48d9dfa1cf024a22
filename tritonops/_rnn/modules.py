"""torch's GRU and LSTM modules on these kernels.

They derive from `RNNBase`, as torch.compile refuses subclasses of `torch.nn.GRU` and `torch.nn.LSTM`.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from tritonops._rnn.drop_in import Network, run_network
from tritonops.runtime.operands import Integers

torch.fx.wrap("run_network")  # `torch.fx` records the call, and does not trace the checks


class _Recurrent(torch.nn.RNNBase):
    def flatten_parameters(self) -> None:
        """Nothing to do: only cuDNN needs the weights in one block."""

    def _run(self, input: Any, hx: Any, lengths: Any, resets: Any) -> Any:
        if self.dropout and isinstance(input, torch.fx.Proxy):
            raise NotImplementedError(
                f"{self.mode}: torch.fx would fix dropout on or off; make this a leaf module of the tracer"
            )
        states, dropout = self.num_layers * (2 if self.bidirectional else 1), self.dropout * self.training
        network = Network(self.mode, self.input_size, self.hidden_size, states, self.batch_first, dropout)
        weights = {name: getattr(self, name) for name in self._flat_weights_names}
        return run_network(network, weights, input, hx, lengths, resets)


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
        return self._run(input, hx, lengths, resets)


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
        return self._run(input, hx, lengths, resets)
