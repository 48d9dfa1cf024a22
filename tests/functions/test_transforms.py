"""jvp, jacobian, hessian, vmap, custom_vjp and checkpoint: alone, with each other, and with jit and scan."""

import itertools

import numpy as np
import pytest
from numpy.random import default_rng

import frontend as fnp
from frontend.testing import assert_allclose, assert_array_equal


def normal(*shape, seed=0):
    return default_rng(seed + len(shape)).standard_normal(shape)


def differences(f, x, step=1e-6):
    """The Jacobian of a function of one NumPy array."""
    units = np.eye(x.size).reshape(x.size, *x.shape)
    columns = [
        (np.asarray(f(x + step * unit)) - np.asarray(f(x - step * unit))) / (2 * step) for unit in units
    ]
    return np.moveaxis(columns, 0, -1).reshape(*columns[0].shape, *x.shape)


def test_jvp_takes_containers_aux_and_zero_tangents(device):
    def f(p, scale):
        return {"y": p["a"] * p["b"][0] * scale, "n": (p["a"] > 0).sum()}, "aux"

    p = {"a": fnp.array([1.0, -2.0]), "b": [fnp.array([3.0, 4.0])]}
    value, moved, aux = fnp.jvp(f, (p, 2.0), ({"a": [1, 10], "b": [None]}, 1.0), has_aux=True)
    assert_array_equal(value["y"], [6, -16])
    assert_array_equal(moved["y"], [6 + 3, 80 - 8])
    assert (moved["n"], aux) == (0, "aux")


def test_jvp_follows_views_writes_and_python_branches(device):
    def f(x):
        y = x.copy()
        y[0] *= y[1]
        while y.sum() < 100:
            y = y * 2
        return y

    x, t = np.asfortranarray([[1.0, 2.0], [3.0, 4.0]]), np.array([[1.0, 0.0], [5.0, 7.0]])
    assert_array_equal(fnp.jvp(f, [x], [t])[1], 8 * np.array([[3 + 5, 14], [5, 7]]))


def test_nested_jvps_keep_their_tangents_apart(device):
    def inner(x):
        return x * fnp.jvp(lambda y: x + y, [1.0], [1.0])[1]

    assert fnp.jvp(inner, [1.0], [1.0])[1] == 1


def test_an_unselected_side_gives_no_nan_tangent(device):
    moved = fnp.jvp(lambda x: fnp.where(x > 0, fnp.sqrt(x), 0), [fnp.array([4.0, 0.0, -1.0])], [np.ones(3)])[
        1
    ]
    assert_array_equal(moved, [0.25, 0, 0])


def test_bad_tangents_are_refused(device):
    with pytest.raises(ValueError, match=r"jvp: an argument has shape \(2,\).*tangent \(3,\)"):
        fnp.jvp(fnp.sin, [np.ones(2)], [np.ones(3)])
    with pytest.raises(TypeError, match="jvp: primals and tangents must be tuples"):
        fnp.jvp(fnp.sin, fnp.ones(2), fnp.ones(2))
    with pytest.raises(TypeError, match="jvp: only floating-point"):
        fnp.jvp(fnp.sin, [np.arange(2)], [np.ones(2)])


@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_jacobian_has_the_results_structure_outside_the_arguments(device, mode):
    def f(p, b, xp=fnp):
        return [xp.tanh(p["w"] @ b), (p["w"] ** 2).sum()]

    w, b = normal(2, 3), normal(3)
    found = fnp.jacobian(f, (0, 1), mode=mode)({"w": w}, b)
    for place in range(2):
        assert_allclose(
            found[place][0]["w"], differences(lambda w, i=place: f({"w": w}, b, np)[i], w), 1e-7, 1e-9
        )
        assert_allclose(found[place][1], differences(lambda b, i=place: f({"w": w}, b, np)[i], b), 1e-7, 1e-9)


def test_hessian_of_rosenbrocks_function(device):
    def rosenbrock(x):
        return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum(), "aux"

    found, aux = fnp.hessian(rosenbrock, has_aux=True)(fnp.array([1.0, 2.0, 3.0]))
    assert_array_equal(found, [[402, -400, 0], [-400, 3802, -800], [0, -800, 200]])
    assert aux == "aux"


def test_jacobian_of_an_empty_result_and_of_complex_numbers(device):
    assert fnp.jacobian(lambda x: x[:0])(fnp.ones(3)).shape == (0, 3)
    with pytest.raises(TypeError, match="jacobian: takes real"):
        fnp.jacobian(lambda x: x * 1j)(fnp.ones(3))


def test_vmap_axes_and_containers(device):
    a, b, c = normal(3, 4), normal(4, 2), normal(3)

    def f(pair, rest, *, scale):
        return {"dot": pair[0] @ rest["c"] * scale, "row": pair[1] + 1, "same": rest["c"] * 2}

    out_axes = {"same": None, "row": -1, "dot": 0}
    found = fnp.vmap(f, ([1, 0], {"c": None}), out_axes)((a, b), {"c": c}, scale=3)
    assert_allclose(found["dot"], 3 * c @ a)
    assert_array_equal(found["row"], b.T + 1)
    assert_array_equal(found["same"], 2 * c)
    assert_array_equal(fnp.vmap(lambda x: 7)(a), [7, 7, 7])
    assert fnp.vmap(lambda x: x.max() * fnp.ones(2))(a[:0]).shape == (0, 2)


def test_nested_vmaps_give_all_pairs(device):
    x = normal(5, 3)
    distances = fnp.vmap(fnp.vmap(lambda a, b: fnp.linalg.norm(a - b), (None, 0)), (0, None))(x, x[:4])
    assert_allclose(distances, np.linalg.norm(x[:, None] - x[:4], axis=-1))


def test_vmap_with_mapped_indices_and_writes(device):
    table, places = fnp.array(normal(4, 5)), fnp.array([[0, 0], [4, 1], [2, -1], [3, 3]])
    expected = np.array(table)
    for row, chosen in zip(expected, places.tolist()):
        row[chosen] = [1, 2]
        row[chosen[0]] *= 5

    def change(row, chosen):
        row[chosen] = [1, 2]
        row[chosen[0]] *= 5

    assert fnp.vmap(change)(table, places) is None
    assert_array_equal(table, expected)
    with pytest.raises(IndexError, match="out of bounds"):
        np.asarray(fnp.vmap(lambda row, i: row[i])(table, places + 3))


def test_vmap_is_not_a_loop(kernels):
    w = fnp.compute(fnp.array(normal(3, 3)))
    steps = [len(fnp.explain(fnp.vmap(lambda x: fnp.tanh(w @ x).sum())(normal(n, 3))).steps) for n in (5, 50)]
    assert steps == [2, 2]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: fnp.vmap(fnp.add)(x, x[:2]), ValueError, r"one size, got \[2, 3\]"),
        (lambda x: fnp.vmap(fnp.add)(x, 1.0), ValueError, "give None for it"),
        (lambda x: fnp.vmap(fnp.add, None)(x, x), ValueError, "no mapped argument"),
        (lambda x: fnp.vmap(fnp.add, (0,))(x, x), ValueError, "in_axes"),
        (lambda x: fnp.vmap(fnp.sin, 0, None)(x), ValueError, "out_axes is None"),
        (lambda x: fnp.vmap(lambda a: a if a > 0 else -a)(x), RuntimeError, "vmap: .* cannot be read"),
        (lambda x: fnp.vmap(lambda a: x.fill(a))(x), RuntimeError, "write to an array from outside"),
        (lambda x: fnp.vmap(lambda a: a + fnp.random.rand())(x), RuntimeError, "draw random numbers"),
        (lambda x: fnp.vmap(fnp.sin, 0, None)(x[:0]), ValueError, "out_axes is None"),
        (
            lambda x: fnp.vmap(lambda d: d.update(a=d["a"] + 1))({"a": x}),
            ValueError,
            "changed a list, dict or dataclass",
        ),
        (lambda x: fnp.checkpoint(lambda a: a[a > 0])(x), RuntimeError, "checkpoint: .* cannot be read"),
    ],
)
def test_what_cannot_be_mapped_is_refused(device, call, error, message):
    with pytest.raises(error, match=message):
        call(fnp.ones(3))


@fnp.custom_vjp
def softplus(x, sharpness=1):
    return fnp.log(1 + fnp.exp(sharpness * x)) / sharpness


softplus.defvjp(
    lambda x, sharpness: (softplus(x, sharpness), 1 / (1 + fnp.exp(-sharpness * x))),
    lambda slope, g: (g * slope, None),
)


@fnp.custom_vjp
def doubled_gradient(x):
    return x


doubled_gradient.defvjp(lambda x: (x, None), lambda _, g: (2 * g,))


def recurrent(x):
    return fnp.scan(lambda a, h: fnp.tanh(h * a + x[0]), x, x[1])[::-1]


def by_pairs(x):
    return fnp.associative_scan(lambda a, b: (a[0] * b[0] * x[0], a[1] * b[0] * x[0] + b[1]), (x, x * x))[1]


BASES = {
    "plain": lambda x: fnp.sin(x) * x.cumsum()[::-1],
    "scan": recurrent,
    "associative_scan": by_pairs,
    "custom_vjp": lambda x: softplus(x * x[0], 2),
}
STEP = np.array([0.5, -1.0, 2.0])
# Each takes a function from three numbers to three, and gives another; and the same by differences or loops.
TRANSFORMS = {
    "grad": (lambda f: fnp.grad(lambda x: f(x) @ STEP), lambda f: lambda x: STEP @ differences(f, x, 1e-4)),
    "jvp": (
        lambda f: lambda x: fnp.jvp(f, [x], [STEP])[1],
        lambda f: lambda x: differences(f, x, 1e-4) @ STEP,
    ),
    "jacobian": (lambda f: lambda x: fnp.jacobian(f)(x)[1], lambda f: lambda x: differences(f, x, 1e-4)[1]),
    "forward jacobian": (
        lambda f: lambda x: fnp.jacobian(f, mode="forward")(x)[1],
        lambda f: lambda x: differences(f, x, 1e-4)[1],
    ),
    "vmap": (
        lambda f: lambda x: fnp.vmap(f)(fnp.stack([x, x / 2])).sum(0),
        lambda f: lambda x: f(x) + f(x / 2),
    ),
    "scan": (
        lambda f: lambda x: fnp.scan(lambda h: f(h) / 4, None, x, n_steps=2)[-1],
        lambda f: lambda x: f(f(x) / 4) / 4,
    ),
    "checkpoint": (fnp.checkpoint, lambda f: f),
    "jit": (fnp.jit, lambda f: f),
}


@pytest.mark.seldom_interpreted
@pytest.mark.filterwarnings("error:jit")
@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize(("outer", "inner"), list(itertools.product(TRANSFORMS, repeat=2)))
def test_every_pair_composes(device, base, outer, inner):
    x = np.array([0.3, -0.5, 0.8])

    def on_host(x):
        return np.asarray(BASES[base](fnp.array(x, device="cpu")))

    f = TRANSFORMS[outer][0](TRANSFORMS[inner][0](BASES[base]))
    expected = TRANSFORMS[outer][1](TRANSFORMS[inner][1](on_host))(x)
    for _ in range(2):
        assert_allclose(f(fnp.array(x)), expected, 1e-6, 1e-6)


@pytest.mark.parametrize("around", ["jit", "vmap", "scan", "checkpoint"])
def test_a_custom_rule_survives_recording(device, around):
    plain, wrapped = TRANSFORMS[around][0](lambda x: x * 1), TRANSFORMS[around][0](doubled_gradient)
    factor, x = 4 if around == "scan" else 2, fnp.ones(3)
    assert_array_equal(wrapped(x), plain(x))
    assert_array_equal(fnp.grad(wrapped)(x), factor * fnp.grad(plain)(x))
    assert_array_equal(fnp.jvp(wrapped, [x], [x])[1], factor * fnp.jvp(plain, [x], [x])[1])


def test_a_custom_rule_replaces_one_that_overflows(device):
    assert_array_equal(fnp.grad(softplus)(fnp.array([1000.0, 0.0])), [1, 0.5])


def test_fwd_runs_once_and_may_use_the_host(device):
    calls = []

    @fnp.custom_vjp
    def noisy(x):
        raise AssertionError("only fwd runs under a tape")

    def fwd(x):
        calls.append(noise := fnp.random.default_rng(len(calls)).random(3))
        return np.asarray(x) * np.asarray(noise), noise

    noisy.defvjp(fwd, lambda noise, g: (np.asarray(g) * np.asarray(noise),))
    value, g = fnp.value_and_grad(noisy)(fnp.ones(3))
    assert len(calls) == 1
    assert_array_equal(g, value)


@pytest.mark.parametrize("wrap", [lambda f: f, fnp.jit, fnp.checkpoint, fnp.vmap])
@pytest.mark.parametrize("argnums", [1, (0, 1)])
def test_a_watched_array_that_a_custom_rule_knows_nothing_of_is_refused(device, wrap, argnums):
    def f(x, w):
        scaled = fnp.custom_vjp(lambda x: x * w)
        scaled.defvjp(lambda x: (x * w, ()), lambda _, g: (10 * g,))
        return scaled(x)

    x, w = fnp.array([2.0]), fnp.array([3.0])
    assert fnp.grad(wrap(f))(x, w) == 10
    with pytest.raises(TypeError, match="pass that as an argument"):
        fnp.grad(wrap(f), argnums)(x, w)


@pytest.mark.parametrize(
    ("fwd", "bwd", "message"),
    [
        (lambda x: fnp.vjp(lambda x: x**3, x), lambda pull_back, g: pull_back(g), "residuals are not all"),
        (lambda x: (x**3, x.item()), lambda x, g: (3 * x * x * g,), "residuals are not all"),
        (
            lambda x: (x**3, 3 * x * x + 0 * fnp.random.rand()),
            lambda slope, g: (slope * g,),
            "random numbers",
        ),
    ],
)
def test_a_second_derivative_that_residuals_hide_is_refused(device, fwd, bwd, message):
    cube = fnp.custom_vjp(lambda x: x**3)
    cube.defvjp(fwd, bwd)
    assert fnp.grad(cube)(2.0) == fnp.jvp(cube, [2.0], [1.0])[1] == 12
    for second in (fnp.grad(fnp.grad(cube)), lambda x: fnp.jvp(fnp.grad(cube), [x], [1.0])):
        with pytest.raises(RuntimeError, match=message):
            second(2.0)


def test_a_new_custom_function_at_each_step_plans_nothing_new(device):
    def step(x):
        f = fnp.custom_vjp(lambda x: fnp.sin(x))
        f.defvjp(lambda x: (fnp.sin(x), x), lambda x, g: (g * fnp.cos(x),))
        return np.asarray(fnp.grad(lambda x: f(x) ** 2)(x))

    x = fnp.array([1.0, 2.0])
    step(x)
    fnp.stats(reset=True)
    assert_allclose(step(x), np.sin([2.0, 4.0]))
    assert fnp.stats()["plans"] == 0


@pytest.mark.parametrize(
    ("fwd", "bwd", "error", "message"),
    [
        (lambda x: x, lambda _, g: (g,), TypeError, "fwd must return a pair"),
        (lambda x: (x, ()), lambda _, g: g, TypeError, "bwd must return a tuple of 1"),
        (lambda x: (x, ()), lambda _, g: (g[:1],), ValueError, r"gradient of shape \(1,\)"),
        (lambda x: (x.__imul__(2), ()), lambda _, g: (g,), ValueError, "cannot write to its arguments"),
    ],
)
def test_bad_custom_rules_are_named(device, fwd, bwd, error, message):
    def mine(x):
        return x

    f = fnp.custom_vjp(mine)
    with pytest.raises(RuntimeError, match="mine: call defvjp"):
        f(fnp.ones(3))
    f.defvjp(fwd, bwd)
    with pytest.raises(error, match=f"mine: .*{message}"):
        fnp.grad(f)(fnp.ones(3))


@pytest.mark.parametrize(
    "rule",
    [
        fnp.stop_gradient,
        fnp.sign,
        lambda g: g.clip(-1, 1),
        lambda g: g / g.sum(),
        lambda g: g * (g > 0),
        lambda g: g * g,
    ],
)
def test_forward_mode_refuses_a_rule_that_it_cannot_transpose(device, rule):
    f = fnp.custom_vjp(lambda x: x)
    f.defvjp(lambda x: (x, ()), lambda _, g: (rule(g),))
    with pytest.raises(NotImplementedError, match="has no forward-mode derivative"):
        fnp.jvp(f, [np.ones(2)], [np.ones(2)])


@pytest.mark.parametrize("jit", [False, True])
def test_checkpoint_keeps_less_and_calls_once(device, jit):
    weights, calls = fnp.compute(fnp.array(normal(8, 8) / 3)), []

    def block(h):
        calls.append(1)
        for _ in range(6):
            h = fnp.tanh(h @ weights)
        return h

    def peak(block):
        def loss(h):
            for _ in range(6):
                h = block(h)
            return h.sum()

        x = fnp.compute(fnp.array(normal(64, 8)))
        before = fnp.stats(reset=True) and fnp.stats()["peak_bytes"]
        g = np.asarray((fnp.jit(fnp.grad(loss)) if jit else fnp.grad(loss))(x))
        return g, fnp.stats()["peak_bytes"] - before

    (plain, much), (saved, little) = peak(block), peak(fnp.checkpoint(block))
    assert_allclose(saved, plain, 1e-12)
    assert len(calls) == 12
    assert little < much / 2


@pytest.mark.parametrize("make", [fnp.random.default_rng, fnp.random.device_rng])
def test_checkpoint_keeps_its_random_draws_and_writes_through(device, make):
    rng, total = make(0), fnp.zeros(20)

    @fnp.checkpoint
    def dropout(x, total):
        total += 1
        return x * (rng.random(20) < 0.5), "tag"

    (value, tag), g = fnp.value_and_grad(dropout, has_aux=True)(fnp.ones(20), total)
    assert_array_equal(g, value)
    assert 0 < value.sum() < 20 and tag == "tag" and total.sum() == 20


@pytest.mark.parametrize(
    "wrap",
    [fnp.checkpoint, lambda f: fnp.jit(fnp.checkpoint(f)), lambda f: fnp.checkpoint(fnp.checkpoint(f))],
)
def test_checkpoint_keeps_aliases_layouts_and_changes_to_containers(device, wrap):
    def step(state, x, row):
        state["h"] = state["h"] * x.reshape(4, order="A")
        row *= 2
        y = x * 1
        y.ravel()[0] = 99  # a copy, as y is column-major
        return y, y[:1], x[0]

    def loss(x, step):
        state, x = {"h": fnp.arange(4.0)}, (x * x).T
        step(state, x, x.T)
        y, top, first = step(state, x, x)
        top *= 3
        first += 1
        return (state["h"] * (y * x).ravel()).sum()

    x = normal(2, 2)
    for got, wanted in zip(fnp.value_and_grad(loss)(x, wrap(step)), fnp.value_and_grad(loss)(x, step)):
        assert_allclose(got, wanted, 1e-13)


def test_checkpoint_inside_a_scan_indexes_and_cannot_write_outside(device):
    def total(table, wrap):
        row = wrap(lambda i: table[i])
        return fnp.scan(lambda i: wrap(fnp.sin)(row(i)) * wrap(fnp.cos)(table[i]), fnp.array([2, 0, 2]))

    table = fnp.array(normal(3, 2))
    assert_allclose(fnp.grad(total)(table, fnp.checkpoint), fnp.grad(total)(table, lambda f: f))
    with pytest.raises(RuntimeError, match=r"scan: .* write to an array from outside"):
        fnp.scan(lambda x: fnp.checkpoint(lambda a: a.__iadd__(x))(table), fnp.ones(2))
    assert_array_equal(table, normal(3, 2))


def test_checkpoint_under_jit_writes_to_slices_or_says_why_not(device):
    x, step = fnp.ones((3, 2)), fnp.checkpoint(lambda row, other: row.__iadd__(other.sum()))
    for i in range(3):
        fnp.jit(step)(x[i], fnp.ones(i))
    step(x[0], x)
    assert x[:, 0].tolist() == [13, 2, 3]
    with pytest.raises(ValueError, match="also reaches"):
        fnp.jit(step)(x[0], x)


def test_a_failure_in_a_checkpoint_leaves_its_arguments(device):
    x = fnp.shared(np.ones(2))
    with pytest.raises(ZeroDivisionError):
        fnp.checkpoint(lambda x: x.fill(5) or 1 / 0)(x)
    fnp.checkpoint(lambda x: fnp.update({x: x * 2}))(x)
    assert x.tolist() == [2, 2]


def test_vmap_keeps_an_examples_layout(device):
    x = normal(2, 3, 4).transpose(0, 2, 1)
    assert_array_equal(fnp.vmap(lambda a: a.ravel("K"))(x), [a.ravel("K") for a in x])


def test_a_plugins_own_forward_and_batching_rules(device):
    used = []

    def define(**rules):
        return fnp.primitive(
            "cube", type_rule=lambda x: x, gpu=lambda x: x**3, reference=lambda x: x**3, **rules
        )

    x = fnp.array([[1.0, 2.0], [3.0, 4.0]])
    cube = define(
        jvp=lambda tangents, inputs, output: 3 * tangents[0] * inputs[0] ** 2,
        batch=lambda inputs, mapped: used.append(mapped) or cube(inputs[0]),
    )
    assert_array_equal(fnp.jvp(fnp.vmap(cube), [x], [x])[1], 3 * x**3)
    assert used == [(True,)]
    with pytest.raises(NotImplementedError, match="cube has no reverse-mode derivative"):
        fnp.grad(cube)(x)
    assert_array_equal(fnp.vmap(define())(x), x**3)
    with pytest.raises(NotImplementedError, match="cube has no derivative"):
        fnp.jvp(define(), [x], [x])
    with pytest.raises(TypeError, match=r"cube: batch must return an Array of shape \(2, 2\)"):
        fnp.vmap(define(batch=lambda inputs, mapped: inputs[0][0]))(x)


def test_a_rule_sees_that_a_number_under_a_tuple_key_has_changed(on_cpu):
    rates = {tuple(range(2)): 2.0}
    scaled = fnp.custom_vjp(lambda x: x * rates[0, 1])
    scaled.defvjp(lambda x: (scaled(x), None), lambda _, g: (g * rates[0, 1],))
    _, pull_back = fnp.vjp(scaled, 1.0)
    rates = {tuple(range(2)): 3.0}
    with pytest.raises(RuntimeError, match=r"rates\[\(0, 1\)\]`, which its rule reads, has changed"):
        pull_back(1.0)
