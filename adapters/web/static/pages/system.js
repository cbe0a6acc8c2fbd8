// What carries the runs out: the store's hold, the lanes, the receivers and the nodes.

import { send } from "../api.js";
import { h } from "../dom.js";
import { count, plural, relative, span } from "../format.js";
import { badge, button, card, heading } from "../widgets.js";

export function systemPage(page) {
  return {
    load() {}, // the store's status is all that it shows
    render: (_, status) => [
      heading("System"),
      h(".columns",
        h(".stack",
          card("Store", "", h("ul.rows", store(page, status))),
          card("Lanes", "", rowsOr(status.lanes.map((each) => lane(page, each, status)), "No scheduler has named an agent yet."))),
        h(".stack",
          card("Receivers", "", rowsOr(status.receivers.map(receiver), "There is none, so reports and alerts wait in the ", h("a", { href: "#/inbox" }, "inbox"), ".")),
          card("Nodes", "", rowsOr(status.nodes.map(node), "No process fires this store's schedules. Start ", h("code", "wakeful serve"), " with an agent.")))),
    ],
  };
}

const rowsOr = (rows, ...nothing) => (rows.length ? h("ul.rows", rows) : h("p.note", nothing));

function row({ key, name, state, notes, problem, action }) {
  return h("li.part", { "data-key": key ?? name },
    h("div",
      h("p.meta", h("strong", name), state && badge(state)),
      h("p.muted", notes.filter(Boolean).join(" · ")),
      problem && h("p.error", problem)),
    action);
}

function holdButton(page, { name, isHeld, body }) {
  const verb = isHeld ? "Release" : "Hold";
  const done = isHeld ? "Released. Each series that fell due fires once." : "Held. Runs in progress go on.";
  const onclick = () => page.act(() => send("POST", isHeld ? "release" : "hold", body), done);
  return h(isHeld ? "button.primary" : "button", { "aria-label": `${verb} ${name}`, onclick }, verb);
}

function store(page, status) {
  const waiting = Object.entries(status.waiting).map(([cause, number]) => `${count(number, 10_000)} waiting (${cause})`);
  return row({
    name: status.on_hold ? "Nothing starts until it is released" : "Runs may start",
    state: status.on_hold && "held",
    notes: [`${plural(status.runs_in_progress, "run")} in progress`, backlog(status), ...waiting],
    problem: status.problem ?? status.stalled,
    action: holdButton(page, { name: "the store", isHeld: status.on_hold, body: {} }),
  });
}

const backlog = ({ due, behind }) => due > 0 && `${count(due, 10_000)} due, the oldest for ${span(behind)}`;

// While the store is held every lane shows as held, so its own hold cannot be told.
function lane(page, { name, state, reason, running, limit, rate, free, ...queue }, status) {
  return row({
    name,
    state,
    notes: [`${count(running)}${limit === null ? "" : ` of ${count(limit)}`} running`, rate && `starts ${rate} at most`, free && "spends nothing", backlog(queue), reason],
    action: !status.on_hold && holdButton(page, { name: `lane ${name}`, isHeld: state === "held", body: { lane: name } }),
  });
}

function receiver({ name, error, waiting, failing_since: since, next_try_at: next }) {
  return row({
    name,
    state: error ? "failing" : "ok",
    notes: [`${count(waiting)} waiting`, since && `first failed ${relative(since)}`, next && `next try ${relative(next)}`],
    problem: error,
  });
}

function node({ id, host, pid, running, max_concurrent_runs: slots, started_at: started, agents, draining }) {
  return row({
    key: id,
    name: host,
    state: draining && "draining",
    notes: [`pid ${pid}`, `${count(running)} of ${plural(slots, "slot")} in use`, `started ${relative(started)}`, agents.length > 0 && `hosts ${agents.join(", ")}`],
  });
}
