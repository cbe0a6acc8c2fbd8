"""The list of series and the page of one, in headless Chromium."""

from playwright.sync_api import expect

from tests.adapters.web.browsing import press, sign_in
from wakeful import After, Every, OnSignal, Schedule, open_scheduler


def test_the_list_pages_searches_by_keyboard_and_notices_another_schedulers_change(page, site):
    site.call(site.scheduler.add_many, [Schedule(Every("1h"), "x", name=f"job-{n:02}") for n in range(55)])
    sign_in(page, site, "schedules")
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(50)
    page.get_by_role("link", name="Next").click()
    expect(rows).to_have_count(5)
    page.keyboard.press("/")
    page.keyboard.type("job-07")
    expect(rows).to_have_count(1)

    async def pause_elsewhere():
        async with open_scheduler(site.store, clock=site.clock) as other:
            await other.pause("job-07")

    site.call(pause_elsewhere)
    expect(rows).to_contain_text("Paused")
    expect(page.get_by_role("searchbox")).to_be_focused()
    expect(page.get_by_role("searchbox")).to_have_value("job-07")
    page.keyboard.type("x")
    page.get_by_role("link", name="Clear the search").click()
    expect(rows).to_have_count(50)
    expect(page.get_by_role("searchbox")).to_have_value("")


def test_a_series_with_no_next_time_says_what_it_waits_for_and_what_started_each_run(page, site):
    first = site.call(site.scheduler.add, Schedule(OnSignal("ci", "1m"), "x", name="first"))
    second = site.call(site.scheduler.add, Schedule(After("first"), "x", name="second"))
    sign_in(page, site)
    expect(page.get_by_text("No set time")).to_be_visible()
    page.goto(f"{site.url}#/schedules")
    expect(page.get_by_text("no set time")).to_have_count(2)
    page.goto(f"{site.url}#/schedules/{first.id}")
    expect(page.get_by_text('Waits for the signal "ci"')).to_be_visible()
    for number in range(2):
        site.call(site.scheduler.signal, "ci", number)
    expect(page.get_by_text("Waiting for a run: 2 signals")).to_be_visible()
    site.advance("2m")
    run = page.get_by_role("region", name="History").locator("details")
    expect(run).to_contain_text("Sourcea signal")
    expect(run).not_to_contain_text("missed")
    page.goto(f"{site.url}#/schedules/{second.id}")
    expect(run).to_contain_text("the end of another series' run")
    press(page, "Pause")
    expect(page.get_by_text("It is paused")).to_be_visible()
