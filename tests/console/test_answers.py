"""The plain choices of a fit, and the answers that a model's page leads with."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.console.steps import drawn_plot, press, skip_plots
from tests.support.client import ok


def numbers(place):
    return [float(text.replace(",", "").replace("−", "-")) for text in re.findall(r"−?\d[\d,.]*\d", place.inner_text())]


def test_curves_are_found_ranked_and_compared(api, page):
    rng = np.random.default_rng(0)
    small, bent, shop = rng.uniform(0, 1, 300), rng.uniform(-3, 3, 300), rng.choice(["north", "south"], 300)
    crossed = 4 * (small - small.mean()) * np.where(shop == "south", 1, -1)
    sales = 2 * small + 5 * bent**2 + 6 * (shop == "south") + crossed + rng.normal(0, 0.3, 300) - 9
    dataset = api.upload({"small": small, "shop": shop, "bent": bent, "sales": sales})
    skip_plots(page)
    page.goto(f"{api.base_url}/console/datasets/{dataset['id']}")
    page.get_by_role("radio", name="Let it find the curves").check()
    press(page, "Fit")

    expect(page.locator("#effects h3")).to_have_text(["bent", "shop", "small"])
    expect(page.locator("#effects figure").first).to_have_attribute("data-plot", re.compile(r"/effect\?feature=bent$"))
    expect(page.locator(".equation")).to_contain_text("+ effect of")
    pair = page.locator("#effects details", has_text="act together").locator("figure").first
    assert api.get(pair.get_attribute("data-plot")).status_code == 200
    effect = page.locator("[data-effect=shop] > p")
    expect(effect).to_contain_text("south against north: +")
    estimate, lower, upper = numbers(effect)
    assert lower < estimate < upper
    assert estimate == pytest.approx(6, abs=0.15)

    page.get_by_text("Compare two scenarios").click()
    page.get_by_label("bent in A").fill("0")
    page.get_by_label("bent in B").fill("2")
    page.get_by_label("shop in B").select_option("south")
    press(page, "Compare")
    expect(page.locator("#scenarios output")).to_contain_text("B less A")
    difference, _, _, in_a, _, _, in_b, *_ = numbers(page.locator("#scenarios output"))
    assert difference == pytest.approx(20 + 6 * np.mean(shop == "north"), abs=0.4)
    assert difference == pytest.approx(in_b - in_a, abs=0.02)


def test_a_target_of_0_and_1_is_a_chance_and_tied_features_spoil_no_answer(api, page):
    rng = np.random.default_rng(0)
    weak, strong, a, b = rng.uniform(-1, 1, (4, 300)).round(2)
    bought = rng.uniform(size=300) < 1 / (1 + np.exp(-weak - 3 * strong))
    table = {"a": a, "b": b**2, "total": a + b**2 + 0.37, "weak": weak, "strong": strong}
    table |= {"late": [value if value > 0 else "" for value in a * b], "bought": bought.astype(int)}
    dataset = api.upload(table)
    skip_plots(page)
    page.goto(f"{api.base_url}/console/datasets/{dataset['id']}")
    late = page.locator("#features:not([inert])").get_by_label("late")
    for where, ticked in (("late > 0", True), ("", False)):
        page.get_by_label("Only rows where").fill(where)
        page.keyboard.press("Tab")
        expect(late).to_be_checked(checked=ticked)
    assert "change in logit(mean bought) per unit" in drawn_plot(page, "coefficients", lambda: press(page, "Fit"))

    assert page.locator("#effects h3").all_inner_texts()[:2] == ["strong", "weak"]
    expect(page.locator("[data-effect=strong]")).to_contain_text(re.compile("points .* chance that bought is 1"))
    expect(page.locator("[data-effect=total]")).to_contain_text("never varied apart")
    press(page, "Predict")
    row = {name: table[name][0] for name in ("a", "b", "total", "weak", "strong")}
    (chance,) = api.predict(ok(api.get(f"/models/{dataset['name']}")), [row])["predictions"]
    expect(page.locator("#predict output")).to_contain_text(f"{chance:.1%} chance that bought is 1")


def test_transactions_offer_their_sum_by_day(api, page):
    rng = np.random.default_rng(0)
    days, amounts = rng.integers(0, 70, 900), rng.uniform(1, 9, 900).round(2)
    table = {"day": np.datetime64("2024-01-01") + days, "items": rng.integers(1, 5, 900), "amount": amounts}
    dataset = api.upload(table)
    skip_plots(page)
    page.goto(f"{api.base_url}/console/datasets/{dataset['id']}")
    page.get_by_role("radio", name="Forecast").check()
    page.get_by_text("Horizon, holidays and more").click()
    page.fill("[name=horizon]", "3")
    page.fill("[name=holidays]", "US")
    page.get_by_label("Only rows where").fill("items > 0 & amuont > 0")
    press(page, "Forecast their sum by day")
    press(page, "Fit")
    expect(page.locator("#fit .failure mark")).to_have_text("amuont")
    page.get_by_label("Only rows where").fill("items > 0")
    press(page, "Fit")
    first = page.locator("#steps tbody tr").first
    expect(first).to_contain_text("2024-03-11")
    assert numbers(first.locator("td").nth(1)) == [pytest.approx(amounts.sum() / 70, rel=0.3)]
    request = ok(api.get(f"/models/{dataset['name']}"))["request"]
    asked = {"aggregate": "sum", "step": "day", "horizon": 3, "holidays": "US", "where": "items > 0", "features": None}
    assert {field: request.get(field) for field in asked} == asked
    expect(page.locator("#steps tbody tr")).to_have_count(3)

    page.get_by_role("link", name="Fit again").click()
    page.get_by_label("Rows of a step").select_option(label="count them")
    page.get_by_label("Model name").fill(f"{dataset['name']}-count")
    press(page, "Fit")
    expect(first).to_contain_text("2024-03-11")
    assert numbers(first.locator("td").nth(1)) == [pytest.approx(900 / 70, rel=0.3)]
