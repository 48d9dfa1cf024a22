"""`to_torch`: frontend code inside torch's modules and autograd."""

import copy
import gc
import random
import weakref

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import frontend as fnp
from frontend._core.counts import counts


@pytest.fixture
def rand(device):
    """Makes float64 tensors that need a gradient, where the device works."""
    generator = torch.Generator().manual_seed(0)

    def make(*shape, dtype=torch.float64):
        values = torch.randn(shape, dtype=dtype, generator=generator)
        return values.to(device if device.startswith("cuda") else "cpu").requires_grad_()

    return make


def gated(xp, x, weight, bias):
    h = x @ weight + bias
    return xp.tanh(h) * h


class Gated(torch.nn.Module):
    def __init__(self, weight, bias, function):
        super().__init__()
        self.weight, self.bias = (torch.nn.Parameter(x.detach().clone()) for x in (weight, bias))
        self.function = function

    def forward(self, x):
        return self.function(x, self.weight, self.bias)


def in_frontend(*arrays):
    return gated(fnp, *arrays)


def in_torch(*tensors):
    return gated(torch, *tensors)


def with_gradients(f, *tensors):
    y = f(*tensors)
    return y, torch.autograd.grad(y, tensors, torch.cos(y.detach()))


def test_gradcheck_with_several_results(rand):
    @fnp.to_torch
    def f(x, y):
        z = x * y
        z[0] *= 2
        return z.T, fnp.exp(x).sum(), x, z[1:, ::-1]

    assert torch.autograd.gradcheck(f, (rand(2, 3), rand(3)), fast_mode=True)


def test_gradcheck_with_complex_numbers(rand):
    f = fnp.to_torch(lambda z, x: z * z * x)
    assert torch.autograd.gradcheck(f, (rand(3, dtype=torch.complex128), rand(3)), fast_mode=True)
    z = rand(3, dtype=torch.complex128)
    assert_close(f(z.conj(), 2.0), z.conj() ** 2 * 2)


@pytest.mark.parametrize("wrap", [lambda f: f, fnp.jit], ids=["plain", "jit"])
def test_a_module_trains_as_its_twin_in_torch_does(rand, device, wrap):
    x, start = rand(5, 4).detach(), [rand(4, 4), rand(4)]

    def train(function):
        model = torch.nn.Sequential(Gated(*start, function), torch.nn.Tanh(), Gated(*start, function))
        optimiser, losses = torch.optim.Adam(model.parameters(), 0.05), []
        for _ in range(40 if device.startswith("cuda") else 4):  # on a GPU, until plans become CUDA graphs
            optimiser.zero_grad()
            losses.append((model(x) - x).square().mean())
            losses[-1].backward()
            optimiser.step()
            with torch.no_grad():
                losses.append(model(x).sum())
        return losses, list(copy.deepcopy(model).parameters())

    assert_close(train(fnp.to_torch(wrap(in_frontend))), train(in_torch))


@pytest.mark.unguarded
def test_nothing_is_copied(rand):
    seen = {}

    def spy(name):
        def double(x):
            y = x * 2
            seen[name] = [t.ctypes.data if isinstance(t, np.ndarray) else t.data_ptr() for t in (x, y)]
            return y

        return {"type_rule": lambda x: x, "gpu": double, "reference": double}

    backward = fnp.primitive("spy_backward", **spy("backward"))
    f = fnp.to_torch(fnp.primitive("spy", **spy("forward"), vjp=lambda g, inputs, output: [backward(g)]))
    f(rand(4, 6)).backward(rand(4, 6).detach())  # a plugin's first call is a trial, on copies
    x, g, before = rand(4, 6), rand(4, 6).detach(), fnp.stats()
    y = f(x)
    y.backward(g)
    with_gradients(fnp.to_torch(in_frontend), x.T, rand(4, 4)[:, ::2], rand(1).expand(2))
    assert seen == {"forward": [x.data_ptr(), y.data_ptr()], "backward": [g.data_ptr(), x.grad.data_ptr()]}
    assert all(fnp.stats()[name] == before[name] for name in ("copies", "syncs"))


LAYOUTS = {
    "transposed": lambda x: x.T,
    "rows": lambda x: x[1:3],
    "unaligned": lambda x: x.view(-1)[1:],
    "strided": lambda x: x[::2, 1::2],
    "expanded": lambda x: x[1].expand(3, 2, 5),
    "overlapping": lambda x: x.unfold(1, 3, 1),
    "scalar": lambda x: x[1, 2],
    "empty": lambda x: x[:0],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_of_argument_and_of_gradient(rand, layout):
    x, g = (LAYOUTS[layout](rand(4, 5)) for _ in range(2))
    kept, copies = (x.detach().clone(), g.detach().clone()), fnp.stats()["copies"]
    y = fnp.to_torch(lambda x: fnp.sin(x) * x)(x)
    assert_close(y, x.sin() * x)
    assert_close(torch.autograd.grad(y, x, g)[0], g * (x.cos() * x + x.sin()))
    assert torch.equal(x, kept[0]) and torch.equal(g, kept[1]) and fnp.stats()["copies"] == copies


def reversed_axes(x):
    return x.permute(tuple(reversed(range(x.ndim))))


def unchanged(x):
    return x


passed_on = fnp.custom_vjp(unchanged)
passed_on.defvjp(lambda x: (x, None), lambda _, g: (g,))
# In frontend, and then in torch if that differs. Most leave a value where it is, so results share memory.
STEPS = [
    (lambda x: x.T, reversed_axes),
    (lambda x: x.reshape(-1),),
    (lambda x: x[None],),
    (lambda x: x[None][..., ::2],),
    (lambda x: x[None].sum(-1),),
    (lambda x: x + x,),
    (lambda x: fnp.broadcast_to(x, (2, *x.shape)), lambda x: x.expand(2, *x.shape)),
    (fnp.copy, torch.clone),
    (fnp.stop_gradient, torch.detach),
    (fnp.compute, unchanged),
    (passed_on, unchanged),
    (fnp.tanh, torch.tanh),
    (fnp.zeros_like, torch.zeros_like),
    (fnp.cumsum, lambda x: x.reshape(-1).cumsum(0)),
    (fnp.checkpoint(lambda x: fnp.sin(x).T), lambda x: reversed_axes(x.sin())),
    (fnp.jit(lambda x: (x * x).T), lambda x: reversed_axes(x * x)),
]


def random_program(seed, side, *tensors):
    rng, values = random.Random(seed), list(tensors)
    for step in rng.choices(STEPS, k=6):
        values.append(step[side](rng.choice(values[-3:])))
    return rng.choices(values, k=3)


@pytest.mark.parametrize("device", ["cpu"])
def test_random_programs_agree_with_torch(on_cpu, rand):
    # Some ops give a constant for an empty array, which then needs no gradient.
    for seed, layout in enumerate([layout for name, layout in LAYOUTS.items() if name != "empty"] * 20):
        tensors = layout(rand(4, 5)), rand(2, 3)
        before = [x.detach().clone() for x in tensors]
        found = fnp.to_torch(random_program)(seed, 0, *tensors)
        expected = random_program(seed, -1, *tensors)
        assert [y.requires_grad for y in found] == [y.requires_grad for y in expected], seed
        ours, theirs = ([y for y in ys if y.requires_grad] for ys in (found, expected))
        if seeds := [rand(*y.shape).detach() for y in ours]:
            assert_close(
                *(torch.autograd.grad(ys, tensors, seeds, allow_unused=True) for ys in (ours, theirs))
            )
        with torch.no_grad():
            for y in found:
                y += 1
        assert_close([found, tensors], [[y + 1 for y in expected], before])


def test_a_result_may_need_a_reshape_of_a_reshape(rand):
    x = rand(2, 3)
    assert_close(fnp.to_torch(lambda x: x.T[None].reshape(-1))(x), x.T.reshape(-1))


@pytest.mark.parametrize(
    "dtype", [torch.float16, torch.bfloat16, torch.float32, torch.int32, torch.bool], ids=str
)
def test_dtypes_are_kept(rand, dtype):
    x = (rand(7) * 2).detach().to(dtype).requires_grad_(dtype.is_floating_point)
    y = fnp.to_torch(lambda x: x + x)(x)
    assert_close(y, x + x, rtol=0, atol=0)
    if dtype.is_floating_point:
        assert_close(torch.autograd.grad(y, x, x)[0], x * 2, rtol=0, atol=0)


def test_containers_and_other_values_pass(rand):
    @fnp.to_torch
    def f(tree, *, scale, name):
        x, (unused, places) = tree["x"], tree["more"]
        return {name: [x[places] * scale, x.argmax(), None], "ones": fnp.ones(2), "other": unused * 2, "n": 3}

    x, unused = rand(4), rand(2)
    found = f({"x": x, "more": (unused, torch.tensor([3, 3, 0], device=x.device))}, scale=1.5, name="y")
    y, best, nothing = found["y"]
    assert (best, nothing, found["n"]) == (x.argmax(), None, 3)
    assert not best.requires_grad and not found["ones"].requires_grad and found["ones"].device == x.device
    y.sum().backward()
    assert x.grad.tolist() == [1.5, 0, 0, 3] and unused.grad is None
    assert fnp.to_torch(lambda x: "text")(x) == "text"


def test_results_and_gradients_are_each_their_own(rand):
    table = fnp.ones(3)
    x, z = rand(3), rand(3)
    before = x.detach().clone()
    results = fnp.to_torch(lambda x, z: (x, (y := x + z), y, table))(x, z)
    for place, result in enumerate(results):
        result += place + 1
    assert_close(results, (before + 1, before + z + 2, before + z + 3, torch.full_like(x, 5)))
    assert torch.equal(x, before) and table.tolist() == [1, 1, 1]
    g = torch.ones_like(x)
    results[1].backward(g)
    x.grad *= 2
    assert (x.grad.tolist(), z.grad.tolist(), g.tolist()) == ([2] * 3, [1] * 3, [1] * 3)


def test_arrays_that_the_function_keeps_do_not_follow_the_tensors(rand):
    total, kept = fnp.zeros(3), []

    @fnp.to_torch
    def f(x):
        total[...] += fnp.stop_gradient(x)
        kept.extend([x, x[::-1], y := x * 2])
        return y

    x = rand(3)
    values = x.detach().cpu().numpy().copy()
    y = f(x)
    with torch.no_grad():
        x.zero_()
        y.zero_()
    assert np.array_equal([np.asarray(a) for a in (total, *kept)], [values, values, values[::-1], values * 2])
    kept[0] += 1
    assert fnp.compute(kept[0]).tolist() == (values + 1).tolist() and not x.any()


@pytest.mark.parametrize("changed", ["argument", "result"])
def test_a_change_before_the_backward_pass_is_refused_if_it_matters(rand, changed):
    x = rand(3) * 1
    y = fnp.to_torch(lambda x: fnp.sin(x) if changed == "argument" else fnp.exp(x))(x)
    (x if changed == "argument" else y).mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()

    x = rand(3)
    y = fnp.to_torch(lambda x: x * 3)(copied := x * 1)
    copied.zero_()
    y.mul_(2).sum().backward()
    assert x.grad.tolist() == [6, 6, 6]


def test_a_second_backward_pass_needs_the_graph_retained(rand):
    x = rand(3)
    y = fnp.to_torch(lambda x: fnp.exp(x) * x)(x).sum()
    y.backward(retain_graph=True)
    y.backward()
    assert_close(x.grad, 2 * x.exp() * (x + 1))
    with pytest.raises(RuntimeError, match="retain_graph=True"):
        y.backward()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_gradients_nothing_is_kept(rand, mode):
    tensors, f = (rand(5, 4), rand(4, 4), rand(4)), fnp.to_torch(in_frontend)
    gc.collect()
    before = counts.live_bytes
    with mode():
        y = f(f(*tensors), *tensors[1:])
    assert counts.live_bytes == before and not y.requires_grad
    assert_close(y, in_torch(in_torch(*tensors), *tensors[1:]))
    fnp.to_torch(in_frontend)(*tensors).sum().backward()


@pytest.mark.unguarded
def test_steps_leave_nothing_behind_even_with_no_collector(rand, device):
    model, losses = Gated(rand(4, 4), rand(4), fnp.to_torch(in_frontend)), []

    def steps(count):
        for _ in range(count):
            x = rand(20, 4)  # smaller results of a CUDA graph share their memory
            dropped, y = model(x), model(x)
            losses.append(y.sum())  # with its graph, as a careless loop would
            losses[-1].backward()
            link = weakref.ref(dropped.untyped_storage())
            del dropped
            assert link() is None or device == "interpret"  # Triton's interpreter makes cycles
        return counts.live_bytes

    gc.collect()
    gc.disable()
    try:
        assert steps(2) == steps(3 if device == "interpret" else 200)
    finally:
        gc.enable()


def test_autocast_and_checkpointing_change_nothing(rand):
    from torch.utils.checkpoint import checkpoint

    tensors = [rand(*shape, dtype=torch.float32) for shape in ((5, 4), (4, 4), (4,))]
    f = fnp.to_torch(in_frontend)
    expected = with_gradients(f, *tensors)
    with torch.autocast(tensors[0].device.type, torch.bfloat16):
        assert_close(with_gradients(f, *tensors), expected, rtol=0, atol=0)
    assert_close(with_gradients(lambda *x: checkpoint(f, *x, use_reentrant=False), *tensors), expected)


def test_torch_compile_goes_round_it(rand):
    f, tensors = fnp.to_torch(in_frontend), (rand(5, 4), rand(4, 4), rand(4))
    compiled = torch.compile(lambda x, *rest: f(x * 2, *rest) + 1, backend="eager")
    expected = with_gradients(lambda x, *rest: in_torch(x * 2, *rest) + 1, *tensors)
    assert_close(with_gradients(compiled, *tensors), expected)
    with pytest.raises(torch._dynamo.exc.Unsupported):
        torch.compile(lambda *tensors: f(*tensors) * 2, backend="eager", fullgraph=True)(*tensors)


def test_what_would_lose_a_gradient_or_a_write_is_refused(rand):
    x, outside = rand(3), fnp.ones(3)
    with pytest.raises(ValueError, match="cannot write to a tensor argument"):
        fnp.to_torch(lambda x: x[1:].fill(0))(x)
    for closure in (lambda y: fnp.multiply(y, x), lambda y: y * fnp.from_dlpack(x)):
        with pytest.raises((RuntimeError, TypeError, BufferError), match=r"grad|cuda"):
            fnp.to_torch(closure)(x)
    with pytest.raises(NotImplementedError, match="second derivative"):
        torch.autograd.grad(fnp.to_torch(fnp.sin)(x).sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="setup_context"):
        torch.func.vmap(fnp.to_torch(fnp.sin))(x)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(NotImplementedError, match="jvp"):
        fnp.to_torch(fnp.sin)(torch.autograd.forward_ad.make_dual(x, x))
    with pytest.raises(TypeError, match="a frontend tape follows a result"):
        fnp.grad(lambda w: fnp.to_torch(lambda x: x * w)(x))(outside)
    with pytest.raises(RuntimeError, match="cannot call a function of torch tensors"):
        fnp.jit(lambda w: fnp.to_torch(fnp.sin)(x))(outside)
    for bad in (x.detach().to_sparse(), x.to("meta")):
        with pytest.raises(TypeError, match="must be dense, and on a CUDA device or the CPU"):
            fnp.to_torch(fnp.sin)(bad)
    with pytest.raises(TypeError, match="expected a function"):
        fnp.to_torch(x)


def test_a_bad_index_raises_at_the_call(rand):
    x = rand(3)
    with pytest.raises(IndexError, match="3"):
        fnp.to_torch(lambda x, places: x[places])(x, torch.tensor([0, 3], device=x.device))


def test_a_gradient_inside_gives_second_derivatives(rand):
    x = rand(3)
    fnp.to_torch(fnp.grad(fnp.sin))(x).sum().backward()
    assert_close(x.grad, -x.sin())


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"])
def test_work_follows_torchs_stream(rand):
    f, tensors = fnp.to_torch(in_frontend), (rand(64, 32), rand(32, 32), rand(32))
    for _ in range(20):  # compiled, and replayed on another stream
        with_gradients(f, *tensors)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for scale in range(2, 22):
            torch.cuda._sleep(2**24)  # work on any other stream would overtake the products
            scaled = [x * (1 / scale) for x in tensors]
            assert_close(with_gradients(f, *scaled), with_gradients(in_torch, *scaled))
