"""Natural cubic splines in the basis of R's `splines::ns`, as one cubic for each interval between knots."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from math import comb

import numpy as np

from service.errors import Invalid, quoted
from service.features.formula_syntax import Node
from service.features.functions.base import MAX_BASIS, Constants, Function, are_numbers
from service.numerics.arrays import Array

_AS_IN_R = "R"
"""It ends the constants of a basis that is R's own. One stored without it may be a reflection of that, and stays so."""


class NaturalSpline(Function):
    """A natural cubic spline. Its constants are its knots, which are 0, 1, 2… until learned, and then `_AS_IN_R`."""

    signature = ("x", "df")
    learns = True

    def columns(self, constants: Constants, *inputs: Array) -> Array:
        (x,), (edges, origins, coefficients) = inputs, spline_pieces(constants)
        if len(x) == 1:  # For one row, the calls of NumPy would cost more than the loop.
            at = bisect_right(edges, value := x.item())
            d = value - origins.item(at)
            return np.array([[a + d * (b + d * (c + d * e))] for a, b, c, e in coefficients[:, at].T.tolist()])
        piece = edges.searchsorted(x, "right")
        distance, powers = (x - origins[piece])[:, None], coefficients.take(piece, axis=1)
        result: Array = (powers[0] + distance * (powers[1] + distance * (powers[2] + distance * powers[3]))).T
        return result

    def read(self, arguments: Sequence[Node]) -> Constants:
        return tuple(map(float, range(arguments[0].whole("df", MAX_BASIS) + 1)))

    def written(self, constants: Constants) -> list[str]:
        return [f"df={len(_knots(constants)) - 1}"]

    def learn(self, constants: Constants, sample: Array, name: str) -> Constants:
        df = len(_knots(constants)) - 1
        if len(np.unique(sample[:10_000])) <= df >= len(np.unique(sample)):
            detail = f"{quoted(name)} needs more than {df} distinct values in the training rows."
            raise Invalid("too_few_rows", f"{detail} Lower df, or make it a category with C().")
        return as_in_r(spline_knots(sample, df))

    def labels(self, constants: Constants) -> list[str]:
        return list(map(str, range(1, len(_knots(constants)))))

    def is_sound(self, constants: Constants) -> bool:
        count = len(constants := _knots(constants))
        return 2 <= count <= MAX_BASIS + 1 and are_numbers(constants, count) and bool((np.diff(constants) > 0).all())


def _knots(constants: Constants) -> Constants:
    return constants[:-1] if constants and constants[-1] == _AS_IN_R else constants


def as_in_r(knots: Array) -> Constants:
    """The constants of a spline that has learned these knots."""
    return (*knots.tolist(), _AS_IN_R)


def spline_knots(values: Array, df: int) -> Array:
    """The ends of the values and their quantiles, as in R; where those tie, the quantiles of the distinct values."""
    shares = np.linspace(0, 1, df + 1)
    knots = np.quantile(values, shares)
    return np.asarray(knots if np.diff(knots).all() else np.quantile(np.unique(values), shares))


@lru_cache(maxsize=1024)
def spline_pieces(constants: Constants) -> tuple[Array, Array, Array]:
    """The knots, each piece's origin, and powers × pieces × columns of coefficients in x less that origin.

    A value's piece is the number of knots at or below it. The first and the last piece are straight.
    """
    knots = np.array(_knots(constants))
    return knots, np.append(knots[0], knots), pieces_of(knots, constants[-1] == _AS_IN_R)


def pieces_of(knots: Array, like_r: bool) -> Array:
    """The coefficients of `spline_pieces`. For groups × knots, they have the groups' axis after the powers'."""
    span = knots[..., -1] - knots[..., 0]
    unit = ((knots.T - knots[..., 0]) / span).T
    splines, last = _b_splines(unit)[..., 1:], unit[..., -1] - unit[..., -2]
    end = np.array([[comb(j, i) * last ** max(j - i, 0) for j in range(4)] for i in range(4)])
    after = np.moveaxis(end, (0, 1), (-2, -1)) @ np.moveaxis(splines[..., -1, :], 0, -2)
    before, after = splines[..., 0, :].copy(), np.moveaxis(after, -2, 0)
    if like_r:
        # Only three splines bend at each end. Rounding in the others would choose the signs of the QR.
        before[2, ..., 2:] = after[2, ..., :-3] = 0
    # The basis spans what has no curvature at either end; R takes it from this same QR.
    basis = np.linalg.qr(np.stack([before[2], after[2]], axis=-1), mode="complete").Q[..., 2:]
    before[2:] = after[2:] = 0
    pieces = np.concatenate([before[..., None, :], splines, after[..., None, :]], axis=-2) @ basis
    return np.asarray(pieces / (span[..., None] ** np.arange(4)).T[..., None, None])


def _b_splines(knots: Array) -> Array:
    """powers × intervals × splines, by the recursion of Cox and de Boor on polynomials."""
    padded, starts = knots[..., None, np.pad(np.arange(knots.shape[-1]), 3, mode="edge")], knots[..., :-1, None]
    splines = np.zeros((4, *starts.shape[:-1], padded.shape[-1] - 1))
    splines[0, ..., 3:-3] = np.eye(starts.shape[-2])
    for degree in (1, 2, 3):
        low, width = padded[..., :-degree], padded[..., degree:] - padded[..., :-degree]
        scaled = splines / np.where(width > 0, width, np.inf)
        rising = scaled * (starts - low) + np.roll(scaled, 1, axis=0)
        splines = rising[..., :-1] + (splines - rising)[..., 1:]
    return splines
