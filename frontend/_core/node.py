"""Nodes of the graph, and who holds them.

A node's value never changes. It is pending (`args` are the work still to do) until a flush stores it.
Gradient history is a separate set of edges, which the tapes in `marks` keep.
"""

import collections
import functools
import itertools
import threading
from collections.abc import Callable
from typing import Any
from weakref import ref

import numpy as np

from _tritonops.caches import remember
from frontend._core.dtypes import part_dtype
from frontend._core.location import Position
from frontend._core.numbers import RunTimeNumber
from frontend._core.primitive import Kind, Primitive
from frontend._core.types import Type, array_type, require_same_device

next_serial = itertools.count().__next__
FEWEST_READERS_TO_PRUNE = 16
_pruning = threading.Lock()
blank = object.__new__

# Filled by `elementwise`, so that derivative rules can be written as formulas.
operators: dict[str, Callable[..., "Node"]] = {}


def _operator(name: str, reflected: bool = False) -> Callable[["Node", "Node | float"], "Node"]:
    if reflected:
        return lambda self, other: operators[name](other, self)
    return lambda self, other: operators[name](self, other)


class Node:
    """Make one with `new_node`: a call of `__init__` would add a third to the cost of recording an op."""

    __slots__ = (
        "__weakref__", "args", "buffer", "depth", "dynamic", "marks", "op", "owners", "params",
        "passed_over", "position", "readers", "serial", "type",
    )  # fmt: skip
    op: Primitive
    args: tuple["Node", ...]
    params: Any
    type: Type
    dynamic: Any  # a scalar's value, perhaps not yet rounded, or a slice's starts: no part of a plan's key
    serial: int  # operands always have lower ones; a literal's is negative
    buffer: Any
    owners: int  # the `Cell`s on this node
    readers: list[ref["Node"]]  # nodes that have it as an operand. Some may since be stored or gone
    marks: dict[Any, Any] | None  # its entry on each tape that follows it
    position: Position | None
    passed_over: bool  # a flush computed it and chose not to store it
    depth: int  # an upper bound on the length of the pending chain

    def store(self, buffer: Any) -> None:
        """Give the node its value, and drop the work that led to it."""
        self.buffer = buffer
        self.depth = 0
        self.args = ()

    def pending_readers(self) -> list["Node"]:
        return [reader for link in self.readers if (reader := link()) is not None and reader.args]

    def prune_readers(self) -> None:
        """Drop the stale links if they are the greater part. Other threads may be adding to the list."""
        if not _pruning.locked():
            with _pruning:
                links = self.readers[:]
                live = [link for link in links if (reader := link()) is not None and reader.args]
                if 2 * len(live) <= len(links):
                    self.readers[: len(links)] = live

    @property
    def shape(self) -> tuple[int, ...]:
        return self.type.shape

    @property
    def dtype(self) -> np.dtype:
        return self.type.dtype

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __and__, __or__ = _operator("bitwise_and"), _operator("bitwise_or")

    def __neg__(self) -> "Node":
        return operators["negative"](self)

    def __invert__(self) -> "Node":
        return operators["invert"](self)


def new_node(op: Primitive, args: tuple[Node, ...], params: Any, type: Type, dynamic: Any = None) -> Node:
    """A node that no tape knows of. `namespace.shortcuts` repeats these lines, for speed."""
    node = Node()
    node.op = op
    node.args = args
    node.params = params
    node.type = type
    node.dynamic = dynamic
    node.serial = next_serial()
    node.buffer = node.marks = node.position = None
    node.owners = depth = 0
    node.readers = []
    node.passed_over = False
    if args:
        link = ref(node)
        for arg in args:
            readers = arg.readers
            if readers and (count := len(readers)) >= FEWEST_READERS_TO_PRUNE and not count & (count - 1):
                arg.prune_readers()
            readers.append(link)
            if arg.depth > depth:
                depth = arg.depth
    node.depth = depth + 1
    return node


class Cell:
    """Counts as an owner of a node. Arrays hold their values through one, and so do tapes.

    A flush may overwrite a buffer that has no owner and no pending reader, so code that keeps a
    node across anything that can flush must keep it in a Cell.
    """

    __slots__ = ("__weakref__", "node", "serial", "type")

    def __init__(self, node: Node) -> None:
        node.owners += 1
        self.node = node
        self.type = node.type
        self.serial = next_serial()

    @property
    def root(self) -> "Cell":
        """The cell whose memory this one shows."""
        return self

    def through(self, steps: Any) -> Node:
        """A view of the value."""
        node = self.node
        for op, params, starts in steps:
            node = apply(op, (node,), params, starts)
        return node

    def replace(self, node: Node) -> None:
        node.owners += 1
        old, self.node = self.node, node
        old.owners -= 1

    def __del__(self) -> None:
        try:
            self.node.owners -= 1
        except AttributeError:  # an interrupt came before it had a node
            pass


def apply(op: Primitive, args: tuple[Node, ...], params: Any = (), dynamic: Any = None) -> Node:
    """Record `op`, on the graph and on every tape that follows one of `args`."""
    if len(args) == 1:
        key: tuple[Any, ...] = (params, args[0].type)
    elif len(args) == 2:
        key = (params, args[0].type, args[1].type)
    else:
        key = (params, *[arg.type for arg in args])
    node = new_node(op, args, params, op.known_types.get(key) or _infer(op, key), dynamic)
    for arg in args:
        if arg.marks:
            tell_tapes(node, args)
            break
    return node


def tell_tapes(node: Node, args: tuple[Node, ...]) -> None:
    if node.type.is_float:
        tapes: Any = None
        for arg in args:
            if arg.marks:
                tapes = arg.marks if tapes is None else tapes | arg.marks
        for tape in tapes or ():
            tape.record(node, args)


def _infer(op: Primitive, key: tuple[Any, ...]) -> Type:
    require_same_device(op.name, *(type.device for type in key[1:]))
    return remember(op.known_types, key, op.type_rule(*key))


INPUT = Primitive("input", Kind.INPUT, lambda type: type)
PLACEHOLDER = Primitive("placeholder", Kind.INPUT, lambda type: type)
SCALAR = Primitive("scalar", Kind.SCALAR, lambda type: type)
PART = Primitive("part", Kind.PART, lambda index, whole: whole.parts[index])


def stored(type: Type, buffer: Any) -> Node:
    node = new_node(INPUT, (), (), type)
    node.store(buffer)
    return node


def placeholder(type: Type) -> Node:
    """A node with a type and no value. What depends on it can be recorded, but not read."""
    return new_node(PLACEHOLDER, (), (), type)


@functools.cache
def _scalar_type(dtype: np.dtype, device: str) -> Type:
    return array_type((), dtype, device)


def scalar(value: Any, dtype: np.dtype, device: str) -> Node:
    """A `RunTimeNumber` stays as it is, for `jit` to fill in."""
    if type(value) is RunTimeNumber and dtype.kind == "c":  # a replay passes its numbers in 8 bytes each
        parts = (scalar(part, part_dtype(dtype), device) for part in (value.real, value.imag))
        return operators["complex"](*parts)
    number = value if type(value) is RunTimeNumber else dtype.type(value)
    return new_node(SCALAR, (), (), _scalar_type(dtype, device), number)


_NO_READERS: Any = collections.deque(maxlen=0)


def literal(value: Any, type: Type) -> Node:
    """A scalar that is only ever an operand. Any number of ops may share it: a plan has one for each use."""
    node = new_node(SCALAR, (), type.dtype.type.__name__, type, value)
    node.serial, node.readers = -1, _NO_READERS
    return node
