// Whether it is running, what comes next, what it has cost and what needs attention.

import { get } from "../api.js";
import { connection } from "../connection.js";
import { h } from "../dom.js";
import { absolute, count, exactDollars, plural, relative, spentDollars } from "../format.js";
import { troubleList } from "../troubles.js";
import { ago, badge, budgetHref, card, cost, empty, gist, heading, levelTone, meter, newButton, repeats, runLink, source, stat, took } from "../widgets.js";
import { spendChart, timelineChart } from "./charts.js";
import { entryMeta } from "./entries.js";

const STATES = { ok: "Running", warning: "Needs a look", bad: "In trouble" };

export function overviewPage(page) {
  const spend = spendChart(page);
  return {
    load: () => get("overview"),
    render: (data, status) => [
      heading("Overview", newButton()),
      h(".stats", health(status), nextRun(data), schedules(status), spentToday(data.budget)),
      troubleList(status.troubles),
      card("Next 24 hours", "The series that run soonest", timelineChart(data)),
      h(".columns", { "data-key": "cards" },
        h(".stack",
          card("Open alerts", status.inbox.alert > 0 && h("a", { href: "#/inbox?kind=alert" }, `${count(status.inbox.alert, 10_000)} in the inbox`), alerts(data.alerts, status)),
          card("Latest runs", h("a", { href: "#/runs" }, "All runs"), latest(data.recent))),
        h(".stack",
          card("Spend by day", "UTC", spend(data)),
          card("In progress", data.more_running > 0 && h("a", { href: "#/runs?outcome=running" }, `${count(data.more_running)} more`), inProgress(data.running)))),
    ],
  };
}

function health({ state, headline, troubles }) {
  if (connection.failure) return stat("Health", h("span.state.plain", "Unknown"), h("small", connection.failure));
  return stat("Health", h(`span.state.${levelTone(state)}`, STATES[state]), h("small", troubles.length ? `${plural(troubles.length, "trouble")}, listed below` : headline));
}

function nextRun({ next_run_at: next, status }) {
  if (next) return stat("Next run", relative(next), h("small", absolute(next)));
  if (status.troubles.length) return stat("Next run", "None in sight", h("small", "No run is sure to start"));
  return stat("Next run", status.series.active ? "No set time" : "None", h("small", "No series has a next time"));
}

function schedules({ series, failing }) {
  const others = Object.entries({ failing, paused: series.paused, completed: series.completed, broken: series.broken }).filter(([, number]) => number);
  return stat("Active schedules", count(series.active), h("small", others.map(([name, number]) => `${count(number)} ${name}`).join(" · ") || "None paused"));
}

function spentToday({ daily, spent_today: spent, unmetered_today: unmetered }) {
  const ceiling = daily.usd === undefined ? "No daily ceiling" : `Ceiling ${exactDollars(daily.usd)}`;
  return stat("Spent today",
    spentDollars(spent.usd, unmetered),
    daily.usd !== undefined && meter(spent.usd, daily.usd),
    h("small", h("a", { href: budgetHref("store") }, ceiling), unmetered > 0 && ` · ${plural(unmetered, "call")} of unknown cost`));
}

function alerts(entries, status) {
  if (entries.length) return h("ul.rows", entries.map((entry) => h("li.entry", { "data-key": entry.id }, h("div", entryMeta(entry), h("p.text.excerpt", entry.text)))));
  if (status.troubles.length) return h("p.note", "No alert is unread, but the trouble above goes on.");
  return empty("No open alerts", "Failures, crashes and ceilings that are reached show up here.");
}

function latest(runs) {
  if (!runs.length) return empty("No run has ended yet", "Open a schedule and choose Run now to try it.");
  return h("ul.rows.latest", runs.map((run) => h("li", { "data-key": run.cursor },
    h("span", badge(run.outcome)),
    h("span.clip", runLink(run.key, run.title), " ", source(run), " ", repeats(run), " ", h("span.muted", gist(run))),
    h("span.muted", ago(run.ended_at)))));
}

function inProgress(runs) {
  if (!runs.length) return h("p.note", "No run is in progress.");
  return h("ul.rows", runs.map((run) => h("li", { "data-key": run.key },
    h("span.clip", h("span.pulse"), runLink(run.key, run.title)),
    h("span.muted", [took(run), cost(run)].filter(Boolean).join(" · ")))));
}
