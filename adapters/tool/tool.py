"""The tool's actions."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import copy
from typing import Any, Self

from attrs import evolve, frozen

from ...actors.api.scheduler import Scheduler
from ...actors.host import log
from ...kernel.checks import label
from ...kernel.errors import CommitUnknown, Conflict, InvalidInput, StoreError, WakefulError, shown
from ...kernel.model.budget import Budget
from ...kernel.model.schedule import Schedule
from ...kernel.model.snapshots import Series, Status
from ...kernel.model.wake import Wake
from ...kernel.rules import trust
from ...kernel.rules.floor import DEFAULT_FLOOR
from ...kernel.rules.trust import Allowance, Requester, is_open
from ...kernel.time import units
from ...kernel.time.triggers import Once
from ...kernel.time.units import Duration
from ..forecast import forecast_in
from . import drafting, replies, schema, troubles
from .arguments import Arguments, read_arguments
from .defaults import read_defaults
from .limits import offered, with_ceilings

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
    or given a run's key as `parent`, it acts for that run, and is refused if it was made for someone else.
    Each budget is what a new schedule gets, and the most that the model may ask for. `agents` are the
    named agents that it may choose. `defaults` are schedule options for every series that it makes.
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
        agents: Iterable[str] = (),
        defaults: Mapping[str, Any] | None = None,
    ) -> None:
        budgets: dict[str, Any] = {
            "run_budget": run_budget,
            "daily_budget": daily_budget,
            "total_budget": total_budget,
        }
        self.scheduler, self.defaults = scheduler, read_defaults(defaults)
        scheduler.check(Schedule(Once(units.EPOCH), "checks the options", **budgets, **self.defaults))
        self._allowance = Allowance(
            floor=units.to_timedelta(units.duration(floor, "floor", least=units.MINUTE)),
            budgets={name: budget for name, budget in budgets.items() if budget not in (None, Budget())},
            monitors=offered("monitors", scheduler.monitors if monitors is None else monitors),
            agents=offered("agents", agents),
            max_steps=scheduler.settings.max_steps,
        )
        self._bind(session, tz, owner, parent)

    @classmethod
    def for_wake(cls, scheduler: Scheduler, wake: Wake, **options: Any) -> Self:
        """The tool for a run's agent. It knows its run, whichever task calls it."""
        tool = cls(scheduler, **{"tz": wake.tz, **options, "session": wake.session, "parent": wake.key})
        tool._runs_session = wake.session
        return tool

    def bound(
        self, session: str, *, tz: str | None = None, owner: str | None = None, parent: str | None = None
    ) -> Self:
        """A tool with the same limits and defaults for another conversation, or for a run."""
        tool = copy(self)
        tool._bind(session, tz or self.tz, owner, parent)
        return tool

    @property
    def description(self) -> str:
        return schema.description(self.tz, units.duration(self._allowance.floor, "floor"))

    @property
    def schema(self) -> dict[str, Any]:
        """The JSON Schema of the arguments. A new copy each time, since SDKs change what they are given."""
        return schema.schema(self._allowance.monitors or (), self._allowance.agents)

    @property
    def strict_schema(self) -> dict[str, Any]:
        """`schema` for OpenAI's strict mode, in which every argument is required and may be null."""
        return schema.strict(self.schema)

    async def call(self, arguments: object = None) -> ToolResult:
        """Takes a mapping or JSON text. Nothing but cancellation is raised."""
        try:
            given = read_arguments(arguments)
            action, requester = given.pop("action"), await self._requester()
            if action == "create":
                return await self._create(given, requester)
            if action == "list":
                return await self._list(given, requester)
            series = await self._chosen(action, given, requester)
            if action == "update":
                return await self._update(series, given, requester)
            return await self._switch(action, series, requester)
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
        self._named_owner = label("owner", owner)
        self.owner = self._named_owner or self.session
        self.tz = units.zone(tz).key
        self.parent = parent or None
        self._runs_session: str | None = None  # if its wake gave it, since the run's record may not keep it

    async def _requester(self) -> Requester:
        run = await self.scheduler.enclosing_run(self.parent)
        if run is not None and self._runs_session is not None:
            run = evolve(run, session=self._runs_session)
        return evolve(trust.requester_for(self.session, self._named_owner, run), defaults=self.defaults)

    async def _allowance_for(self, given: Arguments, requester: Requester) -> Allowance:
        if "daily_budget_usd" not in given:
            return self._allowance
        return await with_ceilings(self._allowance, self.scheduler, requester.owner)

    async def _create(self, given: Arguments, requester: Requester) -> ToolResult:
        now, allowance = self.scheduler.clock.now(), await self._allowance_for(given, requester)
        schedule = drafting.draft(given, requester, allowance.budgets, self.tz, now)
        trust.check_new(schedule, requester, allowance)
        holder = await self.scheduler.named(schedule.name or "", owner=requester.owner)
        if holder is None:
            return await self._confirm("Created", await self._add(schedule, requester))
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

            def change(old: Schedule) -> Schedule:
                new = drafting.replace(old, schedule, given, requester)
                trust.check_edit(evolve(holder, schedule=old), new, requester, allowance, now)
                return new

            return await self._confirm("Replaced", await self.scheduler.update(holder, change, by_agent=True))
        return await self._confirm("Created", await self._succeed(holder, schedule, requester))

    async def _add(self, schedule: Schedule, requester: Requester) -> Series:
        return await self.scheduler.add(requester.inherit(schedule), by_agent=True, parent=requester.key)

    async def _succeed(self, holder: Series, schedule: Schedule, requester: Requester) -> Series:
        """Moves a name to a new series. The old one is spent, or was edited into something else."""
        await self.scheduler.update(holder, name=None)
        try:
            return await self._add(schedule, requester)
        except (InvalidInput, Conflict):
            await self.scheduler.update(holder, name=schedule.name)
            raise

    async def _chosen(self, action: str, given: Arguments, requester: Requester) -> Series:
        reference = given.pop("schedule_id", None) or given.pop("name", None)
        if reference is None:
            raise InvalidInput("schedule_id", f"{action} needs one. Give an id or a name; list shows them.")
        return await self.scheduler.get(reference, owner=requester.owner)

    async def _update(self, series: Series, given: Arguments, requester: Requester) -> ToolResult:
        if not given:
            raise InvalidInput("arguments", "update needs something to change, such as task or cron.")
        trust.check_open(series)
        now, allowance = self.scheduler.clock.now(), await self._allowance_for(given, requester)

        def change(old: Schedule) -> Schedule:
            new = drafting.revise(old, given, requester, now)
            trust.check_edit(evolve(series, schedule=old), new, requester, allowance, now)
            return new if new == old else drafting.without_call(new)

        return await self._confirm("Updated", await self.scheduler.update(series, change, by_agent=True))

    async def _switch(self, action: str, series: Series, requester: Requester) -> ToolResult:
        if action == "resume":
            return await self._confirm("Resumed", await self.scheduler.resume(series))
        if action == "pause":
            series = await self.scheduler.pause(series)
            return await self._success(f"Paused {replies.title(series)} until it is resumed.", series)
        series = await self.scheduler.cancel(series, parent=requester.key)
        return await self._success(f"Cancelled {replies.title(series)}. It will not run again.", series)

    async def _list(self, given: Arguments, requester: Requester) -> ToolResult:
        scheduler, now = self.scheduler, self.scheduler.clock.now()
        if "schedule_id" in given:
            series = await self._chosen("list", given, requester)
            runs, cost = await scheduler.runs(series, limit=RUNS_SHOWN), await forecast_in(scheduler, series)
            return await self._success(replies.details(series, runs, cost, now, self.tz), series)
        owner, search = requester.owner, label("name", given.get("name"))
        found = await scheduler.list(
            owner=owner, status=(Status.ACTIVE, Status.PAUSED), search=search, limit=replies.MAX_LISTED + 1
        )
        lines = [
            *replies.unfinished(found, await troubles.failing(scheduler, found), search, now, self.tz),
            *replies.ended_badly(await troubles.ended_badly(scheduler, owner, search), self.tz),
        ]
        return await self._success("\n".join(lines), None)

    async def _confirm(self, verb: str, series: Series, *notes: str) -> ToolResult:
        text = f"{verb} {replies.title(series)}. Use list to see its times."
        with suppress(WakefulError):  # the change is made, and the model must not be told otherwise
            cost, health = await forecast_in(self.scheduler, series), await self.scheduler.status()
            text = replies.confirmation(verb, series, cost, health.receivers, health.now, self.tz)
        return await self._success("\n".join([text, *notes]), series)

    async def _success(self, text: str, series: Series | None) -> ToolResult:
        with suppress(WakefulError):
            if self.scheduler.role == "manager" and not (await self.scheduler.status()).running:
                text += f"\n{replies.NOT_RUNNING}"
        return ToolResult(True, text, series)
