"""What an owner or an owner's agent may ask for. These are the rules of an owner's handle.

Who is asking     `Requester`: the owner, the run if there is one, and the host's `Terms`
What they wrote   `check_new` and `check_edit`. `Option.setter` says who may set each option.
What they reach   `check_reach`, for a series that can do more than they can
"""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any

from attrs import Factory, asdict, evolve, frozen

from ..errors import Conflict, InvalidInput, shown, suggestion
from ..model.budget import Budget, amount_text, dollars_text, limits_of
from ..model.options import BUDGETS, HOST_ONLY, OPTIONS, SCHEDULE_OPTIONS, TRIGGERS, Setter
from ..model.schedule import Schedule, Shape
from ..model.snapshots import EnclosingRun, Outcome, Series, Status
from ..model.terms import Terms
from ..settings import Settings
from ..state.spec import definition_of
from ..time import units
from ..time.listeners import OnSignal
from ..time.triggers import Calendar, Once, Trigger, parts_of
from ..time.units import duration_text
from . import timing, trust
from .floor import check_gaps

_HARMLESS = ("name", "priority", *BUDGETS)  # to change on any series, since a budget can only be lowered


@frozen
class Requester:
    owner: str
    session: str | None = None  # the conversation that the host has put it in, whoever else is there
    run: EnclosingRun | None = None
    terms: Terms = Factory(Terms)

    @property
    def key(self) -> str | None:
        return self.run.key if self.run else None

    def inside(self, run: EnclosingRun, terms: Terms) -> "Requester":
        """Itself, when it asks from a run. `terms` are those that the run's series was made under."""
        if run.owner != self.owner:
            raise _another_owners_run(self.owner)
        return Requester(self.owner, self.session or run.conversation, run, self.terms.within(terms))

    def is_in(self, session: str) -> bool:
        return session in (self.session, self.run and self.run.conversation)

    def inherit(self, schedule: Schedule) -> Schedule:
        """A schedule that it declares, as it would be stored. Another owner or mission is refused."""
        mission = self.run.series.schedule.mission if self.run else None
        if schedule.mission not in (None, mission):
            fix = (
                f"this run can name only its own, {shown(mission)}" if mission else "only the host can set it"
            )
            raise InvalidInput("mission", f"{fix}. Leave it out.")
        budgets: dict[str, Any] = {
            name: _completed(getattr(schedule, name), most) for name, most in self.terms.budgets.items()
        }
        return trust.fill(evolve(trust.adopt(schedule, self.owner, mission), **budgets), self._given())

    def replacing(self, old: Schedule, new: Schedule) -> Schedule:
        """A whole new schedule for a series. What is the host's to set stays, unless `new` asks for something else."""
        hosts = [name for name in SCHEDULE_OPTIONS if OPTIONS[name].setter is Setter.HOST]
        return trust.fill(new, {name: getattr(old, name) for name in (*hosts, *BUDGETS, *self._given())})

    def own(self, option: str) -> Any:
        """The value that an option has in what it creates, unless it asks for another."""
        return self._given().get(option, OPTIONS[option].default)

    def model_for(self, agent: str | None) -> str | None:
        """A model's name means nothing to another agent."""
        return self.own("model") if agent == self.own("agent") else None

    def _given(self) -> dict[str, Any]:
        """What its run hands down comes before the defaults.

        The options in `WORK` all come from the one or all from the other. A mixture could give an agent
        permissions, or open a folder to them, where the host never did.
        """
        handed_down = trust.handed_down(self.run.series.schedule) if self.run else {}
        unused = trust.WORK if handed_down.keys() & trust.WORK else ()
        return {
            name: value for name, value in self.terms.defaults.items() if name not in unused
        } | handed_down


def _completed(asked: Budget | None, most: Budget) -> Budget:
    """The host's limits, less any that are asked for. A request for no limit stays, to be refused."""
    if asked == Budget():
        return Budget()
    return evolve(most, **asdict(asked or Budget(), filter=lambda _, limit: limit is not None))


def requester_for(session: str, owner: str | None, run: EnclosingRun | None) -> Requester:
    """Whom a tool that was made for this session and owner acts for. Inside another's run, it is refused."""
    if run is None:
        return Requester(owner or session, session)
    if owner in (None, run.owner) and session in (run.session, run.conversation, run.owner):
        return Requester(run.owner, run.conversation, run)
    if owner == run.owner:  # another conversation of the same owner
        return Requester(run.owner, session, run)
    raise _another_owners_run(owner or session)


def _another_owners_run(owner: str) -> Conflict:
    return Conflict(  # it does not name the run's owner, since another owner may read it
        f"This call is for {shown(owner)}, and was made inside a scheduled run of another owner. Nothing was "
        "changed. The host must give a run its own tool or handle, and call any other outside that run."
    )


@frozen(kw_only=True)
class Facts:
    """What the store says that bears on a request. The sessions are among those that the request is about."""

    now: datetime | None = None
    settings: Settings = Factory(Settings)
    own_sessions: Collection[str] = ()  # the owner's, and nobody else's
    shared_sessions: Collection[str] = ()  # somebody else's too
    runs_today: int = 0  # of the series that is to be changed
    owners_daily: Budget = Factory(Budget)
    stores_daily: Budget = Factory(Budget)


def check_new(schedule: Schedule, requester: Requester, facts: Facts) -> None:
    """Raises unless it may add this schedule, which has been through `Requester.inherit`."""
    _check_trigger(schedule, None, requester.terms, facts)
    for name in SCHEDULE_OPTIONS:
        _check_value(name, schedule, requester, facts)
    _check_missions_session(schedule, requester, facts)


def check_edit(series: Series, new: Schedule, requester: Requester, facts: Facts) -> None:
    """Raises unless it may put `new` in the series' place. What stays is not checked: the host may have set it."""
    old, before, after = series.schedule, _values(series.schedule), _values(new)
    check_open(series)
    if steers(old, new):
        check_reach(series, requester, facts, "change what it does or when")
    for name in _changed(old, new):
        _check_setter(name, before.get(name), after.get(name), hosts=series.lineage is None)
        if name in SCHEDULE_OPTIONS:
            _check_value(name, new, requester, facts)
    if steers(old, new):
        _check_missions_session(new, requester, facts)
    if new.trigger != old.trigger:
        _check_trigger(new, old, requester.terms, facts)
        if requester.run and facts.now and (due := next(timing.upcoming(new, facts.now), None)):
            _check_next_time(series, due, requester.terms.floor)
    if series.lineage is None:
        _check_no_looser(new, old, facts.runs_today)


def steers(old: Schedule, new: Schedule) -> bool:
    """Whether an edit changes what a series does, or when."""
    return any(name not in _HARMLESS for name in _changed(old, new))


def check_extra_run(series: Series, requester: Requester, facts: Facts) -> None:
    """Raises unless it may ask for a run now."""
    if requester.run:
        raise Conflict("A scheduled run cannot start extra runs. Create a schedule instead.")
    if series.lineage is None:
        raise _only_the_host("start extra runs of it")
    check_reach(series, requester, facts, "start it")
    if series.last_outcome is Outcome.RUNNING:
        raise Conflict(f"{series.id} is running now. Ask again when that run has ended.")
    if facts.now:
        _check_next_time(series, facts.now, requester.terms.floor)


def check_reach(series: Series, requester: Requester, facts: Facts, action: str) -> None:
    """Raises for a series that can do what the requester cannot. To steer it or read its log would borrow that."""
    schedule = series.schedule
    session = trust.conversation_of(schedule, facts.settings)
    in_company = session in facts.shared_sessions or session != schedule.session  # the latter is a mission's
    reasons = {
        "is broken": series.broken,
        "is not fenced, as your work is": requester.own("shape") is Shape.SCOUT
        and schedule.shape is not Shape.SCOUT,
        "has another agent, folder or permissions than you": (
            schedule.agent not in (requester.own("agent"), *requester.terms.agents)
            or any(getattr(schedule, name) != requester.own(name) for name in HOST_ONLY)
        ),
        "is in a session that is not yours alone": session and in_company and not requester.is_in(session),
    }
    for reason, holds in reasons.items():
        if holds:
            raise Conflict(
                f"{series.id} {reason}, so only the host can {action}. "
                "You can pause it, or cancel it and create another."
            )


def check_session(session: str, requester: Requester, facts: Facts) -> None:
    """Whoever wakes a conversation can read it. Another's session is refused in the same words as an unknown one."""
    if not requester.is_in(session) and session not in facts.own_sessions:
        fix = f"Use {shown(requester.session)}, or leave it out." if requester.session else "Leave it out."
        raise InvalidInput("session", f"{shown(session)} is not one of your own sessions. {fix}")


def _check_missions_session(schedule: Schedule, requester: Requester, facts: Facts) -> None:
    """Several owners may be in a mission, and to share its budget is not to share its conversation."""
    session = trust.conversation_of(schedule, facts.settings)
    if session and session != schedule.session and not requester.is_in(session):
        raise InvalidInput(
            "mode", "'mission' wakes the mission's own session, which you are not in. Use 'message'."
        )


def check_steps(run_budget: Budget, settings: Settings) -> None:
    if (most := settings.max_steps) and (run_budget.steps or 0) > most:
        raise InvalidInput("run_budget", f"only the host can allow more than {most} steps. Lower it.")


def is_open(series: Series) -> bool:
    """Whether it has a run still to start. One that is running now for the last of its times has none."""
    if series.status is Status.ACTIVE and not (series.next_run_at or series.broken):
        return series.remaining != 0 and bool(parts_of(series.schedule.trigger)[1])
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


def _changed(old: Schedule, new: Schedule) -> list[str]:
    before, after = _values(old), _values(new)
    return [name for name in OPTIONS if before.get(name) != after.get(name)]


def _check_setter(name: str, before: Any, after: Any, *, hosts: bool) -> None:
    """Whether it may change this option at all. `hosts` is whether the host made the series."""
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


def _check_value(name: str, schedule: Schedule, requester: Requester, facts: Facts) -> None:
    value, terms = getattr(schedule, name), requester.terms
    if name == "agent":
        _check_offered(name, value, terms.agents, requester.own(name))
    elif name == "metadata":
        _check_metadata(value, terms.defaults.get(name, {}))
    elif name in (*HOST_ONLY, "report", *terms.defaults):
        if value != (requester.model_for(schedule.agent) if name == "model" else requester.own(name)):
            raise InvalidInput(name, "only the host can set it. Leave it out.")
    elif value is None:
        return
    elif name == "session":
        check_session(value, requester, facts)
    elif name == "monitor":
        trust.check_no_command(schedule)
        if terms.monitors is not None:
            _check_offered(name, value, terms.monitors)
    elif name in BUDGETS and value != terms.budgets.get(name):
        _check_budget(name, value, terms.budgets.get(name, Budget()), facts)


def _check_offered(option: str, name: str | None, offered: Collection[str], usual: str | None = None) -> None:
    if name != usual and name not in offered:
        raise _not_offered(option, name, offered)


def _not_offered(option: str, name: str | None, offered: Collection[str]) -> InvalidInput:
    fix = f"Choose one of {', '.join(offered)}, or leave it out." if offered else "Leave it out."
    problem = f"{shown(name or 'the default')} is not one that the host offers here."
    return InvalidInput(option, f"{problem}{suggestion(name or '', offered)} {fix}")


def _check_trigger(new: Schedule, old: Schedule | None, terms: Terms, facts: Facts) -> None:
    """Its times and its signals. A signal that names no owner gives its payload to whichever series waits on it."""
    check_gaps(new, terms.floor, units.to_micros(facts.now) if facts.now else None)
    for name in sorted(signals_of(new.trigger) - (signals_of(old.trigger) if old else set())):
        if (offered := terms.signals_without(name)) is not None:
            raise _not_offered("on_signal", name, offered)


def signals_of(trigger: Trigger) -> set[str]:
    return {each.name for each in parts_of(trigger)[1] if isinstance(each, OnSignal)}


def _check_metadata(metadata: Mapping[str, Any], hosts: Mapping[str, Any]) -> None:
    for key, value in hosts.items():
        if key not in metadata or metadata[key] != value:
            raise InvalidInput("metadata", f"only the host can set its {shown(key)}. Keep that as it is.")


def _check_budget(name: str, budget: Budget, hosts: Budget, facts: Facts) -> None:
    if name == "run_budget" and budget.steps != hosts.steps:
        check_steps(budget, facts.settings)
    if budget == Budget() and (name == "run_budget" or hosts != Budget()):
        raise InvalidInput(name, "only the host can lift every limit. Give an amount.")
    ceilings = {"the host's limit": hosts}
    if name == "daily_budget":
        ceilings["your daily ceiling"] = Budget(usd=facts.owners_daily.usd)
    for whose, ceiling in ceilings.items():
        for dimension, limit in limits_of(ceiling).items():
            if (asked := getattr(limits_of(budget), dimension) or 0) > limit:
                raise InvalidInput(
                    name,
                    f"{amount_text(dimension, asked)} is over {whose} of {amount_text(dimension, limit)}, which "
                    "only the host can raise. Ask for that much or less.",
                )
    stores = facts.stores_daily.usd  # its amount is the host's business
    if name == "daily_budget" and budget.usd and stores is not None and budget.usd > stores:
        raise InvalidInput(
            name, f"{dollars_text(budget.usd)} is over the store's daily ceiling. Ask for less."
        )


def _check_no_looser(new: Schedule, old: Schedule, runs_today: int) -> None:
    """For a series that the host made. The owner's default budget does not bind it, so its own schedule must.

    A move to later in the day gives it one run more, so moves are counted too.
    """
    rates = [each.spec.trigger.rate(each.spec.hours, each.anchor) for each in map(definition_of, (new, old))]
    retimed, rule_ends = new.trigger != old.trigger, isinstance(old.trigger, Calendar) and old.trigger.ends
    _, on_its_busiest_day = rates[0]
    repeats = isinstance(old.trigger, Once) and not isinstance(new.trigger, Once)
    changes = {
        "make it run more often": repeats or any(now > before for now, before in zip(*rates, strict=True)),
        "move it again today": retimed and runs_today > on_its_busiest_day,
        "change a calendar that has a COUNT or an UNTIL": retimed and rule_ends,
        "move the dates that it skips to another zone": old.skip_dates and new.trigger.tz != old.trigger.tz,
        "give it more runs": old.max_iterations and (new.max_iterations or 0) > old.max_iterations,
        "make it end later": old.until and new.until and new.until > old.until,
    }
    for change, made in changes.items():
        if made:
            raise _only_the_host(change)


def _only_the_host(action: str) -> Conflict:
    return Conflict(f"The host made this schedule, so only the host can {action}. Create one of your own.")


def _check_next_time(series: Series, due: datetime, floor: int) -> None:
    """The floor must not be beaten by moving a next time, or by asking for extra runs."""
    if series.last_run_at and units.to_micros(due) < (
        earliest := units.to_micros(series.last_run_at) + floor
    ):
        raise InvalidInput(
            "when",
            f"the floor here is {duration_text(floor)} between runs, so the next cannot come before "
            f"{units.local_text(earliest, series.schedule.trigger.tz)}.",
        )
