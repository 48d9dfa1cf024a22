"""Jump-ahead polynomials for MT19937. A polynomial over GF(2) is held as the bits of an integer.

If `t**J` is the sum of some `t**e` modulo the characteristic polynomial, word `n + J` of the raw stream
is the exclusive or of the words `n + e`.
"""

import functools
import operator

import numpy as np

DEGREE = 19937
_WORDS, _MIDDLE, _TWIST = 624, 397, 0x9908B0DF


def _exponents(polynomial: int) -> np.ndarray:
    octets = np.frombuffer(polynomial.to_bytes(DEGREE // 8 + 1, "little"), np.uint8)
    return np.flatnonzero(np.unpackbits(octets, bitorder="little")).astype(np.int32)


@functools.cache
def _characteristic() -> list[int]:
    """The exponents of the characteristic polynomial, by Horner's rule over the bits of the twist."""
    polynomial = 1
    for bit in range(32):
        shift = int(bit < 31)
        polynomial = polynomial << _WORDS - shift ^ polynomial << _MIDDLE - shift ^ _TWIST >> bit & 1
    return _exponents(polynomial).tolist()


def _reduced(square: int) -> int:
    # The divisor is t**DEGREE * (1 + u), where u starts at t**-623. 1 / (1 + u) is (1 + u)(1 + u**2)...
    quotient, exponents = square >> DEGREE, _characteristic()
    for doubling in range(5):
        quotient = functools.reduce(operator.xor, [quotient >> (DEGREE - e << doubling) for e in exponents])
    return functools.reduce(operator.xor, [quotient << e for e in exponents], square)


@functools.cache
def _power(doublings: int) -> int:
    if 2**doublings < DEGREE:
        return 1 << 2**doublings
    return _reduced(int(f"{_power(doublings - 1):b}", 4))  # squaring spreads the bits


def jump_exponents(distance: int) -> np.ndarray:
    """The exponents of `t**distance` modulo the characteristic polynomial. `distance` is a power of two."""
    return _exponents(_power(distance.bit_length() - 1))
