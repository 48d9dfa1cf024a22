"""Under autocast an op gives, forward and backward, what it gives outside on operands cast by its rule."""

import numpy as np
import pytest
import torch
from pytorch_cases import BY_NAME, CASES, each, is_float

import frontend as fnp
import tritonops

pytestmark = pytest.mark.unguarded

LOW, FULL = torch.bfloat16, torch.float32
# The operands that come from a layer before, in the low precision; and the dtype that all then get, if any.
RULES = {
    "gemv": ((1,), LOW), "outer": ((0,), FULL), "ger_": ((1, 2), FULL),
    "sparse_block_dot": ((1,), FULL), "sparse_block_gemv": ((0, 2), FULL), "sparse_block_gemv_": ((2,), FULL),
    "sparse_block_outer": ((1, 2), FULL), "sparse_block_outer_": ((1, 2), FULL),
    "h_softmax": ((0,), FULL), "h_softmax_step_": ((0,), FULL),
    "prob_max_pool": ((0,), FULL), "prob_max_pool_c01b": ((0,), FULL),
    "cumsum": ((0,), FULL), "cumprod": ((0,), FULL), "logcumsumexp": ((0,), FULL),
    "linear_recurrence": ((0, 1), FULL), "gru": ((1, 2, 3), FULL),
    "gru_layers": ((), LOW), "lstm_layers": ((0,), LOW),
    "row_switch": ((1,), FULL), "masked_careduce": ((1, 2), FULL), "stdp": ((2,), None),
    "ctc_spans": ((1,), None),
}  # fmt: skip


def mixed(case, device):
    """Its arguments as a model would have them, and the call that autocast should make of them."""
    low, dtype = RULES.get(case.name, ((0,), None))
    args = [x.to(LOW) if i in low else x for i, x in enumerate(case.arguments(device, FULL))]
    return args, lambda *args: case(*[x.to(dtype or x.dtype) if is_float(x) else x for x in args])


def under_autocast(function, device):
    def call(*args):
        with torch.autocast(device, LOW):
            return function(*args)

    return call


@each(CASES)
def test_each_op_follows_its_rule(case, device):
    args, by_hand = mixed(case, device)
    found = case.with_gradients(args, under_autocast(case, device))
    torch.testing.assert_close(found, case.with_gradients(args, by_hand), rtol=0, atol=0)


@pytest.mark.gpu
@each([case for case in CASES if case.variant != "all"])  # that one is torch's own products
def test_a_kernel_is_the_same_when_its_backward_pass_is_under_autocast_too(case):
    args, by_hand = mixed(case, "cuda")
    found = under_autocast(case.with_gradients, "cuda")(args)
    torch.testing.assert_close(found, case.with_gradients(args, by_hand), rtol=0, atol=0)


@each([BY_NAME[name] for name in ("gemv", "cumsum", "sparse_block_gemv")])
def test_compiled_code_follows_the_rules(case, device, compiled):
    args, by_hand = mixed(case, device)
    found = case.with_gradients(args, compiled(under_autocast(case, device)))
    torch.testing.assert_close(found, case.with_gradients(args, by_hand))


def test_what_autocast_leaves_alone(device):
    x, A = torch.ones(3, device=device), torch.zeros(3, 3, device=device, dtype=LOW)
    with torch.autocast(device, LOW):
        assert tritonops.outer(x.double(), x.double()).dtype == torch.float64
        assert tritonops.gemv(A.double(), x.double()).dtype == torch.float64
        assert tritonops.cumsum(x.int()).dtype == torch.int64
        assert tritonops.ger_(A, x, x) is A and A.dtype == LOW and A.eq(1).all()
        assert tritonops.reference.gemv(A.float(), x).dtype == FULL
        with pytest.raises(TypeError, match="gemv: got two values for x"):
            tritonops.gemv(A, x, x=x)


def test_arrays_take_no_notice_of_autocast(kernels, on):
    A, x = np.linspace(1, 2, 12, dtype=np.float32).reshape(3, 4), np.linspace(1, 2, 4, dtype=np.float32)
    with torch.autocast(on.type, LOW):
        found = np.asarray(fnp.array(A) @ fnp.array(x))
    np.testing.assert_allclose(found, A.astype(np.float64) @ x, rtol=1e-6)
