"""`wakeful status`: is it running, is it behind, and why did this not fire?"""

from collections.abc import Iterator

import click

from ...kernel.model.budget import Budget, dollars_text
from ...kernel.model.schedule import DEFAULT_LANE
from ...kernel.model.snapshots import Amounts, Condition, Health, Outcome, Run, Series, Status
from ...kernel.model.wording import count_text
from ...kernel.rules import troubles
from ...kernel.rules.troubles import BEHIND, WAITING_FOR
from ...kernel.state.series import BROKEN
from ..display.soonest import soonest
from ..display.views import awaits, relative, view
from . import screens
from .caller import Caller
from .commands import command, json_option, pass_invocation
from .delivery import destination, hosted_receivers, receiver_state, receivers_of
from .flags import complete_series, owner_option
from .invocation import Invocation, default_tz
from .lanes import say_lanes, stoppages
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
        held = await scheduler.list(health="failing", limit=SHOWN) if health.failing else []
        held += [each for each in await scheduler.waiting(SHOWN) if each not in held]
        held += await scheduler.list(status="broken", limit=SHOWN) if health.series.get(BROKEN) else []
        trouble = [run for run in await scheduler.runs(limit=LOOKED_AT) if run.outcome not in _FINE][:SHOWN]
    if as_json:
        say_json({"store": store, **view(health), "budget": balance, "held": held, "trouble": trouble})
        return
    now, coming = health.now, await soonest(scheduler, health)
    next_run = coming[0].health.next_run_at if coming else None
    say("\n".join(each.text for each in health.troubles) or health.headline)
    say_pairs(
        [
            ("Store", store),
            ("Series", ", ".join(f"{n:,} {word}" for word, n in health.series.items() if n) or "none"),
            ("Next", relative(next_run, now) if next_run else None),
            ("Running", counted(health.runs_in_progress, "run")),
            (
                "Waiting",
                ", ".join(f"{count_text(n)} for {WAITING_FOR[kind]}" for kind, n in health.waiting.items())
                or None,
            ),
            ("Inbox", ", ".join(_entries(n, kind) for kind, n in health.inbox.items() if n) or "empty"),
            ("Receivers", "\n".join(receiver_state(each, now) for each in health.receivers) or None),
            ("Spent today", _spent(balance.spent_today, balance.daily, balance.unmetered_today)),
            ("This month", _spent(balance.spent_month, balance.monthly, balance.unmetered_today)),
            ("Unmetered", screens.unmetered(balance)),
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
        say("\nFailing or held back")
        Table("SERIES", "STATE", "WHY").say(
            [each.schedule.name or each.id, each.health.state, each.health.reason or each.waiting or ""]
            for each in held
        )
    if trouble:
        say("\nRecent runs that were skipped or went wrong")
        screens.run_table().say(screens.run_row(run, now, default_tz()) for run in trouble)


def _entries(count: int, kind: str) -> str:
    return f"{count_text(count)} {kind}{'s' * (count != 1 and kind != 'ambient')}"


def _spent(spent: Amounts, ceiling: Budget, unmetered: int) -> str:
    most = "no limit" if ceiling.usd is None else dollars_text(ceiling.usd)
    return f"{screens.spend(spent.usd, unmetered)} of {most}"


async def _of_series(caller: Caller, series: Series, as_json: bool) -> None:
    scheduler, schedule = caller.scheduler, series.schedule
    health, runs = await caller.status(), await scheduler.runs(series, limit=5)
    why = list(_reasons(series, health, runs))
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


def _reasons(series: Series, health: Health, runs: list[Run]) -> Iterator[str]:
    own = series.health
    if series.broken:
        yield f"It is broken: {series.broken}. Declare it again, or destroy it."
    elif series.status is not Status.ACTIVE:
        yield _IDLE[series.status]
    else:
        late = series.next_run_at is not None and health.now - series.next_run_at >= BEHIND
        if late or not health.running:
            yield from (each.text for each in troubles.of_pace(health))
        if own.state is Condition.FAILING and own.reason:
            yield f"It is failing: {own.reason.rstrip('.')}."
        yield from filter(None, [own.ceiling])
        lane = series.schedule.agent or DEFAULT_LANE
        yield from [f"It is waiting: {series.waiting}."] if series.waiting else stoppages(health, lane)
        if series.next_run_at is None and (awaited := awaits(series)) and not series.signals_waiting:
            yield f"It has no time of its own, and waits for {awaited}."
        if series.last_outcome is Outcome.RUNNING:
            yield "A run is in progress, and a series never overlaps itself."
    for receiver in health.receivers:
        if receiver.error and receiver.name in receivers_of(series.schedule):
            yield f"Its reports are held up: {receiver_state(receiver, health.now)}"
    if runs and runs[0].reason and runs[0].reason != own.reason:
        yield f"Its last record is {runs[0].outcome}: {runs[0].reason.rstrip('.')}."
