"""Each call is booked as it happens, so every ceiling stops a runaway, and the ledger is right however a run ends."""

import shutil

import pytest

from tests.coding.desk import BIG, Lingerer, check_stopped_at, working_in
from wakeful import Budget


@pytest.mark.parametrize("scope", ["run", "owner:team", "store"])
async def test_a_runaway_stops_at_a_ceiling(desk, scope):
    if scope != "run":
        await desk.scheduler.budgets.set(scope, daily=Budget(usd=0.50))
    budget = Budget(usd=0.50) if scope == "run" else None
    run = await desk.wake(f"loop=60;{BIG}", owner="team", run_budget=budget, allow=["execute"])
    assert run.outcome == "over_budget", run.reason
    check_stopped_at(desk.mock, 0.50, desk.program.lag)
    await desk.check_ledger(in_flight=1)
    assert len(await desk.entries("alert")) == 1


async def test_the_reply_of_the_call_that_passes_the_ceiling_is_kept(desk):
    run = await desk.wake(BIG, run_budget=Budget(usd=0.01))
    assert (run.outcome, run.reply) == ("ok", "MOCK-REPLY untagged"), run.reason
    assert "in a run whose ceiling is $0.01" in (await desk.entries("alert"))[0]
    await desk.check_ledger()


@pytest.mark.parametrize(
    ("how", "anyio_backend"),
    [("timed_out", "asyncio"), ("cancelled", "trio")],
    ids=["timeout", "stop on trio"],
)
async def test_a_run_that_is_cut_short_is_booked_and_leaves_no_process(desk, how, anyio_backend):
    lingerer = Lingerer()
    key = await desk.start(f"sh={lingerer.command};{BIG}", allow=["execute"], run_budget=Budget(usd=5))
    await lingerer.until(2)
    await (desk.scheduler.clock.advance("30m") if how == "timed_out" else desk.scheduler.stop(key))
    run = await desk.ended(key)
    assert (run.outcome, lingerer.alive(), working_in(desk.repo)) == (how, [], [])
    assert "ignored" not in run.reason and not run.estimated
    await desk.check_ledger()


async def test_sub_agents_are_booked(desk):
    run = await desk.wake(f"sub=2;{BIG}", allow=["execute"])
    assert run.outcome == "ok", run.reason
    assert len([each for each in desk.mock.served("sub") if each.main]) == 3
    assert run.tokens == pytest.approx(sum(sum(each.used) for each in desk.mock.served()), rel=0.02)
    await desk.check_ledger()


async def test_a_sub_agent_that_runs_away_is_stopped(desk):
    run = await desk.wake(f"sub=60;{BIG};delay=0.2", run_budget=Budget(usd=0.50), allow=["execute"])
    assert run.outcome == "over_budget", run.reason
    check_stopped_at(desk.mock, 0.50, lag=1)
    await desk.check_ledger(in_flight=1)


async def test_a_version_whose_output_is_not_understood_never_passes_as_free(desk, tmp_path, monkeypatch):
    """The real program, with a filter that gives every field of its output that could hold a count another name."""
    (newer := tmp_path / "bin").mkdir()
    rename = r"""s/"\(type\|[a-zA-Z_]*[tT]okens\|[a-z_]*[uU]sage\|[a-z]*_id\)":/"new_\1":/g"""
    (newer / desk.name).write_text(
        f"""#!/bin/sh\ntimeout 8 {shutil.which(desk.name)} "$@" | sed -u '{rename}'\n"""
    )
    (newer / desk.name).chmod(0o755)
    monkeypatch.setenv("PATH", str(newer), prepend=":")
    run = await desk.wake(BIG, run_budget=Budget(usd=0.50))
    assert desk.mock.usd() > 0
    assert "was not understood" in run.reason
    assert run.usd >= 0.50 and run.estimated
    assert (await desk.scheduler.budgets.get()).unmetered_today == 1
    assert any("unknown cost" in alert for alert in await desk.entries("alert"))
