"""Carries inbox entries to one receiver: at least once, with the same id each time, and each series' in order."""

import inspect
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import anyio
from anyio.abc import TaskGroup
from attrs import evolve

from ..kernel.codec import storable
from ..kernel.errors import StoreError, Undeliverable, WakefulError
from ..kernel.model.snapshots import Entry, EntryKind
from ..kernel.model.wake import RetryLater
from ..kernel.ports import Receiver
from ..kernel.rules.delivery import Backlog
from ..kernel.state.entries import entry_of
from ..kernel.state.notes import ReceiverState
from ..kernel.time.units import MINUTE, SECOND
from .clock import Bell
from .host import BOARD, log
from .pool import Pool
from .transactions import purge_orders, sending
from .transactions.sending import Sent
from .writer import Writer

TIMEOUT = 30.0
AT_ONCE = 64  # sends, unless the receiver has an `at_once` of its own
SLOW = SECOND  # a send that has taken this long no longer counts as one of those,
MOST_SLOW = 8  # up to this many times as many
MOST_KNOWN = 200_000
MAX_ERROR = 500


class Courier:
    """The inbox is the truth. This keeps only ids, so that it need not read again what has to wait."""

    def __init__(self, writer: Writer, pool: Pool, name: str, receiver: Receiver) -> None:
        self.bell = Bell()
        self.idle = Bell()  # rung whenever nothing is out, or ready to go
        self._writer, self._pool, self._clock = writer, pool, writer.host.clock
        self._name, self._receiver = name, receiver
        self._kinds = [EntryKind.TASK] if name == BOARD else [EntryKind.REPORT, EntryKind.ALERT]
        self._at_once = getattr(receiver, "at_once", AT_ONCE)
        self._making_way = False
        self._forgotten: set[str] = set()  # owners, since the last load began
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._backlog = Backlog(self._at_once)
        self._state: ReceiverState | None = None  # while this node is the one that sends
        self._stored: ReceiverState | None = None
        self._out: dict[str, int] = {}  # when each send began, by id
        self._unsaved: dict[str, Sent] = {}  # by id
        self._owners: dict[str, str] = {}  # of the entries in those two
        self._finished: list[str] = []  # the lines that move on once those are saved
        self._read_to = ""
        self._others = 0  # entries up to there that are not for this receiver
        self._read_again_at: int | None = None

    def make_way(self) -> None:
        """Once another node has this receiver, it finishes the sends that are out and leaves that node the rest."""
        self._making_way = True
        self.bell.ring()

    def forget(self, owner: str) -> bool:
        """For a purge, which has deleted the owner's entries. False while one of them is still being sent."""
        self._forgotten.add(owner)
        if self._state is not None and self._state.error is not None:  # it may quote an entry
            self._state = self._state._replace(error=purge_orders.ERASED)
        return owner not in self._owners.values()

    async def run(self) -> None:
        while True:
            self._start_afresh()
            async with anyio.create_task_group() as sends:
                await self._send_while_ours(sends)

    async def _send_while_ours(self, sends: TaskGroup) -> None:
        while True:
            self.bell.answer()
            wait: int | None = SECOND
            if not self._pool.lapsed():  # or another node may be sending the same entries
                with suppress(WakefulError):  # the store is away, or the scheduler is closing
                    sender = await self._writer.read(partial(sending.sender, receiver=self._name))
                    if self._state is not None and sender not in (None, self._writer.id):
                        return await self._save()
                    if await self._has_successor():
                        if self._state is not None and not self._out:
                            return await self._give_up()
                        wait = None
                    else:
                        if sender in (None, self._writer.id):
                            await self._round(sends)
                        wait = self._time_to_next()
            if not self._out and not self._unsaved and not self.bell.rung and wait != 0:
                self.idle.ring()
            await self._clock.wait(self.bell, wait)

    async def _has_successor(self) -> bool:
        return self._making_way and await self._writer.read(
            partial(sending.has_successor, receiver=self._name, node=self._writer.id)
        )

    async def _give_up(self) -> None:
        await self._save()
        await self._writer.write(partial(sending.give_up, receiver=self._name, node=self._writer.id))

    async def _round(self, sends: TaskGroup) -> None:
        if self._state is None:
            take_over = partial(sending.take_over, receiver=self._name, node=self._writer.id)
            self._state = self._stored = await self._writer.write(take_over)
            if self._state is None:
                return
        await self._save()
        trials = await self._read_inbox()
        now = self._clock.monotonic()
        taken = self._backlog.take(now, self._busy(now))
        await self._start(sends, [*((None, trial) for trial in trials), *taken])
        if self._state.error is not None:
            await self._save()  # how many wait for it

    def _busy(self, now: int) -> int:
        quick = sum(now < began + SLOW for began in self._out.values())
        return max(quick, len(self._out) - self._at_once * MOST_SLOW)

    def _time_to_next(self) -> int | None:
        now, ready_at = self._clock.monotonic(), self._backlog.next_at()
        if (
            ready_at is not None and ready_at <= now
        ):  # only room is lacking, which the end of a send also makes
            turning_slow = (began + SLOW for began in self._out.values() if now < began + SLOW)
            ready_at = min(turning_slow, default=None) if self._out else now
        times = [at for at in (ready_at, self._read_again_at) if at is not None]
        return max(min(times) - now, 0) if times else None

    async def _read_inbox(self) -> list[str]:
        """Adds what is new to the backlog, and returns the ids of trials.

        Ids rise with time, so it reads on from the last. What a step of the clock, an import or a release has put
        before that is found by reading all again: at once if that is cheap, and otherwise a while after any news.
        """
        now, backlog, trials = self._clock.monotonic(), self._backlog, []
        if not (backlog.known or self._others) or (
            self._read_again_at is not None and self._read_again_at <= now
        ):
            self._read_to, self._others, self._read_again_at = "", 0, None
        elif self._read_again_at is None:
            self._read_again_at = now + MINUTE * (1 + (len(backlog.known) + self._others) // 2000)
        while len(backlog.known) < MOST_KNOWN:
            find = partial(sending.find, receiver=self._name, kinds=self._kinds, after=self._read_to)
            found = await self._writer.read(find)
            self._read_to, self._others = found.last, self._others + found.others
            for each in found.waiting:
                if not each.is_trial:
                    backlog.add(each.line, each.id)
                elif each.id not in self._out and each.id not in self._unsaved:
                    trials.append(each.id)
            if not found.more:
                break
        return trials

    async def _start(self, sends: TaskGroup, taken: Sequence[tuple[str | None, str]]) -> None:
        """`taken` are lines and their first entries. A trial is in no line."""
        if not taken:
            return
        now, ids = self._clock.monotonic(), [entry_id for _, entry_id in taken]
        self._forgotten.clear()
        try:
            rows = await self._writer.read(partial(sending.load, receiver=self._name, ids=ids))
        except StoreError:
            for line, _ in taken:
                if line is not None:
                    self._backlog.hold(line, now)
            raise
        for line, entry_id in taken:
            row, claimed_for = rows.get(entry_id, (None, 0))
            if row is not None and not claimed_for and row.owner not in self._forgotten:
                self._out[entry_id], self._owners[entry_id] = now, row.owner
                sends.start_soon(self._send, line, entry_of(row))
            elif line is not None and row is None:
                self._backlog.gone(line, now)
            elif line is not None:
                self._backlog.hold(line, now + min(claimed_for, MINUTE))

    async def _send(self, line: str | None, entry: Entry) -> None:
        failure: BaseException | None = None
        try:
            with self._clock.working(), anyio.fail_after(TIMEOUT):
                if inspect.isawaitable(sent := self._receiver(evolve(entry, attempts=entry.attempts + 1))):
                    await sent
        except (Exception, SystemExit) as error:
            failure = error
        del self._out[entry.id]
        self._unsaved[entry.id] = self._outcome(line, entry, failure)
        self.bell.ring()

    def _outcome(self, line: str | None, entry: Entry, failure: BaseException | None) -> Sent:
        assert self._state is not None
        now, backlog = self._clock.monotonic(), self._backlog
        if failure is None:
            backlog.succeeded(now)
            self._state = self._state._replace(error=None, failing_since=None)
            self._finished += [] if line is None else [line]
            return Sent(entry.id)
        error = _described(failure)
        log.warning("The %s %s could not be sent to %s: %s", entry.kind, entry.id, self._name, error)
        if line is None:
            return Sent(entry.id, error, given_up=True)
        if isinstance(failure, RetryLater):
            backlog.refused(line, now, round(failure.after * SECOND))
        elif isinstance(failure, Undeliverable) or backlog.failed(line, now):
            self._finished.append(line)
            return Sent(entry.id, error, given_up=True)
        if isinstance(failure, RetryLater) or not backlog.is_suspect(line):
            since = self._state.failing_since or self._clock.micros()
            self._state = self._state._replace(error=error, failing_since=since)
        return Sent(entry.id, error)

    async def _save(self) -> None:
        """A line moves on only once this has committed, so that a crash repeats no entry after a later one."""
        assert self._state is not None
        sends, finished, backlog = dict(self._unsaved), list(self._finished), self._backlog
        state = self._state._replace(
            waiting=len(backlog.known) - len(finished), next_try_at=self._next_try_at()
        )
        if not sends and (
            self._stored is None or state.waiting == self._stored.waiting or state.error is None
        ):
            return
        record = partial(sending.record, receiver=self._name, sends=sends, state=state)
        self._stored = await self._writer.write(record)
        self._state = self._state._replace(alerted=self._stored.alerted)
        for entry_id in sends:
            del self._unsaved[entry_id]
            self._owners.pop(entry_id, None)
        del self._finished[: len(finished)]
        for line in finished:
            backlog.done(line)

    def _next_try_at(self) -> int | None:
        at, failing = self._backlog.next_at(), self._state is not None and self._state.error is not None
        return (
            None if at is None or not failing else self._clock.micros() + max(at - self._clock.monotonic(), 0)
        )


def _described(error: BaseException) -> str:
    if isinstance(error, TimeoutError) and not str(error):
        return f"it did not answer in {TIMEOUT:.0f} s."
    text = str(error) if isinstance(error, WakefulError) else f"{type(error).__name__}: {error}"
    return storable(text, MAX_ERROR)
