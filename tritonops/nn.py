"""Modules on these kernels, with the arguments of their namesakes in torch and torchaudio."""

from typing import Any

import torch
from torch import Tensor

from tritonops._ctc.drop_in import ctc_loss
from tritonops._pool.drop_in import pool
from tritonops._rnn.modules import GRU, LSTM
from tritonops._transducer.api import rnnt_loss
from tritonops.runtime.operands import Integers, Labels

__all__ = [
    "GRU",
    "LSTM",
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "CTCLoss",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "RNNTLoss",
]

# `torch.fx` records these calls, and does not trace their checks.
torch.fx.wrap("ctc_loss")
torch.fx.wrap("pool")
torch.fx.wrap("rnnt_loss")


def __dir__() -> list[str]:
    return __all__


class CTCLoss(torch.nn.CTCLoss):
    """`torch.nn.CTCLoss` on `tritonops.ctc_loss`."""

    def forward(
        self, log_probs: Tensor, targets: Integers, input_lengths: Integers, target_lengths: Integers
    ) -> Tensor:
        options = self.blank, self.reduction, self.zero_infinity
        return ctc_loss(log_probs, targets, input_lengths, target_lengths, *options)


class RNNTLoss(torch.nn.Module):
    """`torchaudio.transforms.RNNTLoss` on `tritonops.rnnt_loss`."""

    def __init__(
        self, blank: int = -1, clamp: float = -1.0, reduction: str = "mean", fused_log_softmax: bool = True
    ) -> None:
        super().__init__()
        self.blank, self.clamp, self.reduction = blank, clamp, reduction
        self.fused_log_softmax = fused_log_softmax

    def forward(
        self, logits: Tensor, targets: Labels, logit_lengths: Integers, target_lengths: Integers
    ) -> Tensor:
        options = self.blank, self.clamp, self.reduction, self.fused_log_softmax
        return rnnt_loss(logits, targets, logit_lengths, target_lengths, *options)


class MaxPool1d(torch.nn.MaxPool1d):
    """`torch.nn.MaxPool1d` on `tritonops.max_pool1d`."""

    def forward(self, input: Tensor) -> Any:
        return pool("max_pool1d", input, *_max_options(self))


class MaxPool2d(torch.nn.MaxPool2d):
    """`torch.nn.MaxPool2d` on `tritonops.max_pool2d`."""

    def forward(self, input: Tensor) -> Any:
        return pool("max_pool2d", input, *_max_options(self))


class MaxPool3d(torch.nn.MaxPool3d):
    """`torch.nn.MaxPool3d` on `tritonops.max_pool3d`."""

    def forward(self, input: Tensor) -> Any:
        return pool("max_pool3d", input, *_max_options(self))


class AvgPool1d(torch.nn.AvgPool1d):
    """`torch.nn.AvgPool1d` on `tritonops.avg_pool1d`."""

    def forward(self, input: Tensor) -> Tensor:
        return pool("avg_pool1d", input, *_avg_options(self))


class AvgPool2d(torch.nn.AvgPool2d):
    """`torch.nn.AvgPool2d` on `tritonops.avg_pool2d`."""

    def forward(self, input: Tensor) -> Tensor:
        return pool("avg_pool2d", input, *_avg_options(self), self.divisor_override)


class AvgPool3d(torch.nn.AvgPool3d):
    """`torch.nn.AvgPool3d` on `tritonops.avg_pool3d`."""

    def forward(self, input: Tensor) -> Tensor:
        return pool("avg_pool3d", input, *_avg_options(self), self.divisor_override)


class AdaptiveAvgPool1d(torch.nn.AdaptiveAvgPool1d):
    """`torch.nn.AdaptiveAvgPool1d` on `tritonops.adaptive_avg_pool1d`."""

    def forward(self, input: Tensor) -> Tensor:
        return pool("adaptive_avg_pool1d", input, self.output_size)


class AdaptiveAvgPool2d(torch.nn.AdaptiveAvgPool2d):
    """`torch.nn.AdaptiveAvgPool2d` on `tritonops.adaptive_avg_pool2d`."""

    def forward(self, input: Tensor) -> Tensor:
        return pool("adaptive_avg_pool2d", input, self.output_size)


class AdaptiveAvgPool3d(torch.nn.AdaptiveAvgPool3d):
    """`torch.nn.AdaptiveAvgPool3d` on `tritonops.adaptive_avg_pool3d`."""

    def forward(self, input: Tensor) -> Tensor:
        return pool("adaptive_avg_pool3d", input, self.output_size)


class AdaptiveMaxPool1d(torch.nn.AdaptiveMaxPool1d):
    """`torch.nn.AdaptiveMaxPool1d` on `tritonops.adaptive_max_pool1d`."""

    def forward(self, input: Tensor) -> Any:
        return pool("adaptive_max_pool1d", input, self.output_size, self.return_indices)


class AdaptiveMaxPool2d(torch.nn.AdaptiveMaxPool2d):
    """`torch.nn.AdaptiveMaxPool2d` on `tritonops.adaptive_max_pool2d`."""

    def forward(self, input: Tensor) -> Any:
        return pool("adaptive_max_pool2d", input, self.output_size, self.return_indices)


class AdaptiveMaxPool3d(torch.nn.AdaptiveMaxPool3d):
    """`torch.nn.AdaptiveMaxPool3d` on `tritonops.adaptive_max_pool3d`."""

    def forward(self, input: Tensor) -> Any:
        return pool("adaptive_max_pool3d", input, self.output_size, self.return_indices)


def _max_options(module: Any) -> tuple[Any, ...]:
    return (
        module.kernel_size,
        module.stride,
        module.padding,
        module.dilation,
        module.ceil_mode,
        module.return_indices,
    )


def _avg_options(module: Any) -> tuple[Any, ...]:
    return module.kernel_size, module.stride, module.padding, module.ceil_mode, module.count_include_pad
