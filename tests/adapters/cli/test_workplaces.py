"""--agent, --cwd, --model, --allow and --worktree."""

import subprocess
from datetime import UTC, datetime

import pytest

from tests.adapters.cli.history import play
from wakeful import Every, Schedule
from wakeful.adapters.cli.workplaces import unhosted
from wakeful.kernel.model.snapshots import Node

CREATE = "schedule create --interval 1h --message review --name nightly"


def git(folder, *arguments):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    subprocess.run(["git", "-C", folder, *identity, *arguments], check=True, capture_output=True)


def test_a_coding_agent_works_in_the_present_folder_and_only_reads(cli, tmp_path):
    result = cli(f"{CREATE} --agent claude --run-budget 0.50")
    assert f"In        {tmp_path}\n" in result.stdout and "May       read only" in result.stdout
    assert "at most" not in result.stdout and "Warning" not in result.stderr
    assert cli.json("schedule show nightly")["schedule"]["cwd"] == str(tmp_path)
    assert "; claude; " in cli("schedule ls").stdout


def test_the_options_are_stored_shown_and_kept_by_an_edit(cli, tmp_path):
    (app := tmp_path / "app").mkdir()
    git(app, "init")
    git(app, "commit", "--allow-empty", "-m", "first")
    cli(f"{CREATE} --agent claude --cwd app --model haiku --allow execute,edit --allow fetch --worktree")
    stored = cli.json("schedule edit nightly --interval 2h --agent claude")["schedule"]
    assert (stored["cwd"], stored["allow"], stored["worktree"]) == (
        str(app),
        ["edit", "execute", "fetch"],
        True,
    )
    shown = cli("schedule show nightly").stdout
    assert all(part in shown for part in ("haiku", f"git worktree of {app}", "read, edit, execute, fetch"))
    assert "read only" in cli("schedule edit nightly --unset allow").stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--cwd gone", "does not exist"),
        ("--worktree", "not in a git repository"),
        ("--allow write", "'edit'"),
    ],
)
def test_a_wrong_workplace_is_refused_with_the_fix(cli, flags, message):
    assert message in cli.refused(f"{CREATE} {flags}")
    assert not cli.store.exists()
    cli(CREATE)
    assert message in cli.refused(f"schedule edit nightly {flags}")


def test_an_agent_that_nothing_hosts_is_warned_of_with_the_nearest(cli):
    assert "Did you mean 'claude'?" in cli(f"{CREATE} --agent cluade").stderr
    nodes = [Node("n", "host", 1, datetime.now(UTC), 1, 0, ("reviewer",))]
    assert unhosted("reviewer", nodes) is None
    assert "Did you mean 'reviewer'?" in unhosted("reviwer", nodes)
    assert "Install claude" in unhosted("claude", nodes)


def test_series_that_name_agents_are_simulated(cli):
    cli(f"{CREATE} --agent claude")
    assert cli.json("simulate --days 1")["runs"] == 24


def test_inside_a_run_the_workplace_is_inherited_and_cannot_be_chosen_or_borrowed(cli, tmp_path):
    own = {"agent": "coder", "model": "small", "cwd": tmp_path, "allow": ["edit"], "owner": "ada"}
    parent, _ = play(
        cli.store,
        [
            Schedule(Every("1h"), "x", **own),
            Schedule(Every("1h"), "x", name="wider", **own | {"allow": "all"}),
        ],
    )
    inside = cli.with_env(WAKEFUL_KEY=f"{parent.id}:1")
    made = inside.json(CREATE)["schedule"]
    assert [made[name] for name in own] == ["coder", "small", str(tmp_path), ["edit"], "ada"]
    assert inside.json("schedule edit nightly --message other")["schedule"] == made | {"prompt": "other"}
    assert inside.json(CREATE)["schedule"] == made
    for flags in ("--cwd /", "--allow all", "--worktree", "--agent claude"):
        for line in (CREATE, "schedule edit nightly"):
            assert "host" in inside.refused(f"{line} {flags}")
    for name in ("cwd", "allow", "agent"):
        assert "host" in inside.refused(f"schedule edit nightly --unset {name}")
    assert "only the host" in inside.refused("schedule edit wider --message other")
    assert "only the host" in inside.refused("schedule edit wider --interval 2h")
    assert inside.json("schedule pause wider")["schedule"]["allow"] == ["all"]
