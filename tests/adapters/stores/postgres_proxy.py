"""A loopback TCP proxy in front of a test's own PostgreSQL, which fails as networks do."""

import socket
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit


class Proxy:
    """`with Proxy(url) as proxy:` and connect to `proxy.url`. Each round trip takes `delay` seconds more."""

    def __init__(self, url, delay=0):
        self._delay = delay
        self._target = ("127.0.0.1", urlsplit(url).port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = url.replace(f":{self._target[1]}/", f":{self._listener.getsockname()[1]}/")
        self.faults = []  # what has been done to commits
        self.flowing = threading.Event()  # while it is clear, nothing passes and nobody is told
        self.flowing.set()
        self.late_commit = threading.Event()  # lets a delayed commit through
        self.stalled = threading.Event()  # set once `stall_at` has acted
        self._armed = self._stall_at = None
        self._sockets = []
        self._threads = []

    def __enter__(self):
        self._spawn(self._accept)
        return self

    def __exit__(self, *_):
        _cut(self._listener)
        self._threads[0].join()
        self.drop_all()
        self.flowing.set()
        self.late_commit.set()
        for thread in self._threads:
            thread.join()
        for each in (self._listener, *self._sockets):
            each.close()

    def drop_all(self):
        _cut(*self._sockets)

    def spoil_commit(self, fault, containing=b""):
        """The next such transaction's commit is `lost`, `unanswered`, or `delayed` until the client has gone."""
        self._armed = fault, containing

    def stall_at(self, text):
        """The next request that holds `text` gets through up to there. Then nothing flows, as if the client froze."""
        self._stall_at = text

    def _spawn(self, target, *arguments):
        self._threads.append(thread := threading.Thread(target=target, args=arguments, daemon=True))
        thread.start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self._sockets += [client, server := socket.create_connection(self._target)]
                for each in (client, server):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                abandoned = threading.Event()
                self._spawn(self._requests, client, server, abandoned)
                self._spawn(self._answers, client, server, abandoned)

    def _requests(self, client, server, abandoned):
        transaction = b""
        with suppress(OSError):
            while data := client.recv(1 << 20):
                self.flowing.wait()
                time.sleep(self._delay)
                if self._stall_at and self._stall_at in data:
                    cut, self._stall_at = data.index(self._stall_at), None
                    self.flowing.clear()
                    server.sendall(data[:cut])
                    self.stalled.set()
                    self.flowing.wait()
                    data = data[cut:]
                transaction = data if b"BEGIN" in data else transaction + data
                if self._armed and b"COMMIT\0" in data and self._armed[1] in transaction:
                    (fault, _), self._armed = self._armed, None
                    self.faults.append(fault)
                    if fault == "lost":
                        break
                    abandoned.set()
                    _cut(client)
                    if fault == "delayed":
                        self.late_commit.wait()
                    server.sendall(data)
                    return server.shutdown(socket.SHUT_WR)
                server.sendall(data)
        self.flowing.wait()
        _cut(client, server)

    def _answers(self, client, server, abandoned):
        with suppress(OSError):
            while data := server.recv(1 << 16):
                self.flowing.wait()
                try:
                    client.sendall(data)
                except OSError:
                    if not abandoned.is_set():  # or else the server is to get the commit all the same
                        raise
        self.flowing.wait()
        _cut(client, server)


def _cut(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
