import pytest

from tests.adapters.cli.history import play
from wakeful import Every, Schedule


def test_the_bare_command_shows_each_scope(cli):
    play(cli.store, [Schedule(Every("10m"), "x", name="a", owner="ann", mission="m")], minutes=25)
    spent = {each["scope"]: each["spent_total"]["usd"] for each in cli.json("budget")}
    assert spent == {"store": 0.2, "mission:m": 0.2, "owner:ann": 0.2}
    assert cli.json("budget a --total 1")["left"] == {"usd": 0.8}
    assert "$0.80" in cli("budget series:a").stdout


def test_limiting_tokens_keeps_the_ceiling_on_dollars(cli):
    assert cli.json("budget --daily tokens=500")["daily"] == {"usd": 20, "tokens": 500}
    assert cli.json("budget --daily runs=5 --replace")["daily"] == {"runs": 5}
    assert cli.json("budget --daily unlimited")["daily"] == {}


@pytest.mark.parametrize(
    "line", ["--daily -1", "--daily nan", "--total inf", "--daily 0,5", "stor --daily 5"]
)
def test_a_wrong_amount_or_scope_changes_nothing(cli, line):
    cli("budget --daily 7")
    cli.refused(f"budget {line}")
    assert [(each["daily"], each["total"]) for each in cli.json("budget")] == [({"usd": 7}, {})]
