"""A series as the rules work on it.

A record is a transaction's working copy of two rows. The rules change it in place, and it is thrown
away if the transaction fails. Its state, and each run, is stored as a JSON array of the fields in
the order below, so a new field goes last and has a default.
"""

from operator import attrgetter
from typing import Any

from attrs import Factory, define, fields

from . import codec
from .ledger import new_book
from .ports import Row
from .rules import Definition, Rules, read_rules
from .values import Outcome, Status

# Plain strings, which are quicker than enum members to look up and to encode.
ACTIVE, PAUSED, COMPLETED, ARCHIVED = map(str, Status)
RUNNING, OK, SILENT, CRASHED = map(str, (Outcome.RUNNING, Outcome.OK, Outcome.SILENT, Outcome.CRASHED))
BROKEN = "broken"  # set aside, because it cannot be read
DESTROYED = "destroyed"  # hidden, and deleted once its run has ended
VISIBLE = (ACTIVE, PAUSED, COMPLETED, ARCHIVED, BROKEN)

LETTERS: dict[str, str] = dict(zip(Outcome, "rosftbcx-", strict=True))

TURN_GATE = "turn:"  # followed by a session: waits for that session
ROOM_GATE = "room:"  # followed by a scope: waits for other runs' reservations


@define(eq=False, weakref_slot=False)
class Occurrence:
    """One due time, from its claim to its record in history."""

    seq: int
    due: int
    first_due: int
    last_due: int
    count: int = 1
    manual: bool = False
    context: str | None = None
    ordinal: int = 0  # its place in the series' history
    attempt: int = 0
    session: str | None = None
    started: int = 0
    ended: int | None = None
    outcome: str = RUNNING
    reason: str | None = None
    reply: str | None = None
    usd: int | None = None  # over all attempts
    tokens: int | None = None
    steps: int = 0
    estimated: bool = False
    tries: int = 0  # attempts that count against `retries`
    priced: bool = False  # this attempt has reported dollars
    reserved: list[int] | None = None  # what is left of this attempt's reservation
    scopes: list[str] | None = None  # shared accounts that it draws on, besides the store's
    child: bool = False  # `session` may outlive the call
    stale_at: int = 0  # when a lease that is kept after `ended` stops counting
    guessed: list[int] | None = None  # how much of its dollars, tokens and steps is estimates

    def reported(self) -> list[int]:
        """Its dollars, tokens and steps, less the estimates, which would leave a retry no room."""
        used = self.usd or 0, self.tokens or 0, self.steps
        return [amount - guess for amount, guess in zip(used, self.guessed or (0, 0, 0), strict=True)]


@define(eq=False, weakref_slot=False)
class Record:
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
    rules: Rules
    anchor: int | None

    node: str = ""  # where its call is alive
    turn: str = ""  # the session that it holds
    gate: str = ""  # what it queues for, off the timer

    due: int | None = None  # the next occurrence, without stagger
    fire_at: int | None = None  # and with it
    seq: int = 0
    rows: int = 0  # the last ordinal given out
    iterations: int = 0
    last_run_at: int | None = None
    recent: str = ""  # the last outcomes, as LETTERS
    book: list[int] | None = Factory(new_book)  # None once it has moved out, to be shared with children
    estimate: list[int | None] | None = None  # the last metered run's dollars, tokens and steps
    failures: int = 0
    alarm: str = ""  # the trouble that an alert has been raised for
    hold_until: int = 0  # occurrences before this are skipped, to back off
    wait_until: int = 0  # nothing starts before this
    waiting: str = ""  # and why
    pace: int = 0  # a slowed heartbeat's period
    retry_at: int = 0
    finished_at: int | None = None
    fold: list[Any] | None = None  # the last record, if the next like it may join it
    passed: list[int] | None = None  # future due times that are already on record
    baseline: str = ""
    last_reply: str | None = None
    reports: bool = False  # it has made a report
    lease: Occurrence | None = None
    retry: Occurrence | None = None
    queued: list[Occurrence] | None = None  # asked for by `run_now`

    stored_status: str = ""  # not stored: the status in the store, or empty for a new series

    def definition(self) -> Definition:
        return Definition(*_definition(self))

    def key(self, occurrence: Occurrence) -> str:
        return f"{self.id}:{occurrence.seq}"

    def label(self) -> str:
        return f'"{self.name}"' if self.name else self.id

    def running(self) -> bool:
        return self.lease is not None and self.lease.ended is None

    def scopes(self) -> list[str] | None:
        """The shared accounts that its runs draw on, besides the store's."""
        if not (self.owner or self.mission or self.lineage):
            return None
        scopes = [f"series:{parent}" for parent in codec.loads(self.lineage or "[]")]
        return scopes + [f"{kind}:{name}" for kind in ("mission", "owner") if (name := getattr(self, kind))]

    def wake_at(self) -> int | None:
        """When the timer must next look at this series."""
        active, retry = self.status == ACTIVE, self.retry
        at = self.fire_at if active else None
        if retry is not None:
            at = self.retry_at if active or retry.manual else None
        if self.node:
            if retry is not None or self.rules.once:
                at = None
            if self.lease is not None and self.lease.ended is not None:
                return self.lease.stale_at if at is None else min(at, self.lease.stale_at)
            return at
        if self.queued and retry is None:
            at = self.queued[0].due if at is None else min(at, self.queued[0].due)
        return at if at is None or at > self.wait_until else self.wait_until


_FIELDS = [field.name for field in fields(Record)]
_definition = attrgetter(*Definition._fields)
_head = attrgetter(*_FIELDS[:11])
_state = attrgetter(*_FIELDS[16:-4])
_STATE_SIZE = len(_FIELDS[16:-4])
_occurrence = attrgetter(*(field.name for field in fields(Occurrence)))


def read_record(row: Row) -> Record:
    """Raises `ValueError` or `TypeError` if the row is damaged."""
    lease, retry, queued, state = codec.loads(row[18])
    if not 0 < len(state) <= _STATE_SIZE:
        raise ValueError("its state has the wrong shape")
    record = Record(*row[:11], read_rules(row[11]), row[12], row[15], row[16], row[17], *state)  # type: ignore[call-arg]
    record.stored_status = record.status
    if lease:
        record.lease = Occurrence(*lease)
    if retry:
        record.retry = Occurrence(*retry)
    if queued:
        record.queued = [Occurrence(*occurrence) for occurrence in queued]
    return record


def schedule_row(record: Record) -> Row:
    declared = record.name and not record.lineage and record.status == COMPLETED
    boot = int(record.rules.heartbeat)
    return (*_head(record), record.rules.text, record.anchor, None if declared else record.finished_at, boot)


def progress_row(record: Record) -> Row:
    lease, retry, queued = record.lease, record.retry, record.queued
    state = (
        lease and _occurrence(lease),
        retry and _occurrence(retry),
        [_occurrence(each) for each in queued] if queued else None,
        _state(record),
    )
    wake_at = record.wake_at()
    gate = "" if wake_at is None else record.gate
    return record.n, record.rules.rank, wake_at, record.node, record.turn, gate, codec.dumps(state)


_RUN_SIZE = [field.name for field in fields(Occurrence)].index("tries")


def run_row(n: int, occurrence: Occurrence) -> Row:
    return n, occurrence.ordinal, occurrence.started, codec.dumps(_occurrence(occurrence)[:_RUN_SIZE])


def read_run(row: Row) -> Occurrence:
    return Occurrence(*codec.loads(row[3]))
