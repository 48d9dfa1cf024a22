import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from implementations import on_a_gpu
from selective_cases import STREAMS, assert_near, check, expected, random_operands, with_gradients

import tritonops
from frontend.testing import assert_array_equal, assert_close
from tritonops._selective import launchers, tiling
from tritonops.runtime.launcher import counts

EDGES = [3, 4, 15, 16, 63, 64, 256]  # of chunks, spans and segments


@pytest.fixture
def short_segments(monkeypatch):
    monkeypatch.setattr(tiling, "SHORTEST_SEGMENT", 1)
    monkeypatch.setattr(launchers, "_plans", {})


def without(operands, *names):
    return {name: x for name, x in operands.items() if name not in names}


def inputs(operands):
    return without(operands, "g", "g_final")


def steps_of(operands, steps):
    return operands | {
        name: operands[name][:, steps] for name in (*STREAMS, "g", "resets") if name in operands
    }


@pytest.mark.parametrize(
    "shape",
    [
        (1, 1, 1, 1), (2, 9, 5, 3), (1, 5, 67, 16),
        *on_a_gpu([(3, 300, 200, 64)], [(2, 700, 70, 128)], [(1, 130, 9, 256)]),
        *on_a_gpu([(1, 3001, 130, 1)]),
    ],
)  # fmt: skip
def test_matches_the_loop(ops, on, shape):
    check(ops.selective_scan, random_operands(*shape, on))


@settings(max_examples=25)
@given(
    st.integers(1, 140), st.integers(1, 20), st.sets(st.sampled_from(["D", "initial", "resets"])), st.data()
)
def test_the_reference_matches_the_loop(T, N, missing, data):
    operands = random_operands(2, T, 3, N, resets=data.draw(st.lists(st.integers(0, T - 1))))
    check(tritonops.reference.selective_scan, without(operands, *missing))


@pytest.mark.parametrize("missing", [("D", "initial", "g_final"), ("g",)])
def test_what_may_be_left_out(ops, on, missing):
    check(ops.selective_scan, without(random_operands(1, 5, 3, 9, on), *missing))


@pytest.mark.parametrize("dtype, N", [(torch.bfloat16, 35), (torch.float64, 7)])
def test_dtypes(ops, on, dtype, N):
    """A, D and the state stay float32 beside 16 bits, and the sum over blocks of states is rounded once."""
    check(ops.selective_scan, random_operands(1, 6, 3, N, on, dtype))


def test_any_operand_may_be_narrow_or_wide_beside_a_narrow_u(ops, on):
    operands = random_operands(1, 5, 3, 9, on)
    narrow = {name: operands[name].bfloat16() for name in ("u", "g", "A", "C", "initial")}
    check(ops.selective_scan, operands | narrow)


def test_slices_and_transposes_of_one_projection(ops, on):
    operands = random_operands(2, 3, 3, 9, on)
    dense = with_gradients(ops.selective_scan, operands)
    projection = torch.cat([operands[name].mT for name in STREAMS], 1).mT
    operands |= dict(zip(STREAMS, projection.split([3, 3, 9, 9], 2)))
    operands |= {name: operands[name].mT.contiguous().mT for name in ("A", "initial", "g", "g_final")}
    operands["D"] = operands["D"].repeat_interleave(2)[::2]
    torch.testing.assert_close(with_gradients(ops.selective_scan, operands), dense)


def test_segments(on, short_segments):
    before = counts.launches
    check(tritonops.selective_scan, random_operands(1, 131, 2, 9, on, resets=[]))
    assert counts.launches - before == 6


def test_resets_at_the_edges(ops, on):
    check(ops.selective_scan, random_operands(1, 67, 2, 9, on, resets=EDGES[:-1]))


@pytest.mark.parametrize("T, begin, end", [(9, 2, 7), (130, 62, 70), *on_a_gpu([1500, 640, 1001])])
def test_nothing_crosses_a_reset(ops, on, short_segments, T, begin, end):
    """Neither the states before a sequence nor the gradients after it."""
    operands = random_operands(1, T, 2, 9, on, resets=[begin, end])
    alone = expected(without(steps_of(operands, slice(begin, end)), "g_final"))
    for name in (*STREAMS, "g"):
        operands[name][:, :begin], operands[name][:, end:] = torch.inf, torch.nan
    found = with_gradients(ops.selective_scan, operands)
    for name in ("y", *STREAMS):
        assert_near(found[name][:, begin:end], alone[name], end - begin)


def test_a_reset_at_the_start_drops_the_initial_state(ops, on):
    operands = random_operands(2, 3, 2, 9, on, resets=[0])
    operands["initial"][0] = torch.nan
    operands["resets"] = operands["resets"].T.contiguous().T
    found = with_gradients(ops.selective_scan, operands)
    assert not found["initial"][0].any() and found["initial"][1].all()
    operands["initial"][0] = 1
    torch.testing.assert_close(found, check(ops.selective_scan, operands), rtol=0, atol=0)


@pytest.mark.parametrize(
    "channels, N, dtype",
    [(3, 17, torch.bfloat16), *on_a_gpu([999, 16, torch.float32], [99, 3, torch.float32])],
)
def test_a_stream_in_pieces_equals_one_call(on, channels, N, dtype):
    operands = inputs(random_operands(1, 21, channels, N, on, dtype))
    y, final = tritonops.selective_scan(**operands, return_final=True)
    for steps in (slice(0, 1), slice(1, 1), slice(1, 7), slice(7, 21)):
        piece, operands["initial"] = tritonops.selective_scan(**steps_of(operands, steps), return_final=True)
        assert_array_equal(piece, y[:, steps])
    assert_array_equal(operands["initial"], final)


@pytest.mark.parametrize("rate", [-30.0, -300.0, -1e30])
def test_gradients_keep_their_digits_when_the_decay_underflows(ops, on, rate):
    """All terms of a sum have one sign, so each entry is held to its own size, however small."""
    operands = {name: x.abs() + 0.5 for name, x in random_operands(1, 7, 2, 9, on).items()}
    operands["A"] = torch.full_like(operands["A"], rate)
    found, truth = with_gradients(ops.selective_scan, operands), expected(operands)
    for name, x in found.items():
        torch.testing.assert_close(x.double(), truth[name], rtol=1e-4, atol=1e-36)


def test_a_rate_of_minus_infinity_forgets_at_once(ops, on):
    operands = inputs(random_operands(1, 3, 2, 9, on))
    operands["A"].fill_(-torch.inf)
    _, final = ops.selective_scan(**operands, return_final=True)
    assert_close(final, (operands["delta"] * operands["u"])[:, -1, :, None] * operands["B"][:, -1, None])


@pytest.mark.parametrize("shape", [(0, 3, 2, 2), (2, 0, 2, 2), (2, 3, 0, 2), (2, 3, 2, 0)])
def test_empty_axes(on, shape):
    operands = random_operands(*shape, on, torch.bfloat16)
    found = with_gradients(tritonops.selective_scan, operands)
    assert_array_equal(found["y"], (operands["u"] * operands["D"]).bfloat16())
    assert_array_equal(found["final"], operands["initial"])
    assert_array_equal(found["initial"], operands["g_final"])
    assert all(found[name].shape == x.shape for name, x in inputs(operands).items())


@pytest.mark.parametrize(
    "name, spoil, error, message",
    [
        ("u", lambda x: x[0], ValueError, r"u must be \(batch, T, channels\)"),
        ("u", lambda x: x.long(), TypeError, "torch.int64 is not supported"),
        ("delta", lambda x: x[:, 1:], ValueError, "T is 3 in one and 2 in the other"),
        ("delta", lambda x: x.half(), TypeError, "u is torch.float32 but delta is torch.float16"),
        ("A", lambda x: x.double(), TypeError, "u is torch.float32 but A is torch.float64"),
        ("A", lambda x: x.to(torch.complex64), TypeError, "torch.complex64 is not supported"),
        ("A", lambda x: x.T, ValueError, "channels is 4 in one and 5 in the other"),
        ("B", lambda x: x.tolist(), TypeError, "B must be a tensor"),
        ("C", lambda x: x[..., 1:], ValueError, "N is 5 in one and 4 in the other"),
        ("D", lambda x: x[None], ValueError, r"D must be \(channels\)"),
        ("initial", lambda x: x[:1], ValueError, "batch is 2 in one and 1 in the other"),
        ("resets", lambda x: x.float(), TypeError, "resets must be boolean"),
        ("resets", lambda x: x.tolist(), TypeError, "resets must be a tensor"),
        ("resets", lambda x: x.to("meta"), ValueError, "but resets is on meta"),
    ],
)
def test_bad_input(name, spoil, error, message):
    operands = inputs(random_operands(2, 3, 4, 5, resets=[1]))
    with pytest.raises(error, match=f"selective_scan: .*{message}"):
        tritonops.selective_scan(**operands | {name: spoil(operands[name])})


def test_a_tape_keeps_only_the_operands_and_checkpoints():
    operands = {name: x.requires_grad_() for name, x in inputs(random_operands(2, 640, 8, 16)).items()}
    y = tritonops.reference.selective_scan(**operands)
    saved = [x for x in y.grad_fn.saved_tensors if x is not None]
    assert [x.shape for x in saved] == [
        *(x.shape for x in without(operands, "initial").values()),
        (2, 10, 8, 16),
    ]


@pytest.mark.gpu
@pytest.mark.unguarded
@pytest.mark.parametrize("shape", [(8, 2048, 1024, 16), (1, 16384, 256, 16), (2, 2048, 512, 128)])
def test_the_states_never_reach_memory(shape):
    operands = random_operands(*shape, "cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    found = with_gradients(tritonops.selective_scan, operands)
    beyond_results = torch.cuda.max_memory_allocated() - before - sum(x.nbytes for x in found.values())
    assert beyond_results < operands["u"].nbytes * shape[3] / 5


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(8, 512, 1024, 16), (2, 2048, 1024, 16), (1, 2500, 100, 9)])
def test_real_sizes_repeat_bit_for_bit(shape):
    operands = random_operands(*shape, "cuda", resets=EDGES)
    first = check(tritonops.selective_scan, operands)
    for _ in range(200):
        again = with_gradients(tritonops.selective_scan, operands)
        assert all(torch.equal(again[name], x) for name, x in first.items())


@pytest.mark.gpu
@pytest.mark.unguarded
def test_more_than_2_to_the_31_elements(one_huge_test_at_a_time):
    """A reset makes the last steps a sequence of their own, which the loop can take."""
    T, tail = 2**21 + 40, slice(-50, None)
    short = without(random_operands(1, 50, 1024, 1, "cuda", torch.float16, resets=[0]), "g_final")
    operands = dict(short)
    for name in (*STREAMS, "g", "resets"):
        operands[name] = short[name].new_zeros((1, T, *short[name].shape[2:]))
        operands[name][:, tail] = short[name]
    found, truth = with_gradients(tritonops.selective_scan, operands), expected(short)
    for name, x in found.items():
        x = x[:, tail] if name in ("y", *STREAMS) else x
        assert_near(x, truth[name], 50)
