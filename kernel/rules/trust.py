"""What an agent may ask for. The library, the tool and the command line inside a run all rest on these rules."""

from collections.abc import Sequence
from typing import NamedTuple

from attrs import evolve

from .. import codec
from ..errors import Conflict, InvalidInput, shown
from ..model.budget import Limits, budget_of
from ..model.schedule import Mode, Schedule, Shape, check_fit
from ..settings import Settings
from ..state.accounts import Account
from ..state.rows import SeriesRow
from ..state.series import SeriesState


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
    """A schedule that a run of `parent` asks for takes its owner, mission and fence."""
    check_owner(schedule.owner, owner := owner_below(parent))
    shape = Shape.SCOUT if parent.spec.shape is Shape.SCOUT else schedule.shape
    return evolve(schedule, owner=owner, mission=parent.mission or schedule.mission, shape=shape)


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
