"""Bring the database up to the tables that this release expects."""

import math
from pathlib import Path

from sqlalchemy import Connection, exc, func, inspect, select

from service.errors import Conflict, Invalid, listed
from service.store.database import Database
from service.store.sqlite import Sqlite
from service.store.tables import REVISION, VIEWS, metadata

_PACKAGE = Path(__file__).parents[1]
# The wheel carries migrations inside the package; a checkout has them beside it.
SCRIPTS = _PACKAGE / "migrations" if (_PACKAGE / "migrations").is_dir() else _PACKAGE.parent / "migrations"

VERSION_TABLE = "fitline_version"
SHARED_VERSION_TABLE = "alembic_version"
"""Alembic's default, which revision 0001 used and which another application in the database may be using."""
_OWN_PLACE = "Give Fitline a database of its own, or a schema of its own that is first in its user's search_path."


def migrate(database: Database, target: str = REVISION) -> None:
    with database.read() as connection:
        if isinstance(database.backend, Sqlite):
            database.backend.set_modes(connection)
    try:
        with database.read() as connection:
            if revision_of(connection) == target:
                return
        with database.write(patience=math.inf) as connection:
            _upgrade(connection, target)
    except exc.ProgrammingError as error:
        raise Invalid(
            "migration_refused",
            "The database refused to create or change Fitline's tables. Its user needs CREATE on the schema and must"
            " own them; or run `fitline migrate` as a user who does, and grant this one the use of their rows.",
        ) from error


def revision_of(connection: Connection) -> str | None:
    """The last migration that has run; None in a database without Fitline's tables."""
    table = _version_table(connection)
    return table and connection.exec_driver_sql(f"SELECT version_num FROM {table}").scalar()


def current_schema(connection: Connection) -> str | None:
    """Where Postgres would make a table."""
    return connection.scalar(select(func.current_schema())) if connection.dialect.name == "postgresql" else None


def _version_table(connection: Connection) -> str | None:
    tables = set(inspect(connection).get_table_names())
    if VERSION_TABLE in tables:
        return VERSION_TABLE
    return SHARED_VERSION_TABLE if {SHARED_VERSION_TABLE, "model_parts", "loose_files"} <= tables else None


def _upgrade(connection: Connection, target: str) -> None:
    # Imported here because most starts have nothing to migrate.
    from alembic import command
    from alembic.config import Config
    from alembic.script import ScriptDirectory

    config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
    config.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    found = revision_of(connection)
    if unknown := {found or target, target} - known:
        raise Conflict(
            "newer_database",
            f"The database is at revision {unknown.pop()}, which this release does not know. Upgrade Fitline.",
        )
    present = inspect(connection).get_table_names(current_schema(connection))
    if not found and (taken := sorted({*metadata.tables, *VIEWS}.intersection(present))):
        raise Conflict("tables_taken", f"Another application has tables named {listed(taken)} here. {_OWN_PLACE}")
    if found and _version_table(connection) == SHARED_VERSION_TABLE:
        command.stamp(config, found)
        connection.exec_driver_sql(f"DROP TABLE {SHARED_VERSION_TABLE}")
    command.upgrade(config, target)
