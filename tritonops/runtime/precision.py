"""Matrix products whose precision does not depend on torch's global settings."""

import torch

_FLAGS = {
    torch.float16: "allow_fp16_reduced_precision_reduction",
    torch.bfloat16: "allow_bf16_reduced_precision_reduction",
}


def matmul(a: torch.Tensor, b: torch.Tensor, tf32: bool = False) -> torch.Tensor:
    """`a @ b` for matrices with equal batch axes, outside autograd."""
    # With `out`, autocast leaves the call alone.
    out = a.new_empty((*a.shape[:-1], b.shape[-1]))
    # torch reads its precision from globals, which are the user's to set for their own code.
    flags, flag = torch.backends.cuda.matmul, _FLAGS.get(a.dtype, "fp32_precision")
    wanted = False if a.dtype in _FLAGS else "tf32" if tf32 else "ieee"
    before = getattr(flags, flag)
    if before == wanted or (before, wanted) == ("none", "ieee"):
        return torch.matmul(a, b, out=out)
    setattr(flags, flag, wanted)
    try:
        return torch.matmul(a, b, out=out)
    finally:
        if flag == "fp32_precision":
            flags.fp32_precision = "none"  # it may only have inherited its value, and must go on doing so
        if getattr(flags, flag) != before:
            setattr(flags, flag, before)
