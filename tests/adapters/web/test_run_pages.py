"""The list of runs and the page of one, in headless Chromium."""

from functools import partial

import pytest
from playwright.sync_api import expect

from tests.adapters.web.browsing import MARKUP, PHONE, fits, poll, press, sign_in, tab
from tests.adapters.web.scripted import scripted_site
from wakeful import Cron, Every, Schedule


@pytest.fixture
def site(tmp_path):
    with scripted_site(tmp_path / "schedules.db") as running:
        yield running


def ask_for_run(site, prompt, **options):
    series = site.call(site.scheduler.add, Schedule(Every("7d"), prompt, **options))
    key = site.call(site.scheduler.run_now, series)
    site.advance(0)
    return key


def test_a_reply_is_markdown_at_full_height_and_a_hostile_one_stays_text(phone, site):
    # Another name for the test's own server, so that a request to it would count as leaving the app.
    elsewhere = site.url.replace("127.0.0.1", "localhost")
    parts = [
        "# Findings",
        "**Three** are `late`",
        MARKUP,
        "<script>document.title = 1</script>",
        f"![pixel]({elsewhere}pixel.png)",
        f"[script](javascript:document.title=1) [inside](#/new) [report]({elsewhere}report)",
        "|" + " column |" * 30 + "\n|" + "--:|" * 30 + "\n|" + " 1 |" * 30,
        f"```\n{'w' * 500}\n```",
        "\n".join(f"- item {number}" for number in range(80)),
    ]
    text = "\n\n".join(parts)
    key = ask_for_run(site, f"say {text}", name=MARKUP)
    sign_in(phone, site, f"runs/{key}")
    reply = phone.get_by_role("region", name="Reply")
    expect(reply.get_by_role("heading", name="Findings", level=3)).to_be_visible()
    expect(reply.locator("strong")).to_have_text("Three")
    expect(reply).to_contain_text(MARKUP)
    expect(reply.get_by_role("columnheader")).to_have_count(30)
    expect(reply.get_by_role("link", name="report")).to_have_attribute("rel", "noreferrer")
    assert reply.locator(f"a:not([href^='{elsewhere}'])").count() == 0
    assert phone.locator("main :is(img, script, b)").count() == 0
    assert phone.title() == f"Run of {MARKUP} · wakeful"
    last, card = reply.get_by_text("item 79").bounding_box(), reply.bounding_box()
    assert 80 * last["height"] < last["y"] - card["y"] < card["height"]
    assert fits(phone)

    press(phone, "Plain text")
    assert reply.locator("pre").text_content() == text
    assert fits(phone)


def test_a_reason_and_a_traceback_keep_their_lines_and_a_retry_can_be_stopped(page, site):
    sign_in(page, site, f"runs/{ask_for_run(site, 'raise')}")
    traceback = page.get_by_role("region", name="Log").get_by_text("Traceback")
    assert '\n    raise KeyError("invoice")\n' in traceback.inner_text()
    expect(page.get_by_role("button", name="Stop")).to_have_count(0)

    key = ask_for_run(site, "fail", retries=3)
    page.goto(f"{site.url}#/runs/{key}")
    expect(page.get_by_text("This run waits to be tried again")).to_be_visible()
    assert page.locator(".notices .lines").inner_text() == f"the key has expired\n  {MARKUP}"
    press(page, "Stop")
    press(page, "Stop it")
    expect(page.locator(".titled .badge")).to_have_text("Cancelled")
    site.advance("1h")
    assert site.call(site.scheduler.run, key).attempt == 1


def test_a_log_is_followed_until_the_reader_scrolls_up(phone, site):
    key = ask_for_run(site, "work")
    sign_in(phone, site, f"runs/{key}")
    log = phone.get_by_role("region", name="Log")
    box = log.get_by_role("group")

    def line(number):
        return log.get_by_text(f"line {number} {MARKUP}", exact=True)

    def work_until(number, seconds):
        site.advance(seconds)
        poll(phone)
        poll(phone)
        expect(line(number)).to_be_attached()

    work_until(60, 5.5)
    box.scroll_into_view_if_needed()
    expect(line(60)).to_be_in_viewport()
    work_until(110, 5)
    expect(line(110)).to_be_in_viewport()

    line(20).scroll_into_view_if_needed()
    place = line(20).bounding_box()
    work_until(160, 5)
    assert line(20).bounding_box() == place
    press(phone, "Go to the end")
    expect(line(160)).to_be_in_viewport()
    work_until(210, 5)
    expect(line(210)).to_be_in_viewport()

    line(20).scroll_into_view_if_needed()
    place = line(20).bounding_box()
    work_until(600, 60)
    expect(phone.get_by_role("region", name="Reply")).to_contain_text("Done.")
    assert line(20).bounding_box()["y"] == pytest.approx(place["y"], abs=1)
    expect(log.get_by_role("listitem").filter(has_text="line ")).to_have_count(600)
    assert fits(phone)


def test_a_run_that_has_not_started_or_is_gone_says_so(page, site):
    site.call(site.scheduler.hold)
    key = ask_for_run(site, "work", name="slow")
    sign_in(page, site, "schedules/slow")
    press(page, "Open the run", "link")
    expect(page.get_by_text("This run was asked for, and has not started")).to_be_visible()
    site.call(site.scheduler.release)
    site.advance(1)
    poll(page)
    expect(page.locator(".titled .badge")).to_have_text("Running")
    press(page, "Stop")
    press(page, "Stop it")
    expect(page.locator(".titled .badge")).to_have_text("Cancelled")
    assert site.call(site.scheduler.run, key).outcome == "cancelled"

    site.advance("22d")
    poll(page)
    expect(page.get_by_text("It has expired from history")).to_be_visible()
    site.call(site.scheduler.destroy, "slow")
    poll(page)
    expect(page.get_by_text("Its series was destroyed")).to_be_visible()


def test_runs_are_listed_by_time_outcome_owner_and_lane_with_their_cost(browser, site):
    def daily(hour, prompt, name, **options):
        return Schedule(Cron(f"0 {hour} * * *", "Asia/Tokyo"), prompt, name=name, **options)

    schedules = [
        daily(15, "spend 0.4", "afternoon", owner="user-1"),
        daily(23, "spend 0.9", "late", agent="coder"),
        daily(3, "fail", "small-hours", owner="user-1"),
        daily(10, "unmetered", "morning"),
    ]
    site.call(site.scheduler.add_many, schedules)
    site.advance("26h")
    with tab(browser, site, **PHONE, timezone_id="Asia/Tokyo") as page:
        sign_in(page, site, "runs")
        names, runs = page.locator(".runs .name"), page.get_by_role("region", name="Runs")
        choose = partial(page.get_by_label, exact=True)
        expect(names).to_have_text(["morning", "small-hours", "late", "afternoon", "morning"])
        expect(page.locator(".runs .cost")).to_have_text(["unknown", "$0.25", "$0.90", "$0.40", "unknown"])
        expect(runs).to_contain_text("5 runs · $1.55 + unknown")
        assert fits(page)

        press(page, "Last night", "link")
        expect(names).to_have_text(["small-hours", "late"])
        choose("Sort").select_option("Dearest first")
        expect(names).to_have_text(["late", "small-hours"])
        choose("Lane").select_option("coder")
        expect(names).to_have_text(["late"])
        choose("Outcome").select_option("Went wrong")
        press(page, "Clear the filters", "link")
        expect(names).to_have_count(5)
        choose("Owner").fill("user-1")
        expect(names).to_have_text(["small-hours", "afternoon"])
        press(page, "Between…", "link")
        choose("To").fill("2031-01-01T16:00")
        expect(names).to_have_text(["afternoon"])
        assert fits(page)
        choose("To").fill("")
        expect(names).to_have_count(2)
        choose("Outcome").select_option("Went wrong")
        expect(names).to_have_text(["small-hours"])

        names.tap()
        expect(page.get_by_role("heading", level=1)).to_have_text("Run of small-hours")
        page.go_back()
        expect(choose("Owner")).to_have_value("user-1")
        expect(names).to_have_text(["small-hours"])
