// Planning, starting and stopping a series' backfill.

import { dryRun, send, seriesPath } from "../api.js";
import { askFor } from "../asking.js";
import { h } from "../dom.js";
import { absolute, count, dollars, now, plural } from "../format.js";
import { ask, button, dialog, facts, title } from "../widgets.js";

const DAY_MS = 86_400_000;

/** As a `datetime-local` input has it, which is nearly how Swedish writes it. */
const wallTime = (time, timeZone) => new Date(time).toLocaleString("sv", { timeZone }).slice(0, 16).replace(" ", "T");

export async function planBackfill(page, series, tz) {
  const path = `${seriesPath(series.id)}/backfill`;
  const planned = await askFor({
    name: `Backfill ${title(series)}`,
    detail: `One run for each of its times in the span. Times are in ${tz}. Nothing starts until you have seen the plan.`,
    fields: [
      { name: "start", label: "From", type: "datetime-local", value: wallTime(now() - DAY_MS, tz), required: true },
      { name: "end", label: "To", type: "datetime-local", value: wallTime(now(), tz), required: true },
      { name: "which", label: "Which times", choices: { missing: "Those with no successful run", all: "All, even those that succeeded" } },
    ],
    action: "Show the plan",
    async submit({ start, end, which }) {
      const redo = which === "all";
      return { redo, plan: await dryRun(`${path}/plan`, { start, end, redo }) };
    },
  });
  if (!planned || !(await approve(planned.plan, series.health, tz))) return;
  // Only the span of the runs that were shown.
  const span = { start: planned.plan.due_times[0], end: planned.plan.due_times.at(-1), redo: planned.redo };
  page.act(() => send("POST", path, span), (started) => `Queued ${plural(started.due_times.length, "run")}.`);
}

function approve(plan, { ceiling }, tz) {
  const { due_times: times, usd_likely: likely, usd_most: most, followers } = plan;
  const leftOut = [[plan.succeeded, "that succeeded"], [plan.underway, "already running or waiting"], [plan.unknown, "whose records are gone"]];
  const some = times.length > 0;
  return dialog(some ? `Start ${plural(times.length, "run")}?` : "There is nothing to run", (close) => h("div",
    some && h("p.muted", "They go one at a time, behind live work."),
    facts([
      ["First", some && absolute(times[0], tz)],
      ["Last", times.length > 1 && absolute(times.at(-1), tz)],
      ["Left out", leftOut.filter(([number]) => number).map(([number, why]) => `${count(number)} ${why}`).join(", ")],
      ["Likely cost", some && (likely === null ? "unknown until a run is metered" : dollars(likely))],
      ["Run budgets", some && (most === null ? "none in dollars" : `${dollars(most)} in all`)],
      ["Held up", some && ceiling],
      ["Also", some && followers > 0 && `each run may wake ${count(followers, 500)} other series, whose cost comes on top`],
    ]),
    h(".actions", button("Go back", () => close()), some && button("Start the backfill", () => close(true), ".primary"))));
}

export async function stopBackfill(page, series) {
  const detail = "Its run in progress is interrupted, and the others do not start. The series goes on.";
  if (!(await ask({ question: "Stop the backfill?", detail, action: "Stop it", danger: true }))) return;
  page.act(() => send("POST", `${seriesPath(series.id)}/backfill/stop`), (stopped) => `Stopped. ${plural(stopped.count, "run")} will not start.`);
}
