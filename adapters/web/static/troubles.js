// The store's troubles, each with a link to where it can be put right.

import { h } from "./dom.js";
import { budgetHref, levelTone } from "./widgets.js";

const REMEDIES = {
  failing: ["See which", "#/schedules?health=failing"],
  waiting: ["See which", "#/schedules?health=waiting"],
  broken: ["See which", "#/schedules?status=broken"],
  ceiling: ["See the ceilings", "#/budgets"],
  hold: ["Release", "#/system"],
  lane: ["See the lane", "#/system"],
  receiver: ["See the receiver", "#/system"],
};

/** The server puts commands in backticks. */
export const withCode = (text) => text.split(/`(wakeful [^`]*)`/).map((part, index) => (index % 2 ? h("code", part) : part));

export function remedy({ kind, scope }) {
  const [text, href] = scope ? ["Raise it", budgetHref(scope)] : (REMEDIES[kind] ?? ["See the nodes", "#/system"]);
  return h("a", { href }, text);
}

export function troubleList(troubles) {
  return troubles.length > 0 && h("ul.card.rows.troubles", { "aria-label": "Troubles", "data-key": "troubles" }, troubles.map((trouble) =>
    h("li", h(`span.state.${levelTone(trouble.level)}`, withCode(trouble.text)), remedy(trouble))));
}
