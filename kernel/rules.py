"""The stored form of a schedule's trigger and options.

What differs from one series to the next (prompt, name, session, start time) has columns of its own.
The rest is one JSON text that many series share, so it is decoded once and cached.
"""

from datetime import datetime, timedelta
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

from attrs import define, field

from . import codec, cron
from .budget import Budget, Limits, budget_of, limits_of
from .ledger import Ceiling, ceilings
from .schedule import (
    DEFAULT_MONITOR_TIMEOUT,
    DEFAULT_TIMEOUT,
    Mode,
    Priority,
    Schedule,
    Shape,
    Target,
)
from .times import SECOND, maybe_datetime, to_datetime, to_micros, to_timedelta, zone
from .triggers import Cron, Every, Heartbeat, Once, Trigger, hours_window

RANKS = {priority: rank for rank, priority in enumerate(Priority)}

# From stored text to members, several times faster than calling the enum.
_TARGETS = {target: target for target in Target}
_MODES = {mode: mode for mode in Mode}
_PRIORITIES = {priority: priority for priority in Priority}
_SHAPES = {shape: shape for shape in Shape}
_TICK = timedelta(microseconds=1)
_SPANS = ("stagger", "max_lateness", "timeout", "monitor_timeout")
_BUDGETS = ("run_budget", "daily_budget", "total_budget")
_PLAIN = (
    "target",
    "mode",
    "priority",
    "shape",
    "max_iterations",
    "active_hours",
    "retries",
    "monitor",
    "carry_reply",
)


@define(kw_only=True)
class Rules:
    """Shared between series, so never changed. Times are microseconds."""

    text: str
    cron: str = ""
    period: int = 0
    slowest: int | None = None
    heartbeat: bool = False
    tz: str = "UTC"
    target: Target = Target.SPAWN
    mode: Mode = Mode.MESSAGE
    priority: Priority = Priority.NORMAL
    shape: Shape = Shape.SHIP
    max_iterations: int | None = None
    until: int | None = None
    active_hours: str | None = None
    stagger: int | None = None
    max_lateness: int | None = None
    timeout: int = DEFAULT_TIMEOUT // _TICK
    retries: int = 0
    monitor: list[str] | str | None = None
    monitor_timeout: int = DEFAULT_MONITOR_TIMEOUT // _TICK
    carry_reply: bool = False
    run_budget: Limits | None = None
    daily_budget: Limits | None = None
    total_budget: Limits | None = None

    once: bool = field(init=False)
    rank: int = field(init=False)
    window: tuple[int, int] | None = field(init=False)
    ceilings: tuple[Ceiling, ...] = field(init=False)
    posted: bool = field(init=False)  # an inbox entry is the whole delivery
    takes_turn: bool = field(init=False)
    calls_agent: bool = field(init=False)
    spends: bool = field(init=False)  # its runs draw on budgets
    spawns: bool = field(init=False)
    needs_fence: bool = field(init=False)

    def __attrs_post_init__(self) -> None:
        zone(self.tz)
        self.target, self.mode = _TARGETS[self.target], _MODES[self.mode]
        self.priority, self.shape = _PRIORITIES[self.priority], _SHAPES[self.shape]
        if self.cron:
            cron.parse(self.cron)
        elif self.period and self.period < SECOND:
            raise ValueError("its period is under a second")
        self.once = not self.cron and not self.period
        self.rank = RANKS[self.priority]
        self.window = hours_window(self.active_hours) if self.active_hours else None
        self.ceilings = ceilings(self.daily_budget, self.total_budget)
        self.posted = self.mode == "task" or self.target == "ambient"
        self.spends = self.mode != "monitor"
        self.spawns = self.target == "spawn"
        self.calls_agent = self.spends and not self.posted
        self.takes_turn = self.calls_agent and self.target == "resume"
        self.needs_fence = self.calls_agent and self.shape == "scout"


@lru_cache(maxsize=16384)
def read_rules(text: str) -> Rules:
    return Rules(text=text, **codec.loads(text))


class Definition(NamedTuple):
    """A schedule as it is stored. Absent text is empty."""

    name: str
    owner: str
    mission: str
    session: str
    prompt: str
    metadata: str
    rules: Rules
    anchor: int | None  # a one-shot's time, or an interval's start


_OPTIONS = (*_PLAIN, *_SPANS, *_BUDGETS, "until")
_option_values = attrgetter(*_OPTIONS)
_OPTION_DEFAULTS = _option_values(Schedule(Every(1), "-"))
_DEFAULTS = Rules(text="")


def _stored(value: object) -> object:
    if isinstance(value, timedelta):
        return value // _TICK
    if isinstance(value, datetime):
        return to_micros(value)
    return limits_of(value) if isinstance(value, Budget) else value


def definition_of(schedule: Schedule) -> Definition:
    trigger, anchor = schedule.trigger, None
    stored: dict[str, Any] = {}
    if isinstance(trigger, Cron):
        stored["cron"] = trigger.expr
    elif isinstance(trigger, Once):
        anchor = to_micros(trigger.at)
    else:
        stored["period"] = trigger.period // _TICK
        if isinstance(trigger, Heartbeat):
            stored.update(heartbeat=True, slowest=trigger.slowest and trigger.slowest // _TICK)
        elif trigger.start:
            anchor = to_micros(trigger.start)
    if trigger.tz != "UTC":
        stored["tz"] = trigger.tz
    if (values := _option_values(schedule)) != _OPTION_DEFAULTS:
        for name, value, default in zip(_OPTIONS, values, _OPTION_DEFAULTS, strict=True):
            if value != default:
                stored[name] = _stored(value)
    return Definition(
        schedule.name or "",
        schedule.owner or "",
        schedule.mission or "",
        schedule.session or "",
        schedule.prompt,
        codec.dumps(schedule.metadata) if schedule.metadata else "",
        read_rules(codec.dumps(stored)),
        anchor,
    )


def trigger_of(rules: Rules, anchor: int | None) -> Trigger:
    if rules.cron:
        return Cron(rules.cron, rules.tz)
    if rules.heartbeat:
        slowest = None if rules.slowest is None else to_timedelta(rules.slowest)
        return Heartbeat(to_timedelta(rules.period), slowest, tz=rules.tz)
    if rules.period:
        return Every(to_timedelta(rules.period), maybe_datetime(anchor), tz=rules.tz)
    if anchor is None:
        raise ValueError("it has no trigger")
    return Once(to_datetime(anchor), tz=rules.tz)


@lru_cache(maxsize=8192)
def _options(text: str) -> dict[str, Any]:
    rules = read_rules(text)
    options = {name: getattr(rules, name) for name in _PLAIN}
    for name in _SPANS:
        if (span := getattr(rules, name)) != getattr(_DEFAULTS, name):
            options[name] = to_timedelta(span)
    for name in _BUDGETS:
        if (limits := getattr(rules, name)) is not None:
            options[name] = budget_of(limits)
    return options | {"until": maybe_datetime(rules.until)}


def schedule_of(definition: Definition) -> Schedule:
    name, owner, mission, session, prompt, metadata, rules, anchor = definition
    return Schedule(
        trigger_of(rules, anchor),
        prompt,
        name=name or None,
        owner=owner or None,
        mission=mission or None,
        session=session or None,
        metadata=codec.loads(metadata) if metadata else None,
        **_options(rules.text),
    )
