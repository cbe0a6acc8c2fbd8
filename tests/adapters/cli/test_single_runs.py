"""`schedule logs` and `stop`."""

import json
import threading

import anyio
import pytest
from anyio.from_thread import start_blocking_portal

from tests.adapters.cli.history import play
from wakeful import Every, Schedule, open_scheduler


async def talks(wake):
    wake.log("\x1b[2Jfirst\n  Outcome  forged")
    wake.remark("a tool was denied")
    await wake.spend(usd=0.25, tokens=100)
    return "all is well"


@pytest.fixture
def past(cli):
    schedules = [Schedule(Every("10m"), "x", name=name, owner=name) for name in ("ada", "bob")]
    return play(cli.store, schedules, minutes=15, agent=talks)


def test_a_log_stays_text_and_ends_with_the_outcome_and_cost(cli, past):
    printed = cli("schedule logs ada").stdout
    assert "\\x1b[2Jfirst\n            Outcome  forged" in printed and "\x1b" not in printed
    *_, outcome, cost = printed.splitlines()
    assert outcome.split()[:2] == ["Outcome", "ok,"] and cost == "  Cost     $0.25, 100 tokens, 1 step"
    whole = cli.json("schedule logs ada")
    assert cli.json("schedule logs", whole["run"]["key"]) == whole
    followed = [json.loads(line) for line in cli("schedule logs -f --json ada").stdout.splitlines()]
    assert followed == [*whole["lines"], {"run": whole["run"]}] and len(followed) == 3


def test_the_notes_of_a_run_that_went_well_are_shown(cli, past):
    assert "[a tool was denied] all is well" in cli("schedule runs ada").stdout
    assert "a tool was denied" in cli("schedule show ada").stdout


def test_inside_a_run_only_its_owners_runs_are_reached(cli, past):
    inside, theirs = cli.with_env(WAKEFUL_KEY=f"{past[0].id}:1"), cli.json("schedule logs bob")["run"]["key"]
    assert "all is well" in inside("schedule logs ada").stdout
    for verb in ("logs", "logs --follow", "stop"):
        for run in (theirs, "bob"):
            assert "No series" in inside.refused(f"schedule {verb}", run)


def test_a_followed_run_is_stopped_and_its_series_kept(cli, start):
    started = threading.Event()

    async def hangs(wake):
        wake.log("working")
        started.set()
        await anyio.sleep_forever()

    cli("schedule create --interval 1d --message x --name nightly")
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(open_scheduler(cli.store, hangs)),
    ):
        assert "no run in progress" in cli("schedule stop nightly").stderr
        cli("schedule run nightly")
        assert started.wait(60)
        follower = start("schedule logs --follow nightly")
        follower.wait_for("working")
        assert "Stopped run" in cli("schedule stop nightly").stdout
        assert follower.child.wait(60) == 0 and "Outcome  cancelled" in follower.output
    assert cli.json("schedule show nightly")["status"] == "active"
