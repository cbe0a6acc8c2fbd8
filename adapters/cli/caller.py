"""An open store as its caller may use it: all of it for the operator, one owner's part inside a run."""

from collections.abc import Callable, Sequence

from attrs import evolve, frozen

from ...actors.api.scheduler import Scheduler
from ...kernel.model.schedule import Schedule
from ...kernel.model.snapshots import Event, Series
from ...kernel.rules import trust
from ...kernel.rules.trust import Allowance, Requester
from ..tool.limits import with_ceilings


@frozen
class Caller:
    """`agent` is set inside a run, and is then held to the same trust rules as the `schedule` tool."""

    scheduler: Scheduler
    agent: Requester | None = None

    @property
    def key(self) -> str | None:
        return self.agent.key if self.agent else None

    @property
    def owner(self) -> str | None:
        return self.agent.owner if self.agent else None

    async def get(self, series: str, owner: str | None = None) -> Series:
        return await self.scheduler.get(series, owner=self.whose(owner))

    def whose(self, asked: str | None) -> str | None:
        """The owner that a command acts for."""
        if self.owner is not None:
            trust.check_owner(asked, self.owner)
        return self.owner or asked

    async def declare(self, schedules: Sequence[Schedule]) -> list[tuple[str, Series]]:
        """Adds them, and says of each whether it was `added`, `updated` or `unchanged`."""
        await self.check(schedules)
        changes: dict[str | None, str] = {}

        def note(event: Event) -> None:
            if event.kind in ("added", "updated"):
                changes[event.series_id] = event.kind

        stop_observing = self.scheduler.observe(note)
        try:
            declared = await self.scheduler.add_many(schedules, by_agent=bool(self.key), parent=self.key)
        finally:
            stop_observing()
        return [(changes.get(series.id, "unchanged"), series) for series in declared]

    async def edit(self, series: Series, change: Callable[[Schedule], Schedule]) -> Series:
        if (agent := self.agent) is None:
            return await self.scheduler.update(series, change)
        allowance, now = await self._allowance(agent), self.scheduler.clock.now()

        def checked(old: Schedule) -> Schedule:
            trust.check_edit(evolve(series, schedule=old), new := change(old), agent, allowance, now)
            return new

        return await self.scheduler.update(series, checked, by_agent=True)

    async def switch(self, verb: str, series: Series) -> Series:
        """Pauses, resumes or cancels it. A run that cancels its own series is left to finish."""
        if verb == "cancel":
            return await self.scheduler.cancel(series, parent=self.key)
        return await (self.scheduler.pause if verb == "pause" else self.scheduler.resume)(series)

    async def _allowance(self, agent: Requester) -> Allowance:
        return await with_ceilings(Allowance(), self.scheduler, agent.owner)

    async def check(self, schedules: Sequence[Schedule]) -> None:
        """Raises unless the caller may declare these.

        The scheduler itself refuses the name of a host's series, and takes a spent one's for a new series.
        """
        if (agent := self.agent) is None:
            return
        allowance, now = await self._allowance(agent), self.scheduler.clock.now()
        for schedule in schedules:
            stored = agent.inherit(schedule)
            holder = await self.scheduler.named(stored.name, owner=stored.owner) if stored.name else None
            if holder and holder.lineage is not None and trust.is_open(holder) and not holder.broken:
                trust.check_edit(holder, stored, agent, allowance, now)
            else:
                trust.check_new(schedule, agent, allowance)
