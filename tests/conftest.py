import os

import pytest

from wakeful.actors.virtual_clock import VirtualClock

pytest_plugins = ["tests.postgres"]

for name in [name for name in os.environ if name.startswith("WAKEFUL_")]:
    del os.environ[name]
os.environ.update(DO_NOT_TRACK="1", OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false")


@pytest.fixture(params=["asyncio", "trio"])
def anyio_backend(request):
    return request.param


@pytest.fixture
def clock():
    """Starts at 2031-01-01 00:00 UTC, a Wednesday."""
    return VirtualClock()


@pytest.fixture(params=["schedules.db", "queue.json"])
def store(request, tmp_path):
    """The path of each kind of file store."""
    return tmp_path / request.param
