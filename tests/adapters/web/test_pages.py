"""The dashboard's frame in headless Chromium: signing in, losing the server, double clicks, and Back."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.adapters.web.browsing import MARKUP, PHONE, lose_next_answer, poll, press, sign_in, tab
from tests.adapters.web.hosting import TOKEN, mounted, proxied
from wakeful import Every, Schedule


def section(page, name):
    page.get_by_role("navigation", name="Sections").get_by_role("link", name=name).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(name)


@pytest.mark.parametrize("site", [proxied], indirect=True)
def test_a_series_life_behind_a_proxy_with_markup_kept_as_text(page, site):
    sign_in(page, site)
    assert page.url == site.url
    page.evaluate("window.neverReloaded = true")
    press(page, "New schedule", "link")
    page.get_by_label("Prompt").fill(MARKUP)
    page.get_by_label("Runs", exact=True).select_option("interval")
    press(page, "Create schedule")
    expect(page.get_by_text("No runs yet")).to_be_visible()

    site.advance("61m")
    for name in ("Overview", "Runs", "Inbox", "Schedules"):
        section(page, name)
        expect(page.get_by_role("link", name=MARKUP).first).to_be_visible()
        assert page.locator("main img, main :text-is('bold')").count() == 0
    press(page, MARKUP, "link")
    press(page, "Destroy")
    page.keyboard.press("Escape")
    assert len(site.call(site.scheduler.list)) == 1
    press(page, "Destroy")
    press(page, "Destroy the series")
    expect(page.get_by_text("No schedules yet")).to_be_visible()
    assert site.call(site.scheduler.list) == []
    assert page.evaluate("window.neverReloaded")
    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.context.cookies() == []


@pytest.mark.parametrize("site", [mounted], indirect=True)
def test_a_sign_in_to_a_mount_ends_in_every_tab_and_says_why(page, site):
    page.goto(f"{site.url}#/inbox")
    expect(page.get_by_role("status")).to_have_count(0)
    page.get_by_label("Token").fill("wrong")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("not this server's token")
    page.get_by_label("Token").fill(f" {site.link} ")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Nothing waits here")).to_be_visible()
    assert TOKEN not in str(page.context.storage_state())

    other = page.context.new_page()
    other.goto(site.url)
    press(other, "Sign out")
    for each in (page, other):
        expect(each.get_by_role("status")).to_contain_text("You signed out")
    other.get_by_label("Token").fill(TOKEN)
    other.keyboard.press("Enter")
    expect(page.get_by_text("Nothing waits here")).to_be_visible()

    other.close()
    site.clock.jump("31d")
    poll(page)
    expect(page.get_by_role("status")).to_contain_text("30 days")


@contextmanager
def serving(folder, port=0):
    """A real `wakeful serve`, with a new token."""
    command = [
        Path(sys.executable).with_name("wakeful"),
        "--store",
        "schedules.db",
        "serve",
        "--port",
        str(port),
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([*command, "--exec", "true"], cwd=folder, **pipes) as process:
        try:
            found = next(
                filter(None, (re.search(r"(http://\S+:(\d+)/)#\S+", line) for line in process.stdout))
            )
            yield SimpleNamespace(link=found[0], url=found[1], port=found[2], pid=process.pid)
        finally:
            process.kill()


def test_a_frozen_killed_or_restarted_server_shows_at_once_and_nothing_counts_on(browser, tmp_path):
    with serving(tmp_path) as server, tab(browser, server, **PHONE) as page:
        created = page.request.post(
            f"{server.url}api/schedules",
            data={"interval": "30m", "prompt": "private words"},
            headers={"Authorization": f"Bearer {server.link.partition('=')[2]}"},
        )
        assert created.ok
        page.clock.install()
        sign_in(page, server)
        notice, tiles = page.get_by_role("alert"), page.locator(".stats")
        expect(tiles).to_contain_text("Running")
        page.mouse.wheel(0, 600)

        os.kill(server.pid, signal.SIGSTOP)
        poll(page)
        page.clock.run_for(5000)
        expect(notice).to_contain_text("does not answer", timeout=10_000)  # sooner than a request gives up
        expect(notice.locator("p")).to_be_in_viewport()
        frozen = tiles.inner_text()
        assert "Unknown" in frozen and "Running" not in frozen
        page.clock.run_for(5000)
        assert tiles.inner_text() == frozen
        assert page.locator("main").evaluate("main => getComputedStyle(main).filter") == "grayscale(1)"
        os.kill(server.pid, signal.SIGCONT)
        expect(notice).to_be_empty()
        expect(tiles).to_contain_text("Running")

        os.kill(server.pid, signal.SIGKILL)
        page.goto(f"{server.url}#/schedules")
        expect(notice).to_contain_text("does not answer")
        with serving(tmp_path, server.port) as restarted:
            poll(page)
            expect(page.get_by_role("status")).to_contain_text("token")
            assert "private words" not in page.content()
            page.get_by_label("Token").fill(restarted.link)
            page.keyboard.press("Enter")
            expect(page.get_by_role("link", name="private words")).to_be_visible()


def test_slow_searches_are_no_outage_and_back_finds_the_list_as_it_was_left(page, site):
    site.call(site.scheduler.add_many, [Schedule(Every("1h"), "x", name=f"job {n:02}") for n in range(40)])
    page.clock.install()
    sign_in(page, site, "schedules")
    slow = []
    page.route("**/api/schedules?*search=*", lambda route: slow.append(route), times=1)
    with page.expect_request("**/api/schedules?*search=*"):
        page.get_by_role("searchbox").fill("job")
    for _ in range(4):
        with page.expect_request_finished(lambda sent: sent.url.endswith("/api/status")):
            page.clock.run_for(2000)
    expect(page.get_by_role("alert")).to_be_empty()
    expect(page.locator("main.loading")).to_have_count(1)
    slow.pop().continue_()
    expect(page.locator("main.loading")).to_have_count(0)

    link = page.get_by_role("link", name="job 20")
    link.scroll_into_view_if_needed()
    scrolled = page.evaluate("scrollY")
    link.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("job 20")
    assert page.evaluate("scrollY") == 0 < scrolled
    page.go_back()
    expect(link).to_be_focused()
    expect(page.get_by_role("searchbox")).to_have_value("job")
    assert page.evaluate("scrollY") == scrolled


def test_a_double_click_or_tap_does_one_thing_and_so_does_a_retry(phone, site):
    series = site.call(site.scheduler.add, Schedule(Every("1d"), "x"))
    sign_in(phone, site, f"schedules/{series.id}")
    writes = []
    phone.on("request", lambda sent: sent.method == "POST" and writes.append(sent.url.rpartition("/")[2]))

    def runs():
        site.advance("10m")
        return len(site.call(site.scheduler.runs))

    phone.get_by_role("button", name="Run now").dblclick()
    expect(phone.get_by_role("status")).not_to_be_empty()
    assert runs() == 1

    # The second half lands on Resume.
    press(phone, "Pause")
    expect(phone.get_by_role("button", name="Resume")).to_be_visible()
    phone.mouse.down(click_count=2)
    phone.mouse.up(click_count=2)

    # A screen that does not count taps. Both are sent at once, so that no delay comes between them.
    tap = """button => [1, 2].forEach(() => {
        button.removeAttribute("aria-busy");
        button.dispatchEvent(new PointerEvent("click", {bubbles: true, detail: 1, clientX: 9, clientY: 600}));
    })"""
    phone.get_by_role("button", name="Resume").evaluate(tap)
    expect(phone.get_by_role("button", name="Pause")).to_be_visible()
    assert writes == ["run", "pause", "resume"]

    lose_next_answer(phone, "**/run")
    press(phone, "Run now")
    expect(phone.get_by_role("status")).to_contain_text("Trying again is safe")
    assert runs() == 2
    for expected in (2, 3):
        with phone.expect_request_finished(lambda sent: sent.method == "POST"):
            press(phone, "Run now")
        assert runs() == expected
