"""Events for the host: observers of this process's commits, and streams of the whole store's.

The hub follows the store's events for all of this process's streams, and offers each event to those that want it. A
stream that has no room for one, or starts from an old cursor, reads the store by itself until it has caught up. So no
reader holds up the scheduler or another reader.
"""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Self
from weakref import WeakSet, WeakValueDictionary

from attrs import evolve

from ..kernel.checks import label, whole
from ..kernel.errors import WakefulError
from ..kernel.model.snapshots import Event
from ..kernel.state.events import Cursor, event_of, read_cursor
from ..kernel.state.rows import EventRow
from ..kernel.time.units import SECOND
from .clock import Bell
from .host import log
from .transactions import events
from .transactions.events import Opening
from .transactions.work import UnitOfWork
from .writer import Writer

POLL = SECOND // 4

Keep = Callable[[Event], Event | None]


class EventStream:
    """An async iterator of events, which ends when the scheduler closes. A wait for the next may be cancelled."""

    def __init__(
        self, hub: "Hub", after: Cursor | None, owner: str | None, buffer: int, keep: Keep | None
    ) -> None:
        self._hub, self._owner, self._buffer, self._keep = hub, owner, buffer, keep
        self._events: deque[Event] = deque()
        self._cursor = after and str(after)  # of the last event that was taken from those
        self._read_to = after  # and of the last that was put there
        self._opened = False
        self._missed = 1  # offers that it has turned down. While there are any, it is behind the hub.
        self._bell = Bell()
        self._closed = hub.closed
        self._peers = hub.streams_of(owner)
        self._peers.add(self)

    @property
    def cursor(self) -> str | None:
        """Resumes after the last event that it gave. It moves on while there are none, so it does not grow old.

        A stream that was given no cursor has one once `async with` has been entered, unless the store is away.
        """
        self._follow_hub()
        return self._cursor

    def close(self) -> None:
        self._follow_hub()
        self._closed = True
        self._peers.discard(self)
        self._peers = WeakSet()  # the hub forgets a set that no stream holds
        self._bell.ring()

    async def __aenter__(self) -> Self:
        if not self._opened:
            await self._hub.tried_to_open()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while True:
            self._bell.answer()
            if self._events:
                if (event := self._take()) is not None:
                    return event
            elif self._closed:
                raise StopAsyncIteration
            elif not self._opened or not self._missed:
                await self._bell.wait()
            elif not await self._catch_up():
                await self._hub.clock.wait(self._bell, None, poll=SECOND)

    def _take(self) -> Event | None:
        if (event := self._events.popleft()).cursor is None:
            event = evolve(event, cursor=self._cursor)
        self._cursor = event.cursor
        return self._keep(event) if self._keep else event

    def _follow_hub(self) -> None:
        """If it has missed nothing, there is nothing more for it up to where the hub is."""
        if not (self._missed or self._closed) and self._read_to and (reached := self._hub.reached):
            self._read_to = max(self._read_to, reached)
            if not self._events:
                self._cursor = str(self._read_to)

    async def _catch_up(self) -> bool:
        """Reads one page from the store. False if that cannot be done now."""
        assert self._read_to is not None
        missed, limit = self._missed, min(self._buffer, events.PAGE)
        try:
            page = await self._hub.writer.read(
                partial(events.read, after=self._read_to, owner=self._owner, limit=limit)
            )
        except WakefulError:
            return False
        if page is None:
            return False
        if page.start != self._read_to:
            detail = "events after its cursor are no longer kept"
            self._events.append(Event("lagged", self._hub.clock.now(), detail=detail, cursor=str(page.start)))
        self._events += (event_of(row, page.start.log) for row in page.rows)
        self._read_to = Cursor(page.start.log, page.rows[-1].position) if page.rows else page.start
        if not page.more and self._missed == missed:
            self._missed = 0
        return True

    # For the hub

    def open_at(self, opening: Opening) -> None:
        if self._read_to is None:
            self._read_to, self._cursor = opening.start, str(opening.start)
        self._opened, self._missed = True, int(self._read_to != opening.head)
        self._bell.ring()

    def offer(self, at: Cursor, event: Event) -> None:
        if self._missed or len(self._events) >= self._buffer:
            return self.fall_behind()
        self._follow_hub()
        if self._read_to and at > self._read_to:
            self._events.append(event)
            self._read_to = at
            self._bell.ring()

    def fall_behind(self) -> None:
        self._follow_hub()
        self._missed += 1
        self._bell.ring()

    def notify(self, event: Event) -> None:
        """Of something that is not in the store."""
        if len(self._events) < self._buffer:
            self._follow_hub()
            self._events.append(event)
            self._bell.ring()


class _Newcomers:
    """Streams that one transaction opens. It is queued at once, so that it precedes this process's later writes."""

    def __init__(self, writer: Writer) -> None:
        self.streams: WeakSet[EventStream] = WeakSet()
        self.has_begun = False
        self._writer = writer
        self._made_at, self._made_monotonic = writer.host.clock.micros(), writer.host.clock.monotonic()
        self.submit()

    def submit(self) -> None:
        self.job = self._writer.submit(self._open, urgent=True)

    def _open(self, work: UnitOfWork) -> Opening:
        self.has_begun = True
        work.wrote |= self._writer.problem is not None  # only a commit shows that the store is back
        if self._writer.host.store.shared:  # it has a clock of its own
            return events.open_streams(work, work.now - (work.began - self._made_monotonic))
        return events.open_streams(work, self._made_at)


class Hub:
    def __init__(self, writer: Writer) -> None:
        self.writer, self.clock = writer, writer.host.clock
        self.observers: list[Callable[[Event], object]] = []
        self.closed = False
        self.reached: Cursor | None = None  # every event up to here has been offered
        self._streams: WeakValueDictionary[str | None, WeakSet[EventStream]] = WeakValueDictionary()
        self._newcomers: deque[_Newcomers] = deque()
        self._bell = Bell()

    def stream(
        self,
        *,
        after: str | None = None,
        owner: str | None = None,
        buffer: int = 1000,
        keep: Keep | None = None,
    ) -> EventStream:
        """`keep` gives what the reader is to get in the place of each event, or None for nothing."""
        start = None if after is None else read_cursor(after)
        stream = EventStream(self, start, label("owner", owner), whole(buffer, "buffer", least=1), keep)
        if not self.closed:
            if not self._newcomers or self._newcomers[-1].has_begun:
                self._newcomers.append(_Newcomers(self.writer))
                self._bell.ring()
            self._newcomers[-1].streams.add(stream)
        return stream

    def streams_of(self, owner: str | None) -> WeakSet[EventStream]:
        return self._streams.setdefault(owner, WeakSet())

    async def tried_to_open(self) -> None:
        """Returns once every stream so far is open, or the store has failed to open it."""
        for job in [each.job for each in self._newcomers]:
            await job.done.wait()

    def committed(self, work: UnitOfWork) -> None:
        """Passes on this process's own commit, which need not be read back unless another's came before it."""
        self._observe(work.events.observed or ())
        for each in [each for each in self._newcomers if each.job.done.is_set() and not each.job.error]:
            self._newcomers.remove(each)
            self.reached = self.reached or each.job.result.head
            for stream in each.streams:
                stream.open_at(each.job.result)
        if self.reached and (rows := work.events.rows) and (kept := work.events.log()):
            if self.reached == Cursor(kept.id, rows[0].position - len(rows[0].body)):
                self._offer(kept.id, rows)
            else:
                self._bell.ring()

    def announce(self, event: Event) -> None:
        """A change in the store's health, which is no owner's business."""
        self._observe([event])
        for stream in list(self._streams.get(None, ())):
            stream.notify(event)

    async def run(self) -> None:
        while True:
            if not self._streams and not self._newcomers:
                self.reached = None
            await self.clock.wait(self._bell, None, poll=POLL if self.reached or self._newcomers else None)
            with suppress(WakefulError):  # the store is away
                for each in self._newcomers:
                    if each.job.error is not None:
                        each.submit()
                await self._poll()

    async def _poll(self) -> None:
        if (asked := self.reached) is None:
            return
        if (page := await self.writer.read(partial(events.read, after=asked))) is None:
            if not self._newcomers:
                self._newcomers.append(_Newcomers(self.writer))  # which has the store keep events again
        elif self.reached == asked:  # or a commit of this process has overtaken the read
            if page.start != asked:
                for stream in self._all_streams():
                    stream.fall_behind()
                self.reached = page.start
            self._offer(page.start.log, page.rows)
            if page.more:
                self._bell.ring()

    def _offer(self, log_id: str, rows: Sequence[EventRow]) -> None:
        everyones = list(self._streams.get(None, ()))
        for row in rows:
            at = Cursor(log_id, row.position)
            if streams := [*everyones, *self._streams.get(row.owner, ())]:
                event = event_of(row, log_id)
                for stream in streams:
                    stream.offer(at, event)
            self.reached = at

    def _observe(self, happened: Iterable[Event]) -> None:
        for event in happened:
            for observer in list(self.observers):  # one may add or remove any
                try:
                    if observer in self.observers:
                        observer(event)
                except Exception:
                    log.exception("An event observer failed")

    def _all_streams(self) -> list[EventStream]:
        return [stream for streams in self._streams.values() for stream in streams]

    def close(self) -> None:
        self.closed = True
        for stream in self._all_streams():
            stream.close()
