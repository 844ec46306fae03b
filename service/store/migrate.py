"""Bring the database up to the tables that this release expects."""

import fcntl
from pathlib import Path

from sqlalchemy import Connection, inspect

from service.errors import Conflict
from service.store.database import Database
from service.store.tables import REVISION

_PACKAGE = Path(__file__).parents[1]
# The wheel carries migrations inside the package; a checkout has them beside it.
SCRIPTS = _PACKAGE / "migrations" if (_PACKAGE / "migrations").is_dir() else _PACKAGE.parent / "migrations"


def migrate(database: Database, data_dir: Path) -> None:
    with database.read() as connection:
        if _revision(connection) == REVISION:
            return
    if database.is_sqlite:
        # SQLite does not wait its turn to change the journal mode.
        with (data_dir / "run" / "migrate.lock").open("w") as lock, database.read() as connection:
            fcntl.flock(lock, fcntl.LOCK_EX)
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
    with database.write() as connection:
        _upgrade(connection)


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _upgrade(connection: Connection) -> None:
    # Imported here because most starts have nothing to migrate.
    from alembic import command
    from alembic.config import Config
    from alembic.script import ScriptDirectory

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    if (found := _revision(connection)) and found not in known:
        raise Conflict(
            "newer_database",
            f"The database is at revision {found}, which this release does not know. Upgrade Fitline.",
        )
    command.upgrade(config, "head")
