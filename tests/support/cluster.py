from distributed import Client

from tests.support.conditions import wait_for
from tests.support.relay import free_port, is_listening
from tests.support.site import FITLINE, Process

# Even with no dashboard, each process serves a health page at the dashboard's address.
_PRIVATE = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    """A Dask scheduler and its workers, as processes on loopback."""

    def __init__(self, folder, environment):
        self._folder = folder
        self._environment = {**environment, "DASK_TEMPORARY_DIRECTORY": str(folder)}
        self.processes, self.workers = [], []
        self.port = free_port()
        self.address = f"tcp://127.0.0.1:{self.port}"
        self.scheduler = self._start("scheduler", "--port", str(self.port))
        wait_for(lambda: is_listening(self.port), "the Dask scheduler")
        self.client = Client(self.address, set_as_default=False)

    def add_workers(self, count, memory_limit=None):
        """Each has one thread and an `address`. With a limit, it runs under Dask's nanny, which kills it there."""
        options = ["--memory-limit", str(memory_limit)] if memory_limit else ["--no-nanny"]
        for _ in range(count):
            address = f"tcp://127.0.0.1:{(port := free_port())}"
            fixed = ["--worker-port", str(port), "--nthreads", "1"]
            self.workers.append(self._start("worker", self.address, *fixed, *options))
            self.workers[-1].address = address
        wait_for(lambda: len(self.client.nthreads()) == len(self.workers), "the Dask workers")

    def tasks_held(self):
        return self.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))

    def tasks_given(self):
        """How many tasks workers have ever been given."""
        return self.client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)

    def close(self):
        self.client.close()
        for process in self.processes:
            process.kill()

    def _start(self, kind, *arguments):
        log_path = self._folder / f"dask-{kind}-{len(self.processes)}.log"
        process = Process([FITLINE.with_name("dask"), kind, *arguments, *_PRIVATE], self._environment, log_path)
        self.processes.append(process)
        return process
