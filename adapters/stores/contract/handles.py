"""The part of the contract that holds between handles, and across closing and opening."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from time import monotonic, sleep

from ....kernel.ports import Changes, Store
from ....kernel.state.rows import LineKey, NoteRow, ProgressRow
from .samples import AWKWARD, NOW, Abandoned, NewStore, add, contents, fill, keys, opened, put_note, state


class HandlesContract:
    def test_everything_is_there_after_reopening(self, new_store: NewStore) -> None:
        with opened(new_store) as store:
            with store.transaction(NOW, write=True) as tx:
                tx.apply(Changes(progress=[ProgressRow(fill(tx), "node", "turn", "[1]", "[2]")]))
                tx.apply(Changes(drop_series=(dropped := add(tx, {}))))
            with suppress(Abandoned), store.transaction(NOW, write=True) as tx:
                tx.apply(Changes(drop_notes=["k"]))
                raise Abandoned
            before = contents(store)
        with opened(new_store) as store:
            assert contents(store) == before and all(before.values())
            with store.transaction(NOW, write=True) as tx:
                assert tx.first_wake("") == 2**62
                assert tx.allocate(1)[0] > dropped[0]

    def test_a_commit_shows_on_another_handle_at_once(self, new_store: NewStore) -> None:
        with opened(new_store) as one, opened(new_store) as other:
            with one.transaction(NOW, write=True) as tx:
                n = fill(tx)
            assert keys(contents(other)["schedules"]) == [n]
            with other.transaction(NOW, write=True) as tx:
                assert list(tx.notes(["k"])) == [NoteRow("k", NOW, AWKWARD)]
                assert tx.first_wake("") == 2**62
                assert add(tx, {})[0] > n

    def test_what_is_not_committed_shows_nowhere_else(self, new_store: NewStore) -> None:
        with opened(new_store) as one, opened(new_store) as other:
            put_note(one, "first")
            before = contents(other)
            with one.transaction(NOW, write=True) as tx:
                assert tx.series([fill(tx)])
                assert contents(other) == before

    def test_a_read_is_one_snapshot(self, new_store: NewStore) -> None:
        with opened(new_store) as one, opened(new_store) as other, one.transaction(NOW, write=False) as tx:
            assert not tx.notes(["k"])
            put_note(other, "k")
            assert not tx.notes(["k"])

    def test_a_write_by_another_handle_is_a_disturbance(self, new_store: NewStore) -> None:
        with opened(new_store) as one, opened(new_store) as other:
            put_note(one, "a")
            one.changed()
            put_note(other, "b")
            contents(one)
            deadline = monotonic() + 10
            while not one.changed():
                assert monotonic() < deadline, "changed() never told of the other handle's write"
                sleep(0.01)
            with one.transaction(NOW, write=True) as tx:
                assert not tx.undisturbed

    def test_writers_lose_no_update(self, new_store: NewStore) -> None:
        def count_up(store: Store) -> None:
            for _ in range(10):
                with store.transaction(NOW, write=True) as tx:
                    [note] = tx.notes(["k"])
                    tx.apply(Changes(notes=[note._replace(value=str(int(note.value) + 1))]))

        with opened(new_store) as one, opened(new_store) as other, ThreadPoolExecutor(4) as pool:
            put_note(one, "k", "0")
            list(pool.map(count_up, [one, one, other, other]))
            assert contents(other)["notes"] == [NoteRow("k", NOW, "40")]

    def test_a_due_series_goes_to_one_writer(self, new_store: NewStore) -> None:
        def claim_all(store: Store) -> list[int]:
            claimed: list[int] = []
            while True:
                with store.transaction(NOW, write=True) as tx:
                    numbers = keys(tx.heads(tx.lines([""], 1, 1), 1, 3))
                    tx.apply(Changes(states=[state(n) for n in numbers], lines=[LineKey("", "", 2)]))
                if not numbers:
                    return claimed
                claimed += numbers

        with opened(new_store) as one, opened(new_store) as other, ThreadPoolExecutor(2) as pool:
            with one.transaction(NOW, write=True) as tx:
                numbers = add(tx, *[{"wake_at": 1}] * 60)
            assert sorted(n for claimed in pool.map(claim_all, [one, other]) for n in claimed) == numbers

    def test_one_handle_leads_until_it_resigns_or_closes_unless_the_store_is_shared(
        self, new_store: NewStore
    ) -> None:
        with opened(new_store) as one, opened(new_store) as other:
            assert one.shared or not other.has_leader()
            name = one.lead()
            assert name and one.lead() == name
            assert one.shared or (one.has_leader() and other.has_leader())
            assert other.lead() == (name if other.shared else None)
            other.resign()  # of a lock that it does not hold
            assert one.shared or other.has_leader()
            one.resign()
            assert one.shared or not other.has_leader()
            assert other.lead()
            other.close()
            assert one.lead()

    def test_a_node_is_alive_until_its_handle_closes_unless_the_store_is_shared(
        self, new_store: NewStore
    ) -> None:
        with opened(new_store) as one, opened(new_store) as other:
            one.lead()
            one.mark_alive("a")
            one.resign()
            assert other.lead() and not other.is_alive("b")
            assert one.shared or (one.is_alive("a") and other.is_alive("a"))
            one.close()
            assert not other.is_alive("a")

    def test_scrubbing_keeps_every_row_and_every_handle_working(self, new_store: NewStore) -> None:
        with opened(new_store) as one, opened(new_store) as other:
            with one.transaction(NOW, write=True) as tx:
                fill(tx)
                tx.apply(Changes(drop_series=add(tx, *[{"prompt": "deleted" * 999}] * 9)))
            before = contents(other)
            one.scrub()
            assert contents(one) == contents(other) == before
            put_note(other, "later")
        with opened(new_store) as store:
            assert keys(contents(store)["notes"]) == ["k", "later"]
