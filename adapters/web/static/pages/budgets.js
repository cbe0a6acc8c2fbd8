// Every shared budget, and the page of one, where its ceilings are set.

import { ApiError, get, send, seriesPath } from "../api.js";
import { askFor } from "../asking.js";
import { h } from "../dom.js";
import { amount, budgetText, count, dollars, plural, reportedDollars } from "../format.js";
import { troubleList } from "../troubles.js";
import { budgetHref, button, card, heading, meter, pager, seriesLink, title } from "../widgets.js";

const EVERY_OWNER = "owner:*";
const UNITS = { usd: "Dollars", runs: "Runs", tokens: "Tokens", steps: "Steps" };
const WINDOWS = [
  { name: "daily", adjective: "daily", label: "Today", spent: "spent_today", ends: "Starts afresh at 00:00 UTC" },
  { name: "monthly", adjective: "monthly", label: "This month", spent: "spent_month", ends: "Starts afresh on the 1st, UTC" },
  { name: "total", adjective: "lifetime", label: "In all", spent: "spent_total", ends: "Never starts afresh" },
];
const ABOUT = {
  store: "Every run counts against these ceilings.",
  [EVERY_OWNER]: "Each owner gets these ceilings, wherever it has none of its own.",
  owner: "All of this owner's series count against these ceilings. One that it does not have itself comes from the default for owners.",
  mission: "All of this mission's series count against these ceilings.",
  series: "This series' runs count against these ceilings, and so do those of any series that it makes.",
};

const budgetPath = (scope) => `budgets/${encodeURIComponent(scope)}`;
const partsOf = (scope) => /^([^:]*):?(.*)$/s.exec(scope).slice(1);
const ceilingTroubles = (status) => status.troubles.filter((trouble) => trouble.kind === "ceiling");

/** Gives a function from a scope to its name, which asks for each series only once. */
function scopeNames() {
  const titles = new Map();
  return async (scope) => {
    const [kind, name] = partsOf(scope);
    if (kind !== "series") return { store: "The whole store", [EVERY_OWNER]: "Default for owners" }[scope] ?? `${kind === "owner" ? "Owner" : "Mission"} ${name}`;
    if (!titles.has(name)) titles.set(name, await get(seriesPath(name)).then(title, () => name));
    return titles.get(name);
  };
}

function spentText(balance, window, unit) {
  const spent = balance[window.spent];
  return unit === "usd" ? reportedDollars(spent, balance.unmetered_today) : count(spent[unit]);
}

/** One line for each ceiling, with how much of it is used. Dollars have a line with or without one. */
function usage(balance, window) {
  const limits = balance[window.name];
  if (balance.scope === EVERY_OWNER) return h("p", budgetText(limits));
  return Object.keys(UNITS).filter((unit) => unit === "usd" || unit in limits).map((unit) => h("div",
    spentText(balance, window, unit),
    h("span.muted", unit in limits ? ` of ${amount(unit, limits[unit])}` : " · no dollar ceiling"),
    unit in limits && meter(balance[window.spent][unit], limits[unit])));
}

export function budgetsPage(page) {
  const nameOf = scopeNames();
  return {
    async load() {
      const [list, everyOwner] = await Promise.all([get("budgets", { after: page.after }), get(budgetPath(EVERY_OWNER))]);
      const balances = list.items.filter(({ scope }) => scope !== EVERY_OWNER);
      if (!page.after) balances.splice(1, 0, everyOwner);
      return { next: list.next, rows: await Promise.all(balances.map(async (balance) => ({ balance, name: await nameOf(balance.scope) }))) };
    },
    render: ({ rows, next }, status) => [
      heading("Budgets", button("Find a budget", find)),
      troubleList(ceilingTroubles(status)),
      h("ul.card.rows.balances", { "data-key": "balances" }, rows.map(({ balance, name }) => h("li", { "data-key": balance.scope },
        h("a.name", { href: budgetHref(balance.scope) }, name),
        WINDOWS.map((window) => h("div", h("small", window.label), usage(balance, window)))))),
      pager(page, next),
    ],
  };
}

async function find() {
  const found = await askFor({
    name: "Find a budget",
    detail: "An owner or a mission can have ceilings before it has spent anything.",
    fields: [
      { name: "kind", label: "Budget of", choices: { owner: "An owner", mission: "A mission", series: "A series" } },
      { name: "scope", label: "Name", required: true },
    ],
    action: "Open",
    submit: ({ kind, scope = "" }) => get(budgetPath(`${kind}:${scope}`)),
  });
  if (found) location.hash = budgetHref(found.scope);
}

export function budgetPage(page) {
  const nameOf = scopeNames();
  const [kind, id] = partsOf(page.id);
  return {
    load: () => Promise.all([get(budgetPath(page.id)), nameOf(page.id)]),
    render: ([balance, name], status) => [
      h("div",
        h("h1", kind === "series" ? ["Budget of ", seriesLink(id, name)] : name),
        h("p.muted", ABOUT[page.id] ?? ABOUT[kind])),
      h(".windows", { "data-key": "windows" }, WINDOWS.map((window) => card(window.label, window.ends, h(".usage",
        usage(balance, window),
        button(`Set the ${window.adjective} ceiling`, () => setCeiling(page, balance, window)))))),
      balance.reserved.usd > 0 && h("p.muted", `Runs in progress have reserved ${dollars(balance.reserved.usd)} more.`),
      balance.unmetered_today > 0 && h("p.muted", `${plural(balance.unmetered_today, "call")} today had no known cost.`),
      ceilingTroubles(status).filter(({ scope }) => scope === balance.scope).map(({ text }) => h("p.callout.warn", text)),
    ],
  };
}

async function setCeiling(page, balance, window) {
  const limits = balance[window.name];
  const plain = (number) => number?.toLocaleString("en-US", { useGrouping: false, maximumFractionDigits: 9 });
  const saved = await askFor({
    name: `Set the ${window.adjective} ceiling`,
    detail: "It takes effect at once. An empty field means no limit.",
    fields: Object.entries(UNITS).map(([name, label]) => ({ name, label, value: plain(limits[name]), placeholder: "No limit" })),
    action: "Save",
    submit: (values) => send("PATCH", budgetPath(balance.scope), { [window.name]: values }).catch((error) => {
      throw aboutUnit(error, window);
    }),
  });
  if (saved) page.changed(`The ${window.adjective} ceiling is now ${budgetText(saved[window.name])}.`);
}

/** The server names the window and then the unit, as in "daily: usd: …". */
function aboutUnit(error, window) {
  const message = error.message.replace(`${window.name}: `, "");
  return new ApiError(error.status, { error: message, field: message.split(":")[0] });
}
