"""NumPy's files, and dumps."""

import collections
import io
import json
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

import frontend as fnp
from frontend.testing import assert_array_equal

STORED = Path(__file__).parent.parent / "stored"
Point = collections.namedtuple("Point", "x y")


def sample():
    """What `stored/version1.dump` and `stored/version1.pickle` hold. Never write those again."""
    tied = fnp.array([[1.5, -2.0]], "float32")
    return {
        "x": fnp.shared(np.array([[1]]), "x", strict=True, broadcastable=[True, False]),
        "clash": [fnp.shared([2.0], "w"), fnp.shared(fnp.array([3j]), "w")],
        "arrays": (
            tied,
            tied,
            fnp.array([0.5, 3], "bfloat16"),
            fnp.arange(6).reshape(2, 3).T,
            fnp.arange(4).sum(),
        ),
        "host": [np.array([True]), np.float32(2)],
        (1, None): collections.OrderedDict(a=[None, True, 10**30, float("inf"), 2j, "Größe", b"\x00\xff"]),
    }


def facts(tree):
    if isinstance(tree, dict | list | tuple):
        return type(tree).__name__, [facts(x) for x in (tree.items() if isinstance(tree, dict) else tree)]
    if not hasattr(tree, "dtype"):
        return type(tree), tree
    extras = [getattr(tree, name, None) for name in ("name", "strict", "broadcastable", "device")]
    made_from = type(tree.get_value()) if isinstance(tree, fnp.Shared) else None
    return type(tree), tree.dtype, tree.shape, tree.tolist(), fnp.isscalar(tree), made_from, *extras


def test_a_dump_comes_back_whole_and_numpy_can_open_it(device, tmp_path):
    fnp.dump([sample(), Point(1, fnp.ones(1))], path := tmp_path / "model.dump")
    tree, point = fnp.restore(path)
    assert facts([tree, point]) == facts([sample(), Point(1, fnp.ones(1))])
    assert tree["arrays"][0] is tree["arrays"][1] and point.y == 1
    with np.load(path) as members:
        assert members.files[:5] == ["structure.json", "x", "w", "w_2", "array_0"] and members["x"] == [[1]]
    assert os.listdir(tmp_path) == ["model.dump"]


def test_version_1_files_still_open(device):
    assert facts(fnp.restore(STORED / "version1.dump")) == facts(sample())
    assert facts(pickle.loads((STORED / "version1.pickle").read_bytes())) == facts(sample())


def rewritten(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    header = json.loads(members["structure.json"])
    change(header, members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (members | {"structure.json": json.dumps(header)}).items():
            archive.writestr(name, data)


def test_arrays_return_to_their_device_or_else_the_default(kernels, tmp_path):
    fnp.dump([fnp.ones(1), fnp.ones(1, device="cpu"), fnp.ones(1)], path := tmp_path / "a")
    rewritten(path, lambda header, _: header["tree"]["items"][2].update(device="cuda:63"))
    assert [x.device for x in fnp.restore(path)] == [kernels, "cpu", kernels]
    assert [x.device for x in fnp.restore(path, device="cpu")] == ["cpu"] * 3
    with fnp.config(device="cpu"):
        assert [x.device for x in fnp.restore(path)] == ["cpu"] * 3


def test_a_failed_dump_leaves_the_old_file(device, tmp_path):
    fnp.dump(1, path := tmp_path / "a")
    with pytest.raises(TypeError, match=r"dump: tree\['f'\]\[0\] is a function"):
        fnp.dump({"f": [sample]}, path)
    failing = fnp.primitive("failing", type_rule=lambda x: x, gpu=lambda x: 1 / 0, reference=lambda x: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fnp.dump([fnp.ones(9), failing(fnp.ones(1))], path)
    assert fnp.restore(path) == 1 and os.listdir(tmp_path) == ["a"]
    with open(path, "ab") as stream, pytest.raises(ValueError, match="takes a whole file"):
        fnp.dump(2, stream)
    with pytest.raises(FileNotFoundError, match="nowhere/a"):
        fnp.dump(1, tmp_path / "nowhere" / "a")


class Payload:
    def __reduce__(self):
        return pytest.fail, ("loading ran code",)


def object_array():
    np.save(stream := io.BytesIO(), np.array([Payload()]), allow_pickle=True)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(b""), "it is empty"),
        (lambda path: path.write_bytes(pickle.dumps(Payload())), "it is not a dump"),
        (lambda path: np.savez(path, a=1), "not a dump; for an .npz file use load"),
        (
            lambda path: rewritten(path, lambda header, _: header.update(version=2)),
            "format version 2, and this release",
        ),
        (lambda path: rewritten(path, lambda _, members: members.pop("array_0.npy")), "damaged"),
        (lambda path: rewritten(path, lambda header, _: header["tree"].update(dtype="int64")), "damaged"),
        (
            lambda path: rewritten(path, lambda _, members: members.update({"array_0.npy": object_array()})),
            "could run code",
        ),
    ],
)
def test_a_bad_dump_is_named_with_its_cause(on_cpu, tmp_path, spoil, cause):
    fnp.dump(fnp.ones(3), path := tmp_path / "spoilt.npz")
    spoil(path)
    with pytest.raises(ValueError, match=f"restore: cannot read .*spoilt.npz.*{cause}"):
        fnp.restore(path)


WRITERS = {
    "dump": (fnp.dump, fnp.restore),
    "save": (lambda x, path: fnp.save(path, x), fnp.load),
    "savez": (lambda x, path: fnp.savez_compressed(path, x=x), lambda path: fnp.load(path)["x"]),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_truncation_is_refused_and_no_flipped_bit_in_an_archive_goes_unseen(on_cpu, tmp_path, name):
    (write, read), path = WRITERS[name], tmp_path / ("cut.npy" if name == "save" else "cut.npz")
    write(fnp.arange(5.0), path)
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"cannot read .*cut\.np"):
            read(path)
    for place in range(len(whole) * (name != "save")):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            assert_array_equal(read(path), np.arange(5.0), strict=True)
        except (ValueError, KeyError) as error:
            assert "cut.npz" in str(error) or "'x is not a file" in str(error)


def test_numpy_reads_our_files_and_we_read_its(device, tmp_path):
    x = fnp.arange(6.0).reshape(2, 3).T * 0.5
    fnp.save(tmp_path / "a", x)
    fnp.savez(tmp_path / "b", x, z=x * 1j)
    fnp.savetxt(tmp_path / "c.csv", (x[:, 0], x[:, 1]), delimiter=",", header="a,b,c")
    x.tofile(tmp_path / "d")
    for xp in (np, fnp):
        with xp.load(tmp_path / "b.npz") as members:
            assert list(members) == members.files == ["z", "arr_0"]
            read = [
                xp.load(tmp_path / "a.npy"),
                members["arr_0"],
                members["z"].imag,
                xp.fromfile(tmp_path / "d").reshape(3, 2),
            ]
        read += [
            reader(tmp_path / "c.csv", delimiter=",", unpack=True) for reader in (xp.loadtxt, xp.genfromtxt)
        ]
        for array in read:
            assert isinstance(array, xp.ndarray)
            assert_array_equal(array, x, strict=True)


def test_several_arrays_in_one_stream(on_cpu):
    stream = io.BytesIO()
    for count in (1, 2):
        fnp.save(stream, fnp.ones(count))
    stream.seek(0)
    assert [len(fnp.load(stream)) for _ in range(2)] == [1, 2]
    with pytest.raises(EOFError):
        fnp.load(stream)


def test_what_load_and_save_refuse(on_cpu, tmp_path):
    path = tmp_path / "bad.npy"
    for contents, cause in (
        (object_array(), "could run code"),
        (pickle.dumps(Payload()), "not an .npy or .npz"),
    ):
        path.write_bytes(contents)
        with pytest.raises(ValueError, match=f"load: cannot read .*bad.npy.*{cause}"):
            fnp.load(path, allow_pickle=True)
    np.save(path, np.array(["word"]))
    with pytest.raises(TypeError, match=r"bad\.npy.*not strings"):
        fnp.load(path)
    with pytest.raises(ValueError, match="mmap_mode"):
        fnp.load(path, "r")
    with pytest.raises(TypeError, match="bfloat16; use dump"):
        fnp.save(path, fnp.ones(1, "bfloat16"))
    assert np.load(path) == "word"
    path.write_text("1 2\n3 four\n")
    with pytest.raises(ValueError, match=r"loadtxt: cannot read .*bad\.npy.*'four'"):
        fnp.loadtxt(path)
