"""What a solver declares, and what it returns.

Solvers write `import scipy` and reach its submodules as attributes: SciPy then loads them on first use,
and the API process, which reads only the declarations, never pays for them.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar

import numpy as np

from service.errors import Notice
from service.numerics.arrays import Array
from service.numerics.basis import Basis
from service.numerics.design import Block
from service.numerics.families import Family
from service.numerics.fixed_effects import Effects
from service.numerics.losses import RMSE, Loss
from service.numerics.neighbours import Neighbours
from service.numerics.problem import Problem
from service.numerics.smoothing.significance import SmoothTest

Options = TypeVar("Options")
T = TypeVar("T")

_HISTORY_POINTS = 500


def option(default: T, description: str, **bounds: float) -> T:
    """A field of an options dataclass. `bounds` are `gt`, `ge`, `lt` and `le`."""
    return field(default=default, metadata={"description": description, **bounds})


@dataclass(frozen=True)
class Uncertainty:
    """The covariance of the coefficients, and the distribution that tests of them use."""

    root: Array
    """terms × k, such that the covariance of the coefficients is `root @ rootᴴ`."""
    distribution: Literal["t", "normal"] | None
    """None gives standard errors and their ratios, but no p-values or intervals."""
    per_sigma: bool = False
    """`root` is still to be multiplied by the residual standard deviation."""
    df: float | None = None
    """Of the t distribution, where it is not the residual degrees of freedom."""
    untested: tuple[int, ...] = ()
    """The terms whose errors rest on one cluster, and so bear no test."""


@dataclass(frozen=True)
class Deviance:
    """How well a family's likelihood fits the training rows."""

    fitted: float
    null: float
    """With the intercept and the offset alone."""
    dispersion: float | None
    """Pearson's statistic over the residual degrees of freedom."""
    log_likelihood: float | None
    further_parameters: int = 0
    """That the likelihood has beside the coefficients."""
    distributed: bool = False
    """Whether a new target may be taken to follow the family's own distribution."""


@dataclass(frozen=True)
class AbsorbedFit:
    """The part of a fit that its absorbed effects make."""

    effects: Effects
    parameters: int
    """With the intercept, which they hold."""
    variation: float
    """The target's sum of squares that the effects alone would leave."""
    columns: list[Array]
    """For each effect, levels × [Z y] without the constant: its part in the fit of each column."""


@dataclass(frozen=True)
class Smooths:
    """What a fit with smooths says beside its coefficients."""

    tests: list[SmoothTest]
    freedom: float
    """The effective degrees of freedom of the whole fit."""
    rows: Block
    """A sample of the training rows."""
    left_out: Array
    """The linear predictor of each, had it been left out of the fit."""


@dataclass(frozen=True)
class History:
    """The loss, and perhaps the coefficients, step by step."""

    iterations: Array
    loss: Array
    coefficients: Array | None = None
    """iterations × terms."""

    @staticmethod
    def points(count: int) -> Array:
        """Which of `count` steps to keep: all the early ones, then ever fewer."""
        if count <= _HISTORY_POINTS:
            return np.arange(count)
        return np.unique(np.geomspace(1, count, _HISTORY_POINTS).round().astype(np.intp) - 1)


@dataclass(frozen=True)
class PenaltyPath:
    """The coefficients at each strength of a penalty."""

    alphas: Array
    coefficients: Array
    """alphas × terms."""
    errors: Array | None = None
    """The cross-validated mean squared error at each alpha."""


@dataclass(frozen=True)
class Solution:
    """What a solver found, over the encoder's columns."""

    estimator: Array | Neighbours
    """A coefficient for every term, zero for those not used. For more than two classes, classes × terms."""
    low: Array | None = None
    """The digits of the coefficients past float64."""
    basis: Basis | None = None
    """Given by solvers that leave dependent terms out."""
    uncertainty: Uncertainty | None = None
    least_squares: bool = False
    """Whether sigma, adjusted R², F, AIC and BIC hold."""
    rss: float | None = None
    """Where the solver knows it better than a float64 pass over the residuals would."""
    sigma: float | None = None
    """A robust solver's scale."""
    route: str | None = None
    """The solver to report, if it is not the one asked for."""
    chosen: dict[str, Any] = field(default_factory=dict)
    """Options taken from the data. They are reported, and an update passes them back."""
    iterations: int | None = None
    history: History | None = None
    path: PenaltyPath | None = None
    state: dict[str, Array] = field(default_factory=dict)
    """What `Problem.resume` will hold in an update."""
    notices: list[Notice] = field(default_factory=list)
    family: Family | None = None
    """As fitted, where the linear predictor goes through a link."""
    deviance: Deviance | None = None
    absorbed: AbsorbedFit | None = None
    at_bounds: dict[int, float] = field(default_factory=dict)
    """The terms that a bound holds, and its value."""
    explained: frozenset[int] = frozenset()
    """Dependent terms for which `notices` give the reason."""
    smooths: Smooths | None = None
    limits: tuple[float | None, float | None] = (None, None)
    """The least and the most that a row's terms may add up to."""
    loss: Loss = RMSE
    """By which this fit should be compared with another."""


@dataclass(frozen=True)
class Solver(Generic[Options]):
    """A way of fitting: its options, its function, and what it can take."""

    name: str
    when: str
    """When to use it, in a sentence or two."""
    options: type[Options]
    solve: Callable[[Problem, Options], Solution]
    any_basis: Callable[[Options], bool] = lambda _: True
    """Whether the fit is the same for powers of x - c as for powers of x. Penalties and distances are not."""
    classifies: Callable[[Options, bool], bool] = lambda _options, _target_is_label: False
    family: Callable[[Options], Family | None] = lambda _: None
    """With one, `Block.y` is not centred and an offset comes in `Block.offset`."""
    robust: bool = False
    """It expects wild targets, whose mean would be no centre for the others."""
    takes_complex: bool = False
    takes_wide: bool = False
    takes_smooths: bool = False
    """With `s(x)` in the formula, `solve_with_smooths` fits in its place."""
    searches: bool = False
    """It makes its own terms of the features, by a search that comes before the `Problem`."""
    absorbs: bool = False
    update: Literal["merge", "resume"] | None = None
    """How new rows alone make a next version: through `Problem.past`, or through `Problem.resume`."""
