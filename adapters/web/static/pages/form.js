// Create and edit. The fields come from the server's table of them, and the server judges what they hold.

import { get, seriesPath } from "../api.js";
import { h, patch } from "../dom.js";
import { label } from "../format.js";
import { ask, button, card, heading, title, toast } from "../widgets.js";
import { draftOf } from "./form/draft.js";
import { entriesOf } from "./form/entries.js";
import { previewOf } from "./form/preview.js";
import { create, update } from "./form/saving.js";

// Where a field goes. One that is named nowhere goes under "More options".
const WHAT = ["prompt", "name", "session", "target"];
const WHEN = ["tz", "until", "active_hours", "skip_dates"]; // after the trigger's own
const LIMITS = ["run_budget", "daily_budget", "monthly_budget", "total_budget", "timeout"];
const DISCARDING = { question: "Discard what you typed?", detail: "It is not saved.", action: "Discard it", decline: "Keep editing", danger: true };

export function formPage(page) {
  let table, form;
  return {
    async load() {
      let series;
      [table, series] = await Promise.all([table ?? get("form"), page.id && get(seriesPath(page.id))]);
      form ??= formOf(page, table, series);
      form.follow(series);
    },
    render: () => form.render(),
  };
}

/** What the fields start from. Nothing but its name and owner is known of a broken series. */
function scheduleOf(table, series) {
  if (series && !series.broken) return { ...series.schedule, metadata: series.schedule.metadata && series.metadata_text };
  const tz = table.tz_given ? table.tz : Intl.DateTimeFormat().resolvedOptions().timeZone;
  return { tz, name: series?.name ?? undefined, owner: series?.schedule.owner };
}

function formOf(page, table, series) {
  const editing = Boolean(series) && !series.broken;
  const entries = entriesOf(table, scheduleOf(table, series), editing);
  const draft = draftOf(series?.id ?? "new");
  const preview = previewOf(entries, editing && series.id, showErrors);
  const problem = h("p.error", { role: "alert", tabindex: -1 });
  const notes = h(".stack.notes");
  const save = h("button.primary", series ? "Save changes" : "Create schedule");
  const attempts = draft.found?.attempts ?? { key: null, bodies: [] }; // see `create`
  let isOpen = true;

  entries.restore(draft.found?.typed ?? []);
  const wasRestored = entries.typed().length > 0;
  const more = Object.keys(entries.fields).filter((name) => !["trigger", ...WHAT, ...WHEN, ...LIMITS].includes(name));
  const group = (names) => h(".fields", names.map((name) => entries.fields[name].element));
  const element = h("form.columns.schedule-form", { novalidate: true, "data-key": "form", oninput, onsubmit },
    h(".stack",
      notes,
      card("What", "", group(WHAT)),
      card("When", "", entries.fields.trigger.element, group(WHEN)),
      card("Limits", "The store's own ceiling always applies", group(LIMITS)),
      h("details.card", { open: more.some((name) => entries.fields[name].state()) }, h("summary", "More options"), group(more))),
    h(".stack.sticky", card("Preview", "", preview.element), problem, h(".actions", save, button("Discard", discard))));

  /** Puts each refusal or fault at its field, and returns the part that is to have the focus. */
  function showErrors(error, faulty = []) {
    const refused = error?.field && entries.partFor(error);
    const lead = refused === entries.fields.trigger && error.field !== "any_of" && error.field !== "trigger" ? `${label(error.field)}: ` : "";
    for (const part of entries.parts()) {
      part.setError(part === refused ? error.message.replace(`${error.field}: `, lead) : faulty.includes(part) ? part.fault() : "");
    }
    problem.textContent = refused ? "" : (error?.message ?? "");
    const first = refused || faulty[0];
    first?.element.closest("details")?.setAttribute("open", "");
    return first ?? problem;
  }

  function keepDraft() {
    const typed = entries.typed();
    if (isOpen && (typed.length || attempts.bodies.length)) draft.keep({ typed, attempts });
    else draft.clear();
  }

  function oninput() {
    keepDraft();
    preview.askSoon();
  }

  function leave(address) {
    isOpen = false;
    keepDraft();
    if (element.isConnected) location.replace(address);
  }

  async function discard() {
    if (!entries.typed().length || (await ask(DISCARDING))) leave(series ? `#/${seriesPath(series.id)}` : "#/schedules");
  }

  async function store() {
    if (!series) return create(entries.body(), attempts, keepDraft);
    if (editing) entries.follow(scheduleOf(table, await get(seriesPath(series.id))));
    return update(series, entries.body());
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (save.ariaBusy || !isOpen) return;
    preview.leaveErrors();
    const faulty = entries.faulty();
    if (faulty.length) return showErrors(null, faulty).focus();
    save.ariaBusy = "true";
    try {
      const saved = await store();
      if (!saved) return;
      toast(`${series ? "Saved." : "Created."} ${saved.shortage ?? ""}`.trim(), { failed: Boolean(saved.shortage) });
      leave(`#/${seriesPath(saved.id)}`);
    } catch (error) {
      showErrors(error).focus();
    } finally {
      save.ariaBusy = null;
    }
  }

  page.guard(() => isOpen && entries.typed().length > 0 && !draft.isKept());
  return {
    follow(latest) {
      if (latest && latest.broken === series.broken) series = latest;
      if (editing) entries.follow(scheduleOf(table, series));
      if (editing && !entries.typed().length) draft.clear(); // a save whose answer was lost has arrived
      if (isOpen) preview.keepUp([series?.schedule, series?.next_run_at, series?.health.state]);
    },
    render() {
      patch(notes, notesOf(series, wasRestored, attempts.bodies.length > 0 && !save.ariaBusy));
      preview.draw();
      return [heading(series ? `Edit ${title(series)}` : "New schedule"), element];
    },
  };
}

function notesOf(series, wasRestored, isInDoubt) {
  return [
    series?.file && h("p.callout.warn", "This series is declared in the file ", h("code", series.file),
      ". What you save here lasts until its routine is changed there and applied again."),
    series?.broken && h("p.callout.bad", "Its stored definition cannot be read. Saving gives it a whole new one."),
    wasRestored && h("p.callout.accent", "This is what you typed earlier. It is not saved yet."),
    isInDoubt && h("p.callout.warn", "Create was pressed, and no answer came. For 24 hours it is safe to press again. After that, look in the list first."),
  ];
}
