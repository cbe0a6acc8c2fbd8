"""What the model reads back. Stored text is quoted and cut, so that a reply is bounded and keeps its shape."""

from collections.abc import Sequence
from datetime import datetime

from ...kernel import codec
from ...kernel.errors import InvalidInput, WakefulError
from ...kernel.model.schedule import Mode, Schedule, Target
from ...kernel.model.snapshots import Run, Series, Status
from ..display.views import describe, local, next_times, relative
from ..forecast import Forecast
from .arguments import Arguments

NOT_RUNNING = (
    "Warning: no scheduler is running on this store, so nothing fires until one starts. "
    "Tell the user to run `wakeful serve` on it."
)

_ARGUMENT_OF = {
    "prompt": "task",
    "at": "wake_at",
    "start": "wake_at",
    "interval": "repeat_every_minutes",
    "max_iterations": "repeat_max_iterations",
    "tz": "timezone",
    "series": "schedule_id",
    "session": "target",
    "run_budget": "run_budget_usd",
    "daily_budget": "daily_budget_usd",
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


def confirmation(verb: str, series: Series, cost: Forecast, now: datetime, tz: str) -> str:
    lines = [f"{verb} {title(series)}: {describe(series.schedule)}."]
    if coming := next_times(series, now):
        shown = "; ".join(local(moment, tz) for moment in coming)
        lines += [
            f"Next: {shown} (first {relative(coming[0], now)}).",
            _delivery(series.schedule)
            + (f" Its agent is {_quoted(agent, 200)}." if (agent := series.schedule.agent) else ""),
            cost.line(),
        ]
    else:
        lines.append(f"It is {series.status}, and no run is due.")
    return "\n".join(lines)


def listing(found: Sequence[Series], given: Arguments, most: int, now: datetime, tz: str) -> str:
    matching = f" that match {_quoted(given['name'], 200)}" if "name" in given else ""
    lines = [f"It is now {local(now, tz)}."]
    if not found:
        return f"{lines[0]} You have no unfinished schedules{matching}."
    lines.append(f"Unfinished schedules{matching}:")
    lines += [
        f"- {_summary(series, tz)}; task: {_quoted(series.schedule.prompt, 80)}" for series in found[:most]
    ]
    if len(found) > most:
        lines.append(f"Only the first {most} are shown. Give part of a name or task as name to find others.")
    return "\n".join(lines)


def details(series: Series, runs: Sequence[Run], cost: Forecast, now: datetime, tz: str) -> str:
    lines = [f"It is now {local(now, tz)}.", _summary(series, tz), cost.line()]
    lines.append(f"Task: {_quoted(series.schedule.prompt, 4000)}")
    for run in runs:
        said = [_quoted(text, 300) for text in (run.reason, run.reply) if text]
        lines.append(", ".join([f"- {local(run.started_at, tz)}: {run.outcome}", *said]))
    return "\n".join(lines)


def title(series: Series) -> str:
    name = series.schedule.name
    return f"{series.id} ({_quoted(name, 200)})" if name else series.id


def _summary(series: Series, tz: str) -> str:
    if series.broken:
        return f"{title(series)}: broken, so it does not run until the host repairs it"
    parts = [describe(series.schedule)[:200], str(series.status)]
    if series.schedule.agent:
        parts.append(f"agent {_quoted(series.schedule.agent, 200)}")
    if series.next_run_at is not None:
        parts.append(f"next {local(series.next_run_at, tz)}")
    if series.remaining is not None:
        parts.append(f"{series.remaining:,} remaining")
    elif series.status in (Status.ACTIVE, Status.PAUSED) and series.schedule.until is None:
        parts.append("no end")
    parts.append(f"last outcome {series.last_outcome}" if series.last_outcome else "not run yet")
    if series.waiting:
        parts.append(f"waiting: {_quoted(series.waiting, 120)}")
    return f"{title(series)}: {'; '.join(parts)}"


def _delivery(schedule: Schedule) -> str:
    if schedule.target is Target.AMBIENT or schedule.mode is Mode.TASK:
        return "It is queued for the host to pick up."
    where = f"session {_quoted(schedule.session, 200)}" if schedule.session else None
    if schedule.target is Target.RESUME:
        return f"It wakes {where or 'its mission'}."
    return (
        f"Each run starts a fresh session, which sees only the task, and reports to {where or 'the inbox'}."
    )


def _quoted(text: str, limit: int) -> str:
    return codec.dumps(text if len(text) <= limit else text[: limit - 3] + "...")
