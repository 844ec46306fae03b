"""Reads Fitline's rows out of a file that `pg_dump --format custom` wrote.

None of the dump's own SQL is run. It would name its schema, bring other applications' tables, and change settings of a
session that a pooler then hands to others.
"""

import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import IO, Any, cast

import psycopg
from sqlalchemy import Connection

from service.errors import Invalid, listed
from service.store.migrate import SHARED_VERSION_TABLE, VERSION_TABLE

_LISTED_ROWS = re.compile(r"^\d+; \d+ \d+ TABLE DATA (.+) (\S+) \S*$", re.MULTILINE)
_ENCODING = re.compile(rb"SET client_encoding = '(\w+)';")
_COLUMNS = re.compile(rb"COPY .* (\([\w\", ]+\)) FROM stdin;")


class Dump:
    """A dump's schema with Fitline's tables: its only one, or else the one that is named `wanted`."""

    def __init__(self, path: Path, wanted: str | None) -> None:
        self._path = path
        with self._output("--list") as lines:
            self._tables = set(_LISTED_ROWS.findall(lines.read().decode(errors="replace")))
        schemas = sorted(schema for schema, table in self._tables if table == "model_parts")
        if not schemas:
            raise Invalid("no_backup", f"{path} has none of Fitline's tables.")
        if len(schemas) > 1 and wanted not in schemas:
            raise Invalid("no_backup", f"{path} has Fitline in {listed(schemas)}. Restore to a schema of such a name.")
        self._schema = schemas[0] if len(schemas) == 1 else wanted

    def revision(self) -> str:
        table = VERSION_TABLE if (self._schema, VERSION_TABLE) in self._tables else SHARED_VERSION_TABLE
        with self._rows(table) as (_, rows):
            return b"".join(rows).decode().strip()

    def copy(self, table: str, connection: Connection) -> None:
        """Into the table of that name, in the connection's transaction."""
        cursor = cast(psycopg.Connection[Any], connection.connection.driver_connection).cursor()
        try:
            with self._rows(table) as (form, rows), cursor.copy(f"COPY {table} {form}".encode()) as copy:
                for row in rows:
                    copy.write(row)
        except psycopg.Error as error:
            raise self._refusal(f"The database refused the rows of {table}: {error}") from error

    @contextmanager
    def _rows(self, table: str) -> Iterator[tuple[str, Iterator[bytes]]]:
        """The end of a COPY statement for the table's rows, and those rows."""
        if (self._schema, table) not in self._tables:
            raise self._refusal(f"It has no rows of the table {table}.")
        with self._output("--data-only", f"--schema={self._schema}", f"--table={table}") as lines:
            encoding, form = "UTF8", None
            for line in lines:
                if found := _ENCODING.match(line):
                    encoding = found[1].decode()
                elif found := _COLUMNS.match(line):
                    form = f"{found[1].decode()} FROM STDIN (ENCODING '{encoding}')"
                    yield form, takewhile(b"\\.\n".__ne__, lines)
                    break
        if not form:
            raise self._refusal(f"It has no rows of the table {table}.")

    @contextmanager
    def _output(self, *options: str) -> Iterator[IO[bytes]]:
        if not (program := shutil.which("pg_restore")):
            raise Invalid("no_pg_restore", f"{self._path} was made by pg_dump, and needs pg_restore on PATH.")
        command = [program, *options, "--file=-", str(self._path.absolute())]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            assert process.stdout
            yield process.stdout
            faults = process.communicate()[1]
        if process.returncode:
            raise self._refusal(faults.decode(errors="replace").strip())

    def _refusal(self, cause: str) -> Invalid:
        return Invalid("damaged_backup", f"{self._path} cannot be restored.\n{cause}")
