"""The steps of a walk through the form that creates and edits a schedule."""

from playwright.sync_api import expect

from tests.adapters.web.browsing import press


def field(within, name):
    return within.locator(f"[data-field={name}]")


def control(within, name):
    """The first input that a field shows, be that its text or a part of its picker."""
    return field(within, name).locator(":is(input, select, textarea):visible").first


def fill(within, **texts):
    for name, text in texts.items():
        control(within, name).fill(text)


def choose(within, label, value):
    within.get_by_role("combobox", name=label, exact=True).select_option(value)


def tick(within, *names):
    for name in names:
        within.get_by_role("checkbox", name=name, exact=True).click()


def type_instead(within, name, text):
    field(within, name).get_by_role("button", name="Type the value").click()
    fill(within, **{name: text})


def edit(page, site, series):
    page.goto(f"{site.url}#/schedules/{series.id}/edit")
    expect(page.get_by_role("button", name="Save changes")).to_be_visible()


def saved(page, site, button="Save changes"):
    """Presses the button, and returns the series whose page then opens."""
    press(page, button)
    return opened(page, site)


def opened(page, site):
    expect(page.get_by_role("region", name="Definition")).to_be_visible()
    return site.call(site.scheduler.get, page.url.rpartition("/")[2])


def preview(page):
    return page.get_by_role("region", name="Preview")


def drafts(page):
    return page.evaluate(
        "Object.keys({...localStorage, ...sessionStorage}).filter((key) => key.includes('draft'))"
    )
