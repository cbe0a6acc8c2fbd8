"""`scheduler.inbox`: tasks, ambient entries, reports and alerts. It is also the built-in task board."""

import builtins
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Literal

import anyio
from attrs import evolve, frozen

from ...kernel.checks import choice, label, whole
from ...kernel.errors import InvalidInput, NotFound, WakefulError, shown
from ...kernel.model.snapshots import Entry, EntryKind
from ...kernel.state.entries import UNDO_LASTS, entry_of
from ...kernel.time.units import SECOND, Duration, aware, duration, duration_text, to_micros
from ..host import DEFAULT_RECEIVER
from ..transactions import inbox, sending
from ..transactions.work import UnitOfWork
from ..writer import Writer
from .arguments import one_or_more
from .discretion import discreet
from .paging import pages

KindName = EntryKind | Literal["task", "ambient", "report", "alert"]
Kinds = KindName | Iterable[KindName] | None


@frozen
class Cleared:
    count: int
    undo: str | None  # pass to `unclear`; None if nothing was cleared


def _some_restored(count: int) -> int:
    if not count:
        raise NotFound(
            f"There is nothing to restore. An acknowledgement can be undone once, within {duration_text(UNDO_LASTS)}, "
            "unless it finished a claim or the entry has since been erased."
        )
    return count


def _id(entry: Entry | str) -> str:
    if not isinstance(entry, Entry | str):
        raise InvalidInput(
            "entry", f"{shown(entry)} is not one. Give an entry or its id; for several, ack(*entries)."
        )
    return entry.id if isinstance(entry, Entry) else entry


def without_receivers(entry: Entry) -> Entry:
    """As an owner sees it. The host's receivers, and their errors, are the host's business."""
    return evolve(entry, receivers=(), error=None)


class _Entries:
    """What the host and an owner do alike. `owner` is None for the host, which sees everything."""

    def __init__(self, writer: Writer, owner: str | None = None) -> None:
        self._writer, self._owner = writer, owner

    async def get(self, entry: Entry | str) -> Entry:
        row = await self._writer.read(partial(inbox.find, entry_id=_id(entry), owner=self._owner))
        return self._shown(entry_of(row))

    async def claim(
        self, kind: Kinds = EntryKind.TASK, *, by: str = "host", lease: Duration = "15m", limit: int = 1
    ) -> list[Entry]:
        """Takes the oldest free entries. Each comes back after `lease`, unless it is acknowledged."""
        work = partial(
            inbox.claim,
            kinds=self._kinds(kind),
            by=label("by", by) or "",
            lease=duration(lease, "lease", least=SECOND),
            limit=whole(limit, "limit", least=1, most=1000),
            owner=self._owner,
        )
        return [self._shown(entry) for entry in await self._writer.write(work)]

    async def claim_entry(self, entry: Entry | str, *, by: str = "host", lease: Duration = "15m") -> Entry:
        """Takes one entry by id, or extends a claim that `by` already has."""
        span, holder = duration(lease, "lease", least=SECOND), label("by", by) or ""
        work = partial(inbox.claim_one, entry_id=_id(entry), by=holder, lease=span, owner=self._owner)
        return self._shown(await self._writer.write(work))

    async def release(self, entry: Entry | str, *, delay: Duration = 0) -> Entry:
        """Gives up a claim. An entry that a receiver would not take is offered to it again."""
        work = partial(inbox.release, entry_id=_id(entry), delay=duration(delay, "delay"), owner=self._owner)
        return self._shown(await self._writer.write(work))

    async def ack(self, *entries: Entry | str, undoable: bool | None = None) -> None:
        """Finishes entries and removes them. If one is not there, none is removed.

        For an hour, `restore` brings back those that are `undoable`: by default, those that nobody had claimed.
        """
        ids = list(map(_id, entries))
        await self._writer.write(
            partial(inbox.acknowledge, entry_ids=ids, owner=self._owner, undoable=undoable)
        )

    async def restore(self, *entries: Entry | str) -> int:
        """Undoes `ack` for those that can still come back, and says how many. Raises if none can."""
        work = partial(inbox.restore, entry_ids=list(map(_id, entries)), owner=self._owner)
        return await self._writer.write(lambda unit: _some_restored(work(unit)))

    async def _list(
        self,
        kind: Kinds,
        session: str | None,
        owner: str | None,
        limit: int | None,
        after: Entry | str | None,
        newest_first: bool,
    ) -> list[Entry]:
        kinds, session = [each.value for each in self._kinds(kind)], label("session", session)

        def page(work: UnitOfWork, last: Entry | None, size: int) -> list[Entry]:
            start = last or after
            cursor = label("after", _id(start)) if start else None
            rows = work.tx.entries(
                kinds, session=session, owner=owner, after=cursor, newest_first=bool(newest_first), limit=size
            )
            return [self._shown(entry_of(row)) for row in rows]

        return await pages(self._writer, page, limit) if kinds else []

    def _kinds(self, kind: Kinds) -> list[EntryKind]:
        given = EntryKind if kind is None else one_or_more(kind)
        kinds = dict.fromkeys(choice(EntryKind, "kind", each) for each in given)
        return [each for each in kinds if self._owner is None or each in inbox.OWNERS_KINDS]

    def _shown(self, entry: Entry) -> Entry:
        return entry if self._owner is None else without_receivers(entry)


class Inbox(_Entries):
    """Entries stay until someone acknowledges them. A claim only hides one from other takers for a while."""

    async def list(
        self,
        kind: Kinds = None,
        *,
        session: str | None = None,
        owner: str | None = None,
        limit: int | None = None,
        after: Entry | str | None = None,
        newest_first: bool = False,
    ) -> builtins.list[Entry]:
        """Entries that nobody has acknowledged, claimed ones included."""
        return await self._list(kind, session, label("owner", owner), limit, after, newest_first)

    async def clear(
        self, kind: Kinds = EntryKind.REPORT, *, before: datetime | None = None, owner: str | None = None
    ) -> Cleared:
        """Acknowledges all that were posted before that time, or so far. It goes by pages, so firing goes on."""
        kinds, whose = [each.value for each in self._kinds(kind)], label("owner", owner)
        if before is None:
            edge = await self._writer.read(lambda work: work.now + 1)
        else:
            edge = to_micros(aware(before, "before"))
        clearing = inbox.Clearing(f"undo_{os.urandom(8).hex()}", kinds, whose, edge)
        count = await self._each_page(partial(inbox.clear, clearing=clearing))
        return Cleared(count, clearing.id if count else None)

    async def unclear(self, undo: str) -> int:
        """Undoes a `clear` of the last hour, and says how many came back. Raises if none can."""
        if (clearing_id := label("undo", undo)) is None:
            raise InvalidInput("undo", "it is missing. Give the `undo` that clearing returned.")
        return _some_restored(await self._each_page(partial(inbox.restore_cleared, clearing_id=clearing_id)))

    async def _each_page(self, chore: Callable[..., inbox.Paged]) -> int:
        total, page = 0, inbox.Paged(0, "")
        while page.after is not None:
            page = await self._writer.write(partial(chore, after=page.after))
            total += page.changed
        return total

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
                await self.ack(entry_id, undoable=False)
        raise WakefulError(
            f"The test was not sent. {error or f'No scheduler sent it to {name} in {seconds:g} s.'}"
        )


@discreet
class OwnerInbox(_Entries):
    """One owner's reports, tasks and ambient entries. Alerts are the operator's, and are not found."""

    async def list(
        self,
        kind: Kinds = None,
        *,
        session: str | None = None,
        limit: int | None = None,
        after: Entry | str | None = None,
        newest_first: bool = False,
    ) -> builtins.list[Entry]:
        """`after` is the last entry of the page before. Its id will do until it is acknowledged."""
        if after and not (isinstance(after, Entry) and after.owner == self._owner):
            await self.get(after)
        return await self._list(kind, session, self._owner, limit, after, newest_first)
