import pytest

from wakeful import open_scheduler
from wakeful.adapters.sessions.stored import StoredTranscripts
from wakeful.testing import VirtualClock


@pytest.fixture
def clock():
    return VirtualClock(patience=30)


@pytest.fixture
def sessions():
    return StoredTranscripts()


@pytest.fixture
def db(tmp_path):
    return tmp_path / "schedules.db"


@pytest.fixture
def opened(db, sessions, clock):
    return lambda agent=None, **options: open_scheduler(db, agent, sessions=sessions, clock=clock, **options)
