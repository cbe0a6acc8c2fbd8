from datetime import UTC, datetime, timedelta

import anyio

from tests.adapters.cli.history import play, spends_a_dime
from wakeful import AgentFailed, Budget, Every, Once, Schedule, open_scheduler
from wakeful.actors.virtual_clock import VirtualClock
from wakeful.adapters.stores.tick_lock import TickLock
from wakeful.kernel.rules.troubles import WAITING_FOR
from wakeful.kernel.state import waits


def test_it_says_that_nothing_is_running_and_what_is_overdue(cli):
    cli(
        "schedule create --name late --message x --at",
        (datetime.now(UTC) - timedelta(seconds=10)).isoformat(),
    )
    assert "No scheduler is running, so nothing fires (1 due" in cli("status").stdout
    health = cli.json("status")
    assert (health["running"], health["due"], health["nodes"]) == (False, 1, [])
    assert health["behind"] >= 10


def test_a_count_that_has_stopped_at_its_limit_says_so(cli):
    async def fill():
        async with open_scheduler(cli.store) as scheduler:
            await scheduler.add_many(
                [Schedule(Once(datetime.now(UTC) - timedelta(seconds=10)), "x")] * 10_001
            )

    anyio.run(fill)
    assert "nothing fires (10,000+ due" in cli("status").stdout


def test_it_names_the_ceiling_that_stopped_a_series(cli):
    play(cli.store, [Schedule(Every("10m"), "x", name="dear", total_budget=Budget(usd=0.2))], minutes=45)
    why = " ".join(cli.json("status dear")["why"])
    assert (
        "no room for its next run under its own lifetime ceiling" in why
        and "Its last record is skipped" in why
    )
    assert "skipped ×2" in cli("status").stdout


def test_it_shows_failures_and_a_pause(cli):
    async def fails(wake):
        raise AgentFailed("the model is down")

    play(cli.store, [Schedule(Every("10m"), "x", name="flaky")], minutes=15, agent=fails)
    cli("schedule pause flaky")
    assert "the model is down" in cli("status").stdout
    assert "It is paused" in cli("status flaky").stdout


def test_one_late_run_is_not_shown_as_many(cli):
    async def catch_up():
        clock = VirtualClock(datetime.now(UTC) - timedelta(minutes=35))
        async with open_scheduler(cli.store, clock=clock) as scheduler:
            await scheduler.add(Schedule(Every("10m"), "x"))
        async with open_scheduler(
            cli.store, spends_a_dime, clock=VirtualClock(datetime.now(UTC))
        ) as scheduler:
            await scheduler.clock.advance(1)

    anyio.run(catch_up)
    assert "ok (+2 missed)" in cli("schedule runs").stdout


def test_it_counts_and_names_what_waits(cli):
    at = datetime.now(UTC) - timedelta(minutes=5)
    play(cli.store, [Schedule(Once(at), "x", name="stuck", total_budget=Budget(runs=0))], minutes=10)
    health = cli.json("status")
    assert (health["waiting"], [each["name"] for each in health["held"]]) == ({"ceiling": 1}, ["stuck"])
    assert "1 for a ceiling to lift" in cli("status").stdout


def test_every_kind_of_wait_has_its_words():
    assert [f"{kind}:" for kind in WAITING_FOR] == ["hold:", "lane:", *waits.KINDS]


def test_a_problem_with_the_store_is_its_first_line(cli):
    play(cli.store, [Schedule(Every("10m"), "x")], minutes=15)
    (holder := TickLock(cli.store)).acquire()
    assert cli("status").stdout.startswith("A process holds the tick lock and is not firing.")
    holder.release()


def test_a_series_that_is_being_retried_shows_as_failing_with_its_reason(cli):
    async def agent(wake):
        raise AgentFailed("the key has expired")

    play(cli.store, [Schedule(Every("1h"), "x", name="job", retries=8)], minutes=61, agent=agent)
    assert "failing" in cli("schedule ls").stdout
    for command in ("status", "status job", "schedule show job"):
        shown = cli(command).stdout
        assert "failing" in shown and "the key has expired" in shown and "None" not in shown


def test_amounts_are_exact_and_unknown_cost_is_not_shown_as_nothing(cli):
    async def unmetered(wake):
        return "done"

    schedule = Schedule(Every("1s"), "x", name="job", max_iterations=1, daily_budget=Budget(usd=1.125))
    play(cli.store, [schedule], minutes=0.05, agent=unmetered)
    assert "$1.125" in cli("budget series:job").stdout
    for command in ("status", "schedule show job", "budget series:job"):
        spent = [line for line in cli(command).stdout.splitlines() if line.strip().startswith("Spent")]
        assert spent and all("unknown" in line and "$0.00" not in line for line in spent)
