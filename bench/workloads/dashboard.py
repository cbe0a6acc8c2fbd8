"""The dashboard's pages, and what an open one does to lateness."""

import json
import select
import sys
import time
from contextlib import asynccontextmanager, closing
from http.client import HTTPConnection
from statistics import median
from urllib.parse import urlsplit

import anyio
import anyio.to_thread

from wakeful import Scheduler

from .. import worker
from ..contenders.ours import Entry
from . import firing

TOKEN = "a-token-for-the-benchmarks"
PAGES = {
    "list_page": ["/api/schedules?limit=50", "/api/status", "/api/budgets/store"],
    "overview": ["/api/overview"],
}
REFRESH = 0.5  # a real tab shows one page, and asks every two seconds


class Client:
    def __init__(self, port: int) -> None:
        self._connection = HTTPConnection("127.0.0.1", port)

    def request(self, method: str, path: str, body: dict | None = None) -> bytes:
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
        self._connection.request(method, path, None if body is None else json.dumps(body).encode(), headers)
        response = self._connection.getresponse()
        content = response.read()
        if response.status >= 300:
            raise RuntimeError(f"{method} {path}: {response.status} {content[:300]!r}")
        return content

    def first_event(self, path: str, of_the_store: bool) -> None:
        """Opens a stream, and closes it at its first event: any, or one that is not the opening `status`."""
        self._connection.request("GET", path, headers={"Authorization": f"Bearer {TOKEN}"})
        with closing(self._connection), self._connection.getresponse() as response:
            kinds = (line.split()[1] for line in response if line.startswith(b"event:"))
            if not any(kind != b"status" or not of_the_store for kind in kinds):
                raise RuntimeError(f"GET {path}: {response.status}, and no event")


@asynccontextmanager
async def serving(scheduler: Scheduler):
    """Gives the port."""
    from wakeful.adapters.web.server import serve

    async def run(task_status) -> None:
        await serve(scheduler, port=0, token=TOKEN, on_ready=task_status.started)

    async with anyio.create_task_group() as group:
        yield urlsplit(await group.start(run)).port
        group.cancel_scope.cancel()


async def watched(contender: Entry, **pace) -> None:
    """`firing.paced`, while another process keeps both pages open."""
    import wakeful.adapters.web.server  # noqa: F401  (now, and not while series are due)

    @asynccontextmanager
    async def tab():
        async with serving(contender.scheduler) as port:
            figures: dict[str, float] = {}
            browser = worker.start(sys.executable, "dashboard.browse", "ours", "", {}, port=port)
            yield figures
            figures.update(await anyio.to_thread.run_sync(worker.figures_of, browser))

    await firing.paced(contender, beside=tab(), **pace)


async def browse(contender: Entry, port: int) -> dict[str, float]:
    """Until stdin closes."""
    client, timings = Client(port), {page: [] for page in PAGES}
    while True:
        for page, paths in PAGES.items():
            began = time.perf_counter()
            for path in paths:
                client.request("GET", path)
            timings[page].append(1000 * (time.perf_counter() - began))
        if select.select([sys.stdin], [], [], REFRESH)[0]:
            return {page: median(spans) for page, spans in timings.items()}
