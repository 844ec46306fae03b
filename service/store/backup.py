"""Backups: a folder with `fitline.db`, a SQLite file whichever database it came from, and `datasets/`."""

import math
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import Connection, func, inspect, select, tuple_

from service.errors import Conflict, Invalid
from service.settings import Settings
from service.store.database import Database
from service.store.files import sync_to_disk
from service.store.migrate import VERSION_TABLE, migrate, revision_of
from service.store.records import PENDING
from service.store.scratch import Scratch, remove_folder
from service.store.sqlite import Sqlite
from service.store.store import Store
from service.store.tables import datasets, jobs, loose_files, metadata, model_parts

_DATABASE = "fitline.db"
_PG_DUMP = "fitline.dump"
"""What `pg_dump --format custom` wrote, in a backup made by hand."""
_ROWS_AT_ONCE = 2_000
_PARTS_AT_ONCE = 8


def back_up(store: Store, settings: Settings, folder: Path, with_files: bool = True) -> list[str]:
    """The store as of one moment, at whatever revision it is. Gives the datasets whose files it has lost."""
    with store.database.read() as connection:
        if not (revision := revision_of(connection)):
            raise Invalid("no_database", f"Fitline has no tables in {store.database.backend.name}.")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise Conflict("folder_not_empty", f"{folder} is not empty. Each backup needs a folder of its own.")
    # The database gets its name last, so that a backup that was cut short cannot pass for a whole one.
    draft, missing = folder / "unfinished" / _DATABASE, []
    try:
        for made in (draft.parent, folder / "datasets"):
            made.mkdir(mode=0o700)
        with closing(Scratch(settings.data_dir)) as scratch, store.loose_files.removing_none(scratch.owner):
            _snapshot(store.database, settings, draft, revision)
            with _opened(settings, draft) as copy:
                needed = _needed_files(copy) if with_files else {}
            for file_id, label in needed.items():
                try:
                    store.files.copy_out(file_id, folder / "datasets" / f"{file_id}.arrow")
                except FileNotFoundError:
                    missing.append(label)
        for path in (folder / "datasets", draft):
            sync_to_disk(path)
        draft.rename(folder / _DATABASE)
    except BaseException:
        remove_folder(folder / "datasets")
        raise
    finally:
        remove_folder(draft.parent)
    sync_to_disk(folder)
    return missing


def restore(store: Store, settings: Settings, folder: Path) -> list[str]:
    """Into a store that holds nothing. Gives the datasets whose files are not in the backup."""
    if not ((folder / _DATABASE).is_file() or (folder / _PG_DUMP).is_file()):
        raise Invalid("no_backup", f"{folder} is not a whole backup: it has no {_DATABASE} and no {_PG_DUMP}.")
    _require_empty(store.database)
    with closing(Scratch(settings.data_dir)) as scratch:
        # Files come first, so that a restore that was cut short leaves an empty database and can be run again.
        files = {file.stem: file for file in folder.glob("datasets/*.arrow")}
        for file_id, file in files.items():
            store.files.put(file_id, shutil.copyfile(file, scratch.folder / file.name))
        if (folder / _DATABASE).is_file():
            _load_file(store.database, settings, folder / _DATABASE, scratch.new_folder() / _DATABASE)
        else:
            _load_dump(store.database, folder / _PG_DUMP)
    store.migrate()
    with store.database.write() as connection:
        connection.execute(loose_files.delete())  # The processes that they belonged to are not here.
    return [label for file_id, label in _needed_files(store.database).items() if file_id not in files]


def _snapshot(database: Database, settings: Settings, path: Path, revision: str) -> None:
    with database.read(patience=math.inf) as connection:
        if isinstance(database.backend, Sqlite):
            connection.exec_driver_sql("VACUUM INTO ?", (str(path),))
            return
        with _opened(settings, path) as copy:
            migrate(copy, revision)
            connection.exec_driver_sql("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            with copy.write() as target:
                _copy_rows(connection, target)


def _load_file(database: Database, settings: Settings, source: Path, draft: Path) -> None:
    for suffix in ("", "-wal"):  # A copy of a stopped service's data folder may have commits in its log.
        if (part := Path(f"{source}{suffix}")).exists():
            shutil.copyfile(part, f"{draft}{suffix}")
    _check_and_compact(draft, source)
    with _opened(settings, draft) as copy:
        with copy.read() as connection:
            if not revision_of(connection):
                raise Invalid("no_backup", f"{source} has none of Fitline's tables.")
        migrate(copy)
        if not isinstance(database.backend, Sqlite):
            migrate(database)
            with copy.read() as connection, database.write(patience=math.inf) as target:
                _copy_rows(connection, target)
                for table in metadata.sorted_tables:
                    if "seq" in table.c:
                        sequence = func.pg_get_serial_sequence(table.name, "seq")
                        target.execute(select(func.setval(sequence, func.max(table.c.seq))))
            return
    database.engine.dispose()
    if Path(f"{database.backend.name}-wal").exists():  # The last connection to close removes it.
        raise Conflict("database_in_use", f"Another process has {database.backend.name} open. Stop the service first.")
    beside = shutil.move(draft, f"{database.backend.name}.restoring")
    sync_to_disk(beside)
    sync_to_disk(Path(beside).replace(database.backend.name).parent)


def _check_and_compact(path: Path, shown: Path) -> None:
    """Also lets a file from before incremental vacuuming shrink from now on."""
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        try:
            [fault] = connection.execute("PRAGMA quick_check(1)").fetchone()
            if fault == "ok" and connection.execute("PRAGMA auto_vacuum").fetchone() == (0,):
                connection.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
        except sqlite3.DatabaseError as error:
            fault = str(error)
    if fault != "ok":
        raise Invalid("damaged_backup", f"{shown} cannot be restored: {fault}.")


def _load_dump(database: Database, dump: Path) -> None:
    from service.store.postgres import Postgres

    if not isinstance(database.backend, Postgres):
        raise Invalid("invalid_setting", f"{dump} can be restored only to Postgres. Set FITLINE_DATABASE_URL.")
    migrate(database)
    with database.write() as connection:  # The tables are empty, and the dump makes its own.
        metadata.drop_all(connection)
        connection.exec_driver_sql(f"DROP TABLE {VERSION_TABLE}")
    database.backend.load_dump(dump)


def _require_empty(database: Database) -> None:
    with database.read() as connection:
        if not revision_of(connection):
            return
        for table in metadata.sorted_tables:
            if inspect(connection).has_table(table.name) and connection.scalar(select(1).select_from(table).limit(1)):
                raise Conflict(
                    "database_not_empty",
                    f"{database.backend.name} already has {table.name}. Restore into a new data folder and database.",
                )


def _copy_rows(source: Connection, target: Connection) -> None:
    """Every table, with the columns that the source's revision has, in batches by primary key."""
    present = inspect(source)
    for table in metadata.sorted_tables:
        if not present.has_table(table.name):
            continue
        columns = [table.c[column["name"]] for column in present.get_columns(table.name)]
        key = list(table.primary_key)
        query = batch = select(*columns).order_by(*key).limit(_PARTS_AT_ONCE if table is model_parts else _ROWS_AT_ONCE)
        while rows := [row._asdict() for row in source.execute(batch)]:
            target.execute(table.insert(), rows)
            batch = query.where(tuple_(*key) > tuple(rows[-1][column.name] for column in key))


def _needed_files(database: Database) -> dict[str, str]:
    """By id, what each file is."""
    updates = select(jobs.c.id).where(jobs.c.kind == "update", jobs.c.status.in_(PENDING))
    with database.read() as connection:
        needed = {
            id: f"dataset {name} ({id})" for id, name in connection.execute(select(datasets.c.id, datasets.c.name))
        }
        return needed | {id: f"the rows of update {id}" for id in connection.scalars(updates)}


@contextmanager
def _opened(settings: Settings, path: Path) -> Iterator[Database]:
    """The database in the file `fitline.db` of some folder."""
    (path.parent / "run").mkdir(exist_ok=True)
    database = Database(settings.model_copy(update={"database_url": None, "data_dir": path.parent}))
    try:
        yield database
    finally:
        database.engine.dispose()
