"""`rewrite`: replace a pattern in pending work by something faster."""

from collections.abc import Callable, Collection, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from frontend._compiler.rewrites import NodeNeeds, Rewrite
from frontend._core import settings
from frontend._core.array import Array, handle, node_of
from frontend._core.cell import Cell
from frontend._core.node import PLACEHOLDER, Node
from frontend._core.primitive import Kind
from frontend._core.views import IDENTITY, PERMUTE
from frontend._core.walk import DEAD, OWNED, WANTED
from frontend._ir.elementwise import FIXED_POWER
from frontend._ir.views import is_zeros
from frontend._runtime.plans import add_rewrite


class Expression:
    """One op in the work that is being planned. Two are equal if they stand for one recorded value."""

    def __init__(self, node: Node, needs: NodeNeeds) -> None:
        self._needs, self._need = needs, needs.get(node, DEAD)
        while node.op is IDENTITY and node.args:
            node = node.args[0]
            self._need = max(self._need, needs.get(node, DEAD))
        self._node = node

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and self._node is other._node

    def __hash__(self) -> int:
        return id(self._node)

    @property
    def op(self) -> Any:
        """A built-in op's name, "input" for a stored array, "scalar" for a number, or a plugin's function."""
        op = self._node.op
        return "input" if op is PLACEHOLDER else op.public or op.name

    @property
    def inputs(self) -> tuple["Expression", ...]:
        return tuple(Expression(arg, self._needs) for arg in self._node.args)

    @property
    def static(self) -> dict[str, Any]:
        """A plugin's keyword arguments, a reduction's or permute's `axes`, a fixed_power's `exponent`.

        For a write or a scatter, `view` is empty if it goes to the whole of its first input.
        """
        op, params = self._node.op, self._node.params
        if op.kind is Kind.UPDATE:
            return {"view": tuple(step.name for step, _ in params)}
        if op.kind is Kind.REDUCE or op is PERMUTE:
            return {"axes": params}
        if op.foreign:
            params.require_unchanged(op.name)
            return dict(params)
        return {"exponent": params} if op is FIXED_POWER else {}

    @property
    def shape(self) -> tuple[int, ...]:
        self._needs.saw_sizes = True
        return self._node.shape

    @property
    def dtype(self) -> np.dtype:
        return self._node.dtype

    @property
    def device(self) -> str:
        return self._node.type.device

    @property
    def is_zero(self) -> bool:
        """Whether it is known to be all zeros: it comes from `zeros`, or is where a gradient starts."""
        return is_zeros(self._node)

    @property
    def is_held(self) -> bool:
        """Whether an array or a tape still holds this value."""
        return self._need >= OWNED

    @property
    def is_result(self) -> bool:
        """Whether the plan must store this value, so that it cannot vanish inside a fused kernel."""
        return self._need == WANTED

    @property
    def array(self) -> Array:
        """The value, to build the replacement from. It cannot be read."""
        self._needs.saw_sizes = True
        return handle(Cell(self._node), None)


Rule = Callable[[Expression], Array | None]


class Identity(NamedTuple):
    """A rewrite replaces an earlier one with the same identity."""

    name: str
    module: str | None
    function: str | None


# While an installed plugin is imported, its rewrites wait here until the import has succeeded.
held_back: ContextVar[list[tuple[Identity, Rewrite]] | None] = ContextVar("frontend rewrites", default=None)
is_rewriting: ContextVar[bool] = ContextVar("frontend is rewriting", default=False)


def rewrite(name: str, *, needs: Sequence[str] = ()) -> Callable[[Rule], Rule]:
    """Decorate a function from an `Expression` to an array of the same value, or to None to leave it be.

    It sees each op once when a plan is made, after gradients have been recorded.
    `config(exclude=...)` turns it off by `name`, or by any name in `needs`.
    """
    if not isinstance(name, str):
        raise TypeError('rewrite needs a name: write @rewrite("name")')
    return _registering(name, needs)


def built_in_rewrite(
    name: str, only_with: Collection[str], needs: Sequence[str] = (), most_ops: int | None = None
) -> Callable[[Rule], Rule]:
    """As `rewrite`, but tried only on programs with one of the ops `only_with`, and `most_ops` at most.

    Asking a rule about every op of every program would double the time to plan.
    """
    return _registering(name, needs, frozenset(only_with), most_ops)


def _registering(name: str, needs: Sequence[str], *programs: Any) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        def on_nodes(node: Node, needed: NodeNeeds) -> Node | None:
            if node.op is IDENTITY:
                return None
            # Plans are shared, so a rule must not depend on the settings of whoever makes one.
            token = settings.scoped.set(settings.Settings(device=node.type.device, host_limit=0))
            outer, saw_sizes = is_rewriting.set(True), needed.saw_sizes
            try:
                replacement = rule(Expression(node, needed))
            except Exception as error:
                error.add_note(f"in the rewrite {name!r}, which config(exclude={name!r}) turns off")
                raise
            finally:
                settings.scoped.reset(token)
                is_rewriting.reset(outer)
            if programs:  # a built-in rewrite affects only speed, so skipping it is right at any size
                needed.saw_sizes = saw_sizes
            if replacement is not None and not isinstance(replacement, Array):
                raise TypeError(
                    f"rewrite {name!r} must return an Array or None, got {type(replacement).__name__}"
                )
            return None if replacement is None else node_of(replacement)

        identity = Identity(name, getattr(rule, "__module__", None), getattr(rule, "__qualname__", None))
        made = Rewrite(name, tuple(needs), on_nodes, *programs)
        if (waiting := held_back.get()) is None:
            add_rewrite(identity, made)
        else:
            waiting.append((identity, made))
        return rule

    return register
