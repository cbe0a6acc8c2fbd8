"""Terms: what the host lets an owner, or an owner's agent, ask for. `rules.requests` holds a schedule to them."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, Self, TypedDict

from attrs import Factory, evolve, frozen

from ..checks import label
from ..errors import InvalidInput, shown, suggestion
from ..time import units
from ..time.triggers import Once
from ..time.units import EPOCH, MINUTE, Duration
from .budget import DIMENSIONS, Budget
from .options import BUDGETS, OPTIONS, SCHEDULE_OPTIONS
from .parsing import canonical, parse_schedule
from .schedule import Schedule

# These say whose a series is, what it does and when, so each request decides them.
_PER_REQUEST = (
    *("name", "session", "owner", "mission", "target", "mode"),
    *("priority", "monitor", "max_iterations", "until", "active_hours", "skip_dates"),
)
DEFAULTABLE = tuple(name for name in SCHEDULE_OPTIONS if name not in (*_PER_REQUEST, *BUDGETS))

_ANY_SCHEDULE = {"interval": "1d", "prompt": "checks the defaults"}


class TermOptions(TypedDict, total=False):
    """The keywords that `Scheduler.for_owner` and `ScheduleTool` share. docs/owners.md describes them."""

    floor: Duration
    run_budget: Budget | None
    daily_budget: Budget | None
    monthly_budget: Budget | None
    total_budget: Budget | None
    monitors: Iterable[str] | None
    agents: Iterable[str]
    signals: Iterable[str] | None
    defaults: Mapping[str, Any] | None


@frozen(kw_only=True)
class Terms:
    floor: int = MINUTE  # the least time between two runs of a series
    budgets: Mapping[str, Budget] = Factory(
        dict
    )  # by option: what a new series gets, and the most that it may have
    monitors: Sequence[str] | None = None  # those that may be named; None for any
    agents: Sequence[str] = ()  # the lanes that may be chosen, besides the usual one
    # A list of names and patterns from each set of terms that gave one. A signal must be on every list.
    signals: Sequence[tuple[str, ...]] = ()
    defaults: Mapping[str, Any] = Factory(
        dict
    )  # by option: what a new series gets, and cannot ask to differ from

    def within(self, outer: "Terms") -> Self:
        """These terms inside a run whose series was made under `outer`. A lane that either offers may be chosen."""
        given = [each for each in (self.monitors, outer.monitors) if each is not None]
        both = self.budgets.keys() & outer.budgets.keys()
        return evolve(
            self,
            floor=max(self.floor, outer.floor),
            budgets={**self.budgets, **outer.budgets}
            | {name: _tighter(self.budgets[name], outer.budgets[name]) for name in both},
            monitors=tuple(name for name in given[0] if name in given[-1]) if given else None,
            agents=tuple(dict.fromkeys((*self.agents, *outer.agents))),
            signals=tuple(dict.fromkeys((*self.signals, *outer.signals))),
            defaults={**self.defaults, **outer.defaults},
        )

    def signals_without(self, name: str) -> tuple[str, ...] | None:
        """A list of `signals` that this name is not on, or None if a series may wait on it."""
        return next((each for each in self.signals if not any(fnmatchcase(name, one) for one in each)), None)

    def sample(self) -> Schedule:
        """A schedule that has these budgets and defaults. Making it raises if they do not go together."""
        options: dict[str, Any] = {**self.budgets, **self.defaults}
        return Schedule(Once(EPOCH), "checks the terms", **options)


def _tighter(one: Budget, other: Budget) -> Budget:
    def least(dimension: str) -> Any:
        limits = (getattr(budget, dimension) for budget in (one, other))
        return min((limit for limit in limits if limit is not None), default=None)

    return Budget(**{dimension: least(dimension) for dimension in DIMENSIONS})


def read_terms(given: TermOptions, *, usual_monitors: Iterable[str] = ()) -> Terms:
    """`usual_monitors` are offered unless `given` names others."""
    known = TermOptions.__annotations__
    for name in given.keys() - known.keys():
        raise InvalidInput(name, f"there is no such option.{suggestion(name, known)}")
    budgets: dict[str, Any] = {name: given.get(name) for name in BUDGETS}
    monitors, signals = given.get("monitors"), given.get("signals")
    return Terms(
        floor=units.duration(given["floor"], "floor", least=MINUTE) if "floor" in given else MINUTE,
        budgets={name: budget for name, budget in budgets.items() if budget not in (None, Budget())},
        monitors=offered("monitors", usual_monitors if monitors is None else monitors),
        agents=offered("agents", given.get("agents", ())),
        signals=() if signals is None else (offered("signals", signals),),
        defaults=read_defaults(given.get("defaults")),
    )


def offered(keyword: str, names: Iterable[str]) -> tuple[str, ...]:
    """The names that a host lets a model or a client choose from, each once."""
    if isinstance(names, str):
        raise InvalidInput(keyword, f"{shown(names)} is one name. Give a list of names.")
    return tuple(dict.fromkeys(filter(None, (label(keyword, name) for name in names))))


def read_defaults(given: Mapping[str, Any] | None) -> dict[str, Any]:
    """The values as a `Schedule` holds them, less those that it has anyway."""
    if not isinstance(given, Mapping | None):
        raise InvalidInput("defaults", f'{shown(given)} is not a dict. Write it like {{"retries": 2}}.')
    try:
        fields = canonical(given or {})
        for name in fields:
            _check_defaultable(name)
        schedule = parse_schedule(_ANY_SCHEDULE | fields, now=EPOCH, trusted=True)
    except InvalidInput as error:
        raise InvalidInput("defaults", str(error)) from None
    values = {name: getattr(schedule, name) for name in fields}
    return {name: value for name, value in values.items() if value not in (OPTIONS[name].default, {})}


def _check_defaultable(name: str) -> None:
    if name in BUDGETS:
        raise InvalidInput(name, "there is an option of that name beside defaults. Give it there.")
    if name not in DEFAULTABLE:
        raise InvalidInput(name, f"it cannot have a default. These can: {', '.join(DEFAULTABLE)}.")
