// The parts that several pages share.

import { runPath, seriesPath } from "./api.js";
import { h } from "./dom.js";
import { absolute, count, dollars, excerpt, now, relative, span, words } from "./format.js";

const TONES = {
  good: ["ok", "active", "recovered", "open"],
  bad: ["failed", "timed_out", "crashed", "broken", "alert", "failing", "error"],
  warn: ["over_budget", "skipped", "stopped", "held", "full", "ramping", "draining", "unhosted", "paused", "ceiling", "postponed", "backlog", "outage", "waiting", "unpriced"],
  accent: ["running", "report", "task"],
};

export const tone = (state) => Object.keys(TONES).find((name) => TONES[name].includes(state)) ?? "plain";
export const badge = (state) => h(`span.badge.${tone(state)}`, state === "ok" ? "OK" : words(state));
export const healthBadge = (series) => badge(series.health.state);
export const levelTone = (level) => ({ ok: "good", warning: "warn", bad: "bad" })[level] ?? "plain";
export const title = (series) => series.name ?? (series.schedule.prompt.trim().slice(0, 80) || series.id);
export const seriesLink = (id, text) => h("a.name", { href: `#/${seriesPath(id)}` }, text ?? id);
export const runLink = (key, ...text) => h("a.name", { href: `#/${runPath(key)}` }, text);
export const budgetHref = (scope) => `#/budgets/${encodeURIComponent(scope)}`;
export const ago = (time) => h("time", { datetime: time, title: absolute(time) }, relative(time));
export const empty = (heading, ...advice) => h(".empty", h("strong", heading), h("p", advice));
export const heading = (text, ...actions) => h(".heading", h("h1", text), h(".actions", actions));
export const newButton = () => h("a.button.primary", { href: "#/new" }, "New schedule");
export const button = (name, onclick, kind = "") => h(`button${kind}`, { type: "button", onclick }, name);
export const stat = (label, value, ...notes) => h(".card.stat", h("h2", label), h(".value", value), notes);

export function card(name, aside, ...body) {
  return h("section.card", { "aria-label": name }, h("header", h("h2", name), h("span.muted", aside)), body);
}

export function strip(outcomes, most = 12) {
  const shown = outcomes.slice(-most);
  const label = `Recent outcomes, oldest first: ${shown.map(words).join(", ") || "none"}`;
  const blanks = Array.from({ length: most - shown.length }, () => h("i"));
  const marks = shown.map((outcome) => h(`i.${tone(outcome)}`, { title: words(outcome) }));
  return h("span.strip", { role: "img", "aria-label": label }, blanks, marks);
}

export function meter(spent, ceiling) {
  const share = ceiling ? Math.min(spent / ceiling, 1) : 1;
  const level = share >= 1 ? "bad" : share >= 0.8 ? "warn" : "accent";
  return h(`span.meter.${level}`, h("i", { style: { width: `${share * 100}%` } }));
}

export function cost(run) {
  if (run.usd !== null) return dollars(run.usd) + (run.estimated ? " est." : "");
  return run.outcome === "running" ? "" : "unknown";
}

export function took(run) {
  return span(((run.ended_at ? Date.parse(run.ended_at) : now()) - Date.parse(run.started_at)) / 1000);
}

export function facts(pairs) {
  return h("dl.facts", pairs.filter(([, value]) => value).map(([name, value]) => h("div", h("dt", name), h("dd", value))));
}

/** A run's reason or reply in a line. The bare marker of a silent run says nothing that its outcome does not. */
export function gist(run) {
  const text = run.reason?.slice(0, 200) ?? excerpt(run.reply ?? "", 200);
  return text.trim() === "[SILENT]" ? "" : text;
}

/** Marks a run that neither a time nor a person started. */
export const source = (run) => run.source && h("span.badge.plain", run.source === "after" ? "Chain" : words(run.source));

/** Whether its `count` is of signals, and not of occurrences. */
export const isForSignals = (run) => ["signal", "after"].includes(run.source);

// Skips, silent checks and signals fold into one record. Any other ran once, for the occurrences that it missed.
export const repeats = (run) => run.count > 1 &&
  h("span.muted", isForSignals(run) || ["skipped", "silent"].includes(run.outcome) ? `×${count(run.count)}` : `+${count(run.count - 1)} missed`);

function whyNoTime({ state, reason, skipped_for_good: isStopped }) {
  if (state === "paused") return "It is paused.";
  if (state === "finished") return "Nothing is left to run.";
  if (isStopped) return "A ceiling stops it.";
  return (["waiting", "broken"].includes(state) && reason) || "It waits for a signal, or for a run to end.";
}

/** The next times and the cost, as the preview and the forecast give them. */
export function outlook({ next_times: times, tz, summary, health, later_by: laterBy }) {
  return [
    !times.length && h("p.note", h("strong", "No next time. "), whyNoTime(health)),
    laterBy > 0 && h("p.note", `Each may be up to ${span(laterBy)} later, because of its stagger.`),
    h("ol.rows.times", times.map((time) => h("li", h("span", absolute(time, tz)), h("span.muted", relative(time))))),
    h("p.note", summary),
  ];
}

/** Links through pages that are reached by cursor. The address keeps the cursors of the pages so far. */
export function pager(page, next, [back, forward] = ["Previous", "Next"]) {
  if (!next && !page.trail.length) return null;
  const link = (text, trail) =>
    trail ? h("a.button", { href: page.href({ after: trail.join(",") }) }, text) : h("button", { disabled: true }, text);
  return h("nav.pager", { "aria-label": "Pages" },
    h("span.muted", `Page ${page.trail.length + 1}`),
    link(back, page.trail.length > 0 && page.trail.slice(0, -1)),
    link(forward, next && [...page.trail, next]));
}

export function tabs(page, name, choices) {
  const current = page.params.get(name) ?? "";
  return h("nav.tabs", { "aria-label": words(name) }, choices.map(([value, label, total]) =>
    h("a", { href: page.href({ [name]: value, after: "" }), "aria-current": value === current && "true" },
      label, total && h("span.muted", total))));
}

let toastTimer;

export function toast(text, { failed = false, undo } = {}) {
  const box = document.getElementById("toast");
  box?.replaceChildren(h(failed ? "p.failed" : "p", text, undo && button("Undo", undo)));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => box?.replaceChildren(), failed || undo ? 15_000 : 3500);
}

/** Shows what `content(close)` gives. Resolves to what `close` was given, or after Escape to nothing. */
export function dialog(name, content) {
  const element = h("dialog.card", { "aria-label": name }, h("h2", name));
  let result;
  element.append(content((value) => {
    result = value;
    element.close();
  }));
  document.body.append(element);
  element.showModal();
  return new Promise((resolve) => {
    element.onclose = () => {
      element.remove();
      resolve(result);
    };
  });
}

/** Resolves to whether the user went ahead. Escape and the first button both decline. */
export async function ask({ question, detail, action, decline = "Go back", danger = false }) {
  return true === await dialog(question, (close) => h("div",
    h("p.muted", detail),
    h(".actions", button(decline, () => close()), button(action, () => close(true), danger ? ".primary.danger" : ".primary"))));
}
