"""An address that turns signed requests into one signal, and the limits on what it takes. See docs/signals.md."""

from datetime import datetime
from typing import Any

from attrs import field, frozen

from .. import codec

PREFIX = "/hooks/"
DEFAULT_PER_MINUTE = 300
MOST_PER_MINUTE = 60_000

_ROOM_FOR_A_MARK = 64  # bytes


@frozen
class Webhook:
    id: str
    path: str  # of its address, under wherever webhooks are served
    name: str  # of its signal
    owner: str | None  # whose series it wakes; None for everyone's
    per_minute: int  # how many signals it takes
    created_at: datetime
    last_signal_at: datetime | None
    secret: str | None = field(default=None, repr=False)  # only from `create` and `rotate`


def shortened(value: Any, room: int) -> Any:
    """A JSON value in at most `room` bytes. Its largest parts are cut, and a mark stands at each cut."""
    if _size(value) <= room:
        return value
    if isinstance(value, dict) and _room_for_members(value, room) >= _ROOM_FOR_A_MARK * len(value):
        return _shortened_members(value, _room_for_members(value, room))
    if isinstance(value, list) and room >= 3 * _ROOM_FOR_A_MARK:
        return _first_items(value, room - _ROOM_FOR_A_MARK)
    return _start_of(value if isinstance(value, str) else codec.dumps(value), room)


def _size(value: Any) -> int:
    return len(codec.to_bytes(value))


def _room_for_members(members: dict[str, Any], room: int) -> int:
    return room - _size(dict.fromkeys(members, 0))


def _shortened_members(members: dict[str, Any], room: int) -> dict[str, Any]:
    """The small ones stay whole, and the others share what is left."""
    kept: dict[str, Any] = {}
    for name in sorted(members, key=lambda name: _size(members[name])):
        kept[name] = shortened(members[name], room // (len(members) - len(kept)))
        room -= _size(kept[name])
    return {name: kept[name] for name in members}


def _first_items(items: list[Any], room: int) -> list[Any]:
    kept: list[Any] = []
    for item in items:
        if kept and _size(item) > room:
            return [*kept, f"[cut: {len(items):,} items in all]"]
        kept.append(shortened(item, room))
        room -= _size(kept[-1]) + len(",")
    return kept


def _start_of(text: str, room: int) -> str:
    mark, start = f"[cut: {len(text):,} characters in all]", text[:room]
    while (size := _size(start + mark)) > room:
        start = start[: len(start) * room // size]
    return start + mark
