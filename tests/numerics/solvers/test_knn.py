import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from service.errors import Invalid
from tests.numerics.solvers.samples import (
    columns,
    linear,
    weights_for,
)
from tests.training.tables import fit, predict


def knn(data, options=None, **request):
    return fit(data, solver="knn", options=options or {}, **request)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("features", [2, 25])
def test_it_agrees_with_scikit_learn(features, standardize):
    x, y = linear(700, features)
    z, labels = x / x[:600].std(axis=0) if standardize else x, np.digitize(y, [0, 3])
    numbers = knn(columns(x[:600], y[:600]), standardize=standardize)
    assert_allclose(
        predict(numbers, columns(x[600:])).values, KNeighborsRegressor().fit(z[:600], y[:600]).predict(z[600:])
    )
    classes = knn(columns(x[:600], labels[:600]), {"k": 30, "task": "classification"}, standardize=standardize)
    expected = KNeighborsClassifier(30).fit(z[:600], labels[:600])
    assert_allclose(predict(classes, columns(x[600:])).probabilities, expected.predict_proba(z[600:]))
    # Without rows, scikit-learn predicts each training row from the others.
    assert classes.report.metrics.train.accuracy == pytest.approx(np.mean(expected.predict(None) == labels[:600]))


@pytest.mark.parametrize("k", [1, 7, 400])
@pytest.mark.parametrize("features", [1, 4, 14])
def test_every_tied_row_counts_with_its_weight_and_one_row_is_as_in_a_batch(features, k):
    rng = np.random.default_rng(features)
    x, queries = rng.integers(0, 2 + (features == 1) * 9, (2, 400, features))
    queries, y = queries[:40] + rng.integers(0, 2, (40, features)) / 2, rng.normal(size=400)
    weights = weights_for(y)
    distances = ((queries[:, None] - x) ** 2).sum(axis=2)
    votes = weights * (distances <= np.sort(distances)[:, [k - 1]])
    # Tenths are not exact in binary, so these ties hold only to within rounding.
    model = knn(columns(x / 10 + 7, y, w=weights), {"k": k}, standardize=False, weights="w")
    found = predict(model, columns(queries / 10 + 7)).values
    assert_allclose(found, votes @ y / votes.sum(axis=1), atol=1e-12)
    assert_array_equal(found[:5], [predict(model, columns(row[None] / 10 + 7)).values[0] for row in queries[:5]])


def test_the_task_follows_the_target_and_k_the_rows():
    model = knn({"x": [1, 2, 9], "y": ["a", "a", "b"]})
    assert model.report.options == {"k": 3, "task": "classification"}
    with pytest.raises(Invalid, match="k is 4"):
        knn({"x": [1, 2, 9], "y": [1, 2, 3]}, {"k": 4})


@pytest.mark.parametrize("features", [1, 20])
def test_far_rows_get_an_answer_or_are_marked(features):
    x, y = linear(100, features)
    queries = np.zeros((3, features))
    queries[:, 0] = 1e7, 1e40, 1e300
    answer = predict(knn(columns(x, y), {"k": 1}), columns(queries))
    assert answer.values[0] == pytest.approx(y[x[:, 0].argmax()])
    assert [(fault.code, fault.rows.tolist()) for fault in answer.faults] == [("out_of_range", [2])]


def test_a_used_model_still_travels_to_other_processes():
    rule = knn(columns(*linear(50, 2))).estimator.neighbours
    matrix = np.ones((3, 1))
    assert rule.predict(matrix) == pickle.loads(pickle.dumps(rule)).predict(matrix)
