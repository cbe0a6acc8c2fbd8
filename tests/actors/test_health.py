"""A series' health and the store's say what is so, for as long as it is."""

from datetime import timedelta

import pytest

from wakeful import AgentFailed, Budget, Cron, Every, Lane, Once, RetryLater, Schedule, open_scheduler
from wakeful.adapters.display.views import next_times
from wakeful.kernel.rules.troubles import CEILINGS_NAMED
from wakeful.kernel.state import notes


class Agent:
    def __init__(self, clock):
        self.clock, self.error, self.takes, self.usd = clock, None, None, 0.25

    async def __call__(self, wake):
        if self.takes:
            await self.clock.sleep(self.takes)
        if self.error:
            raise self.error
        if self.usd is not None:
            await wake.spend(usd=self.usd, tokens=100)
        return "done"


@pytest.fixture
def agent(clock):
    return Agent(clock)


@pytest.fixture
async def scheduler(agent, clock):
    async with open_scheduler(":memory:", agent, clock=clock, max_unmetered_calls=3) as opened:
        yield opened


async def health_of(scheduler, name="job", **whose):
    return (await scheduler.get(name, **whose)).health


async def troubles(scheduler):
    """With every alert taken, which must change nothing."""
    for entry in await scheduler.inbox.list("alert"):
        await scheduler.inbox.ack(entry)
    return (await scheduler.status()).troubles


async def kinds(scheduler):
    return [each.kind for each in await troubles(scheduler)]


async def test_a_series_is_new_then_running_then_ok_and_at_last_finished(scheduler, agent, clock):
    agent.takes = "1m"
    states = [(await scheduler.add(Schedule(Every("1h"), "x", name="job", max_iterations=2))).health.state]
    for step in ("1h", "2m", "2h"):
        await clock.advance(step)
        states.append((await health_of(scheduler)).state)
    status = await scheduler.status()
    assert states == ["new", "running", "ok", "finished"]
    assert (status.state, status.headline) == ("ok", "The scheduler is running, and on time.")


@pytest.mark.parametrize("retries", [0, 8])
async def test_a_series_fails_with_its_reason_from_its_first_bad_attempt_until_it_works(
    scheduler, agent, clock, retries
):
    await scheduler.add(Schedule(Every("10m"), "x", name="job", retries=retries))
    await clock.advance("15m")
    agent.error, agent.takes = AgentFailed("the key has expired"), "1m"
    await clock.advance("6m")
    began, seen = clock.now(), set()
    for _ in range(150):
        series = await scheduler.get("job")
        assert (series.health.state, series.health.since) == ("failing", began)
        assert "the key has expired" in series.health.reason
        seen.add("retrying" if series.retrying else series.last_outcome)
        await clock.advance("1m")
    assert seen >= ({"running", "retrying"} if retries else {"running", "failed", "skipped"})
    [trouble] = await troubles(scheduler)
    assert (trouble.kind, trouble.level, trouble.count) == ("failing", "bad", 1)
    assert trouble.text == '1 series is failing: "job" (the key has expired).'

    await scheduler.pause("job")
    assert await kinds(scheduler) == [] and "expired" in (await health_of(scheduler)).reason
    await scheduler.resume("job")
    agent.error = agent.takes = None
    await clock.advance("2h")
    assert ((await health_of(scheduler)).state, await kinds(scheduler)) == ("ok", [])


async def test_a_back_off_promises_only_the_run_after_it(scheduler, agent, clock):
    agent.error = AgentFailed("no")
    await scheduler.add(Schedule(Every("5m"), "x", name="job"))
    await clock.advance("26m")
    series = await scheduler.get("job")
    assert series.next_run_at < series.health.skipped_until == series.health.next_run_at
    await clock.advance(series.health.next_run_at - clock.now())
    last, before = await scheduler.runs("job", limit=2)
    assert (last.outcome, last.started_at, before.outcome) == ("failed", clock.now(), "skipped")


async def test_series_in_an_outage_are_failing_and_see_no_other_owners_reason(clock):
    async def overloaded(wake):
        raise RetryLater("5m", f"no capacity for {wake.owner}")

    async with open_scheduler(":memory:", overloaded, clock=clock) as scheduler:
        await scheduler.add_many(Schedule(Every("1h"), "x", owner=f"user-{n}") for n in range(6))
        await scheduler.add(Schedule(Every("9h"), "x", owner="user-9"))
        await clock.advance("61m")
        [failing], [idle] = [await scheduler.for_owner(each).list() for each in ("user-5", "user-9")]
        assert (failing.health.state, idle.health.state) == ("failing", "waiting")
        assert "user-5" in failing.health.reason and "user-" not in idle.health.reason
        assert await kinds(scheduler) == ["lane", "failing"]


LIMITS = [Budget(usd=0.5), Budget(tokens=200), Budget(steps=2), Budget(runs=2)]


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("window", ["daily", "monthly", "total"])
@pytest.mark.parametrize("scope", ["store", "mission:m", "owner:user-1", "owner:*", "series:job"])
async def test_a_ceiling_is_a_trouble_from_when_it_is_used_up_until_it_is_raised(
    scheduler, clock, scope, window
):
    for spent, limit in enumerate(LIMITS):
        series = await scheduler.add(Schedule(Every("10m"), "x", name="job", owner="user-1", mission="m"))
        most = {
            name: value * (spent + 1)
            for name in ("usd", "tokens", "steps", "runs")
            if (value := getattr(limit, name))
        }
        await scheduler.budgets.set(scope, **{window: Budget(**most)})
        await clock.advance("11m")
        assert await kinds(scheduler) == []
        await clock.advance("10m")
        expected = {"owner:*": "owner:user-1", "series:job": f"series:{series.id}"}.get(scope, scope)
        for _ in range(2):  # before its first skip, and after upkeep has been round
            health, [trouble] = await health_of(scheduler), await troubles(scheduler)
            assert (health.state, health.scope, trouble.scope) == ("stopped", expected, expected)
            assert health.skipped_for_good == (window == "total") == (health.next_run_at is None)
            assert health.next_run_at is None or health.next_run_at >= health.skipped_until > clock.now()
            await clock.advance("65m")
        await scheduler.budgets.set(scope, **{window: Budget()})
        assert ((await health_of(scheduler)).state, await kinds(scheduler)) == ("ok", [])


async def test_a_ceiling_with_less_left_than_a_run_needs_stops_it_until_the_day_ends(scheduler, clock):
    await scheduler.budgets.set(daily=Budget(usd=1.125))
    await scheduler.add(Schedule(Every("1h"), "x", name="job", owner="user-1", run_budget=Budget(usd=1)))
    await clock.advance("90m")
    [trouble], health = await troubles(scheduler), (await scheduler.for_owner("user-1").get("job")).health
    assert "the store's daily ceiling of $1.125" in trouble.text and trouble.level == "bad"
    assert health.state == "stopped" and "1.12" not in repr(health)
    await clock.advance(health.next_run_at - clock.now() - timedelta(seconds=1))
    assert await kinds(scheduler) == ["ceiling"]
    await clock.advance("1s")
    assert (await scheduler.runs(limit=1))[0].outcome == "ok"


async def test_a_ceiling_that_a_charge_or_a_lower_limit_uses_up_shows_at_once(scheduler):
    await scheduler.budgets.set("owner:*", monthly=Budget(usd=1))
    for n in range(CEILINGS_NAMED + 2):
        await scheduler.budgets.charge(f"owner:user-{n}", usd=1)
    await scheduler.budgets.charge("mission:m", usd=1)
    await scheduler.budgets.set("mission:m", total=Budget(usd=0.5))
    *named, rest = await troubles(scheduler)
    assert [each.scope for each in named] == ["mission:m", *(f"owner:user-{n}" for n in range(4))]
    assert (rest.count, rest.text) == (3, "There is no room in 3 more budgets.")


async def test_another_process_finds_the_same_troubles_on_every_store(store, agent, clock):
    async def choosy(wake):
        if wake.name == "job":
            raise AgentFailed("no")
        await agent(wake)

    async with open_scheduler(store, choosy, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "x", name="job"))
        await scheduler.add(Schedule(Every("1h"), "x", name="dear", total_budget=Budget(usd=0.125)))
        await clock.advance("90m")
        async with open_scheduler(store, clock=clock) as manager:
            found = (await manager.status()).troubles
            assert [each.health.state for each in await manager.list()] == ["failing", "stopped"]
        assert found == (await scheduler.status()).troubles
        assert found[1].text.startswith("There is no room under series dear's lifetime ceiling of $0.125.")


async def test_notes_of_ceilings_that_have_lifted_are_swept_away(scheduler, clock):
    async def noted():
        return await scheduler._writer.read(
            lambda work: [each.subject for each in work.notes.each(notes.USED_UP)]
        )

    await scheduler.budgets.set("owner:user-1", total=Budget(usd=0))
    await scheduler.budgets.charge("store", usd=20)
    assert await noted() == ["owner:user-1", "store"]
    await clock.advance("26h")
    assert await noted() == ["owner:user-1"]


async def test_a_daily_series_that_uses_its_own_day_up_is_well(scheduler, clock):
    await scheduler.add(Schedule(Cron("0 9 * * *"), "x", name="job", daily_budget=Budget(runs=1)))
    await clock.advance("10h")
    assert ((await health_of(scheduler)).state, await kinds(scheduler)) == ("ok", [])


async def test_times_past_a_ceiling_on_runs_are_not_promised(scheduler, clock):
    limits = {"daily_budget": Budget(runs=2), "total_budget": Budget(runs=5)}
    promised = next_times(await scheduler.add(Schedule(Every("5h"), "x", **limits)), clock.now(), 10)
    await clock.advance("5d")
    assert promised == [run.started_at for run in reversed(await scheduler.runs()) if run.outcome == "ok"]
    assert len(promised) == 5


async def test_the_cap_on_calls_of_unknown_cost_stops_a_series_for_the_day(scheduler, agent, clock):
    agent.usd = None
    await scheduler.add(Schedule(Every("1h"), "x", name="job"))
    await clock.advance("3h")
    series, [trouble] = await scheduler.get("job"), await troubles(scheduler)
    assert (series.health.state, series.unmetered_today, series.usd_today) == ("stopped", 3, 0)
    assert "daily cap of 3 agent calls of unknown cost" in trouble.text
    await clock.advance("21h")
    assert ((await health_of(scheduler)).state, await kinds(scheduler)) == ("ok", [])


async def test_a_one_shot_that_a_ceiling_stops_is_promised_for_when_that_lifts(scheduler, clock):
    await scheduler.budgets.charge("store", usd=20)
    series = await scheduler.add(Schedule(Once(clock.now() + timedelta(hours=1)), "x"))
    await clock.advance("2d")
    assert next_times(series, series.created_at) == [run.started_at for run in await scheduler.runs()]


async def test_a_wait_is_a_trouble_once_it_is_long_and_until_it_ends(scheduler, clock):
    async with scheduler.turn("ops"):
        await scheduler.add(Schedule(Every("1h"), "x", name="job", session="ops"))
        await clock.advance("65m")
        assert ((await health_of(scheduler)).state, await kinds(scheduler)) == ("waiting", [])
        await clock.advance("10m")
        await troubles(scheduler)
        await clock.advance("2h")
        [trouble] = await troubles(scheduler)
        assert "over 10m: session ops is in another turn" in trouble.text
    await clock.advance("1s")
    assert await kinds(scheduler) == []


async def test_holds_lanes_and_receivers_are_troubles(agent, clock):
    async def down(entry):
        raise OSError("no route")

    lanes = {"coder": Lane(agent)}
    async with open_scheduler(":memory:", agent, agents=lanes, notify=down, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1h"), "x"))
        await scheduler.add(Schedule(Every("9h"), "x", name="job", agent="coder"))
        await scheduler.add(Schedule(Every("9h"), "x", agent="absent"))
        await scheduler.hold("coder")
        await clock.advance("70m")
        found = (await scheduler.status()).troubles
        assert [(each.kind, each.lane or each.receiver) for each in found] == [
            ("receiver", "default"),
            ("lane", "absent"),
            ("hold", "coder"),
        ]
        assert "is held" in (await health_of(scheduler)).reason


async def test_a_store_that_nothing_fires_is_bad_before_it_has_stalled(store, clock):
    async with open_scheduler(store, clock=clock) as manager:
        await manager.add(Schedule(Every("1m"), "x"))
        status = await manager.status()
        assert (status.state, status.stalled, await kinds(manager)) == ("bad", None, ["no_scheduler"])


async def test_a_series_names_the_file_that_owns_it_until_it_is_taken_out(scheduler, tmp_path):
    source, routine = str(tmp_path / "routines.toml"), Schedule(Every("1h"), "x", name="job")
    await scheduler.add(Schedule(Every("1h"), "x", name="other"))
    await scheduler.routines.apply([routine], source=source)
    assert [each.file for each in await scheduler.list()] == [None, source]
    await scheduler.routines.apply(
        [routine, Schedule(Every("1h"), "x", name="owned", owner="user-1")], source=source
    )
    assert (await scheduler.get("owned")).file == source
    own = scheduler.for_owner("user-1")
    assert [each.file for each in (await own.get("owned"), *await own.list())] == [None, None]
    await scheduler.routines.apply([], source=source)
    series = await scheduler.get("job")
    assert (series.file, series.health.reason) == (None, "its routine was taken out of its file")
