"""A lost connection, and Back after a rollback or a sign-out, in Chromium and in Firefox."""

from contextlib import closing

from tests.console.steps import ADMIN, shows, sign_in, until
from tests.support.client import ok, unique
from tests.support.relay import Relay


def test_a_lost_connection_then_back_after_a_rollback_and_a_sign_out(guarded, tab, tmp_path):
    server, name = guarded.processes[0], unique()
    api, file = server.api, tmp_path / f"{name}.csv"
    file.write_text("x,y\n1,2\n2,4\n3,7\n4,8\n")

    def while_cut_off(selector):
        relay.cut()
        tab.click(selector)
        shows(tab, "#offline", "Reconnecting")
        relay.mend()

    def jobs():
        return [job["status"] for job in ok(api.get("/jobs", params={"model": name}))["items"]]

    with closing(Relay(server.port)) as relay:
        site = f"http://127.0.0.1:{relay.port}"
        tab.goto(site)
        sign_in(tab, ADMIN)
        shows(tab, ".drop")
        tab.set_input_files("[type=file]", file)
        shows(tab, "#features:not([inert]) :checked")
        while_cut_off("#fit > button")
        shows(tab, "#fit .progress", "Waiting for a worker")
        while_cut_off("#fit .progress button")
        shows(tab, "#fit .failure", "It was cancelled.")
        assert jobs() == ["cancelled"]

        tab.click("#fit > button")
        shows(tab, "#fit .progress", "Waiting for a worker")
        tab.evaluate("location.reload()")
        shows(tab, "#jobs", "is waiting for a worker")
        shows(tab, "#fit .progress", "Waiting for a worker")
        tab.click("#fit > button")
        tab.click("#fit .progress button")
        shows(tab, "#fit .failure", "It was cancelled.")
        assert jobs() == ["cancelled"] * 2
        until(tab, "document.querySelector('#jobs').innerText.match(/was cancelled/g).length == 2")

        for slope in (2, 3):
            api.import_line(name, slope)
        tab.goto(f"{site}/console/models/{name}@2")
        shows(tab, "h1", "live")
        tab.fill("[data-feature=x]", "7")
        tab.click(".heading a")
        shows(tab, "h2", "Version 2 is live")
        while_cut_off("button[value='1']")
        shows(tab, "h2", "Version 1 is live")
        assert len(ok(api.get(f"/models/{name}/history"))["items"]) == 3

        tab.evaluate("history.back()")
        until(tab, "document.querySelector('[data-feature=x]').value == '7'")
        assert tab.evaluate("document.querySelector('h1').innerText") == f"{name} version 2"

        tab.click("nav button")
        until(tab, "location.pathname == '/' && !document.querySelector('#sign-in').hidden")
        tab.evaluate("history.back()")
        until(tab, "location.pathname != '/' && !document.querySelector('#sign-in').hidden")
        assert name not in tab.evaluate("document.documentElement.outerHTML + JSON.stringify(sessionStorage)")
