// The times and the cost that saving the form would give.

import { dryRun, query } from "../../api.js";
import { h, patch } from "../../dom.js";
import { now } from "../../format.js";
import { outlook } from "../../widgets.js";
import { same } from "./controls.js";

const TYPING_MS = 300;
const FRESH_MS = 30_000; // times such as "in an hour" move on

/** `seriesId` is that of the series being edited, if one is. */
export function previewOf(entries, seriesId, showErrors) {
  const element = h("div");
  let answer, note, timer, asked, about;
  let freshUntil = 0;
  let showsErrors = true;

  async function askNow() {
    const mine = (asked = {});
    const faulty = entries.faulty();
    const body = entries.body();
    if (!entries.fields.prompt.state().trim()) body.prompt = "(not written yet)";
    if (!seriesId) delete body.name; // one that is taken would preview an update of its series
    let found, error;
    try {
      found = !faulty.length && (await dryRun(`preview${query({ series: seriesId })}`, body));
    } catch (thrown) {
      error = thrown;
    }
    if (mine !== asked) return;
    const isRefused = error && !error.inDoubt;
    answer = found;
    note = faulty.length ? "Fill in the rest to see when it runs."
      : isRefused ? "Correct the error to see when it runs." : error?.message;
    freshUntil = found ? Math.min(now() + FRESH_MS, ...found.next_times.map(Date.parse)) : error?.inDoubt ? 0 : Infinity;
    if (showsErrors) showErrors(isRefused ? error : null);
    draw();
  }

  function draw() {
    patch(element, h(answer ? "p.lead" : "p.note", { "aria-live": "polite" }, answer ? answer.description : note), answer && outlook(answer));
  }

  function dropQuestion() {
    clearTimeout(timer);
    asked = null;
    freshUntil = Infinity;
  }

  return {
    element,
    draw,
    /** Until the next change, so that it does not wipe out one that saving shows. */
    leaveErrors: () => (showsErrors = false),
    askSoon() {
      showsErrors = true;
      dropQuestion();
      timer = setTimeout(askNow, TYPING_MS);
    },
    /** Asks again if time has passed, or `facts` about the series have changed. */
    keepUp(facts) {
      if (same(facts, about) && now() < freshUntil) return;
      about = facts;
      dropQuestion();
      askNow();
    },
  };
}
