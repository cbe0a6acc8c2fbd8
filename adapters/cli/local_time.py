"""Times are UTC unless a zone is named. This tells someone whose machine is elsewhere what that means for them."""

import os
import time
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from ...kernel import codec
from ...kernel.model.parsing import canonical
from ...kernel.model.snapshots import Series
from ...kernel.time import units
from ...kernel.time.triggers import parts_of
from ..display.views import next_times

_NOT_UTC = "Etc/GMT-1"


def zone_hint(fields: Mapping[str, Any], series: Series, now: datetime) -> str | None:
    """`fields` are those that were typed."""
    trigger = series.schedule.trigger
    chosen = "tz" in canonical(fields) or os.environ.get("WAKEFUL_TZ")
    if chosen or any(each.tz != "UTC" for each in (trigger, *parts_of(trigger)[0])):
        return None
    if not (time.timezone or time.altzone) or not _names_a_time_of_day(fields, now):
        return None
    first = [
        f" The first run is {at.astimezone():%a %Y-%m-%d %H:%M %Z} here." for at in next_times(series, now, 1)
    ]
    fix = f"give them to `wakeful schedule edit {series.id}` with --tz {_machines_zone()}"
    return f"These times are in UTC.{''.join(first)} For this machine's time, {fix}."


def _names_a_time_of_day(fields: Mapping[str, Any], now: datetime) -> bool:
    if fields.get("cron") or fields.get("calendar") or fields.get("active_hours"):
        return True
    if members := fields.get("any_of"):
        members = codec.loads(members) if isinstance(members, str) else members
        return any(_names_a_time_of_day(each, now) for each in members)
    typed = fields.get("at") or fields.get("start")
    return bool(typed) and units.instant(typed, "at", "UTC", now) != units.instant(typed, "at", _NOT_UTC, now)


def _machines_zone() -> str:
    import tzlocal

    try:
        return tzlocal.get_localzone_name() or "ZONE"
    except (LookupError, ValueError):  # its settings disagree, or name no IANA zone
        return "ZONE"
