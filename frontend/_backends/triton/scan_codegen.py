"""Write a scan as the three functions that tritonops' skeleton takes: a load, a combiner and a store."""

import itertools
from collections.abc import Mapping

import numpy as np

from frontend._backends.dims import extent, scan_dims
from frontend._backends.triton.drafts import HEADER, Draft, Temporary, function
from frontend._backends.triton.writer import Writer, literal, template
from frontend._compiler.plan import Load, Nest, Scan, Scanned, Store, Value
from frontend._compiler.values import dependencies
from frontend._core.dtypes import BOOL, COMPLEX64, INT64, is_half, kind, working_dtype
from frontend._core.program import Program
from frontend._core.views import IDENTITY
from frontend._ir.elementwise import CAST
from frontend._ir.host_scans import has_resets, identity
from tritonops._scan import tiling as skeleton
from tritonops._scan.kinds import RECURRENCES, kind_for, state_words

_IMPORTS = """from tritonops._scan.kernels.combiners import affine_map, begin, combiner, end, scale_of
from tritonops._scan.kernels.in_order import extremes, walk_adjoint, walk_recurrence
from tritonops._scan.kernels.parts import read, working, write
from tritonops._scan.kernels.skeleton import scan
from tritonops._scan.kernels.states import flagged
"""
_PARAMETERS, _OPTIONS = ("context", "y", "x", "yin", "xin"), "OPTIONS: tl.constexpr"


def generate_scan(
    loop: Nest, buffers: Mapping[int, tuple[int, np.dtype]], processors: int
) -> tuple[list[Draft], list[Temporary]]:
    """The kernels, and the temporary that must be zeroed for them, if there is one."""
    writer = _ScanWriter(loop, buffers, processors)
    return writer.drafts(), [Temporary(writer.board, INT64, True)] * bool(writer.board)


class _ScanWriter(Writer):
    def __init__(self, loop: Nest, buffers: Mapping[int, tuple[int, np.dtype]], processors: int) -> None:
        assert loop.scan is not None
        self._scan: Scan = loop.scan
        self._dtypes = [loop.body[value].dtype for value in loop.scan.values]
        self._kind: str | None = None
        self._parts = len(_parts("", self._dtypes[0]))
        self._has_resets = has_resets([loop.body[value] for value in loop.scan.values])
        if isinstance(loop.scan.combiner, str):
            is_float = kind(self._dtypes[0]) in "fc"
            self._kind = kind_for(loop.scan.combiner, is_float)
            words = state_words(self._kind, is_float, self._dtypes[0].itemsize, self._parts, self._has_resets)
        else:
            words = sum(-(-dtype.itemsize // 4) for dtype in self._dtypes)

        lanes, steps, abreast = scan_dims(loop)
        length = loop.shape[loop.scan.axis]
        self._problem = problem = skeleton.Problem(
            extent(lanes), length, abreast, loop.scan.reverse, words,
            sum(value.dtype.itemsize for value in loop.body if isinstance(value, Load)),
            max(dtype.itemsize for _, dtype in buffers.values()),
            any(dtype.kind == "c" for dtype in self._dtypes), self._has_resets, is_generated=True,
        )  # fmt: skip
        self._tiling = tiling = skeleton.scan_tiling(problem, processors)
        self.board = tiling.board_size(problem)
        vectorised = "" if tiling.vector == 1 else "y" if tiling.across else "x"
        super().__init__(loop, {"y": lanes, "x": steps}, vectorised, skeleton.VECTOR, buffers, self.board)

    def drafts(self) -> list[Draft]:
        problem, tiling = self._problem, self._tiling
        sizes = [
            f"lanes = {self._size(problem.lanes, self._vectorised == 'y')}",
            f"length = {self._size(problem.length, self._vectorised == 'x' and not tiling.ragged)}",
        ]
        load, store = self._load(), self._store()
        context = ", ".join(self._parameters()) + ","
        board = self._pointer_to(~0) if self.board else "None"
        head = HEADER + _IMPORTS
        head += function("load", [*_PARAMETERS, _OPTIONS], [f"{context} = context", *load])
        head += function("store", [*_PARAMETERS, "state", _OPTIONS], [f"{context} = context", *store])
        if isinstance(self._scan.combiner, Program):
            head += _combine(self._scan.combiner)
        combine = f'combiner("{self._kind}", {self._parts}, {self._has_resets})' if self._kind else "combine"
        is_checked = self._kind in RECURRENCES
        mend = f"walk_{self._kind}" if is_checked else None
        call = f"scan(load, {combine}, store, {mend}, ({context}), lanes, length, {board}, TILING, None)"
        return [
            self._drafted(
                [*sizes, call], each.programs(problem),
                {"TILING": each, "num_warps": each.warps, "maxnreg": each.registers},
            )._replace(head=head)
            for each in tiling.launches(is_checked)
        ]  # fmt: skip

    def _define(self, value: Value, guard: tuple[int, bool] | None) -> tuple[str, set[str]]:
        if not isinstance(value, Scanned):
            return super()._define(value, guard)
        if self._kind is None:
            place = sum(len(_parts("", dtype)) for dtype in self._dtypes[: value.part])
            state = f"state[{place}]"
            if value.dtype.kind == "c":
                return f"({state}, state[{place + 1}])", {"y", "x"}
        elif value.dtype.kind == "c":
            return "affine_map(state)[2]", {"y", "x"}
        else:
            state = f'end(state, "{self._kind}")'
            state = f"scale_of(state, {state}.to(tl.{self._dtypes[0].name}))" if value.part else state
        rounded = f"{state} != 0" if value.dtype == BOOL else f"{state}.to(tl.{value.dtype.name})"
        return rounded + ".to(tl.float32)" * is_half(value.dtype), {"y", "x"}

    # These three overrides move a complex64 as one int64, so that Triton vectorises and prefetches it.

    def _offset_by(self, dtype: np.dtype, pointer: str, *offsets: str) -> str:
        if dtype != COMPLEX64:
            return super()._offset_by(dtype, pointer, *offsets)
        return " + ".join([f"{pointer}.to(tl.pointer_type(tl.int64))", *offsets])

    def _loaded(self, dtype: np.dtype, pointer: str, mask: str) -> str:
        return f"read({pointer}, {mask}, 2)" if dtype == COMPLEX64 else super()._loaded(dtype, pointer, mask)

    def _stored(self, store: Store, pointer: str, mask: str) -> str:
        if self._buffers[store.address.slot][1] != COMPLEX64:
            return super()._stored(store, pointer, mask)
        return f"write({pointer}, v{store.value}, {mask})"

    def _begin_function(self) -> None:
        self._before, self._inside, self._offsets = [], [], {}
        self._split_group("y", self._before)
        self._split_group("x", self._inside)

    def _load(self) -> list[str]:
        scan, shift = self._scan, []
        if scan.exclusive:
            first = self._size(self._problem.length - 1) if scan.reverse else "0"
            shift = [f"follows = x != {first}", f"x, xin = x {'+' if scan.reverse else '-'} 1, xin & follows"]
        self._begin_function()
        body = self._define_all(dependencies(self._loop.body, scan.values))
        if self._kind is None:
            state = ", ".join(
                _as_state(f"v{value}", dtype) for value, dtype in zip(scan.values, self._dtypes)
            )
            return [*self._before, *self._inside, *body, f"return ({state},)"]
        scanned = scan.values[: len(scan.values) - self._has_resets]
        values = [f"working({part})" for value in scanned for part in _parts(f"v{value}", self._dtypes[0])]
        if self._kind in RECURRENCES:
            values = [f"tl.where(yin & xin, {value}, 0)" for value in values]
        elif scan.exclusive:
            fill = literal(identity(str(scan.combiner), self._dtypes[0]))
            values = [f"tl.where(follows, {value}, {fill})" for value in values]
        state = f'begin(({", ".join(values)},), "{self._kind}")'
        if self._has_resets:
            state = f"flagged({state}, v{scan.values[-1]})"
        return [*shift, *self._before, *self._inside, *body, f"return {state}"]

    def _store(self) -> list[str]:
        self._begin_function()
        stores = self._define_all(dependencies(self._loop.body, [store.value for store in self._loop.stores]))
        for store in self._loop.stores:
            pointer, _ = self._pointer(store.address)
            places = f"{pointer} + tl.zeros_like(x) + tl.zeros_like(y)"
            stores.append(self._stored(store, places, "yin & xin"))
        if self._kind in RECURRENCES:
            stores.append("return extremes(state)")
        return self._before + self._inside + stores


def _parts(value: str, dtype: np.dtype) -> list[str]:
    return [f"{value}[0]", f"{value}[1]"] if dtype.kind == "c" else [value]


def _as_state(value: str, dtype: np.dtype) -> str:
    """A value as fields of the scan's state, which must be whole 32-bit words."""
    return f"{value}.to(tl.int32)" if working_dtype(dtype).itemsize < 4 else ", ".join(_parts(value, dtype))


def _from_state(parts: list[str], dtype: np.dtype) -> str:
    if dtype.kind == "c":
        return f"({', '.join(parts)})"
    if dtype == BOOL:
        return f"{parts[0]} != 0"
    return f"{parts[0]}.to(tl.{dtype.name})" if working_dtype(dtype).itemsize < 4 else parts[0]


def _combine(program: Program) -> str:
    """The source of a user's combiner.

    It can read nothing but its arguments, so the values that it captured are scanned along, unchanged.
    """
    count = len(program.outputs)
    widths = [len(_parts("", type.dtype)) for type in program.inputs[count:]]
    earlier, later = (
        [[f"{side}{i}_{part}" for part in range(width)] for i, width in enumerate(widths)]
        for side in ("earlier", "later")
    )
    lines = [
        f"v{place} = {_from_state(name, type.dtype)}"
        for place, (name, type) in enumerate(zip(earlier[:count] + later, program.inputs))
    ]
    for place, (op, params, type, operands, _) in enumerate(program.operations, len(program.inputs)):
        form = "{0}" if op is IDENTITY else template(op, params, program.type_of(operands[-1]).dtype)
        text = form.format(*(f"v{operand}" for operand in operands))
        if op is CAST and is_half(type.dtype):  # only an explicit cast rounds: the scan is in float32
            text = f"({text}).to(tl.{type.dtype.name}).to(tl.float32)"
        lines.append(f"v{place} = {text}")
    results = [_as_state(f"v{output}", program.type_of(output).dtype) for output in program.outputs]
    parameters, results = itertools.chain(*earlier, *later), [*results, *itertools.chain(*later[count:])]
    return function("combine", [*parameters], [*lines, f"return ({', '.join(results)},)"])
