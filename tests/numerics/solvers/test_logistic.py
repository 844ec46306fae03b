import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from service.errors import Invalid
from service.numerics import likelihood
from tests.numerics.solvers.samples import (
    columns,
    levels,
    linear,
    of_sklearn,
    vector,
    weights_for,
    with_constant,
    z_scores,
)
from tests.training.tables import codes, estimates, fit, predict


def labelled(rows, classes, features=3):
    x, _ = linear(rows, features)
    rng = np.random.default_rng(4)
    return x, (z_scores(x) @ rng.normal(size=(features, classes)) + rng.gumbel(size=(rows, classes))).argmax(axis=1)


def logistic(data, **request):
    return fit(data, solver="logistic", **request)


@pytest.mark.parametrize(("rows", "intercept"), [(300, True), (300, False), (90_000, True)])
def test_two_classes_agree_with_statsmodels(rows, intercept):
    x, y = labelled(rows, 2)
    weights = weights_for(y)
    model = logistic(columns(x, y, w=weights), weights="w", intercept=intercept)
    design = with_constant(x) if intercept else x
    expected = sm.GLM(y, design, sm.families.Binomial(), var_weights=weights).fit(method="newton", tol=1e-12)
    for field, values in [("estimate", expected.params), ("std_error", expected.bse), ("p_value", expected.pvalues)]:
        assert_allclose(vector(model, field), values, rtol=1e-7, atol=1e-100)


def test_more_classes_are_measured_against_the_first():
    x, y = labelled(900, 3)
    groups, dummies = levels(900, 14)
    model = logistic(columns(x, y, g=groups))
    expected = sm.MNLogit(y, with_constant(np.column_stack([x, dummies]))).fit(disp=False)
    assert_allclose(vector(model).reshape(3, -1), np.vstack([np.zeros(17), expected.params.T]), atol=1e-8)
    assert_allclose(predict(model, columns(x, g=groups)).probabilities, expected.predict(), atol=1e-9)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(("rows", "classes", "features"), [(200, 2, 3), (200, 4, 3), (20, 2, 40)])
def test_alpha_is_one_over_c(rows, classes, features, standardize):
    x, y = labelled(rows, classes, features)
    model = logistic(columns(x, y), options={"alpha": 4.0}, standardize=standardize)
    z = z_scores(x) if standardize else x
    expected = LogisticRegression(C=0.25, solver="newton-cholesky", tol=1e-12).fit(z, y)
    assert_allclose(predict(model, columns(x)).probabilities, expected.predict_proba(z), atol=1e-9)
    assert set(vector(model, "std_error")) == {None}
    if not standardize:
        assert_allclose(vector(model), of_sklearn(expected), atol=1e-8)


@pytest.mark.parametrize("options", [{}, {"alpha": 1.0}])
def test_keeping_a_costly_curvature_gives_the_same_fit(options, monkeypatch):
    x, y = labelled(4000, 4)
    request = {"data": columns(x, y, w=weights_for(y)), "options": options, "weights": "w"}
    careful = logistic(**request)
    monkeypatch.setattr(likelihood, "_COSTLY", 0)
    monkeypatch.setattr(likelihood, "_SAMPLE_ROWS", 0)
    assert_allclose(vector(logistic(**request)), vector(careful), atol=1e-7)
    with pytest.raises(Invalid, match="No finite estimate"):
        logistic(SEPARATED["one class of three"])


SEPARATED = {
    "wholly": {"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]},
    "one value has one class": {"x": [0, 0, 0, 0, 1, 1], "y": [0, 1, 0, 1, 1, 1]},
    "overlapping at one point": {"x": [1, 2, 3, 3, 4, 5], "y": [0, 0, 0, 1, 1, 1]},
    "one class of three": {"x": [1, 2, 3, 4, 8, 9], "y": [0, 1, 0, 1, 2, 2]},
    "a rare level": columns(*labelled(3000, 2), rare=np.arange(3000) == 7),
}


@pytest.mark.parametrize("case", SEPARATED)
def test_separation_is_refused_and_a_penalty_mends_it(case):
    with pytest.raises(Invalid, match=r"No finite estimate.*alpha"):
        logistic(SEPARATED[case])
    assert np.abs(vector(logistic(SEPARATED[case], options={"alpha": 1.0}))).max() < 20


def test_the_slightest_overlap_and_far_rows_are_not_separation():
    x, y = np.arange(200.0), np.arange(200) >= 100
    y[99], y[100] = True, False
    # Rows far from the boundary add nothing to the likelihood.
    expected = sm.Logit(y[70:130], with_constant(x[70:130])).fit(disp=False).params
    assert_allclose(vector(logistic({"x": x, "y": y})), expected, rtol=1e-8)
    assert_allclose(vector(logistic({"x": np.append(x, 1e7), "y": np.append(y, True)})), expected, rtol=1e-6)


def test_offsets_and_dependent_terms_change_nothing():
    x, y = labelled(200, 2, 2)
    x = np.round(x * 1024) / 1024
    plain = logistic(columns(x, y))
    moved = logistic(columns(x + 1_700_000_000, y, twin=2 * x[:, 0]))
    assert estimates(moved)["twin"] is None
    assert codes(moved) == ["collinear_term"]
    assert_allclose(vector(moved)[1:3].astype(float), vector(plain)[1:], rtol=1e-10)
    skewed = logistic(columns(np.column_stack([x[:, 0], x[:, 0] + x[:, 1] / 2**22]), y))
    for field in ("estimate", "std_error"):
        assert vector(skewed, field)[2] / 2**22 == pytest.approx(vector(plain, field)[2], rel=1e-7)


def test_running_out_of_steps_fails_with_advice():
    with pytest.raises(Invalid, match="Raise max_iterations"):
        logistic(columns(*labelled(100, 2)), options={"max_iterations": 2})
