"""Monthly ceilings, a default for every owner, spend from outside a run, and turns at a ceiling that is short."""

from collections import Counter

import pytest

from tests.actors.support import Recorder, at, raised
from wakeful import Budget, Cron, Every, InvalidInput, Lane, Once, OverBudget, Schedule, open_scheduler


def paying(clock, usd):
    async def behaviour(wake):
        await clock.sleep(30)
        await wake.spend(usd=usd)

    return Recorder(clock, behaviour)


@pytest.mark.parametrize("options", [{}, {"run_budget": Budget(usd=0.05)}], ids=["plain", "run_budget"])
async def test_owners_take_turns_across_days_and_a_free_job_runs_on_each(tmp_path, clock, options):
    agent, billing = paying(clock, 0.05), Recorder(clock)
    agents, budget = {"billing": Lane(billing, free=True)}, Budget(usd=2)
    async with open_scheduler(
        tmp_path / "s.db", agent, agents=agents, daily_budget=budget, max_concurrent_runs=10, clock=clock
    ) as scheduler:
        await scheduler.add_many(
            [Schedule(Cron("0 8 * * *"), "x", owner=f"user-{n}", **options) for n in range(120)]
        )
        await scheduler.add(Schedule(Cron("0 9 * * *"), agent="billing"))
        await clock.advance("6d")
    assert Counter(Counter(wake.owner for wake in agent.wakes).values()) == {2: 120}
    assert len(billing.wakes) == 6


async def test_owners_who_are_due_late_in_the_day_get_their_turns_too(store, clock):
    agent = paying(clock, 1)
    async with open_scheduler(store, agent, daily_budget=Budget(usd=4), clock=clock) as scheduler:
        await scheduler.add_many(
            [Schedule(Cron(f"0 {n + 1} * * *"), "x", owner=f"user-{n}") for n in range(12)]
        )
        await clock.advance("6d")
        assert [wake.owner for wake in agent.wakes] == [f"user-{n}" for n in range(12)] * 2
        await scheduler.budgets.set(daily=Budget(usd=12))
        await clock.advance("1d")
        assert len(agent.wakes) == 24 + 12


@pytest.mark.parametrize("scope", ["store", "owner:user-1", "owner:*", "mission:m", "series:daily"])
async def test_a_monthly_ceiling_holds_until_the_first_and_is_told_of_once(clock, scope):
    agent = paying(clock, 1)
    async with open_scheduler(":memory:", agent, clock=clock) as scheduler:
        await scheduler.add(Schedule(Cron("0 8 * * *"), "x", name="daily", owner="user-1", mission="m"))
        balance = await scheduler.budgets.set(scope, monthly=Budget(usd=3))
        assert balance.monthly == Budget(usd=3)
        await clock.advance("30d")
        assert ["monthly ceiling of $3.00" in entry.text for entry in await scheduler.inbox.list()] == [True]
        await clock.advance("11d")
        assert (await scheduler.budgets.get("owner:user-1")).spent_month.usd == 3
    assert [(time.month, time.day) for time in agent.times] == [(m, d) for m in (1, 2) for d in (1, 2, 3)]


async def test_an_allowance_binds_each_owner_that_has_none_of_its_own_and_tells_that_user(store, clock):
    agent = paying(clock, 1)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.budgets.set("owner:*", monthly=Budget(usd=2))
        await scheduler.budgets.set("owner:daily", daily=Budget(usd=9))
        await scheduler.budgets.set("owner:more", monthly=Budget(usd=4))
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        alerts = raised(scheduler)
        await scheduler.add_many(
            [Schedule(Every("1d"), "x", owner=each) for each in ("new", "daily", "more", None)]
        )
        await clock.advance("6d1m")
        assert Counter(wake.owner for wake in agent.wakes) == {"new": 2, "daily": 2, "more": 4, None: 6}
        reports = await scheduler.inbox.list("report")
        assert sorted(entry.owner for entry in reports if "monthly ceiling of $2" in entry.text) == [
            "daily",
            "new",
        ]
        assert [entry.owner for entry in alerts] == ["more"]
        scopes = [balance.scope for balance in await scheduler.budgets.list()]
        assert scopes == ["store", "owner:*", "owner:daily", "owner:more", "owner:new"]
        assert [each.scope for each in await scheduler.budgets.list(after="store", limit=1)] == ["owner:*"]


async def test_raising_every_owners_allowance_starts_what_waits_for_it(clock):
    async with open_scheduler(":memory:", agent := Recorder(clock), clock=clock) as scheduler:
        await scheduler.budgets.set("owner:*", monthly=Budget(usd=0))
        await scheduler.add(Schedule(Once(at()), "x", owner="user-1"))
        await clock.advance("1h")
        await scheduler.budgets.set("owner:*", monthly=Budget(usd=1))
        await clock.advance()
    assert agent.times == [at(hours=1)]


async def test_spend_from_outside_a_run_counts_in_its_scope_and_the_stores(store, clock):
    async with open_scheduler(store, agent := Recorder(clock), clock=clock) as scheduler:
        budgets = scheduler.budgets
        await budgets.set("owner:*", monthly=Budget(usd=8))
        series = await scheduler.add(Schedule(Every("1h"), "x", owner="user-1"))
        await budgets.charge(f"series:{series.id}", usd=1)
        assert (await budgets.charge("owner:user-1", tokens=1_000_000)).left.usd == 2
        await budgets.check("owner:user-1")  # the default for what agents schedule is no allowance
        await budgets.charge("owner:user-1", usd=2.5)
        with pytest.raises(OverBudget, match=r"owner user-1's monthly ceiling of \$8\.00"):
            await budgets.check("owner:user-1")
        await budgets.check("owner:user-2")
        await clock.advance("1h")
        assert ((await budgets.get()).spent_today.usd, (await scheduler.get(series)).usd_total) == (8.5, 1)
        for scope, amounts in (("owner:*", {"usd": 1}), ("store", {"usd": -1}), ("store", {})):
            with pytest.raises(InvalidInput):
                await budgets.charge(scope, **amounts)
    assert not agent.wakes


async def test_a_confirmation_can_say_that_there_is_no_room_for_its_run(clock):
    async with open_scheduler(":memory:", clock=clock) as scheduler:

        async def shortage(**when):
            series = await scheduler.add(Schedule(Once(at(**when)), "x", owner="user-1"))
            return await scheduler.budgets.shortage(series)

        await scheduler.budgets.set("owner:*", monthly=Budget(usd=1))
        assert await shortage(hours=1) is None
        await scheduler.budgets.charge("owner:user-1", usd=1)
        assert "no room for its next run under owner user-1's monthly ceiling of $1.00" in await shortage(
            days=9
        )
        assert await shortage(days=31) is None
        await scheduler.budgets.charge("store", usd=20)
        assert "There may be no room" in (doubt := await shortage(days=31)) and "$" not in doubt
