"""The part of the contract that is about finding series."""

from ....kernel.ports import Filter
from ....kernel.state.rows import SeriesRow
from .samples import AWKWARD, SERIES, NewStore, add, keys, writing


class SeriesContract:
    def test_a_series_reads_back_as_it_was_put(self, new_store: NewStore) -> None:
        texts = {c: c + AWKWARD for c, value in SERIES.items() if isinstance(value, str) and c != "status"}
        given = SERIES | texts | {"id": AWKWARD, "anchor": 2**62 + 1, "wake_at": 0, "priority": 4}
        with writing(new_store) as tx:
            [_, n] = add(tx, {}, given)
            expected = SeriesRow._make((given | {"n": n})[column] for column in SeriesRow._fields)
            for rows in (
                tx.series([n, n + 1000]),
                tx.by_id([AWKWARD, "none"]),
                tx.by_name([(expected.name, expected.owner)]),
                tx.find(Filter(id=AWKWARD), 0, 9),
                tx.leased(expected.node, 9),
                tx.heads(tx.lines([expected.waits_for], 0, 9), 0, 9),
            ):
                assert list(rows) == [expected] and isinstance(rows[0], SeriesRow)

    def test_a_name_goes_with_its_owner_and_is_held_until_the_series_is_archived(
        self, new_store: NewStore
    ) -> None:
        holding = ("active", "paused", "completed", "broken")
        with writing(new_store) as tx:
            holders = add(tx, *({"name": status, "status": status} for status in holding))
            add(tx, {"name": "active", "status": "archived"}, {"name": "active", "status": "destroyed"})
            owned, _ = add(tx, {"name": "active", "owner": "o"}, {"name": "ACTIVE"})
            assert sorted(keys(tx.by_name([(name, "") for name in holding]))) == holders
            assert keys(tx.by_name([("active", "o"), ("active", "o"), ("paused", "o")])) == [owned]

    def test_filters_pick_series_and_count_them(self, new_store: NewStore) -> None:
        with writing(new_store) as tx:
            a, b, c, d, e, f, g = add(
                tx,
                {"name": "Nightly", "owner": "o", "mission": "m"},
                {"status": "paused", "owner": "o", "boot": 1},
                {"status": "completed", "finished_at": 20},
                {"status": "archived", "finished_at": 10, "id": "sched_axb", "name": "Nightly"},
                {"status": "destroyed", "owner": "o", "name": "Nightly"},
                {"name": "Nightly", "owner": "p", "lineage": "[]"},
                {"status": "broken", "name": "Nightly"},
            )
            for where, expected in [
                (Filter(), [a, b, c, d, f, g]),
                (Filter(statuses=["paused", "active"]), [a, b, f]),
                (Filter(statuses=["destroyed"]), [e]),
                (Filter(id="sched_axb"), [d]),
                (Filter(id="sched_axb", statuses=["active", "paused"]), []),
                (Filter(name="Nightly"), [a, d, f, g]),
                (Filter(name="Nightly", statuses=["broken", "active"]), [a, f, g]),
                (Filter(name="Nightly", owner=""), [d, g]),
                (Filter(name="Nightly", owner="", statuses=["broken", "archived"]), [d, g]),
                (Filter(name="Nightly", owner="p"), [f]),
                (Filter(name="Nightly", by_host=True), [a]),
                (Filter(owner="o"), [a, b]),
                (Filter(owner="o", statuses=["paused", "archived"]), [b]),
                (Filter(mission="m"), [a]),
                (Filter(mission="m", owner="p"), []),
                (Filter(boot=True), [b]),
                (Filter(finished_before=20), [d]),
                (Filter(finished_before=21), [d, c]),
            ]:
                assert keys(tx.find(where, 0, 10)) == expected, where
                assert keys(tx.find(where, 0, 1)) == expected[:1], where
                assert (tx.count(where, 10), tx.count(where, 1)) == (len(expected), len(expected[:1])), where
                if where.finished_before is None:
                    assert keys(tx.find(where, 0, 2, newest_first=True)) == expected[::-1][:2], where
            assert keys(tx.find(Filter(statuses=["archived", "paused", "active"]), a, 2)) == [b, d]

    def test_leases_and_turns_are_found(self, new_store: NewStore) -> None:
        with writing(new_store) as tx:
            a, b, _, d, _ = add(
                tx, {"node": "x", "turn": "s"}, {"node": "x"}, {"node": "y", "turn": "t"}, {"turn": "u"}, {}
            )
            assert tx.leases() == {"x": 2, "y": 1}
            assert (sorted(keys(tx.leased("x", 10))), len(tx.leased("x", 1))) == ([a, b], 1)
            assert tx.turns(["s", "u", "idle"]) == {"s": a, "u": d}
            assert tx.turns(["s", "u", "idle"], running=True) == {"s": a}
