"""Hearing of other nodes' changes at once. It is only a short cut: polling finds whatever is missed."""

from collections.abc import Callable
from contextlib import closing, suppress

import anyio
import anyio.to_thread
import psycopg

from ....kernel.errors import StoreError
from .address import Address
from .link import Link

PATIENCE = 5.0
RECONNECT_AFTER = 1.0
QUIET = 0.02  # a burst of changes wakes a node this often at most


async def listen(address: Address, channel: str, own: str, poke: Callable[[], None]) -> None:
    limiter = anyio.CapacityLimiter(1)
    while True:
        with suppress(StoreError, psycopg.Error, OSError):  # the journal reports a store that is away
            link = await anyio.to_thread.run_sync(
                _subscribe, address, channel, limiter=limiter, abandon_on_cancel=True
            )
            if link is None:
                return
            with closing(link):
                poke()  # for what happened while nobody listened
                await _relay(link, own.encode(), poke)
        await anyio.sleep(RECONNECT_AFTER)


def _subscribe(address: Address, channel: str) -> Link | None:
    """None behind a pooler, where LISTEN would stay on a connection that is then lent to someone else."""
    link = Link(address)
    if link.script(["SELECT pg_backend_pid()"], PATIENCE)[0][0] != link.wire.backend_pid:
        link.close()
        return None
    link.script([f"LISTEN {channel}"], PATIENCE)
    return link


async def _relay(link: Link, own: bytes, poke: Callable[[], None]) -> None:
    while True:
        await anyio.wait_readable(link.wire.socket)
        link.wire.consume_input()
        if {notice.extra for notice in iter(link.wire.notifies, None)} - {own}:
            poke()
        await anyio.sleep(QUIET)
