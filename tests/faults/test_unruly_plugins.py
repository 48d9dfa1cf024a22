"""Whatever a plugin keeps or writes, every array has the value that it had at the call, or raises."""

import collections
import dataclasses
import functools
import types
import warnings

import numpy as np
import pytest
import torch
import triton
import triton.language as tl

import frontend as fnp
import tritonops
from frontend._runtime import plans
from frontend.testing import assert_array_equal

pytestmark = [
    pytest.mark.unguarded,  # guard bands keep every result alive, so all would be copied
    pytest.mark.usefixtures("fresh_plans"),
    pytest.mark.filterwarnings(
        "ignore:.*so it is given copies", "ignore:The given NumPy array is not writable"
    ),
]
START = np.array([1.0, -2.0, 3.0, 4.0])


def define(function, **options):
    return fnp.primitive(
        "op", type_rule=lambda x, *_, **static: x, gpu=function, reference=function, **options
    )


def twice(x):
    return 2 * x


def like(x):
    return x.new_empty(x.shape) if isinstance(x, torch.Tensor) else np.empty_like(x)


@pytest.mark.parametrize("handed", [lambda x: x, lambda x: x[:], lambda x: x.reshape(2, 2).reshape(4)])
@pytest.mark.parametrize("wrap", [lambda f: f, fnp.jit], ids=["plain", "jit"])
def test_a_buffer_that_is_reused(device, handed, wrap):
    buffers = []

    def reusing(x):
        buffers[:] = buffers or [like(x)]
        buffers[0][...] = 2 * x
        return handed(buffers[0])

    op = define(reusing)
    f = wrap(lambda x: op(x))
    results = [fnp.compute(f(fnp.array(scale * START))) for scale in range(20)]
    results[-1] += 1
    assert_array_equal(results[:-1], [2 * scale * START for scale in range(19)])
    assert_array_equal(fnp.compute(results[-1]) - 1, buffers[0])


def test_a_buffer_that_another_library_owns(kernels):
    buffer = torch.zeros(4, dtype=torch.float64, device="cpu" if kernels == "interpret" else kernels)
    op = define(lambda x: torch.from_dlpack(buffer.copy_(x).__dlpack__()))
    first, second = (fnp.compute(op(fnp.array(x))) for x in (START, -START))
    assert_array_equal([first, second], [START, -START])


def test_a_buffer_that_is_reused_in_a_loop(device):
    kept = {}

    def reusing(x):
        kept.setdefault("buffer", like(x))[...] = 2 * x
        return kept["buffer"]

    op = define(reusing)
    sums = fnp.scan(lambda x: op(x) + op(-x + 1), sequences=[fnp.array([START] * 3)])
    assert_array_equal(sums, np.full((3, 4), 2))


@pytest.mark.parametrize("overwrites", [None, 0])
@pytest.mark.parametrize("part", [lambda x: x, lambda x: x[1:]])
def test_an_input_that_is_kept(device, overwrites, part):
    log = []
    op = define(lambda x: log.append(part(x)) or (x + 0 if overwrites is None else x), overwrites=overwrites)
    x = fnp.array(START)
    for _ in range(3):
        y = fnp.compute(op(x))
        x += 1
        y += 1
        fnp.compute(x, y)
    assert_array_equal(log, [part(START + step) for step in range(3)])
    for kept in log:
        torch.as_tensor(kept).zero_()
    assert_array_equal([x, y], [START + 3] * 2)


@triton.jit
def rectify_in_place(x):
    places = x + tl.arange(0, 4)
    tl.store(places, 0.0, mask=tl.load(places) < 0)


@triton.jit
def rectify(out, x, IN_PLACE: tl.constexpr):
    i = tl.arange(0, 4)
    values = tl.maximum(tl.load(x + i), 0.0)
    if IN_PLACE:
        tl.store(x + i, values)
    else:
        tl.store(out + i, values)


WRITES = {
    "torch": torch.relu_,
    "a view": lambda x: x[1:].relu_(),
    "launch": lambda x: tritonops.launch(rectify_in_place, (1,), x),
    "kernel[grid]": lambda x: rectify_in_place[(1,)](x),
    "by a flag": lambda x: tritonops.launch(rectify, (1,), x.new_empty(4), x, IN_PLACE=True),
}


@pytest.mark.parametrize("name", WRITES)
@pytest.mark.parametrize("wrap", [lambda f: f, fnp.jit], ids=["plain", "jit"])
def test_an_input_that_is_written_though_not_changed_at_first(kernels, name, wrap):
    """A plan that repeats this often becomes a CUDA graph, unless it has a plugin."""
    op, eye = define(lambda x: (WRITES[name](x), x)[1]), fnp.eye(4)
    f = wrap(lambda x: op(x) @ eye @ eye)
    with pytest.warns(UserWarning, match="op .* an input, so it is given copies"):
        f(fnp.array(abs(START))).tolist()
    for values in [abs(START)] * (20 if kernels != "interpret" else 2) + [START]:
        assert_array_equal(f(x := fnp.array(values)), np.maximum(values, 0))
        assert_array_equal(x, values)


@pytest.mark.gpu
def test_a_first_call_inside_a_users_cuda_graph():
    op = define(lambda x: x.mul_(2) + 0)
    x, graph = fnp.compute(fnp.array(START, device="cuda"), wait=True), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = fnp.compute(op(x))
    for _ in range(2):
        graph.replay()
    assert_array_equal([y, x], [2 * START, START])


def test_a_write_that_only_the_values_show(device):
    def through_an_alias(x):
        torch.as_tensor(x).data.mul_(2)
        return x + 0

    op, x = define(through_an_alias), fnp.array(START)
    for _ in range(3):
        assert_array_equal([op(x), x], [2 * START, START])


def test_numpy_refuses_a_write(on_cpu):
    x = fnp.array(START)
    with pytest.raises(ValueError, match="read-only"):
        define(lambda x: np.negative(x, out=x))(x).tolist()
    assert_array_equal(x, START)


def writing_later(name):
    op = define(lambda x: (x.min().item() < 0 and WRITES[name](x), x + 0)[1])
    for _ in range(2):
        fnp.compute(op(fnp.array(abs(START))))
    return op


@pytest.mark.parametrize("name", ["launch", "kernel[grid]"])
def test_a_kernel_that_writes_only_in_a_later_call(kernels, name):
    op, x = writing_later(name), fnp.array(START)
    assert_array_equal([op(x), x], [np.maximum(START, 0), START])


@pytest.mark.parametrize(
    "wrap",
    [lambda f: f, fnp.jit, lambda f: lambda x: fnp.scan(f, sequences=[x[None]])],
    ids=["plain", "jit", "scan"],
)
def test_a_torch_op_that_writes_only_in_a_later_call_leaves_nothing_wrong_to_read(kernels, wrap):
    op, x, other = writing_later("torch"), fnp.array(START), fnp.array(START)
    with pytest.raises(RuntimeError, match="op wrote to an input"):
        wrap(lambda x: op(x))(x).tolist()
    with pytest.raises(RuntimeError, match="a plugin wrote to it"):
        x.tolist()
    assert_array_equal([op(other), other], [np.maximum(START, 0), START])


def test_a_pending_input_that_was_written_is_computed_again(kernels):
    op, x = writing_later("torch"), fnp.array(START)
    doubled = 2 * x
    with pytest.raises(RuntimeError, match="op wrote to an input"):
        fnp.compute(result := op(doubled), doubled)
    assert_array_equal([doubled, result], [2 * START, np.maximum(2 * START, 0)])


def by_a_kernel(x):
    tritonops.launch(rectify, (1,), out := x.new_empty(4), x, IN_PLACE=False)
    return out


@pytest.mark.parametrize("form", [twice, lambda x: twice(x).reshape(2, 2).reshape(4), by_a_kernel])
def test_one_that_behaves_works_on_the_arrays_own_memory(device, form):
    if form is by_a_kernel and device == "cpu":
        form = np.abs
    seen = []

    def address(x):
        return x.data_ptr() if isinstance(x, torch.Tensor) else x.ctypes.data

    def noting(x):
        seen.extend([address(x), address(result := form(x))])
        return result

    op, x = define(noting), fnp.array(START)
    with warnings.catch_warnings(action="error", category=UserWarning):
        y = [fnp.compute(op(x)) for _ in range(2)][1]
    assert seen[2:] == [address(array._cell.node.buffer.data) for array in (x, y)]


@pytest.mark.parametrize("dtype", ["bool", "bfloat16", "uint16", "complex128"])
def test_a_trial_has_the_layout_of_later_calls(device, dtype):
    layouts = []

    def noting(x):
        layouts.append(x.stride() if isinstance(x, torch.Tensor) else x.strides)
        return x

    op, values = define(noting), fnp.array(np.arange(24).reshape(4, 6) % 5, dtype)
    for view in (values[1::2, 3:].T, fnp.broadcast_to(values[1], (3, 6)), values[2, 3, ...]):
        with warnings.catch_warnings(action="error", category=UserWarning):
            assert [op(view).tolist() for _ in range(2)] == [view.tolist()] * 2
        assert layouts.pop() == layouts.pop()


class Settings:
    def __init__(self):
        self.by = 2

    def __call__(self):
        return self.by


@dataclasses.dataclass(unsafe_hash=True, slots=True)
class Slotted:
    by: int = 2


def closure():
    by = 2

    def change():
        nonlocal by
        by = 5

    return lambda: by, change


def attribute(holder, passed=lambda holder: holder):
    return passed(holder), lambda: setattr(holder, "by", 5)


def inner(values):
    holder = Settings()
    holder.by = values
    return holder, lambda: values.__setitem__(0, 5)


# For each: how to make the argument and a function that changes it, and how to read its number.
STATICS = {
    "an attribute": (lambda: attribute(Settings()), lambda s: s.by),
    "a slot": (lambda: attribute(Slotted()), lambda s: s.by),
    "in a tuple": (lambda: attribute(Settings(), lambda s: (1, s)), lambda s: s[1].by),
    "a method's owner": (lambda: attribute(Settings(), lambda s: s.__call__), lambda f: f()),
    "in a partial": (
        lambda: attribute(types.SimpleNamespace(by=2), lambda s: functools.partial(getattr, s)),
        lambda f: f("by"),
    ),
    "a closure": (closure, lambda f: f()),
    "a list": (lambda: inner([2]), lambda s: s.by[0]),
    "a dict": (lambda: inner({0: 2}), lambda s: s.by[0]),
    "a NumPy array": (lambda: inner(np.array([2])), lambda s: int(s.by[0])),
    "a tensor": (lambda: inner(torch.tensor([2])), lambda s: int(s.by[0])),
}


@pytest.mark.parametrize("name", STATICS)
def test_a_static_argument_that_is_changed_after_the_call(device, name):
    make, read = STATICS[name]
    op = define(lambda x, s: x * read(s), vjp=lambda g, inputs, output, s: [g * read(s)])
    (static, change), x = make(), fnp.array(START)
    pending = op(x, s=static)
    done, pull_back = fnp.vjp(lambda x: fnp.compute(op(x, s=static)), x)
    change()
    for late in (pending.tolist, lambda: pull_back(x)):
        with pytest.raises(RuntimeError, match="op: the keyword argument 's' was changed after the call"):
            late()
    assert_array_equal([done, op(x, s=static)], [2 * START, 5 * START])


def test_a_static_argument_that_is_changed_between_calls_of_a_jit_function(on_cpu):
    op, settings, x = define(lambda x, s: x * s.by), Settings(), fnp.array(START)
    jitted = fnp.jit(lambda x: op(x, s=settings))
    for settings.by in (2, 2, 5, 2):
        assert_array_equal(jitted(x), settings.by * START)


SCALE = 2


def scaled(x):
    return SCALE * x


def test_a_global_that_is_changed_after_the_call(device, monkeypatch):
    op, x = define(lambda x: scaled(x)), fnp.array(START)
    early = op(x)
    monkeypatch.setitem(globals(), "SCALE", 3)
    assert_array_equal(op(x), 3 * START)
    with pytest.raises(RuntimeError, match="'SCALE', which was changed after the call"):
        early.tolist()
    monkeypatch.setitem(globals(), "SCALE", 2)
    assert_array_equal(early, 2 * START)


@pytest.mark.parametrize("name", ["attribute", "item", "array", "tensor"])
def test_state_in_a_closure_that_is_changed_after_the_call(device, name):
    settings, rates = types.SimpleNamespace(inner=types.SimpleNamespace(by=2)), {"by": [2]}
    array, tensor = np.array([2]), torch.tensor([2])
    function, change = {
        "attribute": (lambda x: x * settings.inner.by, lambda: setattr(settings.inner, "by", 5)),
        "item": (lambda x: x * rates["by"][0], lambda: rates.update(by=[5])),
        "array": (lambda x: x * array.item(), lambda: array.fill(5)),
        "tensor": (lambda x: x * tensor.item(), lambda: tensor.fill_(5)),
    }[name]
    op, x = define(function), fnp.array(START)
    early = op(x)
    change()
    assert_array_equal(op(x), 5 * START)
    with pytest.raises(RuntimeError, match="which was changed after the call"):
        early.tolist()


def test_a_plugin_may_name_a_kernel_that_is_not_interpreted(on_cpu):
    """Such a kernel has its module's globals, as a helper does, but no code to read."""
    kernel = triton.JITFunction(twice)
    assert_array_equal(define(lambda x: kernel.fn(x) if kernel else None)(fnp.array(START)), 2 * START)


def test_an_overwriting_plugin_that_is_refused_keeps_its_array(device):
    def scale(x):
        x *= settings.by
        return x

    settings = types.SimpleNamespace(by=2)
    x = define(scale, overwrites=0)(fnp.array(START))
    settings.by = 5
    with pytest.raises(RuntimeError, match="was changed after the call"):
        x.tolist()
    settings.by = 2
    assert_array_equal(x, 2 * START)


def test_two_plugins_may_share_a_scratch_buffer(on_cpu):
    scratch = np.zeros(4)
    double, square = define(lambda x: np.add(x, x, out=scratch)), define(lambda x: np.square(x, out=scratch))
    x = fnp.array(START)
    assert_array_equal(double(x) + square(x), 2 * START + START**2)


@pytest.mark.filterwarnings("ignore:jit")
@pytest.mark.parametrize("how", ["plain", "jit", "rewrite"])
def test_a_closure_may_change_between_runs_and_count_them(device, how, monkeypatch):
    def counting(x):
        nonlocal runs
        runs += 1
        return scale * x

    op, runs, x = define(counting), 0, fnp.array(START)
    monkeypatch.setattr(plans, "_rewrites", dict(plans._rewrites))
    fnp.rewrite("scaling")(lambda e: op(e.inputs[0].array) if e.op == "negative" else None)
    f = {"plain": op, "jit": fnp.jit(lambda x: op(x)), "rewrite": fnp.negative}[how]
    for scale in (2, 2, 2, 3, 3):
        assert_array_equal([f(x), f(x)], [scale * START] * 2)
    assert runs >= 5


def test_a_rule_cannot_draw_once_for_all_steps(on_cpu):
    rng = np.random.default_rng(0)
    op = define(twice, vjp=lambda g, inputs, output: [g + rng.normal()])
    with pytest.raises(RuntimeError, match="draws random numbers"):
        fnp.grad(lambda xs: fnp.scan(lambda x: op(x), xs).sum())(fnp.array(START))


def test_a_static_argument_may_have_any_name(on_cpu):
    op = define(lambda x, **static: 2 * x, vjp=lambda g, inputs, output, **static: [2 * g])
    names = dict.fromkeys(["op", "function", "rule", "f", "self", "args"], Settings())
    assert fnp.grad(lambda x: op(x, **names).sum())(fnp.ones(1)) == 2


def test_a_changed_static_argument_gives_a_new_type(device):
    op = fnp.primitive(
        "first",
        type_rule=lambda x, s: fnp.ArraySpec((s.by,), x.dtype),
        gpu=lambda x, s: x[: s.by],
        reference=lambda x, s: x[: s.by],
    )
    settings = Settings()
    for settings.by in (1, 3):
        assert_array_equal(op(fnp.array(START), s=settings), START[: settings.by])


def test_equal_static_arguments_share_a_plan_but_other_named_tuples_do_not(on_cpu):
    op, x = define(lambda x, s: x * s.by), fnp.array(START)
    fnp.compute(op(x, s=Slotted(3)))
    fnp.stats(reset=True)
    assert op(x, s=Slotted(3)).tolist()[0] == 3 and fnp.stats()["plans"] == 0
    tuples = [collections.namedtuple("Pair", fields)(2, 5) for fields in ("by other", "other by")]
    assert_array_equal([op(x, s=pair) for pair in tuples], [2 * START, 5 * START])


def test_caches_in_a_static_argument_are_no_change(on_cpu, tmp_path):
    class Caching:
        table = None

        @functools.cached_property
        def by(self):
            return 2

    def scaled(x, s, f, path):
        s.table = s.table or [str(path)]
        return 2 * x

    op = define(scaled, vjp=lambda g, inputs, output, s, f, path: [f(s.by * g)])
    settings, x = Caching(), fnp.array(START)
    y, pull_back = fnp.vjp(
        lambda x: sum(op(x, s=settings, f=fnp.positive, path=tmp_path / "a") for _ in "ab"), x
    )
    assert settings.by == 2 and fnp.positive(x.astype("float32")).dtype == np.float32
    assert_array_equal([y, *pull_back(x)], [4 * START] * 2)


def test_an_effect_may_change_its_static_argument(device):
    def count(x, s):
        s.by += 1
        return x + 0

    op, settings = define(count, effect=True), Settings()
    for _ in range(3):
        op(fnp.array(START), s=settings)
    assert settings.by == 5
