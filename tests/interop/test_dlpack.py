"""What DLPack promises beyond the address: flags, strides, streams and kinds of device."""

import importlib.util

import numpy as np
import pytest
import torch
from scripts import run_script

import frontend as fnp
from frontend._backends import dlpack
from frontend.testing import assert_array_equal

needs_cupy = pytest.mark.skipif(importlib.util.find_spec("cupy") is None, reason="needs CuPy")


class Producer:
    """Another library's array. `edit` changes the tensor that its capsules describe."""

    def __init__(self, source, edit=lambda tensor: None, **options):
        self.source, self.edit, self.options = source, edit, options
        self.__dlpack_device__ = source.__dlpack_device__

    def __dlpack__(self, **options):
        capsule = self.source.__dlpack__(**options | self.options)
        self.edit(dlpack.contents(capsule).tensor)
        return capsule


def flags_of(x, **options):
    capsule = x.__dlpack__(max_version=(1, 0), **options)
    return dlpack.contents(capsule).flags


def read_only(x):
    return fnp.broadcast_to(x, x.shape)


def test_the_flags_are_where_numpy_has_them():
    values = np.arange(3.0)
    assert (flags_of(values), flags_of(values, copy=True)) == (0, dlpack.COPIED)
    assert flags_of(np.broadcast_to(values, 3)) == dlpack.READ_ONLY


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_copy_says_so_and_one_that_nobody_asked_for_is_read_only(device, dtype):
    x = fnp.zeros(4, dtype)
    assert flags_of(x) == 0
    assert flags_of(x, copy=True) == flags_of(read_only(x), copy=True) == dlpack.COPIED
    assert flags_of(x[0]) == dlpack.COPIED | dlpack.READ_ONLY


@pytest.mark.parametrize("part", [lambda z: z[::-1], lambda z: z.real, lambda z: z.imag[1:]])
def test_a_view_that_cannot_be_shared_is_copied_only_by_asking(device, part):
    z = fnp.array([1 + 2j, 3 + 4j])
    with pytest.raises(BufferError, match="would not pass a write on"):
        torch.from_dlpack(part(z))[0] = 9
    assert torch.from_dlpack(part(z), copy=True).tolist() == part(z).tolist()


def test_a_read_only_array_is_exported_as_one(device):
    x = fnp.arange(4.0)
    with pytest.raises(ValueError, match="read-only"):
        fnp.from_dlpack(Producer(read_only(x), copy=False))[0] = 9
    with pytest.raises(BufferError, match="read-only"):
        read_only(x).__dlpack__()
    torch.from_dlpack(read_only(x), copy=True).zero_()
    assert x.tolist() == [0, 1, 2, 3]


def test_torch_gets_read_only_device_memory_only_by_asking(kernels):
    x = fnp.arange(4.0)
    with pytest.raises(BufferError, match="read-only"):
        torch.from_dlpack(read_only(x))[0] = 9
    assert torch.from_dlpack(read_only(x), copy=False).data_ptr() == torch.from_dlpack(x).data_ptr()


@pytest.mark.parametrize("unsigned", [False, True], ids=["signed", "as CuPy divides"])
@pytest.mark.parametrize("key", [np.s_[::-1], np.s_[::2, ::-2], np.s_[0::-1], np.s_[::-1, :0]], ids=str)
def test_torch_is_never_given_a_negative_stride(key, unsigned, monkeypatch):
    def edit(tensor):
        for axis in range(tensor.ndim if unsigned and tensor.strides else 0):
            tensor.strides[axis] = tensor.strides[axis] * 8 % 2**64 // 8

    def checked(capsule, convert=torch.from_dlpack):  # or a failure would abort the tests
        strides = dlpack.contents(capsule).tensor.strides  # a null pointer means dense
        assert not strides or all(0 <= step < 12 for step in strides[:2])
        return convert(capsule)

    monkeypatch.setattr(torch, "from_dlpack", checked)
    values = np.arange(12.0).reshape(3, 4)[key]
    tensor, axes, _ = dlpack.imported(Producer(values, edit))
    assert_array_equal(np.flip(tensor.numpy(), axes), values)
    assert not values.size or np.shares_memory(tensor.numpy(), values)


@pytest.mark.parametrize("dtype", ["float64", "bfloat16"])
def test_reversed_memory_is_shared(device, dtype):
    def reverse(tensor):
        tensor.byte_offset = 3 * tensor.bits // 8
        tensor.strides[0] = -1

    class Reversed(Producer):
        pass

    Reversed.dtype = dtype
    tensor = torch.from_dlpack(fnp.array([0, 1, 2, 3], dtype))
    # torch's capsule points to the strides of the tensor itself, so it is given one that is not used again.
    x = fnp.from_dlpack(Reversed(tensor.detach(), reverse))
    assert x.tolist() == [3, 2, 1, 0]
    x[0] = 9
    assert tensor.tolist() == [0, 1, 2, 9]


def test_windows_that_overlap_are_read_only(device):
    windows = fnp.from_dlpack(torch.from_dlpack(fnp.arange(4.0)).unfold(0, 2, 1))
    assert windows.tolist() == [[0, 1], [1, 2], [2, 3]]
    with pytest.raises(ValueError, match="read-only"):
        windows[0, 1] = 9


def test_a_lazily_negated_tensor_is_refused(device):
    with pytest.raises(BufferError, match="resolve_neg"):
        fnp.from_dlpack(torch.from_dlpack(fnp.array([1j, 2j])).conj().imag)


def test_a_producer_from_before_version_1(device):
    class Old(Producer):
        def __dlpack__(self, stream=None):
            return self.source.__dlpack__(stream=stream)

    assert fnp.from_dlpack(Old(fnp.arange(3.0))).tolist() == [0, 1, 2]


def test_managed_memory_belongs_to_its_gpu():
    producer = Producer(np.ones(1))
    for kind, gpu in ((dlpack.CUDA, 1), (dlpack.CUDA_MANAGED, 1), (dlpack.HOST, None), (3, None)):
        producer.__dlpack_device__ = lambda kind=kind: (kind, 1)
        assert dlpack.gpu_of(producer) == gpu


@pytest.mark.gpu
def test_exporting_from_a_gpu_that_is_not_current():
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    tensor = torch.from_dlpack(fnp.arange(3.0, device="cuda:1"))
    assert (tensor.tolist(), fnp.from_dlpack(tensor).device) == ([0, 1, 2], "cuda:1")


@pytest.mark.gpu
def test_asarray_copies_a_cuda_tensor(kernels):
    tensor = torch.arange(6.0, device="cuda").view(2, 3)
    x, narrow = fnp.asarray(tensor.T), fnp.array(tensor, "int8", device="cpu")
    tensor.zero_()
    assert (x.tolist(), x.device, x.dtype) == ([[0, 3], [1, 4], [2, 5]], kernels, np.float32)
    assert (narrow.tolist(), narrow.device, narrow.dtype) == ([[0, 1, 2], [3, 4, 5]], "cpu", np.int8)
    assert fnp.asarray(torch.tensor([1j], device="cuda").conj().imag).tolist() == [-1]
    assert fnp.asarray(torch.tensor(2, device="cuda")).item() == 2
    with pytest.raises(BufferError, match="detach"):
        fnp.asarray(tensor.requires_grad_())


@pytest.mark.gpu
@pytest.mark.slow
@needs_cupy
@pytest.mark.parametrize(
    "script",
    [
        """
theirs = cupy.arange(4.0)
x = fnp.from_dlpack(theirs[::-1])
assert x.tolist() == [3, 2, 1, 0] and x.device == "cuda:0"
x[0] = 9
assert theirs.tolist() == [0, 1, 2, 9]
grid = cupy.arange(12, dtype="uint16").reshape(3, 4)[::-2, ::-1].T
assert fnp.from_dlpack(grid).tolist() == grid.tolist()
""",
        """
theirs = cupy.arange(4.0)
x, backwards = fnp.asarray(theirs), fnp.array(theirs[::-1], "float32")
theirs[:] = 0
assert type(x) is fnp.Array and x.device == "cuda:0"
assert (x.tolist(), backwards.tolist()) == ([0, 1, 2, 3], [3, 2, 1, 0])
""",
        """
x = fnp.compute(fnp.array([1.0, 1.0]) * 3, wait=True)
with torch.cuda.stream(torch.cuda.Stream()):
    torch.cuda._sleep(2**29)
    y = fnp.compute(x * 5)
    assert "dltensor" in repr(y.__dlpack__(stream=2))
    with cupy.cuda.Stream.ptds:
        assert cupy.from_dlpack(y).tolist() == [15, 15]
""",
        """
cupy.cuda.set_allocator(cupy.cuda.MemoryPool(cupy.cuda.malloc_managed).malloc)
theirs = cupy.zeros(2**20)
theirs += 1
torch.cuda._sleep(2**29)
theirs += 1
x = fnp.from_dlpack(theirs)
assert x.device == "cuda:0" and x.sum() == 2**21
""",
    ],
    ids=["reversed", "asarray", "per-thread stream", "managed memory"],
)
def test_with_cupy(script):
    run_script(f"import cupy, torch, frontend as fnp\n{script}")
