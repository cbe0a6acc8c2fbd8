"""The stored form of a schedule's trigger and options.

What differs from one series to the next (prompt, name, session, start time) has columns of its own.
The rest is one JSON text that many series share, so it is decoded once and cached.
"""

from collections.abc import Callable
from datetime import timedelta
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

from attrs import define, field

from .. import codec
from ..model.budget import Ceiling, Limits, budget_of, ceilings_of, limits_of
from ..model.options import OPTIONS, SCHEDULE_OPTIONS, WINDOW_BUDGETS
from ..model.schedule import Mode, Overlap, Priority, Schedule, Shape, StoredMetadata, Target
from ..time.hours import Hours, read_hours
from ..time.listeners import Listener
from ..time.occurrences import Narrowed
from ..time.skipping import SkippedDates, read_skipped
from ..time.timetables import HeartbeatTimetable, IntervalTimetable, Timetable, TriggerTimetable
from ..time.union import lacks_start
from ..time.units import to_datetime, to_micros, to_timedelta
from . import triggers, waits
from .triggers import number

_TICK = timedelta(microseconds=1)
_LEVELS = {
    Priority.HIGH: (0, 1),
    Priority.NORMAL: (2, 2),
    Priority.LOW: (4, 3),
}  # set by the host, and by an agent

LEVELS = 5  # of priority. A one-shot's rank is its level and this, so that one-shots have lines of their own.


class _Form(NamedTuple):
    """How one kind of option goes from a `Schedule` into JSON, from there into a `Spec`, and back."""

    store: Callable[[Any], Any]
    load: Callable[[Any], Any]
    restore: Callable[[Any], Any]


def _same(value: Any) -> Any:
    return value


def read_limits(stored: list[int | None]) -> Limits:
    return Limits(*(None if limit is None else number(limit) for limit in stored))


_PLAIN = _Form(_same, _same, _same)
_FORMS = {
    "count": _Form(_same, number, _same),
    "duration": _Form(lambda span: span // _TICK, number, to_timedelta),
    "time": _Form(to_micros, number, to_datetime),
    "route": _Form(_same, lambda route: route if isinstance(route, bool) else tuple(route), _same),
    "words": _Form(list, tuple, _same),
    "dates": _Form(list, tuple, _same),
    "budget": _Form(lambda budget: list(limits_of(budget)), read_limits, budget_of),
}
_SHARED = {
    name: _FORMS.get(OPTIONS[name].kind, _PLAIN) for name in SCHEDULE_OPTIONS if not OPTIONS[name].column
}
_DEFAULTS = {name: OPTIONS[name].default for name in _SHARED} | {"target": Target.SPAWN}
_STORED_DEFAULTS = {name: value and _SHARED[name].store(value) for name, value in _DEFAULTS.items()}
_shared_values = attrgetter(*_SHARED)
_KEYS = {*_SHARED, *triggers.KEYS}


@define(kw_only=True, eq=False)
class Spec:
    """A schedule's trigger and options, as the rules need them. It is shared between series, so never changed."""

    text: str  # as stored
    unknown: str  # an option, zone or country in it that this process does not know, so it cannot run here
    tz: str
    trigger: TriggerTimetable
    listeners: tuple[Listener, ...]
    skipped: SkippedDates | None

    target: Target
    mode: Mode
    priority: Priority
    shape: Shape
    overlap: Overlap
    max_iterations: int | None
    until: int | None
    active_hours: str | None
    skip_dates: tuple[str, ...] | None
    stagger: int | None
    max_lateness: int | None
    timeout: int
    retries: int
    monitor: list[str] | str | None
    monitor_timeout: int
    carry_reply: bool
    run_budget: Limits | None
    daily_budget: Limits | None
    monthly_budget: Limits | None
    total_budget: Limits | None
    report: bool | tuple[str, ...]
    agent: str | None
    model: str | None
    cwd: str | None
    allow: tuple[str, ...] | None
    worktree: bool

    hours: Hours | None = field(init=False)
    timetable: Timetable = field(init=False)  # the trigger's, within `hours` and `until`, less `skipped`
    needs_start: bool = field(init=False)  # or a member of its union does: see `rules.starts`
    once: bool = field(init=False)
    waits_for_last_run: bool = field(init=False)  # where an occurrence would otherwise be skipped for it
    has_deadlines: bool = field(init=False)  # see `SeriesState.expires_at`
    hosts_rank: int = field(init=False)  # in a queue, if the host set its priority; see `series.RANKS`
    agents_rank: int = field(init=False)  # and if an agent did
    at_boot: bool = field(init=False)  # it fires when a scheduler starts
    slowest: int | None = field(init=False)  # the period that silent runs may slow it to
    limits: dict[str, Limits] = field(init=False)  # by window
    ceilings: tuple[Ceiling, ...] = field(init=False)
    posted: bool = field(init=False)  # an inbox entry is the whole delivery
    calls_agent: bool = field(init=False)
    lane: str = field(init=False)  # its queue
    takes_turn: bool = field(init=False)  # in a session that others may use
    spawns: bool = field(init=False)
    needs_fence: bool = field(init=False)
    receivers: list[str] = field(init=False)  # those that `report` names

    def __attrs_post_init__(self) -> None:
        self.target, self.mode = Target(self.target), Mode(self.mode)
        self.priority, self.shape = Priority(self.priority), Shape(self.shape)
        self.hours = read_hours(self.active_hours, self.tz) if self.active_hours else None
        self.timetable = self._narrowed(self.trigger)
        self.needs_start = lacks_start(self.trigger)
        self.once, self.overlap = self.trigger.once, Overlap(self.overlap)
        self.waits_for_last_run = self.once or self.overlap is not Overlap.SKIP
        self.has_deadlines = (
            self.max_lateness is not None
            or self.overlap is Overlap.REPLACE
            or (self.until is not None and bool(self.listeners))
        )
        self.hosts_rank, self.agents_rank = (level + LEVELS * self.once for level in _LEVELS[self.priority])
        beat = self.trigger if isinstance(self.trigger, HeartbeatTimetable) else None
        self.at_boot, self.slowest = beat is not None, beat.slowest if beat else None
        budgets = {window: getattr(self, name) for window, name in WINDOW_BUDGETS.items()}
        self.limits = {window: limits for window, limits in budgets.items() if limits is not None}
        self.ceilings = ceilings_of(self.limits)
        self.posted = self.mode is Mode.TASK or self.target is Target.AMBIENT
        self.calls_agent = self.mode is not Mode.MONITOR and not self.posted
        self.lane = waits.lane_queue(self.agent) if self.calls_agent else waits.NO_AGENT
        self.takes_turn = self.calls_agent and self.target is Target.RESUME
        self.spawns = self.target is Target.SPAWN
        self.needs_fence = self.calls_agent and self.shape is Shape.SCOUT
        self.receivers = [] if isinstance(self.report, bool) else list(self.report)

    def slowed_to(self, period: int) -> Timetable:
        return self._narrowed(IntervalTimetable(period, self.tz))

    def _narrowed(self, timetable: Timetable) -> Timetable:
        whole = self.hours is None and self.until is None and self.skipped is None
        return timetable if whole else Narrowed(timetable, self.hours, self.until, self.skipped, self.tz)

    def without(self, option: str) -> "Spec":
        return self._with({option: None})

    def with_pinned_start(self) -> "Spec":
        return self._with({"pinned": True})

    def with_anchors(self, anchors: list[int | None]) -> "Spec":
        """For a union: the same, with these anchors for its members."""
        members = zip(codec.loads(self.text)["any_of"], anchors, strict=True)
        return self._with({"any_of": [member | {"anchor": anchor} for member, anchor in members]})

    def _with(self, changes: dict[str, Any]) -> "Spec":
        return read_spec(codec.dumps(codec.loads(self.text) | changes))


@lru_cache(maxsize=16384)
def read_spec(text: str) -> Spec:
    stored = codec.loads(text)
    tz, unknown = triggers.read_zone(stored), triggers.unknown_in(stored, _KEYS)
    options: dict[str, Any] = {
        name: _STORED_DEFAULTS[name] if (value := stored.get(name)) is None else form.load(value)
        for name, form in _SHARED.items()
    }
    skipped = read_skipped(options["skip_dates"]) if options["skip_dates"] else None
    unknown += (
        [f"holidays:{place} (install wakeful[holidays])" for place in skipped.unknown] if skipped else []
    )
    return Spec(
        text=text,
        unknown=", ".join(unknown)[:200],
        tz=tz,
        trigger=triggers.read_timetable(stored, tz, skipped),
        skipped=skipped,
        listeners=triggers.read_listeners(stored, tz),
        **options,
    )


class Definition(NamedTuple):
    """A schedule as it is stored. Absent text is empty."""

    name: str
    owner: str
    mission: str
    session: str
    prompt: str
    metadata: str
    spec: Spec
    anchor: int | None  # a one-shot's time, or another trigger's start

    def same_as(self, other: "Definition") -> bool:
        """Whether it means the same, in whatever order the spec's keys were stored."""
        ours, theirs = self.spec.text, other.spec.text
        same_spec = ours == theirs or codec.loads(ours) == codec.loads(theirs)
        return same_spec and self._replace(spec=other.spec) == other


_DEFAULT_VALUES = tuple(_DEFAULTS.values())


def definition_of(schedule: Schedule) -> Definition:
    stored, anchor = triggers.stored_trigger(schedule.trigger)
    if (values := _shared_values(schedule)) != _DEFAULT_VALUES:
        for (name, form), value in zip(_SHARED.items(), values, strict=True):
            if value != _DEFAULTS[name]:
                stored[name] = form.store(value)
    return Definition(
        schedule.name or "",
        schedule.owner or "",
        schedule.mission or "",
        schedule.session or "",
        schedule.prompt,
        codec.dumps(schedule.metadata) if schedule.metadata else "",
        read_spec(codec.dumps(stored)),
        anchor,
    )


@lru_cache(maxsize=8192)
def _options(spec: Spec) -> dict[str, Any]:
    values = zip(_SHARED.items(), _shared_values(spec), strict=True)
    options = {name: form.restore(value) for (name, form), value in values if value != _STORED_DEFAULTS[name]}
    return options | {"target": spec.target, "skip_dates": None}


def schedule_of(definition: Definition) -> Schedule:
    spec = definition.spec
    anchor = (definition.anchor or 0) if spec.unknown and spec.once else definition.anchor
    schedule = Schedule(
        triggers.trigger_of(spec.trigger, anchor, spec.listeners, spec.tz),
        definition.prompt,
        name=definition.name or None,
        owner=definition.owner or None,
        mission=definition.mission or None,
        session=definition.session or None,
        **_options(spec),
    )
    if (
        spec.skip_dates
    ):  # checked when they were stored, perhaps on a node that has holidays which this one lacks
        object.__setattr__(schedule, "skip_dates", spec.skip_dates)
    if definition.metadata:  # checked when it was stored
        object.__setattr__(schedule, "metadata", StoredMetadata(**codec.loads(definition.metadata)))
    return schedule
