import anyio
import pytest

from tests.actors.support import Recorder, alerts, at, outcomes, replying
from wakeful import (
    AgentFailed,
    Budget,
    Conflict,
    Every,
    InvalidInput,
    Once,
    OverBudget,
    Result,
    Schedule,
    open_scheduler,
)
from wakeful.actors.api.scheduler import crash


def spending(clock, usd, *, steps=1, each=0):
    async def behaviour(wake):
        for _ in range(steps):
            await clock.sleep(each)
            await wake.spend(usd=usd, tokens=10)
        return "paid for"

    return Recorder(clock, behaviour)


async def test_a_daily_ceiling_holds_across_a_restart_and_lifts_the_next_day(store, clock):
    agent = spending(clock, 0.40)
    schedule = Schedule(Every("30m"), "x", name="s", daily_budget=Budget(usd=2))
    for span in ("12h", "11h59m"):
        async with open_scheduler(store, agent, clock=clock) as scheduler:
            await scheduler.add(schedule)
            await clock.advance(span)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        assert await outcomes(scheduler) == ["ok"] * 5 + ["skipped"]
        assert (await scheduler.runs())[0].count == 42
        assert await alerts(scheduler) == ["ceiling"]
        await clock.advance("1m")
        assert (await scheduler.runs())[0].reply == "paid for"
        days = (await scheduler.budgets.get()).days
        assert [amounts.usd for amounts in days.values()] == [2.0, 0.4]


async def test_a_runaway_run_is_interrupted_at_its_ceiling(store, clock):
    async with open_scheduler(store, spending(clock, 0.10, steps=10**9), clock=clock) as scheduler:
        await scheduler.add(Schedule(Once(clock.now()), "x", run_budget=Budget(usd=1), retries=3))
        await clock.advance("1h")
        [run] = await scheduler.runs()
        balance = await scheduler.budgets.get()
    assert (run.outcome, run.usd, run.steps, run.tokens) == ("over_budget", 1.0, 10, 100)
    assert (balance.spent_total.usd, balance.reserved.usd, balance.left.usd) == (1.0, 0, 19.0)


@pytest.mark.parametrize(
    ("usd", "run_budget", "steps"),
    [(0, None, 200), (0, Budget(usd=1), 200), (3, None, 7), (0, Budget(tokens=25), 3), (0, Budget(), 250)],
)
async def test_the_default_ceilings_are_on(clock, usd, run_budget, steps):
    async with open_scheduler(":memory:", spending(clock, usd, steps=250), clock=clock) as scheduler:
        await scheduler.add(Schedule(Once(clock.now()), "x", run_budget=run_budget))
        await clock.advance(1)
        assert (await scheduler.runs())[0].steps == steps


async def test_spend_after_the_run_has_ended_is_booked_and_told_to_stop(store, clock):
    agent = spending(clock, 0.25)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add(Schedule(Once(clock.now()), "x", name="s", owner="ada"))
        await clock.advance(1)
        with pytest.raises(OverBudget, match="has ended"):
            await agent.wakes[0].spend(usd=0.5)
        assert (await scheduler.runs())[0].usd == 0.75
        for scope in ("store", "owner:ada", "series:s"):
            assert (await scheduler.budgets.get(scope)).spent_total.usd == 0.75


@pytest.mark.parametrize(("usd", "started"), [(1, 3), (0.01, 10)])
@pytest.mark.parametrize("scope", ["store", "owner:o", "mission:m"])
async def test_series_that_are_due_together_reserve_from_a_shared_ceiling(store, clock, scope, usd, started):
    agent = spending(clock, usd, each=1)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.budgets.set(scope, daily=Budget(usd=3))
        await scheduler.add_many(
            [Schedule(Every("1h"), "x", owner="o", mission="m", run_budget=Budget(usd=1))] * 10
        )
        await clock.advance("61m")
        assert sorted(await outcomes(scheduler)) == ["ok"] * started + ["skipped"] * (10 - started)
        assert await alerts(scheduler) == ["ceiling"] * (started < 10)
    assert agent.most == 3


async def test_a_one_shot_waits_for_room_and_a_raised_limit_acts_at_once(store, clock):
    agent = spending(clock, 1)
    async with open_scheduler(store, agent, clock=clock, daily_budget=Budget(usd=1)) as scheduler:
        await scheduler.add_many(Schedule(Once(at(seconds=n)), "x", name=f"s{n}") for n in (1, 2))
        await scheduler.add(Schedule(Once(at(hours=2)), "x"))
        await clock.advance("1h")
        assert "daily ceiling of $1.00" in (await scheduler.get("s2")).waiting
        async with open_scheduler(store, clock=clock) as manager:
            await manager.budgets.set(daily=Budget(usd=2))
        await clock.advance("1d")
    assert agent.times == [at(seconds=1), at(hours=1), at(days=1)]


async def test_a_lifetime_ceiling_and_a_ceiling_on_runs(store, clock):
    agent = spending(clock, 1)
    async with open_scheduler(store, agent, clock=clock) as scheduler:
        await scheduler.add(
            Schedule(Every("1h"), "x", name="s", daily_budget=Budget(runs=2), total_budget=Budget(usd=5))
        )
        await clock.advance("5d")
        assert [s / 3600 for s in agent.seconds()] == [1, 2, 24, 25, 48]
        await scheduler.budgets.set("series:s", total=Budget(usd=6))
        await clock.advance("5d")
    assert len(agent.wakes) == 6


async def test_unknown_cost_is_estimated_or_capped_and_never_zero(store, clock):
    async with open_scheduler(store, replying(clock, None), clock=clock, max_unmetered_calls=5) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "x", name="blind"))
        await scheduler.add(Schedule(Every("1h"), "x", name="budgeted", run_budget=Budget(usd=2)))
        await clock.advance("23h")
        ran = [run for run in await scheduler.runs() if run.outcome == "ok"]
        blind, budgeted = ([run for run in ran if run.name == name] for name in ("blind", "budgeted"))
        assert [(run.usd, run.estimated) for run in blind] == [(None, False)] * 5
        assert [(run.usd, run.estimated) for run in budgeted] == [(2.0, True)] * 10
        assert await alerts(scheduler) == ["ceiling", "ceiling"]


async def test_a_free_agent_is_not_held_to_the_cap(clock):
    agent = spending(clock, 0)
    async with open_scheduler(":memory:", agent, clock=clock, max_unmetered_calls=5) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "x"))
        await clock.advance("20h")
    assert len(agent.wakes) == 20


async def test_a_crashed_run_is_charged_its_reservation(store, clock):
    async with open_scheduler(store, spending(clock, 0.25, steps=9, each=10), clock=clock) as scheduler:
        await scheduler.add(Schedule(Once(clock.now()), "x", run_budget=Budget(usd=2)))
        await clock.advance(15)
        await crash(scheduler)
    async with open_scheduler(store, Recorder(clock), clock=clock) as scheduler:
        [run], balance = await scheduler.runs(), await scheduler.budgets.get()
    assert (run.usd, run.estimated, balance.spent_today.usd, balance.reserved.usd) == (2.0, True, 2.0, 0)


async def test_destroying_a_running_series_keeps_its_spend_and_frees_its_reservation(store, clock):
    async with open_scheduler(store, spending(clock, 0.25, steps=9, each=10), clock=clock) as scheduler:
        await scheduler.add(Schedule(Once(clock.now()), "x", name="s", run_budget=Budget(usd=2)))
        await clock.advance(15)
        await scheduler.destroy("s")
        assert await scheduler.list() == await scheduler.runs() == []
        await clock.advance(1)
        balance = await scheduler.budgets.get()
        assert (balance.spent_today.usd, balance.reserved.usd) == (0.25, 0)
        assert not any((await scheduler.status()).series.values())


async def test_a_jump_and_its_correction_do_not_reset_the_days_ledger(clock):
    async with open_scheduler(":memory:", spending(clock, 20), clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "x"))
        await clock.advance("90m")
        clock.jump("100d")
        await clock.advance(1)
        clock.jump("-100d")
        await clock.advance("5h")
        assert await outcomes(scheduler, (await scheduler.list())[0]) == ["ok", "ok", "skipped"]


async def test_a_run_budget_that_could_never_fit_is_refused(clock):
    async with open_scheduler(":memory:", clock=clock) as scheduler:
        with pytest.raises(
            InvalidInput, match=r"run_budget: \$25.00 could never fit in the store's daily ceiling of \$20"
        ):
            await scheduler.add(Schedule(Every(60), "x", run_budget=Budget(usd=25)))


async def test_what_a_run_creates_inherits_its_owner_and_budget_to_a_bounded_depth(store, clock):
    refusals = []

    async def behaviour(wake):
        try:
            await scheduler.add(Schedule(Once(clock.now()), "copy"))
        except Conflict as error:
            refusals.append(str(error))
        await wake.spend(usd=1)

    async with open_scheduler(store, Recorder(clock, behaviour), clock=clock) as scheduler:
        await scheduler.add(Schedule(Once(clock.now()), "root", name="root", owner="ada"))
        await clock.advance("1h")
        chain = await scheduler.list()
        assert [(series.schedule.owner, series.usd_total) for series in chain] == [
            ("ada", n) for n in (4, 3, 2, 1)
        ]
    assert len(refusals) == 1
    assert "recurring" in refusals[0]


async def test_an_agents_owner_has_a_quota_and_a_default_budget(store, clock):
    agent = spending(clock, 1)
    async with open_scheduler(store, agent, clock=clock, max_concurrent_runs=1) as scheduler:
        schedule = Schedule(Every("1h"), "x", owner="chat")
        async with anyio.create_task_group() as group:
            for _ in range(50):
                group.start_soon(lambda: scheduler.add(schedule, by_agent=True))
        with pytest.raises(Conflict, match="50 unfinished"):
            await scheduler.add(schedule, by_agent=True)
        await clock.advance("3h")
        assert (await scheduler.budgets.get("owner:chat")).daily == Budget(usd=5, runs=300)
    assert len(agent.wakes) == 5


@pytest.mark.parametrize("options", [{"daily_budget": Budget(usd=2)}, {"owner": "ada"}])
async def test_nor_do_they_reset_a_series_or_an_owners(clock, options):
    agent = spending(clock, 1)
    async with open_scheduler(":memory:", agent, clock=clock) as scheduler:
        await scheduler.budgets.set("owner:ada", daily=Budget(usd=2))
        await scheduler.add(Schedule(Every("1h"), "x", **options))
        await clock.advance("150m")
        for jump in ("100d", "-100d"):
            clock.jump(jump)
            await clock.advance(1)
        await clock.advance("5h")
    assert len([time for time in agent.times if time < at(days=1)]) == 2


async def test_an_estimate_does_not_use_up_the_room_for_retries(clock):
    agent = replying(clock, Result.failed("down"))
    async with open_scheduler(":memory:", agent, clock=clock) as scheduler:
        await scheduler.add(Schedule(Once(clock.now()), "x", retries=2, run_budget=Budget(usd=0.5)))
        await clock.advance("1h")
        assert [(run.attempt, run.usd, run.estimated) for run in await scheduler.runs()] == [(3, 1.5, True)]


async def test_a_parents_ledger_expires_with_it_unless_it_has_ceilings(clock):
    async def behaviour(wake):
        if wake.text == "parent":
            await wake.scheduler.add(Schedule(Once(clock.now()), "child"))

    async with open_scheduler(
        ":memory:", Recorder(clock, behaviour), clock=clock, history_age="1d"
    ) as scheduler:
        _, capped, named = await scheduler.add_many(
            Schedule(Once(clock.now()), "parent", **options)
            for options in ({}, {"total_budget": Budget(usd=1)}, {"name": "kept"})
        )
        await clock.advance("4d")
        scopes = {balance.scope for balance in await scheduler.budgets.list()}
    assert {scope for scope in scopes if scope.startswith("series:")} == {
        f"series:{s.id}" for s in (capped, named)
    }


@pytest.mark.parametrize(("owner", "most"), [("ann", 0.5), (None, 1)])
async def test_a_monitor_that_spends_is_held_by_every_ceiling_and_a_free_one_by_none(
    store, clock, owner, most
):
    async def dear(wake):
        await wake.spend(usd=0.1)

    async def free(wake):
        return str(clock.now())

    monitors = {"dear": dear, "free": free}
    async with open_scheduler(
        store, Recorder(clock), clock=clock, monitors=monitors, daily_budget=Budget(usd=1)
    ) as scheduler:
        await scheduler.budgets.set("owner:ann", daily=Budget(usd=0.5))
        await scheduler.add_many(
            Schedule(Every(60), name=n, mode="monitor", monitor=n, owner=owner) for n in monitors
        )
        await clock.advance("1h")
        for scope in ("store", "series:dear", *["owner:ann"] * bool(owner)):
            assert (await scheduler.budgets.get(scope)).spent_today.usd == most
        assert (await outcomes(scheduler, "free"), await alerts(scheduler)) == (["ok"] * 60, ["ceiling"])
        assert sum(run.usd for run in await scheduler.runs("dear")) == pytest.approx(most)


@pytest.mark.parametrize("amount", [{"tokens": 10**15}, {"usd": 10**8}])
async def test_a_step_too_large_to_be_true_is_refused(store, clock, amount):
    async with open_scheduler(
        store, Recorder(clock, lambda wake: wake.spend(**amount)), clock=clock
    ) as scheduler:
        await scheduler.add(Schedule(Once(at()), "x"))
        await clock.advance()
        [run] = await scheduler.runs()
        assert (run.outcome, run.steps, (await scheduler.budgets.get()).spent_total.tokens) == (
            "failed",
            0,
            0,
        )


async def test_tokens_of_no_known_price_are_estimated_so_that_dollar_ceilings_act(store, clock):
    async def behaviour(wake):
        while True:
            await clock.sleep(1)
            await wake.spend(tokens=50_000)

    async with open_scheduler(store, Recorder(clock, behaviour), clock=clock) as scheduler:
        await scheduler.add_many([Schedule(Every("1d"), "x", run_budget=Budget(usd=1))] * 2)
        await clock.advance("49h")
        assert {(run.outcome, run.usd, run.estimated) for run in await scheduler.runs()} == {
            ("over_budget", 1, True)
        }
        [alert] = [entry for entry in await scheduler.inbox.list("alert") if entry.cause == "unpriced"]
    assert "$5.00 a million" in alert.text and "prices=" in alert.text


@pytest.mark.parametrize(
    ("last", "usd", "estimated"),
    [
        ({"usd": 0.1}, 0.1, False),
        ({"usd": 0.1, "tokens": 5, "covers_earlier": True}, 0.1, False),
        ({"usd": 0.1, "tokens": 5}, 0.6, True),
    ],
)
async def test_dollars_that_come_later_take_the_place_of_the_estimate(clock, last, usd, estimated):
    async def behaviour(wake):
        await wake.spend(tokens=100_000)
        await wake.spend(**last)

    async with open_scheduler(":memory:", Recorder(clock, behaviour), clock=clock) as scheduler:
        await scheduler.add(Schedule(Once(at()), "x", run_budget=Budget(usd=2)))
        await clock.advance()
        [run], balance = await scheduler.runs(), await scheduler.budgets.get()
    assert (run.usd, run.estimated, balance.spent_today.usd, balance.reserved.usd) == (usd, estimated, usd, 0)


async def test_an_attempt_that_is_known_to_have_bought_nothing_is_charged_nothing(store, clock):
    async def behaviour(wake):
        raise AgentFailed("the key was refused", spent_nothing=True)

    async with open_scheduler(store, Recorder(clock, behaviour), clock=clock) as scheduler:
        await scheduler.add(Schedule(Once(at()), "x", retries=3, run_budget=Budget(usd=0.5)))
        await clock.advance("1h")
        [run], balance = await scheduler.runs(), await scheduler.budgets.get()
    assert (run.attempt, run.usd, run.estimated, balance.spent_total.usd, balance.unmetered_today) == (
        4,
        0,
        False,
        0,
        0,
    )
