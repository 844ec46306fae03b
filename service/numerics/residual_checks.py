"""What a fit's residuals say about its assumptions, from mergeable sums."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from service.numerics.arrays import Array, weighted
from service.numerics.design import Block, Design
from service.numerics.families import Family
from service.numerics.quadratic_form import QuadraticForm

MOST_INFLUENTIAL = 10


@dataclass(frozen=True)
class Residuals:
    """Each residual is times the root of its row's weight, and over `unit`, so that its fourth power is safe."""

    coefficients: Array
    unit: float

    def __call__(self, block: Block) -> Array:
        residuals: Array = (block.y - block.design.times(self.coefficients)) / self.unit
        return residuals if block.weights is None else residuals * np.sqrt(block.weights)

    def shape(self, block: Block) -> "Shape":
        residuals = self(block)
        squares, changes = residuals * residuals, np.diff(residuals)
        powers = np.array([len(residuals), residuals.sum(), squares.sum(), squares @ residuals, squares @ squares])
        return Shape(powers, float(changes @ changes), residuals[0], residuals[-1])

    def as_target(self, block: Block) -> Block:
        """For the Breusch-Pagan regression: the squared residuals on the terms, unweighted."""
        return replace(block, y=self(block) ** 2 - 1, weights=None)

    def against_fitted(self, block: Block) -> Block:
        """The block with the fitted value as its one term after the constant."""
        columns = np.stack([np.ones(len(block.y)), block.design.times(self.coefficients)])
        return replace(block, design=Design(2, columns, np.arange(2)))


@dataclass(frozen=True)
class Shape:
    powers: Array
    """The sums of the residuals' powers, 0 to 4."""
    changes: float
    """The sum of squared differences from one row to the next."""
    first: float
    last: float

    def __add__(self, other: "Shape") -> "Shape":
        changes = self.changes + other.changes + (other.first - self.last) ** 2
        return Shape(self.powers + other.powers, changes, self.first, other.last)

    @property
    def durbin_watson(self) -> float:
        return float(self.changes / self.powers[2])

    def skewness_and_kurtosis(self) -> tuple[float, float]:
        rows, (mean, second, third, fourth) = self.powers[0], self.powers[1:] / self.powers[0]
        variance = second - mean**2
        if variance <= 1e-6 * second or rows < 3:
            return np.nan, np.nan
        skewness = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
        return skewness, (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2


def chi_squared_tail(statistic: float, df: int) -> float:
    return float(scipy.special.chdtrc(df, statistic))


@dataclass(frozen=True)
class Extremes:
    rows: Array
    """For the highest scores, a row of: score, position, residual, leverage."""

    @staticmethod
    def of(scores: Array, block: Block, residuals: Array, leverages: Array) -> "Extremes":
        least = np.partition(scores, -min(MOST_INFLUENTIAL, len(scores)))[-MOST_INFLUENTIAL:].min()
        best = np.flatnonzero(scores >= least)
        return Extremes._highest(
            np.column_stack([part[best] for part in (scores, block.positions, residuals, leverages)])
        )

    @staticmethod
    def _highest(rows: Array) -> "Extremes":
        return Extremes(rows[np.argsort(-rows[:, 0], kind="stable")[:MOST_INFLUENTIAL]])

    def __add__(self, other: "Extremes") -> "Extremes":
        return Extremes._highest(np.vstack([self.rows, other.rows]))


def working(family: Family, coefficients: Array, block: Block) -> Block:
    """The weighted regression that a family's fit last solved. Its weighted residuals are Pearson's."""
    eta = block.linear_predictor(coefficients)
    information = family.information(eta).clip(1e-100)
    y = block.design.times(coefficients) + family.derivatives(block.y, eta)[1] / information
    return replace(block, y=y, weights=weighted(information, block.weights), offset=None)


def most_influential(coefficients: Array, hat: QuadraticForm, family: Family | None, block: Block) -> Extremes:
    """Scored by Cook's distance times the rank and the errors' variance; infinite where leverage is 1."""
    linear = block if family is None else working(family, coefficients, block)
    weights = 1.0 if linear.weights is None else linear.weights
    squares = weights * (linear.y - block.design.times(coefficients)) ** 2
    residuals = _residuals(coefficients, family, block)
    leverages = (weights * hat(block.design)).clip(0, 1)
    room = 1 - leverages
    scores = np.where(room > 1e-10, squares * leverages / room.clip(1e-10) ** 2, np.inf)
    return Extremes.of(scores, block, residuals, leverages)


def farthest(coefficients: Array, family: Family | None, block: Block) -> Extremes:
    linear = block if family is None else working(family, coefficients, block)
    squares = weighted((linear.y - block.design.times(coefficients)) ** 2, linear.weights)
    return Extremes.of(squares, block, _residuals(coefficients, family, block), np.full(len(squares), np.nan))


def _residuals(coefficients: Array, family: Family | None, block: Block) -> Array:
    eta = block.linear_predictor(coefficients)
    residuals: Array = block.y - (family.link.inverse(eta) if family else eta)
    return residuals
