import json
import sqlite3
from contextlib import closing

import pytest

from tests.adapters.cli.history import play
from wakeful import Every, Schedule
from wakeful.adapters.cli import listing
from wakeful.kernel.model.options import OPTIONS

POLL = "schedule create --name poll --interval 15m --message 'poll CI'"


def test_create_confirms_the_id_the_trigger_three_times_and_the_cost(cli):
    result = cli(
        "schedule create --session ops --cron '0 2 * * *' --tz Europe/Berlin --message x --run-budget .5"
    )
    [series] = cli.json("schedule ls")
    assert f"Created {series['id']}" in result.stdout
    assert "At 02:00 every day (Europe/Berlin)" in result.stdout
    assert result.stdout.count("02:00:00 Europe/Berlin") == 3
    assert "ceilings come to $0.50 a day" in result.stdout
    assert "No scheduler is running" in result.stderr


def test_every_field_is_a_flag(cli):
    text = cli("schedule create --help").stdout
    assert [name for name in OPTIONS if f"--{name.replace('_', '-')}" not in text] == []


def test_flags_become_the_schedule(cli):
    made = cli.json(
        "schedule create --every 900 --prompt go --monitor \"grep -c 'a b' log\" --carry-reply --retries 2",
        *("--daily-budget", "usd=2,runs=10", "--metadata", '{"team": "ops"}', "--priority", "High"),
    )
    assert made["schedule"] == {
        "interval": "15m",
        "tz": "UTC",
        "prompt": "go",
        "target": "spawn",
        "priority": "high",
        "retries": 2,
        "monitor": ["grep", "-c", "a b", "log"],
        "carry_reply": True,
        "daily_budget": {"usd": 2.0, "runs": 10},
        "metadata": {"team": "ops"},
    }


@pytest.mark.parametrize(
    ("flags", "field", "value"),
    [
        ("--task", "mode", "task"),
        ("--mission launch", "mode", "mission"),
        ("--mission launch --task", "mode", "task"),
        ("--mission launch --mode message", "mode", None),
        ("--monitor-name prs", "monitor", "prs"),
    ],
)
def test_shorthands(cli, flags, field, value):
    assert cli.json(f"{POLL} {flags}")["schedule"].get(field) == value


def test_the_prompt_can_come_from_stdin(cli):
    cli("schedule create --name a --interval 1h --prompt-file -", input="\ufeffline one\nline two\n".encode())
    assert cli.json("schedule show a")["schedule"]["prompt"] == "line one\nline two"


def test_a_typed_time_is_read_in_the_default_zone(cli):
    made = cli.with_env(WAKEFUL_TZ="Europe/Berlin").json("schedule create --at 2131-07-05T08:00 --message x")
    assert made["next_run_at"] == "2131-07-05T06:00:00+00:00"
    assert "WAKEFUL_TZ" in cli.with_env(WAKEFUL_TZ="Mars").refused(POLL)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--interval 0", "interval: '0' is too short"),
        ("--interval -5", "interval: '-5' is too short"),
        ("--interval 1h --max-iterations 0", "max_iterations"),
        ("--interval 1h --target ambient", "one-shots only"),
        ("--at 2020-01-01", "is in the past"),
        ("--cron '0 9 * * *' --tz Europe/Berln", "Did you mean 'Europe/Berlin'"),
        ("--cron '0 0 30 2 *'", "cron:"),
        ("--cron '0 0 9 * * *'", "cron:"),
        ("--cron @daily --interval 1h", "given together"),
        ("", "trigger: there is none"),
        ("--interval 1h --monitor 'ls | wc'", "needs a shell"),
        ("--interval 1h --monitor ls --monitor-name ls", "given together"),
        ("--interval 1h --task --mode mission", "given together"),
        ("--interval 1h --run-budget nan", "run_budget"),
        ("--interval 1h --run-budget 21", "could never fit"),
    ],
)
def test_bad_input_names_the_field_and_leaves_no_store(cli, tmp_path, flags, message):
    assert message in cli.refused(f"schedule create --message x {flags}")
    assert list(tmp_path.iterdir()) == []


def test_creating_a_name_again_updates_it(cli):
    first = cli.json(POLL)
    again, changed = cli.json(POLL), cli.json(POLL + " --retries 1")
    assert [each["change"] for each in (first, again, changed)] == ["created", "unchanged", "updated"]
    assert first["id"] == again["id"] == changed["id"]


def test_edit_changes_what_is_given_and_keeps_the_rest(cli):
    cli(POLL + " --retries 2 --max-lateness 1h --carry-reply --mission launch")
    edited = cli.json(
        "schedule edit poll --cron @daily --unset max-lateness --no-carry-reply --unset mission"
    )
    assert edited["schedule"] == {
        "cron": "@daily",
        "tz": "UTC",
        "prompt": "poll CI",
        "name": "poll",
        "target": "spawn",
        "retries": 2,
    }


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "Nothing to change"),
        ("--unset untl", "Did you mean 'until'"),
        ("--unset retries --retries 1", "together"),
    ],
)
def test_a_wrong_edit_changes_nothing(cli, flags, message):
    cli(POLL)
    before = cli.json("schedule show poll")
    assert message in cli.refused(f"schedule edit poll {flags}")
    assert cli.json("schedule show poll") == before


def test_a_series_is_paused_resumed_cancelled_and_destroyed(cli, store):
    cli = cli.with_env(WAKEFUL_STORE=str(store))
    series_id = cli.json(POLL)["id"]
    statuses = [cli.json(f"schedule {verb} poll")["status"] for verb in ("pause", "resume", "cancel")]
    assert statuses == ["paused", "active", "archived"]
    assert "archived, so it cannot be resumed" in cli.refused("schedule resume", series_id)
    cli("schedule destroy", series_id)
    assert cli.json("schedule ls") == []


def test_a_mission_is_listed_and_changed_together(cli):
    for mission in ("launch", "launch", "other"):
        cli("schedule create --interval 1h --message x --mission", mission)
    assert "Paused 2 series" in cli("schedule pause --mission launch").stdout
    assert [each["status"] for each in cli.json("schedule ls")] == ["paused", "paused", "active"]
    assert (
        len(cli.json("schedule ls --mission launch"))
        == len(cli.json("schedule cancel --mission launch"))
        == 2
    )
    assert "no unfinished series" in cli.refused("schedule pause --mission lunch")
    assert "either SERIES or --mission" in cli.refused("schedule pause")


def test_an_unknown_name_gets_the_nearest(cli):
    cli(POLL)
    assert "Did you mean 'poll'" in cli.refused("schedule show pol")


def test_json_lists_everything_and_a_table_says_how_to_get_more(cli, monkeypatch):
    monkeypatch.setattr(listing, "PAGE", 20)
    ids = [each.id for each in play(cli.store, [Schedule(Every("1h"), "x")] * 60)]
    assert [each["id"] for each in cli.json("schedule ls")] == ids
    assert [each["id"] for each in cli.json("schedule ls --limit 25")] == ids[:25]

    def listed(result):
        return [line.split()[0] for line in result.stdout.splitlines()[1:]]

    first = cli("schedule ls")
    rest = cli("schedule ls --after", first.stderr.partition("--after ")[2].split()[0])
    assert listed(first) + listed(rest) == listed(cli("schedule ls --all")) == ids
    assert rest.stderr == ""


def test_runs_show_outcome_cost_and_reply(cli):
    play(
        cli.store, [Schedule(Every("10m"), "a", name="a"), Schedule(Every("25m"), "b", name="b")], minutes=35
    )
    assert [run["name"] for run in cli.json("schedule runs")] == ["a", "b", "a", "a"]
    [row] = cli("schedule runs b").stdout.splitlines()[1:]
    assert row.split()[-6:] == ["b", "ok", "0.0s", "$0.10", "did", "b"]
    assert "$0.30 in all" in cli("schedule show a").stdout


def test_an_unknown_cost_is_not_shown_as_zero(cli):
    async def says_nothing(wake):
        return None

    play(cli.store, [Schedule(Every("10m"), "x", name="a")], minutes=10.001, agent=says_nothing)
    assert "unknown" in cli("schedule runs").stdout
    assert "Expected        unknown" in cli("simulate --days 1").stdout
    for line in ("status", "budget store", "schedule show a"):
        assert "1 call today, at an unknown cost" in cli(line).stdout


def test_text_cannot_steer_the_terminal(cli):
    trick = "\x1b]0;title\x07\x9b2J\u202e\rfake"
    play(cli.store, [Schedule(Every("10m"), trick)], minutes=15)
    [series] = cli.json("schedule ls")
    [entry] = cli.json("inbox")
    lines = (
        "schedule ls",
        "schedule runs",
        "inbox",
        f"schedule show {series['id']}",
        f"inbox show {entry['id']}",
    )
    for line in lines:
        assert "\\x1b" in cli(line).stdout
        for text in (cli(line).stdout, cli(line, "--json").stdout):
            assert text.replace("\n", "").isprintable(), line
    assert json.loads(cli(lines[3], "--json").stdout)["schedule"]["prompt"] == trick


def test_a_broken_series_is_shown_and_can_be_given_a_new_schedule(cli):
    cli(POLL)
    with closing(sqlite3.connect(cli.store)) as database, database:
        database.execute("UPDATE schedules SET rules = 'oops'")
    for line in ("schedule ls", "schedule show poll", "status poll"):
        assert "broken" in cli(line).stdout
    repaired = cli.json("schedule edit poll --interval 1h --message again")
    assert (repaired["name"], repaired["broken"]) == ("poll", None)
