"""Reading the inbox, and working it."""

from datetime import UTC, datetime

import anyio

from wakeful import Once, Schedule

from .operation import Operation


async def _post_a_task(scheduler, about) -> None:
    await scheduler.add(Schedule(Once(datetime.now(UTC)), "Check.", mode="task", owner=about.name))
    with anyio.fail_after(60):
        while not (entries := await scheduler.inbox.list("task", owner=about.name)):
            await anyio.sleep(0.002)
    about.entry = entries[0].id


ALL = [
    Operation("inbox", lambda s, a: s.inbox.list(limit=50), "inbox", "GET /api/inbox?limit=50"),
    Operation(
        "inbox, newest first",
        lambda s, a: s.inbox.list(limit=50, newest_first=True),
        "inbox --newest-first",
        "GET /api/inbox?limit=50&order=newest",
    ),
    Operation(
        "inbox of an owner",
        lambda s, a: s.inbox.list(limit=50, owner="owner-0"),
        http="GET /api/inbox?limit=50&owner=owner-0",
    ),
    Operation(
        "claim a task",
        lambda s, a: s.inbox.claim_entry(a.entry),
        "inbox claim $entry",
        "POST /api/inbox/$entry/claim",
        before=_post_a_task,
        needed=True,
    ),
    Operation(
        "release a task",
        lambda s, a: s.inbox.release(a.entry),
        "inbox release $entry",
        "POST /api/inbox/$entry/release",
        needed=True,
    ),
    Operation(
        "acknowledge",
        lambda s, a: s.inbox.ack(a.entry),
        "inbox ack $entry",
        "POST /api/inbox/$entry/ack",
        needed=True,
    ),
    Operation(
        "restore",
        lambda s, a: s.inbox.restore(a.entry),
        "inbox restore $entry",
        'POST /api/inbox/restore {"ids": ["$entry"]}',
    ),
    Operation(
        "clear an owner's tasks",
        lambda s, a: s.inbox.clear("task", owner=a.name),
        "inbox clear --kind task --owner $name",
        'POST /api/inbox/clear {"kind": ["task"], "owner": "$name"}',
    ),
]
