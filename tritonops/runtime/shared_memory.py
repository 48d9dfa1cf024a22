"""Shared memory at computed addresses, which Triton's language lacks, as inline PTX.

Addresses are int32, in bytes. Triton does not know of these accesses, so a kernel places its own barriers.
A tensor that adds must have at least as many elements as the program has threads, or some would count twice.
Each snippet starts with a comment, which identifies it to `interpreted_shared_memory`.
"""

import triton
import triton.language as tl


@triton.constexpr_function
def _assembly(name: str, dtype, size: int = 0) -> str:
    bits = dtype.primitive_bitwidth
    if name == "allocate":
        text = f".shared .align 16 .b8 block[{size}]; mov.u32 $0, block;"
    elif name == "load":
        text = f"ld.volatile.shared.b{bits} $0, [$1];"
    elif name == "store":
        text = f"st.volatile.shared.b{bits} [$1], $2;"
    elif name == "count":  # adding a constant lets the card merge lanes with one address
        text = ".reg .pred p; setp.ne.b32 p, $2, 0; @p red.shared.add.u32 [$1], 1;"
    elif name == "rank":
        ballots = "".join(
            f"and.b32 m, $2, {1 << bit}; setp.ne.b32 p, m, 0; vote.sync.ballot.b32 m, p, -1; "
            "@!p not.b32 m, m; and.b32 peers, peers, m; "
            for bit in range(8)
        )
        text = (
            f".reg .pred p; .reg .b32 m, peers, old; mov.b32 peers, -1; {ballots}"
            "ld.volatile.shared.b32 old, [$1]; bar.warp.sync -1; popc.b32 m, peers; add.s32 m, m, old; "
            "st.volatile.shared.b32 [$1], m; bar.warp.sync -1; "
            "mov.u32 m, %lanemask_lt; and.b32 m, m, peers; popc.b32 m, m; add.s32 $0, m, old;"
        )
    elif dtype.is_int64():  # only 32-bit adds are native: 64 bits would be a compare-and-swap loop
        text = (
            ".reg .pred p; .reg .b32 low, high, old; setp.ne.b32 p, $3, 0; mov.b64 {low, high}, $2; "
            "mov.b32 old, 0; @p atom.shared.add.u32 old, [$1], low; add.cc.u32 old, old, low; "
            "addc.u32 high, high, 0; setp.ne.and.b32 p, high, 0, p; @p red.shared.add.u32 [$1+4], high;"
        )
    else:
        kind = "f" if dtype.is_floating() else "u"
        text = f".reg .pred p; setp.ne.b32 p, $3, 0; @p red.shared.add.{kind}{bits} [$1], $2;"
    return f"/* shared {name} {size} */ {{ {text} }}"


@triton.constexpr_function
def _constraints(pattern: str, dtype) -> str:
    letter = {"fp32": "f", "fp64": "d"}.get(dtype.name, "l" if dtype.primitive_bitwidth == 64 else "r")
    return pattern.replace("?", letter)


@triton.jit
def allocate(BYTES: tl.constexpr):
    """The address of a block for this program. Call it once, and keep to 48 KB with Triton's own."""
    return tl.inline_asm_elementwise(_assembly("allocate", tl.int32, BYTES), "=r", [], tl.int32, False, 1)


@triton.jit
def load(address, dtype: tl.constexpr):
    """`dtype` has 32 or 64 bits."""
    like = tl.zeros([], dtype)  # the assembler takes no dtype that is a constexpr
    return tl.inline_asm_elementwise(
        _assembly("load", dtype), _constraints("=?,r", dtype), [address], like.dtype, False, 1
    )


@triton.jit
def store(address, value):
    tl.inline_asm_elementwise(
        _assembly("store", value.dtype), _constraints("=r,r,?", value.dtype),
        [address, value], tl.int32, False, 1,
    )  # fmt: skip


@triton.jit
def add(address, value, mask):
    """An atomic addition."""
    tl.inline_asm_elementwise(
        _assembly("add", value.dtype), _constraints("=r,r,?,r", value.dtype),
        [address, value, mask.to(tl.int32)], tl.int32, False, 1,
    )  # fmt: skip


@triton.jit
def count(address, mask):
    """Add 1 to an int32, atomically."""
    tl.inline_asm_elementwise(
        _assembly("count", tl.int32), "=r,r,r", [address, mask.to(tl.int32)], tl.int32, False, 1
    )


@triton.jit
def rank(address, digit):
    """As `count`, but in the order of a warp's lanes, and it returns the count before this lane's addition.

    A thread has one element. The address is its warp's own counter for `digit`, which has 8 bits.
    """
    return tl.inline_asm_elementwise(
        _assembly("rank", tl.int32), "=r,r,r", [address, digit], tl.int32, False, 1
    )
