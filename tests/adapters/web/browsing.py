"""Headless Chromium for the tests of the pages: its fixtures, and the steps that every walk takes."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.adapters.web.hosting import in_thread, needed, served

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
WIDE = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True}
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]

expect.set_options(timeout=30_000)


@contextmanager
def launched():
    advice = "The browser tests need Chromium. On Debian: apt-get install chromium-headless-shell"
    # The shell takes half the CPU of the whole browser.
    chromium = needed(shutil.which("chromium-headless-shell") or shutil.which("chromium"), advice)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture(scope="module")
def browser():
    """No wider than a module, since Playwright keeps an event loop running that async tests cannot share."""
    with launched() as chromium:
        yield chromium


@pytest.fixture
def site(request, tmp_path):
    with in_thread(tmp_path / "schedules.db", getattr(request, "param", served)) as running:
        yield running


@contextmanager
def tab(browser, site, **options):
    """Fails the test if a script throws, the policy blocks something, or a request leaves the app."""
    faults = []
    with browser.new_context(**WIDE | {"timezone_id": "UTC", "locale": "en-US"} | options) as context:
        context.on("weberror", lambda thrown: faults.append(thrown.error.stack))
        context.on(
            "console", lambda message: "Security Policy" in message.text and faults.append(message.text)
        )
        context.on("request", lambda sent: sent.url.startswith(site.url[:-1]) or faults.append(sent.url))
        try:
            yield context.new_page()
        finally:
            faults = [fault for fault in faults if not fault.endswith("/favicon.ico")]
            assert not faults, faults


@pytest.fixture
def page(browser, site):
    with tab(browser, site) as opened:
        yield opened


@pytest.fixture
def phone(browser, site):
    with tab(browser, site, **PHONE) as opened:
        yield opened


def sign_in(page, site, at=""):
    page.goto(site.link)
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    if at:
        page.goto(f"{site.url}#/{at}")


def press(within, name, role="button"):
    """One deliberate click. The pointer comes from elsewhere, or a quick second one would be a double click."""
    getattr(within, "page", within).mouse.move(0, 0)
    within.get_by_role(role, name=name, exact=True).click()


def poll(page):
    """Has the page read the store now, as it does when its tab comes back into view."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def fits(page):
    """Whether nothing makes the page scroll sideways."""
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def lose_next_answer(page, url):
    """The next request to `url` reaches the server, and its answer does not reach the page."""

    def lose(route):
        route.fetch()
        route.abort()

    page.route(url, lose, times=1)
