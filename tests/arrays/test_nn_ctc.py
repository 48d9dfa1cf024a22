from unittest import mock

import numpy as np
import pytest
import torch
from ctc_cases import LOG_PROBS, brute_force, by_torch, random_batch, workspace_sizes

import frontend as fnp
import tritonops
from frontend.testing import assert_allclose, assert_close
from tritonops._ctc import operations


@pytest.mark.parametrize("form", ["padded", "negative", "flat", "flat on the device", "all on the device"])
def test_batch_first_logits_match_torch(device, form):
    tensors = random_batch(12, 5, 6, 4)
    logits, labels, frames, counts, upstream = (x.numpy() for x in tensors)
    used = np.arange(5) < counts[:, None]
    integers = {
        "padded": (labels, frames.tolist(), counts),
        "negative": (np.where(used, labels, -1), frames),
        "flat": (labels[used], frames, counts),
        "flat on the device": (fnp.array(labels[used]), frames, counts),
        "all on the device": tuple(map(fnp.array, (labels, frames, counts))),
    }[form]
    x = fnp.array(logits.transpose(1, 0, 2), np.float32, order="C")
    losses, pull_back = fnp.vjp(lambda x: fnp.nn.ctc(x.transpose(1, 0, 2), *integers, zero_infinity=True), x)
    (gradient,) = pull_back(upstream)
    assert "copy" not in [step.name for step in fnp.explain(losses).steps]
    expected, expected_gradient = by_torch(*tensors)
    assert_close(gradient, expected_gradient.transpose(0, 1), magnitude=12)
    assert_close(losses, expected, magnitude=12)


def test_the_lattices_are_kept_only_for_a_tape(kernels, monkeypatch):
    x, sizes, launches = fnp.array(LOG_PROBS[:, None]), workspace_sizes(monkeypatch), []
    for run in (lambda f: f(x), lambda f: fnp.value_and_grad(f)(x)[0]):
        fnp.stats(reset=True)
        fnp.compute(run(lambda x: fnp.nn.ctc(x, [[1]], [3])))
        launches.append(fnp.stats()["launches"])
    with fnp.Tape() as tape:
        tape.watch(x)
        fnp.stats(reset=True)
        fnp.compute(fnp.nn.ctc(x, [[1]], [3]))
    assert (*launches, fnp.stats()["launches"]) == (1, 1, 1)
    alone, unread, on_a_tape = sizes[1::2]
    assert alone == unread < on_a_tape


def test_torchs_inference_mode_does_not_matter(device):
    with torch.inference_mode():
        gradient = fnp.grad(lambda x: fnp.nn.ctc_loss(x, [1], 3, 1))(fnp.array(LOG_PROBS))
        assert_allclose(gradient, brute_force(LOG_PROBS, [1])[1], atol=1e-14)


def test_ctc_loss(device):
    value, gradient = fnp.value_and_grad(lambda x: fnp.nn.ctc_loss(x, [1, 2], 3, 2))(fnp.array(LOG_PROBS))
    expected, expected_gradient = brute_force(LOG_PROBS, [1, 2])
    assert_allclose(value, expected / 2, rtol=1e-14)
    assert_allclose(gradient, expected_gradient / 2, atol=1e-14)


def test_16_bit_logits_give_float32_losses(device):
    x = fnp.array(LOG_PROBS[:, None], fnp.bfloat16)
    value, gradient = fnp.value_and_grad(lambda x: fnp.nn.ctc(x, [[1]], [3]))(x)
    assert (value.dtype, gradient.dtype) == (np.float32, fnp.bfloat16)
    expected = by_torch(torch.tensor(np.asarray(x, float)), torch.tensor([[1]]), [3], [1], torch.ones(1))
    assert_close(value, expected[0], magnitude=3)
    assert_close(gradient, expected[1], magnitude=3)


def test_no_alignment_gives_zero_gradient_even_under_an_infinite_one(device):
    gradient = fnp.grad(lambda x: fnp.nn.ctc(x, [[1, 1]], [2]) ** 2)(fnp.array(LOG_PROBS[:, None]))
    assert not gradient.any()


def test_a_second_derivative_is_refused_by_name(device):
    with pytest.raises(NotImplementedError, match="ctc: the second derivative"):
        fnp.grad(fnp.grad(lambda x: fnp.nn.ctc(x, [[1]], [3])))(fnp.array(LOG_PROBS[:, None]))


def test_greedy_decoding(device):
    x = fnp.array(np.eye(3)[[1, 1, 0, 1, 2]][:, None].repeat(2, 1))
    tokens, counts = fnp.nn.ctc_greedy_decode(x, [5, 2])
    assert (tokens.tolist(), counts.tolist()) == ([[1, 1, 2, -1, -1], [1, -1, -1, -1, -1]], [3, 1])


def test_bad_labels(device):
    x = fnp.array(LOG_PROBS[:, None])
    with pytest.raises(ValueError, match="ctc: label 3 is outside"):
        fnp.nn.ctc(x, [[3]], [3])
    with pytest.raises(ValueError, match=r"ctc: input lengths must be \(1,\)"):
        fnp.nn.ctc(x, [[1]], fnp.array([3, 3]))
    with pytest.raises(ValueError, match="ctc: label 3 is outside"):
        fnp.grad(lambda x: fnp.nn.ctc(x, fnp.array([[3]]), [3]))(x).tolist()
    tritonops.check_errors()
    assert_allclose(fnp.nn.ctc(x, [[1]], [3]), [1.2946271726])


def test_a_training_loop_repeats_its_backward_walk(on_cpu, monkeypatch):
    def loss(x, scale):
        return fnp.nn.ctc(fnp.nn.avg_pool1d(x * scale, 1), [[1]], [3]).sum()

    x, rule = fnp.array(LOG_PROBS[:, None]), mock.Mock(wraps=operations.losses.gradient)
    monkeypatch.setattr(operations.losses, "gradient", rule)
    for scale in range(2, 8):
        _, expected = by_torch(
            torch.tensor(LOG_PROBS[:, None] * scale), torch.tensor([[1]]), [3], [1], torch.ones(1)
        )
        assert_allclose(fnp.grad(loss)(x, fnp.array(float(scale))), expected * scale, atol=1e-14)
    assert 0 < rule.call_count <= 2


def test_a_repeated_walk_still_names_the_users_line(kernels):
    x, gradient = fnp.array(LOG_PROBS[:, None]), fnp.grad(lambda x, labels: fnp.nn.ctc(x, labels, [3]))
    for _ in range(3):
        fnp.compute(gradient(x, fnp.array([[1]])))
    with pytest.raises(ValueError, match=f"ctc: label 3 is outside .*{__file__}"):
        gradient(x, fnp.array([[3]])).tolist()
