import os
import subprocess

import pytest

from tests.adapters.cli.history import play
from wakeful import Every, Schedule

ROUTINES = '[routines.a]\ninterval = "1h"\nprompt = "café"\n[routines.b]\ncron = "@daily"\nprompt = "two"\n'


def test_apply_says_what_it_changed_and_keeps_a_pause(cli, tmp_path):
    file = tmp_path / "routines.toml"
    file.write_text(ROUTINES, encoding="utf-8-sig", newline="\r\n")
    assert "2 added, 0 updated, 0 unchanged" in cli("apply", file).stdout
    cli("schedule pause b")
    file.write_text(ROUTINES.replace("two", "2"))
    applied = [(each["name"], each["change"], each["status"]) for each in cli.json("apply", file)]
    assert applied == [("a", "unchanged", "active"), ("b", "updated", "paused")]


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
