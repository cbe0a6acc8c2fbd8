"""The dashboard in headless Chromium."""

import os
import shutil
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from attrs import evolve
from playwright.sync_api import expect, sync_playwright

from tests.adapters.web.hosting import TOKEN, in_thread, mounted, served
from wakeful import (
    After,
    AnyOf,
    Budget,
    Calendar,
    Cron,
    Every,
    Once,
    OnSignal,
    RetryLater,
    Schedule,
    open_scheduler,
)

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]

expect.set_options(timeout=45_000)


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("The browser tests need `chromium` on PATH. On Debian: apt-get install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def site(request, tmp_path):
    with in_thread(tmp_path / "schedules.db", getattr(request, "param", served)) as running:
        yield running


@pytest.fixture
def page(browser, site):
    """Fails the test if a script throws, the policy blocks something, or a request leaves the app."""
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))
        page.on("request", lambda sent: sent.url.startswith(site.url[:-1]) or faults.append(sent.url))
        yield page
    assert [fault for fault in faults if not fault.endswith("/favicon.ico")] == []


def sign_in(page, site, at=""):
    page.goto(site.link)
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    if at:
        page.goto(f"{site.url}#/{at}")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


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


def test_an_edit_shows_errors_beside_their_fields_and_saves_only_what_was_changed(page, site):
    schedule = Schedule(Every("1h"), "old", name="mine", daily_budget=Budget(usd=2, runs=5), monitor=["true"])
    series = site.call(site.scheduler.add, schedule)
    sign_in(page, site, f"schedules/{series.id}/edit")
    page.get_by_role("radio", name="Cron").check()
    cron = page.get_by_role("textbox", name="Cron")
    cron.fill("61 * * * *")
    expect(page.locator("#field-cron-error")).to_contain_text("61")
    expect(cron).to_have_attribute("aria-invalid", "true")
    site.call(lambda: site.scheduler.update("mine", prompt="changed meanwhile"))
    cron.fill("0 9 * * *")
    cron.press("Enter")
    expect(page.get_by_role("region", name="Definition")).to_contain_text("0 9 * * *")
    saved = site.call(site.scheduler.get, "mine").schedule
    assert (saved.prompt, saved.daily_budget, saved.monitor) == (
        "changed meanwhile",
        schedule.daily_budget,
        ("true",),
    )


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


def test_the_hosts_workplace_is_shown_and_an_edit_keeps_it(page, site, tmp_path):
    hosts = {"agent": "coder", "cwd": tmp_path, "allow": ["edit", "execute"], "worktree": True}
    series = site.call(site.scheduler.add, Schedule(Every("1h"), "old", **hosts))
    sign_in(page, site, f"schedules/{series.id}/edit")
    expect(page.get_by_label("Agent", exact=True)).to_have_value("coder")
    expect(page.get_by_label("Folder")).to_be_disabled()
    page.get_by_label("Model").fill("small")
    press(page, "Save changes")
    definition = page.get_by_role("region", name="Definition")
    for text in ("coder", "small", str(tmp_path), "edit, execute"):
        expect(definition).to_contain_text(text)
    assert site.call(site.scheduler.get, series).schedule == Schedule(
        Every("1h"), "old", model="small", **hosts
    )


def test_the_overview_does_not_call_a_hold_on_time(page, site):
    sign_in(page, site)
    expect(page.get_by_text("On time")).to_be_visible()
    site.call(site.scheduler.hold, "default")
    expect(page.get_by_text("Lane default is held")).to_be_visible()
    site.call(site.scheduler.hold)
    expect(page.get_by_text("Nothing starts until")).to_be_visible()


def fill(within, **fields):
    for name, text in fields.items():
        field = within.get_by_label(name.replace("_", " "), exact=True)
        field.and_(within.locator(".field > :visible")).fill(text)


def saved(page, site, button):
    press(page, button)
    expect(page.get_by_role("region", name="Definition")).to_be_visible()
    return site.call(site.scheduler.get, "mine").schedule


def test_the_form_makes_each_trigger_and_takes_times_as_they_are_typed(page, site):
    site.call(site.scheduler.add, Schedule(Every("1h"), "x", name="first"))
    sign_in(page, site, "new")
    fill(page, Prompt="look", Name="mine")
    page.get_by_role("radio", name="Calendar").check()
    fill(page, Calendar="FREQ=DAILY;BYHOUR=9", Start="tomorrow 9am", Skip_dates="2031-01-03, 2031-01-05")
    expect(page.get_by_role("region", name="Preview").get_by_role("listitem").nth(1)).to_contain_text("Jan 4")
    page.get_by_text("More options").click()
    page.get_by_label("Overlap").select_option("queue")
    start = datetime(2031, 1, 2, 9, tzinfo=UTC)
    made = saved(page, site, "Create schedule")
    options = {"name": "mine", "overlap": "queue", "skip_dates": ["2031-01-03", "2031-01-05"]}
    assert made == Schedule(Calendar("FREQ=DAILY;BYHOUR=9", start=start), "look", **options)

    page.get_by_role("link", name="Edit").click()
    page.get_by_role("radio", name="Cron").check()
    fill(page, Cron="0 8 * * *")
    assert saved(page, site, "Save changes") == evolve(made, trigger=Cron("0 8 * * *", start=start))

    page.get_by_role("link", name="Edit").click()
    page.get_by_role("radio", name="After series").check()
    fill(page, After_series="first", Skip_dates="")
    page.get_by_role("combobox", name="After on").select_option("failed")
    assert saved(page, site, "Save changes").trigger == After("first", "failed")

    page.get_by_role("link", name="Edit").click()
    page.get_by_role("radio", name="On signal").check()
    fill(page, On_signal="ci", Debounce="half an hour")
    assert saved(page, site, "Save changes").trigger == OnSignal("ci", "30m")

    page.get_by_role("link", name="Edit").click()
    page.get_by_role("radio", name="Any of").check()
    press(page, "Add a trigger")
    fill(page, Cron="0 8 * * *")
    assert saved(page, site, "Save changes").trigger == AnyOf(Cron("0 8 * * *"), OnSignal("ci", "30m"))


def test_an_edit_of_several_triggers_changes_only_what_was_touched(page, site):
    site.call(site.scheduler.add, Schedule(Every("1h"), "x", name="first"))
    start = site.clock.now() + timedelta(days=2, microseconds=5)
    kept = [
        Calendar("FREQ=WEEKLY;INTERVAL=2;BYHOUR=9", "Asia/Tokyo"),
        Every("90m", start),
        After("first", "any"),
    ]
    options = {"name": "mine", "overlap": "replace", "skip_dates": ["2031-08-01..2031-08-15"]}
    trigger = AnyOf(*kept, OnSignal("ci", "30s"), tz="Europe/Berlin")
    series = site.call(site.scheduler.add, Schedule(trigger, "old", **options))
    page.set_viewport_size({"width": 360, "height": 700})
    sign_in(page, site, f"schedules/{series.id}/edit")
    fill(page, Prompt="new")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert saved(page, site, "Save changes") == evolve(series.schedule, prompt="new")

    page.get_by_role("link", name="Edit").click()
    members = page.get_by_role("group", name="One of the triggers")
    members.last.get_by_role("button", name="Remove").click()
    press(page, "Add a trigger")
    members.last.get_by_role("textbox", name="Cron").fill("61 * * * *")
    expect(page.locator("#field-any_of-error")).to_contain_text("61")
    members.last.get_by_label("Kind").select_option("on_signal")
    members.last.get_by_role("textbox", name="On signal").fill("deploy")
    expect(page.get_by_role("region", name="Preview")).to_contain_text("deploy")
    trigger = AnyOf(*series.schedule.trigger.triggers[:3], OnSignal("deploy"), tz="Europe/Berlin")
    assert saved(page, site, "Save changes") == evolve(series.schedule, trigger=trigger, prompt="new")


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
