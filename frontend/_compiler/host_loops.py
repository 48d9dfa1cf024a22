"""On `cpu`, fuse a chain of elementwise ops into the write or full reduction that it feeds."""

from collections import Counter
from collections.abc import Sequence

from frontend._compiler.sizes import hint
from frontend._compiler.terms import Term
from frontend._core.dtypes import is_half
from frontend._core.primitive import Kind
from frontend._core.views import WRITE
from frontend._ir.reductions import MAX, MIN, SUM

# Elementwise ops on this many elements are joined, and run on pieces that fit the cache.
LEAST_FOR_PIECES = 2**17
_LONGEST_CHAIN = 64


def runs_in_pieces(term: Term) -> bool:
    return term.type.device == "cpu" and term.kind is Kind.ELEMENTWISE and hint(term.size) >= LEAST_FOR_PIECES


def make_host_loops(terms: Sequence[Term]) -> None:
    """Mark each chain as generated. Nothing is recomputed on `cpu`, so a member must have one reader."""
    roots = [term for term in terms if _takes_a_chain(term) and runs_in_pieces(term.args[-1])]
    readers = Counter(arg for term in terms for arg in set(term.args)) if roots else Counter()
    for root in roots:
        chain = [root]
        for term in chain:
            for arg in dict.fromkeys(term.args[-1:] if term is root else term.args):
                is_own = readers[arg] == 1 and not arg.need and len(chain) < _LONGEST_CHAIN
                if is_own and runs_in_pieces(arg) and arg.shape == root.args[-1].shape:
                    chain.append(arg)
        for term in chain if len(chain) > 1 else ():
            term.is_generated = True


def _takes_a_chain(term: Term) -> bool:
    return term.op is WRITE or (term.op in (SUM, MAX, MIN) and not term.shape and not is_half(term.dtype))
