import os
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from tests.adapters.cli.history import play
from wakeful import Every, Schedule
from wakeful.adapters.cli import main


@pytest.mark.parametrize("line", ["schedule ls", "schedule runs", "status", "inbox", "inbox claim", "budget"])
def test_reading_a_missing_store_says_so_and_creates_nothing(cli, store, line):
    assert f"There is no store at {store}" in cli(line, "--store", store).stderr
    assert list(store.parent.iterdir()) == []


@pytest.mark.parametrize("line", ["schedule show x", "schedule pause x", "export", "simulate", "inbox ack x"])
def test_a_command_that_needs_a_store_does_not_make_one(cli, tmp_path, line):
    assert "There is no store" in cli.refused(line)
    assert list(tmp_path.iterdir()) == []


def test_the_flag_outranks_the_environment_wherever_it_is_typed(cli):
    cli("--store other.db schedule create --interval 1h --message x")
    assert len(cli.json("schedule ls --store other.db")) == 1
    assert not cli.store.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="the data folder follows XDG on Linux")
def test_the_default_store_is_private_and_in_the_data_folder(cli, tmp_path):
    cli.with_env(WAKEFUL_STORE="", XDG_DATA_HOME=str(tmp_path))("schedule create --interval 1h --message x")
    assert (tmp_path / "wakeful" / "schedules.db").stat().st_mode & 0o777 == 0o600


def test_a_damaged_store_is_named_and_left_alone(cli, store):
    store.write_text("not a store")
    assert str(store) in cli.refused("schedule ls --store", store)
    assert store.read_text() == "not a store"


def test_an_unknown_scheme_is_refused(cli):
    assert "'mysql' is not known" in cli.refused("--store mysql://localhost/db status")


def test_a_closed_pipe_is_quiet(cli, program):
    play(cli.store, [Schedule(Every("1h"), "x")] * 3)
    reader, writer = os.pipe()
    os.close(reader)
    for line in ("schedule ls --json", "export"):
        done = subprocess.run(
            program + line.split(), env=os.environ | cli.env, stdout=writer, stderr=subprocess.PIPE
        )
        assert done.stderr == b""
    os.close(writer)


def test_a_plain_command_loads_no_optional_package(cli):
    code = (
        "import sys; from wakeful.adapters.cli import main;"
        "main('schedule create --interval 1h --message x'.split(), standalone_mode=False);"
        "print(sorted({'starlette', 'mcp', 'psycopg', 'httpx2', 'pydantic', 'tomllib'} & set(sys.modules)))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | cli.env, capture_output=True, text=True
    )
    assert done.stdout.endswith("[]\n"), done.stderr


def test_every_command_has_examples_in_its_help(cli):
    for name, command in main.commands.items():
        for line in (name, *(f"{name} {inner}" for inner in getattr(command, "commands", ()))):
            assert "Examples:" in cli(line, "--help").stdout, line


def test_completion_offers_series_names(cli):
    cli("schedule create --name nightly --interval 1h --message x")
    assert "_WAKEFUL_COMPLETE=zsh_complete" in cli("completion zsh").stdout
    shell = cli.with_env(
        _WAKEFUL_COMPLETE="bash_complete", COMP_WORDS="wakeful schedule show ni", COMP_CWORD="3"
    )
    assert shell("").stdout == "plain,nightly\n"


def test_postgresql_is_not_created_by_reading_and_its_password_is_not_shown(cli, postgres_url):
    cli = cli.with_env(WAKEFUL_STORE=postgres_url)
    for _ in range(2):
        assert "There is no store at postgresql://" in cli("schedule ls").stderr
    cli("schedule create --name a --interval 1h --message x")
    assert [each["name"] for each in cli.json("schedule ls")] == ["a"]
    assert (
        "postgresql://" in (status := cli("status").output) and urlsplit(postgres_url).password not in status
    )
