"""Tasks for work processes, which import them by name."""

import resource
import threading
import time

import psutil


def hang_without_room(context):
    """As a library does that waits for a thread which it could not start."""
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (2 << 20), resource.RLIM_INFINITY))
    threading.Event().wait()


def wait_for_file(context, started, released):
    """Adds a mark to `started` each time that it runs."""
    with started.open("a") as marks:
        marks.write("x")
    while not released.exists():
        context.report("waiting", 0.25)
        time.sleep(0.02)
    return started.read_text()
