import os
import time

import psutil
import pytest


def require(found, what):
    """Gives `found` if there is one. Otherwise skips the test, or fails it in CI."""
    if found:
        return found
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI needs {what}")
    return pytest.skip(f"needs {what}")


def wait_for(condition, what="the condition", seconds=60):
    """Gives the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.02)
    return value


def is_alive(process):
    """Of a psutil process. In a container, nothing may reap one whose parent has died."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
