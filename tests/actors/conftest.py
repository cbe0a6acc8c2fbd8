from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(params=["schedules.db", "queue.json", "postgres"])
def store(request, tmp_path):
    """Each kind of store."""
    return (
        request.getfixturevalue("postgres_url") if request.param == "postgres" else tmp_path / request.param
    )


@pytest.fixture(params=["schedules.db", "queue.json"])
def file_store(request, tmp_path):
    """Each kind of store on which one process fires and the others stand by."""
    return tmp_path / request.param


def pytest_collection_modifyitems(items):
    """A store is synchronous and cannot tell the event loops apart, so here trio runs on SQLite alone."""

    def repeats(item):
        given = getattr(getattr(item, "callspec", None), "params", {})
        on_another_store = {given.get("store"), given.get("file_store")} & {"queue.json", "postgres"}
        return item.path.is_relative_to(HERE) and on_another_store and given.get("anyio_backend") == "trio"

    items[:] = [item for item in items if not repeats(item)]
