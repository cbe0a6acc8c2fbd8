import pytest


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
