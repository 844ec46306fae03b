"""Real clients, run as docs/clients.md shows, against a server that needs a key."""

import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.client import ok
from tests.support.site import Site

ROOT = Path(__file__).parents[2]
KEY = "a-key-for-the-client-tests"


class User:
    """Someone who follows the manual."""

    def __init__(self, server, warehouse):
        self.api, self.url, self.warehouse = server.api, server.url, warehouse

    def example(self, heading):
        section = (ROOT / "docs" / "clients.md").read_text().split(f"\n## {heading}")[1]
        code = re.search(r"```(?:python|ts)\n(.*?)```", section, re.DOTALL)[1]
        return code.replace("localhost:8000", self.url.removeprefix("http://"))

    def save_description(self, folder):
        (folder / "openapi.json").write_bytes(self.api.get("/openapi.json").content)
        return folder / "openapi.json"

    def run(self, *command):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        environment = {"PATH": path, "FITLINE_API_KEY": KEY}
        done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=240)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def check_example_output(self, printed):
        """The SDK examples print a prediction with its bounds."""
        expected = self.api.predict("stock", [{"temperature": 31}], interval="prediction")
        assert list(map(float, printed.split())) == [expected[key][0] for key in ("predictions", "lower", "upper")]
        assert ok(self.api.get("/models/stock"))["solver"] == "qr"


@pytest.fixture(scope="session")
def user(tmp_path_factory):
    warehouse = tmp_path_factory.mktemp("warehouse")
    with closing(Site(tmp_path_factory.mktemp("clients"), api_key=KEY, register_prefixes=warehouse)) as site:
        yield User(site.serve(), warehouse)
