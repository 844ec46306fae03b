"""The console as people use it, in Chromium."""

import csv
import os
import re
from contextlib import closing

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.console.steps import drawn_plot, drop, expect_plots, press, skip_plots
from tests.support.client import as_csv, ok, unique
from tests.support.conditions import wait_for
from tests.support.site import Site

HOSTILE = "<script>alert(1)</script>"
PASTE = """(field, text) => {
  const clipboardData = new DataTransfer();
  clipboardData.setData("text", text);
  field.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
}"""


def test_from_a_dropped_file_to_a_second_version(api, page):
    name, x, y = unique(), [1, 2, 3, 4, 5, 6], [3, 6, 7, 11, 12, 18]
    rows = [f"0{a}/0{7 - a}/2024;{a};{b};7" for a, b in zip(x, y, strict=True)]
    page.goto(str(api.base_url))
    drop(page, f"{name}.csv", "\n".join([f"day;{HOSTILE};price;fixed", *rows]))

    expect(page.locator(".notice", has_text="more than one date")).to_be_visible()
    page.get_by_label(re.compile(r"^\s*date_format")).fill("dmy")
    press(page, "Read the file")
    expect(page.get_by_role("row", name="day datetime")).to_contain_text("dates as dmy")
    expect(page.get_by_role("rowheader", name=HOSTILE)).to_be_visible()
    expect(page.get_by_role("row", name="day datetime")).to_contain_text("2024-01-06 to 2024-06-01")
    assert len(ok(api.get("/datasets", params={"name": name}))["items"]) == 1
    page.reload()
    expect(page.get_by_label(re.compile(r"^\s*date_format"))).to_have_value("dmy")
    expect_plots(page, 1)

    page.get_by_role("combobox", name="Target", exact=True).select_option("price")
    features = page.get_by_role("group", name="Features")
    expect(features.get_by_label("day")).to_be_checked()
    features.get_by_label("day").uncheck()
    features.get_by_label("fixed").check()
    expect(features.get_by_label("price")).to_be_disabled()
    page.get_by_role("combobox", name="Solver", exact=True).select_option("gradient_descent")
    page.get_by_text("More options").press("Enter")
    rate = page.get_by_role("group", name="Options of gradient_descent").get_by_label(re.compile(r"^\s*learning_rate"))
    rate.fill("50")
    press(page, "Fit")
    expect(page.locator("#fit .failure")).to_contain_text("diverged")
    rate.fill("0.5")
    press(page, "Fit")

    slope, intercept = np.polyfit(x, y, 1)
    expect(page.locator(".equation")).to_have_text(f"price = −{-intercept:.5g} + {slope:.5g} × {HOSTILE}")
    expect(page.locator(".notice", has_text="'fixed'")).to_contain_text("constant")
    expect(page.locator("#coefficients").get_by_role("row", name=HOSTILE)).to_contain_text(f"{slope:.5g}")
    expect_plots(page, 6)  # A constant has no effect to draw.
    page.locator("#predict").get_by_label(HOSTILE).fill("10")
    page.keyboard.press("Enter")
    expect(page.locator("output strong")).to_have_text(f"price = {intercept + 10 * slope:.1f}")
    expect(page.locator("#predict output")).to_contain_text("95% prediction interval")
    expect(page.locator("output .notice")).to_contain_text(f"'{HOSTILE}' is outside the training range")
    page.locator("#predict").get_by_label(HOSTILE).clear()
    expect(page.locator("#predict output")).to_be_empty()

    drop(page, "new.csv", f"{HOSTILE},fixed\n2,7\nlots,7\n")
    expect(page.locator("#score output")).to_contain_text("1 of 2 rows scored")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download new-scored.csv").click()
    good, bad = csv.DictReader(download.value.path().read_text().splitlines())
    assert float(good["prediction"]) == pytest.approx(intercept + 2 * slope)
    assert "lots" in bad["error"]

    page.get_by_role("link", name="Fit again").click()
    page.get_by_text("More options").click()
    page.get_by_role("spinbutton", name="Degree", exact=True).fill("2")
    press(page, "Fit")
    expect(page.locator("h1")).to_have_text(f"{name} version 2 live")
    first, second = (ok(api.get(f"/models/{name}@{version}"))["request"] for version in (1, 2))
    assert second == first | {"degree": 2}

    page.get_by_role("link", name="Compare versions").click()
    expect(page.get_by_role("row", name=f"{HOSTILE}^2")).to_contain_text(f"{np.polyfit(x, y, 2)[0]:.5g}")


def test_a_rollback_stays_under_the_finger(api, page):
    name = unique()
    for slope in range(7):
        api.import_line(name, slope)
    ok(api.put(f"/models/{name}/aliases/live", json={"version": 1}))
    page.goto(f"{api.base_url}/console/models/{name}/versions")
    expect(page.get_by_role("columnheader")).to_have_text([f"Version {number}" for number in (7, 6, 5, 4, 3, 1)])
    expect(page.locator(".clipped")).to_have_attribute("data-more", "→")
    page.get_by_role("region", name="Versions").evaluate("(box) => box.scrollTo(9999, 0)")
    box = page.get_by_role("button", name="Make live: version 3").bounding_box()
    spot = [box["x"] + box["width"] - 15, box["y"] + box["height"] / 2]
    page.mouse.click(*spot)
    expect(page.get_by_text("moved to version 3 from version 1")).to_be_visible()
    assert page.evaluate("(spot) => document.elementFromPoint(...spot).closest('td').innerText.trim()", spot) == "live"
    assert ok(api.get(f"/models/{name}"))["version"] == 3


def test_the_file_that_is_shown_is_fitted_once_with_the_default_features(api, page, tmp_path):
    first, second = tmp_path / f"{unique()}.csv", tmp_path / f"売上{unique()}.csv"
    first.write_text("a,b\n1,2\n")
    second.write_text("x,y\n1,2\n2,4,9\n3,7\n4,8\n")
    page.goto(str(api.base_url))
    held = []
    page.route("**/datasets?", lambda route: route.continue_() if held else held.append(route))
    page.set_input_files("[type=file]", first)
    wait_for(lambda: page.title() and held, "the first upload to begin")
    page.set_input_files("[type=file]", second)
    expect(page.locator("#upload .failure")).to_contain_text(re.compile("row 3", re.IGNORECASE))
    expect(page.locator("#upload .failure")).to_be_in_viewport()
    held[0].continue_()
    page.unroute_all()
    skip_plots(page)

    count = range(200)
    notes = ["late", "damp"] + [""] * 198
    second.write_text(as_csv({"x": [n % 17 for n in count], "comment": notes, "y": [n % 17 + n % 3 for n in count]}))
    # A browser does not see a change within the same second.
    os.utime(second, (0, second.stat().st_mtime + 10))
    press(page, "Read the file")
    expect(page.locator("#upload .failure")).to_contain_text("has changed or moved since you chose it")
    page.set_input_files("[type=file]", second)
    expect(page.locator("h1")).to_have_text(second.stem)
    assert not ok(api.get("/datasets", params={"name": first.stem}))["items"]
    expect(page.locator("#left-out")).to_contain_text("'comment' was left out: most rows have no value.")
    expect(page.locator("#features label:has(:checked)")).to_have_text(["x"])

    name, taken = page.get_by_label("Model name").input_value(), api.import_line(unique(), 1)["name"]
    page.get_by_label("Model name").fill(taken)
    expect(page.locator("#name-note")).to_contain_text("in use")
    page.get_by_label("Model name").fill(name)
    # The fit arrives, and its answer is lost.
    page.route("**/models", lambda route: (route.fetch(), route.abort()), times=1)
    press(page, "Fit")
    expect(page.locator("h1")).to_have_text(f"{name} version 1 live")
    assert len(ok(api.get("/jobs", params={"model": name}))["items"]) == 1
    assert ok(api.get(f"/models/{name}"))["metrics"]["train"]["rows"] == 200


def test_a_time_series_is_fitted_from_the_form_and_opens_on_its_forecast(api, page):
    random, days = np.random.default_rng(0), np.arange(60)
    heat = random.uniform(10, 30, 60).round(1)
    dataset = api.upload(
        {"day": np.datetime64("2024-01-01") + days, "heat": heat, "sales": 2 * heat + random.normal(size=60)}
    )
    skip_plots(page)
    page.goto(f"{api.base_url}/console/datasets/{dataset['id']}")
    expect(page.locator("#features label:has(:checked)")).to_have_text(["day", "heat"])
    page.get_by_role("radio", name="Forecast").check()
    expect(page.get_by_label("Time column")).to_have_value("day")
    page.get_by_label("Write a formula instead").check()
    expect(page.locator("[name=formula]")).to_have_value("sales ~ lag(sales, 1) + heat")
    press(page, "Fit")

    lead = page.get_by_role("region", name="Forecast")
    expect(lead.locator("figure")).to_have_attribute("data-plot", re.compile("/plots/forecast$"))
    test = ok(api.get(f"/models/{dataset['name']}"))["metrics"]["horizon"]
    expect(lead).to_contain_text(f"{1 - test['rmse'] / test['naive_rmse']:.0%} less error than the naive forecast")

    def expect_forecast(*heats):
        expect(page.locator("#forecast")).not_to_have_class(re.compile("outdated"))
        wanted = ok(api.post("/forecast", json={"model": dataset["name"], "rows": [{"heat": it} for it in heats]}))
        cells = [row.split("\t") for row in page.locator("#steps tbody tr:visible").all_inner_texts()]
        assert [row[0] for row in cells] == wanted["times"]
        assert [float(row[1]) for row in cells] == pytest.approx(wanted["predictions"], abs=0.01)
        heights = page.locator("#close-up circle").evaluate_all("(dots) => dots.map((dot) => dot.cy.baseVal.value)")
        assert np.corrcoef(heights, wanted["predictions"])[0, 1] == pytest.approx(-1)

    page.fill("[data-feature=heat]", "25")
    page.fill("#horizon", "3")
    page.get_by_label("heat, step 2").fill("12")
    expect_forecast(25, 12, 25)
    page.get_by_label("heat, step 3").evaluate(PASTE, "14\r\n28\r\n")
    page.reload()
    expect(page.get_by_label("heat, step 4")).to_have_value("28")
    expect_forecast(25, 12, 14, 28)

    def expect_download(click, *heats):
        with page.expect_download() as download:
            click()
        rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
        wanted = ok(api.post("/forecast", json={"model": dataset["name"], "rows": [{"heat": it} for it in heats]}))
        assert [float(row["prediction"]) for row in rows] == pytest.approx(wanted["predictions"])
        assert [row["time"] for row in rows] == wanted["times"]

    expect_download(page.get_by_role("button", name="Download the table").click, 25, 12, 14, 28)
    drop(page, "week.csv", "heat\n11\n29\n17\n", "h1")
    expect(page.locator("#plan .chart circle")).to_have_count(3)
    expect_download(page.get_by_role("link", name="Download week-forecast.csv").click, 11, 29, 17)


def test_a_series_is_found_by_its_keys_and_a_file_without_them_is_forecast_for_it(api, page):
    heat, shops = np.random.default_rng(0).uniform(10, 30, 80).round(1), np.repeat(["a", "São Paulo"], 40)
    table = {"shop": shops, "t": np.arange(80) % 40, "heat": heat, "y": heat * np.where(shops == "a", 2, 5)}
    name = api.fit(table | {"till": [7] * 80}, "y", time="t", group_by=["shop", "till"], features=["heat"])["name"]
    skip_plots(page)
    page.goto(f"{api.base_url}/console/models/{name}/groups")
    for search, found in (("sao", "São Paulo, 7"), ("a, 7", "a, 7"), ("paulo ", "São Paulo, 7")):
        page.get_by_label("Find a group").fill(search)
        expect(page.locator("#found tbody th")).to_have_text([found])
    page.locator("#found tbody a").click()
    expect(page.locator(".equation").first).to_contain_text("5 × heat")
    drop(page, "week.csv", "heat\n11\n29\n", "h1")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download week-forecast.csv").click()
    lines = download.value.path().read_text().splitlines()
    rows = [(row["shop"], float(row["prediction"])) for row in csv.DictReader(lines)]
    assert rows == [("São Paulo", pytest.approx(55, abs=0.1)), ("São Paulo", pytest.approx(145, abs=0.1))]


def test_groups_are_found_and_each_has_its_own_equation(api, page):
    slopes = {f"shop {number}": number for number in range(1, 30)} | {f"{HOSTILE}&x=1": 40}
    rows = [(shop, x, 5 + slope * x) for shop, slope in slopes.items() for x in (1, 2, 4)[: 2 + (slope != 40)]]
    dataset = api.upload(dict(zip(("shop", "x", "y"), zip(*rows, strict=True), strict=True)))
    skip_plots(page)
    page.goto(f"{api.base_url}/console/datasets/{dataset['id']}")
    page.get_by_text("Fit each group", exact=True).click()
    page.locator("#group_by").get_by_label("shop").check()
    press(page, "Fit")
    expect(page.locator(".equation")).to_contain_text("a fit for each of 30 groups")
    low, median, high = np.quantile(list(slopes.values()), [0.25, 0.5, 0.75])
    learned = page.locator("[data-effect=x]")
    expect(learned).to_contain_text(f"{median} in the median group, and {low:.3g} to {high:.3g}")
    expect(learned).to_contain_text(f"each unit more: +{np.mean([slopes[shop] for shop, *_ in rows]):.3g} in y")
    page.get_by_label("Find a group").fill("ALERT")
    expect(page.locator("#found tbody th")).to_have_text([f"{HOSTILE}&x=1"])
    page.locator("#found tbody a").click()
    expect(page.locator(".equation")).to_have_text("y = 5 + 40 × x")
    expect(learned).to_contain_text("each unit more: +40.0 in y")
    page.locator("[data-feature=x]").fill("3")
    press(page, "Predict")
    expect(page.locator("output strong")).to_have_text("y = 125")
    expect(page.locator("#predict output")).to_contain_text("too few rows to give an interval")


def test_a_stale_model_is_refitted_on_recent_data_through_postgres_and_a_prefix(postgres, page, tmp_path):
    x, noise = np.arange(60) % 20, np.random.default_rng(0).normal(size=60)
    recent = {"x": x, "y": 2 * x + noise + 8}
    with closing(Site(tmp_path, postgres.new_database(), path_prefix="/tools/fit")) as site:
        server = site.serve()
        api, options = server.api, {"standard_errors": "hc3"}
        old = api.upload({"x": x, "y": 2 * x + noise}, name="sales")
        api.fit(old, "y", name="Big_Shop", options=options)
        api.import_line("BigXShop", 1)
        skip_plots(page)
        page.goto(f"{server.url}/tools/fit/")
        page.get_by_label("Find a model").fill("g_s ")
        expect(page.locator("#found a")).to_have_text(["Big_Shop"])
        page.locator("#found a").click()

        expect(page.locator("#actuals")).to_be_attached()
        drop(page, "new.csv", as_csv(recent) + ",1\n" * 7, "#actuals .drop")
        expect(page.locator("h1")).to_have_text("Big_Shop version 1 live stale")
        verdict = ok(api.get("/models/Big_Shop/performance"))
        figures = f"{verdict['recent']['rmse']:.4g} expected {verdict['expected_rmse']:.4g}"
        for text in (figures, "new.csv: 60 of 67 rows were scored", "7 of the last 67 rows could not be scored"):
            expect(page.locator("#performance")).to_contain_text(text)
        expect(page.get_by_role("region", name="Latest records").locator("tbody tr")).to_have_count(1)

        page.get_by_role("link", name="Fit again").click()
        expect(page.locator("#refit .drop")).to_be_in_viewport()
        drop(page, "wrong.csv", "a,b\n1,2\n", "#refit .drop")
        expect(page.locator("#refit .failure")).to_contain_text("'y'")
        assert ok(api.get("/datasets/sales"))["id"] == old["id"]
        drop(page, "recent.csv", as_csv(recent), "#refit .drop")
        expect(page.locator("h1")).to_have_text("Big_Shop version 2 live")
        refitted = ok(api.get("/models/Big_Shop"))
        assert refitted["request"]["options"] == options
        assert refitted["coefficients"][0]["estimate"] == pytest.approx(8, abs=1)
        expect(page.get_by_role("region", name="Latest records")).to_have_count(0)

        page.get_by_role("link", name="Compare versions").click()
        expect(page.get_by_role("row", name="Status").locator("td").last).to_contain_text("stale")
        page.get_by_role("row", name="Data").get_by_role("link").last.click()
        expect(page).to_have_url(f"{server.url}/tools/fit/console/datasets/{old['id']}")


def test_an_updated_version_is_refitted_on_the_newest_upload(api, page):
    dataset = api.upload({"x": [1, 2, 3, 4], "y": [2, 4, 7, 8]})
    name = api.fit(dataset, None, formula="log(y) ~ x", solver="qr")["name"]
    ok(api.post(f"/models/{name}/observations?wait=100", content="x,y\n5,10\n"), 201)
    newest = api.upload({"x": [1, 2, 3, 4, 5, 6], "y": [2, 4, 7, 8, 10, 13]}, name=dataset["name"])
    skip_plots(page)
    page.goto(f"{api.base_url}/console/models/{name}")
    page.wait_for_function("() => !document.querySelector('figure[aria-busy]')")
    assert "change in log(y) per unit" in drawn_plot(page, "coefficients", lambda: press(page, "Refit on it"))
    expect(page.locator("h1")).to_have_text(f"{name} version 3 live")
    assert [ok(api.get(f"/models/{name}"))[field] for field in ("dataset", "solver")] == [newest["id"], "qr"]

    ok(api.post(f"/models/{name}/actuals", content="x,y\n2.5,5\n3.5,7\n"), 201)
    picture = drawn_plot(page, "performance", lambda: page.goto(f"{api.base_url}/console/models/{name}@2"))
    assert picture.count("fill: #2563a8") == 2  # The update's record and the legend's dot, and none of version 3.
