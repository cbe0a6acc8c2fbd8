"""Copies history out of the store, through the public API, before retention drops it."""

from collections import Counter, defaultdict
from contextlib import suppress

from wakeful import NotFound, Run, Scheduler, Series

from .evidence import DAY, Entry, Evidence, Standing
from .mix import to_micros


class Archive:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._copied: dict[str, int] = {}
        self.ids: dict[str, str] = {}  # by name, of the series that are in the store

    async def keep_up(self, scheduler: Scheduler, now: int) -> None:
        """Copies each series that may be halfway to losing a record."""
        for name, series_id in list(self.ids.items()):  # the editor adds and destroys meanwhile
            spec = self._evidence.specs[name]
            if now - self._copied.get(name, self._evidence.began) > min(40 * spec.gap, 20 * DAY):
                with suppress(NotFound):
                    self._merge(name, await scheduler.runs(series_id))
                self._copied[name] = now

    async def copy_one(self, scheduler: Scheduler, name: str) -> None:
        self._merge(name, await scheduler.runs(self.ids[name]))
        self._copied[name] = self._evidence.began
        self._stand(await scheduler.get(self.ids[name]))

    async def copy_all(self, scheduler: Scheduler) -> None:
        """For a store that nothing is firing."""
        evidence, runs = self._evidence, defaultdict(list)
        for run in await scheduler.runs():
            runs[run.name].append(run)
        for name, kept in runs.items():
            evidence.runs_kept += len(kept)
            evidence.most_runs_kept = max(evidence.most_runs_kept, len(kept))
            evidence.oldest_kept = min(evidence.oldest_kept or evidence.ended, to_micros(kept[-1].started_at))
            self._merge(name, await scheduler.runs(self.ids[name]) if name in self._copied else kept)
        for series in await scheduler.list():
            self._stand(series)
        entries = await scheduler.inbox.list()
        reports = Counter(entry.series_id for entry in entries if entry.kind == "report")
        evidence.entries_kept, evidence.most_reports_kept = len(entries), max(reports.values(), default=0)
        balance = await scheduler.budgets.get()
        evidence.spent = _cost(balance.spent_total.usd)
        evidence.reserved = _cost(balance.reserved.usd) + balance.reserved.runs

    def _merge(self, name: str, newest_first: list[Run]) -> None:
        """What the store still has replaces our copy of it, since a record can change until it is old."""
        if fresh := [_entry(run) for run in reversed(newest_first)]:
            kept, oldest = self._evidence.history[name], _identity(fresh[0])
            places = (i for i in reversed(range(len(kept))) if _identity(kept[i]) == oldest)
            kept[next(places, len(kept)) :] = fresh

    def _stand(self, series: Series) -> None:
        next_run = series.next_run_at and to_micros(series.next_run_at)
        self._evidence.standings[series.schedule.name] = Standing(
            series.status.value,
            to_micros(series.created_at),
            next_run,
            _cost(series.usd_total),
            series.signals_waiting,
            series.backfill_left,
        )


def _identity(entry: Entry) -> object:
    """A record of due times takes a new key when a later one joins it."""
    return entry.key if entry.manual or entry.source else entry.first_due


def _cost(usd: float | None) -> int:
    return round((usd or 0) * 1e6)


def _entry(run: Run) -> Entry:
    return Entry(
        run.key,
        to_micros(run.first_due_at),
        to_micros(run.last_due_at),
        to_micros(run.due_at),
        run.count,
        to_micros(run.started_at),
        run.outcome.value,
        run.reason,
        run.attempt,
        run.manual,
        _cost(run.usd),
        run.estimated,
        run.source,
        to_micros(run.ended_at or run.started_at),
    )
