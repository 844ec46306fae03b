import shutil

import pytest

from service.errors import Unavailable
from service.store.backend import DatabaseDown
from service.store.scratch import Scratch
from service.tabular.schema import TableInfo
from tests.support.conditions import wait_for
from tests.support.stored import add_dataset


def begin_adding(site, scratch):
    source = scratch.new_folder() / "table"
    source.write_bytes(b"table")
    adding = site.store.loose_files.adding(source, scratch.owner)
    return adding, adding.__enter__()


def test_tidying_removes_only_what_a_dead_process_was_adding(each_new_site, store):
    site = each_new_site
    kept = add_dataset(site)
    (site.data_dir / "datasets" / "of-another-database.arrow").touch()
    living, dead = Scratch(site.data_dir), Scratch(site.data_dir)
    (_living, in_progress), (_dead, orphan) = begin_adding(site, living), begin_adding(site, dead)
    dead._held.close()  # As its death would.

    store.tidy(living)

    assert site.files() == {kept.id, in_progress, "of-another-database"}
    assert list(living.folder.parent.iterdir()) == [living.folder]
    with pytest.raises(Unavailable):
        store.datasets.add(orphan, "late", TableInfo(rows=1, columns=[]), None)


def test_a_failure_removes_the_file_unless_its_row_was_committed(each_new_site, store):
    def fail_while_adding(commit):
        (source := each_new_site.folder / "source").touch()
        with store.loose_files.adding(source, "owner") as file_id:
            if commit:
                store.datasets.add(file_id, "d", TableInfo(rows=1, columns=[]), None)
            raise ConnectionError

    for commit in (False, True):
        with pytest.raises(ConnectionError):
            fail_while_adding(commit)
    assert each_new_site.files() == {store.datasets.get("d").id}


def test_a_file_given_up_while_the_database_was_down_goes_later(site, monkeypatch):
    def down():
        raise DatabaseDown("database_unavailable", "")

    site.store.migrate()
    scratch = Scratch(site.data_dir)
    adding, file_id = begin_adding(site, scratch)
    with monkeypatch.context() as patch:
        patch.setattr(site.store.database, "write", down)
        adding.__exit__(ConnectionError, ConnectionError(), None)
    assert site.files() == {file_id}
    site.store.tidy(scratch)
    assert site.files() == set()


def test_a_removed_run_folder_is_made_again_and_locked(site):
    store, scratch, heard = site.store, Scratch(site.data_dir), []
    with store.database.signals.listening(heard.append):
        shutil.rmtree(site.data_dir / "run")
        folder = scratch.new_folder()
        store.tidy(Scratch(site.data_dir))
        assert folder.is_dir()
        wait_for(lambda: list(site.data_dir.glob("run/signals/*.pipe")), "a new pipe")
        store.keys.create("", "read", None)
        wait_for(lambda: heard == ["keys"], "the signal")
