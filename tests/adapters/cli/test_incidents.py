"""Holds, lanes and outages, as the operator meets them."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.adapters.cli.history import play
from wakeful import Every, Once, RetryLater, Schedule

JOBS = """
import os, time
def count(wake):
    return {"rows": 3}
def slow(wake):
    while not os.path.exists("go"):
        time.sleep(0.02)
"""
FILE = """
[agents.count]
python = "jobs:count"
free = true

[agents.slow]
python = "jobs:slow"
free = true
limit = 5
rate = "30/m"

[agents.default]
exec = "cat"
limit = 4

[budgets.store]
daily = 0

[routines.rows]
heartbeat = "1h"
agent = "count"
"""


def test_a_hold_shows_wherever_a_run_is_promised_until_it_is_released(cli):
    cli("schedule create --name job --interval 1h --message x")
    assert cli.json("hold")["on_hold"] is True
    for line in ("status", "status job", "schedule run job", "schedule edit job --interval 2h"):
        assert "The store is held" in cli(line).output
    assert cli("release").stdout == "Released the store.\n"
    assert cli.json("status")["on_hold"] is False and "held" not in cli("status job").output


@pytest.mark.parametrize("line", ["hold", "release", "purge user-1 --yes", "budget --charge 1"])
def test_a_mistyped_store_is_not_made_and_called_done(cli, line):
    assert "There is no store" in cli.refused(line)
    assert not cli.store.exists()


def test_serve_hosts_plain_jobs_in_lanes_that_can_be_held_one_by_one(cli, start):
    Path("jobs.py").write_text(JOBS)
    Path("file.toml").write_text(FILE)
    flags = "--lane-limit slow=1 --lane-rate 7/h --max-runs-per-owner 3 --monthly-budget 90"
    server = start(f"serve --no-web --load file.toml {flags}")
    server.wait_until(lambda: re.search(r'rows +ok .*\{"rows": ?3\}', server.output))
    assert [cli.json("budget store")[window] for window in ("daily", "monthly")] == [{"usd": 0}, {"usd": 90}]

    assert "no room" in cli("status").stdout and "no room" not in cli("status rows").stdout

    def lane(name):
        return next(each for each in cli.json("status")["lanes"] if each["name"] == name)

    assert (lane("default")["limit"], lane("default")["rate"]) == (4, "7/h")
    for _ in range(2):
        assert cli.json("schedule create --agent slow --at 'in 0s'")["shortage"] is None
    server.wait_until(lambda: (lane("slow")["running"], lane("slow")["due"]) == (1, 1))
    assert re.search(r"slow \(free\) +full +1 of 1 +1 +30/m", cli("status").stdout)

    assert "Still in progress: 1 run" in cli("hold slow").stdout
    assert "Did you mean 'slow'" in cli.refused("hold slwo")
    Path("go").touch()
    cli("schedule run rows")
    server.wait_until(lambda: server.output.count(" ok ") == 3)
    assert cli("status").stdout.splitlines()[1] == "The lane slow is held until `wakeful release slow`."
    assert "The lane slow is held" in cli("release").stderr and lane("slow")["due"] == 1
    cli("release slow")
    server.wait_until(lambda: server.output.count(" ok ") == 4)


def test_status_names_a_lane_that_an_outage_has_paused(cli):
    async def overloaded(wake):
        raise RetryLater("1m")

    due = Once(datetime.now(UTC) - timedelta(minutes=2))
    play(cli.store, [Schedule(due, "x", owner=f"user-{n}") for n in range(20)], minutes=3, agent=overloaded)
    assert cli("status").stdout.splitlines()[1].startswith("The lane default is paused")


def test_a_confirmation_says_when_there_is_no_room_for_the_run(cli):
    play(cli.store, [Schedule(Every("10m"), "x", owner="user-1")], minutes=25)
    cli("budget owner:* --total 0.20")
    create = "schedule create --interval 1m --message x --name new --owner"
    assert cli.json(create, "user-2")["shortage"] is None
    shortage = cli.json(create, "user-1")["shortage"]
    assert "$0.20" in shortage
    assert shortage in cli("schedule edit new --owner user-1 --message y").stderr
