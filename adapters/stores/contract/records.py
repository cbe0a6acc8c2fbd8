"""The part of the contract that is about accounts, runs, transcripts, the inbox and notes."""

from ....kernel.ports import Changes, RunFilter
from ....kernel.state.rows import (
    AccountRow,
    EventRow,
    LogKey,
    LogRow,
    NamedRunRow,
    NoteRow,
    RunKey,
    RunPosition,
    RunRow,
    SignalRow,
)
from .samples import NOW, NewStore, add, entry, keys, writing
from .transcripts import TranscriptsContract


class RecordsContract(TranscriptsContract):
    def test_accounts_are_found_without_the_parts_granted_to_nodes(self, new_store: NewStore) -> None:
        scopes = ["owner:", "owner:B", "owner:a", "store"]
        accounts = [AccountRow(scope, "", 2**40, NOW, "body") for scope in scopes]
        grants = [AccountRow(scope, "node", 0, NOW, "") for scope in ("owner:B", "owner:C")]
        with writing(new_store) as tx:
            tx.apply(Changes(accounts=[*accounts, *grants]))
            assert sorted(tx.accounts(["owner:", "owner:B", "owner:C", "none"])) == accounts[:2]
            assert list(tx.accounts_under("owner:", "", 9)) == accounts[:3]
            assert keys(tx.accounts_under("owner:", "owner:", 1)) == ["owner:B"]

    def test_runs_page_newest_first_and_are_trimmed(self, new_store: NewStore) -> None:
        with writing(new_store) as tx:
            a, b = add(tx, {"id": "A", "name": "one"}, {"id": "B"})
            tx.apply(
                Changes(runs=[*(RunRow(a, i, 10 * i, "r") for i in (1, 2, 3, 4)), RunRow(b, 1, 20, "r")])
            )
            assert list(tx.runs(a, None, 2)) == [RunRow(a, 4, 40, "r"), RunRow(a, 3, 30, "r")]
            assert [run.ordinal for run in tx.runs(a, 3, 10)] == [2, 1]
            assert list(tx.all_runs(RunFilter(), None, 1)) == [
                NamedRunRow(a, 4, 40, "r", "ok", 0, "", "A", "one", "", "")
            ]
            assert tx.all_runs(RunFilter(n=b), None, 1)[0].opening == "p"
            older = tx.all_runs(RunFilter(), RunPosition(30, a, 3), 10)
            assert [(run.n, run.ordinal) for run in older] == [(b, 1), (a, 2), (a, 1)]
            assert [(run.n, run.ordinal) for run in tx.all_runs(RunFilter(), RunPosition(20, b, 1), 1)] == [
                (a, 2)
            ]
            assert (list(tx.old_runs(20, 10)), len(tx.old_runs(99, 2))) == ([RunKey(a, 1)], 2)
            tx.apply(Changes(trim_runs=[RunKey(a, 2)], drop_runs=[RunKey(a, 4)]))
            assert [(run.n, run.ordinal) for run in tx.scan("runs", None, 10)] == [(a, 3), (b, 1)]

    def test_logs_are_read_in_order_and_go_with_their_runs(self, new_store: NewStore) -> None:
        with writing(new_store) as tx:
            a, b = add(tx, {}, {})
            parts = [LogRow(n, run, part, 1, "l") for n in (a, b) for run in (1, 2, 3) for part in (10, 9, 0)]
            tx.apply(Changes(logs=list(parts)))
            assert list(tx.logs(a, 2, 1)) == [LogRow(a, 2, 9, 1, "l"), LogRow(a, 2, 10, 1, "l")]
            tx.apply(Changes(trim_logs=[RunKey(a, 2)], drop_runs=[RunKey(b, 2)], drop_logs=[LogKey(a, 3, 9)]))
            assert [[row.part for row in tx.logs(a, run, 0)] for run in (1, 2, 3)] == [[], [], [0, 10]]
            assert [len(tx.logs(b, run, 0)) for run in (1, 2, 3)] == [3, 0, 3]

    def test_the_history_of_the_store_leaves_out_destroyed_series(self, new_store: NewStore) -> None:
        with writing(new_store) as tx:
            kept, hidden = add(tx, {"status": "archived"}, {"status": "destroyed"})
            tx.apply(Changes(runs=[RunRow(kept, 1, 1, "r"), RunRow(hidden, 1, 2, "r")]))
            assert keys(tx.all_runs(RunFilter(), None, 1)) == [kept]

    def test_one_owners_runs_page_as_the_stores_do(self, new_store: NewStore) -> None:
        with writing(new_store) as tx:
            a, b, *others = add(
                tx, {"owner": "o"}, {"owner": "o"}, {"owner": "o", "status": "destroyed"}, {"owner": "p"}, {}
            )
            times = {1: 20, 2: 10, 3: 30}  # a retry or a step of the clock puts them out of order
            tx.apply(
                Changes(runs=[RunRow(n, i, at, "r") for n in (a, b, *others) for i, at in times.items()])
            )
            theirs = [run for run in tx.all_runs(RunFilter(), None, 99) if run.n in (a, b)]
            assert list(tx.all_runs(RunFilter(owner="o"), None, 99)) == theirs and len(theirs) == 6
            assert list(tx.all_runs(RunFilter(owner="o"), RunPosition(20, b, 1), 2)) == theirs[3:5]
            assert not tx.all_runs(RunFilter(owner=""), None, 99)

    def test_one_owners_entries_are_found(self, new_store: NewStore) -> None:
        with writing(new_store) as tx:
            theirs = [entry("a"), entry("b", "alert", "s"), entry("d", session="s")]
            others = [entry("c", session="s"), entry("e")._replace(owner="")]
            tx.apply(Changes(inbox=[*(row._replace(owner="o") for row in theirs), *others]))
            kinds = ["report", "alert"]
            assert keys(tx.entries(kinds, owner="o", limit=9)) == ["a", "b", "d"]
            assert keys(tx.entries(kinds, owner="o", after="d", newest_first=True, limit=1)) == ["b"]
            assert keys(tx.entries(["report"], owner="o", session="s", limit=9)) == ["d"]
            assert not tx.entries(kinds, owner="", limit=9)

    def test_events_are_found_by_position_owner_and_time(self, new_store: NewStore) -> None:
        rows = [EventRow(9, 5, "o", "a"), EventRow(10, 99, "", "b"), EventRow(11, 6, "p", "c")]
        with writing(new_store) as tx:
            assert tx.last_event(0, 0) == 0
            tx.apply(Changes(events=[*rows, EventRow(2**40, 7, "o", "d")]))
            assert list(tx.events(0, 3)) == rows
            assert keys(tx.events(10, 9)) == [11, 2**40]
            assert [keys(tx.events(after, 9, owner="o")) for after in (0, 9)] == [[9, 2**40], [2**40]]
            assert not tx.events(0, 9, owner="")
            spans = [(7, 8), (6, 7), (5, 8), (5, 99), (4, 99)]
            assert [tx.last_event(*span) for span in spans] == [2**40, 11, 10, 9, 0]
            tx.apply(Changes(trim_events=[10, 3], drop_events=[2**40, 12]))
            assert keys(tx.events(0, 9)) == [11]

    def test_signals_are_found_by_position_feed_id_and_age(self, new_store: NewStore) -> None:
        sent = [
            (9, "s", "", ""),
            (10, "s", "o", "1"),
            (11, "t", "o", "2"),
            (12, "s", "o", ""),
            (2**52, "s", "o", ""),
        ]
        rows = [SignalRow(*each, at, "body") for at, each in enumerate(sent)]
        with writing(new_store) as tx:
            tx.apply(Changes(signals=list(rows)))
            assert list(tx.signals([12, 9, 13])) == [rows[0], rows[3]]
            assert list(tx.signal_positions("s", "o", 0, 2**52, 2)) == [2**52, 12]
            assert list(tx.signal_positions("s", "o", 10, 12, 9)) == [12]
            assert list(tx.signal_positions("s", "", 0, 99, 9)) == [9]
            asked = [("s", "o", "1"), ("s", "", "1"), ("s", "o", "2"), ("s", "o", "")]
            assert [tx.has_signal(*each) for each in asked] == [True, False, False, False]
            assert (sorted(tx.old_signals(2, 9)), list(tx.old_signals(2, 9, owner="o"))) == ([9, 10], [10])
            tx.apply(Changes(drop_signals=[10, 2**52]))
            assert keys(tx.scan("signals", None, 9)) == [9, 11, 12]

    def test_the_inbox_pages_by_id_and_by_readiness(self, new_store: NewStore) -> None:
        with writing(new_store) as tx:
            rows = [entry("a", ready_at=2), entry("b", "alert", "s"), entry("c", session="s", ready_at=1)]
            tx.apply(Changes(inbox=[*rows, entry("d", "task")]))
            kinds = ["report", "alert"]
            assert list(tx.entries(kinds, limit=10)) == rows
            assert keys(tx.entries(kinds, after="a", limit=1)) == ["b"]
            assert keys(tx.entries(kinds, newest_first=True, limit=2)) == ["c", "b"]
            assert keys(tx.entries(kinds, after="b", newest_first=True, limit=2)) == ["a"]
            assert keys(tx.entries(kinds, session="s", limit=10)) == ["b", "c"]
            assert tx.entry("b") == rows[1]
            assert keys(tx.ready_entries("report", 10)) == ["c", "a"]
            assert keys(tx.ready_entries("report", 1)) == ["c"]
            assert (tx.count_entries("report", 10), tx.count_entries("report", 1)) == (2, 1)

    def test_trimming_the_inbox_takes_only_that_series_old_reports(self, new_store: NewStore) -> None:
        with writing(new_store) as tx:
            rows = [entry("a", n=1, ordinal=2), entry("b", n=1, ordinal=3), entry("c", "task", n=1)]
            tx.apply(Changes(inbox=[*rows, entry("d", n=2)]))
            tx.apply(Changes(trim_reports=[RunKey(1, 2)]))
            assert keys(tx.scan("inbox", None, 10)) == ["b", "c", "d"]

    def test_notes_are_found_by_key_prefix_and_age(self, new_store: NewStore) -> None:
        names = ["a:B", "a:a", "a:é", "a;", "b:1", "c:1"]  # in the order of their bytes, in any locale
        with writing(new_store) as tx:
            tx.apply(Changes(notes=[NoteRow(key, at, "value") for at, key in enumerate(names)]))
            assert list(tx.notes(["a:a", "none"])) == [NoteRow("a:a", 1, "value")]
            assert keys(tx.notes_under("a:")) == names[:3]
            assert keys(tx.notes_under("a:", "a:B", 1)) == ["a:a"]
            assert sorted(tx.old_notes(["a:", "c:"], 5, 10)) == names[:3]
            assert len(tx.old_notes(["a:"], 5, 2)) == 2
