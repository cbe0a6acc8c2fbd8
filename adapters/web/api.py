"""Every operation. The routes and the OpenAPI document are both made from this table."""

from functools import cache
from typing import Any

from attrs import asdict, evolve

from ...kernel.model.snapshots import EntryKind, Health, Outcome, Series, Status
from ...kernel.model.webhook import DEFAULT_PER_MINUTE, MOST_PER_MINUTE
from ...kernel.state.series import BROKEN
from . import (
    backfills,
    budgets,
    controls,
    form,
    health,
    inbox,
    openapi,
    overview,
    previews,
    runs,
    schedules,
    signals,
    stream,
)
from .routing import Call, Operation, Param

PAGING = (
    Param("limit", "count", "How many to return.", 50),
    Param("after", "text", "The `next` of the page before."),
)
ONLY_OWNER = Param("owner", "text", "Only this owner's.")
FILTERS = (
    Param("status", "list", "Only these statuses.", choices=[*map(str, Status), BROKEN]),
    Param("search", "text", "Words, each of which begins one in the name, session or prompt; or an id."),
    Param("health", "choice", "Only those that are failing, or waiting.", choices=("failing", "waiting")),
    Param("order", "choice", "Which come first.", "oldest", ("oldest", "newest", "name", "next")),
    ONLY_OWNER,
    Param("mission", "text", "Only this mission's series."),
)
RUN_FILTERS = (
    Param("start", "time", "Only those that started from this time, or from the start of this date."),
    Param("end", "time", "Only those that started up to this time, or to the end of this date."),
    Param("outcome", "list", "Only these outcomes.", choices=list(map(str, Outcome))),
    Param("lane", "text", "Only this lane's: a named agent, or `default`."),
    Param("order", "choice", "Which come first: the newest, or the dearest.", "newest", ("newest", "cost")),
)
IF_EXISTS = Param("if_exists", "choice", "What to do if the name is taken.", "update", ("update", "refuse"))
COUNT = Param("count", "count", "How many times to list.", 5, most=100)
OWNER = Param("owner", "text", "The owner of the series. A name needs it if an agent made the series.")
PREVIEW = (
    COUNT,
    OWNER,
    Param("series", "text", "The series that the fields would edit."),
    Param("after", "time", "List the times after this one, which may be past."),
)
AFTER_LINE = Param("after", "text", "The `next` of the answer before, or a line's `cursor`.")
CONTEXT = Param("context", "text", "Joins the prompt as quoted data, for this run only.")
SPAN = (
    Param("start", "time", "The first time, or a date from its start, in the series' zone.", required=True),
    Param("end", "time", "The last time, or a date to its end.", required=True),
    Param("redo", "flag", "Also run those that succeeded, or whose records are gone.", False),
)
WHOSE_SIGNAL = Param("owner", "text", "Wake only this owner's series. Without it, every owner's.")
SIGNAL = (
    Param("payload", "json", "Any JSON value. It reaches the agent as quoted data."),
    WHOSE_SIGNAL,
    Param("id", "text", "A signal whose id has been seen is ignored, so a request can be sent again."),
)
WEBHOOK = (
    Param("name", "text", "The signal that it sends.", required=True),
    WHOSE_SIGNAL,
    Param("per_minute", "count", "How many signals it takes.", DEFAULT_PER_MINUTE, most=MOST_PER_MINUTE),
)
ROUTINES = (
    Param("text", "text", "The routines file, in TOML.", required=True),
    Param("tz", "text", "The zone of routines that name none."),
)
CEILINGS = (
    Param("daily", "budget", 'Ceiling for a UTC day: 20, {"usd": 20, "runs": 500} or "unlimited".'),
    Param("monthly", "budget", "Ceiling for a UTC calendar month."),
    Param("total", "budget", "Ceiling for all time."),
)
CHARGE = (
    Param("usd", "dollars", "What it cost. Without it, the tokens are priced at the fallback rate."),
    Param("tokens", "count", "How many tokens it took.", least=0, most=10**10),
)
LANE = Param("lane", "text", "Only this lane: a named agent, or `default`. Without it, the whole store.")
PATIENCE = Param("timeout", "duration", "How long to wait for it.", "1m")
KIND = Param("kind", "list", "Only these kinds.", choices=list(map(str, EntryKind)))
ENTRIES = (
    KIND,
    Param("session", "text", "Only this session's entries."),
    ONLY_OWNER,
    Param("order", "choice", "Which come first.", "oldest", ("oldest", "newest")),
)
CLAIM = (
    Param("by", "text", "Who takes it.", "api"),
    Param("lease", "duration", "How long the claim holds.", "15m"),
)
CLAIM_ANY = (*CLAIM, evolve(KIND, default=["task"]), Param("limit", "count", "How many to take.", 1))
DELAY = Param("delay", "duration", "How long until it can be claimed again.", 0)
IDS = Param("ids", "list", "The entries' ids.", required=True)
UNDOABLE = Param(
    "undoable", "flag", "Whether it can be restored for an hour. By default, unless it was claimed."
)
CLEAR = (
    evolve(KIND, default=["report"]),
    Param("before", "time", "Only those that were posted before this. Without it, all so far."),
    ONLY_OWNER,
)
RESTORE = (evolve(IDS, required=False), Param("undo", "text", "What clearing answered, in place of `ids`."))
STREAM = (
    Param("series", "text", "Only this series' events."),
    ONLY_OWNER,
    Param("after", "text", "Go on after the event with this `id`."),
    Param("seconds", "count", "End the stream after this long.", 3600, most=86_400),
)
LAST_EVENT = Param(
    "Last-Event-ID", "text", "What a browser sends when it reconnects. It takes the place of `after`."
)


async def get_status(call: Call) -> Health:
    """Whether the store's series are being fired, by which nodes, and how each lane stands."""
    return await call.scheduler.status()


async def get_openapi(call: Call) -> dict[str, Any]:
    """This document."""
    return _document() | {"servers": [{"url": call.prefix or "/"}]}


def _confirmed(series: Series) -> schedules.Confirmed:
    return schedules.Confirmed(**asdict(series, recurse=False))


OPERATIONS = (
    Operation("GET", "/api/schedules", schedules.list_schedules, (*FILTERS, *PAGING)),
    Operation(
        "POST",
        "/api/schedules",
        schedules.create_schedule,
        [IF_EXISTS],
        takes_schedule=True,
        status=201,
        answer_of=lambda added: _confirmed(added[0]),
    ),
    Operation("GET", "/api/schedules/{series}", schedules.get_schedule, [OWNER]),
    Operation(
        "PATCH",
        "/api/schedules/{series}",
        schedules.edit_schedule,
        [OWNER],
        takes_schedule=True,
        answer_of=_confirmed,
    ),
    Operation(
        "PUT",
        "/api/schedules/{series}",
        schedules.replace_schedule,
        [OWNER],
        takes_schedule=True,
        answer_of=_confirmed,
    ),
    Operation("DELETE", "/api/schedules/{series}", schedules.destroy_schedule, [OWNER]),
    Operation("POST", "/api/schedules/{series}/pause", schedules.pause_schedule, [OWNER]),
    Operation("POST", "/api/schedules/{series}/resume", schedules.resume_schedule, [OWNER]),
    Operation("POST", "/api/schedules/{series}/cancel", schedules.cancel_schedule, [OWNER]),
    Operation(
        "POST",
        "/api/schedules/{series}/run",
        schedules.run_schedule,
        [OWNER],
        body=[CONTEXT],
        status=202,
        answer_of=schedules.Queued,
    ),
    Operation(
        "GET", "/api/schedules/{series}/runs", schedules.list_schedule_runs, (OWNER, *RUN_FILTERS, *PAGING)
    ),
    Operation("GET", "/api/schedules/{series}/forecast", previews.forecast_schedule, [OWNER, COUNT]),
    Operation(
        "POST",
        "/api/schedules/{series}/backfill/plan",
        backfills.plan_backfill,
        [OWNER],
        body=SPAN,
        only_reads=True,
    ),
    Operation(
        "POST", "/api/schedules/{series}/backfill", backfills.start_backfill, [OWNER], body=SPAN, status=202
    ),
    Operation(
        "POST",
        "/api/schedules/{series}/backfill/stop",
        backfills.stop_backfill,
        [OWNER],
        answer_of=schedules.Changed,
    ),
    Operation("POST", "/api/signals/{signal}", signals.send_signal, body=SIGNAL, status=202),
    Operation("GET", "/api/webhooks", signals.list_webhooks, (ONLY_OWNER, *PAGING)),
    Operation("POST", "/api/webhooks", signals.create_webhook, body=WEBHOOK, status=201),
    Operation("POST", "/api/webhooks/{webhook}/rotate", signals.rotate_webhook),
    Operation("DELETE", "/api/webhooks/{webhook}", signals.delete_webhook, answer_of=lambda deleted: None),
    Operation(
        "POST", "/api/preview", previews.preview_schedule, PREVIEW, takes_schedule=True, only_reads=True
    ),
    Operation("POST", "/api/apply", schedules.apply_routines, body=ROUTINES, answer_of=None),
    Operation("POST", "/api/missions/{mission}/pause", schedules.pause_mission, answer_of=None),
    Operation("POST", "/api/missions/{mission}/resume", schedules.resume_mission, answer_of=None),
    Operation("POST", "/api/missions/{mission}/cancel", schedules.cancel_mission, answer_of=None),
    Operation("GET", "/api/runs", schedules.list_runs, (ONLY_OWNER, *RUN_FILTERS, *PAGING)),
    Operation("GET", "/api/runs/running", schedules.list_running),
    Operation("GET", "/api/runs/{run}", runs.get_run, [OWNER]),
    Operation("GET", "/api/runs/{run}/reply", runs.get_run_reply, [OWNER]),
    Operation("GET", "/api/runs/{run}/log", runs.get_run_log, [OWNER, AFTER_LINE]),
    Operation("POST", "/api/runs/{run}/stop", runs.stop_run, [OWNER], answer_of=None),
    Operation("GET", "/api/budgets", budgets.list_budgets, PAGING),
    Operation("GET", "/api/budgets/{scope}", budgets.get_budget, [OWNER]),
    Operation("PATCH", "/api/budgets/{scope}", budgets.set_budget, [OWNER], body=CEILINGS),
    Operation("POST", "/api/budgets/{scope}/charge", budgets.charge_budget, [OWNER], body=CHARGE),
    Operation("GET", "/api/inbox", inbox.list_inbox, (*ENTRIES, *PAGING)),
    Operation("POST", "/api/inbox/claim", inbox.claim_entries, body=CLAIM_ANY),
    Operation("POST", "/api/inbox/ack", inbox.acknowledge_entries, body=[IDS, UNDOABLE]),
    Operation("POST", "/api/inbox/clear", inbox.clear_inbox, body=CLEAR, answer_of=None),
    Operation("POST", "/api/inbox/restore", inbox.restore_entries, body=RESTORE, answer_of=None),
    Operation("GET", "/api/inbox/{entry}", inbox.get_entry),
    Operation("GET", "/api/inbox/{entry}/text", inbox.get_entry_text),
    Operation("POST", "/api/inbox/{entry}/claim", inbox.claim_entry, body=CLAIM),
    Operation("POST", "/api/inbox/{entry}/release", inbox.release_entry, body=[DELAY]),
    Operation("POST", "/api/inbox/{entry}/ack", inbox.acknowledge_entry, body=[UNDOABLE]),
    Operation("POST", "/api/hold", controls.hold, body=[LANE], answer_of=None),
    Operation("POST", "/api/release", controls.release, body=[LANE], answer_of=None),
    Operation("DELETE", "/api/owners/{owner}", controls.purge_owner, [PATIENCE], answer_of=None),
    Operation("GET", "/api/status", get_status),
    Operation("GET", "/api/overview", overview.overview),
    Operation("GET", "/api/form", form.get_form),
    Operation(
        "GET", "/api/events", stream.events, STREAM, headers=[LAST_EVENT], media_type="text/event-stream"
    ),
    Operation("GET", "/api/openapi.json", get_openapi),
    Operation("GET", "/healthz", health.healthz),
    Operation("GET", "/metrics", health.metrics, media_type="text/plain"),
)


@cache
def _document() -> dict[str, Any]:
    return openapi.document(OPERATIONS)
