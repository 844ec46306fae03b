"""What every benchmark gets: servers, peers, a scratch folder and a place for its figures."""

import json
import os
import subprocess
import tempfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from tests.support.postgres import Postgres, postgres_binaries
from tests.support.site import Site

ROOT = Path(__file__).resolve().parents[1]
PEERS = ROOT / ".venv" / "peers" / "bin"
KEY = "a-key-for-benchmarks-only"


@contextmanager
def on_cores(cores):
    """Processes started meanwhile stay on these of the machine's cores, counted from 0."""
    every = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [every[core % len(every)] for core in cores])
    try:
        yield
    finally:
        os.sched_setaffinity(0, every)


class Bench:
    def __init__(self, folder, scale):
        self.folder = folder
        self.scale = scale
        self.missed = []

    def rows(self, count):
        """A full-size row count, cut down by `--scale`."""
        return max(round(count * self.scale), min(count, 1_000))

    @contextmanager
    def site(self, postgres=False, **settings):
        """Default settings and a key, with nothing running yet."""
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=self.folder)))
            url = (
                stack.enter_context(closing(Postgres(postgres_binaries(), fsync=True))).new_database()
                if postgres
                else None
            )
            defaults = {"api_key": KEY, "niceness": None, "log_level": None}
            yield stack.enter_context(closing(Site(folder, url, **defaults | settings)))

    @contextmanager
    def server(self, postgres=False, **settings):
        with self.site(postgres, **settings) as site:
            yield site.serve()

    def peer(self, function, *arguments, environment="peers"):
        """The result of `module:function` in benchmarks/peers/, run in that environment under .venv/."""
        python = ROOT / ".venv" / environment / "bin" / "python"
        command = [python, "-m", "benchmarks.peers", function, json.dumps(arguments, default=str)]
        output = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout
        return json.loads(output.splitlines()[-1])

    def compare(self, work, ours, peer, theirs, goal=None, unit="s"):
        """In seconds, or in a unit such as `/s` of which more is better."""
        ratio = theirs / ours if unit == "s" else ours / theirs
        verdict = "" if goal is None else f" (goal {goal:g}×{'' if ratio >= goal else ', MISSED'})"
        if goal is not None and ratio < goal:
            self.missed.append(work)
        print(
            f"{work:<58} {_shown(ours, unit):>11}   {peer}: {_shown(theirs, unit)}   {ratio:.3g}×{verdict}", flush=True
        )

    def report(self, work, value, unit="s"):
        print(f"{work:<58} {_shown(value, unit):>11}", flush=True)


def _shown(value, unit):
    if unit == "s" and value < 1:
        value, unit = value * 1000, "ms"
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"
