"""Series, runs and balances as people read them."""

from datetime import datetime

from ...kernel import codec
from ...kernel.model.budget import DIMENSIONS, Budget, dollars_text
from ...kernel.model.options import HOST_ONLY, TRIGGERS
from ...kernel.model.parsing import fields_of
from ...kernel.model.schedule import Mode, Schedule, Target
from ...kernel.model.snapshots import Amounts, Balance, Condition, Outcome, Run, Series
from ..display.views import awaits, describe, local, next_times, outlook, relative, started_by
from . import workplaces
from .terminal import Table, counted, one_line, say, say_pairs

NOT_RUNNING = "No scheduler is running on this store, so nothing fires yet. Start one with `wakeful serve`."

# Fields that the heading and the summary already cover.
_TOLD = (
    *(*TRIGGERS, "slowest", "tz", "prompt", "name", "session", "target", "mode", "until", "active_hours"),
    *("debounce", "after_on", "overlap"),
    *("agent", "model", *HOST_ONLY),
)

_TROUBLED = (Condition.BROKEN, Condition.FAILING, Condition.STOPPED, Condition.WAITING)


def title(series: Series) -> str:
    return f"{series.schedule.name} ({series.id})" if series.schedule.name else series.id


def moment(at: datetime, tz: str, now: datetime) -> str:
    return f"{local(at, tz)} ({relative(at, now)})"


def status_word(series: Series) -> str:
    """Its status, or how it is doing if it is active and all is not well."""
    state = series.health.state
    return state if state in _TROUBLED else series.status


def series_table() -> Table:
    return Table("ID", "NAME", "SESSION", "STATUS", "NEXT", "LAST RUN", "WHEN")


def series_row(series: Series, now: datetime) -> list[str]:
    schedule, last = series.schedule, series.last_run_at
    return [
        series.id,
        schedule.name or (f'"{one_line(schedule.prompt, 22)}"' if schedule.prompt else "-"),
        one_line(schedule.session or "-", 24),
        status_word(series),
        _next(series, now),
        f"{_last_outcome(series)} {relative(last, now) if last else ''}",
        series.broken or "; ".join(filter(None, [describe(schedule), schedule.agent, schedule.cwd])),
    ]


def _last_outcome(series: Series) -> str:
    return "to be retried" if series.retrying else series.last_outcome or "-"


def _next(series: Series, now: datetime) -> str:
    at = series.health.next_run_at
    text = relative(at, now) if at else "listening" if awaits(series) else "-"
    return text + f" (+{series.backfill_left:,} backfill)" * bool(series.backfill_left)


def delivery(schedule: Schedule) -> str:
    if schedule.mode is Mode.TASK:
        return "puts a task on the board"
    if schedule.mode is Mode.MONITOR:
        return "reports its monitor's output, with no agent"
    if schedule.target is Target.AMBIENT:
        return "posts an ambient entry to the inbox"
    parent = f"mission {schedule.mission}" if schedule.mode is Mode.MISSION else schedule.session
    if schedule.target is Target.SPAWN:
        return "wakes a fresh session" + (f" under {parent}" if parent else "")
    return f"wakes {parent}" if schedule.mode is Mode.MISSION else f"wakes session {parent}"


def summary(series: Series, now: datetime) -> list[tuple[str, str | None]]:
    schedule = series.schedule
    upcoming = [moment(at, schedule.trigger.tz, now) for at in next_times(series, now)]
    if awaited := awaits(series):
        upcoming.append(f"{'and ' * bool(upcoming)}it waits for {awaited}")
    return [
        ("When", describe(schedule)),
        ("Does", delivery(schedule)),
        ("Agent", schedule.agent),
        ("Model", schedule.model),
        ("In", workplaces.place(schedule)),
        ("May", workplaces.permissions(schedule)),
        ("Next", "\n".join(upcoming) or f"nothing: it is {status_word(series)}"),
        ("Signals", f"{series.signals_waiting:,} for its next run" if series.signals_waiting else None),
        ("Backfill", f"{counted(series.backfill_left, 'run')} left" if series.backfill_left else None),
    ]


def say_series(
    series: Series, now: datetime, forecast: str | None, balance: Balance | None, latest: Run | None
) -> None:
    say(title(series))
    if series.broken:
        say_pairs([("Status", "broken"), ("Why", series.broken), ("Prompt", series.schedule.prompt)])
        return
    schedule, tz = series.schedule, series.schedule.trigger.tz
    last = series.last_run_at and f"{_last_outcome(series)}, {moment(series.last_run_at, tz, now)}"
    left = "" if series.remaining is None else f", {series.remaining:,} left"
    why = series.health.reason if series.health.state in _TROUBLED else None
    spent = f"{spend(series.usd_today, series.unmetered_today)} today, "
    spent += f"{spend(series.usd_total, series.unmetered_today)} in all"
    settings = [
        f"{name} = {value if isinstance(value, str) else codec.dumps(value)}"
        for name, value in fields_of(schedule).items()
        if name not in _TOLD
    ]
    say_pairs(
        [
            ("Status", status_word(series)),
            ("Why", why if why != series.waiting else None),
            ("Waiting", series.waiting),
            ("File", series.file),
            *summary(series, now),
            ("Last run", last or "never"),
            *([reason(latest)] if latest else []),
            ("Recent", " ".join(series.recent[-10:])),
            ("Runs", f"{series.iterations:,} started{left}"),
            ("Spent", spent),
            ("Unmetered", unmetered(balance) if balance else None),
            ("Forecast", forecast and outlook(series, forecast)),
            ("Created", moment(series.created_at, tz, now)),
            ("Options", "\n".join(settings)),
            ("Prompt", schedule.prompt),
        ]
    )


def run_table() -> Table:
    return Table("STARTED", "SERIES", "OUTCOME", "TOOK", "COST", "DETAIL")


def run_row(run: Run, now: datetime, tz: str) -> list[str]:
    outcome = str(run.outcome)
    if run.count > 1:  # skips and silent checks fold into one record; any other ran once, for those it missed
        folded = run.outcome in (Outcome.SKIPPED, Outcome.SILENT)
        outcome += f" ×{run.count:,}" if folded else f" (+{run.count - 1:,} missed)"
    series = run.name or (f'"{one_line(run.title, 22)}"' if run.title else run.series_id)
    told = f"({started_by(run, tz)}) {detail(run)}" if run.source else detail(run)
    return [relative(run.started_at, now), series, outcome, took(run), cost(run), told]


def took(run: Run) -> str:
    if run.ended_at is None:
        return "-"
    seconds = (run.ended_at - run.started_at).total_seconds()
    return f"{seconds:.1f}s" if seconds < 100 else relative(run.ended_at, run.started_at).removeprefix("in ")


def cost(run: Run) -> str:
    if run.usd is None:
        return "-" if run.outcome in (Outcome.RUNNING, Outcome.SKIPPED) else "unknown"
    return "~" * run.estimated + dollars_text(run.usd)


def detail(run: Run) -> str:
    """A run's remarks come before its reply, which is more often cut short."""
    if run.outcome is Outcome.OK and run.reason and run.reply:
        return f"[{run.reason}] {run.reply}"
    return run.reason or run.reply or ""


def reason(run: Run) -> tuple[str, str | None]:
    """With its label. Of a run that went well, it is only what its agent noted."""
    return "Remarks" if run.outcome in (Outcome.OK, Outcome.SILENT) else "Reason", run.reason


def spend(usd: float, unmetered_calls: int) -> str:
    """Calls of unknown cost must not pass as free."""
    if not unmetered_calls:
        return dollars_text(usd)
    return f"at least {dollars_text(usd)}" if usd else "unknown"


def unmetered(balance: Balance) -> str | None:
    calls = balance.unmetered_today
    return f"{counted(calls, 'call')} today, at an unknown cost" if calls else None


def amounts(values: Amounts, limits: Budget, unmetered_calls: int = 0) -> str:
    """Dollars, and each other dimension that is used or limited."""
    parts = [
        counted(getattr(values, name), name.removesuffix("s"))
        for name in DIMENSIONS[1:]
        if getattr(values, name) or getattr(limits, name) is not None
    ]
    return ", ".join([spend(values.usd, unmetered_calls), *parts])
