"""The tool's actions."""

from contextlib import suppress
from copy import copy
from typing import Any, Self, Unpack

from attrs import evolve, frozen

from ...actors.api.discretion import hiding_the_store
from ...actors.api.owner import OwnerHandle
from ...actors.api.scheduler import Scheduler
from ...actors.host import log
from ...kernel.checks import label
from ...kernel.errors import Conflict, InvalidInput, WakefulError, shown
from ...kernel.model.schedule import Schedule
from ...kernel.model.snapshots import Series, Status
from ...kernel.model.terms import TermOptions, read_terms
from ...kernel.model.wake import Wake
from ...kernel.rules.requests import check_open, is_open, requester_for, steers
from ...kernel.time import units
from ...kernel.time.triggers import Once
from ..forecast import forecast_in
from . import backfilling, drafting, replies, schema, troubles
from .arguments import Arguments, read_arguments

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
    `terms` are as for `Scheduler.for_owner`, except that every registered monitor is offered unless some are named.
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
        **terms: Unpack[TermOptions],
    ) -> None:
        self.scheduler = scheduler
        self._terms = scheduler.check_terms(read_terms(terms, usual_monitors=scheduler.monitors))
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
        return schema.description(self.tz, self._terms.floor)

    @property
    def schema(self) -> dict[str, Any]:
        """The JSON Schema of the arguments. A new copy each time, since SDKs change what they are given."""
        return schema.schema(self._terms)

    @property
    def strict_schema(self) -> dict[str, Any]:
        """`schema` for OpenAI's strict mode, in which every argument is required and may be null."""
        return schema.strict(self.schema)

    async def call(self, arguments: object = None) -> ToolResult:
        """Takes a mapping or JSON text. Nothing but cancellation is raised."""
        try:
            given = read_arguments(arguments)
            action, own = given.pop("action"), await self._handle()
            if action == "create":
                return await self._create(own, given)
            if action == "list":
                return await self._list(own, given)
            return await self._change(own, action, await _chosen(own, action, given), given)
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

    async def _handle(self) -> OwnerHandle:
        """Every series is read and changed through this, which holds the rules."""
        with hiding_the_store():
            run = await self.scheduler.enclosing_run(self.parent)
        if run is not None and self._runs_session is not None:
            run = evolve(run, session=self._runs_session)
        requester = requester_for(self.session, self._named_owner, run)
        return self.scheduler.for_requester(evolve(requester, terms=self._terms))

    async def _create(self, own: OwnerHandle, given: Arguments) -> ToolResult:
        now, requester = self.scheduler.clock.now(), await own.requester()
        schedule = drafting.draft(given, requester, self.tz, now)
        holder = await own.named(schedule.name or "")
        if holder is None:
            return await self._confirm(own, "Created", await own.add(schedule))
        if holder.lineage is None:
            raise Conflict(
                f"The host made a schedule named {shown(schedule.name)}. Choose another name, or use update."
            )
        same_moment = isinstance(schedule.trigger, Once) and schedule.trigger == holder.schedule.trigger
        if drafting.call_of(holder.schedule) == drafting.call_of(schedule) and (
            is_open(holder) or same_moment
        ):
            note = "No second one was made. Use update to change it, or give a name to make another."
            return await self._confirm(own, "Already scheduled as", holder, note)
        if is_open(holder) and "name" in given:
            replaced = await own.update(holder, lambda old: drafting.replace(old, schedule, given, requester))
            return await self._confirm(own, "Replaced", replaced)
        # The old one is spent, or was edited into something else.
        return await self._confirm(own, "Created", await own.succeed(holder, schedule))

    async def _update(self, own: OwnerHandle, series: Series, given: Arguments) -> ToolResult:
        if not given:
            raise InvalidInput("arguments", "update needs something to change, such as task or cron.")
        check_open(series)
        now, requester = self.scheduler.clock.now(), await own.requester()

        def change(old: Schedule) -> Schedule:
            new = drafting.revise(old, given, requester, now)
            return drafting.without_call(new) if steers(old, new) else new

        return await self._confirm(own, "Updated", await own.update(series, change))

    async def _change(self, own: OwnerHandle, action: str, series: Series, given: Arguments) -> ToolResult:
        if action == "update":
            return await self._update(own, series, given)
        if action == "backfill":
            text = await backfilling.backfill(own, series, given.get("backfill"), self.scheduler.clock.now())
            return await self._success(text, await own.get(series))
        if action == "stop_backfill":
            dropped = await own.stop_backfill(series)
            text = f"No backfill of {replies.title(series)} is under way any more. Runs dropped: {dropped:,}."
            return await self._success(text, await own.get(series))
        if action == "resume":
            return await self._confirm(own, "Resumed", await own.resume(series))
        if action == "pause":
            series = await own.pause(series)
            return await self._success(f"Paused {replies.title(series)} until it is resumed.", series)
        series = await own.cancel(series)
        return await self._success(f"Cancelled {replies.title(series)}. It will not run again.", series)

    async def _list(self, own: OwnerHandle, given: Arguments) -> ToolResult:
        now = self.scheduler.clock.now()
        if "schedule_id" in given:
            series = await _chosen(own, "list", given)
            runs = await own.runs(series, limit=RUNS_SHOWN)
            with hiding_the_store():
                cost = await forecast_in(self.scheduler, series)
            return await self._success(replies.details(series, runs, cost, now, self.tz), series)
        search = label("name", given.get("name"))
        found = await own.list(
            status=(Status.ACTIVE, Status.PAUSED), search=search, limit=replies.MAX_LISTED + 1
        )
        lines = [
            *replies.unfinished(found, await troubles.failing(own, found), search, now, self.tz),
            *replies.ended_badly(await troubles.ended_badly(own, search, now), self.tz),
        ]
        return await self._success("\n".join(lines), None)

    async def _confirm(self, own: OwnerHandle, verb: str, series: Series, *notes: str) -> ToolResult:
        text = f"{verb} {replies.title(series)}. Use list to see its times."
        with suppress(WakefulError):  # the change is made, and the model must not be told otherwise
            cost, health = await forecast_in(self.scheduler, series), await self.scheduler.status()
            text = replies.confirmation(
                verb, series, cost, await own.budgets.shortage(series), health, self.tz
            )
        return await self._success("\n".join([text, *notes]), series)

    async def _success(self, text: str, series: Series | None) -> ToolResult:
        with suppress(WakefulError):
            if self.scheduler.role == "manager" and not (await self.scheduler.status()).running:
                text += f"\n{replies.NOT_RUNNING}"
        return ToolResult(True, text, series)


async def _chosen(own: OwnerHandle, action: str, given: Arguments) -> Series:
    reference = given.pop("schedule_id", None) or given.pop("name", None)
    if reference is None:
        raise InvalidInput("schedule_id", f"{action} needs one. Give an id or a name; list shows them.")
    return await own.get(reference)
