"""The scans and their gradients, for tensors. frontend has scans of its own, which fuse."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from tritonops._library import operation
from tritonops._scan.arguments import Scan
from tritonops._scan.formulas import chain, gradients
from tritonops._scan.kinds import RECURRENCES
from tritonops.runtime.declaring import Library, Needed, Wanted
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.folding import mapped_size
from tritonops.runtime.gradients import needs_autograd


def scanned(lib: Library, scan: Scan, first: Tensor, second: Any = None, initial: Any = None) -> Tensor:
    """In the dtype of the last operand."""
    if scan.kind == "logsumexp" and not lib.uses_reference(first):
        return lib[with_scale](first, scan, (True, False))
    dtype = (first if second is None else second).dtype
    return lib[running_sums if scan.kind == "sum" else running](first, second, initial, scan, dtype)


def _batch(lib: Library, run: Callable[..., Any], mapped: Sequence[bool], *args: Any) -> Any:
    """The mapped axis is one more that is not scanned."""
    size, scan = mapped_size(mapped, args), args[len(mapped)]
    operands = [
        x if is_mapped or x is None else x.expand(size, *x.shape) for x, is_mapped in zip(args, mapped)
    ]
    return run(*operands, scan._replace(axis=scan.axis + 1), *args[len(mapped) + 1 :])


def _sum_gradient(lib: Library, g: Tensor, _: None, wanted: Wanted, *args: Any) -> Any:
    kind, axis, reverse, exclusive = args[3]
    return [lib[running_sums](g, None, None, Scan(kind, axis, not reverse, exclusive), g.dtype)]


def _gradient(
    lib: Library, g: Tensor, result: Tensor, wanted: Wanted, first: Tensor, second: None, initial: Any,
    scan: Scan, dtype: Any = None, scale: Tensor | None = None,
) -> Any:  # fmt: skip
    is_recorded = needs_autograd(first, g, result)
    if scan.kind == "prod":
        return [_product_gradient(lib, scan, first, g, result, is_recorded)]
    if is_recorded or lib.uses_reference(first):
        run, x = functools.partial(scanned, lib), first.double()
        rounded = first.itemsize == 2 and scan.kind == "logsumexp"
        for_first, for_second = gradients(
            run, scan, x, g.double(), initial, run(scan, x) if rounded else result.double()
        )
    else:
        for_first, for_second = lib[backward](first, g, initial, result, scale, scan, wanted[0])
    if initial is None:
        return (for_first,) if for_second is None else (for_first, for_second if wanted[1] else None)
    for_initial = None
    if wanted[2] and result.numel():
        start = (scan.axis, -1 if scan.reverse else 0, 1)
        for_initial = chain(for_second.narrow(*start), first.narrow(*start))
    elif wanted[2]:
        for_initial = torch.zeros_like(initial)
    return for_first, for_second if wanted[1] else None, for_initial


def _product_gradient(
    lib: Library, scan: Scan, x: Tensor, g: Tensor, result: Tensor, is_recorded: bool
) -> Tensor:
    if is_recorded:  # the formula serves only for its derivatives: its two factors may leave the range
        exact = _product_gradient(lib, scan, x.detach(), g.detach(), result.detach(), False)
        run, wide = functools.partial(scanned, lib), x.double()
        formula, _ = gradients(run, scan, wide, g.double(), None, run(scan, wide))
        return _WithValue.apply(formula.to(exact.dtype), exact)
    if x.itemsize == 2:  # a rounded product may be 0 or inf
        result = lib[running](x, None, None, scan, torch.float32)
    return lib[backward](x, g, None, result, None, scan, True)[0]


class _WithValue(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(formula: Tensor, value: Tensor) -> Tensor:
        return value.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor, None]:
        return g, None


def forward(
    first: Tensor, second: Tensor | None, initial: Tensor | None, scan: Scan, dtype: torch.dtype
) -> Tensor:
    return torch.empty_like(first if second is None else second, dtype=dtype)


running_sums = operation("cumsum", gradient=_sum_gradient, batch=_batch)(forward)
running = operation(
    "scan",
    gradient=_gradient,
    reads=dict.fromkeys(("first", "second", "initial"), "first initial"),
    saves=(0,),
    batch=_batch,
)(forward)


def _scaled_gradient(lib: Library, g: Any, results: Any, wanted: Wanted, x: Tensor, scan: Scan) -> Any:
    return _gradient(lib, g[0], results[0], wanted, x, None, None, scan, scale=results[1])


@operation("logcumsumexp", gradient=_scaled_gradient, reads={"x": "x"}, saves=(0, 1), hidden=1, batch=_batch)
def with_scale(x: Tensor, scan: Scan, needed: Needed) -> tuple[Tensor, Tensor | None]:
    """The scale is sum(exp(x - result)). It would be 1, but results near -1e9 have no digits left for log(3).

    The reference's gradient finds it again.
    """
    return torch.empty_like(x), torch.empty_like(x, dtype=working_dtype(x.dtype)) if needed[1] else None


@operation("scan_gradient", batch=_batch)
def backward(
    first: Tensor, g: Tensor, initial: Tensor | None, result: Tensor, scale: Tensor | None, scan: Scan,
    wants_first: bool,
) -> tuple[Tensor | None, Tensor | None]:  # fmt: skip
    """The gradients for the first operand and for a recurrence's second, outside autograd."""
    for_second = torch.empty_like(result) if scan.kind in RECURRENCES else None
    return torch.empty_like(result, dtype=g.dtype) if wants_first else None, for_second
