from contextlib import closing

from benchmarks.faults import survive_kills
from tests.support.postgres import Postgres
from tests.support.site import Site


def test_kills_lose_and_repeat_no_job_on_sqlite(site):
    assert "16 jobs ended once each" in survive_kills(site, None, jobs=16, burst=8)


def test_kills_and_a_restart_lose_and_repeat_no_job_on_postgres(tmp_path, postgres):
    with (
        closing(Postgres(postgres.binaries)) as cluster,
        closing(Site(tmp_path, cluster.url("postgres"))) as site,
    ):
        assert "16 jobs ended once each" in survive_kills(site, cluster, jobs=16, burst=8)
