"""A TCP relay on loopback that puts a database at a distance, and counts round trips from the wire alone.

A request begins a new round trip if an answer to the last one had reached the client when it was sent. So requests that
are sent without waiting count once, however many packets they take, and what the server sends unasked counts nothing.
"""

import asyncio
import selectors
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

from .worker import ROOT

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Relay:
    url: str
    process: subprocess.Popen

    def round_trips(self) -> int:
        """So far, on all connections together."""
        print(file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())


@contextmanager
def relayed(url: str, milliseconds: float) -> Iterator[Relay]:
    """Starts one in a process of its own. Each round trip through it takes this much longer."""
    port = urlsplit(url).port
    command = [sys.executable, "-m", "bench.relay", str(port), str(milliseconds)]
    with subprocess.Popen(
        command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        yield Relay(url.replace(f":{port}/", f":{int(process.stdout.readline())}/"), process)


class _End(asyncio.Protocol):
    """One end of a relayed connection. Each piece carries the number of the round trip that it belongs to."""

    def __init__(self, one_way: float, *, asks: bool) -> None:
        self.heard = 0  # the number of the last piece that reached this end
        self.other: _End
        self._one_way, self._asks = one_way, asks
        self._on_the_way: deque[tuple[bytes, int]] = deque()

    def connection_made(self, transport) -> None:
        self.transport = transport
        transport.pause_reading()  # until both ends are there

    def data_received(self, data: bytes) -> None:
        self._on_the_way.append((data, self.heard + self._asks))
        asyncio.get_running_loop().call_later(self._one_way, self._arrive)

    def connection_lost(self, error) -> None:
        self.data_received(b"")

    def _arrive(self) -> None:
        data, number = self._on_the_way.popleft()
        if not data:
            self.other.transport.close()
        elif not self.other.transport.is_closing():
            self.other.heard = number
            self.other.transport.write(data)


class _Client(_End):
    def __init__(self, one_way: float, on_connection: Callable[["_Client"], object]) -> None:
        super().__init__(one_way, asks=True)
        self._on_connection = on_connection

    def connection_made(self, transport) -> None:
        super().connection_made(transport)
        self._on_connection(self)


async def _relay(port: int, one_way: float) -> None:
    """Prints its port, and then the count for each line of stdin, until that closes."""
    loop, clients, lines = asyncio.get_running_loop(), [], asyncio.StreamReader()

    async def join(client: _Client) -> None:
        clients.append(client)
        _, server = await loop.create_connection(lambda: _End(one_way, asks=False), LOOPBACK, port)
        client.other, server.other = server, client
        client.transport.resume_reading()
        server.transport.resume_reading()

    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
    async with asyncio.TaskGroup() as group:
        listener = await loop.create_server(
            lambda: _Client(one_way, lambda client: group.create_task(join(client))), LOOPBACK, 0
        )
        print(listener.sockets[0].getsockname()[1], flush=True)
        while await lines.readline():
            print(sum(client.heard for client in clients), flush=True)
        listener.close()


if __name__ == "__main__":
    # epoll would round each wait up to a whole millisecond.
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selectors.SelectSelector())) as runner:
        runner.run(_relay(int(sys.argv[1]), float(sys.argv[2]) / 2000))
