"""The changes that `update` takes as keywords."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime
from os import PathLike
from typing import Any, TypedDict

from attrs import evolve, fields_dict

from ...kernel.errors import InvalidInput, suggestion
from ...kernel.model.budget import Budget
from ...kernel.model.schedule import ModeName, OverlapName, PriorityName, Schedule, ShapeName, TargetName
from ...kernel.time.triggers import Trigger
from ...kernel.time.units import Duration
from .arguments import a_schedule

Edit = Callable[[Schedule], Schedule]


class Changes(TypedDict, total=False):
    """The arguments of `Schedule`, less `owner`, which cannot be changed."""

    trigger: Trigger
    prompt: str
    name: str | None
    session: str | None
    target: TargetName | None
    mode: ModeName
    mission: str | None
    priority: PriorityName
    max_iterations: int | None
    until: datetime | None
    active_hours: str | None
    skip_dates: Iterable[date | str] | date | str | None
    overlap: OverlapName
    stagger: Duration | None
    max_lateness: Duration | None
    timeout: Duration
    retries: int
    monitor: Sequence[str] | str | None
    monitor_timeout: Duration
    carry_reply: bool
    run_budget: Budget | None
    daily_budget: Budget | None
    monthly_budget: Budget | None
    total_budget: Budget | None
    shape: ShapeName
    report: bool | str | Sequence[str]
    agent: str | None
    model: str | None
    cwd: str | PathLike[str] | None
    allow: Iterable[str] | str | None
    worktree: bool
    metadata: Mapping[str, Any] | None


def edit_of(schedule: Schedule | Edit | None, changes: Changes) -> Edit:
    """A whole schedule or a function of the stored one, and then the changes, as one function."""
    for name in changes.keys() - fields_dict(Schedule).keys():
        raise InvalidInput(name, f"a schedule has no such option.{suggestion(name, fields_dict(Schedule))}")
    if schedule is not None and not callable(schedule):
        a_schedule(schedule)
    given: dict[str, Any] = {**changes}

    def edit(old: Schedule) -> Schedule:
        new = a_schedule(schedule(old)) if callable(schedule) else schedule or old
        return evolve(new, **given) if given else new

    return edit
