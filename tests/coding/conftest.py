"""The real coding agents against a mock model. Run these with `make test-agents`, or through `isolated`."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.coding import mocks, programs
from tests.coding.desk import Desk
from tests.coding.shell import Shell
from wakeful import open_scheduler
from wakeful.adapters.agents.coding import CODING_AGENTS
from wakeful.testing import VirtualClock


@pytest.fixture(scope="session", autouse=True)
def _cut_off():
    routes = (
        Path("/proc/net/route").read_text().splitlines()[1:]
        + Path("/proc/net/ipv6_route").read_text().splitlines()
    )
    if any("lo" not in route.split() for route in routes):
        pytest.exit("These tests start programs that call their makers. Run them with: make test-agents", 2)


@pytest.fixture
def anyio_backend():
    """The programs are slow to start, so only one test for each runs on trio too."""
    return "asyncio"


@pytest.fixture(params=CODING_AGENTS)
def name(request):
    return request.param


@pytest.fixture
def mock():
    with mocks.serving() as mock:
        yield mock


@pytest.fixture
def home(tmp_path, mock, monkeypatch):
    """A user who has all four set up, and nothing else in the environment."""
    home = tmp_path / "home"
    for path, text in programs.settings(mock.url).items():
        (home / path).parent.mkdir(parents=True)
        (home / path).write_text(text)
    environment = programs.environment(mock.url, home)
    for variable in os.environ.keys() - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(variable)
    for variable, value in environment.items():
        monkeypatch.setenv(variable, value)
    return home


@pytest.fixture
def repo(home):
    (repo := home / "src/app").mkdir(parents=True)
    (repo / "README").write_text("An app.\n")
    for command in (
        "init -q",
        "add README",
        "-c user.name=test -c user.email=test@example.com commit -qm Begin-the-app",
    ):
        subprocess.run(["git", *command.split()], cwd=repo, check=True)
    return repo


@pytest.fixture
async def desk(name, mock, home, repo, tmp_path):
    """A scheduler with default settings, and the agent as a plain `serve` would have it."""
    clock = VirtualClock(patience=0)
    agents = {name: CODING_AGENTS[name]()}
    async with open_scheduler(tmp_path / "schedules.db", agents=agents, clock=clock) as scheduler:
        yield Desk(scheduler, name, mock, home, repo)


@pytest.fixture
def shell(home, tmp_path):
    yield (shell := Shell(tmp_path / "schedules.db"))
    if shell.server is not None:
        with shell.server:
            shell.server.kill()
