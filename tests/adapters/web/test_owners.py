from urllib.parse import quote

import pytest

from wakeful import Every, Schedule

OWNER = "team/user 1"


@pytest.fixture(autouse=True)
async def two_owners(scheduler, clock):
    await scheduler.add_many(
        Schedule(Every("1h"), f"for {owner}", owner=owner) for owner in (OWNER, "user-2")
    )
    await clock.advance("2h")


async def listed(api, path, field, **params):
    return [item[field] for item in (await api.get(path, params=params)).json()["items"]]


async def test_runs_and_the_inbox_are_listed_by_owner(api):
    assert await listed(api, "/api/runs", "reply", owner=OWNER) == [f"for {OWNER}"] * 2
    assert await listed(api, "/api/inbox", "text", owner="user-2") == ["for user-2"] * 2


async def test_deleting_an_owner_erases_that_owner_alone(api):
    assert (await api.delete("/api/owners/")).status_code == 422
    purged = (await api.delete(f"/api/owners/{quote(OWNER, safe='')}")).json()
    assert (purged["series"], purged["runs"], purged["entries"]) == (1, 2, 2)
    assert (
        await listed(api, "/api/runs", "reply")
        == await listed(api, "/api/inbox", "text")
        == ["for user-2"] * 2
    )
    assert await listed(api, "/api/budgets", "scope") == ["store", "owner:user-2"]
