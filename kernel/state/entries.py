"""Inbox entries and their rows.

A report that its receivers have had, and its session has not, stays as a row of the kind SENT, which only a turn reads.
An acknowledged entry that can still be restored stays too, with ACKED before its id and its kind, where nothing else
looks. Its `ready_at` is when it goes for good.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from attrs import Factory, asdict, define, evolve, fields_dict

from .. import codec
from ..model.snapshots import Entry, EntryKind
from ..time.units import HOUR, to_datetime
from .rows import DAMAGE, EntryRow
from .series import SeriesState
from .showing_runs import title_of

SENT = "sent"
SENT_KEPT = 20  # for each series: the latest

ACKED = "acked-"
ACKED_KINDS = tuple(ACKED + kind for kind in EntryKind)
UNDO_LASTS = HOUR

# The causes that a report can have.
FAILED_CAUSE = "failed"
TRIAL_CAUSE = "test"


class Notice(NamedTuple):
    """An entry that a rule wants posted."""

    kind: EntryKind
    text: str
    cause: str | None = None
    key: str | None = None  # of the run that it is about
    session: str = ""  # the conversation that it is for
    ordinal: int = 0  # a report's place among its series'
    in_session: bool = False  # it was said in that conversation
    topic: str = (
        ""  # of an alert that lasts. It closes any other that has the same, and is closed by that name.
    )
    ends_at: int | None = None  # when its cause is known to end
    shared: bool = False  # it is about what many owners share, so it is no business of the series' owner


@define(weakref_slot=False)
class Body:
    """What an entry holds besides its columns. Fields that have their default are not stored."""

    text: str
    cause: str | None = None
    key: str | None = None
    series_id: str | None = None
    name: str | None = None
    title: str | None = None  # of a series that has no name
    metadata: dict[str, Any] | None = None
    attempts: int = 0
    claimed_by: str | None = None
    in_session: bool = False
    to: list[str] | None = None  # the receivers that it waits for; None if there were none when it was posted
    given_up: list[str] | None = None  # those that would not take it
    error: str | None = None  # of its last send
    joined: str | None = None  # the session whose turn has had it, which its column then no longer names
    id: str | None = None  # its own, in a row of the kind SENT
    cleared_by: str | None = None  # the id of the `clear` that acknowledged it
    others: dict[str, Any] = Factory(dict)  # stored keys that are not known here


_DEFAULTS = {name: field.default for name, field in fields_dict(Body).items() if name != "others"}


def entry_row(
    entry_id: str,
    notice: Notice,
    series: SeriesState | None,
    now: int,
    series_id: str | None = None,
    to: Sequence[str] = (),
) -> EntryRow:
    """`series_id` is for a series that cannot be read."""
    body: dict[str, Any] = {
        "text": notice.text,
        "cause": notice.cause,
        "key": notice.key,
        "series_id": series_id,
    }
    n, owner = 0, ""
    if series is not None:
        body["series_id"], body["name"] = series.id, series.name or None
        if not notice.shared:
            body["title"] = None if series.name else title_of("", series.prompt)
            n, owner, body["metadata"] = (
                series.n,
                series.owner,
                codec.loads(series.metadata) if series.metadata else None,
            )
    body["in_session"], body["to"] = notice.in_session or None, to or None
    text = _encoded({key: value for key, value in body.items() if value is not None})
    return EntryRow(entry_id, notice.kind.value, notice.session, n, notice.ordinal, now, now, text, owner)


def _encoded(body: dict[str, Any]) -> str:
    return codec.dumps_members(body) if "metadata" in body else codec.dumps(body)


def body_of(row: EntryRow) -> Body:
    """A damaged one is shown as it is stored, so that it blocks nothing."""
    try:
        stored = codec.loads(row.body)
        body = Body(**{name: stored.pop(name) for name in _DEFAULTS.keys() & stored.keys()}, others=stored)
        body.text, body.attempts = str(body.text), int(body.attempts)
        body.to = None if body.to is None else [str(name) for name in body.to]
        return body
    except DAMAGE:
        return Body(f"(damaged entry) {row.body}")


def with_body(row: EntryRow, body: Body) -> EntryRow:
    values = asdict(body, recurse=False)
    stored = {name: values[name] for name, default in _DEFAULTS.items() if values[name] != default}
    return row._replace(body=_encoded(stored | body.others))


def claimant(row: EntryRow) -> str | None:
    return body_of(row).claimed_by


def claimed(row: EntryRow, by: str | None, until: int) -> EntryRow:
    """The entry with its claim taken. With `by` None it is given up, and is offered again to every receiver."""
    body = body_of(row)
    body.claimed_by, body.attempts = by, body.attempts + (by is not None)
    if by is None and body.given_up:
        body.to, body.given_up = [*(body.to or ()), *body.given_up], None
    return with_body(row._replace(ready_at=until), body)


def sent_ids(series_id: str) -> list[str]:
    return [f"{SENT}_{series_id}_{place}" for place in range(SENT_KEPT)]


def sent_row(row: EntryRow, body: Body) -> EntryRow:
    """It takes the place of an older one of its series, so a session that nobody returns to gathers only so many."""
    body.id, body.to, body.error = row.id, None, None
    return with_body(row._replace(id=f"{SENT}_{body.series_id}_{row.ordinal % SENT_KEPT}", kind=SENT), body)


def acked_row(row: EntryRow, now: int, cleared_by: str | None = None) -> EntryRow:
    if cleared_by is not None:
        row = with_body(row, evolve(body_of(row), cleared_by=cleared_by))
    return row._replace(id=ACKED + row.id, kind=ACKED + row.kind, ready_at=now + UNDO_LASTS)


def restored_row(row: EntryRow, now: int) -> EntryRow:
    """It comes back free of any claim."""
    row = row._replace(id=row.id.removeprefix(ACKED), kind=row.kind.removeprefix(ACKED), ready_at=now)
    return with_body(row, evolve(body_of(row), claimed_by=None, cleared_by=None))


def entry_of(row: EntryRow) -> Entry:
    body = body_of(row)
    return Entry(
        body.id or row.id,
        EntryKind.REPORT if row.kind == SENT else EntryKind(row.kind),
        body.text,
        to_datetime(row.at),
        body.series_id,
        body.name,
        body.key,
        row.session or body.joined,
        body.cause,
        body.metadata or {},
        body.attempts,
        body.claimed_by,
        to_datetime(row.ready_at),
        row.owner or None,
        body.in_session,
        tuple(body.to or ()),
        body.error,
        body.name or body.title,
    )
