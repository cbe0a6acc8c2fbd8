"""The part of the contract that is about what is due, and what waits."""

from ....kernel.ports import Changes, Outlook
from ....kernel.state.rows import AccountRow, LineKey, LineRow, WaitRow
from .samples import NOW, NewStore, add, keys, state, writing


class QueuesContract:
    def test_a_line_is_the_series_of_one_queue_owner_and_priority(self, new_store: NewStore) -> None:
        with writing(new_store) as tx:
            add(tx, {"wake_at": 20}, {"wake_at": 10}, {"owner": "idle"}, {"owner": "later", "wake_at": 41})
            add(tx, {"owner": "o", "wake_at": 40}, {"priority": 0, "wake_at": 30})
            add(tx, *({"waits_for": queue, "priority": 4, "wake_at": 5} for queue in ("q", "r")))
            assert sorted(tx.lines(["", "q", "none"], 40, 9)) == [
                LineRow("", "", 0, 30, 0),
                LineRow("", "", 2, 10, 0),
                LineRow("", "o", 2, 40, 0),
                LineRow("q", "", 4, 5, 0),
            ]

    def test_the_lines_of_each_priority_go_by_last_turn_and_then_by_time(self, new_store: NewStore) -> None:
        served = {"owner:": 3, "owner:a": 9, "owner:b": 1, "owner:c": 1}
        with writing(new_store) as tx:
            tx.apply(
                Changes(accounts=[AccountRow(scope, "", turn, NOW, "{}") for scope, turn in served.items()])
            )
            tx.apply(Changes(accounts=[AccountRow("owner:new", "a node", 99, NOW, "{}")]))
            times = {"a": 1, "": 2, "b": 4, "c": 3, "new": 5}
            add(tx, *({"owner": owner, "wake_at": at} for owner, at in times.items()))
            add(tx, {"owner": "a", "priority": 4, "wake_at": 1})
            order = [("new", 0), ("c", 1), ("b", 1), ("", 3), ("a", 9)]
            for limit in range(1, 6):
                found = {(line.priority, line.owner, line.served) for line in tx.lines([""], 5, limit)}
                assert found == {(4, "a", 9), *((2, *each) for each in order[:limit])}, limit

    def test_a_line_is_worked_out_after_the_puts_and_drops(self, new_store: NewStore) -> None:
        line = LineKey("", "", 2)
        with writing(new_store) as tx:
            a, b = add(tx, {"wake_at": 1}, {"wake_at": 2})
            assert list(tx.lines([""], 5, 9)) == [LineRow(*line, 1, 0)]
            account = AccountRow("owner:", "", 7, NOW, "{}")
            tx.apply(Changes(states=[state(a, wake_at=9)], accounts=[account], lines=[line, line]))
            assert list(tx.lines([""], 5, 9)) == [LineRow(*line, 2, 7)]
            tx.apply(Changes(drop_series=[b], lines=[line]))
            assert (list(tx.lines([""], 5, 9)), tx.first_wake("")) == ([], 9)
            moved = state(a, waits_for="q", wake_at=9)
            tx.apply(Changes(states=[moved], lines=[line, LineKey("q", "", 2)]))
            assert (tx.first_wake(""), tx.first_wake("q")) == (None, 9)
            assert list(tx.lines(["", "q"], 9, 9)) == [LineRow("q", "", 2, 9, 7)]

    def test_a_line_is_no_longer_due_once_the_clock_has_gone_back(self, new_store: NewStore) -> None:
        with writing(new_store) as tx:
            add(tx, {"wake_at": 10})
            assert [len(tx.lines([""], now, 9)) for now in (9, 10, 9, 10)] == [0, 1, 0, 1]
            assert tx.first_wake("") == tx.outlook().wakes[""] == 10

    def test_the_heads_of_a_line_are_its_earliest_due_series(self, new_store: NewStore) -> None:
        with writing(new_store) as tx:
            third, first, second, _, _ = add(tx, *({"wake_at": at} for at in (20, 10, 10, 21, None)))
            [owned] = add(tx, {"owner": "o", "wake_at": 15})
            add(
                tx,
                {"owner": "p", "wake_at": 1},
                {"priority": 1, "wake_at": 1},
                {"waits_for": "q", "wake_at": 1},
            )
            lines = [LineRow("", "", 2, 10, 0), LineRow("", "o", 2, 15, 0), LineRow("", "none", 2, 1, 0)]
            assert sorted(keys(tx.heads(lines, 20, 1))) == [first, owned]
            assert sorted(keys(tx.heads(lines, 20, 2))) == [first, second, owned]
            assert sorted(keys(tx.heads(lines, 20, 9))) == [third, first, second, owned]

    def test_the_outlook_has_the_earliest_of_each_time(self, new_store: NewStore) -> None:
        with writing(new_store) as tx:
            add(tx, {"wake_at": 30, "expires_at": 60}, {"owner": "o", "priority": 4, "wake_at": 20}, {})
            add(tx, {"waits_for": "q", "wake_at": 10, "expires_at": 50})
            assert tx.outlook() == Outlook({"": 20}, 50, None, has_waits=False)
            tx.apply(Changes(waits=[WaitRow("q", None, "")]))
            assert tx.outlook() == Outlook({"": 20}, 50, None, has_waits=True)
            tx.apply(Changes(waits=[WaitRow("r", 80, ""), WaitRow("s", 70, "")]))
            add(tx, *({"waits_for": lane, "wake_at": at} for lane, at in (("@", 7), ("@é", 9), ("@é", 8))))
            assert tx.outlook() == Outlook({"": 20, "@": 7, "@é": 8}, 50, 70, has_waits=True)

    def test_series_expire_in_any_queue(self, new_store: NewStore) -> None:
        with writing(new_store) as tx:
            late, early, _, _ = add(
                tx,
                {"expires_at": 20},
                {"expires_at": 10, "waits_for": "q", "wake_at": 1},
                {"expires_at": 21},
                {},
            )
            assert (keys(tx.expired(20, 9)), keys(tx.expired(20, 1))) == ([early, late], [early])

    def test_upcoming_series_go_by_time_alone(self, new_store: NewStore) -> None:
        times = [("", 4, 10), ("o", 1, 30), ("", 1, 20), ("", 0, 40), ("p", 0, 41), ("", 0, None)]
        with writing(new_store) as tx:
            a, c, b, d, e, _ = add(tx, *({"owner": o, "priority": p, "wake_at": at} for o, p, at in times))
            f, g = add(
                tx, {"wake_at": 11, "waits_for": "@q"}, {"wake_at": 12, "waits_for": "@q", "owner": "o"}
            )
            assert (keys(tx.upcoming("", 10)), keys(tx.upcoming("", 3))) == ([a, b, c, d, e], [a, b, c])
            assert [tx.count_due("", *each) for each in ((10, 40, 10), (11, 99, 10), (0, 99, 2))] == [3, 4, 2]
            assert (keys(tx.upcoming("@q", 10)), tx.count_due("@q", 0, 99, 10)) == ([f, g], 2)

    def test_waiting_series_are_counted_by_prefix(self, new_store: NewStore) -> None:
        with writing(new_store) as tx:
            add(tx, *({"waits_for": queue, "wake_at": 1} for queue in ("a:", "a:x", "a:é", "a;", "b:x", "")))
            assert [tx.count_waiting(prefix, 9) for prefix in ("a:", "a:x", "c")] == [3, 1, 0]
            assert tx.count_waiting("a:", 2) == 2

    def test_waiting_series_are_listed_by_queue(self, new_store: NewStore) -> None:
        places = [("b", 1), ("@lane", 1), ("a", 2), ("a", None)]
        with writing(new_store) as tx:
            b, _, a, _ = add(tx, *({"waits_for": queue, "wake_at": at} for queue, at in places))
            assert (keys(tx.waiting(9)), keys(tx.waiting(1))) == ([a, b], [a])

    def test_waits_are_found_by_cause_prefix_and_time(self, new_store: NewStore) -> None:
        times = {"a:": 3, "a:B": None, "a:a": 1, "a;": 4, "b": 2}
        waits = [WaitRow(cause, at, "body") for cause, at in times.items()]
        with writing(new_store) as tx:
            tx.apply(Changes(waits=[*waits]))
            assert sorted(tx.waits(["a:B", "a:a", "none"])) == waits[1:3]
            assert (list(tx.waits_under("a:", "", 9)), list(tx.waits_under("", "", 9))) == (waits[:3], waits)
            assert keys(tx.waits_under("a:", "a:", 1)) == ["a:B"]
            assert (keys(tx.due_waits(3, 9)), keys(tx.due_waits(3, 1))) == (["a:a", "b", "a:"], ["a:a"])
