"""A series as the rules work on it."""

from collections.abc import Sequence
from typing import NamedTuple

from attrs import define, field

from .. import codec
from ..model.schedule import Overlap
from ..model.snapshots import Status
from ..time.timetables import Timetable
from ..time.units import SECOND
from . import lease as leases
from .accounts import Account, Ledger, shared_scopes
from .fields import reader
from .rows import SeriesRow
from .runs import BACKFILL, RunState
from .signals import Feed
from .spec import LEVELS, Definition, Spec

# Plain strings, which are quicker than enum members to look up and to encode.
ACTIVE, PAUSED, COMPLETED, ARCHIVED = map(str, Status)
BROKEN = "broken"  # set aside, because it cannot be read; its own status is in its note
DESTROYED = "destroyed"  # hidden, and deleted once its run has ended
UNFINISHED = (ACTIVE, PAUSED)
NAMED = (ACTIVE, PAUSED, COMPLETED, BROKEN)  # these hold their name
VISIBLE = (ACTIVE, PAUSED, COMPLETED, ARCHIVED, BROKEN)

# A series' rank in a queue is its level of priority, of which the least goes first, and whether it is a one-shot.
RANKS = range(2 * LEVELS)
TOP_RANK = 0
BACKFILL_RANK = LEVELS - 1
MIDDLE_TIER = 1
TIERS = (0, 1, 1, 1, 2)  # of each level: only the outer two count between owners

LEAST_LATENESS = SECOND // 10  # no run starts at the very instant that it is due


class Cost(NamedTuple):
    """What a run reported."""

    usd: int | None
    tokens: int | None
    steps: int


class Fold(NamedTuple):
    """The last record in a series' history, which the next may join if it has the same reason."""

    ordinal: int
    reason: str | None
    first_due: int
    size: int


class Backfilling(NamedTuple):
    dues: list[int]  # of the runs that have yet to start, oldest first
    at: int  # when the next may start
    failures: int = 0  # in a row
    reason: str = ""  # why it has been put off


@define(eq=False, weakref_slot=False)
class SeriesState:
    """One transaction's working copy of a series. Rules change it in place, and a rollback throws it away.

    The fields from `lease` on are stored as one array in this order, so a new one goes last and has a default.
    """

    n: int
    id: str
    status: str
    created_at: int
    lineage: str  # empty if the host made it; else a JSON array of the series that led to it
    name: str
    owner: str
    mission: str
    session: str
    prompt: str
    metadata: str
    spec: Spec
    anchor: int | None
    ledger: Ledger | None  # None once it has moved to an account of its own, to be shared with children
    node: str = ""  # where its call is alive
    turn: str = ""  # the session that it holds
    waits_for: str = ""  # a cause, unless it is in the queue of its lane: see `waits`

    lease: RunState | None = None  # see `lease`
    retry: RunState | None = None  # the occurrence that is to be tried again
    queued: list[RunState] | None = None  # asked for by `run_now`
    last_cost: Cost | None = None  # of the last metered run
    fold: Fold | None = None
    lease_state: str = leases.FREE
    due: int | None = None  # the next occurrence, without stagger
    fire_at: int | None = None  # and with it
    seq: int = 0  # the last number given to an occurrence
    ordinal: int = 0  # the last place given out in its history
    iterations: int = 0
    last_run_at: int | None = None
    recent: str = ""  # the last outcomes, as `runs.LETTERS`
    reports: int = 0  # how many it has posted
    agents_priority: bool = False  # an agent set its priority, so that counts only among its owner's series

    # Most series never change the rest, which is then left out of the array.
    failures: int = 0  # in a row
    alarm: str = ""  # the trouble that an alert has been raised for
    backoff_until: int = 0  # occurrences before this are skipped
    recheck_at: int = 0  # a detached session is not asked about again before this
    pace: int = 0  # a slowed heartbeat's period
    retry_at: int = 0
    finished_at: int | None = None
    passed: list[int] | None = None  # future due times that are already on record, since the clock went back
    baseline: str = ""  # the monitor's last output
    last_reply: str | None = None
    floating: bool = False  # its anchor set only its first time, as in jcode's `repeat`
    wait_reason: str = ""
    called_for: list[str] | None = None  # the queues in which its turn has come
    favoured: bool = False  # it has been passed over for long, and has the top rank until it is dealt with
    in_time_until: int = 0  # it has been found not to be late before this
    has_logged: bool = False
    told_remarks: str = ""  # a digest of those of its last run, which a silent run does not repeat
    paused_by_file: bool = False  # its routine was taken out, and nobody has paused or resumed it since
    alarm_causes: list[str] | None = None  # digests of those that alerts have told of, since it last worked
    alarm_reason: str = ""
    told_cause: str = ""  # a digest of the last failure that its user was told of
    told_at: int = 0
    lane_cause: str = ""  # the failure for which it has counted against its lane, since it last worked
    without_since: int = 0  # the day from which a shared ceiling has skipped it: see `rules.rationing`
    owed: list[int] | None = None  # the `Usage` that is kept for its next run,
    owed_by: str = ""  # in this account
    feeds: list[Feed] | None = None  # None if it does not listen, or no longer does
    heard_at: int = 0  # when the signals that wait are to wake it
    floor: int = 0  # the least time from one run to the next that a signal or a backfill starts
    followed: list[str] | None = None  # the results of its runs that other series wait for
    replaced: int = 0  # runs in a row that the next has cut short
    backfill: Backfilling | None = None
    backfilled: list[int] | None = None  # the first and last due time that a backfill has ever run
    failing_since: int = 0  # the first attempt that went wrong, of those since it last worked
    failure: str = ""  # the reason of the last of them

    # Not stored.
    stored: "Place | SeriesRow | None" = field(default=None, init=False)  # None for a new series
    # Its own ledger with its ceilings, once asked for.
    account: Account | None = field(default=None, init=False)
    opens: list[str] | None = field(default=None, init=False)  # queues that its leaving lets move
    listed: Sequence[str] = field(default=(), init=False)  # its `subjects`, as the store has them

    def definition(self) -> Definition:
        return Definition(*_definition(self))

    def key(self, run: RunState) -> str:
        return f"{self.id}:{run.seq}"

    def label(self) -> str:
        return f'"{self.name}"' if self.name else self.id

    def parents(self) -> list[str]:
        parents: list[str] = codec.loads(self.lineage) if self.lineage else []
        return parents

    def scopes(self) -> list[str] | None:
        """The shared accounts that its runs draw on, besides the store's."""
        if self.owner or self.mission or self.lineage:
            return shared_scopes(self.lineage and self.parents(), self.mission, self.owner)
        return None

    def timetable(self) -> Timetable:
        return self.spec.slowed_to(self.pace) if self.pace else self.spec.timetable

    def grid(self) -> int | None:
        """The anchor, if its occurrences keep to it."""
        return None if self.floating else self.anchor

    def running(self) -> RunState | None:
        return self.lease if self.lease_state == leases.RUNNING else None

    def is_failing(self) -> bool:
        """One that an older format held may have only its count of `failures`."""
        return bool(self.failing_since or self.failures) and self.status == ACTIVE

    def note_failure(self, reason: str, at: int) -> None:
        self.failing_since, self.failure = self.failing_since or at, reason

    def has_runs_left(self) -> bool:
        return self.spec.max_iterations is None or self.iterations < self.spec.max_iterations

    def is_one_shot(self) -> bool:
        """At a time, or on a signal."""
        return self.spec.once or (self.spec.max_iterations == 1 and bool(self.spec.listeners))

    def listens(self) -> bool:
        """Whether a signal may yet wake it."""
        return any(feed.waiting or not feed.closed for feed in self.feeds or ()) and self.has_runs_left()

    def subjects(self) -> list[str]:
        """Of the notes by which signals find it."""
        return [feed.subject(self.id) for feed in self.feeds or ()]

    def last_heard_due(self) -> int:
        """The due time of the newest signal that waits, or 0."""
        return max((max(feed.due, feed.last_at) for feed in self.feeds or () if feed.waiting), default=0)

    def rested_at(self, now: int) -> int:
        """When its floor has passed since its last run."""
        return 0 if self.last_run_at is None or not self.floor else min(self.last_run_at, now) + self.floor

    def next_waits_for(self, run: RunState | None) -> bool:
        """Whether an occurrence that falls due while `run` is unfinished waits for it, and is not skipped."""
        return self.spec.waits_for_last_run or (run is not None and run.source == BACKFILL)

    def move_lease(self, state: str) -> None:
        """The only way in which `lease_state` changes. It lets go of what the new state does not hold."""
        if state not in leases.CHANGES[self.lease_state]:
            raise ValueError(f"a lease cannot go from {self.lease_state!r} to {state!r}")
        self.lease_state, self.recheck_at = state, 0
        if state not in leases.ON_A_NODE:
            self.node = self.turn = ""
            if state == leases.FREE:
                self.lease = None

    def wake_at(self) -> int | None:
        """When it next needs a look from the timer, which is also its place in its line."""
        active, retry = self.status == ACTIVE, self.retry
        at = self.fire_at if active else None
        if self.node:
            at = None if retry or self.next_waits_for(self.lease) else at
            return at if self.lease_state == leases.RUNNING else self._or_when_stale(at)
        if retry is not None:
            at = self.retry_at if active or retry.asked else None
        elif self.queued or self.heard_at or self.backfill:
            at = _earliest(self.live_at(), self.backfill_at())
        return at if at is None or at > self.recheck_at else self.recheck_at

    def live_at(self) -> int | None:
        """When it next has something to run, a backfill apart."""
        own = (self.fire_at, self.heard_at or None) if self.status == ACTIVE else ()
        return _earliest(*own, self.queued[0].due if self.queued else None)

    def backfill_at(self) -> int | None:
        """When its backfill's next run may start, if that is before anything else that it has to run."""
        if self.backfill is None or not self.backfill.dues or self.status not in (ACTIVE, COMPLETED):
            return None
        live_at = self.live_at()
        return self.backfill.at if live_at is None or self.backfill.at < live_at else None

    def _or_when_stale(self, at: int | None) -> int | None:
        if self.lease is None:
            return at
        return self.lease.stale_at if at is None else min(at, self.lease.stale_at)

    def expires_at(self) -> int | None:
        """When it next needs a look from the timer even if no slot is free. See `rules.deadlines`."""
        if self.spec.unknown:
            return None
        gives_way_at = None if self.node or self.retry or self.backfill_at() is None else self.live_at()
        if self.status != ACTIVE:
            return gives_way_at
        return _earliest(
            gives_way_at, self.late_at(), self.signals_late_at(), self.replaces_at(), self.lapses_at()
        )

    def late_at(self) -> int | None:
        """When what is due, or is to be tried again, may have become too late."""
        lateness, retry = self.spec.max_lateness, self.retry
        if lateness is None or self.node:
            return None
        due = self.fire_at if retry is None else None if retry.asked else retry.last_due
        return None if due is None else max(due + max(lateness, LEAST_LATENESS) + 1, self.in_time_until)

    def signals_late_at(self) -> int | None:
        if (lateness := self.spec.max_lateness) is None or self.node or not self.heard_at:
            return None
        return self.last_heard_due() + (self.spec.stagger or 0) + max(lateness, LEAST_LATENESS) + 1

    def replaces_at(self) -> int | None:
        """Only what has come since the run started replaces it. A time never replaces a run for signals."""
        run = self.running()
        if run is None or run.overtaken or run.source == BACKFILL or self.spec.overlap is not Overlap.REPLACE:
            return None
        timed = None if run.signals else self.fire_at
        if timed is not None and timed <= run.started:
            timed = self.timetable().resume(run.started, self.due or timed, self.grid())
        heard = self.last_heard_due()
        later = (timed, max(heard, self.heard_at) if self.heard_at and heard > run.started else None)
        return _earliest(*(at for at in later if at is not None and at > run.started))

    def lapses_at(self) -> int | None:
        if self.spec.until is None or all(feed.closed for feed in self.feeds or ()):
            return None
        return self.spec.until + 1


def _earliest(*times: int | None) -> int | None:
    return min((at for at in times if at is not None), default=None)


@define(weakref_slot=False)
class Place:
    """How the store has a series indexed, as a `SeriesRow` also says. From it a save knows what else must change."""

    status: str
    waits_for: str
    priority: int
    wake_at: int | None
    turn: str
    failing: bool


_definition = reader(Definition._fields)
