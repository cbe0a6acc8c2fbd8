// What is around every page: the sections, and a line that says how the server and the store are.

import { h, patch } from "./dom.js";
import { absolute, count } from "./format.js";
import { sessionKey } from "./session.js";
import { remedy, withCode } from "./troubles.js";
import { levelTone } from "./widgets.js";

const THEMES = ["", "light", "dark"];
export const SECTIONS = { Overview: "", Schedules: "schedules", Runs: "runs", Inbox: "inbox", Budgets: "budgets", Signals: "signals", System: "system" };

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("wakeful theme") ?? "";

/** `failure` is why what is shown may be out of date. */
export function drawFrame({ section, status, failure, onSignOut, redraw }) {
  const nextTheme = () => {
    root.dataset.theme = THEMES[(THEMES.indexOf(root.dataset.theme) + 1) % THEMES.length];
    localStorage.setItem("wakeful theme", root.dataset.theme);
    redraw();
  };
  const link = ([name, path]) => h("a", { href: `#/${path}`, "aria-current": name === section && "page" }, name, name === "Inbox" && unread(status));
  root.classList.toggle("stale", Boolean(failure));
  patch(document.getElementById("top"), h(".masthead",
    h("a.brand", { href: "#/" }, "wakeful"),
    h("nav", { "aria-label": "Sections" }, Object.entries(SECTIONS).map(link)),
    h(".tools",
      h("button.quiet", { onclick: nextTheme }, `Theme: ${root.dataset.theme || "auto"}`),
      sessionKey() && h("button.quiet", { onclick: onSignOut }, "Sign out"))));
  patch(document.getElementById("notice"), failure && notice(failure, status));
  patch(document.getElementById("health"), !failure && status && health(status));
}

function unread(status) {
  const waiting = Object.values(status?.inbox ?? {}).reduce((sum, each) => sum + each, 0);
  return waiting > 0 && h(status.inbox.alert ? "span.count.bad" : "span.count", count(waiting, 10_000));
}

function notice(failure, status) {
  return h("p.bad", h("span", h("strong", failure), status && ` Last heard from ${absolute(status.now)}.`, " Trying again…"));
}

// It is there in good times too, so that no trouble moves the page when it begins or ends.
function health({ state, headline, troubles }) {
  const [first, ...others] = troubles;
  return h(`p.${levelTone(state)}`,
    h("span.state.clip", withCode(first?.text ?? headline)),
    first && (others.length ? h("a", { href: "#/" }, `and ${count(others.length)} more`) : remedy(first)));
}
