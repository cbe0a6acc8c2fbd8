"""The part of the contract that is about searching, filtering and sorting series and runs."""

import random
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from operator import attrgetter
from typing import Any

from ....kernel.ports import Changes, Filter, Listing, RunFilter, Transaction
from ....kernel.state.positions import RunOrder, SeriesOrder, position_of
from ....kernel.state.rows import RunPosition, RunRow, ScheduleRow, SeriesRow
from .samples import NOW, Abandoned, NewStore, add, keys, opened, writing


def _search(tx: Transaction, search: str) -> list[int]:
    return keys(tx.listing(Listing(search=search), None, 99))


def _any_series(dice: random.Random) -> dict[str, Any]:
    return {
        "status": dice.choice(["active"] * 6 + ["paused", "completed", "destroyed"]),
        "name": dice.choice(["", "", "same", "Same", "Zürich", "zz", "Émile", f"job {dice.randrange(999)}"]),
        "owner": dice.choice(["", "", "o", f"o{dice.randrange(50)}"]),
        "prompt": dice.choice(["check left", "check right"]) + " rare" * (dice.random() < 0.02),
        "waits_for": dice.choice(["", "", "", "@coder", "session:s"]),
        "wake_at": dice.choice([None, 5, dice.randrange(1000)]),
        "priority": dice.randrange(10),
        "node": "node" * (dice.random() < 0.05),
        "failing": int(dice.random() < 0.1),
    }


def _listings(failing: set[int]) -> list[tuple[dict[str, Any], Callable[[SeriesRow], bool]]]:
    """What is asked for, and what it means."""

    def waits(row: SeriesRow) -> bool:
        due = row.wake_at is not None and (row.waits_for == "session:s" or row.wake_at <= 100)
        return due and not row.node and row.n not in failing

    return [
        ({}, lambda row: True),
        ({"where": Filter(statuses=["paused", "completed"])}, lambda row: row.status != "active"),
        ({"where": Filter(owner="o7")}, lambda row: row.owner == "o7"),
        ({"failing": True}, lambda row: row.n in failing),
        ({"failing": True, "where": Filter(owner="o")}, lambda row: row.n in failing and row.owner == "o"),
        ({"waiting_at": 100}, waits),
        ({"search": "RARE che"}, lambda row: "rare" in row.prompt),
        ({"search": "left right"}, lambda row: False),
        ({"search": "left", "waiting_at": 100}, lambda row: "left" in row.prompt and waits(row)),
        ({"search": "check", "where": Filter(statuses=["paused"])}, lambda row: row.status == "paused"),
    ]


class ListingsContract:
    def test_a_search_finds_the_beginning_of_every_word_in_any_order(self, new_store: NewStore) -> None:
        with writing(new_store) as tx:
            a, b, c, d, _ = add(
                tx,
                {"name": "nightly-review", "prompt": "Invoices: reconcile them"},
                {"session": "chat_7", "prompt": "U\u0308bersicht der Straße, 100%"},
                {"id": "sched_1b5b1481b566a0c8cf1ad18", "prompt": "请核对本月发票。Reconcile"},
                {"prompt": "x" * 40 + " 核对 对本"},
                {"status": "destroyed", "prompt": "reconcile"},
            )
            for search, expected in {
                "reconcile invoices": [a],
                "RECON": [a, c],
                "oncile": [],
                "reconcile nothing": [],
                "review night": [a],
                "chat_7": [b],
                "übersicht STRASSE": [b],
                "sched_1b5b1481b566a0c8cf1ad18": [c],
                "sched_1b5b1481b566a0c8cf1ad18:7": [c],
                "1B5B14": [c],
                "1": [b],
                "发票": [c],
                "票": [c],
                "核对本": [c],
                "x" * 40: [d],
                "x" * 41: [],
                "%": [],
                "' OR \"*": [],
            }.items():
                assert _search(tx, search) == expected, search

    def test_a_search_follows_edits_drops_and_rollbacks(self, new_store: NewStore) -> None:
        with opened(new_store) as store:
            with store.transaction(NOW, write=True) as tx:
                a, b, c = add(tx, {"prompt": "old shared"}, {"prompt": "gone shared"}, {"prompt": "shared"})
            with store.transaction(NOW, write=False) as tx:
                assert _search(tx, "shared") == [a, b, c]
            with store.transaction(NOW, write=True) as tx:
                first: ScheduleRow
                first, _, last = tx.scan("schedules", None, 3)
                rows = [first._replace(prompt="new shared"), last._replace(status="paused")]
                tx.apply(Changes(schedules=list(rows), same_words=[c], drop_series=[b]))
                [d] = add(tx, {"prompt": "later"})
            with suppress(Abandoned), store.transaction(NOW, write=True) as tx:
                tx.apply(Changes(schedules=[first]))
                raise Abandoned
            with store.transaction(NOW, write=False) as tx:
                found = [_search(tx, word) for word in ("old", "new", "gone", "shared", "later")]
                assert found == [[], [a], [], [a, c], [d]]
                assert tx.series([c])[0].status == "paused"

    def test_the_last_word_of_the_longest_prompt_is_found(self, new_store: NewStore) -> None:
        with writing(new_store) as tx:
            long, short = add(
                tx, {"prompt": " ".join(f"w{i}" for i in range(30_000))}, {"prompt": "w1 other"}
            )
            assert [_search(tx, each) for each in ("w29999 w0", "w1", "other")] == [
                [long],
                [long, short],
                [short],
            ]

    def test_every_filter_pages_in_every_order(self, new_store: NewStore) -> None:
        dice = random.Random(1)
        given = [_any_series(dice) for _ in range(1100)]
        with writing(new_store) as tx:
            numbers = add(tx, *given)
            failing = {n for n, each in zip(numbers, given, strict=True) if each["failing"]}
            rows = [row for row in tx.series(numbers) if row.status != "destroyed"]
            assert (tx.count_failing(9999), tx.count_failing(3)) == (len(failing), 3)
            for (asked, wanted), order in product(_listings(failing), SeriesOrder):
                position = partial(position_of, order=order)
                expected = sorted(filter(wanted, rows), key=position)
                for start in _starts(expected):
                    after = position(expected[start - 1]) if start else None
                    page = tx.listing(Listing(**asked, order=order), after, 8)
                    assert keys(page) == keys(expected[start : start + 8]), (asked, order, start)

    def test_runs_page_by_time_outcome_owner_and_lane_in_either_order(self, new_store: NewStore) -> None:
        dice = random.Random(1)
        with writing(new_store) as tx:
            numbers = add(tx, {"owner": "o"}, {"owner": "o"}, {"owner": "p"}, {})
            runs = [
                RunRow(
                    n,
                    ordinal,
                    dice.randrange(50),
                    "r",
                    outcome=dice.choice(["ok", "silent", "failed", "skipped"]),
                    usd=dice.choice([0, 0, 5, dice.randrange(2**40)]),
                    lane=dice.choice(["", "@", "@coder"]),
                )
                for n, ordinal in product(numbers, range(1, 30))
            ]
            tx.apply(Changes(runs=list(runs)))
            filters: list[tuple[RunFilter, Callable[[RunRow], bool]]] = [
                (RunFilter(), lambda run: True),
                (RunFilter(start=10, end=20), lambda run: 10 <= run.at <= 20),
                (RunFilter(outcomes=["failed", "skipped"]), lambda run: run.outcome in ("failed", "skipped")),
                (RunFilter(outcomes=["failed", "ok"]), lambda run: run.outcome in ("failed", "ok")),
                (RunFilter(lane=""), lambda run: run.lane == ""),
                (RunFilter(lane="@coder", end=30), lambda run: run.lane == "@coder" and run.at <= 30),
                (
                    RunFilter(owner="p", outcomes=["ok"]),
                    lambda run: run.n == numbers[2] and run.outcome == "ok",
                ),
                (RunFilter(n=numbers[0], start=25), lambda run: run.n == numbers[0] and run.at >= 25),
            ]
            for (where, wanted), order in product(filters, RunOrder):
                key = attrgetter(*["usd"] * (order is RunOrder.COST), "at", "n", "ordinal")
                expected = sorted(filter(wanted, runs), key=key, reverse=True)
                positions = [None, *(RunPosition(run.at, run.n, run.ordinal, run.usd) for run in expected)]
                for start in _starts(expected):
                    page = tx.all_runs(where, positions[start], 8, order=order)
                    assert list(map(key, page)) == list(map(key, expected[start : start + 8])), (where, order)


def _starts(rows: Sequence[object]) -> set[int]:
    """Where to begin a page: at the first, at a few on the way, and near the end."""
    return {*range(0, len(rows), len(rows) // 3 + 1), max(len(rows) - 3, 0)}
