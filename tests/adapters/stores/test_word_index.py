"""The index of words, and the listings that go on for many rounds."""

import random

import pytest

from tests.postgres import execute
from wakeful import Every, Schedule, open_scheduler
from wakeful.adapters.stores import sql_listing, sql_runs, store_at, word_index
from wakeful.adapters.stores.contract import TransactionContract
from wakeful.adapters.stores.contract.samples import NOW, add, keys, opened, writing
from wakeful.kernel.ports import Changes, Listing

from .test_scrub import files_with

SECRET = "zugzwang"


def in_memory():
    return store_at(":memory:")


def found(tx, search):
    return keys(tx.listing(Listing(search=search), None, 9999))


def test_the_ways_for_large_stores_give_the_same_pages(monkeypatch):
    monkeypatch.setattr(sql_listing, "ALL_MATCHES_FROM", 20)
    monkeypatch.setattr(sql_listing, "MOST_SORTED", 5)
    monkeypatch.setattr(sql_runs, "MOST_SORTED", 5)
    TransactionContract().test_every_filter_pages_in_every_order(in_memory)
    TransactionContract().test_runs_page_by_time_outcome_owner_and_lane_in_either_order(in_memory)


def test_after_any_edits_it_holds_what_a_new_one_would():
    dice, words = random.Random(1), ["common"] * 20 + [f"word{number}" for number in range(300)]

    def contents():
        rows = tx.query("SELECT block, term, members FROM words WHERE block >= 0")
        return {(block, term): word_index._bits(members) for block, term, members in rows}

    with writing(in_memory) as tx:
        for _ in range(6):
            add(tx, *({"prompt": " ".join(dice.sample(words, 4))} for _ in range(400)))
            rows = dice.sample(tx.scan("schedules", None, 9999), 200)
            edited = [row._replace(prompt=" ".join(dice.sample(words, 2))) for row in rows[:150]]
            tx.apply(Changes(schedules=edited, drop_series=keys(rows[100:])))
        kept = contents()
        tx.execute("DELETE FROM words")
        word_index.build(tx)
        assert contents() == kept and {block for block, _ in kept} == {0, 1, 2}
        tx.apply(Changes(drop_series=keys(tx.scan("schedules", None, 9999))))
        assert contents() == {}


def test_series_that_come_singly_are_found_before_and_after_they_are_indexed():
    dice, prompts = random.Random(2), {}
    with writing(in_memory) as tx:
        for _ in range(3 * word_index.MOST_LEFT_OUT):
            [n] = add(tx, {"prompt": (prompt := dice.choice(["alpha", "beta"]))})
            prompts[n] = prompt
            row = dice.choice(tx.scan("schedules", None, 9999)[-40:])
            if dice.random() < 0.2:
                tx.apply(Changes(drop_series=[row.n]))
                del prompts[row.n]
            elif dice.random() < 0.4:
                tx.apply(Changes(schedules=[row._replace(prompt="alpha")]))
                prompts[row.n] = "alpha"
            for word in ("alpha", "beta"):
                assert found(tx, word) == [n for n, prompt in prompts.items() if prompt == word]
        assert word_index._indexed_to(tx) >= 2 * word_index.MOST_LEFT_OUT


@pytest.mark.parametrize("damage", ["'not hex'", "'é'", "x'ff'", "''"])
def test_a_damaged_entry_stops_no_write_and_finds_nothing_wrong(damage):
    with writing(in_memory) as tx:
        add(tx, *[{"prompt": "alpha"}, {"prompt": "beta"}] * 20)
        tx.execute(f"UPDATE words SET members = {damage}")
        [new] = add(tx, {"prompt": "alpha"})
        assert new in found(tx, "alpha") and found(tx, "alpha beta") == []


def test_the_json_queue_builds_it_at_the_first_search_and_keeps_up_with_others(tmp_path):
    def indexed():
        with ours.transaction(NOW, write=False) as tx:
            return tx.indexes_words()

    def add_one():
        with theirs.transaction(NOW, write=True) as tx:
            return add(tx, {"prompt": "alpha"})

    def new_store():
        return store_at(tmp_path / "queue.json")

    with opened(new_store) as theirs:
        numbers = add_one()
        with opened(new_store) as ours:
            assert not indexed()
            for _ in range(2):
                numbers += add_one()
                with ours.transaction(NOW, write=False) as tx:
                    assert found(tx, "alpha") == numbers
                assert indexed()


async def purge_after_an_edit(store, clock, check):
    async with open_scheduler(store, clock=clock) as scheduler:
        series = await scheduler.add(Schedule(Every("1h"), f"common {SECRET.upper()}S", owner="user-1"))
        await scheduler.add_many(Schedule(Every("1h"), f"common {number}") for number in range(40))
        await scheduler.update(series, prompt=f"common {SECRET.upper()}")
        assert len(await scheduler.list(search=SECRET)) == 1
        check(True)
        await scheduler.purge("user-1")
        check(False)
        assert len(await scheduler.list(search="common")) == 40


async def test_a_purge_leaves_no_word_in_sqlites_files(tmp_path, clock):
    def check(expected):
        assert bool(files_with(SECRET, tmp_path)) is expected

    await purge_after_an_edit(tmp_path / "s.db", clock, check)


async def test_a_purge_leaves_no_word_in_postgres_or_its_statistics(postgres_url, clock):
    def check(expected):
        if expected:
            execute(postgres_url, "ANALYZE wakeful.words")
        for source in ("wakeful.words WHERE term", "pg_stats WHERE histogram_bounds::text"):
            assert bool(execute(postgres_url, f"SELECT 1 FROM {source} LIKE '%{SECRET}%'")) is expected

    await purge_after_an_edit(postgres_url, clock, check)
