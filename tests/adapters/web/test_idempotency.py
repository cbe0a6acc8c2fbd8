import uuid
from datetime import timedelta

import anyio
import pytest

from tests.adapters.web.hosting import TOKEN, client_of, echo
from wakeful import Every, Schedule, StoreUnavailable, open_scheduler
from wakeful.actors.api import clients
from wakeful.actors.api.scheduler import crash
from wakeful.actors.transactions import keyed
from wakeful.adapters.web import create_app, idempotency
from wakeful.adapters.web.api import OPERATIONS
from wakeful.kernel.state import notes

HOURLY = {"interval": "1h", "prompt": "sweep"}
on_asyncio = pytest.mark.parametrize("anyio_backend", ["asyncio"])


def key(text="key-1"):
    return {"idempotency-key": text}


def api_of(scheduler):
    return client_of(create_app(scheduler, auth=TOKEN))


async def kept(scheduler):
    return await scheduler._writer.read(lambda work: work.tx.notes_under(notes.KEYED.prefix))


async def test_every_write_is_made_once_and_its_repeat_gets_the_first_answer(
    api, scheduler, clock, monkeypatch
):
    await scheduler.add(Schedule(Every("1h"), "sweep", name="tasks", mode="task"))
    await scheduler.add(Schedule(Every("1h"), "news", name="a", mission="m"))
    await clock.advance("3h")
    hook, (task, other, _) = await scheduler.webhooks.create("go"), await scheduler.inbox.list("task")
    span = {"start": "2031-01-01 00:30", "end": "2031-01-01 02:30", "redo": True}
    run = (await scheduler.runs("a"))[0]
    names = {"series": "a", "mission": "m", "signal": "go", "scope": "store", "owner": "user-1"}
    names |= {"webhook": hook.id, "entry": task.id, "run": run.key}
    bodies = {
        "create_schedule": HOURLY,
        "edit_schedule": {"prompt": "edited"},
        "replace_schedule": HOURLY | {"name": "a", "mission": "m"},
        "start_backfill": span,
        "create_webhook": {"name": "go"},
        "apply_routines": {"text": '[[routine]]\nname = "r"\ninterval = "1h"\nprompt = "x"'},
        "set_budget": {"daily": 30},
        "charge_budget": {"usd": 1},
        "acknowledge_entries": {"ids": [other.id]},
        "restore_entries": {"ids": [other.id]},
    }
    in_first_commit, save = [], keyed._save
    monkeypatch.setattr(keyed, "_save", lambda *given: (in_first_commit.append(given[-1]), save(*given)))
    writes = [each for each in OPERATIONS if each.writes]
    for operation in sorted(writes, key=lambda each: (each.method == "DELETE", "cancel" in each.path)):
        name, headers = operation.handler.__name__, key(str(uuid.uuid4()))
        if name == "destroy_schedule":
            names["series"] = run.series_id
        request = api.build_request(
            operation.method, operation.path.format(**names), json=bodies.get(name), headers=headers
        )
        in_first_commit.clear()
        first = await api.send(request)
        assert first.is_success, (name, first.text)
        await clock.advance(0)
        commits, again = scheduler._writer._commits, await api.send(request)
        assert (scheduler._writer._commits, again.status_code) == (commits, first.status_code), name
        assert again.headers["idempotent-replayed"] == "true"
        if "webhook" in name and first.content:
            assert again.json() == first.json() | {"secret": None} != first.json()
        else:
            assert again.content == first.content, name
        if operation.answer_of is not None:
            assert [answer.text for answer in in_first_commit] == [again.text or "null"], name
        if name == "cancel_schedule":
            await scheduler.add(Schedule(Every("1h"), "news", name="a", mission="m"))
    assert "whsec_" not in str(await kept(scheduler))


@on_asyncio
@pytest.mark.parametrize("kind", ["schedules.db", "queue.json", "postgres"])
async def test_twins_at_two_workers_make_one_series(kind, tmp_path, clock, request):
    store = request.getfixturevalue("postgres_url") if kind == "postgres" else tmp_path / kind
    answers = []

    async def create(api):
        body = HOURLY | {"name": "a"}
        answers.append(await api.post("/api/schedules?if_exists=refuse", json=body, headers=key()))
        answers.append(await api.post("/api/schedules", json=HOURLY, headers=key("unnamed")))

    async with (
        open_scheduler(store, clock=clock) as one,
        open_scheduler(store, clock=clock) as two,
        api_of(one) as first,
        api_of(two) as second,
    ):
        async with anyio.create_task_group() as group:
            for api in (first, second) * 4:
                group.start_soon(create, api)
        assert {answer.status_code for answer in answers} == {201}
        assert sorted({answer.json()["id"] for answer in answers}) == sorted(s.id for s in await one.list())
        assert len(await one.list()) == 2


@on_asyncio
async def test_a_crash_between_the_commit_and_the_answer_doubles_nothing(store, clock, monkeypatch):
    monkeypatch.setattr(idempotency, "PATIENCE", 0)
    async with open_scheduler(store, clock=clock) as scheduler:
        await scheduler.add(Schedule(Every("1d"), "x", name="a", mission="m"))
    for path in ("/api/missions/m/pause", "/api/schedules/a/run"):
        async with open_scheduler(store, clock=clock) as scheduler, api_of(scheduler) as api:
            with anyio.CancelScope() as request:
                scheduler._writer.on_commit = lambda work: request.cancel()
                await api.post(path, headers=key(path))
            assert request.cancelled_caught
            await crash(scheduler)
    async with open_scheduler(store, echo, clock=clock) as scheduler, api_of(scheduler) as api:
        await scheduler.resume("a")
        again = await api.post("/api/schedules/a/run", headers=key("/api/schedules/a/run"))
        cut_short = await api.post("/api/missions/m/pause", headers=key("/api/missions/m/pause"))
        await clock.advance("1m")
        assert [run.key for run in await scheduler.runs()] == [again.json()["key"]]
        assert (cut_short.status_code, (await scheduler.get("a")).status) == (409, "active")


async def test_a_change_is_confirmed_even_if_its_answer_cannot_be_kept(api, monkeypatch):
    async def fail(*arguments):
        raise StoreUnavailable("The store is full.")

    monkeypatch.setattr(clients, "keep_answer", fail)
    assert (await api.post("/api/hold", headers=key())).json()["on_hold"]


async def test_a_key_is_for_one_request_and_a_refusal_does_not_use_it(api, scheduler):
    await scheduler.add(Schedule(Every("1h"), "x", name="idle"))
    for path, body, status in (
        ("/api/schedules", {"cron": "61 * * * *"}, 422),
        ("/api/schedules/nope/run", None, 404),
        ("/api/runs/idle/stop", None, 409),
        ("/api/preview", HOURLY, 200),
        ("/api/schedules", HOURLY, 201),
        ("/api/schedules", dict(reversed(HOURLY.items())), 201),
    ):
        assert (await api.post(path, json=body, headers=key())).status_code == status, path
    for path, body, text in (
        ("/api/schedules", HOURLY | {"prompt": "other"}, "key-1"),
        ("/api/schedules/idle/pause", None, "key-1"),
        *(("/api/schedules", HOURLY, bad) for bad in ("", "two words", "k" * 256)),
    ):
        refused = await api.post(path, json=body, headers=key(text))
        assert (refused.status_code, refused.json()["field"]) == (422, "Idempotency-Key")
    assert len(await scheduler.list(status="active")) == 2


async def test_a_key_lasts_a_day(api, scheduler, clock):
    async def charged():
        await api.post("/api/budgets/store/charge", json={"usd": 1}, headers=key())
        return (await scheduler.budgets.get()).spent_total.usd

    assert await charged() == 1
    await clock.advance(timedelta(hours=23))
    assert await charged() == 1
    await clock.advance("3h")
    assert not await kept(scheduler)
    assert await charged() == 2


@on_asyncio
async def test_a_purge_leaves_keys_used_and_no_answer_with_the_owners_text(store, clock):
    requests = [
        ("POST", "/api/schedules", HOURLY | {"owner": "user-1", "prompt": "private words"}, 410),
        ("PATCH", "/api/budgets/owner:user-1", {"daily": 1}, 410),
        ("POST", "/api/schedules", HOURLY | {"owner": "user-2"}, 201),
        ("DELETE", "/api/owners/user-1", None, 200),
    ]
    async with open_scheduler(store, echo, clock=clock) as scheduler, api_of(scheduler) as api:
        for is_repeat in (False, True):
            for index, (method, path, body, status) in enumerate(requests):
                answer = await api.request(method, path, json=body, headers=key(f"user-1-{index}"))
                assert answer.status_code == status if is_repeat else answer.is_success
        assert [series.schedule.owner for series in await scheduler.list()] == ["user-2"]
    stored = b"".join(path.read_bytes() for path in store.parent.rglob("*") if path.is_file())
    assert b"user-2" in stored and b"user-1" not in stored and b"private words" not in stored
