from functools import partial

import numpy as np
import pytest
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from sklearn.metrics import mean_absolute_error, mean_squared_error, r2_score
from sklearn.model_selection import LeaveOneOut, TimeSeriesSplit, cross_val_predict, cross_val_score

from service.errors import Invalid
from service.evaluation.evaluate import evaluate
from service.limits import Limits
from service.rows.passes import LocalPasses
from service.training.promotion import Succession
from tests.training.tables import codes, estimates, fit, predict, table


def noisy(rows, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.standard_normal((2, rows))
    return {"x": x, "z": z, "y": 1 + 2 * x + z + rng.standard_normal(rows)}


def scores(actual, predicted):
    return [measure(actual, predicted) for measure in (mean_squared_error, mean_absolute_error, r2_score)]


def figures(metrics):
    return pytest.approx([metrics.mse, metrics.mae, metrics.r2], rel=1e-11)


def test_a_holdout_is_seeded_exact_in_size_and_blind_to_partitions():
    data = noisy(203)
    model = fit(data, validation={"holdout": 0.25, "seed": 4})
    report = model.report
    assert (report.metrics.train.rows, report.metrics.test.rows, report.fitted_on) == (152, 51, "training_rows")
    assert estimates(fit(table(data, 16), validation={"holdout": 0.25, "seed": 4})) == estimates(model)
    assert estimates(fit(data, validation={"holdout": 0.25, "seed": 5})) != estimates(model)
    everywhere = evaluate(model, table(data), LocalPasses(), Limits())
    assert report.metrics.train.rss + report.metrics.test.rss == pytest.approx(everywhere.rss)
    refitted = fit(data, validation={"holdout": 0.25, "seed": 4, "refit": True})
    assert (refitted.report.fitted_on, refitted.report.metrics.test) == ("all_rows", report.metrics.test)
    assert estimates(refitted) == estimates(fit(data))


def test_a_time_holdout_learns_nothing_from_the_latest_rows():
    data = noisy(50) | {"t": np.random.default_rng(1).permutation(50)}
    data["x"][:8] = np.nan
    early = data["t"] < 40
    model = fit(data, features=["x"], missing="impute", validation={"holdout": 0.2, "order_by": "t"})
    mean = np.nanmean(data["x"][early])
    x = np.nan_to_num(data["x"], nan=mean)[:, None]
    theirs = LinearRegression().fit(x[early], data["y"][early])
    assert model.report.imputed == {"x": pytest.approx(mean)}
    assert scores(data["y"][~early], theirs.predict(x[~early])) == figures(model.report.metrics.test)


def test_as_many_folds_as_rows_is_leave_one_out():
    data = noisy(25)
    model = fit(table(data, 10), features=["x"], validation={"folds": 25})
    theirs = cross_val_predict(LinearRegression(), data["x"][:, None], data["y"], cv=LeaveOneOut())
    assert scores(data["y"], theirs) == figures(model.report.metrics.test)
    assert (model.report.fitted_on, model.report.metrics.train.rows) == ("all_rows", 25)


def test_folds_in_time_order_only_look_back():
    data = noisy(60) | {"t": range(60)}
    model = fit(data, features=["x"], validation={"folds": 3, "order_by": "t"})
    x, y = data["x"][:, None], data["y"]
    theirs = [LinearRegression().fit(x[past], y[past]).predict(x[next_]) for past, next_ in TimeSeriesSplit(3).split(x)]
    assert scores(y[15:], np.concatenate(theirs)) == figures(model.report.metrics.test)


@pytest.mark.parametrize("folds", [4, 40])
def test_held_out_rows_with_an_unseen_level_are_counted(folds):
    model = fit(noisy(40) | {"g": ["rare"] + ["common"] * 39}, validation={"folds": folds})
    assert model.report.metrics.test.rows == 39
    assert "unseen_levels" in codes(model)


@pytest.mark.parametrize("asked", [{"formula": "y ~ x + twin"}, {"formula": "y ~ twin + x", "absorb": ["g"]}])
def test_a_held_out_row_that_its_fold_cannot_determine_is_not_scored(asked):
    data = noisy(40) | {"g": list("ab") * 20}
    data["twin"] = 2 * data["x"] + 100 * (np.arange(40) == 7)
    model = fit(table(data, 16), validation={"folds": 40}, **asked)
    design = np.column_stack([data["x"], data["twin"], np.arange(40) % 2 * ("absorb" in asked)])
    theirs = cross_val_predict(LinearRegression(), design, data["y"], cv=LeaveOneOut())
    assert scores(np.delete(data["y"], 7), np.delete(theirs, 7)) == figures(model.report.metrics.test)
    assert "not_estimable" in codes(model)


def test_a_fit_that_determines_no_held_out_row_has_no_test_score():
    model = fit(noisy(10), formula="y ~ poly(x, 4) + poly(z, 4)", validation={"folds": 3})
    assert (model.report.metrics.test, model.report.metrics.train.df_residual) == (None, 1)
    assert "not_estimable" in codes(model)
    assert "determine none" in Succession(model, None, table(noisy(10))).held_back("").message


@pytest.mark.parametrize("validation", [{"folds": 5}, {"holdout": 0.5, "order_by": "same"}])
def test_too_few_rows_to_split(validation):
    with pytest.raises(Invalid, match="too few"):
        fit(noisy(4) | {"same": [1] * 4}, validation=validation)


def test_evaluate_reads_another_dataset_by_name_and_level():
    model = fit({"x": [1, 2, 3, 4, 6], "g": list("abcab"), "y": [1, 12, 23, 4, 16]})
    other = {"Y": [25, 13, 9], "g": ["c", "b", None], "x": [4, 5, 1]}
    assert scores([25, 13], [24, 15]) == figures(evaluate(model, table(other), LocalPasses(), Limits()))
    with pytest.raises(Invalid, match="Data row 2: 'g' is 'd'"):
        evaluate(model, table(other | {"g": ["c", "d", "a"]}), LocalPasses(), Limits())


def test_the_live_request_is_refitted_and_scored_on_the_same_split():
    live, data = fit(noisy(100, 1), features=["z"]), noisy(100) | {"t": np.arange(100)}
    data["z"][-5:] = np.nan
    request = {"validation": {"holdout": 0.2, "order_by": "t"}, "promote": "if_better"}
    model = fit(data, features=["x"], live_model=live, **request)
    errors = [
        np.sqrt(
            mean_squared_error(
                data["y"][80:95], np.polyval(np.polyfit(data[x][:80], data["y"][:80], 1), data[x][80:95])
            )
        )
        for x in "xz"
    ]
    comparison = model.report.comparison
    assert (comparison.rows, comparison.better, model.report.fitted_on) == (15, True, "all_rows")
    assert [comparison.candidate, comparison.live] == pytest.approx(errors)
    assert fit(data, features=["x"], live_model=model, **request).report.comparison.better, "a tie goes to the newer"
    assert not fit(data, features=["z"], live_model=model, **request).report.comparison.better
    with pytest.raises(Invalid, match="can predict none"):
        fit(data | {"z": np.where(np.arange(100) < 80, 1, np.nan)}, features=["x"], live_model=live, **request)
    with pytest.raises(Invalid, match="live version cannot be scored"):
        fit({"x": data["x"], "y": data["y"]}, live_model=live, promote="if_better")


def test_a_live_version_that_cannot_be_fitted_again_is_scored_on_the_rows_that_it_can_predict():
    data = {"x": np.arange(1, 21), "y": np.arange(20) % 7 + 1}
    live = fit(data, formula="log(y) ~ log(x)")
    later = {"x": data["x"] - 1, "y": data["y"] - 1}
    comparison = fit(later, live_model=live, promote="if_better").report.comparison
    errors = later["y"][1:] - predict(live, {"x": later["x"][1:]}).values
    assert (comparison.rows, comparison.live) == (19, pytest.approx(np.sqrt(np.mean(errors**2))))


def test_a_vote_meets_a_grouped_classifier_on_every_row_by_its_probabilities():
    data = noisy(300) | {"g": list("ab") * 150}
    data["y"] = np.where(data["y"] > 1, "yes", "no")
    grouped, voting = {"group_by": ["g"]}, {"solver": "knn", "options": {"k": 1}}
    for ours, theirs in (grouped, voting), (voting, grouped):
        live = fit(data, features=["x"], **theirs)
        comparison = fit(data, features=["x"], live_model=live, promote="if_better", **ours).report.comparison
        assert (comparison.metric, comparison.rows, comparison.better) == ("brier", 300, ours is grouped)


def test_intervals_cover_95_percent():
    covered = {"prediction": [], "confidence": [], "slope": []}
    for seed in range(400):
        model, new = fit(noisy(12, seed)), noisy(1, 1000 + seed)
        for interval, truth in (("prediction", new["y"]), ("confidence", 1 + 2 * new["x"] + new["z"])):
            answer = predict(model, new, interval=interval)
            covered[interval].append(answer.lower[0] <= truth[0] <= answer.upper[0])
        covered["slope"].append(estimates(model, "lower")["x"] <= 2 <= estimates(model, "upper")["x"])
    # Three standard errors of a share of 0.95 in 400 trials.
    assert {name: np.mean(hits) for name, hits in covered.items()} == pytest.approx(
        dict.fromkeys(covered, 0.95), abs=0.033
    )


def test_conformal_intervals_cover_95_percent_of_skewed_errors():
    def skewed(rows, seed):
        return noisy(rows, seed) | {"y": noisy(rows, seed)["x"] + np.random.default_rng(seed + 9).exponential(1, rows)}

    request = {"solver": "ridge", "options": {"alpha": 1}}
    model, new = fit(skewed(20_000, 0), validation={"holdout": 0.5}, **request), skewed(10_000, 1)
    answer = predict(model, new, interval="prediction")
    assert np.mean((answer.lower <= new["y"]) & (new["y"] <= answer.upper)) == pytest.approx(0.95, abs=0.01)
    with pytest.raises(Invalid, match="10 held-out rows are too few"):
        predict(fit(skewed(20, 0), validation={"holdout": 0.5}, **request), new, interval="prediction")
    with pytest.raises(Invalid, match="Fit it with `validation`"):
        predict(fit(skewed(20, 0), **request), new, interval="prediction")


@pytest.mark.parametrize("solver", ["ridge", "lasso"])
@pytest.mark.parametrize("by_passes", [False, True])
def test_in_time_order_alpha_is_chosen_on_later_rows(solver, by_passes):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(120, 6)).cumsum(axis=0)
    y, order = x[:, 0] + rng.normal(size=120).cumsum(), rng.permutation(120)
    data = {f"x{at}": x[order, at] for at in range(6)} | {"t": order, "y": y[order]}
    model = fit(
        data,
        Limits(max_summary_terms=2 if by_passes else 100),
        solver=solver,
        features=list(data)[:6],
        validation={"holdout": 0.2, "order_by": "t", "refit": True},
    )
    z, peer = (
        (x - x.mean(axis=0)) / x.std(axis=0),
        {"ridge": Ridge, "lasso": partial(Lasso, tol=1e-12, max_iter=10**5)}[solver],
    )
    for at in (5, 15):
        scores = cross_val_score(
            peer(model.path.alphas[at]), z, y, cv=TimeSeriesSplit(5), scoring="neg_mean_squared_error"
        )
        assert model.path.errors[at] == pytest.approx(-scores.mean(), rel=1e-4)
