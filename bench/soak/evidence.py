"""What a soak leaves for the checker. Times are microseconds since the epoch, and money is microdollars."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
STEP_COST = 1000  # of every spend
MEGABYTE = 2**20


class LaneLimits(NamedTuple):
    limit: int = 0  # runs at once
    a_second: int = 0  # starts


LANES = {"narrow": LaneLimits(limit=3), "paced": LaneLimits(a_second=3), "wide": LaneLimits()}


class Spec(NamedTuple):
    """A series as it was asked for. With no cron, period, signal or leader, it fires once at `start`."""

    name: str
    gap: int  # no more than the usual time between its occurrences
    cron: str = ""
    tz: str = "UTC"
    period: int = 0
    start: int = 0
    behaviour: str = "answers"
    work: int = 0  # how long its agent takes
    timeout: int = 0
    retries: int = 0
    stagger: int = 0
    max_lateness: int = 0
    max_iterations: int = 0
    session: str = ""
    run_ceiling: int = 0
    daily_ceiling: int = 0
    calendar: str = (
        ""  # the rule that it is given, which has the times of `cron` in every `interval`th `unit`
    )
    interval: int = 1
    unit: int = 1  # in days, counted from `start`
    second_cron: str = ""
    skip_dates: tuple[str, ...] = ()
    overlap: str = "skip"
    signal: str = ""  # it may have a cron too
    debounce: int = 0
    owner: str = ""
    leader: str = ""  # it follows every end of that series' runs
    lane: str = ""

    @property
    def listens(self) -> bool:
        return bool(self.signal or self.leader)


class Entry(NamedTuple):
    """A record in the scheduler's history."""

    key: str
    first_due: int
    last_due: int
    due: int
    count: int
    started: int
    outcome: str
    reason: str | None
    attempt: int
    manual: bool
    cost: int
    estimated: bool
    source: str | None
    ended: int


class Standing(NamedTuple):
    """A series as the store last showed it."""

    status: str
    created: int
    next_run: int | None
    cost: int
    signals_waiting: int
    backfill_left: int


class Edit(NamedTuple):
    """A change that was acknowledged. It took effect at some time from `began` to `ended`."""

    verb: str
    began: int
    ended: int
    key: str = ""  # of a run that was asked for
    dues: tuple[int, ...] = ()  # of a backfill


class Fault(NamedTuple):
    kind: str
    began: int
    ended: int
    node: int = 0


class Hold(NamedTuple):
    """From when it was acknowledged until its release was asked for."""

    lane: str
    began: int
    ended: int


class Sample(NamedTuple):
    at: int
    node: int
    role: str
    memory: int
    descriptors: int
    tasks: int


@dataclass(slots=True)
class Call:
    """One call, by the agent's own account."""

    key: str
    attempt: int
    due: int
    node: int
    began: int
    signals: tuple[str, ...] = ()  # their ids, or the keys of the runs that it follows
    backfill: bool = False
    lane: str = ""  # whose agent was called
    ended: int | None = None
    answered: bool = False
    asked: int = 0  # spends begun
    booked: int = 0  # spends that returned


@dataclass
class Evidence:
    patience: int  # how long something that is due may wait, outages included
    history_runs: int = 100
    history_age: int = 30 * DAY
    began: int = 0
    ended: int = 0
    specs: dict[str, Spec] = field(default_factory=dict)
    edits: dict[str, list[Edit]] = field(default_factory=partial(defaultdict, list))
    calls: dict[str, list[Call]] = field(default_factory=partial(defaultdict, list))
    history: dict[str, list[Entry]] = field(default_factory=partial(defaultdict, list))  # oldest first
    owed: dict[str, list[str]] = field(
        default_factory=partial(defaultdict, list)
    )  # acknowledged signals' ids
    standings: dict[str, Standing] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)
    holds: list[Hold] = field(default_factory=list)
    deaths: dict[int, int] = field(default_factory=dict)  # by node
    samples: list[Sample] = field(default_factory=list)
    sizes: list[tuple[int, int]] = field(default_factory=list)  # time, and bytes in the store
    store_failures: int = 0  # that nodes reported
    refused_edits: int = 0
    mishaps: list[str] = field(default_factory=list)  # such as a node that ended unasked
    notes: list[str] = field(default_factory=list)  # about the set-up
    before_migration: dict[str, str] = field(default_factory=dict)  # see `contents`
    after_migration: dict[str, str] = field(default_factory=dict)

    # The store at the end
    spent: int = 0
    owners_spent: dict[str, int] = field(default_factory=dict)
    reserved: int = 0
    runs_kept: int = 0
    most_runs_kept: int = 0  # of any one series
    oldest_kept: dict[str, int] = field(default_factory=dict)  # of a run, and of a report
    entries_kept: int = 0
    is_journal: bool = False  # as the JSON queue is

    def hear(self, kind: str, at: int, node: int, *detail) -> None:
        """Takes one line of a node's testimony."""
        if kind == "sample":
            self.samples.append(Sample(at, node, *detail))
        elif kind == "store_failed":
            self.store_failures += 1
        elif kind == "began":
            name, key, attempt, due, signals, backfill, lane = detail
            self.calls[name].append(Call(key, attempt, due, node, at, tuple(signals), backfill, lane))
        else:
            name, key, attempt = detail
            mine = key, attempt, node
            call = next(c for c in reversed(self.calls[name]) if (c.key, c.attempt, c.node) == mine)
            call.asked += kind == "asked"
            call.booked += kind == "booked"
            if kind in ("answered", "raised"):
                call.ended, call.answered = at, kind == "answered"
