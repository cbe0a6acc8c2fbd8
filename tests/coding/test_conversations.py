"""Sessions go on, replies are whole, and a provider's errors wait or fail as they should."""

from datetime import timedelta

import pytest

from tests.coding.desk import BIG
from wakeful import Budget


def last_request(desk):
    return [each for each in desk.mock.requests if each.main][-1].text


async def test_five_resumes_go_on_with_one_conversation_and_are_each_booked_once(desk):
    for turn in range(6):
        run = await desk.wake(f"tag=turn{turn};{BIG}", session="ops")
        assert (run.outcome, run.reply, run.reason) == ("ok", f"MOCK-REPLY turn{turn}", None)
        assert all(f"MOCK-REPLY turn{earlier}" in last_request(desk) for earlier in range(turn))
    await desk.check_ledger()


async def test_a_lost_conversation_starts_afresh_and_says_so(desk):
    await desk.wake("tag=first", session="ops")
    for path in (files := list(desk.home.glob(desk.program.conversations))):
        path.unlink()
    run = await desk.wake("tag=second", session="ops")
    assert files and (run.outcome, run.reply) == ("ok", "MOCK-REPLY second")
    assert "started afresh" in run.reason and "started afresh" in (await desk.entries("report"))[-1]
    await desk.check_ledger()


async def test_a_reply_that_comes_in_pieces_is_whole_and_the_log_shows_the_work(desk):
    run = await desk.wake("sh=git log --oneline;say=[SILENT]")
    assert (run.outcome, run.reply, run.reason) == ("silent", "[SILENT]", None)
    log = await desk.log(run)
    for shown in (
        f"To open this conversation: cd {desk.repo} && {desk.name} ",
        "git log",
        "Begin-the-app",
        "step: $",
    ):
        assert shown in log


@pytest.mark.parametrize("error", ["429", "529"])
async def test_work_that_meets_a_busy_provider_waits_and_goes_on_in_its_conversation(desk, error):
    key = await desk.start(f"loop=2;after=1;http={error};{BIG}", allow=["execute"], run_budget=Budget(usd=5))
    waiting = await desk.ended(key)
    assert waiting.outcome == "skipped", waiting.reason
    await desk.check_ledger()

    desk.mock.healed, before = True, len(desk.mock.requests)
    await desk.scheduler.clock.advance("5m")
    run = await desk.ended(key, attempt=2)
    assert (run.outcome, run.attempt) == ("ok", 2), run.reason
    assert "step-0" in next(each for each in desk.mock.requests[before:] if each.main).text
    await desk.check_ledger()


async def test_a_usage_limit_waits_for_its_stated_reset(desk):
    run = await desk.wake("http=limit", run_budget=Budget(usd=0.50))
    assert (run.outcome, run.usd) == ("skipped", 0), run.reason
    wait = (await desk.scheduler.get(run.series_id)).next_run_at - run.ended_at
    if desk.name == "gemini":  # its quota is for a day, which ends at midnight in California
        assert timedelta(0) < wait < timedelta(hours=25, minutes=1)
    else:
        assert timedelta(hours=2, minutes=58) < wait < timedelta(hours=3, minutes=2)


@pytest.mark.parametrize(("error", "fix"), [("401", "Sign in as"), ("quota", "Add credit")])
async def test_an_error_that_waiting_will_not_mend_fails_at_once_and_free(desk, error, fix):
    run = await desk.wake(f"http={error}", run_budget=Budget(usd=0.50))
    assert (run.outcome, run.usd) == ("failed", 0), run.reason
    assert fix in run.reason and fix in (await desk.entries("alert"))[0]


async def test_a_purge_erases_which_conversation_was_the_owners(desk):
    await desk.wake("tag=first", session="ops", owner="user-1")
    await desk.scheduler.purge("user-1")
    run = await desk.wake("tag=second", session="ops", owner="user-1")
    assert (run.outcome, run.reason) == ("ok", None) and "MOCK-REPLY first" not in last_request(desk)
