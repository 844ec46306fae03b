import numpy as np
import pytest
from numpy.testing import assert_allclose

from service.model import predictor
from tests.training.tables import estimates, fit, predict


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    a, b = rng.normal(20, 3, (2, 300))
    return {"a": a, "b": b, "g": rng.choice([f"l{n}" for n in range(15)], 300), "y": a * b + rng.standard_normal(300)}


@pytest.mark.parametrize("solver", ["auto", "ridge"])
@pytest.mark.parametrize("intercept", [True, False])
def test_predictions_are_what_the_reported_coefficients_say(data, solver, intercept):
    model = fit(data, solver=solver, intercept=intercept, degree=3, interactions=True)

    def column(factor):
        name, _, level = factor.partition("=")
        name, _, power = name.partition("^")
        return 1 if name == "(intercept)" else data[name] == level if level else data[name] ** int(power or 1)

    expected = sum(value * np.prod([*map(column, term.split(":"))], axis=0) for term, value in estimates(model).items())
    answer = predict(model, data, explain=True)
    assert_allclose(answer.values, expected, rtol=1e-9)
    assert_allclose(answer.baseline + answer.contributions.sum(axis=1), answer.values, rtol=1e-12)
    assert_allclose(answer.baseline, answer.values.mean(), rtol=1e-12)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_classifier_explains_the_score_behind_its_probabilities(data, classes):
    noise = np.random.default_rng(1).normal(0, 3, 300)
    labels = np.digitize(data["a"] + noise, [19, 22][: classes - 1])
    model = fit(data | {"y": labels}, features=["a", "b"], solver="logistic")
    answer = predict(model, data, explain=True)
    scores = answer.baseline + answer.contributions.sum(axis=1)
    if classes == 2:
        assert_allclose(scores, np.log(answer.probabilities[:, 1] / answer.probabilities[:, 0]), atol=1e-12)
    else:
        slopes = np.array([c.estimate for c in model.report.coefficients]).reshape(3, 3)
        assert_allclose(scores, (slopes @ [np.ones(300), data["a"], data["b"]]).max(axis=0), atol=1e-11)


@pytest.mark.parametrize("width", [12, 90])
def test_a_row_has_the_same_last_bit_among_any_number_of_rows(width):
    columns = dict(
        zip(["y", *map(str, range(width))], np.random.default_rng(0).normal(size=(width + 1, 200)), strict=True)
    )
    model = fit(columns)
    alone = [predict(model, {name: x[at : at + 1] for name, x in columns.items()}).values[0] for at in range(9)]
    for count in (2, 3, 9):
        assert predict(model, {name: x[:count] for name, x in columns.items()}).values.tolist() == alone[:count]


def test_many_rows_are_predicted_in_chunks_with_the_same_result(data, monkeypatch):
    model = fit(data)
    whole = predict(model, data, interval="prediction", explain=True)
    monkeypatch.setattr(predictor, "_CHUNK_CELLS", 500)
    chunked = predict(model, data, interval="prediction", explain=True)
    for name in ("values", "lower", "upper", "baseline", "contributions"):
        assert_allclose(getattr(chunked, name), getattr(whole, name), rtol=1e-14)
