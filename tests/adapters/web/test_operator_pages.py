"""The overview, the inbox, budgets, signals and the system, in headless Chromium."""

import re
from functools import partial

from playwright.sync_api import expect

from tests.adapters.web.browsing import MARKUP, PHONE, fits, poll, press, sign_in, tab
from tests.adapters.web.hosting import echo, in_thread
from wakeful import Budget, Every, Once, OnSignal, RetryLater, Schedule


def region(page, name):
    return page.get_by_role("region", name=name)


def bar(page):
    return page.get_by_role("complementary", name="Health")


def answer(page, action, **fields):
    dialog = page.get_by_role("dialog")
    for name, text in fields.items():
        dialog.get_by_label(name.replace("_", " "), exact=True).fill(text)
    press(dialog, action)


def post(site, *texts, **options):
    """One entry in the inbox for each text."""
    site.call(site.scheduler.add_many, [Schedule(Once(site.clock.now()), text, **options) for text in texts])
    site.advance("1m")


def test_the_overview_tells_ended_runs_from_those_in_progress_and_unknown_cost_from_none(browser, tmp_path):
    async def agent(wake):
        if wake.text == "slow":
            await site.clock.sleep("10m")
        elif wake.text == "metered":
            await wake.spend(usd=0.125)

    store = tmp_path / "schedules.db"
    with in_thread(store, agent=agent, max_concurrent_runs=10) as site, tab(browser, site, **PHONE) as page:
        post(site, "metered")
        site.advance("1d")
        post(site, "unmetered")
        post(site, *["slow"] * 9, run_budget=Budget(usd=0.01))
        sign_in(page, site)
        expect(region(page, "Latest runs").get_by_role("listitem")).to_have_count(2)
        expect(region(page, "In progress")).to_contain_text("1 more")
        expect(page.locator(".stat .value").last).to_have_text("unknown")

        reading = region(page, "Spend by day").locator(".reading")
        page.get_by_role("radio", name="Jan 1:").tap()
        expect(reading).to_have_text("Wed, Jan 1: $0.125, 1 run")
        page.keyboard.press("ArrowRight")
        expect(reading).to_contain_text("Today: unknown")
        press(page, "metered", "link")
        expect(page).to_have_url(re.compile("#/runs/"))


def test_trouble_stays_in_sight_and_leads_to_where_it_is_put_right(phone, site):
    site.call(site.scheduler.add, Schedule(Every("1h"), "fail"))
    site.advance("90m")
    site.call(partial(site.scheduler.budgets.set, daily=Budget(usd=0.125)))
    site.advance("1h")
    site.call(site.scheduler.inbox.ack, *(entry.id for entry in site.call(site.scheduler.inbox.list)))
    sign_in(phone, site)
    tomorrow = re.compile(r"Next runin 2[12]h")
    expect(phone.locator(".stats")).to_contain_text(tomorrow)
    expect(phone.locator(".stats .good")).to_have_count(0)
    troubles = phone.get_by_role("list", name="Troubles")
    press(troubles, "See which", "link")
    expect(phone.locator("tbody tr")).to_contain_text(["it was told to"])
    press(bar(phone), "and 1 more", "link")
    press(troubles, "Raise it", "link")

    expect(region(phone, "Today")).to_contain_text("$0.25 of $0.125")
    press(phone, "Set the daily ceiling")
    expect(phone.get_by_label("Dollars")).to_have_value("0.125")
    answer(phone, "Save", Dollars="lots")
    expect(phone.get_by_label("Dollars")).to_have_accessible_description(re.compile("not a plain number"))
    answer(phone, "Save", Dollars="$1,000.50", Runs="40")
    expect(region(phone, "Today")).to_contain_text("of 40 runs")
    assert site.call(site.scheduler.budgets.get).daily == Budget(usd=1000.5, runs=40)
    expect(bar(phone).get_by_role("link")).to_have_text("See which")


def test_any_scope_is_given_a_ceiling_and_long_names_fit_a_phone(phone, site):
    owner = "a/b%?" + "o" * 150
    series = site.call(site.scheduler.add, Schedule(Every("1h"), "w" * 300, name="n" * 200, owner=owner))
    site.call(partial(site.scheduler.webhooks.create, "s" * 100, owner=owner))
    site.advance("1h")
    sign_in(phone, site)
    assert fits(phone)
    for kind, name, scope in [
        (None, "Default for owners", "owner:*"),
        (None, f"Owner {owner}", f"owner:{owner}"),
        ("mission", "launch", "mission:launch"),
        ("series", series.schedule.name, f"series:{series.id}"),
    ]:
        press(phone, "Budgets", "link")
        if kind:
            press(phone, "Find a budget")
            assert fits(phone)
            phone.get_by_label("Budget of").select_option(kind)
            answer(phone, "Open", Name=name)
        else:
            press(phone, name, "link")
        press(phone, "Set the monthly ceiling")
        answer(phone, "Save", Dollars=str(len(scope)))
        expect(region(phone, "This month")).to_contain_text(f"${len(scope)}.00")
        assert site.call(site.scheduler.budgets.get, scope).monthly == Budget(usd=len(scope))
        assert fits(phone)
    for at, shown in {"signals": "Rotate", "inbox": "Read all"}.items():
        phone.goto(f"{site.url}#/{at}")
        expect(phone.get_by_role("button", name=shown)).to_be_visible()
        assert fits(phone)


def test_holds_are_set_and_lifted_and_a_failing_receiver_shows_its_error_as_text(browser, tmp_path):
    async def ops(entry):
        raise RetryLater(0, MARKUP)

    options = {"notify": {"ops": ops}, "agents": {"coder": echo}}
    with in_thread(tmp_path / "schedules.db", **options) as site, tab(browser, site) as page:
        sign_in(page, site, "system")
        press(page, "Hold lane coder")
        expect(bar(page)).to_contain_text("coder")
        press(page, "Release lane coder")
        expect(page.get_by_role("button", name="Hold lane coder")).to_be_focused()
        press(page, "Hold the store")
        expect(bar(page).get_by_role("link")).to_have_text("Release")
        post(site, "hello", report=["ops"])
        assert site.call(site.scheduler.runs) == []
        press(page, "Release the store")
        expect(region(page, "Store")).to_contain_text("Runs may start")
        site.advance("1m")
        poll(page)
        expect(region(page, "Receivers")).to_contain_text(MARKUP)
        expect(region(page, "Nodes")).to_contain_text("hosts coder")
        page.goto(f"{site.url}#/inbox")
        expect(page.get_by_text(f"Not sent to ops: {MARKUP}")).to_be_visible()
        expect(bar(page).get_by_role("link")).to_have_text("See the receiver")


def test_a_signal_is_sent_exactly_and_a_webhook_is_made_rotated_and_deleted(browser, tmp_path):
    payloads = []

    async def agent(wake):
        payloads.extend(each.payload for each in wake.signals)

    with in_thread(tmp_path / "schedules.db", agent=agent) as site, tab(browser, site) as page:
        site.call(site.scheduler.add, Schedule(OnSignal("ci"), "look"))
        sign_in(page, site, "signals")
        press(page, "Send a signal")
        answer(page, "Send", Signal="ci", Payload='1, "owner": "user-1"')
        expect(page.get_by_text("This is not JSON")).to_be_visible()
        answer(page, "Send", Payload='{"build": 1234567890123456789}')
        expect(page.get_by_role("status")).to_have_text("Sent to 1 series.")
        site.advance("5m")
        assert payloads == [{"build": 1234567890123456789}]

        press(page, "New webhook")
        answer(page, "Create", Signal="ci", Signals_a_minute="5")
        first = page.get_by_label("Secret").input_value()
        [webhook] = site.call(site.scheduler.webhooks.list)
        assert (page.get_by_label("Address").input_value(), webhook.per_minute) == (
            site.url + webhook.path[1:],
            5,
        )
        press(page, "Done")
        press(page, "Rotate")
        press(page, "Rotate it")
        assert page.get_by_label("Secret").input_value() not in ("", first)
        press(page, "Done")
        press(page, "Delete")
        press(page, "Delete it")
        expect(page.get_by_text("No webhooks")).to_be_visible()
        assert site.call(site.scheduler.webhooks.list) == []


def test_the_inbox_keeps_still_while_entries_come_and_go_and_undoes(phone, site):
    def texts():
        return {entry.text for entry in site.call(site.scheduler.inbox.list)}

    def tops():
        return rows.evaluate_all("rows => rows.map(row => row.offsetTop)")

    long = "## Findings\n\n- **first**\n- second"
    post(site, long)
    post(site, "job", mode="task")
    post(site, "one")
    post(site, "two")
    sign_in(phone, site, "inbox")
    rows = phone.locator(".inbox > li")
    expect(rows).to_have_count(4)
    before = tops()

    rows.first.get_by_role("button", name="Acknowledge").dblclick()
    expect(rows.first).to_contain_text("Done")
    assert texts() == {long, "job", "one"}
    site.call(site.scheduler.inbox.ack, site.call(site.scheduler.inbox.list)[-1].id)
    post(site, "late")
    poll(phone)
    expect(phone.get_by_role("button", name="1 new")).to_be_visible()
    expect(rows.nth(1)).to_contain_text("Taken elsewhere")
    assert tops() == before and fits(phone)
    press(rows.first, "Undo")
    expect(rows.first.get_by_role("button", name="Acknowledge")).to_be_focused()
    press(phone, "1 new")
    expect(rows.locator(".name")).to_contain_text(["late", "two", "job", "Findings"])

    press(phone, "Read all")
    expect(rows.last.locator("li strong")).to_have_text("first")
    press(phone, "Claim")
    answer(phone, "Claim", Claimed_by="user-1")
    expect(rows.nth(2)).to_contain_text("claimed by user-1")
    assert site.call(site.scheduler.inbox.claim) == []
    press(phone, "Release")
    expect(rows.nth(2)).not_to_contain_text("claimed")

    phone.get_by_label("Select all").check()
    press(phone, "Acknowledge 3")
    expect(phone.get_by_role("status")).to_contain_text("Acknowledged 3")
    assert texts() == {"job"}
    press(phone.get_by_role("status"), "Undo")
    expect(phone.locator(".gone")).to_have_count(0)
    assert texts() == {long, "job", "two", "late"}


def test_an_emptied_last_page_gives_way_and_old_reports_are_cleared_at_once(page, site):
    post(site, *(f"old {number}" for number in range(52)), run_budget=Budget(usd=0.25))
    site.advance("2d")
    post(site, "fresh")
    sign_in(page, site, "inbox?kind=report")
    rows = page.locator(".inbox > li")
    press(page, "Older", "link")
    expect(rows).to_have_count(3)
    page.get_by_label("Select all").check()
    page.get_by_role("button", name="Acknowledge 3").dblclick()
    expect(rows).to_have_count(50)

    press(page, "Clear old reports")
    answer(page, "Clear")
    expect(page.get_by_role("status")).to_contain_text("Cleared 49 reports")
    expect(rows.locator(".name")).to_have_text(["fresh"])
    press(page, "Undo")
    expect(rows).to_have_count(50)
