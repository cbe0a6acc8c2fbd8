"""An open store as its caller may use it: all of it for the operator, and inside a run its owner's handle."""

from collections.abc import Callable, Sequence
from typing import Any, Self

from attrs import evolve, frozen

from ...actors.api.owner import OwnerHandle
from ...actors.api.scheduler import Scheduler
from ...kernel.model.schedule import Schedule
from ...kernel.model.snapshots import EnclosingRun, Event, Health, Run, Series
from ...kernel.rules import trust
from ...kernel.rules.requests import Requester

_UNTOLD = "the operator has the reason"


@frozen
class Caller:
    """Each method's `owner` is the `--owner` that was typed. Inside a run, another than the run's is refused."""

    scheduler: Scheduler
    own: OwnerHandle | None = None  # inside a run
    key: str | None = None  # of that run

    @classmethod
    def inside(cls, scheduler: Scheduler, run: EnclosingRun) -> Self:
        return cls(scheduler, scheduler.for_requester(Requester(run.owner, run=run)), run.key)

    @property
    def api(self) -> Scheduler | OwnerHandle:
        """For a call that names no owner."""
        return self.own or self.scheduler

    @property
    def owner(self) -> str | None:
        return self.own.owner if self.own else None

    def whose(self, asked: str | None) -> str | None:
        """The owner that a command acts for."""
        if self.owner is not None:
            trust.check_owner(asked, self.owner)
        return self.owner or asked

    async def get(self, series: str, owner: str | None = None) -> Series:
        return await self.api.get(series, **self._narrowed(owner))

    async def series(self, owner: str | None, **filters: Any) -> list[Series]:
        return await self.api.list(**filters, **self._narrowed(owner))

    async def runs(self, series: str | None, owner: str | None, **paging: Any) -> list[Run]:
        return await self.api.runs(series, **paging, **self._narrowed(owner))

    async def run(self, run: str, owner: str | None, *, wait: bool) -> Run:
        return await self.api.run(run, wait=wait, **self._narrowed(owner))

    async def stop(self, run: str, owner: str | None) -> Run | None:
        return await self.api.stop(run, **self._narrowed(owner))

    async def status(self) -> Health:
        """A run is not told the troubles, or why a lane or a receiver is failing: those may be other owners'."""
        health = await self.scheduler.status()
        if self.own is None:
            return health
        return evolve(
            health,
            headline="",
            troubles=(),
            lanes=tuple(evolve(each, reason=each.reason and _UNTOLD) for each in health.lanes),
            receivers=tuple(evolve(each, error=each.error and _UNTOLD) for each in health.receivers),
        )

    async def declare(self, schedules: Sequence[Schedule]) -> list[tuple[str, Series]]:
        """Adds them, and says of each whether it was `added`, `updated` or `unchanged`."""
        changes: dict[str | None, str] = {}

        def note(event: Event) -> None:
            if event.kind in ("added", "updated"):
                changes[event.series_id] = event.kind

        stop_observing = self.scheduler.observe(note)
        try:
            declared = await self.api.add_many(schedules)
        finally:
            stop_observing()
        return [(changes.get(series.id, "unchanged"), series) for series in declared]

    async def edit(self, series: Series, change: Callable[[Schedule], Schedule]) -> Series:
        return await self.api.update(series, change)

    async def switch(self, verb: str, series: Series) -> Series:
        """Pauses, resumes or cancels it. A run that cancels its own series is left to finish."""
        api = self.api
        return await {"pause": api.pause, "resume": api.resume, "cancel": api.cancel}[verb](series)

    async def completed(self, schedules: Sequence[Schedule]) -> Sequence[Schedule]:
        """Routines with what a run hands down to them."""
        return list(map((await self.own.requester()).inherit, schedules)) if self.own else schedules

    async def check(self, schedules: Sequence[Schedule]) -> None:
        """Raises unless the caller may declare these routines."""
        if self.own is not None:
            await self.own.check(schedules)

    def _narrowed(self, asked: str | None) -> dict[str, Any]:
        """The keyword that keeps a call to one owner. A handle needs none."""
        whose = self.whose(asked)
        return {} if self.own else {"owner": whose}
