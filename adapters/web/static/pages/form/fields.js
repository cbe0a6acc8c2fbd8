// One field of the form. Its state is the text that the server reads, whether that is typed or picked.

import { h } from "../../dom.js";
import { label, words } from "../../format.js";
import { button } from "../../widgets.js";
import { select, shownInputs } from "./controls.js";
import { datesPicker, hoursPicker, momentPicker, periodPicker } from "./pickers.js";

const HELP = { // where the server's is for those who write JSON
  name: "A name to use in place of the id.", // the form never updates a series by its name
  tz: "The days and times in this form are on its clocks.",
  target: "Resume wakes the session, and is the default if there is one. Spawn starts a new one for each run. Ambient leaves an entry in the inbox.",
  interval: "The first run is one period from now, or at the start.",
  at: "It runs one time.",
  active_hours: "It runs only within these hours of each day.",
  skip_dates: "Nothing falls due on these dates.",
};
const EXAMPLES = {
  cron: "0 9 * * 1-5",
  calendar: "FREQ=WEEKLY;INTERVAL=2;BYDAY=MO;BYHOUR=9",
  interval: "15m",
  heartbeat: "30m",
  at: "tomorrow 9am",
  start: "next monday",
  until: "in 30 days",
  active_hours: "9am-5pm",
  skip_dates: "2031-12-24, 2031-08-01..2031-08-15, holidays:US",
  on_signal: "ci-failed",
  debounce: "30s",
  timeout: "30m",
};
const PICKERS = {
  at: momentPicker,
  start: momentPicker,
  until: momentPicker,
  interval: periodPicker,
  heartbeat: periodPicker,
  active_hours: hoursPicker,
  skip_dates: datesPicker,
};
const LINES = { prompt: 4, calendar: 2, metadata: 2 }; // those that may hold line breaks, which an input drops
const WIDE = [...Object.keys(LINES), "skip_dates", "target"];

let made = 0;

export const newId = () => `field-${++made}`;
export const valueOf = (text) => (text.trim() ? text : null);

/** A stored value as text that the server reads back to the same value. `tz` is the zone that it is shown in. */
export function textOf({ name, kind }, value, tz) {
  if (value === undefined) return "";
  if (kind === "time") return onTheClocks(value, tz);
  if (kind === "budget") return budgetText(value);
  if (name === "allow") return value.join(", ") || "read";
  if (Array.isArray(value)) return kind === "monitor" ? JSON.stringify(value) : value.join(", ");
  return String(value);
}

function budgetText({ usd, ...counts }) {
  const amount = usd?.toLocaleString("en-US", { useGrouping: false, minimumFractionDigits: 2, maximumFractionDigits: 20 });
  return [amount && `$${amount}`, ...Object.entries(counts).map((pair) => pair.join("="))].filter(Boolean).join(", ") || "unlimited";
}

/** A time without its offset, unless the clocks show that time twice, or the browser does not know the zone. */
function onTheClocks(time, timeZone) {
  const reading = (minutes) => new Date(Date.parse(time) + minutes * 60_000).toLocaleString("sv", { timeZone });
  try {
    if ([-120, -60, -30, 30, 60, 120].some((minutes) => reading(minutes) === reading(0))) return time;
  } catch {
    return time;
  }
  return time.replace(/[+-]\d\d:\d\d$/, "");
}

/** Gives `element` a place for an error, and ties that and `help` to the inputs that it shows. */
export function correctable(element, ...help) {
  const id = newId();
  const error = h("p.error", { id: `${id}-error` });
  const conflict = h("p.conflict", { id: `${id}-conflict`, role: "status" });
  const unfinished = () => shownInputs(element).find((each) => !each.disabled && !each.validity.valid);
  element.append(error, conflict, h("small", { id }, help));
  return {
    element,
    describedBy: `${error.id} ${conflict.id} ${id}`,
    /** What the browser finds wrong. A date that is half typed has no value, and must not pass for none. */
    fault: () => unfinished()?.validationMessage,
    focus: () => (unfinished() ?? shownInputs(element)[0] ?? element.querySelector("button")).focus(),
    setConflict: (message) => conflict.textContent === message || (conflict.textContent = message),
    setError(message) {
      error.textContent = message && message[0].toUpperCase() + message.slice(1);
      for (const each of element.querySelectorAll("[aria-invalid]")) each.removeAttribute("aria-invalid");
      const culprit = message && (unfinished() ?? shownInputs(element)[0]);
      if (!culprit) return;
      culprit.setAttribute("aria-invalid", "true");
      culprit.setAttribute("aria-describedby", this.describedBy);
    },
  };
}

export function fieldOf(described, { fixed = false, placeholder = EXAMPLES[described.name], help = HELP[described.name] ?? described.help } = {}) {
  const { name, host_only: hostOnly } = described;
  const id = newId();
  const [control, suggestions] = controlOf(described, { id, disabled: fixed || hostOnly, placeholder });
  const picker = PICKERS[name]?.();
  const group = picker && h("div", { role: "group", "aria-label": label(name), oninput: () => (text = picker.text()) }, picker.element);
  const swap = picker && button("", () => {
    present(group.hidden);
    field.focus();
  }, ".quiet");
  const caption = h("label", { for: id }, label(name));
  const field = correctable(
    h(WIDE.includes(name) ? ".field.wide" : ".field", { "data-field": name }, h(".caption", caption, swap), control, suggestions, group),
    help, hostOnly && " Only the host can set it.");
  let text = ""; // kept apart from the control, which would change line ends

  function present(picking) {
    if (control.options && ![...control.options].some(({ value }) => value === text)) control.add(h("option", { value: text }, text));
    control.value = text;
    control.hidden = picking;
    if (!picker) return;
    if (picking) picker.show(text);
    group.hidden = !picking;
    swap.textContent = picking ? "Type" : "Pick";
    swap.ariaLabel = `${swap.textContent} the value of ${label(name)}`;
    swap.disabled = !picking && !picker.fits(text);
  }

  control.oninput = () => {
    text = control.value;
    if (picker) swap.disabled = !picker.fits(text);
  };
  for (const each of [control, group]) each?.setAttribute("aria-describedby", field.describedBy);
  return {
    ...field,
    state: () => text,
    show(shown) {
      text = shown;
      present(Boolean(picker?.fits(text)));
    },
  };
}

function controlOf({ name, kind, choices }, { placeholder, ...attributes }) {
  if (kind === "flag") return [select(attributes, [["", "No"], ["true", "Yes"]])];
  if (kind === "choice") {
    return [select(attributes, [["", "Default"], ...choices.map((value) => [value, name === "agent" ? value : words(value)])])];
  }
  const typed = { ...attributes, placeholder, ...(name !== "prompt" && { autocomplete: "off", autocapitalize: "off", spellcheck: "false" }) };
  if (name in LINES) return [h("textarea", { ...typed, rows: LINES[name] })];
  const known = name === "tz" ? ["UTC", ...Intl.supportedValuesOf("timeZone")] : choices;
  const suggestions = known.length > 0 && h("datalist", { id: `${attributes.id}-list` }, known.map((value) => h("option", { value })));
  return [h("input", { ...typed, list: suggestions && suggestions.id }), suggestions];
}
