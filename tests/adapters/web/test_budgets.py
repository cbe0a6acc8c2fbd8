from wakeful import Every, Schedule


async def test_a_ceiling_set_over_http_stops_runs(api, scheduler, clock):
    await scheduler.add(Schedule(Every("1h"), "x", owner="kim"))
    assert (await api.patch("/api/budgets/owner:kim", json={"daily": "$0.50"})).json()["daily"] == {
        "usd": 0.5
    }
    await clock.advance("5h")
    assert (await api.get("/api/budgets/owner:kim")).json()["spent_today"]["usd"] == 0.5
    first = (await api.get("/api/budgets?limit=1")).json()
    rest = (await api.get("/api/budgets", params={"after": first["next"]})).json()
    assert [balance["scope"] for balance in first["items"] + rest["items"]] == ["store", "owner:kim"]


async def test_a_ceiling_is_not_lifted_by_accident(api):
    for body in ({}, {"daily": None}, {"daily": ""}, {"daily": {"dollars": 5}}, {"dayly": 5}):
        assert (await api.patch("/api/budgets/store", json=body)).status_code == 422, body
    assert (await api.get("/api/budgets/store")).json()["daily"] == {"usd": 20}
    assert (await api.patch("/api/budgets/store", json={"daily": "unlimited"})).json()["daily"] == {}
