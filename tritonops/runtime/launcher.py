"""Launch a Triton kernel without paying for Triton's dispatch on every call."""

import functools
import linecache
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from _tritonops import cards
from _tritonops.triton_mode import interpreting
from tritonops.runtime import tuning, writes
from tritonops.runtime.internals import obstacle
from tritonops.runtime.triton_cache import despite_the_cache


@dataclass(slots=True)
class Counts:
    launches: int = 0
    compiles: int = 0
    kernels: set[Hashable] = field(default_factory=set)  # all that were needed, even if found on disk


counts = Counts()


class DirectCall(NamedTuple):
    """A compiled kernel, and the function of a grid and raw arguments that launches it."""

    binary: Any
    device: int
    run: Callable[[Sequence[int], Sequence[Any]], None]


_GridFunction = Callable[[dict[str, Any]], Sequence[int]]
# Direct calls by specialisation; the constexpr and the other specialising positions; the kernel.
_Positions = tuple[dict[tuple[Any, ...], DirectCall], list[int], list[int], Any]
# By id, as hashing a kernel takes a lock. Holding the kernel keeps its id from being reused.
_specialising: dict[tuple[int, int], _Positions] = {}
_INTEGERS = ("i32", "i64", "u32", "u64")
_DEFAULT_OPTIONS = {"enable_fp_fusion": True}  # Triton 3.9 warns that its own default will change


def launch(kernel: Any, grid: Sequence[int] | _GridFunction, *args: Any, **options: Any) -> None:
    """Run `kernel[grid](*args, **options)` on the tensors' device and its current stream.

    The first call of each specialisation goes through Triton; later ones call the compiled kernel
    directly. Pass run-time arguments by position. `options` are constexprs and Triton's launch
    options, of which `enable_fp_fusion` is on unless given. An empty grid launches nothing.

    `grid` may be a function of a dict of the kernel's arguments by name. The dict includes the values that
    `triton.autotune` and `triton.heuristics` choose. Kernels under those always go through Triton, and
    what they write while their configurations are timed is put back.
    """
    if watch := writes.current.get():
        writes.report(watch, kernel, args, options)
    if not callable(grid):
        launch_on(kernel, three_axes(grid), args, options)
    elif tuning.is_wrapper(kernel):
        counts.launches += 1
        _launch_indirectly(kernel, lambda named: three_axes(grid(named)), args, options)
    else:
        launch_on(kernel, three_axes(grid(tuning.by_name(kernel, args, options))), args, options)


def three_axes(grid: Sequence[int]) -> tuple[int, ...]:
    axes = len(grid)
    if not 1 <= axes <= 3:
        raise ValueError(f"launch: a grid has 1 to 3 axes, got {tuple(grid)}")
    return grid[0], grid[1] if axes > 1 else 1, grid[2] if axes > 2 else 1


def launch_on(
    kernel: Any, grid: Sequence[int], args: Sequence[Any], options: dict[str, Any]
) -> DirectCall | None:
    """Returns the direct call that would repeat this launch, if there is one."""
    if 0 in grid:
        return None
    counts.launches += 1
    known = _specialising.get((id(kernel), len(args)))
    if known is None:
        if interpreting() or tuning.is_wrapper(kernel):
            _launch_indirectly(kernel, grid, args, options)
            return None
        known = _specialising[id(kernel), len(args)] = _specialising_positions(kernel, len(args))

    # The key holds all that Triton specialises on: a compiled kernel checks nothing.
    direct_calls, constexprs, variables, _ = known
    key: list[Any] = [*options.items(), *map(type, options.values())]
    raw = list(args)
    on_device = False
    for position in constexprs:
        key += type(args[position]), args[position]
    for position in variables:
        arg = args[position]
        if isinstance(arg, Tensor):
            device, pointer = arg.get_device(), arg.data_ptr()
            key += arg.dtype, device, pointer & 15 == 0
            if device >= 0:  # host tensors stay objects, so that Triton refuses those that are not pinned
                raw[position] = pointer
                on_device = True
        elif type(arg) is int:
            key += int, arg == 1, arg & 15 == 0, -(2**31) <= arg < 2**31, arg < 2**63
        elif arg is None or type(arg) in (float, bool):
            key.append(type(arg))
        else:
            _launch_through_triton(kernel, grid, args, options)
            return None

    call = direct_calls.get(tuple(key))
    if call is not None:
        call.run(grid, raw)
        return call
    call = _launch_through_triton(kernel, grid, args, options)
    if call is not None and on_device:
        direct_calls[tuple(key)] = call
    return call


def _allows_private_calls(kernel: Any) -> bool:
    return hasattr(kernel, "params") and not obstacle()  # an autotuner has no `params`


def _specialising_positions(kernel: Any, count: int) -> _Positions:
    params = kernel.params[:count] if _allows_private_calls(kernel) else ()
    constexprs = [i for i, param in enumerate(params) if param.is_constexpr]
    fixed = [
        i
        for i, param in enumerate(params)
        if param.annotation_type.startswith("fp")
        or (param.annotation_type in _INTEGERS and param.do_not_specialize)
    ]
    return {}, constexprs, [i for i in range(len(params)) if i not in constexprs + fixed], kernel


def kernel_from_source(source: str, name: str, label: str) -> Any:
    """The kernel `name` defined by `source`. `label` must be unique to the source."""
    filename = f"<{label}>"
    # Triton reads a kernel's text through linecache; an entry with no mtime is never expired.
    linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
    namespace: dict[str, Any] = {"__name__": label}
    exec(compile(source, filename, "exec"), namespace)
    kernel = namespace[name]
    if interpreting():
        kernel.rewrite()  # reads the text now, while it is certain to be there
    return kernel


def _launch_indirectly(kernel: Any, grid: Any, args: Sequence[Any], options: dict[str, Any]) -> None:
    (_interpret if interpreting() else _launch_through_triton)(kernel, grid, args, options)


def _interpret(kernel: Any, grid: Any, args: Sequence[Any], options: dict[str, Any]) -> None:
    from tritonops.runtime import interpreter

    with tuning.timing_undone(kernel, args, options):
        counts.compiles += interpreter.run(kernel, grid, args, _DEFAULT_OPTIONS | options)


@functools.cache
def _require_usable(device: int | None) -> None:
    if reason := cards.obstacle(device):
        raise RuntimeError(f"launch: {reason}. With TRITON_INTERPRET=1, kernels run on CPU tensors")


def _launch_through_triton(
    kernel: Any, grid: Any, args: Sequence[Any], options: dict[str, Any]
) -> DirectCall | None:
    """Launch by the public route, and return a direct call for this specialisation if there is one."""
    devices = {arg.device for arg in args if isinstance(arg, torch.Tensor) and arg.is_cuda}
    if len(devices) > 1:
        raise ValueError(f"launch: tensors are on different devices: {', '.join(sorted(map(str, devices)))}")
    device = devices.pop().index if devices else None
    _require_usable(device)
    device = torch.cuda.current_device() if device is None else device
    options = _DEFAULT_OPTIONS | options
    with torch.cuda.device(device):
        if _allows_private_calls(kernel):  # compile and load first, so that a retry cannot launch twice
            load = lambda: getattr(kernel.warmup(*args, grid=grid, **options), "run", None)  # noqa: E731
            counts.compiles += despite_the_cache(kernel, load)[1]
        with tuning.timing_undone(kernel, args, options):
            binary = kernel[grid](*args, **options)
    is_new = id(binary) not in counts.kernels
    counts.kernels.add(id(binary))
    if not _allows_private_calls(kernel):
        counts.compiles += is_new  # counts a hit on disk too: only the private API tells them apart
        return None

    if not all(hasattr(binary, name) for name in ("run", "function", "packed_metadata")):
        return None
    named = kernel.params[len(args) :]
    if not all(param.is_constexpr for param in named):
        return None
    constants = [options.get(param.name, param.default) for param in named]
    run, metadata = binary.run, binary.packed_metadata
    current_device, current_stream = torch._C._cuda_getDevice, torch._C._cuda_getCurrentRawStream

    def call(grid: Sequence[int], raw: Sequence[Any]) -> None:
        if current_device() == device:
            # The closure must hold `binary`: from Triton 3.8, collecting it unloads the function.
            run(*grid, current_stream(device), binary.function, metadata, None, None, None, *raw, *constants)
        else:
            with torch.cuda.device(device):
                call(grid, raw)

    return DirectCall(binary, device, call)
