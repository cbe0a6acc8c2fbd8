import json
import os
import shlex
import signal
import subprocess
import sys
import time

import pytest
from click.testing import CliRunner

from wakeful.adapters.cli import main

PROGRAM = [sys.executable, "-c", "from wakeful.adapters.cli import main; main(prog_name='wakeful')"]


class Cli:
    """Runs command lines in this process, on one store."""

    def __init__(self, store, **env):
        self.store = store
        self.env = {"WAKEFUL_STORE": str(store), **env}

    def __call__(self, line, *more, input=None):
        result = self.invoke(line, *more, input=input)
        assert result.exit_code == 0, result.output
        return result

    def invoke(self, line, *more, input=None):
        arguments = [*shlex.split(line), *map(str, more)]
        return CliRunner().invoke(main, arguments, input, self.env, catch_exceptions=False)

    def json(self, line, *more):
        return json.loads(self(line, *more, "--json").stdout)

    def refused(self, line, *more):
        result = self.invoke(line, *more)
        assert result.exit_code != 0 and result.stdout == "", result.output
        return result.stderr

    def with_env(self, **env):
        return Cli(self.store, **self.env | env)


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Cli(tmp_path / "schedules.db")


class Process:
    """A real `wakeful`, with stdout and stderr in one file."""

    def __init__(self, arguments, env, log):
        self.log = log
        with log.open("wb") as out:
            self.child = subprocess.Popen(
                [*PROGRAM, *arguments], env=os.environ | env, stdin=subprocess.DEVNULL, stdout=out, stderr=out
            )

    @property
    def output(self):
        return self.log.read_text()

    def wait_until(self, condition):
        deadline = time.monotonic() + 90
        while True:
            alive = self.child.poll() is None
            if found := condition():
                return found
            assert alive and time.monotonic() < deadline, self.output
            time.sleep(0.05)

    def wait_for(self, text):
        self.wait_until(lambda: text in self.output)

    def stop(self, number=signal.SIGTERM):
        self.child.send_signal(number)
        return self.child.wait(60)


@pytest.fixture
def start(cli, tmp_path):
    started = []

    def start(line, *more, **env):
        log = tmp_path / f"process-{len(started)}.log"
        started.append(Process([*shlex.split(line), *map(str, more)], cli.env | env, log))
        return started[-1]

    yield start
    for process in started:
        process.child.kill()
        process.child.wait()


@pytest.fixture
def program():
    return PROGRAM
