"""Searching, filtering and sorting, as a host and an owner do it."""

import pytest

from tests.actors.support import Recorder, at
from wakeful import Every, InvalidInput, Lane, NotFound, Once, Schedule, open_scheduler


@pytest.fixture
def anyio_backend():
    return "asyncio"


def names(found):
    return [each.schedule.name for each in found]


async def test_words_are_found_through_edits_and_by_each_owner_alone(store, clock):
    async with open_scheduler(store, Recorder(clock), clock=clock) as scheduler:
        ours, theirs = await scheduler.add_many(
            Schedule(Once(at(hours=1)), "Invoices: reconcile die Übersicht", name=owner, owner=owner)
            for owner in ("user-1", "user-2")
        )
        own = scheduler.for_owner("user-1")
        assert names(await own.list(search="reconcile invoices übersicht")) == ["user-1"]
        assert names(await own.list(search=ours.id)) == ["user-1"]
        assert await own.list(search=theirs.id) == []
        await scheduler.update(theirs, prompt="Water the plants")
        await clock.advance("2h")
        assert names(await scheduler.list(search="invoices", status="completed")) == ["user-1"]
        assert names(await scheduler.list(search=" plant  USER-2 ")) == ["user-2"]


async def test_the_filters_of_health_follow_what_each_series_shows(store, clock):
    broken = {"retried", "plain"}

    async def agent(wake):
        if wake.name in broken:
            raise RuntimeError(wake.name)
        await clock.sleep("20m" if wake.session == "shared" else 0)

    async def listed(health):
        found = await scheduler.list(health=health, order="name")
        assert found == [each for each in found if each.health.state == health]
        return names(found)

    async with open_scheduler(store, agent, agents={"held": Lane(agent)}, clock=clock) as scheduler:
        await scheduler.hold("held")
        options = {"retried": {"retries": 8}, "plain": {}, "fine": {}, "in-lane": {"agent": "held"}}
        options |= dict.fromkeys(("first", "second"), {"session": "shared"})  # noqa: RUF024
        await scheduler.add_many(
            Schedule(Every("1h"), "go", name=name, **more) for name, more in options.items()
        )
        await clock.advance("70m")
        assert (await listed("failing"), await listed("waiting")) == (
            ["plain", "retried"],
            ["in-lane", "second"],
        )
        await scheduler.pause("plain")
        assert await listed("failing") == ["retried"]
        broken.clear()
        await clock.advance("1h")
        assert await listed("failing") == []


async def test_a_page_goes_on_where_the_last_ended_even_if_that_series_has_gone(store, clock):
    async with open_scheduler(store, clock=clock) as scheduler:
        hours = {"b": 3, None: 1, "Cé" * 100: 2, "A": 4}
        await scheduler.add_many(
            Schedule(Once(at(hours=hour)), "go", name=name) for name, hour in hours.items()
        )
        await scheduler.pause("b")
        b, unnamed, c, a = hours
        assert names(await scheduler.list(order="newest")) == [a, c, unnamed, b]
        assert names(await scheduler.list(order="name", after="A")) == [b, c, unnamed]
        by_name, by_next = (
            await scheduler.list(order="name", limit=3),
            await scheduler.list(order="next", limit=2),
        )
        assert (names(by_name), names(by_next)) == ([a, b, c], [unnamed, c])
        await scheduler.destroy(c)
        assert names(await scheduler.list(order="name", after=by_name[-1].cursor)) == [unnamed]
        assert names(await scheduler.list(order="next", after=by_next[-1])) == [a, b]
        with pytest.raises(InvalidInput, match="not from a listing by next"):
            await scheduler.list(order="next", after=by_name[-1])
        with pytest.raises(NotFound):
            await scheduler.for_owner("user-1").list(order="name", after=by_name[0])


async def test_the_nights_failures_and_dearest_runs_are_found(store, clock):
    async def agent(wake):
        await wake.spend(usd=wake.metadata["usd"] * clock.now().hour)
        if wake.name == "failing":
            raise RuntimeError("no")
        await clock.sleep("10m" if wake.name == "slow" else 0)

    async def found(series=None, **filters):
        runs = await scheduler.runs(series, **filters)
        return [(run.title, run.started_at.hour) for run in runs]

    def hourly(usd, prompt="go", **options):
        return Schedule(Every("1h"), prompt, metadata={"usd": usd}, **options)

    async with open_scheduler(store, agent, agents={"coder": Lane(agent)}, clock=clock) as scheduler:
        await scheduler.add_many(
            [
                hourly(0, "Read\n  the news"),
                hourly(0.01, name="failing", owner="user-1"),
                hourly(0.1, name="slow", agent="coder"),
            ]
        )
        await clock.advance("125m")
        news = "Read the news"
        assert await found(outcome="failed", start=at(hours=2)) == [("failing", 2)]
        assert await found(lane="default", end=at(hours=1)) == [("failing", 1), (news, 1)]
        assert await found(outcome="running") == await found(lane="coder", limit=1) == [("slow", 2)]
        assert await found(outcome=["silent", "ok", "failed"], limit=3) == [
            ("failing", 2),
            (news, 2),
            ("slow", 1),
        ]
        assert await found("slow", order="cost", end=at(hours=1)) == [("slow", 1)]
        dearest = []
        while page := await scheduler.runs(order="cost", limit=1, after=dearest[-1] if dearest else None):
            dearest += page
        assert [run.usd for run in dearest] == [0.2, 0.1, 0.02, 0.01, 0, 0]
        assert [(run.owner, run.lane) for run in dearest[1:3]] == [(None, "coder"), ("user-1", "default")]
        assert await scheduler.for_owner("user-1").runs(order="cost") == dearest[2:4]


@pytest.mark.parametrize(
    ("method", "given", "said"),
    [
        ("list", {"order": "nam"}, "order: .*oldest, newest, name, next"),
        ("list", {"health": "ok"}, "health: .*failing, waiting"),
        ("list", {"search": 7}, "search: .*not text"),
        ("runs", {"outcome": "faild"}, "outcome: .*failed"),
        ("runs", {"start": "yesterday"}, "start: .*datetime"),
        ("runs", {"start": at(hours=1), "end": at(hours=0)}, "end: .*Swap"),
        ("runs", {"order": "cost", "after": "1_1_1"}, "after: .*by cost"),
    ],
)
async def test_a_bad_filter_is_refused_by_name(method, given, said, clock):
    async with open_scheduler(":memory:", clock=clock) as scheduler:
        with pytest.raises(InvalidInput, match=said):
            await getattr(scheduler, method)(**given)
