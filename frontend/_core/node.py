"""Nodes of the graph.

A node's value never changes. It is pending (`args` are the work still to do) until it is stored.
Gradient history is a separate set of edges, which the tapes in `marks` keep.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any
from weakref import ref

import cython
import numpy as np

from _tritonops.caches import remember
from frontend._core.buffers import Fault, growth
from frontend._core.dtypes import FLOAT32, FLOAT64, part_dtype
from frontend._core.location import Position
from frontend._core.numbers import RunTimeNumber
from frontend._core.op import AS_VIEW, BY_GATHER, NEVER
from frontend._core.primitive import Kind, Primitive
from frontend._core.types import require_same_device

if not cython.compiled:
    from frontend._core.buffers import Buffer, new_buffer
    from frontend._core.types import Type, array_type

INPUT = Primitive("input", Kind.INPUT, lambda type: type)
PLACEHOLDER = Primitive("placeholder", Kind.INPUT, lambda type: type)
SCALAR = _SCALAR = Primitive("scalar", Kind.SCALAR, lambda type: type)
PART = Primitive("part", Kind.PART, lambda index, whole: whole.parts[index])

_NEVER, _AS_VIEW, _BY_GATHER = NEVER, AS_VIEW, BY_GATHER
REMOTE = _REMOTE = sys.maxsize  # the span of what the host cannot evaluate
_SMALLEST_TRACKED = 2**12  # bytes of a buffer, for `growth.stored`
_CPU, _ndarray, _RunTimeNumber, _growth = sys.intern("cpu"), np.ndarray, RunTimeNumber, growth
_NUMBERS, _FLOAT32, _FLOAT64 = (int, np.float32), FLOAT32, FLOAT64
_serial = 0
_recent_literals: list[Any] = [None] * 64

# Filled by `elementwise`, so that derivative rules can be written as formulas.
operators: dict[str, Callable[..., "Node"]] = {}


def next_serial() -> int:
    global _serial
    _serial += 1
    return _serial


@cython.no_gc
@cython.freelist(256)
class Node:
    """Make one with `new_node`."""

    __slots__ = (
        "__weakref__", "args", "buffer", "depth", "dynamic", "first_reader", "link", "marks", "op",
        "other_readers", "owners", "params", "passed_over", "place", "position", "second_reader", "serial",
        "span", "too_many_uses", "type", "uses", "uses_walked", "walk",
    )  # fmt: skip
    op: Primitive
    args: tuple["Node", ...]
    params: Any
    type: Type
    dynamic: Any  # a scalar's value, perhaps not yet rounded, or a slice's starts. Not in a plan's key
    serial: int  # operands always have lower ones; a literal's is negative
    buffer: Any
    marks: dict[Any, Any] | None  # its entry on each tape that follows it
    position: Position | None
    depth: int  # an upper bound on the length of the pending chain
    span: int  # the bytes of the largest value that the host would have to compute for it, views aside
    passed_over: int  # the walk of the first flush that computed it and chose not to store it, or 0

    owners: int  # the cells and tapes that hold it
    uses: int  # as an operand of pending nodes
    too_many_uses: int  # its `uses` when a flush last found its readers not worth running
    link: Any  # a weak link to this node, for its operands to list it as a reader. 0 stands for none
    first_reader: Any  # a link. Most nodes have one or two readers, and so need no dict
    second_reader: Any
    other_readers: dict[Any, None] | None

    walk: int  # the last walk that met this node, its place in that walk, and the uses that the walk saw
    place: int
    uses_walked: int

    def store(self, buffer: Buffer) -> None:
        """Give the node its value, and drop the work that led to it."""
        old = self.args
        # In one statement: uncompiled, an interrupt could leave it with a value and operands.
        self.args, self.buffer, self.depth, self.span = (), buffer, 0, _REMOTE
        self._stop_reading(old)

    def become_scalar(self, value: Any) -> None:
        """Turn into a scalar node with a value that the host computed, which kernels take as an argument."""
        old = self.args
        self.args, self.dynamic, self.op, self.params, self.depth, self.span = (), value, _SCALAR, (), 0, 0
        self._stop_reading(old)

    def _start_reading(self) -> None:
        if not self.link:
            self.link = _link_to(self)
        link = self.link
        for arg in self.args:
            if arg.serial < 0 or arg.first_reader == link or arg.second_reader == link:
                continue
            if arg.other_readers is not None and arg.other_readers:
                arg.other_readers[link] = None
            elif not arg.first_reader:
                arg.first_reader = link
            elif not arg.second_reader:
                arg.second_reader = link
            else:
                arg.other_readers = {link: None}

    def _stop_reading(self, old: tuple["Node", ...]) -> None:
        link = self.link
        for arg in old:
            if arg.first_reader == link:
                arg.first_reader, arg.second_reader = arg.second_reader, 0
            elif arg.second_reader == link:
                arg.second_reader = 0
            elif arg.other_readers is not None:
                arg.other_readers.pop(link, None)
            arg.uses -= 1

    def set_args(self, args: tuple["Node", ...]) -> None:
        """New uses are counted before old ones are dropped, as an overcount only costs a copy."""
        for arg in args:
            arg.uses += 1
        old, self.args = self.args, args
        self._stop_reading(old)
        self._start_reading()

    def pending_readers(self) -> list["Node"]:
        """Oldest first."""
        readers: list[Node] = []  # made first, as that may start a collection, which could free a reader
        _append_linked(readers, self.first_reader)
        _append_linked(readers, self.second_reader)
        if self.other_readers:
            for link in self.other_readers if cython.compiled else list(self.other_readers):
                _append_linked(readers, link)
        return readers

    def __del__(self) -> None:
        try:  # and no test of `cython.compiled`, as globals are None at exit
            old = self.args
        except AttributeError:  # uncompiled, and interrupted while it was made
            return
        if old:
            self.args = ()
            self._stop_reading(old)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.type.shape

    @property
    def dtype(self) -> np.dtype:
        return self.type.dtype

    def __add__(self, other: Any) -> "Node":
        return operators["add"](self, other)

    def __radd__(self, other: Any) -> "Node":
        return operators["add"](other, self)

    def __sub__(self, other: Any) -> "Node":
        return operators["subtract"](self, other)

    def __rsub__(self, other: Any) -> "Node":
        return operators["subtract"](other, self)

    def __mul__(self, other: Any) -> "Node":
        return operators["multiply"](self, other)

    def __rmul__(self, other: Any) -> "Node":
        return operators["multiply"](other, self)

    def __truediv__(self, other: Any) -> "Node":
        return operators["divide"](self, other)

    def __rtruediv__(self, other: Any) -> "Node":
        return operators["divide"](other, self)

    def __and__(self, other: Any) -> "Node":
        return operators["bitwise_and"](self, other)

    def __or__(self, other: Any) -> "Node":
        return operators["bitwise_or"](self, other)

    def __neg__(self) -> "Node":
        return operators["negative"](self)

    def __invert__(self) -> "Node":
        return operators["invert"](self)


@cython.no_gc
class Follower:
    """The base of a tape, by which `Node.marks` is keyed. Its one subclass is `tape.Recording`."""

    __slots__ = ("is_released",)
    is_released: bool

    def record(self, node: Node, args: tuple[Node, ...]) -> None:
        raise NotImplementedError


def _address_of(value: Any) -> int:
    return cython.cast(cython.size_t, cython.cast(cython.p_void, value)) if cython.compiled else id(value)


def _link_to(node: Node) -> Any:
    """A weak link. Compiled, it is the bare address, which a node removes from its operands when freed."""
    if cython.compiled:
        return _address_of(node)
    else:
        hash(link := ref(node))  # a dead weakref can be hashed only if it was hashed before
        return link


def _append_linked(readers: list[Node], link: Any) -> None:
    if not link:
        return
    if cython.compiled:
        readers.append(cython.cast(object, cython.cast(cython.p_void, link)))
    elif (reader := link()) is not None and reader.args:
        readers.append(reader)


def new_node(op: Primitive, args: tuple[Node, ...], params: Any, type: Type, dynamic: Any = None) -> Node:
    """A node that no tape knows of."""
    node = Node.__new__(Node)
    if not cython.compiled:  # compiled, fields start as these
        node.buffer = node.marks = node.position = node.other_readers = None
        node.link = node.first_reader = node.second_reader = 0
        node.owners = node.uses = node.too_many_uses = node.walk = node.uses_walked = node.passed_over = 0
    node.op, node.params, node.type, node.dynamic, node.serial = op, params, type, dynamic, next_serial()
    node.args, depth = (), 0
    if op is _SCALAR:
        span = _REMOTE if isinstance(dynamic, _RunTimeNumber) else 0
    else:
        how = op.on_host
        span = _REMOTE if how == _NEVER else 0 if how == _AS_VIEW else type.nbytes
        is_read_in_part = how == _AS_VIEW or how == _BY_GATHER
        for arg in args:
            depth = max(depth, arg.depth)
            if arg.buffer is None or not is_known(arg):
                span = max(span, arg.span)
            if not is_read_in_part:
                span = max(span, arg.type.nbytes)
            is_read_in_part = False
            arg.uses += 1
        node.args = args
        node._start_reading()
    node.depth, node.span = depth + 1, span
    return node


def is_known(node: Node) -> bool:
    """Whether the host has the buffer of this stored node."""
    buffer = node.buffer
    return buffer.host is not None or (buffer.device is _CPU and isinstance(buffer._data, _ndarray))


def apply(op: Primitive, args: tuple[Node, ...], params: Any = (), dynamic: Any = None) -> Node:
    """Record `op`, on the graph and on every tape that follows one of `args`."""
    if len(args) == 1:
        arg = args[0]
        key: tuple[Any, ...] = (params, arg.type)
    else:
        key = (params, *[arg.type for arg in args])
    known = op.known_types
    type = known.get(key)
    if type is None:
        require_same_device(op.name, *[operand.device for operand in key[1:]])
        type = remember(known, key, op.type_rule(*key))
    return recorded(op, args, params, type, dynamic)


def recorded(op: Primitive, args: tuple[Node, ...], params: Any, type: Type, dynamic: Any) -> Node:
    """As `apply`, for a result whose type is known."""
    node = new_node(op, args, params, type, dynamic)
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
        if tapes is not None:
            for tape in tapes:
                tape.record(node, args)


def is_watched(node: Node) -> bool:
    """Whether a tape that may yet be walked follows the node."""
    if node.marks:
        for tape in node.marks:
            if not tape.is_released:
                return True
    return False


def store(node: Node, data: Any, faults: tuple[Fault, ...] = ()) -> Node:
    nbytes = node.type.nbytes
    node.store(new_buffer(data, None, node.type.device, nbytes, faults))
    if nbytes >= _SMALLEST_TRACKED:
        _growth.stored.add(ref(node, _growth.stored.discard))
    return node


def store_on_host(node: Node, values: np.ndarray) -> Node:
    node.store(new_buffer(None, values, node.type.device, node.type.nbytes, ()))
    return node


def input_node(type: Type, data: Any, faults: tuple[Fault, ...] = ()) -> Node:
    return store(new_node(INPUT, (), (), type), data, faults)


def host_node(type: Type, values: Any) -> Node:
    """A node that takes ownership of `values`: a scalar, or a row-major array."""
    if type.shape:
        return store_on_host(new_node(INPUT, (), (), type), values)
    return new_node(_SCALAR, (), (), type, type.dtype.type(values))


def stand_in(type: Type) -> Node:
    """An input with no data, to plan with."""
    node = new_node(INPUT, (), (), type)
    node.store(new_buffer((), None, type.device, 0, ()))
    return node


def placeholder(type: Type) -> Node:
    """A node with a type and no value. What depends on it can be recorded, but not read."""
    return new_node(PLACEHOLDER, (), (), type)


@functools.cache
def _scalar_type(dtype: np.dtype, device: str) -> Type:
    return array_type((), dtype, device)


def scalar(value: Any, dtype: np.dtype, device: str) -> Node:
    """A scalar node. A `RunTimeNumber` stays as it is, for `jit` to fill in."""
    if type(value) is RunTimeNumber and dtype.kind == "c":  # a replay passes its numbers in 8 bytes each
        part = part_dtype(dtype)
        return operators["complex"](scalar(value.real, part, device), scalar(value.imag, part, device))
    number = value if type(value) is RunTimeNumber else dtype.type(value)
    return new_node(_SCALAR, (), (), _scalar_type(dtype, device), number)


def literal(value: Any, type: Type) -> Node:
    """A scalar that is only ever an operand. Ops may share the node: a plan has a symbol for each use."""
    node = new_node(_SCALAR, (), type, type, value)
    node.serial = -1
    return node


def scalar_value(number: Any, type: Type) -> Any:
    """`number` as the `dynamic` of a scalar node of `type`.

    None unless it is a Python int or float, or a NumPy float, that fits the dtype.
    """
    dtype, is_float = type.dtype, isinstance(number, float)
    if isinstance(number, _RunTimeNumber) or not (is_float or isinstance(number, _NUMBERS)):
        return None
    # NumPy takes as long to round a float as we do to make a node, and a launch rounds it anyway.
    try:
        size = abs(float(number)) if dtype is _FLOAT64 or dtype is _FLOAT32 else 1e38
        if size < 1e38 and (is_float or size < 2**24):
            return number if is_float else float(number)
        return dtype.type(number)
    except (OverflowError, ValueError):
        return None


def literal_for(number: Any, type: Type) -> Node | None:
    """A literal node, or None if `scalar_value` refuses. Recent ones are cached for a loop's constants."""
    place = ((_address_of(number) ^ _address_of(type)) >> 5) & 63
    recent = _recent_literals[place]
    if recent is not None and recent[0] is number:
        node = recent[1]
        if node.type is type:
            return node
    if (value := scalar_value(number, type)) is None:
        return None
    node = literal(value, type)
    if isinstance(value, float) or abs(number) < 2**15:  # a cast that overflows must warn each time
        _recent_literals[place] = number, node
    return node
