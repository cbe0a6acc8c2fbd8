"""The form that creates and edits a schedule, in headless Chromium."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

import pytest
from attrs import evolve
from playwright.sync_api import expect

from tests.adapters.web.browsing import PHONE, fits, lose_next_answer, poll, press, sign_in, tab
from tests.adapters.web.forms import (
    choose,
    control,
    drafts,
    edit,
    field,
    fill,
    opened,
    preview,
    saved,
    tick,
    type_instead,
)
from tests.adapters.web.hosting import TOKEN, served
from wakeful import After, AnyOf, Budget, Calendar, Cron, Every, Once, OnSignal, Schedule
from wakeful.adapters.display.views import next_times
from wakeful.kernel.model.parsing import parse_schedule

BERLIN = "Europe/Berlin"
CREATE = "**/api/schedules?if_exists=refuse"
WORKING_DAY = "FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS="

IN_PICKERS = [
    *({"cron": each} for each in ["0 9 * * *", "0,30 8-10 * * Mon-Fri", "5 7 * * 7,3", "0 0 * * 5-7"]),
    *(
        {"cron": each}
        for each in ["0 17 L * *", "0 17 1,15,L * *", "0 9 * * fri#2", "0 9 * * 0L", "0 9 31 * *"]
    ),
    {"calendar": WORKING_DAY + "-1;BYHOUR=17"},
    {"calendar": WORKING_DAY + "1"},
    {"calendar": "BYDAY=SU,MO;INTERVAL=2;FREQ=WEEKLY;BYHOUR=9", "start": "2031-01-12T14:30:00"},
    {"calendar": "FREQ=DAILY;INTERVAL=3;BYSECOND=0", "start": "2031-01-02T06:15:20"},
    {"calendar": "FREQ=MONTHLY;INTERVAL=3;BYDAY=-1TU;BYHOUR=10;BYMINUTE=30", "start": "2031-02-01T00:00:00"},
    {"calendar": "FREQ=MONTHLY;BYMONTHDAY=-1,10;BYHOUR=1,2"},
]
AS_TEXT = [
    *(
        {"cron": each}
        for each in ["*/5 * * * *", "0 * * * *", "0 9 1 * 1", "0 9 * 1 *", "0 17 LW * *", "@daily"]
    ),
    *(
        {"cron": each}
        for each in ["0 9 * * 1#5", "0 9 * * 6-1", "0 9 L-3 * *", "0 0-23 * * *", "0 9 * * 1,5L"]
    ),
    {"calendar": WORKING_DAY + "-1;BYHOUR=9,17"},
    {"calendar": WORKING_DAY + "-2"},
    {"calendar": "FREQ=WEEKLY;INTERVAL=2;WKST=SU;BYDAY=SU,MO"},
    {"calendar": "FREQ=DAILY;BYHOUR=9", "start": "2031-01-02T06:15:20"},
    *({"calendar": each} for each in ["FREQ=DAILY;COUNT=3", "FREQ=WEEKLY", "FREQ=DAILY EXDATE:20310105"]),
    *({"calendar": each} for each in ["FREQ=MONTHLY;BYDAY=MO", "FREQ=YEARLY", "FREQ=MONTHLY;BYMONTHDAY=-2"]),
]
THROUGH_THE_PICKERS = """async (triggers) => {
    const { daysOf, rulesOf } = await import("./static/pages/form/rules.js");
    return triggers.map((trigger) => {
        const days = daysOf(trigger, trigger.start);
        return days && [false, true].map((asCalendar) => rulesOf({ ...days, asCalendar }, trigger.start));
    });
}"""


def add(site, trigger, prompt="old", **options):
    return site.call(site.scheduler.add, Schedule(trigger, prompt, **options))


def test_the_pickers_take_only_rules_that_they_give_back_with_the_same_times(page, site):
    now = site.clock.now()

    def times(rules, start):
        fields = {"any_of": [rule | {"start": start} for rule in rules], "tz": BERLIN, "prompt": "x"}
        return next_times(parse_schedule(fields, now=now), now, 30)

    sign_in(page, site)
    assert page.evaluate(THROUGH_THE_PICKERS, AS_TEXT) == [None] * len(AS_TEXT)
    for stored, spellings in zip(IN_PICKERS, page.evaluate(THROUGH_THE_PICKERS, IN_PICKERS), strict=True):
        start = stored.get("start")
        assert [times(rules, start) for rules in spellings] == [times([stored], start)] * 2, stored


def test_a_schedule_is_picked_on_a_phone_in_its_zone_and_the_preview_is_what_is_saved(browser, site):
    with tab(browser, site, **PHONE, timezone_id=BERLIN) as page:
        sign_in(page, site, "new")
        fill(page, prompt="Close the books")
        choose(page, "Unit", "month")
        assert fits(page)
        choose(page, "Which days of the month", "last working day")
        page.get_by_label("Time of day").fill("17:00")
        press(page, "Add dates")
        page.get_by_label("Date", exact=True).fill("2031-01-30")
        page.get_by_label("Last date, if several").fill("2031-01-31")
        press(page, "Add public holidays")
        page.keyboard.type("de")
        expect(preview(page)).to_contain_text("public holidays in DE")
        expect(preview(page).get_by_role("listitem").first).to_contain_text("Wed, Jan 29")
        assert fits(page)
        series = saved(page, site, "Create schedule")
        assert series.next_run_at == datetime(2031, 1, 29, 17, tzinfo=ZoneInfo(BERLIN))
        assert series.schedule.skip_dates == ("2031-01-30..2031-01-31", "holidays:DE")

        edit(page, site, series)
        expect(page.get_by_label("Which days of the month")).to_have_value("last working day")
        choose(page, "Unit", "week")
        page.get_by_label("How many").fill("2")
        tick(page, "Tuesday", "Wednesday", "Thursday", "Friday")
        press(page, "Add a time")
        page.get_by_label("Time of day").last.fill("08:30")
        press(page, "Save changes")
        expect(control(page, "start")).to_be_focused()
        fill(page, start="2031-01-13T00:00")
        series = saved(page, site)
        found = [
            f"{at.astimezone(ZoneInfo(BERLIN)):%a %d %H:%M}" for at in next_times(series, site.clock.now())
        ]
        assert found == ["Mon 13 08:30", "Mon 13 17:00", "Mon 27 08:30"]

        edit(page, site, series)
        expect(page.get_by_label("Time of day")).to_have_count(2)
        expect(page.get_by_role("combobox", name="Runs")).to_have_value("days")
        fill(page, until="2031-01-02T00:00")
        expect(preview(page)).to_contain_text("No next time")
        assert saved(page, site).next_run_at is None


@pytest.mark.parametrize("site", [partial(served, tz="UTC")], indirect=True)
def test_the_hosts_zone_comes_first_and_the_form_works_by_keyboard_with_errors_in_focus(browser, site):
    add(site, Every("1h"), name="taken")
    with tab(browser, site, timezone_id=BERLIN) as page:
        sign_in(page, site, "new")
        expect(control(page, "tz")).to_have_value("UTC")
        keys = page.keyboard

        def tab_to(target):
            for _ in range(40):
                keys.press("Tab")
                if target.evaluate("(element) => element === document.activeElement"):
                    return
            raise AssertionError(f"Tab does not reach {target}")

        def refused_at(target, message):
            keys.press("Enter")
            expect(target).to_be_focused()
            expect(target).to_have_attribute("aria-invalid", "true")
            described = "(e) => e.ariaDescribedByElements.map((each) => each.textContent).join()"
            assert message in target.evaluate(described)

        tab_to(control(page, "name"))
        keys.type("taken")
        refused_at(control(page, "prompt"), "It is empty")
        keys.type("Look")
        tab_to(page.get_by_label("Unit"))
        keys.type("w")
        for day in ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday"):
            tab_to(page.get_by_role("checkbox", name=day))
            keys.press("Space")
        refused_at(page.get_by_role("checkbox", name="Monday"), "at least one day")
        keys.press("Space")
        tab_to(page.get_by_label("Time of day"))
        keys.type("0745P")
        tab_to(control(page, "start"))
        keys.type("01")
        refused_at(control(page, "start"), "incomplete")
        keys.press("Shift+Tab")
        keys.press("Backspace")
        refused_at(control(page, "name"), "already named")
        keys.type("-2")
        keys.press("Enter")
        assert opened(page, site).schedule.trigger == Cron("45 19 * * 1")


def test_every_kind_of_trigger_is_made_and_every_control_has_a_label(page, site):
    add(site, Every("1h"), name="first")
    series = add(site, Cron("0 9 * * mon-fri"))
    start = datetime(2031, 1, 2, 9, tzinfo=UTC)
    sign_in(page, site)

    def changed_to(kind, **texts):
        edit(page, site, series)
        choose(page, "Runs", kind)
        fill(page, **texts)
        assert (
            page.evaluate("""[...document.querySelectorAll("form :is(input, select, textarea)")]
            .filter((each) => !each.labels.length && !each.ariaLabel).map((each) => each.outerHTML)""")
            == []
        )

    changed_to("cron")
    expect(control(page, "cron")).to_have_value("0 9 * * mon-fri")
    fill(page, cron="CRON_TZ=Asia/Tokyo 61 8 * * *")
    expect(field(page, "cron").locator(".error")).to_contain_text("61")
    expect(control(page, "tz")).to_have_value("Asia/Tokyo")
    fill(page, cron="CRON_TZ=Asia/Tokyo 0 8 * * *", tz="UTC")
    expect(field(page, "cron").locator(".error")).to_contain_text("Keep one")
    fill(page, cron="*/5 8 * * *")
    type_instead(page, "start", "tomorrow 9am")
    assert saved(page, site).schedule.trigger == Cron("*/5 8 * * *", start=start)

    changed_to("interval", interval="90")
    choose(page, "Unit", "m")
    page.get_by_label("From", exact=True).fill("08:00")
    page.get_by_label("To", exact=True).fill("17:30")
    made = saved(page, site).schedule
    assert (made.trigger, made.active_hours) == (Every("90m", start), "08:00-17:30")

    changed_to("at", at="2031-07-05T08:00")
    type_instead(page, "active_hours", "")
    assert saved(page, site).schedule.trigger == Once(datetime(2031, 7, 5, 8, tzinfo=UTC))

    changed_to("after_series", after_series="first")
    choose(page, "After on", "failed")
    expect(preview(page)).to_contain_text("No next time")
    press(page, "Add another trigger")
    choose(page.get_by_role("group", name="Trigger 2"), "Runs", "on_signal")
    fill(page, on_signal="not a name", debounce="half an hour")
    press(page, "Save changes")
    expect(control(page, "on_signal")).to_be_focused()
    expect(preview(page)).to_contain_text("Correct the error")
    fill(page, on_signal="ci")
    assert saved(page, site).schedule.trigger == AnyOf(After("first", "failed"), OnSignal("ci", "30m"))


def test_an_edit_keeps_every_value_that_was_not_touched_exactly(phone, site, tmp_path):
    page = phone
    kept = [
        Calendar("BYHOUR=9;FREQ=WEEKLY;INTERVAL=2;BYDAY=MO", "Asia/Tokyo"),
        Cron("0 9 * * mon-fri", BERLIN),
        Every("90m", site.clock.now() + timedelta(days=2, microseconds=5), tz=BERLIN),
        Once(datetime(2031, 10, 26, 1, 30, tzinfo=UTC), tz=BERLIN),  # the second 02:30 of that night
    ]
    series = add(
        site,
        AnyOf(*kept, OnSignal("ci"), tz=BERLIN),
        "two\r\nlines",
        metadata={"id": 1234567890123456789, "team": "ops"},
        daily_budget=Budget(usd=0.125, runs=5),
        until=datetime(2032, 7, 5, 6, 0, 30, tzinfo=UTC),
        **{"agent": "coder", "cwd": tmp_path, "allow": ["edit"], "worktree": True},
    )
    sign_in(page, site)
    edit(page, site, series)
    assert fits(page)
    expect(control(page, "agent")).to_have_value("coder")
    expect(control(page, "cwd")).to_be_disabled()
    expect(control(page, "until")).to_have_value("2032-07-05T08:00:30")
    assert saved(page, site) == series

    edit(page, site, series)
    for name, old, new in [("metadata", "ops", "dev"), ("daily_budget", "runs=5", "runs=6")]:
        control(page, name).fill(control(page, name).input_value().replace(old, new))
    fill(page, session="ops")
    expect(control(page, "target")).to_have_value("spawn")
    press(page, "Remove trigger 5")
    assert saved(page, site).schedule == evolve(
        series.schedule,
        trigger=AnyOf(*series.schedule.trigger.triggers[:4], tz=BERLIN),
        metadata={"id": 1234567890123456789, "team": "dev"},
        daily_budget=Budget(usd=0.125, runs=6),
        session="ops",
        target="spawn",
    )


def test_an_edit_saves_what_it_shows_and_undoes_no_one_elses_change(page, site):
    at = datetime(2031, 7, 5, 8, 0, 30)
    series = add(site, Cron("0 9 * * *"), until=at.replace(tzinfo=UTC), monitor=["true"], mission="m")
    change = partial(partial, site.scheduler.update, series)
    sign_in(page, site)
    edit(page, site, series)
    expect(page.get_by_text("declared in the file")).to_have_count(0)
    fill(page, tz="Asia/Tokyo", timeout="5m")
    page.get_by_label("Time of day").fill("10:00")
    choose(page, "Mode", "mission")
    site.call(change(prompt="theirs", timeout="7m"))
    poll(page)
    expect(control(page, "prompt")).to_have_value("theirs")
    expect(field(page, "timeout")).to_contain_text("Someone else has changed this")

    page.reload()
    expect(field(page, "timeout")).to_contain_text("Someone else has changed this")
    site.call(change(retries=3))
    assert saved(page, site).schedule == evolve(
        series.schedule,
        trigger=Cron("0 10 * * *", "Asia/Tokyo"),
        until=at.replace(tzinfo=ZoneInfo("Asia/Tokyo")),
        prompt="theirs",
        retries=3,
        timeout="5m",
        mode="mission",
        target="spawn",
    )

    routine = Schedule(Every("1h"), "x", name="routine")
    (applied,) = site.call(partial(site.scheduler.routines.apply, [routine], source="/srv/routines.toml"))
    site.call(site.scheduler.pause, "routine")
    edit(page, site, applied.series)
    expect(page.get_by_text("declared in the file")).to_contain_text("/srv/routines.toml")
    expect(preview(page)).to_contain_text("No next time. It is paused")

    with closing(sqlite3.connect(site.store)) as database, database:
        database.execute("UPDATE schedules SET rules = '{' WHERE id = ?", [series.id])
    edit(page, site, series)
    expect(page.get_by_text("cannot be read. Saving")).to_be_visible()
    fill(page, prompt="repaired")
    assert saved(page, site).schedule == Schedule(Cron("0 9 * * *"), "repaired")


def test_create_makes_one_series_however_it_is_pressed_again(page, site):
    def start(prompt):
        page.goto(f"{site.url}#/new")
        expect(control(page, "prompt")).to_have_value("")
        fill(page, prompt=prompt)

    def create_unanswered():
        lose_next_answer(page, CREATE)
        press(page, "Create schedule")
        expect(page.locator("form").get_by_role("alert")).to_contain_text("does not answer")

    sign_in(page, site)
    start("twice")
    page.evaluate("for (const _ of [1, 2]) document.querySelector('form').requestSubmit()")
    opened(page, site)

    start("reloaded")
    create_unanswered()
    create_unanswered()
    page.reload()
    expect(page.get_by_text("no answer came")).to_be_visible()
    saved(page, site, "Create schedule")

    start("first thoughts")
    create_unanswered()
    fill(page, prompt="second thoughts")
    press(page, "Create schedule")
    saved(page, site, "Save the changes to it")
    prompts = [each.schedule.prompt for each in site.call(site.scheduler.list)]
    assert prompts == ["twice", "reloaded", "second thoughts"]
    assert drafts(page) == []


def test_what_was_typed_lasts_until_it_is_saved_discarded_or_signed_out_of(phone, site):
    page = phone

    def is_still_there():
        expect(control(page, "prompt")).to_have_value("a secret")
        expect(page.get_by_role("checkbox", name="Sunday")).to_be_checked()
        expect(page.get_by_text("what you typed earlier")).to_be_visible()

    sign_in(page, site, "new")
    fill(page, prompt="a secret")
    choose(page, "Unit", "week")
    tick(page, "Sunday")
    page.reload()
    is_still_there()
    page.go_back()
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    page.go_forward()
    is_still_there()

    page.evaluate("localStorage.setItem(`wakeful ${location.pathname}`, 'a-key-of-the-last-start')")
    poll(page)
    page.get_by_label("Token").fill(TOKEN)
    press(page, "Sign in")
    is_still_there()

    with page.context.new_page() as other:  # its draft takes the place of this tab's, which then has to ask
        other.goto(page.url)
        fill(other, prompt="another")
    press(page, "Overview", role="link")
    press(page, "Stay")
    fill(page, prompt="a secret, again")

    press(page, "Discard")
    press(page, "Discard it")
    expect(page.get_by_role("heading", name="Schedules", exact=True)).to_be_visible()
    assert drafts(page) == []
    page.goto(f"{site.url}#/new")
    fill(page, prompt="a secret")
    assert len(drafts(page)) == 1
    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()
    assert drafts(page) == []
