"""An open store as its caller may use it: all of it for the operator, one owner's part inside a run."""

from collections.abc import Sequence
from contextlib import suppress

from attrs import evolve, frozen

from ...actors.scheduler import Scheduler
from ...kernel.budget import Budget
from ...kernel.errors import InvalidInput, NotFound, shown
from ...kernel.schedule import Schedule
from ...kernel.values import Event, Series, Status


@frozen
class Caller:
    """`key` and `owner` are set inside a run."""

    scheduler: Scheduler
    key: str | None = None
    owner: str | None = None

    async def get(self, series: str) -> Series:
        return await self.scheduler.get(series, owner=self.owner)

    def whose(self, asked: str | None) -> str | None:
        """The owner that a command acts for."""
        if self.owner is not None and asked not in (None, self.owner):
            raise InvalidInput("owner", f"this run acts for {shown(self.owner)} only. Leave it out.")
        return self.owner or asked

    async def declare(self, schedules: Sequence[Schedule]) -> list[tuple[str, Series]]:
        """Adds them, and says of each whether it was `added`, `updated` or `unchanged`."""
        if self.key:
            schedules = [evolve(each, owner=self.whose(each.owner)) for each in schedules]
            for each in schedules:
                self.check(each, await self._holder(each.name))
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

    def check(self, new: Schedule, replaced: Series | None) -> None:
        """Holds an agent to what the `schedule` tool would allow it."""
        if not self.key:
            return
        from ..tool import check_edit, check_floor

        if replaced is None:
            check_floor(new)
        else:
            check_edit(replaced, new)
        steps, before = new.run_budget and new.run_budget.steps, replaced and replaced.schedule.run_budget
        most = max(self.scheduler.settings.max_steps or 0, (before or Budget()).steps or 0)
        if steps and steps > most:
            raise InvalidInput("run_budget", f"only the host can allow more than {most:,} steps. Lower it.")

    async def _holder(self, name: str | None) -> Series | None:
        with suppress(NotFound):
            if name and (series := await self.get(name)).status is not Status.ARCHIVED:
                return series
        return None
