"""The files of docs/nightly-routine.md."""

import os
import plistlib
import re
import shlex
import shutil
import signal
import subprocess
from configparser import ConfigParser
from pathlib import Path

import pytest

from wakeful.adapters.cli.serve import EXIT_WITHIN, serve
from wakeful.kernel.settings import Settings
from wakeful.kernel.time.units import SECOND, duration

ROOT = Path(__file__).parents[3]
EXAMPLES = ROOT / "examples" / "nightly"
UNIT, PLIST = EXAMPLES / "wakeful.service", EXAMPLES / "local.wakeful.plist"


def service():
    unit = ConfigParser(interpolation=None)
    unit.read(UNIT)
    return unit["Service"]


def launchd():
    return plistlib.loads(PLIST.read_bytes())


def write_program(path, body):
    path.parent.mkdir(parents=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.fixture
def home(tmp_path, program):
    """A home folder as the page leaves it, with an agent that only its file of variables puts on PATH."""
    write_program(tmp_path / ".local/bin/wakeful", f'exec {shlex.join(program)} "$@"')
    write_program(tmp_path / "node/bin/claude", "exit 1")
    for folder in (".config/wakeful", "Library/Logs"):
        (tmp_path / folder).mkdir(parents=True)
    shutil.copy(EXAMPLES / "routines.toml", tmp_path / ".config/wakeful")
    (tmp_path / ".config/wakeful/env").write_text(f'PATH="{tmp_path}/node/bin"\n')
    return tmp_path


@pytest.mark.parametrize("file", sorted(EXAMPLES.iterdir()), ids=lambda file: file.name)
def test_the_page_shows_each_file_as_it_is(file):
    page = (ROOT / "docs" / "nightly-routine.md").read_text()
    assert file.read_text() in re.findall(r"^```\w+\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


def test_systemd_accepts_the_unit_without_a_remark(home):
    if (analyze := shutil.which("systemd-analyze")) is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("systemd-analyze is not installed")
    env = {"HOME": str(home), "XDG_RUNTIME_DIR": str(home)}
    checked = subprocess.run([analyze, "--user", "verify", UNIT], env=env, capture_output=True, text=True)
    assert (checked.returncode, re.findall(".*wakeful.*", checked.stderr)) == (0, [])


def test_both_run_the_same_serve_and_wait_longer_than_it_takes_to_stop(home):
    script = launchd()["ProgramArguments"][-1].replace("$HOME", str(home))
    _, command, *arguments = shlex.split(service()["ExecStart"].replace("%h", str(home)))
    assert shlex.split(script.partition("bin/wakeful")[2]) == [command, *arguments]
    with serve.make_context(command, arguments) as context:
        grace = duration(context.params["shutdown_grace"], "grace") + Settings().interrupt_grace
    assert grace / SECOND + EXIT_WITHIN < min(int(service()["TimeoutStopSec"]), launchd()["ExitTimeOut"])


def test_the_launchd_command_finds_the_agent_loads_the_routine_and_stops_on_sigterm(home):
    *shell, script = launchd()["ProgramArguments"]
    (log := home / "Library/Logs/wakeful.log").touch()
    child = subprocess.Popen([*shell, f"{script.rstrip()} --no-web"], env={"HOME": str(home)})
    try:
        while "Firing the schedules" not in log.read_text():
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(0.05)
    finally:
        child.send_signal(signal.SIGTERM)
        assert child.wait(60) == 0, log.read_text()
    assert "1 added" in log.read_text() and "Named agents: claude" in log.read_text()
