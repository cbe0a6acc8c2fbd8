"""What someone asked for. A `Schedule` that exists is valid, apart from what depends on the time."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from enum import StrEnum
from functools import partial
from typing import Any, Literal

from attrs import field, frozen

from .. import codec
from ..checks import choice, label, nesting, text, whole
from ..errors import InvalidInput, shown
from ..time import skipping, units
from ..time.hours import read_hours
from ..time.triggers import Once, Trigger, parts_of
from .budget import DIMENSIONS, Budget
from .workplace import allowed, folder, model_name

MAX_METADATA = 64 * 1024
MAX_RECEIVERS = 20
DEFAULT_LANE = "default"  # the name of the default agent's
DEFAULT_TIMEOUT = timedelta(minutes=30)
DEFAULT_MONITOR_TIMEOUT = timedelta(minutes=1)


class Target(StrEnum):
    RESUME = "resume"
    SPAWN = "spawn"
    AMBIENT = "ambient"


class Mode(StrEnum):
    MESSAGE = "message"
    TASK = "task"
    MISSION = "mission"
    MONITOR = "monitor"  # the monitor is the whole job


class Priority(StrEnum):
    HIGH = "high"
    NORMAL = "normal"
    LOW = "low"


class Shape(StrEnum):
    SHIP = "ship"
    SCOUT = "scout"


class Overlap(StrEnum):
    """What becomes of an occurrence while the series' last run is still going."""

    SKIP = "skip"
    QUEUE = "queue"
    REPLACE = "replace"


# What each of those takes: a member, or its value spelled out.
TargetName = Target | Literal["resume", "spawn", "ambient"]
ModeName = Mode | Literal["message", "task", "mission", "monitor"]
PriorityName = Priority | Literal["high", "normal", "low"]
ShapeName = Shape | Literal["ship", "scout"]
OverlapName = Overlap | Literal["skip", "queue", "replace"]

_CEILINGS = ("daily_budget", "monthly_budget", "total_budget")
_ID = re.compile(r"(recur|sched)_[0-9a-f]{8,}")


def _span(name: str, value: units.Duration | None) -> timedelta | None:
    return None if value is None else units.to_timedelta(units.duration(value, name))


def _stagger(value: units.Duration | None) -> timedelta | None:
    return _span("stagger", value) or None


def _max_lateness(value: units.Duration | None) -> timedelta | None:
    return _span("max_lateness", value)


def _timeout(value: units.Duration, name: str = "timeout") -> timedelta:
    return value if value is DEFAULT_TIMEOUT else units.to_timedelta(units.duration(value, name, least=1000))


def _monitor_timeout(value: units.Duration) -> timedelta:
    return value if value is DEFAULT_MONITOR_TIMEOUT else _timeout(value, "monitor_timeout")


def _target(value: TargetName | None) -> Target:
    return None if value is None else choice(Target, "target", value)  # type: ignore[return-value]  # filled in after


def _mode(value: ModeName) -> Mode:
    return choice(Mode, "mode", value)


def _priority(value: PriorityName) -> Priority:
    return choice(Priority, "priority", value)


def _shape(value: ShapeName) -> Shape:
    return choice(Shape, "shape", value)


def _overlap(value: OverlapName) -> Overlap:
    return choice(Overlap, "overlap", value)


def _monitor(value: Sequence[str] | str | None) -> tuple[str, ...] | str | None:
    if value is None or isinstance(value, str):
        return label("monitor", value)
    if not isinstance(value, list | tuple) or not 0 < len(value) <= 1000 or not value[0]:
        raise InvalidInput(
            "monitor", f"{shown(value)} is neither a registered name nor a command such as ['git', 'status']."
        )
    return tuple(text("monitor", argument, MAX_METADATA) for argument in value)


def receiver_names(value: object, name: str) -> tuple[str, ...]:
    if "://" in str(value):  # it is not shown, since it holds a secret
        raise InvalidInput(
            name, "it takes a receiver's name, and this is a URL. Give that to serve's --notify."
        )
    names = value.split(",") if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not 0 < len(names) <= MAX_RECEIVERS or None in names:
        raise InvalidInput(
            name, f'{shown(value)} is not a list of 1 to {MAX_RECEIVERS} receivers, such as ["ops"].'
        )
    return tuple(dict.fromkeys(label(name, each) or "" for each in names))


def _report(value: bool | str | Sequence[str]) -> bool | tuple[str, ...]:
    return value if isinstance(value, bool) else receiver_names(value, "report")


class StoredMetadata(dict[str, Any]):
    """Metadata that comes from a store. Its depth was accepted when it was stored, so an edit may keep it."""


def _metadata(value: Mapping[str, Any] | None) -> dict[str, Any]:
    if value is None or value == {}:
        return {}
    if isinstance(value, Mapping) and not isinstance(value, StoredMetadata):
        nesting("metadata", value)
    try:
        stored = codec.dumps({**value})
    except TypeError as error:
        raise InvalidInput("metadata", f"it is not a JSON object ({error}). Use plain JSON values.") from None
    if len(stored) > MAX_METADATA:
        raise InvalidInput("metadata", f"it takes {len(stored):,} characters. Keep it to {MAX_METADATA:,}.")
    copy: dict[str, Any] = codec.loads(stored)
    if copy != value and copy != _with_lists(value):
        raise InvalidInput(
            "metadata", "it has values that JSON would change, such as NaN or dates. Use text."
        )
    return StoredMetadata(copy) if isinstance(value, StoredMetadata) else copy


def _with_lists(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_lists(item) for key, item in value.items()}
    return [_with_lists(item) for item in value] if isinstance(value, list | tuple) else value


@frozen
class Schedule:
    """A trigger, a prompt, where the wake goes and what bounds it. See docs/schedules.md for each option."""

    trigger: Trigger
    prompt: str = ""
    name: str | None = field(default=None, kw_only=True)
    session: str | None = field(default=None, kw_only=True)
    target: Target = field(default=None, converter=_target, kw_only=True)
    mode: Mode = field(default=Mode.MESSAGE, converter=_mode, kw_only=True)
    mission: str | None = field(default=None, kw_only=True)
    owner: str | None = field(default=None, kw_only=True)
    priority: Priority = field(default=Priority.NORMAL, converter=_priority, kw_only=True)
    max_iterations: int | None = field(default=None, kw_only=True)
    until: datetime | None = field(default=None, kw_only=True)
    active_hours: str | None = field(default=None, kw_only=True)
    skip_dates: tuple[str, ...] | None = field(default=None, converter=skipping.skip_dates, kw_only=True)
    overlap: Overlap = field(default=Overlap.SKIP, converter=_overlap, kw_only=True)
    stagger: timedelta | None = field(default=None, converter=_stagger, kw_only=True)
    max_lateness: timedelta | None = field(default=None, converter=_max_lateness, kw_only=True)
    timeout: timedelta = field(default=DEFAULT_TIMEOUT, converter=_timeout, kw_only=True)
    retries: int = field(default=0, kw_only=True)
    monitor: tuple[str, ...] | str | None = field(default=None, converter=_monitor, kw_only=True)
    monitor_timeout: timedelta = field(
        default=DEFAULT_MONITOR_TIMEOUT, converter=_monitor_timeout, kw_only=True
    )
    carry_reply: bool = field(default=False, kw_only=True)
    run_budget: Budget | None = field(default=None, kw_only=True)
    daily_budget: Budget | None = field(default=None, kw_only=True)
    monthly_budget: Budget | None = field(default=None, kw_only=True)
    total_budget: Budget | None = field(default=None, kw_only=True)
    shape: Shape = field(default=Shape.SHIP, converter=_shape, kw_only=True)
    report: bool | tuple[str, ...] = field(default=True, converter=_report, kw_only=True)
    agent: str | None = field(default=None, kw_only=True)
    model: str | None = field(default=None, converter=model_name, kw_only=True)
    cwd: str | None = field(default=None, converter=folder, kw_only=True)
    allow: tuple[str, ...] | None = field(default=None, converter=allowed, kw_only=True)
    worktree: bool = field(default=False, kw_only=True)
    metadata: dict[str, Any] = field(default=None, converter=_metadata, kw_only=True, hash=False)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.trigger, Trigger):
            raise InvalidInput(
                "trigger",
                f"{shown(self.trigger)} is not one. Use Cron('0 9 * * *'), Every('15m') or Once(at).",
            )
        _clean(self)
        if not text("prompt", self.prompt).strip() and self.mode is not Mode.MONITOR:
            if self.agent is None or self.mode is Mode.TASK or self.target is Target.AMBIENT:
                raise InvalidInput("prompt", "it is empty. Say what the agent should do.")
        _check_trigger(self)
        _check_delivery(self)
        if (self.run_budget, self.daily_budget, self.monthly_budget, self.total_budget) != (None,) * 4:
            _check_budgets(self)


def _clean(schedule: Schedule) -> None:
    """Checks the options that have no converter, and gives each its one spelling."""
    put = partial(object.__setattr__, schedule)
    for name in ("name", "session", "mission", "owner", "agent"):
        if (value := getattr(schedule, name)) is not None:
            put(name, label(name, value))
    if schedule.agent == DEFAULT_LANE:
        put("agent", None)
    if schedule.name and _ID.fullmatch(schedule.name):
        raise InvalidInput("name", f"{shown(schedule.name)} looks like a series id. Choose another name.")
    if schedule.max_iterations is not None:
        put("max_iterations", whole(schedule.max_iterations, "max_iterations", least=1, most=10**9))
    if schedule.retries != 0 or schedule.retries is False:
        put("retries", whole(schedule.retries, "retries", most=100))
    if schedule.until is not None:
        put("until", units.aware(schedule.until, "until"))
    if schedule.active_hours is not None:
        put("active_hours", str(read_hours(schedule.active_hours)))
    for name in ("carry_reply", "worktree"):
        if not isinstance(flag := getattr(schedule, name), bool):
            raise InvalidInput(name, f"{shown(flag)} is neither true nor false.")
    if schedule.worktree and schedule.cwd is None:
        raise InvalidInput("worktree", "it needs a cwd. Name a folder in a git repository.")
    if schedule.target is None:
        put("target", Target.RESUME if schedule.session or schedule.mode is Mode.MISSION else Target.SPAWN)


def _check_trigger(schedule: Schedule) -> None:
    if schedule.skip_dates and all(isinstance(each, Once) for each in parts_of(schedule.trigger)[0]):
        raise InvalidInput(
            "skip_dates",
            "only a cron, calendar, interval or heartbeat has dates to skip. One-shots, signals and runs of other "
            "series are never skipped for their date. Leave it out.",
        )
    if isinstance(schedule.trigger, Once):
        if schedule.active_hours:
            raise InvalidInput("active_hours", "a one-shot has no active hours. Pick its time instead.")
        if (schedule.max_iterations or 1) > 1:
            raise InvalidInput(
                "max_iterations", "a one-shot fires once. Use an interval or a cron to repeat."
            )
    elif schedule.target is Target.AMBIENT:
        raise InvalidInput("target", "'ambient' takes one-shots only. Use 'resume' or 'spawn' to repeat.")


def _check_delivery(schedule: Schedule) -> None:
    mode, target = schedule.mode, schedule.target
    if mode is Mode.MISSION:
        if not schedule.mission:
            raise InvalidInput("mission", "mode 'mission' needs one. Name the mission.")
    elif target is Target.RESUME and not schedule.session:
        raise InvalidInput("session", "target 'resume' needs one. Name the session, or use 'spawn'.")
    if mode is Mode.MONITOR and not schedule.monitor:
        raise InvalidInput("monitor", "mode 'monitor' needs one. Give a command or a registered name.")
    if target is Target.AMBIENT and mode is not Mode.MESSAGE:
        raise InvalidInput("target", f"'ambient' does not go with mode '{mode}'. Leave one of them out.")
    if mode is Mode.TASK or target is Target.AMBIENT:
        if schedule.monitor:
            raise InvalidInput("monitor", "task and ambient entries run nothing. Leave the monitor out.")
        if schedule.shape is Shape.SCOUT:
            raise InvalidInput("shape", "whoever takes a task or ambient entry cannot be fenced. Use 'ship'.")


def _check_budgets(schedule: Schedule) -> None:
    for name in ("run_budget", *_CEILINGS):
        budget = getattr(schedule, name)
        if not isinstance(budget, Budget | None):
            raise InvalidInput(name, f"{shown(budget)} is not a Budget. Use Budget(usd=0.50), say.")
    if (run := schedule.run_budget) is None:
        return
    if run.runs is not None:
        raise InvalidInput(
            "run_budget", "one run cannot limit runs. Put runs in daily_budget or total_budget."
        )
    if 0 in (run.usd, run.tokens, run.steps):
        raise InvalidInput("run_budget", "no run fits in a budget of zero. Raise it, or leave it out.")
    for name in _CEILINGS:
        check_fit(run, getattr(schedule, name), f"the series' {name}")


def check_fit(run: Budget, ceiling: Budget | None, whose: str) -> None:
    for name in DIMENSIONS:
        need, limit = getattr(run, name), getattr(ceiling, name, None)
        if need is not None and limit is not None and need > limit:
            raise InvalidInput(
                "run_budget",
                f"{run} could never fit in {whose} of {ceiling}. Lower it, or raise that ceiling.",
            )
