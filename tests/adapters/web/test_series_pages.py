"""The list of series and the page of one, in headless Chromium."""

import re
import sqlite3
from contextlib import closing
from functools import partial

import pytest
from playwright.sync_api import expect

from tests.adapters.web.browsing import MARKUP, fits, poll, press, sign_in
from tests.adapters.web.scripted import scripted_site
from wakeful import After, Budget, Cron, Every, OnSignal, Schedule, open_scheduler


@pytest.fixture
def site(tmp_path):
    with scripted_site(tmp_path / "schedules.db") as running:
        yield running


def cell(page, name, column):
    return page.locator("tbody tr", has=page.get_by_role("link", name=name)).locator(
        f"[data-label='{column}']"
    )


def tile(page, name):
    return page.locator(".stat", has=page.get_by_role("heading", name=name, exact=True))


def double_click(page, name):
    page.mouse.move(0, 0)
    page.get_by_role("button", name=name, exact=True).dblclick(delay=60)


def test_the_list_leaves_an_emptied_page_searches_by_keyboard_and_sees_another_schedulers_change(page, site):
    site.call(site.scheduler.add_many, [Schedule(Every("1h"), "x", name=f"job-{n:02}") for n in range(55)])
    sign_in(page, site, "schedules")
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(50)
    page.get_by_role("link", name="Next").click()
    expect(rows).to_have_count(5)
    for number in range(50, 55):
        site.call(site.scheduler.destroy, f"job-{number}")
    poll(page)
    expect(rows).to_have_count(50)
    page.keyboard.press("/")
    page.keyboard.type("07 JOB")
    expect(rows).to_have_count(1)

    async def pause_elsewhere():
        async with open_scheduler(site.store, clock=site.clock) as other:
            await other.pause("job-07")

    site.call(pause_elsewhere)
    poll(page)
    expect(rows).to_contain_text("Paused")
    expect(page.get_by_role("searchbox")).to_be_focused()
    expect(page.get_by_role("searchbox")).to_have_value("07 JOB")
    page.keyboard.type("x")
    page.get_by_role("link", name="Clear the search").click()
    expect(rows).to_have_count(50)
    expect(page.get_by_role("searchbox")).to_have_value("")


def test_the_list_says_how_each_series_is_and_why_and_filters_and_sorts(phone, site):
    hourly = partial(Schedule, Every("1h"))
    for schedule in [
        hourly("say fine", name="retried", retries=8),
        hourly("spend 0.125", name="capped", daily_budget=Budget(usd=0.125)),
        hourly("spend 0.5", name="used-up", total_budget=Budget(runs=1)),
        hourly("say x", name="elsewhere", agent="absent"),
        hourly("unmetered Übersicht of invoices"),
    ]:
        site.call(site.scheduler.add, schedule)
    site.call(site.scheduler.run_now, "retried")
    site.advance("1m")
    site.call(partial(site.scheduler.update, "retried", prompt="fail"))
    site.advance("1h 1m")
    sign_in(phone, site, "schedules")
    expect(cell(phone, "retried", "Health")).to_contain_text("Failing")
    expect(cell(phone, "retried", "Health")).to_contain_text(f"the key has expired {MARKUP}")
    expect(cell(phone, "retried", "Recent").locator("i").last).to_have_class("bad")
    expect(cell(phone, "capped", "Health")).to_contain_text("Stopped")
    expect(cell(phone, "capped", "Next run")).to_contain_text("Jan 2")
    expect(cell(phone, "capped", "Spent today")).to_have_text("$0.125 of $0.125")
    expect(cell(phone, "used-up", "Next run")).to_have_text("None")
    expect(cell(phone, "Übersicht", "Spent today")).to_contain_text("unknown")
    assert fits(phone)

    names = phone.locator("tbody .name")
    phone.get_by_label("Sort").select_option("Newest first")
    expect(names).to_contain_text(["Übersicht", "elsewhere", "used-up", "capped", "retried"])
    press(phone, "Failing 1", "link")
    expect(names).to_have_text(["retried"])
    press(phone, "Waiting", "link")
    expect(names).to_contain_text(["elsewhere"])
    press(phone, "All", "link")
    expect(names).to_have_count(5)
    phone.get_by_role("searchbox").fill("invoices übersicht")
    expect(names).to_have_text(["unmetered Übersicht of invoices"])
    press(phone, "unmetered Übersicht of invoices", "link")
    for name in ("Spent today", "Spent in all"):
        expect(tile(phone, name).locator(".value")).to_have_text("unknown")

    with closing(sqlite3.connect(site.store)) as store, store:
        store.execute("UPDATE states SET state = '{' WHERE n = 2")
    phone.goto(f"{site.url}#/schedules")
    expect(cell(phone, "capped", "Health")).to_contain_text("Broken")
    expect(cell(phone, "capped", "Spent today")).to_have_text("unknown")
    press(phone, "capped", "link")
    expect(phone.locator(".notices")).to_contain_text("cannot be read")
    expect(phone.locator("main")).not_to_contain_text(re.compile(r"\$0\.00|1970"))


def test_a_series_leads_to_the_ceiling_that_stops_it_and_names_its_file(phone, site, tmp_path):
    file = str(tmp_path / "routines.toml")
    schedule = Schedule(Every("1h"), "spend 0.5", name="nightly", owner="user-1", metadata={"n": 2**60 + 1})
    site.call(partial(site.scheduler.routines.apply, [schedule], source=file))
    site.call(partial(site.scheduler.budgets.set, "owner:user-1", total=Budget(usd=0.5)))
    site.advance("2h")
    sign_in(phone, site, "schedules/nightly")
    expect(phone.locator(".notices")).to_contain_text("Stopped by a ceiling")
    expect(phone.locator(".notices")).to_contain_text(
        f"The file {file} owns this series. An edit made here lasts"
    )
    expect(tile(phone, "Next run")).to_contain_text("Until its ceiling is raised")
    expect(phone.get_by_role("region", name="Definition")).to_contain_text(str(2**60 + 1))
    assert fits(phone)

    press(phone, "See the ceiling", "link")
    expect(phone.get_by_role("heading", level=1)).to_contain_text("user-1")
    site.call(partial(site.scheduler.budgets.set, "owner:user-1", total=Budget(usd=5)))
    phone.go_back()
    expect(tile(phone, "Next run")).to_contain_text("in ")
    expect(phone.locator(".notices")).not_to_contain_text("Stopped")


def test_a_double_click_runs_or_pauses_once_and_the_run_can_be_stopped(page, site):
    site.call(site.scheduler.add, Schedule(Every("7d"), "work", name="slow"))
    sign_in(page, site, "schedules/slow")
    double_click(page, "Run now")
    expect(page.locator("#toast")).to_contain_text("A run was asked for")
    site.advance("1s")
    double_click(page, "Pause")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    expect(page.get_by_text("A run is in progress")).to_be_visible()
    press(page, "Stop the run")
    press(page, "Stop it")
    row = page.get_by_role("region", name="History").get_by_role("link")
    expect(row).to_contain_text("Cancelled")
    site.advance("2m")
    assert [run.outcome for run in site.call(site.scheduler.runs)] == ["cancelled"]
    assert site.call(site.scheduler.get, "slow").status == "paused"
    row.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Run of slow")


def test_a_backfill_shows_its_plan_before_it_starts_and_can_be_stopped(phone, site):
    schedule = Schedule(Cron("0 18 * * *", "Asia/Tokyo"), "work", name="daily", run_budget=Budget(usd=0.5))
    site.call(site.scheduler.add, schedule)
    site.advance("10h")
    sign_in(phone, site, "schedules/daily")
    press(phone, "Backfill")
    dialog = phone.get_by_role("dialog")
    expect(dialog.get_by_label("To", exact=True)).to_have_value("2031-01-01T19:00")
    dialog.get_by_label("From").fill("2031-02-01T00:00")
    press(phone, "Show the plan")
    expect(dialog.get_by_role("alert").filter(has_text="before")).to_be_visible()
    dialog.get_by_label("From").fill("2030-12-28T18:00")
    press(phone, "Show the plan")
    for text in ("Start 4 runs?", "1 that succeeded", "Likely cost$1.00", "$2.00 in all"):
        expect(dialog).to_contain_text(text)
    assert site.call(site.scheduler.get, "daily").backfill_left == 0

    double_click(phone, "Start the backfill")
    expect(phone.locator("#toast")).to_have_text("Queued 4 runs.")
    site.advance("1s")
    poll(phone)
    expect(phone.get_by_text("A backfill has 3 runs to go")).to_be_visible()
    assert fits(phone)
    press(phone, "Stop the backfill")
    press(phone, "Stop it")
    expect(phone.locator("#toast")).to_have_text("Stopped. 3 runs will not start.")
    site.advance("5m")
    runs = site.call(site.scheduler.runs)
    assert [(run.source, run.outcome) for run in runs] == [("backfill", "cancelled"), (None, "ok")]


def test_a_series_that_listens_says_what_for_and_can_be_sent_its_signal(page, site):
    first = site.call(site.scheduler.add, Schedule(OnSignal("ci", "1m"), "x", name="first", owner="user-1"))
    other = site.call(site.scheduler.add, Schedule(OnSignal("ci"), "x", name="other", owner="user-2"))
    second = site.call(site.scheduler.add, Schedule(After(first.id), "x", name="second"))
    sign_in(page, site, "schedules")
    expect(page.locator("tbody").get_by_text("No set time")).to_have_count(3)
    press(page, "first", "link")
    expect(tile(page, "Next run")).to_contain_text('Waits for the signal "ci"')
    expect(page.get_by_role("button", name="Backfill")).to_have_count(0)
    site.call(partial(site.scheduler.signal, "ci", owner="user-1"))
    press(page, "Send “ci”")
    press(page, "Send")
    expect(page.get_by_text("Waiting for a run: 2 signals")).to_be_visible()
    site.advance("2m")
    assert site.call(site.scheduler.runs, other) == []
    poll(page)
    run = page.get_by_role("region", name="History").get_by_role("link")
    expect(run).to_contain_text("Signal ×2")
    run.click()
    expect(tile(page, "Started by")).to_contain_text("A signal")
    page.goto(f"{site.url}#/schedules/{second.id}")
    expect(run).to_contain_text("Chain")
    press(page, "Pause")
    expect(tile(page, "Next run")).to_contain_text("It is paused")
