"""Who gives a command, and what holds any series that an agent makes, by whatever way it comes in.

Who is asking     `Author`, and what a run hands down: owner, mission, fence, agent, workplace, receivers, lineage
What they have    names, the quota, and run budgets that must fit

The values that a user or a model may choose are in `requests`.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from attrs import evolve

from .. import codec
from ..checks import label
from ..errors import Conflict, InvalidInput, shown
from ..model.budget import Limits, budget_of
from ..model.options import HOST_ONLY, OPTIONS
from ..model.schedule import Mode, Schedule, check_fit
from ..settings import Settings
from ..state.accounts import EVERY_OWNER, MISSION, OWNER, STORE, Account
from ..state.rows import SeriesRow
from ..state.series import SeriesState
from ..state.spec import Spec

WORK = ("agent", "model", *HOST_ONLY)  # who does a series' work, where, and with what permissions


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


def one_owner(name: str) -> str:
    owner = label("owner", "" if name is None else name) or ""
    if OWNER + owner == EVERY_OWNER:
        raise InvalidInput("owner", f"{shown(owner)} stands for every owner. Give the name of one.")
    return owner


def owner_below(parent: SeriesRow | SeriesState) -> str:
    """The owner of what a series' runs create. A spawned session would be new each time, so it never is."""
    return parent.owner or parent.session or parent.id


def conversation_of(running: Schedule, settings: Settings) -> str | None:
    """The one session that a run's schedules may name. A spawned session ends with its run, so it is not."""
    if running.session is None and running.mode is Mode.MISSION and running.mission:
        return settings.mission_session(running.mission)
    return running.session


def check_owner(asked: str | None, owner: str) -> None:
    """In a run or on an owner's handle, an owner that is named is that one or is refused."""
    if asked not in (None, owner):
        raise InvalidInput(
            "owner", f"the caller acts for {shown(owner)} only, not {shown(asked)}. Leave it out."
        )


def inherit(schedule: Schedule, parent: SeriesState) -> Schedule:
    """A schedule that a run of `parent` asks for takes its owner, mission and fence, and works as it does."""
    return fill(adopt(schedule, owner_below(parent), parent.mission), handed_down(parent.spec))


def adopt(schedule: Schedule, owner: str, mission: str | None) -> Schedule:
    check_owner(schedule.owner, owner)
    return evolve(schedule, owner=owner, mission=mission or schedule.mission)


def handed_down(parent: Schedule | Spec) -> dict[str, Any]:
    """The options that a series has set, and that what its runs create has too."""
    values = {name: getattr(parent, name) for name in (*WORK, "shape")}
    if not isinstance(parent.report, bool):  # False is not handed down, or a reminder would tell nobody
        values["report"] = tuple(parent.report)
    return {name: value for name, value in values.items() if value != OPTIONS[name].default}


def fill(schedule: Schedule, values: Mapping[str, Any]) -> Schedule:
    """What the schedule gives for itself stays. `requests` decides whether a model may give it."""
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
    return author.run_key is not None and bool(holder.lineage) and holder.due is None and not holder.listens()


def check_quota(owner: str, unfinished: int, settings: Settings) -> None:
    """For one more series of an agent's making."""
    if not owner:
        raise InvalidInput("owner", "a schedule that an agent makes needs one. Name the calling session.")
    if unfinished >= (most := settings.max_series_per_owner):
        raise Conflict(
            f"{shown(owner)} already has {most} unfinished schedules, which is the limit. Cancel one."
        )


def check_run_budget(budget: Limits, shared: Sequence[Account], *, by_agent: bool = False) -> None:
    """Refuses a run budget that could never fit under a ceiling of these accounts.

    The size of a ceiling that owners share is told only to the host.
    """
    for account in shared:
        for window, dimension, limit in account.ceilings:
            if (getattr(budget, dimension) or 0) > limit:
                run, whose = budget_of(budget), f"{account.whose} {window.adjective} ceiling"
                if by_agent and account.scope.startswith((STORE, MISSION)):
                    raise InvalidInput("run_budget", f"{run} could never fit in {whose}. Lower it.")
                check_fit(run, budget_of(Limits(**{dimension: limit})), whose)


def check_no_command(schedule: Schedule) -> None:
    if isinstance(schedule.monitor, tuple):
        raise InvalidInput(
            "monitor", "an agent cannot give a command. Name a monitor that the host registered."
        )


def check_destroy(series_id: str, author: Author) -> None:
    if author.parent == series_id:
        raise Conflict(
            "A run cannot destroy its own series, since its answer would be deleted too. Cancel it instead."
        )
