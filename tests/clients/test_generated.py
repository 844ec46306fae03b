import json
import re
import shutil
import sys
from pathlib import Path

import httpx
import jsonschema_rs

from tests.support.conditions import require

HERE = Path(__file__).parent


def test_python(user, tmp_path):
    description, package = user.save_description(tmp_path), tmp_path / "fitline_client"
    generate = ["openapi-python-client", "generate", "--meta", "none", "--fail-on-warning"]
    user.run(*generate, "--path", description, "--output-path", package)
    (tmp_path / "example.py").write_text(user.example("Python"))
    checks = shutil.copy(HERE / "python" / "checks.py", tmp_path)
    user.check_example_output(user.run(sys.executable, checks, user.warehouse, tmp_path / "answers.json"))

    spec, answers = (json.loads(path.read_text()) for path in (description, tmp_path / "answers.json"))
    operations = {operation["operationId"]: operation for path in spec["paths"].values() for operation in path.values()}
    driven = {name for name, status, _, _ in answers if status < 300}
    assert not operations.keys() - driven, "call each operation in tests/clients/python/checks.py"
    for schema in spec["components"]["schemas"].values():
        schema.setdefault("additionalProperties", False)  # Go's and Java's clients refuse a field that is not listed.
    for name, status, media_type, body in answers:
        responses = operations[name]["responses"]
        content = (responses.get(str(status)) or responses[f"{status // 100}XX"]).get("content", {"": None})
        assert media_type in content, name
        if media_type.endswith("json"):
            jsonschema_rs.validate(content[media_type]["schema"] | {"components": spec["components"]}, body)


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
