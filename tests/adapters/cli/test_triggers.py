"""The flags of calendars, signals and chains, and `wakeful signal`."""

import json
import os
import shlex
import subprocess
from datetime import UTC, datetime

import anyio
import pytest

from tests.adapters.cli.history import play, spends_a_dime
from wakeful import Every, OnSignal, Schedule, open_scheduler
from wakeful.actors.virtual_clock import VirtualClock
from wakeful.adapters.agents.command import CommandAgent

CREATE = "schedule create --message x --name"


def serve(cli, agent=spends_a_dime, *, span="5m"):
    """Runs what is due, and returns the wakes."""
    wakes = []

    async def keeping(wake):
        wakes.append(wake)
        return await agent(wake)

    async def run():
        clock = VirtualClock(datetime.now(UTC), patience=30)
        async with open_scheduler(cli.store, keeping, clock=clock):
            await clock.advance(span)

    anyio.run(run)
    return wakes


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        ("--on-signal ci --debounce 30s", 'On the signal "ci" (after 30 seconds of quiet)'),
        ("--after-series first --after-on failed", 'it waits for a failed run of "first"'),
        (
            "--calendar 'FREQ=WEEKLY;INTERVAL=2;BYDAY=MO;BYHOUR=9' --start '6 Jan 2131'",
            "Mon 2131-01-15 09:00",
        ),
        ("--cron @daily --start 2131-01-06", "from Sat 2131-01-06"),
        (
            "--cron @daily --skip-dates 2131-12-24,2131-12-31 --skip-dates 2131-08-01..2131-08-15",
            "except on 2131-08-01 to 2131-08-15, 2131-12-24 and 2131-12-31",
        ),
        ("--interval 1h --overlap replace", "replacing a run that is still going"),
    ],
)
def test_each_trigger_is_confirmed_in_words(cli, flags, told):
    cli(f"{CREATE} first --interval 1h")
    output = cli(f"{CREATE} n {flags}").stdout
    assert told in output and "nothing: it is" not in output and "No runs are due" not in output
    assert cli(f"{CREATE} n {flags}").stdout.startswith("Unchanged")


def test_several_triggers_need_any_and_each_takes_the_options_that_go_with_it(cli):
    flags = "--cron '0 9 * * *' --cron '30 17 * * 5' --on-signal ci --debounce 1m"
    assert "add --any" in cli.refused(f"{CREATE} n {flags}")
    assert cli.json(f"{CREATE} n --any {flags}")["schedule"]["any_of"] == [
        {"cron": "0 9 * * *"},
        {"cron": "30 17 * * 5"},
        {"on_signal": "ci", "debounce": "1m"},
    ]
    times = cli.json(f"next --any {flags} --after '2031-01-03 12:00' --count 2")
    assert times == ["2031-01-03T17:30:00+00:00", "2031-01-04T09:00:00+00:00"]
    assert "every trigger" in cli.refused("schedule edit n --any --on-signal deploy")
    assert "after_on" in cli.refused(f"schedule edit n --any {flags} --after-on ok")
    assert cli.json("schedule edit n --on-signal deploy")["next_times"] == []


def test_a_series_that_listens_is_shown_as_waiting_and_not_as_finished(cli):
    assert cli.json(f"{CREATE} n --on-signal ci")["awaits"] == 'the signal "ci"'
    assert "listening" in cli("schedule ls").stdout
    assert 'waits for the signal "ci"' in cli.json("status n")["why"][-1]
    assert cli.json("schedule pause n")["awaits"] is None
    cli("signal ci")
    assert "1 for its next run" in cli("schedule show n").stdout
    assert 'It waits for the signal "ci"' in cli("schedule resume n").stdout
    serve(cli)
    assert "(on a signal) did x" in cli("schedule runs").stdout
    assert cli.json("schedule runs")[0]["source"] == "signal"


def test_an_edit_gives_a_triggers_option_to_those_of_several_that_it_goes_with(cli):
    before = cli.json(f"{CREATE} n --any --interval 1h --on-signal ci")
    after = cli.json("schedule edit n --debounce 1m")
    assert after["schedule"]["any_of"][1] == {"on_signal": "ci", "debounce": "1m"}
    assert after["next_times"] == before["next_times"]
    assert cli.json("schedule edit n --unset debounce")["schedule"] == before["schedule"]
    assert "it goes with after_series" in cli.refused("schedule edit n --after-on failed")


def test_a_waiting_signal_does_not_move_the_times_that_are_shown(cli):
    flags = "--any --interval 1h --on-signal ci --debounce 7m"
    before = cli.json(f"{CREATE} n {flags}")["next_times"]
    cli("signal ci")
    assert cli.json(f"{CREATE} n {flags}")["next_times"][1:] == before[:2]


def test_an_extra_run_tries_out_a_one_shot_that_listens_and_does_not_use_it_up(cli):
    cli(f"{CREATE} n --on-signal ci --max-iterations 1")
    cli("schedule run n --context sample")
    assert [(wake.context, wake.signals) for wake in serve(cli)] == [("sample", ())]
    assert cli.json("schedule show n")["awaits"]


def test_a_payload_is_json_or_text_from_an_argument_a_file_or_stdin(cli, tmp_path):
    cli(f"{CREATE} n --on-signal ci")
    (tmp_path / "payload").write_text('{\n  "build": 812\n}\n')
    for arguments in (
        [],
        ["[ERROR] it broke"],
        ["false"],
        ["1.10"],
        ["[1]", "--text"],
        ["--payload-file", "payload"],
    ):
        assert cli("signal ci", *arguments).stdout == "Sent ci to 1 series.\n"
    cli("signal ci -", input="line 1\nline 2\n")
    [wake] = serve(cli)
    sent = [None, "[ERROR] it broke", False, "1.10", "[1]", {"build": 812}, "line 1\nline 2"]
    assert [signal.payload for signal in wake.signals] == sent


def test_it_says_when_nothing_waits_or_the_id_is_a_repeat(cli):
    assert "There is no store" in cli.refused("signal ci")
    play(cli.store, [Schedule(OnSignal("ci"), "x", owner=f"user-{n}") for n in (1, 2)])
    assert "No series waits on 'cd'" in cli("signal cd").stderr
    assert cli.json("signal ci --owner user-1 --id 7") == {"repeated": False, "series": 1}
    assert "was ignored" in cli("signal ci --owner user-1 --id 7").stderr
    assert "the limit is 65,536" in cli.refused("signal ci", "x" * 70_000)
    assert [wake.owner for wake in serve(cli)] == ["user-1"]


def test_a_run_asks_for_an_approval_and_cannot_give_it(cli, program):
    wakeful = shlex.join(program)
    ask = f"{wakeful} schedule create --on-signal approve --max-iterations 1 --until 'in 2d' --message deploy"
    play(cli.store, [Schedule(Every("1m"), "ask", name="n", owner="user-1", max_iterations=1)])
    serve(cli, CommandAgent(["sh", "-c", f"{ask} && ! {wakeful} signal approve yes 2>&1"]))
    [asked] = cli.json("schedule runs")
    assert asked["outcome"] == "ok" and "cannot send signals" in asked["reply"]
    for answer in ("go ahead", "again"):
        cli("signal approve", answer)
        wakes = serve(cli)
        assert [wake.signals[0].payload for wake in wakes] == ([] if answer == "again" else [answer])


def test_signals_series_and_choices_are_completed(cli):
    def offered(line):
        words = {"COMP_WORDS": f"wakeful {line}", "COMP_CWORD": str(len(line.split()) + 1)}
        return (
            cli.with_env(_WAKEFUL_COMPLETE="bash_complete", **words)("").stdout.replace("plain,", "").split()
        )

    cli(f"{CREATE} n --any --on-signal ci --on-signal deploy")
    assert offered("signal") == offered("schedule create --on-signal") == ["ci", "deploy"]
    assert offered("schedule backfill") == offered("schedule create --after-series") == ["n"]
    assert offered("schedule create --overlap") == ["skip", "queue", "replace"]


def test_a_machine_in_another_zone_is_told_what_a_time_in_utc_means_there(cli, program):
    def create(flags, zone="Asia/Tokyo"):
        command = [*program, *shlex.split(f"{CREATE} n --json {flags}")]
        done = subprocess.run(
            command, env=os.environ | cli.env | {"TZ": zone}, capture_output=True, text=True
        )
        return json.loads(done.stdout)["schedule"]["tz"], done.stderr

    zone, remarks = create("--cron '0 9 * * *'")
    assert zone == "UTC" and "18:00 JST here" in remarks and "with --tz Asia/Tokyo" in remarks
    assert "with --tz" in create("--at 'tomorrow 9am'")[1]
    for quiet in (create("--cron @daily --tz UTC"), create("--at 'in 1h'"), create("--cron @daily", "UTC")):
        assert "--tz" not in quiet[1]
