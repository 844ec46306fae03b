import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.conditions import require

expect.set_options(timeout=60_000)


# Not for the session: while Playwright runs, this thread cannot start an event loop.
@pytest.fixture(scope="module")
def browser():
    chromium = require(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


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
