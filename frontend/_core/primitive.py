"""The definition of a primitive: its kind, type rule, NumPy and GPU forms, and derivative rules."""

import enum
import inspect
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from frontend._core.op import AS_PART, AS_VIEW, BY_FORM, BY_GATHER, BY_UPDATE, NEVER, Op
from frontend._core.types import Type


class Kind(enum.Enum):
    """How the compiler may treat a primitive."""

    INPUT = enum.auto()  # a stored value, or a placeholder
    SCALAR = enum.auto()  # a number that kernels take as an argument
    IOTA = enum.auto()
    ELEMENTWISE = enum.auto()
    VIEW = enum.auto()
    GATHER = enum.auto()
    CHECK = enum.auto()  # elementwise, but it must see every element exactly as it is
    REDUCE = enum.auto()
    SCAN = enum.auto()
    UPDATE = enum.auto()  # its first operand, changed through a view
    CONCATENATE = enum.auto()
    PIECEWISE = enum.auto()  # what the compiler makes of a write or a concatenation, to fuse it
    ELIMINATION = enum.auto()  # what the compiler makes of `solve` or `det` for tiny matrices
    CALL = enum.auto()  # a library routine or a plugin
    PART = enum.auto()  # one output of a call that has several
    OVERRIDE = enum.auto()  # its first operands as they are, with a derivative rule of its own


# Kinds whose values may be recomputed instead of stored: they give the same bits every time.
RECOMPUTABLE = frozenset((Kind.SCALAR, Kind.IOTA, Kind.ELEMENTWISE, Kind.VIEW, Kind.GATHER, Kind.PIECEWISE))

_BY_KIND = {Kind.GATHER: BY_GATHER, Kind.UPDATE: BY_UPDATE}

OUTPUT = -1  # in `Reverse.saves`, the node's own value


class Call(NamedTuple):
    """What a reverse rule knows of the forward op. Values that were not saved are None."""

    args: Sequence[Any]
    out: Any
    types: Sequence[Type]
    params: Any
    dynamic: Any
    # The backward walk sets the rest, to treat zero times infinity. See `_ir.autodiff.dependence`.
    times: Any = None  # the product of a gradient and a partial, if not `chain`
    live: Sequence[Any] = ()  # for a rule that walks a program: a mask for each gradient, or tangent
    varies: Sequence[Any] = ()  # and where needed, one for each operand and then each result
    traits: Sequence[int] = ()  # those of each operand, then of the result


class Reverse(NamedTuple):
    """A reverse-mode rule. `wanted` says which operands need a gradient.

    A gradient may be None for zero, and may have the shape that its operand was broadcast to.
    """

    saves: Callable[[Sequence[bool]], Iterable[int]]
    gradients: Callable[[Any, Call, Sequence[bool]], Sequence[Any]]


@dataclass(eq=False, slots=True)
class Primitive(Op):
    name: str
    kind: Kind
    type_rule: Callable[..., Type]  # (params, *operand types)
    numpy: Any = None  # a ufunc, or a function of (params, *operands)
    # Elementwise: a Triton expression, one for each kind of dtype, or a function that builds one.
    triton: str | Mapping[str, str] | Callable[..., str] | None = None
    torch: Callable[..., Any] | None = None  # a function of (params, *operands), for what is not generated
    reverse: Reverse | None = None
    # (tangents, call), with the values that `reverse` saves. By default, `reverse` is transposed.
    forward: Callable[[Sequence[Any], Call], Any] | None = None
    # (params, operands, which have the batch axis in front). Only a call needs one: by default it loops.
    batch: Callable[[Any, Sequence[Any], Sequence[bool]], Any] | None = None
    # Elementwise, from `per_operand`: values that are zero where the slope for that operand is not finite.
    poles: Reverse | None = None
    # For a call: gives for each result None or a boolean that is true where it has no derivative.
    undefined: Callable[[Call], Sequence[Any]] | None = None
    # For an op that runs a program: (params, the operands' traits) gives the program and its inputs' traits.
    body: Callable[[Any, Sequence[int]], tuple[Any, Sequence[int]]] | None = None
    # For an op with a `body`: (params, a result's place) gives the params that square that result, or None.
    squaring: Callable[[Any, int], Any] | None = None
    overwrites: int | None = None  # the operand whose buffer becomes the result
    numbers: Container[int] = ()  # operands that a call takes as Python numbers when they are scalars
    foreign: bool = False  # a plugin: its forms also take `needed`, and their results are checked
    is_ours: bool = True  # false for a user's plugin
    is_built_in: bool = True  # frontend's own source defines it
    is_declared: bool = False  # a family's operation, whose results are new and have its types
    is_trusted: bool = False  # a library routine that is bound as a user's plugin is
    effect: bool = False  # it must run exactly once, in its turn
    reports: bool = False  # a call whose launches may meet bad input
    replayable: bool = False  # a call that only queues work on the device, so a CUDA graph can repeat it
    # (params, the operands' traits) gives the outputs that its rule reads. None is all of them.
    saved_parts: Callable[[Any, Sequence[int]], Iterable[int]] | None = None
    hidden: int = 0  # how many of its last outputs serve only its rule, and may hold anything
    public: Any = None  # a plugin's function, by which rewrites know it

    def __post_init__(self) -> None:
        self.known_types, self.known_signatures, self.on_floats = {}, {}, None
        has_form = self.numpy is not None and not self.foreign
        by_form = _BY_KIND.get(self.kind, BY_FORM) if has_form else NEVER
        self.on_host = AS_VIEW if self.kind is Kind.VIEW else AS_PART if self.kind is Kind.PART else by_form

    def __repr__(self) -> str:
        return self.name


_SAVED_BY_NAME = {"x": 0, "y": 1, "z": 2, "out": OUTPUT}


def per_operand(*rules: Callable[..., Any] | None, then: Callable[..., Any] | None = None) -> Reverse:
    """A reverse rule from one function for each operand, or None where the gradient is zero.

    The functions' parameter names say what they need, and so what the tape keeps: the operands
    `x`, `y` and `z`, the result `out`, the incoming gradient `g`, and the `call`.
    `then(g, value, call)` turns a function's value into the gradient.
    """
    needs = [tuple(inspect.signature(rule).parameters) if rule else () for rule in rules]

    def saves(wanted: Sequence[bool]) -> list[int]:
        used = (name for names, want in zip(needs, wanted) if want for name in names)
        return [_SAVED_BY_NAME[name] for name in used if name in _SAVED_BY_NAME]

    def gradients(g: Any, call: Call, wanted: Sequence[bool]) -> list[Any]:
        known = dict(zip("xyz", call.args), g=g, call=call, out=call.out)
        results: list[Any] = [None] * len(wanted)
        for position, (rule, names, want) in enumerate(zip(rules, needs, wanted)):
            if want and rule:
                value = rule(*[known[name] for name in names])
                results[position] = then(g, value, call) if then else value
        return results

    return Reverse(saves, gradients)
