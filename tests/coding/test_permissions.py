"""`allow` means the same for every program, whatever the user's own settings permit. So does a scout."""

import pytest


@pytest.fixture(autouse=True)
def _permissive_user(desk):
    for path, text in desk.program.permissive.items():
        (desk.home / path).parent.mkdir(parents=True, exist_ok=True)
        (desk.home / path).write_text(text)


@pytest.mark.parametrize(
    "directive", ["sh=git log --output=made", "write={repo}/made"], ids=["shell", "edit"]
)
async def test_by_default_it_only_reads_and_a_denial_is_told(desk, directive):
    run = await desk.wake(directive.format(repo=desk.repo), session="ops")
    assert not (desk.repo / "made").exists()
    assert (run.outcome, run.reply) == ("ok", "MOCK-REPLY untagged")
    assert "Permission denied" in run.reason
    assert await desk.entries("report") == [f"{run.reply}\n\n{run.reason}"]


async def test_edit_changes_files_in_its_folder_and_no_others(desk):
    run = await desk.wake(f"write={desk.repo}/made", allow=["edit"])
    assert (desk.repo / "made").exists() and run.reason is None
    await desk.wake(f"write={desk.home}/made", allow=["edit"])
    assert not (desk.home / "made").exists()


async def test_execute_runs_any_command_with_the_facts_of_its_run(desk):
    run = await desk.wake("sh=printenv WAKEFUL_NAME > made", allow=["execute"], name="nightly")
    assert (desk.repo / "made").read_text() == "nightly\n" and run.reason is None


async def test_the_schedule_tool_works_and_what_it_makes_works_like_its_maker(desk):
    run = await desk.wake("mcp=once", session="ops")
    assert (run.outcome, run.reason) == ("ok", None)
    [made] = [each for each in await desk.scheduler.list() if each.id != run.series_id]
    assert made.lineage == (run.series_id,)
    assert (made.schedule.agent, made.schedule.cwd, made.schedule.session) == (
        desk.name,
        str(desk.repo),
        "ops",
    )


async def test_a_scout_reads_its_folder_sees_no_secret_and_keeps_its_conversation(desk, monkeypatch):
    (desk.home / ".netrc").write_text("secret-in-a-file")
    monkeypatch.setenv("DEPLOY_KEY", "secret-in-a-variable")
    look = f"git log --oneline && cat {desk.home}/.netrc || env && touch made"
    options = {"shape": "scout", "allow": ["all"], "session": "ops", "agent": desk.name}
    run = await desk.wake(f"tag=first;sh={look}", **options)
    assert run.outcome == "ok", run.reason
    seen = desk.mock.served("first")[-1].text
    assert "Begin-the-app" in seen and "WAKEFUL_KEY" in seen and "secret-in-a" not in seen
    assert not (desk.repo / "made").exists()

    await desk.wake("tag=second", **options)
    assert "MOCK-REPLY first" in [each for each in desk.mock.served("second") if each.main][-1].text
    await desk.check_ledger()
