"""Starting, stopping and reading runs. The lane `stuck` has an agent that logs and never ends."""

import re
from datetime import UTC, datetime, timedelta

import anyio

from wakeful import Every, Schedule

from .operation import Operation, by_name

DAYS = 60  # of a backfill


def _listing(title: str, **asked: str) -> Operation:
    return Operation(
        title,
        lambda s, a: s.runs(limit=50, **asked),
        "schedule runs " + " ".join(f"--{name} {value}" for name, value in asked.items()),
        "GET /api/runs?limit=50" + "".join(f"&{name}={value}" for name, value in asked.items()),
    )


def _span() -> tuple[datetime, datetime]:
    return datetime.now(UTC) - timedelta(days=DAYS), datetime.now(UTC)


def _backfill(more: str = "") -> str:
    return by_name("backfill", f', "backfill": {{"from": "{DAYS}d ago"{more}}}')


async def _get_code(scheduler, about) -> None:
    """The tool starts a backfill only with the code of its plan."""
    if about.interface == "tool":
        plan = await about.tool.call(
            {"action": "backfill", "schedule_id": about.name, "backfill": {"from": f"{DAYS}d ago"}}
        )
        about.code = re.search("plan-[0-9a-f]+", plan.text)[0]


async def _start_a_run(scheduler, about) -> None:
    about.run = await scheduler.run_now(await scheduler.add(Schedule(Every("30d"), "Check.", agent="stuck")))
    with anyio.fail_after(60):
        while about.run not in about.stuck:
            await anyio.sleep(0.002)


async def _read_to_end(lines) -> None:
    if not [line async for line in lines]:
        raise RuntimeError("the log is empty")


ALL = [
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
        "signal one owner",
        lambda s, a: s.signal("event", "It happened.", owner="owner-0"),
        "signal event Happened. --owner owner-0",
        'POST /api/signals/event {"payload": "It happened.", "owner": "owner-0"}',
    ),
    Operation(
        "plan a backfill",
        lambda s, a: s.plan_backfill(a.name, *_span()),
        f"schedule backfill $name --from '{DAYS}d ago' --dry-run",
        f'POST /api/schedules/$name/backfill/plan {{"start": "{DAYS}d ago", "end": "now"}}',
        _backfill(),
    ),
    Operation(
        "backfill",
        lambda s, a: s.backfill(a.name, *_span()),
        f"schedule backfill $name --from '{DAYS}d ago' --yes",
        f'POST /api/schedules/$name/backfill {{"start": "{DAYS}d ago", "end": "now"}}',
        _backfill(', "code": "$code"'),
        before=_get_code,
        needed=True,
    ),
    Operation(
        "stop a backfill",
        lambda s, a: s.stop_backfill(a.name),
        "schedule backfill $name --stop",
        "POST /api/schedules/$name/backfill/stop",
        by_name("stop_backfill"),
        needed=True,
    ),
    Operation(
        "stop a run",
        lambda s, a: s.stop(a.run),
        "schedule stop $run",
        "POST /api/runs/$run/stop",
        before=_start_a_run,
        needed=True,
    ),
    Operation("one run", lambda s, a: s.run(a.run), http="GET /api/runs/$run"),
    Operation("logs", lambda s, a: s.logs(a.run), "schedule logs $run", "GET /api/runs/$run/log"),
    Operation(
        "follow a log to its end", lambda s, a: _read_to_end(s.follow(a.run)), "schedule logs --follow $run"
    ),
    Operation(
        "runs in progress",
        lambda s, a: s.running(),
        "schedule runs --outcome running",
        "GET /api/runs/running",
    ),
    Operation(
        "runs of one",
        lambda s, a: s.runs(a.busy, limit=50),
        "schedule runs $busy",
        "GET /api/schedules/$busy/runs?limit=50",
    ),
    _listing("runs of all"),
    _listing("runs of an owner", owner="owner-0"),
    _listing("runs that failed", outcome="failed"),
    _listing("runs with an outcome that none has", outcome="timed_out"),
    _listing("runs of a lane", lane="coder"),
    _listing("the dearest runs", order="cost"),
    _listing("the dearest runs that failed in a lane", order="cost", outcome="failed", lane="coder"),
    Operation(
        "the dearest runs of late",
        lambda s, a: s.runs(limit=50, order="cost", start=datetime.fromisoformat(a.since)),
        "schedule runs --order cost --from $since",
        "GET /api/runs?limit=50&order=cost&start=$since",
    ),
]
