// Alerts, reports, tasks and ambient entries that nobody has acknowledged.

import { get, send } from "../api.js";
import { h } from "../dom.js";
import { count, now, relative } from "../format.js";
import { ago, ask, badge, empty, heading, pager, seriesLink, tabs } from "../widgets.js";

const KINDS = { alert: "Alerts", report: "Reports", task: "Tasks", ambient: "Ambient" };

const isWork = (entry) => entry.kind === "task" || entry.kind === "ambient";

export function inboxPage(page) {
  return {
    async load() {
      const filter = { kind: page.params.get("kind"), order: "newest", after: page.after };
      const [list, status] = await Promise.all([get("inbox", filter), get("status")]);
      return { list, status };
    },
    render({ list, status }) {
      const ids = list.items.filter((entry) => !isWork(entry)).map((entry) => entry.id);
      const onclick = () => page.act(send("POST", "inbox/ack", { ids }), "Acknowledged.");
      return [
        heading("Inbox", ids.length > 1 && h("button", { onclick }, `Acknowledge ${ids.length} alerts and reports`)),
        h(".toolbar", tabs(page, "kind", [["", "All"], ...Object.entries(KINDS).map(([kind, name]) => [kind, name, count(status.inbox[kind], 10_000)])])),
        h(".card", list.items.length
          ? h("ul.rows", list.items.map((entry) => entryRow(page, entry)))
          : empty("Nothing waits here", "Alerts, reports and tasks arrive here, and stay until a receiver takes them or you acknowledge them.")),
        pager(page, list.next, ["Newer", "Older"]),
      ];
    },
  };
}

export function entryRow(page, entry) {
  const path = `inbox/${encodeURIComponent(entry.id)}`;
  const claimed = entry.claimed_by && Date.parse(entry.available_at) > now();
  const acknowledge = async () => {
    const question = { question: "Mark this as done?", detail: "It leaves the inbox, so no worker will take it.", action: "Mark as done" };
    if (!isWork(entry) || (await ask(question))) page.act(send("POST", `${path}/ack`), "Acknowledged.");
  };
  return h("li.entry", { "data-key": entry.id },
    h("div",
      h("p.meta",
        badge(entry.cause ?? entry.kind),
        entry.series_id && seriesLink(entry.series_id, entry.name),
        entry.owner && h("span.muted", `owner ${entry.owner}`),
        entry.session && h("span.muted", `session ${entry.session}`),
        h("span.muted", ago(entry.created_at)),
        entry.receivers.length > 0 && h("span.muted", `waits for ${entry.receivers.join(", ")}`),
        claimed && h("span.muted", `claimed by ${entry.claimed_by}, free ${relative(entry.available_at)}`)),
      h("p.text", entry.text),
      entry.error && h("p.error", `Not sent to ${entry.error}`)),
    h(".actions",
      claimed && h("button.quiet", { onclick: () => page.act(send("POST", `${path}/release`), "Released.") }, "Release"),
      h("button.quiet", { onclick: acknowledge }, "Acknowledge")));
}
