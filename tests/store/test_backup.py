"""Backups from and to each database. test_released.py restores those that were made by hand."""

from contextlib import closing

import pytest
from sqlalchemy import select

from service.errors import Conflict, Invalid
from service.settings import Settings
from service.store.backup import back_up, restore
from service.store.migrate import migrate
from service.store.store import Store
from service.store.tables import metadata
from tests.conftest import DATABASES
from tests.support.site import Site
from tests.support.stored import add_dataset, new_version


def settings_of(site):
    return Settings(**site.settings)


def contents(site):
    with site.store.database.read() as connection:
        rows = {name: set(connection.execute(select(table))) for name, table in metadata.tables.items()}
    return rows, {file.name: file.read_bytes() for file in (site.data_dir / "datasets").iterdir()}


def fill(site):
    store, dataset = site.store, add_dataset(site)
    store.keys.create("ci", "read", 2.5)
    for name in ("b", "a", "B", "a"):
        store.jobs.submit_fit(name, dataset.id, "{}", "request", None)
        store.leases.succeed(store.leases.claim(), new_version(name, encoded=bytes(range(256))), {})
    (source := site.folder / "rows").write_bytes(b"new rows")
    with store.loose_files.adding(source, "owner") as file_id:
        store.jobs.submit_update("a", file_id, "{}", "request", None)


@pytest.mark.parametrize("destination", DATABASES)
def test_a_backup_restores_every_row_and_file_to_either_database(each_new_site, destination, request, monkeypatch):
    monkeypatch.setattr("service.store.backup._ROWS_AT_ONCE", 3)
    site, folder = each_new_site, each_new_site.folder / "backup"
    fill(site)
    assert back_up(site.store, settings_of(site), folder) == []
    assert sorted(path.name for path in folder.iterdir()) == ["datasets", "fitline.db"]

    url = request.getfixturevalue("postgres").new_database() if destination == "postgres" else None
    with closing(Site(site.folder / "new", url)) as new:
        assert restore(new.store, settings_of(new), folder) == []
        assert contents(new) == contents(site)
        new.store.jobs.cancel(new.store.leases.claim().job)
        fill(new)
        assert new.store.models.get("a").version == 4
        assert url or new.sql("PRAGMA journal_mode") == [("wal",)]
        with pytest.raises(Conflict, match="already has"):
            restore(new.store, settings_of(new), folder)


def test_a_dataset_deleted_during_a_backup_is_in_it_whole(each_new_site, monkeypatch):
    site, folder = each_new_site, each_new_site.folder / "backup"
    store, dataset, copy_out = site.store, add_dataset(site), site.store.files.copy_out
    monkeypatch.setattr(store.files, "copy_out", lambda *to: store.datasets.delete(dataset.id) or copy_out(*to))
    assert back_up(store, settings_of(site), folder) == []
    assert (folder / "datasets" / f"{dataset.id}.arrow").read_bytes() == b"table"
    store.loose_files.remove_released()
    assert site.files() == set()


def test_a_backup_leaves_an_older_database_as_it_is(each_new_site):
    site, folder = each_new_site, each_new_site.folder / "backup"
    with closing(Store(settings_of(site))) as store, closing(Site(site.folder / "new")) as new:
        migrate(store.database, "0001")
        key_id, _ = store.keys.create("", "read", None)
        back_up(store, settings_of(site), folder)
        with store.database.read() as connection:
            assert connection.exec_driver_sql("SELECT * FROM fitline_version").all() == [("0001",)]
        restore(new.store, settings_of(new), folder)
        assert [key.id for key in new.store.keys.all()] == [key_id]


def test_the_command_names_a_lost_file_and_keeps_the_rest(site):
    kept, lost = add_dataset(site, "kept"), add_dataset(site, "lost")
    site.store.files.remove(lost.id)
    result = site.run("backup", "backup")
    assert result.returncode == 1
    assert f"dataset lost ({lost.id})" in result.stderr
    assert {path.name for path in site.folder.glob("backup/**/*.*")} == {"fitline.db", f"{kept.id}.arrow"}


def test_what_would_lose_data_is_refused(site):
    folder = site.folder / "backup"
    back_up(site.store, settings_of(site), folder)
    with pytest.raises(Conflict, match="not empty"):
        back_up(site.store, settings_of(site), folder)
    with pytest.raises(Invalid, match="not a whole backup"):
        restore(site.store, settings_of(site), site.folder)
    with closing(Store(settings_of(site))) as running:
        running.keys.all()
        with pytest.raises(Conflict, match="Stop the service"):
            restore(site.store, settings_of(site), folder)
    (folder / "fitline.db").write_bytes((folder / "fitline.db").read_bytes()[:20_000])
    with pytest.raises(Invalid, match="cannot be restored"):
        restore(site.store, settings_of(site), folder)
