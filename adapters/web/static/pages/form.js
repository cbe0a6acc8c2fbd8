// Create and edit. The controls come from the server's table of fields, and the server does all the checking.

import { get, query, send, seriesPath } from "../api.js";
import { h, patch } from "../dom.js";
import { label } from "../format.js";
import { card, heading, outlook, title, toast } from "../widgets.js";
import { fieldOf, goesWith, triggerName, triggersField } from "./fields.js";

// Where a field goes. One that is named nowhere goes under "More options".
const WHAT = ["prompt", "name", "session"];
const WHEN = ["tz", "skip_dates"]; // after the trigger's own
const LIMITS = ["run_budget", "daily_budget", "monthly_budget", "total_budget", "timeout"];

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
  const fields = new Map(relevant.map((field) => [field.name,
    field.kind === "triggers" ? triggersField(table, stored) : fieldOf(field, stored[field.name], { fixed: editing && field.name === "owner" })]));
  const ofTriggers = table.fields.filter((field) => field.triggers.length).map((field) => field.name);
  const storedTrigger = table.triggers.find((name) => name in stored);
  let trigger = storedTrigger ?? table.triggers[0];
  let typing, asked;

  const when = [...ofTriggers, ...WHEN];
  const more = [...fields.keys()].filter((name) => ![...WHAT, ...when, ...LIMITS].includes(name));
  const group = (names) => h(".fields", names.map((name) => fields.get(name).element));
  const picker = h(".choices", { role: "radiogroup", "aria-label": "Trigger" }, table.triggers.map((name) =>
    h("label", h("input", { type: "radio", name: "trigger", checked: name === trigger, oninput: () => choose(name) }), triggerName(name))));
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
    for (const field of relevant) fields.get(field.name).element.hidden = !goesWith(field, trigger);
  }

  /**
   * For an edit, only what was changed, so that it undoes nobody else's change to another field.
   * A trigger of another kind keeps nothing of the old one, so all of its fields are sent.
   * An untouched zone is never sent, since a cron may name its own.
   */
  function values() {
    const shown = [...fields].filter(([, field]) => !field.element.hidden);
    const isNew = (name) => (editing ? trigger !== storedTrigger && ofTriggers.includes(name) : name !== "tz");
    const sent = shown.filter(([name, field]) => (isNew(name) ? field.value() !== null : field.changed()));
    return Object.fromEntries(sent.map(([name, field]) => [name, field.value()]));
  }

  /** Puts an error beside its field, and returns that field. A hidden field's error, as from inside `any_of`, goes beside the trigger. */
  function show(error) {
    const named = fields.get(error?.field === "trigger" ? trigger : error?.field);
    const field = named?.element.hidden ? fields.get(trigger) : named;
    const lead = field === named ? "" : `${label(error.field)}: `;
    const message = field ? error.message.replace(`${error.field}: `, lead) : error?.message;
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
