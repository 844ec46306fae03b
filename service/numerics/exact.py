"""Error-free float64 arithmetic. A number is a pair `high + low`, about 32 digits in all."""

from collections.abc import Iterable

import numpy as np

from service.numerics.arrays import Array

Pair = tuple[Array, Array]


def two_sum(a: Array, b: Array | complex) -> Pair:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _halves(a: Array) -> Pair:
    stretched = a * (2.0**27 + 1)
    high = stretched - (stretched - a)
    return high, a - high


def two_product(a: Array, b: Array) -> Pair:
    """Exact when at least one side is real."""
    product = a * b
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def multiply(a: Pair, b: Pair) -> Pair:
    high, low = two_product(a[0], b[0])
    return high, low + (a[0] * b[1] + a[1] * b[0])


def total(parts: Iterable[Array]) -> Pair:
    remaining = iter(parts)
    high = next(remaining)
    low = np.zeros_like(high)
    for part in remaining:
        high, error = two_sum(high, part)
        low = low + error
    return two_sum(high, low)


def ceiling(magnitude: Array) -> Array:
    """The power of two just above each magnitude."""
    result: Array = np.ldexp(1.0, np.frexp(magnitude)[1])
    return result


def slices(values: Array, bound: Array, bits: int) -> tuple[Array, Array, Array]:
    """Cut values below `bound` into two parts of `bits` bits on a common grid, and what is left.

    Products of such parts, and sums of the products, fit in 53 bits. So BLAS multiplies them without
    rounding, in whatever order it likes (the scheme of Ozaki, Ogita, Oishi and Rump).
    """
    pivot = bound * (1.5 * 2.0 ** (52 - bits)) * (1 + 1j if values.dtype.kind == "c" else 1)
    first = values + pivot
    first -= pivot
    rest = values - first
    pivot = pivot * 2.0**-bits
    second = rest + pivot
    second -= pivot
    rest -= second
    return first, second, rest
