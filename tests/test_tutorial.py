"""Runs the tutorial's commands, and holds their answers to what it prints."""

import json
import re
import shutil
import subprocess
from decimal import Decimal
from pathlib import Path

from tests.support.conditions import require

ROOT = Path(__file__).resolve().parents[1]
STEP = re.compile(r"```sh\n(.*?)```\n(?:```json\n(.*?)```)?", re.DOTALL)


def shortened(answer, like):
    """The answer with only the fields and digits that the tutorial shows."""
    if isinstance(like, dict):
        return {key: shortened(answer[key], like[key]) for key in like}
    if isinstance(like, list):
        return [shortened(*pair) for pair in zip(answer, like, strict=True)]
    return Decimal(answer).quantize(like) if isinstance(like, Decimal) else answer


def test_the_commands_give_the_answers_shown(site, tmp_path):
    require(shutil.which("curl"), "curl")
    server = site.serve()
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    steps = STEP.findall((ROOT / "docs" / "tutorial.md").read_text())
    assert len(steps) >= 8
    for commands, shown in steps:
        script = 'curl() { command curl --fail --noproxy "*" "$@"; }\n' + commands.replace(":8000", f":{server.port}")
        run = subprocess.run(["sh", "-ec", script], cwd=tmp_path, capture_output=True, text=True, timeout=120)
        assert run.returncode == 0, commands + run.stderr
        if shown:
            expected = json.loads(shown, parse_float=Decimal)
            assert shortened(json.loads(run.stdout), expected) == expected, commands
    assert (tmp_path / "forecast.png").read_bytes().startswith(b"\x89PNG")
    assert "Residuals" in (tmp_path / "residuals.svg").read_text()
