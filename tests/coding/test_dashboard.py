"""A real coding agent under a plain `serve`, watched and stopped from a real browser."""

import os
import re
from types import SimpleNamespace

import anyio
from playwright.sync_api import expect

from tests.adapters.web.browsing import launched, press, sign_in, tab
from tests.coding.desk import BIG, Lingerer, check_booked


def open_new_run(page, site, series):
    page.goto(f"{site.url}#/schedules/{series}")
    expect(page.get_by_role("heading", level=1)).to_have_text(series)
    press(page, "Run now")
    press(page, "Open the run", "link")


def test_its_log_is_followed_its_reply_and_cost_are_shown_and_another_run_is_stopped(shell, repo, mock):
    os.mkfifo(gate := repo / "gate")
    lingerer = Lingerer()
    common = f"schedule create --agent claude --cwd {repo} --cron '0 2 1 1 *' --allow execute"
    shell(f"{common} --name review --message 'MOCK{{sh=cat gate;say=Found **two** faults;{BIG}}}'")
    shell(f"{common} --name stuck --message 'MOCK{{sh={lingerer.command}}}'")
    link = shell.serve_dashboard()
    site = SimpleNamespace(link=link, url=link.partition("#")[0])

    with launched() as browser, tab(browser, site) as page:
        sign_in(page, site)
        log, outcome = page.get_by_role("region", name="Log"), page.locator(".titled .badge")
        open_new_run(page, site, "review")
        expect(log.get_by_text(re.compile("Bash.*cat gate"))).to_be_visible(timeout=90_000)
        expect(outcome).to_have_text("Running")
        lines_so_far = log.get_by_role("listitem").count()
        gate.write_text("open\n")
        expect(page.get_by_role("region", name="Reply").locator("strong")).to_have_text("two")
        expect(outcome).to_have_text("OK")
        assert log.get_by_role("listitem").count() > lines_so_far
        cost = page.locator(".stat", has_text="Cost").locator(".value").inner_text()
        check_booked(mock, float(cost.removeprefix("$").removesuffix(" est.")))

        open_new_run(page, site, "stuck")
        while len(lingerer.alive()) != 2:
            page.wait_for_timeout(50)
        press(page, "Stop")
        press(page, "Stop it")
        expect(outcome).to_have_text("Cancelled")
    anyio.run(lingerer.until, 0)
