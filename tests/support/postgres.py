import os
import pwd
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

from tests.support.conditions import require, wait_for
from tests.support.relay import free_port, is_listening


def postgres_binaries():
    """The folder with initdb: on PATH, or where Debian puts it."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


class Postgres:
    """A throwaway cluster on loopback."""

    def __init__(self, binaries, fsync=False):
        self.binaries = binaries
        self.port = free_port()
        self._fsync = fsync
        self.folder = Path(tempfile.mkdtemp(prefix="fitline-postgres-"))
        self._account = {}
        if os.geteuid() == 0:  # Postgres refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        self._run("initdb", "--no-sync", "--auth=trust", "--username=fitline", "--encoding=UTF8", "--no-locale")
        self.start()

    def url(self, database):
        return f"postgresql://fitline@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self.folder} -c fsync={self._fsync} -c shared_buffers=32MB"
        self._run("pg_ctl", "start", "--wait", "--log", "log", "--options", options)

    def stop(self, check=True):
        """As a crash would: connections are cut, and the next start replays the log."""
        self._run("pg_ctl", "stop", "--wait", "--mode", "immediate", check=check)

    @contextmanager
    def frozen(self):
        """Its processes are stopped, while the kernel goes on accepting connections for them."""
        server = psutil.Process(int((self.folder / "data" / "postmaster.pid").read_text().split()[0]))
        server.suspend()
        processes = [server, *server.children()]
        try:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    @contextmanager
    def pooled(self, url):
        """The URL of that database behind PgBouncer, which gives each transaction another session."""
        program = require(shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer"), "PgBouncer")
        port = free_port()
        (configuration := self.folder / f"pgbouncer-{port}.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port} user=fitline\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
        )
        with subprocess.Popen([program, "--quiet", configuration], **self._account) as pooler:
            try:
                wait_for(lambda: is_listening(port), "PgBouncer")
                yield url.replace(f":{self.port}/", f":{port}/")
            finally:
                pooler.kill()

    def close(self):
        self.stop(check=False)
        shutil.rmtree(self.folder)

    def _run(self, program, *arguments, check=True):
        command = [self.binaries / program, *arguments, "--pgdata", "data"]
        subprocess.run(command, cwd=self.folder, check=check, stdout=subprocess.DEVNULL, **self._account)
