"""The handle that a host holds."""

import builtins
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from datetime import datetime
from functools import partial
from itertools import pairwise
from typing import Any

from attrs import evolve, fields_dict

from ..kernel.budget import whole
from ..kernel.errors import InvalidInput, shown, suggestion
from ..kernel.ports import Filter
from ..kernel.record import ARCHIVED, BROKEN, DESTROYED, Record
from ..kernel.schedule import Schedule, choice, label, text
from ..kernel.times import aware, to_micros
from ..kernel.triggers import Once
from ..kernel.values import Event, Health, Run, Series, Status
from .books import commands, queries
from .books.books import Books
from .budgets import Budgets
from .events import EventStream
from .inbox import Inbox
from .paging import pages
from .root import Root
from .series import current_actor
from .turns import Turn, open_turn

Ref = Series | str  # a series, its id or its name
Command = Callable[[Books, Record], None]

CHUNK = 2000
MAX_CONTEXT = 32 * 1024


def _ref(series: Ref) -> str:
    return series.id if isinstance(series, Series) else series


class Scheduler:
    """Made by `open_scheduler`. A change is durable when its method returns.

    Methods raise `InvalidInput`, `NotFound`, `Conflict` or `StoreError`, and then change nothing.
    """

    def __init__(self, root: Root) -> None:
        self._root = root
        root.crew.scheduler = self
        self._journal = root.journal
        self.inbox = Inbox(root.journal)
        self.budgets = Budgets(root.journal)
        self.clock = root.host.clock
        self.settings = root.host.settings
        self.store_name = root.host.store.name
        self.monitors = tuple(root.host.monitors)

    @property
    def role(self) -> str:
        """`ticker` if it fires, `standby` while another process does, `manager` if it has no agent."""
        return self._root.role()

    @property
    def problem(self) -> str | None:
        """Why this scheduler is not working, if it is not."""
        return self._root.problem()

    # Changing series

    async def add(self, schedule: Schedule, *, by_agent: bool = False, parent: str | None = None) -> Series:
        """Adds a series, or updates in place the one that has this name and owner.

        `by_agent` puts it under its owner's quota and default budget. Inside a run, or given a run's key
        as `parent`, it also takes that run's owner and draws on its budgets.
        """
        return (await self.add_many([schedule], by_agent=by_agent, parent=parent))[0]

    async def add_many(
        self, schedules: Iterable[Schedule], *, by_agent: bool = False, parent: str | None = None
    ) -> builtins.list[Series]:
        """All are checked first. They are then saved 2,000 to a transaction, so firing goes on meanwhile."""
        if not isinstance(schedules, Iterable):
            raise InvalidInput("schedules", "it takes a list of them. For one, use add.")
        given = builtins.list(schedules)
        for schedule in given:
            if not isinstance(schedule, Schedule) or schedule.monitor:
                self._check(schedule, by_agent=by_agent)
        declare = partial(commands.declare, by_agent=by_agent, parent=self._parent(parent))
        if len(given) > CHUNK and not by_agent and declare.keywords["parent"] is None:
            doubtful = [
                s
                for s in given[CHUNK:]
                if isinstance(s.trigger, Once) or s.until or s.run_budget or s.active_hours
            ]
            for start in range(0, len(doubtful), CHUNK):
                await self._journal.read(
                    partial(declare, schedules=doubtful[start : start + CHUNK], rehearse=True)
                )
        added: builtins.list[Series] = []
        for start in range(0, len(given), CHUNK):
            added += await self._journal.write(partial(declare, schedules=given[start : start + CHUNK]))
        return added

    async def update(
        self,
        series: Ref,
        schedule: Schedule | Callable[[Schedule], Schedule] | None = None,
        /,
        **changes: Any,
    ) -> Series:
        """Takes a whole schedule, a function of the stored one, or changes such as `prompt="..."`."""
        for name in changes.keys() - fields_dict(Schedule).keys():
            raise InvalidInput(
                name, f"a schedule has no such option.{suggestion(name, fields_dict(Schedule))}"
            )

        if schedule is not None and not callable(schedule):
            self._check(schedule)

        def changed(old: Schedule) -> Schedule:
            new = schedule(old) if callable(schedule) else schedule or old
            new = evolve(new, **changes) if changes else new
            return new if new.monitor == old.monitor else self._check(new)

        whole_new = isinstance(schedule, Schedule) and not changes
        change = self._check(schedule) if whole_new else changed
        updated = await self._journal.write(partial(commands.update, reference=_ref(series), change=change))
        await self.budgets.wake_waiting(f"series:{updated.id}")
        return updated

    async def pause(self, series: Ref) -> Series:
        """Stops firing. A run in progress goes on."""
        return await self._apply(commands.pause, series)

    async def resume(self, series: Ref) -> Series:
        return await self._apply(commands.resume, series)

    async def cancel(self, series: Ref) -> Series:
        """Archives the series and interrupts its run. Its history stays, and its name is free."""
        return await self._apply(commands.cancel, series)

    async def destroy(self, series: Ref) -> None:
        """Deletes the series and its history, and interrupts its run."""
        await self._journal.write(partial(commands.destroy, reference=_ref(series)))

    async def run_now(self, series: Ref, *, context: str | None = None) -> str:
        """Asks for one extra run, even if the series is paused or completed, and returns that run's key."""
        context = text("context", context, MAX_CONTEXT) if context else None
        return await self._journal.write(partial(commands.run_now, reference=_ref(series), context=context))

    async def pause_mission(self, mission: str) -> builtins.list[Series]:
        return await self._apply_to_mission(commands.pause, mission)

    async def resume_mission(self, mission: str) -> builtins.list[Series]:
        return await self._apply_to_mission(commands.resume, mission)

    async def cancel_mission(self, mission: str) -> builtins.list[Series]:
        return await self._apply_to_mission(commands.cancel, mission)

    def turn(self, session: str) -> AbstractAsyncContextManager[Turn]:
        """Marks a session as in mid-turn, for every process, after waiting for any wake in it."""
        return open_turn(self._root, label("session", session) or "")

    # Reading

    async def get(self, series: Ref, *, owner: str | None = None) -> Series:
        """With `owner`, other owners' series are not found."""
        owner = label("owner", owner)
        return await self._journal.read(
            lambda b: queries.show_row(b, queries.look_up(b, _ref(series), owner))
        )

    async def named(self, name: str, *, owner: str | None = None) -> Series | None:
        """The series that declaring this name and owner would update, if there is one."""
        key = label("name", name) or "", label("owner", owner) or ""

        def read(books: Books) -> Series | None:
            rows = (row for row in books.tx.by_name([key]) if row[2] not in (ARCHIVED, DESTROYED))
            return next((queries.show_row(books, row) for row in rows), None)

        return await self._journal.read(read)

    async def list(
        self,
        *,
        status: Status | str | Iterable[Status | str] | None = None,
        owner: str | None = None,
        mission: str | None = None,
        search: str | None = None,
        limit: int | None = None,
        after: Ref | None = None,
    ) -> builtins.list[Series]:
        """Oldest first. `after` is the last series of the page before, or its cursor, id or name."""
        wanted = [status] if isinstance(status, str) else status or ()
        statuses = [BROKEN if each == BROKEN else choice(Status, "status", each).value for each in wanted]
        where = Filter(
            statuses=[*statuses, BROKEN] if Status.PAUSED in statuses else statuses,
            owner=label("owner", owner),
            mission=label("mission", mission),
            search=text("search", search, 200) if search else None,
        )

        def page(books: Books, last: Series | None, size: int) -> builtins.list[Series]:
            start = last or after
            position = (
                queries.position(books, start.cursor if isinstance(start, Series) else start) if start else 0
            )
            return [queries.show_row(books, row) for row in books.tx.find(where, position, size)]

        return await pages(self._journal, page, limit)

    async def runs(
        self, series: Ref | None = None, *, limit: int | None = None, after: Run | str | None = None
    ) -> builtins.list[Run]:
        """Newest first, runs in progress included. `after` is the page before's last run, or its cursor."""
        reference = None if series is None else _ref(series)

        def page(books: Books, last: Run | None, size: int) -> builtins.list[Run]:
            start = last or after
            cursor = start.cursor if isinstance(start, Run) else start
            return queries.runs(books, reference, queries.run_position(cursor) if cursor else None, size)

        return await pages(self._journal, page, limit)

    async def running(self) -> builtins.list[Run]:
        """The runs in progress, on every node."""
        return await self._journal.read(queries.running)

    async def upcoming(self, limit: int = 20) -> builtins.list[Series]:
        """The series that the timer will look at first."""
        size = whole(limit, "limit", most=10_000)
        return await self._journal.read(lambda b: [queries.show_row(b, row) for row in b.tx.upcoming(size)])

    async def due_between(self, edges: Sequence[datetime], *, limit: int = 1000) -> builtins.list[int]:
        """How many series are next due between each edge and the next, each counted up to `limit`."""
        spans = builtins.list(pairwise(to_micros(aware(edge, "edges")) for edge in edges))
        return await self._journal.read(lambda b: [b.tx.count_due(start, end, limit) for start, end in spans])

    async def status(self) -> Health:
        store, role, problem = self._root.host.store, self.role, self.problem

        def read(books: Books) -> Health:
            led = role == "ticker" or store.has_leader()
            return queries.health(books, shared=store.shared, led=led, role=role, problem=problem)

        return await self._journal.read(read)

    async def run_owner(self, parent: str | None = None) -> str | None:
        """The owner of what is created inside the current run, or the one with the key `parent`."""
        series_id = self._parent(parent)
        return series_id and await self._journal.read(partial(commands.owner_below, parent=series_id))

    async def run_series(self, parent: str | None = None) -> Series | None:
        """The series of the current run, or of the one with the key `parent`."""
        series_id = self._parent(parent)
        return await self.get(series_id) if series_id else None

    def events(self, *, buffer: int = 1000) -> EventStream:
        """What this process commits from now on. Use it in `async with`, or drop it when done."""
        stream = EventStream(self._root.hub, whole(buffer, "buffer", least=1))
        self._root.hub.streams.add(stream)
        return stream

    def observe(self, observer: Callable[[Event], object]) -> Callable[[], None]:
        """Calls `observer` with every event, on the event loop, until the function returned is called."""
        self._root.hub.observers.append(observer)
        return partial(self._root.hub.observers.remove, observer)

    def _parent(self, key: str | None) -> str | None:
        if key is not None:
            return label("parent", key.rpartition(":")[0] or key)
        actor = current_actor.get()
        return (
            actor.claim.key.rpartition(":")[0]
            if actor and actor.crew.host.store.name == self.store_name
            else None
        )

    def _check(self, schedule: object, *, by_agent: bool = False) -> Schedule:
        if not isinstance(schedule, Schedule):
            raise InvalidInput(
                "schedule", f"{shown(schedule)} is not one. Use Schedule(Every('15m'), 'a prompt')."
            )
        monitor = schedule.monitor
        if by_agent and isinstance(monitor, tuple):
            raise InvalidInput(
                "monitor", "an agent cannot give a command. Name a monitor that the host registered."
            )
        if isinstance(monitor, str) and self._root.host.agent is not None and monitor not in self.monitors:
            known = (
                f"Registered: {', '.join(self.monitors) or 'none'}. Give a command as a list of arguments."
            )
            raise InvalidInput("monitor", f"{shown(monitor)} is not a registered monitor. {known}")
        return schedule

    async def _apply(self, command: Command, series: Ref) -> Series:
        return await self._journal.write(partial(commands.apply, command=command, reference=_ref(series)))

    async def _apply_to_mission(self, command: Command, mission: str) -> builtins.list[Series]:
        work = partial(commands.apply_to_mission, command=command, mission=label("mission", mission) or "")
        changed: builtins.list[Series] = []
        after: int | None = 0
        while after is not None:
            page, after = await self._journal.write(partial(work, after=after))
            changed += page
        return changed


async def crash(scheduler: Scheduler) -> None:
    """For tests: stops a scheduler as `kill -9` would. Nothing more is saved, and its store is let go."""
    await scheduler._root.crash()
