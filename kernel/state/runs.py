"""An occurrence, from its claim to its record in history."""

from typing import Any

from attrs import define, fields

from .. import codec
from ..model.budget import Usage
from ..model.snapshots import Outcome
from .accounts import usage_fields
from .fields import reader
from .rows import NamedRunRow, Row, RunRow

# Plain strings, which are quicker than enum members to look up and to encode.
RUNNING, OK, SILENT, FAILED, TIMED_OUT, OVER_BUDGET, CANCELLED, CRASHED, SKIPPED = map(str, Outcome)
SUCCESSES = frozenset((OK, SILENT))
FAILURES = frozenset((FAILED, TIMED_OUT, CRASHED))
LETTERS = dict(zip(map(str, Outcome), "rosftbcx-", strict=True))


SIGNAL, AFTER, BACKFILL = "signal", "after", "backfill"
HEARD = (SIGNAL, AFTER)


@define(eq=False, weakref_slot=False)
class RunState:
    """One occurrence and its attempts. It is stored as an array of these fields, so a new one goes last."""

    seq: int  # the number in its key
    due: int
    first_due: int  # it stands for `count` occurrences, from this one to `last_due`
    last_due: int
    count: int = 1
    manual: bool = False
    context: str | None = None
    ordinal: int = 0  # its place in the series' history; 0 until it has one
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
    source: str = ""  # SIGNAL, AFTER or BACKFILL, unless a time or `run_now` started it

    # History keeps the fields above. The rest matter only while it may still run.
    reserved: Usage | None = None  # what is left of this attempt's reservation
    assumed: Usage | None = None  # the part of its cost that is reservations charged for want of a report
    tries: int = 0  # attempts that count against `retries`
    priced: bool = False  # this attempt has reported dollars, or tokens to price
    scopes: list[str] | None = None  # the shared accounts that it draws on, besides the store's
    child: bool = False  # `session` may outlive the call
    stale_at: int = 0  # when a lease that is kept after `ended` stops counting
    asked: bool = False  # by `run_now`, so neither a pause, the active hours nor lateness holds it back
    failure: list[str] | None = None  # the outcome and reason of the last attempt that went wrong
    sealed: bool = False  # the timetable has had a break, so it can stand for no later occurrence
    fallback_usd: int = 0  # the part of this attempt's dollars that is tokens at the fallback price
    resumed: bool = False  # `session` is one that others use too, and not one made for this run
    log_pages: int = 0  # how many its log has had
    lane: str | None = None  # the queue of the lane that counts this attempt as running
    free: bool = False  # it is taken to spend nothing
    in_outage: bool = False  # this attempt went wrong as its lane's others do, which has an alert of its own
    signals: list[int] | None = None  # the positions of those that it is for
    overtaken: bool = (
        False  # under `overlap="replace"`: the next has fallen due, and that has been dealt with
    )
    transcribed: bool = False  # the end of this attempt goes into the store's transcripts

    def reported(self) -> Usage:
        """Its cost less what was only assumed, which would leave a retry no room."""
        used = Usage(self.usd or 0, self.tokens or 0, self.steps)
        return used if self.assumed is None else used - self.assumed


_NAMES = [field.name for field in fields(RunState)]
position_of = _NAMES.index  # of a field, in the stored array
_RESERVED, _ASSUMED = _NAMES.index("reserved"), _NAMES.index("assumed")
_all_fields = reader(_NAMES)
history_fields = reader(_NAMES[:_RESERVED])


def stored_run(run: RunState) -> list[Any]:
    stored = list(_all_fields(run))
    if run.reserved is not None:
        stored[_RESERVED] = usage_fields(run.reserved)
    if run.assumed is not None:
        stored[_ASSUMED] = usage_fields(run.assumed)
    return stored


def restored_run(stored: list[Any]) -> RunState:
    for position in (_RESERVED, _ASSUMED):
        if stored[position] is not None:
            stored[position] = Usage(*stored[position])
    return RunState(*stored)


def run_row(n: int, run: RunState, lane: str) -> Row:
    body = codec.to_bytes(history_fields(run)).decode()
    return n, run.ordinal, run.started, body, run.outcome, run.usd or 0, lane


def read_run(row: RunRow | NamedRunRow) -> RunState:
    return RunState(*codec.loads(row.body))
