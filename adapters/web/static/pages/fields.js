// The form's controls. Each field has an element, a control to focus, its value, and a place for an error.

import { h } from "../dom.js";
import { fieldText, label, words } from "../format.js";

const HELP = { // where the server's is for those who write JSON
  name: "A name to use in place of the id.", // the form never updates a series by its name
  any_of: "It runs whenever one of these does. Times that coincide run once.",
};
const EXAMPLES = {
  cron: "0 9 * * 1-5",
  interval: "15m",
  at: "tomorrow 9am",
  heartbeat: "30m",
  calendar: "FREQ=WEEKLY;INTERVAL=2;BYDAY=MO;BYHOUR=9",
  on_signal: "ci-failed",
  debounce: "30s",
  timeout: "30m",
};
const ZONED = ["cron", "calendar", "interval", "at"]; // inside any_of, these may have a zone of their own
const LINES = { prompt: 4, calendar: 2, metadata: 2 }; // those that may hold line breaks, which an input drops

/** Whether a field of the server's table goes with this trigger. */
export const goesWith = ({ triggers }, trigger) => !triggers.length || triggers.includes(trigger);
export const triggerName = (name) => (name === "at" ? "Once" : words(name));

export function fieldOf({ name, kind, help, choices, host_only: hostOnly }, stored, { fixed = false, id = `field-${name}` } = {}) {
  const text = fieldText(name, stored);
  const disabled = fixed || hostOnly || (kind === "monitor" && Array.isArray(stored));
  const attributes = { id, disabled, "aria-describedby": `${id}-error ${id}-help` };
  const typed = { ...attributes, placeholder: EXAMPLES[name] };
  const options = kind === "flag" ? ["true"] : [...new Set([...choices, text])].filter(Boolean); // its agent may not be on offer
  let control, suggestions;
  if (kind === "choice" || kind === "flag") {
    control = h("select", attributes, h("option", { value: "" }, kind === "flag" ? "No" : "Default"),
      options.map((value) => h("option", { value }, kind === "flag" ? "Yes" : name === "agent" ? value : words(value))));
  } else if (name in LINES) {
    control = h("textarea", { ...typed, rows: LINES[name] });
  } else {
    const known = name === "tz" ? ["UTC", ...Intl.supportedValuesOf("timeZone")] : choices;
    suggestions = known.length > 0 && h("datalist", { id: `${id}-list` }, known.map((value) => h("option", { value })));
    control = h("input", { ...typed, list: suggestions && `${id}-list`, autocomplete: "off", spellcheck: "false" });
  }
  control.value = text;
  const initial = control.value;
  const error = h("p.error", { id: `${id}-error` });
  return {
    control,
    element: h(control.matches("textarea") ? ".field.wide" : ".field",
      h("label", { for: id }, label(name)), control, suggestions, error, h("small", { id: `${id}-help` }, HELP[name] ?? help, hostOnly && " Only the host can set it.")),
    value: () => (control.value.trim() ? control.value : null),
    changed: () => control.value !== initial,
    setError(message) {
      error.textContent = sentence(message);
      control.setAttribute("aria-invalid", String(Boolean(message)));
    },
  };
}

const sentence = (message) => message && message[0].toUpperCase() + message.slice(1);

/** `any_of`: a group of fields for each of its triggers. A schedule that has only one starts with that. */
export function triggersField(table, { tz, ...schedule }) {
  const stored = schedule.any_of ?? (table.triggers.some((name) => name in schedule) ? [schedule] : []);
  const members = new Set();
  const list = h(".stack");
  const error = h("p.error", { id: "field-any_of-error" });
  const edited = () => list.dispatchEvent(new Event("input", { bubbles: true }));
  const control = h("button", { type: "button", "aria-describedby": error.id, onclick: () => add({}).picker.focus() }, "Add a trigger");
  let made = 0;

  function add(values) {
    const member = memberOf(table, values, `trigger-${++made}`, () => {
      members.delete(member);
      member.element.remove();
      control.focus();
      edited();
    });
    members.add(member);
    list.append(member.element);
    return member;
  }

  function value() {
    const filled = [...members].map((member) => member.value()).filter((each) => Object.keys(each).length);
    return filled.length ? filled : null;
  }

  stored.forEach(add);
  const initial = JSON.stringify(value());
  return {
    control,
    element: h(".field.wide", list, error, h(".actions", control, h("small", HELP.any_of))),
    value,
    changed: () => JSON.stringify(value()) !== initial,
    setError: (message) => (error.textContent = sentence(message)),
  };
}

function memberOf(table, stored, id, remove) {
  const kinds = table.triggers.filter((name) => name !== "any_of");
  const ownZone = { ...table.fields.find(({ name }) => name === "tz"), help: "If it differs from the schedule's.", triggers: ZONED };
  const described = [...table.fields.filter((field) => field.triggers.some((name) => kinds.includes(name))), ownZone];
  const fields = described.map((field) => [field, fieldOf(field, stored[field.name], { id: `${id}-${field.name}` })]);
  const picker = h("select", { "aria-label": "Kind", oninput: showItsFields }, kinds.map((value) => h("option", { value }, triggerName(value))));

  function showItsFields() {
    for (const [field, { element }] of fields) element.hidden = !goesWith(field, picker.value);
  }

  picker.value = kinds.find((name) => name in stored) ?? kinds[0];
  showItsFields();
  return {
    picker,
    element: h(".member", { role: "group", "aria-label": "One of the triggers" },
      h(".actions", picker, h("button", { type: "button", onclick: remove }, "Remove")),
      h(".fields", fields.map(([, { element }]) => element))),
    value() {
      const filled = fields.filter(([, field]) => !field.element.hidden && field.value() !== null);
      return Object.fromEntries(filled.map(([{ name }, field]) => [name, field.value()]));
    },
  };
}
