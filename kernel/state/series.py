"""A series as the rules work on it, and its two rows."""

from operator import attrgetter
from typing import NamedTuple

from attrs import define, field, fields

from .. import codec
from ..model.schedule import Priority
from ..model.snapshots import Status
from ..time.timetables import Timetable
from ..time.units import SECOND
from . import lease as leases
from .accounts import Ledger, read_ledger, shared_scopes, stored_ledger
from .rows import Row, SeriesRow
from .runs import RunState, restored_run, stored_run
from .spec import Definition, Spec, read_spec

# Plain strings, which are quicker than enum members to look up and to encode.
ACTIVE, PAUSED, COMPLETED, ARCHIVED = map(str, Status)
BROKEN = "broken"  # set aside, because it cannot be read; its own status is in its note
DESTROYED = "destroyed"  # hidden, and deleted once its run has ended
UNFINISHED = (ACTIVE, PAUSED)
NAMED = (ACTIVE, PAUSED, COMPLETED, BROKEN)  # these hold their name
VISIBLE = (ACTIVE, PAUSED, COMPLETED, ARCHIVED, BROKEN)

# A series' rank in a queue; the least goes first. Only the outer two count between owners.
RANKS = range(5)
TOP_RANK = 0
TIERS = (0, 1, 1, 1, 2)  # of each rank
_HOSTS_RANKS = {Priority.HIGH: 0, Priority.NORMAL: 2, Priority.LOW: 4}
_AGENTS_RANKS = {Priority.HIGH: 1, Priority.NORMAL: 2, Priority.LOW: 3}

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
    waits_for: str = ""  # see `waits`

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
    has_reported: bool = False
    floating: bool = False  # its anchor set only its first time, as in jcode's `repeat`
    agents_priority: bool = False  # an agent set its priority, so that counts only among its owner's series
    wait_reason: str = ""
    called_for: list[str] | None = None  # the queues in which its turn has come
    favoured: bool = False  # it has been passed over for long, and has the top rank until it is dealt with
    in_time_until: int = 0  # it has been found not to be late before this

    # Not stored.
    stored: "Stored | None" = field(default=None, init=False)  # None for a new series
    opens: list[str] | None = field(default=None, init=False)  # queues that its leaving lets move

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

    def move_lease(self, state: str) -> None:
        """The only way in which `lease_state` changes. It lets go of what the new state does not hold."""
        if state not in leases.CHANGES[self.lease_state]:
            raise ValueError(f"a lease cannot go from {self.lease_state!r} to {state!r}")
        self.lease_state, self.recheck_at = state, 0
        if state not in leases.ON_A_NODE:
            self.node = self.turn = ""
            if state == leases.FREE:
                self.lease = None

    def rank(self) -> int:
        if self.favoured:
            return TOP_RANK
        return (_AGENTS_RANKS if self.agents_priority else _HOSTS_RANKS)[self.spec.priority]

    def wake_at(self) -> int | None:
        """When it next needs a look from the timer, which is also its place in its line."""
        active, retry = self.status == ACTIVE, self.retry
        at = self.fire_at if active else None
        if self.node:
            return self._wake_at_while_alive(None if retry or self.spec.once else at)
        if retry is not None:
            at = self.retry_at if active or retry.asked else None
        elif self.queued:
            at = self.queued[0].due if at is None else min(at, self.queued[0].due)
        return at if at is None or at > self.recheck_at else self.recheck_at

    def _wake_at_while_alive(self, next_due: int | None) -> int | None:
        if self.lease is None or self.lease_state == leases.RUNNING:
            return next_due
        return self.lease.stale_at if next_due is None else min(next_due, self.lease.stale_at)

    def expires_at(self) -> int | None:
        """When what is due, or is to be tried again, may have become too late."""
        lateness, retry = self.spec.max_lateness, self.retry
        if lateness is None or self.status != ACTIVE or self.node or self.spec.unknown:
            return None
        due = self.fire_at if retry is None else None if retry.asked else retry.last_due
        return None if due is None else max(due + max(lateness, LEAST_LATENESS) + 1, self.in_time_until)


class Stored(NamedTuple):
    """How the store has a series indexed, from which a save knows what else has to change."""

    status: str
    waits_for: str
    priority: int
    wake_at: int | None
    turn: str


_FIELDS = [each.name for each in fields(SeriesState) if each.init]
_definition = attrgetter(*Definition._fields)
_schedule_columns = attrgetter(*_FIELDS[: _FIELDS.index("spec")])
_plain_state = attrgetter(*_FIELDS[_FIELDS.index("lease_state") :])
_new = tuple.__new__  # makes a named tuple in half the time


def stored_as(row: SeriesRow) -> Stored:
    return _new(Stored, (row.status, row.waits_for, row.priority, row.wake_at, row.turn))


def read_series(row: SeriesRow) -> SeriesState:
    """Raises one of `DAMAGE` if the row has the wrong shape. `damage.check_series` also looks at every value."""
    n, id_, status, created_at, lineage, name, owner, mission, session, prompt, metadata = row[:11]
    lease, retry, queued, cost, fold, *plain = codec.loads(row.state)
    series = SeriesState(
        n, id_, status, created_at, lineage, name, owner, mission, session, prompt, metadata,
        read_spec(row.rules),
        row.anchor,
        read_ledger(codec.loads(row.ledger)) if row.ledger else None,
        row.node,
        row.turn,
        row.waits_for,
        lease and restored_run(lease),
        retry and restored_run(retry),
        queued and [restored_run(run) for run in queued],
        cost and Cost(*cost),
        fold and Fold(*fold),
        *plain,
    )  # fmt: skip
    if not plain or type(series.due) is not type(series.fire_at):
        raise ValueError("its next time is incomplete")
    series.stored = stored_as(row)
    return series


def schedule_row(series: SeriesState) -> Row:
    declared = series.name and not series.lineage and series.status == COMPLETED  # these never expire
    finished_at = None if declared else series.finished_at
    return (
        *_schedule_columns(series),
        series.spec.text,
        series.anchor,
        finished_at,
        int(series.spec.at_boot),
    )


def state_row(series: SeriesState) -> Row:
    """The series' row in `states`. It also notes, in `series.stored`, that the store will have it so."""
    lease, retry, queued, cost, fold = (
        series.lease,
        series.retry,
        series.queued,
        series.last_cost,
        series.fold,
    )
    state = (
        lease and stored_run(lease),
        retry and stored_run(retry),
        [stored_run(run) for run in queued] if queued else None,
        cost and tuple(cost),
        fold and tuple(fold),
        *_plain_state(series),
    )
    wake_at, rank = series.wake_at(), series.rank()
    waits_for = "" if wake_at is None else series.waits_for
    series.stored = _new(Stored, (series.status, waits_for, rank, wake_at, series.turn))
    return (
        series.n,
        waits_for,
        series.owner,
        rank,
        wake_at,
        None if series.spec.max_lateness is None else series.expires_at(),
        series.node,
        series.turn,
        "" if series.ledger is None else codec.dumps(stored_ledger(series.ledger)),
        codec.dumps(state),
    )
