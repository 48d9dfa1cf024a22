"""What a traced call must keep of an eager one: the forms of its arguments, its writes and its errors."""

import numpy as np
import pytest
import torch
from pytorch_cases import BY_NAME, Draws, assert_same, each
from torch._subclasses import FakeTensorMode
from torch.utils.flop_counter import FlopCounterMode

import tritonops

pytestmark = pytest.mark.unguarded


def test_lists_arrays_and_numbers(device, compiled):
    def function(x, rows):
        return (
            tritonops.ctc(x, [[1, 2], [3, -1]], np.array([6, 4])),
            tritonops.ctc_loss(x[:, 0].log_softmax(1), [1, 2], 6, 2, reduction="sum"),
            tritonops.crop(x[None], l=[[0.7, 1.1]], s=[[0.9, 1.3]], patch_shape=2),
            tritonops.row_switch([1e-60, 0], rows, -rows),
            tritonops.linear_recurrence(0.999, rows, 1, initial=2),
            *tritonops.ctc_greedy_decode(x),
        )

    r = Draws(device, torch.float64, 0)
    args = r(6, 2, 4), r(2, 5)
    assert_same(compiled(function)(*args), function(*args))


@each([case for case in BY_NAME.values() if case.overwritten])
def test_parameters_are_updated_where_they_are(case, device, compiled):
    @torch.no_grad()
    def update(*args):
        return getattr(tritonops, case.name)(*args, **case.options)

    ours, expected = (list(case.arguments(device)) for _ in range(2))
    for i in case.overwritten:
        ours[i] = torch.nn.Parameter(ours[i])
    addresses = [ours[i].data_ptr() for i in case.overwritten]
    assert_same(compiled(update)(*ours), update(*expected))
    assert_same(ours, expected)
    assert [ours[i].data_ptr() for i in case.overwritten] == addresses


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True)
def test_a_compiled_step_does_not_copy_the_weights(device, compiled):
    r, step = Draws(device, torch.float32, 0), compiled(tritonops.h_softmax_step_)
    W2 = r(256, 128, 256)
    args = r(8, 128), 8, 2**16, 256, 256, r(128, 256), r(256), W2, r(256, 256), r.integers(0, 2**16, 8), 0.1
    step(*args)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    step(*args)
    assert torch.cuda.max_memory_allocated() - before < W2.nbytes / 2


def test_an_operand_may_be_a_view_of_the_destination(device, compiled):
    A = Draws(device, torch.float64, 0)(200, 200)
    expected = A + torch.outer(A[0], A[:, 1])
    compiled(lambda A: tritonops.ger_(A, A[0], A[:, 1]))(A)
    assert_same(A, expected)


def test_a_view_of_the_destination_has_its_gradient(device, compiled):
    def function(A):
        B = 2 * A
        return tritonops.ger_(B, B[0], B[:, 1]).square().sum()

    A = Draws(device, torch.float64, 0)(4, 4).requires_grad_()
    expected = (2 * A + 4 * torch.outer(A[0], A[:, 1])).square().sum()
    assert_same(torch.autograd.grad(compiled(function)(A), A), torch.autograd.grad(expected, A))


def test_lengths_in_tuples_may_change_without_compiling(device, compiled):
    scores, labels, *_ = BY_NAME["ctc"].arguments(device)
    function = compiled(tritonops.ctc_loss, backend="aot_eager")
    for stance, lengths in (
        ("default", [(7, 6), (3, 2)]), ("default", [(6, 7), (2, 3)]), ("fail_on_recompile", [(5, 7), (2, 2)]),
    ):  # fmt: skip
        with torch.compiler.set_stance(stance):
            assert_same(function(scores, labels, *lengths), tritonops.ctc_loss(scores, labels, *lengths))


def test_inference_mode(device, compiled):
    cases = [BY_NAME[name] for name in ("ger_", "max_pool2d", "logcumsumexp", "gru", "ctc")]
    with torch.inference_mode():
        operands = [case.arguments(device) for case in cases]

        def function(operands):
            return [case(*args) for case, args in zip(cases, operands)]

        assert_same(compiled(function)(operands), function(operands))


def test_bad_input_is_still_refused(device, compiled):
    scores, labels, frames, counts = BY_NAME["ctc"].arguments(device)
    function = compiled(tritonops.ctc)
    with pytest.raises(ValueError, match="ctc: label 9 is outside the alphabet"):
        function(scores, torch.full_like(labels, 9), frames, counts)
        tritonops.check_errors()
    with pytest.raises(Exception, match=r"ctc: input lengths must be \(2,\), got shape \(1,\)"):
        function(scores, labels, frames[:1], counts)


def test_a_generator_ends_the_graph_and_draws_as_ever(device, compiled):
    def function(z, rng):
        return tritonops.prob_max_pool(2 * z, 2, rng=rng)

    z = Draws(device, torch.float64, 0)(2, 3, 4, 4)
    found, expected = (
        [call(z, rng), call(z, rng)]
        for call, rng in (
            (compiled(function, fullgraph=False), torch.Generator(device).manual_seed(1)),
            (function, torch.Generator(device).manual_seed(1)),
        )
    )
    assert_same(found, expected)


def test_an_exported_program_keeps_the_op_and_its_gradient(device):
    x = Draws(device, torch.float64, 0)(2, 3, 8).requires_grad_()
    program = torch.export.export(tritonops.nn.MaxPool1d(2), (x,))
    assert torch.ops.tritonops.max_pool1d.default in [node.target for node in program.graph.nodes]
    found, expected = (
        torch.autograd.grad(f(x).square().sum(), x) for f in (program.module(), torch.nn.MaxPool1d(2))
    )
    assert_same(found, expected)


@each(
    [case for case in BY_NAME.values() if case.name in ("gemv", "sparse_block_dot", "cumprod", "ctc", "crop")]
)
def test_a_dispatch_mode_changes_no_result(case, device):
    args = case.arguments(device)
    with FlopCounterMode(display=False):
        found = case.with_gradients(args)
    assert_same(found, case.with_gradients(args))


def test_fake_tensors_launch_nothing(device):
    with FakeTensorMode():
        y = tritonops.avg_pool2d(torch.empty(2**20, 2**10, 64, 64, device=device), 2)
    assert y.shape == (2**20, 2**10, 32, 32)


def test_a_complex_stream_is_one_graph(device, compiled):
    def piece(b, state, resets):
        return tritonops.linear_recurrence(0.6 + 0.8j, b, initial=state, resets=resets, return_final=True)

    def with_gradients(function):
        inputs = [x.detach().requires_grad_() for x in (b, b[0])]
        results = function(*inputs, b.real > 0.5)
        return *results, *torch.autograd.grad(results, inputs, (b, b[1]))

    b = torch.randn(7, 3, dtype=torch.complex64, generator=torch.Generator().manual_seed(0)).to(device)
    torch.testing.assert_close(with_gradients(compiled(piece)), with_gradients(piece))
    assert torch.equal(torch.ops.tritonops.linear_recurrence(b, b), tritonops.linear_recurrence(b, b))
    options = {"resets": b.real > 0.5, "return_final": True}
    op = torch.ops.tritonops.linear_recurrence.return_final
    assert set(torch.library.opcheck(op, (b.requires_grad_(), b.detach()), options).values()) == {"SUCCESS"}
