"""Runs the examples of the README and the reference pages, and follows their links."""

import re
import shutil
from contextlib import closing

import pytest

from tests.support.conditions import require
from tests.support.manual import ROOT, STEP, follow
from tests.support.site import Site

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
# These have tests of their own, or no example that a plain server can run.
NOT_RUN = re.compile("api|architecture|backup|clients|keys|operations|performance|scaling|settings|tutorial")
WITH_EXAMPLES = [ROOT / "README.md", *(page for page in sorted(ROOT.glob("docs/*.md")) if not NOT_RUN.match(page.stem))]


def examples(page):
    """The page's steps that only call the server."""
    steps = STEP.findall(page.read_text())
    return [(commands, shown) for commands, shown in steps if commands.startswith(("curl ", "printf "))]


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """A server's port and a folder to work in, after the example of api.md, on which other pages build."""
    require(shutil.which("curl"), "curl")
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(ROOT / "examples", folder / "examples")
    with closing(Site(folder / "site")) as site:
        port = site.serve().port
        follow(examples(ROOT / "docs" / "api.md"), port, folder)
        yield port, folder


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.stem)
def test_a_pages_examples_give_the_answers_shown(page, reader):
    assert examples(page)
    follow(examples(page), *reader)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
