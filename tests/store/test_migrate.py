from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from service.errors import Conflict, Invalid
from service.settings import Settings
from service.store.checksums import ModelDamaged
from service.store.files import sync_to_disk
from service.store.migrate import SCRIPTS, VERSION_TABLE, migrate
from service.store.store import Store
from service.store.tables import REVISION, metadata
from tests.support.client import unique
from tests.support.site import Site
from tests.support.stored import flip, new_version


def test_migrations_make_exactly_the_tables(store):
    assert ScriptDirectory(str(SCRIPTS)).get_current_head() == REVISION
    with store.database.read() as connection:
        found = compare_metadata(
            MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE}), metadata
        )
    only_on_postgres = ["stored_groups_by_number"] if connection.dialect.name == "sqlite" else []
    assert [difference[1].name for difference in found] == only_on_postgres


def test_processes_that_start_together_migrate_once(each_new_site):
    def start(_):
        with closing(Store(Settings(**each_new_site.settings))) as store:
            store.migrate()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(start, range(4)))
    assert each_new_site.sql("SELECT * FROM fitline_version") == [(REVISION,)]


def test_a_database_from_a_later_release_is_refused(site):
    site.sql("UPDATE fitline_version SET version_num = '9999'")
    with pytest.raises(Conflict, match="Upgrade Fitline"):
        site.store.migrate()


def test_sqlite_commits_are_durable(site):
    assert site.sql("PRAGMA journal_mode") == [("wal",)]
    assert site.sql("PRAGMA synchronous") == [(2,)]
    assert site.sql("PRAGMA fullfsync") == [(1,)]


def test_files_are_flushed_from_the_drives_cache_where_that_takes_a_call_of_its_own(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr("fcntl.F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr("fcntl.fcntl", lambda _, command: calls.append(command))
    sync_to_disk(tmp_path)
    assert calls == [51]


def test_an_old_sqlite_is_refused_at_the_start(site, monkeypatch):
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 34, 1))
    with pytest.raises(Invalid, match=r"needs 3\.35"):
        _ = site.store


def test_released_groups_keep_their_rows_and_readers_and_models_get_checksums(each_new_site):
    site, reader = each_new_site, unique("reader").replace("-", "_")
    with closing(Store(Settings(**site.settings))) as store:
        migrate(store.database, "0004")
    run_sql(
        site,
        "INSERT INTO versions (model, version, origin, solver, target, created_at, report)"
        " VALUES ('m', 1, 'fit', 'qr', 'y', '2026-01-01 00:00:00', '{')",
        "INSERT INTO model_parts SELECT 'm', 1, 0, CAST('bytes' AS %s)" % ("bytea" if site.database_url else "blob"),
        "INSERT INTO model_groups VALUES ('m', 1, 0, 'north', NULL, NULL)",
        "INSERT INTO group_coefficients (model, version, group_number, position, term) VALUES ('m', 1, 0, 0, 'x')",
        "CREATE VIEW mine AS SELECT version, group_key, term"
        " FROM model_groups JOIN group_coefficients USING (model, version, group_number)",
        *([f"CREATE ROLE {reader}; GRANT SELECT ON group_coefficients TO {reader}"] if site.database_url else []),
    )
    assert site.store.models.encoded("m", 1) == b"bytes"
    assert site.sql("SELECT * FROM mine") == [(1, "north", "x")]
    if site.database_url:
        assert site.sql(f"SELECT has_table_privilege('{reader}', 'group_coefficients', 'SELECT')") == [(True,)]
    with pytest.raises(ModelDamaged):  # Its report and its model were damaged before there were checksums.
        site.store.models.get("m@1")
    with pytest.raises(ModelDamaged):
        site.store.models.load("m", 1)
    flip(site, "model_parts.data", "m", 1)
    with pytest.raises(ModelDamaged):
        site.store.models.encoded("m", 1)


def run_sql(site, *statements):
    """Without migrating first."""
    with closing(Store(Settings(**site.settings))) as store, store.database.read() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def test_another_applications_migrations_are_left_alone(each_new_site):
    site = each_new_site
    run_sql(site, "CREATE TABLE alembic_version (version_num text)", "INSERT INTO alembic_version VALUES ('0001')")
    assert site.store.models.add(new_version(), None) == 1
    assert site.sql("SELECT * FROM alembic_version") == [("0001",)]


def test_another_applications_table_of_the_same_name_is_named(each_new_site):
    run_sql(each_new_site, "CREATE TABLE jobs (title text)")
    with closing(Store(Settings(**each_new_site.settings))) as store, pytest.raises(Conflict, match="jobs"):
        store.migrate()


def test_a_user_who_may_not_create_tables_is_told_so(site, postgres):
    url, user = postgres.new_database(), unique("user").replace("-", "_")
    with psycopg.connect(url) as connection:
        connection.execute(f"CREATE ROLE {user} LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    result = site.run("migrate", database_url=url.replace("fitline@", f"{user}@"))
    assert result.returncode == 1
    assert "fitline: The database refused to create" in result.stderr
    assert "permission denied for schema public" in result.stderr


def test_a_schema_of_its_own_avoids_another_applications_tables(tmp_path, postgres):
    url = postgres.new_database() + "?options=-csearch_path%3Down,public"
    with closing(Site(tmp_path, url)) as site:
        run_sql(site, "CREATE TABLE public.jobs (title text)", "CREATE SCHEMA own")
        assert site.store.jobs.page(None, None, None, 10) == ([], None)


def test_a_copy_made_by_hand_gets_its_write_ahead_log_back(site):
    with closing(Site(site.folder / "copy")) as copy:
        copy.data_dir.mkdir()
        site.sql("VACUUM INTO :path", path=str(copy.data_dir / "fitline.db"))
        assert copy.sql("PRAGMA journal_mode") == [("wal",)]
