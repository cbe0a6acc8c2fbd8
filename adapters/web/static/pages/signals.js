// Sends a signal, and manages the webhooks through which others send one.

import { ApiError, send } from "../api.js";
import { askFor } from "../asking.js";
import { h } from "../dom.js";
import { count, relative } from "../format.js";
import { listed } from "../lists.js";
import { ask, button, card, dialog, empty, heading, pager } from "../widgets.js";

const OWNER = { name: "owner", label: "Owner", placeholder: "Everyone", hint: "With none, every owner's series hear it." };

const addressOf = (webhook) => new URL(`.${webhook.path}`, location.href).href;

export function signalsPage(page) {
  return {
    load: () => listed(page, "webhooks"),
    render: ({ items, next }) => [
      heading("Signals", button("New webhook", () => create(page)), button("Send a signal", () => sendSignal(page), ".primary")),
      card("Webhooks", "A signed request to an address sends its signal", items.length
        ? h("ul.rows", items.map((webhook) => row(page, webhook)))
        : empty("No webhooks", "Make one to let another service wake your series without the token.")),
      pager(page, next),
    ],
  };
}

/** As text, so that the payload's numbers arrive as they were typed. */
function signalBody({ payload = "null", owner = null }) {
  try {
    JSON.parse(payload);
  } catch {
    throw new ApiError(422, { error: 'This is not JSON. Write {"build": 4812}, or put plain text in double quotes.', field: "payload" });
  }
  return `{"payload": ${payload}, "owner": ${JSON.stringify(owner)}}`;
}

export async function sendSignal(page, { name, owner } = {}) {
  const sent = await askFor({
    name: "Send a signal",
    detail: "It wakes every series that waits for it.",
    fields: [
      { name: "name", label: "Signal", value: name, required: true },
      { name: "payload", label: "Payload", type: "textarea", hint: "Optional JSON. It reaches the agent as quoted data." },
      { ...OWNER, value: owner },
    ],
    action: "Send",
    submit: (values) => send("POST", `signals/${encodeURIComponent(values.name ?? " ")}`, signalBody(values)),
  });
  if (sent) page.changed(sent.series ? `Sent to ${count(sent.series, 500)} series.` : "Sent, but no series waits for that signal.");
}

async function create(page) {
  const webhook = await askFor({
    name: "New webhook",
    fields: [{ name: "name", label: "Signal", required: true, hint: "The signal that it sends." }, OWNER, { name: "per_minute", label: "Signals a minute", placeholder: "300" }],
    action: "Create",
    submit: (values) => send("POST", "webhooks", values),
  });
  if (!webhook) return;
  page.refresh();
  showSecret(webhook);
}

function showSecret(webhook) {
  const field = (label, value) => h("label.field", label, h("input", { readonly: true, value, onclick: ({ target }) => target.select() }));
  dialog("Give these to the sender", (close) => h(".asking",
    h("p.muted", "The secret is not shown again."),
    field("Address", addressOf(webhook)),
    field("Secret", webhook.secret),
    h(".actions", button("Done", () => close(), ".primary"))));
}

function row(page, webhook) {
  const path = `webhooks/${encodeURIComponent(webhook.id)}`;
  const confirmed = (verb, detail) => ask({ question: `${verb} the webhook for ${webhook.name}?`, detail, action: `${verb} it`, danger: true });
  const rotate = async () => {
    if (await confirmed("Rotate", "It gets a new secret, and the old one stops working at once.")) page.act(() => send("POST", `${path}/rotate`).then(showSecret), "Rotated.");
  };
  const remove = async () => {
    if (await confirmed("Delete", "Its address stops working at once.")) page.act(() => send("DELETE", path), "Deleted.");
  };
  const notes = [
    webhook.owner ? `owner ${webhook.owner}` : "every owner",
    `${count(webhook.per_minute)} a minute at most`,
    webhook.last_signal_at ? `last signal ${relative(webhook.last_signal_at)}` : "no signal yet",
  ];
  return h("li.part", { "data-key": webhook.id },
    h("div", h("p.meta", h("strong", webhook.name), h("span.muted", notes.join(" · "))), h("code", addressOf(webhook))),
    h(".actions", button("Rotate", rotate), button("Delete", remove, ".danger")));
}
