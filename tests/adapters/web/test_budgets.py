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


async def test_a_charge_uses_up_the_allowance_and_a_creation_then_says_that_there_is_no_room(api):
    await api.patch("/api/budgets/owner:*", json={"monthly": 2})
    fields = {"interval": "1h", "prompt": "x", "owner": "user-1"}
    series = (await api.post("/api/schedules", json=fields)).json()
    assert series["shortage"] is None
    balance = (await api.post("/api/budgets/owner:user-1/charge", json={"usd": 2, "tokens": 0})).json()
    assert (balance["monthly"], balance["spent_month"]["usd"]) == ({"usd": 2}, 2)
    assert "monthly" in (await api.post("/api/schedules", json=fields)).json()["shortage"]
    assert (
        "monthly"
        in (await api.patch(f"/api/schedules/{series['id']}", json={"prompt": "y"})).json()["shortage"]
    )

    for body in ({}, {"usd": -1}, {"usd": "lots"}, {"usd": [1]}, {"tokens": 0.5}):
        assert (await api.post("/api/budgets/owner:user-1/charge", json=body)).status_code == 422
    assert (await api.get("/api/budgets/store")).json()["spent_month"]["usd"] == 2
