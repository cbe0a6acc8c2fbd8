"""A wrong option is an error under mypy and pyright, and a right one is not."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest
from attrs import fields_dict

from wakeful import Schedule
from wakeful.actors.api.changes import Changes
from wakeful.actors.api.inbox import KindName
from wakeful.actors.api.listing import StatusName
from wakeful.kernel.model.options import BUDGETS
from wakeful.kernel.model.schedule import ModeName, PriorityName, ShapeName, TargetName
from wakeful.kernel.model.terms import TermOptions

ROOT = Path(__file__).parent.parent
PYRIGHT = Path(sys.prefix) / "node_modules/.bin/pyright"

PROGRAM = """
from datetime import timedelta
from pathlib import Path

from wakeful import Budget, Cron, EntryKind, Every, Mode, OwnerHandle, Schedule, Scheduler, ScheduleTool, Status
from wakeful.adapters.agents.framework import FrameworkAgent


async def calls(scheduler: Scheduler, assistant: FrameworkAgent[str]) -> None:
    hourly = Schedule(Every("1h"), "x", mode="task", target="spawn", priority="high", shape="ship", timeout="5m")
    mode: Mode = Schedule(Every(60), "x", mode=Mode.TASK, cwd=Path(), allow=["edit"], report=["ops"]).mode
    Schedule(Every("1h"), "x", mode="tsak")  # wrong
    Schedule(Every("1h"), "x", target="spwan")  # wrong
    Schedule(Every("1h"), "x", priority="urgent")  # wrong
    Schedule(Every("1h"), "x", shape="scuot")  # wrong

    await scheduler.update("n", prompt="y", trigger=Cron("@daily"), timeout=timedelta(1), owner="user-1", mode=mode)
    await scheduler.update("n", hourly, until=None, run_budget=Budget(usd=1))
    await scheduler.update("n", lambda old: old)
    await scheduler.update("n", promt="y")  # wrong
    await scheduler.update("n", mode="tsak")  # wrong
    await scheduler.update("n", run_budget=0.5)  # wrong
    await scheduler.list(status=["active", Status.PAUSED, "broken"])
    await scheduler.list(status="actve")  # wrong
    await scheduler.inbox.list(["report", EntryKind.ALERT], owner="user-1")
    await scheduler.inbox.list("reprot")  # wrong
    await scheduler.inbox.claim("tsak")  # wrong

    mine: OwnerHandle = scheduler.for_owner("user-1", floor="5m", agents=["coder"], defaults={"retries": 2})
    scheduler.for_owner("user-1", flor="5m")  # wrong
    await mine.add({"prompt": "x", "interval": "1h"})
    await mine.update("n", {"prompt": "y"}, priority="low")
    await mine.update("n", promt="y")  # wrong
    await mine.update("n", owner="user-2")  # wrong
    await mine.list(status="actve")  # wrong
    await mine.inbox.list("reprot")  # wrong
    await mine.budgets.set(daily=Budget())  # wrong

    ScheduleTool(scheduler, session="chat", monthly_budget=Budget(usd=5))
    ScheduleTool(scheduler, session="chat", montly_budget=Budget(usd=5))  # wrong
    await assistant.chat(scheduler, "chat", "hello", owner="user-1", tz="Europe/Berlin")
    await assistant.chat(scheduler, "chat", "hello", onwer="user-1")  # wrong
"""


def run(*command, cwd):
    return subprocess.run(list(map(str, command)), cwd=cwd, text=True, capture_output=True).stdout


def mypy(program):
    """In the project's folder, where it shares a cache with `make lint`."""
    said = run(sys.executable, "-m", "mypy", "--follow-imports=silent", program, cwd=ROOT)
    return {int(line) for line in re.findall(r"program\.py:(\d+): error", said)}, said


def pyright(program):
    if not PYRIGHT.exists():
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("pyright is not installed. `.ci/run` has the command.")
    said = run(PYRIGHT, "--outputjson", "--pythonpath", sys.executable, program, cwd=program.parent)
    return {each["range"]["start"]["line"] + 1 for each in json.loads(said)["generalDiagnostics"]}, said


@pytest.mark.parametrize("checker", [mypy, pyright])
def test_the_wrong_calls_fail_and_no_others(checker, tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    failed, said = checker(program)
    assert failed == {n for n, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}, said


def test_the_types_list_what_there_is():
    assert set(Changes.__annotations__) == set(fields_dict(Schedule)) - {"owner"}
    assert set(BUDGETS) <= set(TermOptions.__annotations__)
    for name in (TargetName, ModeName, PriorityName, ShapeName, KindName, StatusName):
        enum, spelled = get_args(name)
        assert set(get_args(spelled)) - {"broken"} == set(enum)
