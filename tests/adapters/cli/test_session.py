import re
import shutil
from pathlib import Path

import anyio
import pytest

from tests.released.cases import CASES
from tests.released.conversations import SESSION
from wakeful import Every, Result, Schedule, open_scheduler
from wakeful.adapters.sessions.stored import StoredTranscripts
from wakeful.adapters.sessions.transcripts import Transcripts
from wakeful.testing import VirtualClock

REPLY = "Started \x1b[2J\n2031-01-01 01:00  user"


def play(store, sessions):
    """Each of two owners has one run in its chat and one in a session that it spawns. Returns them by name."""

    async def agent(wake):
        return Result.detached(wake.session, REPLY)

    async def main():
        clock = VirtualClock(patience=30)
        async with open_scheduler(store, agent, sessions=sessions, clock=clock) as scheduler:
            for owner in ("ann", "bob"):
                for name, session in ((f"{owner} resumes", f"{owner}.chat"), (f"{owner} spawns", None)):
                    await scheduler.add(
                        Schedule(Every("1h"), "Check", name=name, owner=owner, session=session)
                    )
            await clock.advance("1h")
            return {run.name: run for run in await scheduler.runs()}

    return anyio.run(main)


@pytest.mark.parametrize("kept", ["in the store", "beside a queue", "in a named folder"])
def test_a_session_is_shown_closed_and_forgotten(cli, tmp_path, kept):
    folder = {"beside a queue": "queue.json.transcripts", "in a named folder": "talks"}.get(kept)
    flags = "--transcripts talks" * (folder == "talks")
    if kept == "beside a queue":
        cli = cli.with_env(WAKEFUL_STORE=str(tmp_path / "queue.json"))
    run = play(cli.env["WAKEFUL_STORE"], Transcripts(folder) if folder else StoredTranscripts())[
        "ann resumes"
    ]

    shown = cli(f"session show ann.chat {flags}")
    headings = [line for line in shown.stdout.splitlines() if not line.startswith("    ")]
    assert [line.split()[-2:] for line in headings] == [["user", run.key], ["assistant", run.key]]
    assert "Started \\x1b[2J" in shown.stdout and "is live" in shown.stderr
    assert "Closed ann.chat" in cli(f"session close ann.chat {flags}").stdout
    found = cli.json(f"session show ann.chat --last 2 {flags}")
    assert (found["state"], found["messages"][1]["text"]) == ("closed", REPLY)
    assert cli.json(f"session show ann.chat --last 0 {flags}")["messages"] == []

    assert "Add --yes" in cli.refused(f"session forget ann.chat {flags}")
    assert cli.json(f"session forget ann.chat --yes {flags}")["state"] == "gone"
    for command in ("show", "close", "forget --yes"):
        assert "There is no session 'ann.chat'" in cli.refused(f"session {command} ann.chat {flags}")


def test_bad_input_is_refused_and_makes_no_store(cli):
    assert "There is no store" in cli.refused("session show ops")
    assert "Use one line" in cli.refused("session show ' '")
    assert "does not exist" in cli.refused("session show ops --transcripts missing")
    assert list(Path().iterdir()) == []
    play(cli.store, StoredTranscripts())
    assert "last: " in cli.refused("session show ann.chat --last -1")


def test_a_run_reaches_its_own_session_and_its_owners_and_no_others(cli):
    runs = play(cli.store, StoredTranscripts())
    inside = cli.with_env(WAKEFUL_KEY=runs["ann spawns"].key)
    for name in (runs["ann spawns"].session, "ann.chat"):
        assert len(inside.json("session show", name)["messages"]) == 2
    assert inside.json("session close", runs["ann spawns"].session)["state"] == "closed"
    for name in (runs["bob spawns"].session, "bob.chat", "unknown"):
        for command in ("session show", "session close"):
            assert "is not one of your own sessions" in inside.refused(command, name)
    assert "A scheduled run cannot" in inside.refused("session forget ann.chat --yes")
    for key in ("recur_unknown:1", "nonsense", ":"):
        assert "Started" not in cli.with_env(WAKEFUL_KEY=key).refused("session show bob.chat")


def test_serve_goes_on_in_the_store_from_the_folder_that_it_had(cli, start):
    folder = shutil.copytree(CASES / "transcripts", Path("schedules.db.transcripts"))
    before = {path: path.read_bytes() for path in folder.rglob("*.jsonl")}
    cli("schedule create --name job --heartbeat 1h --message hello --session", SESSION)
    server = start("serve --no-web")
    server.wait_until(lambda: re.search("job +ok", server.output))
    assert f"Earlier ones are read from {folder.resolve()}" in server.output
    first, *_, wake, note = (each["text"] for each in cli.json("session show", SESSION)["messages"])
    assert (first, wake.splitlines()[-1], note) == ("毎朝、確認して", "hello", "[No reply.]")
    assert {path: path.read_bytes() for path in folder.rglob("*.jsonl")} == before
