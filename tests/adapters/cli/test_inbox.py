import pytest

from tests.adapters.cli.history import play
from wakeful import Every, Schedule


@pytest.fixture(autouse=True)
def two_tasks_and_a_report(cli):
    play(
        cli.store, [Schedule(Every("10m"), "sweep", mode="task"), Schedule(Every("20m"), "look")], minutes=25
    )


def test_the_bare_command_lists(cli):
    assert sorted(entry["kind"] for entry in cli.json("inbox")) == ["report", "task", "task"]
    assert [entry["text"] for entry in cli.json("inbox --kind report")] == ["did look"]
    assert "did look" in cli("inbox").stdout


def test_a_task_is_claimed_released_and_finished(cli):
    [first], [second] = cli.json("inbox claim --by ann"), cli.json("inbox claim --by bob")
    assert cli.json("inbox claim") == []
    assert "claimed by 'ann'" in cli.refused("inbox claim --by bob", first["id"])
    cli("inbox release", first["id"])
    assert first["id"] in cli("inbox claim --by bob").stdout
    cli("inbox finish", first["id"])
    cli("inbox ack", second["id"])
    assert cli.json("inbox --kind task") == []


def test_one_unknown_id_finishes_nothing(cli):
    entries = cli.json("inbox")
    assert "No inbox entry" in cli.refused("inbox ack", entries[0]["id"], "nope")
    assert cli.json("inbox") == entries


def test_acknowledging_and_clearing_are_undone(cli):
    [task] = cli.json("inbox claim")
    cli("inbox finish", task["id"])
    assert "Restored 1 entry" in cli("inbox restore", task["id"]).stdout
    assert "nothing to restore" in cli.refused("inbox restore", task["id"])
    assert cli.json("inbox clear --older-than 3650d") == {"count": 0, "undo": None}
    undo = cli("inbox clear").stdout.split()[-1]
    assert [entry["kind"] for entry in cli.json("inbox")] == ["task", "task"]
    assert cli.json("inbox restore --undo", undo) == {"count": 1}
    assert len(cli.json("inbox")) == 3
