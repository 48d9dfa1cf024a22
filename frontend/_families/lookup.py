"""Reach a function of tritonops without importing torch before it is needed."""

import functools
import importlib
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

_LEAST_FOR_THREADS = 2**20


def implementations(call: Callable[..., Any], replayable: bool = True) -> dict[str, Any]:
    """`gpu` and `reference` for `primitive`, from `call(ops, *tensors, **static)`.

    `ops` is `tritonops` or `tritonops.reference`, which have the same functions. A `replayable` call only
    launches kernels, so a loop or `jit` may repeat it as a CUDA graph.
    """

    def gpu(*operands: Any, **static: Any) -> Any:
        return call(_kernels(), *operands, **static)

    def reference(*operands: Any, **static: Any) -> Any:
        import torch

        import tritonops
        from frontend._backends.triton.tensors import as_numpy, as_tensor
        from tritonops.runtime.precision import for_products

        tensors = [as_tensor(x) if isinstance(x, np.ndarray) else x for x in operands]
        size = max(x.size for x in operands if isinstance(x, np.ndarray))
        with _threads_for(size), for_products(torch.float32, on_gpu=False):
            try:
                returned = call(tritonops.reference, *tensors, **static)
            except RuntimeError as error:
                if "DefaultCPUAllocator" in str(error):  # torch has no class for it
                    raise MemoryError(str(error)) from None
                raise
        if isinstance(returned, tuple):
            return tuple(None if tensor is None else as_numpy(tensor) for tensor in returned)
        return None if returned is None else as_numpy(returned)

    gpu._replayable = replayable  # type: ignore[attr-defined]
    return {"gpu": gpu, "reference": reference}


@functools.cache
def _kernels() -> ModuleType:
    """`tritonops`, less the wrappers that look for torch's autocast and tracers at each call."""
    import tritonops

    ops = ModuleType("tritonops")
    vars(ops).update({name: inspect.unwrap(getattr(tritonops, name)) for name in tritonops.__all__})
    return ops


@functools.cache
def engine(ops: Any, family: str) -> Any:
    """A family's functions on checked operands and without torch's autograd, from the same side as `ops`."""
    side = "reference" if ops.__name__.endswith("reference") else "launchers"
    return importlib.import_module(f"tritonops.{family}.{side}")


def no_second_derivative(op: str, remedy: str = "") -> Callable[..., NoReturn]:
    """The `vjp` of a gradient kernel that has none."""

    def refuse(*args: Any, **static: Any) -> NoReturn:
        raise NotImplementedError(f"{op}: the second derivative is not implemented{remedy and '; '}{remedy}")

    return refuse


@contextmanager
def _threads_for(size: int) -> Iterator[None]:
    """torch's threads and NumPy's both spin while idle, so taking turns on small arrays doubles the time."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(threads if size >= _LEAST_FOR_THREADS else 1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
