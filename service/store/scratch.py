"""Temporary files. Each process locks a folder of its own, so that what a dead one left can be told apart."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from service.store.database import new_id


class Scratch:
    def __init__(self, data_dir: Path) -> None:
        self.owner = new_id()
        self.folder = data_dir.absolute() / "run" / "scratch" / self.owner
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with _locked(self.folder.parent):
            self.folder.mkdir()
            self._lock = os.open(self.folder, os.O_RDONLY)
            fcntl.flock(self._lock, fcntl.LOCK_EX)

    def new_folder(self) -> Path:
        folder = self.folder / new_id()
        folder.mkdir()
        return folder

    def abandoned(self) -> list[Path]:
        """The folders of processes that have died, named for their owners."""
        found = []
        with _locked(self.folder.parent):
            for folder in self.folder.parent.iterdir():
                with suppress(OSError), _locked(folder, fcntl.LOCK_NB):
                    found.append(folder)
        return found

    def close(self) -> None:
        remove_folder(self.folder)
        os.close(self._lock)


def remove_folder(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _locked(folder: Path, flags: int = 0) -> Iterator[None]:
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(handle)
