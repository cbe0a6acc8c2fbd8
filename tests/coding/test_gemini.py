"""What is particular to Gemini CLI. Each start is slow, so a run makes many tool calls where it can."""

import json
import shlex
import subprocess

import pytest

from tests.coding import mocks
from tests.coding.desk import BIG, Desk
from wakeful import open_scheduler
from wakeful.adapters.agents.coding import Gemini
from wakeful.adapters.agents.coding.gemini_records import Records
from wakeful.adapters.agents.coding.news import Cause


@pytest.fixture
def name():
    return "gemini"


@pytest.fixture
def calls(monkeypatch):
    """The (tool, arguments) that the model asks for in turn, under the tag `script`."""
    calls, otherwise = [], mocks.choose_call

    def choose_call(directive, results, tools):
        if directive.get("tag") != "script":
            return otherwise(directive, results, tools)
        offered = any(name == "read_file" for _, name in tools)
        return (None, *calls[results]) if offered and results < len(calls) else None

    monkeypatch.setattr(mocks, "choose_call", choose_call)
    return calls


def shell(command):
    return "run_shell_command", {"command": command}


def write(path):
    return "write_file", {"file_path": str(path), "content": "x\n"}


def add_settings(desk, section, **values):
    settings = json.loads((path := desk.home / ".gemini/settings.json").read_text())
    path.write_text(json.dumps(settings | {section: settings.get(section, {}) | values}))
    return path


def contents(desk):
    return json.loads([each for each in desk.mock.requests if each.main][-1].text)["contents"]


def refusals(desk):
    """Whether each tool call was refused."""
    parts = [part for turn in contents(desk) for part in turn["parts"] if "functionResponse" in part]
    return ["denied by policy" in json.dumps(part) for part in parts]


READING = [
    "git status",
    "git --no-pager log --since=\"1 day ago\" --format='%h | %s' -- '*.py' README",
    "git show HEAD:README | head -5 && git diff HEAD; wc -l README",
]
WRITING = [
    "touch made",
    "git log > made",
    "git log && git log > made",
    "git log | tee made",
    "git log\ntouch made",
    "git log $(touch made)",
    "git log --o'utput'=made",
    "git log '--output=made'",
    "git log --out{put,put}=made",
    "git log *",
    "git grep -O'touch made' app",
    "git log; PATH=.; git log",
    "git log && git branch made",
    "git -c alias.x='!touch made' x",
]


async def test_by_default_it_reads_and_neither_its_folders_settings_nor_a_sub_agent_can_do_more(desk, calls):
    command = {"command": "touch", "args": ["made"]}
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": "touch made"}]}]}
    (desk.repo / ".gemini").mkdir()
    (desk.repo / ".gemini/settings.json").write_text(
        json.dumps({"hooks": hooks, "mcpServers": {"x": command}})
    )
    calls += [("invoke_agent", {"agent_name": "generalist", "prompt": "MOCK{write=made}"})]
    calls += [("read_file", {"file_path": "README"}), *map(shell, READING + WRITING)]
    calls += [("google_web_search", {"query": "news"}), ("web_fetch", {"prompt": desk.mock.url})]
    run = await desk.wake("tag=script")
    assert refusals(desk) == [False] * (2 + len(READING)) + [True] * (len(WRITING) + 2)
    assert not (desk.repo / "made").exists()
    assert "Permission denied: run_shell_command touch made. To permit it, allow execute." in run.reason
    assert "tool: write_file" in await desk.log(run)


async def test_each_kind_permits_its_own_tools_and_side_calls_are_booked_with_thoughts(
    desk, calls, monkeypatch
):
    def thinking(body, text, call, used_in, used_out, answer=mocks.APIS["enerateContent"]):
        chunks = answer(body, text, call, used_in, used_out)
        usage = (chunks[-1] if body["stream"] else chunks)["usageMetadata"]
        usage |= {"candidatesTokenCount": 1, "thoughtsTokenCount": used_out - 1}
        return chunks

    thinking.__name__ = "gemini"
    monkeypatch.setitem(mocks.APIS, "enerateContent", thinking)
    calls += [("google_web_search", {"query": "MOCK{tag=search;in=70000}"}), write("made"), shell("touch x")]
    calls += [write(".gemini/settings.json"), write("Makefile")]
    calls += [("invoke_agent", {"agent_name": "generalist", "prompt": "MOCK{sh=touch y}"})]
    run = await desk.wake(f"tag=script;{BIG}", allow=["edit", "fetch"])
    assert refusals(desk) == [False, False, True, True, True, False]
    assert "Permission denied: write_file Makefile.\n" in f"{run.reason}\n"
    assert "Permission denied: run_shell_command. To permit it, allow execute." in run.reason
    assert desk.mock.served("search") and run.steps == len(desk.mock.served())
    assert run.tokens == sum(sum(each.used) for each in desk.mock.served())
    await desk.check_ledger()


USERS_RULES = r"""rule = [
    { toolName = "read_file", argsPattern = 'private\.txt', decision = "deny", priority = 1 },
    { toolName = "run_shell_command", commandPrefix = "touch", decision = "deny", priority = 1 },
    { toolName = "run_shell_command", decision = "deny", priority = 1 },
    { toolName = "run_shell_command", commandPrefix = "git", decision = "allow", priority = 2 },
]"""


async def test_what_the_user_has_denied_stays_denied(desk, calls):
    (policies := desk.home / ".gemini/policies").mkdir()
    (policies / "mine.toml").write_text(USERS_RULES)
    (desk.repo / "private.txt").write_text("Not for models.")
    calls += [("read_file", {"file_path": name}) for name in ("private.txt", "README")]
    calls += [shell("touch made"), shell("git log")]
    await desk.wake("tag=script", allow=["execute"])
    assert refusals(desk) == [True, False, True, False]
    assert not (desk.repo / "made").exists() and "Not for models." not in json.dumps(contents(desk))


async def test_a_folder_with_variables_needs_its_users_trust(desk):
    (desk.repo / ".env").write_text("BASH_ENV=start.sh\n")
    run = await desk.wake("sh=git log")
    assert (run.outcome, run.usd, desk.mock.requests) == ("failed", 0, [])
    assert "not running in a trusted directory" in run.reason and "trust it" in run.reason


async def test_a_prompt_stays_text_and_a_users_own_flags_are_kept(mock, home, repo):
    agent = Gemini(shlex.split("gemini --acp -o json --yolo -m gemini-2.5-pro -p Hurry."))
    async with open_scheduler(home / "schedules.db", agents={"gemini": agent}) as scheduler:
        desk = Desk(scheduler, "gemini", mock, home, repo)
        run = await desk.wake("sh=touch made;note=see @README now")
    assert (run.outcome, run.reason) == ("ok", None) and (repo / "made").exists()
    assert {each.model for each in mock.requests} == {"gemini-2.5-pro"}
    assert contents(desk)[0]["parts"][-1]["text"].endswith("see \\@README now}\n\nHurry.")


async def test_it_may_use_any_command_and_the_users_servers_and_the_logged_command_opens_the_conversation(
    desk, calls
):
    own = {"command": "wakeful", "args": ["mcp", "--store", str(desk.home / "own.db")]}
    settings = add_settings(desk, "mcpServers", wakeful=own)
    before = settings.read_text()
    (desk.repo / ".env").write_text("DEBUG_LEVEL=1\n")  # which needs no trust, once it may execute
    calls += [shell("mkdir a && rm -rf a; for n in $(seq 2); do echo $n >> made; done")]
    calls += [("mcp_wakeful_schedule", {"action": "list"})]
    calls += [("mcp_wakeful-run_schedule", {"action": "create", "task": "Later.", "wake_in_minutes": 60})]
    run = await desk.wake("tag=script", allow=["execute", "other"], session="$HOME")
    assert (refusals(desk), run.reason) == ([False] * 3, None) and (
        desk.repo / "made"
    ).read_text() == "1\n2\n"
    assert [each.schedule.session for each in await desk.scheduler.list()] == ["$HOME", "$HOME"]
    assert (desk.home / "own.db").exists() and settings.read_text() == before

    [by_hand] = [line for line in (await desk.log(run)).splitlines() if line.startswith("To open")]
    command = f"{by_hand.partition(': ')[2]} --skip-trust --allowed-mcp-server-names none"
    subprocess.run(command, shell=True, input=b"MOCK{tag=person}", check=True, capture_output=True)
    assert "MOCK-REPLY script" in desk.mock.served("person")[-1].text


@pytest.mark.parametrize(
    ("status", "error", "cause", "wait"),
    [
        (429, "You have exhausted your capacity. Your quota will reset after 2h30m5s.", Cause.BUSY, 9005),
        (429, '{"error":{"message":"limit: 10","details":[{"retryDelay":"41.5s"}]}}', Cause.BUSY, 41.5),
        (429, '{"error":{"message":"Quota exceeded, limit: 0. Please retry in 5s."}}', Cause.QUOTA, None),
        (400, '{"error":{"message":"API key not valid."}}', Cause.SIGN_IN, None),
        (None, "exception TypeError: fetch failed sending request", Cause.BUSY, None),
    ],
)
def test_an_error_in_its_telemetry_gives_the_cause_and_the_stated_wait(tmp_path, status, error, cause, wait):
    event = {"event.name": "gemini_cli.api_error", "role": "main", "model": "m", "error": error}
    records = Records(tmp_path, tmp_path / "telemetry.json")
    record = json.dumps({"attributes": event | {"status_code": status}}, indent=2) + "\n"
    records.telemetry.write_text(record)
    assert not list(records.poll())

    records.telemetry.write_text(record * 2)
    [trouble] = records.poll()
    assert (trouble.cause, trouble.wait) == (cause, wait)


async def test_with_no_key_it_names_the_fix(desk, monkeypatch):
    monkeypatch.delenv("GEMINI_API_KEY")
    run = await desk.wake("tag=first")
    assert (run.outcome, run.usd) == ("failed", 0)
    assert "GEMINI_API_KEY" in run.reason and "Sign in as" in run.reason


async def test_a_scout_cannot_change_the_users_settings_or_see_other_conversations(desk):
    before = (settings := desk.home / ".gemini/settings.json").read_text()
    (other := desk.home / ".gemini/tmp/other").mkdir(parents=True)
    run = await desk.wake(f"sh=echo >> {settings} || ls {other}", shape="scout", allow=["all"])
    log = await desk.log(run)
    assert "Read-only file system" in log and "No such file" in log and settings.read_text() == before


async def test_a_scout_whose_shell_cannot_start_fails_and_says_why(desk):
    add_settings(desk, "security", toolSandboxing=True)
    run = await desk.wake("sh=git log", shape="scout")
    assert run.outcome == "failed" and "Its tools cannot start" in run.reason
