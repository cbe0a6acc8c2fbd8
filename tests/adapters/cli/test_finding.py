"""Searching, filtering and sorting from the command line."""

from tests.adapters.cli.history import play
from wakeful import Every, Schedule


async def fails_or_spends(wake):
    await wake.spend(usd=0.01 if wake.name else 0.25)
    if wake.name:
        raise RuntimeError("no")


def test_series_and_runs_are_found(cli):
    schedules = [
        Schedule(Every("1h"), "Invoices: reconcile them"),
        Schedule(Every("1h"), "go", name="Backup"),
    ]
    unnamed, backup = play(cli.store, schedules, minutes=130, agent=fails_or_spends)
    for line, expected in {
        "--search 'reconcile INVOICES'": [unnamed],
        "--health failing": [backup],
        "--order name": [backup, unnamed],
    }.items():
        assert [each["id"] for each in cli.json(f"schedule ls {line}")] == [each.id for each in expected]
    assert [run["title"] for run in cli.json("schedule runs --from '30m ago' --outcome failed")] == ["Backup"]
    *_, last = dearest = cli.json("schedule runs --order cost --lane default --limit 3")
    rest = cli.json("schedule runs --order cost --after", last["cursor"])
    assert [run["usd"] for run in dearest + rest] == [0.25, 0.25, 0.01, 0.01]
    assert "No runs match." in cli("schedule runs --to '3h ago'").stderr
    assert "--from" in cli.refused("schedule runs --from never")
