"""A database that is locked, frozen, pooled, or named in one of libpq's other ways."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from urllib.parse import quote

import psycopg
import pytest
from sqlalchemy.exc import DBAPIError

from service.errors import Invalid
from service.store.backend import DatabaseDown
from service.store.postgres import _BEGIN, Postgres
from tests.support.client import ok, unique
from tests.support.conditions import wait_for
from tests.support.relay import free_port
from tests.support.site import Site
from tests.support.stored import new_version


def test_writers_behind_a_held_lock_leave_reads_alone_and_only_so_many_wait(site, monkeypatch):
    monkeypatch.setattr("service.store.database._STUCK_SECONDS", 0.1)
    store = site.store
    with ThreadPoolExecutor(30) as threads, closing(sqlite3.connect(site.data_dir / "fitline.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        writes = [threads.submit(store.keys.create, "", "read", None) for _ in range(30)]
        wait_for(lambda: sum(write.done() for write in writes) == 13, "the excess to be refused")
        assert store.database.engine.pool.checkedout() == 1
        assert store.keys.all() == []
    assert sum(isinstance(write.exception(), DatabaseDown) for write in writes) == 13
    assert len(store.keys.all()) == 17


def test_sqlites_log_is_copied_once_it_is_long_and_does_not_grow(site):
    file, log = (site.data_dir / name for name in ("fitline.db", "fitline.db-wal"))
    for count in range(1, 7):
        with site.store.database.write() as connection:
            connection.exec_driver_sql(f"CREATE TABLE filler{count} AS SELECT zeroblob(5000000)")
        assert log.stat().st_size < 12e6
    assert file.stat().st_size > 20e6


def test_a_writer_outwaits_another_process_that_holds_the_postgres_lock(tmp_path, postgres, monkeypatch):
    monkeypatch.setattr("service.store.postgres._BEGIN", _BEGIN.replace("'2s'", "'200ms'"))
    url = postgres.new_database()
    with closing(Site(tmp_path, url)) as site, closing(Site(tmp_path, url)) as other, ThreadPoolExecutor(1) as thread:
        keys, waits = site.store.keys, set()
        with other.store.database.write():
            write = thread.submit(keys.create, "", "read", None)
            query = "SELECT waitstart FROM pg_locks WHERE NOT granted AND waitstart IS NOT NULL"
            wait_for(lambda: waits.update(other.sql(query)) or len(waits) > 1, "a second try")
        assert write.result()[0] == keys.all()[0].id


def test_every_call_to_a_frozen_postgres_fails_and_then_it_is_used_again(tmp_path, postgres):
    with closing(Site(tmp_path, postgres.new_database() + "?connect_timeout=2")) as site:
        store = site.store
        with ThreadPoolExecutor(8) as threads, postgres.frozen():
            with pytest.raises(DatabaseDown), store.database.read(patience=0.2) as connection:
                connection.exec_driver_sql("SELECT 1")
            calls = [threads.submit(store.keys.all) for _ in range(4)]
            calls += [threads.submit(store.keys.create, "", "read", None) for _ in range(4)]
            assert all(isinstance(call.exception(30), DatabaseDown) for call in calls)
        store.keys.create("", "read", None)
        assert len(store.keys.all()) == 1


def test_fits_and_updates_work_behind_pgbouncer(tmp_path, postgres):
    with postgres.pooled(postgres.new_database()) as url, closing(Site(tmp_path, url)) as site:
        server = site.serve()
        api, table = server.api, {"x": [1, 2, 3], "y": [3, 5, 7]}
        dataset = api.upload(table)
        with ThreadPoolExecutor(8) as threads:
            jobs = threads.map(lambda _: ok(api.try_fit(dataset, "y", name="m"), 201), range(8))
            assert sorted(job["version"] for job in jobs) == list(range(1, 9))
        assert ok(api.post("/models/m/observations?wait=60", content="x,y\n4,9\n"), 201)["version"] == 9
        # No notification gets through, so the server has to find this change by itself.
        site.store.aliases.set("m", "live", 2)
        wait_for(lambda: api.predict("m", [{"x": 10}])["version"] == 2, "the rollback")
        assert '"level":"error"' not in server.log()


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://fitline@127.0.0.1:{closed},127.0.0.1:{port}/{name}?target_session_attrs=read-write",
        "postgres://fitline@{quoted_folder}:{port}/{name}",
        "postgresql:///{name}?host={folder}&port={port}&user=fitline",
        "postgresql+psycopg://fitline@127.0.0.1:{port}/{name}",
    ],
)
def test_libpqs_urls_connect(postgres, form):
    folder = str(postgres.folder)
    parts = {"closed": free_port(), "port": postgres.port, "folder": folder, "quoted_folder": quote(folder, safe="")}
    engine = Postgres(form.format(name="postgres", **parts)).engine
    with engine.connect() as connection:
        assert connection.exec_driver_sql("SELECT current_database()").scalar() == "postgres"
    engine.dispose()


def test_a_password_is_read_whole_and_never_echoed():
    for written, meant in {"a/b+c=": "a/b+c=", "a%40b": "a@b", "100%": "100%", "a?b": "a?b"}.items():
        assert Postgres(f"postgresql://me:{written}@127.0.0.1/db").parameters["password"] == meant
    with pytest.raises(Invalid) as refusal:
        Postgres("postgresql://me:hunter2@127.0.0.1/db?nonsense=1")
    assert "hunter2" not in refusal.value.detail


def test_the_cause_of_a_database_error_is_logged_once_and_without_values(each_new_site, caplog):
    store = each_new_site.store
    caplog.set_level("WARNING", "fitline")
    for statement in ["SELECT * FROM nowhere"] * 2 + ["INSERT INTO models VALUES ('secret', 1, 0, 0)"] * 2:
        with suppress(DatabaseDown, DBAPIError), store.database.write() as connection:
            connection.exec_driver_sql(statement)
    missing, repeated = (record.fields["cause"] for record in caplog.records if record.msg == "database error")
    assert "nowhere" in missing
    assert "unique" in repeated.lower()
    assert "secret" not in repeated


def test_names_are_listed_by_code_point_whatever_the_collation(tmp_path, postgres):
    name, names = unique("icu").replace("-", "_"), ["A-b", "B", "a", "a-c", "a_a", "ab"]
    with psycopg.connect(postgres.url("postgres"), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'")
    with closing(Site(tmp_path, postgres.url(name))) as site:
        for model in names:
            site.store.models.add(new_version(model, alias=None), None)
            site.store.aliases.set("A-b", model, 1)
        first, cursor = site.store.models.page(None, 3)
        assert [model.name for model in first + site.store.models.page(cursor, 3)[0]] == names
        assert list(first[0].aliases) == site.store.models.get("A-b@1").aliases == names
