"""Reads and writes by a mask: what waits, what is kept, and that neither shows in a value."""

import gc
import random
import weakref

import numpy as np
import pytest

import frontend as fnp
from frontend._core.buffers import growth
from frontend._core.counts import counts
from frontend._core.settings import DEFAULT_HOST_LIMIT

LIMITS = pytest.mark.parametrize("limit", [0, DEFAULT_HOST_LIMIT])


def _draws(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def _waits():
    return fnp.stats(reset=True)["syncs"]


def _bounce(xp, ny, nx, steps):
    moves = [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1)]
    back = xp.asarray([moves.index((-a, -b)) for a, b in moves])
    row, col = xp.meshgrid(xp.arange(ny), xp.arange(nx), indexing="ij")
    solid = (col - nx / 4) ** 2 + (row - ny / 2) ** 2 < (ny / 5) ** 2
    f = xp.asarray(_draws(ny, nx, len(moves)))
    for _ in range(steps):
        for q, (a, b) in enumerate(moves):
            f[:, :, q] = xp.roll(f[:, :, q], (b, a), axis=(0, 1))
        bounced = f[solid][:, back]
        f += (f.mean(axis=2, keepdims=True) - f) / 0.7
        f[solid] = bounced
    return f


@LIMITS
def test_a_lattice_with_an_obstacle_waits_once(kernels, limit):
    with fnp.config(host_limit=limit):
        _waits()
        f = _bounce(fnp, 96, 96, 3) if limit else _bounce(fnp, 10, 12, 3)  # each plane is over the limit
        assert _waits() == 1
        np.testing.assert_allclose(f, _bounce(np, *f.shape[:2], 3), rtol=1e-12, atol=1e-12)


@pytest.mark.quick
def test_reads_writes_and_nonzero_share_a_masks_places(kernels):
    values = _draws(4, 5, 2)
    x, turned = fnp.asarray(values), fnp.asarray(values.transpose(1, 0, 2).copy()).transpose(1, 0, 2)
    mask, known = x[..., 0] > 0, values[..., 0] > 0
    _waits()
    taken, other, (rows, columns) = x[mask][::-1], turned[mask][::-1], mask.nonzero()
    x[mask], flat = taken, fnp.flatnonzero(mask)
    assert _waits() == 1
    assert fnp.explain(x).steps[-1].source.count("tl.load") == 2  # the values, and one list of places
    np.testing.assert_array_equal(other, values[known][::-1])
    np.testing.assert_array_equal([rows, columns, flat], [*known.nonzero(), np.flatnonzero(known)])
    values[known] = values[known][::-1]
    np.testing.assert_array_equal(x, values)


def test_a_view_of_a_mask_keeps_its_own_places(kernels):
    x, known = fnp.arange(6), np.array([True, False, True, True, False, False, True])
    mask = fnp.asarray(known)
    _waits()
    lengths = [len(x[part]) for _ in range(3) for part in (mask[1:], mask[:-1])]
    assert _waits() == 2 and lengths == [3] * 6
    assert (x[mask[1:]].tolist(), x[mask[:-1]].tolist()) == ([1, 2, 5], [0, 2, 3])


@pytest.mark.parametrize("how", ["item", "operator", "jit", "dlpack", "indices"])
def test_places_follow_every_write(device, how):
    x = fnp.arange(4)
    mask = fnp.compute(x > 1)
    flip = fnp.jit(lambda m: fnp.logical_not(m, out=m))
    for _ in range(4):
        known = np.array(mask)
        assert x[mask].tolist() == np.flatnonzero(known).tolist()
        if how == "item":
            mask[0] = not known[0]
        elif how == "operator":
            mask ^= True
        elif how == "jit":
            flip(mask)
        elif how == "dlpack":
            pytest.importorskip("torch").from_dlpack(mask).logical_not_()
        else:
            (places,) = mask.nonzero()
            places += 1
            fnp.compute(places)
        fnp.compute(mask)


def test_places_are_freed_with_their_mask(device):
    x = fnp.compute(fnp.arange(1000.0))
    gc.collect()
    gc.disable()
    try:
        before, mask = counts.live_bytes, x > 99
        selection = x[mask] * 2
        links = [weakref.ref(mask._cell.node), weakref.ref(selection)]
        assert len(selection) == 900 and counts.live_bytes == before + 1000 + 8 * 900
        del mask, selection
        assert counts.live_bytes == before and not any(link() is not None for link in links)
    finally:
        gc.enable()


def test_selections_that_are_never_used_keep_no_arrays_alive(kernels, monkeypatch):
    monkeypatch.setattr(growth, "limit", 2**16)
    kept, before = [], counts.live_bytes
    for step in range(24):
        x = fnp.compute(fnp.arange(4096.0) + step)
        kept.append(x[x < step + 2])
    assert counts.live_bytes - before < 8 * x.nbytes
    assert [part.tolist() for part in kept] == [[step, step + 1] for step in range(24)]


UPDATES = [
    "a[m] += 1.5",
    "a[m] **= 2",
    "a[m] *= b[m] - a[m]",
    "a[m] = xp.sqrt(abs(b[m])) / xp.maximum(a[m], 0.5)",
    "a[m] = np.exp(b[m]) * a.mean()",
    "a[m] = xp.where(b[m] > 0, a[m], -1)",
    "a[m] = xp.clip(b[m], 0, None).astype(int) % 2",
    "a[a < 0] = -a[a < 0]",
    "a[~m] = b[~m]",
    "a[1:][m[1:]] -= b[:-1][m[1:]]",
    "a.T[m.T] = 2 * b.T[m.T]",
    "a[r] *= np.arange(3)",
    "a[r] = b[0]",
    "a[r] = b[r, :1]",
    "a[r, 0] *= -1",
    "a[r, 1:] = 0",
    "s = a[m]; a += 1; s *= 2; b[m] = s.copy()",
]


def _updated(xp, text, a, b):
    a, b = a.copy(), b.copy()
    exec(text, {"xp": xp, "np": np, "a": a, "b": b, "m": b > a, "r": b[:, 0] > 0})
    return a + 10 * b


@LIMITS
@pytest.mark.parametrize("text", UPDATES)
def test_an_update_under_a_mask_does_not_wait(kernels, text, limit):
    a, b = _draws(2, 9000 if limit else 7, 3)
    with fnp.config(host_limit=limit):
        given = fnp.asarray(a), fnp.asarray(b)
        _waits()
        found = _updated(fnp, text, *given)
        assert _waits() == 0
        np.testing.assert_allclose(found, _updated(np, text, a, b), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("text", UPDATES)
def test_an_update_under_a_mask_can_be_recorded(device, text):
    a, b = _draws(2, 2, 7, 3)
    expected = [_updated(np, text, *pair) for pair in zip(a, b)]
    code = compile(text, "<update>", "exec")

    def update(a, b):
        a, b = a.copy(), b.copy()
        exec(code, {"xp": fnp, "np": np, "a": a, "b": b, "m": b > a, "r": b[:, 0] > 0})
        return a + 10 * b

    jitted = fnp.jit(update)
    for found in ([*map(jitted, a, b)], fnp.vmap(update)(a, b), fnp.scan(update, [a, b])):
        np.testing.assert_allclose(fnp.asarray(found), expected, rtol=1e-12, atol=1e-12)


def test_a_length_that_jit_cannot_know_names_its_line(device):
    with pytest.raises(RuntimeError, match="jit: the function is recorded only once") as caught:
        fnp.jit(lambda x: 2 * x[x > 0])(fnp.ones(3))
    assert "test_masks.py" in caught.value.__notes__[0]


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("a[m] = a[~m]", ValueError, r"from shape \(3,\) into shape \(2,\)"),
        ("a[m] + a[~m]", ValueError, r"\(2,\) \(3,\)"),
        ("a[m] += a", ValueError, r"\(2,\) \(5,\)"),
        ("a[m] = table[m]", ValueError, r"from shape \(2, 4\)"),
        ("table[m] += a[m]", ValueError, r"\(2, 4\) \(2,\)"),
        ("a[m] += 0.5", TypeError, "cast"),
        ("a[m] += 2**70", OverflowError, "int"),
        ("a[m[1:]]", IndexError, "does not match"),
        ("table[m, 4] = 0", IndexError, "out of bounds"),
        ("xp.broadcast_to(a, 5)[m] += 1", ValueError, "read-only"),
    ],
)
def test_errors_come_at_their_line_with_the_true_shapes(device, text, error, message):
    a = fnp.arange(5)
    with pytest.raises(error, match=message):
        exec(text, {"xp": fnp, "a": a, "m": a > 2, "table": fnp.zeros((5, 4))})
    assert a.tolist() == [0, 1, 2, 3, 4]


def test_only_selected_elements_are_checked(device):
    a, powers = fnp.arange(4), fnp.asarray([-1, 2, -3, 2])
    a[powers > 0] **= powers[powers > 0]
    assert a.tolist() == [0, 1, 2, 9]


def test_a_fault_in_the_mask_reaches_the_result(kernels):
    a = fnp.arange(3.0)
    mask = a[fnp.asarray([0, 1, 7])] > 0
    taken = a[mask]
    a[mask] += 1
    for array in (a, taken, taken):
        with pytest.raises(IndexError, match="7 is out of bounds"):
            array.tolist()


def test_a_selection_is_a_copy_from_when_it_was_made(device):
    a = fnp.compute(fnp.arange(5.0))
    mask = fnp.compute(a > 2)
    taken = a[mask]
    same = taken
    a += 10
    mask[0], mask[4] = True, False
    fnp.compute(a, mask)
    taken *= 2
    a[mask] = same
    assert type(same) is fnp.ndarray and same.tolist() == [6, 8] and a.tolist() == [6, 11, 12, 8, 14]


def _loss(x, w, by_mask):
    y, mask = x.copy(), x > 0
    if by_mask:
        y[mask] = w * fnp.log(x[mask]) + fnp.sqrt(y[mask]) / x[mask] + x[mask] ** w
    else:
        safe = fnp.where(mask, x, 1)
        y = fnp.where(mask, w * fnp.log(safe) + fnp.sqrt(safe) / safe + safe**w, x)
    return (y * y).sum()


@pytest.mark.parametrize(
    "derive",
    [
        lambda f: fnp.grad(f),
        lambda f: fnp.grad(f, 1),
        lambda f: fnp.grad(fnp.checkpoint(f)),
        lambda f: lambda x, w: fnp.vmap(fnp.grad(f), (0, None))(fnp.stack([x, -x]), w),
        lambda f: fnp.hessian(f),
        lambda f: fnp.hessian(f, 1),
        lambda f: lambda x, w: fnp.jvp(f, (x, w), (fnp.ones_like(x), fnp.ones_like(w)))[1],
    ],
)
def test_elements_that_are_not_selected_spoil_no_derivative(device, derive):
    x, w = fnp.asarray([-1.0, 0.0, 0.5, 2.0]), fnp.asarray(0.7)
    expected = derive(lambda x, w: _loss(x, w, False))(x, w)
    by_mask = derive(lambda x, w: _loss(x, w, True))
    assert fnp.isfinite(expected).all()
    for found in (by_mask(x, w), fnp.jit(by_mask)(x, w)):
        np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_a_selection_is_on_the_tape_that_was_open_when_it_was_made(device):
    x = fnp.asarray([-1.0, 2.0, 3.0])
    with fnp.Tape(persistent=True) as tape:
        tape.watch(x)
        inside = x[x > 0] ** 2
    outside, y = x[x > 0], fnp.zeros(3)
    assert tape.gradient(inside, x).tolist() == [0, 4, 6]
    with tape:
        y[x > 0] = outside
    with pytest.raises(RuntimeError, match="while the tape was not open"):
        tape.gradient(y, x)


STATEMENTS = [
    "{x}[{m}] {op}= {e}",
    "{x}[{m}] = {e}",
    "{s} = {e}",
    "{s} {op}= {e}",
    "{x}[{m}] = {s}",
    "{x}[{m}] = {s}[::-1]",
    "{x} {op}= 1",
    "{k} = {x} > 0.3",
    "{k}[1] = ~{k}[1]",
    "{s}[:1] = 3",
    "seen.append(len({s}))",
    "seen.append({s}.sum())",
    "compute({x}, {k})",
]
EXPRESSIONS = [
    "{x}[{m}]",
    "{x}[{m}] * {y}[{m}]",
    "xp.tanh({x}[{m}]) - 1",
    "{t} + {y}[{m}]",
    "{t} / 2",
    "+{t}",
]


def _statement(rng):
    names = {name: rng.choice(some) for name, some in zip("xystk", ["ab", "ab", "st", "st", "mn"])}
    names |= {"m": rng.choice(["m", "m", "m", "n", "~m", "a > 0"]), "op": rng.choice("+-*")}
    return rng.choice(STATEMENTS).format(e=rng.choice(EXPRESSIONS).format(**names), **names)


@pytest.mark.parametrize("seed", range(12))
def test_random_programs_with_masks(device, seed):
    rng = random.Random(seed)
    shape, rank = rng.choice([((6,), 1), ((3, 4), 2), ((5, 2), 1), ((3, 2, 2), 2)])
    values = [np.asarray(_draws(*shape, seed=seed + one), order=rng.choice("CF")) for one in (0, 99)]
    start = f"m, n = (x[{':,' * rank}{'0,' * (len(shape) - rank)}] > 0 for x in (a, b)); s, t = a[m], b[m]"
    lines, scopes = [start, *(_statement(rng) for _ in range(25))], []
    with fnp.config(host_limit=rng.choice([0, 0, 16, 64])):
        for xp in (np, fnp):
            a, b = map(xp.array, values)
            scope = {
                "xp": xp,
                "a": a,
                "b": b,
                "seen": [],
                "compute": getattr(xp, "compute", zip),
                "failed": [],
            }
            for line in lines:
                try:
                    exec(line, scope)
                except (ValueError, TypeError):  # NumPy's for a matrix of values is a TypeError
                    scope["failed"].append(line)
            scopes.append(scope)
        assert scopes[1]["failed"] == scopes[0]["failed"]
        for name in ("a", "b", "s", "t", "m", "n", "seen"):
            found = fnp.asarray(scopes[1][name])
            np.testing.assert_allclose(
                found, scopes[0][name], rtol=1e-12, atol=1e-12, err_msg="\n".join(lines)
            )
