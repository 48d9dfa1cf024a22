"""Make a piece of work fail at each of its lines, or at each of its allocations, in turn."""

import ast
import contextlib
import dis
import functools
import os
import signal
import sys
from unittest import mock

import numpy as np
import torch

import frontend
from tritonops.runtime import devices, driver, faults, graphs

_OURS = (os.path.dirname(frontend.__file__), faults.__file__, graphs.__file__, driver.__file__)
_NOT_OURS = tuple(
    os.path.join(_OURS[0], *parts) for parts in (["_backends", "triton", "kernels"], ["testing"])
)


@functools.cache
def _shielded_lines(file):
    """Python delivers no signal on the way out of a `with`, at a `try`, or before a `finally` has acted."""
    with open(file) as source:
        nodes = list(ast.walk(ast.parse(source.read())))
    lines = {node.lineno for node in nodes if isinstance(node, ast.With | ast.Try)}
    for node in nodes:
        if isinstance(node, ast.Try) and node.finalbody:
            lines.update(range(node.finalbody[0].lineno, node.finalbody[-1].end_lineno + 1))
    return lines


@functools.cache
def _turns_of_loops(code):
    """In Python 3.12, what a tracer raises at a backward jump misses the handlers that a signal reaches."""
    jumps = [one for one in dis.get_instructions(code) if one.opname == "JUMP_BACKWARD"]
    return {offset for jump in jumps for offset in (jump.offset, jump.argval)}


class Interrupter:
    """Sends a real signal at a `moment`: it counts the lines and the calls that the product runs.

    With `inside`, the name of a function, only those within a call of it count.
    """

    def __init__(self, moment=None, inside=None, number=signal.SIGINT):
        self.moment, self.inside, self.number = moment, inside, number
        self.places = []  # the file and line of each moment

    def run(self, work, expected=KeyboardInterrupt):
        """Whether the interrupt came out of it."""
        previous = sys.gettrace()
        sys.settrace(self._call)
        try:
            work()
        except expected:
            return True
        finally:
            sys.settrace(previous)
        return False

    def _call(self, frame, event, arg):
        file = frame.f_code.co_filename
        if not file.startswith(_OURS) or file.startswith(_NOT_OURS):
            return None
        names, caller = set(), frame
        while caller is not None:
            names.add(caller.f_code.co_name)
            caller = caller.f_back
        # Python prints and drops what a destructor raises.
        if "__del__" in names or (self.inside is not None and self.inside not in names):
            return None
        if not frame.f_code.co_flags & 0x20:  # a generator may be resumed only to be closed
            self._count(frame)
        return self._line

    def _line(self, frame, event, arg):
        if (
            event == "line"
            and frame.f_lasti not in _turns_of_loops(frame.f_code)
            and frame.f_lineno not in _shielded_lines(frame.f_code.co_filename)
        ):
            self._count(frame)
        return self._line

    def _count(self, frame):
        self.places.append((frame.f_code.co_filename, frame.f_lineno))
        if len(self.places) - 1 == self.moment:
            signal.raise_signal(self.number)


@contextlib.contextmanager
def failing_allocation(number, on_host=False):
    """The allocation with this number, from 0, runs out of memory. Gives a list that counts them."""
    made = []

    def failing(allocate):
        def replacement(*args, **kwargs):
            caller = sys._getframe(1).f_globals["__name__"]
            if caller.startswith(("frontend.", "tritonops.")) and not caller.startswith("frontend.testing"):
                made.append(caller)
                if len(made) - 1 == number:
                    raise (MemoryError if on_host else torch.OutOfMemoryError)("no room")
            return allocate(*args, **kwargs)

        return replacement

    with contextlib.ExitStack() as patches:
        for owner, names in (
            (torch, ("empty", "empty_like", "zeros", "zeros_like", "stack")),
            (torch.Tensor, ("new_empty", "new_empty_strided", "new_zeros", "clone")),
            (devices, ("empty_on_current_gpu",)),
            (np, ("empty", "full") * on_host),
        ):
            for name in names:
                patches.enter_context(mock.patch.object(owner, name, failing(getattr(owner, name))))
        yield made
