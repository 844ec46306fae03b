"""Follows the manual as a reader would: runs a page's commands, and holds the answers to those that it prints."""

import json
import re
import subprocess
from decimal import Decimal
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
STEP = re.compile(r"```sh\n(.*?)```\n(?:```json\n(.*?)```)?", re.DOTALL)
"""A block of commands, and the last one's answer if it is shown."""
# Each answer ends its own line, so that a block's last one can be told from those before it.
_CURL = 'curl() { command curl --fail-with-body --noproxy "*" -w "\\n" "$@"; }\n'


def follow(steps, port, folder, environment=None):
    """Runs the steps in the folder, and gives the whole of each answer that is shown."""
    answers = []
    for commands, shown in steps:
        script = _CURL + commands.replace(":8000", f":{port}")
        run = subprocess.run(
            ["sh", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True, timeout=120
        )
        assert run.returncode == 0, commands + run.stdout + run.stderr
        if shown:
            answers.append(json.loads(run.stdout.splitlines()[-1]))
            expected = json.loads(shown, parse_float=Decimal, parse_int=Decimal)
            assert _shortened(answers[-1], expected) == expected, commands
    return answers


def _shortened(answer, like):
    """The answer with only the fields and digits that the page shows."""
    if isinstance(like, dict):
        return {key: _shortened(answer[key], like[key]) for key in like}
    if isinstance(like, list):
        return [_shortened(*pair) for pair in zip(answer, like, strict=True)]
    return Decimal(answer).quantize(like) if isinstance(like, Decimal) else answer
