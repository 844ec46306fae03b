"""The ways in which Fitline is installed, deployed and restored. No container is started."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from tests.support.client import ok
from tests.support.conditions import require, wait_for
from tests.support.site import FITLINE, Site

ROOT = Path(__file__).parents[1]
LINE = {"x": [1, 2, 3], "y": [3, 5, 7]}


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def assert_does_the_main_job(api):
    assert api.predict(api.fit(LINE, "y", name="m"), [{"x": 10}])["predictions"] == pytest.approx([21])


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_does_the_main_job(tmp_path, source):
    """From only the files that the Dockerfile copies."""
    project, environment, uv = tmp_path / "project", tmp_path / "environment", FITLINE.with_name("uv")
    project.mkdir()
    for name in re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, project / name)
    shutil.copy(ROOT / ".gitignore", project)
    if source == "wheel":
        run(uv, "build", "--wheel", "--python", sys.executable, cwd=project)
        [requirement] = (project / "dist").glob("*.whl")
    else:
        author = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "core.hooksPath=/dev/null"]
        for command in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Test"]):
            run("git", *command, cwd=project)
        requirement = f"fitline @ git+{project.as_uri()}"
    run(uv, "venv", "--python", sys.executable, environment)
    run(uv, "pip", "install", "--no-deps", "--compile-bytecode", "--python", environment, requirement)
    shutil.rmtree(project)
    # Dependencies are borrowed. Their folder's own .pth files, which point at the checkout, are not read.
    [packages] = environment.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    with closing(Site(tmp_path / "site", command=environment / "bin" / "fitline")) as site:
        (site.folder / "service").mkdir()
        (site.folder / "service" / "__init__.py").write_text("raise SystemExit('imported a stranger')")
        assert_does_the_main_job(site.serve().api)


def test_the_compose_files_commands_work_as_processes(tmp_path, postgres):
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]

    def locally(command, port=0):
        swaps = {"0.0.0.0": "127.0.0.1", "8000": str(port), "/tmp/alive": str(tmp_path / "alive")}
        return [re.sub("|".join(map(re.escape, swaps)), lambda match: swaps[match[0]], word) for word in command]

    with closing(Site(tmp_path, postgres.new_database(), api_key="secret")) as site:
        worker_check = ["sh", "-c", *locally(services["worker"]["healthcheck"]["test"][1:])]
        assert subprocess.run(worker_check, capture_output=True).returncode != 0
        worker = site.worker(*locally(services["worker"]["command"])[2:])
        server = site.serve(*locally(services["api"]["command"])[2:])
        assert_does_the_main_job(server.api)

        api_check = json.loads(re.search(r"^ +CMD (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)[1])
        run(sys.executable, *locally(api_check, server.port)[1:])
        wait_for(lambda: subprocess.run(worker_check).returncode == 0, "the worker to be healthy")
        assert [server.stop(), worker.stop()] == [0, 0]


def test_the_documented_backup_restores_everything(each_new_site, tmp_path, request):
    site = each_new_site
    kind = "Postgres" if site.database_url else "SQLite"
    section = (ROOT / "docs" / "backup.md").read_text().split(f"## {kind}\n")[1]
    back_up, restore = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)[:2]
    if site.database_url:
        postgres = request.getfixturevalue("postgres")
        tools, empty_database = postgres.binaries, postgres.new_database()
    else:
        tools, empty_database = Path(require(shutil.which("python3"), "python3 on PATH")).parent, None

    def follow(script, site):
        environment = site.environment()
        run("sh", "-ec", script, cwd=tmp_path, env=environment | {"PATH": f"{tools}:{environment['PATH']}"})

    api = site.serve().api
    model = api.fit(LINE, "y", name="old")
    follow(back_up, site)
    site.close()
    shutil.rmtree(site.data_dir)

    with closing(Site(tmp_path / "restored", empty_database)) as restored:
        follow(restore, restored)
        api = restored.serve().api
        assert ok(api.get("/models/old")) == model
        assert api.predict("old", [{"x": 10}])["predictions"] == pytest.approx([21])
        assert api.fit(ok(api.get(f"/datasets/{model['dataset']}")), "y", name="old")["version"] == 2
