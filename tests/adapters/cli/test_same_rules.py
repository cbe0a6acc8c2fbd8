"""The tool and a run's command line give the same verdict on the same edit."""

from datetime import UTC, datetime, timedelta

import anyio
import pytest

from tests.adapters.cli.conftest import Cli
from wakeful import Budget, Every, Schedule, ScheduleTool, open_scheduler
from wakeful.actors.virtual_clock import VirtualClock

# The series, the tool's arguments, the same as flags, and whether it is allowed.
EDITS = [
    ("hosts", {"task": "new"}, "--message new", True),
    ("hosts", {"repeat_every_minutes": 120}, "--interval 2h", True),
    ("hosts", {"priority": "normal"}, "--priority normal", True),
    ("hosts", {"run_budget_usd": 0.5}, "--run-budget 0.5", True),
    ("hosts", {"repeat_every_minutes": 5}, "--interval 5m", False),
    ("hosts", {"repeat_max_iterations": 10}, "--max-iterations 10", False),
    ("hosts", {"wake_in_minutes": 5}, "--start 'in 5m'", False),
    ("hosts", {"name": "renamed"}, "--name renamed", False),
    ("hosts", {"monitor": "inbox"}, "--monitor-name inbox", False),
    ("hosts", {"target": "spawn"}, "--target spawn", False),
    ("hosts", {"run_budget_usd": 2}, "--run-budget 2", False),
    ("own", {"repeat_every_minutes": 5}, "--interval 5m", True),
    ("own", {"wake_in_minutes": 5}, "--start 'in 5m'", True),
    ("own", {"monitor": "inbox"}, "--monitor-name inbox", True),
    ("own", {"daily_budget_usd": 4}, "--daily-budget 4", True),
    ("own", {"repeat_every_minutes": 0.5}, "--interval 30s", False),
    ("own", {"run_budget_usd": 2}, "--run-budget 2", False),
    ("own", {"daily_budget_usd": 6}, "--daily-budget 6", False),
    ("checked", {"task": "new"}, "--message new", True),
    ("checked", {"monitor": "inbox"}, "--monitor-name inbox", False),
    ("spent", {"repeat_max_iterations": 5}, "--max-iterations 5", False),
    ("just-ran", {"wake_in_minutes": 5}, "--start 'in 5m'", True),
    ("just-ran", {"wake_in_minutes": 0.01}, "--start 'in 1s'", False),
]


async def agent(wake):
    await wake.spend(usd=0)


async def stock(store, shape):
    """Returns the key of a run of the series `hosts`. `just-ran` last ran at a time that is yet to come."""
    clock, own = VirtualClock(datetime.now(UTC) - timedelta(minutes=58)), {"owner": "ada", "session": "chat"}
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        terms = {"max_iterations": 9, "priority": "low", "run_budget": Budget(usd=1), "shape": shape}
        hosts = await scheduler.add(Schedule(Every("1h"), "x", name="hosts", **own, **terms))
        for schedule in (
            Schedule(Every("1d"), "x", name="own", run_budget=Budget(usd=1), **own),
            Schedule(Every("1d"), "x", name="checked", **own),
            Schedule(Every("10m"), "x", name="spent", max_iterations=1, **own),
            Schedule(Every("1h"), "x", name="just-ran", **own),
        ):
            await scheduler.add(schedule, by_agent=True)
        await scheduler.update("checked", owner="ada", monitor=["true"])
        await clock.advance("1h")
    return f"{hosts.id}:1"


def verdicts(folder, name, arguments, flags, shape="ship"):
    async def by_tool(store):
        key = await stock(store, shape)
        async with open_scheduler(store) as scheduler:
            tool = ScheduleTool(scheduler, session="chat", parent=key, monitors=["inbox"])
            return (await tool.call({"action": "update", "schedule_id": name, **arguments})).ok

    cli = Cli(folder / "cli.db", WAKEFUL_KEY=anyio.run(stock, folder / "cli.db", shape))
    return anyio.run(by_tool, folder / "tool.db"), not cli.invoke(f"schedule edit {name} {flags}").exit_code


@pytest.mark.parametrize(("name", "arguments", "flags", "allowed"), EDITS)
def test_an_edit_gets_one_verdict(tmp_path, name, arguments, flags, allowed):
    assert verdicts(tmp_path, name, arguments, flags) == (allowed, allowed)


def test_neither_lets_a_scout_edit_an_unfenced_series(tmp_path):
    assert verdicts(tmp_path, "own", {"task": "new"}, "--message new", shape="scout") == (False, False)
