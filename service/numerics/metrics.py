"""Mergeable scores of predictions against what happened."""

import math
from dataclasses import dataclass

import numpy as np

from service.numerics.arrays import Array, weighted
from service.numerics.families import Family


@dataclass(frozen=True)
class Errors:
    """Weighted sums over rows, for regression."""

    rows: int
    weight: float
    log_weights: float
    squares: float
    absolute: float
    mean: complex
    variation: float
    """The target's sum of squares about `mean`."""
    sizes: tuple[Array, ...] = ()
    """Each |residual|, where conformal intervals need them."""
    deviance: float = math.nan
    """Where a family was given."""

    @staticmethod
    def of(
        y: Array,
        fitted: Array,
        weights: Array | None,
        centre: complex,
        keep: slice | None,
        family: Family | None = None,
    ) -> "Errors":
        """`y` and `fitted` are both less `centre`. `keep` picks the rows for `sizes`."""
        sizes = np.abs(y - fitted)
        heavy = weighted(sizes, weights)
        weight = float(len(y) if weights is None else weights.sum())
        # Measured from the first value, a constant target has no variation at all.
        moved = np.subtract(y, y[0], dtype=np.result_type(y, float))
        mean = weighted(moved, weights).sum() / weight
        moved -= mean
        return Errors(
            len(y),
            weight,
            0.0 if weights is None else float(np.log(weights).sum()),
            float(np.dot(heavy, sizes)),
            float(heavy.sum()),
            complex(mean + y[0] + centre),
            float(np.vdot(moved, weighted(moved, weights)).real),
            (sizes[keep].copy(),) if keep else (),
            float(weighted(family.deviance(y, fitted), weights).sum()) if family else math.nan,
        )

    def __add__(self, other: "Errors") -> "Errors":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        return Errors(
            self.rows + other.rows,
            weight,
            self.log_weights + other.log_weights,
            self.squares + other.squares,
            self.absolute + other.absolute,
            self.mean + gap * (other.weight / weight),
            self.variation + other.variation + abs(gap) ** 2 * self.weight * (other.weight / weight),
            self.sizes + other.sizes,
            self.deviance + other.deviance,
        )

    def total(self, centred: bool) -> float:
        return self.variation + (0 if centred else self.weight * abs(self.mean) ** 2)


@dataclass(frozen=True)
class ClassScores:
    """Sums over rows, for classification."""

    confusion: Array
    weight: float
    correct: float
    neg_log_likelihood: float
    """The weighted sum of -log(probability of the actual class); NaN where it is not reported."""
    ranked: tuple[tuple[Array, Array, Array | None], ...] = ()
    """For two classes: each row's score, whether it is of the second class, and its weight."""

    @staticmethod
    def of(actual: Array, scores: Array, weights: Array | None, logarithmic: bool, keep: slice) -> "ClassScores":
        """`scores` is classes × rows: log probabilities if `logarithmic`, else shares of a vote.

        `keep` picks the rows for `ranked`.
        """
        classes = len(scores)
        predicted = (scores[1] > scores[0]).astype(np.intp) if classes == 2 else scores.argmax(axis=0)
        neg_log_likelihood = -weighted(scores[actual, np.arange(len(actual))], weights).sum() if logarithmic else np.nan
        ranked = (
            scores[1, keep] - scores[0, keep],
            actual[keep] == 1,
            None if weights is None else weights[keep].copy(),
        )
        return ClassScores(
            np.bincount(actual * classes + predicted, minlength=classes**2).reshape(classes, classes),
            float(len(actual) if weights is None else weights.sum()),
            float(weighted(predicted == actual, weights).sum()),
            float(neg_log_likelihood),
            (ranked,) if logarithmic and classes == 2 else (),
        )

    def __add__(self, other: "ClassScores") -> "ClassScores":
        return ClassScores(
            self.confusion + other.confusion,
            self.weight + other.weight,
            self.correct + other.correct,
            self.neg_log_likelihood + other.neg_log_likelihood,
            self.ranked + other.ranked,
        )

    @property
    def rows(self) -> int:
        return int(self.confusion.sum())

    def auc(self) -> float | None:
        """The chance that a row of the second class outscores one of the first; ties count half."""
        if not self.ranked:
            return None
        (low, low_weights), (high, high_weights) = self._sorted(False), self._sorted(True)
        if not len(low) or not len(high):
            return None
        below = np.append(0, np.cumsum(low_weights))
        beaten = below[np.searchsorted(low, high, "left")] + below[np.searchsorted(low, high, "right")]
        return float(high_weights @ beaten / (2 * below[-1] * high_weights.sum()))

    def _sorted(self, second: bool) -> tuple[Array, Array]:
        scores = np.concatenate([score[label == second] for score, label, _ in self.ranked])
        weights = [weight[label == second] for _, label, weight in self.ranked if weight is not None]
        if not weights:
            return np.sort(scores), np.ones(len(scores))
        order = np.argsort(scores)
        return scores[order], np.concatenate(weights)[order]


def log_probabilities(scores: Array) -> Array:
    """classes × rows, from one row of log odds or from a row of scores for each class."""
    if scores.ndim == 1:
        shared = np.log1p(np.exp(-np.abs(scores)))
        return np.stack([np.minimum(-scores, 0) - shared, np.minimum(scores, 0) - shared])
    shifted = scores - scores.max(axis=0)
    result: Array = shifted - np.log(np.exp(shifted).sum(axis=0))
    return result
