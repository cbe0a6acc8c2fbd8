"""A backfill's plan in plain English."""

from ...kernel.model.budget import dollars_text
from ...kernel.model.snapshots import Backfill
from .views import local


def plan_lines(plan: Backfill, tz: str) -> list[tuple[str, str]]:
    """Labels and values: what it runs, what it leaves out, and what it may cost."""
    reasons = {
        "that succeeded": plan.succeeded,
        "already running or waiting": plan.underway,
        "that history no longer covers": plan.unknown,
    }
    left_out = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items() if count)
    lines = [("Runs", _runs(plan, tz)), ("Left out", left_out)]
    if plan.runs:
        lines.append(("Cost", _cost(plan)))
    if plan.runs and plan.followers:
        lines.append(("Also", f"each run may wake {plan.followers:,} other series, whose cost comes on top"))
    return [(label, value) for label, value in lines if value]


def _runs(plan: Backfill, tz: str) -> str:
    if not plan.runs:
        return "none"
    first, last = local(plan.due_times[0], tz), local(plan.due_times[-1], tz)
    return f"1, for {first}" if plan.runs == 1 else f"{plan.runs:,}, one at a time, for {first} to {last}"


def _cost(plan: Backfill) -> str:
    likely, most = plan.usd_likely, plan.usd_most
    return "; ".join(
        [
            "unknown until a run is metered" if likely is None else f"about {dollars_text(likely)}",
            "it has no run budget in dollars"
            if most is None
            else f"run budgets come to {dollars_text(most)}",
        ]
    )
