"""NumPy's files, and dumps."""

import collections
import cProfile
import io
import json
import os
import pickle
import pstats
import zipfile
from pathlib import Path

import ml_dtypes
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


def claiming(count):
    """An .npy file whose header promises that many float64 elements. It has 3000."""
    header = {"descr": "<f8", "fortran_order": False, "shape": (count,)}
    np.lib.format.write_array_header_1_0(stream := io.BytesIO(), header)
    return stream.getvalue() + bytes(24000)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(b""), "it is empty"),
        (lambda path: path.write_bytes(pickle.dumps(Payload())), "it is not a dump"),
        (lambda path: np.savez(path, a=1), "not a dump; for an .npz file use load"),
        (
            lambda path: rewritten(path, lambda header, _: header.update(version=3)),
            "format version 3, and this release",
        ),
        (lambda path: rewritten(path, lambda _, members: members.pop("array_0.npy")), "damaged"),
        (
            lambda path: rewritten(
                path, lambda _, members: members.update({"array_0.npy": claiming(10**12)})
            ),
            "damaged",
        ),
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


@pytest.mark.slow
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


def test_what_the_readers_refuse(on_cpu, tmp_path):
    path = tmp_path / "bad.npy"
    for contents, cause in (
        (object_array(), "could run code"),
        (pickle.dumps(Payload()), "not an .npy or .npz"),
    ):
        path.write_bytes(contents)
        with pytest.raises(ValueError, match=f"load: cannot read .*bad.npy.*{cause}"):
            fnp.load(path, allow_pickle=True)
    path.write_text("1 2\n3 four\n")
    with pytest.raises(ValueError, match=r"loadtxt: cannot read .*bad\.npy.*'four'"):
        fnp.loadtxt(path)


@pytest.mark.parametrize("count", [10**12, 2**62, 10**30, 2000])
def test_a_header_that_claims_another_size_names_the_file(device, tmp_path, count):
    with zipfile.ZipFile(tmp_path / "bad.npz", "w") as archive:
        archive.writestr("x.npy", claiming(count))
    with pytest.raises(ValueError, match=r"cannot read .*bad\.npz"):
        fnp.load(tmp_path / "bad.npz")["x"]
    if count > 3000:  # a plain file may have more arrays behind the first
        (tmp_path / "bad.npy").write_bytes(claiming(count))
        with pytest.raises(ValueError, match=r"cannot read .*bad\.npy"):
            fnp.load(tmp_path / "bad.npy")


def test_bfloat16_comes_back_from_every_file(device, tmp_path):
    x = fnp.array([[0.5, 3], [1, 2]], "bfloat16").T
    fnp.save(tmp_path / "a.npy", x)
    fnp.savez(tmp_path / "b.npz", x=x)
    fnp.dump({"deep": [fnp.shared(x, "x")], "bits": np.uint16([16128])}, tmp_path / "c")
    for loaded in (
        fnp.load(tmp_path / "a.npy"),
        fnp.load(tmp_path / "a.npy", mmap_mode="r"),
        fnp.load(bytes(tmp_path / "b.npz"))["x"],
        fnp.load(tmp_path / "c")["x"],
        fnp.load(tmp_path / "c")["x.npy"],
    ):
        assert loaded.dtype == fnp.bfloat16 and loaded.tolist() == [[0.5, 1], [3, 2]]
    assert fnp.load(tmp_path / "c")["array_0"].tolist() == [16128]
    assert fnp.load(STORED / "version1.dump")["array_1"].tolist() == [0.5, 3]
    assert np.load(tmp_path / "a.npy").dtype.names == ("bfloat16",)


@pytest.mark.parametrize(
    "values",
    [
        np.array("run1"),
        np.array(["2026-01-02"], "datetime64[D]"),
        np.array([(1, b"a")], "i4,S1"),
        np.array([0, 1, 258], ">i2"),
    ],
    ids=lambda values: str(values.dtype),
)
def test_what_arrays_cannot_hold_comes_back_as_numpys(device, tmp_path, values):
    fnp.save(tmp_path / "a", values)
    fnp.savez(tmp_path / "b", x=fnp.ones(2), name=values.item() if values.dtype.kind == "U" else values)
    fnp.dump(values, tmp_path / "c")
    values.tofile(tmp_path / "d")
    with fnp.load(tmp_path / "b.npz") as members:
        assert isinstance(members["x"], fnp.ndarray)
        read = [fnp.load(tmp_path / "a.npy"), members["name"], members.f.name, fnp.restore(tmp_path / "c")]
    read += [fnp.fromfile(tmp_path / "d", values.dtype), fnp.frombuffer(values.tobytes(), values.dtype)]
    for loaded in read:
        assert type(loaded) is np.ndarray
        np.testing.assert_array_equal(loaded.reshape(values.shape), values, strict=True)


@pytest.mark.parametrize(
    "value",
    [
        np.ma.array([1], mask=True),
        np.ones((1, 1)).view(np.matrix),
        np.array([None]),
        ml_dtypes.float8_e5m2(1),
    ],
)
def test_a_dump_refuses_what_it_would_lose(value):
    with pytest.raises(TypeError, match=r"tree\[0\].*would be lost"):
        fnp.dump([value], io.BytesIO())


@pytest.mark.parametrize(
    "value",
    [np.str_(""), np.datetime64("2026"), np.rec.array([(1, 2.0)]), np.rec.array([(1, 2.0)])[0]],
    ids=repr,
)
def test_whatever_dtype_a_dump_takes_comes_back(value):
    fnp.dump(value, stream := io.BytesIO())
    stream.seek(0)
    assert fnp.restore(stream).tolist() == value.tolist()


def test_writes_reach_a_mapped_file_and_a_buffer(device, tmp_path):
    fnp.save(path := tmp_path / "a.npy", fnp.zeros(2))
    mapped = fnp.load(path, mmap_mode="r+")
    mapped[1] = 5
    mapped.flush()
    assert type(mapped) is np.memmap and fnp.load(path).tolist() == [0, 5]
    fnp.frombuffer(buffer := bytearray(2), "u1")[1] = 7
    assert buffer == b"\0\7"


def test_names_that_clash_keep_their_own_values(on_cpu):
    names = ["w", "w_2", "w", "w.npy", "w", "structure.json"]
    fnp.dump([fnp.shared(place, name) for place, name in enumerate(names)], stream := io.BytesIO())
    stream.seek(0)
    members = {name: x.item() for name, x in fnp.load(stream).items() if name != "structure.json"}
    assert members == {"w": 0, "w_2": 1, "w_3": 2, "w.npy": 3, "w_4": 4, "structure.json_2": 5}


def test_the_work_of_a_dump_is_linear_in_the_variables_of_one_name(on_cpu):
    def calls(count):
        variables = [fnp.compute(fnp.shared([1.0], "w")) for _ in range(count)]
        with cProfile.Profile() as profile:
            fnp.dump(variables, io.BytesIO())
        return pstats.Stats(profile).total_calls

    assert calls(300) < 11 * calls(30)
