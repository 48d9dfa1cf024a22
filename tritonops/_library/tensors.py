"""The `Library` of torch's tensors."""

import struct
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._C import _any_requires_grad, is_grad_enabled
from torch.autograd import forward_ad
from torch.autograd.graph import increment_version

from tritonops._library import autograd
from tritonops._library.launches import traceable
from tritonops.runtime.declaring import Library, Operation
from tritonops.runtime.devices import runs_kernels, upload
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.gradients import refused
from tritonops.runtime.operands import (
    FLOATS,
    INDICES,
    Placed,
    beside,
    check_alike,
    index_tensor,
    placed_integers,
    real_tensor,
)
from tritonops.runtime.shapes import Shape
from tritonops.runtime.tracing import is_mapped, is_placeholder, is_transformed, is_watched
from tritonops.runtime.uploads import Residents, upload_integers, upload_lengths

_LISTS = list, tuple


class Tensors(Library):
    xp, is_lazy = torch, False

    def __init__(self, has_kernels: bool) -> None:
        self._has_kernels = has_kernels

    def derive(self, operation: Operation) -> Callable[..., Any]:
        launch, lead, written = self._launcher(operation), operation.lead, operation.written
        recorded = autograd.recorded(self, operation, launch)
        transformed = autograd.transformed(self, operation, launch)
        hidden, is_plain, uses_reference = operation.hidden, operation.plain, self.uses_reference
        has_gradient, implementation = operation.gradient is not None, operation.implementation

        def call(*args: Any) -> Any:
            if is_plain and not args[lead].is_cuda and uses_reference(args[lead]) and _shows_values(args):
                results = implementation(False)(*args)
            elif is_transformed():
                return transformed(*args)
            # `needs_autograd`, inlined, and for arguments that need not be tensors.
            elif has_gradient and (
                (_any_requires_grad(*args) and is_grad_enabled()) or forward_ad._current_level >= 0
            ):
                return recorded(*args)
            else:
                for place in written:
                    increment_version(args[place])  # so that autograd notices if it has saved the tensor
                results = launch(*args)
            if results is None:
                return args[written[0]]
            return autograd.visible(results, hidden) if hidden else results

        return call if has_gradient or written else _without_gradient(operation, call)

    def _launcher(self, operation: Operation) -> Callable[..., Any]:
        """The operation outside autograd."""
        implementation, lead = operation.implementation, operation.lead
        has_kernels = self._has_kernels

        def launch(*args: Any) -> Any:
            if has_kernels and is_watched():
                return traceable[operation](*args)
            if args[lead].is_cuda:
                return implementation(has_kernels)(*args)
            if args[lead].is_meta:
                return operation.allocate(*args)
            return implementation(has_kernels and runs_kernels(operation.name, args[lead]))(*args)

        return launch

    def uses_reference(self, x: Tensor) -> bool:
        if x.is_cuda:
            return not self._has_kernels
        return not (x.is_meta or (self._has_kernels and runs_kernels("tritonops", x)))

    def alike(
        self, op: str, operands: Mapping[str, Any], dtypes: Container[torch.dtype] = FLOATS, large: str = ""
    ) -> Sequence[Tensor]:
        return check_alike(op, operands, dtypes)

    def reals(self, op: str, name: str, values: Any, data: Tensor) -> Tensor:
        tensor = beside(op, name, real_tensor(op, name, values), data)
        return tensor.resolve_neg() if tensor.is_neg() else tensor

    def booleans(self, op: str, name: str, values: Any, data: Tensor) -> Tensor:
        if not isinstance(values, Tensor):
            raise TypeError(f"{op}: {name} must be a tensor, not {type(values).__name__}")
        if values.dtype is not torch.bool:
            raise TypeError(f"{op}: {name} must be boolean, not {values.dtype}")
        return beside(op, name, values, data)

    def arange(self, stop: int, data: Tensor) -> Tensor:
        return torch.arange(stop, device=data.device)

    def known(self, values: Any) -> np.ndarray | None:
        if not isinstance(values, Tensor):
            return np.asarray(values, np.float64)
        is_known = values.is_cpu and not is_placeholder(values)
        return values.detach().resolve_neg().double().numpy() if is_known else None

    def integers(self, op: str, name: str, values: Any, data: Tensor) -> Placed:
        if type(values) is Tensor and self._has_kernels and values.is_cuda and values.dtype in INDICES:
            if values.get_device() == data.get_device():
                return values
        on_host = self.uses_reference(data) and not (is_watched() or is_transformed())
        return placed_integers(op, name, values, data, on_host)

    def lengths(
        self, data: Tensor, frames: Any, counts: Any, limits: Shape
    ) -> tuple[Tensor, Tensor, int] | None:
        N, most_frames, most_labels = limits
        if is_watched() or is_transformed() or not N:
            return None
        if type(frames) is Tensor and type(counts) is Tensor:
            if (
                frames.dtype not in INDICES
                or counts.dtype not in INDICES
                or not frames.shape == counts.shape == (N,)
            ):
                return None
            if (
                data.is_cuda
                and self._has_kernels
                and frames.get_device() == counts.get_device() == data.get_device()
            ):
                return frames, counts, most_labels
            if data.is_cuda and frames.is_cpu and counts.is_cpu:
                frames, counts = frames.tolist(), counts.tolist()
        if type(frames) not in _LISTS or type(counts) not in _LISTS or not len(frames) == len(counts) == N:
            return None
        if type(frames[0]) is not int or type(counts[0]) is not int:
            return None
        try:
            if max(frames) > most_frames or (longest := max(counts)) > most_labels:
                return None
            frames, counts = upload_lengths(frames, counts, data.device)
        except (TypeError, ValueError, struct.error):
            return None
        return frames, counts, int(longest)

    def placed(self, data: Tensor, *integers: Placed | None) -> Sequence[Any]:
        return upload_integers(data.device, integers) if np.ndarray in map(type, integers) else integers

    def indices(self, data: Tensor, integers: Placed) -> Tensor:
        return integers if integers.dtype in INDICES else index_tensor(integers, data.device)  # type: ignore[return-value]

    def resident(self, values: np.ndarray, data: Tensor) -> Tensor:
        if not data.is_cuda or is_placeholder(data):  # a tensor on the array's memory would keep it alive
            return torch.from_numpy(values).to(data.device)
        return _residents.get(values, data.device)

    def uniform(self, op: str, rng: Any, shape: Shape, data: Tensor) -> Tensor:
        dtype = working_dtype(data.dtype)
        if isinstance(rng, torch.Generator):
            draws = torch.rand(shape, generator=rng, dtype=dtype, device=rng.device)
        elif isinstance(rng, np.random.Generator):
            if is_mapped():
                raise RuntimeError(
                    f"{op}: under vmap, NumPy's generator would draw once for all; use torch's"
                )
            draws = torch.from_numpy(rng.random(shape, np.float64 if dtype.itemsize == 8 else np.float32))
        else:
            raise TypeError(f"{op}: rng must be torch's or NumPy's Generator, not {type(rng).__name__}")
        return upload(draws, data.device) if draws.is_cpu and data.is_cuda else draws.to(data.device)

    def dtype(self, x: Tensor) -> torch.dtype:
        return x.dtype

    strides = staticmethod(Tensor.stride)  # type: ignore[assignment]

    def cast(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        return x if x.dtype is dtype else x.to(dtype)

    def detached(self, x: Tensor) -> Tensor:
        return x.detach()

    def copied(self, x: Tensor) -> Tensor:
        return x.clone()

    def zeros_like(self, outline: Tensor, data: Tensor) -> Tensor:
        if not outline.is_meta:
            return torch.empty_like(outline).zero_()
        return data.new_empty_strided(outline.shape, outline.stride(), dtype=outline.dtype).zero_()

    def product(self, a: Tensor, b: Tensor) -> Tensor:
        if not torch._C._is_any_autocast_enabled() or a.is_meta:
            return a @ b
        with torch.autocast(a.device.type, enabled=False):
            return a @ b

    def softmax(self, x: Tensor) -> Tensor:
        return x.softmax(-1)


def _shows_values(args: Sequence[Any]) -> bool:
    """Whether the reference can read its indices on the host. Tracers and `torch.func` do not allow it."""
    if is_watched():
        return False
    return not is_transformed() or all(x.is_floating_point() for x in args if isinstance(x, Tensor))


def _without_gradient(operation: Operation, call: Callable[..., Any]) -> Callable[..., Any]:
    sources = [operation.operands.index(name) for name in operation.reads]
    refusal = f"{operation.name} has no derivative; pass {' and '.join(operation.reads)}.detach()"

    def detached(*args: Any) -> Any:
        is_followed = is_grad_enabled() and _any_requires_grad(*args)
        if not (is_followed or is_transformed() or forward_ad._current_level >= 0):
            return call(*args)
        results = call(*[x.detach() if isinstance(x, Tensor) else x for x in args])
        return refused(refusal, results, *[args[place] for place in sources]) if sources else results

    return detached


# The copy blocks, so that every stream may read the table.
_residents = Residents(lambda values, device: torch.from_numpy(values).to(device))
KERNELS, REFERENCE = Tensors(has_kernels=True), Tensors(has_kernels=False)
