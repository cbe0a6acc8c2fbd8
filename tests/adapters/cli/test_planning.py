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
    assert "Give a trigger" in cli.refused("next")
    assert "cron:" in cli.refused("next --cron '0 0 30 2 *'")
    first, second = map(datetime.fromisoformat, json.loads(cli("next --interval 90 --count 2 --json").stdout))
    assert (second - first).total_seconds() == 90


def test_next_starts_after_the_time_that_it_is_given(cli):
    assert cli.json("next --interval 15m --start 2031-07-05T08:00 --after 2031-07-05T08:00 --count 1") == [
        "2031-07-05T08:15:00+00:00"
    ]
    assert cli.json("next --cron @daily --start 2031-07-05 --after 2031-07-05 --count 1") == [
        "2031-07-06T00:00:00+00:00"
    ]


def test_next_takes_calendars_unions_and_skipped_dates(cli):
    def days(flags, *more):
        return [time[5:16] for time in cli.json(f"next --after 2031-07-01 --count 3 {flags}", *more)]

    fortnightly = "--calendar FREQ=WEEKLY;INTERVAL=2;BYDAY=MO;BYHOUR=9"
    assert days(fortnightly) == ["07-07T09:00", "07-21T09:00", "08-04T09:00"]
    skipping = "--skip-dates 2031-07-21 --skip-dates 2031-08-01..2031-08-15"
    assert days(f"{fortnightly} {skipping}") == ["07-07T09:00", "08-18T09:00", "09-01T09:00"]
    union = [{"cron": "0 9 * * *"}, {"cron": "0 9,21 1 * *"}, {"on_signal": "ci"}]
    assert days("--any-of", json.dumps(union)) == ["07-01T09:00", "07-01T21:00", "07-02T09:00"]


def test_next_says_what_a_trigger_with_no_times_waits_for(cli):
    assert cli.json("next --on-signal ci") == []
    assert 'no times, and waits for a successful run of "build"' in cli("next --after-series build").stderr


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


def test_simulate_counts_runs_on_a_signal_once_it_is_told_how_often_that_comes(cli):
    cli("schedule create --on-signal env=prod --message x")
    assert "left out: env=prod" in cli("simulate --days 2").stdout
    assert cli.json("simulate --days 2 --signal env=prod=4")["runs"] == 8
    assert "like ci-failed=4" in cli.refused("simulate --signal ci")
