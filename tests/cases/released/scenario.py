"""The life of the released stores: three quiet days, a restart, and a busy hour that ends in a crash.

It keeps clear of the rules that have changed since. No interval with a `start` runs late, no interval waits
its turn, no retry falls outside active hours, and no two series compete for the last of a budget.
"""

from datetime import UTC, datetime, timedelta
from functools import reduce

import anyio

from tests.released.observing import CRASH, firing
from wakeful import AgentFailed, Budget, Cron, Every, Heartbeat, Once, Result, RetryLater, Schedule
from wakeful.testing import VirtualClock, crash

START = datetime(2031, 1, 30, tzinfo=UTC)
LAST_HOUR = CRASH - timedelta(hours=1)
DEEP = reduce(lambda inner, _: {"d": inner}, range(101), {"ключ": [1, 2.5, None]})  # past the limit since set

CEILINGS = {
    "store": {"daily": Budget(usd=15, runs=500), "total": Budget(tokens=10**9)},
    "owner:zoë": {"daily": Budget(usd=2), "total": Budget(usd=100)},
    "owner:thrifty": {"daily": Budget(runs=1)},
    "owner:spent": {"total": Budget(usd=0.1)},
    "mission:launch": {"daily": Budget(usd=0.25)},
    "mission:audit": {"daily": Budget(usd=4)},
}


def named(name, trigger, prompt=None, **options):
    return Schedule(trigger, f"Do {name}." if prompt is None else prompt, name=name, **options)


def minute(number):
    return LAST_HOUR + timedelta(minutes=number)


FIRST = [
    named("destroyed", Every("1d")),  # leaves a gap in the store's numbers
    named(
        "übersicht",
        Cron("0 9 * * *", tz="Europe/Berlin"),
        "Fasse zusammen: 今日の予定 🗓️\n'quoted', \"twice\", 100% \\ $1",
        owner="zoë",
        session="chat-東京",
        target="spawn",
        carry_reply=True,
        metadata={"tags": ["ä", "𝄞"]},
    ),
    named("deep", Once(CRASH + timedelta(days=1)), metadata=DEEP),
    named("pulse", Heartbeat("3h", slowest="24h"), session="main"),
    named("watch", Every("7h"), monitor="ci", session="ci"),
    named("check", Cron("0 6 * * *"), "", mode="monitor", monitor="ci"),
    named("spread", Cron("0 18 * * *"), stagger="1h", session="spread"),
    named("office", Every("5h", tz="Asia/Tokyo"), active_hours="09:00-17:00", session="office"),
    named(
        "grid", Every("1d", start=START + timedelta(hours=7)), until=CRASH + timedelta(days=2), session="grid"
    ),
    named("triage", Cron("0 8 * * *"), mode="task", metadata={"board": "bugs"}),
    named("note", Once(START + timedelta(hours=1)), target="ambient"),
    named("launch", Cron("0 */4 * * *"), mode="mission", mission="launch"),
    named("parent", Cron("0 1 * * *"), owner="zoë", session="plans", total_budget=Budget(usd=1.45)),
    named("unmetered", Cron("0 5 * * *"), session="free"),
    named("thrifty", Cron("0 3 * * *"), owner="thrifty", session="thrifty"),
    named("spender", Once(START + timedelta(hours=2)), owner="spent"),
    named("paused", Every("1d"), daily_budget=Budget(tokens=5000, steps=10)),
    named("scout", Every("30d"), shape="scout", monitor=["git", "status"], monitor_timeout="20s"),
    named("completed", Every("6h"), max_iterations=2),
    named("done", Every("6h")),
    named("archived", Every("1d")),
    named("punctual", Cron("10 12 * * *"), max_lateness="5m", session="punctual"),
    named("bad-state", Cron("30 11 * * *"), session="bad"),
    named("bad-rules", Cron("31 11 * * *"), session="bad"),
]
LAST = [
    named("running", Cron("50 11 * * *"), session="ops", run_budget=Budget(usd=1)),
    named("next-turn", Cron("55 11 * * *"), session="ops", priority="high"),
    named("last-turn", Once(minute(56)), session="ops", priority="low"),
    named("reserving", Cron("45 11 * * *"), mission="audit", run_budget=Budget(usd=2), retries=1),
    named("no-room", Cron("46 11 * * *"), mission="audit", run_budget=Budget(usd=2.5)),
    named("resisting", Cron("20 11 * * *"), session="stuck", timeout="1m"),
    named("detached", Cron("15 1-23/2 * * *"), max_iterations=3),
    named("retrying", Cron("58 11 * * *"), retries=5),
    named("postponed", Cron("10 2-23/3 * * *"), max_iterations=3, session="later"),
    named("failing", Cron("*/10 * * * *"), max_iterations=6, session="failing"),
    named("missed", Cron("*/5 12 2 2 *"), max_iterations=2, session="missed"),
    named("tomorrow", Once(minute(5)), owner="thrifty"),
    named("when-raised", Once(minute(6)), owner="spent"),
]
DAMAGE = [
    "UPDATE progress SET state = '{' WHERE n = (SELECT n FROM schedules WHERE name = 'bad-state')",
    "UPDATE schedules SET rules = '[' WHERE name = 'bad-rules'",
]

# The queue also has items as jcode writes them.
FIRST_ITEMS = [
    {
        "id": "sched_842bd6f1",
        "scheduled_for": "2031-01-30T12:05:09.930551842Z",
        "context": "List dependencies with new advisories",
        "priority": "Low",
        "target": {"kind": "spawn", "parent_session_id": "session_owl", "hint": "kept"},
        "created_by_session": "session_owl",
        "created_at": "2031-01-29T07:12:09.930551842Z",
        "working_dir": "/srv/tidewatch",
        "relevant_files": ["Cargo.lock", "docs/übersicht.md"],
        "colour": {"of": ["an", "unknown", "key"]},
        "repeat": {"every_minutes": 1440, "remaining": 6, "recurrence_id": "recur_0c9e44b7", "skipped": 2},
    },
    {"id": "sched_00a41f7c", "scheduled_for": "2031-02-03T06:00:00Z", "context": "Look for duplicate notes"},
    {
        "id": "sched_e3084c9b",
        "name": "spoilt",
        "scheduled_for": "2031-01-30T11:35:00Z",
        "context": "Poll CI",
        "target": {"kind": "session", "session_id": "session_fox"},
        "repeat": {"every_minutes": 1440, "remaining": 5, "recurrence_id": "recur_7d52e1a0"},
    },
]
LAST_ITEMS = [
    {
        "id": "sched_6a7f35ce",
        "scheduled_for": "2031-02-02T11:40:00Z",
        "context": "Summarise new crash reports",
        "target": {"kind": "spawn", "parent_session_id": "session_owl"},
        "repeat": {
            "every_minutes": 120,
            "remaining": 2,
            "recurrence_id": "recur_f2183b6d",
            "active_run": {"owner_session": "job-crab", "started_at": "2031-02-02T09:40:00.733402871Z"},
        },
    },
    {"id": "sched_19f6ab02", "scheduled_for": "soon", "context": "An item that was never valid"},
]


def edited(queue):
    for item in queue["items"]:
        if item.get("name") == "spoilt":
            item["priority"] = "Urgent"
    return queue | {"items": [*queue["items"], *LAST_ITEMS]}


def agent_on(clock):
    async def agent(wake):
        if wake.name == "postponed":
            raise RetryLater("5h", "the provider is busy")
        if wake.name != "unmetered":
            await wake.spend(usd=0.1, tokens=100)
        match wake.name:
            case "pulse":
                return Result.silent()
            case "done":
                return Result.done("Nothing is left.")
            case "parent" | "child" if wake.key.endswith(":1"):
                name, hour = ("child", 2) if wake.name == "parent" else ("grandchild", 3)
                await wake.scheduler.add(
                    named(name, Cron(f"30 {hour} * * *"), session="plans"), by_agent=True
                )
            case "running" | "reserving":
                await clock.sleep("25m")
            case "resisting":
                with anyio.CancelScope(shield=True):
                    await clock.sleep("1h")
            case "detached":
                return Result.detached("job-index")
            case "retrying" | "failing":
                raise AgentFailed("the tool is down")
        return f"Erledigt ✅ on day {clock.now().day}." if wake.target == "spawn" else None

    return agent


async def first_days(store):
    clock = VirtualClock(START, patience=30)
    async with firing(store, agent_on(clock), clock) as scheduler:
        for scope, ceilings in CEILINGS.items():
            await scheduler.budgets.set(scope, **ceilings)
        await scheduler.add_many(FIRST)
        await clock.advance("36h")
        await scheduler.destroy("destroyed")
        await scheduler.pause("paused")
        await scheduler.cancel("archived")
        await scheduler.run_now("completed", context="Once more.")
        await clock.advance_to(LAST_HOUR)


async def last_hour(store, before_crash=lambda: None):
    clock = VirtualClock(LAST_HOUR, patience=30)
    async with firing(store, agent_on(clock), clock) as scheduler:
        await scheduler.add_many(LAST)
        await clock.advance_to(minute(57))
        for context in ("Zuerst dies.", "Then this."):
            await scheduler.run_now("running", context=context)
        for kind in ("task", "report"):
            await scheduler.inbox.claim(kind, by="worker-1", lease="1d")
        await clock.advance_to(CRASH)
        async with scheduler.turn("main"):
            before_crash()
            await crash(scheduler)
