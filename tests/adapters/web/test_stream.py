import json
from contextlib import asynccontextmanager

import anyio

from tests.adapters.web.hosting import scope_of
from wakeful import Every, Schedule
from wakeful.adapters.web import stream


@asynccontextmanager
async def listening(app, query=""):
    """Yields a function that reads one event. The app can send no faster than it is called."""
    send, messages = anyio.create_memory_object_stream()
    scope = scope_of("GET", "/api/events", query)

    async def read():
        if not (body := (await messages.receive())["body"].decode()):
            return None
        kind, data = body.removesuffix("\n\n").split("\n")
        return kind.removeprefix("event: "), json.loads(data.removeprefix("data: "))

    with send, messages:
        async with anyio.create_task_group() as group:
            group.start_soon(app, scope, anyio.sleep_forever, send.send)
            assert (await messages.receive())["status"] == 200
            yield read
            group.cancel_scope.cancel()


async def until(read, kind):
    while (event := await read())[0] != kind:
        pass
    return event[1]


async def test_a_stream_opens_with_the_status_and_follows_the_series_asked_for(app, scheduler, clock):
    await scheduler.add_many(
        [Schedule(Every("1m"), "other"), Schedule(Every("2m"), "a\n\ndata: b", name="mine")]
    )
    async with listening(app, "series=mine") as read:
        assert (await read())[1]["series"]["active"] == 2
        await clock.advance("2m")
        assert (await until(read, "ended"))["run"]["reply"] == "a\n\ndata: b"


async def test_a_reader_that_stops_holds_nothing_up_and_is_told_what_it_lost(app, scheduler, clock):
    async with listening(app) as read:
        await scheduler.add_many([Schedule(Every("1d"), "x")] * 1100)
        await scheduler.add(Schedule(Every("1m"), "x"))
        await clock.advance("3m")
        assert len(await scheduler.runs()) == 3
        assert "dropped" in (await until(read, "lagged"))["detail"]


async def test_streams_are_limited_in_number_and_a_closed_one_frees_its_place(app, api, monkeypatch):
    monkeypatch.setattr(stream, "MAX_STREAMS", 1)
    async with listening(app):
        assert (await api.get("/api/events")).status_code == 429
    async with listening(app) as read:
        await until(read, "status")
        app.end_streams()
        assert await read() is None


async def test_a_stream_ends_after_the_time_asked_for(api):
    response = await api.get("/api/events?seconds=1")
    assert response.headers["content-type"].startswith("text/event-stream")
    assert response.text.startswith("event: status\ndata: {")
