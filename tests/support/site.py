import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
from sqlalchemy import text

from service.settings import Settings
from service.store.store import Store
from tests.support.client import Api, ok
from tests.support.conditions import wait_for

FITLINE = Path(sys.executable).with_name("fitline")
_ABSENT = Path(__file__).with_name("absent")


class Process:
    """A running `fitline` command, with its log in a file."""

    def __init__(self, command, environment, log_path):
        self.log_path = log_path
        with log_path.open("wb") as log:
            self.popen = subprocess.Popen(command, env=environment, cwd=log_path.parent, stdout=log, stderr=log)

    def log(self):
        return self.log_path.read_text()

    def events(self, name):
        lines = [line for line in self.log().splitlines(keepends=True) if line[0] == "{" and line[-1] == "\n"]
        return [event for event in map(json.loads, lines) if event["event"] == name]

    def wait_for_event(self, name):
        wait_for(lambda: self.events(name) or self.popen.poll() is not None, name)
        assert self.events(name), self.log()
        return self.events(name)[0]

    def descendants(self):
        return psutil.Process(self.popen.pid).children(recursive=True)

    def kill(self):
        """kill -9 of this process alone."""
        self.popen.kill()
        self.popen.wait()

    def stop(self):
        """SIGTERM; gives the exit status."""
        self.popen.terminate()
        return self.popen.wait(60)


class Server(Process):
    def connect(self, key):
        self.url = self.wait_for_event("listening")["url"]
        self.port = int(self.url.rpartition(":")[2])
        self.api = Api(self.url, key)
        try:
            ok(self.api.get("/health/live"))
        except Exception as error:
            raise AssertionError(self.log()) from error


class Site:
    """One data folder and one database, and the processes started on them.

    Keywords are settings: `max_queued_jobs=2` sets FITLINE_MAX_QUEUED_JOBS.
    """

    def __init__(self, folder, database_url=None, command=FITLINE, **settings):
        self.folder = folder
        self.data_dir = folder / "data"
        self.database_url = database_url
        self.command = command
        # Tests run side by side, and a niced fit would starve behind the others.
        defaults = {"data_dir": self.data_dir, "niceness": 0, "log_level": "debug"}
        self.settings = {**defaults, "database_url": database_url, **settings}
        self.processes = []
        self._store = None
        folder.mkdir(parents=True, exist_ok=True)

    def environment(self, **settings):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("FITLINE_")}
        inherited["PYTHONPATH"] = os.pathsep.join(filter(None, [str(_ABSENT), inherited.get("PYTHONPATH")]))
        chosen = {**self.settings, **settings}.items()
        return inherited | {f"FITLINE_{name.upper()}": str(value) for name, value in chosen if value is not None}

    def serve(self, *arguments, **settings):
        """A server that answers; its `api` sends `api_key`, if that is set."""
        server = self._start(Server, ["serve", "--port", "0", *arguments], settings)
        server.connect({**self.settings, **settings}.get("api_key"))
        return server

    def worker(self, *arguments, **settings):
        return self._start(Process, ["worker", *arguments], settings)

    def run(self, *arguments, **settings):
        command, environment = [self.command, *arguments], self.environment(**settings)
        return subprocess.run(command, env=environment, cwd=self.folder, capture_output=True, text=True, timeout=60)

    @property
    def store(self):
        """The same store, opened in this process."""
        if self._store is None:
            self._store = Store(Settings(**{name: value for name, value in self.settings.items() if value is not None}))
            self._store.migrate()
        return self._store

    def sql(self, statement, **parameters):
        with self.store.database.engine.begin() as connection:
            result = connection.execute(text(statement), parameters)
            return [tuple(row) for row in result] if result.returns_rows else None

    def files(self):
        """The ids of stored tables, and the paths of uploads in progress."""
        stored = {path.stem for path in (self.data_dir / "datasets").iterdir()}
        spooled = set()
        with suppress(FileNotFoundError):
            spooled = {str(path) for path in (self.data_dir / "run" / "scratch").glob("*/*/*")}
        return stored | spooled

    def close(self):
        for process in self.processes:
            process.kill()
            if hasattr(process, "api"):
                process.api.close()
        if self._store:
            self._store.close()

    def _start(self, kind, arguments, settings):
        log_path = self.folder / f"{arguments[0]}-{len(self.processes)}.log"
        process = kind([self.command, *map(str, arguments)], self.environment(**settings), log_path)
        self.processes.append(process)
        return process
