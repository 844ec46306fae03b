import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from service.errors import Invalid
from service.numerics import covariance
from service.numerics.inference import critical_value
from tests.numerics.problems import codes, solve, std_errors
from tests.numerics.solvers.samples import linear, weights_for, with_constant
from tests.numerics.solvers.test_glm import drawn

ROWS = 600
FIRST, SECOND = np.random.default_rng(5).integers(0, [[70], [40]], (2, ROWS))


def both(solver):
    if solver == "auto":
        x, y = linear(ROWS, 3)
        weights = weights_for(y)
        return lambda **more: solve("auto", x, y, weights=weights, **more), sm.WLS(y, with_constant(x), weights)
    x, y, offset = drawn(solver, ROWS)
    family = sm.families.Poisson() if solver == "poisson" else sm.families.Binomial()
    return lambda **more: solve(solver, x, y, offset=offset, **more), sm.GLM(y, with_constant(x), family, offset=offset)


every = pytest.mark.parametrize("solver", ["auto", "poisson", "logistic"])


@every
@pytest.mark.parametrize("most_cells", [1 << 23, 200])
@pytest.mark.parametrize("clusters", [(FIRST,), (FIRST, SECOND)])
def test_clustered_errors_agree_with_statsmodels(solver, clusters, most_cells, monkeypatch):
    monkeypatch.setattr(covariance, "_MOST_CELLS", most_cells)
    ours, theirs = both(solver)
    solution = ours(clusters=clusters)
    expected = theirs.fit(cov_type="cluster", cov_kwds={"groups": np.squeeze(np.column_stack(clusters))})
    assert_allclose(std_errors(solution), expected.bse, rtol=1e-7)
    assert solution.uncertainty.df == len(set(clusters[-1])) - 1
    assert codes(solution) == []


@every
@pytest.mark.parametrize("lags", [0, 7, 250])
def test_newey_west_reaches_across_blocks(solver, lags):
    ours, theirs = both(solver)
    expected = theirs.fit(cov_type="HAC", cov_kwds={"maxlags": lags, "use_correction": False})
    assert_allclose(std_errors(ours(lags=lags)), expected.bse, rtol=1e-7)


def test_hc3_of_a_family_is_that_of_its_last_weighted_regression():
    x, y, _ = drawn("tweedie", ROWS)
    ours = solve("tweedie", x, y, standard_errors="hc3")
    eta = with_constant(x) @ ours.estimator
    expected = sm.WLS(eta + y / np.exp(eta) - 1, with_constant(x), np.exp(0.5 * eta)).fit(cov_type="HC3")
    assert_allclose(std_errors(ours), expected.bse, rtol=1e-8)


def test_few_clusters_are_named_and_one_is_refused():
    ours, _ = both("auto")
    assert codes(ours(clusters=(FIRST % 5 * 3,))) == ["few_clusters"]
    assert ours(clusters=(FIRST % 5 * 3,)).uncertainty.df == 4
    with pytest.raises(Invalid, match="at least two clusters"):
        ours(clusters=(FIRST * 0,))


def coverage(draw, **options):
    """Of a slope whose true value is zero."""
    rng, hits = np.random.default_rng(0), []
    for _ in range(400):
        solution = solve("auto", draw(rng)[:, None], draw(rng), block_rows=ROWS, **options)
        hits.append(
            abs(solution.estimator[1]) < critical_value(0.95, solution.uncertainty.df) * std_errors(solution)[1]
        )
    return np.mean(hits)


def test_bounds_cover_on_clustered_rows():
    covered = coverage(lambda rng: rng.normal(size=70)[FIRST] + rng.normal(size=ROWS), clusters=(FIRST,))
    assert covered == pytest.approx(0.95, abs=0.025)


def test_bounds_cover_on_autocorrelated_rows():
    covered = coverage(lambda rng: lfilter([1], [1, -0.7], rng.normal(size=ROWS)), standard_errors="hac")
    assert covered == pytest.approx(0.95, abs=0.025)
