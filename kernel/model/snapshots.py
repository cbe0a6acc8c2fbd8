"""What a scheduler tells its callers. All frozen, with times in UTC."""

from datetime import date, datetime, timedelta
from enum import StrEnum
from typing import Any

from attrs import frozen

from .budget import Budget
from .schedule import Schedule


class Status(StrEnum):
    ACTIVE = "active"
    PAUSED = "paused"
    COMPLETED = "completed"
    ARCHIVED = "archived"


class Outcome(StrEnum):
    RUNNING = "running"
    OK = "ok"
    SILENT = "silent"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    OVER_BUDGET = "over_budget"
    CANCELLED = "cancelled"
    CRASHED = "crashed"
    SKIPPED = "skipped"


class EntryKind(StrEnum):
    TASK = "task"
    AMBIENT = "ambient"
    REPORT = "report"
    ALERT = "alert"


class Condition(StrEnum):
    """How a series is doing. Where several apply, it is the first of them."""

    BROKEN = "broken"
    PAUSED = "paused"
    FINISHED = "finished"
    FAILING = "failing"
    STOPPED = "stopped"
    RUNNING = "running"
    WAITING = "waiting"
    NEW = "new"
    OK = "ok"


class Level(StrEnum):
    OK = "ok"
    WARNING = "warning"
    BAD = "bad"


@frozen
class RunLimit:
    """A ceiling on the number of runs."""

    window: str  # daily, monthly or total
    limit: int
    left: int  # in the present day or month


@frozen
class SeriesHealth:
    """See docs/health.md."""

    state: Condition = Condition.NEW
    reason: str | None = None
    since: datetime | None = None
    next_run_at: datetime | None = None  # the first that is not known to be skipped
    skipped_until: datetime | None = None  # nothing starts before this, because of a ceiling or a back-off
    skipped_for_good: bool = False  # nothing starts until a ceiling is raised
    ceiling: str | None = None  # the sentence for a ceiling that stops it, even if it is failing too
    scope: str | None = None  # of that ceiling
    run_limits: tuple[RunLimit, ...] = ()


@frozen
class Series:
    """A stored schedule and its state."""

    id: str
    schedule: Schedule
    status: Status
    next_run_at: datetime | None
    last_run_at: datetime | None
    last_outcome: Outcome | None
    remaining: int | None
    created_at: datetime
    iterations: int = 0  # scheduled runs started so far
    recent: tuple[Outcome, ...] = ()  # oldest first
    usd_today: float = 0.0
    usd_total: float = 0.0
    last_usd: float | None = None  # what the last metered run cost
    lineage: tuple[str, ...] | None = None  # None if the host made it; else the series whose runs led to it
    waiting: str | None = None  # what holds its next run back
    broken: str | None = None  # why its record cannot be read; `schedule` is then a stand-in
    cursor: str = ""  # pass as `after` for the next page
    next_due_at: datetime | None = None  # the trigger's next time, without stagger or a retry's wait
    signals_waiting: int = 0  # that have come for it, and that no run has taken yet
    backfill_left: int = 0  # runs of a backfill that have yet to start
    health: SeriesHealth = SeriesHealth()
    file: str | None = None  # the routines file that owns it
    unmetered_today: int = 0  # agent calls whose cost is unknown, and so is not in `usd_today`
    asked_for: tuple[str, ...] = ()  # the keys of the extra runs that have yet to start
    retrying: str | None = None  # the key of the run that waits to be tried again


@frozen
class Run:
    """The record of an occurrence. It stands for `count` of them, from `first_due_at` to `last_due_at`."""

    series_id: str
    name: str | None
    key: str
    due_at: datetime
    started_at: datetime
    ended_at: datetime | None
    outcome: Outcome
    reason: str | None
    reply: str | None
    usd: float | None  # None when the cost is unknown
    tokens: int | None
    steps: int
    estimated: bool
    session: str | None
    attempt: int
    manual: bool
    first_due_at: datetime
    last_due_at: datetime
    count: int
    cursor: str
    source: str | None = None  # unless a time or `run_now` started it: signal, after or backfill
    owner: str | None = None  # of its series
    lane: str | None = None  # None if it calls no agent
    title: str = ""  # its series' name, or the start of its prompt


@frozen
class SentSignal:
    """What became of a signal."""

    repeated: bool  # its id has been seen, so it was ignored
    series: int  # how many wait on it, counted up to 500


@frozen
class Backfill:
    """What a backfill does, or would do, with the occurrences in its span."""

    series_id: str
    due_times: tuple[datetime, ...]  # of the runs that it adds, oldest first
    succeeded: int  # occurrences that it leaves out, because they have a successful run,
    underway: int  # because they are running or waiting already,
    unknown: int  # or because history no longer says how they went
    usd_likely: float | None  # for all of its runs, going by those on record
    usd_most: float | None  # going by the series' run budget
    followers: int  # series that each of its runs may wake in turn, counted up to 500

    @property
    def runs(self) -> int:
        return len(self.due_times)


@frozen
class LogLine:
    """One entry of a run's log. It is an agent's or a command's own text, and may have several lines."""

    at: datetime
    text: str
    cursor: str  # pass as `after` for what follows


@frozen
class EnclosingRun:
    """The run that some code is inside, and what that code acts for."""

    key: str
    series: Series
    owner: str  # of whatever is created inside it
    conversation: str | None  # the one session that what is created may name
    session: str | None  # that the run itself has, if that is still known


@frozen
class Entry:
    """An inbox entry. Its id is the same on every delivery."""

    id: str
    kind: EntryKind
    text: str
    created_at: datetime
    series_id: str | None
    name: str | None
    key: str | None
    session: str | None  # the conversation that it is for
    cause: str | None  # of an alert, or `failed` for a report of a failure; docs/delivery.md lists them
    metadata: dict[str, Any]
    attempts: int  # how often it has been claimed or sent
    claimed_by: str | None
    available_at: datetime  # when it can next be claimed
    owner: str | None = None  # of its series
    in_session: bool = False  # it is a reply that was given in `session`, so that conversation has it
    receivers: tuple[str, ...] = ()  # those that it waits for
    error: str | None = None  # of the last send that failed
    title: str | None = None  # its series' name, or the start of its prompt


@frozen
class Event:
    """Something that has been committed, or a change in the health of this process's store.

    `kind` is `added`, `updated`, `paused`, `resumed`, `cancelled`, `destroyed` or `completed` for a
    series; `started` or `ended` with a `run`; `posted` with an `entry`; `store_failed` or
    `store_recovered`; or `lagged` when the reader fell behind and events were dropped.
    """

    kind: str
    at: datetime
    series_id: str | None = None
    run: Run | None = None
    entry: Entry | None = None
    detail: str | None = None
    owner: str | None = None  # of its series
    cursor: str | None = None  # pass as `after` to resume from here


@frozen
class Amounts:
    usd: float
    tokens: int
    steps: int
    runs: int


@frozen
class Balance:
    """One scope's ledger."""

    scope: str
    daily: Budget
    total: Budget
    spent_today: Amounts
    spent_total: Amounts
    reserved: Amounts
    left: Budget  # under the tightest ceiling, after reservations
    unmetered_today: int  # agent calls whose cost is unknown
    days: dict[date, Amounts]  # spend by UTC day, today included; only the store keeps more than two
    monthly: Budget
    spent_month: Amounts  # in the UTC calendar month


@frozen
class Node:
    """A process that fires the store's series."""

    id: str
    host: str
    pid: int
    started_at: datetime
    max_concurrent_runs: int
    running: int
    agents: tuple[str, ...] = ()  # the named agents that it hosts
    receivers: tuple[str, ...] = ()
    draining: bool = False  # it starts nothing, and is finishing its runs


@frozen
class ReceiverHealth:
    name: str
    waiting: int  # entries, as of its last send
    error: str | None  # of the last send, unless that worked
    failing_since: datetime | None
    next_try_at: datetime | None


@frozen
class LaneHealth:
    name: str
    state: str  # open, full, held, paused, ramping or unhosted
    reason: str | None  # why it is not open
    running: int  # on all nodes
    due: int  # counted up to 10,000
    behind: timedelta  # how long the oldest of those has been due
    limit: int | None
    rate: str | None
    free: bool


@frozen
class Trouble:
    """Something that is wrong at present. docs/health.md lists the kinds."""

    kind: str
    level: Level
    text: str
    count: int | None = None
    scope: str | None = None
    lane: str | None = None
    receiver: str | None = None


@frozen
class Health:
    now: datetime
    running: bool  # some process is firing
    role: str  # of this scheduler: manager, standby, ticker or draining
    behind: timedelta  # how long the oldest occurrence that could start has been due
    due: int  # how many could start, counted up to 10,000
    next_run_at: datetime | None
    runs_in_progress: int
    series: dict[str, int]  # by status, and `broken`
    inbox: dict[str, int]  # by kind, each counted up to 10,000
    nodes: tuple[Node, ...]
    problem: str | None  # why this scheduler is not working
    waiting: dict[
        str, int
    ]  # series that wait for something other than a slot, by kind of cause, up to 10,000
    receivers: tuple[ReceiverHealth, ...] = ()  # those that a running scheduler has
    on_hold: bool = False  # the whole store is
    lanes: tuple[LaneHealth, ...] = ()
    failing: int = 0  # series, counted up to 10,000
    stalled: str | None = None  # why /healthz fails
    state: Level = Level.OK  # that of its worst trouble
    headline: str = ""
    troubles: tuple[Trouble, ...] = ()  # the worst first
