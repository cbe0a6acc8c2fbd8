"""jcode's files, hand edits and stale copies."""

import json
import random
import shutil
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from wakeful import Budget, Cron, Every, Heartbeat, Once, Schedule, StoreError, open_scheduler
from wakeful.actors.virtual_clock import VirtualClock
from wakeful.adapters.stores.json_queue import items as queue_items
from wakeful.kernel.ports import SessionState

CASES = Path(__file__).parents[2] / "cases"
FOX = "session_fox_1789977600000_3fa91c07d2b845e6"


@pytest.fixture
def anyio_backend():
    """The store is synchronous. The tests of the actors run it on both loops."""
    return "asyncio"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "queue.json"


@pytest.fixture
def clock():
    return VirtualClock(datetime(2026, 9, 21, 8, 30, tzinfo=UTC))


class Agent(list):
    async def __call__(self, wake):
        self.append(wake)
        await wake.spend(usd=0.01)

    def texts(self):
        return [wake.prompt.split("\n\n")[1] for wake in self]


@pytest.fixture
def agent():
    return Agent()


@contextmanager
def editing(path):
    items = json.loads(path.read_text())
    yield items
    path.write_text(json.dumps(items))


def item(id="sched_1", at="2026-09-21T09:00:00Z", **more):
    return {"id": id, "scheduled_for": at, "context": id, "target": {"kind": "spawn"}, **more}


def nested(depth):
    return {"k": nested(depth - 1)} if depth else 1


async def alerts(scheduler):
    return " ".join(entry.text for entry in await scheduler.inbox.list("alert"))


async def add(scheduler, *names, every="10m", **options):
    return [await scheduler.add(Schedule(Every(every), name, name=name, **options)) for name in names]


# jcode's files


@pytest.mark.parametrize(("name", "count"), [("jcode-queue.json", 7), ("jcode-queue-versioned.json", 2)])
async def test_reading_a_jcode_file_changes_nothing(path, clock, name, count):
    shutil.copy(CASES / name, path)
    async with open_scheduler(path, clock=clock) as scheduler:
        assert [series.broken for series in await scheduler.list()] == [None] * count
        assert (await scheduler.status()).series["active"] == count
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == (CASES / name).read_bytes()


async def test_a_jcode_file_fires_with_its_targets_repeats_and_details(path, clock, agent):
    shutil.copy(CASES / "jcode-queue.json", path)
    for span in ("20m", "2d"):
        async with open_scheduler(path, agent, clock=clock) as scheduler:
            await clock.advance(span)
            ambient = await scheduler.inbox.list("ambient")
    assert [entry.series_id for entry in ambient] == ["sched_00a41f7c", "sched_5be2903d"]
    assert [wake.key for wake in agent] == [
        *("sched_c7d10e58:1", "recur_7d52e1a0:1", "recur_7d52e1a0:2", "recur_7d52e1a0:3"),
        *("recur_f2183b6d:1", "sched_19f6ab02:1", "recur_0c9e44b7:1", "recur_0c9e44b7:2"),
    ]
    assert [f"{wake.due_at:%H:%M:%S}" for wake in agent[1:4]] == ["08:35:41", "08:50:41", "09:05:41"]
    assert (agent[0].session, agent[0].owner, agent[5].target) == (FOX, FOX, "spawn")
    for detail in ("/srv/ledgerline", "docs/übersicht.md", "feat/split-invoices", "Row counts match"):
        assert detail in agent[0].prompt
    [left] = json.loads(path.read_text())
    original = json.loads((CASES / "jcode-queue.json").read_text())[5]
    assert {key: left[key] for key in original} == original | {"scheduled_for": "2026-09-24T07:12:09.930551Z"}


async def test_the_shape_and_unknown_keys_are_written_back(path, clock, agent):
    repeat = {"every_minutes": 60, "remaining": 5, "recurrence_id": "recur_1", "jitter": 3}
    odd = item(colour={"a": [1, None]}, repeat=repeat, target={"kind": "spawn", "model": "small"})
    path.write_text(json.dumps({"version": 41, "items": [odd], "owner": "fork"}))
    async with open_scheduler(path, agent, clock=clock) as scheduler:
        await clock.advance("1h")
        await scheduler.update("recur_1", prompt="new")
    top = json.loads(path.read_text())
    [written] = top.pop("items")
    assert top == {"version": 42, "owner": "fork"}
    assert (written["id"], written["context"], written["colour"]) == ("sched_1", "new", odd["colour"])
    assert (written["repeat"], written["target"]["model"]) == (repeat | {"remaining": 4}, "small")


async def test_overdue_items_fire_once_by_priority(path, clock, agent):
    items = [item(name, "2020-01-01T00:00:00Z", priority=name) for name in ("Low", "High")]
    path.write_text(json.dumps([*items, item("again", "2020-01-01T00:00:00Z", repeat={"every_minutes": 60})]))
    async with open_scheduler(path, agent, clock=clock, max_concurrent_runs=1):
        await clock.advance("1m")
    assert agent.texts() == ["High", "again", "Low"]


async def test_an_active_run_holds_the_series_while_its_session_is_live(path, clock, agent):
    class Sessions:
        live = True

        async def begin(self, wake): ...
        async def end(self, wake, outcome, reply, *, detached): ...
        async def state(self, session):
            return SessionState.LIVE if self.live and session == "child" else SessionState.CLOSED

    run = {"owner_session": "child", "started_at": "2026-09-21T08:00:00Z"}
    path.write_text(json.dumps([item(repeat={"every_minutes": 60, "remaining": 1, "active_run": run})]))
    async with open_scheduler(path, agent, clock=clock, sessions=(sessions := Sessions())) as scheduler:
        await clock.advance("45m")
        sessions.live = False
        await clock.advance("2h")
        assert [run.outcome for run in await scheduler.runs()] == ["ok", "skipped"]


@pytest.mark.parametrize("edit", [{}, {"context": "edited"}, {"timeout": "5m"}])
@pytest.mark.parametrize(("key", "minutes"), [("scheduled_for", [0, 20]), ("start", [0, 0])])
async def test_after_downtime_only_an_item_with_a_start_keeps_its_grid(
    path, clock, agent, key, minutes, edit
):
    path.write_text(json.dumps([item(at=None, repeat={"every_minutes": 60}) | {key: "2026-09-21T09:00:00Z"}]))
    async with open_scheduler(path, clock=clock) as scheduler:
        await scheduler.resume(await scheduler.pause("sched_1"))  # which has the file written again
    with editing(path) as items:
        items[0] |= edit
    async with open_scheduler(path, agent, clock=clock):
        await clock.advance("1m")
    await clock.advance("109m")
    async with open_scheduler(path, agent, clock=clock):
        await clock.advance("61m")
    assert [wake.due_at.minute for wake in agent] == minutes


async def test_a_repeat_that_is_moved_by_hand_still_counts_from_a_late_run(path, clock, agent):
    path.write_text(json.dumps([item(repeat={"every_minutes": 60})]))
    async with open_scheduler(path, agent, clock=clock):
        path.write_text(json.dumps([item(at="2026-09-21T09:05:00Z", repeat={"every_minutes": 60})]))
        await clock.advance("1m")
    await clock.advance("49m")
    async with open_scheduler(path, agent, clock=clock):
        await clock.advance("61m")
    assert [f"{wake.due_at:%H:%M}" for wake in agent] == ["09:05", "10:20"]


# The file that wakeful writes


async def test_the_file_alone_states_every_option(path, clock):
    soon = clock.now() + timedelta(hours=1)
    schedules = [
        Schedule(
            Cron("0 2 * * *", "Europe/Berlin"), "a", name="n", owner="o", max_iterations=3, stagger="1m"
        ),
        Schedule(Every("90s", soon), "b", session="s", run_budget=Budget(usd=0.5), monitor=["git", "log"]),
        Schedule(Every("2h", soon), "c", mode="mission", mission="m", max_iterations=2, metadata={"k": [1]}),
        Schedule(Heartbeat("1m", "1h"), "d", priority="low", active_hours="09:00-17:00", timeout="5s"),
        Schedule(Once(soon, tz="Asia/Tokyo"), "e", target="ambient", session="s"),
        Schedule(Cron("@daily"), mode="monitor", monitor=["true"], until=soon + timedelta(days=9)),
    ]
    async with open_scheduler(path, clock=clock) as scheduler:
        await scheduler.pause((await scheduler.add_many(schedules))[0])
    path.with_name("queue.json.journal").write_text('{"rebuild": true}')
    async with open_scheduler(path, clock=clock) as scheduler:
        found = await scheduler.list()
    assert [series.schedule for series in found] == schedules
    assert [series.status for series in found[:2]] == ["paused", "active"]


async def test_a_large_file_is_up_to_date_after_closing(path, clock):
    async with open_scheduler(path, clock=clock) as scheduler:
        added = await scheduler.add_many([Schedule(Every("1h"), "p")] * 1200)
        await scheduler.cancel(added[0])
    assert [each["id"] for each in json.loads(path.read_text())] == [series.id for series in added[1:]]


# Hand edits


async def test_an_edit_while_running_changes_the_definition_and_keeps_progress(path, clock, agent):
    async with open_scheduler(path, agent, clock=clock) as scheduler:
        await add(scheduler, "a", max_iterations=3)
        await clock.advance("15m")
        for text in ("b", "a", "c"):  # an editor saves its one copy again and again
            with editing(path) as items:
                items[0]["context"] = text
            await clock.advance("1s")
            assert (await scheduler.get("a")).schedule.prompt == text
        await clock.advance("1h")
        assert (await scheduler.get("a")).usd_total == pytest.approx(0.03)
    assert agent.texts() == ["a", "c", "c"]
    assert [wake.due_at.minute for wake in agent] == [40, 50, 0]


async def test_items_are_added_paused_moved_and_removed_while_nothing_runs(path, clock, agent):
    async with open_scheduler(path, clock=clock) as scheduler:
        await add(scheduler, "paused", "moved", "removed", "limited", every="25m")
    with editing(path) as items:
        items[0]["status"] = "paused"
        items[1]["scheduled_for"] = "2026-09-21T11:20:00+02:00"
        items[3]["repeat"]["remaining"] = 1
        items[2:3] = [{"prompt": "typed", "cron": "0 9 * * *"}, items[2] | {"id": "x", "repeat": None}]
        items[3] |= {"context": "pasted", "name": "pasted"}
    async with open_scheduler(path, agent, clock=clock) as scheduler:
        await clock.advance("1h")
        assert (await scheduler.get("removed")).status == "archived"
        counts = (await scheduler.status()).series
    assert counts == {"active": 2, "paused": 1, "completed": 2, "archived": 1, "broken": 0}
    assert sorted(agent.texts()) == ["limited", "moved", "pasted", "typed"]


async def test_an_edit_of_remaining_counts_once(path, clock, agent):
    async with open_scheduler(path, agent, clock=clock) as scheduler:
        await add(scheduler, "a")
        await clock.advance("15m")
        with editing(path) as items:
            items[0]["repeat"]["remaining"] = 2
        await clock.advance("10m")
        items[0]["context"] = "b"
        path.write_text(json.dumps(items))
        await clock.advance("2h")
    assert agent.texts() == ["a", "a", "b"]


async def test_a_stale_copy_brings_nothing_back_and_loses_nothing(path, clock, agent):
    async with open_scheduler(path, agent, clock=clock) as scheduler:
        await scheduler.add(Schedule(Once(clock.now() + timedelta(minutes=1)), "once"))
        await add(scheduler, "destroyed", "cancelled", "paused", "changed", max_iterations=3)
        stale = path.read_bytes()
        await scheduler.destroy("destroyed")
        await scheduler.cancel("cancelled")
        await scheduler.pause("paused")
        await scheduler.update("changed", prompt="new")
        [later] = await add(scheduler, "later", every="1h", max_iterations=1)
        await clock.advance("25m")
        path.write_bytes(stale)
        await clock.advance("2h")
        assert later.id in await alerts(scheduler)
    assert agent.texts() == ["once", "new", "new", "new", "later"]
    assert [each["name"] for each in json.loads(path.read_text())] == ["paused"]


async def test_restoring_jcodes_own_file_fires_nothing_again_even_after_history_expires(path, clock, agent):
    path.write_text(original := json.dumps([item(), item("r", repeat={"every_minutes": 5, "remaining": 2})]))
    async with open_scheduler(path, agent, clock=clock, history_age="1h") as scheduler:
        for _ in range(2):
            await clock.advance("2h")
            path.write_text(original)
        await clock.advance("1h")
        assert await scheduler.list() == []
    assert sorted(agent.texts()) == ["r", "r", "sched_1"]


async def test_a_fired_item_runs_again_only_with_a_time_to_come(path, clock, agent):
    path.write_text(json.dumps([item()]))
    async with open_scheduler(path, agent, clock=clock):
        for at in ("09:10", "12:00", "09:00"):
            await clock.advance("1h" if at != "09:00" else "3h")
            path.write_text(json.dumps([item(at=f"2026-09-21T{at}:00Z")]))
        await clock.advance("1h")
    assert [wake.due_at.hour for wake in agent] == [9, 12]


async def test_an_emptied_file_pauses_its_series(path, clock, agent):
    async with open_scheduler(path, agent, clock=clock) as scheduler:
        await add(scheduler, "a")
        path.write_text("[]")
        await clock.advance("1h")
        assert ((await scheduler.get("a")).status, agent) == ("paused", [])
        assert "are paused" in await alerts(scheduler)


async def test_a_file_saved_with_a_typo_is_left_alone_while_its_series_go_on(path, clock, agent):
    async with open_scheduler(path, agent, clock=clock) as scheduler:
        await add(scheduler, "a")
        path.write_text(typo := path.read_text().replace('"a",', '"b"', 1))
        await clock.advance("15m")
        await add(scheduler, "later")
        assert (await alerts(scheduler)).count("is damaged") == 1
        assert path.read_text() == typo
        path.write_text(typo.replace('"b"', '"b",'))
        await clock.advance("11m")
    assert agent.texts() == ["a", "b", "later"]


async def test_a_misspelt_key_is_pointed_out(path, clock):
    path.write_text(json.dumps([item(daily_budgte=1)]))
    async with open_scheduler(path, clock=clock) as scheduler:
        assert "'daily_budget'" in await alerts(scheduler)


@pytest.mark.parametrize(
    ("bad", "why"),
    [
        (item("bad", "soon"), "scheduled_for"),
        (item("bad", context=None), "context"),
        (item("bad", repeat={"every_minutes": 0}), "repeat.every_minutes"),
        (item("bad", repeat={"every_minutes": 5}, target={"kind": "ambient"}), "one-shots only"),
        (item("bad", target={"kind": "session"}), "session"),
        (item("bad", name="same"), "named 'same'"),
        (item("bad", run_budget=50), "could never fit in the store's daily ceiling"),
        (item("bad", metadata=nested(101)), "nested more than 100"),
        (item("bad", "soon", extra=nested(250)), "scheduled_for"),
        (item("a"), "has the id 'a'"),
        (42, "not a JSON object"),
    ],
)
async def test_an_unreadable_item_is_kept_and_shown_while_the_rest_fire(path, clock, agent, bad, why):
    path.write_text(json.dumps([item("a", name="same"), bad, item("b")]))
    for _ in range(2):
        async with open_scheduler(path, agent, clock=clock) as scheduler:
            await clock.advance("1h")
            [broken] = await scheduler.list(status="broken")
            assert why in broken.broken
            assert (await scheduler.status()).series["broken"] == 1
    assert (agent.texts(), json.loads(path.read_text())) == (["a", "b"], [bad])


async def test_correcting_an_item_brings_back_its_count_and_spend(path, clock):
    async def slow(wake):
        await wake.spend(usd=0.25)
        await clock.sleep("5m")

    async with open_scheduler(path, slow, clock=clock) as scheduler:
        await add(scheduler, "a", max_iterations=3, run_budget=Budget(usd=1))
        await clock.advance("22m")
        with editing(path) as items:
            items[0]["priority"] = "Urgent"
        await clock.advance("1h")
        assert "priority" in (await scheduler.get("a")).broken
        assert (await scheduler.budgets.get()).reserved.usd == 0
        with editing(path) as items:
            items[0]["priority"] = "High"
        await clock.advance("1h")
        assert [run.outcome for run in await scheduler.runs("a")] == ["ok", "cancelled", "ok"]
        series = await scheduler.get("a")
        assert (series.status, series.usd_total) == ("completed", 0.75)
        assert sum((await scheduler.status()).series.values()) == 1


async def test_a_new_item_that_is_corrected_starts_as_if_it_had_been_right(path, clock, agent):
    path.write_text(json.dumps([item(at="soon", created_by_session="ann")]))
    async with open_scheduler(path, agent, clock=clock) as scheduler:
        for at in ("later", "2026-09-21T09:00:00Z"):
            await clock.advance("1m")
            path.write_text(json.dumps([item(at=at, created_by_session="ann")]))
        await clock.advance("1h")
        assert sum((await scheduler.status()).series.values()) == 1
    assert [(wake.key, wake.owner) for wake in agent] == [("sched_1:1", "ann")]


@pytest.mark.parametrize(
    ("edit", "why"),
    [
        ({"run_budget": 50}, "could never fit"),
        ({"name": "b"}, "named 'b'"),
        ({"owner": "ann"}, "cannot be changed"),
    ],
)
async def test_an_edit_that_update_would_refuse_changes_nothing_and_can_be_undone(
    path, clock, agent, edit, why
):
    async with open_scheduler(path, agent, clock=clock) as scheduler:
        before, _ = await add(scheduler, "a", "b")
        right = path.read_text()
        with editing(path) as items:
            items[0] |= edit
        await clock.advance("2m")
        assert why in (await scheduler.get("a")).broken
        path.write_text(right)
        await clock.advance("1m")
        assert await scheduler.get("a") == before


async def test_an_item_whose_run_budget_did_not_fit_comes_back_when_the_ceiling_is_raised(path, clock, agent):
    async with open_scheduler(path, clock=clock) as scheduler:
        await add(scheduler, "edited", max_iterations=1)
    with editing(path) as items:
        items[0]["run_budget"] = 90
        items.append(item("new", run_budget=50, colour="red"))
    async with open_scheduler(path, agent, clock=clock, daily_budget=Budget(usd=60)) as scheduler:
        await clock.advance("1h")
        assert agent.texts() == ["new"]
        await scheduler.budgets.set(daily=Budget(usd=100))
        await clock.advance("1m")
        assert agent.texts() == ["new", "edited"]
        assert (await alerts(scheduler)).count("now fits") == 2


async def test_an_edit_that_was_only_read_survives_another_handles_write(path, clock):
    async with open_scheduler(path, clock=clock) as one, open_scheduler(path, clock=clock) as other:
        await add(one, "a")
        with editing(path) as items:
            items.append(item())
        assert len(await one.list()) == 2
        await add(other, "b")
        await add(one, "c")
        assert [series.schedule.prompt for series in await other.list()] == ["a", "sched_1", "b", "c"]


ODD = [
    *(None, True, 0, -1, 1.5, 2**63, 1e300, "", " ", "\0", "x" * 300, "5", "High", "paused", "in 5m"),
    *("0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59Z", "1970-01-01T00:00:00Z", "* * * * *"),
    *([], [None], ["a"], [[]], {}, {"kind": []}, {"kind": "spawn"}, {"every_minutes": 10**9}, {"usd": []}),
]
OURS = [
    "cron",
    "interval",
    "at",
    "start",
    "tz",
    "name",
    "status",
    "monitor",
    "run_budget",
    "until",
    "metadata",
]


def mutate(rng, items):
    holder = rng.choice(items)
    while isinstance(holder, dict):
        key = rng.choice([*holder, *holder, *OURS])
        if isinstance(holder.get(key), dict) and rng.random() < 0.7:
            holder = holder[key]
        elif rng.random() < 0.15:
            return holder.pop(key, None)
        else:
            return holder.update({key: json.loads(json.dumps(rng.choice(ODD)))})


@pytest.mark.parametrize("seed", range(12))
async def test_no_damage_to_items_stops_the_store_or_loses_an_item(path, clock, agent, seed):
    rng = random.Random(seed)
    shutil.copy(CASES / "jcode-queue.json", path)
    for _ in range(6):
        with editing(path) as items:
            items.append(rng.choice([item(f"new{rng.random()}"), rng.choice(ODD), *items[:1]]))
            for _ in range(4):
                mutate(rng, items)
        async with open_scheduler(path, agent, clock=clock) as scheduler:
            await clock.advance("2m")
            found, health = await scheduler.list(), await scheduler.status()
        assert health.problem is None
        assert sum(health.series.values()) == len(found) >= len(items)
    assert len({wake.key for wake in agent}) == len(agent)


async def test_damaged_bytes_either_open_or_are_refused_untouched(tmp_path, clock):
    rng, refused = random.Random(1), 0
    for attempt in range(150):
        data = bytearray((CASES / "jcode-queue-versioned.json").read_bytes())
        at = rng.randrange(len(data))
        data[at : at + rng.choice([0, 1, 1, 40, 2000])] = rng.choice(
            [b"", rng.randbytes(1), b"7", b"[" * 300]
        )
        (path := tmp_path / f"{attempt}.json").write_bytes(data)
        try:
            async with open_scheduler(path, clock=clock) as scheduler:
                assert await scheduler.list()
        except StoreError as error:
            refused += str(path) in str(error)
        assert path.read_bytes() == data
    assert 30 < refused < 150


async def test_keys_that_were_an_items_own_before_they_named_options_stay_its_own(
    path, clock, agent, monkeypatch
):
    own = {"agent": "my-bot", "model": {"id": 4}, "cwd": "/srv", "allow": "all", "worktree": "main"}
    path.write_text(json.dumps([item(repeat={"every_minutes": 60}, **own)]))
    with monkeypatch.context() as earlier_release:
        for name in ("OWN_KEYS", "_REWRITTEN"):
            earlier_release.setattr(queue_items, name, getattr(queue_items, name) - own.keys())
        async with open_scheduler(path, clock=clock) as scheduler:
            await scheduler.update("sched_1", name="mine")
    with editing(path) as [entry]:
        entry["context"] = "edited"
    async with open_scheduler(path, agent, clock=clock) as scheduler:
        await clock.advance("31m")
        await scheduler.update("mine", model="small")
    [wake] = agent
    assert (wake.text, wake.agent, wake.model, wake.cwd, wake.allow) == ("edited", None, None, None, None)
    with editing(path) as [entry]:
        assert entry.items() >= (own | {"model": "small"}).items()
        entry["allow"] = "edit"
    async with open_scheduler(path, clock=clock) as scheduler:
        schedule = (await scheduler.get("mine")).schedule
    assert (schedule.agent, schedule.model, schedule.allow) == (None, "small", ("edit",))

    shutil.copy(path, copy := path.with_name("copy.json"))
    path.with_name("copy.json.journal").write_text('{"rebuild": true}')
    async with open_scheduler(copy, agent, clock=clock) as scheduler:
        await clock.advance("1m")
        assert "are read as options" in await alerts(scheduler)
