"""The `Library` of arrays, through which the functions that tritonops declares become those of `nn`."""

import functools
import inspect
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any

import numpy as np
import torch

import tritonops
from frontend._array.conversion import common_device, convert, moved
from frontend._array.reading import is_at_hand
from frontend._backends.triton.tensors import numpy_dtype, torch_dtype
from frontend._core import staging
from frontend._core.array import Array, node_of, wrap
from frontend._core.dtypes import INT32, INT64, kind, working_dtype
from frontend._core.locking import lock
from frontend._core.types import Shape
from frontend._core.views import zeros
from frontend._families.operations import Recorder
from frontend._ir.indexing import gather_gradient
from frontend._ir.promotion import promote
from frontend._numpy import basic
from frontend._transforms import gradients
from frontend._transforms.control.scan import scan
from frontend._transforms.tape import stop_gradient
from frontend.nn._operands import float_dtype, indices, placed
from frontend.nn._softmax import softmax
from tritonops._library.functions import declared, named_like
from tritonops.runtime.declaring import Library, Operation
from tritonops.runtime.operands import FLOATS
from tritonops.runtime.uploads import Residents


def derived(name: str) -> Callable[..., Any]:
    if name not in declared:  # a class that holds no tensors
        return getattr(tritonops, name)
    function = declared[name]

    def call(*args: Any, **kwargs: Any) -> Any:
        with lock:  # see `atomic`
            return function(library_on(common_device((args, *kwargs.values()))), *args, **kwargs)

    # Here the operands are any array-likes, so the tensor annotations are dropped.
    signature = inspect.signature(named_like(function, call, "frontend.nn"))
    parameters = [x.replace(annotation=x.empty) for x in signature.parameters.values()]
    vars(call).update(__signature__=inspect.Signature(parameters))
    call.__annotations__ = {}
    return call


@functools.cache
def _recorder(operation: Operation) -> Recorder:
    return Recorder(operation, library_on)


class _Read(np.ndarray):
    """Host values read from the Array `source`, which spares an upload. Derived arrays have no source."""

    source: Array | None = None


def _is_for_kernels(values: Any, device: str) -> bool:
    """Whether `values` are integers on the device that a kernel takes as they are, and must check."""
    is_there = type(values) is Array and values.device == device
    return is_there and values.dtype in (INT64, INT32) and not is_at_hand(values)


class _Arrays(Library):
    """The `Library` for arrays. Host data goes to `device`."""

    xp, is_lazy = basic, True
    scan, jvp, vjp = staticmethod(scan), staticmethod(gradients.jvp), staticmethod(gradients.vjp)

    def __init__(self, device: str) -> None:
        self._device = device

    def derive(self, operation: Operation) -> Callable[..., Any]:
        return _recorder(operation)

    def uses_reference(self, x: Any) -> bool:
        return x.device == "cpu"

    def arrays(self, *values: Any) -> list[Array]:
        return [convert(x, None, self._device) for x in values]

    def alike(
        self, op: str, operands: Mapping[str, Any], dtypes: Container[torch.dtype] = FLOATS, large: str = ""
    ) -> Sequence[Any]:
        arrays = self.arrays(*operands.values())
        dtype = promote(*[x.dtype for x in arrays]) if len(arrays) > 1 else arrays[0].dtype
        if torch_dtype(dtype) not in dtypes:
            dtype = float_dtype(arrays)
        return [
            x if name == large and kind(x.dtype) == "f" else convert(x, dtype)
            for name, x in zip(operands, arrays)
        ]

    def reals(self, op: str, name: str, values: Any, data: Any) -> Any:
        return convert(values, None, data.device)

    def booleans(self, op: str, name: str, values: Any, data: Any) -> Any:
        flags = convert(values, None, data.device)
        if kind(flags.dtype) != "b":
            raise TypeError(f"{op}: {name} must be boolean, not {flags.dtype}")
        return flags

    def arange(self, stop: int, data: Any) -> Any:
        return basic.arange(stop, device=data.device)

    def known(self, values: Any) -> np.ndarray | None:
        values = placed("nn", values, self._device)
        return None if isinstance(values, Array) else np.asarray(values, np.float64)

    def integers(self, op: str, name: str, values: Any, data: Any) -> Any:
        if _is_for_kernels(values, data.device):
            return values
        found = indices(op, name, values, data.device)
        if isinstance(values, Array) and isinstance(found, np.ndarray) and values.dtype == found.dtype:
            found = found.view(_Read)
            found.source = values
        return found

    def lengths(self, data: Any, frames: Any, counts: Any, limits: Shape) -> tuple[Any, Any, int] | None:
        are_placed = _is_for_kernels(frames, device := data.device) and _is_for_kernels(counts, device)
        return (
            (frames, counts, limits[2]) if are_placed and frames.shape == counts.shape == limits[:1] else None
        )

    def placed(self, data: Any, *integers: Any) -> Sequence[Any]:
        return [x if x is None else self.indices(data, x) for x in integers]

    def indices(self, data: Any, integers: Any) -> Any:
        if not isinstance(integers, _Read):
            return convert(integers, None, data.device)
        is_whole = integers.source is not None and integers.source.device == data.device
        return integers.source if is_whole else convert(np.asarray(integers), None, data.device)

    def resident(self, values: np.ndarray, data: Any) -> Any:
        return _residents.get(values, data.device)

    def uniform(self, op: str, rng: Any, shape: Shape, data: Any) -> Any:
        if hasattr(rng, "bit_generator"):
            staging.host_draw()
        elif not hasattr(rng, "position"):
            raise TypeError(
                f"{op}: rng must be a Generator from default_rng or device_rng, not {type(rng).__name__}"
            )
        return moved(convert(rng.random(shape, working_dtype(data.dtype)), None, data.device), data.device)

    def dtype(self, x: Any) -> torch.dtype:
        return torch_dtype(x.dtype)

    def strides(self, x: Any) -> Shape:
        return x.strides

    def cast(self, x: Any, dtype: torch.dtype) -> Any:
        return convert(x, numpy_dtype(dtype), self._device)

    def detached(self, x: Any) -> Any:
        return stop_gradient(x)

    def copied(self, x: Any) -> Any:
        return x  # an overwritten operand is copied if anything else needs it

    def zeros_like(self, outline: Any, data: Any) -> Any:
        return wrap(zeros(node_of(outline).type))

    def product(self, a: Any, b: Any) -> Any:
        return a @ b

    def softmax(self, x: Any) -> Any:
        return softmax(x)

    def scattered(self, rows: Array, places: Array, count: int) -> Array:
        terms = node_of(rows)
        return wrap(gather_gradient(terms.type.with_shape((count, rows.shape[-1])), terms, [node_of(places)]))


library_on: Callable[[str], Library] = functools.cache(_Arrays)
_residents = Residents(lambda values, device: convert(values, None, device))
