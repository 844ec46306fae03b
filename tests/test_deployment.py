"""The ways in which Fitline is installed and deployed. No container is started."""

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

from tests.support.conditions import wait_for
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


def test_what_trusts_any_caller_is_reached_only_by_holders_of_the_stores_secret():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    for name in ("store", "dask-scheduler", "dask-worker"):
        assert (services[name]["networks"], services[name].get("ports")) == (["scale"], None)
    inside = {name for name, service in services.items() if "scale" in service.get("networks", ())}
    assert inside == {name for name, service in services.items() if "AWS_SECRET_ACCESS_KEY" in service["environment"]}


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
