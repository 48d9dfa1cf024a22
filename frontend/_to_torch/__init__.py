"""`to_torch`: frontend code as a function of torch tensors. torch is imported only when that is called."""

import functools
from collections.abc import Callable
from typing import Any


def to_torch(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f` as a function from torch tensors to torch tensors, which torch can differentiate.

    Tensors among the arguments, which may be nested, reach `f` as arrays on the same memory, and it must not
    write to them. The arrays that it returns become tensors. Anything else passes as it is.
    """
    if not callable(f):
        raise TypeError(f"to_torch: expected a function, got {type(f).__name__}")
    from frontend._to_torch.function import call

    @functools.wraps(f)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return call(f, args, kwargs)

    return wrapped
