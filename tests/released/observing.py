"""What a store reads as, and what it goes on to do, as plain JSON.

The released code ran this to record the expected values, so it may use only what both releases offer.
"""

import json
import re
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import attrs

from wakeful import Budget, Result, SessionState, open_scheduler
from wakeful.adapters.simulation import simulate
from wakeful.testing import VirtualClock

CRASH = datetime(2031, 2, 2, 12, tzinfo=UTC)  # when the process that wrote the stores died
RESTART = CRASH + timedelta(minutes=20)
JOBS_END = CRASH + timedelta(hours=2, minutes=30)

# The fields that were released. Those added since have no recorded value.
FIELDS = {
    "series": "id schedule status next_run_at next_due_at last_run_at last_outcome remaining created_at "
    "iterations recent usd_today usd_total last_usd lineage waiting broken",
    "runs": "name key due_at started_at ended_at outcome reason reply usd tokens steps estimated session "
    "attempt manual first_due_at last_due_at count",
    "inbox": "id kind text created_at series_id name key session cause metadata attempts claimed_by available_at",
    "balances": "scope daily total spent_today spent_total reserved left unmetered_today days",
    "counts": "series inbox runs_in_progress",
    "simulation": "name runs skips expected_usd worst_usd",
    "wakes": "name key attempt due_at session parent_session owner mission metadata prompt",
}


def plain(value):
    if attrs.has(type(value)):
        given = [(field, getattr(value, field.name)) for field in attrs.fields(type(value))]
        return {field.name: plain(each) for field, each in given if each != field.default}
    if isinstance(value, dict):
        return {plain(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, date):
        return value.isoformat().replace("+00:00", "Z")
    return str(value) if isinstance(value, timedelta | str) else value


def record(kind, value):
    return {name: plain(getattr(value, name)) for name in FIELDS[kind].split()}


async def read(scheduler):
    series = await scheduler.list()
    balances = await scheduler.budgets.list()
    balances += [await scheduler.budgets.get(f"series:{each.id}") for each in series if has_ceiling(each)]
    found = {
        "series": series,
        "runs": [run for each in series for run in await scheduler.runs(each)],
        "inbox": await scheduler.inbox.list(),
        "balances": balances,
        "counts": [await scheduler.status()],
    }
    return {kind: [record(kind, each) for each in values] for kind, values in found.items()}


def has_ceiling(series):
    return series.schedule.daily_budget or series.schedule.total_budget


async def read_store(store):
    async with open_scheduler(store, clock=VirtualClock(CRASH)) as scheduler:
        return await read(scheduler)


async def simulated(store):
    played = await simulate(store, days=3, now=RESTART, usd_per_run=0.1)
    return {"simulation": [record("simulation", each) for each in played.series]}


class Jobs:
    """A session store in which the sessions named `job-...` are at work until `JOBS_END`."""

    def __init__(self, clock):
        self.clock = clock

    async def begin(self, wake):
        return None

    async def end(self, wake, outcome, reply, *, detached):
        return None

    async def state(self, session):
        live = session.startswith("job-") and self.clock.now() < JOBS_END
        return SessionState.LIVE if live else SessionState.CLOSED


def firing(store, agent, clock):
    """A scheduler with the host's session store and monitor. The monitor's output changes every other day."""

    async def failing_checks(wake):
        return f"test_übersicht\ntest_{clock.now().toordinal() // 2}"

    return open_scheduler(store, agent, clock=clock, sessions=Jobs(clock), monitors={"ci": failing_checks})


async def go_on(store, *, mend):
    """Fires the store for three days. Returns the wakes, and what the store then reads as.

    After the first, the host resumes a series and raises a ceiling, and with `mend` corrects an item of the queue.
    """
    clock, wakes = VirtualClock(RESTART, patience=30), []

    async def agent(wake):
        wakes.append({"at": plain(clock.now()), **record("wakes", wake)})
        await wake.spend(usd=0.1, tokens=100)
        if wake.name == "pulse":
            return Result.silent()
        return f"Done on day {clock.now().day}." if wake.target == "spawn" else None

    before = await read_store(store)
    async with firing(store, agent, clock) as scheduler:
        raised = []
        scheduler.observe(
            lambda event: event.entry and event.entry.kind == "alert" and raised.append(event.entry)
        )
        await clock.advance("1d")
        await scheduler.resume("paused")
        await scheduler.budgets.set("owner:spent", total=Budget(usd=5))
        if mend:
            mend_item(Path(store))
        await clock.advance("2d")
        after = await read(scheduler)
    still_open = {
        entry["id"] for entry in after["inbox"]
    }  # with those that have closed, it is all that were raised
    after["inbox"] += [record("inbox", alert) for alert in raised if alert.id not in still_open]
    return {"wakes": sorted(wakes, key=lambda wake: (wake["at"], wake["key"])), **news(before, after)}


def news(before, after):
    """Leaves out the old runs that are unchanged, and the ids of new entries, which are random."""
    old_ids = {entry["id"] for entry in before["inbox"]}
    after["runs"] = [run for run in after["runs"] if run not in before["runs"]]
    for run in after["runs"]:
        run["reason"] = run["reason"] and re.sub(r"msg_\w+", "ID", run["reason"])
    after["inbox"] = [
        entry | {"id": entry["id"] if entry["id"] in old_ids else None} for entry in after["inbox"]
    ]
    after["inbox"].sort(key=lambda entry: (entry["text"], entry["created_at"], entry["key"] or ""))
    return after


def mend_item(queue):
    """Corrects, by hand, the item that was made invalid after it had run."""
    top = json.loads(queue.read_bytes())
    [item] = [item for item in top["items"] if item.get("name") == "spoilt"]
    item["priority"] = "Low"
    queue.write_text(json.dumps(top))
