"""What the browser tests do and wait for. Those that take a `tab` work in either browser."""

import json
import time
from contextlib import suppress

from playwright.sync_api import Error, expect

from tests.support.conditions import wait_for

ADMIN = "a-long-secret-for-this-test"


def until(tab, condition):
    def holds():
        time.sleep(0.05)
        # A page that is being replaced cannot answer.
        with suppress(Error, RuntimeError):
            return tab.evaluate(condition)

    wait_for(holds, condition)


def shows(tab, selector, text=""):
    matches = f"(found) => found.checkVisibility() && found.innerText.includes({json.dumps(text)})"
    until(tab, f"[...document.querySelectorAll({json.dumps(selector)})].some({matches})")


def sign_in(tab, key):
    shows(tab, "#sign-in")
    tab.fill("#sign-in input", key)
    tab.click("#sign-in button")


def drop(page, name, text, place=".drop"):
    page.wait_for_load_state("domcontentloaded")
    files = page.evaluate_handle(
        "([name, text]) => { const t = new DataTransfer(); t.items.add(new File([text], name)); return t; }",
        [name, text],
    )
    page.dispatch_event(place, "drop", {"dataTransfer": files})


def press(page, name):
    page.wait_for_load_state("domcontentloaded")  # A test can press before the page is drawn, and so before its script.
    page.get_by_role("button", name=name, exact=True).press("Enter")


def expect_plots(page, count):
    expect(page.locator("figure:not([aria-busy])")).to_have_count(count)
    page.wait_for_function("() => [...document.images].every((image) => image.complete)")
    drawn = page.locator("figure").evaluate_all("(all) => all.map((f) => f.querySelector('img')?.naturalWidth > 0)")
    assert drawn == [True] * count
    assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")


def skip_plots(page):
    """Drawing them would be most of a test's work."""
    page.route("**/plots/*", lambda route: route.fulfill(status=422, json={"detail": "Not drawn."}))


def drawn_plot(page, plot, act):
    """The SVG of this plot, as the page shows it after `act`. The others stay skipped."""
    pictures = []

    def keep(route):
        answer = route.fetch()
        pictures.append(answer.text())
        route.fulfill(response=answer)

    page.route(f"**/plots/{plot}*", keep, times=1)
    act()
    expect(page.locator(f'figure[data-plot*="/plots/{plot}"] img')).to_be_visible()
    return pictures[0]
