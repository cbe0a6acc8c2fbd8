// Create and edit. The controls come from the server's table of fields, and the server does all the checking.

import { get, query, send, seriesPath } from "../api.js";
import { h, patch } from "../dom.js";
import { fieldText, words } from "../format.js";
import { card, heading, outlook, title, toast } from "../widgets.js";

// Where a field goes. One that is named nowhere goes under "More options".
const WHAT = ["prompt", "name", "session"];
const LIMITS = ["run_budget", "daily_budget", "monthly_budget", "total_budget", "timeout"];
const COMPANIONS = { start: "interval", slowest: "heartbeat" };
const LABELS = { tz: "Time zone", cwd: "Folder", at: "Once at" };
const HELP = { name: "A name to use in place of the id." }; // the form never updates a series by its name
const EXAMPLES = { cron: "0 9 * * 1-5", interval: "15m", at: "in 10m", heartbeat: "30m", timeout: "30m" };

export function formPage(page) {
  let built;
  return {
    async load() {
      const [status, form, series] = await Promise.all([get("status"), built || get("form"), built || (page.id && get(seriesPath(page.id)))]);
      built ??= build(form, series);
      return { status };
    },
    render: () => built,
  };
}

function build(table, series) {
  const editing = series && !series.broken;
  const stored = editing ? series.schedule : { tz: table.tz, name: series?.name ?? undefined, owner: series?.schedule.owner };
  const relevant = table.fields.filter((field) => !field.host_only || field.name in stored);
  const fields = new Map(relevant.map((field) => [field.name, fieldOf(field, stored[field.name], editing)]));
  let trigger = table.triggers.find((name) => name in stored) ?? table.triggers[0];
  let typing, asked;

  const when = [...table.triggers, ...Object.keys(COMPANIONS), "tz"];
  const more = [...fields.keys()].filter((name) => ![...WHAT, ...when, ...LIMITS].includes(name));
  const group = (names) => h(".fields", names.map((name) => fields.get(name).element));
  const picker = h(".choices", { role: "radiogroup", "aria-label": "Trigger" }, table.triggers.map((name) =>
    h("label", h("input", { type: "radio", name: "trigger", checked: name === trigger, oninput: () => choose(name) }), name === "at" ? "Once" : words(name))));
  const preview = h("div", { "aria-live": "polite" });
  const problem = h("p.error", { role: "alert" });
  const save = h("button.primary", series ? "Save changes" : "Create schedule");
  const back = series ? `#/${seriesPath(series.id)}` : "#/schedules";
  const form = h("form.columns", { novalidate: true, "data-key": "form", oninput, onsubmit },
    h(".stack",
      card("What", "", group(WHAT)),
      card("When", "", picker, group(when)),
      card("Limits", "The store's own ceiling always applies", group(LIMITS)),
      h("details.card", { open: more.some((name) => name !== "target" && stored[name] !== undefined) }, h("summary", "More options"), group(more))),
    h(".stack.sticky", card("Preview", "", preview), problem, h(".actions", save, h("a.button", { href: back }, "Discard"))));

  function choose(name) {
    trigger = name;
    for (const [each, field] of fields) {
      const owner = COMPANIONS[each] ?? each;
      field.element.hidden = table.triggers.includes(owner) && owner !== trigger;
    }
  }

  /** For an edit, only what was changed, so that it undoes nobody else's change to another field. */
  function values() {
    const shown = [...fields].filter(([, field]) => !field.element.hidden);
    const sent = shown.filter(([, field]) => (editing ? field.changed() : field.value() !== null));
    return Object.fromEntries(sent.map(([name, field]) => [name, field.value()]));
  }

  /** Puts an error beside its field, and returns that field. */
  function show(error) {
    const field = fields.get(error?.field === "trigger" ? trigger : error?.field);
    const message = field ? error.message.replace(`${error.field}: `, "") : error?.message;
    for (const each of fields.values()) each.setError(each === field ? message : "");
    problem.textContent = field ? "" : (message ?? "");
    field?.element.closest("details")?.setAttribute("open", "");
    return field;
  }

  async function foresee() {
    const mine = (asked = {});
    if (fields.get(trigger).value() === null) return patch(preview, h("p.note", "Say when it should run to see its next times and cost."));
    const body = values();
    if (fields.get("prompt").value() === null) body.prompt = "(not written yet)";
    try {
      const answer = await send("POST", `preview${query({ series: editing && series.id })}`, body);
      if (mine !== asked) return;
      show();
      patch(preview, h("p.lead", answer.description), outlook(answer));
    } catch (error) {
      if (mine !== asked) return;
      show(error);
      patch(preview, h("p.note", "Correct the marked field to see the next times and cost."));
    }
  }

  function oninput() {
    clearTimeout(typing);
    typing = setTimeout(foresee, 300);
  }

  async function onsubmit(event) {
    event.preventDefault();
    clearTimeout(typing);
    asked = null;
    if (fields.get(trigger).value() === null) return show({ field: trigger, message: "Say when it should run." }).control.focus();
    save.disabled = true;
    try {
      const saved = await (series ? send(editing ? "PATCH" : "PUT", seriesPath(series.id), values()) : send("POST", "schedules?if_exists=refuse", values()));
      toast(`${series ? "Saved." : "Created."} ${saved.shortage ?? ""}`.trim(), Boolean(saved.shortage));
      location.hash = `#/${seriesPath(saved.id)}`;
    } catch (error) {
      show(error)?.control.focus();
      save.disabled = false;
    }
  }

  choose(trigger);
  foresee();
  return [heading(series ? `Edit ${title(series)}` : "New schedule"), form];
}

function fieldOf({ name, kind, help, choices, host_only: hostOnly }, stored, editing) {
  const id = `field-${name}`;
  const text = fieldText(name, stored);
  const fixed = hostOnly || (kind === "monitor" && Array.isArray(stored)) || (name === "owner" && editing);
  const attributes = { id, disabled: fixed, "aria-describedby": `${id}-error ${id}-help` };
  const options = kind === "flag" ? ["true"] : [...new Set([...choices, text])].filter(Boolean); // its agent may not be on offer
  let control, suggestions;
  if (kind === "choice" || kind === "flag") {
    control = h("select", attributes, h("option", { value: "" }, kind === "flag" ? "No" : "Default"),
      options.map((value) => h("option", { value }, kind === "flag" ? "Yes" : name === "agent" ? value : words(value))));
  } else if (name === "prompt" || kind === "object") {
    control = h("textarea", { ...attributes, rows: name === "prompt" ? 4 : 2 });
  } else {
    const known = name === "tz" ? ["UTC", ...Intl.supportedValuesOf("timeZone")] : choices;
    suggestions = known.length > 0 && h("datalist", { id: `${id}-list` }, known.map((value) => h("option", { value })));
    control = h("input", { ...attributes, list: suggestions && `${id}-list`, placeholder: EXAMPLES[name], autocomplete: "off", spellcheck: "false" });
  }
  control.value = text;
  const initial = control.value;
  const error = h("p.error", { id: `${id}-error` });
  return {
    control,
    element: h(control.matches("textarea") ? ".field.wide" : ".field",
      h("label", { for: id }, LABELS[name] ?? words(name)), control, suggestions, error, h("small", { id: `${id}-help` }, HELP[name] ?? help, hostOnly && " Only the host can set it.")),
    value: () => (control.value.trim() ? control.value : null),
    changed: () => control.value !== initial,
    setError(message) {
      error.textContent = message && message[0].toUpperCase() + message.slice(1);
      control.setAttribute("aria-invalid", String(Boolean(message)));
    },
  };
}
