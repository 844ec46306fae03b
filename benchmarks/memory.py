"""The memory that a server's processes hold while it works."""

import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


@contextmanager
def peak_memory(server):
    """A growing list of samples, in bytes. Mapped files are left out, since the kernel can drop them."""
    samples, done = [], threading.Event()

    def watch():
        while not done.wait(0.05):
            with suppress(OSError, psutil.Error):
                for pid in (server.popen.pid, *(child.pid for child in server.descendants())):
                    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
                    samples.extend(1024 * int(line.split()[1]) for line in lines if line.startswith("RssAnon"))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield samples
    finally:
        done.set()
        watcher.join()
