"""When a schedule fires, as a caller says it. `fields` gives the same as flat options."""

from datetime import datetime, timedelta
from typing import Any

from attrs import evolve, field, frozen

from ..checks import text
from ..errors import InvalidInput, shown
from . import cron, rrule, units
from .listeners import After, Listener, OnSignal
from .recurrence import check_fires

MAX_TRIGGERS = 20  # in one `AnyOf`


def _expression(expr: str) -> str:
    if not isinstance(expr, str):
        raise InvalidInput("cron", f"{shown(expr)} is not text. Use an expression such as '0 9 * * 1-5'.")
    cron.parse(expr)
    return " ".join(expr.split())


def _pasted(rule: str, tz: object) -> rrule.Pasted:
    return rrule.read_pasted(text("calendar", rule, rrule.MAX_LENGTH), units.zone_name(tz))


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
    """Fires at the times of a five-field cron expression, in the IANA zone `tz`, and not before `start`."""

    expr: str = field(converter=_expression)
    tz: str = field(default="UTC", converter=units.zone_name)
    start: datetime | None = field(default=None, converter=_start, kw_only=True)

    def fields(self) -> dict[str, Any]:
        return {"cron": self.expr, "start": self.start}


@frozen(init=False)
class Calendar:
    """Fires at the times of an RFC 5545 recurrence rule, on the clocks of the IANA zone `tz`.

    `start` is the rule's DTSTART. With none, an hour, minute or second that the rule leaves out is zero, and
    a rule that counts from its start is given one when it is stored.
    """

    rule: str
    tz: str
    start: datetime | None
    pinned: bool = field(eq=False, repr=False)  # nobody gave its start: see `rules.starts`

    def __init__(
        self, rule: str, tz: object = "UTC", start: datetime | None = None, *, pinned: bool = False
    ) -> None:
        pasted = _pasted(rule, tz)
        start = _start(pasted.start if start is None else start)
        if pasted.start not in (None, start):
            raise InvalidInput(
                "calendar", "its DTSTART differs from start. Take that line out, and give start."
            )
        check_fires(rrule.parse(pasted.text), pasted.tz, units.to_micros(start) if start else None)
        object.__setattr__(self, "rule", pasted.text)
        object.__setattr__(self, "tz", pasted.tz)
        object.__setattr__(self, "start", start and start.replace(microsecond=0))
        object.__setattr__(self, "pinned", pinned)

    def start_goes_with(self, rule: str, tz: object) -> bool:
        """Whether an edit to this rule and zone keeps the start. One that nobody gave must not delay another rule."""
        pasted = _pasted(rule, tz)
        if pasted.start is not None:
            return False
        return not self.pinned or rrule.parse(pasted.text).counts_like(rrule.parse(self.rule))

    @property
    def ends(self) -> bool:
        """Whether the rule has a COUNT or an UNTIL."""
        rule = rrule.parse(self.rule)
        return bool(rule.count or rule.until)

    def fields(self) -> dict[str, Any]:
        """The start is a local time where that is unambiguous, so that it stays on the clock if `tz` is edited."""
        if self.start is None:
            return {"calendar": self.rule, "start": None}
        local = self.start.astimezone(units.zone(self.tz))
        twice = local.replace(fold=1 - local.fold).utcoffset() != local.utcoffset()
        return {"calendar": self.rule, "start": local if twice else local.replace(tzinfo=None).isoformat()}


@frozen
class Every:
    """Fires once a period: first at `start`, or one period from now.

    With a `start`, even a past one, it keeps that grid however late a run is. A period of whole days keeps
    its local time in `tz`, which is also the zone for active hours and for showing times.
    """

    period: timedelta = field(converter=_period)
    start: datetime | None = field(default=None, converter=_start)
    tz: str = field(default="UTC", converter=units.zone_name, kw_only=True)

    def fields(self) -> dict[str, Any]:
        return {"interval": self.period, "start": self.start}


@frozen
class Heartbeat:
    """An `Every` that starts at boot. With `slowest`, each silent run doubles its period up to that."""

    period: timedelta = field(converter=_beat)
    slowest: timedelta | None = field(default=None, converter=_slowest)
    tz: str = field(default="UTC", converter=units.zone_name, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if self.slowest is not None and self.slowest < self.period:
            raise InvalidInput("slowest", "it is shorter than the heartbeat's period. Make it longer.")

    def fields(self) -> dict[str, Any]:
        return {"heartbeat": self.period, "slowest": self.slowest}


@frozen
class Once:
    """Fires one time. `tz` is the zone for showing it."""

    at: datetime = field(converter=_at)
    tz: str = field(default="UTC", converter=units.zone_name, kw_only=True)

    def fields(self) -> dict[str, Any]:
        return {"at": self.at}


Timed = Cron | Calendar | Every | Heartbeat | Once


@frozen(init=False)
class AnyOf:
    """Fires whenever one of its triggers does. Times that coincide fire once.

    `tz` is the zone for active hours, skipped dates and showing times. By default it is the first that a trigger names.
    """

    triggers: tuple[Timed | Listener, ...]  # each once, and those with times first
    tz: str

    def __init__(self, *triggers: "Trigger", tz: object = None) -> None:
        for each in triggers:
            if not isinstance(each, Trigger):
                raise InvalidInput("any_of", f"{shown(each)} is not a trigger. Give each as an argument.")
        zone = units.zone_name(tz or next((each.tz for each in triggers if each.tz != "UTC"), "UTC"))
        parts = list(map(parts_of, triggers))
        timed = dict.fromkeys(each for own, _ in parts for each in own)
        listeners = dict.fromkeys(evolve(each, tz=zone) for _, own in parts for each in own)
        if not 0 < (count := len(timed) + len(listeners)) <= MAX_TRIGGERS:
            raise InvalidInput("any_of", f"it has {count} triggers. Give 1 to {MAX_TRIGGERS}.")
        if any(isinstance(each, Heartbeat) and (len(timed) > 1 or each.tz != zone) for each in timed):
            raise InvalidInput(
                "any_of",
                "a heartbeat goes only with signals and other series, in its own zone. Use an interval.",
            )
        object.__setattr__(self, "triggers", (*timed, *listeners))
        object.__setattr__(self, "tz", zone)

    def fields(self) -> dict[str, Any]:
        own_zones = ({} if each.tz == self.tz else {"tz": each.tz} for each in self.triggers)
        return {
            "any_of": tuple(each.fields() | tz for each, tz in zip(self.triggers, own_zones, strict=True))
        }


Trigger = Timed | OnSignal | After | AnyOf


def parts_of(trigger: Trigger) -> tuple[list[Timed], list[Listener]]:
    """The triggers in it that have times, and those that listen."""
    members = trigger.triggers if isinstance(trigger, AnyOf) else (trigger,)
    return (
        [each for each in members if isinstance(each, Timed)],
        [each for each in members if isinstance(each, Listener)],
    )
