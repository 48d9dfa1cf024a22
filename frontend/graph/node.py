"""Nodes of the graph, and who holds them.

A node's value never changes. It is pending (`args` are the work still to do) until a flush stores it.
Gradient history is a separate set of edges, which the tapes in `marks` keep.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any
from weakref import ref

import numpy as np

from frontend.graph.location import Position
from frontend.graph.primitive import Kind, Primitive
from frontend.graph.types import Type, array_type, require_same_device

next_serial = itertools.count().__next__
_REMEMBERED_TYPES = 4096

# Filled by `elementwise`, so that derivative rules can be written as formulas.
operators: dict[str, Callable[..., "Node"]] = {}


def _operator(name: str, reflected: bool = False) -> Callable[["Node", "Node | float"], "Node"]:
    if reflected:
        return lambda self, other: operators[name](other, self)
    return lambda self, other: operators[name](self, other)


class Node:
    __slots__ = (
        "__weakref__", "args", "buffer", "depth", "dynamic", "marks", "op", "owners", "params",
        "passed_over", "pinned", "position", "readers", "serial", "type",
    )  # fmt: skip

    def __init__(
        self, op: Primitive, args: tuple["Node", ...], params: Any, type: Type, dynamic: Any = None
    ) -> None:
        self.op = op
        self.args = args
        self.params = params
        self.type = type
        self.dynamic = dynamic  # a scalar's value or a slice's starts: never part of a plan's key
        self.serial = next_serial()  # operands always have lower ones
        self.buffer: Any = None
        self.owners = 0  # the `Hold`s on this node
        self.readers: set[ref[Node]] = set()  # the pending nodes that have it as an operand
        self.marks: dict[Any, Any] | None = None  # its entry on each tape that follows it
        self.position: Position | None = None
        self.passed_over = False  # a flush computed it and chose not to store it
        # Upper bounds on the length of the pending chain, and on the stored bytes that it keeps alive.
        depth = pinned = 0
        for arg in args:
            readers = arg.readers
            readers.add(ref(self, readers.discard))
            if arg.depth > depth:
                depth = arg.depth
            pinned += arg.pinned
        self.depth: int = depth + 1
        self.pinned: int = pinned

    def store(self, buffer: Any) -> None:
        """Give the node its value, and drop the work that led to it."""
        self.buffer = buffer
        self.depth = 0
        self.pinned = self.type.nbytes
        args, self.args = self.args, ()
        for arg in args:
            arg.readers.discard(ref(self))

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


class Hold:
    """Counts as an owner of a node. Arrays hold their values through one, and so do tapes.

    A flush may overwrite a buffer that has no owner and no pending reader, so code that keeps a
    node across anything that can flush must keep it in a Hold.
    """

    __slots__ = ("node", "serial")

    def __init__(self, node: Node) -> None:
        node.owners += 1
        self.node = node
        self.serial = next_serial()

    def replace(self, node: Node) -> None:
        node.owners += 1
        old, self.node = self.node, node
        old.owners -= 1

    def __del__(self) -> None:
        self.node.owners -= 1


def apply(op: Primitive, args: tuple[Node, ...], params: Any = (), dynamic: Any = None) -> Node:
    """Record `op`, on the graph and on every tape that follows one of `args`."""
    key = [params]
    marked = False
    for arg in args:
        key.append(arg.type)
        if arg.marks:
            marked = True
    type = op.known_types.get(tuple(key)) or _infer(op, tuple(key))
    node = Node(op, args, params, type, dynamic)
    if marked and type.is_float:
        for tape in {tape: None for arg in args if arg.marks for tape in arg.marks}:
            tape.record(node, args)
    return node


def _infer(op: Primitive, key: tuple[Any, ...]) -> Type:
    require_same_device(op.name, *(type.device for type in key[1:]))
    type = op.type_rule(*key)
    if len(op.known_types) >= _REMEMBERED_TYPES:
        op.known_types.clear()
    op.known_types[key] = type
    return type


INPUT = Primitive("input", Kind.INPUT, lambda type: type)
PLACEHOLDER = Primitive("placeholder", Kind.INPUT, lambda type: type)
SCALAR = Primitive("scalar", Kind.SCALAR, lambda type: type)
PART = Primitive("part", Kind.PART, lambda index, whole: whole.parts[index])


def stored(type: Type, buffer: Any) -> Node:
    node = Node(INPUT, (), (), type)
    node.store(buffer)
    return node


def placeholder(type: Type) -> Node:
    """A node with a type and no value. What depends on it can be recorded, but not read."""
    return Node(PLACEHOLDER, (), (), type)


@functools.cache
def _scalar_type(dtype: np.dtype, device: str) -> Type:
    return array_type((), dtype, device)


def scalar(value: Any, dtype: np.dtype, device: str) -> Node:
    return Node(SCALAR, (), (), _scalar_type(dtype, device), dtype.type(value))
