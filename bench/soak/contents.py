"""What a store holds, in terms that this version and the last release share."""

from operator import attrgetter

_SCHEDULE = ("name", "prompt", "owner", "session", "target", "timeout", "metadata")
_SERIES = attrgetter(
    "status", "created_at", "next_run_at", "usd_total", *(f"schedule.{name}" for name in _SCHEDULE)
)
_RUN = attrgetter(
    "due_at", "started_at", "ended_at", "outcome", "reason", "reply", "usd", "tokens", "steps", "count"
)
_ENTRY = attrgetter("kind", "series_id", "text")
_LEDGER = attrgetter("daily.usd", "spent_total.usd", "spent_total.tokens", "spent_total.runs", "reserved.usd")


async def contents(scheduler) -> dict[str, str]:
    """By what each thing is."""
    things = {
        **{f"series {each.id}": _SERIES(each) for each in await scheduler.list()},
        **{f"run {each.key}": _RUN(each) for each in await scheduler.runs()},
        **{f"entry {each.id}": _ENTRY(each) for each in await scheduler.inbox.list()},
        **{f"ledger {each.scope}": _LEDGER(each) for each in await scheduler.budgets.list()},
    }
    return {name: ", ".join(map(str, values)) for name, values in things.items()}
