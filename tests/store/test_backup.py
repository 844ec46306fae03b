"""Backups from and to each database. test_released.py restores those that were made by hand."""

import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import select

from service.errors import Conflict, Invalid
from service.settings import Settings
from service.store.backup import Losses, back_up, restore
from service.store.migrate import migrate
from service.store.store import Store
from service.store.tables import metadata
from service.store.verification import is_intact
from service.tabular.options import ReadOptions
from service.tabular.reading.reader import read_table
from service.tabular.stored import open_table
from tests.conftest import DATABASES
from tests.support.site import Site
from tests.support.stored import add_dataset, flip, new_version, table_file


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
    with store.loose_files.adding(table_file(site), "owner") as file_id:
        store.jobs.submit_update("a", file_id, "{}", "request", None)


@pytest.mark.parametrize("destination", DATABASES)
def test_a_backup_restores_every_row_and_file_to_either_database(each_new_site, destination, request, monkeypatch):
    monkeypatch.setattr("service.store.backup._ROWS_AT_ONCE", 3)
    site, folder = each_new_site, each_new_site.folder / "backup"
    fill(site)
    assert back_up(site.store, settings_of(site), folder) == Losses()
    assert sorted(path.name for path in folder.iterdir()) == ["datasets", "fitline.db"]

    url = request.getfixturevalue("postgres").new_database() if destination == "postgres" else None
    with closing(Site(site.folder / "new", url)) as new:
        assert restore(new.store, settings_of(new), folder) == Losses()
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
    assert back_up(store, settings_of(site), folder) == Losses()
    assert (folder / "datasets" / f"{dataset.id}.arrow").read_bytes() == table_file(site).read_bytes()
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


@pytest.mark.parametrize("with_files", [True, False])
def test_a_backup_that_has_lost_every_file_does_not_pass_for_one_of_the_database_alone(site, with_files):
    lost, folder = add_dataset(site, "lost"), site.folder / "backup"
    site.store.files.remove(lost.id)
    missing = [f"dataset lost ({lost.id})"]
    assert back_up(site.store, settings_of(site), folder, with_files) == Losses(missing * with_files)
    with closing(Site(site.folder / "new")) as new:
        assert restore(new.store, settings_of(new), folder) == Losses(missing, database_only=not with_files)


def test_both_commands_name_what_is_damaged_or_lost_and_keep_the_rest(site):
    sound, empty, short, flipped = (add_dataset(site, name) for name in ("sound", "empty", "short", "flipped"))
    lost, whole = add_dataset(site, "lost"), table_file(site).read_bytes()
    site.store.files.remove(lost.id)
    one = b"\0\0\0\0\0\0\xf0\x3f"
    for dataset, content in ((empty, b""), (short, whole[:-20]), (flipped, whole.replace(one, b"\1" + one[1:]))):
        (site.data_dir / "datasets" / f"{dataset.id}.arrow").write_bytes(content)
    for name in ("good", "bad"):
        site.store.models.add(new_version(name), None)
    flip(site, "model_parts.data", "bad", 1)
    with closing(Site(site.folder / "new")) as new:
        for result in (site.run("backup", "backup"), new.run("restore", site.folder / "backup")):
            assert result.returncode == 1
            damaged, missing = result.stderr.splitlines()[-2:]
            assert missing == f"Without a file: dataset lost ({lost.id})."
            named = damaged.removeprefix("Damaged: ").removesuffix(".").split(", ")
            assert set(named) == {"model bad@1", *(f"dataset {d.name} ({d.id})" for d in (empty, short, flipped))}
        assert (new.files(), new.store.models.encoded("good", 1)) == ({sound.id}, b"model")


def test_a_file_that_passes_for_intact_has_its_own_values_whichever_bit_was_flipped(tmp_path):
    (source := tmp_path / "source").write_text("x,shop\n1.5,a\n2,b\n")
    info = read_table(source, path := tmp_path / "table", ReadOptions(), Settings())
    whole, refused = path.read_bytes(), 0
    for at in range(len(whole)):
        (path := tmp_path / f"flipped{at}").write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        if is_intact(path):
            [partition] = open_table(path, info).partitions
            assert [values.tolist() for values in partition.read(["x", "shop"])] == [[1.5, 2], [0, 1]]
        else:
            refused += 1
    assert refused > len(whole) / 3


def test_a_restore_that_cannot_list_the_datasets_stops_and_can_be_run_again(site, monkeypatch):
    dataset, folder, iterdir = add_dataset(site), site.folder / "backup", Path.iterdir
    back_up(site.store, settings_of(site), folder)

    def refuse(path):  # Permissions do not hold for root, who may be running the tests.
        if path == folder / "datasets":
            raise PermissionError
        return iterdir(path)

    with closing(Site(site.folder / "new")) as new:
        with monkeypatch.context() as patch, pytest.raises(PermissionError):
            patch.setattr(Path, "iterdir", refuse) or restore(new.store, settings_of(new), folder)
        assert restore(new.store, settings_of(new), folder) == Losses()
        assert new.files() == {dataset.id}


def shared_database(postgres, schema):
    """One with that schema, and with another application's table of a name that Fitline has too."""
    with psycopg.connect(url := postgres.new_database()) as connection:
        connection.execute(f"CREATE SCHEMA {schema}; CREATE TABLE public.jobs (title text)")
    return url


@pytest.fixture(scope="module")
def dump(tmp_path_factory, postgres):
    """A backup made by hand of the schema `own`, and what it holds."""
    source, place = shared_database(postgres, "own"), tmp_path_factory.mktemp("dump")
    with closing(Site(place / "old", f"{source}?options=-csearch_path%3Down")) as old:
        fill(old)
        shutil.copytree(old.data_dir / "datasets", (folder := place / "backup") / "datasets")
        subprocess.run([postgres.binaries / "pg_dump", "-Fc", "-f", folder / "fitline.dump", source], check=True)
        assert back_up(old.store, settings_of(old), place / "own") == Losses()
        return folder, contents(old)


@pytest.mark.parametrize("schema", ["own", "other"])
def test_a_dump_of_a_schema_is_restored_to_any_schema_through_a_pooler(tmp_path, postgres, dump, schema):
    target, (folder, expected) = shared_database(postgres, schema), dump
    with (
        postgres.pooled(target) as url,
        closing(Site(tmp_path / "new", f"{url}?options=-csearch_path%3D{schema}")) as new,
    ):
        assert restore(new.store, settings_of(new), folder) == Losses()
        assert contents(new) == expected
        assert new.store.models.add(new_version("a"), None) == 3
        with psycopg.connect(url, autocommit=True) as other:
            assert {other.execute("SHOW search_path").fetchone() for _ in range(6)} == {('"$user", public',)}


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
