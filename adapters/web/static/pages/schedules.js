// The list of series. The server searches, filters, sorts and pages.

import { get } from "../api.js";
import { h } from "../dom.js";
import { absolute, count, exactDollars, plural, relative, spentDollars, words } from "../format.js";
import { choiceFilter, listed, textFilter } from "../lists.js";
import { ago, empty, heading, healthBadge, meter, newButton, pager, seriesLink, tabs, title } from "../widgets.js";
import { noNextRun, recentRuns } from "./series.js";

const COLUMNS = ["Schedule", "Health", "Next run", "Recent", "Session", "Spent today"];
const ORDERS = [["", "Oldest first"], ["newest", "Newest first"], ["name", "Name"], ["next", "Next run"]];

export function schedulesPage(page) {
  const filters = Object.fromEntries(["search", "health", "status"].map((name) => [name, page.params.get(name)]));
  return {
    async load() {
      const [list, budget] = await Promise.all([
        listed(page, "schedules", { limit: 50, ...filters, order: page.params.get("order") }),
        get("budgets/store"),
      ]);
      return { list, budget };
    },
    render: ({ list, budget }, status) => [
      heading("Schedules", newButton()),
      h(".toolbar.filtering",
        tabs(page, "health", [["", "All"], ["failing", "Failing", status.failing && count(status.failing, 10_000)], ["waiting", "Waiting"]]),
        h(".filters",
          textFilter(page, "search", "Search", { type: "search", placeholder: "Name, session or prompt" }),
          choiceFilter(page, "status", "Status", statuses(status.series)),
          choiceFilter(page, "order", "Sort", ORDERS))),
      h(".card", list.items.length ? table(list.items, budget) : nothing(list.refusal, Object.values(filters).some(Boolean))),
      pager(page, list.next),
    ],
  };
}

function statuses({ broken, ...totals }) {
  totals.paused += broken;
  const all = Object.values(totals).reduce((sum, each) => sum + each, 0);
  const each = Object.entries(broken ? { ...totals, broken } : totals);
  return [["", `Any (${count(all)})`], ...each.map(([name, total]) => [name, `${words(name)} (${count(total)})`])];
}

function nothing(refusal, filtered) {
  if (refusal || filtered) return empty(refusal ?? "No schedule matches", h("a", { href: "#/schedules" }, "Clear the search and filters"));
  return empty("No schedules yet", h("a", { href: "#/new" }, "Create the first one"), ", or run ", h("code", "wakeful schedule create"), ".");
}

function table(items, budget) {
  return h("table.schedules",
    h("thead", h("tr", COLUMNS.map((name) => h("th", { scope: "col" }, name)))),
    h("tbody", items.map((series) => row(series, budget))));
}

function row(series, budget) {
  const { schedule, health } = series;
  const cells = [
    [seriesLink(series.id, title(series)), h("small", series.description), series.file && h("small", { title: series.file }, "Owned by a file")],
    [healthBadge(series), health.reason && h("small.brief", health.reason)],
    ...[
      nextRun(series),
      [recentRuns(series), h("small", series.last_run_at ? ["last ran ", ago(series.last_run_at)] : "has not run")],
      schedule.session ?? h("span.muted", destination(schedule)),
      spend(series, budget.daily.usd),
    ].map((cell) => (series.broken ? h("span.muted", "unknown") : cell)),
  ];
  return h("tr", { "data-key": series.id }, cells.map((cell, index) => h("td", { "data-label": COLUMNS[index] }, cell)));
}

function nextRun(series) {
  const next = series.health.next_run_at;
  const pending = [[series.signals_waiting, "signal"], [series.backfill_left, "backfill run"]].filter(([number]) => number);
  return [
    next ? [relative(next), h("small", absolute(next, series.schedule.tz))] : h("span.muted", noNextRun(series).when),
    pending.map(([number, noun]) => h("small", `${plural(number, noun)} waiting`)),
  ];
}

function destination({ mode, target, mission }) {
  if (target === "ambient") return "inbox";
  return { task: "task board", monitor: "no agent", mission: `mission ${mission}` }[mode] ?? "new each run";
}

function spend({ usd_today: usd, unmetered_today: unmetered, schedule }, shared) {
  const spent = spentDollars(usd, unmetered);
  const own = schedule.daily_budget?.usd;
  if (own !== undefined) return [spent, h("span.muted", ` of ${exactDollars(own)}`), meter(usd, own)];
  return [spent, h("small", shared === undefined ? "no ceiling" : `of ${exactDollars(shared)} shared`)];
}
