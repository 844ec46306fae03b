"""Backups: a folder with `fitline.db`, a SQLite file whichever database it came from, and `datasets/`."""

import math
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import Connection, LargeBinary, MetaData, Table, func, inspect, select, text

from service.errors import Conflict, Invalid
from service.settings import Settings
from service.store.database import Database
from service.store.files import sync_to_disk
from service.store.migrate import VERSION_TABLE, current_schema, migrate, revision_of
from service.store.paging import read_batches
from service.store.scratch import Scratch, remove_folder
from service.store.sqlite import Sqlite
from service.store.store import Store
from service.store.tables import VIEWS, loose_files, metadata
from service.store.verification import damaged_versions, is_intact, needed_files

_DATABASE = "fitline.db"
_PG_DUMP = "fitline.dump"
"""What `pg_dump --format custom` wrote, in a backup made by hand."""
_DATABASE_ONLY = "database-only"
"""An empty file, which tells a backup that was made without the datasets' files from one that has lost them."""
_OWN_SCHEMA = text(
    "SELECT nspname FROM pg_namespace n JOIN pg_class c ON n.oid = relnamespace WHERE c.oid = 'model_parts'::regclass"
)
_ROWS_AT_ONCE = 2_000
_BLOBS_AT_ONCE = 16


@dataclass
class Losses:
    """What a backup or a restore does not have whole, each in words."""

    missing: list[str] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)
    database_only: bool = False
    """Whether the backup says that it was made without files, so that none of the missing ones was expected in it."""


def back_up(store: Store, settings: Settings, folder: Path, with_files: bool = True) -> Losses:
    """The store as of one moment, at whatever revision it is. It is the copy that is verified."""
    with store.database.read() as connection:
        if not (revision := revision_of(connection)):
            raise Invalid("no_database", f"Fitline has no tables in {store.database.backend.name}.")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise Conflict("folder_not_empty", f"{folder} is not empty. Each backup needs a folder of its own.")
    # The database gets its name last, so that a backup that was cut short cannot pass for a whole one.
    draft, losses = folder / "unfinished" / _DATABASE, Losses()
    try:
        for made in (draft.parent, folder / "datasets"):
            made.mkdir(mode=0o700)
        with closing(Scratch(settings.data_dir)) as scratch, store.loose_files.removing_none(scratch.owner):
            _snapshot(store.database, settings, draft, revision)
            with _opened(settings, draft) as copy:
                needed = needed_files(copy) if with_files else {}
                losses.damaged = damaged_versions(copy)
            for file_id, label in needed.items():
                try:
                    store.files.copy_out(file_id, file := folder / "datasets" / f"{file_id}.arrow")
                    losses.damaged += [] if is_intact(file) else [label]
                except FileNotFoundError:
                    losses.missing.append(label)
        if not with_files:
            (folder / _DATABASE_ONLY).touch()
        for path in (folder / "datasets", draft):
            sync_to_disk(path)
        draft.rename(folder / _DATABASE)
    except BaseException:
        remove_folder(folder / "datasets")
        raise
    finally:
        remove_folder(draft.parent)
    sync_to_disk(folder)
    return losses


def restore(store: Store, settings: Settings, folder: Path) -> Losses:
    """Into a store that holds nothing. A damaged dataset is left out, and so replaces no good copy in a bucket."""
    # A folder that cannot be read must be an error, which `glob` and `is_file` would hide.
    names = [entry.name for entry in folder.iterdir()]
    if not {_DATABASE, _PG_DUMP}.intersection(names):
        raise Invalid("no_backup", f"{folder} is not a whole backup: it has no {_DATABASE} and no {_PG_DUMP}.")
    listed = (folder / "datasets").iterdir() if "datasets" in names else ()
    files, intact = {file.stem: file for file in listed if file.suffix == ".arrow"}, set()
    store.database.check_version()
    _require_empty(store.database)
    with closing(Scratch(settings.data_dir)) as scratch:
        # Files come first, so that a restore that was cut short leaves an empty database and can be run again.
        for file_id, file in files.items():
            if is_intact(copy := shutil.copyfile(file, scratch.folder / file.name)):
                store.files.put(file_id, copy)
                intact.add(file_id)
            copy.unlink(missing_ok=True)
        if _DATABASE in names:
            _load_file(store.database, settings, folder / _DATABASE, scratch.new_folder() / _DATABASE)
        else:
            _load_dump(store.database, folder / _PG_DUMP)
    store.migrate()
    with store.database.write() as connection:
        connection.execute(loose_files.delete())  # The processes that they belonged to are not here.
    losses = Losses(damaged=damaged_versions(store.database), database_only=_DATABASE_ONLY in names)
    for file_id, label in needed_files(store.database).items():
        if file_id in files and file_id not in intact:
            losses.damaged.append(label)
        elif file_id not in files and not store.files.has(file_id):  # A bucket may have kept its own.
            losses.missing.append(label)
    return losses


def _snapshot(database: Database, settings: Settings, path: Path, revision: str) -> None:
    with database.read(patience=math.inf) as connection:
        if isinstance(database.backend, Sqlite):
            connection.exec_driver_sql("VACUUM INTO ?", (str(path),))
            return
        connection.exec_driver_sql("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        with _opened(settings, path) as copy:
            migrate(copy, revision)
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
                _continue_sequences(target)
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
    from service.store.dumps import Dump

    if isinstance(database.backend, Sqlite):
        raise Invalid("invalid_setting", f"{dump} can be restored only to Postgres. Set FITLINE_DATABASE_URL.")
    with database.read() as connection:
        source = Dump(dump, current_schema(connection))
    migrate(database)
    with database.write() as connection:  # The tables are empty, and the rows need those of their own revision.
        connection.exec_driver_sql(f"DROP VIEW {', '.join(VIEWS)}")
        metadata.drop_all(connection)
        connection.exec_driver_sql(f"DROP TABLE {VERSION_TABLE}")
    migrate(database, source.revision())
    with database.write(patience=math.inf) as connection:
        for table in _tables_in(connection):
            source.copy(table.name, connection)
        _continue_sequences(connection)


def _continue_sequences(connection: Connection) -> None:
    for table in _tables_in(connection):
        if "seq" in table.c:
            sequence = func.pg_get_serial_sequence(table.name, "seq")
            connection.execute(select(func.setval(sequence, func.max(table.c.seq))))


def _tables_in(connection: Connection) -> list[Table]:
    """Fitline's tables as the database's revision has them. Each follows those that it refers to."""
    schema = connection.scalar(_OWN_SCHEMA) if connection.dialect.name == "postgresql" else None
    found, present = MetaData(), inspect(connection).get_table_names(schema)
    found.reflect(connection, only=[name for name in present if name in metadata.tables or name in VIEWS])
    return found.sorted_tables


def _require_empty(database: Database) -> None:
    with database.read() as connection:
        if not revision_of(connection):
            return
        for table in _tables_in(connection):
            if connection.scalar(select(1).select_from(table).limit(1)):
                raise Conflict(
                    "database_not_empty",
                    f"{database.backend.name} already has {table.name}. Restore into a new data folder and database.",
                )


def _copy_rows(source: Connection, target: Connection) -> None:
    """Every table, in batches by primary key. Both are at one revision."""
    for found in _tables_in(source):
        table = metadata.tables.get(found.name, found)  # For the types that convert values.
        columns = [table.c[column.name] for column in found.c]
        key = [table.c[column.name] for column in found.primary_key]
        has_blobs = any(isinstance(column.type, LargeBinary) for column in columns)
        for rows in read_batches(source, select(*columns), key, _BLOBS_AT_ONCE if has_blobs else _ROWS_AT_ONCE):
            target.execute(table.insert(), [row._asdict() for row in rows])


@contextmanager
def _opened(settings: Settings, path: Path) -> Iterator[Database]:
    """The database in the file `fitline.db` of some folder."""
    (path.parent / "run").mkdir(exist_ok=True)
    database = Database(settings.model_copy(update={"database_url": None, "data_dir": path.parent}))
    try:
        yield database
    finally:
        database.engine.dispose()
