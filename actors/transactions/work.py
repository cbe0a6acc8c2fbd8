"""One transaction's working copies, and the rows that they turn into."""

import itertools
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from ...kernel.model.snapshots import EntryKind
from ...kernel.ports import Changes, Filter, Outlook, Transaction
from ...kernel.rules import listening
from ...kernel.rules.ledger import first_today
from ...kernel.rules.results import Settlement
from ...kernel.settings import Settings
from ...kernel.state import notes, waits
from ...kernel.state.accounts import STORE
from ...kernel.state.damage import check_series
from ...kernel.state.entries import Notice, entry_row
from ...kernel.state.notes import OpenAlert, UsedUp
from ...kernel.state.rows import DAMAGE, EntryRow, LogKey, LogRow, SeriesRow
from ...kernel.state.runs import RunState, run_row
from ...kernel.state.series import ARCHIVED, BROKEN, COMPLETED, DESTROYED, VISIBLE, Place, SeriesState
from ...kernel.state.series_rows import place_of, progress_row, read_series, schedule_row, state_row
from ...kernel.time.units import SECOND
from .alerts import Alerts
from .caches import Accounts, Lanes, Notes, Queues
from .event_log import Events
from .lag import Lag
from .signal_log import Signals
from .transcript_log import TranscriptLog

TIME_ALLOWED = SECOND // 10  # for work that can be left to the next transaction


class SeriesFault(Exception):
    """A step failed on one series. The transaction is redone, and does without that step. See `faults`."""

    def __init__(self, n: int, step: object = None) -> None:
        self.n, self.step = n, step


class UnitOfWork:
    """Holds each series, account, queue and note that a transaction has read, and writes back what was changed."""

    def __init__(
        self,
        tx: Transaction,
        settings: Settings,
        *,
        earlier: "UnitOfWork | None" = None,
        serial: Iterator[int] | None = None,
        monotonic: Callable[[], int] = int,
        observed: bool = False,
        is_alive: Callable[[str], bool] = lambda node: False,
    ) -> None:
        """`earlier` is the last to have committed, if nobody has written since. What it holds is not read again."""
        self.tx = tx
        self.now = tx.now
        self.settings = settings
        self.is_alive = is_alive  # of a node that drains on a file store
        self.series: dict[int, SeriesState] = earlier.series if earlier else {}
        self._finished_with = earlier._forget_idle() if earlier else []
        self.lag: Lag = Lag(tx, earlier.lag if earlier else None)
        self.accounts: Accounts = Accounts(tx, self.lag, earlier.accounts if earlier else None)
        self.notes, self.queues = Notes(tx), Queues(tx)
        self.lanes: Lanes = Lanes(self.notes, earlier.lanes if earlier else None)
        self.alerts = Alerts(tx, self.notes)
        self.signals = Signals(self.notes, tx.now)
        self.transcripts: TranscriptLog = TranscriptLog(
            tx, self.notes, earlier.transcripts if earlier else None
        )
        self.changes = Changes()
        self.dropped: set[int] = set()
        self.faults: dict[tuple[int, object], str] = {}  # the steps that failed when this was tried before
        self.calm = False  # nobody else has written for some transactions
        self.began = monotonic()

        # What is acted on after the commit.
        self.wrote = False
        self.events: Events = Events(tx, self.notes, earlier.events if earlier else None, observed=observed)
        self.tell = self.events.tell
        self.after_commit: Callable[[Outlook], None] | None = None  # is given the outlook as it then is
        self.posted = False
        self.is_tick = False  # if so, the timer knows all that it did
        self.needs_tick = False  # the timer should look again
        self.earliest: int | None = None  # or at least by this time
        self.unreadable = False  # something was found that upkeep should keep trying to read
        self.still_unreadable = False  # upkeep has tried

        self._monotonic = monotonic
        self._serial = serial or itertools.count()  # orders the inbox entries of one instant
        self._outlook: Outlook | None = earlier._outlook if earlier else None
        self._seen: list[int] = []
        self._dirty: dict[int, SeriesState] = {}
        self._redefined: set[int] = set()
        self._runs: dict[tuple[int, int], tuple[RunState, str]] = {}  # each with its lane
        self._logs: dict[LogKey, LogRow] = {}
        self._entries: dict[str, EntryRow] = {}
        self._lines: set[tuple[str, str, int]] = set()
        self._tally: Counter[str] = Counter()

    def out_of_time(self) -> bool:
        return self._monotonic() > self.began + TIME_ALLOWED

    def outlook(self) -> Outlook:
        """As of the last flush."""
        if self._outlook is None:
            self._outlook = self.tx.outlook()
        return self._outlook

    def has_outlook(self) -> bool:
        return self._outlook is not None

    def prepare_commit(self) -> Callable[[], None]:
        """It comes after the last flush. Returns what is to be called once the transaction has committed."""
        after, self.after_commit = self.after_commit, None
        last_outlook = after and self.tx.last_outlook(self._outlook)

        def committed() -> None:
            if after and last_outlook:
                after(outlook := last_outlook())
                self._outlook = outlook

        return committed

    # Series

    def adopt(
        self, row: SeriesRow, read: Callable[[SeriesRow], SeriesState] = read_series
    ) -> SeriesState | None:
        """The working copy of a row, or None if it is set aside or cannot be read."""
        series = self.series.get(n := row.n)
        if series is None and row.status != BROKEN:
            try:
                series = self.series[n] = read(self.lag.series_row(row) if row.node else row)
            except DAMAGE:
                return None
            self._seen.append(n)
            if self._finished_with:
                self._finished_with.pop()  # one freed for each one made keeps the garbage collector asleep
        return series

    def checked(self, row: SeriesRow) -> SeriesState | None:
        """`adopt`, with a look at every value."""
        return self.adopt(row, check_series)

    def load(self, numbers: Iterable[int]) -> None:
        if missing := [n for n in numbers if n not in self.series]:
            for row in self.tx.series(sorted(set(missing))):
                self.adopt(row)

    def unflushed(self) -> Iterable[SeriesState]:
        """The series whose changes the transaction's reads do not see yet."""
        return self._dirty.values()

    def save(self, series: SeriesState, settlement: Settlement | None = None) -> None:
        if settlement is not None:
            for notice in settlement.notices:
                self.post(notice, series)
            for topic in settlement.closes:
                self.alerts.close(topic)
            for scope, until in settlement.used_up:
                self.notes.put(notes.USED_UP, scope, UsedUp(series.n, bool(series.lineage)), until)
            if settlement.amended is not None:
                self._runs[series.n, settlement.amended.ordinal] = settlement.amended, series.spec.lane
            for run in settlement.ended:
                self.record(series, run)
            for result, run in settlement.links:
                self.signals.add_link(series, result, run)
        if series.status == DESTROYED and not series.node:
            assert series.stored is not None
            self._open_queues_left(series)
            self.signals.list_feeds(series)
            self.lag.end_for_series(series)
            self.drop(series.n, series.owner, series.stored)
        else:
            self._dirty[series.n] = series

    def save_definition(self, series: SeriesState, settlement: Settlement | None = None) -> None:
        self.series[series.n] = series
        self._redefined.add(series.n)
        self.save(series, settlement)

    def drop(self, n: int, owner: str, stored: Place | SeriesRow) -> None:
        self.withdraw(n, owner, stored, None)
        self._runs = {key: run for key, run in self._runs.items() if key[0] != n}
        self._logs = {key: row for key, row in self._logs.items() if key.n != n}
        self.dropped.add(n)
        self.changes.drop_series.append(n)

    def withdraw(self, n: int, owner: str, stored: Place | SeriesRow, status: str | None) -> None:
        """Forgets a working copy whose rows the caller drops, or replaces with ones that have this `status`."""
        self._dirty.pop(n, None)
        self.series.pop(n, None)
        self._tally[stored.status] -= 1
        if status is not None:
            self._tally[status] += 1
        self.refresh_line(stored.waits_for, owner, stored.priority)
        if stored.waits_for:
            self.queues.open(stored.waits_for)
        if stored.turn:
            self.queues.open(waits.SESSION + stored.turn)

    def refresh_line(self, waits_for: str, owner: str, priority: int) -> None:
        self._lines.add((waits_for, owner, priority))

    # History, inbox and events

    def record(self, series: SeriesState, run: RunState) -> None:
        """Puts a run that has ended in history, which pushes the oldest out."""
        self._runs[series.n, run.ordinal] = run, series.spec.lane
        if (oldest := run.ordinal - self.settings.history_runs) > 0 and self.settings.fires:
            self.changes.trim_runs.append((series.n, oldest))
            if series.has_logged or self.settings.keeps_transcripts:
                self.changes.trim_logs.append((series.n, oldest))
        self.tell("ended", series, run)

    def put_log(self, row: LogRow) -> None:
        self._logs[LogKey(row.n, row.ordinal, row.part)] = row

    def drop_logs(self, n: int, ordinal: int, parts: Iterable[int]) -> None:
        self.changes.drop_logs += [LogKey(n, ordinal, part) for part in parts]

    def new_entry_id(self) -> str:
        return f"msg_{self.now:014x}{next(self._serial) % 2**20:05x}{os.urandom(4).hex()}"

    def post(
        self,
        notice: Notice,
        series: SeriesState | None = None,
        *,
        entry_id: str = "",
        series_id: str | None = None,
        to: Sequence[str] = (),
    ) -> None:
        if (
            not to
            and series is not None
            and notice.kind is EntryKind.REPORT
            and (to := series.spec.receivers)
        ):
            self._check_receivers(series)
        to = to or self.settings.routes.get(notice.kind, ())
        row = entry_row(entry_id or self.new_entry_id(), notice, series, self.now, series_id, to)
        self.changes.inbox.append(row)
        self.posted = True
        if notice.kind is EntryKind.ALERT:
            self.alerts.texts.append(notice.text)
            if notice.topic:
                self.alerts.open(notice.topic, OpenAlert(row.id, notice.ends_at))
        self.events.posted(row)

    def _check_receivers(self, series: SeriesState) -> None:
        """A report that waits for a receiver that nothing has must not wait unseen."""
        for name in set(series.spec.receivers).difference(self.settings.receivers):
            if not any(name in node.value.receivers for node in self.notes.each(notes.NODE)):
                if first_today(self.accounts.get(STORE), topic := f"receiver:{name}"):
                    text = (
                        f'Reports of {series.label()} wait for the receiver "{name}", which no scheduler has.'
                    )
                    self.post(Notice(EntryKind.ALERT, text, "receiver", topic=topic))

    def put_entry(self, row: EntryRow) -> None:
        """For a row that one transaction may put twice."""
        self._entries[row.id] = row

    def tally(self) -> dict[str, int]:
        """How many series have each status, as of the last flush."""
        if note := self.notes.get(notes.TALLY):
            return note.value
        return {status: self.tx.count(Filter(statuses=[status]), 2**31) for status in (*VISIBLE, DESTROYED)}

    # Writing

    def flush(self) -> None:
        """Hands the changes so far to the transaction, so that its reads see them."""
        changes = self.changes
        for series in self._dirty.values():
            try:
                self._write(series, changes)
            except Exception as error:
                raise SeriesFault(series.n) from error
        self._seen += self._dirty
        changes.runs += [run_row(n, run, lane) for (n, _), (run, lane) in self._runs.items()]
        changes.logs += self._logs.values()
        changes.inbox += self._entries.values()
        changes.lines += self._lines
        if any(self._tally.values()):
            self._tally.update(self.tally())
            self.notes.put(notes.TALLY, "", {status: count for status, count in self._tally.items() if count})
        if changes.drop_inbox:
            self.queues.open(waits.INBOX + EntryKind.TASK)
            self.queues.open(waits.INBOX + EntryKind.AMBIENT)
        for cache in (
            self.alerts,
            self.accounts,
            self.lag,
            self.queues,
            self.events,
            self.lanes,
            self.signals,
            self.transcripts,
            self.notes,
        ):
            cache.flush(changes)
        for pending in (
            self._dirty,
            self._redefined,
            self._runs,
            self._logs,
            self._entries,
            self._lines,
            self._tally,
        ):
            pending.clear()
        if changes:
            self.tx.apply(changes)
            self.changes, self.wrote = Changes(), True
            if changes.lines or changes.states or changes.drop_series or changes.waits or changes.drop_waits:
                self._outlook = None

    def _write(self, series: SeriesState, changes: Changes) -> None:
        before, place = series.stored, place_of(series)
        if series.opens or (before and before.turn != series.turn):
            self._open_queues_left(series)
        series.stored = place
        self.lag.end_for_series(series)
        if series.feeds or series.listed:
            self.signals.list_feeds(series)
        if before is None or before.status != place.status:
            self._note_status(series, before)
        if self._redefined and series.n in self._redefined:
            changes.schedules.append(schedule_row(series))
        elif type(before) is Place and not (series.spec.has_deadlines or series.backfill):
            # Short rows spare the indexes.
            if (
                place.waits_for == before.waits_for
                and place.priority == before.priority
                and place.failing == before.failing
            ):
                if place.wake_at == before.wake_at:
                    return changes.progress.append(progress_row(series))
                if place.wake_at is not None:
                    self.refresh_line(place.waits_for, series.owner, place.priority)
                    return changes.moves.append((*progress_row(series), place.wake_at))
        changes.states.append(state_row(series, place))
        self._refresh_lines(series.owner, before, place)

    def _refresh_lines(self, owner: str, *places: Place | SeriesRow | None) -> None:
        for place in places:
            if place is not None and place.wake_at is not None:
                self.refresh_line(place.waits_for, owner, place.priority)

    def _open_queues_left(self, series: SeriesState) -> None:
        for cause in series.opens or ():
            self.queues.open(cause, widen=True)
        series.opens = None
        if series.stored and series.stored.turn and series.stored.turn != series.turn:
            self.queues.open(waits.SESSION + series.stored.turn)

    def _note_status(self, series: SeriesState, before: Place | SeriesRow | None) -> None:
        if before is not None:
            self._tally[before.status] -= 1
            if series.n not in self._redefined:
                self.changes.same_words.append(series.n)
        self._tally[series.status] += 1
        self._redefined.add(series.n)
        if series.status == COMPLETED:
            self.tell("completed", series)
        if series.followed and series.status in (COMPLETED, ARCHIVED):
            self.signals.add_end(series.id, listening.why_ended(series))

    def _forget_idle(self) -> list[SeriesState]:
        """Keeps only the series that have a lease, which a later transaction will be settling. Returns the rest."""
        series = self.series
        return [series.pop(n) for n in self._seen if n in series and not series[n].node]
