"""The families' declarations in torch: autograd, `torch.func`, autocast, and `torch.ops.tritonops`."""

from tritonops._library import autocast
from tritonops._library.functions import public
from tritonops._library.launches import operation

__all__ = ["autocast", "operation", "public"]
