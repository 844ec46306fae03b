"""Load from wrk, on loopback."""

import json
import subprocess
from dataclasses import dataclass

from benchmarks.harness import KEY

_SCRIPT = """
wrk.method = "{method}"
wrk.body = io.open([[{body}]]):read("*a")
wrk.headers["Content-Type"] = "application/json"
wrk.headers["Authorization"] = "Bearer {key}"
done = function(summary, latency)
  local e = summary.errors
  io.write(string.format("[%f, %f, %d]\\n", summary.requests / summary.duration * 1e6, latency:percentile(99) / 1e6,
    e.connect + e.read + e.write + e.status + e.timeout))
end
"""


@dataclass
class Load:
    rate: float
    p99: float


def load(url, body, folder, seconds=3, connections=16):
    """Without a body, it is a GET."""
    (folder / "body.json").write_text(json.dumps(body) if body else "")
    (folder / "post.lua").write_text(
        _SCRIPT.format(body=folder / "body.json", key=KEY, method="POST" if body else "GET")
    )
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-s", folder / "post.lua", url]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    rate, p99, errors = json.loads(output.splitlines()[-1])
    assert not errors, output
    return Load(rate, p99)
