"""Creates a soak's series, then keeps changing them, and notes each change that was acknowledged."""

from collections import defaultdict, deque
from collections.abc import Awaitable, Callable
from random import Random

from wakeful import Budget, Conflict, Scheduler, StoreError

from .archive import Archive
from .evidence import Edit, Evidence, Spec
from .mix import schedule_of, to_datetime, to_micros

VERBS = {
    "pause": 20,
    "resume": 22,
    "update": 20,
    "run_now": 20,
    "add": 10,
    "cancel": 4,
    "destroy": 4,
    "signal": 30,
    "backfill": 15,
}


class Editor:
    def __init__(
        self,
        evidence: Evidence,
        archive: Archive,
        random: Random,
        draw: Callable[[Random, int, int], Spec],
        now: Callable[[], int],
    ) -> None:
        self._evidence = evidence
        self._archive = archive
        self._random = random
        self._draw = draw
        self._now = now
        self._paused: deque[str] = deque()
        self._cancelled: deque[str] = deque()
        self._listeners: dict[str, list[Spec]] = defaultdict(list)  # by signal
        self._signals = 0

    async def populate(self, scheduler: Scheduler, count: int) -> None:
        """Last to first, so that the busiest series have not been waiting when the soak begins."""
        await scheduler.budgets.set(daily=Budget())
        for end in range(count, 0, -5000):
            await self._add(scheduler, range(max(end - 5000, 0), end))

    async def edit(self, scheduler: Scheduler) -> None:
        verb = self._random.choices(list(VERBS), list(VERBS.values()))[0]
        expiring = self._now() - self._evidence.history_age // 2
        if self._cancelled and self._evidence.edits[self._cancelled[0]][-1].began < expiring:
            verb = "destroy"  # before it expires with history that has not been copied
        try:
            await self._edit(scheduler, verb)
        except Conflict:  # the series had finished
            pass
        except StoreError:  # which promises that nothing changed; the checker holds it to that
            self._evidence.refused_edits += 1

    async def _edit(self, scheduler: Scheduler, verb: str) -> None:
        specs, ids = self._evidence.specs, self._archive.ids
        busy = verb != "cancel" and self._random.random() < 0.5
        spec = specs[f"s{self._random.randrange(min(len(specs), 150) if busy else len(specs))}"]
        name = spec.name
        if verb == "add":
            await self._note(f"s{len(specs)}", verb, self._add(scheduler, range(len(specs), len(specs) + 1)))
        elif verb == "signal" and self._listeners:
            await self._signal(scheduler, self._random.choice(list(self._listeners)[: 3 if busy else None]))
        elif verb == "resume" and self._paused:
            await self._note(self._paused[0], verb, scheduler.resume(ids[self._paused[0]]))
            self._paused.popleft()
        elif verb == "destroy" and self._cancelled:
            await self._destroy(scheduler, self._cancelled[0])
        elif name not in ids or name in self._cancelled or name in self._paused:
            return
        elif verb == "pause":
            await self._note(name, verb, scheduler.pause(ids[name]))
            self._paused.append(name)
        elif verb == "cancel":
            await self._note(name, verb, scheduler.cancel(ids[name]))
            self._cancelled.append(name)
        elif verb == "backfill" and (spec.cron or spec.period):
            await self._backfill(scheduler, spec)
        elif verb == "update":
            await self._note(name, verb, scheduler.update(ids[name], prompt=f"Reworded at {self._now()}."))
        elif (
            verb == "run_now" and not spec.retries and spec.behaviour != "postpones"
        ):  # it would take over a retry
            await self._note(name, verb, scheduler.run_now(ids[name]))

    async def _add(self, scheduler: Scheduler, indexes: range) -> None:
        specs = [self._draw(self._random, index, self._now()) for index in indexes]
        if specs[0].leader:  # which is not stored yet, or may have ended
            specs[0] = specs[0]._replace(leader="", signal="event-0")
        for spec, series in zip(specs, await scheduler.add_many(map(schedule_of, specs)), strict=True):
            self._evidence.specs[spec.name], self._archive.ids[spec.name] = spec, series.id
            if spec.signal:
                self._listeners[spec.signal].append(spec)

    async def _signal(self, scheduler: Scheduler, name: str) -> None:
        """A few at once, and now and then one that is sent again."""
        evidence = self._evidence
        owner = self._random.choice(["", self._random.choice(self._listeners[name]).owner])
        for _ in range(self._random.choice([1, 1, 3])):
            self._signals += 1
            signal_id = f"signal-{self._signals}"
            await self._note(
                name, "signal", scheduler.signal(name, "It happened.", owner=owner or None, id=signal_id)
            )
            for spec in self._listeners[name]:
                if (
                    owner in ("", spec.owner)
                    and spec.name in self._archive.ids
                    and spec.name not in self._cancelled
                ):
                    evidence.owed[spec.name].append(signal_id)
            if self._random.random() < 0.2:
                await scheduler.signal(name, "It happened.", owner=owner or None, id=signal_id)

    async def _backfill(self, scheduler: Scheduler, spec: Spec) -> None:
        began = self._now()
        span = to_datetime(began - 8 * spec.gap), to_datetime(began)
        plan = await scheduler.backfill(self._archive.ids[spec.name], *span)
        dues = tuple(map(to_micros, plan.due_times))
        self._evidence.edits[spec.name].append(Edit("backfill", began, self._now(), dues=dues))

    async def _destroy(self, scheduler: Scheduler, name: str) -> None:
        if all(run.outcome != "running" for run in await scheduler.runs(self._archive.ids[name])):
            await self._archive.copy_one(scheduler, name, self._now())
            await self._note(name, "destroy", scheduler.destroy(self._archive.ids[name]))
            del self._archive.ids[self._cancelled.popleft()]

    async def _note(self, name: str, verb: str, change: Awaitable[object]) -> None:
        began, result = self._now(), await change
        self._evidence.edits[name].append(Edit(verb, began, self._now(), result if verb == "run_now" else ""))
