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
    found = [f(dataclasses.replace(layer, b=fnp.array(b))).item() for b in (1.0, 2.0, 3.0)]
    assert found == [5, 10, 15] and capsys.readouterr().err.count("jit records") == 1
    assert f(dataclasses.replace(layer, power=3)) == 27


def test_jit_repeats_what_the_function_assigns(on_cpu):
    @fnp.jit
    def step(layer):
        layer.w = layer.w * 2
        layer.b += 1

    layer = Layer(fnp.ones(2), fnp.zeros(()))
    for _ in range(3):
        step(layer)
    assert values(layer) == (Layer, [8, 8], 3, 2)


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
