"""The Tape: record in a `with` block, then ask for gradients."""

import copy
from collections.abc import Sequence
from types import TracebackType
from typing import Any, NamedTuple

from frontend._array.conversion import convert
from frontend._array.geometry import copy_order
from frontend._array.handle import wrap_in_order
from frontend._core import settings, staging
from frontend._core.array import Array, cell_of, node_of, replace, view_of, wrap
from frontend._core.cell import Cell
from frontend._core.dtypes import kind
from frontend._core.node import Node, next_serial
from frontend._core.sources import Source, gradient_arrays, source_of
from frontend._core.tape import UNRECORDED, Entry, Recording, watch
from frontend._core.trees import leaves, tree_map, with_leaves
from frontend._core.views import REINDEX, View, detached, ones
from frontend._ir.autodiff.backward import backward
from frontend._ir.autodiff.masks import nonzero
from frontend._ir.autodiff.parts import as_sparse
from frontend._ir.autodiff.traits import STEEP
from frontend._ir.autodiff.walking import is_in_users_rule
from frontend._ir.views import view
from frontend._numpy.calls.foreign import would_change_meaning
from frontend._runtime.nans import check_gradient


class _Watch(NamedTuple):
    array: Array  # held, so that its id stays its own
    entry: Entry


class Tape:
    """Records the ops on watched arrays while it is open.

        with Tape() as tape:
            tape.watch(w)
            loss = f(w)
        g = tape.gradient(loss, w)

    `gradient` releases the tape, unless it is persistent.
    """

    def __init__(self, persistent: bool = False) -> None:
        self._persistent = persistent
        self._serial = next_serial()
        self._recording = Recording(self)
        self._watches: dict[int, _Watch] = {}  # by the id of the array, and of its cell
        self._watched_again: set[int] = set()  # cells that were watched at two values

    def __enter__(self) -> "Tape":
        self._require_unreleased()
        if self._recording.is_open:
            raise RuntimeError("this tape is already open")
        self._recording.is_open = True
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._recording.is_open = False

    def watch(self, *trees: Any) -> None:
        """Follow these arrays, and their aliases, from the values that they have now."""
        self._require_unreleased()
        self._refuse_in_a_step()
        arrays = leaves(trees)
        for array in arrays:
            _require_differentiable("watch", array)
        for array in arrays:
            cell = id(cell_of(array))
            if not self._is_unchanged(array):
                if cell in self._watches:
                    self._watched_again.add(cell)
                node, entry = watch(self._recording, cell_of(array).node)
                replace(array, node)
                self._watches[cell] = _Watch(array, entry)
            self._watches[id(array)] = _Watch(array, self._watches[cell].entry)

    def _is_unchanged(self, array: Array) -> bool:
        """Whether its cell is watched, and has not been written since."""
        known = self._watches.get(id(cell_of(array)))
        return known is not None and self._recording.is_at(cell_of(array).node, known.entry)

    def gradient(self, y: Any, wrt: Any) -> Any:
        """The gradient of the sum of `y` for each array in `wrt`, at the value that it had when watched."""
        self._refuse_in_a_step()
        return with_leaves(wrt, self._pull_back(self._seeds(leaves(y)), self._sources(wrt)))

    def _seeds(self, outputs: Sequence[Any]) -> list[tuple[Entry | None, Cell]]:
        for output in outputs:
            _require_differentiable("gradient", output)
            if output.dtype.kind == "c":
                raise TypeError(
                    "gradient: the result must be real; take its real part or its abs, or use vjp"
                )
        # A result may be a view, and taking its value is one more op to record.
        was_open, self._recording.is_open = self._recording.is_open, True
        try:
            nodes = [node_of(output) for output in outputs]
        finally:
            self._recording.is_open = was_open
        return [(self._recording.entry_of(node), Cell(ones(node.type))) for node in nodes]

    def _sources(self, wrt: Any) -> list[Source]:
        self._require_unreleased()
        return [source_of(self._source(array), array) for array in leaves(wrt)]

    def _pull_back(
        self, seeds: Sequence[tuple[Entry | None, Cell]], wanted: Sequence[Source], selects: bool = False
    ) -> list[Array]:
        """`seeds` pairs each result's entry with its gradient. With `selects`, its zeros skip elements."""
        recording, sources = self._recording, [source.entry for source in wanted]
        followed = [(entry, g.node) for entry, g in seeds if entry is not None]
        if UNRECORDED in [entry for entry, _ in followed]:
            raise RuntimeError("gradient: part of this result was computed while the tape was not open")
        entries = recording.entries[:]
        recording.is_released = not self._persistent  # so the walk is not recorded on its own tape
        try:
            selects = selects and not is_in_users_rule.get()
            live = [not entry.traits & STEEP or nonzero(g) for entry, g in followed] if selects else []
            inspect = check_gradient if settings.current().check_nan else None
            gradients = backward(entries, followed, sources, inspect, live)
        finally:
            if not self._persistent:
                recording.release()
                self._watches.clear()
        for held in gradients:
            if held is not None and held.type.nbytes > settings.host_limit(held.device):
                held.replace(as_sparse(held.node))
        return gradient_arrays(wanted, gradients, _through_view)

    def _source(self, array: Any) -> Entry:
        _require_differentiable("gradient", array)
        watch = self._watches.get(id(array)) or self._watches.get(id(cell_of(array)))
        if watch is None:
            raise ValueError(
                f"gradient: the {array.dtype} array of shape {array.shape} is not watched by this tape"
            )
        if id(array) not in self._watches and id(cell_of(array)) in self._watched_again:
            raise ValueError(
                "gradient: aliases of this array were watched at different values; ask for one of them"
            )
        layout = view_of(array)
        is_broadcast = any(stride == 0 and size > 1 for size, stride in zip(layout.shape, layout.strides))
        if is_broadcast or any(step.op is REINDEX for step in layout.steps):
            raise ValueError(
                "gradient: a broadcast or strided view may repeat elements; ask for the array behind it, "
                "or copy it"
            )
        return watch.entry

    def _refuse_in_a_step(self) -> None:
        if staging.is_outside(self._serial):  # it has not seen where the step's arguments come from
            staging.refuse("use a tape from outside it", "use grad, or a new tape")

    def _require_unreleased(self) -> None:
        if self._recording.is_released:
            raise RuntimeError("this tape was released by gradient(); use Tape(persistent=True) to ask again")


def _require_differentiable(op: str, value: Any) -> None:
    if not isinstance(value, Array):
        raise TypeError(f"{op}: expected frontend arrays, got {type(value).__name__}")
    if kind(value.dtype) not in "fc":
        raise TypeError(f"{op}: only floating-point arrays have gradients, not {value.dtype}")


def _through_view(layout: View, of_cell: Node) -> Array:
    """An array's part of a value for its cell, laid out as the array is."""
    return wrap_in_order(view(of_cell, layout.steps), copy_order(layout))


def stop_gradient(tree: Any) -> Any:
    """Copies of the arrays in `tree` that no tape follows."""

    def stop(value: Any) -> Any:
        if would_change_meaning(value):
            return copy.copy(value)
        array = convert(value)
        node = detached(cell_of(array).node, stops_gradient=True)
        return wrap(node, array._is_scalar) if array._view is None else _through_view(array._view, node)

    return tree_map(stop, tree)
