import pytest

from tests.released.cases import copy_case, restore

pytest.register_assert_rewrite("tests.released.comparing")


@pytest.fixture(params=["sqlite", "queue", "postgres"])
def kind(request):
    return request.param


@pytest.fixture
def released(kind, request, tmp_path):
    """A copy of the store of this kind that the released code wrote."""
    if kind == "postgres":
        return restore(request.getfixturevalue("postgres_url"))
    return copy_case(kind, tmp_path)


@pytest.fixture
def empty(kind, request, tmp_path):
    if kind == "postgres":
        return request.getfixturevalue("postgres_url")
    return tmp_path / ("new.db" if kind == "sqlite" else "new.json")
