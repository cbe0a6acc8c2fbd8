// Every series' runs, by time, outcome, owner and lane.

import { runPath } from "../api.js";
import { h } from "../dom.js";
import { absolute, now, plural, spentDollars, words } from "../format.js";
import { choiceFilter, listed, textFilter } from "../lists.js";
import { ago, badge, cost, empty, gist, heading, pager, repeats, source, tabs, took } from "../widgets.js";

const HOUR_MS = 3_600_000;
const OUTCOMES = [
  ["", "Any"],
  ["failed,timed_out,crashed,over_budget", "Went wrong"],
  ...["running", "ok", "silent", "failed", "timed_out", "crashed", "over_budget", "cancelled", "skipped"].map((name) => [name, name === "ok" ? "OK" : words(name)]),
];

/** On the browser's clock, `days` from today. */
function atHour(hour, days = 0) {
  const date = new Date(now());
  return new Date(date.getFullYear(), date.getMonth(), date.getDate() + days, hour);
}

const typed = (text) => (text && Date.parse(text) ? new Date(text) : null);
const lastHours = (hours) => () => ({ start: new Date(now() - hours * HOUR_MS) });

const SPANS = new Map([
  ["", { name: "Any time", of: () => ({}) }],
  ["night", { name: "Last night", of: () => ({ start: atHour(18, -1), end: atHour(9) }) }],
  ["today", { name: "Today", of: () => ({ start: atHour(0) }) }],
  ["day", { name: "24 hours", of: lastHours(24) }],
  ["week", { name: "7 days", of: lastHours(7 * 24) }],
  ["between", { name: "Between…", of: (params) => ({ start: typed(params.get("start")), end: typed(params.get("end")) }) }],
]);

export function runsPage(page) {
  const when = page.params.get("when");
  const filters = Object.fromEntries(["outcome", "owner", "lane", "order"].map((name) => [name, page.params.get(name)]));
  return {
    async load() {
      const { start, end } = (SPANS.get(when) ?? SPANS.get("")).of(page.params);
      const list = await listed(page, "runs", { limit: 50, ...filters, start: start?.toISOString(), end: end?.toISOString() });
      return { list, start, end };
    },
    render: ({ list, start, end }, status) => [
      heading("Runs"),
      h(".toolbar", tabs(page, "when", [...SPANS].map(([value, { name }]) => [value, name]))),
      h(".filters",
        choiceFilter(page, "outcome", "Outcome", OUTCOMES),
        textFilter(page, "owner", "Owner", { placeholder: "Any", autocapitalize: "none" }),
        choiceFilter(page, "lane", "Lane", [["", "Any"], ...status.lanes.map(({ name }) => [name, name])]),
        choiceFilter(page, "order", "Sort", [["", "Newest first"], ["cost", "Dearest first"]]),
        when === "between" && [["start", "From"], ["end", "To"]].map(([name, text]) => textFilter(page, name, text, { type: "datetime-local" }))),
      h("section.card", { "aria-label": "Runs" },
        h("header.summary",
          h("h2", list.items.length > 0 && total(list.items, list.next || page.after)),
          h("span.muted", (start || end) && ["Started", start && ` from ${absolute(start)}`, end && ` until ${absolute(end)}`])),
        list.items.length ? runRows(list.items, { titled: true }) : nothing(list.refusal, page.params.size > 0)),
      pager(page, list.next),
    ],
  };
}

function total(runs, hasMore) {
  const usd = runs.reduce((sum, run) => sum + (run.usd ?? 0), 0);
  const spent = spentDollars(Number(usd.toFixed(9)), runs.some((run) => run.usd === null));
  return `${plural(runs.length, "run")}${hasMore ? " on this page" : ""} · ${spent}`;
}

function nothing(refusal, filtered) {
  if (refusal || filtered) return empty(refusal ?? "No run matches", h("a", { href: "#/runs" }, "Clear the filters"));
  return empty("No run is on record", "Runs are listed here as they start.");
}

/** Each row is a link to its run. `titled` rows also say whose run it is. */
export function runRows(runs, { titled = false } = {}) {
  const whose = (run) => h("span.whose",
    h("span.name.clip", run.title),
    h("small.clip", [run.owner, run.lane !== "default" && run.lane].filter(Boolean).join(" · ")));
  const row = (run) => h("a", { href: `#/${runPath(run.key)}` },
    h("span.outcome", badge(run.outcome)),
    titled && whose(run),
    h("span.when.muted", ago(run.started_at), titled && h("small", absolute(run.started_at))),
    h("span.gist.clip", source(run), " ", repeats(run), " ", gist(run)),
    h("span.took.muted.figure", run.outcome !== "skipped" && took(run)),
    h("span.cost.figure", run.outcome !== "skipped" && cost(run)));
  return h(titled ? "ul.runs.with-titles" : "ul.runs", runs.map((run) => h("li", { "data-key": `${run.key} ${run.cursor}` }, row(run))));
}
