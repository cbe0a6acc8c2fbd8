"""The `backfill` action. A call starts runs only if it has the code of their plan, which the model has then seen."""

import hashlib
from datetime import datetime

from ...actors.api.owner import OwnerHandle
from ...kernel import codec
from ...kernel.errors import InvalidInput
from ...kernel.model.snapshots import Backfill, Series
from ...kernel.time import units
from ..display.backfills import plan_lines
from . import replies
from .arguments import BackfillArguments


async def backfill(own: OwnerHandle, series: Series, asked: BackfillArguments | None, now: datetime) -> str:
    if asked is None:
        raise InvalidInput("backfill", 'it needs from. Write it like {"from": "7d ago", "to": "yesterday"}.')
    tz = series.schedule.trigger.tz
    start, end = units.past_span(asked.start, asked.end, tz, now)
    plan = await own.plan_backfill(series, start, end, redo=asked.redo)
    if not plan.runs:
        heading, advice = "Nothing to backfill for", []
    elif asked.code == _code(plan):
        await own.backfill(series, plan.due_times[0], plan.due_times[-1], redo=asked.redo)
        heading, advice = (
            "Started a backfill of",
            ["list shows how many are left, and stop_backfill ends it."],
        )
    else:
        heading = f"Nothing has started{', since that is not the code of this plan' * bool(asked.code)}. The plan for"
        advice = [f'If the user wants this, send the same call with "code": "{_code(plan)}" in backfill.']
    if plan.succeeded or plan.unknown:
        advice.append("With redo, those that succeeded or that history no longer covers run too.")
    lines = (f"{label}: {value}." for label, value in plan_lines(plan, tz))
    return "\n".join([f"{heading} {replies.title(series)}:", *lines, *advice])


def _code(plan: Backfill) -> str:
    """It changes if the runs do."""
    return "plan-" + hashlib.sha256(codec.to_bytes([plan.series_id, plan.due_times])).hexdigest()[:8]
