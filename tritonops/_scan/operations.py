"""The scans and their gradients, for tensors. frontend has scans of its own, which fuse."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from tritonops._library import operation
from tritonops._scan.arguments import Scan, empty_state
from tritonops._scan.formulas import gradients, last_steps, widened
from tritonops._scan.kinds import RECURRENCES
from tritonops.runtime.declaring import Library, Needed, Wanted
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.folding import mapped_size
from tritonops.runtime.gradients import needs_autograd


def scanned(
    lib: Library, scan: Scan, first: Tensor, second: Any = None, initial: Any = None, resets: Any = None
) -> Tensor:
    """Run a differentiable scan. The result has the dtype of `second`, or else of `first`."""
    if scan.kind == "logsumexp" and not lib.uses_reference(first):
        return lib[with_scale](first, resets, scan, (True, False))
    dtype = (first if second is None else second).dtype
    return lib[running_sums if scan.kind == "sum" else running](first, second, initial, resets, scan, dtype)


def _batch(lib: Library, run: Callable[..., Any], mapped: Sequence[bool], *args: Any) -> Any:
    """The mapped axis is one more that is not scanned."""
    size, scan = mapped_size(mapped, args), args[len(mapped)]
    operands = [
        x if is_mapped or x is None else x.expand(size, *x.shape) for x, is_mapped in zip(args, mapped)
    ]
    return run(*operands, scan._replace(axis=scan.axis + 1), *args[len(mapped) + 1 :])


def _sum_gradient(lib: Library, g: Tensor, _: None, wanted: Wanted, *args: Any) -> Any:
    resets, (kind, axis, reverse, exclusive) = args[3], args[4]
    stops = None if resets is None else last_steps(resets, args[4])
    return [lib[running_sums](g, None, None, stops, Scan(kind, axis, not reverse, exclusive), g.dtype)]


def _gradient(
    lib: Library, g: Tensor, result: Tensor, wanted: Wanted, first: Tensor, second: None, initial: Any,
    resets: Any, scan: Scan, dtype: Any = None, scale: Tensor | None = None, final_g: Tensor | None = None,
) -> Any:  # fmt: skip
    is_recorded = needs_autograd(first, g, result, final_g)
    if scan.kind == "prod":
        return [_product_gradient(lib, scan, first, g, resets, result, is_recorded)]
    if result.is_complex():  # kernels cannot see a lazy conjugate, and the formulas call them too
        g, final_g = g.resolve_conj(), None if final_g is None else final_g.resolve_conj()
    if is_recorded or lib.uses_reference(first) or not result.numel():
        run, x, g = functools.partial(scanned, lib), widened(first), widened(g)
        rounded = first.itemsize == 2 and scan.kind == "logsumexp"
        y = run(scan, x, resets=resets) if rounded else widened(result)
        found = gradients(run, scan, x, g, y, initial, resets, final_g)
    else:
        wants_initial = initial is not None and wanted[2]
        found = lib[backward](
            first, g, initial, resets, result, scale, final_g, scan, wanted[0], wants_initial
        )
    return [x if want else None for x, want in zip(found, wanted)] if scan.kind in RECURRENCES else found[:1]


def _product_gradient(
    lib: Library, scan: Scan, x: Tensor, g: Tensor, resets: Any, result: Tensor, is_recorded: bool
) -> Tensor:
    if is_recorded:  # take only derivatives from the formula, as its factors may overflow
        exact = _product_gradient(lib, scan, x.detach(), g.detach(), resets, result.detach(), False)
        run, wide = functools.partial(scanned, lib), x.double()
        (formula,) = gradients(run, scan, wide, g.double(), run(scan, wide, resets=resets), None, resets)
        return _WithValue.apply(formula.to(exact.dtype), exact)
    if x.itemsize == 2:  # a rounded product may be 0 or inf
        result = lib[running](x, None, None, resets, scan, torch.float32)
    return lib[backward](x, g, None, resets, result, None, None, scan, True, False)[0]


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
    first: Tensor, second: Tensor | None, initial: Tensor | None, resets: Tensor | None, scan: Scan,
    dtype: torch.dtype,
) -> Tensor:  # fmt: skip
    return torch.empty_like(first if second is None else second, dtype=dtype)


_READS = dict.fromkeys(("first", "second", "initial"), "first initial resets")
running_sums = operation("cumsum", gradient=_sum_gradient, reads={"first": "resets"}, batch=_batch)(forward)
running = operation("scan", gradient=_gradient, reads=_READS, saves=(0,), batch=_batch)(forward)


def _final_gradient(lib: Library, g: Any, results: Any, wanted: Wanted, *args: Any) -> Any:
    (first, _, initial, resets, scan), h = args, results[0]
    for_h = h.new_zeros(()).expand_as(h) if g[0] is None else g[0]
    return _gradient(lib, for_h, h, wanted, first, None, initial, resets, scan, final_g=g[1])


@operation("scan_with_final", gradient=_final_gradient, reads=_READS, saves=(0,), batch=_batch)
def with_final(
    first: Tensor, second: Tensor, initial: Tensor | None, resets: Tensor | None, scan: Scan
) -> tuple[Tensor, Tensor]:
    """A recurrence of at least one step, and its last state before that is rounded."""
    result = torch.empty_like(second)
    return result, empty_state(result, scan)


def _scaled_gradient(lib: Library, g: Any, results: Any, wanted: Wanted, *args: Any) -> Any:
    x, resets, scan = args
    return _gradient(lib, g[0], results[0], wanted, x, None, None, resets, scan, scale=results[1])


@operation(
    "logcumsumexp", gradient=_scaled_gradient, reads={"x": "x resets"}, saves=(0, 1), hidden=1, batch=_batch
)
def with_scale(x: Tensor, resets: Tensor | None, scan: Scan, needed: Needed) -> tuple[Tensor, Tensor | None]:
    """logcumsumexp, and the scale sum(exp(x - result)), by which its gradient corrects for rounding.

    The scale would be 1, but results near -1e9 have no digits left for log(3). The reference recomputes it.
    """
    return torch.empty_like(x), torch.empty_like(x, dtype=working_dtype(x.dtype)) if needed[1] else None


@operation("scan_gradient", batch=_batch)
def backward(
    first: Tensor, g: Tensor, initial: Tensor | None, resets: Tensor | None, result: Tensor,
    scale: Tensor | None, final_g: Tensor | None, scan: Scan, wants_first: bool, wants_initial: bool,
) -> tuple[Tensor | None, Tensor | None, Tensor | None]:  # fmt: skip
    """The gradients for the first operand, and for a recurrence's other two, outside autograd."""
    return (
        torch.empty_like(result, dtype=g.dtype) if wants_first else None,
        torch.empty_like(result) if scan.kind in RECURRENCES else None,
        empty_state(result, scan) if wants_initial else None,
    )
