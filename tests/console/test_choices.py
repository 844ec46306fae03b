"""What the user has chosen stays chosen, and messages speak of the form that is there."""

import ast
import re
from pathlib import Path

import numpy as np
from playwright.sync_api import expect

import service
from tests.console.steps import drop, press, skip_plots
from tests.support.client import as_csv, ok, unique


def option(page, name):
    return page.locator(f'[name="{name}"]:enabled')


def sent_by_fit(page):
    """The request that the form makes, which goes no further."""
    page.route("**/models", lambda route: route.fulfill(status=422, json={"detail": "Not sent."}), times=1)
    with page.expect_request("**/models") as sending:
        press(page, "Fit")
    expect(page.locator("#fit .failure")).to_have_text("Not sent.")
    return sending.value.post_data_json


def test_the_fit_form_keeps_ticks_and_options_and_writes_them_as_a_formula(api, page):
    names = [f"x{number}" for number in range(22)]
    columns = dict(zip([*names, "Größe", "y"], np.random.default_rng(0).normal(size=(24, 60)), strict=True))
    skip_plots(page)
    page.goto(f"{api.base_url}/console/datasets/{api.upload(columns)['id']}")
    features, formula = page.get_by_role("group", name="Features"), page.locator("[name=formula]")
    expect(features.get_by_role("status")).to_have_text("23 of 23 ticked")
    features.get_by_label("Find a column").fill("gro ")
    expect(features.locator("label:visible")).to_have_text(["Größe"])
    press(page, "Untick all")
    features.get_by_label("Find a column").fill("x1")
    press(page, "Tick these")
    expect(features.get_by_role("status")).to_have_text("11 of 23 ticked")
    features.get_by_label("Find a column").fill("x2")
    press(page, "Tick these")
    picked = [name for name in names if name[1] in "12"]

    page.get_by_text("More options").click()
    option(page, "options.standard_errors").select_option("cluster")
    option(page, "options.cluster").fill("x3")
    option(page, "options.bounds").fill("x1: 0 to, x2: -1 to 2.5")
    assert sent_by_fit(page)["options"]["bounds"] == {"x1": [0, None], "x2": [-1, 2.5]}
    page.select_option("[name=solver]", "poisson")
    expect(page.locator("#options-note")).to_have_text("This solver does not take bounds, so the fit goes without.")
    sent = sent_by_fit(page)
    assert (sent["features"], sent["options"]) == (picked, {"standard_errors": "cluster", "cluster": ["x3"]})

    page.locator("#categorical").get_by_label("x1", exact=True).check()
    switch, terms = page.get_by_label("Write a formula instead"), " + ".join(["C(x1)", *picked[1:]])
    switch.check()
    expect(formula).to_have_value(f"y ~ {terms}")
    formula.fill("y ~ x1 + lgo(x2)")
    press(page, "Fit")
    expect(page.locator("#fit .failure mark")).to_have_text("lgo")
    assert formula.evaluate("(field) => field.value.slice(field.selectionStart, field.selectionEnd)") == "lgo"
    switch.uncheck()
    switch.check()
    expect(formula).to_have_value("y ~ x1 + lgo(x2)")
    switch.uncheck()
    page.select_option("[name=target]", "x0")
    switch.check()
    expect(formula).to_have_value(f"x0 ~ {terms}")


def test_a_code_stays_a_category_when_the_ticks_change_and_groups_can_be_pooled(api, page):
    rng = np.random.default_rng(0)
    store, (x, z, noise) = rng.choice([101, 102, 103, 104, 105], 200), rng.normal(size=(3, 200))
    dataset = api.upload({"store": store, "x": x, "z": z, "y": x + 9 * (store % 2) + noise})
    skip_plots(page)
    page.goto(f"{api.base_url}/console/datasets/{dataset['id']}")
    page.locator("#features:not([inert])").get_by_label("z").uncheck()
    assert sent_by_fit(page)["categorical"] == ["store"]
    page.get_by_text("Fit each group", exact=True).click()
    page.locator("#group_by").get_by_label("store").check()
    page.get_by_label("Pool the groups").check()
    press(page, "Fit")
    expect(page.get_by_role("region", name="The common fit").get_by_role("rowheader")).to_have_text(
        ["(intercept)", "x"]
    )
    slope = ok(api.get(f"/models/{dataset['name']}"))["groups"]["common"][1]
    expect(page.locator("[data-effect=x]")).to_contain_text("x: {estimate:.3g} ({lower:.3g} to".format(**slope))


def test_reading_again_keeps_the_choices_and_another_file_deletes_nothing(api, page):
    name, count = unique(), range(12)
    table = {"x": count, "z": [n % 5 for n in count], "w": [n % 3 for n in count], "y": [*range(3, 14), "approx 4"]}
    skip_plots(page)
    page.goto(str(api.base_url))
    drop(page, f"{name}.csv", as_csv(table))
    expect(page.locator("#fit")).to_contain_text("y comes later in the table, but was passed over as the target")
    expect(page.locator("#features:not([inert])").get_by_label("z")).to_be_checked()
    assert sent_by_fit(page)["exclude"] == ["y"]
    page.select_option("[name=solver]", "ridge")
    page.locator("#features:not([inert])").get_by_label("z").uncheck()
    option(page, "missing_values").first.fill("approx 4")
    press(page, "Read the file")
    expect(page.locator("[name=target]")).to_have_value("y")
    sent = sent_by_fit(page)
    assert (sent["solver"], "z" in sent["features"]) == ("ridge", False)
    assert [sent["dataset"]] == [item["id"] for item in ok(api.get("/datasets", params={"name": name}))["items"]]

    drop(page, f"{name}.csv", "a,b\n1,2\n2,5\n")
    expect(page.get_by_text("2 rows · 2 columns")).to_be_visible()
    assert len(ok(api.get("/datasets", params={"name": name}))["items"]) == 2
    page.get_by_text("Read it differently").click()
    option(page, "date_format").fill("mdy")
    drop(page, "other.csv", "day,b\n01/02/2024,2\n03/04/2024,5\n")
    expect(page.get_by_role("row", name="day datetime")).to_contain_text("2024-01-02 to 2024-03-04")


def literals(folder):
    """The texts in a package, less docstrings and descriptions of fields, with `x` for each value that is put in."""
    for path in folder.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        docstrings = [node.value for node in nodes if isinstance(node, ast.Expr)]
        docstrings += [node.value for node in nodes if isinstance(node, ast.keyword) and node.arg == "description"]
        skipped = {*docstrings, *(part for node in nodes if isinstance(node, ast.JoinedStr) for part in node.values)}
        for node in set(nodes) - skipped:
            if isinstance(node, ast.JoinedStr):
                yield "".join(part.value if isinstance(part, ast.Constant) else "x" for part in node.values)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value


def test_no_message_of_a_fit_or_a_prediction_asks_for_json_or_a_route(api, page):
    technical = re.compile(r'"\w+": |\b(GET|POST|PUT) /|\s/[a-z]{4}')
    others = {"api", "exports", "store", "tabular", "jobs"}
    folders = [folder for folder in Path(service.__file__).parent.glob("*/") if folder.name not in others]
    messages = [text for folder in folders for text in literals(folder) if technical.search(text)]
    assert len(messages) > 10
    page.goto(f"{api.base_url}/console/jobs")
    reword = (
        "async (all) => all.map((await import('/console/static/wording.js')).pieces).map((parts) => parts.join(''))"
    )
    left = "\n".join(filter(technical.search, page.evaluate(reword, messages)))
    assert not left, f"Reword these in wording.js:\n{left}"


def test_a_phone_shows_whole_figures_and_words_in_the_versions_table(api, page):
    name = unique()
    for slope in (-0.0000123456, 1234567890.1, -98765.4321):
        request = {"name": name, "target": "y", "coefficients": {"living_area_square_metres": slope}}
        ok(api.post("/models/import", json=request), 201)
    page.goto(f"{api.base_url}/console/models/{name}/versions")
    lines = """(cell) => [...cell.childNodes].filter((node) => node.data?.trim()).map((node) => {
      const range = new Range();
      range.selectNode(node);
      return range.getClientRects().length;
    })"""
    row = page.locator("tr").last
    assert {count for cell in row.locator("th, td").all() for count in cell.evaluate(lines)} == {1}
    box, second = page.get_by_role("region", name="Versions").bounding_box(), row.locator("td").nth(1).bounding_box()
    assert second["x"] + second["width"] <= box["x"] + box["width"] + 1
