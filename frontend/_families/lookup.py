"""Reach a function of tritonops without importing torch before it is needed."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

_LEAST_FOR_THREADS = 2**20


def implementations(call: Callable[..., Any], replayable: bool = True) -> dict[str, Any]:
    """`gpu` and `reference` for `primitive`, from `call(ops, *tensors, **static)`.

    `ops` is `tritonops` or `tritonops.reference`, which have the same functions. A `replayable` call only
    launches kernels, so a loop or `jit` may repeat it as a CUDA graph.
    """

    def gpu(*operands: Any, **static: Any) -> Any:
        import tritonops

        return call(tritonops, *operands, **static)

    def reference(*operands: Any, **static: Any) -> Any:
        import tritonops

        return on_numpy(lambda *tensors: call(tritonops.reference, *tensors, **static), operands)

    gpu._replayable = replayable  # type: ignore[attr-defined]
    return {"gpu": gpu, "reference": reference}


def on_numpy(function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """Call a function of CPU tensors with NumPy's arrays."""
    import torch

    from frontend._backends.triton.tensors import as_numpy, as_tensor
    from tritonops.runtime.precision import for_products

    tensors = [as_tensor(x) if isinstance(x, np.ndarray) else x for x in operands]
    size = max(x.size for x in operands if isinstance(x, np.ndarray))
    with _threads_for(size), for_products(torch.float32, on_gpu=False):
        try:
            returned = function(*tensors)
        except RuntimeError as error:
            if "DefaultCPUAllocator" in str(error):  # torch has no class for it
                raise MemoryError(str(error)) from None
            raise
    if isinstance(returned, tuple):
        return tuple(None if tensor is None else as_numpy(tensor) for tensor in returned)
    return None if returned is None else as_numpy(returned)


def is_reference(ops: Any) -> bool:
    return ops.__name__.endswith("reference")


@functools.cache
def engine(ops: Any, family: str) -> Any:
    """A family's operations without torch's autograd: on the kernels or on the reference, as `ops` is."""
    from tritonops.runtime import declaring

    return declaring.engine(f"tritonops.{family}", kernels=not is_reference(ops))


@contextmanager
def _threads_for(size: int) -> Iterator[None]:
    """Give torch one thread for small arrays. Its pool and NumPy's both spin when idle, and would compete."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(threads if size >= _LEAST_FOR_THREADS else 1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
