"""What concerns the whole store or a whole owner: health, budgets, holds, webhooks, events and erasure."""

from wakeful import Budget, Every, Schedule

from .operation import Operation


def _hold_and_release(what: str, *lane: str) -> list[Operation]:
    body = "".join(f' {{"lane": "{name}"}}' for name in lane)
    return [
        Operation(
            f"hold {what}",
            lambda s, a: s.hold(*lane),
            " ".join(["hold", *lane]),
            f"POST /api/hold{body}",
            before=lambda s, a: s.release(*lane),
        ),
        Operation(
            f"release {what}",
            lambda s, a: s.release(*lane),
            " ".join(["release", *lane]),
            f"POST /api/release{body}",
            before=lambda s, a: s.hold(*lane),
        ),
    ]


async def _make_a_webhook(scheduler, about) -> None:
    about.webhook = (await scheduler.webhooks.create("event")).id


async def _take_a_turn(scheduler, about) -> None:
    async with scheduler.turn("session-0"):
        pass


async def _open_a_stream(scheduler, about) -> None:
    async with scheduler.events() as events:
        about.cursor = events.cursor


async def _miss_an_event(scheduler, about) -> None:
    await _open_a_stream(scheduler, about)
    await scheduler.add(Schedule(Every("30d"), "Check.", owner=about.name))


async def _resume_a_stream(scheduler, about) -> None:
    async with scheduler.events(after=about.cursor, owner=about.name) as events:
        await anext(events)


async def _give_an_owner_a_past(scheduler, about) -> None:
    schedule = Schedule(Every("30d"), "Check.", owner=about.name, session=f"chat-{about.name}", agent="quick")
    for series in await scheduler.add_many([schedule] * 3):
        await scheduler.run(await scheduler.run_now(series), wait=True)


ALL = [
    Operation("status", lambda s, a: s.status(), "status", "GET /api/status"),
    Operation("health", None, http="GET /healthz"),
    Operation("overview", None, http="GET /api/overview"),
    Operation("metrics", None, http="GET /metrics"),
    Operation("budgets", lambda s, a: s.budgets.list(limit=50), "budget", "GET /api/budgets?limit=50"),
    Operation(
        "set a budget",
        lambda s, a: s.budgets.set(f"owner:{a.name}", daily=Budget(usd=5)),
        "budget owner:$name --daily 5",
        'PATCH /api/budgets/owner:$name {"daily": 5}',
    ),
    Operation(
        "one budget",
        lambda s, a: s.budgets.get("owner:owner-0"),
        "budget owner:owner-0",
        "GET /api/budgets/owner:owner-0",
    ),
    Operation(
        "set every owner's budget",
        lambda s, a: s.budgets.set("owner:*", monthly=Budget(usd=100 + a.number)),
        "budget owner:* --monthly 20$number",
        'PATCH /api/budgets/owner:* {"monthly": 30$number}',
    ),
    Operation(
        "charge",
        lambda s, a: s.budgets.charge("owner:owner-0", usd=0.01),
        "budget owner:owner-0 --charge 0.01",
        'POST /api/budgets/owner:owner-0/charge {"usd": 0.01}',
    ),
    *_hold_and_release("the store"),
    *_hold_and_release("a lane", "coder"),
    Operation(
        "create a webhook",
        lambda s, a: s.webhooks.create("event"),
        "webhook create event",
        'POST /api/webhooks {"name": "event"}',
    ),
    Operation("webhooks", lambda s, a: s.webhooks.list(limit=50), "webhook list", "GET /api/webhooks"),
    Operation(
        "rotate a webhook",
        lambda s, a: s.webhooks.rotate(a.webhook),
        "webhook rotate $webhook",
        "POST /api/webhooks/$webhook/rotate",
        before=_make_a_webhook,
    ),
    Operation(
        "delete a webhook",
        lambda s, a: s.webhooks.delete(a.webhook),
        "webhook delete $webhook",
        "DELETE /api/webhooks/$webhook",
        before=_make_a_webhook,
    ),
    Operation("take a turn", _take_a_turn),
    Operation("as an owner, create", lambda s, a: s.for_owner(a.name).add(Schedule(Every("1d"), "Check."))),
    Operation("as an owner, list", lambda s, a: s.for_owner("owner-0").list(limit=50)),
    Operation("as an owner, runs", lambda s, a: s.for_owner("owner-0").runs(limit=50)),
    Operation("as an owner, inbox", lambda s, a: s.for_owner("owner-0").inbox.list(limit=50)),
    Operation("as an owner, budget", lambda s, a: s.for_owner("owner-0").budgets.get()),
    Operation("open a stream of events", _open_a_stream, http="STREAM /api/events"),
    Operation(
        "resume an owner's events",
        _resume_a_stream,
        http="STREAM /api/events?after=$cursor&owner=$name",
        before=_miss_an_event,
    ),
    Operation(
        "purge",
        lambda s, a: s.purge(a.name, timeout="10m"),
        "purge $name --yes --timeout 10m",
        "DELETE /api/owners/$name?timeout=10m",
        before=_give_an_owner_a_past,
    ),
]
