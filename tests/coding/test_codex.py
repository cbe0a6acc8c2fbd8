"""What is particular to Codex."""

import json
import shutil
import sys
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from tests.adapters.children import finished
from tests.coding import mocks
from tests.coding.desk import BIG, Desk, check_booked
from tests.coding.programs import INSTALLED
from wakeful import Budget, Every, Schedule, open_scheduler
from wakeful.adapters.agents.coding import Codex
from wakeful.adapters.agents.coding.codex import _trouble
from wakeful.adapters.agents.coding.news import Cause
from wakeful.adapters.agents.command import CommandAgent
from wakeful.testing import VirtualClock

PERMISSIVE = """
sandbox_mode = "danger-full-access"
web_search = "live"
[sandbox_workspace_write]
network_access = true
writable_roots = ["{home}"]
"""
PERMISSIVE_PROFILE = """
default_permissions = "mine"
[permissions.mine]
filesystem = {{":root" = "write"}}
network = {{enabled = true}}
"""
MCP_SERVER = """
import json, sys
RESULTS = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                   "serverInfo": {"name": "mine", "version": "1"}},
    "tools/list": {"tools": [{"name": "ping", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "pong-from-mine"}]},
}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": RESULTS[request["method"]]}), flush=True)
"""


@pytest.fixture
async def desk(mock, home, repo, tmp_path):
    """Without the `schedule` tool, which is slow to start."""
    agents = {"codex": Codex(tool=False)}
    async with open_scheduler(tmp_path / "s.db", agents=agents, clock=VirtualClock(patience=0)) as scheduler:
        yield Desk(scheduler, "codex", mock, home, repo)


@pytest.fixture
def script(monkeypatch):
    """Has the model make these calls under the tag `script`, each as (namespace, name, arguments)."""
    usual = mocks.choose_call

    def use(*calls):
        def choose(directive, results, tools):
            if directive.get("tag") != "script":
                return usual(directive, results, tools)
            return calls[results] if results < len(calls) else None

        monkeypatch.setattr(mocks, "choose_call", choose)

    return use


def configure(home, text):
    config = home / ".codex/config.toml"
    top, bracket, tables = config.read_text().partition("[")
    config.write_text(f"{top}{text}\n{bracket}{tables}")


def connecting_to(mock):
    return f"echo > /dev/tcp/127.0.0.1/{mock.server_port} && echo reached-$((1+1))"


async def run_with(agent, directive, **options):
    async with open_scheduler(":memory:", agent) as scheduler:
        schedule = Schedule(Every("1d"), f"MOCK{{{directive}}}", **options)
        return await finished(scheduler, await scheduler.add(schedule))


@pytest.mark.parametrize("settings", [PERMISSIVE, PERMISSIVE_PROFILE], ids=["sandbox mode", "profile"])
async def test_neither_settings_nor_an_earlier_turn_widen_what_it_may_do(desk, settings):
    configure(desk.home, settings.format(home=desk.home))
    attempt = f"sh=touch made ../outside || {connecting_to(desk.mock)}"
    await desk.wake("tag=first", session="ops", allow=["all"])
    run = await desk.wake(attempt, session="ops")
    assert "Read-only file system" in run.reason and not (desk.repo / "made").exists()
    await desk.wake(attempt, session="ops", allow=["edit"])
    assert (desk.repo / "made").exists() and not (desk.repo / "../outside").exists()
    assert "MOCK-REPLY first" in (seen := desk.mock.requests[-1].text) and "reached-2" not in seen


@pytest.mark.parametrize("allow", ["read", "fetch"])
async def test_only_fetch_offers_the_web(desk, allow):
    configure(desk.home, 'web_search = "live"')
    await desk.wake("", model="gpt-5.5", allow=[allow])
    offered = [tool["type"] for tool in json.loads(desk.mock.requests[0].text)["tools"]]
    assert ("web_search" in offered) == (allow == "fetch")


async def test_only_other_offers_the_users_mcp_tools(desk, script):
    server = (
        f"command = {json.dumps(sys.executable)}\nargs = {json.dumps(['-c', MCP_SERVER])}\nrequired = true"
    )
    configure(desk.home, f"[mcp_servers.mine]\n{server}")
    (desk.repo / ".codex").mkdir()
    (desk.repo / ".codex/config.toml").write_text(f"[mcp_servers.of_the_project]\n{server}")
    script((None, "exec", "text(await tools.mcp__mine__ping({}))"))
    refused = await desk.wake("tag=script", allow=["execute"])
    assert "allow other" in refused.reason and "pong-from-mine" not in await desk.log(refused)
    permitted = await desk.wake("tag=script", allow=["other"])
    assert permitted.reason is None and "pong-from-mine" in await desk.log(permitted)


async def test_a_file_that_speaks_of_a_refusal_is_not_one(desk):
    filler = "A line of some length, so that the output is cut.\n" * 300
    (desk.repo / "notes").write_text(f"{filler}bwrap: Operation not permitted\n{filler}")
    run = await desk.wake("sh=cat notes")
    assert (run.outcome, run.reason) == ("ok", None)
    assert "bwrap: Operation" in desk.mock.requests[-1].text


async def test_with_no_sandbox_a_failed_command_is_no_denial(repo):
    agent = CommandAgent(["codex", "exec", "--yolo"], cwd=repo)
    run = await run_with(agent, "sh=echo Operation not permitted && false")
    assert (run.outcome, run.steps, run.reason) == ("ok", 2, None)


async def test_a_denial_is_told_with_a_model_that_calls_tools_directly(desk):
    run = await desk.wake("sh=touch made", model="gpt-5.5")
    assert run.reason == (
        "Permission denied: exec_command (touch: cannot touch 'made': Read-only file system). "
        "To permit it, allow execute."
    )


async def test_the_users_own_flags_are_kept_unless_the_schedule_says_otherwise(repo, mock):
    flags = ["--search", "exec", "Be brief.", "-s", "workspace-write", "-m", "gpt-5.5", "--ephemeral"]
    agent = CommandAgent(["codex", *flags], cwd=repo)
    run = await run_with(agent, "sh=touch made", model="gpt-5.4", allow=["read"])
    assert "Permission denied" in run.reason and not (repo / "made").exists()
    assert mock.requests[0].model == "gpt-5.4" and '"type":"web_search"' not in mock.requests[0].text
    run = await run_with(agent, "tag=own;sh=touch made")
    assert (run.outcome, run.reason, run.steps, (repo / "made").exists()) == ("ok", None, 2, True)
    first = mock.served("own")[0]
    assert first.model == "gpt-5.5" and "Be brief." in first.text and '"type":"web_search"' in first.text


@pytest.mark.parametrize("subcommand", ["exec resume --last", "exec fork {id}", "review"])
async def test_the_users_own_subcommand_is_booked_for_its_own_calls(repo, home, mock, subcommand):
    first = await run_with(Codex(cwd=repo), f"tag=first;{BIG}")
    [file] = home.glob(".codex/sessions/**/*.jsonl")
    command = ["codex", *subcommand.format(id=file.stem[-36:]).split()]
    run = await run_with(CommandAgent(command, cwd=repo), f"tag=second;loop=1;{BIG}")
    assert (run.reply, run.reason, run.steps) == ("MOCK-REPLY second", None, 2)
    assert ("MOCK-REPLY first" in mock.served("second")[0].text) == (subcommand != "review")
    check_booked(mock, first.usd + run.usd)


async def test_compaction_is_booked(desk):
    configure(desk.home, "model_auto_compact_token_limit = 40000")
    await desk.wake(BIG, session="ops")
    run = await desk.wake("", session="ops")
    assert run.steps == 2 and len(desk.mock.served()) == 3
    await desk.check_ledger()


async def test_a_sub_agent_of_an_earlier_run_is_booked_for_its_new_work_alone(desk, script):
    await desk.wake(f"sub=1;{BIG}", session="ops")
    script(
        ("collaboration", "followup_task", {"target": "part", "message": f"MOCK{{tag=again;loop=1;{BIG}}}"}),
        ("collaboration", "wait_agent", {"timeout_ms": 60_000}),
    )
    await desk.wake("tag=script", session="ops")
    assert len(desk.mock.served("again")) == 2
    await desk.check_ledger()


async def test_without_its_files_a_runaway_is_bounded_by_steps_and_is_not_free(repo, mock, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    shutil.copy(Path.home() / ".codex/config.toml", elsewhere)
    agent = Codex(["sh", "-c", f'CODEX_HOME={elsewhere} exec "$0" "$@"', "codex"], cwd=repo)
    run = await run_with(agent, "loop=60", run_budget=Budget(usd=0.50, steps=2))
    assert run.outcome == "over_budget" and "was not understood" in run.reason
    assert len(mock.served()) < 30 and run.usd >= 0.50


async def test_a_scout_that_may_only_read_has_a_shell_but_no_network_and_no_other_conversation(desk):
    await desk.wake("tag=private")
    search = "grep -rl MOCK-REPLY.priv[a]te ~/.codex $CODEX_HOME/sessions/"
    run = await desk.wake(f"sh=git log --oneline && {search} || {connecting_to(desk.mock)}", shape="scout")
    log = await desk.log(run)
    assert "Begin-the-app" in log and "reached-2" not in log and "rollout-" not in log
    assert run.outcome == "ok" and "Operation not permitted" in run.reason


async def test_a_session_goes_on_into_the_fence_and_out_of_it(desk):
    for session, shapes in {"a": ("ship", "scout", "scout", "ship"), "b": ("scout", "ship", "scout")}.items():
        for turn, shape in enumerate(shapes):
            run = await desk.wake(f"tag={session}{turn}", session=session, shape=shape)
            assert (run.outcome, run.reason) == ("ok", None)
            assert all(
                f"MOCK-REPLY {session}{earlier}" in desk.mock.requests[-1].text for earlier in range(turn)
            )
    await desk.check_ledger()


async def test_a_run_whose_sandbox_cannot_start_fails_and_says_why(repo):
    """With /proc read-only, no further user namespace can be set up."""
    within = ["bwrap", "--dev-bind", "/", "/", "--unshare-user", "--remount-ro", "/proc", "codex"]
    run = await run_with(Codex(within, cwd=repo), "sh=git log")
    assert run.outcome == "failed" and "bwrap: " in run.reason and "tools cannot start" in run.reason


async def test_a_run_whose_script_host_is_missing_fails_and_says_why(repo):
    [host] = INSTALLED.parent.glob("@openai/codex-*/vendor/*/bin/codex-code-mode-host")
    within = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", "/dev/null", host, "codex"]
    run = await run_with(Codex(within, cwd=repo), "sh=git log", allow=["execute"])
    assert run.outcome == "failed" and "tools cannot start" in run.reason


async def test_it_works_outside_a_git_repository(desk):
    shutil.rmtree(desk.repo / ".git")
    assert (await desk.wake("")).outcome == "ok"


async def test_with_no_key_it_says_how_to_sign_in(desk, monkeypatch):
    monkeypatch.delenv("MOCK_OPENAI_KEY")
    run = await desk.wake("")
    assert (run.outcome, run.usd) == ("failed", 0)
    assert "MOCK_OPENAI_KEY" in run.reason and "codex login" in run.reason


async def test_with_no_connection_the_run_waits_and_the_program_does_not(desk):
    with mocks.serving() as gone:
        pass
    config = desk.home / ".codex/config.toml"
    config.write_text(config.read_text().replace(desk.mock.url, gone.url))
    run = await desk.wake("")
    assert (run.outcome, run.usd) == ("skipped", 0) and "Connection failed" in run.reason


def test_a_reset_on_another_day_is_waited_for():
    reset = datetime(datetime.now().year + 2, 3, 22, 0, 5)
    trouble = _trouble(f"You've hit your usage limit. Try again at Mar 22nd, {reset.year} 12:05 AM.")
    until = datetime.fromtimestamp(datetime.now().timestamp() + trouble.wait)
    assert trouble.cause is Cause.BUSY and timedelta(0) < until - reset < timedelta(minutes=2)
