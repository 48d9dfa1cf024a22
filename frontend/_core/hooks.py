"""What the core asks of the layers above it, which fill these in as they are imported."""

from collections.abc import Callable
from typing import Any


class Hooks:
    flush_if_due: Callable[..., None]  # (node): run what has piled up behind it
    upload: Callable[..., Any]  # (values, device)
    fetch: Callable[..., bool]  # (nodes, limit, why): make their values known on the host, if that can be
    default_device: Callable[[], str]
    shortened: Callable[..., Any]  # (view): the same with fewer steps
    is_users_code: Callable[[str], bool]  # (module): not a library that needs NumPy's own arrays
    is_sparse: Callable[..., bool]  # (node)
    learn: Callable[..., Any]  # (function, joins, specs, options, keywords, as_recipe): a rule or recipe
    gather: Callable[..., Any]  # getitem for a key with arrays
    scatter: Callable[..., None]  # setitem for any key and value
    on_selections: Callable[..., Any]  # (function, operands, options, keywords): its result, or None
    report: Callable[[str], None] | None  # (name): called for each op on the host
    plan: Callable[..., Any]  # (walk, key, may_cut): what `by_walk` has for a key, or None to cut
    run_by_turns: Callable[..., None]  # (targets, why)
    run_with_readers: Callable[..., None]  # (prepared, targets, why), if pending readers force a copy
    report_flush: Callable[..., Any] | None  # (plan, nodes, why): a plan that logs its steps
    signature: Callable[..., Any]  # (node, key): the signature for its tape entry
    traits_of: Callable[..., int]  # (number): its bits, as `_ir.autodiff.traits` defines them
    traits_of_source: Callable[[int, int], int]  # (own traits, outer history's): a watched value's
    past_the_root: Callable[..., Any]  # (entry, entries): the entry for what may be the square of a root
    through_tail: Callable[..., Any]  # (array): the node of a view of a loop's stack
    add_gradients: Callable[..., Any]  # (total, term): their sum, at the cost of what a sparse term touches
    methods: dict[str, Any]  # by name: the general forms of the Array methods that the core defines


hooks = Hooks()
hooks.report, hooks.report_flush, hooks.methods = None, None, {}
