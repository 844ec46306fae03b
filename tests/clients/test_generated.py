import re
import shutil
import sys
from pathlib import Path

import httpx

from tests.support.conditions import require

HERE = Path(__file__).parent


def test_python(user, tmp_path):
    description, package = user.save_description(tmp_path), tmp_path / "fitline_client"
    generate = ["openapi-python-client", "generate", "--meta", "none", "--fail-on-warning"]
    user.run(*generate, "--path", description, "--output-path", package)
    (tmp_path / "example.py").write_text(user.example("Python"))
    user.check_example_output(user.run(sys.executable, shutil.copy(HERE / "python" / "checks.py", tmp_path)))


def test_typescript(user, tmp_path):
    node, source = require(shutil.which("node"), "Node.js"), HERE / "typescript"
    tools = source / "node_modules" / ".bin"
    require(tools.is_dir(), "the npm packages that `make test` installs")
    (tmp_path / "node_modules").symlink_to(tools.parent)
    user.run(tools / "openapi-typescript", user.save_description(tmp_path), "--output", tmp_path / "fitline.d.ts")
    (tmp_path / "main.mts").write_text(user.example("TypeScript") + (source / "checks.ts").read_text())
    shutil.copy(source / "tsconfig.json", tmp_path)
    user.run(tools / "tsc", "--project", tmp_path)
    user.check_example_output(user.run(node, tmp_path / "main.mjs"))


def test_the_interactive_page_loads_nothing_from_elsewhere(user):
    page = httpx.get(f"{user.url}/docs", trust_env=False).text
    addresses = re.findall(r"""(?:src=|href=|url: )["']([^"']+)""", page)
    assert len(addresses) >= 3
    for address in addresses:
        assert re.match("/[^/]", address)
        assert httpx.get(user.url + address, trust_env=False).status_code == 200
    assert '"validatorUrl": null' in page
