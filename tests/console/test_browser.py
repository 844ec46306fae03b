"""The console as people use it, in Chromium."""

import re

import numpy as np
from playwright.sync_api import expect

from tests.support.client import Api, ok, unique
from tests.support.conditions import wait_for

HOSTILE = "<script>alert(1)</script>"
ADMIN = "a-long-secret-for-this-test"


def drop(page, name, text):
    files = page.evaluate_handle(
        "([name, text]) => { const t = new DataTransfer(); t.items.add(new File([text], name)); return t; }",
        [name, text],
    )
    page.dispatch_event(".drop", "drop", {"dataTransfer": files})


def press(page, name):
    page.get_by_role("button", name=name, exact=True).press("Enter")


def expect_plots(page, count):
    expect(page.locator("figure:not([aria-busy])")).to_have_count(count)
    page.wait_for_function("() => [...document.images].every((image) => image.complete)")
    drawn = page.locator("figure").evaluate_all("(all) => all.map((f) => f.querySelector('img')?.naturalWidth > 0)")
    assert drawn == [True] * count
    assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")


def test_from_a_dropped_file_to_a_rollback(api, page):
    name, x, y = unique(), [1, 2, 3, 4, 5, 6], [3, 6, 7, 11, 12, 18]
    rows = [f"0{a}/0{7 - a}/2024;{a};{b};7" for a, b in zip(x, y, strict=True)]
    page.goto(str(api.base_url))
    drop(page, f"{name}.csv", "\n".join([f"day;{HOSTILE};price;fixed", *rows]))

    expect(page.locator(".notice", has_text="more than one date")).to_be_visible()
    page.get_by_label(re.compile(r"^\s*date_format")).fill("dmy")
    press(page, "Read the file")
    expect(page.get_by_role("row", name="day datetime")).to_contain_text("dates as dmy")
    expect(page.get_by_role("rowheader", name=HOSTILE)).to_be_visible()
    expect_plots(page, 1)

    page.get_by_role("combobox", name="Target", exact=True).select_option("price")
    features = page.get_by_role("group", name="Features")
    features.get_by_label("day").uncheck()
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
    expect(page.get_by_role("row", name=HOSTILE)).to_contain_text(f"{slope:.5g}")
    expect_plots(page, 5)
    page.get_by_label(HOSTILE).fill("10")
    page.keyboard.press("Enter")
    expect(page.locator("output strong")).to_have_text(f"price = {intercept + 10 * slope:.6g}")
    expect(page.locator("output")).to_contain_text("95% prediction interval")
    expect(page.locator("output .notice")).to_contain_text(f"'{HOSTILE}' is outside the training range")

    page.get_by_role("link", name="Fit again").click()
    page.get_by_text("More options").click()
    page.get_by_role("spinbutton", name="Degree", exact=True).fill("2")
    press(page, "Fit")
    expect(page.locator("h1")).to_have_text(f"{name} version 2 live")
    first, second = (ok(api.get(f"/models/{name}@{version}"))["request"] for version in (1, 2))
    assert second == first | {"degree": 2}

    page.get_by_role("link", name="Compare versions").click()
    expect(page.get_by_role("row", name=f"{HOSTILE}^2")).to_contain_text(f"{np.polyfit(x, y, 2)[0]:.5g}")
    press(page, "Make live: version 1")
    expect(page.get_by_text("moved to version 1 from version 2")).to_be_visible()
    assert ok(api.get(f"/models/{name}"))["version"] == 1
    expect_plots(page, 0)


def test_with_keys_and_a_job_that_waits(site, page):
    keys = {scope: site.store.keys.create("", scope, None)[1] for scope in ("predict", "read")}
    server = site.serve("--no-worker", api_key=ADMIN)
    for slope in (2, 3):
        server.api.import_line("line", slope)
    urls = []
    page.on("request", lambda request: urls.append(request.url))

    def sign_in(key):
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")

    page.goto(f"{server.url}/console/models/line")
    for key, refusal in (("wrong", "unknown"), (keys["predict"], "may only predict")):
        sign_in(key)
        expect(page.get_by_role("alert")).to_contain_text(refusal)
    sign_in(keys["read"])
    page.locator("[data-feature=x]").fill("7")
    press(page, "Predict")
    expect(page.locator("output strong")).to_have_text("y = 21")
    expect_plots(page, 1)
    page.get_by_role("link", name="Compare versions").click()
    expect(page.get_by_role("link", name="Version 1")).to_be_visible()
    expect(page.get_by_role("button")).to_have_text(["Sign out"])

    press(page, "Sign out")
    page.wait_for_url(f"{server.url}/")
    sign_in(ADMIN)
    file = {"name": "t.csv", "mimeType": "text/csv", "buffer": b"x,y\n1,2\n2,4,9\n3,7\n4,8\n"}
    page.locator("[type=file]").set_input_files(file)
    expect(page.get_by_role("alert")).to_contain_text(re.compile("row 3", re.IGNORECASE))
    page.get_by_label(re.compile(r"^\s*skip_rows")).fill("3")
    press(page, "Read the file")
    expect(page.get_by_text("3 rows · 2 columns")).to_be_visible()
    drop(page, "t.csv", "x,y\n1,2\n2,4\n3,7\n4,8\n")
    expect(page.get_by_text("4 rows · 2 columns")).to_be_visible()
    press(page, "Fit")
    expect(page.get_by_role("progressbar", name="Waiting for a worker")).to_be_visible()
    press(page, "Cancel")
    expect(page.locator("#fit .failure")).to_have_text("It was cancelled.")
    assert [job["status"] for job in ok(server.api.get("/jobs"))["items"]] == ["cancelled"]

    assert not page.context.cookies()
    assert all(url.removeprefix("blob:").startswith(server.url) for url in urls)
    wait_for(lambda: any(event["route"] == "/jobs" for event in server.events("request")), "the log to catch up")
    assert not any(key in " ".join(urls) + server.log() for key in (ADMIN, *keys.values()))

    for path in ("/", "/console/models/line", "/console/models/line/versions", "/console/datasets/t"):
        for key, status in ((None, 200), ("wrong", 401), (keys["predict"], 403)):
            with Api(server.url, key) as stranger:
                answer = stranger.get(path)
            assert (answer.status_code, re.findall("<h1>(.*?)</h1>", answer.text)) == (status, ["Sign in"])
