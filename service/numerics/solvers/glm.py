"""Generalised linear models: counts and amounts under a log link, and shares or two classes under the logit."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import scipy

from service.errors import Invalid, Notice, quoted
from service.numerics import losses
from service.numerics.arrays import Array, finite, weighted
from service.numerics.covariance import Covariance, Estimated, RowScores
from service.numerics.design import Block
from service.numerics.families import BinomialShares, Family, Gamma, NegativeBinomial, Poisson, Tweedie
from service.numerics.family_sums import FamilySums, overdispersion_message
from service.numerics.irls import Expansion
from service.numerics.likelihood import Likelihood, Maximiser
from service.numerics.methods.cached_blocks import Passable, add_each
from service.numerics.methods.conditioned_design import restricted, seen_as
from service.numerics.methods.definite import definite_solver
from service.numerics.problem import Problem
from service.numerics.solvers.base import Deviance, History, Solution, Solver, Uncertainty, option
from service.numerics.theta import largest_theta, next_theta, theta_derivatives

_ALL_ZERO = (
    "No finite estimate exists: the features single out rows whose target is always zero (as when a category's level "
    'has only zeros). Leave those rows or that feature out, or add a penalty, such as "options": {"alpha": 1}.'
)
SEPARATED = (
    "No finite estimate exists: the features separate the classes, wholly or for some rows (as when a "
    'category\'s level has only one class). Add a penalty, such as "options": {"alpha": 1}, '
    "or leave out the feature that gives the class away."
)

NOT_OVERDISPERSED = Notice(
    "not_overdispersed",
    "The counts vary no more than Poisson's do, so theta has no finite estimate. Use the solver poisson.",
)


@dataclass(frozen=True)
class Options(Covariance):
    alpha: float | None = option(
        None, "A ridge penalty on the slopes: 1 / C of scikit-learn. By default there is none.", ge=0, le=1e100
    )
    max_iterations: int | None = option(None, "The fit fails past this: by default 100.", ge=1, le=10_000)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.alpha and self.kind:
            raise Invalid("invalid_option", "A penalised fit has no standard errors. Leave out `alpha` to get them.")


@dataclass(frozen=True)
class NegativeBinomialOptions(Options):
    theta: float | None = option(
        None, "The variance is mean + mean² / theta. By default it is estimated.", ge=1e-10, le=1e100
    )


@dataclass(frozen=True)
class TweedieOptions(Options):
    power: float = option(1.5, "The variance grows as the mean to this power: 1 is poisson, 2 is gamma.", ge=1, le=2)


def fit(problem: Problem, options: Options, family: Family) -> Solution:
    maximiser = Maximiser.of(problem, options.alpha, options.max_iterations)
    likelihood = _likelihood(problem, family)
    fitted, steps = maximiser.maximise(likelihood, rough=not options.alpha)
    return _solution(maximiser, options, family, likelihood, fitted, steps)


def _likelihood(problem: Problem, family: Family) -> Likelihood:
    mean = float(problem.moments.means[-1])
    if not family.limits[0] < mean < family.limits[1]:
        problem.data.reduce(partial(check_range, family, problem.target), max)
        raise Invalid(
            "constant_target", f"The target {quoted(problem.target)} is {'1' if mean else 'zero'} in every row."
        )
    expand, unbounded = (
        partial(_expand, family, problem.target),
        SEPARATED if family.link.name == "logit" else _ALL_ZERO,
    )
    return Likelihood(expand, partial(_start, family, problem.target, mean), unbounded)


def check_range(family: Family, target: str, block: Block) -> int:
    if (outside := family.outside(block.y)).any():
        at = outside.argmax()
        advice = " The solver tweedie takes zeros." if block.y[at] == 0 else ""
        found = f"Data row {block.positions[at] + 1}: the target {quoted(target)} is {block.y[at]:g}"
        solver = family.name.removesuffix("_shares")
        raise Invalid("target_out_of_range", f"{found}, and {solver} takes only values {family.range}.{advice}")
    return 0


def _start(family: Family, target: str, mean: float, data: Passable, _width: int, penalty: Array | None) -> Array:
    """The weighted regression of the linked target on the columns."""
    expansion = data.reduce(partial(_linked_target, family, target, mean))
    return definite_solver(expansion.curvature + (0 if penalty is None else penalty))(expansion.neg_gradient)


def _linked_target(family: Family, target: str, mean: float, block: Block) -> Expansion:
    check_range(family, target, block)
    eta = family.link.function(family.start(block.y, mean))
    weights = family.information(eta)
    return Expansion.of(block, 0.0, weights * (eta if block.offset is None else eta - block.offset), weights)


def _expand(family: Family, target: str, at: Array, step: Array, curved: bool, block: Block) -> Expansion:
    if not (moved := step.any()):
        check_range(family, target, block)
    costs, scores, weights = family.derivatives(block.y, block.linear_predictor(at))
    expansion = Expansion.of(block, _total(costs, block), scores, weights, curved)
    if not moved:
        return expansion
    moves = block.design.times(step)
    sizes = np.abs(moves)
    resisted = (sizes * (moves * family.free_direction(block.y) <= 0)).max()
    return replace(expansion, moved=float(sizes.max()), resisted=float(resisted))


def _total(values: Array, block: Block) -> float:
    return float(values.sum() if block.weights is None else np.dot(values, block.weights))


def _solution(
    maximiser: Maximiser, options: Options, family: Family, likelihood: Likelihood, fitted: Array, steps: Array
) -> Solution:
    problem, penalised = maximiser.problem, maximiser.penalty is not None
    null = _null_intercept(maximiser, likelihood, family)
    sums, last = maximiser.data.reduce(partial(_at_estimates, family, fitted, null, not penalised), add_each)
    df = None if penalised else problem.rows - maximiser.width
    deviance = _deviance(problem, sums, df)
    solution = Solution(
        maximiser.terms(fitted),
        iterations=len(steps),
        history=History(np.arange(len(steps)), (steps - steps[-1] + deviance.fitted / 2) / problem.moments.weight),
        family=family,
        deviance=deviance,
        loss=losses.LOG_LOSS if problem.classes else losses.deviance(family),
    )
    if df is None:
        return solution
    try:
        triangle = scipy.linalg.cholesky(last.curvature)
    except (np.linalg.LinAlgError, ValueError):
        raise Invalid("separation", likelihood.unbounded) from None
    root = scipy.linalg.solve_triangular(triangle, np.eye(len(triangle)))
    # This pass has the makings of one more step.
    fitted = fitted + root @ (last.neg_gradient @ root)
    estimated = _covariance(maximiser, options, sums, fitted, root, df)
    errors = estimated.uncertainty
    return replace(
        solution,
        estimator=maximiser.terms(fitted),
        basis=problem.basis,
        uncertainty=errors and replace(errors, root=maximiser.terms(errors.root)),
        deviance=replace(deviance, distributed=deviance.distributed and not sums.is_overdispersed(df)),
        chosen=estimated.chosen,
        notices=estimated.notices,
    )


def _at_estimates(family: Family, fitted: Array, null: float, curved: bool, block: Block) -> tuple[Any, ...]:
    """The block's `FamilySums`, and its `Expansion` with the expected curvature."""
    under_null = np.full(1, null) if block.offset is None else block.offset + null
    sums, scores, information = FamilySums.of(
        family, block.y, block.weights, block.linear_predictor(fitted), under_null
    )
    return sums, Expansion.of(block, 0.0, scores, information, curved)


def _deviance(problem: Problem, sums: FamilySums, df: float | None) -> Deviance:
    """The figures of the fit. `df` is None for one that has no residual degrees of freedom to go by."""
    return Deviance(
        float(sums.deviance),
        float(sums.null_deviance),
        1.0 if problem.classes else float(sums.pearson / df) if df else None,
        None if df is None else finite(float(sums.log_likelihood)),
        sums.family.estimates_dispersion,
        bool(df and sums.has_distribution),
    )


def deviance_of(problem: Problem, family: Family, sample: Block, coefficients: Array, df: float) -> Deviance:
    """The deviance of coefficients that were found in another way. `sample` has some of the rows."""
    unfitted = Maximiser(problem, problem.data, sample, problem.width, np.asarray, None, 100)
    null = _null_intercept(unfitted, _likelihood(problem, family), family)
    sums, _ = problem.data.reduce(partial(_at_estimates, family, coefficients, null, False), add_each)
    return _deviance(problem, sums, df)


def _covariance(
    maximiser: Maximiser, options: Options, sums: FamilySums, fitted: Array, root: Array, df: int
) -> Estimated:
    problem, family = maximiser.problem, sums.family
    kind = "quasi" if sums.is_quasi(options.kind, df) else options.kind or "classical"
    scaled, chosen = kind == "quasi" or family.estimates_dispersion, {"standard_errors": kind}
    if not df and (scaled or options.is_sandwich):
        return Estimated(None, chosen, [])
    if options.is_sandwich:
        of_rows, levels = partial(_scores, family, fitted), problem.cluster_levels
        distribution: Literal["t", "normal"] = "t" if scaled else "normal"
        return options.sandwich(
            RowScores(maximiser.data, problem.rows, root, of_rows, distribution, levels, terms=maximiser.terms)
        )
    dispersion = float(sums.pearson / max(df, 1))
    errors = Uncertainty(root * math.sqrt(dispersion), "t") if scaled else Uncertainty(root, "normal")
    notice = Notice("overdispersed", overdispersion_message(family, scaled, dispersion))
    return Estimated(errors, chosen, [notice] * bool(sums.is_overdispersed(df)))


def _scores(family: Family, fitted: Array, block: Block) -> tuple[Array, Array]:
    eta = block.linear_predictor(fitted)
    return weighted(family.derivatives(block.y, eta)[1], block.weights), weighted(
        family.information(eta), block.weights
    )


def _null_intercept(maximiser: Maximiser, likelihood: Likelihood, family: Family) -> float:
    """The linear predictor of the model with no features, apart from the offset."""
    problem = maximiser.problem
    if not problem.intercept:
        return 0.0
    if (maximiser.sample or next(problem.data.blocks())).offset is None:
        return float(family.link.function(problem.moments.means[-1]))
    view = partial(restricted, np.array([0]))
    alone = replace(maximiser, data=seen_as(problem, view), sample=None, width=1, penalty=None, most=100)
    return float(alone.maximise(likelihood)[0][0])


def _negative_binomial(problem: Problem, options: NegativeBinomialOptions) -> Solution:
    """Theta and the coefficients are nearly orthogonal, so it pays to take turns, as MASS's glm.nb does."""
    if options.theta is not None:
        return fit(problem, options, NegativeBinomial(parameter=options.theta))
    maximiser = Maximiser.of(problem, options.alpha, options.max_iterations)
    limit = largest_theta(problem.moments.means[-1])
    theta, fitted, iterations = 1.0, None, 0
    for _ in range(100):
        family = NegativeBinomial(parameter=theta)
        likelihood = _likelihood(problem, family)
        fitted, steps = maximiser.maximise(likelihood, fitted)
        iterations += len(steps)
        slope, curvature = maximiser.data.reduce(partial(_theta_derivatives, family, fitted))
        moved, settled = next_theta(np.array(theta), slope, curvature, np.array(problem.moments.weight), limit)
        if settled:
            break
        theta = float(moved)
    else:
        raise Invalid("not_converged", "The estimate of theta did not settle. Give `theta`, or use the solver poisson.")
    solution = _solution(maximiser, options, family, likelihood, fitted, steps)
    assert solution.deviance
    return replace(
        solution,
        iterations=iterations,
        deviance=replace(solution.deviance, further_parameters=1),
        chosen=solution.chosen | {"theta": theta},
        notices=solution.notices + [NOT_OVERDISPERSED] * bool(theta == limit),
    )


def _theta_derivatives(family: NegativeBinomial, fitted: Array, block: Block) -> Array:
    parts = theta_derivatives(family.parameter, block.y, np.exp(block.linear_predictor(fitted)))
    return np.array([_total(part, block) for part in parts])


def _tweedie(options: TweedieOptions) -> Family:
    return Poisson() if options.power == 1 else Gamma() if options.power == 2 else Tweedie(parameter=options.power)


def _solver(name: str, when: str, options: type[Options], family: Callable[[Any], Family]) -> Solver[Any]:
    def solve(problem: Problem, given: Options) -> Solution:
        return fit(problem, given, family(given))

    return Solver(
        name, when, options, solve, any_basis=lambda given: not given.alpha, family=family, takes_smooths=True
    )


POISSON = _solver(
    "poisson",
    "Counts, or rates with `offset(log(exposure))`. Effects multiply, and predictions are never negative.",
    Options,
    lambda _: Poisson(),
)
NEGATIVE_BINOMIAL = replace(
    _solver(
        "negative_binomial",
        "Counts that vary more than Poisson's, with prediction intervals that allow for it.",
        NegativeBinomialOptions,
        lambda _: NegativeBinomial(),
    ),
    solve=_negative_binomial,
)
GAMMA = _solver(
    "gamma", "Positive amounts whose spread grows with their size. It predicts their mean.", Options, lambda _: Gamma()
)
TWEEDIE = _solver("tweedie", "Amounts that are often exactly zero, such as claims or rain.", TweedieOptions, _tweedie)
BINOMIAL = _solver(
    "binomial",
    "The probability of a target of 0 and 1, as a number; or shares, with their counts as `weights`.",
    Options,
    lambda _: BinomialShares(),
)
