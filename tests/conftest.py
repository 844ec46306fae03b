"""Shared servers last for the session, so tests on them use names of their own (`client.unique`)."""

import compileall
import gc
from contextlib import closing
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support.conditions import require  # noqa: E402
from tests.support.postgres import Postgres, postgres_binaries  # noqa: E402
from tests.support.site import Site  # noqa: E402

DATABASES = ["sqlite", "postgres"]


def pytest_configure(config):
    """Where PYTHONDONTWRITEBYTECODE is set, as in many images, each process of each test would compile the service."""
    for package in ("service", "migrations"):
        compileall.compile_dir(config.rootpath / package, quiet=2)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the test files import stays to the end, and need not be walked by the garbage collector."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="session")
def reference():
    folder = Path(__file__).resolve().parents[2] / "shared" / "reference"
    require(folder.is_dir(), "the reference data in ../shared/reference")
    return folder


@pytest.fixture(scope="session")
def postgres():
    with closing(Postgres(require(postgres_binaries(), "Postgres (initdb and pg_ctl)"))) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def sqlite_site(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("sqlite"))) as site:
        site.serve()
        yield site


@pytest.fixture(scope="session")
def postgres_site(tmp_path_factory, postgres):
    with closing(Site(tmp_path_factory.mktemp("postgres"), postgres.new_database())) as site:
        site.serve()
        yield site


@pytest.fixture(params=DATABASES)
def each_site(request):
    """The shared site on each database in turn."""
    return request.getfixturevalue(f"{request.param}_site")


@pytest.fixture(scope="session")
def api(sqlite_site):
    """A client of the shared server, for tests in which the database does not matter."""
    return sqlite_site.processes[0].api


@pytest.fixture
def each_api(each_site):
    """A client of the shared server on each database in turn."""
    return each_site.processes[0].api


@pytest.fixture
def site(tmp_path):
    """An empty site on SQLite, with nothing running."""
    with closing(Site(tmp_path / "site")) as site:
        yield site


@pytest.fixture(params=DATABASES)
def each_new_site(request, tmp_path):
    """An empty site on each database in turn."""
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None
    with closing(Site(tmp_path / "site", url)) as site:
        yield site


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A failed test shows the errors that its servers logged."""
    report = yield
    if report.failed:
        for site in {value for value in getattr(item, "funcargs", {}).values() if isinstance(value, Site)}:
            for process in site.processes:
                lines = [line for line in process.log().splitlines() if '"level":"info"' not in line]
                report.sections.append((str(process.log_path), "\n".join(lines[-20:])))
    return report
