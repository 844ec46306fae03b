"""Runs the tutorial's commands, and holds their answers to what it prints."""

import shutil

from tests.support.conditions import require
from tests.support.manual import ROOT, STEP, follow


def test_the_commands_give_the_answers_shown(site, tmp_path):
    require(shutil.which("curl"), "curl")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    steps = STEP.findall((ROOT / "docs" / "tutorial.md").read_text())
    assert len(steps) >= 8
    follow(steps, site.serve().port, tmp_path)
    assert (tmp_path / "forecast.png").read_bytes().startswith(b"\x89PNG")
    assert "Residuals" in (tmp_path / "residuals.svg").read_text()
