"""Each op under torch.func's transforms, and on the meta device."""

import numpy as np
import pytest
import torch
from pytorch_cases import BY_NAME, CASES, assert_same, each, is_float
from torch.func import grad, jacrev, vjp, vmap

import tritonops

pytestmark = pytest.mark.unguarded  # the guards cannot move a transform's wrappers
FUNCTIONAL = [case for case in CASES if case.name != "h_softmax_step_"]
DIFFERENTIABLE = [case for case in CASES if case.has_gradient]


def loss_of(case):
    def loss(*args):
        return sum(y.nan_to_num(0, 0, 0).sin().sum() for y in case(*args) if is_float(y))

    return loss


def float_places(args):
    return tuple(place for place, x in enumerate(args) if is_float(x))


def by_autograd(case, args):
    leaves = case.leaves(args)
    return torch.autograd.grad(loss_of(case)(*leaves), [leaves[place] for place in float_places(args)])


def mapped_examples(case, device, places):
    """Three calls that differ at `places`, and the arguments and axes for one call of `vmap`."""
    draws = [case.arguments(device, seed=seed) for seed in range(3)]
    examples = [[x if i in places else draws[0][i] for i, x in enumerate(draw)] for draw in draws]
    stacked = [torch.stack(xs, -1) if i in places else xs[0] for i, xs in enumerate(zip(*examples))]
    return examples, stacked, tuple(-1 if i in places else None for i in range(len(stacked)))


def choices(case, device):
    """Every tensor, the first alone and the last alone. What is overwritten must be mapped, as in torch."""
    tensors = [i for i, x in enumerate(case.arguments(device)) if torch.is_tensor(x)]
    return {frozenset((*chosen, *case.overwritten)) for chosen in (tensors, tensors[:1], tensors[-1:])}


def stacked_results(rows):
    return [torch.stack(parts) for parts in zip(*rows)]


@each(DIFFERENTIABLE)
def test_grad_and_vjp_match_autograd(case, device):
    args = case.arguments(device)
    places, expected = float_places(args), by_autograd(case, args)
    assert_same(grad(loss_of(case), places)(*args), expected)

    def of_floats(*floats):
        given = dict(zip(places, floats))
        return loss_of(case)(*[given.get(place, x) for place, x in enumerate(args)])

    value, pull_back = vjp(of_floats, *[args[place] for place in places])
    assert_same(pull_back(torch.ones_like(value)), expected)  # the transform has ended by now


@each(FUNCTIONAL)
def test_vmap_matches_a_loop(case, device):
    for places in choices(case, device):
        examples, stacked, axes = mapped_examples(case, device, places)
        assert_same(list(vmap(case, axes)(*stacked)), stacked_results(case(*args) for args in examples))


@each(DIFFERENTIABLE)
def test_gradients_of_each_example_and_of_their_sum(case, device):
    for places in choices(case, device):
        examples, stacked, axes = mapped_examples(case, device, places)
        floats, expected = float_places(stacked), stacked_results(by_autograd(case, x) for x in examples)
        assert_same(list(vmap(grad(loss_of(case), floats), axes)(*stacked)), expected)
        leaves = case.leaves(stacked)
        found = torch.autograd.grad(vmap(loss_of(case), axes)(*leaves).sum(), [leaves[i] for i in floats])
        totals = [x.movedim(0, -1) if i in places else x.sum(0) for i, x in zip(floats, expected)]
        assert_same(list(found), totals)


@each(DIFFERENTIABLE)
def test_two_mapped_axes(case, device):
    examples, stacked, axes = mapped_examples(case, device, {0, *case.overwritten})
    twice = [x if axis is None else torch.stack([x, x.flip(-1)], -1) for x, axis in zip(stacked, axes)]
    floats, expected = float_places(stacked), stacked_results(by_autograd(case, x) for x in examples)
    found = vmap(vmap(grad(loss_of(case), floats), axes), axes)(*twice)
    assert_same(list(found), [torch.stack([x, x.flip(0)]) for x in expected])


@each(FUNCTIONAL)
def test_no_examples(case, device):
    examples, stacked, axes = mapped_examples(case, device, {0, *case.overwritten})
    found = vmap(case, axes)(*[x if axis is None else x[..., :0] for x, axis in zip(stacked, axes)])
    assert [x.shape for x in found] == [(0, *x.shape) for x in case(*examples[0])]


@pytest.mark.parametrize("shortest", [1, 3])
def test_labels_as_a_list_of_tensors(device, shortest):
    scores, labels, *_ = BY_NAME["ctc"].arguments(device)
    found = grad(lambda x: tritonops.ctc(x, [labels[0], labels[1, :shortest].byte()]).sum())(scores)
    assert_same(found, grad(lambda x: tritonops.ctc(x, labels, None, [3, shortest]).sum())(scores))


def test_a_transform_under_torch_compile(device, compiled):
    scores, *rest = BY_NAME["ctc"].arguments(device)
    function = grad(lambda x: tritonops.ctc_loss(2 * x, *rest))
    assert_same(compiled(function, fullgraph=False)(scores), function(scores))


def test_numpys_generator_is_refused_under_vmap(device):
    with pytest.raises(RuntimeError, match="would draw once for all"):
        rng = np.random.default_rng(0)
        vmap(lambda z: tritonops.prob_max_pool(z, 2, rng=rng))(torch.zeros(2, 1, 1, 2, 2, device=device))


@each([BY_NAME[name] for name in ("gemv", "ctc", "max_pool2d", "logcumsumexp", "h_softmax", "gru", "crop")])
def test_a_jacobian_maps_the_backward_pass_alone(case, device):
    first, *rest = case.arguments(device, n=2)

    def function(first):
        return case(first, *rest)[0]

    assert_same(jacrev(function)(first), torch.autograd.functional.jacobian(function, first))


def test_a_mapped_axis_joins_the_kernels_own_batch(on):
    _, stacked, axes = mapped_examples(BY_NAME["ctc"], on, {0, 1})
    before = tritonops.runtime.launcher.counts.launches
    vmap(grad(loss_of(BY_NAME["ctc"])), axes)(*stacked)
    assert tritonops.runtime.launcher.counts.launches - before == 2


def test_a_step_in_place_is_refused_under_a_transform(device):
    case = BY_NAME["h_softmax_step_"]
    _, stacked, axes = mapped_examples(case, device, {0})
    with pytest.raises(NotImplementedError, match="h_softmax_step_ updates its operands in place"):
        vmap(case, axes)(*stacked)


def test_a_second_derivative_is_still_refused(device):
    scores, *rest = BY_NAME["ctc"].arguments(device)
    with pytest.raises(NotImplementedError, match="ctc: the second derivative"):
        grad(lambda x: grad(loss_of(BY_NAME["ctc"]))(x, *rest).square().sum())(scores)


@each(CASES)
def test_the_meta_device_gives_the_shapes_and_dtypes(case, device):
    found, expected = (case.with_gradients(case.arguments(place)) for place in ("meta", device))
    assert all(x.is_meta for x in found)
    assert [(x.shape, x.dtype) for x in found] == [(x.shape, x.dtype) for x in expected]


def test_lists_go_with_meta_tensors():
    x = torch.empty(2**20, 2, 2**20, device="meta")
    assert tritonops.ctc(x, [[1, 2], [3]], [5, 6]).shape == (2,)
    assert tritonops.row_switch([1, 0], x[0], x[1]).is_meta
    with pytest.raises(ValueError, match="ctc: label 0 is the blank"):
        tritonops.ctc(x, [[1, 0], [3]], [5, 6])
