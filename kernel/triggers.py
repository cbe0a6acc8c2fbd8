"""When a schedule fires."""

import re
from datetime import datetime, timedelta

from attrs import field, frozen

from . import cron, times
from .errors import InvalidInput, shown


def _zone_name(tz: object) -> str:
    return times.zone(tz).key


def _expression(expr: str) -> str:
    if not isinstance(expr, str):
        raise InvalidInput("cron", f"{shown(expr)} is not text. Use an expression such as '0 9 * * 1-5'.")
    cron.parse(expr)
    return " ".join(expr.split())


def _period(value: times.Duration) -> timedelta:
    return times.to_timedelta(times.duration(value, "interval", least=times.SECOND))


def _slowest(value: times.Duration | None) -> timedelta | None:
    return None if value is None else times.to_timedelta(times.duration(value, "slowest"))


def _start(value: datetime | None) -> datetime | None:
    return None if value is None else times.aware(value, "start")


def _at(value: datetime) -> datetime:
    return times.aware(value, "at")


@frozen
class Cron:
    """Fires at the times of a five-field cron expression, in the IANA zone `tz`."""

    expr: str = field(converter=_expression)
    tz: str = field(default="UTC", converter=_zone_name)


@frozen
class Every:
    """Fires once a period: first at `start`, or one period from now.

    A past `start` only sets the grid. `tz` is the zone for active hours and for showing times.
    """

    period: timedelta = field(converter=_period)
    start: datetime | None = field(default=None, converter=_start)
    tz: str = field(default="UTC", converter=_zone_name, kw_only=True)


@frozen
class Heartbeat:
    """An `Every` that starts at boot. With `slowest`, each silent run doubles its period up to that."""

    period: timedelta = field(converter=_period)
    slowest: timedelta | None = field(default=None, converter=_slowest)
    tz: str = field(default="UTC", converter=_zone_name, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if self.slowest is not None and self.slowest < self.period:
            raise InvalidInput("slowest", "it is shorter than the heartbeat's period. Make it longer.")


@frozen
class Once:
    """Fires one time. `tz` is the zone for showing it."""

    at: datetime = field(converter=_at)
    tz: str = field(default="UTC", converter=_zone_name, kw_only=True)


Trigger = Cron | Every | Heartbeat | Once


def hours_window(text: object) -> tuple[int, int]:
    """ "09:00-17:00" as minutes since midnight. An end before the start means overnight."""
    clock = r"\s*([0-9]{1,2})(?::([0-5][0-9]))?\s*"
    if isinstance(text, str) and (found := re.fullmatch(f"{clock}[-–]{clock}", text[:50])):
        start, end = (int(found[i]) * 60 + int(found[i + 1] or 0) for i in (1, 3))
        guessable = start < end or (found[2] and found[4])  # "9-5" may or may not mean overnight
        if start < 1440 and end <= 1440 and start != end and guessable:
            return start, end
    raise InvalidInput(
        "active_hours",
        f"{shown(text)} is not a span of the day. Use 24-hour times: '09:00-17:00' or '22:00-06:00'.",
    )
