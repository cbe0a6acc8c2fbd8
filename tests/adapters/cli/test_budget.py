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
    "line",
    [
        *("--daily -1", "--daily nan", "--total inf", "--daily 0,5", "stor --daily 5", "--monthly lots"),
        *(
            "--charge -1",
            "--charge unlimited",
            "--charge runs=1",
            "--charge 1 --daily 5",
            "owner:* --charge 1",
        ),
    ],
)
def test_a_wrong_amount_or_scope_changes_nothing(cli, line):
    cli("budget --daily 7")
    cli.refused(f"budget {line}")
    [store] = cli.json("budget")
    assert (store["daily"], store["monthly"], store["total"]) == ({"usd": 7}, {}, {})
    assert not any(store["spent_total"].values())


def test_a_charge_counts_against_every_owners_monthly_allowance_and_in_the_store(cli):
    cli("budget owner:* --monthly 3")
    balance = cli.json("budget owner:user-1 --charge usd=1.25,tokens=900")
    assert (balance["monthly"], balance["left"]["usd"]) == ({"usd": 3}, 1.75)
    assert "$1.25, 900 tokens" in cli("budget owner:user-1").stdout
    assert "This month   $1.25 of no limit" in cli("status").stdout
    assert cli.json("budget owner:user-1 --monthly tokens=1000")["monthly"] == {"usd": 3, "tokens": 1000}
