// When a schedule runs: a list of triggers, which is saved as `any_of` if there are several.
//
// The state of one is { kind, texts }, with a text for each field that goes with its kind. The kind "days" is a
// cron or a calendar in the pickers. It also has their `days`, and in `opened` the rules that it was read from.

import { h } from "../../dom.js";
import { rowList, same, select } from "./controls.js";
import { daysPicker } from "./days.js";
import { correctable, fieldOf, newId, textOf, valueOf } from "./fields.js";
import { EVERY_MORNING, daysOf, rulesOf } from "./rules.js";

const KINDS = {
  days: "On set days and times",
  interval: "At an interval",
  at: "Once",
  heartbeat: "As a heartbeat",
  on_signal: "On a signal",
  after_series: "After another series",
  cron: "By a cron expression",
  calendar: "By a calendar rule",
};
const ZONED = ["days", "cron", "calendar", "interval", "at"]; // among several, these may have a zone of their own
const FIRST_TEXTS = { interval: "1h", heartbeat: "30m" };
const ANOTHER = { kind: "days", texts: { start: "", tz: "" }, days: EVERY_MORNING, opened: null };

/** The fields of the server's table that go with a kind of trigger. */
function fieldsFor(table, kind) {
  const goesWith = ({ name, triggers }) => (kind === "days" ? name === "start" : triggers.includes(kind));
  return table.fields.filter((field) => (field.name === "tz" ? ZONED.includes(kind) : goesWith(field)));
}

/** The states that show a stored schedule's triggers. */
export function statesOf(table, { tz, ...schedule }) {
  const stored = schedule.any_of ?? [schedule];
  const states = [];
  for (const state of stored.map((trigger) => stateOf(table, trigger, trigger.tz ?? tz))) {
    const last = states.at(-1);
    const timeless = ({ days, texts }) => [{ ...days, times: null }, texts];
    if (last?.opened && state.opened && same(timeless(last), timeless(state))) {
      last.days = last.opened.days = { ...last.days, times: [...last.days.times, ...state.days.times].sort() };
      last.opened.rules.push(...state.opened.rules);
    } else states.push(state);
  }
  return states;
}

function stateOf(table, trigger, tz) {
  const named = table.triggers.find((name) => name in trigger);
  if (!named) return ANOTHER;
  const days = daysOf(trigger, trigger.start);
  const kind = days ? "days" : named;
  const texts = Object.fromEntries(fieldsFor(table, kind).map((field) => [field.name, textOf(field, trigger[field.name], tz)]));
  return days ? { kind, texts, days, opened: { days, start: texts.start, rules: [{ [named]: trigger[named] }] } } : { kind, texts };
}

/** Pickers that are as they were opened give back the very rules that they were read from. */
function rulesIn({ days, opened, texts: { start } }) {
  return opened && same([days, start], [opened.days, opened.start]) ? opened.rules : rulesOf(days, start);
}

/** The states as a schedule's fields, with null for one that is empty. */
export function triggerValues(states) {
  const triggers = states.flatMap((state) => {
    const values = Object.fromEntries(Object.entries(state.texts).map(([name, text]) => [name, valueOf(text)]));
    return state.kind === "days" ? rulesIn(state).map((rule) => ({ ...rule, ...values })) : [values];
  });
  const { tz, ...only } = triggers[0];
  return triggers.length > 1 || tz ? { any_of: triggers } : only;
}

/** `onzone` is told of a zone that a lone cron or calendar names, which is then the schedule's. */
export function triggersField(table, onzone) {
  const list = rowList({
    noun: "trigger",
    least: 1,
    adders: { "Add another trigger": ANOTHER },
    make: (state) => editorOf(table, state, onzone),
    onresize: (editors) => editors.forEach((editor, index) => editor.number(editors.length > 1 && index + 1)),
  });
  const whole = correctable(h(".field.triggers", list.element));
  const parts = () => list.rows().flatMap((editor) => editor.parts());
  return {
    ...whole,
    state: () => list.rows().map((editor) => editor.state()),
    show: list.show,
    parts,
    /** The part that a refusal is about. Among several of one name it is the one whose text the message quotes. */
    partFor({ field, message }) {
      const named = parts().filter(({ names }) => names.includes(field));
      return named.length === 1 ? named[0] : named.find((part) => part.state() && message.includes(`'${part.state()}'`));
    },
  };
}

function editorOf(table, state, onzone) {
  const id = newId();
  const kind = select({ id, oninput: changeKind }, Object.entries(KINDS));
  const picker = daysPicker();
  const rule = h("code");
  const days = { ...correctable(h(".field.wide", { role: "group", "aria-label": "Days and times" }, picker.element), rule), names: ["cron", "calendar"], state: () => "" };
  const fields = new Map(); // made when they are first shown
  const body = h(".fields.wide");
  const element = h(".fields.trigger", { role: "group", "aria-label": "Trigger", oninput },
    h(".field", h(".caption", h("label", { for: id }, "Runs")), kind), body);
  let { kind: shownKind, opened = null } = state;
  let isAlone = true;

  function field(name) {
    if (!fields.has(name)) {
      const own = fieldOf(table.fields.find((each) => each.name === name), name === "tz" ? { help: "If it differs from the schedule's." } : {});
      own.show(state.texts[name] ?? FIRST_TEXTS[name] ?? "");
      fields.set(name, { ...own, names: [name], fault: () => own.fault() ?? missing(name) });
    }
    return fields.get(name);
  }

  function missing(name) {
    if (valueOf(field(name).state())) return undefined;
    if (name === shownKind) return "Say when it should run.";
    const wouldDrift = name === "start" && shownKind === "days" && picker.state().every > 1 && rulesIn(current()).length > 1;
    return wouldDrift ? "Give a start, so that all of these times count from the same day." : undefined;
  }

  const names = () => fieldsFor(table, shownKind).map(({ name }) => name);

  function parts() {
    const shown = names().filter((name) => name !== "tz" || !isAlone || field(name).state()).map(field);
    return shownKind === "days" ? [days, ...shown] : shown;
  }

  function current() {
    const texts = Object.fromEntries(names().map((name) => [name, field(name).state()]));
    return shownKind === "days" ? { kind: shownKind, texts, days: picker.state(), opened } : { kind: shownKind, texts };
  }

  /** What was picked goes on as text, and text that the pickers can show goes on in them. */
  function changeKind() {
    const before = current();
    shownKind = kind.value;
    if (before.kind === "days" && !days.fault()) {
      const asked = { ...before, days: { ...before.days, asCalendar: shownKind === "calendar" } };
      const [only, another] = rulesIn(asked);
      if (only[shownKind] && !another) field(shownKind).show(only[shownKind]);
    }
    const read = shownKind === "days" && daysOf(before.texts, before.texts.start);
    if (read) picker.show(read);
    draw();
  }

  function oninput({ target }) {
    const isRule = ["cron", "calendar"].includes(shownKind) && field(shownKind).element.contains(target);
    const zone = isRule && /\b(?:CRON_TZ|TZ|TZID) ?= ?["']?([\w/+-]+)/i.exec(target.value)?.[1];
    if (zone) (isAlone ? onzone : field("tz").show)(zone);
    showRule();
  }

  function showRule() {
    if (shownKind === "days") rule.textContent = days.fault() ? "" : rulesIn(current()).flatMap(Object.values).join("\n");
  }

  function draw() {
    body.replaceChildren(...parts().map((part) => part.element));
    showRule();
  }

  kind.value = shownKind;
  picker.show(state.days ?? EVERY_MORNING);
  return {
    element,
    parts,
    state: current,
    number(place) {
      isAlone = !place;
      element.ariaLabel = place ? `Trigger ${place}` : "Trigger";
      draw();
    },
  };
}
