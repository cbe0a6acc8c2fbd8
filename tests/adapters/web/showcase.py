"""A believable store with something on every page. Run as a module, it takes the manual's screenshots of it."""

import random
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from playwright.sync_api import expect

from tests.adapters.web.browsing import PHONE, launched, sign_in, tab
from tests.adapters.web.hosting import in_thread
from wakeful import AgentFailed, Budget, Cron, Every, Lane, OnSignal, Schedule

DOCS = Path(__file__).parents[3] / "docs"

REPORT = """\
## Invoices

Matched **212 of 215** invoices with their payments. Three need a decision:

| Invoice | Billed | Paid | Why |
|---|--:|--:|---|
| INV-2041 | $1,280.00 | $1,208.00 | Two digits are swapped |
| INV-2057 | $640.00 | $0.00 | 12 days overdue |
| INV-2063 | $95.50 | $191.00 | Paid twice |

I drafted a refund for `INV-2063`, and sent nothing.
"""
REPLIES = {"reconcile-invoices": REPORT, "triage": "Labelled 14 new issues and closed 2 duplicates."}
SCHEDULES = [
    Schedule(Cron("0 9 * * 1-5"), "Triage the new issues", name="triage", agent="coder"),
    Schedule(
        Cron("30 6 * * *"), "Reconcile invoices with payments", name="reconcile-invoices", owner="finance"
    ),
    Schedule(Cron("0 */3 * * *"), "Look for new errors in the logs", daily_budget=Budget(usd=2)),
    Schedule(Cron("15 */4 * * *"), "Copy new leads to the CRM", name="sync-leads", owner="sales"),
    Schedule(Cron("0 22 * * *"), "Update the dependencies", name="dependencies", agent="coder"),
    Schedule(Every("7d"), "Review this week's refunds", name="refunds", mode="task"),
    Schedule(OnSignal("ci-failed"), "Find out why the build failed", name="fix-build", agent="coder"),
]


@contextmanager
def showcase(folder, days):
    """After `days` of work, one series has begun to fail and one run is in progress."""
    chance, world = random.Random(3), SimpleNamespace(key_expired=False)

    async def agent(wake):
        name = wake.name
        if name == "sync-leads" and world.key_expired:
            raise AgentFailed("The CRM answered 401: the API key has expired.")
        for step in (
            "Reading what changed since the last run",
            "Comparing 215 records",
            "Writing the summary",
        ):
            wake.log(step)
            await site.clock.sleep(600 if name == "fix-build" else chance.randint(4, 20))
        await wake.spend(usd=chance.randint(20, 140) / (100 if name in REPLIES else 1000), tokens=18_400)
        return REPLIES.get(name, "[SILENT]")

    with in_thread(folder / "schedules.db", agent=agent, agents={"coder": Lane(agent, limit=2)}) as site:
        scheduler = site.scheduler
        site.call(scheduler.add_many, SCHEDULES)
        site.call(partial(scheduler.budgets.set, daily=Budget(usd=10), monthly=Budget(usd=150)))
        site.call(partial(scheduler.budgets.set, "owner:finance", monthly=Budget(usd=25, runs=60)))
        site.call(scheduler.webhooks.create, "ci-failed")
        site.advance(f"{days}d")
        world.key_expired = True
        site.advance("9h 20m")
        site.call(scheduler.signal, "ci-failed", {"build": 4812})
        site.advance("4m")
        yield site


def addresses(site):
    """One of each kind of page."""
    series = site.call(site.scheduler.get, "reconcile-invoices")
    [run] = site.call(partial(site.scheduler.runs, series, limit=1))
    return {
        "overview": "",
        "schedules": "schedules",
        "series": f"schedules/{series.id}",
        "new": "new",
        "edit": f"schedules/{series.id}/edit",
        "runs": "runs",
        "run": f"runs/{run.key}",
        "inbox": "inbox",
        "budgets": "budgets",
        "budget": "budgets/owner:finance",
        "signals": "signals",
        "system": "system",
    }


def visit(page, address):
    """Returns once that page is drawn, and not while the one before still shows."""
    page.evaluate(
        "hash => new Promise(done => { onhashchange = done; location.hash = hash })", f"#/{address}"
    )
    expect(page.locator("main:not(.loading) h1")).to_be_visible()


SHOTS = {  # the file, its page, and the browser that shows it
    "dashboard.png": ("overview", {"viewport": {"width": 1200, "height": 1120}}),
    "dashboard-run.png": ("run", {"viewport": {"width": 1200, "height": 765}, "color_scheme": "dark"}),
    "dashboard-inbox.png": ("inbox", PHONE),
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, showcase(Path(folder), 14) as site, launched() as browser:
        for file, (name, options) in SHOTS.items():
            with tab(browser, site, **options) as page:
                sign_in(page, site)
                visit(page, addresses(site)[name])
                page.screenshot(path=DOCS / file, animations="disabled")
