import pytest

from tests.adapters.web.browsing import browser, page, phone, site  # noqa: F401
from tests.adapters.web.hosting import TOKEN, client_of, echo
from wakeful import open_scheduler
from wakeful.adapters.web import create_app


@pytest.fixture
async def scheduler(clock):
    async with open_scheduler(
        ":memory:", echo, clock=clock, monitors={"disk": lambda wake: "full"}
    ) as opened:
        yield opened


@pytest.fixture
def app(scheduler):
    return create_app(scheduler, auth=TOKEN)


@pytest.fixture
async def api(app):
    async with client_of(app) as client:
        yield client
