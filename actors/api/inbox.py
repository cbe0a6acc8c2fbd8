"""`scheduler.inbox`: tasks, ambient entries, reports and alerts. It is also the built-in task board."""

import builtins
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

import anyio

from ...kernel.checks import choice, label, whole
from ...kernel.errors import InvalidInput, NotFound, WakefulError, shown
from ...kernel.model.snapshots import Entry, EntryKind
from ...kernel.state.entries import entry_of
from ...kernel.time.units import SECOND, Duration, duration
from ..host import DEFAULT_RECEIVER
from ..transactions import inbox, sending
from ..transactions.work import UnitOfWork
from ..writer import Writer
from .paging import pages

Kinds = EntryKind | str | Iterable[EntryKind | str] | None


def _kinds(kind: Kinds) -> list[EntryKind]:
    given = EntryKind if kind is None else [kind] if isinstance(kind, str) else kind
    return list(dict.fromkeys(choice(EntryKind, "kind", each) for each in given))


def _id(entry: Entry | str) -> str:
    if not isinstance(entry, Entry | str):
        raise InvalidInput(
            "entry", f"{shown(entry)} is not one. Give an entry or its id; for several, ack(*entries)."
        )
    return entry.id if isinstance(entry, Entry) else entry


class Inbox:
    """Entries stay until someone acknowledges them. A claim only hides one from other takers for a while."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer

    async def list(
        self,
        kind: Kinds = None,
        *,
        session: str | None = None,
        limit: int | None = None,
        after: Entry | str | None = None,
        newest_first: bool = False,
    ) -> builtins.list[Entry]:
        """Entries that nobody has acknowledged, claimed ones included."""
        kinds, session = [each.value for each in _kinds(kind)], label("session", session)

        def page(work: UnitOfWork, last: Entry | None, size: int) -> builtins.list[Entry]:
            start = last or after
            cursor = label("after", _id(start)) if start else None
            rows = work.tx.entries(
                kinds, session=session, after=cursor, newest_first=newest_first, limit=size
            )
            return [entry_of(row) for row in rows]

        return await pages(self._writer, page, limit)

    async def get(self, entry: Entry | str) -> Entry:
        return entry_of(await self._writer.read(partial(inbox.find, entry_id=_id(entry))))

    async def claim(
        self, kind: Kinds = EntryKind.TASK, *, by: str = "host", lease: Duration = "15m", limit: int = 1
    ) -> builtins.list[Entry]:
        """Takes the oldest free entries. Each comes back after `lease`, unless it is acknowledged."""
        work = partial(
            inbox.claim,
            kinds=_kinds(kind),
            by=label("by", by) or "",
            lease=duration(lease, "lease", least=SECOND),
            limit=whole(limit, "limit", least=1, most=1000),
        )
        return await self._writer.write(work)

    async def claim_entry(self, entry: Entry | str, *, by: str = "host", lease: Duration = "15m") -> Entry:
        """Takes one entry by id, or extends a claim that `by` already has."""
        span, holder = duration(lease, "lease", least=SECOND), label("by", by) or ""
        return await self._writer.write(partial(inbox.claim_one, entry_id=_id(entry), by=holder, lease=span))

    async def release(self, entry: Entry | str, *, delay: Duration = 0) -> Entry:
        """Gives up a claim. An entry that a receiver would not take is offered to it again."""
        return await self._writer.write(
            partial(inbox.release, entry_id=_id(entry), delay=duration(delay, "delay"))
        )

    async def test(self, receiver: str = DEFAULT_RECEIVER, *, timeout: Duration = "45s") -> None:
        """Has a running scheduler send a trial message to one of its receivers. Raises with the reason if it fails."""
        name, seconds = label("receiver", receiver) or "", duration(timeout, "timeout") / SECOND
        entry_id = await self._writer.write(partial(sending.post_trial, receiver=name))
        error = None
        try:
            with anyio.move_on_after(seconds):
                while row := await self._writer.read(lambda work: work.tx.entry(entry_id)):
                    if error := entry_of(row).error:
                        break
                    await anyio.sleep(0.05)
                else:
                    return
        finally:
            with anyio.CancelScope(shield=True), suppress(NotFound):
                await self.ack(entry_id)
        raise WakefulError(
            f"The test was not sent. {error or f'No scheduler sent it to {name} in {seconds:g} s.'}"
        )

    async def ack(self, *entries: Entry | str) -> None:
        """Finishes entries and removes them. If one is not there, none is removed."""
        await self._writer.write(partial(inbox.acknowledge, entry_ids=list(map(_id, entries))))
