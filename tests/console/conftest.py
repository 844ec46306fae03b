import shutil
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.firefox import Firefox
from tests.console.steps import ADMIN
from tests.support.conditions import require
from tests.support.site import Site

expect.set_options(timeout=60_000)

# Chromium draws parts of each window as web pages of its own, which takes more work than most tests do.
_OWN_PAGES = "WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI,WebUIReloadButton,PreloadTopChromeWebUI"
# The list takes the place of Playwright's, so it repeats those of that one which matter here.
_UNWANTED = (
    "SpareRendererForSitePerProcess,PaintHolding,AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,"
    "HttpsUpgrades,MediaRouter,OptimizationHints,NetworkTimeServiceQuerying,PreconnectToSearch"
)
_ARGUMENTS = [
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--disable-quic",
    f"--disable-features={_OWN_PAGES},{_UNWANTED}",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


# Not for the session: while Playwright runs, this thread cannot start an event loop.
@pytest.fixture(scope="package")
def browser():
    chromium = require(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_ARGUMENTS)


@pytest.fixture
def page(browser):
    """A tab of phone width, which fails its test on a dialog, a script error, or a breach of the page's policy."""
    context = browser.new_context(viewport={"width": 375, "height": 720})
    context.set_default_timeout(60_000)
    page, faults = context.new_page(), []
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    yield page
    context.close()
    assert not faults


@pytest.fixture(params=["chromium", "firefox"])
def tab(request, tmp_path_factory):
    """A tab in each browser in turn."""
    if request.param == "chromium":
        yield request.getfixturevalue("page")
        return
    program = require(shutil.which("firefox-esr") or shutil.which("firefox"), "Firefox")
    with closing(Firefox(program, tmp_path_factory.mktemp("firefox"))) as firefox:
        yield firefox.connect()


@pytest.fixture(scope="package")
def guarded(tmp_path_factory):
    """It has no worker, so a job waits until the test ends it."""
    with closing(Site(tmp_path_factory.mktemp("guarded"), api_key=ADMIN)) as site:
        site.serve("--no-worker")
        yield site
