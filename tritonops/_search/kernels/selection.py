"""Keep the best candidates in a beam whose slots are in no order.

A candidate has a key, which is its float32 score as an integer, because a warp reduces those in one
instruction. It also has a ticket, and of equal keys the lower ticket wins. From its highest digit down, a
ticket has 0 for a prefix that stays or 1 + the token's place in the shortlist, then the rank of the prefix
that the candidate comes from, then that prefix's slot.
"""

import triton
import triton.language as tl

HIGHEST = tl.constexpr(2**31 - 1)
LOWEST = tl.constexpr(-(2**31) + 1)


@triton.jit
def largest(values):
    """The maximum of one integer a slot. The warp's one-instruction reduction needs all 32 lanes filled."""
    if values.shape[0] < 32:
        return tl.max(tl.broadcast_to(values[None, :], (2, values.shape[0])))
    else:
        return tl.max(values)


@triton.jit
def ranks_of(keys, tickets):
    both = (keys.to(tl.int64) << 32) | (HIGHEST - tickets)
    return tl.sum((both[:, None] > both[None, :]).to(tl.int32), 0)


@triton.jit
def admitted(held, held_tickets, worst, keys, tickets):
    """The best candidate takes the slot of the worst one held, for as long as it is better."""
    best = tl.max(keys)
    while best > worst:
        ticket = tl.min(tl.where(keys == best, tickets, HIGHEST))
        is_evicted = held_tickets == largest(tl.where(held == worst, held_tickets, -1))
        held, held_tickets = tl.where(is_evicted, best, held), tl.where(is_evicted, ticket, held_tickets)
        keys = tl.where(tickets == ticket, LOWEST, keys)
        best, worst = tl.max(keys), ~largest(~held)
    return held, held_tickets, worst
