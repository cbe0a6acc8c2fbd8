"""The dashboard in headless Chromium."""

from functools import partial

import pytest
from playwright.sync_api import expect

from tests.adapters.web.browsing import MARKUP, press, sign_in
from tests.adapters.web.hosting import TOKEN, in_thread, mounted, served
from wakeful import Budget, Every, Once, RetryLater, Schedule


@pytest.mark.parametrize("site", [served, mounted], indirect=True)
def test_sign_in_create_watch_it_fire_pause_and_destroy_with_markup_kept_as_text(page, site):
    sign_in(page, site)
    assert page.url == site.url
    page.evaluate("window.neverReloaded = true")
    page.get_by_role("link", name="New schedule").click()
    page.get_by_label("Prompt").fill(MARKUP)
    page.get_by_label("Name", exact=True).fill(MARKUP)
    page.get_by_role("radio", name="Interval").check()
    page.get_by_role("textbox", name="Interval").fill("1h")
    expect(page.get_by_role("region", name="Preview")).to_contain_text("24 runs a day")
    press(page, "Create schedule")
    history = page.get_by_role("region", name="History")
    expect(history).to_contain_text("No runs yet")

    site.advance("1h")
    expect(history.locator("summary")).to_contain_text(MARKUP)
    expect(history.locator("summary")).to_contain_text("$0.25")
    for section in ("Overview", "Inbox", "Schedules"):
        assert page.locator("main img, main :text-is('bold')").count() == 0
        page.get_by_role("navigation", name="Sections").get_by_role("link", name=section).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(section)
        expect(page.get_by_role("link", name=MARKUP).first).to_be_visible()

    page.get_by_role("link", name=MARKUP).click()
    press(page, "Pause")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    press(page, "Destroy")
    page.keyboard.press("Escape")
    assert [series.status for series in site.call(site.scheduler.list)] == ["paused"]
    press(page, "Destroy")
    press(page, "Destroy the series")
    expect(page.get_by_text("No schedules yet")).to_be_visible()
    assert site.call(site.scheduler.list) == []
    assert page.evaluate("window.neverReloaded")


def test_a_route_is_chosen_in_the_form_and_a_failing_receiver_shows_its_error_as_text(browser, tmp_path):
    async def ops(entry):
        raise RetryLater(0, MARKUP)

    with in_thread(tmp_path / "schedules.db", notify={"ops": ops}) as site, browser.new_page() as page:
        sign_in(page, site, "new")
        page.get_by_label("Prompt").fill("hello")
        page.get_by_label("Cron", exact=True).last.fill("CRON_TZ=Asia/Tokyo 0 * * * *")
        page.get_by_text("More options").click()
        page.get_by_label("Report", exact=True).fill("ops")
        press(page, "Create schedule")
        expect(page.get_by_text("No runs yet")).to_be_visible()
        site.advance("1h")
        page.goto(site.url)
        expect(page.get_by_text("Not delivering")).to_be_visible()
        expect(page.get_by_role("region", name="Receivers")).to_contain_text(MARKUP)
        page.goto(f"{site.url}#/inbox")
        expect(page.get_by_text("waits for ops")).to_be_visible()
        expect(page.get_by_text(f"Not sent to ops: {MARKUP}")).to_be_visible()


def test_the_token_can_be_typed_and_signing_out_closes_the_pages(page, site):
    page.goto(f"{site.url}#/inbox")
    page.get_by_label("Token").fill("wrong")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("not this server's token")
    page.get_by_label("Token").fill(f" {TOKEN} ")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Nothing waits here")).to_be_visible()
    assert TOKEN not in str(page.context.storage_state())
    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.context.cookies() == []


def test_every_page_holds_on_a_phone_and_the_inbox_acknowledges(page, site):
    series = site.call(site.scheduler.add, Schedule(Every("1h"), "w" * 300, name="n" * 200, owner="o" * 200))
    site.advance("1h")
    page.set_viewport_size({"width": 360, "height": 700})
    sign_in(page, site)
    for at, title in {
        "": "Overview",
        "schedules": "Schedules",
        f"schedules/{series.id}": "n" * 200,
        f"schedules/{series.id}/edit": f"Edit {'n' * 200}",
        "inbox": "Inbox",
    }.items():
        page.goto(f"{site.url}#/{at}")
        expect(page.get_by_role("heading", level=1)).to_have_text(title)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, at
    press(page, "Acknowledge")
    expect(page.get_by_text("Nothing waits here")).to_be_visible()
    assert site.call(site.scheduler.inbox.list) == []


def test_the_overview_counts_what_waits_and_an_agents_series_opens_by_its_link(page, site):
    held = Schedule(Once(site.clock.now()), "x", name="held", owner="bob", total_budget=Budget(runs=0))
    site.call(partial(site.scheduler.add, held, by_agent=True))
    site.advance("1m")
    sign_in(page, site)
    expect(page.get_by_text("Waiting: 1 (ceiling)")).to_be_visible()
    page.get_by_role("link", name="held").click()
    expect(page.get_by_text("The next run is held")).to_be_visible()


def test_the_overview_does_not_call_a_hold_on_time(page, site):
    sign_in(page, site)
    expect(page.get_by_text("On time")).to_be_visible()
    site.call(site.scheduler.hold, "default")
    expect(page.get_by_text("Lane default is held")).to_be_visible()
    site.call(site.scheduler.hold)
    expect(page.get_by_text("Nothing starts until")).to_be_visible()
