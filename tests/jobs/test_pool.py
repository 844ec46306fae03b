import resource

import pytest

from tests.support.client import ok, problem
from tests.support.conditions import is_alive, wait_for

TABLE = "x,y\n" + "1,2\n3,5\n" * 150_000


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux, to limit another process's files")
def test_the_pool_survives_a_full_disk_and_a_dead_process(site):
    server = site.serve("--no-worker")
    [process] = server.descendants()
    unlimited = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
    # Writes past this size fail, as on a full disk: first the table, and then the upload itself.
    for pid in (process.pid, server.popen.pid):
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (1_000_000, unlimited[1]))
        problem(server.api.try_upload(TABLE), 507, "disk_full")
        assert site.files() == set()
    resource.prlimit(server.popen.pid, resource.RLIMIT_FSIZE, unlimited)
    assert ok(server.api.get("/datasets"))["items"] == []

    process.kill()
    wait_for(lambda: not is_alive(process), "the process to die")
    wait_for(lambda: server.api.try_upload("x,y\n1,2\n").is_success, "a new process")
    assert server.stop() == 0
