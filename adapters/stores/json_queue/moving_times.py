"""Times in an item that move with the moment at which they are read, such as "in 10m" and "tomorrow 9am".

Each is read once for each copy of its item. An editor that still has that copy may save it again without shifting it.
"""

from typing import Any, NamedTuple

from ....kernel.model.options import OPTIONS
from ....kernel.time import units
from .items import zone_in
from .stamps import STAMP

Readings = dict[str, dict[str, str]]  # by the stamp of a copy, then by key and text: the time in ISO 8601

_KEYS = ("scheduled_for", *(name for name, option in OPTIONS.items() if option.kind == "time"))
_COPIES = 4


class Fixed(NamedTuple):
    item: Any  # with each such time in ISO 8601
    readings: Readings  # to be kept for its next edit
    had_any: bool


def fix(item: Any, readings: Readings, now: int) -> Fixed:
    if not isinstance(item, dict):
        return Fixed(item, readings, False)
    copy, found = str(item.get(STAMP, ""))[:100], dict[str, str]()

    def fixed(fields: dict[str, Any], outer_zone: str) -> dict[str, Any]:
        tz, times = zone_in(fields, outer_zone), {}
        for key in _KEYS:
            if isinstance(text := fields.get(key), str) and units.moves(text, tz):
                known = readings.get(copy, {}).get(label := f"{key} {tz} {text}")
                times[key] = found[label] = (
                    known or units.instant(text, key, tz, units.to_datetime(now)).isoformat()
                )
        return fields | times

    result = fixed(item, "UTC")
    if isinstance(members := item.get("any_of"), list):
        tz = zone_in(item)
        result["any_of"] = [fixed(each, tz) if isinstance(each, dict) else each for each in members]
    others = [(stamp, times) for stamp, times in readings.items() if stamp != copy][-_COPIES:]
    return Fixed(result, dict(others) | ({copy: found} if found else {}), bool(found))
