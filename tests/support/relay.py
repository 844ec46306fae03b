import socket
import threading
from contextlib import suppress


def free_port():
    """A loopback port that was just bound and closed, so nothing answers on it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
        return True
    return False


class Relay:
    """Stands before a server on loopback, to count what it answers and to cut it off."""

    def __init__(self, server_port):
        self._server_port = server_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.answered_bytes = 0
        self._up = True
        self._links = set()
        self._lock = threading.Lock()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self._up = False
        for link in list(self._links):
            _hang_up(link)

    def mend(self):
        self._up = True

    def close(self):
        self.cut()
        _hang_up(self._listener)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._connect, args=[self._listener.accept()[0]], daemon=True).start()

    def _connect(self, client):
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self._server_port)) as server:
            self._links.add(client)
            if self._up:
                asking = threading.Thread(target=self._copy, args=[client, server, False], daemon=True)
                asking.start()
                self._copy(server, client, True)
                asking.join()
        self._links.discard(client)

    def _copy(self, source, target, counted):
        with suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 20):
                with self._lock:
                    self.answered_bytes += counted * len(data)
                target.sendall(data)
        _hang_up(target)


def _hang_up(link):
    with suppress(OSError):
        link.shutdown(socket.SHUT_RDWR)
