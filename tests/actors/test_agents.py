"""Named agents, and what a run can tell of itself: remarks, corrections, and how much it has left."""

import pytest

from tests.actors.support import Recorder, alerts, outcomes, replying
from wakeful import Budget, Every, InvalidInput, Schedule, open_scheduler
from wakeful.testing import crash


def hourly(**options):
    return Schedule(Every("1h"), "Check", **options)


async def reports(scheduler):
    return [entry.text for entry in await scheduler.inbox.list("report")]


async def test_each_series_wakes_its_own_agent_with_its_own_settings(store, clock):
    default, coder = Recorder(clock), Recorder(clock)
    settings = {"agent": "coder", "model": "opus", "cwd": "/srv/app", "allow": ("edit",)}
    async with open_scheduler(store, default, agents={"coder": coder}, clock=clock) as scheduler:
        await scheduler.add_many([hourly(name="chat"), hourly(name="code", **settings)])
        await clock.advance("1h")
        assert (await scheduler.status()).nodes[0].agents == scheduler.agents == ("coder",)
    assert [wake.name for wake in default.wakes] == ["chat"]
    assert [{name: getattr(wake, name) for name in settings} for wake in coder.wakes] == [settings]


@pytest.mark.parametrize(("agent", "why"), [("codr", "an agent named 'codr'"), (None, "a default agent")])
async def test_a_series_whose_agent_is_not_here_waits_in_sight_and_runs_once_it_is(
    tmp_path, clock, agent, why
):
    other, wanted = Recorder(clock), Recorder(clock)
    async with open_scheduler(tmp_path / "s.db", agents={"coder": other}, clock=clock) as scheduler:
        series = await scheduler.add(hourly(agent=agent))
        await clock.advance("5h")
        assert why in (await scheduler.get(series)).waiting
        [alert] = await scheduler.inbox.list("alert")
        assert why in alert.text and not other.wakes
    async with open_scheduler(tmp_path / "s.db", wanted, agents={"codr": wanted}, clock=clock) as scheduler:
        await clock.advance()
        assert [(run.outcome, run.count) for run in await scheduler.runs()] == [("ok", 5)]


async def test_a_waiting_series_that_is_given_an_agent_that_is_here_runs(clock):
    async with open_scheduler(":memory:", agents={"coder": Recorder(clock)}, clock=clock) as scheduler:
        series = await scheduler.add(hourly(agent="codr"))
        await clock.advance("1h")
        await scheduler.update(series, agent="coder")
        await clock.advance()
        assert await outcomes(scheduler) == ["ok"]


async def test_only_the_agent_that_says_so_is_idempotent(tmp_path, clock):
    async def endless(wake):
        await clock.sleep("20m")

    plain, careful = Recorder(clock, endless), Recorder(clock, endless)
    careful.idempotent, agents = True, {"plain": plain, "careful": careful}
    async with open_scheduler(tmp_path / "s.db", agents=agents, clock=clock) as scheduler:
        await scheduler.add_many([hourly(agent=name) for name in agents])
        await clock.advance("1h")
        await crash(scheduler)
    async with open_scheduler(tmp_path / "s.db", agents=agents, clock=clock):
        await clock.advance("1m")
    assert (len(plain.wakes), len(careful.wakes)) == (1, 2)


@pytest.mark.parametrize("agents", [{"": print}, {"coder": "claude"}, [print]])
async def test_what_is_not_a_named_agent_is_refused(agents):
    with pytest.raises(InvalidInput, match=r"^agents"):
        async with open_scheduler(":memory:", agents=agents):
            pass


async def test_a_remark_shows_on_the_run_and_in_its_report_even_in_a_session(clock):
    async def agent(wake):
        for _ in range(2):
            wake.remark("A tool was denied.")
        return "Done."

    async with open_scheduler(":memory:", agent, clock=clock) as scheduler:
        await scheduler.add(hourly(session="ops"))
        await clock.advance("1h")
        [run] = await scheduler.runs()
        assert (run.outcome, run.reply, run.reason) == ("ok", "Done.", "A tool was denied.")
        assert await reports(scheduler) == ["Done.\n\nA tool was denied."]


async def test_the_remarks_of_silent_runs_are_reported_when_they_change(clock):
    remarks = iter(["one", "one", None, "one", "two"])

    async def agent(wake):
        if remark := next(remarks):
            wake.remark(remark)
        return "[SILENT]"

    async with open_scheduler(":memory:", agent, clock=clock) as scheduler:
        await scheduler.add(hourly())
        await clock.advance("5h")
        assert await reports(scheduler) == ["one", "one", "two"]


async def test_a_run_of_partly_unknown_cost_is_charged_its_budget_and_counted(clock):
    async def agent(wake):
        await wake.spend(usd=0.1)
        wake.remark("The rest was not understood.", unmetered=True)

    async with open_scheduler(":memory:", agent, clock=clock, max_unmetered_calls=2) as scheduler:
        await scheduler.add(hourly(run_budget=Budget(usd=0.5)))
        await clock.advance("3h")
        assert [(run.usd, run.estimated) for run in await scheduler.runs()] == [
            (0, False),
            (0.5, True),
            (0.5, True),
        ]
        assert await alerts(scheduler) == ["unmetered", "ceiling"]


async def test_a_correction_is_no_step_and_takes_back_only_its_own_runs_spend(clock):
    changes = iter([-0.05, -9, 0.25])

    async def agent(wake):
        await wake.spend(usd=0.2, tokens=100)
        await wake.correct(usd=next(changes), tokens=-40)

    async with open_scheduler(":memory:", agent, clock=clock) as scheduler:
        await scheduler.add(hourly(owner="team"))
        await clock.advance("3h")
        assert [(run.usd, run.tokens, run.steps) for run in await scheduler.runs()] == [
            (usd, 60, 1) for usd in (0.45, 0, 0.15)
        ]
        balance = await scheduler.budgets.get("owner:team")
        assert (balance.spent_today.usd, balance.spent_today.steps, balance.reserved.usd) == (0.6, 3, 0)


async def test_what_is_left_is_the_least_under_any_ceiling(clock):
    left = []

    async def agent(wake):
        await wake.spend(usd=0.25, tokens=100)
        left.append(await wake.budget_left())

    async with open_scheduler(":memory:", agent, clock=clock) as scheduler:
        await scheduler.budgets.set("owner:team", daily=Budget(usd=1, runs=9))
        await scheduler.add(hourly(owner="team", run_budget=Budget(tokens=1000)))
        await clock.advance("2h")
    assert left == [Budget(usd=usd, tokens=900, steps=199) for usd in (0.75, 0.5)]


async def test_a_cost_that_comes_too_late_to_stop_a_run_raises_one_alert_a_day(clock):
    async def late(wake):
        await wake.spend(usd=4.41)
        return "Done."

    async with open_scheduler(":memory:", late, clock=clock) as scheduler:
        await scheduler.add(hourly(name="late", run_budget=Budget(usd=0.5)))
        await clock.advance("2h")
        assert await outcomes(scheduler) == ["ok", "ok"]
        [alert] = await scheduler.inbox.list("alert")
        assert '"late" spent $4.41 in a run whose ceiling is $0.50' in alert.text


async def test_a_series_made_in_a_run_goes_to_the_same_agent_and_folder(clock):
    async def maker(wake):
        if wake.name == "parent":
            await wake.scheduler.add(hourly(name="child"))

    coder = Recorder(clock, maker)
    async with open_scheduler(
        ":memory:", replying(clock, "no"), agents={"coder": coder}, clock=clock
    ) as scheduler:
        await scheduler.add(
            hourly(name="parent", agent="coder", cwd="/srv/app", allow="edit", max_iterations=1)
        )
        await clock.advance("2h")
    assert [(wake.cwd, wake.allow) for wake in coder.of("child")] == [("/srv/app", ("edit",))]
