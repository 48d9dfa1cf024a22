"""The factored layer's accesses to rows, as kernels. `reference` has the same names."""

import torch
from torch import Tensor

from tritonops._blocksparse.launchers import add_outer_products
from tritonops._factored.arguments import OP
from tritonops._factored.kernels import rows_kernel
from tritonops.runtime.faults import Messages, fault_word, unread_word
from tritonops.runtime.launcher import launch

__all__ = ["add_outer_products", "chosen_rows"]

_MESSAGES: Messages = {1: (IndexError, "idx holds {value}, which is out of range")}


def chosen_rows(V: Tensor, idx: Tensor, reports: bool) -> Tensor:
    """See `reference.chosen_rows`. Unless it `reports`, the caller must notice a bad index by its NaNs."""
    rows = V.new_empty((*idx.shape, V.shape[1] + 1), dtype=torch.float64)
    word = fault_word(OP, _MESSAGES, V.device) if reports else unread_word()
    launch(rows_kernel, (idx.numel(),), rows, V, idx.contiguous(), word, *V.shape, BLOCK=256)
    return rows
