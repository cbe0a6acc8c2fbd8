"""Copies history out of the store, through the public API, before retention drops it."""

from collections import defaultdict
from contextlib import suppress
from datetime import datetime

from wakeful import NotFound, Run, Scheduler, Series

from .evidence import Entry, Evidence, Standing
from .mix import to_micros


class Archive:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._copied: dict[str, int] = {}
        self._swept = 0
        self.ids: dict[str, str] = {}  # by name, of the series that are in the store

    async def keep_up(self, scheduler: Scheduler, now: int) -> None:
        """Copies each series that may be on its way to losing a record, to the count of its runs or to their age."""
        evidence = self._evidence
        names = {
            name
            for name in self.ids
            if now - self._copied.get(name, evidence.began)
            > evidence.specs[name].gap * evidence.history_runs // 5
        }
        if sweeps := now - self._swept > evidence.history_age // 4:
            names |= {
                run.name for run in await scheduler.runs() if _entry(run) not in evidence.history[run.name]
            }
        for name in names:
            if series_id := self.ids.get(name):  # the editor destroys meanwhile
                with suppress(NotFound):
                    self._merge(name, await scheduler.runs(series_id), now)
                self._copied[name] = now
        self._swept = now if sweeps else self._swept

    async def copy_one(self, scheduler: Scheduler, name: str, now: int) -> None:
        self._merge(name, await scheduler.runs(self.ids[name]), now)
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
            self._note_oldest("run", kept[-1].started_at)
            self._merge(
                name, await scheduler.runs(self.ids[name]) if name in self._copied else kept, evidence.ended
            )
        for series in await scheduler.list():
            self._stand(series)
        entries = await scheduler.inbox.list()
        evidence.entries_kept = len(entries)
        for entry in (entry for entry in entries if entry.kind == "report"):
            self._note_oldest("report", entry.created_at)
        for each in await scheduler.budgets.list():
            if each.scope.startswith("owner:"):
                evidence.owners_spent[each.scope.removeprefix("owner:")] = _cost(each.spent_total.usd)
        balance = await scheduler.budgets.get()
        evidence.spent = _cost(balance.spent_total.usd)
        evidence.reserved = _cost(balance.reserved.usd) + balance.reserved.runs

    def _note_oldest(self, what: str, at: datetime) -> None:
        oldest = self._evidence.oldest_kept
        oldest[what] = min(oldest.get(what, self._evidence.ended), to_micros(at))

    def _merge(self, name: str, newest_first: list[Run], now: int) -> None:
        """What the store still has replaces our copy of it, since a record can change until it is old.

        Records expire by when they started, which is not always their order, so an old one may be missing between them.
        """
        if fresh := [_entry(run) for run in reversed(newest_first)]:
            kept, identities = self._evidence.history[name], set(map(_identity, fresh))
            first = next((i for i, entry in enumerate(kept) if _identity(entry) in identities), len(kept))
            horizon = now - self._evidence.history_age
            expired = [e for e in kept[first:] if e.started < horizon and _identity(e) not in identities]
            kept[first:] = expired + fresh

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
