"""A bare name means the host's series, and `--owner` reaches an agent's."""

import anyio
import pytest

from wakeful import Every, Schedule, open_scheduler

LINES = [
    *(f"schedule {verb} vacuum" for verb in ("show", "pause", "resume", "run", "runs", "cancel", "destroy")),
    "schedule edit vacuum --message new",
    "status vacuum",
    "budget vacuum",
    "budget series:vacuum --daily 1",
]


@pytest.fixture
def ids(cli):
    async def stock():
        async with open_scheduler(cli.store) as scheduler:
            await scheduler.add(Schedule(Every("1h"), "x", name="backup"))
            theirs = [
                Schedule(Every("1h"), "x", name="vacuum", owner=who, mission="m") for who in ("bob", "eve")
            ]
            added = await scheduler.add_many(theirs, by_agent=True)
        return {series.schedule.owner: series.id for series in added}

    return anyio.run(stock)


@pytest.mark.parametrize("line", LINES)
def test_an_agents_series_is_named_with_its_owner(cli, ids, line):
    before = cli.json("schedule ls")
    assert "These owners have one: 'bob', 'eve'" in cli.refused(line)
    assert cli.json("schedule ls") == before
    printed = cli(f"{line} --owner bob --json").stdout
    assert ids["bob"] in printed or (printed.strip(), line) == ("[]", "schedule runs vacuum")
    assert cli.json("schedule ls --owner eve") == before[-1:]


def test_an_owner_narrows_a_mission_and_goes_with_nothing_else(cli, ids):
    assert [each["id"] for each in cli.json("schedule pause --mission m --owner bob")] == [ids["bob"]]
    assert "give owner:bob" in cli.refused("budget --owner bob --daily 1")
    assert "Give SERIES too" in cli.refused("status --owner bob")


def test_completion_offers_only_words_that_would_be_found(cli, ids):
    def offered(line):
        words = {"COMP_WORDS": f"wakeful {line}", "COMP_CWORD": str(len(line.split()) + 1)}
        output = cli.with_env(_WAKEFUL_COMPLETE="bash_complete", **words)("").stdout
        return [each.removeprefix("plain,") for each in output.split()]

    assert offered("schedule show") == ["backup", *ids.values()]
    assert offered("schedule edit --owner bob") == offered("budget --owner eve") == ["vacuum"]
    assert offered("schedule pause --owner") == offered("schedule edit --owner") == ["bob", "eve"]
