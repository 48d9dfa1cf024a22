"""Which of its arguments a kernel may write, by its source. Nothing here is launched."""

import pytest
import triton
import triton.language as tl
from triton.language import store as put
from triton.runtime import interpreter

from tritonops.runtime import writes
from tritonops.runtime.writes import written


@triton.jit
def fetched(source, i):
    return tl.load(source + i)


@triton.jit
def row(start, i):
    return start + 4 * i


@triton.jit
def copy(target, source):
    tl.store(target, tl.load(source))


def scatter(a, b, c):
    tl.store(a + fetched(b, 0), tl.load(c).to(c.dtype.element_ty), mask=tl.load(c) > 0)


def name_used_twice(a, b, c):
    p = b + 1
    c = tl.load(p) + tl.load(c)
    p = a + c
    tl.store(p, c)


def through_helpers(a, b, c):
    copy(source=c, target=row(a, tl.load(b)))


def other_spellings(a, b, c):
    put(pointer=a, value=1)
    (b + 1).atomic_add(1)
    tl.load(c)


def swapped_in_a_loop(a, b, c):
    for _ in range(3):
        tl.store(a, tl.load(c))
        a, b = b, a


def block_pointers(a, b, c):
    source = tl.make_block_ptr(b, (4,), (1,), (0,), (4,), (0,))
    target = tl.make_tensor_descriptor(a, [4], [1], [4])
    target.store([0], tl.load(tl.advance(source, (1,))))


def chosen_by_data(a, b, c):
    p = a
    if tl.load(c) > 0:
        p = b
    tl.atomic_max(p, 1)


def chosen_by_a_flag(a, b, c):
    tl.store(a if not c else b, 1)


def by_a_function_passed_in(a, b, c):
    c(a, tl.load(b))


def in_assembly(a, b, c):
    tl.inline_asm_elementwise("st.global.b32 [$1], $2;", "=r,l,r", [a, tl.load(b)], tl.int32, False, 1)


@pytest.fixture
def patched_language():
    """`tl` as it is while another thread interprets a kernel, or after Ctrl-C has stopped one."""
    patches = interpreter._patch_lang(scatter)
    writes._effects.cache_clear()
    yield
    patches.restore()
    writes._effects.cache_clear()


@pytest.mark.parametrize("is_patched", [False, True])
@pytest.mark.parametrize(
    ("kernel", "constants", "names"),
    [
        (scatter, {}, "a"),
        (name_used_twice, {}, "a"),
        (through_helpers, {}, "a"),
        (other_spellings, {}, "ab"),
        (swapped_in_a_loop, {}, "ab"),
        (block_pointers, {}, "a"),
        (chosen_by_data, {}, "ab"),
        (chosen_by_a_flag, {"c": False}, "a"),
        (chosen_by_a_flag, {"c": True}, "b"),
        (chosen_by_a_flag, {}, "abc"),
        (by_a_function_passed_in, {}, "a"),
        (in_assembly, {}, "a"),
    ],
)
def test_stores_are_traced_to_parameters(kernel, constants, names, is_patched, request):
    if is_patched:
        request.getfixturevalue("patched_language")
    assert written(kernel, tuple(constants.items())) == set(names)


def test_a_store_that_was_imported_from_the_patched_language(patched_language):
    keep = tl.store

    def kernel(a, b):
        keep(a, tl.load(b))

    assert written(kernel) == {"a"}
