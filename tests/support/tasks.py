"""Tasks for work processes, which import them by name."""

import time


def wait_for_file(context, started, released):
    """Adds a mark to `started` each time that it runs."""
    with started.open("a") as marks:
        marks.write("x")
    while not released.exists():
        context.report("waiting", 0.25)
        time.sleep(0.02)
    return started.read_text()
