import pytest
from attrs import evolve

from tests.kernel.rules.making import DUE, T0, series_of
from wakeful import Conflict, Cron, InvalidInput, Once
from wakeful.kernel.rules import lifecycle, retention
from wakeful.kernel.state.notes import Note
from wakeful.kernel.state.series_rows import state_row
from wakeful.kernel.state.spec import definition_of, schedule_of
from wakeful.kernel.time.units import DAY, HOUR, MINUTE, to_datetime


def edit(series, now, **changes):
    return lifecycle.redefine(series, definition_of(evolve(schedule_of(series.definition()), **changes)), now)


COMMANDS = {
    "pause": lifecycle.pause,
    "resume": lifecycle.resume,
    "cancel": lifecycle.cancel,
    "run": lambda series, now: lifecycle.ask_to_run(series, None, now),
    "edit": lambda series, now: edit(series, now, prompt="y"),
}


@pytest.mark.parametrize(
    ("status", "results"),
    [
        ("active", ["paused", "active", "archived", "active", "active"]),
        ("paused", ["paused", "active", "archived", "paused", "paused"]),
        ("completed", [None, None, "archived", "completed", "completed"]),
        ("archived", [None, None, "archived", None, None]),
    ],
)
def test_each_command_is_allowed_in_some_statuses_and_a_refusal_changes_nothing(status, results):
    for command, result in zip(COMMANDS.values(), results, strict=True):
        series = series_of()
        series.status = status
        if status in ("completed", "archived"):
            series.due = series.fire_at = None
        before = state_row(series)
        if result is None:
            with pytest.raises(Conflict, match=f"is {status}"):
                command(series, T0)
            assert state_row(series) == before
        else:
            command(series, T0)
            assert series.status == result


@pytest.mark.parametrize(
    "change", [{"trigger": Cron("30 * * * *")}, {"active_hours": "00:00-12:00"}, {"until": to_datetime(T0)}]
)
def test_an_edit_that_takes_a_due_time_away_puts_it_on_record(change):
    [run] = edit(series_of(), DUE + MINUTE, **change).ended
    assert (run.outcome, run.due) == ("skipped", DUE)


def test_an_edit_that_is_refused_changes_nothing():
    series = series_of()
    before = state_row(series)
    with pytest.raises(InvalidInput, match="in the past"):
        edit(series, DUE + HOUR, trigger=Once(to_datetime(T0)))
    assert state_row(series) == before


def test_a_paused_one_shot_that_is_overdue_is_on_record_when_it_is_cancelled():
    series = series_of(Once(to_datetime(DUE)))
    assert lifecycle.pause(series, DUE + 1).ended == ()
    assert [run.due for run in lifecycle.cancel(series, DUE + 2).ended] == [DUE]


def test_history_expires_by_running_time_and_not_by_a_jump():
    def horizon(steps):
        note, now = None, T0
        for elapsed, wall in steps:
            now += wall
            note = Note("", now, retention.count_uptime(note, elapsed, DAY, now))
        return retention.horizon(note.value, DAY, now)

    assert horizon([(0, 0), *[(HOUR, HOUR)] * 30]) == T0 + 6 * HOUR
    assert horizon([(0, 0), (HOUR, 999 * DAY)]) == horizon([(0, 0), (9 * DAY, HOUR)]) == 0
