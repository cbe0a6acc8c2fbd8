"""Each operation, as the library, the CLI, the HTTP API and the tool spell it.

They are in an order in which each can follow the last. `$name` is a series that `create` made, `$old` one
that was there before, `$busy` one with history, `$since` when that began, and `$entry` a task in the inbox.
"""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import NamedTuple

from wakeful import Budget, Every, Schedule, Scheduler


class Operation(NamedTuple):
    title: str
    library: Callable[[Scheduler, SimpleNamespace], Awaitable[object]] | None
    cli: str = ""
    http: str = ""  # a method, a path, and perhaps a JSON body
    tool: str = ""  # its arguments, as JSON


def _by_name(action: str, more: str = "") -> str:
    return f'{{"action": "{action}", "schedule_id": "$name"{more}}}'


OPERATIONS = [
    Operation(
        "create",
        lambda s, a: s.add(Schedule(Every("1d"), "Check.", name=a.name)),
        "schedule create --name $name --interval 1d --message Check.",
        'POST /api/schedules {"name": "$name", "interval": "1d", "prompt": "Check."}',
        '{"action": "create", "name": "$name", "task": "Check $name.", "repeat_every_minutes": 1440}',
    ),
    Operation(
        "show",
        lambda s, a: s.get(a.name),
        "schedule show $name",
        "GET /api/schedules/$name",
        _by_name("list"),
    ),
    Operation(
        "list 50",
        lambda s, a: s.list(limit=50),
        "schedule ls",
        "GET /api/schedules?limit=50",
        '{"action": "list"}',
    ),
    Operation(
        "list a late page",
        lambda s, a: s.list(limit=50, after=a.old),
        "schedule ls --after $old",
        "GET /api/schedules?limit=50&after=$old",
    ),
    Operation(
        "list by status",
        lambda s, a: s.list(limit=50, status="paused"),
        "schedule ls --status paused",
        "GET /api/schedules?limit=50&status=paused",
    ),
    Operation(
        "list by owner",
        lambda s, a: s.list(limit=50, owner="owner-0"),
        "schedule ls --owner owner-0",
        "GET /api/schedules?limit=50&owner=owner-0",
    ),
    Operation(
        "search, no match",
        lambda s, a: s.list(limit=50, search="needle"),
        "schedule ls --search needle",
        "GET /api/schedules?limit=50&search=needle",
        '{"action": "list", "name": "needle"}',
    ),
    Operation(
        "edit",
        lambda s, a: s.update(a.name, prompt="Check again."),
        "schedule edit $name --message Again.",
        'PATCH /api/schedules/$name {"prompt": "Check again."}',
        _by_name("update", ', "task": "Check $name again."'),
    ),
    Operation(
        "pause",
        lambda s, a: s.pause(a.name),
        "schedule pause $name",
        "POST /api/schedules/$name/pause",
        _by_name("pause"),
    ),
    Operation(
        "resume",
        lambda s, a: s.resume(a.name),
        "schedule resume $name",
        "POST /api/schedules/$name/resume",
        _by_name("resume"),
    ),
    Operation(
        "run now", lambda s, a: s.run_now(a.name), "schedule run $name", "POST /api/schedules/$name/run"
    ),
    Operation(
        "signal",
        lambda s, a: s.signal("event", "It happened.", id=a.name),
        "signal event Happened. --id $name",
        'POST /api/signals/event {"payload": "It happened.", "id": "$name"}',
    ),
    Operation(
        "plan a backfill",
        lambda s, a: s.plan_backfill(a.busy, datetime.fromisoformat(a.since), datetime.now(UTC)),
        "schedule backfill $busy --from $since --dry-run",
        'POST /api/schedules/$busy/backfill/plan {"start": "$since", "end": "now"}',
        _by_name("backfill", ', "backfill": {"from": "7d ago"}'),
    ),
    Operation(
        "runs of one",
        lambda s, a: s.runs(a.busy, limit=50),
        "schedule runs $busy",
        "GET /api/schedules/$busy/runs?limit=50",
    ),
    Operation("runs of all", lambda s, a: s.runs(limit=50), "schedule runs", "GET /api/runs?limit=50"),
    Operation(
        "cancel",
        lambda s, a: s.cancel(a.name),
        "schedule cancel $name",
        "POST /api/schedules/$name/cancel",
        _by_name("cancel"),
    ),
    Operation(
        "destroy", lambda s, a: s.destroy(a.name), "schedule destroy -y $name", "DELETE /api/schedules/$name"
    ),
    Operation("status", lambda s, a: s.status(), "status", "GET /api/status"),
    Operation("overview", None, http="GET /api/overview"),
    Operation("metrics", None, http="GET /metrics"),
    Operation("budgets", lambda s, a: s.budgets.list(limit=50), "budget", "GET /api/budgets?limit=50"),
    Operation(
        "set a budget",
        lambda s, a: s.budgets.set(f"owner:{a.name}", daily=Budget(usd=5)),
        "budget owner:$name --daily 5",
        'PATCH /api/budgets/owner:$name {"daily": 5}',
    ),
    Operation("inbox", lambda s, a: s.inbox.list(limit=50), "inbox", "GET /api/inbox?limit=50"),
    Operation(
        "claim a task",
        lambda s, a: s.inbox.claim_entry(a.entry),
        "inbox claim $entry",
        "POST /api/inbox/$entry/claim",
    ),
    Operation(
        "acknowledge", lambda s, a: s.inbox.ack(a.entry), "inbox ack $entry", "POST /api/inbox/$entry/ack"
    ),
    Operation(
        "apply",
        None,
        "apply $folder/routines.toml",
        r'POST /api/apply {"text": "[routines.$name]\ninterval = \"1d\"\nprompt = \"Check.\""}',
    ),
]

# These read every series by their nature.
WHOLE_STORE = [
    Operation("export", None, "export $folder/all.jsonl"),
    Operation("import into SQLite", None, "--store $folder/new.db import $folder/all.jsonl"),
    Operation("simulate 9 days", None, "simulate --days 9"),
]
