"""The handle that a host holds."""

import builtins
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from datetime import datetime
from functools import partial
from itertools import pairwise
from typing import Unpack

from ...kernel.checks import label, whole
from ...kernel.model.erasure import Purged
from ...kernel.model.schedule import Schedule
from ...kernel.model.snapshots import Backfill, EnclosingRun, Event, Health, LogLine, Run, SentSignal, Series
from ...kernel.model.terms import TermOptions, Terms, read_terms
from ...kernel.rules import trust
from ...kernel.rules.requests import Requester
from ...kernel.time.units import Duration, aware, to_micros
from ..events import EventStream
from ..root import Root
from ..transactions import backfills, commands, declare, lanes, queries, run_queries, signals
from ..transactions.commands import Command
from ..transactions.work import UnitOfWork
from . import adding, arguments, listing, purging, single_runs
from .budgets import Budgets
from .changes import Changes, Edit, edit_of
from .inbox import Inbox
from .listing import HealthName, Outcomes, RunOrderName, SeriesOrderName, Statuses
from .owner import OwnerHandle
from .references import Ref, RunRef, author, reference
from .routines import Routines
from .turns import Turn, open_turn
from .webhooks import Webhooks


class Scheduler:
    """Made by `open_scheduler`. A change is durable when its method returns.

    Methods raise `InvalidInput`, `NotFound`, `Conflict` or `StoreError`, and then change nothing.

    A series is given as itself, its id or its name. With `owner`, no other owner's series is found. Without it, a name
    means a series that has no owner or that the host made, and never one that an agent made.
    """

    def __init__(self, root: Root) -> None:
        self._root = root
        root.pool.scheduler = self
        self._writer = root.writer
        self.inbox = Inbox(root.writer)
        self.budgets = Budgets(root.writer)
        self.webhooks = Webhooks(root.writer)
        self.routines = Routines(root.writer, self.check)
        self.clock = root.host.clock
        self.settings = root.host.settings
        self.store_name = root.host.store.name
        self.monitors = tuple(root.host.monitors)
        self.receivers = arguments.receivers_of(root.host)
        self.agents = tuple(filter(None, root.host.agents))  # the names of those that it hosts

    @property
    def role(self) -> str:
        """`ticker` if it fires, `standby` while another process does, `manager` if it has no agent.

        It is `draining` once it has begun to close.
        """
        return self._root.role()

    @property
    def problem(self) -> str | None:
        """Why this scheduler is not working, if it is not."""
        return self._root.problem()

    # Changing series

    async def add(self, schedule: Schedule, *, by_agent: bool = False, parent: str | None = None) -> Series:
        """Adds a series, or updates in place the one that has this name and owner.

        `by_agent` puts it under its owner's quota and default budget. Inside a run, or given a run's key
        as `parent`, it also takes that run's owner and draws on its budgets. Another owner is then refused.
        """
        return (await self.add_many([schedule], by_agent=by_agent, parent=parent))[0]

    async def add_many(
        self, schedules: Iterable[Schedule], *, by_agent: bool = False, parent: str | None = None
    ) -> builtins.list[Series]:
        """All are checked first. They are then saved 2,000 to a transaction, so firing goes on meanwhile."""
        given = arguments.schedule_list(schedules)
        for schedule in given:
            if not isinstance(schedule, Schedule) or schedule.monitor or schedule.report is not True:
                self.check(schedule, by_agent=by_agent)
        return await adding.add_many(self._writer, given, author(self._writer, by_agent, parent))

    async def update(
        self,
        series: Ref,
        schedule: Schedule | Edit | None = None,
        /,
        *,
        owner: str | None = None,
        by_agent: bool = False,
        **changes: Unpack[Changes],
    ) -> Series:
        """Takes a whole schedule, a function of the stored one, or changes such as `prompt="..."`.

        A priority that is set `by_agent`, or inside a run, counts only among its owner's series.
        """
        checked = self._checked(edit_of(schedule, changes))
        change = self.check(schedule) if isinstance(schedule, Schedule) and not changes else checked
        where = reference(self._writer, series, owner, by_agent)
        return await self._writer.write(partial(declare.update, reference=where, change=change))

    async def preview_add(self, schedule: Schedule) -> Series:
        """What `add` would return, with no id if the series would be new. It changes nothing."""
        step = partial(declare.preview_add, schedule=self.check(schedule), author=author(self._writer))
        return await self._writer.read(step)

    async def preview_update(self, series: Ref, edit: Edit, *, owner: str | None = None) -> Series:
        """What `update` would return. It changes nothing."""
        where = reference(self._writer, series, owner)
        return await self._writer.read(
            partial(declare.preview_update, reference=where, change=self._checked(edit))
        )

    def _checked(self, edit: Edit) -> Edit:
        def checked(old: Schedule) -> Schedule:
            new = edit(old)
            return new if (new.monitor, new.report) == (old.monitor, old.report) else self.check(new)

        return checked

    async def pause(self, series: Ref, *, owner: str | None = None) -> Series:
        """Stops firing. A run in progress goes on."""
        return await self._apply(commands.pause, series, owner)

    async def resume(self, series: Ref, *, owner: str | None = None) -> Series:
        return await self._apply(commands.resume, series, owner)

    async def cancel(self, series: Ref, *, owner: str | None = None, parent: str | None = None) -> Series:
        """Archives the series. Its history stays, and its name is free.

        Its run is interrupted, unless the call comes from inside that run, or gives its key as `parent`.
        """
        return await self._apply(commands.cancel, series, owner, parent)

    async def destroy(self, series: Ref, *, owner: str | None = None) -> None:
        """Deletes the series and its history, and interrupts its run."""
        await self._writer.write(partial(commands.destroy, reference=reference(self._writer, series, owner)))

    async def run_now(self, series: Ref, *, context: str | None = None, owner: str | None = None) -> str:
        """Asks for one extra run, even if the series is paused or completed, and returns that run's key."""
        where = reference(self._writer, series, owner)
        return await self._writer.write(partial(commands.run_now, reference=where, context=context))

    async def stop(self, run: RunRef, *, owner: str | None = None) -> Run | None:
        """Ends one run, on whichever node it is, and keeps its series. Returns the run once it has ended.

        A series means the run that it has in progress or waiting to be tried again, and gives None if it has none.
        """
        return await single_runs.stop(self._root, reference(self._writer, run, owner))

    async def signal(
        self, name: str, payload: object = None, *, owner: str | None = None, id: str | int | None = None
    ) -> SentSignal:
        """Wakes the series that wait on this name: every owner's, or only this one's. A repeated `id` is ignored."""
        return await self._writer.write(
            partial(signals.send, name=name, payload=payload, owner=owner, signal_id=id)
        )

    async def plan_backfill(
        self, series: Ref, start: datetime, end: datetime, *, owner: str | None = None, redo: bool = False
    ) -> Backfill:
        """What `backfill` would run, and what that may cost. It changes nothing."""
        request = arguments.backfill(reference(self._writer, series, owner), start, end, redo=redo)
        return await self._writer.read(partial(backfills.plan, request=request))

    async def backfill(
        self, series: Ref, start: datetime, end: datetime, *, owner: str | None = None, redo: bool = False
    ) -> Backfill:
        """Adds a run for each occurrence from `start` to `end` that has no successful one, or with `redo` for all.

        They go one at a time, oldest first, behind live work. It returns once they are stored.
        """
        request = arguments.backfill(reference(self._writer, series, owner), start, end, redo=redo)
        return await self._writer.write(partial(backfills.start, request=request))

    async def stop_backfill(self, series: Ref, *, owner: str | None = None) -> int:
        """Interrupts its run in progress, and returns how many others will now not start."""
        return await self._writer.write(
            partial(backfills.stop, reference=reference(self._writer, series, owner))
        )

    async def pause_mission(self, mission: str) -> builtins.list[Series]:
        return await self._apply_to_mission(commands.pause, mission)

    async def resume_mission(self, mission: str) -> builtins.list[Series]:
        return await self._apply_to_mission(commands.resume, mission)

    async def cancel_mission(self, mission: str) -> builtins.list[Series]:
        return await self._apply_to_mission(commands.cancel, mission)

    async def hold(self, lane: str | None = None) -> None:
        """Nothing starts, in the whole store or in one lane, until `release`. Runs in progress go on."""
        await self._writer.write(partial(lanes.set_held, name=label("lane", lane), held=True))

    async def release(self, lane: str | None = None) -> None:
        """Ends that same hold. Each series that fell due fires once."""
        await self._writer.write(partial(lanes.set_held, name=label("lane", lane), held=False))

    def turn(self, session: str, *, owner: str | None = None) -> AbstractAsyncContextManager[Turn]:
        """Marks a session as in mid-turn, for every process, after waiting for any wake in it.

        With `owner`, the session goes on record as that owner's: its handle may name it, and a purge erases it.
        """
        whose = None if owner is None else trust.one_owner(owner)
        return open_turn(self._root, label("session", session) or "", whose)

    # Owners

    def for_owner(
        self,
        owner: str,
        *,
        session: str | None = None,
        parent: str | None = None,
        **terms: Unpack[TermOptions],
    ) -> OwnerHandle:
        """A handle that sees and changes only this owner's things, and is held to the rules that hold an agent.

        `session` is a conversation that it may name, even a new or a shared one. `parent` is as for `add`.
        """
        requester = Requester(owner, label("session", session), terms=self.check_terms(read_terms(terms)))
        return self.for_requester(requester, parent=parent)

    def for_requester(self, requester: Requester, *, parent: str | None = None) -> OwnerHandle:
        """`for_owner`, for an interface that has read its terms already."""
        return OwnerHandle(self._root, requester, parent or requester.key)

    def check_terms(self, terms: Terms) -> Terms:
        """Raises if they offer a monitor or a receiver that this scheduler fires without."""
        return arguments.check_terms(self._root.host, terms)

    async def purge(self, owner: str, *, timeout: Duration = "1m", abandon: bool = False) -> Purged:
        """Stops an owner's runs, waits for them, and erases all that is kept of that owner. See docs/erasure.md."""
        return await purging.purge(self._root, owner, timeout=timeout, abandon=abandon)

    # Reading

    async def get(self, series: Ref, *, owner: str | None = None) -> Series:
        return await self._writer.read(partial(queries.get, reference=reference(self._writer, series, owner)))

    async def named(self, name: str, *, owner: str | None = None) -> Series | None:
        """The series that declaring this name and owner would update, if there is one."""
        name, owner = label("name", name) or "", label("owner", owner) or ""
        return await self._writer.read(partial(queries.named, name=name, owner=owner))

    async def list(
        self,
        *,
        status: Statuses = None,
        owner: str | None = None,
        mission: str | None = None,
        search: str | None = None,
        health: HealthName | None = None,
        order: SeriesOrderName = "oldest",
        limit: int | None = None,
        after: Ref | None = None,
    ) -> builtins.list[Series]:
        """`search` is words, in any order and case, each of which begins one in the name, session or prompt; or an id.

        `after` is the last series of the page before, or its cursor, id or name.
        """
        asked = listing.series_listing(status, owner, mission, search, health, order)
        return await listing.list_series(self._writer, asked, limit, after)

    async def runs(
        self,
        series: Ref | None = None,
        *,
        owner: str | None = None,
        start: datetime | None = None,
        end: datetime | None = None,
        outcome: Outcomes = None,
        lane: str | None = None,
        order: RunOrderName = "newest",
        limit: int | None = None,
        after: Run | str | None = None,
    ) -> builtins.list[Run]:
        """Of a series, an owner or the store, runs in progress included. They started from `start` to `end`.

        `after` is the page before's last run, or its cursor.
        """
        where = listing.run_filter(start, end, outcome, owner, lane)
        return await listing.list_runs(self._writer, series, where, order, limit, after)

    async def logs(
        self, run: RunRef, *, owner: str | None = None, after: LogLine | str | None = None
    ) -> builtins.list[LogLine]:
        """What a run has logged, oldest first. A series means its latest run. `after` is a line or its cursor."""
        return await single_runs.read_log(self._root, reference(self._writer, run, owner), after)

    def follow(self, run: RunRef, *, owner: str | None = None) -> AsyncIterator[LogLine]:
        """A run's log, line by line as it is written, until the run ends. It waits as `run(wait=True)` does."""
        return single_runs.Following(self._root, reference(self._writer, run, owner))

    async def run(self, run: RunRef, *, owner: str | None = None, wait: bool = False) -> Run:
        """The record of one run. A series means its latest. With `wait`, one that was asked for is waited for."""
        return await single_runs.find(self._root, reference(self._writer, run, owner), wait=wait)

    async def running(self) -> builtins.list[Run]:
        """The runs in progress, on every node."""
        return await self._writer.read(run_queries.running)

    async def upcoming(self, limit: int = 20) -> builtins.list[Series]:
        """The series that the timer will look at first."""
        size = whole(limit, "limit", most=10_000)
        return await self._writer.read(partial(queries.upcoming, limit=size))

    async def waiting(self, limit: int = 20) -> builtins.list[Series]:
        """Series that are held back: those in a queue for some cause, then those that wait for a slot."""
        return await self._writer.read(partial(queries.waiting, limit=whole(limit, "limit", most=10_000)))

    async def due_between(self, edges: Sequence[datetime], *, limit: int = 1000) -> builtins.list[int]:
        """How many series are next due between each edge and the next, each counted up to `limit`."""
        spans = builtins.list(pairwise(to_micros(aware(edge, "edges")) for edge in edges))
        return await self._writer.read(lambda work: [queries.count_due(work, *span, limit) for span in spans])

    async def status(self) -> Health:
        store, role, problem = self._root.host.store, self.role, self.problem

        def read(work: UnitOfWork) -> Health:
            led = self._root.led()
            return queries.health(work, shared=store.shared, led=led, role=role, problem=problem)

        return await self._writer.read(read)

    async def enclosing_run(self, parent: str | None = None) -> EnclosingRun | None:
        """The run that the caller is inside, or the one with the key `parent`."""
        who = author(self._writer, parent=parent)
        return await self._writer.read(partial(queries.enclosing_run, author=who)) if who.run_key else None

    def events(
        self, *, after: str | None = None, owner: str | None = None, buffer: int = 1000
    ) -> EventStream:
        """What any process commits from now on, or from the cursor `after`. Use it in `async with`."""
        return self._root.hub.stream(after=after, owner=owner, buffer=buffer)

    def observe(self, observer: Callable[[Event], object]) -> Callable[[], None]:
        """Calls `observer` with each event that this process commits, on the event loop, until the result is called."""
        self._root.hub.observers.append(observer)
        return partial(self._root.hub.observers.remove, observer)

    def check(self, schedule: object, *, by_agent: bool = False) -> Schedule:
        """Raises if it names a monitor or a receiver that this scheduler fires without."""
        checked = arguments.a_schedule(schedule)
        if by_agent:
            trust.check_no_command(checked)
        arguments.check_hosted(self._root.host, checked)
        return checked

    async def _apply(
        self, command: Command, series: Ref, owner: str | None, parent: str | None = None
    ) -> Series:
        where = reference(self._writer, series, owner, parent=parent)
        return await self._writer.write(partial(commands.apply, command=command, reference=where))

    async def _apply_to_mission(self, command: Command, mission: str) -> builtins.list[Series]:
        name = label("mission", mission) or ""
        work = partial(commands.apply_to_mission, command=command, mission=name, author=author(self._writer))
        changed: builtins.list[Series] = []
        after: int | None = 0
        while after is not None:
            page, after = await self._writer.write(partial(work, after=after))
            changed += page
        return changed


async def crash(scheduler: Scheduler) -> None:
    """For tests: stops a scheduler as `kill -9` would. Nothing more is saved, and its store is let go."""
    await scheduler._root.crash()
