import os
import subprocess
from pathlib import Path

import pytest

from tests.adapters.cli.history import play
from wakeful import Every, Schedule

ROUTINES = '[routines.a]\ninterval = "1h"\nprompt = "café"\n[routines.b]\ncron = "@daily"\nprompt = "two"\n'
ONLY_A = ROUTINES.partition("[routines.b]")[0]


def test_apply_says_what_it_changed_and_keeps_a_pause(cli, tmp_path):
    file = tmp_path / "routines.toml"
    file.write_text(ROUTINES, encoding="utf-8-sig", newline="\r\n")
    assert "2 added, 0 updated, 0 unchanged" in cli("apply", file).stdout
    cli("schedule pause b")
    file.write_text(ROUTINES.replace("two", "2"))
    applied = [(each["name"], each["change"], each["status"]) for each in cli.json("apply", file)]
    assert applied == [("a", "unchanged", "active"), ("b", "updated", "paused")]


def changes(cli, *arguments):
    return {each["name"]: (each["change"], each["status"]) for each in cli.json("apply", *arguments)}


def test_another_spelling_undoes_nothing_and_force_does(cli):
    Path("r.toml").write_text(ROUTINES + "metadata = { x = 1, y = 2 }")
    cli("apply r.toml")
    cli("schedule edit a --message edited")
    cli("schedule destroy b --yes")
    respelled = ROUTINES.replace('interval = "1h"', "every = 3600") + "metadata = { y = 2, x = 1 }"
    Path("r.toml").write_text(f'# A comment.\n[defaults]\ntimeout = "30m"\n{respelled}')
    assert "since their text has not changed: a, b" in cli("apply r.toml").stderr
    assert changes(cli, "r.toml") == {"a": ("kept", "active"), "b": ("kept", "destroyed")}
    assert changes(cli, "r.toml", "--force") == {"a": ("updated", "active"), "b": ("added", "active")}


def test_an_emptied_file_pauses_its_own_routines_and_says_so(cli):
    Path("r.toml").write_text(ROUTINES)
    Path("other.toml").write_text(ONLY_A.replace(".a]", ".other]"))
    cli("apply r.toml")
    cli("apply other.toml")
    Path("r.toml").write_text("")
    said = cli("apply r.toml")
    assert "2 paused" in said.stdout and "the file no longer has them: a, b" in said.stderr
    assert [each["name"] for each in cli.json("schedule ls --status active")] == ["other"]


@pytest.mark.parametrize("how", ["moved", "linked", "given an id"])
def test_a_file_is_known_under_a_new_name(cli, how):
    (old := Path("old.toml")).write_text(ROUTINES)
    cli("apply", old)
    old.write_text('id = "team"\n' * (how == "given an id") + ONLY_A)
    new = old if how == "given an id" else Path("new.toml")
    if new != old:
        old.rename(new) if how == "moved" else new.symlink_to(old)
    assert changes(cli, new) == {"a": ("unchanged", "active"), "b": ("paused", "paused")}


def test_a_second_file_that_shares_a_name_pauses_nothing_and_is_told(cli):
    Path("one.toml").write_text(ROUTINES)
    Path("two.toml").write_text(ONLY_A)
    cli("apply one.toml")
    assert "one.toml: a. Any other routines from there go on" in cli("apply two.toml").stderr
    assert cli.json("schedule ls --status paused") == []


@pytest.mark.parametrize(("head", "paused"), [("", []), ('id = "team"\n', ["b"])])
def test_stdin_pauses_only_with_an_id(cli, head, paused):
    cli("apply -", input=head + ROUTINES)
    cli("apply -", input=head + ONLY_A)
    assert [each["name"] for each in cli.json("schedule ls --status paused")] == paused


def test_apply_says_that_it_hosts_no_agent_and_what_is_missing(cli):
    Path("r.toml").write_text(f'{ONLY_A}cwd = "nowhere"\nagent = "bott"\n[agents.bot]\nexec = "cat"')
    said = cli("apply r.toml").stderr
    assert "Only `wakeful serve --load` hosts the file's agents (bot)" in said
    assert "No agent is known as 'bott'. Did you mean 'bot'?" in said
    assert f"No such folder here: {Path('nowhere').absolute()}" in said


def test_inside_a_run_only_changed_routines_are_checked_and_only_its_own_are_paused(cli):
    Path("r.toml").write_text(ONLY_A.replace(".a]", ".hosts]") + 'owner = "alice"')
    [parent] = cli.json("apply r.toml")
    agent = cli.with_env(WAKEFUL_KEY=f"{parent['id']}:1")
    Path("r.toml").write_text(ROUTINES)
    assert changes(agent, "r.toml") == {"a": ("added", "active"), "b": ("added", "active")}
    cli("schedule edit a --owner alice --shape scout")
    Path("r.toml").write_text(ONLY_A)
    assert changes(agent, "r.toml") == {"a": ("kept", "active"), "b": ("paused", "paused")}
    assert "shape: only the host" in agent.refused("apply r.toml --force")


@pytest.mark.parametrize("wrong", ["at = 2020-01-01", "intervall = 60", "interval = 60\nrun_budget = 50"])
def test_one_wrong_routine_is_named_and_none_is_applied(cli, tmp_path, wrong):
    cli("budget --daily 20")
    (tmp_path / "r.toml").write_text(f'{ROUTINES}[routines.third]\nprompt = "x"\n{wrong}')
    assert "'third'" in cli.refused("apply r.toml")
    assert cli.json("schedule ls") == []


def test_a_file_in_another_encoding_is_refused(cli, tmp_path):
    (tmp_path / "r.toml").write_text(ROUTINES, encoding="cp1252")
    assert "line 3 of the file is not UTF-8" in cli.refused("apply r.toml")


def test_export_and_import_move_a_whole_store(cli, tmp_path):
    play(cli.store, [Schedule(Every("10m"), "x", name="a")], minutes=25)
    cli("export backup.jsonl")
    assert (tmp_path / "backup.jsonl").stat().st_mode & 0o777 == 0o600
    cli("--store by-file.db import backup.jsonl")
    cli("--store by-pipe.json import", input=cli("export").stdout_bytes)
    for line in ("schedule ls", "schedule runs", "inbox", "budget"):
        assert (
            cli.json(line)
            == cli.json(line, "--store=by-file.db")
            == cli.json(line, "--store=by-pipe.json")
            != []
        )


def test_an_export_that_the_shell_redirects_is_private_too(cli, program, tmp_path):
    cli("budget --daily 5")
    with (file := tmp_path / "out.jsonl").open("wb") as out:
        file.chmod(0o644)
        subprocess.run([*program, "export"], env=os.environ | cli.env, stdout=out, check=True)
    assert file.stat().st_mode & 0o777 == 0o600


def test_export_replaces_no_file_unasked_and_never_the_store(cli, tmp_path):
    cli("budget --daily 5")
    (old := tmp_path / "old.jsonl").write_text("precious")
    assert "--force" in cli.refused("export", old)
    assert "the store itself" in cli.refused("export --force", cli.store)
    (tmp_path / "bad.db").write_text("not a store")
    cli.refused("export --store bad.db --force", old)
    assert old.read_text() == "precious"
    assert list(tmp_path.glob(".export-*")) == []
    cli("export --force", old)
    assert old.read_text().startswith("{")


def test_a_files_ceilings_are_applied_by_difference_and_before_its_routines(cli):
    def apply(monthly, *flags):
        Path("file.toml").write_text(
            f'[budgets.store]\ndaily = 500\n[budgets."owner:*"]\nmonthly = {monthly}\n'
            '[routines.dear]\ninterval = "1d"\nprompt = "x"\nrun_budget = 100'
        )
        told = cli("apply file.toml", *flags).stderr
        return cli.json("budget owner:user-1")["monthly"], told

    assert apply(5)[0] == {"usd": 5}
    assert "budget" not in apply('"$5.00"')[1]
    cli("budget owner:* --monthly 1")
    monthly, told = apply(5)
    assert monthly == {"usd": 1} and "stays as it was set by hand ($1.00)" in told
    assert apply(5, "--force")[0] == {"usd": 5}
    assert apply("{ runs = 9 }")[0] == {"usd": 5, "runs": 9}
    assert apply('"unlimited"')[0] == {}
    Path("file.toml").write_text("")
    cli("apply file.toml")
    assert cli.json("budget store")["daily"] == {"usd": 500}
