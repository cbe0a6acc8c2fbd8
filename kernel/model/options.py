"""The one table of a schedule's options.

The parser, the command line, the HTTP API, the stored form and the trust rules all read it. A new option is
a line here and a field of `Schedule`, and also of `Spec` if a rule needs it.
"""

from collections.abc import Callable
from enum import Enum

from attrs import frozen

from ..time.listeners import After, On, OnSignal
from ..time.triggers import AnyOf, Calendar, Cron, Every, Heartbeat, Once, Trigger
from .schedule import DEFAULT_MONITOR_TIMEOUT, DEFAULT_TIMEOUT, Mode, Overlap, Priority, Shape


class Setter(Enum):
    """Who may change an option, besides the host."""

    HOST = "nobody: a series made in a run inherits it"
    MAKER = "an agent, on a series that an agent made"
    ANY_AGENT = "an agent, on any series of its owner; on the host's it may not loosen it"


@frozen
class Option:
    # text, choice, duration, time, count, flag, monitor, budget, object, path, words, route, dates or triggers
    kind: str
    help: str
    default: object = None
    setter: Setter = Setter.MAKER
    triggers: tuple[str, ...] = ()  # the trigger that it is, or those that it can be part of
    column: bool = False  # it differs from series to series, so it is stored apart from the shared spec
    window: str | None = None  # the window of the ceilings that it sets
    host_only: bool = (
        False  # it reaches the host's files, so not even an HTTP client with a token may give it
    )


_HOST, _ANY = Setter.HOST, Setter.ANY_AGENT

# fmt: off
OPTIONS = {
    "cron": Option("text", "Five-field cron expression, such as '0 9 * * 1-5'.",
                   setter=_ANY, triggers=("cron",)),
    "calendar": Option("text", "An RFC 5545 rule, such as FREQ=WEEKLY;INTERVAL=2;BYDAY=MO;BYHOUR=9.",
                       setter=_ANY, triggers=("calendar",)),
    "interval": Option("duration", "Time between runs: seconds, or text such as 15m or hourly.",
                       setter=_ANY, triggers=("interval",)),
    "at": Option("time", "Run once at this time, such as 2031-07-05T08:00, 'tomorrow 9am' or 'in 10m'.",
                 setter=_ANY, triggers=("at",)),
    "heartbeat": Option("duration", "Like interval, but starts at boot.", setter=_ANY, triggers=("heartbeat",)),
    "on_signal": Option("text", "Run when a signal of this name is sent.", triggers=("on_signal",)),
    "after_series": Option("text", "Run when a run of this series ends, and quote its reply.",
                           triggers=("after_series",)),
    "any_of": Option("triggers", 'Several triggers, such as [{"cron": "0 9 * * *"}, {"on_signal": "ci-failed"}].',
                     triggers=("any_of",)),
    "start": Option("time", "Nothing falls due before this time. An interval or a calendar counts from it.",
                    triggers=("interval", "cron", "calendar")),
    "slowest": Option("duration", "Let a silent heartbeat slow down as far as this.", triggers=("heartbeat",)),
    "debounce": Option("duration", "Gather a burst of signals until this long has passed in quiet.",
                       triggers=("on_signal",)),
    "after_on": Option("choice", "ok (default), failed or any: the runs of after_series that count.", On.OK,
                       triggers=("after_series",)),
    "tz": Option("text", "IANA zone of a cron or calendar, of active hours and of times without an offset.",
                 "UTC", _ANY),
    "prompt": Option("text", "What the agent should do.", "", _ANY, column=True),
    "name": Option("text", "A name to use in place of the id. Declaring it again updates the series.", column=True),
    "session": Option("text", "The session to wake, or the parent of spawned runs.", column=True),
    "target": Option("choice", "resume (default with a session), spawn (default without) or ambient."),
    "mode": Option("choice", "message (default), task, mission, or monitor for a job with no agent.", Mode.MESSAGE),
    "mission": Option("text", "The mission whose budget it shares.", setter=_HOST, column=True),
    "owner": Option("text", "The user or session that it belongs to.", setter=_HOST, column=True),
    "priority": Option("choice", "high, normal or low: who goes first when runs have to wait.", Priority.NORMAL, _ANY),
    "max_iterations": Option("count", "Complete after this many runs.", setter=_ANY),
    "until": Option("time", "Nothing falls due after this time.", setter=_ANY),
    "active_hours": Option("text", "Run only within these hours, such as 09:00-17:00 or 9am-5pm."),
    "skip_dates": Option("dates", "Dates to leave out: 2031-12-24, 2031-08-01..2031-08-15, or holidays:US."),
    "overlap": Option("choice", "skip (default), queue or replace: what falls due while the last run is going.",
                      Overlap.SKIP),
    "stagger": Option("duration", "Delay each run by a stable amount within this window."),
    "max_lateness": Option("duration", "Skip an occurrence that is later than this."),
    "timeout": Option("duration", "Interrupt a run after this long (default 30m).", DEFAULT_TIMEOUT),
    "retries": Option("count", "Further attempts after a failure, timeout or crash (default 0).", 0),
    "monitor": Option("monitor", "A check that runs first. Empty or unchanged output calls no agent."),
    "monitor_timeout": Option("duration", "Fail the run if its monitor takes longer (default 1m).",
                              DEFAULT_MONITOR_TIMEOUT),
    "carry_reply": Option("flag", "Give each wake the previous run's reply.", False),
    "run_budget": Option("budget", "Ceiling for one run: 0.50, or usd=0.50,tokens=20000,steps=30.", setter=_ANY),
    "daily_budget": Option("budget", "Ceiling for a UTC day; may also limit runs.", setter=_ANY, window="daily"),
    "monthly_budget": Option("budget", "Ceiling for a UTC calendar month; may also limit runs.",
                             setter=_ANY, window="monthly"),
    "total_budget": Option("budget", "Ceiling for the life of the series; may also limit runs.",
                           setter=_ANY, window="total"),
    "shape": Option("choice", "ship (default), or scout to run behind a read-only fence.", Shape.SHIP, _HOST),
    "report": Option("route", "Where its replies go: true (the default receiver), false, or receivers' names.",
                     True, _HOST),
    "agent": Option("text", "The named agent, or lane, that runs it, such as claude. Default: the scheduler's own."),
    "model": Option("text", "The model that the agent is to use."),
    "cwd": Option("path", "The folder that the agent and its monitor work in.", setter=_HOST, host_only=True),
    "allow": Option("words", "What a coding agent may do besides read: edit, execute, fetch, other or all.",
                    setter=_HOST, host_only=True),
    "worktree": Option("flag", "Give each run a fresh git worktree of cwd.", False, _HOST, host_only=True),
    "metadata": Option("object", "A JSON object that is handed to the agent.", column=True),
}
# fmt: on

# Each is called with the option of its own name, and the rest of its options and `tz` as keywords.
TRIGGERS: dict[str, Callable[..., Trigger]] = {
    "cron": Cron,
    "calendar": Calendar,
    "interval": Every,
    "at": Once,
    "heartbeat": Heartbeat,
    "on_signal": OnSignal,
    "after_series": lambda series, tz, after_on=On.OK: After(series, after_on, tz=tz),
    "any_of": lambda members, tz: AnyOf(*members, tz=tz),
}
ALIASES = {"message": "prompt", "every": "interval", "timezone": "tz"}

TRIGGER_OPTIONS = tuple(name for name, option in OPTIONS.items() if option.triggers)
# The keyword arguments of `Schedule`.
SCHEDULE_OPTIONS = tuple(
    name for name, option in OPTIONS.items() if not option.triggers and name not in ("tz", "prompt")
)
HOST_ONLY = tuple(name for name, option in OPTIONS.items() if option.host_only)
BUDGETS = tuple(name for name, option in OPTIONS.items() if option.kind == "budget")
WINDOW_BUDGETS = {option.window: name for name, option in OPTIONS.items() if option.window}
