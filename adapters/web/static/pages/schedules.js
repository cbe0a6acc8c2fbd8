// The list of series. The server searches, filters and pages.

import { get } from "../api.js";
import { h } from "../dom.js";
import { absolute, count, dollars, plural, relative, words } from "../format.js";
import { ago, badge, empty, heading, meter, newButton, pager, seriesLink, statusBadge, strip, tabs, title } from "../widgets.js";

const COLUMNS = ["Schedule", "Session", "Status", "Next run", "Last run", "Recent", "Spent today"];

export function schedulesPage(page) {
  const filters = { search: page.params.get("search"), status: page.params.get("status") };
  return {
    async load() {
      const [list, status, budget] = await Promise.all([
        get("schedules", { limit: 50, ...filters, after: page.after }),
        get("status"),
        get("budgets/store"),
      ]);
      return { list, status, budget };
    },
    render: ({ list, status, budget }) => [
      heading("Schedules", newButton()),
      h(".toolbar", tabs(page, "status", statuses(status.series)), searchBox(page, filters.search)),
      h(".card", list.items.length ? table(list.items, budget) : nothing(filters.search || filters.status || page.after)),
      pager(page, list.next),
    ],
  };
}

function statuses({ broken, ...totals }) {
  totals.paused += broken;
  const all = Object.values(totals).reduce((sum, each) => sum + each, 0);
  const each = Object.entries(broken ? { ...totals, broken } : totals);
  return [["", "All", count(all)], ...each.map(([name, total]) => [name, words(name), count(total)])];
}

let typing;

function searchBox(page, value) {
  const oninput = ({ target }) => {
    clearTimeout(typing);
    typing = setTimeout(() => {
      if (!target.isConnected) return;
      history.replaceState(null, "", page.href({ search: target.value.trim(), after: "" }));
      page.navigate();
    }, 250);
  };
  return h("input", { type: "search", value, maxlength: 200, placeholder: "Search name, session or prompt", "aria-label": "Search", oninput });
}

function nothing(filtered) {
  if (filtered) return empty("No schedule matches", h("a", { href: "#/schedules" }, "Clear the search and filter"));
  return empty("No schedules yet", h("a", { href: "#/new" }, "Create the first one"), ", or run ", h("code", "wakeful schedule create"), ".");
}

function table(items, budget) {
  return h("table.schedules",
    h("thead", h("tr", COLUMNS.map((name) => h("th", { scope: "col" }, name)))),
    h("tbody", items.map((series) => row(series, budget))));
}

function row(series, budget) {
  const { schedule, next_run_at: next } = series;
  const pending = [[series.signals_waiting, "signal"], [series.backfill_left, "backfill run"]].filter(([number]) => number);
  const cells = [
    [seriesLink(series.id, title(series)), h("small", series.broken ?? series.description)],
    schedule.session ?? h("span.muted", destination(schedule)),
    statusBadge(series),
    [
      next ? relative(next) : h("span.muted", series.awaits ? "no set time" : "none"),
      series.waiting && h("span.warn", { title: series.waiting }, " · held"),
      next && h("small", absolute(next, schedule.tz)),
      pending.map(([number, noun]) => h("small", `${plural(number, noun)} waiting`)),
    ],
    series.last_outcome ? [badge(series.last_outcome), series.last_run_at && h("small", ago(series.last_run_at))] : h("span.muted", "not yet"),
    strip(series.recent),
    spend(series.usd_today, schedule.daily_budget?.usd, budget.daily.usd),
  ];
  return h("tr", { "data-key": series.id }, cells.map((cell, index) => h("td", { "data-label": COLUMNS[index] }, cell)));
}

function destination({ mode, target, mission }) {
  if (target === "ambient") return "inbox";
  return { task: "task board", monitor: "no agent", mission: `mission ${mission}` }[mode] ?? "new each run";
}

function spend(usd, own, shared) {
  if (own !== undefined) return [dollars(usd), h("span.muted", ` of ${dollars(own)}`), meter(usd, own)];
  return [dollars(usd), h("small", shared === undefined ? "no ceiling" : `of ${dollars(shared)} shared`)];
}
