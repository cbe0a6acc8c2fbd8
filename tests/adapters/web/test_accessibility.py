"""axe-core on every page: wide and phone-sized, light and dark."""

from pathlib import Path

import pytest

from tests.adapters.web.browsing import PHONE, WIDE, fits, press, sign_in, tab
from tests.adapters.web.hosting import needed
from tests.adapters.web.showcase import addresses, showcase, visit

AXE = Path(__file__).parents[3] / ".venv/pages/node_modules/axe-core/axe.min.js"

# The theme changes only colours, so the dark one needs only the rules about them. `region` is slow, and never serious.
AUDIT = """async () => {
    const found = [];
    const colours = {runOnly: ["color-contrast", "link-in-text-block"]};
    for (const [theme, options] of [["light", {rules: {region: {enabled: false}}}], ["dark", colours]]) {
        document.documentElement.dataset.theme = theme;
        const {violations} = await axe.run({resultTypes: ["violations"], preload: false, ...options});
        for (const {id, impact, nodes} of violations)
            if (["serious", "critical"].includes(impact)) found.push(`${theme}: ${id}: ${nodes[0].html}`);
    }
    return found;
}"""


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    needed(AXE.exists(), "This test needs axe-core from npm: make .venv/pages/installed")
    with showcase(tmp_path_factory.mktemp("showcase"), days=0) as site:
        yield site


@pytest.mark.parametrize("screen", [WIDE, PHONE], ids=["wide", "phone"])
def test_no_page_has_a_serious_finding_or_scrolls_sideways(browser, shown, screen):
    findings = {}

    def audit(name):
        findings[name] = page.evaluate(AUDIT) + ([] if fits(page) else ["it scrolls sideways"])

    with tab(browser, shown, **screen) as page:
        page.add_init_script(path=AXE)
        page.goto(shown.url)
        audit("sign-in")
        sign_in(page, shown)
        for name, address in addresses(shown).items():
            visit(page, address)
            audit(name)
        if screen is PHONE:
            visit(page, "new")
            page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
            for kind in ("interval", "at", "after_series"):
                page.get_by_label("Runs", exact=True).select_option(kind)
                audit(kind)
        visit(page, "signals")
        press(page, "Send a signal")
        audit("dialog")
    assert {name: found for name, found in findings.items() if found} == {}
