import json
from contextlib import asynccontextmanager

import anyio

from tests.adapters.web.hosting import TOKEN, echo, scope_of
from wakeful import Every, Schedule, open_scheduler
from wakeful.adapters.web import create_app, stream


@asynccontextmanager
async def listening(app, query="", last_id=None):
    """Yields a function that reads one event, as its kind, data and id. The app sends no faster than that."""
    send, messages = anyio.create_memory_object_stream()
    scope = scope_of("GET", "/api/events", query)
    scope["headers"] += [(b"last-event-id", last_id.encode())] if last_id else []

    async def read():
        if not (body := (await messages.receive())["body"].decode()):
            return None
        fields = dict(line.split(": ", 1) for line in body.removesuffix("\n\n").split("\n"))
        return fields["event"], json.loads(fields["data"]), fields["id"]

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


async def test_a_reader_that_stops_holds_nothing_up_and_then_catches_up(app, scheduler, clock):
    async with listening(app) as read:
        await scheduler.add_many([Schedule(Every("1d"), "x")] * 1100)
        await scheduler.add(Schedule(Every("1m"), "x"))
        await clock.advance("3m")
        assert len(await scheduler.runs()) == 3
        kinds = []
        while "started" not in kinds[-1:]:
            kinds.append((await read())[0])
        assert kinds.count("added") == 1101


async def test_a_stream_goes_on_at_another_process_from_the_last_id_and_shows_one_owner(tmp_path, clock):
    async def reports_until(read, count):
        texts = []
        while len(texts) < count:
            kind, data, last_id = await read()
            texts += [data["entry"]["text"]] if kind == "posted" else []
        return texts, last_id

    async with (
        open_scheduler(tmp_path / "s.db", echo, clock=clock) as firing,
        open_scheduler(tmp_path / "s.db", clock=clock) as other,
    ):
        apps = [create_app(each, auth=TOKEN) for each in (firing, other)]
        await firing.add_many(Schedule(Every("1d"), "x", name=f"of-{n}", owner=f"user-{n}") for n in (1, 2))
        async with listening(apps[0], "owner=user-1") as read:
            _, _, first_id = await read()
        last_id = first_id
        for app, contexts in zip(apps[::-1], ("ab", "cd"), strict=True):
            for context in contexts:
                await firing.run_now("of-2", context="not theirs")
                await firing.run_now("of-1", context=context)
                await clock.advance("1s")
            async with listening(app, f"owner=user-1&after={first_id}", last_id) as read:
                texts, last_id = await reports_until(read, 2)
            assert texts == list(contexts)


async def test_an_id_that_is_no_cursor_is_refused(api):
    assert (await api.get("/api/events", headers={"last-event-id": "x y"})).status_code == 422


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
