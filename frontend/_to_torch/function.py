"""One call as a node of torch's graph: the function runs on a tape, which the backward pass walks."""

import contextvars
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from frontend._array.atomic import held_value
from frontend._array.handle import wrap_permuted
from frontend._core import staging
from frontend._core.array import Array, node_of
from frontend._core.cell import Cell
from frontend._core.node import Node
from frontend._core.sources import watch_new
from frontend._core.tape import Entry, Recording
from frontend._core.trees import leaves, tree_map
from frontend._ir.autodiff.recording import is_followed
from frontend._ir.views import inverse_permutation, permute, without_watches
from frontend._to_torch.shared_tensors import SharedTensors, Value, device_of, value_of
from frontend._transforms.config import config
from frontend._transforms.tape import Tape
from tritonops.runtime.gradients import refused

_RESULT = object()  # stands where the function returned an array
# If torch lacks this private function, a tape lasts as long as torch's graph.
_retains_graph = getattr(torch._C._autograd, "_get_current_graph_task_keep_graph", lambda: True)
# For the tape of each call, the tensors that it watches.
_watched = weakref.WeakKeyDictionary[Recording, list[weakref.ref[Tensor]]]()


@torch.compiler.disable
def call(f: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    staging.refuse("call a function of torch tensors", "call the function that was given to to_torch")
    tensors = [leaf for leaf in leaves((args, kwargs)) if isinstance(leaf, Tensor)]
    record = _Call(getattr(f, "__name__", type(f).__name__), torch.is_grad_enabled())
    made = _Function.apply(record, lambda: record.forward(f, (args, kwargs), tensors), *tensors)
    results = map(record.guarded, made, record.earlier)
    returned, record.returned, record.earlier = record.returned, None, []
    return tree_map(lambda leaf: next(results) if leaf is _RESULT else leaf, returned)


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, record: "_Call", run: Callable[[], list[Tensor]], *tensors: Tensor) -> Any:
        results, ctx.record = run(), record
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*[x for x, end in zip(results, record.ends) if end is None])
        return tuple(results)

    @staticmethod
    @torch.compiler.disable
    def backward(ctx: Any, *gradients: Tensor | None) -> Any:
        # This may be a thread of torch's, which lacks the caller's settings.
        return None, None, *ctx.record.context.copy().run(ctx.record.backward, gradients)


class _Call:
    def __init__(self, name: str, has_gradients: bool) -> None:
        self._name, self._has_gradients = f"to_torch({name})", has_gradients
        self._tape = Tape(persistent=True)
        self._sources: list[Any] = []  # for each tensor; None if it needs no gradient
        self._versions: list[tuple[Tensor, int]] = []  # of the tensors whose memory the tape reads
        self.ends: list[Entry | None] = []  # for each result
        self.earlier: list[list[Recording]] = []  # for each result, the other calls' tapes that it depends on
        self.returned: Any = None
        self.context = contextvars.Context()

    def forward(self, f: Callable[..., Any], given: Any, tensors: Sequence[Tensor]) -> list[Tensor]:
        shared, first = SharedTensors(), max(tensors, key=lambda tensor: tensor.is_cuda, default=None)
        settings = {} if first is None else {"device": device_of(first)}
        # With gradients on, torch refuses to convert a parameter that `f` closes over.
        with config(**settings), torch.set_grad_enabled(self._has_gradients):
            self.context = contextvars.copy_context()
            try:
                results = shared.hand_over(self._record(f, given, shared), self._saved(), may_repeat=False)
            finally:
                needed = shared.end(self._saved())
        self._versions = [(tensor.detach(), tensor._version) for tensor in needed]
        return results

    def guarded(self, result: Tensor, earlier: Sequence[Recording]) -> Tensor:
        """Make the backward pass raise if `result` depends on an array that `f` kept from an earlier call.

        torch cannot see that path, and would silently drop its gradient.
        """
        if not earlier:
            return result
        sources = [x for tape in earlier for link in _watched[tape] if (x := link()) is not None]
        refusal = (
            f"{self._name}: a result depends on an array that was kept from an earlier call, and torch has "
            "no gradient through that; return it and pass it in, or keep its stop_gradient"
        )
        return refused(refusal, result, *sources, torch.empty(0, requires_grad=True))

    def _record(self, f: Callable[..., Any], given: Any, shared: SharedTensors) -> list[Value]:
        """Run `f` on the tape. On return, the only arrays still alive are those that `f` has kept."""
        tape, inputs = self._tape, list[tuple[Cell, Node]]()

        def as_array(leaf: Any) -> Any:
            if not isinstance(leaf, Tensor):
                return leaf
            array = wrap_permuted(*shared.borrow(leaf))
            is_watched = self._has_gradients and leaf.requires_grad
            self._sources.append(watch_new(tape._recording, array) if is_watched else None)
            if is_watched:
                _watched.setdefault(tape._recording, []).append(weakref.ref(leaf))
            inputs.append((array._cell, array._cell.node))
            return array

        with tape:
            args, kwargs = tree_map(as_array, given)
            returned = f(*args, **kwargs)
            # Taking the value of a view is one more op for the tape.
            holds = [held_value(leaf) for leaf in leaves(returned) if isinstance(leaf, Array)]
        self.returned = tree_map(lambda leaf: _RESULT if isinstance(leaf, Array) else leaf, returned)
        self.ends = [tape._recording.entry_of(hold.node) for hold in holds]
        self.earlier = [
            [
                x
                for x in hold.node.marks or ()
                if x is not tape._recording and x in _watched and not x.is_released
            ]
            for hold in holds
        ]
        if any(without_watches(cell.node) is not without_watches(node) for cell, node in inputs):
            raise ValueError(f"{self._name}: the function cannot write to a tensor argument; write to a copy")
        if any(is_followed(hold.node) for hold in holds):
            raise TypeError(
                f"{self._name}: a frontend tape follows a result, and a tensor would drop its gradient; "
                "call the function that was given to to_torch, or use stop_gradient"
            )
        return [value_of(hold.node) for hold in holds]

    def _saved(self) -> list[Node]:
        return [node for entry in self._tape._recording.entries for node in entry.saved.values()]

    def backward(self, gradients: Sequence[Tensor | None]) -> list[Tensor | None]:
        self._require_differentiable()
        given = [(end, g) for end, g in zip(self.ends, gradients) if end is not None and g is not None]
        # An unused tensor gets None, not zeros: torch's optimisers tell them apart.
        used = _ancestors(end for end, _ in given)
        sources = [source if source and source.entry in used else None for source in self._sources]
        shared = SharedTensors()
        try:
            found = iter(shared.hand_over(self._pull_back(given, sources, shared), (), may_repeat=True))
        finally:
            shared.end(())
        return [source and next(found) for source in sources]

    def _pull_back(
        self, given: list[tuple[Entry, Tensor]], sources: list[Any], shared: SharedTensors
    ) -> list[Value]:
        seeds = []
        for end, gradient in given:
            node, order = shared.borrow(gradient)
            seeds.append((end, Cell(node if order is None else permute(node, inverse_permutation(order)))))
        if not _retains_graph():
            self._tape._persistent, self._versions = False, []
        found = self._tape._pull_back(seeds, [source for source in sources if source])
        return [value_of(node_of(array)) for array in found]

    def _require_differentiable(self) -> None:
        if torch.is_grad_enabled():
            raise NotImplementedError(
                f"{self._name}: torch cannot take a second derivative (create_graph=True); "
                "use frontend.grad inside the function"
            )
        if self._tape._recording.is_released:
            raise RuntimeError(
                f"{self._name}: its saved values were freed by an earlier backward pass; "
                "pass retain_graph=True to that one"
            )
        for tensor, version in self._versions:
            if tensor._version != version:
                raise RuntimeError(
                    f"{self._name}: a {tensor.dtype} tensor of shape {tuple(tensor.shape)}, which the "
                    "gradient needs, has been modified by an inplace operation; change a clone of it"
                )


def _ancestors(ends: Iterable[Entry]) -> set[Entry]:
    found = set(ends)
    stack = list(found)
    while stack:
        for parent in stack.pop().parents:
            if parent is not None and parent not in found:
                found.add(parent)
                stack.append(parent)
    return found
