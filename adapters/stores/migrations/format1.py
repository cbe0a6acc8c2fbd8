"""The rows of format 1, as those of the present format. Every kind of store, and the export, is upgraded with these.

The table `schedules` is unchanged. What cannot be read is carried over as it is, and stays damaged.
"""

import re
from contextlib import suppress
from typing import Any, NamedTuple

from ....kernel import codec
from ....kernel.model.budget import DAILY, DIMENSIONS, MONTHLY, TOTAL, Usage
from ....kernel.ports import Changes
from ....kernel.state import lease, notes, waits
from ....kernel.state.accounts import Account, Ledger, Period, account_row, checked_ledger, stored_ledger
from ....kernel.state.notes import SetAside
from ....kernel.state.rows import DAMAGE, AccountRow, LineKey, NoteRow, RunRow, ScheduleRow, StateRow
from ....kernel.state.runs import FAILED, LETTERS, SKIPPED, RunState, read_run
from ....kernel.state.series import ACTIVE, BROKEN, Cost, Fold, SeriesState
from ....kernel.state.series_rows import state_row
from ....kernel.state.sessions import pair_notes
from ....kernel.state.spec import Spec, read_limits, read_spec


class ProgressRow(NamedTuple):
    """What `StateRow` was."""

    n: int
    priority: int
    wake_at: int | None
    node: str
    turn: str
    gate: str
    state: str


# Each table's columns, key first.
COLUMNS = {
    "schedules": ScheduleRow._fields,
    "progress": ProgressRow._fields,
    "runs": ("n", "ordinal", "at", "body"),
    "inbox": ("id", "kind", "session", "n", "ordinal", "at", "ready_at", "body"),
    "notes": ("key", "at", "body"),
}

_STATE = (
    "due", "fire_at", "seq", "ordinal", "iterations", "last_run_at", "recent", "book", "estimate", "failures", "alarm",
    "backoff_until", "wait_until", "waiting", "pace", "retry_at", "finished_at", "fold", "passed", "baseline",
    "last_reply", "reports",
)  # fmt: skip
_RUN = (
    "seq", "due", "first_due", "last_due", "count", "manual", "context", "ordinal", "attempt", "session", "started",
    "ended", "outcome", "reason", "reply", "usd", "tokens", "steps", "estimated", "tries", "priced", "reserved",
    "scopes", "child", "stale_at", "assumed",
)  # fmt: skip
_ALERTS = (  # what each bit of a ledger's day stood for
    "run",
    *(f"{window.name} {dimension}" for window in (DAILY, TOTAL) for dimension in DIMENSIONS),
    *("ambient", "task", "", "", "unmetered"),
)
_OUR_ID = re.compile(r"(recur|sched)_[0-9a-f]{23}")  # any other came from a queue file
_ACCOUNT, _STUCK = "account:", "stuck:"
_UNREADABLE = "?"


def upgrade_series(schedule: ScheduleRow, progress: ProgressRow | None, now: int, into: Changes) -> None:
    """Adds the series' state, line and notes, which others may repeat. What it waited for is worked out afresh."""
    if isinstance(schedule.owner, str) and isinstance(schedule.session, str):
        pairs = pair_notes(schedule.owner, schedule.session)
        into.notes += [kind.row(subject, now, None) for kind, subject in pairs]
    progress = progress or ProgressRow(schedule.n, 1, 0, "", "", "", "")
    if schedule.status == BROKEN:
        aside = SetAside(ACTIVE, _damage(schedule, progress))  # only one that fell due was ever set aside
        with suppress(*DAMAGE):  # a queue file's item was wrong, and the state was kept beside the problem
            kept = codec.loads(progress.state)
            aside = SetAside(kept.get("status", ACTIVE), str(kept["problem"]), by_store=True)
            progress = progress._replace(state=str(kept.get("state", progress.state)))
        into.notes.append(notes.BROKEN.row(schedule.id, now, aside))
    row = _state_row(schedule, progress)
    if schedule.status == BROKEN:
        row = row._replace(wake_at=None, expires_at=None)
    into.states.append(row)
    if row.wake_at is not None:
        into.lines.append(LineKey(row.waits_for, row.owner, row.priority))


def _damage(schedule: ScheduleRow, progress: ProgressRow) -> str:
    """Why a series was set aside, which format 1 worked out each time and did not store."""
    try:
        *runs, stored = codec.loads(progress.state)
        read_spec(schedule.rules)
        _series(schedule, progress, runs, _named(_STATE, stored), None)
    except DAMAGE as error:
        return f"its record cannot be read: {error}"[:300]
    return "its record holds values that make no sense"


def _named(names: tuple[str, ...], stored: object) -> dict[str, Any]:
    """A stored array's values by name. Those at its end may be left out."""
    if not isinstance(stored, list) or not 0 < len(stored) <= len(names):
        raise ValueError("it has the wrong shape")
    return dict(zip(names, stored, strict=False))


def _state_row(schedule: ScheduleRow, progress: ProgressRow) -> StateRow:
    ledger = _UNREADABLE
    with suppress(*DAMAGE):
        *runs, stored = codec.loads(progress.state)
        state = _named(_STATE, stored)
        book = state.get("book", [0] * 15)
        own = None if book is None else _ledger(book, None)
        ledger = "" if own is None else codec.dumps(stored_ledger(own))
        row = StateRow(*state_row(_series(schedule, progress, runs, state, own)))
        if all(at is None or (type(at) is int and abs(at) < 2**62) for at in (row.wake_at, row.expires_at)):
            return row
    wake_at = None if progress.wake_at is None else 0
    return StateRow(
        schedule.n, "", schedule.owner, 2, wake_at, None, progress.node, progress.turn, ledger, progress.state
    )


def _series(
    schedule: ScheduleRow,
    progress: ProgressRow,
    runs: list[Any],
    state: dict[str, Any],
    ledger: Ledger | None,
) -> SeriesState:
    try:
        spec = read_spec(schedule.rules)
    except DAMAGE:  # its state is still worth having, for when the spec is mended
        spec = read_spec("{}")
    for name in ("book", "wait_until", "waiting"):
        state.pop(name, None)
    cost, fold = state.pop("estimate", None), state.pop("fold", None)
    held, retry, queued = runs
    columns: list[Any] = [*schedule[: ScheduleRow._fields.index("rules")], spec, schedule.anchor]
    series = SeriesState(*columns, ledger=ledger, node=progress.node, turn=progress.turn, **state)  # type: ignore[misc]
    series.last_cost, series.fold = cost and Cost(*cost), fold and Fold(*fold)
    series.lease, series.retry = held and _run(held, spec), retry and _run(retry, spec)
    series.queued = queued and [_run(run, spec) for run in queued]
    if series.lease is not None:
        ended = lease.RESISTING if series.node else lease.DETACHED
        series.lease_state = lease.RUNNING if series.lease.ended is None else ended
    if series.retry is not None and series.retry.outcome != SKIPPED:
        series.retry.failure = [series.retry.outcome, series.retry.reason or ""]
    series.agents_priority = bool(series.lineage)
    series.floating = not spec.once and schedule.anchor is not None and not _OUR_ID.fullmatch(schedule.id)
    return series


def _run(stored: list[Any], spec: Spec) -> RunState:
    run = _named(_RUN, stored)
    for name in ("reserved", "assumed"):
        run[name] = Usage(*run[name]) if run.get(name) else None
    return RunState(
        **run, asked=run.get("manual", False), resumed=spec.takes_turn and bool(run.get("attempt"))
    )


def _ledger(book: list[int], past: list[list[int]] | None) -> Ledger:
    """A book was a day, four figures each for that day, the total and reservations, two counts, and a previous day."""
    day, today, total, reserved = book[0], Usage(*book[1:5]), Usage(*book[5:9]), Usage(*book[9:13])
    ledger = Ledger(total.usd, total.tokens, total.steps, total.runs, day=day, unmetered=book[13])
    ledger.reserved = reserved
    ledger.alerted = [what for bit, what in enumerate(_ALERTS) if book[14] >> bit & 1] or None
    pages = past or ([book[15:]] if book[15:] else [])
    ledger.past = [Period(DAILY.name, first, Usage(*spent)) for first, *spent in pages] or None
    if total != today:  # the month's spend is that of the days that were kept
        ledger.marks = {DAILY.name: total - today, MONTHLY.name: total - today}
        for period in ledger.past or ():
            if MONTHLY.first_day and MONTHLY.first_day(period.first_day) == MONTHLY.first_day(day):
                ledger.marks[MONTHLY.name].add(period.spent, -1)
    return checked_ledger(codec.loads(codec.dumps(stored_ledger(ledger))))


def lane_of(rules: str) -> str:
    """The lane of a series' runs. There was one agent, so it only tells whether they called it."""
    try:
        return read_spec(rules).lane
    except DAMAGE:
        return waits.DEFAULT


def upgrade_run(row: RunRow, lane: str) -> RunRow:
    """Fills in the columns after its body. One that cannot be read is shown as failed, so it is found as that."""
    with suppress(*DAMAGE):
        run = read_run(row)
        if run.outcome in LETTERS and type(usd := run.usd or 0) is int and 0 <= usd < 2**62:
            return RunRow(row.n, row.ordinal, row.at, row.body, run.outcome, usd, lane)
    return row._replace(outcome=FAILED, lane=lane)


def upgrade_note(note: NoteRow, into: Changes) -> None:
    """Accounts have a table of their own now, and one-shots that wait for a ceiling a queue. Couriers claim nothing."""
    if note.key.startswith(_ACCOUNT):
        into.accounts.append(_account_row(note.key.removeprefix(_ACCOUNT), note))
    elif not note.key.startswith((_STUCK, "sending:")):
        into.notes.append(note)


def _account_row(scope: str, note: NoteRow) -> AccountRow:
    with suppress(*DAMAGE):
        body = codec.loads(note.value)
        account = Account(scope, _ledger(body.pop("book"), body.pop("past", None)))
        limits = {window.name: body.pop(window.name, None) for window in (DAILY, TOTAL)}
        account.limits = {window: read_limits(each) for window, each in limits.items() if each is not None}
        account.other = body
        return account_row(account, note.at)
    return AccountRow(scope, "", 0, note.at, note.value)
