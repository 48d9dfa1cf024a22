"""Dataclasses are containers in every transform, and in dumps."""

import collections
import dataclasses
import functools
import io
import json
import zipfile

import numpy as np
import pytest

import frontend as fnp
from frontend.testing import assert_allclose

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@dataclasses.dataclass
class Layer:
    w: object
    b: object
    power: int = dataclasses.field(default=2, metadata={"static": True})


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    w: object
    b: object
    power: int = dataclasses.field(default=2, metadata={"static": True})

    def __post_init__(self):
        assert self.w.ndim == 1  # the transforms do not call it


@pytest.fixture(params=[Layer, Frozen])
def layer(request, on_cpu):
    return request.param(fnp.array([1.0, 2]), fnp.array(3.0))


def loss(layer):
    return (layer.w**layer.power).sum() * layer.b


def values(layer):
    return type(layer), layer.w.tolist(), layer.b.tolist(), layer.power


@pytest.mark.parametrize("wrap", [lambda f: f, fnp.jit, fnp.checkpoint], ids=["plain", "jit", "checkpoint"])
def test_derivatives_have_the_class(layer, wrap):
    expected = type(layer), [6, 12], 5, 2
    assert values(fnp.grad(wrap(loss))(layer)) == values(wrap(fnp.grad(loss))(layer)) == expected
    assert (
        values(fnp.jacobian(wrap(loss))(layer)) == values(fnp.vjp(wrap(loss), layer)[1](1.0)[0]) == expected
    )
    assert fnp.jvp(wrap(loss), [layer], [layer])[1] == 45
    fnp.check_grads(wrap(loss), [layer])


def test_a_tape_a_rule_and_an_optimiser(layer):
    own = fnp.custom_vjp(loss)
    own.defvjp(lambda x: (loss(x), x), lambda x, g: (dataclasses.replace(x, w=g * x.w, b=g),))
    with fnp.Tape() as tape:
        tape.watch(layer)
        y = own(layer)
    fnp.nn.sgd_step(layer, tape.gradient(y, layer), lr=0.5)
    assert values(layer) == (type(layer), [0.5, 1], 2.5, 2)


def test_vmap_scan_and_the_loops(layer):
    def scaled(x, by):
        return dataclasses.replace(x, w=x.w * by)

    batch = fnp.vmap(scaled, (None, 0))(layer, fnp.array([1.0, 2]))
    assert values(batch) == (type(layer), [[1, 2], [2, 4]], [3, 3], 2)
    assert fnp.vmap(loss)(batch).tolist() == fnp.scan(loss, batch).tolist() == [15, 60]
    assert values(fnp.scan(lambda by, x: scaled(x, by), fnp.array([1.0, 2]), layer)) == values(batch)
    assert values(fnp.fori_loop(1, 4, lambda i, x: scaled(x, i), layer))[1] == [6, 12]
    assert values(fnp.while_loop(lambda x: x.w[0] < 5, lambda x: scaled(x, 2), layer))[1] == [8, 16]
    assert values(fnp.cond(layer.b > 0, lambda x: scaled(x, 2), lambda x: x, layer))[1] == [2, 4]


def test_associative_scan(on_cpu):
    def composed(first, second):
        return Layer(first.w * second.w, first.b * second.w + second.b)

    found = fnp.associative_scan(composed, Layer(fnp.full(3, 2.0), fnp.ones(3)))
    assert values(found) == (Layer, [2, 4, 8], [1, 3, 7], 2)


def test_jit_replays_for_new_instances_and_records_for_a_new_static_field(layer, debug_level, capsys):
    f = fnp.jit(loss)
    debug_level(1)
    found = [f(dataclasses.replace(layer, b=fnp.array(b))).item() for b in (1.0, 2.0, 3.0, 4.0)]
    assert found == [5, 10, 15, 20] and capsys.readouterr().err.count("jit records") == 2
    assert f(dataclasses.replace(layer, power=3)) == 27


def test_jit_carries_a_state_from_call_to_call(layer):
    @fnp.jit
    def step(layer):
        layer.b[...] += 1
        return dataclasses.replace(layer, w=layer.w * 2)

    for _ in range(100):
        layer = step(layer)
    assert values(layer)[1:] == ([2.0**100, 2.0**101], 103, 2)


@fnp.custom_vjp
def own_loss(layer):
    return loss(layer)


own_loss.defvjp(lambda layer: (loss(layer), None), lambda _, g: (None,))
THROUGH = {
    "grad": lambda layer: fnp.value_and_grad(loss)(layer)[0],
    "jvp": lambda layer: fnp.jvp(loss, [layer], [layer])[0],
    "custom_vjp": own_loss,
    "cond": lambda layer: fnp.cond(True, loss, loss, layer),
    "fori_loop": lambda layer: loss(fnp.fori_loop(0, 1, lambda i, x: x, layer)),
}


@pytest.mark.parametrize("is_argument", [False, True])
@pytest.mark.parametrize("use", THROUGH.values(), ids=THROUGH)
def test_jit_sees_a_change_to_fields_that_only_a_transform_reads(on_cpu, use, is_argument):
    layer = Layer(fnp.array([1.0, 2]), 3.0)
    f = functools.partial(fnp.jit(use), layer) if is_argument else fnp.jit(lambda: use(layer))
    assert [f(), f()] == [15, 15]
    layer.b = 2.0
    assert f() == 10
    old, layer.w = layer.w, np.array([1.0, 3])
    assert f() == 20 and old.tolist() == [1, 2]
    layer.w[0] = 2
    assert f() == 26


@dataclasses.dataclass(eq=False)
class Unique:
    w: object


def test_a_function_that_looks_a_dataclass_up_gets_the_very_one(on_cpu):
    layers = [Unique(fnp.ones(())) for _ in range(4)]
    scales = {layers[2]: 5.0}

    def scaled(x, layer):
        return x * layer.w * scales.get(layer, 1.0)

    own = fnp.custom_vjp(scaled)
    own.defvjp(lambda x, layer: (scaled(x, layer), layer), lambda layer, g: (scaled(g, layer), None))
    for f in (fnp.jit(scaled), fnp.grad(own), fnp.jit(fnp.grad(own))):
        assert [f(fnp.ones(()), layer).item() for layer in layers] == [1, 1, 5, 1]


def test_jit_takes_a_mask_from_a_field(on_cpu):
    f = fnp.jit(lambda layer: layer.w[layer.b].sum())
    for place in range(3):
        assert f(Layer(fnp.arange(3.0), fnp.arange(3) >= place)) == sum(range(place, 3))


def test_a_method_in_a_field_is_bound_to_the_copy(on_cpu):
    @dataclasses.dataclass
    class Model:
        w: object
        call: object = dataclasses.field(default=None, metadata={"static": True})

        def doubled(self):
            return 2 * self.w

    model = Model(fnp.ones(()))
    model.call = model.doubled
    assert fnp.grad(lambda model: model.call())(model).w == 2
    assert fnp.fori_loop(0, 3, lambda i, x: Model(x.call(), x.call), model).w == 8


def test_a_field_with_no_gradient_is_named(on_cpu):
    with pytest.raises(TypeError, match=r"not int64 at \.b; declare it with field"):
        fnp.grad(loss)(Layer(1.0, 2))


def test_a_dataclass_that_is_an_array_is_no_container(on_cpu):
    @dataclasses.dataclass
    class Wrapped:
        data: object

        def __array__(self, dtype=None, copy=None):
            return self.data

    assert fnp.scan(lambda x: 2 * x, Wrapped(np.ones(2))).tolist() == [2, 2]


def test_a_cached_property_is_computed_from_the_followed_arrays(on_cpu):
    @dataclasses.dataclass
    class Cached:
        w: object
        norm = functools.cached_property(lambda self: (self.w**2).sum())

    model = Cached(fnp.array([1.0, 2]))
    assert model.norm == 5
    assert_allclose(fnp.grad(lambda model: model.norm)(model).w, np.array([2.0, 4]))


def dumped(tree):
    fnp.dump(tree, file := io.BytesIO())
    return io.BytesIO(file.getvalue())


def version_of(file):
    return json.loads(zipfile.ZipFile(file).read("structure.json"))["version"]


def test_a_dump_gives_the_class_that_is_named_or_one_like_it(layer):
    Pair = collections.namedtuple("Pair", "first second")
    tree = Pair(layer, [layer])
    back = fnp.restore(dumped(tree), classes=[type(layer), Pair])
    assert type(back) is Pair and values(back.first) == values(layer) and back.second[0].w is back.first.w
    like = fnp.restore(dumped(tree)).first
    assert type(like) is not type(layer) and values(like)[1:] == values(layer)[1:]
    assert values(fnp.grad(loss)(like))[1:] == ([6, 12], 5, 2)


def test_only_a_dump_with_a_dataclass_has_the_newer_version(layer):
    assert (version_of(dumped({"w": layer.w})), version_of(dumped([layer]))) == (1, 2)


@pytest.mark.parametrize(
    ("fields", "message"),
    [(["w", "b", "power", "c"], "lacks the field 'c'"), (["w", "power"], "has the field 'b'")],
)
def test_a_class_that_has_changed_is_refused(on_cpu, fields, message):
    with pytest.raises(ValueError, match=f"its Layer {message}"):
        fnp.restore(dumped(Layer(1, 2)), classes=[dataclasses.make_dataclass("Layer", fields, slots=True)])


def test_classes_of_one_name_and_a_dataclass_that_holds_itself_are_refused(on_cpu):
    with pytest.raises(ValueError, match="two of the classes are named Layer"):
        fnp.restore(dumped(1), classes=[Layer, dataclasses.make_dataclass("Layer", [])])
    layer = Layer(1, 2)
    layer.b = layer
    with pytest.raises(ValueError, match="hold itself"):
        dumped(layer)
