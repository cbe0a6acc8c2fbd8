"""When a schedule fires, as a caller says it. `fields` gives the same as flat options."""

from datetime import datetime, timedelta
from typing import Any

from attrs import field, frozen

from ..errors import InvalidInput, shown
from . import cron, units


def _zone_name(tz: object) -> str:
    return units.zone(tz).key


def _expression(expr: str) -> str:
    if not isinstance(expr, str):
        raise InvalidInput("cron", f"{shown(expr)} is not text. Use an expression such as '0 9 * * 1-5'.")
    cron.parse(expr)
    return " ".join(expr.split())


def _period(value: units.Duration) -> timedelta:
    return units.to_timedelta(units.duration(value, "interval", least=units.SECOND))


def _beat(value: units.Duration) -> timedelta:
    return units.to_timedelta(units.duration(value, "heartbeat", least=units.SECOND))


def _slowest(value: units.Duration | None) -> timedelta | None:
    return None if value is None else units.to_timedelta(units.duration(value, "slowest"))


def _start(value: datetime | None) -> datetime | None:
    return None if value is None else units.aware(value, "start")


def _at(value: datetime) -> datetime:
    return units.aware(value, "at")


@frozen
class Cron:
    """Fires at the times of a five-field cron expression, in the IANA zone `tz`."""

    expr: str = field(converter=_expression)
    tz: str = field(default="UTC", converter=_zone_name)

    def fields(self) -> dict[str, Any]:
        return {"cron": self.expr}


@frozen
class Every:
    """Fires once a period: first at `start`, or one period from now.

    With a `start`, even a past one, it keeps that grid however late a run is. A period of whole days keeps
    its local time in `tz`, which is also the zone for active hours and for showing times.
    """

    period: timedelta = field(converter=_period)
    start: datetime | None = field(default=None, converter=_start)
    tz: str = field(default="UTC", converter=_zone_name, kw_only=True)

    def fields(self) -> dict[str, Any]:
        return {"interval": self.period, "start": self.start}


@frozen
class Heartbeat:
    """An `Every` that starts at boot. With `slowest`, each silent run doubles its period up to that."""

    period: timedelta = field(converter=_beat)
    slowest: timedelta | None = field(default=None, converter=_slowest)
    tz: str = field(default="UTC", converter=_zone_name, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if self.slowest is not None and self.slowest < self.period:
            raise InvalidInput("slowest", "it is shorter than the heartbeat's period. Make it longer.")

    def fields(self) -> dict[str, Any]:
        return {"heartbeat": self.period, "slowest": self.slowest}


@frozen
class Once:
    """Fires one time. `tz` is the zone for showing it."""

    at: datetime = field(converter=_at)
    tz: str = field(default="UTC", converter=_zone_name, kw_only=True)

    def fields(self) -> dict[str, Any]:
        return {"at": self.at}


Trigger = Cron | Every | Heartbeat | Once
