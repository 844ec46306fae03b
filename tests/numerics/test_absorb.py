import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from service.numerics.methods import level_equations
from tests.numerics.problems import codes, solve, std_errors
from tests.numerics.solvers.samples import linear, weights_for

ROWS = 900
FIRM, YEAR, SHIFT = np.random.default_rng(6).integers(0, [[60], [12], [4]], (3, ROWS))


def panel():
    x, y = linear(ROWS, 3)
    return x + np.sin(FIRM)[:, None] + YEAR[:, None] / 5, y + np.cos(FIRM) * 4 + YEAR**0.5 + SHIFT


def dummies(*effects):
    return np.hstack([np.eye(each.max() + 1)[each] for each in effects])


def with_dummies(x, y, effects, weights=1.0, **covariance):
    """Each effect after the first loses a level."""
    columns = [dummies(effects[0]), *(dummies(each)[:, 1:] for each in effects[1:])]
    return sm.WLS(y, np.hstack([x, *columns]), weights).fit(**covariance)


def predictions(solution, x, effects):
    return x @ solution.estimator[1:] + solution.absorbed.effects.of(effects)


@pytest.mark.parametrize("in_passes", [False, True])
@pytest.mark.parametrize("effects", [(FIRM,), (YEAR, FIRM), (FIRM, YEAR, SHIFT)])
def test_it_is_least_squares_with_a_term_for_each_level(effects, in_passes, monkeypatch):
    if in_passes:
        monkeypatch.setattr(level_equations.LevelEquations, "pairs_kept", lambda *_: [])
    x, y = panel()
    weights = weights_for(y)
    ours = solve("auto", x, y, weights=weights, absorbed=effects, standard_errors="classical")
    theirs = with_dummies(x, y, effects, weights)
    assert_allclose(ours.estimator[1:], theirs.params[:3], rtol=1e-11)
    assert_allclose(predictions(ours, x, effects), theirs.fittedvalues, atol=1e-9)
    assert_allclose(std_errors(ours)[1:] * theirs.scale**0.5, theirs.bse[:3], rtol=1e-9)
    assert ROWS - 3 - ours.absorbed.parameters == theirs.df_resid
    assert ours.absorbed.variation == pytest.approx(with_dummies(x[:, :0], y, effects, weights).ssr)


@pytest.mark.parametrize(
    ("clusters", "parameters"), [((), 3 + 12), ((FIRM // 2,), 3 + 12), ((YEAR,), 3 + 60), ((SHIFT,), 3 + 71)]
)
def test_effects_within_clusters_cost_no_degrees_of_freedom(clusters, parameters):
    x, y = panel()
    ours = solve("auto", x, y, absorbed=(FIRM, YEAR), clusters=clusters)
    theirs = with_dummies(x, y, (FIRM, YEAR), cov_type="cluster", cov_kwds={"groups": (clusters or (FIRM,))[0]})
    assert_allclose(std_errors(ours)[1:], theirs.bse[:3] * np.sqrt(theirs.df_resid / (ROWS - parameters)), rtol=1e-9)


@pytest.mark.parametrize("options", [{}, {"standard_errors": "hc3"}])
def test_rows_alone_in_their_level_change_no_standard_error(options):
    x, y = panel()
    lonely = np.where(np.arange(ROWS) < 300, 100 + np.arange(ROWS), FIRM % 30)
    without = solve("auto", x[300:], y[300:], absorbed=(lonely[300:],), **options)
    assert_allclose(std_errors(solve("auto", x, y, absorbed=(lonely,), **options)), std_errors(without), rtol=1e-10)
    if options:
        assert_allclose(std_errors(without)[1:], with_dummies(x[300:], y[300:], (lonely[300:],)).HC3_se[:3], rtol=1e-9)


def test_terms_that_the_effects_determine_are_left_out():
    x, y = panel()
    age = YEAR - np.sqrt(FIRM)
    ours = solve("auto", np.column_stack([age, x, x[:, 0] + 1e3 * age]), y, absorbed=(FIRM, YEAR))
    assert codes(ours) == ["absorbed_term"]
    assert {term: np.flatnonzero(each).tolist() for term, each in ours.basis.relations.items()} == {1: [], 5: [2]}
    assert_allclose(ours.estimator[2:5], with_dummies(x, y, (FIRM, YEAR)).params[:3], rtol=1e-10)


def test_effects_alone():
    x, y = panel()
    ours = solve("auto", np.sin(FIRM)[:, None], y, absorbed=(FIRM, YEAR))
    assert_allclose(predictions(ours, x[:, :1], (FIRM, YEAR)), with_dummies(x[:, :0], y, (FIRM, YEAR)).fittedvalues)


def test_levels_that_no_rows_link_have_no_prediction():
    x, y = panel()
    effects = FIRM, YEAR % 4 + 4 * (FIRM % 3)
    ours = solve("auto", x, y, absorbed=effects)
    assert ours.absorbed.parameters == np.linalg.matrix_rank(dummies(*effects))
    assert np.isfinite(predictions(ours, x, effects)).all()
    assert np.isnan(ours.absorbed.effects.of((np.array([0, 0]), np.array([3, 4])))).tolist() == [False, True]


def test_a_long_chain_of_levels_converges():
    x, y = panel()
    effects = np.arange(ROWS) // 6, (np.arange(ROWS) + 3) // 6
    ours = solve("auto", x, y, absorbed=effects)
    assert_allclose(ours.estimator[1:], with_dummies(x, y, effects).params[:3], rtol=1e-10)
