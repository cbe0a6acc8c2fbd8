"""Inbox entries and their rows."""

from typing import Any, NamedTuple

from .. import codec
from ..model.snapshots import Entry, EntryKind
from ..time.units import to_datetime
from .rows import DAMAGE, EntryRow
from .series import SeriesState


class Notice(NamedTuple):
    """An entry that a rule wants posted."""

    kind: EntryKind
    text: str
    cause: str | None = None  # of an alert
    key: str | None = None  # of the run that it is about
    session: str = ""  # the conversation that it is for
    ordinal: int = 0  # of the run that it lasts as long as


def entry_row(
    entry_id: str, notice: Notice, series: SeriesState | None, now: int, series_id: str | None = None
) -> EntryRow:
    """`series_id` is for a series that cannot be read."""
    body: dict[str, Any] = {
        "text": notice.text,
        "cause": notice.cause,
        "key": notice.key,
        "series_id": series_id,
    }
    if series is not None:
        metadata = codec.loads(series.metadata) if series.metadata else None
        body.update(series_id=series.id, name=series.name or None, metadata=metadata)
    text = _encoded({key: value for key, value in body.items() if value is not None})
    n, owner = (series.n, series.owner) if series else (0, "")
    return EntryRow(entry_id, notice.kind.value, notice.session, n, notice.ordinal, now, now, text, owner)


def _encoded(body: dict[str, Any]) -> str:
    return codec.dumps_members(body) if "metadata" in body else codec.dumps(body)


def _body(row: EntryRow) -> dict[str, Any]:
    """A damaged one is shown as it is stored, so that it blocks nothing."""
    try:
        body: dict[str, Any] = codec.loads(row.body)
        return body | {"text": str(body["text"])}
    except DAMAGE:
        return {"text": f"(damaged entry) {row.body}"}


def claimant(row: EntryRow) -> str | None:
    return _body(row).get("claimed_by")


def claimed(row: EntryRow, by: str | None, until: int) -> EntryRow:
    """The entry with its claim taken, or with `by` None, given up."""
    body = _body(row)
    body.update(claimed_by=by, attempts=body.get("attempts", 0) + (by is not None))
    return row._replace(ready_at=until, body=_encoded(body))


def entry_of(row: EntryRow) -> Entry:
    body = _body(row)
    return Entry(
        row.id,
        EntryKind(row.kind),
        body["text"],
        to_datetime(row.at),
        body.get("series_id"),
        body.get("name"),
        body.get("key"),
        row.session or None,
        body.get("cause"),
        body.get("metadata") or {},
        body.get("attempts", 0),
        body.get("claimed_by"),
        to_datetime(row.ready_at),
    )
