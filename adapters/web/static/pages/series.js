// One series: its health, definition, next times and history, and what can be done to it.

import { get, runPath, send, seriesPath } from "../api.js";
import { h } from "../dom.js";
import { absolute, budgetText, count, exactDollars, fieldText, label, plural, relative, spentDollars } from "../format.js";
import { listed } from "../lists.js";
import { ask, budgetHref, button, card, empty, facts, healthBadge, meter, outlook, pager, stat, strip, title, tone } from "../widgets.js";
import { planBackfill, stopBackfill } from "./backfill.js";
import { stopRun } from "./run.js";
import { runRows } from "./runs.js";
import { sendSignal } from "./signals.js";

const LEADS = { broken: "Broken", failing: "Failing", stopped: "Stopped by a ceiling", waiting: "Waiting" };
const REPEATING = ["cron", "every", "calendar"];

export function seriesPage(page) {
  const path = seriesPath(page.id);
  return {
    async load() {
      const [series, runs, forecast, running] = await Promise.all([
        get(path),
        listed(page, `${path}/runs`, { limit: 20 }),
        get(`${path}/forecast`),
        page.after && get(`${path}/runs`, { limit: 20 }),
      ]);
      return { series, runs, forecast, running: (running ?? runs).items.find((run) => run.outcome === "running") };
    },
    render: ({ series, runs, forecast, running }) => [
      h(".heading",
        h("div", h(".titled", h("h1", title(series)), healthBadge(series)), h("p.muted", series.description)),
        h(".actions", actions(page, series, forecast.tz))),
      h(".notices", diagnosis(series), underWay(page, series, running), ownedByFile(series)),
      !series.broken && h(".stats", stats(series, runs.items)),
      h(".columns",
        h(".stack", card("History", "", history(series, runs)), pager(page, runs.next, ["Newer", "Older"])),
        h(".stack", card("Definition", "", definition(series)), !series.broken && card("Next times", forecast.tz, outlook(forecast)))),
    ],
  };
}

/** A run that waits to be tried again has no final outcome, but must not leave the last mark green. */
export const recentRuns = ({ recent, retrying }) => strip(retrying ? [...recent, "failed"] : recent);

/** For a series that has no next run to count down to. */
export function noNextRun({ health, awaits, status }) {
  if (health.skipped_for_good) return { when: "None", why: "Until its ceiling is raised" };
  if (awaits) return { when: "No set time", why: `Waits for ${awaits}` };
  if (status === "active" && health.state !== "finished") return { when: "Not known", why: `It is ${health.state}` };
  return { when: "None", why: `It is ${health.state}` };
}

function actions(page, series, tz) {
  const { schedule, status } = series;
  const path = seriesPath(series.id);
  const post = (verb, done) => page.act(() => send("POST", `${path}/${verb}`), done);
  const cancel = async () => {
    const detail = "It stops for good, and a run in progress is interrupted. Its history stays.";
    if (await ask({ question: `Cancel ${title(series)}?`, detail, action: "Cancel the series", danger: true })) post("cancel", "Cancelled.");
  };
  const destroy = async () => {
    const detail = "It is deleted with all of its history, and a run in progress is interrupted. This cannot be undone.";
    if (!(await ask({ question: `Destroy ${title(series)}?`, detail, action: "Destroy the series", danger: true }))) return;
    if (await page.act(() => send("DELETE", path), "Destroyed.")) location.replace("#/schedules");
  };
  const triggers = schedule.any_of ?? [schedule];
  const signals = triggers.map((trigger) => trigger.on_signal).filter(Boolean);
  const repeats = triggers.some((trigger) => REPEATING.some((kind) => kind in trigger));
  const usable = !series.broken && status !== "archived";
  return [
    usable && [
      button("Run now", () => post("run", "A run was asked for."), ".primary"),
      status === "active" && button("Pause", () => post("pause", "Paused.")),
      status === "paused" && button("Resume", () => post("resume", "Resumed.")),
      signals.map((name) => button(`Send “${name}”`, () => sendSignal(page, { name, owner: schedule.owner }), ".wraps")),
      repeats && status !== "paused" && button("Backfill", () => planBackfill(page, series, tz)),
    ],
    status !== "archived" && h("a.button", { href: `#/${path}/edit` }, "Edit"),
    usable && button("Cancel", cancel, ".danger"),
    button("Destroy", destroy, ".danger"),
  ];
}

/** `key` keeps each notice's buttons its own as other notices come and go. */
const notice = (key, color, text, ...controls) => h(`.callout.notice.${color}`, { "data-key": key }, h("div", text), h(".actions", controls));

function diagnosis({ health, schedule }) {
  const { state, reason, since, ceiling, scope } = health;
  const raise = scope && h("a.button", { href: budgetHref(scope) }, "See the ceiling");
  const explained = (lead, text, ...notes) => [h("strong", lead), h("p.lines.sentence", text), notes];
  const advice = state === "broken" && h("small", "Edit it to start afresh, or destroy it.");
  const lead = state in LEADS && [LEADS[state], since && ` since ${absolute(since, schedule.tz)}`];
  const apart = ceiling && state !== "stopped";
  return [
    reason && notice("health", lead ? tone(state) : "plain", explained(lead, reason, advice), !apart && raise),
    apart && notice("ceiling", "warn", explained(LEADS.stopped, ceiling), raise),
  ];
}

function underWay(page, series, running) {
  const { signals_waiting: signals, backfill_left: backfill } = series;
  const ofRun = (key, text) => notice(key, "accent", text,
    h("a.button", { href: `#/${runPath(key)}` }, "Open the run"),
    button("Stop the run", () => stopRun(page, key), ".danger"));
  return [
    running && ofRun(running.key, `A run is in progress. It started ${relative(running.started_at)}.`),
    series.retrying && ofRun(series.retrying, "A run waits to be tried again."),
    series.asked_for.map((key) => ofRun(key, "A run was asked for, and has not started.")),
    signals > 0 && notice("signals", "plain", `Waiting for a run: ${plural(signals, "signal")}.`),
    backfill > 0 && notice("backfill", "plain", `A backfill has ${plural(backfill, "run")} to go.`,
      button("Stop the backfill", () => stopBackfill(page, series), ".danger")),
  ];
}

function ownedByFile({ file }) {
  return file && notice("file", "plain", [
    "The file ", h("code", file), " owns this series. An edit made here lasts until its routine changes in that file and the file is applied.",
  ]);
}

function stats(series, runs) {
  const { schedule, awaits, unmetered_today: unmeteredToday } = series;
  const next = series.health.next_run_at;
  const unmeteredEver = unmeteredToday || runs.some((run) => run.ended_at && run.usd === null);
  const spent = (name, usd, unmetered, ceiling) => {
    const link = h("a", { href: budgetHref(`series:${series.id}`) }, ceiling === undefined ? "No dollar ceiling of its own" : "Ceilings");
    return stat(name, [spentDollars(usd, unmetered), ceiling !== undefined && h("small", ` of ${exactDollars(ceiling)}`)],
      ceiling !== undefined && meter(usd, ceiling), h("small", link));
  };
  const { when, why } = noNextRun(series);
  return [
    next ? stat("Next run", relative(next), h("small", absolute(next, schedule.tz), awaits && `, or on ${awaits}`)) : stat("Next run", when, h("small", why)),
    stat("Recent runs", recentRuns(series), h("small", plural(series.iterations, "scheduled run"), series.remaining !== null && `, ${count(series.remaining)} to go`)),
    spent("Spent today", series.usd_today, unmeteredToday, schedule.daily_budget?.usd),
    spent("Spent in all", series.usd_total, unmeteredEver, schedule.total_budget?.usd),
  ];
}

function definition(series) {
  const { prompt, name, ...fields } = series.schedule;
  const shown = (key, value) => {
    if (key === "any_of") return value.map((member) => h("p", Object.entries(member).map(([each, part]) => `${label(each)}: ${shown(each, part)}`).join(", ")));
    if (key === "metadata") return h("code.lines", series.metadata_text);
    if (["at", "start", "until"].includes(key)) return absolute(value, fields.tz);
    return key.endsWith("_budget") ? budgetText(value) : fieldText(key, value);
  };
  // The fields of a broken series are stand-ins.
  const pairs = series.broken ? [] : Object.entries(fields).map(([key, value]) => [label(key), shown(key, value)]);
  return [
    prompt && h("p.lines.prompt", prompt),
    facts([...pairs, ["Made by", series.lineage && "an agent"], ["Created", absolute(series.created_at, fields.tz)], ["Id", h("code", series.id)]]),
  ];
}

function history(series, { items, refusal }) {
  if (items.length) return runRows(items);
  if (refusal) return empty(refusal);
  return series.last_run_at || series.broken ? empty("No run is on record") : empty("No runs yet", `Wait for ${series.awaits ?? "the next time"}, or choose Run now.`);
}
