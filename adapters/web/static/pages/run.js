// One run: its facts, its reply and its log.

import { get, runPath, send, seriesPath } from "../api.js";
import { h, patch } from "../dom.js";
import { absolute, count, plural, relative } from "../format.js";
import { markdown } from "../markdown.js";
import { ask, badge, button, card, cost, empty, facts, isForSignals, stat, title, tone, took } from "../widgets.js";
import { Log } from "./log.js";

const LIVE_MS = 750;
const SOURCES = { signal: "A signal", after: "Another series' run", backfill: "A backfill" };

const orNothing = (error) => (error.status === 404 ? null : Promise.reject(error));

export function runPage(page) {
  const seriesId = page.id.replace(/:\d+$/, "");
  const log = new Log();
  const reply = new Reply();
  let key = page.id;
  return {
    async load() {
      // The series goes first: a run that starts between the two requests is then found by the second.
      const series = await get(seriesPath(seriesId)).catch(orNothing);
      const { after } = log;
      const found = series && (await get(`${runPath(key)}/log`, { after }).catch(orNothing));
      const run = found?.run;
      if (run) {
        key = run.key; // the address may name a series, for its latest run
        log.add(after, found);
        await reply.load(run);
      }
      const waits = series?.retrying === key || (!run && series?.asked_for.includes(key));
      const live = waits || run?.outcome === "running";
      this.every = live ? LIVE_MS : undefined;
      return { series, run, waits, live };
    },
    render({ series, run, waits, live }) {
      if (!series) return [h("h1", "Run"), gone("Its series was destroyed, with all of its runs, or the address is wrong.")];
      const head = h(".heading",
        h("div",
          h(".titled", h("h1", `Run of ${title(series)}`), (run || waits) && badge(run?.outcome ?? "waiting")),
          h("p.muted", run ? absolute(run.started_at, series.schedule.tz) : key)),
        h(".actions",
          h("a.button", { href: `#/${seriesPath(series.id)}` }, "Open the series"),
          live && button("Stop", () => stopRun(page, key), ".danger")));
      if (!run) return [head, waits ? notStarted(series) : gone("It has expired from history, or joined the record of the silent or skipped runs after it.")];
      log.holdStill();
      return [h(".stack", head, h(".stats", stats(run)), h(".notices", remarks(run, waits))), reply.draw(), log.element, details(run, series)];
    },
  };
}

export async function stopRun(page, key) {
  const detail = "It is not tried again, and what it has spent stays booked. Its series goes on.";
  if (!(await ask({ question: "Stop this run?", detail, action: "Stop it", danger: true }))) return;
  page.act(() => send("POST", `${runPath(key)}/stop`), (run) => (run.outcome === "cancelled" ? "Stopped." : "It had ended already."));
}

const gone = (why) => h(".card", empty("This run is not on record", why));

function notStarted({ waiting }) {
  return h(".card", empty("This run was asked for, and has not started", waiting && `It waits: ${waiting}. `, "This page shows it once it starts."));
}

function stats(run) {
  const usage = [run.steps > 0 && plural(run.steps, "step"), run.tokens !== null && plural(run.tokens, "token")].filter(Boolean);
  const running = run.outcome === "running";
  return [
    stat("Started", relative(run.started_at), h("small", run.attempt > 1 && `Attempt ${count(run.attempt)}`)),
    stat(running ? "Running for" : "Took", took(run)),
    stat(running ? "Cost so far" : "Cost", cost(run) || "unknown", h("small", usage.join(", "))),
    stat("Started by", SOURCES[run.source] ?? (run.manual ? "Run now" : "Its schedule")),
  ];
}

function remarks({ outcome, reason }, waits) {
  const wentWell = ["ok", "silent", "running"].includes(outcome);
  return [
    waits && h("p.callout.accent", "This run waits to be tried again."),
    reason && h(`section.callout.${wentWell ? "plain" : tone(outcome)}`, h("h2", wentWell ? "Remarks" : "Reason"), h("p.lines", reason)),
  ];
}

function details(run, series) {
  const when = (time) => time && absolute(time, series.schedule.tz);
  return card("Details", "", facts([
    ["Due", !run.manual && when(run.due_at)],
    ["Stands for", run.count > 1 && `${plural(run.count, isForSignals(run) ? "signal" : "occurrence")}, ${when(run.first_due_at)} to ${when(run.last_due_at)}`],
    ["Started", when(run.started_at)],
    ["Ended", when(run.ended_at)],
    ["Owner", run.owner],
    ["Lane", run.lane],
    ["Session", run.session],
    ["Key", h("code", run.key)],
  ]));
}

/** A reply may be long, so it is drawn only when it changes, and not with the rest of the page. */
class Reply {
  #element = h("section.card.reply", { "aria-label": "Reply", hidden: true });
  #text = null;
  #tree = null;
  #plain = false;
  #changed = false;

  async load({ key, reply }) {
    if (reply === this.#text) return;
    this.#tree = await get(`${runPath(key)}/reply`);
    this.#text = reply;
    this.#changed = true;
  }

  draw() {
    if (!this.#changed) return this.#element;
    this.#changed = false;
    this.#element.hidden = !this.#text;
    patch(this.#element,
      h("header", h("h2", "Reply"), button(this.#plain ? "Formatted" : "Plain text", () => this.#toggle(), ".quiet")),
      this.#plain ? h("pre.lines", this.#text) : markdown(this.#tree));
    return this.#element;
  }

  #toggle() {
    this.#plain = !this.#plain;
    this.#changed = true;
    this.draw();
  }
}
