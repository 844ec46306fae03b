"""Iteratively reweighted least squares, with one pass a step: the loop of every likelihood and robust fit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from service.numerics.arrays import Array, weighted
from service.numerics.design import Block
from service.numerics.methods.definite import definite_solver


@dataclass(frozen=True)
class Expansion:
    """A loss to second order around some coefficients, as sums over rows."""

    loss: float
    neg_gradient: Array
    curvature: Array
    """Empty where it was not asked for."""
    information: float
    """The sum of the rows' working weights: the scale on which a change of the loss is small or large."""
    moved: float = 0.0
    """The most that the last step changed any row's linear predictor."""
    resisted: float = 0.0
    """The most that it changed one in a direction in which the row's loss grows without end."""

    @staticmethod
    def of(block: Block, loss: float, scores: Array, weights: Array, curved: bool = True) -> "Expansion":
        """A block's expansion, from each row's score and working weight, before the row's own weight."""
        weights = weighted(weights, block.weights)
        neg_gradient = block.design.adjoint_times(weighted(scores, block.weights))
        return Expansion(loss, neg_gradient, block.design.gram(weights) if curved else np.empty(0), weights.sum())

    def __add__(self, other: "Expansion") -> "Expansion":
        return Expansion(
            self.loss + other.loss,
            self.neg_gradient + other.neg_gradient,
            self.curvature + other.curvature,
            self.information + other.information,
            max(self.moved, other.moved),
            max(self.resisted, other.resisted),
        )


Expand = Callable[[Array, Array, bool], Expansion]
"""One pass: of the coefficients, the step that led to them, and whether the curvature is wanted."""


@dataclass
class Iterate:
    """Where the loop stands. Its caller may change `step` and `curved`, which say how it goes on."""

    number: int
    at: Array
    expansion: Expansion
    loss: float
    """With the penalty, as is `curvature`."""
    curvature: Array
    step: Array
    decrement: float
    """Twice what `step` promises to take from the loss."""
    whole: bool
    """Whether the last step was taken in full."""
    curved: bool = True
    """False reuses the curvature for the next step, which saves most of a pass."""


def irls(
    expand: Expand, start: Array, most: int, penalty: Array | None = None, curvature: Array | None = None
) -> Iterator[Iterate]:
    """Each accepted point within `most` passes. A step that raises the loss is shortened.

    `penalty` is the matrix P of a further loss cᵀPc / 2, over the flattened coefficients.
    A `curvature` that is given serves the first step.
    """
    at, step, whole, curved = start, np.zeros_like(start), False, curvature is None
    last: Iterate | None = None
    for _ in range(most):
        expansion = expand(at + step, step, curved)
        loss, neg_gradient = expansion.loss, expansion.neg_gradient.ravel()
        if penalty is not None:
            held_back = penalty @ (at + step).ravel()
            loss, neg_gradient = loss + (at + step).ravel() @ held_back / 2, neg_gradient - held_back
        if last and not loss <= last.loss + 1e-10 * (abs(last.loss) + last.expansion.information):
            step, whole, curved = step / max(4, np.sqrt(expansion.moved)), False, True
            continue
        if curved or curvature is None:
            curvature = expansion.curvature if penalty is None else expansion.curvature + penalty
        if curved or last is None:
            solve = definite_solver(curvature)
        at, step = at + step, solve(neg_gradient).reshape(at.shape)
        decrement = float(neg_gradient @ step.ravel())
        last = Iterate(last.number + 1 if last else 1, at, expansion, loss, curvature, step, decrement, whole)
        yield last
        step, whole, curved = last.step, True, last.curved
