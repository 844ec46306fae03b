"""The pages as the server draws them, for models of every kind."""

import html
import re

import numpy as np
import pytest

from service.api.console import forms, wording
from service.features.schema import Feature
from tests.support.client import as_csv, ok, unique

HOSTILE = '"><script>alert(1)</script>'


def read(api, path, status=200):
    """The page's text, once it is known to hold no markup of a user's."""
    answer = api.get(path)
    assert (answer.status_code, answer.headers["content-type"]) == (status, "text/html; charset=utf-8"), answer.text
    assert "script-src 'self';" in answer.headers["content-security-policy"]
    assert answer.text.count("<script") == 1
    return " ".join(html.unescape(re.sub("<[^>]*>", "", answer.text)).split())


def plots(api, name):
    return re.findall(r'data-plot=".*?/plots/(\w+)"', api.get(f"/console/models/{name}").text)


def test_a_classifier_with_markup_for_names_and_levels(api):
    columns = {HOSTILE: [HOSTILE, "z"] * 4, "x": [1, 2, 3, 4, 5, 6, 7, 8], "y": [*"aba", HOSTILE, *"baba"]}
    dataset = api.upload(columns, name=unique("<script>"))
    name = api.fit(dataset, "y", solver="logistic", options={"alpha": 1.0})["name"]
    assert dataset["name"] in read(api, "/")
    assert f"2 levels: {HOSTILE}, z" in read(api, f"/console/datasets/{dataset['id']}?like={name}")
    text = read(api, f"/console/models/{name}")
    assert f"score of {HOSTILE} =" in text
    assert "Accuracy" in text
    assert f"b: {HOSTILE}=z" in read(api, f"/console/models/{name}/versions")


def test_versions_of_every_origin_have_pages_and_stand_side_by_side(api):
    name = unique()
    api.import_line(name, -1.5, 2)
    api.fit({"x": ["1+0j", "1j", "-1j"], "y": ["2+1j", "-1+2j", "1-2j"]}, "y", name=name, intercept=False)
    api.fit({"x": [1, 2, 3], "y": [2, 4, 7]}, "y", name=name, solver="knn", options={"k": 1})
    fitted = api.fit({"day": ["2024-01-01", "2024-01-03", "2024-01-05"], "y": [1, 2, 3]}, "y", name=name)
    ok(api.post(f"/models/{name}/observations?wait=100", content="day,y\n2024-01-07,4\n"), 201)
    ok(api.delete(f"/datasets/{fitted['dataset']}"), 204)
    api.import_line(name, 0)

    expected = [
        ("y = 2 − 1.5 × x", ["coefficients"]),
        ("y = (2+1j) × x", ["fit", "residuals", "qq", "coefficients"]),
        ("Predicts y from 1 feature", ["fit", "residuals", "qq"]),
        ("a dataset that has been deleted", ["performance", "coefficients"]),
        ("Seen: 2024-01-01 to 2024-01-07", ["performance", "coefficients"]),
        ("y = 0 ", ["coefficients"]),
    ]
    for version, (text, offered) in enumerate(expected, 1):
        assert text in read(api, f"/console/models/{name}@{version}")
        assert plots(api, f"{name}@{version}") == offered
    path = f"/console/models/{name}/versions"
    assert "Version 6 Version 5 Version 4 Version 3 Version 2 Status" in read(api, path)
    older = re.search(r'href="(\?cursor=.*?)"', api.get(path).text)[1]
    assert "Version 6 Version 1 Status" in read(api, path + older)


def test_a_table_with_nothing_to_fit_says_why(api):
    dataset = api.upload("x,y\n1,\n2,\n3,\napprox 4,\n")
    text = read(api, f"/console/datasets/{dataset['id']}")
    assert "'approx 4' is not a number" in text
    assert "Fit a model" not in text


def test_what_does_not_exist_is_a_page_too(api):
    assert "There is no model '<script>'" in read(api, "/console/models/<script>", 404)
    assert "No dataset has the id or name 'nothing'" in read(api, "/console/datasets/nothing", 404)
    assert api.get("/console/static/..%2Fpages.py").status_code == 404


def test_an_equation_is_on_the_scale_that_was_fitted_and_versions_show_their_settings(api):
    x, days = np.array([1.0, 2, 3, 4, 5, 6]), np.array([1.0, 2, 1, 4, 2, 3])
    dataset = api.upload(
        {"x": x, "days": days, "shop": [*"ababab"], "y": days * np.exp(1 + x / 2), "z": 2 * x + [0, 5] * 3}
    )
    name = unique()
    for fit, texts in (
        ({"formula": "log(y) ~ x + offset(log(days))"}, ["log(y) = 1 + 0.5 × x + log(days)", "Measured onlog(y)"]),
        ({"formula": "y ~ x + offset(log(days))", "solver": "poisson"}, ["log(mean y) = 1 + 0.5 × x + log(days)"]),
        ({"formula": "z ~ x", "absorb": ["shop"]}, ["2 × x + effect of shop"]),
        ({"formula": "z ~ x", "solver": "quantile", "options": {"quantile": 0.9}}, ["0.9 quantile of z ="]),
        ({"formula": "z ~ x", "solver": "knn", "options": {"k": 3}}, ["k3"]),
    ):
        api.fit(dataset, None, name=name, promote=True, **fit)
        page = read(api, f"/console/models/{name}")
        assert all(text in page for text in texts), page
    assert re.search("k ?3 ?– ?– ?– ?– .*quantile ?– ?0.9", read(api, f"/console/models/{name}/versions"))


def test_the_levels_of_a_category_do_not_crowd_the_other_terms_out_of_an_equation(api):
    town, x = np.arange(60) % 15, np.arange(60) % 4
    name = api.fit({"town": [f"t{it}" for it in town], "x": x, "y": 1 + town + 2 * x}, "y")["name"]
    assert "y = 1 + 2 × x + effect of town" in read(api, f"/console/models/{name}")


def test_every_figure_on_a_groups_page_is_that_groups(api):
    rng, name = np.random.default_rng(0), unique()
    days, heat, promotion = np.r_[0:90, 0:60], rng.uniform(0, 9, 150).round(1), rng.choice(["none", "tv"], 150)
    heat[:90] += 20
    promotion[:30] = "flyer"
    sales = np.r_[3 * heat[:90], 50 + rng.normal(size=60).cumsum() * 9] + rng.normal(size=150)
    table = {"store": ["Bern"] * 90 + ["São Paulo"] * 60, "day": np.datetime64("2024-01-01") + days}
    table |= {"till": [7] * 150, "heat": heat, "promotion": promotion, "sales": sales}
    fit = {"time": "day", "features": ["heat", "promotion"]}
    api.fit(table, "sales", name=name, group_by=["store", "till"], **fit)
    alone = api.fit({column: values[90:] for column, values in table.items()}, "sales", **fit)["name"]

    def figures(path):
        page = read(api, f"/console/models/{path}").replace("Rows without store and till stand for this group. ", "")
        return re.search("(Not clearly|\\d+% less).*Backtest rows ?\\d+ RMSE ?[\\d.]+", page)[0]

    own = f"{name}?store=São Paulo&till=7"
    assert figures(own) == figures(alone)
    assert "flyer" not in figures(own)
    assert "2024-02-29" in figures(own)
    warnings = ok(api.get(f"/models/{name}/groups"))["items"][1]["warnings"]
    assert warnings
    assert all(warning["message"] in read(api, f"/console/models/{own}") for warning in warnings)
    assert "1 group, measured" in read(api, f"/console/models/{name}/groups?search=São Paulo, 7")


def test_a_version_shows_its_own_records_and_those_of_what_it_updates(api):
    x, noise = np.arange(40) % 20, np.random.default_rng(0).normal(size=(4, 40))
    name = api.fit({"x": x, "y": x + noise[0]}, "y")["name"]

    def send(version, route, rows):
        table = as_csv({"x": x[:rows], "y": (x + noise[rows % 4])[:rows]})
        ok(api.post(f"/models/{name}@{version}/{route}", content=table), 201)

    send(1, "actuals", 21)
    send(1, "observations?wait=100", 22)
    api.fit({"x": x, "y": x + noise[0]}, "y", name=name)
    send(1, "actuals", 23)
    send(3, "actuals", 25)
    for version, rows in ((1, ["23", "22", "21"]), (2, ["22", "21"]), (3, ["25"])):
        page = api.get(f"/console/models/{name}@{version}").text
        assert re.findall(r'</time></td><td class="number">(\d+)', page) == rows
        picture = api.get(f"/models/{name}@{version}/plots/performance").text
        assert picture.count("fill: #2563a8") == len(rows) + 1  # A dot for each, and the legend's.


def test_features_are_ranked_by_how_far_they_move_the_prediction_and_a_held_back_version_says_why(api):
    rng = np.random.default_rng(0)
    steep, wide, kind = rng.uniform(0, 0.01, 80), rng.uniform(0, 1000, 80), rng.choice([*"ab"], 80)
    table = {"steep": steep, "kind": kind, "wide": wide, "y": 90 * steep + wide / 50 + 4 * (kind == "b")}
    name = api.fit(table | {"y": table["y"] + rng.normal(0, 0.1, 80)}, "y")["name"]
    assert re.findall('data-effect="(.*?)"', api.get(f"/console/models/{name}").text) == ["wide", "kind", "steep"]

    held = api.fit({"steep": [1, 2], "y": [1, 3]}, "y", name=name)
    (reason,) = [warning["message"] for warning in held["warnings"] if warning["code"] == "not_promoted"]
    assert f"It was held back {reason}" in read(api, f"/console/models/{name}@2")
    assert "held back" in read(api, f"/console/models/{name}/versions")


def test_a_failed_fit_leaves_a_trace(api):
    dataset = api.upload("x,y\n1,2\n2,4\n3,7\n")
    name = unique()
    ok(api.try_fit(dataset, "y", name=name, solver="gradient_descent", options={"learning_rate": 50}), 422)
    for path in ("/", "/console/jobs", f"/console/datasets/{dataset['id']}"):
        assert re.search(f"{name} failed .{{,40}} Gradient descent diverged", read(api, path))
    assert "x number 0 1 to 3, mean 2" in read(api, path)
    assert "First rows xy 122437" in read(api, path)


def test_files_with_names_in_other_scripts_get_model_names_of_their_own(api):
    files = ["売上", "продажи", "売上 2024", "продажи 2024", "Café prices"]
    pages = [api.get(f"/console/datasets/{api.upload({'x': [1], 'y': [2]}, name=name)['id']}").text for name in files]
    names = [re.search('name="name" value="(.*?)"', page)[1] for page in pages]
    assert (len(set(names)), names[-1]) == (5, "Cafe-prices")


@pytest.mark.parametrize(
    ("low", "high", "start", "seen"),
    [
        (0.0, 1.0, "0", "0 to 1"),
        (0.1, 0.9, "0.5", "0.1 to 0.9"),
        (250000.1, 250000.3, "250000.2", "250000.1 to 250000.3"),
    ],
)
def test_numbers_have_sensible_digits(low, high, start, seen):
    assert forms.starting_value(Feature("x", "number", minimum=low, maximum=high)) == start
    assert wording.span(low, high) == seen


def test_a_groups_page_opens_where_a_date_serves_only_by_its_weekday(api):
    days = [f"2024-01-{day:02}" for day in range(1, 29)]
    table = {"day": days * 2, "store": ["a"] * 28 + ["b"] * 28, "y": [at * at % 11 for at in range(56)]}
    model = api.fit(table, None, formula="y ~ weekday(day)", group_by=["store"])
    for query in ("", "?store=b"):
        assert api.get(f"/console/models/{model['name']}{query}").status_code == 200
