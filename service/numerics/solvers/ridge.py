"""Ridge regression: least squares with a penalty on the squared slopes."""

import numpy as np
import scipy

from service.errors import Invalid
from service.numerics.arrays import Array, conjugate, squared
from service.numerics.methods import penalised
from service.numerics.methods.dual_ridge import dual_path
from service.numerics.methods.fold_passes import FoldPasses, fits_in_memory
from service.numerics.methods.penalised import Options, Slopes
from service.numerics.problem import Problem
from service.numerics.solvers.base import PenaltyPath, Solution, Solver
from service.numerics.summary import Summary, qr_factor, triangular

_MOST_PASSES = 2_000
# A path that nobody asked for is not worth an eigendecomposition larger than this.
_MOST_TERMS_FOR_PATH = 300
# With more rows than this, passes reach a single alpha sooner than the dual's eigendecomposition does.
_MOST_ROWS_FOR_ONE_DUAL = 600


def _solve(problem: Problem, options: Options) -> Solution:
    if options.alpha == 0:
        return penalised.without_penalty(problem)
    folds = penalised.fold_count(problem, options)
    if _suits_dual(problem, folds) and (solution := _by_dual(problem, options, folds)):
        return solution
    if problem.wide or (folds and penalised.prefers_passes(problem)):
        alpha, path = _path_by_passes(problem, options, folds)
        coefficients = path.coefficients[path.alphas == alpha][0] if problem.wide else _at(problem, alpha)
        return Solution(coefficients, chosen={"alpha": alpha}, path=path)
    summaries = problem.fold_summaries(folds, options.seed) if folds else []
    if options.alpha and problem.width > _MOST_TERMS_FOR_PATH:
        return Solution(_at(problem, options.alpha))
    summary = problem.summary
    slopes = Slopes.of(problem, summary.moments)
    alphas, errors = _alphas(slopes, summary.weight, 1e-10, 100), None
    if folds:
        paths = (_path(rows, slopes, alphas) for rows in penalised.training_sets(summaries, folds))
        errors = np.sum(list(map(penalised.squared_errors, summaries[-folds:], paths)), axis=0)
        errors /= penalised.tested_weight(problem, folds)
    alpha = float(options.alpha or 0 if errors is None else alphas[errors.argmin()])
    path = PenaltyPath(alphas, _path(summary, slopes, alphas), errors)
    return Solution(_at(problem, alpha), chosen={"alpha": alpha}, path=path)


def _alphas(slopes: Slopes, weight: float, least: float, count: int) -> Array:
    """From a penalty that flattens every slope down to one that hardly touches any."""
    curvatures = weight * (slopes.spread**2 if len(slopes.terms) else np.ones(1))
    return np.geomspace(1e3 * curvatures.sum(), least * curvatures.min(), count)


def _path(summary: Summary, slopes: Slopes, alphas: Array) -> Array:
    gram, xty = slopes.cross_products(summary)
    values, vectors = np.linalg.eigh(gram / np.outer(slopes.spread, slopes.spread))
    real = values > 1e-14 * values.max(initial=0)
    roots, vectors = np.sqrt(values[real]), vectors[:, real]
    projection = conjugate(vectors).T @ (xty / slopes.spread) / roots
    if not np.allclose(slopes.spread, 1, rtol=1e-12, atol=0) and real.any():
        # Units go in after the square root, where unequal ones cost half as many digits.
        vectors, roots, right = np.linalg.svd(vectors * roots * slopes.spread[:, None], full_matrices=False)
        projection = right @ projection
    working = (projection * roots / (roots**2 + alphas[:, None])) @ vectors.T
    return slopes.coefficients(working, summary.moments.means)


def _at(problem: Problem, alpha: float) -> Array:
    """By Cholesky where that keeps its digits; otherwise by QR, with the penalty as extra rows."""
    summary = problem.summary
    slopes = Slopes.of(problem, summary.moments)
    if not len(slopes.terms):
        return slopes.coefficients(np.zeros(0), summary.moments.means)
    if summary.factor is None:
        gram, xty = slopes.cross_products(summary)
        gram[np.diag_indices_from(gram)] += alpha
        norms = np.sqrt(gram.diagonal().real)
        gram /= np.outer(norms, norms)
        factorise, estimate = scipy.linalg.get_lapack_funcs(["potrf", "pocon"], [gram])
        factor, failed = factorise(gram)
        # An update has no rows to go back to, so it makes do with fewer digits.
        least = 1e-8 if problem.past is None else 1e-13
        if not failed and estimate(factor, np.linalg.norm(gram, 1))[0] > least:
            working = scipy.linalg.cho_solve((factor, False), xty / norms) / norms
            return slopes.coefficients(working, summary.moments.means)
        if problem.past is not None:
            raise Invalid("ill_conditioned", "The new rows make the terms nearly dependent. Fit again on all rows.")
        problem.summary = summary = problem.data.reduce(qr_factor, dense=True)
    assert summary.factor is not None
    # The constant's row holds the means, so the rows below it are the factor of the centred columns.
    rows = summary.factor[int(problem.intercept) :, np.append(slopes.terms, -1)] / np.append(slopes.scale, 1)
    count = len(slopes.terms)
    factor = triangular(np.vstack([rows, np.sqrt(alpha) * np.eye(count, count + 1)]))
    if (np.abs(factor.diagonal()[:-1]) < 1e-7 * np.linalg.norm(rows[:, :-1], axis=0)).any():
        raise Invalid(
            "ill_conditioned",
            f"Some terms depend on others, and alpha {alpha:.3g} is too small to share their effect out. "
            "Raise it, or set it to 0 to leave those terms out.",
        )
    working = scipy.linalg.solve_triangular(factor[:-1, :-1], factor[:-1, -1])
    return slopes.coefficients(working, summary.moments.means)


def _few_alphas(problem: Problem, slopes: Slopes, alpha: float | None) -> Array:
    """For a wide model: those to choose from, or a path down to the one that is given."""
    alphas = _alphas(slopes, problem.moments.weight, 1e-6, 40)
    return np.append(alphas[alphas > alpha][::2], alpha) if alpha else alphas


def _suits_dual(problem: Problem, folds: int) -> bool:
    """Whether a rows × rows matrix is the smaller one, in a model large enough for that to matter."""
    few_rows = problem.rows < problem.width and (folds or problem.rows <= _MOST_ROWS_FOR_ONE_DUAL)
    return bool(few_rows) and problem.past is None and problem.width > _MOST_TERMS_FOR_PATH and fits_in_memory(problem)


def _by_dual(problem: Problem, options: Options, folds: int) -> Solution | None:
    """None where that would keep fewer digits than Cholesky is held to, or too few to compare the alphas."""
    passes = FoldPasses.of(problem, folds, options.seed)
    alphas = _few_alphas(problem, passes.slopes, options.alpha)
    working, errors, conditions = dual_path(passes, alphas)
    best = int(errors.argmin()) if folds else -1
    if not (conditions[best] < 1e8 and conditions[-1] < 1e12):
        return None
    coefficients = passes.slopes.coefficients(working, passes.means[-1])
    path = PenaltyPath(alphas, coefficients, errors / penalised.tested_weight(problem, folds) if folds else None)
    return Solution(coefficients[best], chosen={"alpha": float(alphas[best])}, path=path)


def _path_by_passes(problem: Problem, options: Options, folds: int) -> tuple[float, PenaltyPath]:
    passes = FoldPasses.of(problem, folds, options.seed)
    alphas, alpha, errors = _few_alphas(problem, passes.slopes, options.alpha), options.alpha, None
    if alpha is None:
        working = _descend(passes, alphas, 1e-5, _MOST_PASSES // 5)
        alphas = alphas[: working.shape[1]]
        errors = passes.neg_gradients(working)[1] / penalised.tested_weight(problem, folds)
        alpha = float(alphas[errors.argmin()])
    needed = alphas[alphas >= alpha]
    final = _descend(passes.last_fit(), needed, 1e-11, _MOST_PASSES)[0]
    if len(final) < len(needed):
        raise Invalid(
            "not_converged",
            f"Ridge did not converge in {_MOST_PASSES:,} passes at alpha {alpha:.3g}. "
            "Raise `alpha`, or leave `standardize` on.",
        )
    if errors is not None:
        final = np.vstack([final, working[-1, len(final) :]])
    return alpha, PenaltyPath(alphas, passes.slopes.coefficients(final, passes.means[-1]), errors)


def _descend(passes: FoldPasses, alphas: Array, tolerance: float, most: int) -> Array:
    """fits × alphas × slopes, for as many of the falling `alphas` as converge.

    Conjugate gradients on the smallest alpha. The residuals of the others stay multiples of its own
    (Jegerlehner's shifted method), so one pass advances every fit at every alpha.
    """
    fits = passes.folds + 1
    residuals = passes.neg_gradients(np.zeros((fits, 1, len(passes.slopes.terms))))[0][:, 0]
    directions = np.repeat(residuals[:, None], len(alphas), axis=1)
    working = np.zeros_like(directions)
    sizes = first_sizes = squared(residuals).sum(axis=1, keepdims=True)
    shares, ratios = np.ones((fits, len(alphas))), np.ones((fits, len(alphas)))
    step, momentum, done = np.ones((fits, 1)), np.zeros((fits, 1)), 0
    for _ in range(most):
        open_ = shares**2 * sizes > tolerance**2 * first_sizes
        done = int(np.count_nonzero(~open_.any(axis=0)))
        if done == len(alphas):
            break
        curved = passes.curve(directions[:, -1]) + alphas[-1] * directions[:, -1]
        running = open_[:, -1:]
        carried = momentum / step
        step = np.where(running, sizes / np.vecdot(directions[:, -1], curved).real[:, None], 1)
        ratios = 1 / (1 + step * (alphas - alphas[-1]) + step * carried * (1 - ratios))
        shares = shares * ratios
        working[:, done:] += (running * step * ratios)[:, done:, None] * directions[:, done:]
        residuals = residuals - running * step * curved
        sizes, before = squared(residuals).sum(axis=1, keepdims=True), sizes
        momentum = np.where(running, sizes / before, 0)
        directions[:, done:] *= (momentum * ratios**2)[:, done:, None]
        directions[:, done:] += shares[:, done:, None] * residuals[:, None]
    return working[:, :done]


RIDGE = Solver(
    "ridge",
    "Shrinks every coefficient towards zero: for correlated terms, or more terms than the rows can pin down.",
    Options,
    _solve,
    any_basis=lambda _: False,
    takes_complex=True,
    takes_wide=True,
    update="merge",
)
