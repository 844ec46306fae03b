"""A log line for each request, formatted and written away from the event loop.

It holds the route's pattern, never the path or the query, which may carry data.
"""

import os
import threading
import time
from collections import deque
from contextlib import suppress

Entry = tuple[float, bytes, bytes, int, float, str]
"""When it ended, its id, its route as JSON fields, its status, its seconds, and its key's id."""

_LINE = (
    b'{"time":"%s.%03d+00:00","level":"info","event":"request","request_id":"%s",%s,"status":%d,"ms":%.3f,"key":"%s"}\n'
)
_FLUSH_SECONDS = 0.1
# Up to this size a write to a pipe is whole, so lines from several processes do not mix.
_WRITE_BYTES = 3_500


class AccessLog:
    """A queue of entries, and the thread that writes them out."""

    def __init__(self, enabled: bool) -> None:
        # If nothing reads the log, lines are dropped rather than requests held up.
        self._entries: deque[Entry] = deque(maxlen=100_000 if enabled else 0)
        self.add = self._entries.append
        self._closed = threading.Event()
        self._writer = threading.Thread(target=self._run, name="access-log", daemon=True)
        self._writer.start()

    def close(self) -> None:
        self._closed.set()
        self._writer.join(1)

    def _run(self) -> None:
        closed = False
        while not closed:
            closed = self._closed.wait(_FLUSH_SECONDS)
            with suppress(OSError):
                self._flush()

    def _flush(self) -> None:
        lines, second, stamp = bytearray(), 0, b""
        for left in reversed(range(len(self._entries))):
            ended, request_id, route, status, seconds, key_id = self._entries.popleft()
            if int(ended) != second:
                second = int(ended)
                stamp = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second)).encode()
            milliseconds = (ended - second) * 1e3
            lines += _LINE % (stamp, milliseconds, request_id, route, status, seconds * 1e3, key_id.encode())
            if len(lines) > _WRITE_BYTES or not left:
                os.write(2, lines)
                lines.clear()
