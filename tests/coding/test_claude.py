"""What is particular to Claude Code, and what the shared machinery does that one program is enough to show."""

import re
import subprocess
from datetime import timedelta

import pytest

from tests.adapters.children import finished
from tests.coding.desk import BIG
from wakeful import Budget, Every, Schedule, open_scheduler
from wakeful.adapters.agents.acp import AcpAgent
from wakeful.adapters.agents.coding import ClaudeCode
from wakeful.adapters.agents.command import CommandAgent
from wakeful.adapters.agents.pricing import Price
from wakeful.adapters.agents.session_files import SessionFiles


@pytest.fixture
def name():
    return "claude"


async def run_with(agent, directive, store=":memory:", **options):
    async with open_scheduler(store, agent) as scheduler:
        return await finished(
            scheduler, await scheduler.add(Schedule(Every("1d"), f"MOCK{{{directive}}}", **options))
        )


async def test_the_users_own_flags_are_kept(repo, mock, tmp_path):
    flags = ["-p", "Be brief.", "--output-format=json", "--allowedTools", "Bash", "--model", "sonnet"]
    run = await run_with(CommandAgent(["claude", *flags], cwd=repo), "sh=touch made", tmp_path / "s.db")
    assert (run.outcome, run.reason, (repo / "made").exists()) == ("ok", None, True)
    assert "sonnet" in mock.requests[0].model and "Be brief." in mock.requests[0].text


async def test_a_schedules_own_model_and_allow_come_before_the_users_flags(repo, mock):
    agent = CommandAgent(["claude", "--allowedTools", "Bash", "--model", "sonnet"], cwd=repo)
    run = await run_with(agent, "sh=touch made", model="haiku", allow=["read"])
    assert run.reason == "Permission denied: Bash touch made. To permit it, allow execute."
    assert "haiku" in mock.requests[0].model and not (repo / "made").exists()


async def test_a_reply_through_exec_may_still_be_a_structured_result(repo, monkeypatch):
    monkeypatch.setattr("tests.coding.mocks.DIRECTIVE", re.compile(r"MOCK\{(.*)\}"))
    run = await run_with(
        CommandAgent(["claude", "-p"], cwd=repo), 'say={"wakeful": "failed", "result": "No tests."}'
    )
    assert (run.outcome, run.reason) == ("failed", "No tests.")


async def test_its_own_budget_flag_stops_it_where_our_price_is_too_low(repo, mock):
    agent = ClaudeCode(cwd=repo, prices=Price(0.001, 0.001))
    run = await run_with(agent, f"loop=60;{BIG}", run_budget=Budget(usd=0.50))
    assert "maximum budget" in run.reason and len(mock.served()) == 2


async def test_a_model_with_no_known_price_is_estimated_until_its_own_figure_comes(desk):
    run = await desk.wake(f"loop=1;{BIG}", model="claude-future-9")
    log = await desk.log(run)
    assert log.count("step: cost unknown") == run.steps == 2
    assert f"own figure is ${run.usd:.2f}" in log and not run.estimated and run.tokens == 108_000


async def test_a_subscriptions_limit_waits_for_its_reset(desk, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-not-a-token")
    run = await desk.wake("http=limit")
    wait = (await desk.scheduler.get(run.series_id)).next_run_at - run.ended_at
    assert timedelta(hours=2, minutes=58) < wait < timedelta(hours=3, minutes=2)


async def test_with_no_key_it_says_how_to_sign_in(desk, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    run = await desk.wake("")
    assert (run.outcome, run.usd) == ("failed", 0) and "claude auth login" in run.reason


async def test_edit_does_not_reach_the_files_that_start_commands(desk):
    run = await desk.wake(f"write={desk.repo}/.git/hooks/post-commit", allow=["edit"])
    assert "Permission denied" in run.reason and not (desk.repo / ".git/hooks/post-commit").exists()


async def test_with_no_network_it_waits(desk, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:9")
    run = await desk.wake("", run_budget=Budget(usd=0.50))
    assert (run.outcome, run.usd) == ("skipped", 0) and "out of reach" in run.reason


async def test_a_path_in_a_prompt_is_text(desk):
    (desk.repo / "notes").write_text("not-asked-for")
    await desk.wake("say= @notes ")
    assert "not-asked-for" not in desk.mock.requests[0].text


async def test_a_session_goes_on_from_one_worktree_to_the_next_and_changed_ones_are_named(desk):
    options = {"session": "ops", "worktree": True, "allow": ["execute"]}
    first, second = (
        await desk.wake("tag=first;sh=touch made", **options),
        await desk.wake("tag=second", **options),
    )
    assert "MOCK-REPLY first" in desk.mock.served("second")[0].text
    listed = subprocess.run(["git", "worktree", "list"], cwd=desk.repo, capture_output=True, text=True).stdout
    [_, kept] = [line.split()[0] for line in listed.splitlines()]
    assert kept in first.reason and second.reason is None and not (desk.repo / "made").exists()


async def test_a_conversation_that_the_release_began_over_acp_goes_on(repo, mock, tmp_path):
    """Its id is in a file of that protocol's, and the wrapper keeps it where Claude Code does."""
    id = "0b1f6c1e-3f0e-4c57-9d0a-5a7c1f2e9b44"
    begin = ["claude-agent-acp", "--cli", "-p", "--session-id", id]
    subprocess.run(begin, input=b"MOCK{tag=first}", cwd=repo, check=True)
    async with SessionFiles(tmp_path / "state", "acp").in_turn("ops") as file:
        await file.write({"id": id, "usd": {}, "tokens": {}, "full": False})
    run = await run_with(
        AcpAgent(["claude-agent-acp"], state=tmp_path / "state", cwd=repo), "tag=second", session="ops"
    )
    assert "MOCK-REPLY first" in mock.served("second")[0].text
    assert run.usd == pytest.approx(sum(each.usd for each in mock.served("second")))
