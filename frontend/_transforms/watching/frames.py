"""Follow one frame's instructions on a copy of the top of its stack, to see what each one reads.

An instruction that is not listed here exposes all of that copy, and empties it. So one that a later Python
adds costs precision, but misses no read.
"""

import dis
import functools
import importlib.util
import inspect
import operator
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from frontend._array.handle import PLAIN
from frontend._core.array import Array
from frontend._core.records import is_record
from frontend._transforms.watching import guards as by
from frontend._transforms.watching.attributes import NAMES_AN_ATTRIBUTE, Getter
from frontend._transforms.watching.libraries import SUPPORTING, TRUSTED, name_of, package_of
from frontend._transforms.watching.reads import Reads
from frontend._transforms.watching.values import MISSING, UNKNOWN, is_constant

_ON_INDICES = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_PACKS_ARGUMENTS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
_STOOD_IN_FOR = (Array, np.ndarray, list, tuple, dict)
_NAMES_A_LOCAL = {*dis.haslocal, *dis.hasfree}


class Shadow:
    """A frame's shadow stack. Each method that `_FOLLOWERS` lists simulates one kind of instruction."""

    def __init__(self, reads: Reads, frame: types.FrameType) -> None:
        self._reads, self._frame = reads, frame
        self._steps = _steps(frame.f_code)
        self._stack: list[Any] = []  # without the NULL slots of calls
        self._last: dis.Instruction | None = None
        self._imported = ""

    def step(self) -> None:
        """Simulate the instruction that the frame is about to run."""
        follow, instruction = self._steps[self._frame.f_lasti]
        if instruction is not self._last:  # some Pythons report both it and its EXTENDED_ARG
            self._last = instruction
            follow(self, instruction)

    def raised(self, error: BaseException) -> None:
        self.forget()
        if type(error) is AttributeError and error.name is not None:
            self._reads.attributes.get(error.obj, error.name)

    def forget(self) -> None:
        while self._stack:
            self._reads.use(self._stack.pop())

    def _pop(self) -> Any:
        return self._stack.pop() if self._stack else UNKNOWN

    def _take(self, count: int) -> list[Any]:
        return [self._pop() for _ in range(count)][::-1]

    def _opaque(self, operands: list[Any]) -> Any:
        for operand in operands:
            self._reads.use(operand)
        return UNKNOWN

    def _local(self, name: str) -> Any:
        frame = self._frame
        if frame.f_back and not frame.f_code.co_flags & inspect.CO_OPTIMIZED:
            frame = frame.f_back  # a class's body does not show its free variables
        return frame.f_locals.get(name, UNKNOWN)

    def other(self, instruction: dis.Instruction) -> None:
        names = instruction.argval if type(instruction.argval) is tuple else [instruction.argval]
        if instruction.opcode in _NAMES_A_LOCAL:
            self._stack += map(self._local, names)
        elif instruction.opcode in dis.hasname:
            if "GLOBAL" in instruction.opname:
                self._stack.append(self._reads.variable(self._frame, names[0]))
            elif not instruction.opname.endswith("_NAME"):  # a store in a class's body, or in `exec`
                self._reads.attributes.get(UNKNOWN, names[0])
        self.forget()

    def nothing(self, instruction: dis.Instruction) -> None:
        pass

    def unknown(self, instruction: dis.Instruction) -> None:
        self._stack.append(UNKNOWN)

    def constant(self, instruction: dis.Instruction) -> None:
        self._stack.append(instruction.argval)

    def load_local(self, instruction: dis.Instruction) -> None:
        names = instruction.argval
        self._stack += map(self._local, names if type(names) is tuple else [names])

    def discard(self, instruction: dis.Instruction) -> None:
        """Also for a store to a local variable: a later load recognises the value by its id."""
        if type(value := self._pop()) is Getter:
            self._reads.use(value)

    def store_and_load(self, instruction: dis.Instruction) -> None:
        if instruction.argval[0] != instruction.argval[1]:
            self.discard(instruction)
            self._stack.append(self._local(instruction.argval[1]))

    def load_global(self, instruction: dis.Instruction) -> None:
        value, code = self._reads.variable(self._frame, instruction.argval), self._frame.f_code
        if value is super and code.co_argcount:
            self._reads.use(self._local(code.co_varnames[0]))
        self._stack.append(UNKNOWN if value is MISSING else value)

    def load_name(self, instruction: dis.Instruction) -> None:
        frame = self._frame
        if frame.f_locals is not frame.f_globals and instruction.argval in frame.f_locals:
            self._stack.append(frame.f_locals[instruction.argval])
        else:
            self.load_global(instruction)

    def load_attribute(self, instruction: dis.Instruction) -> None:
        if type(holder := self._pop()) is Getter:
            holder = self._opaque([holder])
        if instruction.argval == "tofile":
            self._reads.cannot_guard("writes a file")
        self._stack.append(self._reads.attributes.get(holder, instruction.argval))

    def store_attribute(self, instruction: dis.Instruction) -> None:
        self._reads.attributes.get(self._pop(), instruction.argval, may_be_absent=True)
        self.forget()

    def subscript(self, instruction: dis.Instruction) -> None:
        self._stack.append(self._reads.item(*self._take(2)))

    def store_item(self, instruction: dis.Instruction) -> None:
        value, holder, key = self._take(3)
        self._entry(holder, key)
        self._reads.use(value)

    def _entry(self, holder: Any, key: Any) -> None:
        if type(holder) is dict and id(holder) in self._reads.known and self._reads.is_key(key):
            self._reads.read(by.ITEM, holder, key)
        else:
            self._opaque([key, holder])

    def shuffle(self, instruction: dis.Instruction) -> None:
        stack, depth = self._stack, instruction.argval
        if depth > len(stack):
            self.forget()
        elif instruction.opname == "COPY":
            stack.append(stack[-depth])
        else:
            stack[-1], stack[-depth] = stack[-depth], stack[-1]

    def slice_of(self, instruction: dis.Instruction) -> None:
        holder, *ends = self._take(3)
        key = slice(*ends) if is_constant(tuple(ends)) else self._opaque(ends)
        self._stack.append(self._reads.item(holder, key))

    def build(self, instruction: dis.Instruction) -> None:
        parts = self._take(instruction.argval)
        if not is_constant(tuple(parts)):
            self._stack.append(self._opaque(parts))
        else:
            self._stack.append(slice(*parts) if instruction.opname == "BUILD_SLICE" else tuple(parts))

    def binary(self, instruction: dis.Instruction) -> None:
        if instruction.argrepr == "[]":
            return self.subscript(instruction)
        left, right = self._take(2)
        if type(left) is type(right) is int and instruction.argrepr in _ON_INDICES:
            self._stack.append(_ON_INDICES[instruction.argrepr](left, right))
        else:
            self._stack.append(self._opaque([left, right]))

    def identity(self, instruction: dis.Instruction) -> None:
        reads, pair = self._reads, self._take(2)
        for one, other in (pair, pair[::-1]):
            if other is UNKNOWN:  # it may be an argument's stand-in, or else the argument itself
                is_doubtful = id(one) in reads.stand_ins or (type(one) in PLAIN and id(one) in reads.known)
            else:
                is_doubtful = id(one) in reads.stand_ins and (
                    issubclass(type(other), _STOOD_IN_FOR) or is_record(type(other))
                )
            if is_doubtful and one is not other:
                reads.asks_identity()
        self._stack.append(UNKNOWN)

    def contains(self, instruction: dis.Instruction) -> None:
        key, holder = self._take(2)
        self._entry(holder, key)
        self._stack.append(UNKNOWN)

    def match_class(self, instruction: dis.Instruction) -> None:
        self.forget()
        self._reads.attributes.get_all(UNKNOWN)

    def import_module(self, instruction: dis.Instruction) -> None:
        level, _ = self._take(2)
        name = "." * level + instruction.argval
        self._imported = importlib.util.resolve_name(name, self._frame.f_globals.get("__package__"))
        self.forget()

    def import_from(self, instruction: dis.Instruction) -> None:
        self._reads.use(self._reads.attributes.get(sys.modules[self._imported], instruction.argval))
        self.forget()

    def call(self, instruction: dis.Instruction) -> None:
        if instruction.opname == "CALL_KW":
            self._pop()
        function, *args = self._take(instruction.argval + 1)
        self._stack.append(self._called(function, args))

    def _called(self, function: Any, args: list[Any]) -> Any:
        reads = self._reads
        if any(type(arg) is Getter for arg in args):
            return self._opaque([function, *args])
        if function is len and len(args) == 1:
            return reads.length(args[0])
        if (function is type and len(args) == 1) or (function is isinstance and len(args) == 2):
            reads.sees_types |= function is type and (
                args[0] is UNKNOWN or issubclass(type(args[0]), float | np.floating)
            )
            if id(args[0]) in reads.known and not issubclass(type(args[0]), Array):
                kind = reads.read(by.CLASS, args[0])
                return kind if function is type else UNKNOWN
            return UNKNOWN
        if function is id and len(args) == 1:
            if args[0] is UNKNOWN or id(args[0]) in reads.stand_ins:
                reads.asks_identity()
            return UNKNOWN
        if type(function) is Getter and args and reads.is_key(args[0]):
            self._opaque(args[1:])
            value = reads.read(by.ITEM, function.holder, args[0])
            return UNKNOWN if value is MISSING else value
        if len(args) > 1 and any(function is other for other in NAMES_AN_ATTRIBUTE):
            self._opaque(args[2:])
            if type(args[1]) is not str:
                reads.attributes.get_all(args[0])
                return UNKNOWN
            value = reads.attributes.get(args[0], args[1], may_be_absent=True)
            return value if function is getattr else self._opaque([value] * (function is not hasattr))
        if function is vars and args:
            reads.attributes.get_all(args[0])
            return UNKNOWN
        if function is vars or function is dir:
            reads.cannot_guard(f"calls {function.__name__}")
        if function is not UNKNOWN and package_of(function) in TRUSTED:
            for arg in args:  # NumPy asks an object for its shape, or for a method of the function's name
                if id(arg) in reads.known and package_of(arg) not in SUPPORTING | TRUSTED:
                    names = name_of(function), "shape", "ndim", "size"
                    self._opaque([reads.attributes.get(arg, name) for name in names])
        return self._opaque([function] if is_watched(function) else [function, *args])


def is_watched(function: Any) -> bool:
    """Whether a call puts its arguments straight into the variables of a frame that is followed."""
    function = function.__func__ if type(function) is types.MethodType else function
    return (
        type(function) is types.FunctionType
        and not function.__code__.co_flags & _PACKS_ARGUMENTS
        and package_of(function) not in TRUSTED
    )


_FOLLOWERS: dict[str, Callable[[Shadow, dis.Instruction], None]] = {
    name: follow
    for follow, names in {
        Shadow.nothing: "NOP NOT_TAKEN PRECALL KW_NAMES PUSH_NULL RESUME MAKE_CELL COPY_FREE_VARS",
        Shadow.constant: "LOAD_CONST LOAD_SMALL_INT",
        Shadow.load_local: "LOAD_FAST LOAD_FAST_CHECK LOAD_FAST_BORROW LOAD_DEREF LOAD_FAST_LOAD_FAST "
        "LOAD_FAST_BORROW_LOAD_FAST_BORROW",
        Shadow.discard: "STORE_FAST STORE_DEREF POP_TOP POP_JUMP_IF_NONE POP_JUMP_IF_NOT_NONE "
        "POP_JUMP_FORWARD_IF_NONE POP_JUMP_FORWARD_IF_NOT_NONE",
        Shadow.store_and_load: "STORE_FAST_LOAD_FAST",
        Shadow.load_global: "LOAD_GLOBAL",
        Shadow.load_name: "LOAD_NAME",
        Shadow.load_attribute: "LOAD_ATTR LOAD_METHOD",
        Shadow.store_attribute: "STORE_ATTR DELETE_ATTR",
        Shadow.subscript: "BINARY_SUBSCR",
        Shadow.store_item: "STORE_SUBSCR",
        Shadow.shuffle: "COPY SWAP",
        Shadow.slice_of: "BINARY_SLICE",
        Shadow.build: "BUILD_TUPLE BUILD_SLICE",
        Shadow.binary: "BINARY_OP",
        Shadow.identity: "IS_OP",
        Shadow.contains: "CONTAINS_OP",
        Shadow.match_class: "MATCH_CLASS",
        Shadow.import_module: "IMPORT_NAME",
        Shadow.import_from: "IMPORT_FROM",
        Shadow.call: "CALL CALL_KW",
    }.items()
    for name in names.split()
}


def _loads_cell(instruction: dis.Instruction, code: types.CodeType) -> bool:
    """Whether it loads a cell for a closure. That reads no value: the inner function's reads are followed."""
    is_load = instruction.opname in ("LOAD_CLOSURE", "LOAD_FAST", "LOAD_FAST_BORROW")
    return is_load and instruction.argval in (*code.co_cellvars, *code.co_freevars)


@functools.lru_cache(maxsize=1024)
def _steps(code: types.CodeType) -> dict[int, tuple[Callable[..., None], dis.Instruction]]:
    """Each offset's handler and instruction. An EXTENDED_ARG maps to the instruction that it prefixes."""
    steps: dict[int, Any] = {}
    step: Any = None
    for instruction in reversed([*dis.get_instructions(code)]):
        if _loads_cell(instruction, code):
            step = Shadow.unknown, instruction
        elif instruction.opname != "EXTENDED_ARG":
            step = _FOLLOWERS.get(instruction.opname, Shadow.other), instruction
        steps[instruction.offset] = step
    return steps
