"""Convolution through torch, and so cuDNN on a GPU. `geometry` is a `convolution.Geometry`."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn.grad import conv2d_input, conv2d_weight

from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.precision import for_convolutions, for_products, setting

# cuDNN's default is TF32, so one thread must not restore that while another's call is starting.
_flags_lock = threading.Lock()


def forward(img: Tensor, kern: Tensor, geometry: Any) -> Tensor:
    with _precision(img, geometry):
        out = torch.conv2d(_extended(img, geometry), _operand(kern), None, geometry.stride, geometry.padding)
    return out.to(img.dtype)


def grad_input(kern: Tensor, topgrad: Tensor, geometry: Any) -> Tensor:
    (height, width), (below, right) = geometry.image, geometry.overhang
    size = topgrad.shape[0], kern.shape[1], height + below, width + right
    with _precision(kern, geometry):
        gradient = conv2d_input(size, _operand(kern), _operand(topgrad), geometry.stride, geometry.padding)
    return gradient[:, :, :height, :width].to(kern.dtype)


def grad_weight(img: Tensor, topgrad: Tensor, geometry: Any) -> Tensor:
    size = topgrad.shape[1], img.shape[1], *geometry.kernel
    with _precision(img, geometry):
        gradient = conv2d_weight(
            _extended(img, geometry), size, _operand(topgrad), geometry.stride, geometry.padding
        )
    return gradient.to(img.dtype)


def _operand(tensor: Tensor) -> Tensor:
    """Widen 16-bit floats on the CPU, where torch does not promise to sum in float32 as cuDNN does."""
    return tensor if tensor.is_cuda else tensor.to(working_dtype(tensor.dtype))


def _extended(img: Tensor, geometry: Any) -> Tensor:
    """torch pads both sides alike, so what `cover_all` reads beyond that is added here."""
    below, right = geometry.overhang
    return torch.nn.functional.pad(_operand(img), (0, right, 0, below)) if below or right else _operand(img)


@contextmanager
def _precision(like: Tensor, geometry: Any) -> Iterator[None]:
    library: Any = torch.backends.cudnn if like.is_cuda else torch.backends.mkldnn
    with _flags_lock, ExitStack() as stack:
        stack.enter_context(for_convolutions(like.is_cuda, geometry.tf32))
        if geometry.deterministic:
            stack.enter_context(setting(library, "deterministic", True))
        if not (like.is_cuda and library.enabled):  # torch may then convolve by matrix products
            stack.enter_context(for_products(like.dtype, like.is_cuda, geometry.tf32))
        yield
