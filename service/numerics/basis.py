"""Which terms carry information of their own, and the triangular factor over those."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from service.numerics.arrays import EPSILON, Array, conjugate, spectral_norm, squared
from service.numerics.summary import Summary

# How far a term may stand from the span of earlier ones and still be put down to rounding: in the
# arithmetic, in its own stored values, and in values that a spreadsheet wrote with 15 digits.
_ARITHMETIC_NOISE = 1e-13
_OWN_NOISE = 2 * EPSILON
_SAVED_NOISE = 1e-14


@dataclass(frozen=True)
class Basis:
    """The terms that earlier ones do not explain, factored, and how the others depend on them."""

    kept: Array
    """The independent terms, in order."""
    triangle: Array
    """R, with RᴴR = ZᴴWZ over the kept terms."""
    projection: Array
    """Qᴴy, so that least squares is `triangle⁻¹ @ projection`."""
    relations: dict[int, Array]
    """For each dependent term, the combination of earlier terms that equals it."""
    summary: Summary

    @cached_property
    def inverse(self) -> Array:
        identity = np.eye(len(self.kept))
        result: Array = scipy.linalg.solve_triangular(self.triangle, identity, check_finite=False)
        return result

    @cached_property
    def norms(self) -> Array:
        result: Array = np.linalg.norm(self.triangle, axis=0)
        return result

    @cached_property
    def condition(self) -> float:
        """The condition number of the kept terms scaled to equal length, so units play no part."""
        return spectral_norm(self.triangle / self.norms) * spectral_norm(self.inverse * self.norms[:, None])

    def spread(self, values: Array) -> Array:
        """Values for the kept terms (along the first axis), with zeros put in for the others."""
        full = np.zeros((len(self.summary.gram) - 1, *values.shape[1:]), values.dtype)
        full[self.kept] = values
        return full

    def lasting_summary(self, rss: float | None) -> Summary:
        """The summary with a factor, for merging with later rows.

        Cross-products hold a small least-squares `rss` only roughly, so a measured one replaces it.
        """
        summary = self.summary
        if summary.factor is not None:
            return summary
        factor = np.zeros_like(summary.gram)
        factor[np.ix_(self.kept, self.kept)] = self.triangle
        factor[self.kept, -1] = self.projection
        factor[-1, -1] = np.sqrt(self.rough_rss if rss is None else rss)
        return Summary(summary.count, summary.gram, factor)

    @property
    def rough_rss(self) -> float:
        return max(float(self.summary.gram[-1, -1].real - squared(self.projection).sum()), 0.0)


def by_cholesky(summary: Summary, terms: Array) -> Basis | None:
    """The basis from the cross-products; None where those are singular to working precision."""
    empty = summary.gram.diagonal()[terms] == 0
    kept = terms[~empty]
    try:
        triangle = scipy.linalg.cholesky(summary.gram[np.ix_(kept, kept)], check_finite=False)
    except np.linalg.LinAlgError:
        return None
    projection = scipy.linalg.solve_triangular(triangle, summary.gram[kept, -1], "C", check_finite=False)
    relations = {int(term): np.zeros(len(summary.gram) - 1) for term in terms[empty]}
    return Basis(kept, triangle, projection, relations, summary)


def clear_of_rounding(basis: Basis, magnification: Array, noise: Array) -> bool:
    """Whether no term could be a rounded copy of others, which only a QR factor can settle."""
    errors = _SAVED_NOISE * basis.norms * magnification[basis.kept] + noise[basis.kept]
    return bool((errors @ np.abs(basis.inverse) < 1e-2).all())


def by_elimination(summary: Summary, terms: Array, magnification: Array, noise: Array) -> Basis:
    """Walk the QR factor in order, dropping each term that earlier ones explain to within rounding.

    `magnification` is how much larger each term's values were before centring: rounding scales with those.
    `noise` is the length of any further error in each.
    """
    assert summary.factor is not None
    work = summary.factor[:, np.append(terms, -1)]
    norms = np.linalg.norm(work[:, :-1], axis=0)
    own_noise = norms * (_ARITHMETIC_NOISE + _OWN_NOISE * magnification[terms]) + noise[terms]
    lent_noise = norms * (_ARITHMETIC_NOISE + _SAVED_NOISE * magnification[terms]) + noise[terms]
    inverse = np.zeros((len(terms), len(terms)), work.dtype)
    kept: list[int] = []
    relations = {}
    for column, term in enumerate(terms):
        rank = len(kept)
        combination = inverse[:rank, :rank] @ work[:rank, column]
        remainder = work[rank : term + 1, column:]
        if np.linalg.norm(remainder[:, 0]) <= own_noise[column] + np.abs(combination) @ lent_noise[kept]:
            relation = np.zeros(len(summary.gram) - 1, work.dtype)
            relation[terms[kept]] = combination * (
                np.abs(combination) * norms[kept] > 1e-9 * norms[column] + noise[term]
            )
            relations[int(term)] = relation
            continue
        if len(remainder) > 1:
            _reflect(remainder)
        inverse[: rank + 1, rank] = np.append(-combination, 1) / work[rank, column]
        kept.append(column)
    rank = len(kept)
    return Basis(terms[kept], np.triu(work[:rank, kept]), work[:rank, -1], relations, summary)


def _reflect(matrix: Array) -> None:
    """The Householder step that zeroes the first column below its first entry, in place."""
    normal = matrix[:, 0].copy()
    normal[0] += (np.sign(normal[0]) or 1) * np.linalg.norm(normal)
    normal /= np.linalg.norm(normal)
    matrix -= np.outer(2 * normal, conjugate(normal) @ matrix)
