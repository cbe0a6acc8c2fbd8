// How an inbox entry reads, and a page of them that keeps still.

import { get, runPath } from "../api.js";
import { h } from "../dom.js";
import { excerpt, now, relative } from "../format.js";
import { markdown } from "../markdown.js";
import { ago, badge, seriesLink, toast } from "../widgets.js";

const SHORT = 240; // characters

export const entryPath = (entry) => `inbox/${encodeURIComponent(entry.id)}`;
export const isClaimed = (entry) => entry.claimed_by && Date.parse(entry.available_at) > now();

export function entryMeta(entry) {
  const notes = [
    ago(entry.created_at),
    entry.owner && `owner ${entry.owner}`,
    entry.session && `session ${entry.session}`,
    entry.receivers.length > 0 && `waits for ${entry.receivers.join(", ")}`,
    isClaimed(entry) && `claimed by ${entry.claimed_by}, free ${relative(entry.available_at)}`,
    entry.key && h("a", { href: `#/${runPath(entry.key)}` }, "its run"),
  ];
  return h("p.meta",
    badge(entry.cause ?? entry.kind),
    entry.series_id && seriesLink(entry.series_id, entry.title),
    notes.filter(Boolean).map((note) => h("span.muted", note)));
}

/** Gives a function that shows an entry's text. A long one starts as an excerpt, and a report opens as Markdown. */
export function entryTexts(page) {
  const opened = new Map();
  async function toggle(entry) {
    try {
      if (!opened.delete(entry.id)) opened.set(entry.id, entry.kind === "report" ? await get(`${entryPath(entry)}/text`) : null);
    } catch (error) {
      toast(error.message, { failed: true });
    }
    page.draw();
  }
  return (entry) => {
    if (entry.text.length <= SHORT && !entry.text.trim().includes("\n")) return h("p.text", entry.text);
    const isOpen = opened.has(entry.id);
    const whole = () => (opened.get(entry.id) ? markdown(opened.get(entry.id)) : h("p.text", entry.text));
    return [
      isOpen ? whole() : h("p.text.excerpt", entry.kind === "report" ? excerpt(entry.text, 3 * SHORT) : entry.text.slice(0, 3 * SHORT)),
      h("button.quiet.more", { "aria-expanded": String(isOpen), onclick: () => toggle(entry) }, isOpen ? "Show less" : "Read all"),
    ];
  };
}

/**
 * The rows of one page, newest first. While any of them is left, none moves: one that has gone keeps its
 * place, and those that arrive are only counted. Ids sort by age.
 */
export class SteadyRows {
  rows = [];
  arrived = 0;
  next = null; // the cursor of the page after these rows
  #steady = true;
  #merged;

  /** Takes in the server's page, once for each answer. */
  merge(answer) {
    if (answer === this.#merged) return;
    const { items, next } = (this.#merged = answer);
    const fresh = new Map(items.map((entry) => [entry.id, entry]));
    for (const row of this.rows) {
      const { id } = row.entry;
      row.entry = fresh.get(id) ?? row.entry;
      const isPushedOff = next && id < next; // the server's page, by newer ones
      row.gone = isPushedOff ? row.gone || row.acknowledged : !fresh.delete(id);
      row.acknowledged &&= row.gone;
      row.selected &&= !row.gone;
    }
    if (!this.#steady || this.rows.every((row) => row.gone)) {
      this.#steady = true;
      this.rows = items.map((entry) => ({ entry }));
      fresh.clear();
    }
    const last = this.rows.at(-1)?.entry.id;
    this.arrived = [...fresh.keys()].filter((id) => id > last).length;
    this.next = next || fresh.size > this.arrived ? last : null;
  }

  /** The next merge starts from the server's page. */
  restart() {
    this.#steady = false;
  }
}
