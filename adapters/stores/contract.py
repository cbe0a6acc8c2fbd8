"""What every store must do, as tests for pytest.

    class TestMyStore(StoreContract):
        @pytest.fixture
        def new_store(self, tmp_path):
            return lambda: MyStore(tmp_path / "store")

Each call of `new_store` gives another unopened handle on one store, which is empty when a test starts.
A store that has only one handle and forgets everything on closing subclasses `TransactionContract`.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from time import monotonic, sleep
from typing import Any

from ...kernel.errors import StoreError
from ...kernel.ports import Changes, Filter, Store, Transaction
from ...kernel.state.rows import Row

NewStore = Callable[[], Store]

NOW = 1_924_992_000_000_000
AWKWARD = 'it\'s "100%" ? $1 %s \\ \n\t übung 日本 \U0001f600'

_SERIES: dict[str, Any] = {
    **dict.fromkeys(
        ("lineage", "name", "owner", "mission", "session", "metadata", "node", "turn", "gate"), ""
    ),
    **dict.fromkeys(("anchor", "finished_at", "wake_at")),
    **{"status": "active", "created_at": NOW, "prompt": "p", "rules": "{}", "boot": 0, "priority": 1},
    "state": "[]",
}


class _Abandoned(Exception):
    pass


@contextmanager
def _opened(new_store: NewStore) -> Iterator[Store]:
    store = new_store()
    store.open()
    try:
        yield store
    finally:
        store.close()


@contextmanager
def _writing(new_store: NewStore) -> Iterator[Transaction]:
    with _opened(new_store) as store, store.transaction(NOW, write=True) as tx:
        yield tx


def _add(tx: Transaction, *series: dict[str, Any]) -> list[int]:
    numbers, changes = list(tx.allocate(len(series))), Changes()
    for n, given in zip(numbers, series, strict=True):
        values = _SERIES | {"n": n, "id": f"recur_{n}"} | given
        changes.schedules.append([values[column] for column in COLUMNS["schedules"]])
        changes.progress.append([values[column] for column in COLUMNS["progress"]])
    tx.apply(changes)
    return numbers


def _entry(entry_id: str, kind: str = "report", session: str = "", n: int = 0, **at: int) -> list[Any]:
    return [entry_id, kind, session, n, at.get("ordinal", 0), NOW, at.get("ready_at", NOW), "{}"]


def _keys(rows: Sequence[Row], column: int = 0) -> list[Any]:
    return [row[column] for row in rows]


def _lists(rows: Sequence[Row]) -> list[list[Any]]:
    return [list(row) for row in rows]


def _contents(store: Store) -> dict[str, list[list[Any]]]:
    with store.transaction(NOW, write=False) as tx:
        return {table: _lists(tx.scan(table, None, 10_000)) for table in COLUMNS}


def _fill(tx: Transaction) -> int:
    [n] = _add(tx, {"prompt": AWKWARD, "wake_at": 2**62})
    tx.apply(Changes(runs=[(n, 1, NOW, AWKWARD)], inbox=[_entry("a", n=n)], notes=[("k", NOW, AWKWARD)]))
    return n


def _put_note(store: Store, key: str, body: str = "1") -> None:
    with store.transaction(NOW, write=True) as tx:
        tx.lock()
        tx.apply(Changes(notes=[(key, NOW, body)]))


class TransactionContract:
    """What one handle must do."""

    def test_a_new_store_is_empty(self, new_store: NewStore) -> None:
        with _opened(new_store) as store:
            assert store.name and isinstance(store.shared, bool)
            assert not any(_contents(store).values())
            with store.transaction(NOW, write=False) as tx:
                assert (tx.next_wake(), tx.entry("a"), tx.leases()) == (None, None, {})
                assert not [*tx.gates(), *tx.series([]), *tx.by_id([]), *tx.by_name([]), *tx.notes([])]
                assert not [*tx.turns([]), *tx.waiting([], 1), *tx.all_runs(None, 1)]

    def test_a_transaction_has_the_time(self, new_store: NewStore) -> None:
        with _writing(new_store) as tx:
            assert type(tx.now) is type(tx.store_now) is int
            assert tx.now in (NOW, tx.store_now)

    def test_a_series_reads_back_as_it_was_put(self, new_store: NewStore) -> None:
        texts = {c: c + AWKWARD for c, value in _SERIES.items() if isinstance(value, str) and c != "status"}
        given = _SERIES | texts | {"id": AWKWARD, "anchor": 2**62 + 1, "wake_at": 0, "priority": 2}
        with _writing(new_store) as tx:
            [_, n] = _add(tx, {}, given)
            expected = [[(given | {"n": n})[column] for column in SERIES_COLUMNS]]
            assert _lists(tx.series([n, n + 1000])) == expected
            assert _lists(tx.by_id([AWKWARD, "none"])) == expected

    def test_thousands_of_rows_go_in_one_call(self, new_store: NewStore) -> None:
        with _writing(new_store) as tx:
            numbers = _add(tx, *[{}] * 2347)
            assert sorted(_keys(tx.series(numbers))) == numbers
            tx.apply(Changes(drop_series=numbers[1:]))
            assert _keys(tx.find(Filter(), 0, 10)) == numbers[:1]

    def test_a_put_replaces_the_row_with_its_key_and_drops_come_after(self, new_store: NewStore) -> None:
        with _writing(new_store) as tx:
            n = _fill(tx)
            progress, run, entry = [n, 0, 5, "", "", "", "new"], [n, 1, 7, "new"], _entry("a", "task")
            notes = [("k", 1, "new"), ("gone", 1, "")]
            tx.apply(
                Changes(progress=[progress], runs=[run], inbox=[entry], notes=[*notes], drop_notes=["gone"])
            )
            found = [_lists(tx.scan(table, None, 9)) for table in ("progress", "runs", "inbox", "notes")]
            assert found == [[progress], [run], [entry], [["k", 1, "new"]]]

    def test_numbers_rise_and_are_never_given_twice(self, new_store: NewStore) -> None:
        with _writing(new_store) as tx:
            first = _add(tx, {}, {})
            tx.apply(Changes(drop_series=first))
            numbers = first + _add(tx, {}, {})
            assert numbers == sorted(set(numbers)) and numbers[0] > 0

    def test_dropping_a_series_takes_its_runs_and_leaves_the_inbox(self, new_store: NewStore) -> None:
        with _opened(new_store) as store:
            with store.transaction(NOW, write=True) as tx:
                tx.apply(Changes(drop_series=[_fill(tx)]))
            assert [table for table, rows in _contents(store).items() if rows] == ["inbox", "notes"]

    def test_an_exception_rolls_everything_back(self, new_store: NewStore) -> None:
        with _opened(new_store) as store:
            with suppress(_Abandoned), store.transaction(NOW, write=True) as tx:
                assert tx.series([_fill(tx)])
                raise _Abandoned
            assert not any(_contents(store).values())
            _put_note(store, "later")
            assert _keys(_contents(store)["notes"]) == ["later"]

    def test_names_go_with_their_owner(self, new_store: NewStore) -> None:
        with _writing(new_store) as tx:
            old = {"name": "a", "status": "archived"}
            a, b, c, _ = _add(tx, {"name": "a"}, old, {"name": "a", "owner": "o"}, {"name": "A"})
            assert sorted(_keys(tx.by_name([("a", "")]))) == [a, b]
            assert _keys(tx.by_name([("a", "o"), ("a", "o"), ("b", "o")])) == [c]

    def test_filters_pick_series_and_count_them(self, new_store: NewStore) -> None:
        with _writing(new_store) as tx:
            a, b, c, d, e = _add(
                tx,
                {"name": "Nightly", "owner": "o", "mission": "m"},
                {"status": "paused", "owner": "o", "session": "a_b", "boot": 1},
                {"status": "completed", "finished_at": 20, "prompt": "100% NIGHT!"},
                {"status": "archived", "finished_at": 10, "id": "sched_axb"},
                {"status": "destroyed", "owner": "o"},
            )
            for where, expected in [
                (Filter(), [a, b, c, d]),
                (Filter(statuses=["paused", "active"]), [a, b]),
                (Filter(statuses=["destroyed"]), [e]),
                (Filter(name="Nightly"), [a]),
                (Filter(owner="o"), [a, b]),
                (Filter(owner="o", statuses=["paused", "archived"]), [b]),
                (Filter(mission="m"), [a]),
                (Filter(boot=True), [b]),
                (Filter(search="night"), [a, c]),
                (Filter(search="a_b"), [b]),
                (Filter(search="%"), [c]),
                (Filter(search="t!"), [c]),
                (Filter(search="AXB"), [d]),
                (Filter(finished_before=20), [d]),
                (Filter(finished_before=21), [d, c]),
            ]:
                assert _keys(tx.find(where, 0, 10)) == expected, where
                assert _keys(tx.find(where, 0, 1, wait=False)) == expected[:1], where
                assert (tx.count(where, 10), tx.count(where, 1)) == (len(expected), 1), where
            assert _keys(tx.find(Filter(statuses=["archived", "paused", "active"]), a, 2)) == [b, d]

    def test_the_timer_sees_ungated_series_by_priority_and_time(self, new_store: NewStore) -> None:
        with _writing(new_store) as tx:
            times = [(2, 10), (1, 30), (1, 20), (0, 40), (0, 41), (0, None)]
            low, late, early, high, future, _ = _add(tx, *({"priority": p, "wake_at": at} for p, at in times))
            _add(tx, {"wake_at": 1, "gate": "g"})
            assert _keys(tx.due(40, 10)) == [high, early, late, low]
            assert _keys(tx.due(40, 2)) == [high, early]
            assert _keys(tx.upcoming(10)) == [low, early, late, high, future]
            assert _keys(tx.upcoming(2)) == [low, early]
            assert (tx.next_wake(), tx.count_due(10, 40, 10), tx.count_due(0, 99, 2)) == (10, 3, 2)

    def test_series_queue_at_gates(self, new_store: NewStore) -> None:
        with _writing(new_store) as tx:
            queue = [("a", 1, 2), ("a", 1, 1), ("a", 0, 3), ("b", 2, 1), ("c", 1, 1), ("", 0, 0)]
            _, second, first, b, _, _ = _add(
                tx, *({"gate": g, "priority": p, "wake_at": t} for g, p, t in queue)
            )
            assert sorted(tx.gates()) == ["a", "b", "c"]
            assert sorted(_keys(tx.waiting(["a", "b", "none"], 1))) == [first, b]
            assert sorted(_keys(tx.waiting(["a", "b"], 2))) == [second, first, b]

    def test_leases_and_turns_are_found(self, new_store: NewStore) -> None:
        with _writing(new_store) as tx:
            a, b, _, _ = _add(tx, {"node": "x", "turn": "s"}, {"node": "x"}, {"node": "y", "turn": "t"}, {})
            assert tx.leases() == {"x": 2, "y": 1}
            assert (sorted(_keys(tx.leased("x", 10))), len(tx.leased("x", 1))) == ([a, b], 1)
            assert list(tx.turns(["s", "idle"])) == ["s"]

    def test_runs_page_newest_first_and_are_trimmed(self, new_store: NewStore) -> None:
        with _writing(new_store) as tx:
            a, b = _add(tx, {"id": "A", "name": "one"}, {"id": "B"})
            tx.apply(Changes(runs=[*((a, i, 10 * i, "r") for i in (1, 2, 3, 4)), (b, 1, 20, "r")]))
            assert _lists(tx.runs(a, None, 2)) == [[a, 4, 40, "r"], [a, 3, 30, "r"]]
            assert _keys(tx.runs(a, 3, 10), 1) == [2, 1]
            assert _lists(tx.all_runs(None, 1)) == [[a, 4, 40, "r", "A", "one"]]
            assert [tuple(row[:2]) for row in tx.all_runs((30, a, 3), 10)] == [(b, 1), (a, 2), (a, 1)]
            assert [tuple(row[:2]) for row in tx.all_runs((20, b, 1), 1)] == [(a, 2)]
            assert (_lists(tx.old_runs(20, 10)), len(tx.old_runs(99, 2))) == ([[a, 1]], 2)
            tx.apply(Changes(trim_runs=[(a, 2)], drop_runs=[(a, 4)]))
            assert [tuple(row[:2]) for row in tx.scan("runs", None, 10)] == [(a, 3), (b, 1)]

    def test_the_inbox_pages_by_id_and_by_readiness(self, new_store: NewStore) -> None:
        with _writing(new_store) as tx:
            rows = [_entry("a", ready_at=2), _entry("b", "alert", "s"), _entry("c", session="s", ready_at=1)]
            tx.apply(Changes(inbox=[*rows, _entry("d", "task")]))
            kinds = ["report", "alert"]
            assert _lists(tx.entries(kinds, limit=10)) == rows
            assert _keys(tx.entries(kinds, after="a", limit=1)) == ["b"]
            assert _keys(tx.entries(kinds, newest_first=True, limit=2)) == ["c", "b"]
            assert _keys(tx.entries(kinds, after="b", newest_first=True, limit=2)) == ["a"]
            assert _keys(tx.entries(kinds, session="s", limit=10)) == ["b", "c"]
            assert list(tx.entry("b") or ()) == rows[1]
            assert (_keys(tx.ready_entries("report", 10)), len(tx.ready_entries("report", 1))) == (
                ["c", "a"],
                1,
            )
            assert (tx.count_entries("report", 10), tx.count_entries("report", 1)) == (2, 1)

    def test_trimming_the_inbox_takes_only_that_series_old_reports(self, new_store: NewStore) -> None:
        with _writing(new_store) as tx:
            rows = [_entry("a", n=1, ordinal=2), _entry("b", n=1, ordinal=3), _entry("c", "task", n=1)]
            tx.apply(Changes(inbox=[*rows, _entry("d", n=2), _entry("e", n=2)]))
            tx.apply(Changes(trim_reports=[(1, 2)], drop_inbox=["e", "none"]))
            assert _keys(tx.scan("inbox", None, 10)) == ["b", "c", "d"]

    def test_notes_are_found_by_key_prefix_and_age(self, new_store: NewStore) -> None:
        with _writing(new_store) as tx:
            keys = ["a:B", "a:a", "a:é", "a;", "b:1", "c:1"]  # in the order of their bytes, in any locale
            tx.apply(Changes(notes=[(key, at, "body") for at, key in enumerate(keys)]))
            assert _lists(tx.notes(["a:a", "none"])) == [["a:a", 1, "body"]]
            assert _keys(tx.notes_under("a:")) == keys[:3]
            assert _keys(tx.notes_under("a:", "a:B", 1)) == ["a:a"]
            assert sorted(tx.old_notes(["a:", "c:"], 5, 10)) == keys[:3]
            assert len(tx.old_notes(["a:"], 5, 2)) == 2
            assert (tx.last_batch("b:1"), tx.last_batch("none")) == ("body", None)

    def test_a_scan_pages_through_every_table(self, new_store: NewStore) -> None:
        with _writing(new_store) as tx:
            numbers = _add(tx, {}, {"status": "destroyed"}, {})
            tx.apply(Changes(runs=[(n, i, 1, "") for n in numbers for i in (2, 1)]))
            tx.apply(Changes(inbox=[_entry(key) for key in "cab"], notes=[(key, 1, "") for key in "cab"]))
            for table, columns in COLUMNS.items():
                rows: list[list[Any]] = []
                while page := tx.scan(table, rows[-1] if rows else None, 1):
                    rows += _lists(page)
                assert rows == sorted(rows) and len(rows) == (6 if table == "runs" else 3), table
                assert {len(row) for row in rows} == {len(columns)}, table

    def test_a_second_lock_is_not_news(self, new_store: NewStore) -> None:
        with _opened(new_store) as store, store.transaction(NOW, write=True) as tx:
            assert (tx.lock(), tx.lock()) == (store.shared, False)

    def test_a_closed_store_says_so_and_may_be_closed_again(self, new_store: NewStore) -> None:
        with _opened(new_store) as store:
            store.close()
            for write in (False, True):
                with suppress(StoreError), store.transaction(NOW, write=write) as tx:
                    raise AssertionError(f"a closed store answered {tx.next_wake()}")


class StoreContract(TransactionContract):
    """And what holds between handles, and across closing and opening."""

    def test_everything_is_there_after_reopening(self, new_store: NewStore) -> None:
        with _opened(new_store) as store:
            with store.transaction(NOW, write=True) as tx:
                _fill(tx)
                tx.apply(Changes(drop_series=(dropped := _add(tx, {}))))
            with suppress(_Abandoned), store.transaction(NOW, write=True) as tx:
                tx.apply(Changes(drop_notes=["k"]))
                raise _Abandoned
            before = _contents(store)
        with _opened(new_store) as store:
            assert _contents(store) == before and all(before.values())
            with store.transaction(NOW, write=True) as tx:
                assert tx.allocate(1)[0] > dropped[0]

    def test_a_commit_shows_on_another_handle_at_once(self, new_store: NewStore) -> None:
        with _opened(new_store) as one, _opened(new_store) as other:
            with one.transaction(NOW, write=True) as tx:
                n = _fill(tx)
            assert _keys(_contents(other)["schedules"]) == [n]
            with other.transaction(NOW, write=True) as tx:
                assert tx.last_batch("k") == AWKWARD
                assert _add(tx, {})[0] > n

    def test_what_is_not_committed_shows_nowhere_else(self, new_store: NewStore) -> None:
        with _opened(new_store) as one, _opened(new_store) as other:
            _put_note(one, "first")
            before = _contents(other)
            with one.transaction(NOW, write=True) as tx:
                assert tx.series([_fill(tx)])
                assert _contents(other) == before

    def test_a_read_is_one_snapshot(self, new_store: NewStore) -> None:
        with _opened(new_store) as one, _opened(new_store) as other, one.transaction(NOW, write=False) as tx:
            assert not tx.notes(["k"])
            _put_note(other, "k")
            assert not tx.notes(["k"])

    def test_a_write_by_another_handle_is_a_disturbance(self, new_store: NewStore) -> None:
        with _opened(new_store) as one, _opened(new_store) as other:
            _put_note(one, "a")
            one.changed()
            _put_note(other, "b")
            _contents(one)
            deadline = monotonic() + 10
            while not one.changed():
                assert monotonic() < deadline, "changed() never told of the other handle's write"
                sleep(0.01)
            with one.transaction(NOW, write=True) as tx:
                assert not tx.undisturbed

    def test_writers_under_the_lock_lose_no_update(self, new_store: NewStore) -> None:
        def count_up(store: Store) -> None:
            for _ in range(10):
                with store.transaction(NOW, write=True) as tx:
                    tx.lock()
                    tx.apply(Changes(notes=[("k", NOW, str(int(tx.notes(["k"])[0][2]) + 1))]))

        with _opened(new_store) as one, _opened(new_store) as other, ThreadPoolExecutor(4) as pool:
            _put_note(one, "k", "0")
            list(pool.map(count_up, [one, one, other, other]))
            assert _contents(other)["notes"] == [["k", NOW, "40"]]

    def test_a_due_series_goes_to_one_writer(self, new_store: NewStore) -> None:
        def claim_all(store: Store) -> list[int]:
            claimed: list[int] = []
            while True:
                with store.transaction(NOW, write=True) as tx:
                    numbers = _keys(tx.due(1, 3))
                    tx.apply(Changes(progress=[(n, 1, None, "", "", "", "[]") for n in numbers]))
                if not numbers:
                    return claimed
                claimed += numbers

        with _opened(new_store) as one, _opened(new_store) as other, ThreadPoolExecutor(2) as pool:
            with one.transaction(NOW, write=True) as tx:
                numbers = _add(tx, *[{"wake_at": 1}] * 60)
            assert sorted(n for claimed in pool.map(claim_all, [one, other]) for n in claimed) == numbers

    def test_one_handle_leads_until_it_closes_unless_the_store_is_shared(self, new_store: NewStore) -> None:
        with _opened(new_store) as one, _opened(new_store) as other:
            assert one.shared or not other.has_leader()
            assert one.lead() and one.lead()
            assert one.shared or other.has_leader()
            assert other.lead() == other.shared
            one.close()
            assert other.lead()
