from datetime import UTC, datetime
from pathlib import Path

import pytest

from wakeful import Budget, Cron, Every, InvalidInput, Once, Schedule
from wakeful.adapters.routines import MAX_ROUTINES_FILE, parse_file, parse_routines

NOW = datetime(2031, 1, 1, tzinfo=UTC)
EXAMPLE = Path(__file__).parents[2] / "examples" / "routines.toml"
POLL = '[routines.poll]\ninterval = "15m"\nprompt = "poll CI"\n'


def parse(text, **options):
    return parse_routines(text, now=NOW, **{"trusted": True} | options)


def test_a_routine_is_the_schedule_that_code_would_make():
    text = """
        [routines.nightly]
        cron = "0 2 * * *"
        tz = "Europe/Berlin"
        message = "check"
        run-budget = 0.5
        daily_budget = { usd = 2, runs = 3 }
        monitor = ["git", "status"]
        metadata.team = "ops"
    """
    assert parse(text) == [
        Schedule(
            Cron("0 2 * * *", "Europe/Berlin"),
            "check",
            name="nightly",
            run_budget=Budget(usd=0.5),
            daily_budget=Budget(usd=2, runs=3),
            monitor=["git", "status"],
            metadata={"team": "ops"},
        )
    ]


@pytest.mark.parametrize(
    "text",
    [
        POLL,
        POLL.replace("\n", "\r\n"),
        POLL.replace("routines", "routine"),
        '[[routines]]\nname = "poll"\ninterval = 900\nprompt = "poll CI"',
        '[[routine]]\nname = "poll"\nevery = "15 min"\nmessage = "poll CI"',
    ],
)
def test_each_way_of_writing_it_means_the_same(text):
    assert parse(text) == [Schedule(Every(900), "poll CI", name="poll")]


def test_a_routine_overrides_the_defaults_under_any_spelling():
    text = '[defaults]\ntimezone = "Asia/Tokyo"\nsession = "ops"\n' + POLL + 'tz = "Europe/Oslo"'
    [schedule] = parse(text)
    assert (schedule.trigger.tz, schedule.session) == ("Europe/Oslo", "ops")


@pytest.mark.parametrize("at", ["2031-07-05T08:00:00", '"2031-07-05 08:00"', "2031-07-05T06:00:00Z"])
def test_a_time_without_an_offset_is_in_the_given_zone(at):
    [schedule] = parse(f'[routines.x]\nat = {at}\nprompt = "go"', tz="Europe/Berlin")
    assert schedule.trigger == Once(datetime(2031, 7, 5, 6, tzinfo=UTC), tz="Europe/Berlin")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (POLL + 'sesion = "ops"', "routine 'poll', sesion: there is no such field. Did you mean 'session'"),
        (POLL + 'until = "in 2d"', "until: 'in 2d' would be a new time"),
        (POLL + 'monitor = "gh pr list"', r'as a list: \["gh","pr","list"\]'),
        (POLL + 'name = "other"', "differs from its heading"),
        (POLL + POLL, "not valid TOML.*line 4"),
        (POLL + POLL.replace(".poll", '." poll"'), "two routines have it"),
        (POLL.replace(' "15m"', '\xa0"15m"'), r"line 2.*interval =\\xa0"),
        (POLL.replace("routines", "rotines"), "Did you mean 'routines'"),
        ('tz = "UTC"\n' + POLL, r"'tz' is not a section.*\[defaults\]"),
        ('[defaults]\ncron = "@daily"\n' + POLL, "defaults, cron: routines cannot share it"),
        ("[defaults]\nretrys = 1\n" + POLL, "defaults, retrys.*'retries'"),
        ('[[routines]]\ninterval = 60\nprompt = "x"', "routine 1, name: it has none"),
        ("[routines]\ninterval = 60", "'interval' is outside any routine"),
        ("routines = 3", "not a table"),
        ("# nothing yet", "the file has none"),
        pytest.param("x = " + "[" * 5000, "not valid TOML", id="deep"),
        pytest.param("#" * (MAX_ROUTINES_FILE + 1), "over 16 MB", id="large"),
    ],
)
def test_a_wrong_file_is_refused_with_the_place_and_the_fix(text, message):
    with pytest.raises(InvalidInput, match=message):
        parse(text)


@pytest.mark.parametrize("text", [POLL + 'monitor = ["ls"]', '[defaults]\nmonitor = ["ls"]\n' + POLL])
def test_an_untrusted_file_cannot_give_a_command(text):
    with pytest.raises(InvalidInput, match="a command cannot be given here"):
        parse(text, trusted=False)


def test_the_example_means_the_same_at_any_time():
    text = EXAMPLE.read_text()
    assert parse(text) == parse_routines(text, now=datetime(2040, 5, 6, tzinfo=UTC), trusted=True)


def read(text, **options):
    return parse_file(text, path="/etc/team/routines.toml", now=NOW, **{"trusted": True} | options)


def test_routines_take_their_agent_and_workplace_from_the_defaults_and_paths_from_the_file(monkeypatch):
    monkeypatch.setenv("HOME", "/home/dev")
    defaults = (
        '[defaults]\nagent = "claude"\nmodel = "opus"\ncwd = "../app"\nallow = "edit"\nworktree = true\n'
    )
    own = POLL.replace("poll]", "own]") + 'cwd = "~/lib"\nallow = []\nworktree = false'
    shared, other = read(defaults + POLL + own).schedules
    expected = {"agent": "claude", "model": "opus", "cwd": "/etc/app", "allow": ["edit"], "worktree": True}
    assert shared == Schedule(Every(900), "poll CI", name="poll", **expected)
    assert (other.cwd, other.allow, other.worktree) == ("/home/dev/lib", (), False)


def test_an_agents_paths_are_relative_to_the_file():
    [agent] = read(
        '[agents.a]\nexec = "bin/bot -v"\ncwd = "."\nreadable = "data"\nkeep-env = "GH_*"'
    ).agents.values()
    assert agent.target == ["/etc/team/bin/bot", "-v"]
    assert agent.details == {"cwd": "/etc/team", "readable": ["/etc/team/data"], "keep_env": ["GH_*"]}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('model = "opus"', "agent 'a', program: it does not say what to run"),
        ('exec = "cat"\nurl = "http://127.0.0.1"', "exec and url are given together"),
        ('program = "claude"\nmodle = "x"', "modle: there is no such field. Did you mean 'model'"),
        ('url = "http://127.0.0.1"\ncwd = "."', "cwd goes with program or exec or acp"),
        ('program = "claude"\nargs = "--bare"', "args: '--bare' is not a list"),
        ('program = "claude"\nallow = ["write"]', "Did you mean 'edit'"),
        ('program = "claude"\nenv = { N = 1 }', "the value of 'N' is not text"),
        ('program = "claude"\ntool = "no"', "neither true nor false"),
        ('program = "claude"\nprices = { m = 3 }', "dollars for a million tokens"),
        ('program = "claude"\ncwd = ""', "is not a path"),
        ('program = "claud"', "Did you mean 'claude'"),
        ('program = "claude"\nfree = true', "free goes with exec or url or python"),
        ('python = "a:b"\nfree = "yes"', "neither true nor false"),
        ('python = "a:b"\nlimit = 0', "agent 'a', limit: "),
        ('python = "a:b"\nrate = 30', "agent 'a', rate: "),
        ("exec = []", "the command is empty"),
        ("program = 3", "is not text"),
    ],
)
def test_a_wrong_agent_is_refused_with_the_place_and_the_fix(table, message):
    with pytest.raises(InvalidInput, match=message):
        read(f"[agents.a]\n{table}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[budgets]\ndaily = 5", "'daily' is outside any budget"),
        ("[budgets.owner:*]\ndaily = 5", r'\[budgets."owner:\*"\]'),
        ('[budgets.owner."*"]\ndaily = 5', "'owner' is not the store, an owner or a mission"),
        ('[budgets."series:poll"]\ndaily = 5', "A routine has its own"),
        ("[budgets.store]\nmontly = 5", "Did you mean 'monthly'"),
        ("[budgets.store]\ndaily = {}", 'write "unlimited"'),
        ("[budgets.store]", "the table is empty"),
        ("[budgets.store]\ndaily = -1", "budget 'store', daily: "),
        ('[budgets."owner:a"]\ndaily = 1\n[budgets."owner: a"]\ndaily = 2', "two budgets have it"),
    ],
)
def test_a_wrong_budget_is_refused_with_the_place_and_the_fix(text, message):
    with pytest.raises(InvalidInput, match=message):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        '[agents.a]\nprogram = "claude"',
        POLL + 'cwd = "."',
        POLL + 'allow = "all"',
        "[budgets.store]\ndaily = 9",
    ],
)
def test_an_untrusted_file_cannot_give_an_agent_a_path_a_permission_or_a_ceiling(text):
    with pytest.raises(InvalidInput, match="only the host"):
        read(text, trusted=False)
