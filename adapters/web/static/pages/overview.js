// Whether it is running, what comes next, what it has cost and what needs attention.

import { get } from "../api.js";
import { h } from "../dom.js";
import { absolute, count, dollars, formatted, plural, relative, span } from "../format.js";
import { ago, badge, card, cost, empty, gist, heading, meter, newButton, repeats, seriesLink, source, stat, took } from "../widgets.js";
import { entryRow } from "./inbox.js";

const HOUR = 3_600_000;
const DAY = 24 * HOUR;
const DAYS_SHOWN = 14;

export function overviewPage(page) {
  return {
    load: () => get("overview"),
    render: (data) => [
      heading("Overview", newButton()),
      h(".stats", stats(data)),
      card("Next 24 hours", "The series that run soonest", timeline(data)),
      h(".columns",
        h(".stack",
          card("Open alerts", data.alerts.length > 0 && h("a", { href: "#/inbox?kind=alert" }, `${count(data.status.inbox.alert, 10_000)} in the inbox`), alerts(page, data)),
          card("Latest runs", "", latest(data.recent))),
        h(".stack",
          card("Spend by day", "UTC", spendByDay(data)),
          card("In progress", data.status.runs_in_progress > data.running.length && `${count(data.status.runs_in_progress)} in all`, inProgress(data.running)),
          card("Receivers", "", receivers(data.status)),
          card("Nodes", "", nodes(data.status)))),
    ],
  };
}

function state({ status, trouble }) {
  if (trouble) return ["bad", status.problem ? "Failing" : "Stalled", trouble];
  if (status.on_hold) return ["warn", "Held", ["Nothing starts until ", h("code", "wakeful release"), "."]];
  if (status.nodes.length && status.nodes.every((node) => node.draining)) return ["warn", "Draining", "Runs are finishing, and nothing new starts."];
  if (!status.running) return ["warn", "Not running", ["Nothing fires until you start ", h("code", "wakeful serve"), "."]];
  const stopped = status.lanes.map(stoppage).filter(Boolean);
  if (stopped.length) return ["warn", "Held up", stopped.join(" · ")];
  if (status.behind >= 5) return ["warn", "Behind", `By ${span(status.behind)}, with ${count(status.due, 10_000)} due`];
  const failing = status.receivers.filter((receiver) => receiver.error).map((receiver) => receiver.name);
  if (failing.length) return ["warn", "Not delivering", `Runs are on time, but nothing is reaching ${failing.join(", ")}`];
  return ["good", "Running", "On time"];
}

function stoppage({ name, state, reason, behind }) {
  if (state === "paused" || state === "ramping") return `Lane ${name} is ${state} because of an outage: ${reason}`;
  if (state === "held") return `Lane ${name} is held`;
  return state !== "open" && behind >= 5 && `Behind by ${span(behind)}: ${reason}`;
}

function waiting(status) {
  const causes = Object.entries(status.waiting).map(([cause, number]) => `${count(number, 10_000)} (${cause})`);
  return causes.length > 0 && h("small", `Waiting: ${causes.join(" · ")}`);
}

function stats(data) {
  const { status, budget } = data;
  const [tone, word, note] = state(data);
  const ceiling = budget.daily.usd;
  const others = ["paused", "completed", "broken"].filter((name) => status.series[name]);
  const next = status.next_run_at;
  return [
    stat("Scheduler", h(`span.state.${tone}`, word), h("small", note), waiting(status)),
    stat("Next run", next ? relative(next) : status.series.active ? "No set time" : "None", h("small", next ? absolute(next) : "No series has a next time")),
    stat("Active schedules", count(status.series.active), h("small", others.map((name) => `${count(status.series[name])} ${name}`).join(" · ") || "None paused")),
    stat("Spent today",
      [dollars(budget.spent_today.usd), h("small", ceiling === undefined ? " no ceiling" : ` of ${dollars(ceiling)}`)],
      ceiling !== undefined && meter(budget.spent_today.usd, ceiling),
      budget.unmetered_today > 0 && h("small", `and ${plural(budget.unmetered_today, "call")} of unknown cost`)),
  ];
}

function timeline({ status, timeline: lanes = [], due_by_hour: due }) {
  if (!lanes.length) return empty("Nothing is due in the next 24 hours", h("a", { href: "#/new" }, "Create a schedule"), ", or resume one.");
  const start = Date.parse(status.now);
  const at = (time) => ({ left: `${(Math.max(new Date(time) - start, 0) / DAY) * 100}%` });
  const firstHour = new Date(start).setMinutes(60, 0, 0);
  const hours = Array.from({ length: 23 }, (_, index) => firstHour + index * HOUR).filter((time) => new Date(time).getHours() % 3 === 0);
  const track = (label, marks) => h(".track", { role: "img", "aria-label": label }, hours.map((time) => h("b", { style: at(time) })), marks);
  const total = due.reduce((sum, each) => sum + each, 0);
  const most = Math.max(...due);
  return h(".timeline",
    lanes.map((lane) => h(".lane", { "data-key": lane.series_id },
      seriesLink(lane.series_id, lane.name),
      track(lane.description, lane.times.map((time) =>
        h(lane.dense ? "i.dense" : "i", { style: at(time), title: lane.dense ? lane.description : absolute(time) }))))),
    total > lanes.length && h(".lane",
      h("span.muted", "Next runs of all series"),
      track(`${count(total)} or more series run in the next 24 hours`, due.map((number, index) => number > 0 &&
        h("u", { style: { ...at(start + index * HOUR), height: `${15 + (75 * number) / most}%` }, title: `${count(number, 1000)} next due in this hour` })))),
    h(".lane.axis", h("small", Intl.DateTimeFormat().resolvedOptions().timeZone), h("div", hours.map((time) => h("span", { style: at(time) }, formatted(time, { hour: "2-digit", minute: "2-digit" }))))));
}

function spendByDay({ status, budget }) {
  const days = Array.from({ length: DAYS_SHOWN }, (_, index) => new Date(Date.parse(status.now) - (DAYS_SHOWN - 1 - index) * DAY));
  const amounts = days.map((day) => budget.days[day.toISOString().slice(0, 10)] ?? { usd: 0, runs: 0 });
  const most = Math.max(...amounts.map(({ usd }) => usd));
  if (!most) return empty("No spend reported", "Costs appear here once your agent calls ", h("code", "wake.spend"), ".");
  const date = (day) => formatted(day, { month: "short", day: "numeric", timeZone: "UTC" });
  const total = amounts.reduce((sum, { usd }) => sum + usd, 0);
  return h(".chart",
    h("ol", amounts.map(({ usd, runs }, index) => {
      const label = `${date(days[index])}: ${dollars(usd)}, ${plural(runs, "run")}`;
      return h("li", { title: label, "aria-label": label }, h("i", { style: { height: `${(usd / most) * 100}%` } }));
    })),
    h("p.muted", h("span", date(days[0])), h("span", `${dollars(total)} in all, peak ${dollars(most)}`), h("span", "Today")));
}

function alerts(page, data) {
  if (!data.alerts.length) return empty("All quiet", "Failures, crashes and ceilings that are reached show up here.");
  return h("ul.rows", data.alerts.map((entry) => entryRow(page, entry)));
}

function latest(runs) {
  const ended = runs.filter((run) => run.outcome !== "running");
  if (!ended.length) return empty("No run has ended yet", "Open a schedule and choose Run now to try it.");
  return h("ul.rows.latest", ended.map((run) => h("li", { "data-key": run.cursor },
    h("span", badge(run.outcome)),
    h("span.clip", seriesLink(run.series_id, run.name), " ", source(run), " ", repeats(run), " ", h("span.muted", gist(run))),
    h("span.muted", ago(run.started_at)))));
}

function inProgress(runs) {
  if (!runs.length) return h("p.note", "No run is in progress.");
  return h("ul.rows", runs.map((run) => h("li", { "data-key": run.key },
    h("span.clip", h("span.pulse"), seriesLink(run.series_id, run.name)),
    h("span.muted", [took(run), cost(run)].filter(Boolean).join(" · ")))));
}

function receivers(status) {
  if (!status.receivers.length) return h("p.note", "There is none, so reports and alerts wait in the ", h("a", { href: "#/inbox" }, "inbox"), ".");
  return h("ul.rows", status.receivers.map(({ name, error, waiting, failing_since: since, next_try_at: next }) => h("li.entry", { "data-key": name },
    h("div",
      h("p.meta", name, error && h("span.muted", [`${count(waiting)} waiting`, since && `first failed ${relative(since)}`, next && `next try ${relative(next)}`].filter(Boolean).join(" · "))),
      error && h("p.error", error)),
    h("span", badge(error ? "failed" : "ok")))));
}

function nodes(status) {
  if (!status.nodes.length) return h("p.note", "No process has signed on to fire this store's schedules.");
  return h("ul.rows", status.nodes.map((node) => h("li", { "data-key": node.id },
    h("span.clip", node.host, h("span.muted", ` pid ${node.pid}`)),
    h("span.muted", `${count(node.running)} of ${plural(node.max_concurrent_runs, "slot")}${node.draining ? " · draining" : ""} · started ${relative(node.started_at)}`))));
}
