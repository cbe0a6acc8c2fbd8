"""Series as the items of the queue file."""

from collections.abc import Iterator
from typing import Any

from ....kernel import codec
from ....kernel.model.parsing import fields_of
from ....kernel.model.schedule import Target
from ....kernel.ports import Filter, Transaction
from ....kernel.record import Record, read_record
from ....kernel.state.rows import DAMAGE, Row
from ....kernel.state.series import BROKEN, PAUSED
from ....kernel.state.spec import schedule_of
from ....kernel.time.units import MINUTE, to_datetime
from .index import LISTED
from .items import KEPT, SESSION_KEYS, details_of, task_of
from .stamps import STAMP, stamp_for

_PAGE = 1000
_KINDS = {Target.RESUME: "session", Target.SPAWN: "spawn", Target.AMBIENT: "ambient"}
_PER_ITEM = ("at", "start", "prompt", "name", "session", "target", "mission", "owner", "priority", "metadata")


def queue_text(tx: Transaction, store_id: str, revision: int, envelope: dict[str, Any] | None) -> str:
    items, lister = [], Lister()
    for row, kept in _listed(tx):
        if row[2] == BROKEN and "unreadable" in kept:
            items.append(kept["unreadable"])
        else:
            items.append(item := lister.item(row, kept.get("extras", {})))
            item[STAMP] = stamp_for(item, store_id, row[1], revision)
    return codec.pretty(items if envelope is None else envelope | {"items": items}) + "\n"


def next_envelope(envelope: dict[str, Any] | None) -> dict[str, Any] | None:
    """jcode's `version` counts writes."""
    if envelope is not None and type(version := envelope.get("version")) is int and version < 2**63:
        return envelope | {"version": version + 1}
    return envelope


def kept_for(tx: Transaction, ids: list[str]) -> dict[str, dict[str, Any]]:
    notes = tx.notes([KEPT + series_id for series_id in ids])
    return {key.removeprefix(KEPT): codec.loads(body) for key, _, body in notes}


def _listed(tx: Transaction) -> Iterator[tuple[Row, dict[str, Any]]]:
    found: list[Row] = []
    for status in LISTED:
        after = 0
        while rows := tx.find(Filter(statuses=[status]), after, _PAGE):
            found += rows
            after = rows[-1][0]
    found.sort(key=lambda row: row[0])
    kept = kept_for(tx, [row[1] for row in found]) if tx.notes_under(KEPT, limit=1) else {}
    return ((row, kept.get(row[1], {})) for row in found)


def _time(micros: int) -> str:
    return to_datetime(micros).isoformat().replace("+00:00", "Z")


class Lister:
    """Works out the keys that come from a series' rules once for all the series that share them."""

    def __init__(self) -> None:
        self._options: dict[str, dict[str, Any]] = {}

    def item(self, row: Row, extras: dict[str, Any]) -> dict[str, Any]:
        if row[2] != BROKEN:
            try:
                return self._item(read_record(row), extras)
            except DAMAGE:
                pass
        return {"id": row[1], "context": row[9], "status": BROKEN}

    def _item(self, record: Record, extras: dict[str, Any]) -> dict[str, Any]:
        rules = record.rules
        due = record.anchor if rules.once else record.due
        target = {"kind": (kind := _KINDS[rules.target])}
        if record.session or kind != "ambient":
            target[SESSION_KEYS[kind]] = record.session
        item: dict[str, Any] = {
            "id": record.id,
            "scheduled_for": _time(due or record.last_run_at or record.created_at),
            "context": record.prompt,
            "priority": rules.priority.title(),
            "target": target,
            "created_by_session": record.owner,
            "created_at": _time(record.created_at),
        }
        if extras:
            _restore(item, extras, record)
        if record.name:
            item["name"] = record.name
        if record.status == PAUSED:
            item["status"] = PAUSED
        if _repeats(record):
            item["repeat"] = _repeat(record) | extras.get("repeat", {})
        if (options := self._options.get(rules.text)) is None:
            options = self._options[rules.text] = _options(record)
        item |= options
        if record.mission:
            item["mission"] = record.mission
        if record.metadata:
            item["metadata"] = codec.loads(record.metadata)
        return item


def _restore(item: dict[str, Any], extras: dict[str, Any], record: Record) -> None:
    item |= {key: value for key, value in extras.items() if key not in ("id", "repeat", "target")}
    item["target"] |= extras.get("target", {})
    if _repeats(record) and isinstance(extras.get("id"), str):
        item["id"] = extras["id"]
    if (task := record.prompt.removesuffix(details_of(extras))) != task_of(extras):
        item["context"] = task
        if "task_description" in item:
            item["task_description"] = task


def _repeats(record: Record) -> bool:
    """Whether jcode's `repeat` can state the trigger."""
    rules = record.rules
    return bool(rules.period) and not rules.period % MINUTE and not rules.heartbeat


def _repeat(record: Record) -> dict[str, Any]:
    most, lease = record.rules.max_iterations, record.lease
    repeat: dict[str, Any] = {
        "every_minutes": record.rules.period // MINUTE,
        "remaining": None if most is None else max(most - record.iterations, 0),
        "recurrence_id": record.id,
    }
    if lease is not None and lease.session and record.rules.target is Target.SPAWN:
        repeat["active_run"] = {"owner_session": lease.session, "started_at": _time(lease.started)}
    return repeat


def _options(record: Record) -> dict[str, Any]:
    options = fields_of(schedule_of(record.definition()))
    for name in (*_PER_ITEM, *(("interval", "max_iterations") if _repeats(record) else ())):
        options.pop(name, None)
    if options["tz"] == "UTC":
        del options["tz"]
    return options
