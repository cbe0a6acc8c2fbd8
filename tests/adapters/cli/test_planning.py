import json
from datetime import datetime

from tests.adapters.cli.history import play
from wakeful import Budget, Every, Schedule


def test_next_follows_the_zone_across_a_clock_change(cli):
    assert cli.json("next --cron '30 2 * * *' --tz Europe/Berlin --after 2021-03-27T02:30 --count 2") == [
        "2021-03-28T03:00:00+02:00",
        "2021-03-29T02:30:00+02:00",
    ]
    assert not cli.store.exists()


def test_next_needs_one_trigger_that_can_fire(cli):
    assert "either --cron or --interval" in cli.refused("next")
    assert "cron:" in cli.refused("next --cron '0 0 30 2 *'")
    first, second = map(datetime.fromisoformat, json.loads(cli("next --interval 90 --count 2 --json").stdout))
    assert (second - first).total_seconds() == 90


def test_simulate_forecasts_and_touches_nothing(cli):
    play(cli.store, [Schedule(Every("6h"), "x", name="a", run_budget=Budget(usd=0.5))], minutes=400)
    before = cli.json("schedule ls")
    forecast = cli.json("simulate --days 2")
    assert (forecast["runs"], forecast["expected_usd"], forecast["worst_usd"]) == (8, 0.8, 4)
    assert cli("simulate --days 2").stdout.splitlines()[1].split()[:6] == [
        "a",
        "8",
        "0",
        "1",
        "$0.80",
        "$4.00",
    ]
    assert cli.json("schedule ls") == before
