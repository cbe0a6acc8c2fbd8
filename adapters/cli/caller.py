"""An open store as its caller may use it: all of it for the operator, one owner's part inside a run."""

from collections.abc import Sequence

from attrs import evolve, frozen

from ...actors.api.scheduler import Scheduler
from ...kernel.errors import InvalidInput, shown
from ...kernel.model.budget import Budget
from ...kernel.model.options import OPTIONS, TRIGGERS
from ...kernel.model.parsing import fields_of
from ...kernel.model.schedule import Schedule
from ...kernel.model.snapshots import Event, Series
from ...kernel.rules.trust import conversation_of
from ..tool.limits import BUDGETS, check_edit, check_floor, is_open

_INHERITED = ("mission", "shape")
_OPEN_ON_HOSTS = (*TRIGGERS, *BUDGETS, "tz", "prompt", "priority", "max_iterations", "until")


@frozen
class Caller:
    """`key`, `owner` and `running`, which is the schedule of the run, are set inside a run."""

    scheduler: Scheduler
    key: str | None = None
    owner: str | None = None
    running: Schedule | None = None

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
                self.check(each, await self._replaced_by(each))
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
        if self.running is None:
            return
        session = conversation_of(self.running, self.scheduler.settings)
        for name, own in (("session", session), ("mission", self.running.mission)):
            if getattr(new, name) not in (None, own, replaced and getattr(replaced.schedule, name)):
                allowed = (
                    f"can name only its own, {shown(own)}" if own else "has none, and cannot name another's"
                )
                raise InvalidInput(
                    name, f"this run {allowed}. {'Use that, or leave' if own else 'Leave'} it out."
                )
        if replaced is None:
            check_floor(new)
        else:
            check_edit(replaced, new)
        if new.run_budget not in (None, replaced and replaced.schedule.run_budget):
            steps, most = new.run_budget and new.run_budget.steps, self.scheduler.settings.max_steps
            if new.run_budget == Budget() or (steps and most and steps > most):
                raise InvalidInput("run_budget", f"only the host can allow more than {most} steps. Lower it.")

    def check_edit(self, series: Series, new: Schedule) -> None:
        """An agent cannot shed what a series inherited, and on the host's own it can change little."""
        if not self.key:
            return
        before, after = fields_of(series.schedule), fields_of(new)
        for name in (name for name in OPTIONS if before.get(name) != after.get(name)):
            lifted = name not in after and name not in TRIGGERS
            if name in _INHERITED or (series.lineage is None and (lifted or name not in _OPEN_ON_HOSTS)):
                raise InvalidInput(name, "only the host can change it. Create a schedule of your own.")
        self.check(new, series)

    async def _replaced_by(self, new: Schedule) -> Series | None:
        """The scheduler itself refuses the name of a host's series, and takes a spent one's for a new series."""
        holder = await self.scheduler.named(new.name, owner=new.owner) if new.name else None
        return holder if holder and holder.lineage is not None and is_open(holder) else None
