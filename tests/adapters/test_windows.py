"""Without what Windows lacks, each feature works or says in plain words what it needs."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

PYTHON = [sys.executable, "-P", str(Path(__file__).with_name("without_posix.py"))]
WAKEFUL = [*PYTHON, "from wakeful.adapters.cli import main; main(prog_name='wakeful')"]
NEEDS = "needs Linux, macOS or another POSIX system. On Windows, run wakeful in WSL, or "


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WAKEFUL_STORE", "schedules.db")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))


def output_of(*command):
    done = subprocess.run(command, capture_output=True, encoding="cp1252")
    assert done.returncode == 0, done.stderr
    return done.stdout


LIBRARY = """
import json, anyio
from wakeful import Cron, Schedule, WakefulError, open_scheduler
from wakeful.adapters.agents.coding import Gemini
from wakeful.adapters.agents.command import CommandAgent
from wakeful.adapters.receivers import CommandReceiver
from wakeful.adapters.sessions.jcode import JcodeSessions
from wakeful.adapters.sessions.transcripts import Transcripts
from wakeful.adapters.stores import store_at
from wakeful.testing import VirtualClock

told = {}
for name, make in {
    "transcripts": lambda: Transcripts("sessions"),
    "command": lambda: CommandAgent(["true"]),
    "receiver": lambda: CommandReceiver(["true"]),
    "jcode": lambda: JcodeSessions("."),
    "queue": lambda: store_at("queue.json"),
}.items():
    try:
        make()
    except WakefulError as error:
        told[name] = str(error)

async def main():
    clock, daily = VirtualClock(patience=30), Cron("0 9 * * *", "Europe/Berlin")
    agents = {"gemini": Gemini()}
    async with open_scheduler("schedules.db", lambda wake: "Done.", agents=agents, clock=clock) as scheduler:
        await scheduler.add(Schedule(daily, "Check", name="plain", owner="user-1"))
        await scheduler.add(Schedule(daily, "Check", name="monitor", monitor=["true"]))
        await scheduler.add(Schedule(daily, "Check", name="worktree", cwd=".", worktree=True))
        await scheduler.add(Schedule(daily, "Check", name="coding agent", agent="gemini"))
        await clock.advance("1d")
        told.update({run.name: run.reply or run.reason for run in await scheduler.runs()})
        told["purged"] = (await scheduler.purge("user-1")).series

anyio.run(main)
print(json.dumps(told))
"""


def test_the_library_works_on_sqlite_and_refuses_what_cannot():
    told = json.loads(output_of(*PYTHON, LIBRARY))
    assert (told.pop("plain"), told.pop("purged"), len(told)) == ("Done.", 1, 8)
    assert [name for name, text in told.items() if NEEDS not in text] == []


def test_commands_print_any_text_and_export_to_a_file():
    create = ["schedule", "create", "--name", "朝", "--interval", "1h", "--message", "Check"]
    assert "\\u671d" in output_of(*WAKEFUL, *create)
    assert "\\u671d" in output_of(*WAKEFUL, "schedule", "ls")
    with open("backup.jsonl", "wb") as file:
        subprocess.run([*WAKEFUL, "export"], stdout=file, check=True)
    assert "Imported 1 series" in output_of(*WAKEFUL, "--store", "new.db", "import", "backup.jsonl")


@pytest.mark.parametrize("flags", [["--exec", "true"], ["--transcripts", "sessions"]], ids=" ".join)
def test_serve_refuses_at_its_start_in_one_line(flags):
    done = subprocess.run([*WAKEFUL, "serve", "--no-web", *flags], capture_output=True, text=True, timeout=60)
    [line] = done.stderr.splitlines()
    assert done.returncode and NEEDS in line


def test_serve_fires_a_python_agent_and_serves_the_dashboard(tmp_path):
    Path("jobs.py").write_text("async def agent(wake):\n    return 'All green.'\n")
    Path("routines.toml").write_text('[routines.check]\nheartbeat = "1h"\nprompt = "Check"\n')
    (claude := tmp_path / "claude").touch(0o700)  # one that is installed must not stop it
    env = os.environ | {"PATH": str(claude.parent), "WAKEFUL_TOKEN": (token := "t" * 16)}
    command = [*WAKEFUL, "serve", "--agent", "jobs:agent", "--load", "routines.toml", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as serve:
        try:
            said = ""
            while not ("All green." in said and "Dashboard: " in said):
                said += (line := serve.stdout.readline())
                assert line, said
            url = said.partition("Dashboard: ")[2].split()[0]
            script = httpx2.get(f"{url}static/main.js", headers={"Authorization": f"Bearer {token}"})
            assert script.headers["content-type"].startswith("text/javascript")
        finally:
            serve.send_signal(signal.SIGINT)
    assert serve.returncode == 0
