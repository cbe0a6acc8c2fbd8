"""The rows here are laid out as the released code writes them."""

import json
from datetime import date

import pytest

from wakeful.adapters.stores.migrations.format1 import ProgressRow, upgrade_note, upgrade_series
from wakeful.adapters.stores.migrations.scratch import Scratch
from wakeful.adapters.stores.sqlite_tables import SqliteTransaction
from wakeful.kernel.model.budget import DAILY, MONTHLY, TOTAL, Limits, Usage
from wakeful.kernel.ports import Changes
from wakeful.kernel.state import lease, notes
from wakeful.kernel.state.accounts import Period, read_account
from wakeful.kernel.state.damage import check_series, damage_in, ledger_left_in
from wakeful.kernel.state.notes import SetAside
from wakeful.kernel.state.rows import LineKey, NoteRow, ScheduleRow, SeriesRow, StateRow
from wakeful.kernel.state.series import Cost, Fold

DAY = (date(2031, 1, 2) - date(1970, 1, 1)).days
ID = "recur_1b5bb570270f45f1cab78e2"
SCHEDULE = ScheduleRow(
    7, ID, "active", 1, "", "job", "o", "", "", "p", "", '{"period":60000000}', None, None, 0
)
BOOK = [DAY, 5, 50, 2, 1, 30, 300, 12, 6, 4, 40, 3, 1, 9, 0]
STATE = [
    *(100, 105, 3, 4, 2, 90, "of", BOOK, [5, 50, 2], 1, "failing", 95, 500, "a ceiling", 120, 110, None),
    *([4, "why", 80, 2], [700], "baseline", "reply", True),
]
RUN = [
    *(
        3,
        60,
        40,
        60,
        2,
        False,
        "context",
        4,
        1,
        "session",
        61,
        None,
        "running",
        None,
        None,
        5,
        50,
        2,
        True,
        1,
        True,
    ),
    *([4, 40, 3, 1], ["owner:o"], True, 300, [1, 10, 0]),
]
ENDED = [*RUN[:11], 70, "failed", "it broke", *RUN[14:]]


def stored(held=None, retry=None, queued=None, state=STATE):
    return json.dumps([held, retry, queued, state])


def upgraded(text, node="", **definition):
    """The series as it is then read, and all that the upgrade put."""
    schedule, changes = SCHEDULE._replace(**definition), Changes()
    upgrade_series(
        schedule, ProgressRow(7, 1, 105, node, node and "session", "room:store", text), 1000, changes
    )
    [state] = changes.states
    columns = schedule._asdict() | StateRow(*state)._asdict()
    return SeriesRow._make(columns[name] for name in SeriesRow._fields), changes


def account_from(scope, **body):
    text = json.dumps({"book": BOOK, "daily": None, "total": None, "past": None} | body)
    upgrade_note(NoteRow("account:" + scope, 1, text), changes := Changes())
    [row] = changes.accounts
    assert row.scope == scope and not changes.notes
    return read_account(scope, row)


def test_every_field_of_a_series_keeps_its_meaning_and_it_waits_for_nothing():
    row, changes = upgraded(stored())
    series = check_series(row)
    expected = {
        **{
            "due": 100,
            "fire_at": 105,
            "seq": 3,
            "ordinal": 4,
            "iterations": 2,
            "last_run_at": 90,
            "recent": "of",
        },
        **{"last_cost": Cost(5, 50, 2), "failures": 1, "alarm": "failing", "backoff_until": 95, "pace": 120},
        **{"retry_at": 110, "finished_at": None, "fold": Fold(4, "why", 80, 2), "passed": [700]},
        **{"baseline": "baseline", "last_reply": "reply", "reports": 1, "lease_state": lease.FREE},
    }
    assert {name: getattr(series, name) for name in expected} == expected
    assert (row.waits_for, row.wake_at, changes.lines, changes.notes) == ("", 105, [LineKey("", "o", 2)], [])
    ledger = series.ledger
    assert (ledger.spent(DAILY), ledger.spent(TOTAL)) == (Usage(5, 50, 2, 1), Usage(30, 300, 12, 6))
    assert (ledger.reserved, ledger.day, ledger.unmetered) == (Usage(4, 40, 3, 1), DAY, 9)


def test_every_field_of_a_run_keeps_its_meaning():
    run = check_series(upgraded(stored(RUN), "node")[0]).running()
    expected = {
        **{
            "seq": 3,
            "due": 60,
            "first_due": 40,
            "last_due": 60,
            "count": 2,
            "context": "context",
            "ordinal": 4,
        },
        **{
            "attempt": 1,
            "session": "session",
            "started": 61,
            "usd": 5,
            "tokens": 50,
            "steps": 2,
            "estimated": True,
        },
        **{"tries": 1, "priced": True, "reserved": Usage(4, 40, 3, 1), "scopes": ["owner:o"], "child": True},
        **{"stale_at": 300, "assumed": Usage(1, 10, 0), "manual": False, "asked": False},
    }
    assert {name: getattr(run, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("run", "node", "expected"),
    [(RUN, "node", lease.RUNNING), (ENDED, "node", lease.RESISTING), (ENDED, "", lease.DETACHED)],
)
def test_the_state_of_a_lease_is_worked_out(run, node, expected):
    series = check_series(upgraded(stored(run), node)[0])
    assert (series.lease_state, series.node, series.turn) == (expected, node, node and "session")


def test_a_retry_remembers_its_failure_and_a_queued_run_that_it_was_asked_for():
    row, _ = upgraded(stored(retry=ENDED, queued=[[5, 65, 65, 65, 1, True]]))
    series = check_series(row)
    assert (series.retry.failure, row.wake_at) == (["failed", "it broke"], 110)
    assert [(run.seq, run.asked) for run in series.queued] == [(5, True)]


@pytest.mark.parametrize(("lineage", "rank"), [("", 0), ("[]", 1)])
def test_only_the_hosts_priority_counts_between_owners(lineage, rank):
    assert (
        upgraded(stored(), rules='{"period":60000000,"priority":"high"}', lineage=lineage)[0].priority == rank
    )


@pytest.mark.parametrize(("series_id", "grid"), [(ID, 40), ("sched_e3084c9b", None)])
def test_a_start_is_a_grid_unless_it_came_from_a_queue_file(series_id, grid):
    assert check_series(upgraded(stored(), id=series_id, anchor=40)[0]).grid() == grid


def test_a_ledger_that_had_moved_to_an_account_stays_there():
    assert check_series(upgraded(stored(state=[*STATE[:7], None, *STATE[8:]]))[0]).ledger is None


def test_a_series_that_a_queue_file_broke_keeps_its_status_and_state():
    text = json.dumps({"status": "paused", "state": stored(), "problem": "cron: it is wrong"})
    row, changes = upgraded(text, status="broken")
    assert [notes.BROKEN.read(note).value for note in changes.notes] == [
        SetAside("paused", "cron: it is wrong", True)
    ]
    assert (check_series(row).seq, row.wake_at, changes.lines) == (3, None, [])


def test_a_series_whose_rules_cannot_be_read_is_whole_once_they_are_mended():
    row, changes = upgraded(stored(), status="broken", rules="{")
    [note] = map(notes.BROKEN.read, changes.notes)
    assert (note.subject, note.value.status, note.value.by_store) == (ID, "active", False)
    assert note.value.problem.startswith("its record cannot be read: unexpected end of data")
    assert damage_in(row) and check_series(row._replace(rules=SCHEDULE.rules)).iterations == 2


@pytest.mark.parametrize(
    "text",
    [
        "",
        "{",
        "null",
        "[]",
        '{"a": 1}',
        stored(state=[]),
        stored(state=[*STATE, 0]),
        stored(state="text"),
        stored([1]),
    ],
    ids=range(9),
)
def test_a_state_that_cannot_be_read_is_kept_as_it_is_and_falls_due_to_be_set_aside(text):
    row, changes = upgraded(text)
    assert (row.state, row.wake_at, len(changes.lines)) == (text, 0, 1) and damage_in(row)


def test_spend_outlives_damage_to_the_rest_of_a_state():
    row, _ = upgraded(stored(held=[1]))
    assert damage_in(row) and ledger_left_in(row).total == Usage(30, 300, 12, 6)


def with_each_value_replaced(value, bad):
    yield bad
    for index, item in enumerate(value) if isinstance(value, list) else ():
        for changed in with_each_value_replaced(item, bad):
            yield [*value[:index], changed, *value[index + 1 :]]


@pytest.mark.parametrize("bad", [None, "", "text", [], {"a": 1}, 0.5, -1, 2**63, 2**70], ids=repr)
def test_no_value_in_any_place_stops_a_migration(bad):
    wholes = [[None, None, [RUN], STATE], [RUN, None, None, STATE], [ENDED, ENDED, None, STATE]]
    texts = [json.dumps(each) for whole in wholes for each in with_each_value_replaced(whole, bad)]
    texts += [json.dumps({"problem": "", "state": bad, "status": bad})]
    cases = [
        (text, status, node)
        for text in texts
        for status, node in [("active", ""), ("active", "x"), ("broken", "")]
    ]
    books = list(with_each_value_replaced([*BOOK, DAY - 1, 1, 1, 1, 1], bad))
    bodies = [{"book": book} for book in books] + [
        {"book": BOOK, key: bad} for key in ("daily", "past", "other")
    ]
    scratch = Scratch(":memory:")
    rules = '{"period":60000000,"max_lateness":60000000}'
    for n, (text, status, node) in enumerate(cases, 1):
        scratch.put("schedules", [SCHEDULE._replace(n=n, id=str(n), status=status, rules=rules)])
        scratch.put("progress", [ProgressRow(n, 1, 105, node, "", "", text)])
    scratch.put("notes", [(f"account:{n}", 0, json.dumps(body)) for n, body in enumerate(bodies)])
    scratch.migrate(0)
    tx = SqliteTransaction(scratch.connection, 0, undisturbed=False)
    states, accounts = tx.scan("states", None, 10**6), tx.scan("accounts", None, 10**6)
    scratch.connection.close()
    assert (len(states), len(accounts)) == (len(cases), len(bodies))
    assert {type(at) for row in states for at in (row.wake_at, row.expires_at)} == {int, type(None)}


def test_an_account_keeps_its_ceilings_and_its_month_is_the_days_that_were_kept():
    past = [[DAY - 2, 7, 70, 1, 1], [DAY - 1, 3, 30, 1, 1]]
    account = account_from("store", daily=[9, None, None, None], total=[None, 8, None, 7], past=past)
    assert account.limits == {"daily": Limits(usd=9), "total": Limits(tokens=8, runs=7)}
    assert account.ledger.spent(MONTHLY) == Usage(8, 80, 3, 2)
    assert account.ledger.past == [Period("daily", day, Usage(*spent)) for day, *spent in past]


def test_the_previous_day_at_the_end_of_a_book_is_kept():
    account = account_from("owner:o", book=[*BOOK, DAY - 1, 3, 30, 1, 1])
    assert account.ledger.past == [Period("daily", DAY - 1, Usage(3, 30, 1, 1))] and account.limits is None


@pytest.mark.parametrize(
    ("bit", "alert"),
    [
        (0, "run"),
        (1, "daily usd"),
        (4, "daily runs"),
        (6, "total tokens"),
        (9, "ambient"),
        (10, "task"),
        (13, "unmetered"),
    ],
)
def test_an_alert_that_was_raised_today_is_not_raised_again(bit, alert):
    assert account_from("store", book=[*BOOK[:-1], 1 << bit]).ledger.alerted == [alert]


@pytest.mark.parametrize("book", [None, [], BOOK[:-1], [*BOOK[:5], 0.5, *BOOK[6:]]], ids=range(4))
def test_a_damaged_account_stays_damaged_and_does_not_start_again_from_nothing(book):
    assert account_from("owner:o", book=book).damage


def test_other_notes_are_kept_apart_from_those_of_stuck_one_shots():
    changes, tally = Changes(), NoteRow("tally", 1, '{"active":3}')
    for note in (tally, NoteRow("stuck:store\t7", 1, "7")):
        upgrade_note(note, changes)
    assert changes == Changes(notes=[tally])
