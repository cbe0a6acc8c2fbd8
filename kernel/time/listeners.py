"""The triggers that have no times. They listen for a signal, or for the end of another series' run."""

import re
from datetime import timedelta
from enum import StrEnum
from typing import Any, Literal, Protocol

from attrs import field, frozen

from ..checks import MAX_LABEL, choice, label
from ..errors import InvalidInput, shown
from . import units
from .units import DAY

_SIGNAL_NAME = re.compile(r"\w[\w.:/@#+=-]*")


class On(StrEnum):
    """The ends of a run that an `After` fires on."""

    OK = "ok"
    FAILED = "failed"
    ANY = "any"


class HasId(Protocol):
    @property
    def id(self) -> str: ...


def signal_name(name: str, option: str = "signal") -> str:
    clean = name.strip() if isinstance(name, str) else ""
    if len(clean) > MAX_LABEL or not _SIGNAL_NAME.fullmatch(clean):
        raise InvalidInput(
            option,
            f"{shown(name)} is not a signal's name. Use one word such as 'ci-failed': up to {MAX_LABEL} letters "
            "and digits, with any of - _ . : / @ # + = after the first.",
        )
    return clean


def _name(name: str) -> str:
    return signal_name(name, "on_signal")


def _debounce(value: units.Duration | None) -> timedelta | None:
    if value is not None and units.duration(value, "debounce") > DAY:
        raise InvalidInput("debounce", f"{shown(value)} is too long. Use a day or less.")
    return units.to_timedelta(units.duration(value or 0, "debounce")) or None


def _series(series: HasId | str) -> str:
    given: Any = getattr(series, "id", series)
    return label("after_series", "" if given is None else given) or ""


def _on(value: On | Literal["ok", "failed", "any"]) -> On:
    return choice(On, "after_on", value)


@frozen
class OnSignal:
    """Fires when `Scheduler.signal` is called with this name. With `debounce`, once that long has passed in quiet.

    `tz` is the zone for active hours and for showing times.
    """

    name: str = field(converter=_name)
    debounce: timedelta | None = field(default=None, converter=_debounce)
    tz: str = field(default="UTC", converter=units.zone_name, kw_only=True)

    def fields(self) -> dict[str, Any]:
        return {"on_signal": self.name, "debounce": self.debounce}


@frozen
class After:
    """Fires when a run of another series ends well, in failure, or either way. It takes a series, id or name."""

    series: str = field(converter=_series)
    on: On = field(default=On.OK, converter=_on)
    tz: str = field(default="UTC", converter=units.zone_name, kw_only=True)

    def fields(self) -> dict[str, Any]:
        return {"after_series": self.series, "after_on": None if self.on is On.OK else self.on}


Listener = OnSignal | After
