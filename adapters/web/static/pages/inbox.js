// Alerts, reports, tasks and ambient entries that nobody has acknowledged.

import { send } from "../api.js";
import { askFor } from "../asking.js";
import { h } from "../dom.js";
import { count, now, plural } from "../format.js";
import { listed } from "../lists.js";
import { button, empty, heading, pager, tabs } from "../widgets.js";
import { SteadyRows, entryMeta, entryPath, entryTexts, isClaimed } from "./entries.js";

const KINDS = { alert: "Alerts", report: "Reports", task: "Tasks", ambient: "Ambient" };
const AGES = { 0: "All of them", 1: "Older than a day", 7: "Older than a week", 30: "Older than 30 days" }; // by days
const DAY = 86_400_000;

const idsOf = (rows) => rows.map((row) => row.entry.id);
const isWork = (entry) => entry.kind === "task" || entry.kind === "ambient";

export function inboxPage(page) {
  const kind = page.params.get("kind");
  const list = new SteadyRows();
  const textOf = entryTexts(page);

  async function restore(rows) {
    await send("POST", "inbox/restore", { ids: idsOf(rows) });
    for (const row of rows) Object.assign(row, { gone: false, acknowledged: false });
    if (!rows.every((row) => list.rows.includes(row))) list.restart();
  }

  // The next answer shows whether they have gone, so one whose own answer was lost can be undone too.
  function acknowledge(rows) {
    const change = () => send("POST", "inbox/ack", { ids: idsOf(rows), undoable: true }).finally(() => {
      for (const row of rows) row.acknowledged = true;
    });
    page.act(change, rows.length > 1 ? `Acknowledged ${count(rows.length)}.` : "Acknowledged.", { undo: () => restore(rows) });
  }

  async function clearReports() {
    const opened = now();
    const cleared = await askFor({
      name: "Clear old reports",
      detail: "They are acknowledged, on every page. Alerts and tasks stay.",
      fields: [{ name: "days", label: "Which reports", choices: AGES, value: "1" }],
      action: "Clear",
      submit: ({ days }) => send("POST", "inbox/clear", { kind: ["report"], before: new Date(opened - days * DAY) }),
    });
    if (!cleared) return;
    const undo = () => send("POST", "inbox/restore", { undo: cleared.undo }).then(() => list.restart());
    list.restart();
    page.changed(`Cleared ${plural(cleared.count, "report")}.`, { undo: cleared.count > 0 && undo });
  }

  function checkbox(rows, label) {
    const onchange = ({ target }) => {
      for (const row of rows) row.selected = target.checked;
      page.draw();
    };
    const checked = rows.length > 0 && rows.every((row) => row.selected);
    return h("input", { type: "checkbox", "aria-label": label, checked, disabled: !rows.length, onchange });
  }

  function selection() {
    const left = list.rows.filter((row) => !row.gone);
    const selected = left.filter((row) => row.selected);
    const showArrived = () => {
      list.restart();
      page.refresh();
    };
    // Among other kinds, a task is not swept up unseen, since no worker would then take it.
    return h(".selection",
      h("label", checkbox(left.filter((row) => kind || !isWork(row.entry))), h("span.clip", "Select all")),
      h("button", { disabled: !selected.length, onclick: () => acknowledge(selected) }, selected.length ? `Acknowledge ${selected.length}` : "None selected"),
      list.arrived > 0 && button(`${count(list.arrived, 50)} new`, showArrived, ".primary"));
  }

  // Always two places, so that the focus goes from Acknowledge to Undo and back.
  function actions(row) {
    const undo = () => page.act(() => restore([row]), "Undone.");
    if (row.gone) return row.acknowledged ? [h("span", "Done"), button("Undo", undo, ".quiet")] : h("span", "Taken elsewhere");
    return [h("span", claimButton(page, row.entry)), button("Acknowledge", () => acknowledge([row]), ".quiet")];
  }

  const item = (row) => h(row.gone ? "li.entry.gone" : "li.entry", { "data-key": row.entry.id },
    checkbox(row.gone ? [] : [row], `Select: ${row.entry.text.slice(0, 60)}`),
    h("div", entryMeta(row.entry), textOf(row.entry), row.entry.error && h("p.error", `Not sent to ${row.entry.error}`)),
    h(".actions", actions(row)));

  return {
    load: () => listed(page, "inbox", { kind, order: "newest" }),
    render(fresh, status) {
      list.merge(fresh);
      return [
        heading("Inbox", h("button", { disabled: !status.inbox.report, onclick: clearReports }, "Clear old reports")),
        h(".toolbar", tabs(page, "kind", [["", "All"], ...Object.entries(KINDS).map(([each, name]) => [each, name, count(status.inbox[each], 10_000)])])),
        h(".card", list.rows.length
          ? [selection(), h("ul.rows.inbox", list.rows.map(item))]
          : empty(fresh.refusal ?? "Nothing waits here", "Alerts, reports and tasks arrive here, and stay until a receiver takes them or you acknowledge them.")),
        pager(page, list.next, ["Newer", "Older"]),
      ];
    },
  };
}

function claimButton(page, entry) {
  const release = () => page.act(() => send("POST", `${entryPath(entry)}/release`), "Released.");
  return isClaimed(entry) ? button("Release", release, ".quiet") : isWork(entry) && button("Claim", () => claim(page, entry), ".quiet");
}

async function claim(page, entry) {
  const claimed = await askFor({
    name: "Claim this task",
    detail: "No worker takes it meanwhile. Acknowledge it when it is done, or it comes back.",
    fields: [{ name: "by", label: "Claimed by", value: "operator", required: true }, { name: "lease", label: "For how long", value: "1 hour", required: true }],
    action: "Claim",
    submit: (values) => send("POST", `${entryPath(entry)}/claim`, values),
  });
  if (claimed) page.changed("Claimed.");
}
