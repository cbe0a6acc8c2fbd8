import anyio

from tests.adapters.web.hosting import TOKEN, client_of
from wakeful import Every, Schedule, open_scheduler
from wakeful.adapters.web import create_app


async def test_a_run_is_followed_by_its_cursor_and_stopped(clock):
    go_on = anyio.Event()

    async def agent(wake):
        wake.log("one")
        await go_on.wait()
        wake.log("two")
        await anyio.sleep_forever()

    async def next_lines(key, after):
        while not (log := (await api.get(f"/api/runs/{key}/log", params={"after": after})).json()).get(
            "lines"
        ):
            await clock.advance(1)
        return [line["text"] for line in log["lines"]], log["next"]

    clock.patience = 0
    async with (
        open_scheduler(":memory:", agent, clock=clock) as scheduler,
        client_of(create_app(scheduler, auth=TOKEN)) as api,
    ):
        await scheduler.add(Schedule(Every("1d"), "x", name="a/b"))
        assert (await api.get("/api/runs/a/b/log")).status_code == 404
        key = await scheduler.run_now("a/b")
        first, cursor = await next_lines(key, "")
        go_on.set()
        assert (first, (await next_lines(key, cursor))[0]) == (["one"], ["two"])
        assert (await api.get(f"/api/runs/{key}/log?after=x")).json()["field"] == "after"
        assert (await api.post("/api/runs/a/b/stop")).json()["outcome"] == "cancelled"
        assert (await api.post("/api/runs/a/b/stop")).status_code == 409
        assert (await api.get(f"/api/runs/{key}")).json()["outcome"] == "cancelled"
        assert (await scheduler.get("a/b")).status == "active"
