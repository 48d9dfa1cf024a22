"""The kernels for a step: one nest, or a bundle of them."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from frontend._backends.triton.arguments import Argument, count_of
from frontend._backends.triton.codegen import drafts_of, on_lines
from frontend._backends.triton.drafts import (
    Draft,
    Kernel,
    Temporary,
    finished,
    in_turn,
    on_fewer_programs,
    side_by_side,
)
from frontend._backends.triton.tiling import resident_programs
from frontend._compiler.bundles import FEWEST_SIDE_BY_SIDE
from frontend._compiler.plan import BY_LINES, SIDE_BY_SIDE, Bundle, Step
from frontend._core.types import Type


class Code(NamedTuple):
    """All that a step needs from the generator. It is plain data, which can be kept on disk."""

    kernels: tuple[Kernel, ...]
    temporaries: tuple[tuple[Argument, Temporary], ...]  # for the slots ~0, ~1 and so on, with their sizes
    sizes: tuple[Argument, ...]  # of the slots that the step produces


def generate(step: Step, types: Sequence[Type], processors: int) -> Code:
    how = step.work.how if isinstance(step.work, Bundle) else None
    temporaries: list[Temporary] = []
    members: list[list[Draft]] = []
    for nest in step.nests():
        drafts, more = (
            ([on_lines(nest, types)], []) if how == BY_LINES else drafts_of(nest, types, processors)
        )
        members.append([_with_temporaries_from(len(temporaries), draft) for draft in drafts])
        temporaries += more
    drafts = [draft for member in members for draft in member]
    if how == SIDE_BY_SIDE:
        kernels = [
            kernel for stage in itertools.zip_longest(*members) for kernel in _side_by_side_kernels(stage)
        ]
    elif how == BY_LINES:
        draft, most = in_turn(drafts, False), resident_programs(step.nests()[-1], processors)
        kernels = [finished(draft if most is None else on_fewer_programs(draft, most))]
    elif how is not None and not temporaries and not any(draft.counts_programs for draft in drafts):
        kernels = [finished(in_turn(drafts, True))]
    else:
        kernels = [*map(finished, drafts)]
    return Code(
        tuple(kernels),
        tuple([(count_of(one.size), one._replace(size=0)) for one in temporaries]),
        tuple([count_of(types[slot].size) for slot in step.produces]),
    )


def _with_temporaries_from(first: int, draft: Draft) -> Draft:
    return draft._replace(slots=tuple([slot - first if slot < 0 else slot for slot in draft.slots]))


def _side_by_side_kernels(drafts: Iterable[Draft | None]) -> Iterator[Kernel]:
    """A kernel for each group of equal drafts. Nests of one structure may differ in their tiles."""
    alike: dict[tuple[object, ...], list[Draft]] = {}
    for draft in filter(None, drafts):
        alike.setdefault((draft.lines, draft.dtypes, *draft.options.items()), []).append(draft)
    for group in alike.values():
        if 2 * len(group) >= FEWEST_SIDE_BY_SIDE and not group[0].counts_programs:
            yield side_by_side(group)
        else:
            yield from map(finished, group)
