"""Temporary files. Each process locks a folder of its own, so that what a dead one left can be told apart."""

import fcntl
import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from service.store.database import new_id


class Scratch:
    """One process's folder under `run/`. If it is removed, it is made again."""

    def __init__(self, data_dir: Path) -> None:
        self.owner = new_id()
        self._run = data_dir.absolute() / "run"
        self._folder = self._run / "scratch" / self.owner
        self._held = ExitStack()
        self._making = threading.Lock()
        self._make()

    @property
    def folder(self) -> Path:
        """It exists, unless the data folder cannot be written to."""
        with suppress(OSError):
            self._make()
        return self._folder

    def new_folder(self) -> Path:
        self._make()
        folder = self._folder / new_id()
        folder.mkdir()
        return folder

    def abandoned(self) -> list[Path]:
        """The folders of processes that have died, named for their owners."""
        self._make()
        found = []
        with _locked(self._run / "scratch.lock"):
            for folder in set(self._folder.parent.iterdir()) - {self._folder}:
                with suppress(OSError), _locked(folder / "lock", fcntl.LOCK_NB):
                    found.append(folder)
        return found

    def close(self) -> None:
        remove_folder(self._folder)
        self._held.close()

    def _make(self) -> None:
        with self._making:
            if (self._folder / "lock").exists():
                return
            self._held.close()
            self._run.mkdir(exist_ok=True)  # Not the data folder: if that is gone, so is its disk.
            with _locked(self._run / "scratch.lock"):
                self._folder.mkdir(parents=True, exist_ok=True)
                self._held.enter_context(_locked(self._folder / "lock"))


def remove_folder(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _locked(path: Path, flags: int = 0) -> Iterator[None]:
    """NFS shows a lock to other hosts only if it is on a file that is open for writing."""
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX | flags)
        yield
