import os
import pty
import subprocess

import pytest

from tests.adapters.cli.history import play
from wakeful import Budget, Cron, Schedule

WEEK = "schedule backfill n --from '1 July 2024' --to 2024-07-07"


@pytest.fixture(autouse=True)
def series(cli):
    """It has had two runs, at ten cents each."""
    schedule = Schedule(Cron("30 23 * * *", "Asia/Tokyo"), "x", name="n", run_budget=Budget(usd=0.5))
    return play(cli.store, [schedule], minutes=2 * 24 * 60)[0]


def left(cli):
    return cli.json("schedule show n")["backfill_left"]


def test_a_dry_run_shows_whole_days_in_the_series_zone_and_their_cost(cli):
    plan = cli(f"{WEEK} --dry-run").stdout
    assert "7, one at a time, for Mon 2024-07-01 23:30:00 Asia/Tokyo to Sun 2024-07-07 23:30:00" in plan
    assert "about $0.70; run budgets come to $3.50" in plan
    assert (cli.json(f"{WEEK} --dry-run --yes")["started"], left(cli)) == (False, 0)


def test_a_script_must_say_yes_and_may_say_it_twice(cli):
    refusal = cli.invoke(WEEK)
    assert (refusal.exit_code, left(cli)) == (2, 0) and "Add --yes" in refusal.stderr
    assert [cli.json(f"{WEEK} --yes")["runs"] for _ in range(2)] == [7, 0]
    assert "7 runs left" in cli("schedule show n").stdout and "(+7 backfill)" in cli("schedule ls").stdout
    assert (cli.json("schedule backfill n --stop")["dropped"], left(cli)) == (7, 0)


@pytest.mark.parametrize(("answer", "queued"), [(b"\n", 0), (b"y\n", 7)])
def test_a_terminal_is_asked(cli, program, answer, queued):
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal, "rb") as stdin:
        keys.write(answer)
        command = [*program, "schedule", "backfill", "n", "--from", "2024-07-01", "--to", "2024-07-07"]
        done = subprocess.run(command, stdin=stdin, env=os.environ | cli.env, capture_output=True, text=True)
    assert "$3.50" in done.stdout and "Start 7 runs?" in done.stderr and left(cli) == queued


def test_what_succeeded_is_run_again_only_with_redo(cli):
    result = cli("schedule backfill n --from '2d ago'")
    assert "2 that succeeded" in result.stdout and "--redo" in result.stderr
    assert cli.json("schedule backfill n --from '2d ago' --redo --yes")["runs"] == left(cli) == 2


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("", "Give --from"),
        ("--stop --dry-run", "Leave out"),
        ("--from 2024-07-07 --to 2024-07-01", "Swap them"),
        ("--from 07/05/2024", "2024-05-07"),
        ("--from 2001-01-01", "over 1,000"),
    ],
)
def test_a_wrong_span_is_refused_with_advice(cli, flags, advice):
    assert advice in cli.refused(f"schedule backfill n {flags}")


def test_a_run_cannot_start_one(cli, series):
    assert "A scheduled run cannot" in cli.with_env(WAKEFUL_KEY=f"{series.id}:1").refused(f"{WEEK} --yes")
