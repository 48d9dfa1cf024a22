"""Compute pending nodes on the host, with the NumPy forms of their primitives and no plan."""

import contextvars
from collections.abc import Callable
from typing import Any

import cython
import numpy as np

from frontend._core.counts import counts
from frontend._core.dtypes import FLOAT32, FLOAT64, is_half
from frontend._core.hooks import hooks
from frontend._core.locking import lock
from frontend._core.node import REMOTE, SCALAR
from frontend._core.op import AS_VIEW, BY_UPDATE, NEVER
from frontend._core.primitive import Kind, Primitive
from frontend._core.views import BROADCAST, KNOWN_ZERO, RESHAPE, SLICE, WRITE

if not cython.compiled:
    from frontend._core.node import Node, is_known, store_on_host
    from frontend._core.types import Type
    from frontend._core.views import step_on_host, view_on_host

_NEVER, _AS_VIEW, _BY_UPDATE = NEVER, AS_VIEW, BY_UPDATE
_SCALAR, _FLOAT64, _ndarray, _ufunc, _counts, _hooks = SCALAR, FLOAT64, np.ndarray, np.ufunc, counts, hooks
_REMOTE, _asarray, _lock = REMOTE, np.asarray, lock
_RESHAPE, _SLICE = RESHAPE, SLICE
_COMPUTING = (Kind.ELEMENTWISE, Kind.REDUCE, Kind.SCAN, Kind.CALL)

# Kernels do not warn of overflow or NaN. Entering a context costs a twentieth of what `errstate` does.
_silent = contextvars.Context()
_silent.run(np.seterr, all="ignore")


def silently(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any] | None = None
) -> Any:
    """Call `function` with NumPy's floating-point warnings off.

    The context is copied, as one context cannot be entered twice at once.
    """
    if not cython.compiled:
        return _silent.copy().run(function, *args, **kwargs or {})
    else:
        PyContext_Enter(context := PyContext_Copy(_silent))
        try:
            return function(*args, **kwargs) if kwargs else function(*args)
        finally:
            PyContext_Exit(context)


def known(node: Node) -> Any:
    """The node's value if the host has it, else None: a scalar, or a row-major array that must not change."""
    buffer = node.buffer
    if buffer is None:
        if node.op is not _SCALAR or node.span:
            return None
        is_double = node.type.dtype is _FLOAT64 and isinstance(node.dynamic, float)
        return node.dynamic if is_double else node.type.scalar_class(node.dynamic)
    if buffer.host is None:
        if buffer.faults or not is_known(node):
            return None
        buffer.host = buffer.data.reshape(node.type.shape)
    return buffer.host if node.type.shape else buffer.host[()]


def settle(node: Node, limit: int) -> None:
    """Compute the node now, if that is small work on values that the host has."""
    if (
        limit
        and node.span <= limit
        and node.type.nbytes <= limit
        and node.buffer is None
        and node.op is not _SCALAR
    ):
        if cython.compiled:
            _lock.acquire()
            try:
                _settle(node, limit)
            finally:
                _lock.release()
        else:
            with lock:
                _settle(node, limit)


def _settle(node: Node, limit: int) -> None:
    if node.buffer is None and node.op is not _SCALAR and not (_try_floats(node) or _try_element(node)):
        silently(evaluate, (node, limit))


def evaluate(root: Node, limit: int) -> bool:
    """Compute `root`. False if that needs a value on a device. Call it `silently`, with the lock held."""
    stack = [root]
    while stack:
        node = stack[-1]
        height = len(stack)
        if node.buffer is None and node.op is not _SCALAR:
            if node.op.on_host == _NEVER:
                root.span = _REMOTE
                return False
            for arg in node.args:
                while arg.args and arg.op.on_host == _AS_VIEW and arg.type.shape:
                    arg = arg.args[0]
                if arg.buffer is None and arg.op is not _SCALAR:
                    stack.append(arg)
                elif arg.span and (arg.buffer is None or known(arg) is None):
                    root.span = _REMOTE
                    return False
            if len(stack) == height and not (_try_floats(node) or _try_element(node)):
                _compute(node, limit)
        if len(stack) == height:
            stack.pop()
    return True


def _try_floats(node: Node) -> bool:
    """Compute a float64 scalar op with Python's floats, ten times as quick as NumPy, or return False."""
    if node.type.shape or node.type.dtype is not _FLOAT64 or (form := node.op.on_floats) is None:
        return False
    for arg in node.args:
        if arg.op is not _SCALAR or arg.type is not node.type or arg.span:
            return False
    first, last = node.args[0], node.args[-1]
    x, y = float(first.dynamic), float(last.dynamic)
    try:
        value = form(x) if len(node.args) == 1 else form(x, y)
    except ArithmeticError:
        return False
    _keep(node, value)
    return True


def _try_element(node: Node) -> bool:
    """Read a single element of a host value with no intermediate views, or return False."""
    if node.op is not _RESHAPE or node.type.shape:
        return False
    cut = node.args[0]
    if cut.op is not _SLICE or not cut.args or len(cut.dynamic) < len(cut.params):
        return False
    if (values := known(cut.args[0])) is not None:
        _keep(node, values[cut.dynamic])
    return values is not None


def _operand(node: Node) -> np.ndarray:
    """The host value of a known node, or of a chain of views on one. It is not copied."""
    views: Any = [] if node.args else None
    while node.args:
        views.append(node)
        node = node.args[0]
    values = known(node)
    if type(values) is not _ndarray:
        values = _asarray(values)
    while views:
        node = views.pop()
        values = step_on_host(values, node.op, node.params, node.dynamic)
    return values


def _compute(node: Node, limit: int) -> None:
    op, type = node.op, node.type
    how = op.on_host
    if how == _AS_VIEW:
        values = _operand(node)
        return _keep(node, values.copy() if type.shape else values[()])
    if how == _BY_UPDATE:
        return _update(node, limit)
    operands = [_operand(arg) for arg in node.args]
    if op.foreign:
        return _call_routine(node, operands)
    if _has_half(node) and op.kind in _COMPUTING and op.name != "astype":
        operands = [x.astype(FLOAT32) if is_half(x.dtype) else x for x in operands]
    form = op.numpy
    values = form(*operands) if isinstance(form, _ufunc) else form(node.params, *operands)
    _keep(node, _fitted(values, type))


def _has_half(node: Node) -> bool:
    for arg in node.args:
        if arg.type.nbytes == 2 * arg.type.size and is_half(arg.type.dtype):
            return True
    return False


def _fitted(values: Any, type: Type) -> Any:
    values = _asarray(values, type.dtype, "C")
    if values.ndim != len(type.shape):
        values = values.reshape(type.shape)
    return values if type.shape else values[()]


def _keep(node: Node, values: Any) -> None:
    _counts.host_ops += 1
    if _hooks.report is not None:
        _hooks.report(node.op.name)
    if node.type.shape:
        store_on_host(node, values)
    else:
        node.become_scalar(values)


def _call_routine(node: Node, operands: list[np.ndarray]) -> None:
    op: Primitive = node.op
    returned = op.numpy(node.params, (True,) * max(len(node.type.parts), 1), *operands)
    if not node.type.parts:
        return _keep(node, _fitted(np.array(returned), node.type))
    for part in node.pending_readers():
        _keep(part, _fitted(np.array(returned[part.params]), part.type))


def _update(node: Node, limit: int) -> None:
    """Compute an update. A large write reuses its base's memory, and is safe to repeat after an interrupt."""
    base = node.args[0]
    operands = [_operand(arg) for arg in node.args[1:]]
    fill = base.args[0] if base.op is BROADCAST and base.args else base
    if fill.params is KNOWN_ZERO and not fill.args:
        values = np.zeros(base.type.shape, base.type.dtype)
    elif node.op is WRITE and base.type.nbytes > limit and not (base.owners or base.args):
        values = _operand(base)
        operands[0] = operands[0].copy()
        free_of_small_readers(base, limit)
        values = values if base.uses == 1 else values.copy()
    else:
        values = _operand(base).copy()
    node.op.numpy(node.params, view_on_host(values, node.params, node.dynamic), *operands)
    _keep(node, values if node.type.shape else values[()])


def free_of_small_readers(node: Node, limit: int) -> None:
    """Copy out the short slices that are pending on a large value, so that they do not force a copy of it."""
    for reader in node.pending_readers():
        if reader.op.on_host == _AS_VIEW and reader.type.nbytes <= limit:
            _compute(reader, limit)
