from wakeful import Every, Schedule


async def test_tasks_are_claimed_released_and_acknowledged(api, scheduler, clock):
    await scheduler.add(Schedule(Every("1h"), "sweep", mode="task"))
    await clock.advance("3h")
    first, second, third = (entry["id"] for entry in (await api.get("/api/inbox?kind=task")).json()["items"])
    [claimed] = (await api.post("/api/inbox/claim", json={"by": "one"})).json()
    assert (claimed["id"], claimed["claimed_by"], claimed["text"]) == (first, "one", "sweep")
    assert (await api.post(f"/api/inbox/{first}/claim", json={"by": "two"})).status_code == 409
    await api.post(f"/api/inbox/{first}/release")
    await api.post(f"/api/inbox/{first}/claim", json={"by": "two"})
    assert (await api.get(f"/api/inbox/{first}")).json()["claimed_by"] == "two"
    assert (await api.post(f"/api/inbox/{first}/ack")).status_code == 204
    assert (await api.post("/api/inbox/ack", json={"ids": [second, first]})).status_code == 404
    assert (await api.post("/api/inbox/ack", json={"ids": [second, third]})).status_code == 204
    assert await scheduler.inbox.list() == []


async def test_the_inbox_pages_from_either_end(api, scheduler, clock):
    await scheduler.add(Schedule(Every("1h"), "news"))
    await clock.advance("3h")
    ids = [entry.id for entry in await scheduler.inbox.list()]
    for order, expected in (("oldest", ids), ("newest", ids[::-1])):
        first = (await api.get("/api/inbox", params={"order": order, "limit": 2})).json()
        rest = (await api.get("/api/inbox", params={"order": order, "after": first["next"]})).json()
        assert [entry["id"] for entry in first["items"] + rest["items"]] == expected


async def test_acknowledging_and_clearing_are_undone(api, scheduler, clock):
    await scheduler.add(Schedule(Every("1h"), "Read  the\nnews"))
    await clock.advance("3h")
    first, _, last = before = (await api.get("/api/inbox")).json()["items"]
    assert first["title"] == "Read the news"
    await api.post("/api/inbox/ack", json={"ids": [first["id"]]})
    assert (await api.post("/api/inbox/restore", json={"ids": [first["id"]]})).json() == {"count": 1}
    cleared = (await api.post("/api/inbox/clear", json={"before": last["created_at"]})).json()
    assert (cleared["count"], (await api.get("/api/inbox")).json()["items"]) == (2, [last])
    assert (await api.post("/api/inbox/restore", json={"undo": cleared["undo"]})).json() == {"count": 2}
    assert [entry.id for entry in await scheduler.inbox.list()] == [entry["id"] for entry in before]
    for body, status in (({"undo": cleared["undo"]}, 404), ({}, 422), ({"undo": ""}, 422)):
        assert (await api.post("/api/inbox/restore", json=body)).status_code == status
