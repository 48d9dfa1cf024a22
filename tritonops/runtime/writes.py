"""Find from a kernel's source which tensors a launch may write. torch's version counters miss such writes."""

import ast
import functools
import inspect
import sys
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

from torch import Tensor

_Result = TypeVar("_Result")
_Roots = frozenset[str]  # the parameters from which a value may have been derived, other than by a load
_Constants = tuple[tuple[str, Any], ...]
_NONE: _Roots = frozenset()
_STORES = ("store", "store_tensor_descriptor", "scatter")


Watch = Callable[[Tensor], None]  # called before a launch, with each tensor that it may write
current: ContextVar[Watch | None] = ContextVar("watch for writes", default=None)


def watched(watch: Watch, function: Callable[..., _Result], *args: Any) -> _Result:
    """The call's result. `watch` sees its launches, through `launch` or as `kernel[grid](...)`."""
    if sys.modules.get("triton"):
        _watch_plain_launches()
    outer = current.get()
    try:
        current.set(watch)
        return function(*args)
    finally:
        current.set(outer)


@functools.cache
def _watch_plain_launches() -> None:
    from triton.runtime import KernelInterface

    with_grid = KernelInterface.__getitem__

    def getitem(kernel: Any, grid: Any) -> Any:
        run = with_grid(kernel, grid)

        def launch(*args: Any, **options: Any) -> Any:
            if watch := current.get():
                report(watch, kernel, args, options)
            return run(*args, **options)

        return launch

    KernelInterface.__getitem__ = getitem


def report(watch: Watch, kernel: Any, args: Sequence[Any], options: Mapping[str, Any]) -> None:
    function = _python_function(kernel)
    if function is None:
        return
    given = dict(zip(function.__code__.co_varnames, args), **options)
    flags = [(name, given[name]) for name in _tested(function) if type(given.get(name)) in (bool, int, str)]
    for name in written(function, tuple(flags)):
        for tensor in _tensors(given.get(name)):
            watch(tensor)


def _tensors(argument: Any) -> list[Tensor]:
    if isinstance(argument, Tensor):
        return [argument]
    if isinstance(argument, tuple):
        return [tensor for item in argument for tensor in _tensors(item)]
    base = getattr(argument, "base", None)  # of a descriptor, or of `triton.reinterpret`
    return [base] if isinstance(base, Tensor) else []


def _python_function(kernel: Any) -> Any:
    """What lies under `jit`, `autotune` and `heuristics`, or None if this is no kernel."""
    inner = getattr(kernel, "fn", None)
    return inner if inner is None or inspect.isfunction(inner) else _python_function(inner)


def written(function: Callable[..., Any], constants: _Constants = ()) -> _Roots:
    """The parameters through which a kernel may store, given the values of some."""
    return _effects(function, constants).written


class _Effects(NamedTuple):
    written: _Roots
    returned: _Roots


@functools.lru_cache(1024)
def _effects(function: Callable[..., Any], constants: _Constants) -> _Effects:
    walk = _Walk(function, dict(constants))
    walk.block(_body(function), {name: frozenset([name]) for name in inspect.signature(function).parameters})
    return _Effects(walk.written, walk.returned)


@functools.lru_cache(1024)
def _body(function: Callable[..., Any]) -> list[ast.stmt]:
    definition: Any = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    return definition.body


@functools.lru_cache(1024)
def _tested(function: Callable[..., Any]) -> list[str]:
    """The constexprs that choose between branches."""
    nodes = [node for statement in _body(function) for node in ast.walk(statement)]
    tests = [node.test for node in nodes if isinstance(node, ast.If | ast.IfExp)]
    names = {node.id for test in tests for node in ast.walk(test) if isinstance(node, ast.Name)}
    return [
        name for name, kind in function.__annotations__.items() if name in names and "constexpr" in str(kind)
    ]


class _Walk:
    """Follows the parameters through a kernel's statements, down every branch that may be taken."""

    def __init__(self, function: Any, constants: dict[str, Any]) -> None:
        self.written = self.returned = _NONE
        self._function, self._names = (
            function,
            function.__globals__ | inspect.getclosurevars(function).nonlocals,
        )
        every_node = (node for statement in _body(function) for node in ast.walk(statement))
        assigned = {
            node.id for node in every_node if isinstance(node, ast.Name) and type(node.ctx) is ast.Store
        }
        self._constants = {name: value for name, value in constants.items() if name not in assigned}

    def block(self, statements: Iterable[ast.stmt], scope: dict[str, _Roots]) -> None:
        for statement in statements:
            match statement:
                case ast.Assign(targets, value):
                    for target in targets:
                        self._assign(target, value, scope)
                case ast.AnnAssign(target, _, value) if value:
                    self._assign(target, value, scope)
                case ast.AugAssign(target, op, value):
                    self._assign(target, ast.BinOp(target, op, value), scope)
                case ast.Return(value) if value:
                    self.returned |= self._roots(value, scope)
                case ast.If(test, body, orelse) if (is_true := self._decided(test)) is not None:
                    self.block(body if is_true else orelse, scope)
                case ast.If(test, body, orelse):
                    self._roots(test, scope)
                    self.block(body, other := dict(scope))
                    self.block(orelse, scope)
                    _merge(scope, other)
                case ast.For(_, header, body) | ast.While(header, body):
                    while True:  # to a fixed point
                        self.block([ast.Expr(header), *body], turn := dict(scope))
                        if not _merge(scope, turn):
                            break
                case ast.With(_, body):
                    self.block(body, scope)
                case _:
                    self._roots(statement, scope)

    def _assign(self, target: ast.expr, value: ast.expr, scope: dict[str, _Roots]) -> None:
        if (
            isinstance(target, ast.Tuple)
            and isinstance(value, ast.Tuple)
            and len(target.elts) == len(value.elts)
        ):
            parts = [(part, self._roots(item, scope)) for part, item in zip(target.elts, value.elts)]
        else:
            parts = [(target, self._roots(value, scope))]
        for part, roots in parts:
            for node in ast.walk(part):
                if isinstance(node, ast.Name):
                    scope[node.id] = (
                        roots if type(node.ctx) is ast.Store else scope.get(node.id, _NONE) | roots
                    )

    def _decided(self, test: ast.expr) -> bool | None:
        match test:
            case ast.Name(name) if name in self._constants:
                return bool(self._constants[name])
            case ast.UnaryOp(ast.Not(), operand) if (inner := self._decided(operand)) is not None:
                return not inner
            case ast.Compare(ast.Name(name), [ast.Eq()], [ast.Constant(value)]) if name in self._constants:
                return self._constants[name] == value
        return None

    def _roots(self, node: ast.AST, scope: dict[str, _Roots]) -> _Roots:
        match node:
            case ast.Name(name):
                return scope.get(name, _NONE)
            case ast.Attribute(_, "dtype" | "type" | "shape"):
                return _NONE
            case ast.IfExp(test, body, orelse) if (is_true := self._decided(test)) is not None:
                return self._roots(body if is_true else orelse, scope)
            case ast.Call():
                return self._called(node, scope)
        return _NONE.union(*(self._roots(child, scope) for child in ast.iter_child_nodes(node)))

    def _called(self, call: ast.Call, scope: dict[str, _Roots]) -> _Roots:
        positional = [self._roots(arg, scope) for arg in call.args]
        named = {keyword.arg: self._roots(keyword.value, scope) for keyword in call.keywords}
        callee = self._global(call.func, scope)
        name = self._name_of(call.func, callee, scope)
        if callee is None and isinstance(call.func, ast.Attribute):  # a method
            positional.insert(0, self._roots(call.func.value, scope))
        everything = _NONE.union(*positional, *named.values())

        helper = _python_function(callee)
        if helper and helper is not self._function and not any(type(x) is ast.Starred for x in call.args):
            passed = dict(zip(inspect.signature(helper).parameters, positional)) | named
            stored, returned = (
                _NONE.union(*(passed.get(parameter, _NONE) for parameter in parameters))
                for parameters in _effects(helper, ())
            )
            self.written |= stored
            return returned
        if name in _STORES or name.startswith("atomic_"):
            self.written |= positional[0] if positional else named.get("pointer", everything)
            return _NONE
        is_passed_in = isinstance(call.func, ast.Name) and call.func.id in scope
        # An unknown callee may write through any argument.
        if helper or is_passed_in or name in ("inline_asm_elementwise", "<lambda>"):
            self.written |= everything
        return _NONE if name.startswith("load") else everything

    def _name_of(self, node: ast.expr, callee: Any, scope: dict[str, _Roots]) -> str:
        """Triton's functions go by how they are spelt.

        Its interpreter replaces them with lambdas during a launch, and for good if that is interrupted.
        """
        if not isinstance(node, ast.Attribute):
            return getattr(callee, "__name__", "")
        if getattr(self._global(node.value, scope), "__name__", "").startswith("triton."):
            return node.attr
        return getattr(callee, "__name__", node.attr)

    def _global(self, node: ast.expr, scope: dict[str, _Roots]) -> Any:
        if isinstance(node, ast.Attribute):
            return getattr(self._global(node.value, scope), node.attr, None)
        return self._names.get(node.id) if isinstance(node, ast.Name) and node.id not in scope else None


def _merge(scope: dict[str, _Roots], other: dict[str, _Roots]) -> bool:
    """Returns whether `scope` gained anything."""
    gained = {name: roots | scope.get(name, _NONE) for name, roots in other.items()}
    has_grown = any(roots != scope.get(name) for name, roots in gained.items())
    scope.update(gained)
    return has_grown
