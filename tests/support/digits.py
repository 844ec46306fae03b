import math
from fractions import Fraction


def correct_digits(value, certified):
    """-log10 of the relative error, up to the 15 digits that NIST certifies."""
    return -math.log10(max(abs(Fraction(value) / Fraction(certified) - 1), 1e-15))
