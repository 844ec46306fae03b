from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from service.errors import Conflict
from service.settings import Settings
from service.store.migrate import SCRIPTS
from service.store.store import Store
from service.store.tables import REVISION, metadata


def test_migrations_make_exactly_the_tables(store):
    assert ScriptDirectory(str(SCRIPTS)).get_current_head() == REVISION
    with store.database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_processes_that_start_together_migrate_once(each_new_site):
    def migrate(_):
        with closing(Store(Settings(**each_new_site.settings))) as store:
            store.migrate()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(migrate, range(4)))
    assert each_new_site.sql("SELECT * FROM alembic_version") == [(REVISION,)]


def test_a_database_from_a_later_release_is_refused(site):
    site.sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(Conflict, match="Upgrade Fitline"):
        site.store.migrate()


def test_sqlite_commits_are_durable(site):
    assert site.sql("PRAGMA journal_mode") == [("wal",)]
    assert site.sql("PRAGMA synchronous") == [(2,)]
