"""`wakeful status`: is it running, is it behind, and why did this not fire?"""

from collections.abc import Iterator

import click

from ...kernel.model.budget import DIMENSIONS, Budget, dollars_text
from ...kernel.model.schedule import DEFAULT_LANE
from ...kernel.model.snapshots import Amounts, Balance, Health, Outcome, Run, Series, Status
from ...kernel.state.accounts import shared_scopes
from ...kernel.state.series import BROKEN
from ..display.views import WAITING_FOR, awaits, is_full, relative, view
from . import screens
from .caller import Caller
from .commands import command, json_option, pass_invocation
from .delivery import destination, hosted_receivers, receiver_state, receivers_of
from .flags import complete_series, owner_option
from .invocation import Invocation, default_tz
from .lanes import BEHIND, overdue, say_lanes, stoppages
from .terminal import Table, counted, say, say_json, say_pairs

LOOKED_AT = 100
SHOWN = 10

_FINE = (Outcome.OK, Outcome.SILENT, Outcome.RUNNING)
_IDLE = {
    Status.PAUSED: "It is paused. `wakeful schedule resume` starts it again.",
    Status.COMPLETED: "It is completed: it has no runs left. A new trigger revives it.",
    Status.ARCHIVED: "It was cancelled, and will not fire again.",
}


@command(
    examples="""
    wakeful status
    wakeful status nightly      # why did this one not fire?
    """
)
@click.argument("series", required=False, shell_complete=complete_series)
@owner_option()
@json_option
@pass_invocation
def status(invocation: Invocation, series: str | None, owner: str | None, as_json: bool) -> None:
    """Say whether a scheduler runs, is held or behind, or skips something."""
    if series is None and owner is not None:
        raise click.UsageError("--owner says whose series is meant. Give SERIES too.")
    if series is None:
        invocation.operator_only("see the whole store, only the status of a series that it names")

    async def work(caller: Caller) -> None:
        if series is None:
            await _of_store(caller, invocation.name, as_json)
        else:
            await _of_series(caller, await caller.get(series, owner), as_json)

    invocation.run(work, if_missing="refuse" if series else "empty")


async def _of_store(caller: Caller, store: str, as_json: bool) -> None:
    scheduler = caller.scheduler
    health, balance = await scheduler.status(), await scheduler.budgets.get()
    held: list[Series] = []
    trouble: list[Run] = []
    if caller.owner is None:
        held = await scheduler.waiting(SHOWN)
        held += await scheduler.list(status="broken", limit=SHOWN) if health.series.get(BROKEN) else []
        trouble = [run for run in await scheduler.runs(limit=LOOKED_AT) if run.outcome not in _FINE][:SHOWN]
    if as_json:
        say_json({"store": store, **view(health), "budget": balance, "held": held, "trouble": trouble})
        return
    now = health.now
    failing = [receiver.name for receiver in health.receivers if receiver.error]
    say(
        _headline(health, list(stoppages(health)))
        + (f" Nothing is reaching {', '.join(failing)}." if failing else "")
    )
    say_pairs(
        [
            ("Store", store),
            ("Series", ", ".join(f"{n:,} {word}" for word, n in health.series.items() if n) or "none"),
            ("Next", relative(health.next_run_at, now) if health.next_run_at else None),
            ("Running", counted(health.runs_in_progress, "run")),
            (
                "Waiting",
                ", ".join(f"{n:,} for {WAITING_FOR[kind]}" for kind, n in health.waiting.items()) or None,
            ),
            ("Inbox", ", ".join(_entries(n, kind) for kind, n in health.inbox.items() if n) or "empty"),
            ("Receivers", "\n".join(receiver_state(each, now) for each in health.receivers) or None),
            ("Spent today", _spent(balance.spent_today, balance.daily)),
            ("This month", _spent(balance.spent_month, balance.monthly)),
            ("Unmetered", screens.unmetered(balance)),
            ("Stopped", _exhausted(balance)),
        ]
    )
    if health.lanes:
        say("\nLanes")
        say_lanes(health)
    if health.nodes:
        say("\nNodes")
        Table("NODE", "HOST", "PID", "STARTED", "RUNS", "NAMED AGENTS").say(
            [
                node.id,
                node.host,
                str(node.pid),
                relative(node.started_at, now),
                f"{node.running} of {node.max_concurrent_runs}" + ", draining" * node.draining,
                ", ".join(node.agents) or "-",
            ]
            for node in health.nodes
        )
    if held:
        say("\nHeld back")
        Table("SERIES", "WHY").say([s.schedule.name or s.id, s.broken or s.waiting or ""] for s in held)
    if trouble:
        say("\nRecent runs that were skipped or went wrong")
        screens.run_table().say(screens.run_row(run, now, default_tz()) for run in trouble)


def _entries(count: int, kind: str) -> str:
    return f"{count:,} {kind}" if kind == "ambient" else counted(count, kind)


def _spent(spent: Amounts, ceiling: Budget) -> str:
    return f"{dollars_text(spent.usd)} of {'no limit' if ceiling.usd is None else dollars_text(ceiling.usd)}"


def _headline(health: Health, stopped: list[str]) -> str:
    """It never says "on time" beside a hold or a lane that is `stopped`."""
    if health.problem:
        return health.problem
    return " ".join(
        [_pace(health) or f"The scheduler is running{'' if stopped else ', and on time'}.", *stopped]
    )


def _pace(health: Health) -> str | None:
    """What is wrong with it, if anything."""
    waiting = f" ({overdue(health)})" if health.behind >= BEHIND else ""
    if health.nodes and all(node.draining for node in health.nodes):
        return f"Every scheduler is draining, so nothing new starts{waiting}. Start another with `wakeful serve`."
    if not health.running:
        return f"No scheduler is running, so nothing fires{waiting}. Start one with `wakeful serve`."
    if health.behind < BEHIND:
        return None
    advice = " Every run slot is in use; see --max-concurrent-runs." * is_full(health)
    return f"The scheduler is running, but behind: {overdue(health)}.{advice}"


def _exhausted(balance: Balance) -> str | None:
    for name in DIMENSIONS:
        if getattr(balance.left, name) == 0:
            return (
                f"The budget of {balance.scope} has no {'money' if name == 'usd' else name} left. "
                f"See `wakeful budget {balance.scope}`."
            )
    return None


async def _of_series(caller: Caller, series: Series, as_json: bool) -> None:
    scheduler, schedule = caller.scheduler, series.schedule
    health, runs = await caller.status(), await scheduler.runs(series, limit=5)
    scopes = (
        []
        if series.broken
        else [f"series:{series.id}", *shared_scopes(None, schedule.mission, schedule.owner), "store"]
    )
    balances = [await scheduler.budgets.get(scope) for scope in scopes]
    why = list(_reasons(series, health, balances, runs))
    if as_json:
        say_json({"running": health.running, "why": why, "series": series, "runs": runs})
        return
    say(screens.title(series))
    told = [] if series.broken else screens.summary(series, health.now)
    reports = None if series.broken else destination(schedule, hosted_receivers(health))
    say_pairs([("Why", "\n".join(why) or "Nothing holds it back."), *told, ("Reports", reports)])
    if runs:
        say()
        screens.run_table().say(screens.run_row(run, health.now, schedule.trigger.tz) for run in runs)


def _reasons(series: Series, health: Health, balances: list[Balance], runs: list[Run]) -> Iterator[str]:
    if series.broken:
        yield f"It is broken: {series.broken}. Declare it again, or destroy it."
    elif series.status is not Status.ACTIVE:
        yield _IDLE[series.status]
    else:
        late = series.next_run_at is not None and health.now - series.next_run_at >= BEHIND
        if late or not health.running:
            yield from filter(None, [health.problem or _pace(health)])
        lane = series.schedule.agent or DEFAULT_LANE
        yield from [f"It is waiting: {series.waiting}."] if series.waiting else stoppages(health, lane)
        if series.next_run_at is None and (awaited := awaits(series)) and not series.signals_waiting:
            yield f"It has no time of its own, and waits for {awaited}."
        if series.last_outcome is Outcome.RUNNING:
            yield "A run is in progress, and a series never overlaps itself."
        if not any(each.free for each in health.lanes if each.name == lane):
            yield from filter(None, map(_exhausted, balances))
    for receiver in health.receivers:
        if receiver.error and receiver.name in receivers_of(series.schedule):
            yield f"Its reports are held up: {receiver_state(receiver, health.now)}"
    if runs and runs[0].reason:
        yield f"Its last record is {runs[0].outcome}: {runs[0].reason.rstrip('.')}."
