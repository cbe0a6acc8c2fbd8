"""What the model reads back. Stored text is quoted and cut, so that a reply is bounded and keeps its shape."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime

from ...actors.host import DEFAULT_RECEIVER
from ...kernel import codec
from ...kernel.errors import InvalidInput, WakefulError
from ...kernel.model.schedule import DEFAULT_LANE, Mode, Schedule, Target
from ...kernel.model.snapshots import Health, ReceiverHealth, Run, Series, Status
from ...kernel.rules.requests import signals_of
from ..display.views import awaits, describe, local, next_times, outlook, relative, started_by
from ..forecast import Forecast
from .troubles import RECENTLY, Trouble

MAX_LISTED = 50
MAX_ENDED = 10

NOT_RUNNING = (
    "Warning: no scheduler is running on this store, so nothing fires until one starts. "
    "Tell the user to run `wakeful serve` on it."
)

_ARGUMENT_OF = {
    "prompt": "task",
    "at": "wake_at",
    "start": "wake_at",
    "interval": "repeat_every_minutes",
    **dict.fromkeys(("trigger", "any_of", "calendar", "on_signal", "after_series", "after_on"), "triggers"),
    "from": "backfill.from",
    **dict.fromkeys(("to", "end"), "backfill.to"),
    "max_iterations": "repeat_max_iterations",
    "tz": "timezone",
    "series": "schedule_id",
    "session": "target",
    "run_budget": "run_budget_usd",
    "daily_budget": "daily_budget_usd",
    "monthly_budget": "monthly_budget_usd",
}


def refusal(error: WakefulError, now: datetime, tz: str) -> str:
    """The library's error, in the tool's own argument names."""
    if not isinstance(error, InvalidInput):
        return f"Error: {error}"
    name = _ARGUMENT_OF.get(error.field, error.field)
    text = f"Error: {name}: {error.problem} Nothing was changed."
    if name in ("wake_at", "wake_in_minutes", "until", "when") and "it is now" not in text:
        text += f" It is now {local(now, tz)}."
    return text


def confirmation(
    verb: str, series: Series, cost: Forecast, shortage: str | None, health: Health, tz: str
) -> str:
    """`shortage` says why there is no room for the run that this promises, if there is none."""
    now, lane = health.now, series.schedule.agent or DEFAULT_LANE
    free = any(each.free for each in health.lanes if each.name == lane)
    lines = [f"{verb} {title(series)}: {describe(series.schedule)}."]
    if coming := list(_coming(series, now, tz)):
        lines += [
            *coming,
            _delivery(series.schedule, health.receivers, free=free)
            + (f" Its agent is {_quoted(agent, 200)}." if (agent := series.schedule.agent) else ""),
            cost.line(),
        ]
    else:
        lines.append(f"It is {series.status}, and no run is due.")
    if shortage:
        lines.append(f"Warning: {shortage} Tell the user so.")
    return "\n".join(lines)


def _coming(series: Series, now: datetime, tz: str) -> Iterator[str]:
    if coming := next_times(series, now):
        shown = "; ".join(local(moment, tz) for moment in coming)
        yield f"Next: {shown} (first {relative(coming[0], now)})."
    if awaited := awaits(series):
        yield f"It {'also ' * bool(coming)}waits for {awaited}, which its wake will quote."
        if signals_of(series.schedule.trigger):
            yield "Only the host or a person can send a signal, so tell the user its name."


def unfinished(
    found: Sequence[Series], failing: Mapping[str, Trouble], search: str | None, now: datetime, tz: str
) -> list[str]:
    matching = f" that match {_quoted(search, 200)}" if search else ""
    lines = [f"It is now {local(now, tz)}."]
    if not found:
        return [f"{lines[0]} You have no unfinished schedules{matching}."]
    lines.append(f"Unfinished schedules{matching}:")
    for series in found[:MAX_LISTED]:
        warning = f"; {_warning(failing[series.id], tz)}" if series.id in failing else ""
        lines.append(f"- {_summary(series, tz)}{warning}; {_task(series)}")
    if len(found) > MAX_LISTED:
        lines.append(
            f"Only the first {MAX_LISTED} are shown. Give part of a name or task as name to find others."
        )
    return lines


def ended_badly(found: Sequence[Trouble], tz: str) -> list[str]:
    if not found:
        return []
    lines = [f"Ended without an answer in the last {RECENTLY.days} days, and will not run again:"]
    lines += [
        f"- {title(each.series)}: {_last_run(each, tz)}; {_task(each.series)}" for each in found[:MAX_ENDED]
    ]
    if len(found) > MAX_ENDED:
        lines.append(f"Only the latest {MAX_ENDED} of {len(found):,} are shown.")
    return lines


def details(series: Series, runs: Sequence[Run], cost: Forecast, now: datetime, tz: str) -> str:
    lines = [f"It is now {local(now, tz)}.", _summary(series, tz), outlook(series, cost.line())]
    lines.append(f"Task: {_quoted(series.schedule.prompt, 4000)}")
    for run in runs:
        said = [_quoted(text, 300) for text in (run.reason, run.reply) if text]
        source = f" ({started_by(run, tz)})" if run.source else ""
        lines.append(", ".join([f"- {local(run.started_at, tz)}: {run.outcome}{source}", *said]))
    return "\n".join(lines)


def title(series: Series) -> str:
    name = series.schedule.name
    return f"{series.id} ({_quoted(name, 200)})" if name else series.id


def _summary(series: Series, tz: str) -> str:
    if series.broken:
        return f"{title(series)}: broken, so it does not run until the host repairs it"
    parts = [describe(series.schedule)[:400], str(series.status)]
    if series.schedule.agent:
        parts.append(f"agent {_quoted(series.schedule.agent, 200)}")
    if series.health.next_run_at is not None:
        parts.append(f"next {local(series.health.next_run_at, tz)}")
    if series.health.ceiling:
        parts.append(f"STOPPED: {series.health.ceiling.rstrip('.')}")
    if series.signals_waiting:
        parts.append(f"signals for its next wake: {series.signals_waiting:,}")
    if series.backfill_left:
        parts.append(f"backfill runs left: {series.backfill_left:,}")
    if series.remaining is not None:
        parts.append(f"{series.remaining:,} remaining")
    elif series.status in (Status.ACTIVE, Status.PAUSED) and series.schedule.until is None:
        parts.append("no end")
    parts.append(f"last outcome {series.last_outcome}" if series.last_outcome else "not run yet")
    if series.waiting:
        parts.append(f"waiting: {_quoted(series.waiting, 120)}")
    return f"{title(series)}: {'; '.join(parts)}"


def _warning(trouble: Trouble, tz: str) -> str:
    return (f"FAILING ({trouble.streak} in a row): " if trouble.failing else "") + _last_run(trouble, tz)


def _last_run(trouble: Trouble, tz: str) -> str:
    run = trouble.run
    why = f", because {_quoted(run.reason, 300)}" if run.reason else ""
    return f"{run.outcome} on {local(run.started_at, tz)}{why}"


def _task(series: Series) -> str:
    return f"task: {_quoted(series.schedule.prompt, 80)}"


def _delivery(schedule: Schedule, receivers: Sequence[ReceiverHealth], *, free: bool) -> str:
    if schedule.target is Target.AMBIENT or schedule.mode is Mode.TASK:
        return "It is queued for the host to pick up."
    session = f"session {_quoted(schedule.session, 200)}" if schedule.session else None
    if free:
        start = "It runs a job of the host's, with no model."
    elif schedule.target is Target.RESUME:
        start = f"It wakes {session or 'its mission'}."
    else:
        start = "Each run starts a fresh session, which sees only the task."
    return f"{start} {_reporting(schedule.report, session, receivers)}"


def _reporting(
    report: bool | tuple[str, ...], session: str | None, receivers: Sequence[ReceiverHealth]
) -> str:
    """`receivers` are those that running schedulers have."""
    if report is False:
        return (
            "The user will not be notified, since the host has turned its reports off. "
            "Tell the user so; list with its id shows its latest answers."
        )
    route = (DEFAULT_RECEIVER,) if report is True else report
    reached = [each for each in receivers if each.name in route]
    if not reached:
        return (
            f"Answers and failures go to the inbox{f' for {session}' if session else ''}, which the host may show. "
            f"No running scheduler has the receiver {_names(route)} to send them as notifications, so promise none. "
            "list with its id shows its latest answers."
        )
    text = f"Answers and failures are sent as notifications by the receiver {_names(each.name for each in reached)}"
    text += f", and {session} gets them too." if session else "."
    if down := [each.name for each in reached if each.failing_since]:
        text += f" Sending by {_names(down)} is failing at present, so they may be late."
    return text


def _names(names: Iterable[str]) -> str:
    return " and ".join(_quoted(name, 200) for name in names)


def _quoted(text: str, limit: int) -> str:
    return codec.dumps(text if len(text) <= limit else text[: limit - 3] + "...")
