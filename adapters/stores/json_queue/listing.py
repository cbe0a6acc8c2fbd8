"""Series as the items of the queue file."""

from contextlib import suppress
from typing import Any

from ....kernel import codec
from ....kernel.model.parsing import fields_of
from ....kernel.model.schedule import Target
from ....kernel.ports import Filter, Transaction
from ....kernel.state.rows import DAMAGE, SeriesRow
from ....kernel.state.series import BROKEN, PAUSED, SeriesState
from ....kernel.state.series_rows import read_series
from ....kernel.state.spec import schedule_of
from ....kernel.time.units import MINUTE, to_datetime
from .index import LISTED
from .items import NO_TIME, SESSION_KEYS, details_of, item_notes, task_of, writable
from .stamps import STAMP, stamp_for

_PAGE = 1000
_KINDS = {Target.RESUME: "session", Target.SPAWN: "spawn", Target.AMBIENT: "ambient"}
_PER_ITEM = ("at", "prompt", "name", "session", "target", "mission", "owner", "priority", "metadata")


def queue_text(tx: Transaction, store_id: str, revision: int, envelope: dict[str, Any] | None) -> str:
    rows = sorted((row for status in LISTED for row in series_with(tx, status)), key=lambda row: row.n)
    items, lister, found = [], Lister(), item_notes(tx, [row.id for row in rows])
    for row in rows:
        if "unreadable" in (note := found[row.id]) and row.status == BROKEN:
            items.append(writable(note["unreadable"]))
        else:
            items.append(item := lister.item(row, note.get("extras", {})))
            item[STAMP] = stamp_for(item, store_id, row.id, revision)
    return codec.pretty(items if envelope is None else envelope | {"items": items}) + "\n"


def next_envelope(envelope: dict[str, Any] | None) -> dict[str, Any] | None:
    """jcode's `version` counts writes."""
    if envelope is not None and type(version := envelope.get("version")) is int and version < 2**63:
        return envelope | {"version": version + 1}
    return envelope


def series_with(tx: Transaction, status: str) -> list[SeriesRow]:
    found: list[SeriesRow] = []
    while rows := tx.find(Filter(statuses=[status]), found[-1].n if found else 0, _PAGE):
        found += rows
    return found


def _time(micros: int) -> str:
    return to_datetime(micros).isoformat().replace("+00:00", "Z")


class Lister:
    """Works out the keys that come from a series' `Spec` once for all the series that share them."""

    def __init__(self) -> None:
        self._options: dict[tuple[str, int | None], dict[str, Any]] = {}

    def item(self, row: SeriesRow, extras: dict[str, Any]) -> dict[str, Any]:
        if row.status != BROKEN:
            with suppress(*DAMAGE):
                item = self._item(read_series(row), extras)
                return dict(writable(item)) if extras or row.metadata else item
        return {"id": row.id, "context": row.prompt, "status": BROKEN}

    def _item(self, series: SeriesState, extras: dict[str, Any]) -> dict[str, Any]:
        spec = series.spec
        target = {"kind": (kind := _KINDS[spec.target])}
        if series.session or kind != "ambient":
            target[SESSION_KEYS[kind]] = series.session
        item: dict[str, Any] = {
            "id": series.id,
            "scheduled_for": _scheduled_for(series),
            "context": series.prompt,
            "priority": spec.priority.title(),
            "target": target,
            "created_by_session": series.owner,
            "created_at": _time(series.created_at),
        }
        if extras:
            _restore(item, extras, series)
        if series.name:
            item["name"] = series.name
        if series.status == PAUSED:
            item["status"] = PAUSED
        if _repeats(series):
            item["repeat"] = _repeat(series) | extras.get("repeat", {})
        shared = spec.text, series.anchor if _shows_start(series) else None
        if (options := self._options.get(shared)) is None:
            options = self._options[shared] = _options(series)
        item |= options
        if series.mission:
            item["mission"] = series.mission
        if series.metadata:
            item["metadata"] = codec.loads(series.metadata)
        return item


def _scheduled_for(series: SeriesState) -> str:
    if due := series.anchor if series.spec.once else series.due:
        return _time(due)
    # An interval's time is read back, so it shows its last run.
    return _time(series.last_run_at or series.created_at) if _is_interval(series) else NO_TIME


def _is_interval(series: SeriesState) -> bool:
    return bool(series.spec.timetable.period) and not series.spec.listeners


def _shows_start(series: SeriesState) -> bool:
    """Whether its item has a start. `scheduled_for` stands in for that of a one-shot or an interval."""
    return not (series.spec.once or _is_interval(series))


def _restore(item: dict[str, Any], extras: dict[str, Any], series: SeriesState) -> None:
    item |= {key: value for key, value in extras.items() if key not in ("id", "repeat", "target")}
    item["target"] |= extras.get("target", {})
    if _repeats(series) and isinstance(extras.get("id"), str):
        item["id"] = extras["id"]
    if (task := series.prompt.removesuffix(details_of(extras))) != task_of(extras):
        item["context"] = task
        if "task_description" in item:
            item["task_description"] = task


def _repeats(series: SeriesState) -> bool:
    """Whether jcode's `repeat` can state the trigger."""
    spec = series.spec
    return _is_interval(series) and not spec.timetable.period % MINUTE and not spec.at_boot


def _repeat(series: SeriesState) -> dict[str, Any]:
    most, lease = series.spec.max_iterations, series.lease
    repeat: dict[str, Any] = {
        "every_minutes": series.spec.timetable.period // MINUTE,
        "remaining": None if most is None else max(most - series.iterations, 0),
        "recurrence_id": series.id,
    }
    if lease is not None and lease.session and series.spec.target is Target.SPAWN:
        repeat["active_run"] = {"owner_session": lease.session, "started_at": _time(lease.started)}
    return repeat


def _options(series: SeriesState) -> dict[str, Any]:
    options = fields_of(schedule_of(series.definition()._replace(metadata="")))
    for name in (*_PER_ITEM, *(("interval", "max_iterations") if _repeats(series) else ())):
        options.pop(name, None)
    if not _shows_start(series):
        options.pop("start", None)
    if options["tz"] == "UTC":
        del options["tz"]
    return options
