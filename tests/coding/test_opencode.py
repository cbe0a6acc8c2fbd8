"""What is particular to opencode. It is slow to start, so each start shows several things."""

import json
from datetime import timedelta

import pytest

from tests.adapters.children import finished
from tests.coding import mocks
from tests.coding.desk import BIG, Lingerer
from wakeful import Budget, Every, Schedule, open_scheduler
from wakeful.adapters.agents.coding import OpenCode


@pytest.fixture
def name():
    return "opencode"


def configure(home, **settings):
    (home / ".config/opencode/config.json").write_text(json.dumps(settings))


def script(monkeypatch, **calls_by_tag):
    """Has the model make these calls, as (tool, arguments), and then reply."""

    def choose(directive, results, tools):
        calls = calls_by_tag.get(directive.get("tag"), [])
        return (None, *calls[results]) if tools and results < len(calls) else None

    monkeypatch.setattr(mocks, "choose_call", choose)


def shell(command):
    return "bash", {"command": command}


def patch(change):
    return "apply_patch", {"patchText": f"*** Begin Patch\n*** {change}\n*** End Patch"}


def sub_agent(directive):
    return "task", mocks.SUB_AGENTS["task"](f"MOCK{{{directive}}}")


def use_openai(desk, **settings):
    options = {"baseURL": f"{desk.mock.url}/v1", "apiKey": "{env:MOCK_OPENAI_KEY}"}
    configure(desk.home, provider={"openai": {"options": options}}, **settings)
    return "openai/gpt-5.4"


async def run_with(agent, directive, **options):
    async with open_scheduler(":memory:", agent) as scheduler:
        series = await scheduler.add(Schedule(Every("1d"), f"MOCK{{{directive}}}", **options))
        return await finished(scheduler, series)


async def test_allow_holds_where_its_own_rules_would_not(desk, monkeypatch):
    (desk.repo / "link").symlink_to(desk.home)
    configure(desk.home, permission="allow", agent={"general": {"permission": "allow"}})
    refused = [
        shell("git log && git log > made"),
        shell("> made"),
        ("write", {"filePath": "link/made", "content": ""}),
        ("write", {"filePath": ".git/hooks/made", "content": ""}),
        ("webfetch", {"url": desk.mock.url}),
    ]
    script(monkeypatch, main=[sub_agent("tag=sub")], sub=refused)
    run = await desk.wake("tag=main", allow=["edit"])
    assert (run.outcome, run.reply) == ("ok", "MOCK-REPLY main")
    assert run.reason.count("Permission denied") == len(refused) and "allow fetch" in run.reason
    assert not list(desk.home.rglob("made"))


async def test_a_stop_in_a_sub_agents_tool_books_its_call_and_the_one_that_started_it(desk, monkeypatch):
    lingerer = Lingerer()
    script(monkeypatch, main=[sub_agent(f"tag=sub;{BIG}")], sub=[shell(lingerer.command)])
    key = await desk.start(f"tag=main;{BIG}", allow=["execute"])
    await lingerer.until(2)
    await desk.scheduler.stop(key)
    run = await desk.ended(key)
    assert run.steps == len(desk.mock.requests) == 2
    await desk.check_ledger()


async def test_the_users_flags_and_settings_are_kept_and_a_compaction_is_booked_but_no_reply(repo, mock):
    theirs = json.dumps({"permission": {"bash": "ask"}})
    command = [
        "opencode",
        "run",
        "Be brief.",
        "--format",
        "default",
        "--auto",
        "-m",
        "anthropic/claude-haiku-4-5",
    ]
    agent = OpenCode(command, cwd=repo, env={"OPENCODE_CONFIG_CONTENT": theirs})
    run = await run_with(
        agent, "in=190000;sh=printenv OPENCODE_CONFIG_CONTENT npm_config_fetch_retries > made"
    )
    assert (run.outcome, run.reply, run.reason) == ("ok", "MOCK-REPLY untagged", None)
    assert (repo / "made").read_text() == f"{theirs}\n"
    assert "haiku" in mock.requests[0].model and "Be brief." in mock.requests[0].text
    assert [each.main for each in mock.requests] == [True, False, True]
    assert run.tokens == sum(sum(each.used) for each in mock.requests)


async def test_patches_stay_in_the_folder_and_a_reset_in_a_sub_agents_answer_is_waited_for(desk, monkeypatch):
    patches = [
        patch("Add File: made\n+x"),
        patch("Update File: README\n*** Move to: ../moved\n@@\n-An app.\n+Gone."),
    ]
    script(monkeypatch, main=[*patches, sub_agent("http=limit")])
    run = await desk.wake("tag=main", model=use_openai(desk, permission="ask"), allow=["edit"])
    assert (desk.repo / "made").exists() and not (desk.repo / "../moved").exists()
    wait = (await desk.scheduler.get(run.series_id)).next_run_at - run.ended_at
    assert timedelta(hours=2, minutes=58) < wait < timedelta(hours=3, minutes=2)
    await desk.check_ledger()


async def test_a_scout_has_its_key_but_no_other_conversations_and_fails_without_a_shell(desk, monkeypatch):
    (desk.repo / ".opencode").mkdir()
    (data := desk.home / ".local/share/opencode").mkdir(parents=True)
    (data / "opencode.db").write_text("other-conversations")
    (broken := desk.repo / "sh").write_text("#!/missing\n")
    broken.chmod(0o755)
    script(monkeypatch, main=[("read", {"filePath": str(data / "opencode.db")}), shell("git log")])
    run = await desk.wake("tag=main", model=use_openai(desk, shell=str(broken)), shape="scout", allow=["all"])
    assert run.outcome == "failed" and "its shell did not start" in run.reason
    assert "File not found" in desk.mock.requests[1].text


async def test_without_the_plugin_it_has_no_tools_and_is_not_free(repo, mock):
    agent = OpenCode(["sh", "-c", 'export OPENCODE_PURE=1; exec "$0" "$@"', "opencode"], cwd=repo)
    run = await run_with(agent, "sh=touch made", run_budget=Budget(usd=0.50))
    assert run.outcome == "failed" and "did not load wakeful's plugin" in run.reason and run.estimated
    assert [each.main for each in mock.requests] == [False]


@pytest.mark.parametrize(
    ("flags", "env", "cause"),
    [
        (["--pure"], {}, "--pure"),
        (["--attach", "http://127.0.0.1:4096"], {}, "--attach"),
        ([], {"OPENCODE_CONFIG_CONTENT": "[]"}, "must be a JSON object"),
    ],
)
async def test_what_would_keep_the_plugin_out_is_refused(repo, mock, flags, env, cause):
    run = await run_with(OpenCode(["opencode", "run", *flags], cwd=repo, env=env), "")
    assert run.outcome == "failed" and cause in run.reason and not mock.requests
