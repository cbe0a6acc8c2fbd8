"""Telling a hand edit from a stale copy.

Each item that wakeful writes carries a stamp: the commit that the file shows, and a checksum of each
aspect of the item as it was written. An aspect that still matches was not edited, however old the copy
is, so it changes nothing.
"""

import re
import zlib
from typing import Any, NamedTuple

from ....kernel import codec

STAMP = "wakeful"
TIME_KEYS = ("at", "start", "scheduled_for")  # the last is always written, so the others outrank it

_APART = (STAMP, *TIME_KEYS, "status", "repeat")
_PROGRESS = ("remaining", "active_run", "skipped")
_FORM = re.compile(r"([0-9]{1,18})((?:-[0-9a-f]{8}){5})")


class Aspects(NamedTuple):
    time: int
    remaining: int
    status: int
    definition: int


class Stamp(NamedTuple):
    text: str
    revision: int
    ours: bool  # written by this store for this id, and not pasted from another item or queue
    aspects: Aspects


def _sum(value: Any) -> int:
    return 0 if value is None else zlib.crc32(codec.canonical(value).encode())


def aspects_of(item: Any) -> Aspects:
    if not isinstance(item, dict):
        return Aspects(0, 0, 0, _sum(item))
    rest, repeat, remaining = item.copy(), item.get("repeat"), None
    for key in _APART:
        rest.pop(key, None)
    if isinstance(repeat, dict):
        remaining = repeat.get("remaining")
        repeat = {key: value for key, value in repeat.items() if key not in _PROGRESS}
    time = [item.get(key) for key in TIME_KEYS]
    return Aspects(_sum(time), _sum(remaining), _sum(item.get("status")), _sum((rest, repeat)))


def edited_since(base: Aspects, item: Any) -> Aspects:
    """For each aspect, whether it differs from `base`."""
    return Aspects(*(new != old for new, old in zip(aspects_of(item), base, strict=True)))


def _seal(store_id: str, series_id: str, revision: int) -> int:
    return zlib.crc32(f"{store_id} {series_id} {revision}".encode())


def stamp_for(item: dict[str, Any], store_id: str, series_id: str, revision: int) -> str:
    time, remaining, status, definition = aspects_of(item)
    seal = _seal(store_id, series_id, revision)
    return f"{revision}-{seal:08x}-{time:08x}-{remaining:08x}-{status:08x}-{definition:08x}"


def stamp_on(item: Any, store_id: str, series_id: str) -> Stamp | None:
    text = item.get(STAMP) if isinstance(item, dict) else None
    if not isinstance(text, str) or not (found := _FORM.fullmatch(text)):
        return None
    revision, (seal, *sums) = int(found[1]), (int(part, 16) for part in found[2][1:].split("-"))
    return Stamp(text, revision, seal == _seal(store_id, series_id, revision), Aspects(*sums))
