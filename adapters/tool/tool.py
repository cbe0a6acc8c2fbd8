"""The tool's actions."""

from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from typing import Any, Self

from attrs import frozen

from ...actors.api.scheduler import Scheduler
from ...actors.host import log
from ...kernel.checks import label
from ...kernel.errors import CommitUnknown, Conflict, InvalidInput, StoreError, WakefulError, shown
from ...kernel.model.budget import Budget
from ...kernel.model.schedule import Schedule, Shape
from ...kernel.model.snapshots import Series
from ...kernel.model.wake import Wake
from ...kernel.time import units
from ...kernel.time.triggers import Once
from ...kernel.time.units import Duration
from ..display.views import local, next_times
from ..forecast import forecast_in
from . import drafting, replies, schema
from .arguments import Arguments, read_arguments
from .drafting import Caller
from .limits import (
    BUDGETS,
    DEFAULT_FLOOR,
    UNFINISHED,
    Limits,
    check_no_looser,
    check_open,
    check_within,
    is_open,
)

MAX_LISTED = 50
RUNS_SHOWN = 5


@frozen
class ToolResult:
    """Give `text` to the model either way. If the call failed, it says how to fix it."""

    ok: bool
    text: str
    series: Series | None = None  # the one that was made, changed or shown


class ScheduleTool:
    """The `schedule` tool for one conversation. See docs/tool.md.

    The model sees only the series of `owner`, which is the session unless another is named. Inside a run,
    or given a run's key as `parent`, the owner and the conversation are those of that run's series.
    Each budget is what a new schedule gets, and the most that the model may ask for.
    """

    name = schema.NAME

    def __init__(
        self,
        scheduler: Scheduler,
        *,
        session: str,
        tz: str = "UTC",
        owner: str | None = None,
        parent: str | None = None,
        floor: Duration = DEFAULT_FLOOR,
        run_budget: Budget | None = None,
        daily_budget: Budget | None = None,
        total_budget: Budget | None = None,
        monitors: Iterable[str] | None = None,
    ) -> None:
        budgets: dict[str, Any] = dict(zip(BUDGETS, (run_budget, daily_budget, total_budget), strict=True))
        Schedule(Once(units.EPOCH), "checks the budgets", **budgets)
        if isinstance(monitors, str):
            raise InvalidInput("monitors", f"{shown(monitors)} is one name. Give a list of names.")
        self.scheduler = scheduler
        self._limits = Limits(
            units.duration(floor, "floor", least=units.MINUTE),
            {name: budget for name, budget in budgets.items() if budget not in (None, Budget())},
            tuple(scheduler.monitors if monitors is None else monitors),
        )
        self._bind(session, tz, owner, parent)

    @classmethod
    def for_wake(cls, scheduler: Scheduler, wake: Wake, **options: Any) -> Self:
        """The tool for a run's agent. It knows its run, whichever task calls it."""
        return cls(scheduler, **{"tz": wake.tz, **options, "session": wake.session, "parent": wake.key})

    def bound(
        self, session: str, *, tz: str | None = None, owner: str | None = None, parent: str | None = None
    ) -> Self:
        """A tool with the same limits for another conversation, or for a run."""
        tool = copy(self)
        tool._bind(session, tz or self.tz, owner, parent)
        return tool

    @property
    def description(self) -> str:
        return schema.description(self.tz, self._limits.floor)

    @property
    def schema(self) -> dict[str, Any]:
        """The JSON Schema of the arguments. A new copy each time, since SDKs change what they are given."""
        return schema.schema(self._limits.monitors)

    async def call(self, arguments: object = None) -> ToolResult:
        """Takes a mapping or JSON text. Nothing but cancellation is raised."""
        try:
            given = read_arguments(arguments)
            action, caller = given.pop("action"), await self._caller()
            if action == "create":
                return await self._create(given, caller)
            if action == "list":
                return await self._list(given, caller)
            series = await self._chosen(action, given, caller)
            if action == "update":
                return await self._update(series, given, caller)
            return await self._switch(action, series)
        except StoreError as error:  # its text may name paths and hosts, which are not the model's business
            log.warning("The schedule tool could not use the store: %s", error)
            doubt = "may or may not have been" if isinstance(error, CommitUnknown) else "was not"
            return ToolResult(
                False,
                f"Error: the store is unavailable, and the call {doubt} carried out. Send it again later.",
            )
        except WakefulError as error:
            return ToolResult(False, replies.refusal(error, self.scheduler.clock.now(), self.tz))
        except Exception:
            log.exception("The schedule tool failed")
            return ToolResult(
                False, "Error: the tool failed, and the host's log says why. Use list to check."
            )

    def _bind(self, session: str, tz: str, owner: str | None, parent: str | None) -> None:
        self.session = label("session", session or "") or ""
        self.owner = label("owner", owner) or self.session
        self.tz = units.zone(tz).key
        self.parent = parent or None

    async def _caller(self) -> Caller:
        if (run := await self.scheduler.enclosing_run(self.parent)) is None:
            return Caller(self.owner, self.session, self.tz)
        return Caller(
            run.owner, run.conversation, self.tz, in_run=True, scout=run.series.schedule.shape is Shape.SCOUT
        )

    async def _create(self, given: Arguments, caller: Caller) -> ToolResult:
        schedule = drafting.draft(given, caller, self._limits, self.scheduler.clock.now())
        await self._check_daily_budget(given, caller)
        holder = await self.scheduler.named(schedule.name or "", owner=caller.owner)
        if holder is None:
            return await self._confirm("Created", await self._add(schedule))
        if holder.lineage is None:
            raise Conflict(
                f"The host made a schedule named {shown(schedule.name)}. Choose another name, or use update."
            )
        same_moment = isinstance(schedule.trigger, Once) and schedule.trigger == holder.schedule.trigger
        if drafting.call_of(holder.schedule) == drafting.call_of(schedule) and (
            is_open(holder) or same_moment
        ):
            note = "No second one was made. Use update to change it, or give a name to make another."
            return await self._confirm("Already scheduled as", holder, note)
        if is_open(holder) and "name" in given:
            self._check_from_run(holder, schedule, caller)
            series = await self.scheduler.update(
                holder, lambda old: drafting.replace(old, schedule, given, self._limits)
            )
            return await self._confirm("Replaced", series)
        return await self._confirm("Created", await self._succeed(holder, schedule))

    async def _add(self, schedule: Schedule) -> Series:
        return await self.scheduler.add(schedule, by_agent=True, parent=self.parent)

    async def _succeed(self, holder: Series, schedule: Schedule) -> Series:
        """Moves a name to a new series. The old one is spent, or was edited into something else."""
        await self.scheduler.update(holder, name=None)
        try:
            return await self._add(schedule)
        except (InvalidInput, Conflict):
            await self.scheduler.update(holder, name=schedule.name)
            raise

    async def _chosen(self, action: str, given: Arguments, caller: Caller) -> Series:
        reference = given.pop("schedule_id", None) or given.pop("name", None)
        if reference is None:
            raise InvalidInput("schedule_id", f"{action} needs one. Give an id or a name; list shows them.")
        return await self.scheduler.get(reference, owner=caller.owner)

    async def _update(self, series: Series, given: Arguments, caller: Caller) -> ToolResult:
        if not given:
            raise InvalidInput("arguments", "update needs something to change, such as task or cron.")
        check_open(series)
        await self._check_daily_budget(given, caller)
        now = self.scheduler.clock.now()

        def change(old: Schedule) -> Schedule:
            new = drafting.revise(old, given, self._limits, now)
            if series.lineage is None:
                check_no_looser(new, old)
            self._check_from_run(series, new, caller)
            return new

        return await self._confirm("Updated", await self.scheduler.update(series, change))

    async def _switch(self, action: str, series: Series) -> ToolResult:
        if action == "resume":
            return await self._confirm("Resumed", await self.scheduler.resume(series))
        if action == "pause":
            series = await self.scheduler.pause(series)
            return await self._success(f"Paused {replies.title(series)} until it is resumed.", series)
        series = await self.scheduler.cancel(series)
        return await self._success(f"Cancelled {replies.title(series)}. It will not run again.", series)

    async def _list(self, given: Arguments, caller: Caller) -> ToolResult:
        scheduler, now = self.scheduler, self.scheduler.clock.now()
        if "schedule_id" in given:
            series = await self._chosen("list", given, caller)
            runs, cost = await scheduler.runs(series, limit=RUNS_SHOWN), await forecast_in(scheduler, series)
            return await self._success(replies.details(series, runs, cost, now, self.tz), series)
        found = await scheduler.list(
            owner=caller.owner,
            status=UNFINISHED,
            search=label("name", given.get("name")),
            limit=MAX_LISTED + 1,
        )
        return await self._success(replies.listing(found, given, MAX_LISTED, now, self.tz), None)

    async def _check_daily_budget(self, given: Arguments, caller: Caller) -> None:
        if (asked := given.get("daily_budget_usd")) is not None:
            for scope, whose in ((f"owner:{caller.owner}", "your"), ("store", "the store's")):
                ceiling = (await self.scheduler.budgets.get(scope)).daily
                check_within("daily_budget", asked, ceiling, f"{whose} daily ceiling")

    def _check_from_run(self, series: Series, new: Schedule, caller: Caller) -> None:
        """A run must not leave its fence by editing another series, or beat the floor by moving a next time."""
        if caller.scout and series.schedule.shape is not Shape.SCOUT:
            raise Conflict(
                f"This run is fenced and {series.id} is not, so it cannot edit it. Create a new one."
            )
        if caller.in_run and series.last_run_at is not None and new.trigger != series.schedule.trigger:
            earliest = series.last_run_at + units.to_timedelta(self._limits.floor)
            if any(moment < earliest for moment in next_times(new, self.scheduler.clock.now(), 1)):
                raise InvalidInput(
                    "when",
                    f"the floor here is {units.duration_text(self._limits.floor)} between runs, so the next "
                    f"cannot come before {local(earliest, self.tz)}. Give a later time.",
                )

    async def _confirm(self, verb: str, series: Series, *notes: str) -> ToolResult:
        text = f"{verb} {replies.title(series)}. Use list to see its times."
        with suppress(WakefulError):  # the change is made, and the model must not be told otherwise
            cost = await forecast_in(self.scheduler, series)
            text = replies.confirmation(verb, series, cost, self.scheduler.clock.now(), self.tz)
        return await self._success("\n".join([text, *notes]), series)

    async def _success(self, text: str, series: Series | None) -> ToolResult:
        with suppress(WakefulError):
            if self.scheduler.role == "manager" and not (await self.scheduler.status()).running:
                text += f"\n{replies.NOT_RUNNING}"
        return ToolResult(True, text, series)
