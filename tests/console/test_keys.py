"""The console on a server that has keys."""

import re

import numpy as np
from playwright.sync_api import expect

from service.plots.canvas import ROW_MARK
from tests.console.steps import ADMIN, drawn_plot, drop, expect_plots, press, shows, sign_in, skip_plots, until
from tests.support.client import Api, ok, unique
from tests.support.conditions import wait_for


def status_with(server, key):
    return server.api.get("/models", headers={"Authorization": f"Bearer {key}"}).status_code


def test_each_scope_signs_in_or_not_and_no_key_leaks(guarded, page):
    keys = {scope: guarded.store.keys.create("", scope, None)[1] for scope in ("predict", "read")}
    server = guarded.processes[0]
    for key in keys.values():
        wait_for(lambda key=key: status_with(server, key) != 401, "the key to be known")
    for slope in (2, 3):
        server.api.import_line("line", slope)
    urls = []
    page.on("request", lambda request: urls.append(request.url))

    page.goto(f"{server.url}/console/models/line")
    for key, refusal in (("wrong", "unknown"), (keys["predict"], "may only predict")):
        sign_in(page, key)
        expect(page.get_by_role("alert")).to_contain_text(refusal)
    sign_in(page, keys["read"])
    page.locator("[data-feature=x]").fill("7")
    press(page, "Predict")
    expect(page.locator("output strong")).to_have_text("y = 21")
    expect_plots(page, 1)
    page.get_by_role("link", name="Compare versions").click()
    expect(page.get_by_role("link", name="Version 1")).to_be_visible()
    expect(page.get_by_role("button")).to_have_text(["Sign out"])

    press(page, "Sign out")
    page.wait_for_url(f"{server.url}/")
    sign_in(page, ADMIN)
    file = {"name": "t.csv", "mimeType": "text/csv", "buffer": b"x,y\n1,2\n2,4,9\n3,7\n4,8\n"}
    page.locator("[type=file]").set_input_files(file)
    expect(page.locator("#upload .failure")).to_contain_text(re.compile("row 3", re.IGNORECASE))
    page.get_by_label(re.compile(r"^\s*skip_rows")).fill("3")
    press(page, "Read the file")
    expect(page.get_by_text("3 rows · 2 columns")).to_be_visible()
    drop(page, "t.csv", "x,y\n1,2\n2,4\n3,7\n4,8\n")
    expect(page.get_by_text("4 rows · 2 columns")).to_be_visible()

    assert not page.context.cookies()
    assert all(url.removeprefix("blob:").startswith(server.url) for url in urls)
    wait_for(lambda: any(event["route"] == "/datasets" for event in server.events("request")), "the log to catch up")
    assert not any(key in " ".join(urls) + server.log() for key in (ADMIN, *keys.values()))

    for path in ("/", "/console/models/line", "/console/models/line/versions", "/console/datasets/t", "/console/jobs"):
        for key, status in ((None, 200), ("wrong", 401), (keys["predict"], 403)):
            with Api(server.url, key) as stranger:
                answer = stranger.get(path)
            assert (answer.status_code, re.findall("<h1>(.*?)</h1>", answer.text)) == (status, ["Sign in"])


def test_a_read_key_is_told_what_it_lacks_and_a_revoked_one_is_sent_to_sign_in(api, guarded, page):
    server, name = guarded.processes[0], unique()
    key_id, key = guarded.store.keys.create("", "read", None)
    server.api.import_line(name, 2)
    server.api.upload("x,y\n1,2\n2,4\n", name=name)
    wait_for(lambda: status_with(server, key) == 200, "the key to be known")
    skip_plots(page)
    page.goto(f"{server.url}/console/datasets/{name}")
    sign_in(page, key)
    shows(page, "p", "Seeing its first rows needs a key with the scope rows")
    shows(page, "p", "Fitting a model, or deleting the dataset, needs a key with the scope admin")
    assert not page.get_by_role("region", name="First rows").count()

    steps = np.arange(60)
    series = api.fit({"t": steps, "y": steps + 200 * (steps % 2) + steps**2 % 7 / 7}, "y", time="t", season=2)
    exported = ok(api.get(f"/models/{series['name']}/export"))
    ok(server.api.post("/models/import", json=exported | {"name": series["name"]}), 201)
    picture = drawn_plot(page, "forecast", lambda: page.goto(f"{server.url}/console/models/{series['name']}"))
    history = re.search(f'<g id="{ROW_MARK}.*?<path d="(.*?)"', picture, re.DOTALL)[1]
    heights = [float(height) for height in history.split()[2::3]]
    assert len(heights) > 1
    assert heights == sorted(heights, reverse=True)  # Means over time only rise; those by value would zigzag.

    page.goto(f"{server.url}/console/models/{name}")
    page.fill("[data-feature=x]", "7")
    guarded.store.keys.revoke(key_id)
    wait_for(lambda: status_with(server, key) == 401, "the key to be forgotten")
    page.evaluate("document.querySelector('#predict')?.requestSubmit()")
    shows(page, "#sign-in", "revoked")
    sign_in(page, ADMIN)
    until(page, "document.querySelector('[data-feature=x]').value == '7'")
