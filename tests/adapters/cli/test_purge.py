import os
import pty
import re
import subprocess
from pathlib import Path

import pytest

from tests.adapters.cli.history import play
from wakeful import Every, Schedule


@pytest.fixture
def two_owners(cli):
    play(cli.store, [Schedule(Every("10m"), "x", owner=f"user-{n}") for n in (1, 2)], minutes=25)


def owners(cli):
    return [series["schedule"]["owner"] for series in cli.json("schedule ls")]


def test_a_script_must_say_yes(cli, two_owners):
    assert "Add --yes" in cli.refused("purge user-1")
    purged = cli.json("purge user-1 --yes")
    assert (purged["series"], purged["runs"], owners(cli)) == (1, 2, ["user-2"])
    assert cli.json("budget store")["spent_total"]["usd"] == 0.4
    assert "has nothing of user-1" in cli("purge user-1 --yes").stdout


@pytest.mark.parametrize(("answer", "left"), [(b"\n", ["user-1", "user-2"]), (b"y\n", ["user-2"])])
def test_a_terminal_is_asked(cli, program, two_owners, answer, left):
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal, "rb") as stdin:
        keys.write(answer)
        command = [*program, "purge", "user-1"]
        done = subprocess.run(command, stdin=stdin, env=os.environ | cli.env, capture_output=True, text=True)
    assert "Erase all of user-1" in done.stderr and owners(cli) == left


@pytest.mark.parametrize("flags", ["", "--transcripts schedules.db.transcripts"])
def test_what_a_stopped_serve_kept_is_erased_too(cli, start, flags):
    def holders():
        return [path for path in Path().rglob("*") if path.is_file() and b"secret" in path.read_bytes()]

    cli("schedule create --name job --at 'in 0s' --message secret --owner user-1 --session chat-1")
    server = start(f"serve --no-web {flags}")
    server.wait_until(lambda: re.search("job +ok", server.output))
    assert server.stop() == 0 and "secret" in cli("session show chat-1").stdout
    assert "1 session" in cli("purge user-1 --yes").stdout
    assert holders() == []
