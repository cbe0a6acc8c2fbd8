"""The handle that a host puts behind one owner's requests. The tool and a run's command line act through it too."""

import builtins
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import datetime
from functools import partial
from typing import Any, Unpack

from attrs import evolve

from ...kernel.checks import label
from ...kernel.errors import NotFound, shown
from ...kernel.model.parsing import parse_schedule
from ...kernel.model.schedule import Schedule
from ...kernel.model.snapshots import Backfill, Balance, Event, LogLine, Run, SentSignal, Series
from ...kernel.rules.requests import Requester
from ...kernel.rules.trust import one_owner
from ...kernel.state.accounts import OWNER, SERIES
from ...kernel.state.positions import run_position, series_number
from ..events import EventStream
from ..root import Root
from ..transactions import backfills, commands, owned, queries
from ..transactions.commands import Command
from ..transactions.inbox import OWNERS_KINDS
from ..transactions.lookup import Reference
from ..transactions.owned import Asking
from . import arguments, listing, single_runs
from .arguments import a_schedule, schedule_list
from .budgets import Budgets
from .changes import Changes, Edit, edit_of
from .discretion import discreet, for_an_owner, hiding_the_store
from .inbox import OwnerInbox, without_receivers
from .listing import HealthName, Outcomes, RunOrderName, SeriesOrderName, Statuses
from .references import Ref, RunRef, author, reference
from .turns import Turn, open_turn

Fields = Mapping[str, Any]  # a schedule's options by name, as JSON has them


@discreet
class OwnerHandle:
    """Made by `Scheduler.for_owner`. Its methods are the scheduler's, and are safe to call with whatever a user sent.

    Whatever is not this owner's is `NotFound`, in the same words as what does not exist. See docs/owners.md.
    """

    def __init__(self, root: Root, requester: Requester, parent: str | None) -> None:
        self._root, self._writer = root, root.writer
        self.owner = one_owner(requester.owner)
        self._requester, self._parent = (
            Requester(self.owner, requester.session, terms=requester.terms),
            parent,
        )
        self.inbox = OwnerInbox(root.writer, self.owner)
        self.budgets = OwnerBudgets(Budgets(root.writer), self.owner)

    # Changing series

    async def add(self, schedule: Schedule | Fields) -> Series:
        """Adds a series, or updates in place the unfinished one that has this name."""
        return (await self.add_many([schedule]))[0]

    async def add_many(self, schedules: Iterable[Schedule | Fields]) -> builtins.list[Series]:
        """If one is refused, none is added."""
        given = [self._read(each) for each in schedule_list(schedules)]
        return await self._writer.write(partial(owned.add_many, asking=self._asking(), schedules=given))

    async def succeed(self, series: Series, schedule: Schedule) -> Series:
        """Adds a new series that takes its name from `series`, which is otherwise left as it is."""
        add = partial(owned.add, asking=self._asking(), schedule=a_schedule(schedule), name_from=series.id)
        return await self._writer.write(add)

    async def update(
        self, series: Ref, schedule: Schedule | Edit | Fields | None = None, /, **changes: Unpack[Changes]
    ) -> Series:
        """Takes a whole schedule, a function of the stored one, or changes: as keywords, or as fields in a dict."""
        edit = edit_of(partial(self._read, schedule) if isinstance(schedule, Mapping) else schedule, changes)

        def change(old: Schedule, requester: Requester) -> Schedule:
            return requester.replacing(old, edit(old)) if isinstance(schedule, Schedule) else edit(old)

        return await self._writer.write(
            partial(owned.update, asking=self._asking(), reference=self._find(series), change=change)
        )

    async def pause(self, series: Ref) -> Series:
        return await self._apply(commands.pause, series)

    async def resume(self, series: Ref) -> Series:
        return await self._apply(commands.resume, series)

    async def cancel(self, series: Ref) -> Series:
        return await self._apply(commands.cancel, series)

    async def destroy(self, series: Ref) -> None:
        await self._writer.write(partial(owned.destroy, reference=self._find(series)))

    async def run_now(self, series: Ref, *, context: str | None = None) -> str:
        """One extra run of a series that this owner made, no sooner than the floor after its last."""
        return await self._writer.write(
            partial(owned.run_now, asking=self._asking(), reference=self._find(series), context=context)
        )

    async def stop(self, run: RunRef) -> Run | None:
        return await single_runs.stop(self._root, self._find(run))

    async def signal(self, name: str, payload: object = None, *, id: str | int | None = None) -> SentSignal:
        """Wakes the series that this owner made and that wait on this name. It is refused inside a run."""
        return await self._writer.write(
            partial(owned.signal, asking=self._asking(), name=name, payload=payload, signal_id=id)
        )

    async def plan_backfill(
        self, series: Ref, start: datetime, end: datetime, *, redo: bool = False
    ) -> Backfill:
        request = arguments.backfill(self._find(series), start, end, redo=redo)
        return await self._writer.read(
            partial(owned.backfill, asking=self._asking(), request=request, step=backfills.plan)
        )

    async def backfill(self, series: Ref, start: datetime, end: datetime, *, redo: bool = False) -> Backfill:
        """For a series that this owner made. Its runs are the floor apart."""
        request = arguments.backfill(self._find(series), start, end, redo=redo)
        return await self._writer.write(
            partial(owned.backfill, asking=self._asking(), request=request, step=backfills.start)
        )

    async def stop_backfill(self, series: Ref) -> int:
        return await self._writer.write(partial(backfills.stop, reference=self._find(series)))

    @asynccontextmanager
    async def turn(self, session: str) -> AsyncIterator[Turn]:
        """A turn in a session that this owner may name. It carries this owner's reports alone."""
        await self.check_session(name := label("session", session or "") or "")
        async with AsyncExitStack() as stack:
            with hiding_the_store():
                turn = await stack.enter_async_context(open_turn(self._root, name, self.owner, own_only=True))
            yield evolve(turn, reports=tuple(map(without_receivers, turn.reports)))

    # Reading

    async def get(self, series: Ref) -> Series:
        return await self._writer.read(partial(queries.get, reference=self._find(series)))

    async def named(self, name: str) -> Series | None:
        return await self._writer.read(
            partial(queries.named, name=label("name", name) or "", owner=self.owner)
        )

    async def list(
        self,
        *,
        status: Statuses = None,
        mission: str | None = None,
        search: str | None = None,
        health: HealthName | None = None,
        order: SeriesOrderName = "oldest",
        limit: int | None = None,
        after: Ref | None = None,
    ) -> builtins.list[Series]:
        asked = listing.series_listing(status, self.owner, mission, search, health, order)
        await self._check_cursor(after, series_number)
        return await listing.list_series(self._writer, asked, limit, after)

    async def runs(
        self,
        series: Ref | None = None,
        *,
        start: datetime | None = None,
        end: datetime | None = None,
        outcome: Outcomes = None,
        lane: str | None = None,
        order: RunOrderName = "newest",
        limit: int | None = None,
        after: Run | str | None = None,
    ) -> builtins.list[Run]:
        where = listing.run_filter(start, end, outcome, self.owner, lane)
        await self._check_cursor(after, lambda cursor: run_position(cursor).n)
        return await listing.list_runs(self._writer, series, where, order, limit, after)

    async def run(self, run: RunRef, *, wait: bool = False) -> Run:
        return await single_runs.find(self._root, self._find(run), wait=wait)

    async def logs(self, run: RunRef, *, after: LogLine | str | None = None) -> builtins.list[LogLine]:
        """Refused for a series that can do more than this handle can."""
        return await single_runs.read_log(self._root, self._find(run), after, self._log_reader())

    def follow(self, run: RunRef) -> AsyncIterator[LogLine]:
        return _Following(self._root, self._find(run), self._log_reader())

    def events(self, *, after: str | None = None, buffer: int = 1000) -> EventStream:
        """This owner's events, from every process. Alerts are the operator's, and are left out."""
        return self._root.hub.stream(after=after, owner=self.owner, buffer=buffer, keep=_as_owners_see_it)

    # Asking what it may do

    async def requester(self) -> Requester:
        """Whom it acts for at present, and on what terms. Inside a run those are narrowed to the run's."""
        asking = self._asking()
        if asking.author.run_key is None:
            return asking.requester
        return await self._writer.read(partial(owned.requester_of, asking=asking))

    async def check(self, schedules: Iterable[Schedule]) -> None:
        """Raises if these ask for more than this owner may. It changes nothing."""
        given = [a_schedule(each) for each in schedules]
        await self._writer.read(partial(owned.admit, asking=self._asking(), schedules=given))

    async def check_session(self, session: str) -> None:
        """Raises `InvalidInput` unless this owner may name the session."""
        name = label("session", session or "") or ""
        await self._writer.read(partial(owned.check_session, asking=self._asking(), session=name))

    def _asking(self) -> Asking:
        return Asking(self._requester, author(self._writer, by_agent=True, parent=self._parent))

    def _find(self, series: RunRef) -> Reference:
        return reference(self._writer, series, self.owner, by_agent=True, parent=self._parent)

    def _read(self, given: object, base: Schedule | None = None) -> Schedule:
        if isinstance(given, Mapping):
            return parse_schedule(given, now=self._root.host.clock.now(), base=base)
        return a_schedule(given)

    def _log_reader(self) -> single_runs.LogReader:
        asking = self._asking()
        return lambda work, reference, after: owned.read_log(work, asking, reference, after)

    async def _apply(self, command: Command, series: Ref) -> Series:
        return await self._writer.write(
            partial(commands.apply, command=command, reference=self._find(series))
        )

    async def _check_cursor(
        self, after: Series | Run | str | None, series_in: Callable[[str], int | None]
    ) -> None:
        if (cursor := listing.cursor_of(after)) and (n := series_in(cursor)) is not None:
            await self._writer.read(partial(owned.check_cursor, owner=self.owner, cursor=cursor, n=n))


@discreet
class OwnerBudgets:
    """The owner's ledger and those of its series, to read. A scope is `series:ID`, or by default the owner's own."""

    def __init__(self, budgets: Budgets, owner: str) -> None:
        self._budgets, self._owner = budgets, owner

    async def get(self, scope: str | None = None) -> Balance:
        return await self._budgets.get(self._own(scope), owner=self._owner)

    async def check(self) -> None:
        """Raises `OverBudget` if a ceiling that the host set on this owner is used up."""
        await self._budgets.check(self._own(None))

    async def shortage(self, series: Ref) -> str | None:
        return await self._budgets.shortage(series, owner=self._owner)

    def _own(self, scope: str | None) -> str:
        if scope in (None, own := OWNER + self._owner):
            return own
        if isinstance(scope, str) and scope.startswith(SERIES):
            return scope
        raise NotFound(f"No budget of yours has the scope {shown(scope)}. Use {own} or series:ID.")


@discreet
class _Following(single_runs.Following):
    pass


def _as_owners_see_it(event: Event) -> Event | None:
    if event.entry is None:
        return evolve(event, run=for_an_owner(event.run))
    return evolve(event, entry=without_receivers(event.entry)) if event.entry.kind in OWNERS_KINDS else None
