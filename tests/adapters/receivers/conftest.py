import pytest

from tests.adapters.receivers.services import loopback_only, mail_server, service  # noqa: F401


@pytest.fixture
def mailbox():
    with mail_server() as opened:
        yield opened
