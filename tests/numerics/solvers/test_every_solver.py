"""What holds for every solver that fits a line."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from service.errors import Invalid
from tests.numerics.solvers.samples import columns, levels, linear, vector, weights_for
from tests.training.tables import codes, estimates, fit, predict, table

UNPENALISED = ["lms", "total_least_squares", "huber", "bisquare", "quantile"]
PENALISED = ["ridge", "lasso", "elastic_net"]
every_solver = pytest.mark.parametrize("solver", UNPENALISED + PENALISED)


@every_solver
def test_a_large_offset_costs_no_digits(solver):
    model = fit({"x": 1_700_000_000 + np.arange(5), "y": [5, 7, 9, 11, 13]}, solver=solver)
    assert estimates(model)["x"] == pytest.approx(2, rel=1e-7)
    assert predict(model, {"x": [1_700_000_005]}).values == pytest.approx([15], rel=1e-7)


@every_solver
def test_mixed_scales(solver):
    data = {"revenue": np.arange(1, 7) * 1e7, "flag": [0, 1, 1, 0, 0, 1], "y": [1, 12, 13, 4, 5, 16]}
    assert_allclose(vector(fit(data, solver=solver))[1:], [1e-7, 10], rtol=1e-7)


@every_solver
def test_a_constant_column_is_named_and_changes_nothing(solver):
    model = fit({"c": [0.1] * 3, "x": [1, 2, 3], "y": [3, 5, 7]}, solver=solver)
    assert "constant_term" in codes(model)
    assert not estimates(model)["c"]
    assert estimates(model)["x"] == pytest.approx(2, rel=1e-7)


@every_solver
def test_a_constant_target(solver):
    model = fit({"x": [1, 2, 3], "y": [4, 4, 4]}, solver=solver)
    assert predict(model, {"x": [9]}).values == pytest.approx([4])
    assert model.report.metrics.train.r2 is None


@every_solver
def test_one_row(solver):
    if solver in PENALISED:
        with pytest.raises(Invalid, match="at least 3 rows"):
            fit({"x": [1], "y": [4]}, solver=solver)
    model = fit({"x": [1], "y": [4]}, solver=solver, options={"alpha": 1.0} if solver in PENALISED else {})
    assert predict(model, {"x": [2]}).values == pytest.approx([4])


@pytest.mark.parametrize("solver", UNPENALISED + PENALISED)
def test_a_dependent_term_is_left_out_where_nothing_penalises_it(solver):
    a, y, options = np.array([0.1, 0.2, 0.3, 0.4, 0.7]), [1, 3, 2, 5, 4], {"alpha": 0.0} if solver in PENALISED else {}
    model = fit({"a": a, "b": a + 2, "y": y}, solver=solver, options=options)
    assert estimates(model)["b"] is None
    assert "collinear_term" in codes(model)
    alone = fit({"a": a, "y": y}, solver=solver, options=options)
    assert estimates(model)["a"] == pytest.approx(estimates(alone)["a"], rel=1e-9)


@every_solver
def test_partitions_and_rows_of_zero_weight_change_nothing(solver):
    x, y = linear(300, 3)
    weights, groups = weights_for(y), levels(300, 15)[0]
    options = {"alpha": 0.05} if solver in PENALISED else {}
    plain = fit(columns(x, y, g=groups, w=weights), solver=solver, options=options, weights="w")
    padded = columns(
        np.vstack([x, x[:9]]), np.append(y, y[:9] + 50), g=groups + groups[:9], w=np.append(weights, [0] * 9)
    )
    split = fit(table(padded, partition_rows=70), solver=solver, options=options, weights="w")
    assert_allclose(vector(split), vector(plain), rtol=1e-7, atol=1e-9)


@every_solver
def test_no_p_values_and_intervals_only_from_held_out_rows(solver):
    x, y = linear(3000, 3)
    with pytest.raises(Invalid, match="validation"):
        predict(fit(columns(x[:50], y[:50]), solver=solver), columns(x[:1]), interval="prediction")
    model = fit(columns(x[:2000], y[:2000]), solver=solver, validation={"holdout": 0.5})
    assert set(vector(model, "p_value")) == set(vector(model, "lower")) == {None}
    answer = predict(model, columns(x[2000:]), interval="prediction")
    assert ((answer.lower <= y[2000:]) & (y[2000:] <= answer.upper)).mean() == pytest.approx(0.95, abs=0.025)
