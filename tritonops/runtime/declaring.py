"""What a family declares. torch's autograd, `torch.library` and `frontend.nn` are derived from it.

A family has operations and functions. An `Operation` is one step that the kernels take. A function has the
public signature and the checks, and calls operations. Functions and rules are written against a `Library`,
so the same code serves tensors and frontend's arrays. Both are annotated `Tensor` here.
"""

import functools
import importlib
import inspect
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor

from tritonops.runtime.operands import FLOATS, Placed
from tritonops.runtime.shapes import Shape

Rule = Callable[..., Any]
Wanted = Sequence[bool]  # for each operand, whether it needs a gradient
Needed = tuple[bool, ...]  # for each result, whether anything will read it


@functools.cache
def engine(family: str, kernels: bool) -> ModuleType:
    """A family's module `launchers`, or `reference`. Imported late, as only `launchers` needs Triton."""
    return importlib.import_module(f"{family}.{'launchers' if kernels else 'reference'}")


@dataclass(eq=False)
class Operation:
    """A function that the family's `launchers` and `reference` both have.

    It takes its operands, which are tensors or None, and then static arguments: numbers, strings, and
    NamedTuples of those. If the last is named `needed`, results whose flag in it is false may be None.

    name: as `explain` shows it.
    allocate: has the function's name and signature, and makes its results without their values.
    gradient(lib, g, results, wanted, *arguments): the first operands' gradients, None for zero. For several
        results, `g` and `results` are tuples, and `g` has None for unused ones. With no rule the results are
        constants to torch, except that a gradient for an operand in `reads` is refused.
    reads: for each operand that has a gradient, the operands that it depends on. The others come as None.
    outlines: operands of which the gradient needs the layout alone, for `Library.zeros_like`.
    saves: the results that the rules read. The others come as None. They are always `needed` for a tape.
    hidden: how many of the last results serve only the rules. The caller does not get them.
    constants: floating-point results that have no gradient.
    tangents(lib, tangents, results, *arguments): for frontend's forward mode, where `gradient` cannot be
        transposed. It gets all that `reads` names.
    batch(lib, run, mapped, *arguments): for `vmap`, where the mapped operands and all results have the batch
        axis first. `run` is the operation. With no rule, or if it returns None, `run` is called in a loop.
    order(*static): the axes of the results in memory order, if they are not row-major.
    overwrites: operands that it updates in place. If it has no other result, the caller gets the new value.
    plain: autograd sees through the reference, which therefore has derivatives of any order and mode.
    """

    name: str
    allocate: Callable[..., Any]
    gradient: Rule | None = None
    reads: Mapping[str, str] = field(default_factory=dict)
    outlines: tuple[str, ...] = ()
    saves: tuple[int, ...] = ()
    hidden: int = 0
    constants: tuple[int, ...] = ()
    tangents: Rule | None = None
    batch: Rule | None = None
    order: Callable[..., Shape] | None = None
    overwrites: tuple[str, ...] = ()
    plain: bool = False

    def __post_init__(self) -> None:
        self.signature = inspect.signature(self.allocate)
        kinds = {name: parameter.annotation for name, parameter in self.signature.parameters.items()}
        self.operands = [
            name for name, kind in kinds.items() if kind in (Tensor, Tensor | None, Tensor | float)
        ]
        self.static = [name for name in kinds if name not in (*self.operands, "needed")]
        self.takes_needed = "needed" in kinds
        self.numbers = [place for place, kind in enumerate(kinds.values()) if kind == Tensor | float]
        self.lead = list(kinds.values()).index(Tensor)  # the operand that tells the device
        self.written = [self.operands.index(name) for name in self.overwrites]
        self.implementation = functools.cache(self._implementation)

    def _implementation(self, kernels: bool) -> Callable[..., Any]:
        return getattr(engine(self.allocate.__module__.rpartition(".")[0], kernels), self.allocate.__name__)

    def read_for(self, wanted: Wanted) -> list[int]:
        """The positions of the operands that the `wanted` gradients read."""
        names = " ".join(self.reads.get(name, "") for name, want in zip(self.operands, wanted) if want)
        return [place for place, name in enumerate(self.operands) if name in names.split()]


def refuse_second_derivative(op: str, remedy: str = "") -> NoReturn:
    raise NotImplementedError(f"{op}: the second derivative is not implemented{remedy and '; '}{remedy}")


class Library(dict[Operation, Callable[..., Any]]):
    """What differs between tensors and arrays. `lib[operation]` runs or records it, with its gradient.

    Shapes, indexing, arithmetic, `reshape`, `sum` and what else the two have alike need nothing from here.
    Dtypes are torch's in both. A method that takes `data` puts its result on the device of `data`.
    """

    xp: Any  # torch, or frontend's NumPy functions
    is_lazy: bool  # true for frontend's arrays, false for tensors
    # Only frontend's library has these: conversion to arrays, three transforms, and a scatter-add of rows.
    arrays: Callable[..., Any]
    scan: Callable[..., Any]
    jvp: Callable[..., Any]
    vjp: Callable[..., Any]
    scattered: Callable[..., Any]

    def __missing__(self, operation: Operation) -> Callable[..., Any]:
        return self.setdefault(operation, self.derive(operation))

    def derive(self, operation: Operation) -> Callable[..., Any]:
        raise NotImplementedError

    def uses_reference(self, x: Tensor) -> bool:
        raise NotImplementedError

    def alike(
        self, op: str, operands: Mapping[str, Any], dtypes: Container[torch.dtype] = FLOATS, large: str = ""
    ) -> Sequence[Tensor]:
        """The operands, of one of `dtypes` and on one device. Tensors must be so, and arrays are promoted.

        The `large` one keeps a narrower float dtype, as converting it would read all of it.
        """
        raise NotImplementedError

    def reals(self, op: str, name: str, values: Any, data: Tensor) -> Tensor:
        """Convert real numbers in any form: a list, an array or a tensor."""
        raise NotImplementedError

    def booleans(self, op: str, name: str, values: Any, data: Tensor) -> Tensor:
        """Check that `values` are booleans, and upload them if they are on the host."""
        raise NotImplementedError

    def arange(self, stop: int, data: Tensor) -> Tensor:
        raise NotImplementedError

    def known(self, values: Any) -> np.ndarray | None:
        """`values` as a NumPy array if the host can read them without waiting for the device, else None."""
        raise NotImplementedError

    def integers(self, op: str, name: str, values: Any, data: Tensor) -> Placed:
        """Convert integers in any form.

        If the host can read them, the result is an int64 NumPy array, whose range the caller checks.
        Otherwise they stay on the device, and the kernel checks them.
        """
        raise NotImplementedError

    def lengths(
        self, data: Tensor, frames: Any, counts: Any, limits: Shape
    ) -> tuple[Tensor, Tensor, int] | None:
        """A fast path for a loss's input and label lengths. `limits` are N and the bound of each.

        Returns both lengths, valid for the next operation only, and a bound on the counts. For unusual forms
        and bad values it returns None, and the caller falls back to `integers` and its own checks.
        """
        return None

    def placed(self, data: Tensor, *integers: Placed | None) -> Sequence[Any]:
        """The results of `integers`, on the device."""
        raise NotImplementedError

    def indices(self, data: Tensor, integers: Placed) -> Tensor:
        """As `placed`, in int32 or int64 and with memory of its own."""
        raise NotImplementedError

    def resident(self, values: np.ndarray, data: Tensor) -> Tensor:
        """A constant table. It is copied to each device only once."""
        raise NotImplementedError

    def uniform(self, op: str, rng: Any, shape: Shape, data: Tensor) -> Tensor:
        """Draws from [0, 1), in the working dtype of `data`."""
        raise NotImplementedError

    def dtype(self, x: Tensor) -> torch.dtype:
        raise NotImplementedError

    def strides(self, x: Tensor) -> Shape:
        raise NotImplementedError

    def cast(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        raise NotImplementedError

    def detached(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def copied(self, x: Tensor) -> Tensor:
        """A copy that an operation may overwrite."""
        raise NotImplementedError

    def zeros_like(self, outline: Tensor, data: Tensor) -> Tensor:
        """Zeros in the layout and dtype of `outline`, which need have no values."""
        raise NotImplementedError

    def product(self, a: Tensor, b: Tensor) -> Tensor:
        """`a @ b`, whatever autocast says."""
        raise NotImplementedError

    def softmax(self, x: Tensor) -> Tensor:
        """Over the last axis."""
        raise NotImplementedError
