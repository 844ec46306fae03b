import asyncio
import resource
from contextlib import closing
from pathlib import Path

import pytest

from service.errors import Invalid, Unavailable
from service.jobs import pool as pool_module
from service.jobs.processes import WorkProcess
from service.settings import Settings
from tests.support.client import ok, problem
from tests.support.conditions import is_alive, wait_for
from tests.support.tasks import hang_without_room, wait_for_file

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


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux, to limit another process's memory")
def test_work_that_hangs_with_no_address_space_left_is_out_of_memory(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.setattr("service.jobs.processes._CRAMPED_SECONDS", 0.1)
    with closing(WorkProcess(Settings(data_dir=tmp_path, niceness=0), (), None)) as process:
        process.start(hang_without_room)
        with pytest.raises(Invalid, match="more memory"):
            wait_for(lambda: process.wait(0.05), seconds=20)
        assert not process.alive


def test_short_work_passes_long_work_and_a_full_queue_refuses(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.setattr(pool_module, "SHORT_SECONDS", 0.3)
    released = tmp_path / "released"

    async def scenario(pool):
        def start(name, until=released):
            return asyncio.create_task(pool.run(wait_for_file, tmp_path / name, until))

        long = [start(name) for name in "abc"]
        await asyncio.to_thread(wait_for, (tmp_path / "c").exists, "the spare process to be taken")
        assert await start("short", until=tmp_path) == "x"
        long.append(start("d"))
        await asyncio.to_thread(wait_for, (tmp_path / "d").exists, "the spare process to be taken again")
        long.append(start("e"))
        with pytest.raises(Unavailable, match="MAX_QUEUED_REQUESTS"):
            await start("f")
        released.touch()
        assert (await asyncio.gather(*long))[:3] == ["x", "x", "xx"]

    with closing(
        pool_module.Pool(Settings(data_dir=tmp_path, pool_processes=2, max_queued_requests=2, niceness=0))
    ) as pool:
        asyncio.run(asyncio.wait_for(scenario(pool), 60))
