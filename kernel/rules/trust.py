"""What an agent may ask for. The library, the tool and the command line inside a run all rest on these rules.

Who is asking     `Author`, and what a run hands down: owner, mission, fence, agent, workplace, receivers, lineage
What they have    names, the quota, and run budgets that must fit
What they wrote   `check_new` and `check_edit`, for values that a model chose. `Option.setter` says who may set each.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from attrs import Factory, evolve, frozen

from .. import codec
from ..errors import Conflict, InvalidInput, shown, suggestion
from ..model.budget import Budget, Limits, budget_of, dollars_text, limits_of
from ..model.options import BUDGETS, HOST_ONLY, OPTIONS, SCHEDULE_OPTIONS, TRIGGERS, Setter
from ..model.schedule import Mode, Schedule, Shape, check_fit
from ..model.snapshots import EnclosingRun, Series, Status
from ..settings import Settings
from ..state.accounts import Account
from ..state.rows import SeriesRow
from ..state.series import SeriesState
from ..state.spec import Spec, definition_of
from ..time import units
from ..time.triggers import Once
from ..time.units import Duration, duration_text
from . import timing
from .floor import DEFAULT_FLOOR, check_floor

_WORK = ("agent", "model", *HOST_ONLY)  # who does a series' work, where, and with what permissions


class Author(NamedTuple):
    """Who gives a command. By default it is the host."""

    by_agent: bool = False  # a model chose the values
    run_key: str | None = None  # the run that it comes from

    @property
    def parent(self) -> str | None:
        """The id of that run's series."""
        return self.run_key and (self.run_key.rpartition(":")[0] or self.run_key)

    @property
    def is_host(self) -> bool:
        return not self.by_agent and self.run_key is None


HOST = Author()


def owner_below(parent: SeriesRow | SeriesState) -> str:
    """The owner of what a series' runs create. A spawned session would be new each time, so it never is."""
    return parent.owner or parent.session or parent.id


def conversation_of(running: Schedule, settings: Settings) -> str | None:
    """The one session that a run's schedules may name. A spawned session ends with its run, so it is not."""
    if running.session is None and running.mode is Mode.MISSION and running.mission:
        return settings.mission_session(running.mission)
    return running.session


def check_owner(asked: str | None, owner: str) -> None:
    """Inside a run, an owner that is named is the run's own or is refused."""
    if asked not in (None, owner):
        raise InvalidInput(
            "owner", f"this run acts for {shown(owner)} only, not {shown(asked)}. Leave it out."
        )


def inherit(schedule: Schedule, parent: SeriesState) -> Schedule:
    """A schedule that a run of `parent` asks for takes its owner, mission and fence, and works as it does."""
    return _fill(_adopt(schedule, owner_below(parent), parent.mission), _handed_down(parent.spec))


def _adopt(schedule: Schedule, owner: str, mission: str | None) -> Schedule:
    check_owner(schedule.owner, owner)
    return evolve(schedule, owner=owner, mission=mission or schedule.mission)


def _handed_down(parent: Schedule | Spec) -> dict[str, Any]:
    """The options that a series has set, and that what its runs create has too."""
    values = {name: getattr(parent, name) for name in (*_WORK, "shape")}
    if not isinstance(parent.report, bool):  # False is not handed down, or a reminder would tell nobody
        values["report"] = tuple(parent.report)
    return {name: value for name, value in values.items() if value != OPTIONS[name].default}


def _fill(schedule: Schedule, values: Mapping[str, Any]) -> Schedule:
    """What the schedule gives for itself stays. `check_new` decides whether a model may give it."""
    taken = {
        name: value for name, value in values.items() if getattr(schedule, name) == OPTIONS[name].default
    }
    if schedule.agent not in (None, values.get("agent")):  # a model's name means nothing to another agent
        taken.pop("model", None)
    if "metadata" in values:
        taken["metadata"] = values["metadata"] | schedule.metadata
    return evolve(schedule, **taken)


def lineage_of(author: Author, parent: SeriesState | None, settings: Settings) -> str:
    """The lineage of what `author` creates."""
    if parent is None:
        return "[]" if author.by_agent else ""
    if len(lineage := [*parent.parents(), parent.id]) > settings.max_depth:
        raise Conflict(
            f"Schedules made by scheduled runs may go {settings.max_depth} deep, and this one would be "
            f"deeper. To do something repeatedly, use one recurring schedule (an interval or a cron)."
        )
    return codec.dumps(lineage)


def check_name_reuse(holder: SeriesRow | SeriesState, author: Author) -> None:
    """Reusing a name must not let an agent replace the host's series."""
    if author.by_agent and not holder.lineage:
        raise Conflict(f'The host has a series named "{holder.name}". Choose another name.')


def takes_name(holder: SeriesState, author: Author) -> bool:
    """Whether a new series takes the name from a spent one. Reviving that would get a run round the depth limit."""
    return author.run_key is not None and bool(holder.lineage) and holder.due is None


def check_quota(owner: str, unfinished: int, settings: Settings) -> None:
    """For one more series of an agent's making."""
    if not owner:
        raise InvalidInput("owner", "a schedule that an agent makes needs one. Name the calling session.")
    if unfinished >= (most := settings.max_series_per_owner):
        raise Conflict(
            f"{shown(owner)} already has {most} unfinished schedules, which is the limit. Cancel one."
        )


def check_run_budget(budget: Limits, shared: Sequence[Account]) -> None:
    """Refuses a run budget that could never fit under a ceiling of these accounts."""
    for account in shared:
        for window, dimension, limit in account.ceilings:
            if (getattr(budget, dimension) or 0) > limit:
                ceiling = budget_of(Limits(**{dimension: limit}))
                check_fit(budget_of(budget), ceiling, f"{account.whose} {window.adjective} ceiling")


@frozen
class Requester:
    """The agent that a model's values come from."""

    owner: str
    session: str | None = None  # the one that it may name
    run: EnclosingRun | None = None
    defaults: Mapping[str, Any] = Factory(dict)  # the options that the host gives what it creates

    @classmethod
    def inside(cls, run: EnclosingRun) -> "Requester":
        return cls(run.owner, run.conversation, run)

    @property
    def key(self) -> str | None:
        return self.run.key if self.run else None

    def inherit(self, schedule: Schedule) -> Schedule:
        """A schedule that it declares, as it would be stored. Another owner or mission is refused."""
        if self.run is not None:
            mission = self.run.series.schedule.mission
            _check_own("mission", schedule.mission, mission)
            schedule = _adopt(schedule, self.owner, mission)
        return _fill(schedule, self._given())

    def own(self, option: str) -> Any:
        """The value that an option has in what it creates, unless it asks for another."""
        return self._given().get(option, OPTIONS[option].default)

    def _given(self) -> dict[str, Any]:
        """What its run hands down comes before the defaults.

        The options in `_WORK` all come from the one or all from the other. A mixture could give an agent
        permissions, or open a folder to them, where the host never did.
        """
        handed_down = _handed_down(self.run.series.schedule) if self.run else {}
        unused = _WORK if handed_down.keys() & _WORK else ()
        return {name: value for name, value in self.defaults.items() if name not in unused} | handed_down


def requester_for(session: str, owner: str | None, run: EnclosingRun | None) -> Requester:
    """Whom a tool that was made for this session and owner acts for. Inside another's run, it is refused."""
    if run is None:
        return Requester(owner or session, session)
    if owner in (None, run.owner) and session in (run.session, run.conversation, run.owner):
        return Requester.inside(run)
    if owner == run.owner:  # another conversation of the same owner
        return Requester(run.owner, session, run)
    raise Conflict(  # it does not name the run's owner, since another owner may read it
        f"This tool is for {shown(owner or session)}, and was called inside a scheduled run of another owner. "
        "Nothing was changed. The host must give a run its own tool, and call any other outside that run."
    )


@frozen(kw_only=True)
class Allowance:
    """What the host lets an agent ask for."""

    floor: Duration = DEFAULT_FLOOR
    budgets: Mapping[str, Budget] = Factory(dict)  # by option; each is the most that may be asked for
    monitors: Sequence[str] | None = None  # None where it is not known which are registered
    agents: Sequence[str] = ()  # the named agents that it may choose, besides its own
    max_steps: int | None = Settings().max_steps
    daily_ceilings: Mapping[str, Budget] = Factory(dict)  # of the owner and the store, by whose they are


def check_new(schedule: Schedule, requester: Requester, allowance: Allowance) -> None:
    """Raises unless an agent may add this schedule."""
    schedule = requester.inherit(schedule)
    check_floor(schedule, allowance.floor)
    for name in SCHEDULE_OPTIONS:
        _check_value(name, getattr(schedule, name), requester, allowance)


def check_edit(
    series: Series, new: Schedule, requester: Requester, allowance: Allowance, now: datetime | None = None
) -> None:
    """Raises unless an agent may put `new` in the series' place. `now` is needed inside a run.

    What stays as it is is not checked, since the host may have set it.
    """
    old, before, after = series.schedule, _values(series.schedule), _values(new)
    check_open(series)
    if requester.own("shape") is Shape.SCOUT and old.shape is not Shape.SCOUT:
        raise Conflict(
            f"Your work is fenced and {series.id} is not, so you cannot edit it. Create a new one."
        )
    if any(getattr(old, name) != requester.own(name) for name in HOST_ONLY) or (
        old.agent not in (requester.own("agent"), *allowance.agents)
    ):
        _check_same_work(old, new)
    for name in OPTIONS:
        if before.get(name) != after.get(name):
            _check_setter(name, before.get(name), after.get(name), hosts=series.lineage is None)
            _check_value(name, after.get(name), requester, allowance)
    if new.trigger != old.trigger:
        check_floor(new, allowance.floor)
        if requester.run and now:
            _check_next_time(series, new, allowance.floor, now)
    if series.lineage is None:
        _check_no_looser(new, old)


def _check_same_work(old: Schedule, new: Schedule) -> None:
    """For a series that can do what the requester cannot. Its prompt would be a way to borrow that."""
    for name in ("prompt", "metadata", "agent", "model", "session", "monitor", "carry_reply"):
        if getattr(old, name) != getattr(new, name):
            raise InvalidInput(
                name,
                "that schedule has another agent, folder or permissions than you, so only the host can change it. "
                "Cancel it and create another.",
            )


def check_destroy(series_id: str, author: Author) -> None:
    if author.parent == series_id:
        raise Conflict(
            "A run cannot destroy its own series, since its answer would be deleted too. Cancel it instead."
        )


def is_open(series: Series) -> bool:
    """Whether it has a run still to start. A one-shot that is running now has none."""
    return series.status in (Status.ACTIVE, Status.PAUSED) and series.remaining != 0


def check_open(series: Series) -> None:
    """Reviving a spent series would let a chain of one-shots dodge the depth limit."""
    if not is_open(series):
        raise Conflict(
            f"{series.id} has no runs left, so it cannot be changed. Create a new schedule. "
            "To repeat, make it a recurring one, with an interval or a cron."
        )


def _values(schedule: Schedule) -> dict[str, Any]:
    """By option. Those of the other kinds of trigger are left out."""
    values = {name: getattr(schedule, name) for name in ("prompt", *SCHEDULE_OPTIONS)}
    return values | schedule.trigger.fields() | {"tz": schedule.trigger.tz}


def _check_setter(name: str, before: Any, after: Any, *, hosts: bool) -> None:
    """Whether an agent may change this option at all. `hosts` is whether the host made the series."""
    setter = OPTIONS[name].setter
    if name in BUDGETS and _raises(before, after):
        raise InvalidInput(name, "only the host can raise or lift it. Keep it, or lower it.")
    if setter is Setter.HOST or (name == "monitor" and isinstance(before, tuple)):
        raise InvalidInput(name, "only the host can change it. Keep it, or create another schedule.")
    if hosts and (setter is Setter.MAKER or (after is None and name not in TRIGGERS)):
        raise InvalidInput(
            name, "the host made this schedule, so only the host can change that. Create one of your own."
        )


def _raises(before: Budget | None, after: Budget | None) -> bool:
    if after == Budget():  # it lifts the defaults too
        return True
    pairs = zip(limits_of(before or Budget()), limits_of(after or Budget()), strict=True)
    return any(old is not None and (new is None or new > old) for old, new in pairs)


def _check_value(name: str, value: Any, requester: Requester, allowance: Allowance) -> None:
    if name in (*HOST_ONLY, "report") and value != requester.own(name):
        raise InvalidInput(name, "only the host can set it. Leave it out.")
    if name == "agent" and value not in (requester.own(name), *allowance.agents):
        known = (
            f"Choose one of {', '.join(allowance.agents)}, or leave it out."
            if allowance.agents
            else "Leave it out."
        )
        raise InvalidInput(
            name, f"{shown(value or 'the default')} is not an agent that the host offers here. {known}"
        )
    if value is None:
        return
    if name == "session":
        _check_own(name, value, requester.session)
    elif name == "monitor":
        _check_monitor(value, allowance.monitors)
    elif name in BUDGETS and value != allowance.budgets.get(name):
        _check_budget(name, value, allowance)


def _check_own(name: str, asked: str | None, own: str | None) -> None:
    if asked not in (None, own):
        fix = f"can name only its own, {shown(own)}. Use that, or leave it out." if own else None
        raise InvalidInput(name, f"this run {fix or 'has none, and cannot name another. Leave it out.'}")


def _check_monitor(monitor: str | tuple[str, ...], offered: Sequence[str] | None) -> None:
    if not isinstance(monitor, str):
        raise InvalidInput(
            "monitor", "an agent cannot give a command. Name a monitor that the host registered."
        )
    if offered is not None and monitor not in offered:
        known = f"Choose one of {', '.join(offered)}, or leave it out." if offered else "Leave it out."
        hint = suggestion(monitor, offered)
        raise InvalidInput("monitor", f"{shown(monitor)} is not one that the host registered.{hint} {known}")


def _check_budget(name: str, budget: Budget, allowance: Allowance) -> None:
    most, given = allowance.max_steps, allowance.budgets.get(name, Budget())
    if name == "run_budget" and most and budget.steps != given.steps and (budget.steps or 0) > most:
        raise InvalidInput(name, f"only the host can allow more than {most} steps. Lower it.")
    if name == "run_budget" and budget == Budget():
        raise InvalidInput(name, "only the host can lift every limit on a run. Give an amount.")
    ceilings = {"the host's limit": given, **(allowance.daily_ceilings if name == "daily_budget" else {})}
    for whose, ceiling in ceilings.items():
        if ceiling.usd is not None and budget.usd is not None and budget.usd > ceiling.usd:
            raise InvalidInput(
                name,
                f"{dollars_text(budget.usd)} is over {whose} of {dollars_text(ceiling.usd)}, which only the "
                "host can raise. Ask for that much or less.",
            )


def _check_no_looser(new: Schedule, old: Schedule) -> None:
    """For a series that the host made. The owner's default budget does not bind it, so its own terms must."""
    rates = (spec.trigger.rate(spec.hours) for spec in (definition_of(new).spec, definition_of(old).spec))
    repeats = isinstance(old.trigger, Once) and not isinstance(new.trigger, Once)
    changes = {
        "make it run more often": repeats or any(now > before for now, before in zip(*rates, strict=True)),
        "give it more runs": old.max_iterations and (new.max_iterations or 0) > old.max_iterations,
        "make it end later": old.until and new.until and new.until > old.until,
    }
    for change, made in changes.items():
        if made:
            raise Conflict(
                f"The host made this schedule, so only the host can {change}. Create one of your own."
            )


def _check_next_time(series: Series, new: Schedule, floor: Duration, now: datetime) -> None:
    """A run must not beat the floor by moving a next time."""
    least, due = units.duration(floor, "floor"), next(timing.upcoming(new, now), None)
    if due is not None and series.last_run_at is not None:
        if units.to_micros(due) < (earliest := units.to_micros(series.last_run_at) + least):
            raise InvalidInput(
                "when",
                f"the floor here is {duration_text(least)} between runs, so the next cannot come before "
                f"{units.local_text(earliest, new.trigger.tz)}. Give a later time.",
            )
