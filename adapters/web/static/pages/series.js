// One series: its definition, next times and history, and what can be done to it.

import { get, send, seriesPath } from "../api.js";
import { h } from "../dom.js";
import { absolute, count, dollars, fieldText, label, plural, relative } from "../format.js";
import { ago, ask, badge, card, cost, empty, facts, gist, isForSignals, meter, outlook, pager, repeats, source, stat, statusBadge, strip, title, toast, took } from "../widgets.js";

const SOURCES = { signal: "a signal", after: "the end of another series' run", backfill: "a backfill" };

export function seriesPage(page) {
  const path = seriesPath(page.id);
  return {
    async load() {
      const [series, runs, forecast, status] = await Promise.all([
        get(path),
        get(`${path}/runs`, { limit: 20, after: page.after }),
        get(`${path}/forecast`),
        get("status"),
      ]);
      return { series, runs, forecast, status };
    },
    render: ({ series, runs, forecast }) => [
      h(".heading",
        h("div", h(".titled", h("h1", title(series)), statusBadge(series)), h("p.muted", series.description)),
        h(".actions", actions(page, series))),
      h("p.callout.bad", { hidden: !series.broken }, `This series is broken: ${series.broken}. Edit it to start afresh, or destroy it.`),
      h("p.callout.warn", { hidden: !series.waiting }, `The next run is held: ${series.waiting}.`),
      h("p.callout.plain", { hidden: !series.signals_waiting }, `Waiting for a run: ${plural(series.signals_waiting, "signal")}.`),
      h("p.callout.plain", { hidden: !series.backfill_left }, `A backfill has ${plural(series.backfill_left, "run")} to go.`),
      h(".stats", stats(series)),
      h(".columns",
        h(".stack", card("History", "", history(series, runs.items)), pager(page, runs.next, ["Newer", "Older"])),
        h(".stack", card("Definition", "", definition(series)), card("Next times", forecast.tz, outlook(forecast)))),
    ],
  };
}

function actions(page, series) {
  const path = seriesPath(series.id);
  const post = (verb, done, body) => page.act(send("POST", `${path}/${verb}`, body), done);
  const button = (name, onclick, kind = "") => h(`button${kind}`, { onclick }, name);
  const cancel = async () => {
    const detail = "It stops for good, and a run in progress is interrupted. Its history stays.";
    if (await ask({ question: `Cancel ${title(series)}?`, detail, action: "Cancel the series", danger: true })) post("cancel", "Cancelled.");
  };
  const destroy = async () => {
    const detail = "It is deleted with all of its history, and a run in progress is interrupted. This cannot be undone.";
    if (!(await ask({ question: `Destroy ${title(series)}?`, detail, action: "Destroy the series", danger: true }))) return;
    send("DELETE", path).then(() => {
      toast("Destroyed.");
      location.replace("#/schedules");
    }, (error) => toast(error.message, true));
  };
  const usable = !series.broken && series.status !== "archived";
  return [
    usable && button("Run now", () => post("run", "A run was asked for."), ".primary"),
    usable && series.status === "active" && button("Pause", () => post("pause", "Paused.")),
    usable && series.status === "paused" && button("Resume", () => post("resume", "Resumed.")),
    series.status !== "archived" && h("a.button", { href: `#/${path}/edit` }, "Edit"),
    usable && button("Cancel", cancel, ".danger"),
    button("Destroy", destroy, ".danger"),
  ];
}

function stats(series) {
  const { schedule, awaits, next_run_at: next } = series;
  const spent = (label, usd, ceiling) =>
    stat(label, [dollars(usd), ceiling !== undefined && h("small", ` of ${dollars(ceiling)}`)],
      ceiling === undefined ? h("small", "No ceiling of its own") : meter(usd, ceiling));
  return [
    next
      ? stat("Next run", relative(next), h("small", absolute(next, schedule.tz), awaits && `, or on ${awaits}`))
      : stat("Next run", awaits ? "No set time" : "None", h("small", awaits ? `Waits for ${awaits}` : `It is ${series.status}`)),
    stat("Recent runs", strip(series.recent), h("small", plural(series.iterations, "scheduled run"), series.remaining !== null && `, ${count(series.remaining)} to go`)),
    spent("Spent today", series.usd_today, schedule.daily_budget?.usd),
    spent("Spent in all", series.usd_total, schedule.total_budget?.usd),
  ];
}

function shown(name, value) {
  if (name === "any_of") return value.map((member) => h("p", Object.entries(member).map(([key, each]) => `${label(key)}: ${each}`).join(", ")));
  if (!name.endsWith("_budget")) return fieldText(name, value);
  const amounts = Object.entries(value).map(([unit, amount]) => (unit === "usd" ? dollars(amount) : plural(amount, unit.slice(0, -1))));
  return amounts.join(", ") || "no limit";
}

function definition(series) {
  const { prompt, name, ...fields } = series.schedule;
  const pairs = Object.entries(fields).map(([key, value]) => [label(key), shown(key, value)]);
  return [
    prompt && h("p.text.prompt", prompt),
    facts([...pairs, ["Made by", series.lineage && "an agent"], ["Created", absolute(series.created_at, fields.tz)], ["Id", h("code", series.id)]]),
  ];
}

function history(series, runs) {
  if (!runs.length) return empty("No runs yet", `Wait for ${series.awaits ?? "the next time"}, or choose Run now.`);
  const when = (time) => time && absolute(time, series.schedule.tz);
  return h("ul.history", runs.map((run) => h("li", { "data-key": `${run.key} ${run.cursor}` }, h("details",
    h("summary",
      h("span", badge(run.outcome)),
      h("span.muted", ago(run.started_at)),
      h("span.clip", source(run), " ", repeats(run), " ", gist(run)),
      h("span.muted.figure", run.outcome !== "skipped" && took(run)),
      h("span.figure", run.outcome !== "skipped" && cost(run))),
    run.reply && h("p.text.prompt", run.reply),
    facts([
      [["ok", "silent"].includes(run.outcome) ? "Remarks" : "Reason", run.reason && h("span.text", run.reason)],
      ["Source", SOURCES[run.source]],
      ["Due", run.manual ? "asked for by hand" : when(run.due_at)],
      ["Stands for", run.count > 1 && `${plural(run.count, isForSignals(run) ? "signal" : "occurrence")}, ${when(run.first_due_at)} to ${when(run.last_due_at)}`],
      ["Started", when(run.started_at)],
      ["Ended", when(run.ended_at)],
      ["Attempt", run.attempt > 1 && count(run.attempt)],
      ["Usage", run.steps > 0 && [plural(run.steps, "step"), run.tokens !== null && `, ${plural(run.tokens, "token")}`]],
      ["Session", run.session],
      ["Key", h("code", run.key)],
    ])))));
}
