"""The part of the contract that is about transactions, and about putting and dropping rows."""

from contextlib import suppress

from ....kernel.errors import StoreError
from ....kernel.ports import Changes, Filter, Outlook, RunFilter
from ....kernel.state.rows import (
    TABLES,
    AccountRow,
    EventRow,
    LineKey,
    LogRow,
    MoveRow,
    NoteRow,
    ProgressRow,
    RunRow,
    SignalRow,
    TurnRow,
    WaitRow,
)
from .samples import (
    AWKWARD,
    NOW,
    Abandoned,
    NewStore,
    add,
    contents,
    entry,
    fill,
    keys,
    opened,
    put_note,
    state,
    writing,
)


class BasicsContract:
    def test_a_new_store_is_empty(self, new_store: NewStore) -> None:
        with opened(new_store) as store:
            assert store.name and isinstance(store.shared, bool)
            assert not any(contents(store).values())
            with store.transaction(NOW, write=False) as tx:
                assert (tx.first_wake(""), tx.entry("a"), tx.leases()) == (None, None, {})
                assert tx.outlook() == Outlook({}, None, None, has_waits=False)
                assert not [*tx.upcoming("", 1), *tx.expired(NOW, 1), *tx.all_runs(RunFilter(), None, 1)]

    def test_asking_for_nothing_gives_nothing(self, new_store: NewStore) -> None:
        with writing(new_store) as tx:
            fill(tx)
            tx.apply(Changes())
            assert not [*tx.series([]), *tx.by_id([]), *tx.by_name([]), *tx.turns([]), *tx.notes([])]
            assert not [*tx.lines([], 2**62, 1), *tx.heads([], 2**62, 1), *tx.waits([]), *tx.accounts([])]
            assert not [*tx.entries([], limit=1), *tx.old_notes([], 2**62, 1), *tx.allocate(0)]

    def test_a_transaction_has_the_time(self, new_store: NewStore) -> None:
        with writing(new_store) as tx:
            assert type(tx.now) is type(tx.store_now) is int
            assert tx.now in (NOW, tx.store_now)

    def test_thousands_of_rows_go_in_one_call(self, new_store: NewStore) -> None:
        with writing(new_store) as tx:
            numbers = add(tx, *[{}] * 2347)
            assert sorted(keys(tx.series(numbers))) == numbers
            tx.apply(Changes(drop_series=numbers[1:]))
            assert keys(tx.find(Filter(), 0, 10)) == numbers[:1]

    def test_a_put_replaces_the_row_with_its_key(self, new_store: NewStore) -> None:
        with writing(new_store) as tx:
            n = fill(tx)
            changes = Changes(
                schedules=[row._replace(prompt="new", anchor=3) for row in tx.scan("schedules", None, 9)],
                states=[state(n, priority=0, expires_at=5, ledger="[1]", state="new")],
                waits=[WaitRow("w", 7, "new")],
                accounts=[AccountRow("store", "", 2, 7, "new")],
                runs=[RunRow(n, 1, 7, "new")],
                logs=[LogRow(n, 1, 0, 7, "new")],
                transcripts=[TurnRow(NOW, "other", 0, 0, 7, "new")],
                signals=[SignalRow(NOW, "s", "", "1", 7, "new")],
                inbox=[entry("a", "task")],
                events=[EventRow(1, 7, "o", "new")],
                notes=[NoteRow("k", 7, "new")],
            )
            tx.apply(changes)
            for table in TABLES:
                assert list(tx.scan(table, None, 9)) == getattr(changes, table), table

    def test_progress_changes_only_its_columns_of_a_state(self, new_store: NewStore) -> None:
        place = {"waits_for": "q", "owner": "o", "priority": 3, "wake_at": 5, "expires_at": 6}
        moved_on = {"node": "x", "turn": "s", "ledger": "[1]", "state": AWKWARD}
        with opened(new_store) as store:
            with store.transaction(NOW, write=True) as tx:
                a, b, c = add(tx, place, place | moved_on, place)
            with store.transaction(NOW, write=True) as tx:
                tx.apply(Changes(progress=[ProgressRow(a, **moved_on), ProgressRow(b, "", "", "", "[]")]))
                assert (tx.leases(), tx.turns(["s"]), tx.first_wake("q")) == ({"x": 1}, {"s": a}, 5)
            expected = [state(a, **place, **moved_on), state(b, **place), state(c, **place)]
            assert contents(store)["states"] == expected

    def test_a_move_changes_the_time_too(self, new_store: NewStore) -> None:
        line = {"waits_for": "q", "owner": "o", "priority": 3}
        moved = {"node": "x", "turn": "s", "ledger": "[1]", "state": AWKWARD, "wake_at": 9}
        with opened(new_store) as store:
            with store.transaction(NOW, write=True) as tx:
                [a] = add(tx, line | {"wake_at": 5})
            with store.transaction(NOW, write=True) as tx:
                tx.apply(
                    Changes(moves=[MoveRow(a, "x", "s", "[1]", AWKWARD, 9)], lines=[LineKey("q", "o", 3)])
                )
                assert (tx.leases(), tx.first_wake("q")) == ({"x": 1}, 9)
            assert contents(store)["states"] == [state(a, **line, **moved)]

    def test_drops_come_after_puts(self, new_store: NewStore) -> None:
        with writing(new_store) as tx:
            tx.apply(
                Changes(
                    waits=[WaitRow(cause, 1, "") for cause in "ab"],
                    accounts=[
                        AccountRow(scope, node, 0, 1, "")
                        for scope, node in [("a", ""), ("a", "x"), ("b", "")]
                    ],
                    inbox=[entry("a"), entry("b")],
                    notes=[NoteRow(key, 1, "") for key in "ab"],
                    drop_waits=["a", "none"],
                    drop_accounts=["a", "none"],
                    drop_inbox=["a", "none"],
                    drop_notes=["a", "none"],
                )
            )
            for table in ("waits", "accounts", "inbox", "notes"):
                assert keys(tx.scan(table, None, 9)) == ["b"], table

    def test_numbers_rise_and_are_never_given_twice(self, new_store: NewStore) -> None:
        with writing(new_store) as tx:
            first = add(tx, {}, {})
            tx.apply(Changes(drop_series=first))
            numbers = first + add(tx, {}, {})
            assert numbers == sorted(set(numbers)) and numbers[0] > 0

    def test_dropping_a_series_takes_its_state_and_all_of_its_runs(self, new_store: NewStore) -> None:
        with opened(new_store) as store:
            with store.transaction(NOW, write=True) as tx:
                tx.apply(Changes(drop_series=[fill(tx)]))
            emptied = {table for table, rows in contents(store).items() if not rows}
            assert emptied == {"schedules", "states", "runs", "logs", "transcripts"}

    def test_an_exception_rolls_everything_back(self, new_store: NewStore) -> None:
        with opened(new_store) as store:
            with suppress(Abandoned), store.transaction(NOW, write=True) as tx:
                assert tx.series([fill(tx)])
                raise Abandoned
            assert not any(contents(store).values())
            put_note(store, "later")
            assert keys(contents(store)["notes"]) == ["later"]

    def test_a_scan_pages_through_every_table_by_key(self, new_store: NewStore) -> None:
        with writing(new_store) as tx:
            numbers = add(tx, {}, {"status": "destroyed"}, {}, {})
            pairs = [(text, digit) for text in "ba" for digit in (2, 1)]
            changes = Changes(
                waits=[WaitRow(f"{text}{digit}", None, "") for text, digit in pairs],
                accounts=[AccountRow(text, str(digit), 0, 1, "") for text, digit in pairs],
                runs=[RunRow(n, ordinal, 1, "") for n in numbers[:2] for ordinal in (10, 9)],
                logs=[LogRow(numbers[0], ordinal, part, 1, "") for ordinal in (2, 1) for part in (10, 9)],
                transcripts=[TurnRow(position, "s", 0, 0, 1, "") for position in (10, 9, 2**52, 1)],
                signals=[SignalRow(position, "s", "", "", 1, "") for position in (10, 9, 2**52, 1)],
                inbox=[entry(f"{text}{digit}") for text, digit in pairs],
                events=[EventRow(position, 1, "", "") for position in (10, 9, 2**40, 1)],
                notes=[NoteRow(f"{text}{digit}", 1, "") for text, digit in pairs],
            )
            tx.apply(changes)
            for name, table in TABLES.items():
                rows = list(tx.scan(name, None, 1))
                while page := tx.scan(name, rows[-1], 1):
                    rows += page
                assert rows == sorted(rows) and len(rows) == 4, name
                assert all(isinstance(row, table.row) for row in rows), name

    def test_a_closed_store_says_so_and_may_be_closed_again(self, new_store: NewStore) -> None:
        with opened(new_store) as store:
            store.close()
            for write in (False, True):
                with suppress(StoreError), store.transaction(NOW, write=write) as tx:
                    raise AssertionError(f"a closed store answered {tx.leases()}")
