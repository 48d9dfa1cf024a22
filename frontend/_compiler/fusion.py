"""Decide which terms get a buffer. Every other term is computed inside the kernels that use it."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from frontend._compiler import elimination, linear
from frontend._compiler.layouts import Index, Layout, broadcast_index, dense_layout, operand_index, step_of
from frontend._compiler.piecewise import component, is_padding, pieces_at
from frontend._compiler.sizes import hint, is_symbolic
from frontend._compiler.terms import Term
from frontend._core.dtypes import BOOL, INT64
from frontend._core.primitive import RECOMPUTABLE, Kind
from frontend._core.views import WRITE
from frontend._ir.elementwise import CAST
from frontend._ir.reductions import ARGMAX, ARGMIN
from frontend._ir.structure import TRANSFER

# Larger kernels take long to compile: for loads and stores, the time grows as the cube of their number.
MOST_NODES_IN_A_KERNEL, MOST_ACCESSES_IN_A_KERNEL = 768, 128
# A launch takes 4096 arguments at most, and a load may need one for each axis.
MOST_STRIDES_IN_A_KERNEL = 1536
# Below this many elements a kernel takes about as long as its launch, so tuning it would only add compiles.
SMALL_LOOP = 2**20
# A value of more ops than this is stored if it would otherwise be computed several times over.
_MOST_OPS_TO_REPEAT = 8
_MOST_INDEX_OPS = 3  # an index of so few ops costs less than loading it
_FEWEST_REPEATS = 0.25  # a smaller excess, such as a stencil's border, does not count as recomputation
_MOST_REPEATED_CHOICES = 32
_MOST_UNIFORM_OPS = 32  # a thread computes a uniform value once, for all its elements
_OPS_AS_SLOW_AS_A_BUFFER = 64  # they take as long as writing and reading an element
# Short reductions are unrolled, so that they fuse into other loops: always, or only if that saves a buffer.
_ALWAYS_UNROLLED, _LONGEST_UNROLLED = 4, 32
_MOST_SUMMED_COLUMNS = 4096
_DIVISIONS = ("floor_divide", "remainder", "fmod", "gcd", "lcm", "power")


def can_sum_columns(rows: int, columns: int) -> bool:
    """Whether a kernel that reduces these rows can keep a running sum of each column too, and gains by it."""
    gains = hint(rows) * hint(columns) > SMALL_LOOP and hint(columns) <= hint(rows)
    return gains and 1 < columns <= _MOST_SUMMED_COLUMNS


def loop_operands(term: Term, unrolled: bool = False) -> Iterator[tuple[Term, Index]]:
    """The operands that the kernel of a stored `term` evaluates, each at its index in the iteration space."""
    kind = term.kind
    if kind is Kind.UPDATE:
        _, values, *rest = term.args
        index = linear.every_axis(values.shape)
        yield values, index
        if rest:
            yield rest[0], broadcast_index(index, rest[0].shape)
            yield from ((indices, index[: len(indices.shape)]) for indices in rest[1:])
    elif kind in (Kind.REDUCE, Kind.CONCATENATE) and not unrolled:
        yield from ((arg, linear.every_axis(arg.shape)) for arg in term.args)
    elif kind is Kind.ELIMINATION:
        yield from (
            (arg, index) for arg in term.args for row in elimination.entries(term, arg) for index in row
        )
    elif kind is Kind.SCAN:
        index = linear.every_axis(term.args[0].shape)
        yield from ((arg, broadcast_index(index, arg.shape)) for arg in term.args)
    else:
        yield from operands_at(term, linear.every_axis(term.shape))


def operands_at(term: Term, index: Index) -> Iterator[tuple[Term, Index]]:
    """The operands of one element of a recomputable term, with their indices.

    An operand that is addressed in its buffer, such as a gather's source, is left out.
    """
    if term.kind is Kind.VIEW:
        inner = operand_index(term, index)
        if inner is not None:
            yield term.args[0], inner
    elif term.kind is Kind.PIECEWISE:
        yield from (piece[:2] for piece in pieces_at(term, index))
    elif term.kind is Kind.GATHER:
        yield from ((indices, index[: len(indices.shape)]) for indices in term.args[1:])
    elif term.kind is Kind.REDUCE:
        (arg,) = term.args
        for place in itertools.product(*(range(arg.shape[axis]) for axis in term.params)):
            kept, fixed = iter(index), dict(zip(term.params, map(linear.offset, place)))
            yield arg, tuple(fixed[axis] if axis in fixed else next(kept) for axis in range(len(arg.shape)))
    else:
        yield from ((arg, broadcast_index(index, arg.shape)) for arg in term.args)


def _count(reduction: Term) -> int:
    return math.prod(reduction.args[0].shape[axis] for axis in reduction.params)


def _is_short(reduction: Term) -> bool:
    return not is_symbolic(count := _count(reduction)) and count <= _ALWAYS_UNROLLED


def _long_axes(term: Term) -> int:
    return sum(size > 1 for size in term.shape)


class Fusion:
    """Adds terms to `stored`, which starts as those that the plan must store. `terms` come operands first.

    `needed` are the terms that something outside the plan holds or reads.
    """

    def __init__(self, terms: Sequence[Term], stored: set[Term], needed: Iterable[Term], fuse: bool) -> None:
        self.stored = stored
        self.unrolled: set[Term] = set()
        self._live_afterwards = _live_afterwards(terms, stored, needed)
        self._largest_source: dict[Term, int] = {}  # the size of the largest buffer that a term depends on
        self._uniform: set[Term] = set()  # terms whose elements are all equal
        self._components: set[Term] = set()  # terms that feed one component of a piecewise term
        self._index_arithmetic: set[Term] = set()  # cheap functions of the loop index, as in `roll` or `eye`
        self._views: dict[Term, Layout] = {}
        # For each buffer that is updated, the first term to do so.
        self._first_update: dict[Term, Term] = {}
        for term in terms:
            self._largest_source[term] = max(map(self._source_size, term.args), default=0)
            keeps_uniform = term.kind in (Kind.ELEMENTWISE, Kind.VIEW)
            if term.size == 1 or (keeps_uniform and self._uniform.issuperset(term.args)):
                self._uniform.add(term)
            self._store_what_must_be(term, fuse)
            if (
                term.kind in RECOMPUTABLE
                and term not in self.stored
                and self._index_arithmetic.issuperset(term.args)
            ):
                if term.op is CAST or (term.dtype in (INT64, BOOL) and term.op.name not in _DIVISIONS):
                    self._index_arithmetic.add(term)
        self._store_what_pays(terms)

    def layout(self, term: Term) -> Layout:
        """The layout of a term that is stored, or is a view of a stored one."""
        return dense_layout(term) if term in self.stored else self._views[term]

    def view_layout(self, term: Term) -> Layout:
        """A view's layout in its source's buffer, even if the view has a buffer of its own."""
        return self._views[term]

    def _source_size(self, term: Term) -> int:
        return hint(term.size) if term in self.stored else self._largest_source[term]

    def _is_expansion(self, term: Term) -> bool:
        """Whether the term is far larger than every buffer that it reads, as pairwise distances are."""
        return 8 * self._largest_source[term] <= hint(term.size)

    def _unroll(self, term: Term) -> bool:
        """Unroll a reduction if that pays. True if it may then be recomputed instead of stored.

        Unrolling changes the rounding. So unless the shape alone decides, a result that is needed after the
        plan must be stored: another plan might choose otherwise.
        """
        if term.type.device == "cpu":
            return False
        count = _count(term)
        always = count == 1 or (_is_short(term) and _long_axes(term) > 1)
        size = hint(term.args[0].size)
        is_large_expansion = size > SMALL_LOOP and 8 * self._largest_source[term] <= size
        pays = is_large_expansion and not is_symbolic(count) and count <= _LONGEST_UNROLLED
        if count > 1 and (term.op in (ARGMAX, ARGMIN) or not (always or pays)):
            return False
        self.unrolled.add(term)
        return always or term not in self._live_afterwards

    def _iterations(self, term: Term) -> int:
        if term.kind is Kind.UPDATE:
            return hint(term.args[1].size)
        if term.kind is Kind.ELIMINATION:
            return hint(math.prod(elimination.stack_of(term)))
        loops = term.kind in (Kind.REDUCE, Kind.SCAN) and term not in self.unrolled
        return hint((term.args[0] if loops else term).size)

    def _operand_layout(self, arg: Term, user: Term) -> Layout:
        if arg in self._views and self._is_read_late(arg, user):
            self.stored.add(arg)
        return self._views[arg] if arg in self._views and arg not in self.stored else dense_layout(arg)

    def _is_read_late(self, part: Term, user: Term) -> bool:
        """Whether a view or a gather must be stored early, to let its source be updated in place."""
        source = (self._views[part] if part.kind is Kind.VIEW else self.layout(part.args[0])).source
        update = self._first_update.get(source)
        return (
            update is not None
            and part.serial < update.serial < user.serial
            and hint(part.size) < hint(source.size)
        )

    def _store_what_must_be(self, term: Term, fuse: bool) -> None:
        kind = term.kind
        if kind is Kind.VIEW:
            self._place_view(term)
            return
        if kind is Kind.SCALAR:
            return
        recomputable = (
            self._unroll(term) if kind is Kind.REDUCE and term.is_generated else kind in RECOMPUTABLE
        )
        if not recomputable or not fuse or not term.is_generated:
            self.stored.add(term)
        # A held array that grows or is updated in a loop would be put together again by every plan.
        if kind is Kind.PIECEWISE and term.need and not (term.op is WRITE and is_padding(term)):
            self.stored.add(term)
        if kind is Kind.GATHER:
            self.stored.add(self._operand_layout(term.args[0], term).source)
        if not term.is_generated and kind is not Kind.PART:
            for position in range(len(term.args)):
                self._pass_to_call(term, position)
        if term.op.overwrites is not None and kind is not Kind.PIECEWISE:
            base = term.args[term.op.overwrites]
            self._store_whole(base, term)
            self._first_update.setdefault(self.layout(base).source, term)

    def _place_view(self, term: Term) -> None:
        arg = term.args[0]
        layout = self._operand_layout(arg, term).through([step_of(term)])
        if layout is None:
            self.stored.add(arg)
            layout = dense_layout(arg).through([step_of(term)])
            assert layout is not None
        self._views[term] = layout
        needs_strides = operand_index(term, linear.every_axis(term.shape)) is None
        if needs_strides or (term.type.device == "cpu" and layout.source.kind is not Kind.SCALAR):
            self.stored.add(layout.source)

    def _store_whole(self, arg: Term, user: Term) -> None:
        layout = self._operand_layout(arg, user)
        self.stored.add(layout.source if layout.is_whole() else arg)

    def _pass_to_call(self, term: Term, position: int) -> None:
        arg = term.args[position]
        layout = self._operand_layout(arg, term)
        if term.op is TRANSFER:
            self._store_whole(arg, term)
        elif layout.source.kind is Kind.SCALAR:
            # NumPy can broadcast a number by itself, and a plugin may ask for one.
            if term.type.device != "cpu" and not (position in term.op.numbers and arg is layout.source):
                self.stored.add(arg)
        elif arg.type.device != "cpu" and min(layout.strides, default=0) < 0:
            self.stored.add(arg)  # torch has no negative strides
        else:
            self.stored.add(layout.source)

    def _store_what_pays(self, terms: Sequence[Term]) -> None:
        ops: dict[Term, int] = {}  # a bound on the work to compute one element from buffers
        for term in terms:
            own = term.kind in (Kind.ELEMENTWISE, Kind.GATHER, Kind.PIECEWISE)
            # The later writes of a chain read the earlier ones, whose work is then shared.
            inherited = (max if term.op is WRITE else sum)(
                [0, *(ops[x] for x in {*term.args} if x not in self.stored)]
            )
            work = hint(_count(term)) * (1 + inherited) - 1 if term in self.unrolled else own + inherited
            ops[term] = min(work, MOST_NODES_IN_A_KERNEL)

        uses: dict[Term, set[tuple[Term, Index]]] = defaultdict(set)  # (kernel, index) pairs
        sizes: dict[Term, int] = defaultdict(int)
        loads: dict[Term, int] = defaultdict(int)  # by kernel, if every operand seen so far were stored

        def use(arg: Term, root: Term, index: Index) -> None:
            loads[root] += arg.kind is not Kind.SCALAR and (root, index) not in uses[arg]
            uses[arg].add((root, index))

        for term in reversed(terms):
            if not term.is_generated:
                continue
            mine = uses.pop(term, set())
            if term.kind is Kind.PIECEWISE and component(term) is not None:
                self._components.add(term.args[1])
            for root, _ in mine:
                sizes[root] += _weight(term) if term in self.stored or term.kind is Kind.VIEW else 1
            if term not in self.stored and mine and self._pays(term, mine, ops[term], sizes, loads):
                self.stored.add(term)
            if term in self.stored:
                for arg, index in loop_operands(term, term in self.unrolled):
                    # Each part of a concatenation is a kernel of its own.
                    use(arg, arg if term.kind is Kind.CONCATENATE else term, index)
            else:
                if term in self._components:
                    self._components.update(term.args)
                for root, outer_index in mine:
                    loads[root] -= term.kind not in (Kind.SCALAR, Kind.GATHER)
                    for arg, index in operands_at(term, outer_index):
                        use(arg, root, index)

    def _pays(
        self,
        term: Term,
        uses: set[tuple[Term, Index]],
        ops: int,
        sizes: dict[Term, int],
        loads: dict[Term, int],
    ) -> bool:
        """Whether to store the term, instead of computing it at each (kernel, index) of `uses`."""
        kind = term.kind
        if kind in (Kind.SCALAR, Kind.IOTA):
            return False
        if kind is Kind.VIEW:
            return any(
                self._is_read_late(term, root) or sizes[root] > 2 * MOST_NODES_IN_A_KERNEL for root, _ in uses
            )
        if kind is Kind.GATHER and any(self._is_read_late(term, root) for root, _ in uses):
            return True
        if any(
            sizes[root] > MOST_NODES_IN_A_KERNEL or loads[root] > MOST_ACCESSES_IN_A_KERNEL
            for root, _ in uses
        ):
            return True
        repeats = sum(self._iterations(root) for root, _ in uses) / max(hint(term.size), 1) - 1
        if repeats < _FEWEST_REPEATS or (term in self._uniform and ops <= _MOST_UNIFORM_OPS):
            return False
        if term in self._index_arithmetic and ops <= _MOST_INDEX_OPS:
            return False
        if kind is Kind.PIECEWISE and is_padding(term):  # better to store its operands, if anything
            return repeats > _MOST_REPEATED_CHOICES
        if kind is Kind.PIECEWISE and component(term) is not None:  # the next write reads one component of it
            return False
        if self._is_expansion(term) or (term in self._components and len(uses) == 1):
            return ops * repeats > _OPS_AS_SLOW_AS_A_BUFFER
        # Used at several indices of one kernel, as in a stencil, the work doubles at every level.
        return ops > (1 if len(uses) > len({root for root, _ in uses}) else _MOST_OPS_TO_REPEAT)


def _weight(term: Term) -> int:
    """What a load counts towards the size of a kernel."""
    return 1 + _long_axes(term) * MOST_NODES_IN_A_KERNEL // MOST_STRIDES_IN_A_KERNEL


def _live_afterwards(terms: Sequence[Term], wanted: set[Term], needed: Iterable[Term]) -> set[Term]:
    """The terms that may be needed after the plan, directly or by a value that stays pending."""
    found = set(needed)
    for term in reversed(terms):
        if term in found and term not in wanted:
            is_short = term.kind is Kind.REDUCE and _is_short(term)
            found.update(term.args if is_short or term.kind in RECOMPUTABLE else ())
    return found
