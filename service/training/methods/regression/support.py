"""Learns a model's `Support`: the directions in which its training rows had no spread, or almost none."""

import numpy as np
import scipy

from service.errors import listed
from service.model.estimators.support import Support, usual_distance
from service.numerics.arrays import Array
from service.rows.selection import Picked
from service.training.methods.regression.solved import Solved

MOST_DIRECTIONS = 8
_MOST_COMPARED_TERMS = 500
# The variance along a direction, among features of variance 1. Two that are correlated at 0.9 leave 0.1.
THIN, ALMOST_NONE = 0.1, 1e-8
# How far a row may break an exact relation, as a share of its terms' spread: values are sent rounded.
_ROUNDING = 1e-4
# Along an almost empty direction, a leverage past this makes a prediction ten times as unsure as one row.
_MOST_LEVERAGE = 100


def learn_support(solved: Solved, reach: float) -> Support | None:
    """The fit's support. `reach` is that of the version before, in an update."""
    problem = solved.problem
    if problem.wide or not problem.has_summary:
        return None
    exact, tolerances, dependent = _exact_relations(solved)
    thin, spreads, variances = _thin_directions(solved)
    usual, estimable = spreads, np.full(len(thin), np.inf)
    if len(thin):
        rows, rank = problem.summary.count, len(solved.solution.basis.kept if solved.solution.basis else problem.terms)
        reach = max(reach, solved.prepared.data.reduce_products(thin / spreads[:, None], 1e-9, _farthest, max))
        usual = spreads * usual_distance(reach, rows, rows - rank)
        if solved.solution.basis:
            far = np.maximum(usual, spreads * np.sqrt(_MOST_LEVERAGE * rows))
            estimable = np.where(variances < ALMOST_NONE, far, np.inf)
    if not len(exact) + len(thin):
        return None
    shares = np.abs(thin[np.isfinite(estimable)]) * problem.moments.deviations[:-1]
    tied = dict.fromkeys([*dependent, *np.flatnonzero((shares > 0.1).any(axis=0)).tolist()])
    names = listed((problem.names[term] for term in tied), 6)
    return Support(
        np.vstack([exact, thin]), np.append(tolerances, usual), np.append(tolerances, estimable), names, reach
    )


def _exact_relations(solved: Solved) -> tuple[Array, Array, list[int]]:
    """The relations of the terms without an estimate. A constant feature makes none: to move it only warns."""
    problem, encoder, basis = solved.problem, solved.prepared.encoder, solved.solution.basis
    constant = {f.name for f in encoder.schema.features if f.minimum is not None and f.minimum == f.maximum}
    spec, relations = encoder.spec, {}
    for term, relation in (basis.relations if basis else {}).items():
        involved = (factor for at in (term, *np.flatnonzero(relation)) for factor in spec.terms[at])
        if not constant or not any(constant.issuperset(spec.sources[factor.variable]) for factor in involved):
            relations[term] = np.eye(1, problem.width, term)[0] - relation
    directions = np.array(list(relations.values()), problem.offsets.dtype).reshape(-1, problem.width)
    sizes = np.sqrt(problem.moments.squares[:-1] / problem.moments.weight)
    tolerances = np.abs(directions) @ (_ROUNDING * sizes + 1e-12 * np.abs(problem.offsets[:-1]))
    # A term that was zero in every row is a product with a level, whose size is that of its numeric factors.
    tolerances = np.where(tolerances > 0, tolerances, 1e-30)
    if len(directions) > MOST_DIRECTIONS:
        # A row that breaks any of the relations breaks a random mix of them.
        mixes = np.random.default_rng(0).uniform(1, 2, (2, len(directions))) * [[1], [-1]] ** np.arange(len(directions))
        scales = 1 / np.maximum(
            tolerances, 1e-3 * np.median(tolerances[tolerances > 1e-30]) if tolerances.max() > 1e-30 else 1e-9
        )
        directions, tolerances = (mixes * scales) @ directions, np.abs(mixes) @ (scales * tolerances) + 1e-9
    return directions, tolerances, list(relations)


def _thin_directions(solved: Solved) -> tuple[Array, Array, Array]:
    """Each thin direction of the numeric features, the rows' spread along it, and that in z-scores, squared."""
    problem, spec, basis = solved.problem, solved.prepared.encoder.spec, solved.solution.basis
    summary, deviations = problem.summary, problem.summary.moments.deviations
    kept = (basis.kept if basis else problem.terms).tolist()
    # Powers and splines of one feature move together by design, and any value in its range is on that curve.
    by_source = {
        tuple(spec.sources[term[0].variable]): at
        for at in reversed(kept)
        if len(term := spec.terms[at]) == 1 and term[0].level is None and deviations[at]
    }
    terms = np.array(sorted(by_source.values()), np.intp)
    if (
        problem.is_complex
        or problem.absorbed_levels
        or not 2 <= len(terms) <= _MOST_COMPARED_TERMS
        or summary.count < 2 * len(kept) + 4
    ):
        return np.zeros((0, problem.width)), np.zeros(0), np.zeros(0)
    correlations = summary.correlations()[np.ix_(terms, terms)]
    variances, vectors = scipy.linalg.eigh(correlations, subset_by_value=(-np.inf, THIN), check_finite=False)
    variances, vectors = np.maximum(variances[:MOST_DIRECTIONS], 1e-14), vectors[:, :MOST_DIRECTIONS]
    directions = np.zeros((len(variances), problem.width))
    directions[:, terms] = vectors.T / deviations[terms]
    directions[:, 0] = -directions @ summary.moments.means[:-1]
    return directions, np.sqrt(variances), variances


def _farthest(distances: Array, _: Picked) -> float:
    return float(np.abs(distances).max())
